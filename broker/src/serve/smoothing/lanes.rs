//! The provisional lanes: one that takes events whole, and one for each owner whose events are masked.
//!
//! Invariant: a masked lane is offered only what its owner sees, and is still from the moment that
//! one of her grants runs out.
//!
//! Cost: masking comes before shedding, so each masked lane reads every event of its subjects.

use std::collections::BTreeMap;
use std::sync::Arc;

use harken_annotate::{Event, Message, Sink};
use harken_lang::policy::Clearance;
use harken_lang::{Name, Path, Pattern, Time};
use harken_matcher::Scanner;
use harken_shedding::{Budget, Gap, Lane, Offer, Provisional};

use super::worker::Arrival;
use crate::serve::driver::Roster;
use crate::serve::log::Published;

#[derive(Default)]
pub(super) struct Lanes {
    /// By the owner whose mask it has.
    all: BTreeMap<Option<Name>, Track>,
    roster: Arc<Roster>,
    /// Of the lanes that are gone.
    retired: Tally,
    pub(super) results: Vec<Provisional>,
}

struct Track {
    lane: Lane,
    mask: Option<Clearance>,
    until: Time,
    members: usize,
    /// Whether it has yet to take the event in hand, which is offered again if any lane refuses it.
    is_owed: bool,
}

/// What the lanes have done so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) work: u64,
    pub(super) taken: u64,
    pub(super) missed: u64,
}

impl Tally {
    fn with(self, track: &Track) -> Self {
        let totals = track.lane.totals();
        Self {
            work: self.work + totals.work,
            taken: self.taken + totals.taken,
            missed: self.missed + totals.shed + totals.skipped,
        }
    }
}

impl Track {
    fn new() -> Self {
        Self {
            lane: Lane::new(fastrand::u64(..)),
            mask: None,
            until: Time::MAX,
            members: 0,
            is_owed: false,
        }
    }

    fn take_sources(&mut self, before: &Roster, roster: &Roster) {
        for source in before.sources.iter().filter(|it| !roster.has_source(it)) {
            self.lane.remove_source(&source.subject);
        }
        for source in roster.sources.iter().filter(|it| !before.has_source(it)) {
            let subject = &source.subject;
            self.lane.put_source(subject.clone(), source.timing.clone());
            if source.following.is_some() {
                self.lane.hold_source(subject, Time::MIN);
            }
        }
    }
}

impl Lanes {
    pub(super) fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    /// Changes what differs, so that the rest keeps its state. Says whether any member is new.
    pub(super) fn enrol(&mut self, roster: Arc<Roster>) -> bool {
        let before = std::mem::replace(&mut self.roster, Arc::clone(&roster));
        for (topic, member) in &before.members {
            if roster.members.get(topic) != Some(member)
                && let Some(track) = self.all.get_mut(&member.lane())
            {
                track.lane.remove(topic);
                track.members -= 1;
            }
        }
        let empty = self.all.values().filter(|track| track.members == 0);
        self.retired = empty.fold(self.retired, |sum, track| sum.with(track));
        self.all.retain(|_, track| track.members > 0);
        for track in self.all.values_mut() {
            track.take_sources(&before, &roster);
            if (roster.epoch, roster.revision) != (before.epoch, before.revision) {
                track.lane.set_tables(roster.tables.clone());
            }
        }
        let mut has_new = false;
        for (topic, member) in &roster.members {
            if before.members.get(topic) != Some(member) {
                let track = self.all.entry(member.lane()).or_insert_with(|| {
                    let mut track = Track::new();
                    track.take_sources(&Roster::default(), &roster);
                    track.lane.set_tables(roster.tables.clone());
                    track
                });
                // The roster holds only what a lane can run.
                let _ = (track.lane).add(member.subscription.clone(), member.priority, 0);
                track.members += 1;
                has_new = true;
            }
        }
        for (owner, track) in &mut self.all {
            track.mask = owner.as_ref().map(|it| roster.masks[it].clone());
            let expiry = track.mask.as_ref().and_then(Clearance::next_expiry);
            track.until = expiry.unwrap_or(Time::MAX);
        }
        has_new
    }

