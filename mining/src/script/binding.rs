//! Checks declarations and subscriptions against the types that they name, and feeds a task.

use std::collections::VecDeque;

use harken_lang::ir::{self, Declared, Expr, Function, Query, Routine};
use harken_lang::{
    Code, Declaration, DeclarationKind, Diagnostic, Path, Subscription, Time, Value, nearest,
};
use serde::{Deserialize, Serialize};

use super::model::{add_type, has_lanes, registry};
use crate::state::Datum;
use crate::{Instance, Output, Registry, Run, SetupError, Taken};

/// A setup error's code, its message, and its advice.
fn worded(error: &SetupError) -> (Code, String, String) {
    const USUAL_HELP: &str =
        "parameters stand after the type, `model m = t(name = value);`, or after `using`";
    let code = match error.is_unknown_model {
        true => Code::UnknownModel,
        false => Code::BadParameter,
    };
    let help = error.help.as_deref().unwrap_or(USUAL_HELP);
    (code, error.message.clone(), help.into())
}

fn refusal(declaration: &Declaration, error: &SetupError, blamed: &str) -> Diagnostic {
    let (code, message, help) = worded(error);
    let place = declaration.place_of(&[error.parameter().unwrap_or(blamed), blamed]);
    declaration.refusal(code, place, message, help)
}

/// Finds what is wrong with a declaration, given the native types in `base`.
pub fn check(base: &Registry, declaration: &Declaration) -> Result<(), Diagnostic> {
    let name = declaration.name().as_str();
    if declaration.kind() != DeclarationKind::Aggregate && base.find(name).is_ok() {
        let message = format!("`{name}` is a built-in model type");
        let help = "choose another name".into();
        return Err(declaration.refusal(Code::NameTaken, declaration.place_of(&[]), message, help));
    }
    match declaration.kind() {
        DeclarationKind::Model => instance(base, declaration).map(drop),
        _ => registry(base, declaration.uses())
            .and_then(|mut registry| add_type(&mut registry, declaration))
            .map_err(|error| refusal(declaration, &error, "")),
    }
}

/// A new instance of a declared model.
pub fn instance(base: &Registry, model: &Declaration) -> Result<Instance, Diagnostic> {
    let Declared::Model(kind, arguments) = model.declared() else {
        let error = SetupError::new(format!("there is no model `{}`", model.name()));
        return Err(refusal(model, &error.of_model(), ""));
    };
    let made = registry(base, model.uses()).and_then(|it| it.instance(kind, arguments));
    made.map_err(|error| refusal(model, &error, kind))
}

/// The `run` of one subscription, checked against its model.
#[derive(Clone, Debug)]
pub struct Binding {
    run: Run,
    blank: Instance,
    model: Option<Declaration>,
    has_window: bool,
    /// Whether its tasks keep only state of their own, and one has no `expire`.
    recomputes: bool,
}

/// The events that are in one key's window, as far as its task will need them again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Held {
    events: VecDeque<(i64, Taken, Option<Datum>)>,
    is_stale: bool,
}

impl Held {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// When the oldest entered.
    pub fn oldest(&self) -> Option<Time> {
        self.events.front().map(|it| Time::from_nanos(it.0))
    }
}

