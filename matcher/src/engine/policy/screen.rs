//! Decides what each target is given of one event.
//!
//! Most conditions need their fields to be there, so a mask can only make them fail, and that can be
//! told from their rows. A *wary* target is one that a mask could make match, as `salary is null`
//! would. Its owner's targets are found by matching the masked event.
//!
//! Cost: the rules of each owner with a match, or with a wary target, are tested once. The event is
//! written once for each mask in use, read again where an operator takes it, and matched again where
//! a wary owner sees it.

use std::ops::Range;
use std::sync::Arc;

use harken_lang::policy::Outline;
use smallvec::SmallVec;

use super::RuleTables;
use super::gate::{ADMIN, Gate, Viewer, maker};
use super::masks::Sight;
use crate::catalog::{Body, Catalog};
use crate::cpu::prefetch;
use crate::engine::{CohortId, Engine};
use crate::index::{Brief, Index, Survival};
use crate::reader::{Masked, Record};
use crate::target::{Taker, Target};
use crate::tiers::{Context, Tiers};

/// After a very large event, no more memory than this is kept for the next.
const KEPT_BYTES: usize = 1 << 20;

/// The masked forms of one event. With no policy there are none.
#[derive(Default)]
pub(in crate::engine) struct Shown {
    texts: Vec<u8>,
    /// For each subscription that passes the event on as it is: where its text lies, if it is masked.
    spans: Vec<Range<usize>>,
    /// For all other targets.
    pub masked: Masked,
}

impl Shown {
    pub(in crate::engine) fn of(masked: Masked) -> Shown {
        Shown {
            masked,
            ..Shown::default()
        }
    }

    /// What target number `at` passes on of the event `json`.
    #[inline]
    pub(in crate::engine) fn text<'a>(&'a self, at: usize, json: &'a [u8]) -> &'a [u8] {
        match self.spans.get(at) {
            Some(span) if !span.is_empty() => &self.texts[span.clone()],
            _ => json,
        }
    }

    pub(in crate::engine) fn clear(&mut self) {
        self.texts.clear();
        self.texts.shrink_to(KEPT_BYTES);
        self.spans.clear();
        self.masked.clear();
    }
}

/// What is known of the event at hand. An entry of an earlier event has an earlier number.
#[derive(Default)]
pub(super) struct Screening {
    event: u64,
    /// By viewer.
    looks: Vec<Look>,
    /// Each viewer for whom a rule that rests on tables made a difference, and that rule.
    leaned_on: Vec<(u32, u32)>,
    kept: Vec<(Target, Sight)>,
    outline: Outline,
    /// By mask: its text.
    texts: Vec<(u64, Range<usize>)>,
    unwritten: Vec<Sight>,
    records: Vec<(Sight, Arc<Record>)>,
}

/// All that most events need of a viewer, in half a cache line.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Look {
    event: u64,
    sight: Sight,
    /// Her one rule and what it shows. If she has more, or it is not brief, that is `NOTHING`.
    only: (Brief, Sight),
}

impl Gate {
    /// Must follow each change to the viewers' rules.
    pub(super) fn lay_out_looks(&mut self) {
        let only = |viewer: &Viewer| match viewer.rules[..] {
            [rule] => {
                let check = &self.checks[rule as usize];
                Some((check.probe.as_ref()?.brief()?, check.sight))
            }
            _ => None,
        };
        let look = |viewer| Look {
            event: 0,
            sight: Sight::NOTHING,
            only: only(viewer).unwrap_or((Brief::NEVER, Sight::NOTHING)),
        };
        self.screening.looks = self.viewers.iter().map(look).collect();
    }
}

/// An event that the index has just matched, with all that judging it takes.
struct Case<'a> {
    record: &'a Record,
    json: &'a [u8],
    shown: &'a mut Shown,
    index: &'a mut Index,
    catalog: &'a Catalog,
    tiers: &'a Tiers,
    context: Context<'a>,
    tables: RuleTables<'a>,
}

impl Engine {
    /// Turns the targets of the whole event into those of what their owners see, and fills `shown`.
    pub(in crate::engine) fn screen(
        &mut self,
        record: &Record,
        json: &[u8],
        cohort: Option<CohortId>,
        targets: &mut Vec<Target>,
        shown: &mut Shown,
    ) {
        let Some(gate) = &mut self.rights.gate else {
            return;
        };
        let mut case = Case {
            record,
            json,
            shown,
            index: &mut self.index,
            catalog: &self.catalog,
            tiers: &self.tiers,
            context: Context::new(&self.tables, &self.scratch),
            tables: RuleTables {
                tables: &self.tables,
                views: &self.mining.views,
            },
        };
        gate.begin(&mut case);
        gate.keep_allowed(targets, &mut case);
        if !gate.wary.is_empty() {
            gate.match_for_wary(targets, &mut case);
        }
        if let Some(cohort) = cohort {
            let takes_past = |target| case.tiers.takes_past(target, cohort, case.catalog);
            gate.screening.kept.retain(|it| takes_past(it.0));
        }
        gate.show(targets, &mut case);
        if !gate.screening.leaned_on.is_empty() {
            gate.take_witnesses(targets, &case);
        }
    }
}