    pub(super) fn read(&mut self, arrival: &Arrival) {
        let Published {
            subject,
            headers,
            payload,
        } = &arrival.message;
        let Some(source) = self.roster.source_of(subject) else {
            return;
        };
        let readers = self.all.values_mut().filter_map(|track| {
            (arrival.logged < track.until && track.lane.reads(subject)).then_some(track)
        });
        let mut offering = Offering {
            tracks: readers.collect(),
            results: &mut self.results,
            arrival,
            time_field: source.time_field.as_ref(),
            needs_provenance: self.roster.reads_provenance,
            is_again: false,
        };
        if !offering.tracks.is_empty() {
            let message = Message::new(subject, headers, payload, arrival.arrived);
            message.read(&source.options, &mut offering);
        }
    }

    pub(super) fn skip(&mut self, messages: u64, until: Time) {
        for track in self.all.values_mut() {
            track.lane.skip(Gap::of(messages, until));
        }
    }

    /// The `drained` sources are complete up to `known`.
    pub(super) fn tick(&mut self, now: Time, drained: &[Pattern], known: Time) {
        for track in self.all.values_mut().filter(|it| now < it.until) {
            for subject in drained {
                track.lane.hold_source(subject, known);
            }
            track.lane.tick(now, &mut self.results);
        }
    }

    /// Splits these units of work a second by the number of members.
    pub(super) fn set_budget(&mut self, units: Option<f64>) {
        let members = self.roster.members.len() as f64;
        for track in self.all.values_mut() {
            let share = units.map(|it| Budget::per_second(it * track.members as f64 / members));
            track.lane.set_budget(share.unwrap_or(Budget::UNLIMITED));
        }
    }

    pub(super) fn tally(&self) -> Tally {
        self.all.values().fold(self.retired, Tally::with)
    }
}

struct Offering<'a> {
    tracks: Vec<&'a mut Track>,
    results: &'a mut Vec<Provisional>,
    arrival: &'a Arrival,
    time_field: Option<&'a Path>,
    needs_provenance: bool,
    /// Whether the last event was refused, and so comes again with its time spelled anew.
    is_again: bool,
}

impl Sink for Offering<'_> {
    fn event(&mut self, event: &Event<'_>) -> Result<(), String> {
        let Arrival {
            position,
            arrived,
            message,
            ..
        } = self.arrival;
        let provenance = self.needs_provenance.then(|| event.provenance.to_json());
        let (mut time, dated) = (None, || time_of(event.json, self.time_field, *arrived));
        for track in self
            .tracks
            .iter_mut()
            .filter(|it| it.is_owed || !self.is_again)
        {
            let mut offer = |json: &[u8]| {
                let offer = Offer::new(&message.subject, json, *arrived, *position)
                    .headers(event.headers)
                    .provenance(provenance.as_deref());
                track.lane.offer(offer, self.results).is_ok()
            };
            let offered = match &track.mask {
                None => offer(event.json),
                Some(mask) => (*time.get_or_insert_with(dated)).is_some_and(|time| {
                    let shown = mask.show(&message.subject, event.json, Some(time), event.headers);
                    shown.is_none_or(|json| offer(&json))
                }),
            };
            track.is_owed = !offered;
        }
        self.is_again = self.tracks.iter().any(|it| it.is_owed);
        match self.is_again {
            true => Err(String::new()),
            false => Ok(()),
        }
    }

    /// The driver reports it when it gets there.
    fn reject(&mut self, _: &[u8], _: String) {
        self.is_again = false;
    }
}

/// What a rule's `time()` gives, unless it cannot be read.
fn time_of(json: &[u8], field: Option<&Path>, arrived: Time) -> Option<Time> {
    let Some(field) = field else {
        return Some(arrived);
    };
    let mut scanner = Scanner::new(std::slice::from_ref(field));
    scanner.read(json).ok()?;
    Time::from_field(field, &scanner.get(0)).ok()
}
