//! The keys under which events and waiters find each other.
//!
//! A key is a hash, so whoever finds something under it tests the equalities too. A `by` key is
//! equal by JSON value; an equality holds for any common element, so a list has several keys.
//!
//! Keys are computed anew when a checkpoint is restored. Those that were read from a table cannot
//! be, since that may have changed. They are *pinned*: hashed alike in every process, and saved.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use harken_lang::Value;
use harken_lang::eval::Scope;
use harken_lang::ir::Expr;
use smallvec::{SmallVec, smallvec};

use crate::reader::Record;

/// Stands for all keys, where lists would combine into too many.
pub(super) const ANY_KEY: u64 = 0;
const MOST_COMBINATIONS: usize = 64;

/// Seeded anew for each process; no hash reaches the output.
static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);

pub(super) type Keys = SmallVec<[u64; 2]>;

/// The values of `by` keys, or of a subquery's equalities. Most have one.
pub(super) type Key = SmallVec<[Value; 1]>;

/// How one side computes its keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Filing {
    /// The `by` keys.
    pub whole: Vec<Expr>,
    /// Its side of each equality.
    pub elements: Vec<Expr>,
    /// Its side of one inequality, and whether the event's side must be the lower.
    pub level: Option<(Expr, bool)>,
    /// Whether either side reads a table.
    pub is_pinned: bool,
}

impl Filing {
    /// The filing of an event by its `by` keys alone.
    pub(super) fn by(keys: &[Expr]) -> Filing {
        Filing {
            whole: keys.to_vec(),
            is_pinned: keys.iter().any(Expr::reads_world),
            ..Filing::default()
        }
    }

    /// A store does not go by levels, and so serves all who agree on the keys.
    pub(super) fn keys_alone(&self) -> Filing {
        Filing {
            level: None,
            ..self.clone()
        }
    }

    /// An event can meet the inequality only if its level is at least the waiter's. Only a number
    /// has one.
    pub(super) fn level(&self, scope: &mut Scope<'_, Record>) -> Option<f64> {
        let (side, is_downward) = self.level.as_ref()?;
        let number = scope.get(side).as_number()?.to_f64();
        Some(if *is_downward { -number } else { number })
    }

    /// The keys and the level of one who waits. With no level, any event may do.
    pub(super) fn address(&self, scope: &mut Scope<'_, Record>) -> (Keys, f64) {
        let keys = self.keys(scope);
        (keys, self.level(scope).unwrap_or(f64::NEG_INFINITY))
    }

    /// Distinct, and none at all if nothing could be equal.
    pub(super) fn keys(&self, scope: &mut Scope<'_, Record>) -> Keys {
        let mut start = 1;
        for key in &self.whole {
            match scope.get(key) {
                Value::Null => return Keys::new(),
                value => start = self.mix(start, &value),
            }
        }
        let (mut keys, mut allowed): (Keys, _) = (smallvec![start], MOST_COMBINATIONS);
        for side in &self.elements {
            let value = scope.get(side);
            if value.is_scalar() {
                keys.iter_mut()
                    .for_each(|key| *key = self.mix(*key, &value));
                continue;
            }
            let elements = scalars(&value);
            allowed += elements.len();
            if keys.len() * elements.len() > allowed {
                return smallvec![ANY_KEY];
            }
            keys = keys
                .iter()
                .flat_map(|key| elements.iter().map(|element| self.mix(*key, element)))
                .collect();
        }
        keys
    }

    #[inline]
    fn mix(&self, key: u64, value: &Value) -> u64 {
        match self.is_pinned {
            true => lasting_hash(key, value) | 1,
            false => HASHER.hash_one((key, value)) | 1,
        }
    }
}

/// The distinct elements that can equal anything.
pub(super) fn scalars(value: &Value) -> Vec<&Value> {
    let (mut seen, mut found) = (foldhash::HashSet::default(), Vec::new());
    value.for_each(|element| {
        found.extend((element.is_scalar() && seen.insert(element)).then_some(element))
    });
    found
}

/// FNV-1a, from `start`. Checkpoints hold its values, so it must never change.
fn lasting_hash(start: u64, value: &Value) -> u64 {
    let fold = |start: u64, bytes: &[u8]| {
        let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        bytes.iter().chain(&[0xff]).fold(start, step)
    };
    match value {
        Value::Null => fold(start, &[0]),
        Value::Bool(truth) => fold(start, &[1, u8::from(*truth)]),
        Value::Number(number) => {
            let bits = number
                .whole()
                .map_or(number.to_f64().to_bits(), |it| it as u64);
            fold(start, &bits.to_le_bytes())
        }
        Value::Text(text) => fold(start, text.as_bytes()),
        Value::List(elements) => elements.iter().fold(fold(start, &[2]), lasting_hash),
        // Equal objects may list their keys in different orders.
        Value::Object(object) => object
            .iter()
            .map(|(key, value)| lasting_hash(fold(start, key.as_bytes()), value))
            .fold(start, u64::wrapping_add),
    }
}
