//! What takes a query's results, where they are not simply published.
#![allow(missing_docs)]

use super::{Key, Setting, WindowKind};
use crate::{Duration, Object, Path, Text, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    Run(Run),
    /// A table keeps each result, under the key that this path reads from it.
    View(Path),
    Trigger(Trigger),
}

/// Each result is an event for a task.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    /// A declared model, or a type.
    pub model: Text,
    pub task: Text,
    pub using: Vec<Setting>,
    /// Those of the window, then its own, under the names that results give them.
    pub keys: Vec<(Text, Key)>,
    /// The query itself then has none: it picks the task's input from each event.
    pub window: Option<WindowKind>,
}

impl Run {
    /// A task's result with its key: those fields first, unless it has one of that name.
    pub fn keyed(&self, key: &[Value], result: Value) -> Value {
        let Value::Object(fields) = &result else {
            return result;
        };
        let named = self
            .keys
            .iter()
            .map(|it| it.0.clone())
            .zip(key.iter().cloned());
        let mut keyed: Object = named.filter(|it| !fields.contains_key(&it.0)).collect();
        if keyed.is_empty() {
            return result;
        }
        keyed.extend(Object::clone(fields));
        keyed.into()
    }
}

/// Each result binds the parameters of another query.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Trigger {
    pub reaction: Reaction,
    /// That query, as written.
    pub text: Text,
    /// The parameters that a result binds, sorted.
    pub open: Vec<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reaction {
    /// Runs it on the events to come, for this long.
    Subscribe(Duration),
    /// Runs it on the events of this long ago and since.
    Query(Duration),
}