impl Gate {
    fn begin(&mut self, case: &mut Case<'_>) {
        if self.masks.trim() {
            self.seats.iter_mut().for_each(|it| it.survival = 0);
        }
        self.watch_attached(case.index, case.tiers);
        self.prune_wary(case.index);
        self.screening.event += 1;
        self.screening.leaned_on.clear();
        self.screening.kept.clear();
    }

    #[inline]
    fn viewer_of_target(&self, target: Target, case: &Case<'_>) -> u32 {
        self.seats[case.tiers.served_by(target).slot()].viewer
    }

    /// Does for subscriptions that pass the event on what `keep_allowed` does. Whether one is kept
    /// cannot be predicted, so nothing here branches on that.
    fn keep_plain(&mut self, plain: &[Target], case: &mut Case<'_>) {
        // In a loop of their own, the misses overlap.
        for target in plain {
            prefetch(&self.screening.looks[self.seats[target.slot()].viewer as usize]);
        }
        let (mut kept, mut count) = (std::mem::take(&mut self.screening.kept), 0);
        kept.extend(plain.iter().map(|it| (*it, Sight::NOTHING)));
        for &target in plain {
            let seat = self.seats[target.slot()];
            let (sight, is_allowed) = match &self.screening.looks[seat.viewer as usize].only {
                (_, Sight::NOTHING) => {
                    let sight = self.sight(seat.viewer, case);
                    (sight, sight != Sight::NOTHING)
                }
                (brief, sight) => (*sight, case.index.meets_brief(brief)),
            };
            let is_whole = sight == Sight::WHOLE;
            let mut survives = is_whole | (seat.survival & 1 == 1);
            if is_allowed & !is_whole & (seat.survival >> 1 != sight.number()) {
                survives = self.survives_anew(target, sight, case);
            }
            kept[count] = (target, sight);
            count += usize::from(is_allowed & survives);
        }
        kept.truncate(count);
        self.screening.kept = kept;
    }

    fn keep_allowed(&mut self, mut targets: &[Target], case: &mut Case<'_>) {
        let maker = maker(&case.record.subject);
        if maker.is_none() && self.wary.is_empty() {
            let plain;
            (plain, targets) = targets.split_at(targets.partition_point(is_plain));
            self.keep_plain(plain, case);
        }
        for &target in targets {
            let slot = case.tiers.served_by(target).slot();
            let viewer = self.seats[slot].viewer;
            let sight = match maker {
                Some(maker) if case.catalog.info(slot).owner().as_str() == maker => Sight::WHOLE,
                _ => self.sight(viewer, case),
            };
            let is_kept = match sight {
                Sight::NOTHING => false,
                Sight::WHOLE => true,
                _ => !self.is_wary(viewer) && self.survives(target, sight, case),
            };
            if is_kept {
                self.screening.kept.push((target, sight));
            }
        }
    }

    #[inline]
    fn is_wary(&self, viewer: u32) -> bool {
        !self.wary.is_empty() && !self.viewers[viewer as usize].wary.is_empty()
    }

    #[inline(always)]
    fn sight(&mut self, viewer: u32, case: &mut Case<'_>) -> Sight {
        let look = &mut self.screening.looks[viewer as usize];
        if look.event != self.screening.event {
            look.event = self.screening.event;
            let sight = match &look.only {
                (_, Sight::NOTHING) => self.sight_by_rules(viewer, case),
                (brief, sight) if case.index.meets_brief(brief) => *sight,
                _ => Sight::NOTHING,
            };
            self.screening.looks[viewer as usize].sight = sight;
        }
        self.screening.looks[viewer as usize].sight
    }

    #[inline(never)]
    fn sight_by_rules(&mut self, viewer: u32, case: &mut Case<'_>) -> Sight {
        let mut sight = if viewer == ADMIN {
            Sight::WHOLE
        } else {
            Sight::NOTHING
        };
        for &rule in &self.viewers[viewer as usize].rules {
            let check = &self.checks[rule as usize];
            let allows = match &check.probe {
                Some(probe) => case.index.meets(probe, case.record, &case.context),
                None => self.policy.rules()[rule as usize].allows(case.record, &case.tables),
            };
            if allows {
                let wider = self.masks.widen(sight, check.sight);
                if check.probe.is_none() && wider != sight {
                    self.screening.leaned_on.push((viewer, rule));
                }
                sight = wider;
                if sight == Sight::WHOLE {
                    break;
                }
            }
        }
        sight
    }

    #[inline]
    fn survives(&mut self, target: Target, sight: Sight, case: &mut Case<'_>) -> bool {
        let is_plain = is_plain(&target);
        match is_plain.then(|| self.seats[target.slot()].survival) {
            Some(known) if known >> 1 == sight.number() => known & 1 == 1,
            _ => self.survives_anew(target, sight, case),
        }
    }

