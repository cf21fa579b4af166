//! Sets up the operator and the shared state that a plan needs, and takes them down again.

use harken_lang::ir::{Expr, Mode, Query, Sequence, Shape, Step, Var};
use harken_lang::plan::{Plan, Split};
use harken_lang::{Duration, Subscription, Time};

use super::filing::Filing;
use super::program::{Inner, Program, first_step};
use super::sequence::Attempts;
use super::shared::Claim;
use super::throttle::Throttle;
use super::timers::Chore;
use super::view::Lookup;
use super::{Debut, Head, Kind, Operator, Tiers, join, summary};
use crate::index::{Index, LeafId};
use crate::interner::slot;
use crate::target::{Taker, Target};

/// Whether a plan's result is every event that meets a leaf, as it is.
pub(crate) fn needs_only_the_index(plan: &Plan) -> bool {
    is_bare(&plan.query) && plan.tier <= harken_lang::Tier::Boolean
}

pub(super) fn is_bare(query: &Query) -> bool {
    query.select.is_none()
        && query.each.is_none()
        && query.throttle.is_none()
        && query.having == Expr::TRUE
}

/// Where a new operator joins the flow of events.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub domain: u32,
    /// It sees the events that arrive after this number.
    pub since: u64,
    /// The time of the last event that was matched without it, and still waits for the clock.
    pub waiting_until: Option<Time>,
    pub debut: Option<Debut>,
    /// Whether its events wait in the domain, even if it has no state.
    pub is_held: bool,
    /// The leaf of its first step, if that is known.
    pub leaf: Option<LeafId>,
    /// Which of a trigger's it is; 0 for a subscription's own.
    pub instance: u32,
    /// The number of its owner, if a policy keeps her from sharing its state with others.
    pub private_to: Option<u32>,
}

impl Head {
    pub(super) fn claim(&self, retention: Duration) -> Claim {
        Claim {
            subscription: self.subscription,
            retention,
            domain: self.domain,
            born: self.since,
            is_behind: self.is_behind,
            cohort: self.debut.as_ref().map(|it| it.cohort),
            private_to: self.private_to,
        }
    }
}

pub(super) fn leaf_of(step: &Step, index: &mut Index) -> LeafId {
    index.acquire(&step.sources, &Split::of(&step.condition, step.var).local)
}

impl Tiers {
    /// Gives the operator's slot.
    pub(crate) fn install(
        &mut self,
        subscription: &Subscription,
        target: Target,
        start: Start,
        index: &mut Index,
    ) -> u32 {
        let (plan, query) = (subscription.plan(), &subscription.plan().query);
        let Start {
            domain,
            since,
            waiting_until,
            debut,
            is_held,
            leaf,
            instance,
            private_to,
        } = start;
        let program = self.acquire_program(plan, index);
        slot(&mut self.timers, domain);
        slot(&mut self.members, domain);
        *slot(&mut self.table_readers, domain) += u32::from(self.programs[program].reads_tables());
        let (own, keeps_state) = (self.next_target(), subscription.needs_order() || is_held);
        let mut head = Head {
            subscription: target,
            own,
            program,
            domain,
            instance,
            leaf: None,
            since,
            is_behind: waiting_until.is_some(),
            lookups: Box::default(),
            debut: debut.map(Box::new),
            keeps_state,
            private_to,
        };

        // A subquery may be asked this long after the event that its reach is measured from.
        let delay = match &query.shape {
            Shape::Join(join) => join.within,
            _ => plan.look_ahead().unwrap_or_default(),
        };
        head.lookups = (0..self.programs[program].subqueries.len())
            .map(|at| self.open_lookup(at, &head, delay, index))
            .collect();
        let first = match leaf {
            Some(leaf) => index.retain(leaf),
            None => index.acquire(&query.first.sources, &first_step(query)),
        };
        head.leaf = Some(first);
        let kind = match &query.shape {
            Shape::Single if plan.look_ahead().is_some() => Kind::Monitor(Box::default()),
            Shape::Single => Kind::Select,
            Shape::Sequence(sequence) => {
                Kind::Sequence(self.attempts(plan, sequence, &head, index))
            }
            Shape::Join(join) => Kind::Join(self.join(&query.first, join, &mut head, index)),
            Shape::Window(window) => {
                head.leaf = None;
                Kind::Window(Box::new(self.read_window(
                    first,
                    window,
                    &head,
                    waiting_until,
                    index,
                )))
            }
        };
        let throttle = query
            .throttle
            .as_ref()
            .map(|it| Box::new(Throttle::new(it.length)));
        let slot = self.list(head, kind, throttle, index);
        if let Kind::Join(side) = &self.operators[slot as usize].kind {
            let partner = side.partner as usize;
            if let Kind::Join(second) = &mut self.operators[partner].kind {
                second.partner = slot;
            }
        }
        if keeps_state || debut.is_some() {
            self.members[domain as usize].insert(slot);
        }
        slot
    }

