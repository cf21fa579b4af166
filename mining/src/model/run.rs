//! One subscription's use of a task or a flow.

use harken_lang::{Path, Time, Value};
use serde::{Deserialize, Serialize};

use super::kind::Shape;
use super::parameter::spell;
use super::{
    Argument, Call, Fault, Instance, Job, Lane, Model, ModelType, Output, Settings, SetupError,
    Task,
};
use crate::RestoreError;

/// The most tasks in a flow, and the deepest that flows may name each other.
const STEPS: usize = 32;

/// Which tasks of a run took an event and want to see it leave. Keep it with the event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taken(u32);

impl Taken {
    /// Whether no task wants to see the event leave, so that it need not be kept.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

#[derive(Clone, Debug)]
struct Step {
    number: usize,
    task: Task,
    settings: Settings,
    /// Whether it is fed by another step, and not by the stream.
    piped: bool,
}

#[derive(Clone, Debug)]
enum Node {
    Step(u8),
    And(Box<Node>, Box<Node>),
    Then(Box<Node>, Box<Node>),
}

#[derive(Clone, Copy)]
enum Signal<'a> {
    Enter(&'a Value),
    Leave(&'a Value, Taken),
    Report,
    Resume(u8, &'a [u8]),
}

/// A checked task or flow with its parameters. It holds no state: that is in the [`Instance`].
#[derive(Clone, Debug)]
pub struct Run {
    steps: Vec<Step>,
    root: Node,
    needs: Vec<Path>,
    id: u64,
    cap: usize,
    deferring: bool,
}

impl Run {
    pub(super) fn compile(
        kind: &ModelType,
        settings: &Settings,
        name: &str,
        using: &[Argument],
    ) -> Result<Run, SetupError> {
        let mut compiler = Compiler {
            kind,
            settings,
            layers: vec![using],
            steps: Vec::new(),
        };
        let root = compiler.named(name, false, 0)?;
        let mut needs = Vec::new();
        for step in compiler.steps.iter().filter(|step| !step.piped) {
            for name in step.task.uses.iter().flatten() {
                for path in step.settings.paths(name) {
                    if !needs.contains(path) {
                        needs.push(path.clone());
                    }
                }
            }
        }
        Ok(Run {
            steps: compiler.steps,
            root,
            needs,
            id: 0,
            cap: 1_000_000,
            deferring: false,
        })
    }

    /// Checks that each task has the parameters that it uses, and has changed no fixed one.
    pub(super) fn check(&self, kind: &ModelType, instance: &Settings) -> Result<(), SetupError> {
        for Step { task, settings, .. } in &self.steps {
            for parameter in kind.parameters() {
                let name = parameter.name();
                let used = (task.uses.as_ref()).is_none_or(|it| it.iter().any(|used| used == name));
                let message = if used && !settings.has(name) {
                    format!(
                        "`{}.{}` needs the parameter `{name}`",
                        kind.name(),
                        task.name()
                    )
                } else if parameter.is_fixed() && settings.value(name) != instance.value(name) {
                    format!(
                        "`{name}` is fixed when the model is declared, so `using` cannot set it"
                    )
                } else {
                    continue;
                };
                return Err(SetupError::new(message).about(name));
            }
            (kind.rule)(settings)?;
        }
        Ok(())
    }

    /// Tells this run apart from others on the same instance. The number is saved with the state,
    /// so it must be the same after a restore.
    #[doc(hidden)]
    pub fn id(mut self, id: u64) -> Run {
        self.id = id;
        self
    }

    /// Sets the most entries that an instance may hold. The default is a million.
    #[doc(hidden)]
    pub fn cap(mut self, entries: usize) -> Run {
        self.cap = entries;
        self
    }

    /// Names the field that holds the time, which is no feature. The default is `time`.
    #[doc(hidden)]
    pub fn time_field(mut self, field: Option<&Path>) -> Run {
        for step in &mut self.steps {
            step.settings.time_field = field.map(spell);
        }
        self
    }

    /// Makes this a run inside `call`, with the same cap and time field.
    pub(crate) fn within(mut self, call: &Call<'_>) -> Run {
        for step in &mut self.steps {
            step.settings
                .time_field
                .clone_from(&call.settings.time_field);
        }
        self.cap(call.cap)
    }

    /// Leaves slow work to the caller, in [`Output::jobs`]. By default it is done in line.
    #[doc(hidden)]
    pub fn deferring(mut self, deferring: bool) -> Run {
        self.deferring = deferring;
        self
    }

    /// The fields that the parameters name, which the input must be able to have.
    #[doc(hidden)]
    pub fn needs(&self) -> &[Path] {
        &self.needs
    }

    /// Whether any task wants to see the window report.
    #[doc(hidden)]
    pub fn reports(&self) -> bool {
        self.steps.iter().any(|it| it.task.reports)
    }

    /// An event arrives.
    pub fn enter(&self, on: &mut Instance, event: &Value, time: Time, out: &mut Output) -> Taken {
        self.send(&self.root, on.model_mut(), Signal::Enter(event), time, out)
    }

    /// The oldest event in the window leaves it, with the time at which it entered.
    pub fn leave(
        &self,
        on: &mut Instance,
        event: &Value,
        time: Time,
        taken: Taken,
        out: &mut Output,
    ) {
        self.send(
            &self.root,
            on.model_mut(),
            Signal::Leave(event, taken),
            time,
            out,
        );
    }

    /// The window reports.
    pub fn report(&self, on: &mut Instance, time: Time, out: &mut Output) {
        self.send(&self.root, on.model_mut(), Signal::Report, time, out);
    }

    /// Takes in what [`Job::work`] returned. Outcomes must come in the order of their jobs.
    #[doc(hidden)]
    pub fn resume(&self, on: &mut Instance, outcome: &[u8], time: Time, out: &mut Output) {
        if let [step, outcome @ ..] = outcome {
            self.send(
                &self.root,
                on.model_mut(),
                Signal::Resume(*step, outcome),
                time,
                out,
            );
        }
    }

    /// Drops what the instance keeps for this run alone. What its tasks share stays.
    #[doc(hidden)]
    pub fn close(&self, on: &mut Instance) {
        for step in 0..self.steps.len() as u8 {
            on.model_mut().close(Lane { run: self.id, step });
        }
    }

    /// Reads what [`Job::save`] wrote.
    #[doc(hidden)]
    pub fn restore_job(&self, saved: &[u8]) -> Result<Job, RestoreError> {
        let job = saved.split_first().and_then(|(&step, input)| {
            let work = self.steps.get(usize::from(step))?.task.work?;
            let input = input.to_vec();
            Some(Job { step, work, input })
        });
        job.ok_or_else(|| RestoreError::new("a job belongs to no task of this run"))
    }

    fn send(
        &self,
        node: &Node,
        model: &mut dyn Model,
        signal: Signal<'_>,
        time: Time,
        out: &mut Output,
    ) -> Taken {
        match node {
            Node::Step(step) => self.call(*step, model, signal, time, out),
            Node::And(first, second) => {
                let taken = self.send(first, model, signal, time, out);
                Taken(taken.0 | self.send(second, model, signal, time, out).0)
            }
            Node::Then(first, next) => {
                let (before, jobs) = (out.results.len(), out.jobs.len());
                let taken = self.send(first, model, signal, time, out);
                let piped = out.results.split_off(before);
                let reports = match signal {
                    // A report that is put off ends when its outcome comes.
                    Signal::Report => out.jobs.len() == jobs,
                    Signal::Resume(step, _) => first.holds(step),
                    Signal::Enter(_) | Signal::Leave(..) => false,
                };
                let enter = |result| self.send(next, model, Signal::Enter(result), time, out);
                let entered: Vec<Taken> = piped.iter().map(enter).collect();
                if reports {
                    self.send(next, model, Signal::Report, time, out);
                    for (result, taken) in piped.iter().zip(entered) {
                        self.send(next, model, Signal::Leave(result, taken), time, out);
                    }
                } else if let Signal::Resume(..) = signal {
                    self.send(next, model, signal, time, out);
                }
                taken
            }
        }
    }

    fn call(
        &self,
        step: u8,
        model: &mut dyn Model,
        signal: Signal<'_>,
        time: Time,
        out: &mut Output,
    ) -> Taken {
        let Step {
            number,
            task,
            settings,
            ..
        } = &self.steps[usize::from(step)];
        let mut deferred = Vec::new();
        let mut call = Call {
            task: *number,
            lane: Lane { run: self.id, step },
            time,
            cap: self.cap,
            settings,
            results: &mut out.results,
            deferred: &mut deferred,
        };
        // A model that another has filled is no reason to stop one who only asks it.
        let most = self.cap.max(model.entries());
        let done = match signal {
            Signal::Enter(event @ Value::Object(_)) => model.enter(&mut call, event),
            Signal::Enter(other) => Err(Fault::Unfit(format!(
                "a task reads objects, and this is {}",
                other.kind()
            ))),
            Signal::Leave(event, taken) if taken.0 >> step & 1 == 1 => {
                model.leave(&mut call, event)
            }
            Signal::Report if task.reports => model.report(&mut call),
            Signal::Resume(owner, outcome) if owner == step => model.resume(&mut call, outcome),
            _ => return Taken(0),
        };
        let taken = Taken(u32::from(done.is_ok() && task.forgets) << step);
        match done {
            Err(fault) => out.faults.push(fault),
            Ok(()) if model.entries() > most => out.faults.push(Fault::Capped(format!(
                "the model holds more than {} entries of state",
                self.cap
            ))),
            Ok(()) => {}
        }
        for input in deferred {
            let work = task.work.expect("a task that defers declares its work");
            if self.deferring {
                out.jobs.push(Job { step, work, input });
            } else {
                self.call(step, model, Signal::Resume(step, &work(&input)), time, out);
            }
        }
        taken
    }
}

impl Node {
    fn holds(&self, step: u8) -> bool {
        match self {
            Node::Step(own) => *own == step,
            Node::And(a, b) | Node::Then(a, b) => a.holds(step) || b.holds(step),
        }
    }
}

struct Compiler<'a> {
    kind: &'a ModelType,
    settings: &'a Settings,
    /// The `using` clauses around the present place, outermost and strongest first.
    layers: Vec<&'a [Argument]>,
    steps: Vec<Step>,
}

impl<'a> Compiler<'a> {
    fn named(&mut self, name: &str, piped: bool, depth: usize) -> Result<Node, SetupError> {
        let kind = self.kind;
        if depth == STEPS || self.steps.len() == STEPS {
            return Err(SetupError::new(format!(
                "a flow of `{}` names itself, or has more than {STEPS} tasks",
                kind.name()
            )));
        }
        if let Some((_, flow)) = kind.flows.iter().find(|(flow, _)| flow == name) {
            return self.shape(&flow.0, piped, depth + 1);
        }
        let (number, task) = kind.find_task(name)?;
        let mut settings = self.settings.clone();
        for layer in self.layers.iter().rev() {
            settings.apply(kind.name(), kind.parameters(), layer)?;
        }
        self.steps.push(Step {
            number,
            task: task.clone(),
            settings,
            piped,
        });
        Ok(Node::Step(self.steps.len() as u8 - 1))
    }

    fn shape(&mut self, shape: &'a Shape, piped: bool, depth: usize) -> Result<Node, SetupError> {
        match shape {
            Shape::Named(name) => self.named(name, piped, depth),
            Shape::Using(inner, arguments) => {
                self.layers.push(arguments);
                let node = self.shape(inner, piped, depth);
                self.layers.pop();
                node
            }
            Shape::And(first, second) => Ok(Node::And(
                self.shape(first, piped, depth)?.into(),
                self.shape(second, piped, depth)?.into(),
            )),
            Shape::Then(first, next) => Ok(Node::Then(
                self.shape(first, piped, depth)?.into(),
                self.shape(next, true, depth)?.into(),
            )),
        }
    }
}
