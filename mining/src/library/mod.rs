//! The built-in types.

mod classify;
mod features;

use harken_lang::{Object, Value};

use crate::ModelType;

pub(crate) fn types() -> Vec<ModelType> {
    vec![classify::naive_bayes()]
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
