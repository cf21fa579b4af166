//! Which of a subscription's results may still come from the input so far.

use harken_lang::{Time, Topic};

use super::Engine;
use crate::catalog::Body;

impl Engine {
    /// The earliest time of a result that waits for the clock of the subscription that makes
    /// `topic`, if any may. Whatever the input so far gives at an earlier time has been given.
    pub fn unsettled_from(&self, topic: &Topic) -> Option<Time> {
        let info = self.subscription(topic)?;
        if info.is_preparing() {
            return Some(Time::MIN);
        }
        let Body::Operator(operator) = info.entry.body else {
            return None;
        };
        if !self.tiers.operator_keeps_state(operator) {
            return None;
        }
        let domain = self.tiers.domain_of_operator(operator);
        // What waits there may be another owner's, and tell of events that are hidden from her.
        if self.rights.is_limited(info.owner()) {
            return Some(self.domains[domain].clock);
        }
        let event = self.domains[domain].buffer.first().map(|place| place.time);
        let deadline = self.tiers.next_deadline(domain).map(|(time, _)| time);
        event.into_iter().chain(deadline).min()
    }
}
