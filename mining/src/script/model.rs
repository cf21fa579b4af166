//! A model type that is written in the language.
//!
//! The type's `state` and tables belong to the instance. Those inside a task belong to one window
//! of one subscription, and start afresh when that is empty.

use std::collections::BTreeMap;
use std::sync::Arc;

use harken_lang::ir::{self, Declared, Memory, Routine};
use harken_lang::{Declaration, Library, Object, Text, Value};
use serde::{Deserialize, Serialize};

use super::compile::{Code, Exec};
use super::frame::{Exit, Frame, Store};
use crate::{
    Call, Fault, Flow, Instance, Lane, Model, ModelType, Parameter, Registry, RestoreError,
    Settings, SetupError, Task, state,
};

/// `describe` lists no more of a table.
const ENTRIES_SHOWN: usize = 100;

/// What the instances of a type have in common.
struct Blueprint {
    name: Text,
    memory: Memory,
    /// Its `start` makes the shared store.
    setup: Code,
    duties: Vec<Duty>,
    /// The types that tasks are borrowed from.
    lenders: Vec<Text>,
}

enum Duty {
    Written {
        name: Text,
        code: Code,
        has_lanes: bool,
    },
    Borrowed {
        lender: usize,
        task: usize,
    },
}

/// `base` with the types in `library`, and those that they and its models are made of.
pub(super) fn registry(base: &Registry, library: &Library) -> Result<Registry, SetupError> {
    fn add(registry: &mut Registry, library: &Library) -> Result<(), SetupError> {
        library.declarations().try_for_each(|declaration| {
            add(registry, declaration.uses())?;
            add_type(registry, declaration)
        })
    }
    let mut registry = base.clone();
    add(&mut registry, library).map(|()| registry)
}

/// Adds a declared type, once all that it is made of is there.
pub(super) fn add_type(
    registry: &mut Registry,
    declaration: &Declaration,
) -> Result<(), SetupError> {
    match declaration.declared() {
        Declared::ModelType(written) => {
            registry.add(model_type(declaration.name().as_str(), written, registry)?)
        }
        _ => Ok(()),
    }
}

pub(super) fn has_lanes(routine: &Routine) -> bool {
    routine.initialize.is_some() || routine.memory.state.len() + routine.memory.tables.len() > 0
}

fn model_type(
    name: &str,
    written: &ir::ModelType,
    registry: &Registry,
) -> Result<ModelType, SetupError> {
    let read = |wanted: &dyn Fn(&Text) -> bool| {
        let all = written.parameters.iter().filter(|it| wanted(&it.0));
        all.map(|it| (it.0.clone(), it.1)).collect()
    };
    let setup = Routine {
        memory: written.memory.clone(),
        ..Routine::default()
    };
    let mut blueprint = Blueprint {
        name: name.into(),
        memory: written.memory.clone(),
        setup: Code::plain(&setup, read(&|_| true)),
        duties: Vec::new(),
        lenders: Vec::new(),
    };
    let (mut tasks, mut parameters) = (Vec::new(), Vec::<Parameter>::new());
    for (name, task) in &written.tasks {
        let (task, duty) = match task {
            ir::Task::Written(routine) => {
                let code = Code::of_task(
                    routine,
                    &written.memory,
                    read(&|it| routine.parameters.contains(it)),
                );
                let (name, has_lanes) = (name.clone(), has_lanes(routine));
                (
                    written_task(&name, routine),
                    Duty::Written {
                        name,
                        code,
                        has_lanes,
                    },
                )
            }
            ir::Task::Borrowed(lender, task) => {
                let kind = registry.find(lender).map_err(|it| it.about(lender))?;
                let (number, theirs) = kind.find_task(task).map_err(|it| it.about(task))?;
                let known = blueprint.lenders.iter().position(|it| it == lender);
                if known.is_none() {
                    blueprint.lenders.push(lender.clone());
                    let is_new =
                        |it: &&Parameter| parameters.iter().all(|old| old.name() != it.name());
                    let new: Vec<_> = kind.parameters().iter().filter(is_new).cloned().collect();
                    parameters.extend(new);
                }
                let lender = known.unwrap_or(blueprint.lenders.len() - 1);
                (
                    theirs.clone().renamed(name),
                    Duty::Borrowed {
                        lender,
                        task: number,
                    },
                )
            }
        };
        tasks.push(task);
        blueprint.duties.push(duty);
    }
    // A lender's parameter keeps its meaning, and may get another default.
    for (name, var, default) in &written.parameters {
        let lent = parameters.iter().position(|it| it.name() == name);
        let mut parameter = lent.map_or_else(|| Parameter::any(name), |at| parameters.remove(at));
        if let Some(default) = default {
            parameter = parameter.or(default.clone());
        }
        let shapes_state = written
            .memory
            .state
            .iter()
            .any(|it| it.2.free_vars().contains(var));
        parameters.push(if shapes_state {
            parameter.fixed()
        } else {
            parameter
        });
    }
    let blueprint = Arc::new(blueprint);
    let kind = ModelType::new(name, move |settings, registry| {
        Scripted::new(&blueprint, settings, registry)
    });
    let kind = parameters.into_iter().fold(kind, ModelType::parameter);
    let kind = tasks.into_iter().fold(kind, ModelType::task);
    Ok(written
        .flows
        .iter()
        .fold(kind, |kind, (name, steps, using)| {
            kind.flow(name, flow(steps).using(using.clone()))
        }))
}