    #[inline(never)]
    fn survives_anew(&mut self, target: Target, sight: Sight, case: &mut Case<'_>) -> bool {
        let is_plain = is_plain(&target);
        let seat = is_plain.then(|| &mut self.seats[target.slot()]);
        let leaf = match is_plain.then(|| case.catalog.info(target.slot()).entry.body) {
            Some(Body::Leaf(leaf)) => leaf,
            _ => case.tiers.listener(target).0,
        };
        let mask = &self.masks[sight];
        match case.index.survival(leaf, mask, case.record, &case.context) {
            Survival::ThisTime(survives) => survives,
            Survival::Fixed(survives) => {
                if let Some(seat) = seat {
                    seat.survival = sight.number() << 1 | u32::from(survives);
                }
                survives
            }
        }
    }

    /// `found` is only room to work in.
    fn match_for_wary(&mut self, found: &mut Vec<Target>, case: &mut Case<'_>) {
        // All rules are tested first, while the index still knows the whole event.
        let (maker, mut sights) = (maker(&case.record.subject), SmallVec::<[Sight; 8]>::new());
        for at in 0..self.wary.len() {
            let viewer = self.wary[at];
            if maker != Some(self.viewers[viewer as usize].name.as_str()) {
                sights.extend(Some(self.sight(viewer, case)).filter(|it| it.is_masked()));
            }
        }
        sights.sort_unstable();
        sights.dedup();
        for sight in sights {
            let record = self.record(sight, case).clone();
            case.index.find(&record, &case.context, false, found);
            for &target in &*found {
                let viewer = self.viewer_of_target(target, case);
                let look = &self.screening.looks[viewer as usize];
                let sees_it = (look.event, look.sight) == (self.screening.event, sight);
                if sees_it && self.is_wary(viewer) {
                    self.screening.kept.push((target, sight));
                }
            }
        }
        self.screening.kept.sort();
    }

    fn show(&mut self, targets: &mut Vec<Target>, case: &mut Case<'_>) {
        let kept = std::mem::take(&mut self.screening.kept);
        targets.clear();
        targets.extend(kept.iter().map(|it| it.0));
        let (plain, others) = kept.split_at(targets.partition_point(is_plain));
        self.write_texts(plain.iter().map(|it| it.1), case);
        let span =
            |(_, sight): &(_, Sight)| self.screening.texts[sight.number() as usize].1.clone();
        case.shown.spans.extend(plain.iter().map(span));
        for &(target, sight) in others.iter().filter(|it| it.1 != Sight::WHOLE) {
            let record = self.record(sight, case);
            case.shown.masked.give(target, record);
        }
        self.screening.records.clear();
        self.screening.kept = kept;
    }

    /// Has `texts` hold the event as each of these shows it. That of the whole event stays empty.
    fn write_texts(&mut self, sights: impl ExactSizeIterator<Item = Sight>, case: &mut Case<'_>) {
        let Screening {
            event,
            outline,
            texts,
            unwritten,
            ..
        } = &mut self.screening;
        texts.resize(self.masks.len(), (0, 0..0));
        texts[Sight::WHOLE.number() as usize].0 = *event;
        unwritten.resize(sights.len(), Sight::WHOLE);
        let mut count = 0;
        for sight in sights {
            let written = std::mem::replace(&mut texts[sight.number() as usize].0, *event);
            unwritten[count] = sight;
            count += usize::from(written != *event);
        }
        for &sight in &unwritten[..count] {
            let start = case.shown.texts.len();
            if start == 0 {
                outline.read(case.json);
            }
            self.masks[sight].write(case.json, outline, &mut case.shown.texts);
            texts[sight.number() as usize].1 = start..case.shown.texts.len();
        }
    }

    fn record(&mut self, sight: Sight, case: &mut Case<'_>) -> &Arc<Record> {
        let known = self.screening.records.iter().position(|it| it.0 == sight);
        let at = known.unwrap_or_else(|| {
            self.write_texts([sight].into_iter(), case);
            let span = self.screening.texts[sight.number() as usize].1.clone();
            let mut record = case.record.without_data();
            let read = case.index.wanted.read(&case.shown.texts[span], &mut record);
            read.expect("whole members were cut from an event that had been read");
            self.screening.records.push((sight, record.into()));
            self.screening.records.len() - 1
        });
        &self.screening.records[at].1
    }

    /// Notes the event for each owner in whose state it may end up by leave of a table.
    fn take_witnesses(&mut self, targets: &[Target], case: &Case<'_>) {
        let may_stay = |target: &&Target| {
            case.tiers.keeps_state(**target)
                || case.catalog.is_read(case.tiers.served_by(**target).slot())
        };
        let viewers = targets.iter().filter(may_stay);
        let mut viewers = Vec::from_iter(viewers.map(|it| self.viewer_of_target(*it, case)));
        viewers.sort_unstable();
        for &(viewer, rule) in &self.screening.leaned_on {
            if viewers.binary_search(&viewer).is_ok() {
                let owner = &self.viewers[viewer as usize].name;
                self.witnesses.note(rule, owner, case.record);
            }
        }
    }
}

/// Whether it is a subscription that passes the event on. These come first among targets.
#[inline]
fn is_plain(target: &Target) -> bool {
    target.taker() == Taker::Subscription
}
