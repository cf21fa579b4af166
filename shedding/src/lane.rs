//! The lane's face: subscriptions, sources, tables and events in; provisional results out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use foldhash::HashMap;
use harken_lang::eval::Document;
use harken_lang::{Pattern, Subscription, Tables, Text, Time, Topic};
use harken_matcher::{SourceClocks, Timing};
use smallvec::SmallVec;

use crate::budget::Purse;
use crate::glance::Reader;
use crate::member::{Member, Shared};
use crate::{Budget, Gap, Offer, Provisional, Strategy, Totals, Unfit, Unreadable, classify};

const STORED: usize = 1 << 16;
/// Subjects may be as many as events, so routes are forgotten when there are this many.
const MOST_ROUTES: usize = 1 << 14;

/// Runs subscriptions on as much of the input as its budget allows.
pub struct Lane {
    members: BTreeMap<u64, Member>,
    homes: BTreeMap<Topic, u64>,
    /// The members that filters share, by priority and sources.
    filters: BTreeMap<(u8, Vec<Pattern>), u64>,
    made: u64,
    shared: Shared,
    routes: HashMap<Text, Arc<Route>>,
    reader: Reader,
    /// Sources that have had an event whose time could not be read.
    misdated: BTreeSet<Pattern>,
    /// Whether routes, the reader and the plan must be made anew.
    has_changed: bool,
    has_begun: bool,
    is_at_the_beginning: bool,
}

/// Who has a use for the events of one subject.
struct Route {
    source: Option<Pattern>,
    /// By priority: each member, and whether it reads the subject or only shares its clock.
    members: Vec<(u64, bool)>,
    /// Whether one of them has state.
    keeps_order: bool,
}

impl Lane {
    /// A lane with no limit on work, which starts in mid-stream: all that came earlier was skipped.
    pub fn new(seed: u64) -> Lane {
        Lane {
            members: BTreeMap::new(),
            homes: BTreeMap::new(),
            filters: BTreeMap::new(),
            made: 0,
            shared: Shared {
                clocks: SourceClocks::default(),
                tables: Tables::new(),
                purse: Purse::new(),
                rng: Rng::with_seed(seed),
                totals: Totals::default(),
                stored: STORED,
                now: Time::MIN,
                messages: 0,
                position: None,
            },
            routes: HashMap::default(),
            reader: Reader::new(Vec::new()),
            misdated: BTreeSet::new(),
            has_changed: false,
            has_begun: false,
            is_at_the_beginning: false,
        }
    }

    /// Nothing came before the first event that it is offered.
    pub fn at_the_beginning(mut self) -> Lane {
        self.is_at_the_beginning = true;
        self
    }

    /// The most entries that a subscription stores; 65,536 unless set. Set it before adding any.
    pub fn stored(mut self, entries: usize) -> Lane {
        self.shared.stored = entries;
        self
    }

    /// Changes the budget, from the next event on.
    pub fn set_budget(&mut self, budget: Budget) {
        self.shared.purse.set(budget);
        self.replan();
    }

    /// Adds a subscription, in place of any other with its topic. A higher `priority` is served
    /// first, and `tag` comes back with each result.
    pub fn add(
        &mut self,
        subscription: Subscription,
        priority: u8,
        tag: u64,
    ) -> Result<Strategy, Unfit> {
        self.remove(subscription.topic());
        let strategy = classify(&subscription)?;
        self.made += 1;
        let id = match subscription.needs_order() {
            true => self.made,
            false => *self
                .filters
                .entry((priority, subscription.plan().query.sources()))
                .or_insert(self.made),
        };
        self.homes.insert(subscription.topic().clone(), id);
        match self.members.get_mut(&id) {
            Some(member) => member.add_filter(subscription, tag),
            None => {
                let member = Member::new(subscription, strategy, priority, tag, &mut self.shared);
                self.members.insert(id, member);
                self.has_changed = true;
            }
        }
        Ok(strategy)
    }

