//! Queries that a sample would mislead. A result is given only if no event that it could depend on
//! was missed.

use std::sync::Arc;

use harken_lang::ir::{Grid, Shape, WindowKind};
use harken_lang::{Duration, Subscription, Text, Time};

use super::finish::key_columns;
use super::{Matching, Method, Turn, span};
use crate::glance::Marks;
use crate::member::Shared;
use crate::{Offer, Provisional};

pub(super) struct Complete {
    matching: Matching,
    /// How far before a result, or before the start of its window on `grid`, its input may lie.
    reach: Duration,
    grid: Option<Grid>,
    key: Option<Arc<[Text]>>,
}

impl Complete {
    pub(super) fn new(subscription: &Subscription, tag: u64, shared: &Shared) -> Complete {
        let query = &subscription.plan().query;
        let (own, grid) = match &query.shape {
            Shape::Single => (Duration::ZERO, None),
            Shape::Window(window) => match &window.kind {
                WindowKind::Fixed(grid) => (Duration::ZERO, Some(grid.clone())),
                _ => (span(query), None),
            },
            _ => (span(query), None),
        };
        let reaches = query
            .subqueries()
            .into_iter()
            .flat_map(|it| [it.reach.back, it.reach.ahead]);
        Complete {
            matching: Matching::new(subscription, tag, shared.stored, shared),
            reach: reaches.fold(own, |sum, it| sum + it.max(Duration::ZERO)),
            grid,
            key: key_columns(query),
        }
    }

    fn deliver(&mut self, turn: &mut Turn<'_>) {
        turn.spend(self.matching.found.len());
        let blind = turn.sight.blind.until();
        for found in self.matching.found.drain(..) {
            let time = found.time.unwrap_or_default();
            let start = self
                .grid
                .as_ref()
                .map_or(time, |it| it.first_ending_after(time).0);
            if blind == Time::MIN || start - self.reach > blind {
                turn.out.push(Provisional {
                    key: self.key.clone(),
                    ..found
                });
            }
        }
    }
}

impl Method for Complete {
    fn take(&mut self, offer: &Offer<'_>, _: &Marks, time: Time, turn: &mut Turn<'_>) {
        if !turn.admit(turn.account.fraction >= 1.0, time) || self.matching.push(offer.input(time))
        {
            turn.sight.blind.miss(time);
        }
        self.deliver(turn);
    }

    fn advance(&mut self, clock: Time, turn: &mut Turn<'_>) {
        self.matching.advance(clock);
        self.deliver(turn);
    }

    fn entries(&self) -> usize {
        self.matching.entries()
    }

    fn matching(&mut self) -> Option<&mut Matching> {
        Some(&mut self.matching)
    }
}
