//! Takes a step's or a subquery's condition apart by what each piece needs to know.

use crate::ir::{Comparison, Expr, Question, Subquery, TestKind, Var};

/// The conjuncts of a simplified condition on the event `var`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Split {
    /// Those that the event settles alone, for the index. They read [`Var::FIRST`].
    pub local: Vec<Expr>,
    /// Equalities between the event and the rest, under which state is filed.
    pub ties: Vec<Tie>,
    /// All others.
    pub rest: Vec<Expr>,
    /// The first of those that says that the event's side is below the other, or above it.
    pub order: Option<(Tie, Comparison)>,
}

/// The two sides of a comparison between an event and the rest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tie {
    /// Reads only the event, as [`Var::FIRST`].
    pub own: Expr,
    /// Does not read the event.
    pub other: Expr,
}

impl Split {
    /// Splits `condition`, which tests the event `var`.
    pub fn of(condition: &Expr, var: Var) -> Split {
        let mut split = Split::default();
        for conjunct in condition.conjuncts() {
            if conjunct.is_local_to(var) {
                split.local.push(conjunct.rebased(var));
                continue;
            }
            match tie(conjunct, var) {
                Some((tie, Comparison::Equal)) => split.ties.push(tie),
                order => {
                    split.order = split.order.or(order);
                    split.rest.push(conjunct.clone());
                }
            }
        }
        split
    }
}

fn tie(conjunct: &Expr, var: Var) -> Option<(Tie, Comparison)> {
    let Expr::Test(test) = conjunct else {
        return None;
    };
    let TestKind::Compare(comparison, right) = &test.kind else {
        return None;
    };
    // A table could change between filing a key and looking for it.
    if test.negated || conjunct.reads_world() {
        return None;
    }
    let mut sides = [
        (&test.operand, right, *comparison),
        (right, &test.operand, comparison.flipped()),
    ]
    .into_iter();
    let (own, other, comparison) =
        sides.find(|(own, other, _)| own.is_local_to(var) && !other.free_vars().contains(&var))?;
    Some((
        Tie {
            own: own.rebased(var),
            other: other.clone(),
        },
        comparison,
    ))
}

/// Whether a running summary for each key answers this simplified subquery when its event arrives.
pub fn is_summary(subquery: &Subquery) -> bool {
    subquery.from_the_present && !subquery.reach.waits && is_tied_alone(subquery)
}

/// Whether equalities are all that a simplified subquery needs of the rest.
pub fn is_tied_alone(subquery: &Subquery) -> bool {
    let local = |expr: &Expr| expr.is_local_to(subquery.var);
    let folds_alone = match &subquery.question {
        Question::Select(aggregates, _) => aggregates
            .iter()
            .all(|it| local(&it.argument) && local(&it.filter)),
        _ => true,
    };
    folds_alone && Split::of(&subquery.condition, subquery.var).rest.is_empty()
}
