//! A live engine's sources and ticks, and which events come too late.

use harken_lang::{Duration, Pattern, Time};

use super::buffer::Buffer;
use super::clock::{Source, Timing};
use super::{Engine, Output};
use crate::reader::{BadEvent, Record};

/// A source that stalls must not make the others' events pile up without end.
const MOST_WAITING: usize = 1 << 21;
const MOST_WAITING_GIB: usize = 4;

const CHORE_DELAY: Duration = Duration::from_nanos(1_000_000_000);

/// When an event happened, and who may see it.
pub(super) struct Admission {
    pub time: Option<Time>,
    /// Why some subscription with state will not.
    pub fault: Option<String>,
    /// Whether none will.
    pub is_barred: bool,
}

impl Admission {
    pub(super) fn clear(time: Option<Time>) -> Admission {
        Admission {
            time,
            fault: None,
            is_barred: false,
        }
    }

    pub(super) fn barred(time: Time, fault: String) -> Admission {
        Admission {
            time: Some(time),
            fault: Some(fault),
            is_barred: true,
        }
    }
}

impl Engine {
    /// Declares a source of a live engine at the wall time `now`, or changes its timing. Sources
    /// must not overlap.
    pub fn put_source(&mut self, pattern: Pattern, timing: Timing, now: Time) {
        let newest = self
            .take_source(&pattern)
            .filter(|old| old.timing.field == timing.field)
            .and_then(|old| old.newest);
        let Some(clocks) = &mut self.clocks else {
            return;
        };
        timing
            .field
            .iter()
            .for_each(|field| self.index.wanted.add(field));
        clocks.sources.insert(
            pattern,
            Source {
                timing,
                newest,
                heard: now.max(clocks.now),
                held_at: None,
            },
        );
        self.domains.regroup(clocks);
        self.reconfigure_tasks();
    }

    /// Starts afresh all that keeps state over these subjects. A clock never goes back, so once a
    /// source that was timed by arrival declares its times, its history would otherwise be late.
    pub fn restart_readers(&mut self, subjects: &[&Pattern]) {
        let is_retimed = |member: &Pattern| subjects.iter().any(|it| it.overlaps(member));
        let reads_them = |id| self.domains[id].members.iter().any(is_retimed);
        let slots = self.catalog.in_order().map(|it| it.entry.target.slot());
        let readers =
            Vec::from_iter(slots.filter(|it| self.domain_of(*it).is_some_and(reads_them)));
        // A domain goes only with its last subscription, so all stop before any starts.
        readers.iter().for_each(|slot| self.stop_for_now(*slot));
        readers
            .into_iter()
            .for_each(|slot| self.start(slot, &self.catalog.info(slot).compile(), None));
    }

    /// Tells it that a source that is timed by a field has had an event dated `newest`, which did
    /// not come this way but, say, straight into the archive. Cohorts get no further through the
    /// past than their sources' clocks. They move with the next event or tick.
    pub fn advance_source(&mut self, pattern: &Pattern, newest: Time) {
        let source = self
            .clocks
            .as_mut()
            .and_then(|it| it.sources.get_mut(pattern));
        if let Some(source) = source.filter(|it| it.timing.field.is_some()) {
            source.newest = source.newest.max(Some(newest));
        }
    }

    /// Forgets a source, which then holds no clock back.
    pub fn remove_source(&mut self, pattern: &Pattern) {
        self.take_source(pattern);
    }

    fn take_source(&mut self, pattern: &Pattern) -> Option<Source> {
        let clocks = self.clocks.as_mut()?;
        let source = clocks.sources.remove(pattern)?;
        source
            .timing
            .field
            .iter()
            .for_each(|field| self.index.wanted.remove(field));
        self.domains.regroup(clocks);
        Some(source)
    }

    /// The time up to which a source is taken to be complete, once it has one.
    pub fn source_clock(&self, pattern: &Pattern) -> Option<Time> {
        let clocks = self
            .clocks
            .as_ref()
            .filter(|clocks| clocks.sources.contains_key(pattern))?;
        Some(clocks.read(std::slice::from_ref(pattern), clocks.now))
            .filter(|clock| *clock > Time::MIN)
    }

    /// How many events wait for a clock.
    pub fn waiting(&self) -> usize {
        self.domains.waiting()
    }