    /// Removes a subscription, and says whether there was one.
    pub fn remove(&mut self, topic: &Topic) -> bool {
        let Some(id) = self.homes.remove(topic) else {
            return false;
        };
        if self
            .members
            .get_mut(&id)
            .is_some_and(|it| !it.goes_on_without(topic))
        {
            self.members.remove(&id);
            self.filters.retain(|_, it| *it != id);
            self.has_changed = true;
        }
        true
    }

    /// Whether it has no subscriptions.
    pub fn is_empty(&self) -> bool {
        self.homes.is_empty()
    }

    /// Declares a source, or changes its timing. A subject with no source is timed by arrival.
    pub fn put_source(&mut self, pattern: Pattern, timing: Timing) {
        if self.shared.clocks.put(pattern.clone(), timing) {
            self.restart_readers(&pattern);
        }
        self.has_changed = true;
    }

    /// Forgets a source.
    pub fn remove_source(&mut self, pattern: &Pattern) {
        if self.shared.clocks.dating(pattern).is_some() {
            self.restart_readers(pattern);
        }
        self.shared.clocks.remove(pattern);
        self.misdated.remove(pattern);
        self.has_changed = true;
    }

    /// As [`Engine::hold_source`](harken_matcher::Engine::hold_source).
    pub fn hold_source(&mut self, pattern: &Pattern, known: Time) {
        self.shared.clocks.hold(pattern, Some(known));
    }

    /// As [`Engine::release_source`](harken_matcher::Engine::release_source).
    pub fn release_source(&mut self, pattern: &Pattern) {
        self.shared.clocks.hold(pattern, None);
    }

    /// Replaces all tables. One that is missing reads as empty.
    pub fn set_tables(&mut self, tables: Tables) {
        self.members
            .values_mut()
            .for_each(|it| it.set_tables(&tables));
        self.shared.tables = tables;
    }

    /// Whether it has any use for events on `subject`. If not, they need be neither offered nor skipped.
    pub fn reads(&mut self, subject: &str) -> bool {
        self.prepare();
        !self.route(subject).members.is_empty()
    }

    /// Sheds or matches an event, and adds to `out` its results and those of deadlines before it.
    ///
    /// An event that is refused has no effect, and may be offered again with its time spelled anew.
    /// One that is shed may never be read, and so not be refused.
    pub fn offer(
        &mut self,
        offer: Offer<'_>,
        out: &mut Vec<Provisional>,
    ) -> Result<(), Unreadable> {
        self.advance(offer.arrived, 1);
        let (route, before) = (self.route(offer.subject), out.len());
        let Lane {
            members,
            shared,
            reader,
            misdated,
            ..
        } = self;
        let source = route.source.as_ref();
        let mut choose = |shared: &mut Shared| -> SmallVec<[(u64, bool); 4]> {
            shared.messages +=
                u64::from(shared.position.replace(offer.position) != Some(offer.position));
            let chosen = route.members.iter().copied().filter(|(id, reads)| {
                members
                    .get_mut(id)
                    .is_some_and(|it| it.would_look(*reads, shared, out))
            });
            chosen.collect()
        };
        // Filters choose without looking, so that an event which they all shed is never read. But
        // one that may be offered twice must not draw its lot twice.
        let reads_first = route.keeps_order || source.is_some_and(|it| misdated.contains(it));
        let early = (!reads_first).then(|| choose(shared));
        if early.as_ref().is_some_and(|it| it.is_empty()) {
            return Ok(());
        }
        let mut glance = reader.read(offer)?;
        let mut dated = None;
        if let Some((source, dating)) = source.and_then(|it| Some((it, shared.clocks.dating(it)?)))
        {
            let time = Time::from_field(dating.field, &glance.field(dating.field));
            dated = Some(time.inspect_err(|_| _ = misdated.insert(source.clone()))?);
        }
        let takers = early.unwrap_or_else(|| choose(shared));
        let stamped = source.map_or(Some(shared.now), |it| {
            shared.clocks.stamp(it, offer.arrived, dated)
        });
        glance.time = stamped.or(dated).unwrap_or(shared.now);
        for (id, reads) in takers {
            // As in the engine, an event that is dated too far ahead reaches only filters.
            if let Some(member) = members
                .get_mut(&id)
                .filter(|it| stamped.is_some() || !it.keeps_order())
            {
                member.look(&glance, source, reads, shared, out);
            }
        }
        shared.totals.results += (out.len() - before) as u64;
        Ok(())
    }

