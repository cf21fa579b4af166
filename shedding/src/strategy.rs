//! How a query is shed, or why it gets no provisional results.

use std::fmt;

use harken_lang::ir::{Fold, Shape, WindowKind};
use harken_lang::{Duration, Subscription, Tier};

use crate::absence;

/// What a lane does for a query when it cannot afford all of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// It matches a random sample.
    Sample,
    /// It sheds the events least likely to find a partner.
    Partners,
    /// It aggregates a random sample, and scales counts and sums up.
    Scaled,
    /// It answers only for stretches of which it has seen everything.
    AllOrNothing,
}

impl fmt::Display for Strategy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Strategy::Sample => "it matches a random sample of its events",
            Strategy::Partners => "it sheds the events least likely to find a partner",
            Strategy::Scaled => "it aggregates a random sample, and scales counts and sums up",
            Strategy::AllOrNothing => {
                "it may report an absence, so it answers only while it can see all of its input"
            }
        })
    }
}

/// Why a query gets no provisional results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unfit {
    /// It reads a topic.
    #[error("it reads a topic, whose results are as late as the exact lane")]
    ReadsTopic,
    /// It has to do with a model, a view, a trigger or a declared aggregate.
    #[error("it uses a model, a view, a trigger or a declared aggregate, which need every event")]
    Mines,
    /// It has a `session`, `rows` or `while` window.
    #[error("where a `session`, `rows` or `while` window begins depends on every earlier event")]
    UnboundedWindow,
    /// It has a subquery with no bound.
    #[error("a subquery looks back without a bound")]
    UnboundedPast,
}

/// Tells how a lane would shed for `subscription`.
pub fn classify(subscription: &Subscription) -> Result<Strategy, Unfit> {
    let query = &subscription.plan().query;
    let is_declared = query
        .aggregates
        .iter()
        .any(|it| matches!(it.fold, Fold::Declared { .. }));
    if subscription.tier() == Tier::Mining || is_declared || !subscription.uses().is_empty() {
        return Err(Unfit::Mines);
    }
    if subscription.topics().next().is_some()
        || query
            .sources()
            .iter()
            .any(|it| it.as_str().starts_with("topics."))
    {
        return Err(Unfit::ReadsTopic);
    }
    let strategy = match &query.shape {
        Shape::Single => Strategy::Sample,
        Shape::Sequence(_) | Shape::Join(_) => Strategy::Partners,
        Shape::Window(window) => match window.kind {
            WindowKind::Fixed(_) | WindowKind::Sliding(_) if absence::is_claimed(query) => {
                Strategy::AllOrNothing
            }
            WindowKind::Fixed(_) | WindowKind::Sliding(_) => Strategy::Scaled,
            _ => return Err(Unfit::UnboundedWindow),
        },
    };
    match subscription.plan().look_back() {
        None => Ok(strategy),
        Some(back) if back > Duration::from_nanos(i64::MAX / 2) => Err(Unfit::UnboundedPast),
        Some(_) => Ok(Strategy::AllOrNothing),
    }
}
