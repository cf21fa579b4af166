//! The clocks of a live engine's sources.
//!
//! Wall time enters only as the arrival time of an event or a tick, both of which are in the log.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::{Duration, Path, Pattern, Time};

use super::sharing::Sharing;
use crate::checkpoint::codec;

/// How a source's events get their times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timing {
    pub(super) field: Option<Path>,
    pub(super) lateness: Duration,
    idle: Duration,
    pub(super) max_skew: Duration,
}

const MINUTE: i64 = 60_000_000_000;

impl Timing {
    /// Each event happens when it arrives.
    pub fn arrival() -> Timing {
        Timing {
            field: None,
            lateness: Duration::ZERO,
            idle: Duration::from_nanos(MINUTE),
            max_skew: Duration::from_nanos(60 * MINUTE),
        }
    }

    /// Each event says in `field` when it happened.
    pub fn field(field: Path) -> Timing {
        Timing {
            field: Some(field),
            ..Timing::arrival()
        }
    }

    /// How far an event may lie behind the newest; nothing unless set.
    pub fn lateness(self, lateness: Duration) -> Timing {
        Timing { lateness, ..self }
    }

    /// After how much silence the source holds no clock back; a minute unless set, never if `None`.
    pub fn idle(self, idle: Option<Duration>) -> Timing {
        Timing {
            idle: idle.unwrap_or(Duration::FOREVER),
            ..self
        }
    }

    /// How far past its arrival an event may be dated; an hour unless set.
    pub fn max_skew(self, max_skew: Duration) -> Timing {
        Timing { max_skew, ..self }
    }
}

#[derive(Clone)]
pub(super) struct Source {
    pub timing: Timing,
    /// The latest time that an event has had.
    pub newest: Option<Time>,
    /// When it was last heard from.
    pub heard: Time,
    /// While it is held: the wall time up to which it is known to be complete.
    pub held_at: Option<Time>,
}

impl Source {
    pub(super) fn hold(&mut self, known: Time) {
        let stamped = self.newest.filter(|_| self.timing.field.is_none());
        self.held_at = stamped.max(Some(known));
    }

    /// The time of an event that declares none.
    pub(super) fn stamp(&mut self, arrived: Time, now: Time) -> Time {
        self.held_at = self.held_at.map(|known| known.max(arrived));
        self.held_at.unwrap_or(now)
    }

    /// Moves its clock by an event, and says so, unless that is dated too far ahead.
    pub(super) fn hear(&mut self, time: Time, now: Time) -> bool {
        let is_credible = time - now <= self.timing.max_skew;
        if is_credible {
            (self.heard, self.newest) = (now, self.newest.max(Some(time)));
        }
        is_credible
    }

    fn clock(&self, now: Time) -> Time {
        match (&self.timing.field, self.newest) {
            (None, _) => self.held_at.unwrap_or(now),
            (Some(_), Some(newest)) => newest - self.timing.lateness,
            (Some(_), None) => Time::MIN,
        }
    }

    fn idle_from(&self) -> Time {
        if self.timing.field.is_none()
            || self.held_at.is_some()
            || self.timing.idle == Duration::FOREVER
        {
            return Time::MAX;
        }
        self.heard + self.timing.idle
    }
}

/// What tells one clock domain from another: the sources behind it, or a wildcard that spans them.
pub(super) type DomainKey = BTreeSet<Pattern>;

#[derive(Clone, Default)]
pub(super) struct Clocks {
    pub sources: BTreeMap<Pattern, Source>,
    /// The running maximum of arrival times.
    pub now: Time,
    pub sharing: Sharing,
}

codec!(Clocks { sources, now } since 2 { sharing });
codec!(Source {
    timing,
    newest,
    heard,
    held_at
});
codec!(Timing {
    field,
    lateness,
    idle,
    max_skew
});

impl Clocks {
    pub(super) fn source_of(&mut self, subject: &str) -> Option<(&Pattern, &mut Source)> {
        match self.sources.contains_key(subject) {
            true => self
                .sources
                .range_mut::<str, _>((
                    std::ops::Bound::Included(subject),
                    std::ops::Bound::Unbounded,
                ))
                .next(),
            false => self
                .sources
                .iter_mut()
                .find(|(pattern, _)| pattern.matches(subject)),
        }
    }

    pub(super) fn domain_key(&self, roots: BTreeSet<Pattern>) -> DomainKey {
        let covering = |root: Pattern| {
            self.sources
                .keys()
                .find(|source| source.covers(&root))
                .cloned()
                .unwrap_or(root)
        };
        roots.into_iter().map(covering).collect()
    }

    pub(super) fn members(&self, key: &DomainKey) -> Vec<Pattern> {
        let key = self.sharing.expand(key);
        self.sources
            .keys()
            .filter(|source| key.iter().any(|root| root.overlaps(source)))
            .cloned()
            .collect()
    }

    /// The clock of the slowest of these sources that is not idle. When all are, it runs on from
    /// the furthest at wall speed.
    pub(super) fn read(&self, members: &[Pattern], now: Time) -> Time {
        let sources = || members.iter().map(|pattern| &self.sources[pattern]);
        let slowest = sources()
            .filter(|it| now < it.idle_from())
            .map(|it| it.clock(now))
            .min();
        let running_on = || {
            sources()
                .filter(|it| it.newest.is_some())
                .map(|it| it.clock(now) + (now - it.idle_from()))
                .max()
        };
        slowest.or_else(running_on).unwrap_or(Time::MIN)
    }

    /// The earliest wall time at which silence alone brings these sources' clock to `wanted`.
    pub(super) fn reaches(&self, members: &[Pattern], wanted: Time) -> Option<Time> {
        let sources = || members.iter().map(|pattern| &self.sources[pattern]);
        // The clock changes course only where a source goes idle, or where one of them gets there.
        let arrives = sources()
            .filter_map(|it| Some(it.idle_from() + (wanted - (it.newest? - it.timing.lateness))));
        let turns = sources()
            .map(Source::idle_from)
            .chain(arrives)
            .chain([wanted]);
        turns
            .filter(|&then| {
                self.now < then && then < Time::MAX && self.read(members, then) >= wanted
            })
            .min()
    }
}
