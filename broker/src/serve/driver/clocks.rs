//! Keeps the engine's clocks in line with the sources.
//!
//! Invariant: between two entries, every followed source is held. Any entry moves the wall clock,
//! even one that arrives while the broker is down, and says nothing of what waits in another
//! stream. So time passes for such a source only by its own messages, and by a tick that found it
//! drained. A source with documents that wait for an annotator is held at the oldest, whatever else.

use harken_lang::{Duration, Time};
use harken_matcher::{Output, Timing};
use harken_sdk::SourceInfo;

use super::catalog::Catalog;
use super::timing::EventTime;

/// How often a source whose copying has stalled is looked at again, while something waits for it.
const STALLED_RECHECK: Duration = Duration::from_nanos(1_000_000_000);

impl Catalog {
    pub(in crate::serve) fn list_sources(&self) -> Vec<SourceInfo> {
        self.sources
            .list()
            .into_iter()
            .map(|source| self.with_clock(source))
            .collect()
    }

    pub(in crate::serve) fn with_clock(&self, mut source: SourceInfo) -> SourceInfo {
        let clock = source
            .subject
            .parse()
            .ok()
            .and_then(|subject| self.engine.source_clock(&subject));
        let id = self.sources.get(&source.subject).map(|it| it.id);
        source.pending = id.map_or(0, |id| self.pending.count(id) as u64);
        source.clock = clock.map(|clock| clock.to_string());
        source
    }

    /// Tells the engine of the sources that have come, gone or changed.
    pub(super) fn align_clocks(&mut self, now: Time) {
        let before = std::mem::replace(&mut self.clocked, self.sources.timings());
        let mut gone = Vec::new();
        for (subject, time) in &before {
            if self.clocked.get(subject) != Some(time) {
                self.engine.remove_source(subject);
                gone.push(subject);
            }
        }
        let mut retimed = Vec::new();
        for (subject, time) in &self.clocked {
            if before.get(subject) != Some(time) {
                let timing = time
                    .as_ref()
                    .map_or_else(Timing::arrival, EventTime::timing);
                self.engine.put_source(subject.clone(), timing, now);
                retimed.extend(
                    gone.iter()
                        .copied()
                        .filter(|old| time.is_some() && old.overlaps(subject)),
                );
            }
        }
        self.hold_followed();
        if !retimed.is_empty() {
            self.engine.restart_readers(&retimed);
        }
    }

    pub(super) fn hold_followed(&mut self) {
        for (_, subject, following) in self.sources.followed() {
            self.engine.hold_source(subject, following.known);
        }
        self.hold_pending();
    }

    fn hold_pending(&mut self) {
        for (id, subject, oldest) in self.pending.oldest() {
            if let Some(source) = self.sources.get(subject).filter(|it| it.id == id) {
                self.engine.hold_source(&source.subject, oldest.time);
            }
        }
    }

    /// Moves the wall clock, for the followed sources too whose ids are among the `drained`.
    pub(super) fn tick(&mut self, now: Time, drained: &[u64], sink: &mut impl FnMut(Output<'_>)) {
        for (id, subject, following) in self.sources.followed() {
            following.is_stalled = !drained.contains(&id);
            if !following.is_stalled {
                following.known = now;
                self.engine.release_source(subject);
            }
        }
        self.hold_pending();
        self.engine.tick(now, sink);
        self.hold_followed();
        self.ticked = now;
    }

    /// When a tick would next have an effect, if it finds the followed sources drained.
    pub(super) fn next_tick(&mut self) -> Option<Time> {
        let mut stalled = Vec::new();
        for (_, subject, following) in self.sources.followed() {
            match following.is_stalled {
                true => stalled.push(subject),
                false => self.engine.release_source(subject),
            }
        }
        let stalled: Vec<_> = stalled.into_iter().cloned().collect();
        self.hold_pending();
        let mut next = self.engine.next_tick();
        if !stalled.is_empty() {
            stalled
                .iter()
                .for_each(|subject| self.engine.release_source(subject));
            self.hold_pending();
            let recheck = self
                .engine
                .next_tick()
                .map(|due| due.max(self.ticked + STALLED_RECHECK));
            next = next.into_iter().chain(recheck).min();
        }
        self.hold_followed();
        next
    }
}
