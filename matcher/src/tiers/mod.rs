//! What comes after the index: one module for each way of answering a query.
//!
//! | module | runs |
//! |---|---|
//! | `select` | columns and `each` on one event, and subqueries into the past |
//! | `window` | every kind of window |
//! | `sequence`, `join` | the pattern tier |
//! | `monitor` | queries that look ahead |
//!
//! Each subscription is an *operator*, whose *program* it shares with all that differ only in what
//! the index tests. State that several can use stands apart, and is fed by the index directly:
//! `window`s, `store`s of past events, `summary`s of them by key, and `channel`s on which attempts
//! wait. So an event reaches an operator only if it starts something there, or finds something
//! filed under its own keys.
//!
//! `save` says how state gets into a checkpoint and out again, `edit` when it outlives a
//! change to its query, `debut` what differs for an operator that starts from the past, and `miner`
//! what the mining tier needs of one. `meter`, `cost` and `ledger` account work to subscriptions.

mod channel;
mod cost;
mod debut;
mod drafts;
mod edit;
mod filing;
mod holding;
mod install;
mod join;
mod ledger;
mod meter;
mod miner;
mod monitor;
mod program;
mod save;
mod select;
mod sequence;
mod shared;
mod store;
mod summary;
mod throttle;
mod timers;
mod totals;
mod view;
mod window;

use std::collections::BTreeSet;
use std::sync::Arc;

use channel::{Channels, Hit};
pub use debut::CohortId;
pub(crate) use debut::{Debut, looks_back, span};
pub(crate) use drafts::{Drafts, Feed};
use harken_lang::{Duration, Time};
pub use holding::Holding;
pub(crate) use install::{Start, needs_only_the_index};
pub(crate) use ledger::Ledger;
pub(crate) use meter::units;
pub(crate) use miner::TAP;
use program::Program;
pub(crate) use program::first_step;
use roaring::RoaringBitmap;
pub(crate) use save::{Renamed, SavedTiers};
use shared::State;
use slab::Slab;
use timers::{Chore, Deadline, Timers};
pub(crate) use view::{Context, Scratch};
use view::{Lookup, Past, View};
use window::Windows;
pub(crate) use window::combination;

use crate::cpu::prefetch;
use crate::index::{Index, LeafId};
use crate::interner::Interner;
use crate::reader::{Masked, Record};
use crate::target::{Taker, Target};

/// What an entry of state is taken to weigh, with its share of the events that it keeps.
pub(crate) const ENTRY_BYTES: usize = 160;

pub(crate) struct Tiers {
    pub cap: usize,
    /// Subscriptions that have gone past the cap, for the engine to pause.
    pub overgrown: BTreeSet<Target>,
    pub ledger: Ledger,
    programs: Interner<Program>,
    operators: Slab<Operator>,
    past: Past,
    channels: Channels,
    windows: Windows,
    /// By domain.
    timers: Vec<Timers>,
    /// The operators that a checkpoint must save.
    members: Vec<RoaringBitmap>,
    table_readers: Vec<u32>,
    serial: u64,
    hits: Vec<Hit>,
    addresses: sequence::Addresses,
}

struct Operator {
    head: Head,
    kind: Kind,
    throttle: Option<Box<throttle::Throttle>>,
    chore: Chore,
    /// When its miner is next due.
    alarm: Option<Box<Time>>,
}

/// What does not change while an operator runs.
#[derive(Clone)]
struct Head {
    subscription: Target,
    own: Target,
    program: u32,
    domain: u32,
    /// Which of a trigger's it is; 0 for a subscription's own.
    instance: u32,
    /// Of its first step, unless a window listens in its place.
    leaf: Option<LeafId>,
    /// It does not see events that arrived up to this number, which shared state may hold or get.
    /// Their fields were read without it in mind.
    since: u64,
    /// Whether some of those were still waiting then.
    is_behind: bool,
    /// Where each of the program's subqueries looks.
    lookups: Box<[Lookup]>,

    /// Whether its events wait for a clock.
    keeps_state: bool,
    /// If it was prepared from the past.
    debut: Option<Box<Debut>>,
    private_to: Option<u32>,
}

enum Kind {
    Select,
    Window(Box<window::Reader>),
    Sequence(sequence::Attempts),
    Join(join::Side),
    Monitor(Box<monitor::Monitor>),
}

/// All that an operator may touch while it works.
struct Work<'a> {
    view: View<'a>,
    now: Time,
    channels: &'a mut Channels,
    timers: &'a mut Timers,
    drafts: &'a mut Drafts,
    addresses: &'a mut sequence::Addresses,
}

impl Work<'_> {
    #[inline]
    fn spend(&self, units: u64) {
        self.view.context.meter().spend(units);
    }
}

