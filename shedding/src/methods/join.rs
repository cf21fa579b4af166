//! Joins, by PROB. Short of work, it takes the events with the most partners, stored and expected.
//! Short of room, it drops the stored event whose key is rarest on the other side.
//!
//! The engine's join cannot drop what it has stored, so this is one of its own.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use harken_lang::eval::Scope;
use harken_lang::ir::{Expr, Query, Sequence, Step};
use harken_lang::plan::Split;
use harken_lang::{Event, Object, Subscription, Time, Value};

use super::finish::Finish;
use super::{Method, Turn};
use crate::Offer;
use crate::glance::{Key, Marks};
use crate::member::Shared;
use crate::odds::{Cutoff, Frequencies};

/// An event's number, and its side: 0 for the first step, 1 for the second.
type Id = (u64, usize);

struct Taken {
    event: Event,
    time: Time,
    position: u64,
    entries: usize,
    by: Vec<Value>,
}

/// The stored events of one side and key, oldest first.
#[derive(Default)]
struct Bucket {
    ids: VecDeque<Id>,
    rank: Option<(u32, Id)>,
}

#[derive(Default)]
struct Store {
    events: BTreeMap<Id, (Key, Arc<Taken>)>,
    buckets: HashMap<(usize, Key), Bucket>,
    /// The oldest of each bucket, under the bits of its key's frequency on the other side.
    ranks: BTreeSet<(u32, Id)>,
    entries: usize,
    frequencies: Frequencies,
}

impl Store {
    fn note(&mut self, side: usize, key: Key, time: Time) {
        if self.frequencies.note(side, key, time) {
            let all: Vec<_> = self.buckets.keys().copied().collect();
            all.into_iter()
                .for_each(|(side, key)| self.rerank(side, key));
        }
        self.rerank(1 - side, key);
    }

    fn rerank(&mut self, side: usize, key: Key) {
        let Some(bucket) = self.buckets.get_mut(&(side, key)) else {
            return;
        };
        if let Some(old) = bucket.rank {
            self.ranks.remove(&old);
        }
        let score = self.frequencies.count(1 - side, key).to_bits();
        bucket.rank = bucket.ids.front().map(|oldest| (score, *oldest));
        match bucket.rank {
            Some(rank) => drop(self.ranks.insert(rank)),
            None => drop(self.buckets.remove(&(side, key))),
        }
    }

    fn insert(&mut self, id: Id, key: Key, taken: Arc<Taken>) {
        self.entries += taken.entries;
        self.events.insert(id, (key, taken));
        self.buckets
            .entry((id.1, key))
            .or_default()
            .ids
            .push_back(id);
        self.rerank(id.1, key);
    }

    /// `id` must be the oldest of its bucket.
    fn remove(&mut self, id: Id) {
        if let Some((key, taken)) = self.events.remove(&id) {
            self.entries -= taken.entries;
            self.buckets
                .get_mut(&(id.1, key))
                .and_then(|it| it.ids.pop_front());
            self.rerank(id.1, key);
        }
    }

    fn count(&self, side: usize, key: Key) -> usize {
        self.buckets.get(&(side, key)).map_or(0, |it| it.ids.len())
    }

    fn candidates(&self, side: usize, key: Key) -> Vec<Id> {
        if key == Key::Any {
            return self
                .events
                .keys()
                .copied()
                .filter(|id| id.1 == side)
                .collect();
        }
        let buckets = [key, Key::Any]
            .into_iter()
            .filter_map(|it| self.buckets.get(&(side, it)));
        buckets.flat_map(|it| &it.ids).copied().collect()
    }
}

pub(super) struct Join {
    query: Query,
    join: Sequence,
    /// What each side's event must meet alone, and what a pair must.
    alone: [Expr; 2],
    together: Expr,
    finish: Finish,
    store: Store,
    cutoff: Cutoff,
    taken: u64,
}