impl Binding {
    /// Checks the model, the task, the parameters and the fields. Nothing if it runs no task. For a
    /// trigger, this is about its query, with what is known before a result binds the rest.
    pub fn new(
        base: &Registry,
        subscription: &Subscription,
    ) -> Result<Option<Binding>, Diagnostic> {
        let (query, is_open) = subscription
            .template()
            .unwrap_or((&subscription.plan().query, false));
        let Some(written) = query.run() else {
            return Ok(None);
        };
        let refuse = |error: SetupError, blamed: &str| {
            let (code, message, help) = worded(&error);
            let place = subscription.place_of(&[error.parameter().unwrap_or(blamed), blamed]);
            subscription.refusal(code, place, message, help)
        };
        let declared = subscription.uses().get(&written.model);
        let model = declared.filter(|it| it.kind() == DeclarationKind::Model);
        let types = registry(base, subscription.uses()).map_err(|it| refuse(it, &written.model))?;
        let blank = match model {
            Some(model) => instance(base, model)?,
            None => {
                let kind = types.find(&written.model).map_err(|error| {
                    let help = worded(&error).2;
                    let message = format!("there is no model or model type `{}`", written.model);
                    let help =
                        format!("declare a model before it is used; for a built-in type, {help}");
                    subscription.refusal(
                        Code::UnknownModel,
                        subscription.place_of(&[&written.model]),
                        message,
                        help,
                    )
                })?;
                if is_open && kind.runnable().any(|it| it == written.task) {
                    return Ok(None);
                }
                types
                    .instance(&written.model, &written.using)
                    .map_err(|it| refuse(it, &written.model))?
            }
        };
        let run = match blank.run(&written.task, &written.using) {
            Err(error) if is_open && error.parameter().is_some() => return Ok(None),
            run => run.map_err(|it| refuse(it, &written.task))?,
        };
        let kind = match declared.map(Declaration::declared) {
            Some(Declared::Model(kind, _)) => model.and_then(|it| it.uses().get(kind)),
            _ => declared,
        };
        let steps = steps(kind, &written.task);
        let setting = |name: &str| match written.using.iter().find(|it| it.0 == name) {
            Some((_, value)) => value,
            None => blank.settings().value(name),
        };
        let mut needs = run.needs().to_vec();
        for step in steps.iter().flatten().filter(|it| !it.is_piped) {
            step.needs(&setting, &mut needs);
        }
        check_columns(subscription, query, &needs)?;
        let routines = || steps.iter().map(|step| step.as_ref().map(|it| it.routine));
        Ok(Some(Binding {
            run,
            blank,
            model: model.cloned(),
            has_window: written.window.is_some(),
            recomputes: routines().all(|it| it.is_some_and(|it| !it.changes_model))
                && routines()
                    .flatten()
                    .any(|it| it.expire.is_none() && has_lanes(it)),
        }))
    }

    /// Sets the run's number, its cap and so on.
    pub fn with(self, set: impl FnOnce(Run) -> Run) -> Binding {
        Binding {
            run: set(self.run),
            ..self
        }
    }

    /// The task or flow.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// The declared model, which others may use too. Without one, the instance is private.
    pub fn model(&self) -> Option<&Declaration> {
        self.model.as_ref()
    }

    /// An instance that has seen nothing, for one more key.
    pub fn blank(&self) -> Instance {
        self.blank.clone()
    }

    /// An event enters a key's window.
    pub fn enter(
        &self,
        on: &mut Instance,
        held: &mut Held,
        event: &Value,
        time: Time,
        out: &mut Output,
    ) {
        self.refresh(on, held, out);
        let taken = self.run.enter(on, event, time, out);
        if self.has_window {
            let kept = (self.recomputes || !taken.is_empty()).then(|| Datum(event.clone()));
            held.events.push_back((time.nanos(), taken, kept));
        }
    }

    /// The oldest event leaves it.
    pub fn leave(&self, on: &mut Instance, held: &mut Held, out: &mut Output) {
        match held.events.pop_front() {
            Some(_) if self.recomputes => held.is_stale = true,
            Some((time, taken, Some(event))) => {
                self.run
                    .leave(on, &event.0, Time::from_nanos(time), taken, out)
            }
            _ => {}
        }
        if held.is_empty() {
            self.refresh(on, held, out);
        }
    }

    /// It reports.
    pub fn report(&self, on: &mut Instance, held: &mut Held, time: Time, out: &mut Output) {
        self.refresh(on, held, out);
        self.run.report(on, time, out);
    }

    /// Builds the tasks' own state again from the events that are left, and keeps quiet meanwhile.
    fn refresh(&self, on: &mut Instance, held: &mut Held, out: &mut Output) {
        if !std::mem::take(&mut held.is_stale) {
            return;
        }
        self.run.close(on);
        let mut again = Output::default();
        for (time, _, event) in &held.events {
            if let Some(Datum(event)) = event {
                self.run
                    .enter(on, event, Time::from_nanos(*time), &mut again);
            }
            again.results.clear();
            if let Some(capped) = again
                .faults
                .drain(..)
                .find(|it| matches!(it, crate::Fault::Capped(_)))
            {
                return out.faults.push(capped);
            }
        }
    }
}