impl Default for Tiers {
    fn default() -> Tiers {
        Tiers {
            cap: 1_000_000,
            overgrown: BTreeSet::new(),
            ledger: Ledger::default(),
            programs: Interner::default(),
            operators: Slab::new(),
            past: Past::default(),
            channels: Channels::default(),
            windows: Windows::default(),
            timers: vec![Timers::default()],
            members: Vec::new(),
            table_readers: Vec::new(),
            serial: 0,
            hits: Vec::new(),
            addresses: Default::default(),
        }
    }
}

impl Operator {
    fn entries(&self) -> usize {
        let own = match &self.kind {
            Kind::Sequence(attempts) => attempts.entries(),
            Kind::Monitor(monitor) => monitor.entries(),
            Kind::Select | Kind::Window(_) | Kind::Join(_) => 0,
        };
        own + self
            .throttle
            .as_ref()
            .map_or(0, |throttle| throttle.entries())
    }

    /// When some of its state will be of no more use, and how long such state lives.
    fn expiry(&self) -> Option<(Time, Duration)> {
        let attempts = match &self.kind {
            Kind::Sequence(attempts) => attempts.expiry(),
            _ => None,
        };
        attempts
            .into_iter()
            .chain(self.throttle.as_ref().and_then(|it| it.expiry()))
            .min()
    }
}

impl Tiers {
    /// The domain of a target, if that still exists.
    pub(crate) fn domain_of(&self, target: Target) -> Option<u32> {
        match target.taker() {
            Taker::Subscription => None,
            Taker::Store => self.past.stores.domain_of(target),
            Taker::Summary => self.past.summaries.domain_of(target),
            Taker::Channel => self.channels.all.domain_of(target),
            Taker::Window => self.windows.domain_of(target),
            Taker::Operator => self
                .operators
                .get(target.slot())
                .filter(|it| it.head.own == target)
                .map(|it| it.head.domain),
        }
    }

    /// A subscription that a target works for.
    #[inline]
    pub(crate) fn served_by(&self, target: Target) -> Target {
        match target.taker() {
            Taker::Subscription => target,
            _ => self.listener(target).1,
        }
    }

    /// The leaf that reports a target which is no subscription, and a subscription that it works for.
    pub(crate) fn listener(&self, target: Target) -> (LeafId, Target) {
        let slot = target.slot();
        match target.taker() {
            Taker::Store => self.past.stores.item(slot).listener(),
            Taker::Summary => self.past.summaries.item(slot).listener(),
            Taker::Channel => self.channels.all.item(slot).listener(),
            Taker::Window => self.windows.item(slot).listener(),
            Taker::Operator | Taker::Subscription => {
                let head = &self.operators[slot].head;
                (head.leaf.expect("the index reported it"), head.subscription)
            }
        }
    }

    /// Whether a policy keeps an operator from sharing its state with other owners.
    pub(crate) fn is_private(&self, slot: u32) -> bool {
        self.operators[slot as usize].head.private_to.is_some()
    }

    pub(crate) fn domain_of_operator(&self, slot: u32) -> u32 {
        self.operators[slot as usize].head.domain
    }

    pub(crate) fn operator_keeps_state(&self, slot: u32) -> bool {
        self.operators[slot as usize].head.keeps_state
    }

    pub(crate) fn keeps_state(&self, target: Target) -> bool {
        match target.taker() {
            Taker::Subscription => false,
            Taker::Operator => self.operators[target.slot()].head.keeps_state,
            _ => true,
        }
    }

    pub(crate) fn reads_tables(&self, domain: u32) -> bool {
        self.table_readers
            .get(domain as usize)
            .is_some_and(|count| *count > 0)
    }

    /// The earliest deadline of a domain, and the first subscription that has one then.
    #[inline]
    pub(crate) fn next_deadline(&self, domain: u32) -> Option<(Time, Target)> {
        self.timers.get(domain as usize)?.next_deadline()
    }

    /// When a domain next has state to free.
    pub(crate) fn next_chore(&self, domain: u32) -> Option<Time> {
        self.timers.get(domain as usize)?.next_chore()
    }

    /// How many entries of state there are in all.
    pub(crate) fn entries(&self) -> usize {
        let own = self
            .operators
            .iter()
            .map(|(_, operator)| operator.entries());
        let stores = self.past.stores.iter().map(|store| store.entries());
        let summaries = self.past.summaries.iter().map(|summary| summary.entries());
        own.chain(stores)
            .chain(summaries)
            .chain(self.windows.iter().map(|it| it.entries()))
            .sum()
    }

