//! What compiled statements work on.

use std::collections::BTreeMap;

use harken_lang::{Value, limits};
use serde::{Deserialize, Serialize};

use crate::state::Datum;

/// The `state` and the tables of an aggregate, a task or a model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Store {
    pub state: Vec<Datum>,
    pub tables: Vec<BTreeMap<Datum, Datum>>,
}

impl Store {
    pub(super) fn entries(&self) -> usize {
        1 + self.tables.iter().map(BTreeMap::len).sum::<usize>()
    }

    pub(super) fn has_shape_of(&self, other: &Store) -> bool {
        (self.state.len(), self.tables.len()) == (other.state.len(), other.tables.len())
    }
}

/// Which of a frame's stores, and where in it.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub store: usize,
    pub at: usize,
}

pub(super) const SHARED: usize = 0;
pub(super) const OWN: usize = 1;

/// Why a block ends before its last statement.
pub(super) enum Exit {
    Return(Value),
    Skip(Value),
    Runaway,
}

enum Undo {
    State(Address, Datum),
    Entry(Address, Datum, Option<Datum>),
}

/// One call of one block.
pub(super) struct Frame<'a> {
    pub locals: Vec<Value>,
    pub emitted: Vec<Value>,
    stores: [&'a mut Store; 2],
    steps: usize,
    /// Kept only for a block that can skip its event.
    journal: Option<Vec<Undo>>,
}

const TOO_LARGE: usize = usize::MAX;

thread_local! {
    static STEPS_TAKEN: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

/// How many steps declared aggregates and model types have taken on this thread. The difference
/// across a call is that call's work.
#[inline]
pub fn steps_taken() -> u64 {
    STEPS_TAKEN.get()
}

impl<'a> Frame<'a> {
    pub(super) fn new(locals: usize, stores: [&'a mut Store; 2], can_skip: bool) -> Frame<'a> {
        Frame {
            locals: vec![Value::Null; locals],
            emitted: Vec::new(),
            stores,
            steps: 0,
            journal: can_skip.then(Vec::new),
        }
    }

    /// Runs a block, and adds its steps to [`steps_taken`].
    pub(super) fn run<T>(&mut self, block: impl FnOnce(&mut Self) -> T) -> T {
        let outcome = block(self);
        STEPS_TAKEN.set(steps_taken() + self.steps.min(limits::STEPS) as u64);
        outcome
    }

    /// Counts steps, and says whether the call may go on.
    #[inline]
    pub(super) fn spend(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_add(steps);
        self.steps <= limits::STEPS
    }

    /// Counts the steps of going through all of `value`.
    #[inline]
    pub(super) fn spend_on(&mut self, value: &Value) -> bool {
        match value {
            Value::List(_) | Value::Object(_) if self.steps > limits::STEPS => false,
            Value::List(_) | Value::Object(_) => self.spend(value.weight().unwrap_or(TOO_LARGE)),
            _ => self.spend(1 + value.as_str().map_or(0, |it| it.len() / 64)),
        }
    }

    pub(super) fn steps(&self) -> usize {
        self.steps
    }

    /// What a call that ran away has done.
    pub(super) fn excess(&self) -> String {
        match self.steps {
            TOO_LARGE => "built a value that is larger or deeper than an event may be".into(),
            _ => format!("took more than {} steps in one call", limits::STEPS),
        }
    }

    #[inline]
    pub(super) fn state(&self, Address { store, at }: Address) -> &Value {
        &self.stores[store].state[at].0
    }

    #[inline]
    pub(super) fn set_state(&mut self, address: Address, value: Value) {
        let old = std::mem::replace(
            &mut self.stores[address.store].state[address.at],
            Datum(value),
        );
        if let Some(journal) = &mut self.journal {
            journal.push(Undo::State(address, old));
        }
    }

    #[inline]
    pub(super) fn table(&self, Address { store, at }: Address) -> &BTreeMap<Datum, Datum> {
        &self.stores[store].tables[at]
    }

    /// An absent entry reads as 0, so 0 removes one. So does null.
    pub(super) fn put(&mut self, address: Address, key: Datum, value: Value) {
        let value = Some(Datum(value)).filter(|it| !it.0.is_null() && it.0 != 0_i64.into());
        let old = self.replace(address, key.clone(), value);
        if let Some(journal) = &mut self.journal {
            journal.push(Undo::Entry(address, key, old));
        }
    }

    fn replace(&mut self, address: Address, key: Datum, value: Option<Datum>) -> Option<Datum> {
        let table = &mut self.stores[address.store].tables[address.at];
        match value {
            Some(value) => table.insert(key, value),
            None => table.remove(&key),
        }
    }

    pub(super) fn roll_back(&mut self) {
        for undo in self.journal.take().into_iter().flatten().rev() {
            match undo {
                Undo::State(address, old) => self.set_state(address, old.0),
                Undo::Entry(address, key, old) => drop(self.replace(address, key, old)),
            }
        }
    }
}