    /// Gives the domain that the operator was in.
    pub(crate) fn uninstall(&mut self, slot: u32, index: &mut Index) -> u32 {
        let operator = self.unlist(slot, index);
        for timer in operator.timers() {
            self.timers[operator.head.domain as usize]
                .deadlines
                .remove(&timer);
        }
        let Operator { head, kind, .. } = operator;
        self.members[head.domain as usize].remove(slot);

        match kind {
            Kind::Select | Kind::Monitor(_) => {}
            Kind::Sequence(attempts) => {
                for channel in attempts.channels.iter().flatten() {
                    self.channels
                        .all
                        .release(*channel, head.claim(attempts.within), index);
                }
            }
            Kind::Join(first) => {
                let second = self.unlist(first.partner, index);
                for side in [&Kind::Join(first), &second.kind] {
                    if let Kind::Join(side) = side {
                        self.past
                            .stores
                            .release(side.store, head.claim(side.within), index);
                    }
                }
            }
            Kind::Window(reader) => self.leave_window(*reader, &head, index),
        }

        for lookup in &head.lookups {
            let claim = head.claim(lookup.retention);
            if let Some(channel) = lookup.channel {
                self.channels.all.release(channel, claim, index);
            }
            if let Some(store) = lookup.store {
                self.past.stores.release(store, claim, index);
            }
            for summary in lookup.summaries.into_iter().flatten() {
                self.past.summaries.release(summary, claim, index);
            }
        }
        self.table_readers[head.domain as usize] -=
            u32::from(self.programs[head.program].reads_tables());
        self.release_program(head.program, index);
        head.domain
    }

    pub(crate) fn release_program(&mut self, program: u32, index: &mut Index) {
        if let Some(program) = self.programs.release(program) {
            program.paths(|path| index.wanted.remove(path));
        }
    }

    pub(crate) fn acquire_program(&mut self, plan: &Plan, index: &mut Index) -> u32 {
        let outline = Program::outline(plan);
        if let Some(known) = self.programs.find(&outline) {
            self.programs.retain(known);
            return known;
        }
        let program = outline.prepared();
        program.paths(|path| index.wanted.add(path));
        self.programs.acquire(program).0
    }

    fn next_target(&mut self) -> Target {
        self.serial += 1;
        Target::new(Taker::Operator, self.serial, self.operators.vacant_key())
    }

    fn list(
        &mut self,
        head: Head,
        kind: Kind,
        throttle: Option<Box<Throttle>>,
        index: &mut Index,
    ) -> u32 {
        if let Some(leaf) = head.leaf {
            index.attach(leaf, head.own);
        }
        self.operators.insert(Operator {
            head,
            kind,
            throttle,
            chore: Chore::NONE,
            alarm: None,
        }) as u32
    }

    fn unlist(&mut self, slot: u32, index: &mut Index) -> Operator {
        let operator = self.operators.remove(slot as usize);
        if let Some(leaf) = operator.head.leaf {
            index.detach(leaf, operator.head.own);
            index.release(leaf);
        }
        let work = index.bills.take_due(operator.head.own);
        self.ledger.charge(operator.head.subscription.slot(), work);
        operator
    }

    fn open_lookup(
        &mut self,
        at: usize,
        head: &Head,
        delay: Duration,
        index: &mut Index,
    ) -> Lookup {
        let inner: &Inner = &self.programs[head.program].subqueries[at];
        let (subquery, leaf) = (&inner.subquery, |index: &mut Index| {
            index.acquire(&inner.subquery.sources, &inner.local)
        });
        let retention = if inner.is_summary {
            subquery.reach.back
        } else {
            (subquery.reach.back + delay).max(Duration::ZERO)
        };
        let claim = head.claim(retention);
        let summaries = [0, 1].map(|part| {
            let (lag, sides) = (*inner.summaries.get(part)?, inner.ties.own.elements.clone());
            let definition = summary::Definition {
                sides,
                aggregates: inner.rebased_aggregates(),
                lag,
            };
            Some(
                self.past
                    .summaries
                    .acquire(leaf(index), definition, claim, index),
            )
        });
        let listens = subquery.reach.waits && inner.summaries.is_empty();
        Lookup {
            store: (!inner.is_summary).then(|| {
                self.past
                    .stores
                    .acquire(leaf(index), inner.ties.own.keys_alone(), claim, index)
            }),
            channel: listens.then(|| {
                self.channels
                    .all
                    .acquire(leaf(index), inner.ties.own.clone(), claim, index)
            }),
            summaries,
            retention,
        }
    }

    fn attempts(
        &mut self,
        plan: &Plan,
        sequence: &Sequence,
        head: &Head,
        index: &mut Index,
    ) -> Attempts {
        let (claim, mut channels) = (head.claim(sequence.within), smallvec::SmallVec::new());
        for (step, ties) in plan.query.steps().zip(&self.programs[head.program].ties) {
            let is_awaited = step.var != Var::FIRST || step.times.is_some();
            channels.push(is_awaited.then(|| {
                self.channels
                    .all
                    .acquire(leaf_of(step, index), ties.own.clone(), claim, index)
            }));
            channels.push((step.mode == Mode::Next).then(|| {
                let by_key = Filing::by(&sequence.keys);
                self.channels
                    .all
                    .acquire(index.acquire(&step.sources, &[]), by_key, claim, index)
            }));
        }
        Attempts::new(sequence.within, sequence.once, channels)
    }

    /// Lists the second side's operator, and gives the first side.
    fn join(
        &mut self,
        first: &Step,
        join: &Sequence,
        head: &mut Head,
        index: &mut Index,
    ) -> join::Side {
        let (second, within, ties) = (
            &join.steps[0],
            join.within,
            &self.programs[head.program].ties[1],
        );
        let firsts = self.past.stores.acquire(
            leaf_of(first, index),
            ties.other.keys_alone(),
            head.claim(within),
            index,
        );
        let seconds = self.past.stores.acquire(
            leaf_of(second, index),
            ties.own.keys_alone(),
            head.claim(within),
            index,
        );
        let kind = Kind::Join(join::Side {
            is_first: false,
            store: firsts,
            within,
            partner: 0,
        });
        let partner = Head {
            leaf: Some(leaf_of(second, index)),
            ..head.clone()
        };
        let partner = self.list(partner, kind, None, index);
        head.own = self.next_target();
        join::Side {
            is_first: true,
            store: seconds,
            within,
            partner,
        }
    }
}