fn written_task(name: &str, routine: &Routine) -> Task {
    let parameters: Vec<_> = routine.parameters.iter().map(Text::as_str).collect();
    let mut task = Task::new(name).using(&parameters);
    if routine.expire.is_some() || has_lanes(routine) {
        task = task.forgetting();
    }
    if routine.terminate.is_some() {
        task = task.reporting();
    }
    task
}

fn flow(written: &ir::Flow) -> Flow {
    let (steps, join): (_, fn(Flow, Flow) -> Flow) = match written {
        ir::Flow::Named(name) => return Flow::task(name),
        ir::Flow::And(steps) => (steps, Flow::and),
        ir::Flow::Then(steps) => (steps, Flow::then),
    };
    steps
        .iter()
        .map(flow)
        .reduce(join)
        .expect("a flow has a step")
}

#[derive(Clone)]
struct Scripted {
    blueprint: Arc<Blueprint>,
    own: Own,
    lenders: Vec<Instance>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Own {
    shared: Store,
    /// By lane and task: its store, and how many events its window holds.
    lanes: BTreeMap<(Lane, usize), (Store, u64)>,
}

/// Runs a block, and gives what it emitted or returned.
fn run(
    (name, code): (&str, &Code),
    block: &Exec,
    stores: [&mut Store; 2],
    event: Option<&Value>,
    settings: &Settings,
) -> Result<Vec<Value>, Fault> {
    let mut frame = Frame::new(code.locals, stores, code.can_skip);
    let given = event
        .into_iter()
        .chain(code.parameters.iter().map(|it| settings.value(it)));
    frame
        .locals
        .iter_mut()
        .zip(given)
        .for_each(|(local, value)| local.clone_from(value));
    match frame.run(block) {
        Ok(()) => {}
        Err(Exit::Return(value)) => frame.emitted.push(value),
        Err(Exit::Runaway) => return Err(Fault::Capped(format!("`{name}` {}", frame.excess()))),
        Err(Exit::Skip(reason)) => {
            frame.roll_back();
            let reason = reason
                .to_text()
                .map_or_else(|| reason.to_string(), Into::into);
            return Err(Fault::Unfit(format!("{reason:.200}")));
        }
    }
    let result = |value| match value {
        Value::Null => None,
        Value::Object(_) => Some(value),
        _ => Some(Object::from_iter([("value".into(), value)]).into()),
    };
    Ok(frame.emitted.into_iter().filter_map(result).collect())
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Enter,
    Leave,
    Report,
}

impl Scripted {
    fn new(
        blueprint: &Arc<Blueprint>,
        settings: &Settings,
        registry: &Registry,
    ) -> Result<Scripted, SetupError> {
        let lender = |name: &Text| {
            let theirs = registry
                .find(name)?
                .parameters()
                .iter()
                .map(Parameter::name);
            let given = theirs.map(|it| (it.into(), settings.value(it).clone()));
            registry.instance(
                name,
                &given.filter(|it| !it.1.is_null()).collect::<Vec<_>>(),
            )
        };
        let (setup, mut shared) = (&blueprint.setup, blueprint.setup.blank.clone());
        run(
            (&blueprint.name, setup),
            &setup.start,
            [&mut Store::default(), &mut shared],
            None,
            settings,
        )
        .map_err(|fault| SetupError::new(fault.to_string()))?;
        Ok(Scripted {
            blueprint: blueprint.clone(),
            own: Own {
                shared,
                lanes: BTreeMap::new(),
            },
            lenders: blueprint
                .lenders
                .iter()
                .map(lender)
                .collect::<Result<_, _>>()?,
        })
    }