    /// Stops the wall clock for a source whose events reach the log by a detour, and are known to
    /// be complete only up to the wall time `known`. While held it is never idle, and if it is timed
    /// by arrival, its events keep the stamp that they are pushed with, and only they move its clock.
    pub fn hold_source(&mut self, pattern: &Pattern, known: Time) {
        if let Some(source) = self
            .clocks
            .as_mut()
            .and_then(|it| it.sources.get_mut(pattern))
        {
            source.hold(known);
        }
    }

    /// Lets the wall clock count again for a held source, from the next event or tick on.
    pub fn release_source(&mut self, pattern: &Pattern) {
        if let Some(source) = self
            .clocks
            .as_mut()
            .and_then(|it| it.sources.get_mut(pattern))
        {
            source.held_at = None;
        }
    }

    /// Tells a live engine that the wall clock shows `now`, and fires what is then due.
    pub fn tick(&mut self, now: Time, sink: &mut impl FnMut(Output<'_>)) {
        self.begin_call();
        if let Some(clocks) = &mut self.clocks {
            let now = clocks.now.max(now);
            clocks.now = now;
            self.expire_grants(now);
            self.turn_ledger();
            self.train(None, sink);
            self.run_domains(sink);
            self.audit_if_due();
        }
    }

    /// The earliest wall time at which a tick would release an event, fire a deadline, enforce a quota
    /// or end a grant.
    pub fn next_tick(&self) -> Option<Time> {
        let clocks = self.clocks.as_ref()?;
        let ticks = self.domains.in_order.iter().filter_map(|&id| {
            let (domain, deadline) = (&self.domains[id], self.tiers.next_deadline(id));
            let due = domain.buffer.first().map(|place| place.due());
            // Freeing memory can wait a little, and should not fill the log with ticks.
            let chore = self.tiers.next_chore(id).map(|time| time + CHORE_DELAY);
            let due = due
                .into_iter()
                .chain(deadline.map(|(time, _)| time + Duration::NANOSECOND))
                .chain(chore)
                .min()?;
            let is_due = clocks.read(&domain.members, clocks.now) >= due;
            if is_due {
                Some(clocks.now)
            } else {
                clocks.reaches(&domain.members, due)
            }
        });
        ticks
            .chain(self.mining.has_untrained().then_some(clocks.now))
            .chain(self.rights.next_expiry())
            .chain(self.next_audit().map(|due| due.max(clocks.now)))
            .min()
    }

    /// Finds an arriving event's time, and moves its source's clock.
    pub(super) fn admit(&mut self, record: &Record, arrived: Time) -> Result<Admission, BadEvent> {
        let Some(clocks) = &mut self.clocks else {
            return Ok(Admission::clear(Some(arrived)));
        };
        clocks.now = clocks.now.max(arrived);
        let now = clocks.now;
        let Some((pattern, source)) = clocks.source_of(&record.subject) else {
            return Ok(Admission::clear(Some(now)));
        };
        let time = match &source.timing.field {
            Some(field) => super::flow::time_in(record, field)?,
            None => source.stamp(arrived, now),
        };
        if !source.hear(time, now) {
            let skew = source.timing.max_skew;
            return Ok(Admission::barred(
                time,
                format!(
                    "it is dated {time}, more than the source's max-skew of {skew} after it arrived"
                ),
            ));
        }
        let domains = self
            .domains
            .in_order
            .iter()
            .map(|id| &self.domains[*id])
            .filter(|it| it.members.contains(pattern));
        let mut clock = Time::MIN;
        for domain in domains {
            if let Some(excess) = excess(&domain.buffer) {
                let fault = format!("{excess} already wait for a slower source's clock");
                return Ok(Admission::barred(time, fault));
            }
            clock = clock.max(domain.clock);
        }
        Ok(Admission {
            fault: (time < clock).then(|| late(time, clock)),
            ..Admission::clear(Some(time))
        })
    }
}

/// The limit that the events in it have reached.
fn excess(buffer: &Buffer) -> Option<String> {
    if buffer.len() >= MOST_WAITING {
        return Some(format!("{MOST_WAITING} events"));
    }
    (buffer.data_bytes() >> 30 >= MOST_WAITING_GIB)
        .then(|| format!("{MOST_WAITING_GIB} GiB of events"))
}

pub(super) fn late(time: Time, clock: Time) -> String {
    format!(
        "it is late: dated {time}, when the clock of subscriptions with state was already at {clock}"
    )
}
