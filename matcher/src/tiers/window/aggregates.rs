//! The aggregates of one window, each in a place that lasts for as long as the window does.

use foldhash::HashMap;
use harken_lang::Value;
use harken_lang::ir::{Aggregate, Expr, Fold, Var};

#[derive(Default)]
pub(super) struct Aggregates {
    /// One that nothing uses any more counts nothing.
    pub all: Vec<Aggregate>,
    /// How many readers use each; and one more while the window's elder does.
    uses: Vec<u32>,
    places: HashMap<Aggregate, usize>,
    /// Whether any that it has had reads more than the event, and so perhaps a key.
    pub may_read_keys: bool,
}

const UNUSED: Aggregate = Aggregate {
    var: Var::FIRST,
    over: Var::FIRST,
    fold: Fold::Count,
    distinct: false,
    declared: None,
    argument: Expr::Const(Value::Null),
    filter: Expr::FALSE,
};

pub(in crate::tiers) fn nameless(aggregate: &Aggregate) -> Aggregate {
    Aggregate {
        var: Var::FIRST,
        ..aggregate.clone()
    }
}

impl Aggregates {
    /// With this many places, to be filled by [`Aggregates::acquire_at`].
    pub(super) fn unused(count: usize) -> Aggregates {
        Aggregates {
            all: vec![UNUSED; count],
            uses: vec![0; count],
            ..Aggregates::default()
        }
    }

    pub(super) fn place(&self, aggregate: &Aggregate) -> Option<usize> {
        self.places.get(&nameless(aggregate)).copied()
    }

    /// Counts one more use, and gives its place.
    pub(super) fn acquire(&mut self, aggregate: &Aggregate) -> usize {
        let place = self.place(aggregate).unwrap_or_else(|| {
            self.all.push(UNUSED);
            self.uses.push(0);
            self.all.len() - 1
        });
        self.acquire_at(place, aggregate);
        place
    }

    pub(super) fn acquire_at(&mut self, place: usize, aggregate: &Aggregate) {
        self.uses[place] += 1;
        if self.uses[place] == 1 {
            let read = [&aggregate.argument, &aggregate.filter].map(Expr::free_vars);
            self.may_read_keys |= read.iter().flatten().any(|var| *var != Var::FIRST);
            self.all[place] = nameless(aggregate);
            self.places.insert(self.all[place].clone(), place);
        }
    }

    /// Counts one use less, and says whether that was the last.
    pub(super) fn release(&mut self, place: usize) -> bool {
        self.uses[place] -= 1;
        if self.uses[place] == 0 {
            self.places
                .remove(&std::mem::replace(&mut self.all[place], UNUSED));
        }
        self.uses[place] == 0
    }

    /// The places that are in use, with their aggregates.
    pub(super) fn used(&self) -> impl Iterator<Item = (usize, &Aggregate)> {
        let all = self.all.iter().enumerate();
        all.filter(|(place, _)| self.uses[*place] > 0)
    }

    /// Takes over the uses of an elder's readers, in place of the one use for the elder.
    pub(super) fn absorb(&mut self, elder: &Aggregates) {
        for (place, _) in elder.used() {
            self.uses[place] += elder.uses[place] - 1;
        }
    }
}