    fn perform(&mut self, call: &mut Call<'_>, phase: Phase, event: &Value) -> Result<(), Fault> {
        let (lane, settings) = ((call.lane(), call.task()), call.settings());
        let (routine, has_lanes) = match &self.blueprint.duties[call.task()] {
            Duty::Written {
                name,
                code,
                has_lanes,
            } => ((name.as_str(), code), *has_lanes),
            Duty::Borrowed { lender, task } => {
                let (model, mut call) = (
                    self.lenders[*lender].model_mut(),
                    call.forward(*task, settings),
                );
                return match phase {
                    Phase::Enter => model.enter(&mut call, event),
                    Phase::Leave => model.leave(&mut call, event),
                    Phase::Report => model.report(&mut call),
                };
            }
        };
        let (code, Own { shared, lanes }) = (routine.1, &mut self.own);
        let (mut store, mut held) = lanes.remove(&lane).unwrap_or_default();
        if has_lanes && held == 0 {
            store = code.blank.clone();
            run(
                routine,
                &code.start,
                [shared, &mut store],
                Some(event),
                settings,
            )?;
        }
        let block = match phase {
            Phase::Enter => Some(code.entering(held == 0)),
            Phase::Leave => code.expire.as_ref(),
            Phase::Report => code.terminate.as_ref(),
        };
        let outcome = block.map(|it| run(routine, it, [shared, &mut store], Some(event), settings));
        let outcome = outcome.transpose();
        match phase {
            Phase::Enter => held += u64::from(outcome.is_ok()),
            Phase::Leave => held = held.saturating_sub(1),
            Phase::Report => {}
        }
        if has_lanes && held > 0 {
            lanes.insert(lane, (store, held));
        }
        outcome?.into_iter().flatten().for_each(|it| call.emit(it));
        Ok(())
    }
}

impl Model for Scripted {
    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        self.perform(call, Phase::Enter, event)
    }

    fn leave(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        self.perform(call, Phase::Leave, event)
    }

    fn report(&mut self, call: &mut Call<'_>) -> Result<(), Fault> {
        self.perform(call, Phase::Report, &Value::Null)
    }

    fn resume(&mut self, call: &mut Call<'_>, outcome: &[u8]) -> Result<(), Fault> {
        let Duty::Borrowed { lender, task } = self.blueprint.duties[call.task()] else {
            return Ok(());
        };
        let settings = call.settings();
        self.lenders[lender]
            .model_mut()
            .resume(&mut call.forward(task, settings), outcome)
    }

    fn close(&mut self, lane: Lane) {
        self.own.lanes.retain(|(of, _), _| *of != lane);
        self.lenders
            .iter_mut()
            .for_each(|it| it.model_mut().close(lane));
    }

    fn entries(&self) -> usize {
        let of_lanes = self.own.lanes.values().map(|it| it.0.entries());
        let of_lenders = self.lenders.iter().map(Instance::entries);
        self.own.shared.entries() + of_lanes.chain(of_lenders).sum::<usize>()
    }

    fn describe(&self) -> Value {
        let (memory, shared) = (&self.blueprint.memory, &self.own.shared);
        let state = memory
            .state
            .iter()
            .zip(&shared.state)
            .map(|(it, value)| (it.0.clone(), value.0.clone()));
        let tables = memory
            .tables
            .iter()
            .zip(&shared.tables)
            .map(|(name, table)| {
                let first = table.iter().take(ENTRIES_SHOWN);
                let first =
                    first.map(|(key, value)| Value::from_iter([key.0.clone(), value.0.clone()]));
                let fields = [
                    ("entries".into(), table.len().into()),
                    ("first".into(), first.collect()),
                ];
                (name.clone(), Object::from_iter(fields).into())
            });
        let lenders = self
            .lenders
            .iter()
            .map(|it| (it.kind().name().into(), it.describe()));
        state
            .chain(tables)
            .chain(lenders)
            .collect::<Object>()
            .into()
    }

    fn save(&self) -> Vec<u8> {
        state::encode(&(
            &self.own,
            self.lenders.iter().map(Instance::save).collect::<Vec<_>>(),
        ))
    }

    fn restore(&mut self, _: u32, saved: &[u8]) -> Result<(), RestoreError> {
        let (own, lenders): (Own, Vec<Vec<u8>>) = state::decode(saved)?;
        let fits = |((_, task), (store, _)): (&(Lane, usize), &(Store, u64))| matches!(self.blueprint.duties.get(*task), Some(Duty::Written { code, .. }) if code.blank.has_shape_of(store));
        if !own.shared.has_shape_of(&self.own.shared)
            || !own.lanes.iter().all(fits)
            || lenders.len() != self.lenders.len()
        {
            return Err(RestoreError::new(format!(
                "it is not one of `{}`",
                self.blueprint.name
            )));
        }
        self.own = own;
        self.lenders
            .iter_mut()
            .zip(&lenders)
            .try_for_each(|(it, saved)| it.restore(saved))
    }
}
