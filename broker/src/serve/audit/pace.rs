//! Bounds how many refusals are recorded, since they cost their sender nothing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use harken_sdk::AuditKind;

const PERIOD: Duration = Duration::from_secs(60);
/// Of each kind, for each owner, in a period.
const MOST_ENTRIES: u32 = 20;
/// Further owners share one allowance. Only a server that checks no names lets in so many.
const MOST_ALLOWANCES: usize = 4096;

#[derive(Default)]
pub(super) struct Pace {
    allowances: HashMap<(String, AuditKind), Allowance>,
    shared: Allowance,
}

#[derive(Default)]
struct Allowance {
    begun: Option<Instant>,
    used: u32,
    omitted: u64,
}

impl Allowance {
    fn is_over(&self, now: Instant) -> bool {
        self.begun.is_none_or(|begun| now - begun >= PERIOD)
    }

    fn admit(&mut self, now: Instant) -> Option<u64> {
        if self.is_over(now) {
            (self.begun, self.used) = (Some(now), 0);
        }
        if self.used == MOST_ENTRIES {
            self.omitted += 1;
            return None;
        }
        self.used += 1;
        Some(std::mem::take(&mut self.omitted))
    }
}

impl Pace {
    /// If this refusal is to be recorded: how many have been left out since the last that was.
    pub(super) fn admit(&mut self, owner: &str, kind: AuditKind, now: Instant) -> Option<u64> {
        let key = (owner.to_owned(), kind);
        if self.allowances.len() == MOST_ALLOWANCES && !self.allowances.contains_key(&key) {
            let omitted = self.shared.admit(now)?;
            self.allowances.retain(|_, it| !it.is_over(now));
            return Some(omitted);
        }
        self.allowances.entry(key).or_default().admit(now)
    }
}

#[cfg(test)]
mod tests {
    use AuditKind::{Change, Denied};

    use super::*;

    #[test]
    fn a_flood_is_counted_and_uses_up_only_its_own_allowance() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        let admitted = (0..100).filter_map(|_| pace.admit("ann", Denied, now));
        assert_eq!(admitted.count(), 20);
        assert_eq!(pace.admit("bob", Denied, now), Some(0));
        assert_eq!(pace.admit("ann", Change, now), Some(0));
        assert_eq!(pace.admit("ann", Denied, now + PERIOD), Some(80));
        assert_eq!(pace.admit("ann", Denied, now + PERIOD), Some(0));
    }

    #[test]
    fn made_up_names_take_bounded_room() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        let admitted = (0..10_000).filter_map(|n| pace.admit(&n.to_string(), Denied, now));
        assert_eq!(admitted.count(), MOST_ALLOWANCES + 20);
        assert!(pace.admit("late", Denied, now + PERIOD).is_some());
        assert!(pace.allowances.is_empty());
    }
}
