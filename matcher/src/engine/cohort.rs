//! Starts subscriptions from the past, while all others go on matching.
//!
//! Those of one change that need the past form a cohort. They lie in held domains, where their live
//! events wait. Past events are put into the same order, and each lets the domains run up to it. So
//! a cohort sees what it would have, had it always been there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use harken_lang::{Duration, Pattern, Subscription, Time, Topic};
use roaring::RoaringBitmap;

use super::domain::{AT_ONCE, Cause, Place};
use super::flow::{Audience, time_in};
use super::io::Stamp;
use super::{CohortId, Engine, Input, Output};
use crate::catalog::Body;
use crate::checkpoint::codec;
use crate::reader::BadEvent;
use crate::target::Target;
use crate::tiers::{self, Debut};

/// What subscriptions that start make of earlier events. Only a live engine heeds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Past {
    /// Nothing: they see the next event first.
    #[default]
    Unseen,
    /// Those that look back are shown it, but deliver no result that it triggers.
    Warm,
    /// All new ones deliver their results from this time on.
    Since(Time),
}

/// Subscriptions that wait for their past. Feed it with [`Engine::push_past`], and then call
/// [`Engine::join_live`]. One that [reads an earlier](Engine::reads_earlier) waits for it.
#[derive(Clone, Debug)]
pub struct Cohort {
    id: CohortId,
    subjects: Vec<Pattern>,
    from: Time,
    since: Option<Time>,
    /// Their slots in the catalog.
    members: RoaringBitmap,
    /// Whether some read the topics of others.
    is_linked: bool,
}

impl Cohort {
    /// What it is known by.
    pub fn id(&self) -> CohortId {
        self.id
    }

    /// What it reads: sources, and the topics of subscriptions outside it. They may overlap, but
    /// each event must be fed once.
    pub fn subjects(&self) -> &[Pattern] {
        &self.subjects
    }

    /// The time of the earliest event that it needs; nothing if it needs all there are.
    pub fn needs_from(&self) -> Option<Time> {
        Some(self.from).filter(|from| *from > Time::MIN)
    }

    /// From when it delivers results of the past, if it does.
    pub fn since(&self) -> Option<Time> {
        self.since
    }

    /// Whether all its subscriptions have been removed, paused or restarted. It then needs no more
    /// of the past, but must still join.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }
}

#[derive(Clone, Default)]
pub(super) struct Cohorts {
    /// By id. While a change is being made, the last may be that of `forming`.
    preparing: Vec<Cohort>,
    made: u32,
    forming: Forming,
    /// Whether held domains are running, whose results are behind the clocks of their homes.
    is_catching_up: bool,
}

/// The cohort of the change at hand.
#[derive(Clone, Default)]
struct Forming {
    past: Past,
    /// By slot: its span if no member reads it, and if one does.
    spans: BTreeMap<usize, [Duration; 2]>,
    sources: BTreeSet<Pattern>,
    /// The slowest clock of those that have one.
    clock: Option<Time>,
}

codec!(Cohort {
    id,
    subjects,
    from,
    since,
    members,
    is_linked
});
codec!(Cohorts { preparing, made } with { forming: Forming::default(), is_catching_up: false });

impl Cohorts {
    pub(super) fn starts_warm(&self) -> bool {
        self.forming.past == Past::Warm
    }

    /// The cohort of a subscription that is about to start, if it is enrolled.
    pub(super) fn take_up(&mut self, slot: usize) -> Option<CohortId> {
        let cohort = self
            .preparing
            .last_mut()
            .filter(|_| self.forming.spans.contains_key(&slot))?;
        cohort.members.insert(slot as u32);
        Some(cohort.id)
    }

    /// Whether it belongs to the cohort of the change at hand.
    pub(super) fn is_enrolled(&self, slot: usize) -> bool {
        self.forming.spans.contains_key(&slot)
    }

    /// For one that has been taken up, and whose home shows `clock`.
    pub(super) fn debut(&mut self, clock: Time, is_clocked: bool) -> Debut {
        let Cohort { id, since, .. } = self.preparing.last().expect("it was taken up");
        let slowest = self
            .forming
            .clock
            .into_iter()
            .chain(is_clocked.then_some(clock));
        self.forming.clock = slowest.min();
        Debut {
            cohort: *id,
            delivers_past: since.is_some(),
            time: since.unwrap_or(clock),
        }
    }

