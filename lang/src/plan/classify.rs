//! The tier of a simplified query.

use std::fmt;

use super::{is_a_step, is_summary};
use crate::Duration;
use crate::ir::{Ending, Expr, Query, Question, Shape, Subquery, TestKind, Var};

/// The layers of the language, cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Tier {
    /// A conjunction of tests of fields against constants.
    Filter,
    /// Any condition on one event.
    Boolean,
    /// Aggregates over a window.
    Window,
    /// Sequences, absences and joins.
    Pattern,
    /// Nested quantifiers and correlated aggregates.
    Calculus,
    /// Tasks of models, views and their readers, and triggers.
    Mining,
}

impl Tier {
    /// Every tier, cheapest first.
    pub const ALL: &[Tier] = &[
        Tier::Filter,
        Tier::Boolean,
        Tier::Window,
        Tier::Pattern,
        Tier::Calculus,
        Tier::Mining,
    ];

    /// The name, in lower case.
    pub fn as_str(self) -> &'static str {
        [
            "filter", "boolean", "window", "pattern", "calculus", "mining",
        ][self as usize]
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.as_str())
    }
}

/// The tier, and why no lower one serves.
pub(super) fn classify(query: &Query) -> (Tier, &'static str) {
    match (&query.shape, query.subqueries().as_slice()) {
        (Shape::Single, []) => match beyond_filter(query) {
            None => (
                Tier::Filter,
                "it is a conjunction of tests of fields against constants",
            ),
            Some(reason) => (Tier::Boolean, reason),
        },
        (Shape::Window(_), []) => (Tier::Window, "it aggregates over a window"),
        (Shape::Sequence(_), []) => (Tier::Pattern, "it follows a sequence of events"),
        (Shape::Join(_), []) => (Tier::Pattern, "it joins two events"),
        (Shape::Single, [only]) if is_own_past(only, query) => (
            Tier::Window,
            "it aggregates its own source's past by key, as a sliding window does",
        ),
        (Shape::Single, [_]) if query.first.condition.conjuncts().iter().any(is_a_step) => (
            Tier::Pattern,
            "it waits for one later event, as a sequence does",
        ),
        (Shape::Single, [only]) if only.reach.waits => (
            Tier::Calculus,
            "it looks ahead in a way that no sequence can",
        ),
        (Shape::Single, [_]) => (
            Tier::Calculus,
            "it looks back in a way that no window over its own source can",
        ),
        (Shape::Single, _) => (Tier::Calculus, "it has more than one subquery"),
        _ => (
            Tier::Calculus,
            "it has a subquery inside a window, a sequence or a join",
        ),
    }
}

/// Why a query is on the mining tier, whatever tier finds its events.
pub(super) fn mining(query: &Query, reads_view: bool) -> Option<&'static str> {
    match query.ending.as_deref() {
        Some(Ending::Run(_)) => Some("it runs a task of a model"),
        Some(Ending::View(_)) => Some("it keeps a table of its results"),
        Some(Ending::Trigger(_)) => Some("it sets off other queries"),
        None => reads_view.then_some("it reads a view, which results keep current"),
    }
}

fn is_own_past(subquery: &Subquery, query: &Query) -> bool {
    matches!(&subquery.question, Question::Select(aggregates, _) if aggregates.len() == 1)
        && subquery.sources == query.first.sources
        && subquery.reach.back != Duration::FOREVER
        && is_summary(subquery)
}

fn beyond_filter(query: &Query) -> Option<&'static str> {
    if query.each.is_some() {
        return Some("it makes rows of a list");
    }
    if query.having != Expr::TRUE {
        return Some("`having` tests computed columns");
    }
    query
        .first
        .condition
        .conjuncts()
        .iter()
        .find_map(|conjunct| {
            let test = match conjunct {
                Expr::Const(_) => return None,
                Expr::Test(test) => test,
                Expr::Not(inner) => match &**inner {
                    Expr::Test(test) if test.kind == TestKind::IsNull => test,
                    _ => return Some("a plain `not` also holds where the field is missing"),
                },
                Expr::Or(_) => {
                    return Some("it has an `or` that is not one field's list of values");
                }
                _ => return Some("it quantifies over a list"),
            };
            match (&test.operand, &test.kind) {
                (_, TestKind::Table(..)) => Some("it reads a table"),
                (_, TestKind::Text(..) | TestKind::ComputedText(..) | TestKind::Near(..)) => {
                    Some("it looks inside a text")
                }
                (Expr::Var(Var::FIRST, _), kind) => match kind {
                    TestKind::IsNull | TestKind::In(_) | TestKind::Compare(_, Expr::Const(_)) => {
                        None
                    }
                    TestKind::Between(Expr::Const(_), Expr::Const(_)) => None,
                    _ => Some("it compares a field with something that is not constant"),
                },
                _ => Some("it tests a computed value"),
            }
        })
}
