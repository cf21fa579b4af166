//! A live engine's clocks on their own, for whoever must keep the same time without matching.

use harken_lang::{Duration, Path, Pattern, Time};

use super::clock::{Clocks, Source, Timing};

/// Sources and their clocks, by the rules of [`Engine::live`](crate::Engine::live).
#[derive(Default)]
pub struct SourceClocks(Clocks);

/// How a source that declares its events' times does so.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Dating<'a> {
    /// Holds the time.
    pub field: &'a Path,
    /// How far an event may lie behind the newest.
    pub lateness: Duration,
    /// How far past its arrival an event may be dated.
    pub max_skew: Duration,
}

impl SourceClocks {
    /// Declares a source or changes its timing, and says whether its events get other times now.
    pub fn put(&mut self, pattern: Pattern, timing: Timing) -> bool {
        let old = self.0.sources.remove(&pattern);
        let is_retimed =
            old.as_ref().and_then(|it| it.timing.field.as_ref()) != timing.field.as_ref();
        let source = Source {
            timing,
            newest: old.and_then(|it| it.newest).filter(|_| !is_retimed),
            heard: self.0.now,
            held_at: None,
        };
        self.0.sources.insert(pattern, source);
        is_retimed
    }

    /// Forgets a source.
    pub fn remove(&mut self, pattern: &Pattern) {
        self.0.sources.remove(pattern);
    }

    /// All sources.
    pub fn sources(&self) -> impl Iterator<Item = &Pattern> {
        self.0.sources.keys()
    }

    /// Nothing for a source that is timed by arrival.
    pub fn dating(&self, pattern: &Pattern) -> Option<Dating<'_>> {
        let timing = &self.0.sources.get(pattern)?.timing;
        Some(Dating {
            field: timing.field.as_ref()?,
            lateness: timing.lateness,
            max_skew: timing.max_skew,
        })
    }

    /// As [`Engine::hold_source`](crate::Engine::hold_source); with no time, releases it.
    pub fn hold(&mut self, pattern: &Pattern, known: Option<Time>) {
        if let Some(source) = self.0.sources.get_mut(pattern) {
            match known {
                Some(known) => source.hold(known),
                None => source.held_at = None,
            }
        }
    }

    /// Moves the wall clock, which never goes back, and gives what it shows.
    pub fn advance(&mut self, now: Time) -> Time {
        self.0.now = self.0.now.max(now);
        self.0.now
    }

    /// Keeps the sources that `are_heard` from being idle.
    pub fn hear(&mut self, are_heard: impl Fn(&Pattern) -> bool) {
        let sources = self.0.sources.iter_mut().filter(|(it, _)| are_heard(it));
        sources.for_each(|(_, source)| source.heard = self.0.now);
    }

    /// Moves a source's clock by an event, and gives the event's time; nothing if it is `dated` too
    /// far ahead.
    pub fn stamp(&mut self, pattern: &Pattern, arrived: Time, dated: Option<Time>) -> Option<Time> {
        let now = self.advance(arrived);
        let source = self.0.sources.get_mut(pattern)?;
        let time = dated.unwrap_or_else(|| source.stamp(arrived, now));
        source.hear(time, now).then_some(time)
    }

    /// The clock that these sources share, which must all be declared; with none, the wall clock.
    pub fn read(&self, sources: &[Pattern]) -> Time {
        match sources {
            [] => self.0.now,
            _ => self.0.read(sources, self.0.now),
        }
    }
}
