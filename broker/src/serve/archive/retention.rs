//! How long rows stay.
//!
//! Invariant: age counts from arrival, so that imported history does not expire as it comes, and a
//! file goes only when its newest row is due. The catalog's rows stay for good.

use std::collections::BTreeMap;

use harken_archive::{Kind, Partition};
use harken_lang::Duration;
use harken_sdk::Refusal;
use harken_sdk::wire::subject::covers;
use serde::{Deserialize, Serialize};

use super::Settings;

const MOST_RULES: usize = 4096;

/// Milliseconds by source, 0 being for ever. They are kept in the archive, so that a broker which
/// has lost its log does not apply a shorter default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Rules(BTreeMap<String, u64>);

impl Rules {
    /// `None` leaves the source to the default.
    pub(super) fn set(&mut self, source: String, ms: Option<u64>) -> Result<(), Refusal> {
        self.0.remove(&source);
        if self.0.len() >= MOST_RULES {
            let message = format!("{MOST_RULES} sources have a retention of their own already");
            return Err(Refusal::new(Refusal::TOO_LARGE, message));
        }
        self.0.extend(ms.map(|ms| (source, ms)));
        Ok(())
    }

    /// A source's own rule counts, else the longest of those that cover it, else the default.
    pub(super) fn period(&self, partition: &Partition, settings: &Settings) -> Option<Duration> {
        let period = match partition.kind {
            Kind::Event | Kind::Rejected => self.of(&partition.source).or(settings.archive_retain),
            Kind::Result => settings.archive_retain_results,
            _ => None,
        };
        period.filter(|period| *period < Duration::FOREVER)
    }

    fn of(&self, source: &str) -> Option<Duration> {
        let period = |&ms: &u64| match i64::try_from(ms) {
            Ok(ms @ 1..) => Duration::from_nanos(ms.saturating_mul(1_000_000)),
            _ => Duration::FOREVER,
        };
        self.0.get(source).map(period).or_else(|| {
            let wider = self.0.iter().filter(|(rule, _)| covers(rule, source));
            wider.map(|(_, ms)| period(ms)).max()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_own_rule_counts_before_the_longest_wider_one() {
        let rules = [("a.>", 2), ("a.*", 3), ("a.b", 1), ("b", 0)];
        let rules = Rules(rules.map(|(rule, ms)| (rule.to_owned(), ms)).into());
        let ms = |source| rules.of(source).map(|it| it.nanos() / 1_000_000);
        assert_eq!(
            ["a.b", "a.c", "a.b.c", "c"].map(ms),
            [Some(1), Some(3), Some(2), None]
        );
        assert_eq!(rules.of("b"), Some(Duration::FOREVER));
    }
}