    pub(crate) fn bytes(&self) -> usize {
        let waiters: usize = self
            .channels
            .all
            .iter()
            .map(|channel| channel.entries())
            .sum();
        self.entries() * ENTRY_BYTES
            + waiters * 64
            + self.operators.len() * size_of::<Operator>()
            + self.programs.len() * 1024
    }

    /// Gives an event to its targets in one domain. The results are left in `drafts`, in order.
    pub(crate) fn on_event(
        &mut self,
        domain: u32,
        (whole, masked): (&Arc<Record>, &Masked),
        targets: &[Target],
        context: Context<'_>,
        drafts: &mut Drafts,
    ) {
        let (now, shown_to) = (whole.instant(), |it| masked.of(it).unwrap_or(whole));
        drafts.now = now;
        let (filing, working) =
            targets.split_at(targets.partition_point(|it| it.taker() <= Taker::Channel));
        // Those that wait are found before anything starts, or an event would answer itself.
        let mut hits = std::mem::take(&mut self.hits);
        for &target in filing {
            let record = shown_to(target);
            match target.taker() {
                Taker::Store => {
                    let store = self.past.stores.item_mut(target.slot());
                    store.owed += context
                        .meter()
                        .measure(units::STORE, || store.add(record, context));
                    store.tend(
                        self.cap,
                        &mut self.timers[domain as usize],
                        &mut self.overgrown,
                    );
                }
                _ => self
                    .channels
                    .drain(target.slot(), record, context, &mut hits),
            }
        }
        hits.sort_unstable_by_key(|hit| (hit.waiter.operator, hit.waiter.serial));
        self.prefetch(
            hits.iter()
                .map(|hit| hit.waiter.operator)
                .chain(working.iter().copied()),
        );
        for hits in hits.chunk_by(|a, b| a.waiter.operator == b.waiter.operator) {
            let operator = self.operators.get(hits[0].waiter.operator.slot());
            let Some(Operator { head, .. }) =
                operator.filter(|it| it.head.own == hits[0].waiter.operator)
            else {
                continue;
            };
            let record = shown_to(self.channels.target_of(&hits[0]));
            if record.arrival <= head.since {
                hits.iter().for_each(|hit| self.channels.put_back(hit));
            } else {
                self.work(
                    hits[0].waiter.operator.slot(),
                    now,
                    context,
                    drafts,
                    |kind, work| match kind {
                        Kind::Sequence(attempts) => attempts.offer(record, hits, work),
                        Kind::Monitor(monitor) => monitor.offer(record, hits, work),
                        _ => {}
                    },
                );
            }
        }
        hits.clear();
        self.hits = hits;

        for &target in working {
            let record = shown_to(target);
            match target.taker() {
                Taker::Operator => self.work(target.slot(), now, context, drafts, |kind, work| {
                    work.spend(units::STEP);
                    match kind {
                        Kind::Select => select::run(record, work),
                        Kind::Sequence(attempts) => attempts.start(record, work),
                        Kind::Join(side) => side.pair(record, work),
                        Kind::Monitor(monitor) => monitor.start(record, work),
                        Kind::Window(_) => {}
                    }
                }),
                Taker::Window => self.feed_window(target.slot(), record, context, drafts),
                _ => {
                    let summary = self.past.summaries.item_mut(target.slot());
                    summary.owed += context
                        .meter()
                        .measure(units::AGGREGATE, || summary.add(record, context));
                    summary.tend(
                        self.cap,
                        &mut self.timers[domain as usize],
                        &mut self.overgrown,
                    );
                }
            }
        }
        self.conclude(domain, now, drafts);
    }

    /// Fires all the deadlines that [`Tiers::next_deadline`] names: one subscription's, at one time.
    pub(crate) fn on_deadline(&mut self, domain: u32, context: Context<'_>, drafts: &mut Drafts) {
        let Some(due @ (now, _)) = self.next_deadline(domain) else {
            return;
        };
        drafts.now = now;
        while let Some(deadline) = self.timers[domain as usize].pop_deadline(due) {
            match deadline {
                Deadline::Window(window, group) => {
                    self.close_window(window as usize, group, now, context.meter())
                }
                Deadline::Alarm(slot) => {
                    self.operators[slot as usize].alarm = None;
                    drafts.ring(slot);
                }
                Deadline::Operator(slot, item) => self.work(
                    slot as usize,
                    now,
                    context,
                    drafts,
                    |kind, work| match kind {
                        Kind::Window(reader) => reader.deliver_closed(work),
                        Kind::Sequence(attempts) => attempts.on_deadline(work),
                        Kind::Monitor(monitor) => monitor.on_deadline(item, work),
                        Kind::Select | Kind::Join(_) => {}
                    },
                ),
            }
        }
        self.conclude(domain, now, drafts);
    }

