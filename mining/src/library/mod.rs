//! The built-in types.

mod bursts;
mod change;
mod classify;
mod communities;
mod features;
mod itemsets;
mod kmeans;
mod lanes;

use harken_lang::{Object, Value};

use crate::state::Datum;
use crate::{ModelType, Parameter};

pub(crate) fn types() -> Vec<ModelType> {
    vec![
        classify::naive_bayes(),
        classify::hoeffding_tree(),
        classify::ensemble(),
        kmeans::kind(),
        itemsets::kind(),
        change::kind(),
        bursts::kind(),
        communities::kind(),
    ]
}

fn seed() -> Parameter {
    Parameter::whole("seed", 0..=u32::MAX).or(1_i64).fixed()
}

/// In order, and each once.
fn distinct(items: &[Value]) -> Vec<Datum> {
    let mut items: Vec<_> = items.iter().cloned().map(Datum).collect();
    items.sort_unstable();
    items.dedup();
    items
}

fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    extended(&Value::Null, fields)
}

/// The event plus `fields`.
fn extended<const N: usize>(event: &Value, fields: [(&str, Value); N]) -> Value {
    let own = match event {
        Value::Object(object) => Some(&**object),
        _ => None,
    };
    let room = own.map_or(0, Object::len) + N;
    let mut result = Object::with_capacity_and_hasher(room, Default::default());
    if let Some(own) = own {
        result.clone_from(own);
    }
    for (name, value) in fields {
        result.insert(name.into(), value);
    }
    result.into()
}
