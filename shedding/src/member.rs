//! What sheds as one: a subscription with state, or the filters that share a priority and sources.
//! It puts events in order as the engine would, and keeps track of what it has missed.

use std::collections::BTreeMap;

use fastrand::Rng;
use harken_lang::{Path, Pattern, Subscription, Tables, Time, Topic};
use harken_matcher::SourceClocks;

use crate::blindness::Blindness;
use crate::budget::{Account, Purse};
use crate::coverage::{Coverage, Fate};
use crate::glance::{Glance, Marks, Role};
use crate::io::Kept;
use crate::methods::{self, Method, Turn};
use crate::{Gap, Offer, Provisional, Strategy, Totals};

/// The most entries that wait for one member's clock. Further events are missed.
const MOST_WAITING: usize = 1 << 16;
/// The mix of traffic is judged by about this many messages.
const MIX_MESSAGES: f64 = 8192.0;

/// What all members of a lane use.
pub(crate) struct Shared {
    pub clocks: SourceClocks,
    pub tables: Tables,
    pub purse: Purse,
    pub rng: Rng,
    pub totals: Totals,
    pub stored: usize,
    pub now: Time,
    /// How many have been offered, and the position of the last.
    pub messages: u64,
    pub position: Option<u64>,
}

/// What a member knows of the input that it did not match.
pub(crate) struct Sight {
    pub coverage: Coverage,
    /// Of all that it missed.
    pub blind: Blindness,
    /// Of the gaps whose size is not known, which nothing is scaled for.
    pub uncounted: Blindness,
}

/// How many of the recent messages were whose, to tell what a gap held.
#[derive(Default)]
struct Mix {
    /// The lane's count of messages when this was last brought up to date.
    counted: Option<u64>,
    all: f64,
    own: f64,
    /// The events in those that could bear on the member.
    events: f64,
}

/// Skipped messages whose end, in the member's time, is not known yet.
struct Skipped {
    from: Time,
    any: f64,
    own: f64,
}

pub(crate) struct Member {
    pub account: Account,
    /// With what it was added; nothing for filters, which never start afresh.
    origin: Option<(Subscription, Strategy, u64)>,
    method: Box<dyn Method>,
    subjects: Vec<Pattern>,
    /// The declared sources behind those.
    sources: Vec<Pattern>,
    roles: Vec<Role>,
    sight: Sight,
    mix: Mix,
    skipped: Option<Skipped>,
    is_new: bool,
    clock: Time,
    /// The latest of its clock and its events' times.
    head: Time,
    waiting: BTreeMap<(Time, u64), (Kept, Marks)>,
    waiting_entries: usize,
    arrivals: u64,
}

impl Member {
    pub(crate) fn new(
        subscription: Subscription,
        strategy: Strategy,
        priority: u8,
        tag: u64,
        shared: &mut Shared,
    ) -> Member {
        let (query, keeps_order) = (&subscription.plan().query, subscription.needs_order());
        Member {
            account: Account::new(priority, strategy == Strategy::AllOrNothing),
            method: methods::of(&subscription, strategy, tag, shared),
            subjects: query.sources(),
            sources: Vec::new(),
            roles: if keeps_order {
                Role::all(query)
            } else {
                Vec::new()
            },
            sight: Sight {
                coverage: Coverage::new(methods::span(query)),
                blind: Blindness::none(),
                uncounted: Blindness::none(),
            },
            mix: Mix::default(),
            skipped: None,
            is_new: keeps_order,
            clock: Time::MIN,
            head: Time::MIN,
            waiting: BTreeMap::new(),
            waiting_entries: 0,
            arrivals: 0,
            origin: keeps_order.then_some((subscription, strategy, tag)),
        }
    }

    pub(crate) fn restart(&mut self, shared: &mut Shared) {
        if let Some((subscription, strategy, tag)) = self.origin.take() {
            *self = Member::new(subscription, strategy, self.account.priority, tag, shared);
        }
    }