    pub(super) fn dismiss(&mut self, slot: usize) {
        self.preparing
            .iter_mut()
            .for_each(|it| _ = it.members.remove(slot as u32));
    }

    /// Forgets the cohort of a change that was refused.
    pub(super) fn abandon(&mut self) {
        if !std::mem::take(&mut self.forming).spans.is_empty() {
            self.preparing.pop();
            self.made -= 1;
        }
    }

    fn enrol(&mut self, slot: usize, subscription: &Subscription) {
        if self.forming.spans.is_empty() {
            self.made += 1;
            self.preparing.push(Cohort {
                id: CohortId::from_number(self.made).expect("it counts from 1"),
                subjects: Vec::new(),
                from: Time::MIN,
                since: match self.forming.past {
                    Past::Since(time) => Some(time),
                    _ => None,
                },
                members: RoaringBitmap::new(),
                is_linked: false,
            });
        }
        let spans = [false, true].map(|is_read| tiers::span(subscription.plan(), is_read));
        self.forming.spans.insert(slot, spans);
        self.forming
            .sources
            .extend(subscription.sources().iter().cloned());
    }
}

impl Engine {
    /// The cohorts that have not joined yet, oldest first.
    pub fn cohorts(&self) -> impl Iterator<Item = &Cohort> {
        self.cohorts.preparing.iter()
    }

    /// The cohort with this id, unless it has joined.
    pub fn cohort(&self, id: CohortId) -> Option<&Cohort> {
        self.cohorts().find(|it| it.id == id)
    }

    /// Whether a cohort reads, through any topics, an earlier one that has not joined.
    pub fn reads_earlier(&self, cohort: &Cohort) -> bool {
        let subjects = cohort.subjects.iter();
        let topics = Vec::from_iter(subjects.filter_map(|it| Topic::from_subject(it.as_str())));
        let behind = self.cohorts_behind(topics.iter());
        behind.iter().any(|id| *id < cohort.id)
    }

