//! The latest time that an event may have had which a member never saw.
//!
//! If a source is timed by arrival, that is the end of the gap. If it dates its events, a skipped one
//! lies at most the source's lateness past the next that is seen. Until then only `max_skew` bounds it.

use harken_lang::{Pattern, Time};
use harken_matcher::SourceClocks;

pub(crate) struct Blindness {
    known: Time,
    /// Sources that have had no event since a gap, and the latest date that they can have given.
    unheard: Vec<(Pattern, Time)>,
}

impl Blindness {
    pub(crate) fn none() -> Blindness {
        Blindness {
            known: Time::MIN,
            unheard: Vec::new(),
        }
    }

    pub(crate) fn until(&self) -> Time {
        self.unheard
            .iter()
            .map(|(_, limit)| *limit)
            .fold(self.known, Time::max)
    }

    /// Leaves out the sources that are yet to be heard.
    pub(crate) fn known(&self) -> Time {
        self.known
    }

    pub(crate) fn miss(&mut self, time: Time) {
        self.known = self.known.max(time);
    }

    /// Events of `source` that arrived up to `now` were skipped.
    pub(crate) fn skip(&mut self, source: &Pattern, clocks: &SourceClocks, now: Time) {
        match clocks.dating(source) {
            None => self.miss(now),
            Some(dating) => {
                self.unheard.retain(|(it, _)| it != source);
                self.unheard.push((source.clone(), now + dating.max_skew));
            }
        }
    }

    /// An event of `source` that is dated `time` was seen.
    pub(crate) fn hear(&mut self, source: &Pattern, clocks: &SourceClocks, time: Time) {
        let Some(at) = self.unheard.iter().position(|(it, _)| it == source) else {
            return;
        };
        // A late event says nothing of those before it.
        if time >= clocks.read(std::slice::from_ref(source)) {
            let (_, limit) = self.unheard.swap_remove(at);
            self.miss(
                clocks
                    .dating(source)
                    .map_or(limit, |it| limit.min(time + it.lateness)),
            );
        }
    }
}