    pub(crate) fn has_missed_nothing(&mut self) {
        self.is_new = false;
    }

    pub(crate) fn add_filter(&mut self, subscription: Subscription, tag: u64) {
        if let Some(matching) = self.method.matching() {
            matching.add(subscription, tag);
        }
    }

    /// Takes a subscription out, and says whether any is left.
    pub(crate) fn goes_on_without(&mut self, topic: &Topic) -> bool {
        self.method.matching().is_some_and(|it| it.remove(topic))
    }

    pub(crate) fn set_tables(&mut self, tables: &Tables) {
        if let Some(matching) = self.method.matching() {
            matching.set_tables(tables);
        }
    }

    pub(crate) fn keeps_order(&self) -> bool {
        self.origin.is_some()
    }

    pub(crate) fn reads(&self, subject: &str) -> bool {
        self.subjects.iter().any(|it| it.matches(subject))
    }

    pub(crate) fn overlaps(&self, source: &Pattern) -> bool {
        self.subjects.iter().any(|it| it.overlaps(source))
    }

    pub(crate) fn is_timed_by(&self, source: &Pattern) -> bool {
        self.sources.contains(source)
    }

    pub(crate) fn entries(&self) -> usize {
        self.method.entries() + self.waiting_entries
    }

    /// Finds its sources, and adds to `paths` those that its glances read.
    pub(crate) fn prepare(&mut self, clocks: &SourceClocks, paths: &mut Vec<Path>) {
        // Filters keep no clock but the wall's.
        let sources = clocks
            .sources()
            .filter(|it| self.keeps_order() && self.overlaps(it));
        self.sources = sources.cloned().collect();
        self.roles.iter().for_each(|it| it.paths(paths));
    }

    /// Whether the event must be read for it. Filters choose here.
    pub(crate) fn would_look(
        &mut self,
        reads: bool,
        shared: &mut Shared,
        out: &mut Vec<Provisional>,
    ) -> bool {
        self.begin(shared);
        if reads {
            self.mix.note(shared.messages);
        }
        if self.keeps_order() {
            return true;
        }
        self.mix.events += 1.0;
        self.reach(shared.now);
        self.sight.coverage.forget(shared.now);
        let now = shared.now;
        Turn::new(&mut self.account, &mut self.sight, shared, out)
            .sample(now)
            .is_some()
    }

    pub(crate) fn look(
        &mut self,
        glance: &Glance<'_>,
        source: Option<&Pattern>,
        reads: bool,
        shared: &mut Shared,
        out: &mut Vec<Provisional>,
    ) {
        let (offer, time) = (&glance.offer, glance.time);
        if !self.keeps_order() {
            return self.take(offer, &Marks::new(), time, shared, out);
        }
        if let Some(source) = source {
            self.sight.blind.hear(source, &shared.clocks, time);
            self.sight.uncounted.hear(source, &shared.clocks, time);
        }
        let roles = self.roles.iter().enumerate().filter(|_| reads);
        let marks: Marks = roles
            .filter_map(|(at, role)| Some((at, role.key(glance, &shared.tables)?)))
            .collect();
        self.mix.events += f64::from(!marks.is_empty());
        self.reach(time);
        let clock = shared.clocks.read(&self.sources).max(self.clock);
        if marks.is_empty() || time < self.clock {
            // The engine's clock is never behind this one, so it drops a late event too.
        } else if self.waiting.is_empty() && time <= clock {
            self.take(offer, &marks, time, shared, out);
        } else if self.waiting_entries < MOST_WAITING {
            self.arrivals += 1;
            self.waiting_entries += offer.entries();
            self.waiting
                .insert((time, self.arrivals), (Kept::of(offer), marks));
        } else {
            shared.totals.shed += 1;
            self.sight.coverage.note(time, Fate::Missed);
            self.sight.blind.miss(time);
        }
        self.run_to(clock, shared, out);
    }