    /// Shows a cohort one event that arrived before it was made, with its time given by
    /// [`Input::at`]. They must come in the order of their times. Tables are read as they are now.
    ///
    /// An event that its sources' clock has not reached waits for that among the live ones. After
    /// the cohort has joined, this does nothing.
    pub fn push_past(
        &mut self,
        cohort: CohortId,
        input: Input<'_>,
        sink: &mut impl FnMut(Output<'_>),
    ) -> Result<(), BadEvent> {
        self.begin_call();
        if self.cohort(cohort).is_none() {
            return Ok(());
        }
        let mut shared = self.spare.take().unwrap_or_default();
        let record = Arc::make_mut(&mut shared);
        self.read(&input, record)?;
        let time = match input.stamp {
            Stamp::At(time) => time,
            Stamp::Field(field) => time_in(record, field)?,
            Stamp::None | Stamp::Arrived(_) => {
                return Err(BadEvent::new(
                    0,
                    "an event of the past needs the time at which it happened",
                ));
            }
        };
        record.time = Some(time);
        self.arrived += 1;
        let place = Place::new(time, Cause::Past(self.arrived));
        let audience = Audience {
            cohort: Some(cohort),
            ..Audience::default()
        };
        self.set_catching_up(true);
        let fault = self.route(shared, input.json, &place, audience, sink);
        self.settle_input(Audience::default(), sink);
        self.catch_up(&[cohort], Some(&place), sink);
        self.set_catching_up(false);
        self.pause_overtaken();
        fault.map_or(Ok(()), |fault| Err(BadEvent::new(0, fault)))
    }

    /// Ends a cohort's past. It goes through the live events that have waited, and from here on is
    /// like any other subscriptions. If it has joined already, this does nothing.
    pub fn join_live(&mut self, cohort: CohortId, sink: &mut impl FnMut(Output<'_>)) {
        self.begin_call();
        let Some(at) = self.cohorts().position(|it| it.id == cohort) else {
            return;
        };
        let Cohort {
            since, is_linked, ..
        } = self.cohorts.preparing.remove(at);
        for id in self.domains.held.clone() {
            let hold = self.domains[id].hold.as_mut().expect("it is held");
            hold.awaited.retain(|it| *it != cohort);
        }
        self.set_catching_up(true);
        self.catch_up(&[], None, sink);
        self.set_catching_up(false);
        let now = self.clocks.as_ref().map(|it| it.now);
        while let Some((id, home)) = self.held_for(&[]).first().copied() {
            // Of another cohort, which joined out of turn, no more is known.
            let own = self.domains[id].hold.as_ref().and_then(|it| it.cohort);
            let is_private = own.is_some() && (is_linked || own != Some(cohort));
            let mut members = self.tiers.members(id);
            members.retain(|(_, operator)| self.tiers.instance_of(*operator) == 0);
            self.domains.dissolve(id, home);
            let dormant = self.rehome_dormant(id, home);
            if home == AT_ONCE && since > now {
                let own = members.iter().map(|(target, _)| target.slot() as u32);
                self.shards.muting.extend(own.chain(dormant));
            }
            self.tiers
                .merge(id, home, self.waiting_until(home), is_private);
            for (target, operator) in members {
                let reads_topics = self.catalog.info(target.slot()).topics().next().is_some();
                let must_mute = (is_private && reads_topics) || since > now;
                let leaf = (home == AT_ONCE)
                    .then(|| self.tiers.let_go(operator, must_mute, &mut self.index));
                let body = leaf.flatten().map_or(Body::Operator(operator), |leaf| {
                    self.index.attach(leaf, target);
                    Body::Leaf(leaf)
                });
                self.catalog.set_body(target.slot(), body, false);
            }
        }
        self.pause_overtaken();
    }

    fn set_catching_up(&mut self, is_catching_up: bool) {
        self.cohorts.is_catching_up = is_catching_up;
        self.scratch.meter.is_off = is_catching_up;
    }

    /// The held domains that wait for just these cohorts, with their homes.
    fn held_for(&self, cohorts: &[CohortId]) -> smallvec::SmallVec<[(u32, u32); 4]> {
        let holds = self
            .domains
            .held
            .iter()
            .filter_map(|id| Some((*id, self.domains[*id].hold.as_ref()?)));
        holds
            .filter(|(_, hold)| hold.awaited == cohorts)
            .map(|(id, hold)| (id, hold.home))
            .collect()
    }

    /// Runs the domains that wait for just `cohorts`, up to `limit` and the clocks of their homes.
    /// Any may feed any other, so each step is taken in the one whose turn it is.
    fn catch_up(
        &mut self,
        cohorts: &[CohortId],
        limit: Option<&Place>,
        sink: &mut impl FnMut(Output<'_>),
    ) {
        loop {
            let due = self.held_for(cohorts).into_iter().filter_map(|(id, home)| {
                let place = self.next_place(id)?;
                let is_due = (home == AT_ONCE || place.due() <= self.domains[home].clock)
                    && limit
                        .is_none_or(|limit| (place.time, place.cause) <= (limit.time, limit.cause));
                is_due.then_some((place, id))
            });
            let Some((_, id)) = due.min_by(|a, b| a.0.cmp(&b.0)) else {
                break;
            };
            self.step(id, sink);
        }
        for (id, home) in self
            .held_for(cohorts)
            .into_iter()
            .filter(|(_, home)| *home != AT_ONCE)
        {
            let reached = self.domains[home]
                .clock
                .min(limit.map_or(Time::MAX, |it| it.time));
            let clock = reached.max(self.domains[id].clock);
            self.domains[id].clock = clock;
            self.tiers.sweep(id, clock, &mut self.index);
        }
    }

    /// The time before which an event is late for a domain.
    #[inline]
    pub(super) fn admitting_from(&self, id: u32) -> Time {
        match &self.domains[id].hold {
            Some(hold) if hold.home != AT_ONCE && !self.cohorts.is_catching_up => {
                self.domains[hold.home].clock
            }
            _ => self.domains[id].clock,
        }
    }

    /// The cohorts whose members' results reach these topics, oldest first.
    pub(super) fn cohorts_behind<'a>(
        &self,
        topics: impl Iterator<Item = &'a Topic>,
    ) -> Vec<CohortId> {
        if self.cohorts.preparing.is_empty() {
            return Vec::new();
        }
        let upstream = self.catalog.upstream(topics);
        let is_behind = |it: &&Cohort| {
            upstream
                .iter()
                .any(|slot| it.members.contains(*slot as u32))
        };
        self.cohorts().filter(is_behind).map(Cohort::id).collect()
    }

    pub(super) fn begin_cohort(&mut self, past: Past) {
        self.cohorts.forming.past = if self.clocks.is_some() {
            past
        } else {
            Past::Unseen
        };
    }

    /// Whether its results may be held up: no reader's clock would run on without them.
    pub(super) fn can_wait(&self, slot: usize, added: &RoaringBitmap) -> bool {
        let mut readers = self.catalog.downstream(slot).into_iter();
        readers.all(|it| added.contains(it as u32) || !self.has_state(it))
    }

    /// Has a subscription start in the cohort of the change at hand, if it needs that one's past.
    pub(super) fn enrol_if_needed(&mut self, slot: usize, subscription: &Subscription) {
        let is_needed = match self.cohorts.forming.past {
            Past::Unseen => false,
            Past::Warm => tiers::looks_back(subscription.plan()),
            Past::Since(_) => true,
        };
        if is_needed {
            self.cohorts.enrol(slot, subscription);
        }
    }

    /// Completes the cohort of a change that has `added` these, and works out what it needs.
    pub(super) fn end_cohort(&mut self, added: &RoaringBitmap) -> Option<CohortId> {
        if !self.cohorts.forming.spans.is_empty() {
            self.gather_new_topics(added);
        }
        let Forming {
            spans,
            mut sources,
            clock,
            ..
        } = std::mem::take(&mut self.cohorts.forming);
        let cohort = self
            .cohorts
            .preparing
            .last_mut()
            .filter(|_| !spans.is_empty())?;
        let mut members: Vec<_> = spans
            .keys()
            .map(|slot| self.catalog.info(*slot).entry.target)
            .collect();
        members.sort_unstable();
        // Readers come first, and tell what they read how far back they need its results.
        let (mut needed, mut longest) = (BTreeMap::<usize, Duration>::new(), Duration::ZERO);
        for slot in members.into_iter().rev().map(Target::slot) {
            let [alone, if_read] = spans[&slot];
            let span = needed
                .get(&slot)
                .map_or(alone, |by_readers| *by_readers + if_read);
            longest = longest.max(span);
            for topic in self.catalog.info(slot).topics() {
                match self.catalog.find(topic).filter(|it| spans.contains_key(it)) {
                    Some(read) => {
                        _ = needed
                            .entry(read)
                            .and_modify(|it| *it = span.max(*it))
                            .or_insert(span)
                    }
                    None => _ = sources.insert(topic.pattern()),
                }
            }
        }
        cohort.from = cohort.since.or(clock).unwrap_or(Time::MIN) - longest;
        (cohort.subjects, cohort.is_linked) = (sources.into_iter().collect(), !needed.is_empty());
        Some(cohort.id)
    }

    /// A new topic has no history, so one that a member reads must make it in the cohort. Its other
    /// new readers, and those of members that started after them, must then wait too.
    fn gather_new_topics(&mut self, added: &RoaringBitmap) {
        let members: Vec<_> = self.cohorts.forming.spans.keys().copied().collect();
        let is_new = |slot: &usize| added.contains(*slot as u32);
        let topics = members
            .iter()
            .flat_map(|slot| self.catalog.info(*slot).topics());
        let mut gathered = self.catalog.upstream(topics);
        gathered.retain(|slot| {
            is_new(slot) && members.binary_search(slot).is_err() && self.can_wait(*slot, added)
        });
        let late_starters = members.iter().filter(|slot| !is_new(slot)).chain(&gathered);
        let readers = late_starters
            .flat_map(|slot| self.catalog.downstream(*slot))
            .filter(is_new);
        let restarted = readers.chain(gathered.iter().copied());
        let restarted: BTreeSet<_> = restarted
            .map(|slot| self.catalog.info(slot).entry.target)
            .collect();
        for slot in restarted.into_iter().map(Target::slot) {
            let subscription = self.catalog.info(slot).compile();
            self.stop(slot);
            if gathered.contains(&slot) {
                self.cohorts.enrol(slot, &subscription);
            }
            self.start(slot, &subscription, None);
        }
    }
}
