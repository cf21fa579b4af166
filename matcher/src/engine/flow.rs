//! The order of things: an event goes to all subscriptions, its results follow first in, first
//! out, and a deadline fires after all input at its time.

use std::borrow::Cow;
use std::sync::Arc;

use harken_lang::eval::Document;
use harken_lang::{Path, Tables, Time};

use super::buffer::Waiting;
use super::domain::{AT_ONCE, Cause, Place};
use super::io::Stamp;
use super::live::{Admission, late};
use super::policy::Shown;
use super::{Engine, Input, Notice, Output};
use crate::reader::{BadEvent, Masked, Record};
use crate::target::{Taker, Target};
use crate::tiers::{CohortId, Context};

/// Who may see an event.
#[derive(Clone, Copy, Default)]
pub(super) struct Audience {
    /// Nothing that keeps state.
    pub is_barred: bool,
    /// Not all that does.
    pub is_late: bool,
    /// Only this cohort.
    pub cohort: Option<CohortId>,
}

impl Engine {
    /// Matches one event, and hands `sink` its results and those of deadlines before it.
    ///
    /// An event that is refused has no effect, unless its only fault is being too late or too
    /// early: subscriptions that keep no state have then seen it.
    pub fn push(
        &mut self,
        input: Input<'_>,
        sink: &mut impl FnMut(Output<'_>),
    ) -> Result<(), BadEvent> {
        self.begin_call();
        let mut shared = self.spare.take().unwrap_or_default();
        let record = Arc::make_mut(&mut shared);
        self.read(&input, record)?;
        let admission = match input.stamp {
            Stamp::None => Admission::clear(None),
            Stamp::At(time) => Admission::clear(Some(time)),
            Stamp::Field(field) => Admission::clear(Some(time_in(record, field)?)),
            Stamp::Arrived(time) => self.admit(record, time)?,
        };
        record.time = admission.time;
        if let Some(clocks) = &self.clocks {
            self.expire_grants(clocks.now);
        }
        self.turn_ledger();
        if self.mining.has_untrained() {
            self.train(admission.time, sink);
        }
        if let Some(time) = admission.time.filter(|_| self.clocks.is_none()) {
            self.advance(time, sink);
        }
        if std::mem::take(&mut self.mining.has_rewired) {
            self.read(&input, record)?;
        }
        (self.arrived, self.asides) = (self.arrived + 1, 0);
        let place = Place::new(record.instant(), Cause::Input(self.arrived, 0));
        let audience = Audience {
            is_barred: admission.is_barred,
            is_late: admission.fault.is_some(),
            cohort: None,
        };
        let fault = self.route(shared, input.json, &place, audience, sink);
        let noticed = self.notices.len();
        self.settle_input(audience, sink);
        if admission.fault.is_some() {
            // Its results are as late as it is, and the refusal says so once.
            let since = self.notices.split_off(noticed);
            self.notices.extend(
                since
                    .into_iter()
                    .filter(|it| !matches!(it, Notice::Unread { .. })),
            );
        }
        if self.clocks.is_some() {
            self.run_domains(sink);
        }
        self.audit_if_due();
        admission
            .fault
            .or(fault)
            .map_or(Ok(()), |fault| Err(BadEvent::new(0, fault)))
    }

    #[inline]
    pub(super) fn read(&self, input: &Input<'_>, record: &mut Record) -> Result<(), BadEvent> {
        self.index.wanted.read(input.json, record)?;
        if record.subject != input.subject {
            record.subject = input.subject.into();
        }
        input.headers.clone_into(&mut record.headers);
        if let Some(json) = input
            .provenance
            .filter(|_| self.index.wanted.has_provenance())
        {
            record.headers.push((
                crate::reader::PROVENANCE.into(),
                String::from_utf8_lossy(json).into(),
            ));
        }
        record.causes.clear();
        record.causes.extend(input.position);
        Ok(())
    }

    /// Fires the deadlines before `time`, in an engine that is not live.
    pub fn advance(&mut self, time: Time, sink: &mut impl FnMut(Output<'_>)) {
        self.run_domain(AT_ONCE, time, sink);
    }

    /// Ends the input: the clock runs on until every deadline has fired. Cohorts that are still
    /// preparing give nothing.
    pub fn finish(&mut self, sink: &mut impl FnMut(Output<'_>)) {
        self.begin_call();
        self.train(None, sink);
        if self.clocks.is_none() {
            self.end_input();
        }
        for domain in [AT_ONCE].into_iter().chain(self.domains.in_order.clone()) {
            self.run_domain(domain, Time::MAX, sink);
        }
    }

    pub(super) fn run_domains(&mut self, sink: &mut impl FnMut(Output<'_>)) {
        let in_order = smallvec::SmallVec::<[u32; 8]>::from_slice(&self.domains.in_order);
        for (at, &domain) in in_order.iter().enumerate() {
            if self
                .clocks
                .as_ref()
                .is_some_and(|it| !it.sharing.is_empty())
            {
                self.run_together(&in_order[at..], sink);
            }
            if let Some(clock) = self.clock_of(domain) {
                self.run_domain(domain, clock, sink);
            }
        }
        if !self.domains.held.is_empty() {
            self.pause_overtaken();
        }
    }

    /// What the sources of a live engine's domain show, if it is still there.
    fn clock_of(&self, id: u32) -> Option<Time> {
        let clocks = self.clocks.as_ref().filter(|_| self.domains.contains(id))?;
        Some(clocks.read(&self.domains[id].members, clocks.now))
    }

    /// Runs the first of these domains in step with the next that have the same sources, if they
    /// share a model or a view. Through that any may feed any other.
    fn run_together(&mut self, ids: &[u32], sink: &mut impl FnMut(Output<'_>)) {
        let (Some(clocks), Some(clock)) = (&self.clocks, self.clock_of(ids[0])) else {
            return;
        };
        let is_peer = |id: &&u32| {
            self.domains.contains(**id)
                && self.domains[**id].members == self.domains[ids[0]].members
        };
        let peers = &ids[..ids.iter().take_while(is_peer).count()];
        if peers.len() < 2
            || !peers
                .iter()
                .any(|id| clocks.sharing.has_alias_in(&self.domains[*id].key))
        {
            return;
        }
        loop {
            let alive = peers.iter().filter(|id| self.domains.contains(**id));
            let due = alive.filter_map(|&id| {
                let place = self.next_place(id)?;
                (place.due() <= clock.max(self.domains[id].clock)).then_some((place, id))
            });
            match due.min_by(|a, b| a.0.cmp(&b.0)) {
                Some((_, id)) => self.step(id, sink),
                None => return,
            }
        }
    }

    /// Moves a domain's clock, and goes through the events and deadlines that it passes.
    #[inline]
    fn run_domain(&mut self, id: u32, clock: Time, sink: &mut impl FnMut(Output<'_>)) {
        // A domain goes with its last subscription, which may be paused on the way.
        while self.domains.contains(id) {
            let clock = clock.max(self.domains[id].clock);
            if self.next_place(id).is_none_or(|place| place.due() > clock) {
                self.domains[id].clock = clock;
                return self.tiers.sweep(id, clock, &mut self.index);
            }
            self.step(id, sink);
        }
    }

    /// The place of a domain's next event or deadline, here or on a shard whose results are read here.
    #[inline]
    pub(super) fn next_place(&self, id: u32) -> Option<Cow<'_, Place>> {
        let own = self.next_own_place(id);
        match self.catalog.has_crossings() {
            true => self.or_imported(id, own),
            false => own,
        }
    }

    #[inline]
    pub(super) fn next_own_place(&self, id: u32) -> Option<Cow<'_, Place>> {
        let deadline = self
            .tiers
            .next_deadline(id)
            .map(|(time, whose)| Place::new(time, Cause::Deadline(whose)));
        let event = self.domains[id].buffer.first();
        let event = event.filter(|it| deadline.as_ref().is_none_or(|deadline| *it < deadline));
        event.map(Cow::Borrowed).or(deadline.map(Cow::Owned))
    }

    /// Goes through a domain's next event or deadline, and its results.
    pub(super) fn step(&mut self, id: u32, sink: &mut impl FnMut(Output<'_>)) {
        if self.catalog.has_crossings() {
            return self.step_across(id, sink);
        }
        let audience = self.take_next(id, sink);
        self.settle(audience, sink);
    }

    /// Goes through a domain's next event or deadline, and says who may see its results.
    #[inline]
    pub(super) fn take_next(&mut self, id: u32, sink: &mut impl FnMut(Output<'_>)) -> Audience {
        let mut audience = Audience::default();
        if let Some(Cow::Owned(deadline)) = self.next_own_place(id) {
            self.fire(id, &deadline, sink);
        } else if let Some((place, waiting)) = self.domains[id].buffer.pop_first() {
            let Waiting {
                mut record,
                mut targets,
                mut masked,
                tables,
                is_barred,
            } = waiting;
            targets.retain(|target| self.tiers.domain_of(*target) == Some(id));
            self.number(&mut record, &mut masked, |_| {});
            self.dispatch(
                id,
                (&record, &record.json, &Shown::of(masked)),
                &targets,
                &place,
                tables.as_deref(),
                sink,
            );
            audience.is_barred = is_barred;
        }
        audience
    }

    /// Gives an event the next place in the order, in all its forms, and lets `more` see each.
    #[inline]
    fn number(&mut self, whole: &mut Arc<Record>, masked: &mut Masked, more: impl Fn(&mut Record)) {
        self.released += 1;
        for record in [Arc::make_mut(whole)]
            .into_iter()
            .chain(masked.records_mut())
        {
            record.number = self.released;
            more(record);
        }
    }

    /// Matches an event, serves what takes it at once, and leaves it waiting for the rest. Says why
    /// if something with state could not take it.
    #[inline]
    pub(super) fn route(
        &mut self,
        mut record: Arc<Record>,
        json: &[u8],
        place: &Place,
        audience: Audience,
        sink: &mut impl FnMut(Output<'_>),
    ) -> Option<String> {
        let (mut targets, mut shown) = (std::mem::take(&mut self.targets), Shown::default());
        let has_policy = self.rights.has_policy();
        // The index works on the whole event, so its bills would tell of hidden values.
        let is_billed = audience.cohort.is_none() && !self.scratch.meter.is_off && !has_policy;
        self.scratch.clear();
        let context = Context::new(&self.tables, &self.scratch);
        self.index.find(&record, &context, is_billed, &mut targets);
        if has_policy {
            shown = std::mem::take(&mut self.shown);
            self.screen(&record, json, audience.cohort, &mut targets, &mut shown);
        } else if let Some(cohort) = audience.cohort {
            targets.retain(|target| self.tiers.takes_past(*target, cohort, &self.catalog));
        }
        let mut fault = None;
        if !targets.is_empty() {
            self.number(&mut record, &mut shown.masked, |it| {
                (it.arrival, it.is_past) = (it.number, audience.cohort.is_some());
            });
            if targets[targets.len() - 1].taker() != Taker::Subscription {
                fault = self.set_aside((&record, &shown.masked), &mut targets, place, audience);
            }
            self.dispatch(
                AT_ONCE,
                (&record, json, &shown),
                &targets,
                place,
                None,
                sink,
            );
        }
        if has_policy {
            shown.clear();
            self.shown = shown;
        }
        self.targets = targets;
        self.spare = Some(record).filter(|it| Arc::strong_count(it) == 1);
        fault
    }

    /// Takes out of `targets` those that must wait for their clock, or that it has passed.
    fn set_aside(
        &mut self,
        (record, masked): (&Arc<Record>, &Masked),
        targets: &mut Vec<Target>,
        place: &Place,
        audience: Audience,
    ) -> Option<String> {
        let is_in_order = self.clocks.is_none()
            && (record.time.is_none() || place.time >= self.domains[AT_ONCE].clock);
        let mut passed = None;
        targets.retain(|&target| {
            if is_in_order || !self.tiers.keeps_state(target) {
                return true;
            }
            let id = self.tiers.domain_of(target).expect("the index reported it");
            let (clock, is_unclocked) = (self.admitting_from(id), self.domains.is_unclocked(id));
            let domain = &mut self.domains[id];
            if place.time < clock {
                passed = Some(clock);
            } else if !audience.is_barred || is_unclocked {
                let tables = || self.tiers.reads_tables(id).then(|| self.tables.clone());
                let waiting = || Waiting {
                    record: record.clone(),
                    targets: Vec::new(),
                    masked: Masked::default(),
                    tables: tables(),
                    is_barred: is_unclocked && (audience.is_barred || audience.is_late),
                };
                let waiting = domain.buffer.at(place, waiting);
                waiting.targets.push(target);
                if let Some(record) = masked.of(target) {
                    waiting.masked.give(target, record);
                }
            }
            false
        });
        passed.map(|clock| late(place.time, clock))
    }

    #[inline]
    pub(super) fn dispatch(
        &mut self,
        domain: u32,
        (record, json, shown): (&Arc<Record>, &[u8], &Shown),
        targets: &[Target],
        place: &Place,
        tables: Option<&Tables>,
        sink: &mut impl FnMut(Output<'_>),
    ) {
        let (plain, others) =
            targets.split_at(targets.partition_point(|it| it.taker() == Taker::Subscription));
        if !others.is_empty() {
            let context = Context::new(tables.unwrap_or(&self.tables), &self.scratch)
                .with_views(&self.mining.views);
            self.tiers.on_event(
                domain,
                (record, &shown.masked),
                others,
                context,
                &mut self.drafts,
            );
            if self.drafts.is_fed() {
                self.mine(place.time, false);
            }
        }
        self.emit(
            plain,
            (json, shown),
            &record.causes,
            record.time,
            place,
            sink,
        );
    }

    fn fire(&mut self, domain: u32, place: &Place, sink: &mut impl FnMut(Output<'_>)) {
        self.tiers.on_deadline(
            domain,
            Context::new(&self.tables, &self.scratch).with_views(&self.mining.views),
            &mut self.drafts,
        );
        if self.drafts.is_fed() {
            self.mine(place.time, true);
        }
        // Input with no times has one deadline: its end, at which a task reports.
        let is_timed = self.clocks.is_some() || self.domains[AT_ONCE].clock > Time::MIN;
        self.emit_drafts(is_timed.then_some(place.time), place, sink);
    }
}

pub(super) fn time_in(record: &Record, field: &Path) -> Result<Time, BadEvent> {
    Time::from_field(field, &record.field(field))
        .map_err(|fault| BadEvent::new(0, fault.to_string()))
}
