//! The keys under which events and waiters find each other.
//!
//! A key is a hash, so whoever finds something under it tests the equalities too. A `by` key is
//! equal by JSON value; an equality holds for any common element, so a list has several keys.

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

/// How one side computes its keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Filing {
    /// The `by` keys.
    pub whole: Vec<Expr>,
    /// Its side of each equality.
    pub elements: Vec<Expr>,
    /// Its side of one inequality, and whether the event's side must be the lower.
    pub level: Option<(Expr, bool)>,
}

impl Filing {
    /// The filing of an event by its `by` keys alone.
    pub(super) fn by(keys: &[Expr]) -> Filing {
        Filing {
            whole: keys.to_vec(),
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

    /// Distinct, and none at all if nothing could be equal.
    pub(super) fn keys(&self, scope: &mut Scope<'_, Record>) -> Keys {
        let mut start = 1;
        for key in &self.whole {
            match scope.get(key) {
                Value::Null => return Keys::new(),
                value => start = mix(start, &value),
            }
        }
        let (mut keys, mut allowed): (Keys, _) = (smallvec![start], MOST_COMBINATIONS);
        for side in &self.elements {
            let value = scope.get(side);
            if value.is_scalar() {
                keys.iter_mut().for_each(|key| *key = mix(*key, &value));
                continue;
            }
            let elements = scalars(&value);
            allowed += elements.len();
            if keys.len() * elements.len() > allowed {
                return smallvec![ANY_KEY];
            }
            keys = keys
                .iter()
                .flat_map(|key| elements.iter().map(|element| mix(*key, element)))
                .collect();
        }
        keys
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

#[inline]
fn mix(key: u64, value: &Value) -> u64 {
    HASHER.hash_one((key, value)) | 1
}
