//! Queries about one event at a time, on a random sample.

use harken_lang::{Subscription, Time};

use super::{Matching, Method, SECOND, Turn};
use crate::glance::Marks;
use crate::member::Shared;
use crate::{Offer, Provisional};

pub(super) struct Sample {
    matching: Matching,
    /// If not, its member has drawn the lots already.
    is_throttled: bool,
}

impl Sample {
    pub(super) fn new(subscription: &Subscription, tag: u64, shared: &Shared) -> Sample {
        Sample {
            matching: Matching::new(subscription, tag, shared.stored, shared),
            is_throttled: subscription.needs_order(),
        }
    }
}

impl Method for Sample {
    fn take(&mut self, offer: &Offer<'_>, _: &Marks, time: Time, turn: &mut Turn<'_>) {
        if self.is_throttled && turn.sample(time).is_none() {
            return;
        }
        self.matching.push(offer.input(time));
        if !self.matching.found.is_empty() {
            let now = if self.is_throttled {
                time
            } else {
                turn.shared.now
            };
            let share = turn.sight.coverage.seen(now - SECOND, now).share;
            turn.spend(self.matching.found.len());
            turn.out.extend(
                self.matching
                    .found
                    .drain(..)
                    .map(|it| Provisional { share, ..it }),
            );
        }
    }

    fn advance(&mut self, clock: Time, _: &mut Turn<'_>) {
        if self.is_throttled {
            self.matching.advance(clock);
        }
    }

    fn entries(&self) -> usize {
        if self.is_throttled {
            self.matching.entries()
        } else {
            0
        }
    }

    fn matching(&mut self) -> Option<&mut Matching> {
        Some(&mut self.matching)
    }
}