impl Join {
    pub(super) fn new(
        subscription: &Subscription,
        join: &Sequence,
        tag: u64,
        shared: &mut Shared,
    ) -> Join {
        let query = subscription.plan().query.clone();
        let steps = [&query.first, &join.steps[0]];
        let together = steps.iter().flat_map(|step| {
            step.condition
                .conjuncts()
                .iter()
                .filter(|it| !it.is_local_to(step.var))
        });
        Join {
            alone: steps.map(|it| Expr::all_of(Split::of(&it.condition, it.var).local)),
            together: Expr::all_of(together.cloned().collect()),
            join: join.clone(),
            finish: Finish::new(subscription, tag),
            store: Store::default(),
            cutoff: Cutoff::new(&mut shared.rng),
            taken: 0,
            query,
        }
    }

    /// Tests pairs of the first step's event and the second's, of which one is `new`.
    fn pair(&mut self, pairs: &[[Id; 2]], new: &Taken, turn: &mut Turn<'_>) {
        let share = turn.seen(new.time - self.join.within, new.time).share;
        let steps: [&Step; 2] = [&self.query.first, &self.join.steps[0]];
        for ids in pairs {
            let pair = ids.map(|id| self.store.events.get(&id).map_or(new, |(_, it)| it));
            let mut scope = Scope::of(&turn.shared.tables, &pair[0].event);
            scope.bind(steps[1].var, &pair[1].event);
            if pair[0].by != pair[1].by || !scope.passes(&self.together) {
                continue;
            }
            let plain = || {
                let named = steps
                    .iter()
                    .zip(pair)
                    .filter_map(|(step, it)| Some((step.name.clone()?, it.event.data.clone())));
                Object::from_iter(named)
            };
            let draft = Finish::draft(&self.query, &mut scope, plain);
            if let Some(mut result) =
                draft.and_then(|it| self.finish.release(it, new.time, turn.shared.stored))
            {
                result.causes = pair.map(|it| it.position).into();
                result.causes.sort_unstable();
                result.causes.dedup();
                result.share = share;
                turn.out.push(result);
            }
        }
        turn.spend(pairs.len());
    }
}

impl Method for Join {
    fn take(&mut self, offer: &Offer<'_>, marks: &Marks, time: Time, turn: &mut Turn<'_>) {
        let mut score = 0.0;
        for &(side, key) in marks {
            score += self.store.count(1 - side, key) as f32
                + self
                    .store
                    .frequencies
                    .expected(1 - side, key, self.join.within);
            self.store.note(side, key, time);
        }
        let is_chosen = self.cutoff.chooses(
            score,
            marks[0].1,
            turn.account.fraction,
            &mut turn.shared.rng,
        );
        if !turn.admit(is_chosen, time) {
            return;
        }
        let event = offer.parse(time);
        let mut scope = Scope::of(&turn.shared.tables, &event);
        let sides: Marks = marks
            .iter()
            .copied()
            .filter(|(side, _)| scope.passes(&self.alone[*side]))
            .collect();
        let by = self.join.keys.iter().map(|it| scope.get(it)).collect();
        drop(scope);
        let new = Arc::new(Taken {
            event,
            time,
            position: offer.position,
            entries: offer.entries(),
            by,
        });
        self.taken += 1;

        let mut pairs = Vec::new();
        for &(side, key) in &sides {
            let own = (self.taken, side);
            let others = self.store.candidates(1 - side, key).into_iter();
            pairs.extend(others.map(|other| {
                if side == 0 {
                    [own, other]
                } else {
                    [other, own]
                }
            }));
        }
        if !pairs.is_empty() {
            pairs.sort_unstable();
            self.pair(&pairs, &new, turn);
        }
        for (side, key) in sides {
            self.store.insert((self.taken, side), key, new.clone());
        }
        while let Some(&(_, id)) = self
            .store
            .ranks
            .first()
            .filter(|_| self.store.entries > turn.shared.stored)
        {
            self.store.remove(id);
        }
    }

    fn advance(&mut self, clock: Time, _: &mut Turn<'_>) {
        while let Some((&id, (_, oldest))) = self.store.events.first_key_value()
            && oldest.time + self.join.within < clock
        {
            self.store.remove(id);
        }
    }

    fn entries(&self) -> usize {
        self.store.entries + self.store.frequencies.len() + self.finish.entries()
    }
}
