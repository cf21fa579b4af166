//! From a checked query to the form that the engine runs: simplified, and on its cheapest tier.

mod classify;
mod impossible;
mod simplify;
mod split;

pub use classify::Tier;
pub(crate) use impossible::{Impossible, impossible};
pub use simplify::simplified;
pub use split::{Split, Tie, is_summary, is_tied_alone};

use crate::Duration;
use crate::ir::{Expr, Mode, Query, Question, Range, Sequence, Shape, Side, Step};

/// What the engine runs. It gives the same results as the query that it was made from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// Simplified, and moved down a tier where that is possible.
    pub query: Query,
    /// The cheapest tier that can answer it.
    pub tier: Tier,
    /// Why no lower tier serves.
    pub reason: &'static str,
    /// Whether a result without `select` is the first event, and not an object of the steps.
    pub gives_event: bool,
}

impl Plan {
    pub(crate) fn new(checked: &Query, reads_view: bool) -> Plan {
        let mut query = checked.clone();
        let gives_event = matches!(query.shape, Shape::Single);
        if gives_event {
            move_having_into_where(&mut query);
        }
        query.expressions_mut(|expr| *expr = simplified(expr.take()));
        let (tier, reason) = classify::classify(&query);
        if tier == Tier::Pattern && gives_event {
            turn_into_sequence(&mut query);
        }
        let (tier, reason) =
            classify::mining(&query, reads_view).map_or((tier, reason), |it| (Tier::Mining, it));
        Plan {
            query,
            tier,
            reason,
            gives_event,
        }
    }

    /// How far back its subqueries look, if it has any.
    pub fn look_back(&self) -> Option<Duration> {
        let reaches = self.query.subqueries().into_iter().map(|it| it.reach.back);
        reaches.max().map(|back| back.max(Duration::ZERO))
    }

    /// How long an answer may wait for a subquery, if it waits at all.
    pub fn look_ahead(&self) -> Option<Duration> {
        let reaches = self.query.subqueries().into_iter().map(|it| it.reach);
        reaches
            .filter(|reach| reach.waits)
            .map(|reach| reach.ahead)
            .max()
    }
}

/// With one event, `having` is one more condition, and the index can serve it.
fn move_having_into_where(query: &mut Query) {
    // Copies of the columns must not blow up the condition.
    const MOST_NODES: usize = 4096;
    fn inline(expr: &mut Expr, query: &Query, budget: &mut usize) {
        let mut columns = query.select.iter().flat_map(|select| &select.columns);
        match expr {
            Expr::Var(var, path) if *budget > 0 => {
                if let Some((_, column)) = columns.find(|(_, column)| column.var == *var) {
                    column
                        .value
                        .walk(&mut |_| *budget = budget.saturating_sub(1));
                    *expr = Expr::Get(Box::new(column.value.clone()), path.clone());
                }
            }
            _ => expr.children_mut(|child| inline(child, query, budget)),
        }
    }
    if query.having == Expr::TRUE {
        return;
    }
    let (mut having, mut budget) = (query.having.clone(), MOST_NODES);
    inline(&mut having, query, &mut budget);
    if budget > 0 && !having.has_subquery() {
        query.having = Expr::TRUE;
        query.first.condition = Expr::And(vec![query.first.condition.take(), having]);
    }
}

/// Whether `conjunct` is `[not] exists (… after …)`, and so one more step of a sequence.
fn is_a_step(conjunct: &Expr) -> bool {
    match conjunct {
        Expr::Not(inner) => is_a_step(inner),
        Expr::Subquery(it) => {
            it.question == Question::Exists
                && matches!(
                    it.range,
                    Range::Around {
                        side: Side::After,
                        ..
                    }
                )
        }
        _ => false,
    }
}

fn turn_into_sequence(query: &mut Query) {
    let conjuncts = query.first.condition.conjuncts().iter().cloned();
    let (mut later, now): (Vec<_>, Vec<_>) = conjuncts.partition(is_a_step);
    let (mode, asked) = match later.remove(0) {
        Expr::Not(inner) => (Mode::No, *inner),
        exists => (Mode::Plain, exists),
    };
    let Expr::Subquery(subquery) = asked else {
        unreachable!("a step is a subquery");
    };
    let step = Step {
        var: subquery.var,
        name: None,
        sources: subquery.sources,
        condition: subquery.condition,
        mode,
        times: None,
        or_more: false,
    };
    query.first.condition = Expr::all_of(now);
    query.names.push("previous".into());
    query.shape = Shape::Sequence(Box::new(Sequence {
        steps: vec![step],
        within: subquery.reach.ahead,
        keys: Vec::new(),
        once: false,
        previous: crate::ir::Var(query.names.len() as u32 - 1),
    }));
}