/// A task of a run that is written in the language.
struct Written<'a> {
    kind: &'a ir::ModelType,
    routine: &'a Routine,
    is_piped: bool,
}

/// The tasks that `name` comes to, with nothing for a native one. The flow has been checked.
fn steps<'a>(kind: Option<&'a Declaration>, name: &str) -> Vec<Option<Written<'a>>> {
    fn walk<'a>(
        kind: &'a ir::ModelType,
        flow: &ir::Flow,
        is_piped: bool,
        found: &mut Vec<Option<Written<'a>>>,
    ) {
        match flow {
            ir::Flow::And(all) => all.iter().for_each(|it| walk(kind, it, is_piped, found)),
            ir::Flow::Then(all) => (0..)
                .zip(all)
                .for_each(|(at, it)| walk(kind, it, is_piped || at > 0, found)),
            ir::Flow::Named(name) => match kind.flows.iter().find(|it| it.0 == *name) {
                Some((_, flow, _)) => walk(kind, flow, is_piped, found),
                None => found.push(kind.tasks.iter().find_map(|(its_name, task)| match task {
                    ir::Task::Written(routine) if its_name == name => Some(Written {
                        kind,
                        routine,
                        is_piped,
                    }),
                    _ => None,
                })),
            },
        }
    }
    let mut found = Vec::new();
    match kind.map(Declaration::declared) {
        Some(Declared::ModelType(kind)) => {
            walk(kind, &ir::Flow::Named(name.into()), false, &mut found)
        }
        _ => found.push(None),
    }
    found
}

impl Written<'_> {
    /// Adds what it reads as `event.field` or `get(event, parameter)`.
    fn needs<'v>(&self, setting: &dyn Fn(&str) -> &'v Value, needs: &mut Vec<Path>) {
        let event = self.routine.inputs[0];
        let mut visit = |expr: &Expr| match expr {
            Expr::Var(var, path) if *var == event && path.last_key().is_some() => {
                needs.push(path.clone())
            }
            Expr::Call(Function::Get, arguments) => {
                if let [Expr::Var(of, whole), Expr::Var(name, _)] = &arguments[..]
                    && (*of, whole.segments()) == (event, &[][..])
                    && let Some(parameter) = self.kind.parameters.iter().find(|it| it.1 == *name)
                {
                    needs.extend(
                        setting(&parameter.0)
                            .as_str()
                            .and_then(|it| it.parse::<Path>().ok()),
                    );
                }
            }
            _ => {}
        };
        let mut ahead: Vec<_> = self
            .routine
            .initialize
            .iter()
            .flatten()
            .chain(&self.routine.iterate)
            .collect();
        while let Some(action) = ahead.pop() {
            action.expressions(|expr| expr.walk(&mut visit));
            ahead.extend(action.blocks().into_iter().flatten());
        }
    }
}

/// Refuses a `select` that leaves out a field which the task reads.
fn check_columns(
    subscription: &Subscription,
    query: &Query,
    needs: &[Path],
) -> Result<(), Diagnostic> {
    let (Some(select), Some(run)) = (
        query.select.as_ref().filter(|it| it.star.is_none()),
        query.run(),
    ) else {
        return Ok(());
    };
    let columns = || select.columns.iter().map(|it| it.0.as_str());
    let is_missing = |path: &&Path| !path.first_keys().any(|key| columns().any(|it| it == key));
    let Some(missing) = needs.iter().find(is_missing) else {
        return Ok(());
    };
    let help = match nearest(&missing.to_string(), columns()) {
        Some(other) => format!("did you mean `{other}`?"),
        None => format!("`select` picks the task's input, so add `{missing}` to it"),
    };
    let message = format!(
        "`{}.{}` reads `{missing}`, which is no column",
        run.model, run.task
    );
    Err(subscription.refusal(
        Code::BadParameter,
        subscription.place_of(&[&run.task]),
        message,
        help,
    ))
}
