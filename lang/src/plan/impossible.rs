//! Finds conditions that no event can meet, for a warning. It looks at the outermost conjuncts
//! only, and so misses some; it never flags one that can hold.

use crate::Value;
use crate::eval::constant;
use crate::ir::{Comparison, Expr, Test, TestKind};

pub(crate) enum Impossible {
    Always,
    /// Two elements of a list could each meet one of the tests.
    UnlessList,
}

/// Longer conjunctions are generated, and comparing all their pairs would be slow.
const MOST_CONJUNCTS: usize = 32;

pub(crate) fn impossible(condition: &Expr) -> Option<Impossible> {
    let conjuncts = condition.conjuncts();
    if conjuncts.iter().any(never_holds) {
        return Some(Impossible::Always);
    }
    let earlier = |at: usize| {
        conjuncts[..at]
            .iter()
            .map(move |first| (first, &conjuncts[at]))
    };
    let mut pairs = (1..conjuncts.len().min(MOST_CONJUNCTS)).flat_map(earlier);
    pairs.find_map(|(a, b)| clash(a, b).or_else(|| clash(b, a)))
}

fn never_holds(conjunct: &Expr) -> bool {
    if let Expr::Test(test) = conjunct
        && let Expr::Var(..) = test.operand
    {
        return !test.negated
            && match &test.kind {
                TestKind::Between(Expr::Const(low), Expr::Const(high))
                    if low.is_scalar() && high.is_scalar() =>
                {
                    low.compare(high).is_none_or(|order| order.is_gt())
                }
                TestKind::Compare(comparison, Expr::Const(Value::Bool(_))) => {
                    *comparison != Comparison::Equal
                }
                TestKind::Compare(_, Expr::Const(constant)) => constant.elements().is_empty(),
                TestKind::Compare(_, Expr::Call(crate::ir::Function::List, members)) => {
                    members.is_empty()
                }
                _ => false,
            };
    }
    !conjunct.contains(|part| part.var().is_some()) && constant(conjunct) == Some(false.into())
}

fn clash(a: &Expr, b: &Expr) -> Option<Impossible> {
    let (a, b) = match (a, b) {
        (Expr::Not(inner), _) if **inner == *b => return Some(Impossible::Always),
        (Expr::Test(a), Expr::Test(b)) if a.operand == b.operand => (a, b),
        _ => return None,
    };
    let needs_and_lacks_value = a.kind == TestKind::IsNull && b.kind != TestKind::IsNull;
    if needs_and_lacks_value || (a.kind == b.kind && a.negated != b.negated) {
        return Some(Impossible::Always);
    }
    let ((low, low_is_open), (high, high_is_open)) =
        (limit(a, Comparison::Greater)?, limit(b, Comparison::Less)?);
    let order = low.compare(high)?;
    // Two texts that a field must equal are the usual way to ask for two tags.
    let two_tags = low.as_str().is_some()
        && [a, b]
            .iter()
            .all(|it| matches!(it.kind, TestKind::Compare(Comparison::Equal, _)));
    let excluded = order.is_gt() || (order.is_eq() && (low_is_open || high_is_open));
    (excluded && !two_tags).then_some(Impossible::UnlessList)
}

/// The constant that a test puts on one side of its operand, and whether that is excluded.
fn limit(test: &Test, strictly: Comparison) -> Option<(&Value, bool)> {
    let direction = if strictly == Comparison::Greater {
        std::cmp::Ordering::Greater
    } else {
        std::cmp::Ordering::Less
    };
    match &test.kind {
        _ if test.negated => None,
        TestKind::Compare(comparison, Expr::Const(value))
            if comparison.accepts(direction) || *comparison == Comparison::Equal =>
        {
            Some((value, *comparison == strictly))
        }
        TestKind::Between(Expr::Const(low), Expr::Const(high)) => {
            Some((if direction.is_gt() { low } else { high }, false))
        }
        _ => None,
    }
}