    /// Frees state that nothing at or after `now` can need.
    #[inline]
    pub(crate) fn sweep(&mut self, domain: u32, now: Time, index: &mut Index) {
        while let Some(chores) = self
            .timers
            .get_mut(domain as usize)
            .and_then(|it| it.pop_chores(now))
        {
            for batch in chores.chunks(64) {
                self.prefetch(batch.iter().copied());
                for &target in batch {
                    if self.domain_of(target) == Some(domain) {
                        if target.taker() == Taker::Window {
                            self.succeed_elder(target.slot(), now, index);
                        }
                        self.sweep_one(domain, target, now);
                    }
                }
            }
        }
    }

    fn prefetch(&self, targets: impl Iterator<Item = Target> + Clone) {
        let operators = targets
            .filter(|it| it.taker() == Taker::Operator)
            .filter_map(|it| self.operators.get(it.slot()));
        operators.clone().for_each(prefetch);
        for operator in operators {
            if let Kind::Sequence(attempts) = &operator.kind {
                attempts.prefetch();
            }
        }
    }

    fn sweep_one(&mut self, domain: u32, target: Target, now: Time) {
        let (timers, slot) = (&mut self.timers[domain as usize], target.slot());
        match target.taker() {
            Taker::Store => self.past.stores.item_mut(slot).sweep(now, timers),
            Taker::Summary => self.past.summaries.item_mut(slot).sweep(now, timers),
            Taker::Channel => self.channels.all.item_mut(slot).sweep(now, timers),
            Taker::Window => self.windows.item_mut(slot).sweep(now, timers),
            Taker::Operator | Taker::Subscription => {
                let operator = &mut self.operators[slot];
                if let Kind::Sequence(attempts) = &mut operator.kind {
                    attempts.expire(now);
                }
                operator
                    .throttle
                    .iter_mut()
                    .for_each(|throttle| throttle.expire(now));
                operator.chore = Chore::NONE;
                self.tend(slot);
            }
        }
    }

    #[inline]
    fn work(
        &mut self,
        slot: usize,
        now: Time,
        context: Context<'_>,
        drafts: &mut Drafts,
        act: impl FnOnce(&mut Kind, &mut Work<'_>),
    ) {
        let Operator { head, kind, .. } = &mut self.operators[slot];
        let view = View::new(context, head, &self.programs, &self.past, self.cap);
        let lap = context.meter().lap();
        act(
            kind,
            &mut Work {
                view,
                now,
                channels: &mut self.channels,
                timers: &mut self.timers[head.domain as usize],
                drafts,
                addresses: &mut self.addresses,
            },
        );
        self.ledger
            .charge(head.subscription.slot(), context.meter().since(lap));
        self.tend(slot);
    }

    /// Holds an operator to the cap, and sees to it that its state will be freed.
    #[inline]
    fn tend(&mut self, slot: usize) {
        let operator = &mut self.operators[slot];
        if operator.entries() > self.cap {
            self.overgrown.insert(operator.head.subscription);
        }
        if operator.chore == Chore::NONE
            && let Some((time, lifetime)) = operator.expiry()
        {
            operator.chore = self.timers[operator.head.domain as usize].add_chore(
                time,
                lifetime,
                operator.head.own,
            );
        }
    }

    fn first_side(&self, slot: usize) -> usize {
        match &self.operators[slot].kind {
            Kind::Join(side) if !side.is_first => side.partner as usize,
            _ => slot,
        }
    }

    /// Files those who wait, puts the drafts in order, and applies `order by … limit` and `throttle`.
    fn conclude(&mut self, domain: u32, now: Time, drafts: &mut Drafts) {
        self.channels.file(&mut self.timers[domain as usize]);
        self.stop_runaways(drafts);
        drafts.sort();
        for feed in drafts.feeds_mut() {
            feed.operator = self.first_side(feed.operator as usize) as u32;
        }
        drafts.limit(|slot, results| {
            let slot = self.first_side(slot);
            let operator = &mut self.operators[slot];
            if let Some(top) = &self.programs[operator.head.program].query.top {
                drafts::keep_top(results, top);
            }
            if let Some(throttle) = &mut operator.throttle {
                results
                    .iter_mut()
                    .filter(|it| it.is_kept)
                    .for_each(|draft| throttle.apply(draft, now));
                self.tend(slot);
            }
        });
        self.channels.purge(|waiter| {
            let operator = self
                .operators
                .get(waiter.operator.slot())
                .filter(|it| it.head.own == waiter.operator);
            waiter.deadline >= now
                && match operator.map(|it| &it.kind) {
                    Some(Kind::Sequence(attempts)) => attempts.awaits(waiter),
                    Some(Kind::Monitor(monitor)) => monitor.awaits(waiter),
                    _ => false,
                }
        });
    }
}