    pub(crate) fn skip(&mut self, gap: Gap<'_>, shared: &Shared) {
        self.begin(shared);
        if gap.subject.is_some_and(|it| !self.reads(it)) {
            return;
        }
        let sources = self
            .sources
            .iter()
            .filter(|source| gap.subject.is_none_or(|it| source.matches(it)));
        let is_uncounted = gap.messages.is_none();
        for blindness in [
            Some(&mut self.sight.blind),
            is_uncounted.then_some(&mut self.sight.uncounted),
        ]
        .into_iter()
        .flatten()
        {
            sources
                .clone()
                .for_each(|it| blindness.skip(it, &shared.clocks, shared.now));
            if sources.clone().next().is_none() {
                blindness.miss(shared.now);
            }
        }
        // Before its first event there is no telling when they began, and all of that time is blind.
        if let Some(messages) = gap.messages.filter(|_| self.head > Time::MIN) {
            let skipped = self.skipped.get_or_insert(Skipped {
                from: self.head,
                any: 0.0,
                own: 0.0,
            });
            *gap.subject.map_or(&mut skipped.any, |_| &mut skipped.own) += messages as f64;
        } else if !is_uncounted && self.keeps_order() {
            self.skip(
                Gap {
                    messages: None,
                    ..gap
                },
                shared,
            );
        }
    }

    pub(crate) fn advance(&mut self, shared: &mut Shared, out: &mut Vec<Provisional>) {
        self.begin(shared);
        self.run_to(
            shared.clocks.read(&self.sources).max(self.clock),
            shared,
            out,
        );
    }

    /// All that came before a member was skipped.
    fn begin(&mut self, shared: &Shared) {
        if std::mem::take(&mut self.is_new) {
            self.skip(Gap::uncounted(shared.now), shared);
        }
    }

    /// Its time has come this far, and so any gap before has ended.
    fn reach(&mut self, time: Time) {
        self.head = self.head.max(time);
        if let Some(Skipped { from, any, own }) = self.skipped.take() {
            let messages = any / self.mix.all.max(1.0) + own / self.mix.own.max(1.0);
            self.sight
                .coverage
                .spread(messages * self.mix.events, from, self.head);
        }
    }

    fn run_to(&mut self, clock: Time, shared: &mut Shared, out: &mut Vec<Provisional>) {
        if clock > self.head {
            self.reach(clock);
        }
        while let Some(first) = self.waiting.first_entry().filter(|it| it.key().0 <= clock) {
            let ((time, _), (kept, marks)) = first.remove_entry();
            self.waiting_entries -= kept.offer().entries();
            self.take(&kept.offer(), &marks, time, shared, out);
        }
        if clock > self.clock {
            self.clock = clock;
            self.method.advance(
                clock,
                &mut Turn::new(&mut self.account, &mut self.sight, shared, out),
            );
            self.sight.coverage.forget(clock);
        }
    }

    fn take(
        &mut self,
        offer: &Offer<'_>,
        marks: &Marks,
        time: Time,
        shared: &mut Shared,
        out: &mut Vec<Provisional>,
    ) {
        let keeps_order = self.keeps_order();
        let mut turn = Turn::new(&mut self.account, &mut self.sight, shared, out);
        if keeps_order {
            self.method.advance(time, &mut turn);
        }
        self.method.take(offer, marks, time, &mut turn);
        if keeps_order {
            self.sight.coverage.forget(time);
        }
    }
}

impl Mix {
    /// Notes an event on one of the member's subjects, when the lane has had this many messages.
    fn note(&mut self, messages: u64) {
        let passed = self.counted.replace(messages).map_or(1, |it| messages - it);
        if self.own >= MIX_MESSAGES {
            (self.all, self.own, self.events) = (self.all / 2.0, self.own / 2.0, self.events / 2.0);
        }
        self.all += passed as f64;
        self.own += f64::from(passed > 0);
    }
}