    /// Tells it of messages that it will not be offered. Call it before the next offer or tick.
    pub fn skip(&mut self, gap: Gap<'_>) {
        if gap.messages == Some(0) {
            return;
        }
        self.advance(gap.until, 0);
        self.shared.totals.skipped += gap.messages.unwrap_or(0);
        self.shared
            .clocks
            .hear(|source| gap.subject.is_none_or(|it| source.matches(it)));
        self.members
            .values_mut()
            .for_each(|it| it.skip(gap, &self.shared));
    }

    /// Tells it that all which arrived up to `now` has been offered or skipped, and adds to `out`
    /// what is then due.
    pub fn tick(&mut self, now: Time, out: &mut Vec<Provisional>) {
        self.advance(now, 0);
        let before = out.len();
        let mut members: Vec<_> = self.members.values_mut().collect();
        members.sort_by_key(|it| std::cmp::Reverse(it.account.priority));
        members
            .into_iter()
            .for_each(|it| it.advance(&mut self.shared, out));
        self.shared.totals.results += (out.len() - before) as u64;
    }

    /// What it has done so far.
    pub fn totals(&self) -> Totals {
        self.shared.totals
    }

    /// How many entries of state it holds: events, keys, counts and values.
    pub fn entries(&self) -> usize {
        self.members.values().map(Member::entries).sum()
    }

    fn restart_readers(&mut self, source: &Pattern) {
        let readers = self
            .members
            .values_mut()
            .filter(|it| it.keeps_order() && it.overlaps(source));
        readers.for_each(|it| it.restart(&mut self.shared));
    }

    fn advance(&mut self, now: Time, events: u32) {
        self.shared.now = self.shared.clocks.advance(now);
        if !std::mem::replace(&mut self.has_begun, true) {
            self.shared.clocks.hear(|_| true);
        }
        self.prepare();
        if self.is_at_the_beginning {
            self.members
                .values_mut()
                .for_each(Member::has_missed_nothing);
            self.is_at_the_beginning = false;
        }
        if self.shared.purse.advance(self.shared.now, events) {
            let mut accounts: Vec<_> = self
                .members
                .values_mut()
                .map(|it| &mut it.account)
                .collect();
            self.shared.purse.end_round(self.shared.now, &mut accounts);
        }
    }

    fn replan(&mut self) {
        let mut accounts: Vec<_> = self
            .members
            .values_mut()
            .map(|it| &mut it.account)
            .collect();
        self.shared.purse.replan(&mut accounts);
    }

    fn prepare(&mut self) {
        if !std::mem::take(&mut self.has_changed) {
            return;
        }
        let clocks = &self.shared.clocks;
        let mut paths: Vec<_> = clocks
            .sources()
            .filter_map(|it| Some(clocks.dating(it)?.field.clone()))
            .collect();
        self.members
            .values_mut()
            .for_each(|it| it.prepare(clocks, &mut paths));
        self.reader = Reader::new(paths);
        self.routes.clear();
        self.replan();
    }

    fn route(&mut self, subject: &str) -> Arc<Route> {
        if let Some(route) = self.routes.get(subject) {
            return route.clone();
        }
        let source = self
            .shared
            .clocks
            .sources()
            .find(|it| it.matches(subject))
            .cloned();
        let members = self.members.iter().filter_map(|(id, member)| {
            let reads = member.reads(subject);
            (reads || source.as_ref().is_some_and(|it| member.is_timed_by(it)))
                .then_some((*id, reads))
        });
        let mut members: Vec<_> = members.collect();
        members.sort_by_key(|(id, _)| std::cmp::Reverse(self.members[id].account.priority));
        if self.routes.len() >= MOST_ROUTES {
            self.routes.clear();
        }
        let keeps_order = members.iter().any(|(id, _)| self.members[id].keeps_order());
        let route = Arc::new(Route {
            source,
            members,
            keeps_order,
        });
        self.routes.insert(subject.into(), route.clone());
        route
    }
}
