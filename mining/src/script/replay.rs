//! Runs tasks for the reference evaluator.

use std::collections::{BTreeMap, HashMap};

use harken_lang::reference::{Signal, TaskCall, Tasks};
use harken_lang::{Name, Path, Value};

use super::{Binding, Held};
use crate::{Fault, Instance, Output, Registry};

/// Makes the calls that the reference evaluator has worked out, one by one.
pub struct Replay {
    registry: Registry,
    time_field: Option<Path>,
}

impl Replay {
    /// Knows these native types. The field that holds the time is no feature.
    pub fn new(registry: Registry, time_field: Option<Path>) -> Replay {
        Replay {
            registry,
            time_field,
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Holder {
    Declared(Name, Name),
    Caller([usize; 2]),
}

impl Tasks for Replay {
    fn replay(&self, calls: &[TaskCall]) -> Vec<Vec<Value>> {
        // Nothing for a caller that has stopped.
        let mut bindings = BTreeMap::<[usize; 2], Option<Binding>>::new();
        let mut instances = HashMap::<(Holder, &[Value]), Instance>::new();
        let mut windows = HashMap::<([usize; 2], &[Value]), Held>::new();
        let mut answers = Vec::new();
        for call in calls {
            let (number, mut out) = (bindings.len() as u64, Output::default());
            let bound = bindings.entry(call.caller).or_insert_with(|| {
                let binding = Binding::new(&self.registry, &call.subscription).ok()??;
                Some(binding.with(|run| run.id(number).time_field(self.time_field.as_ref())))
            });
            if let Some(binding) = bound {
                let holder = match binding.model() {
                    Some(model) => Holder::Declared(model.owner().clone(), model.name().clone()),
                    None => Holder::Caller(call.caller),
                };
                let on = instances
                    .entry((holder, &call.key))
                    .or_insert_with(|| binding.blank());
                let held = windows.entry((call.caller, &call.key)).or_default();
                match &call.signal {
                    Signal::Enter(event) => binding.enter(on, held, event, call.time, &mut out),
                    Signal::Leave => binding.leave(on, held, &mut out),
                    Signal::Report => binding.report(on, held, call.time, &mut out),
                }
            }
            if out.faults.iter().any(|it| matches!(it, Fault::Capped(_))) {
                *bound = None;
                out.results.clear();
            }
            answers.push(out.results);
        }
        answers
    }
}
