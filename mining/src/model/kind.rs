//! What a type declares: its name, parameters, tasks and flows.

use std::fmt;
use std::sync::Arc;

use harken_lang::Text;

use super::{Argument, Model, Parameter, Registry, Settings, SetupError, Work};

/// One thing that a model can do with a stream.
#[derive(Clone, Debug)]
pub struct Task {
    name: Text,
    pub(super) uses: Option<Vec<Text>>,
    pub(super) forgets: bool,
    pub(super) reports: bool,
    pub(super) work: Option<Work>,
}

impl Task {
    /// A task that sees events enter, and uses every parameter.
    pub fn new(name: &str) -> Task {
        Task {
            name: name.into(),
            uses: None,
            forgets: false,
            reports: false,
            work: None,
        }
    }

    /// Says that it uses only these parameters, so that a run need not give the others. A `select`
    /// before the task must keep the fields that they name.
    pub fn using(mut self, parameters: &[&str]) -> Task {
        self.uses = Some(parameters.iter().map(Text::new).collect());
        self
    }

    /// Asks for [`Model::leave`].
    pub fn forgetting(mut self) -> Task {
        self.forgets = true;
        self
    }

    /// Asks for [`Model::report`].
    pub fn reporting(mut self) -> Task {
        self.reports = true;
        self
    }

    /// Says what does the work that it [defers](super::Call::defer).
    pub fn working(mut self, work: Work) -> Task {
        self.work = Some(work);
        self
    }

    /// The same task under another name, for a type that borrows it.
    pub(crate) fn renamed(mut self, name: &str) -> Task {
        self.name = name.into();
        self
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// Tasks, put together.
#[derive(Clone, Debug)]
pub struct Flow(pub(super) Shape);

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Named(Text),
    Using(Box<Shape>, Vec<Argument>),
    And(Box<Shape>, Box<Shape>),
    Then(Box<Shape>, Box<Shape>),
}

impl Flow {
    /// A task, or another flow, of the same type.
    pub fn task(name: &str) -> Flow {
        Flow(Shape::Named(name.into()))
    }

    /// Each event goes to this, and then to `other`.
    pub fn and(self, other: Flow) -> Flow {
        Flow(Shape::And(self.0.into(), other.0.into()))
    }

    /// What this emits enters `next`. What it emits in one report is a window of its own there:
    /// the results enter, `next` reports, and they leave.
    pub fn then(self, next: Flow) -> Flow {
        Flow(Shape::Then(self.0.into(), next.0.into()))
    }

    /// Sets parameters for these tasks. They override the instance's, and a run's override them.
    pub fn using(self, arguments: Vec<Argument>) -> Flow {
        Flow(Shape::Using(self.0.into(), arguments))
    }
}

type Make = dyn Fn(&Settings, &Registry) -> Result<Arc<dyn Model>, SetupError> + Send + Sync;

/// A named algorithm, native or written in the language.
#[derive(Clone)]
pub struct ModelType {
    name: Text,
    pub(super) version: u32,
    parameters: Vec<Parameter>,
    tasks: Vec<Task>,
    pub(super) flows: Vec<(Text, Flow)>,
    pub(super) make: Arc<Make>,
    pub(super) rule: fn(&Settings) -> Result<(), SetupError>,
}

impl ModelType {
    /// A type whose instances `make` builds. It gets the instance's parameters, of which only
    /// those that are [fixed](Parameter::fixed) are sure to be there and to stay.
    pub fn new<M: Model>(
        name: &str,
        make: impl Fn(&Settings, &Registry) -> Result<M, SetupError> + Send + Sync + 'static,
    ) -> ModelType {
        ModelType {
            name: name.into(),
            version: 1,
            parameters: Vec::new(),
            tasks: Vec::new(),
            flows: Vec::new(),
            rule: |_| Ok(()),
            make: Arc::new(move |settings, registry| Ok(Arc::new(make(settings, registry)?))),
        }
    }

    /// Numbers the layout of its saved state. The first is 1.
    pub fn version(mut self, version: u32) -> ModelType {
        self.version = version;
        self
    }

    /// Adds a parameter.
    pub fn parameter(mut self, parameter: Parameter) -> ModelType {
        self.parameters.push(parameter);
        self
    }

    /// Checks how the parameters go together, for each task of a run.
    pub fn checking(mut self, rule: fn(&Settings) -> Result<(), SetupError>) -> ModelType {
        self.rule = rule;
        self
    }

    /// Adds a task. [`Call::task`](super::Call::task) counts them in this order.
    pub fn task(mut self, task: Task) -> ModelType {
        self.tasks.push(task);
        self
    }

    /// Adds a flow.
    pub fn flow(mut self, name: &str, flow: Flow) -> ModelType {
        self.flows.push((name.into(), flow));
        self
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its parameters.
    pub(crate) fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The names of its tasks, then of its flows.
    pub(crate) fn runnable(&self) -> impl Iterator<Item = &str> + Clone {
        let flows = self.flows.iter().map(|(name, _)| name.as_str());
        self.tasks.iter().map(Task::name).chain(flows)
    }

    /// The task of this name, with its number.
    pub(crate) fn find_task(&self, name: &str) -> Result<(usize, &Task), SetupError> {
        let found = self
            .tasks
            .iter()
            .enumerate()
            .find(|(_, it)| it.name == name);
        let lead = || format!("`{}` has no task", self.name);
        found.ok_or_else(|| SetupError::unknown(&lead(), name, self.runnable()).of_model())
    }

    /// Its defaults, overridden by `arguments`, which are checked.
    pub(crate) fn settings(&self, arguments: &[Argument]) -> Result<Settings, SetupError> {
        let mut settings = Settings::defaults(&self.parameters)?;
        settings.apply(&self.name, &self.parameters, arguments)?;
        Ok(settings)
    }

    /// Finds what is wrong with the declaration itself.
    pub(super) fn check(&self) -> Result<(), SetupError> {
        let parameters = self.parameters.iter().map(Parameter::name);
        for mut names in [parameters.collect::<Vec<_>>(), self.runnable().collect()] {
            names.sort_unstable();
            if let Some([twice, _]) = names.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(SetupError::new(format!(
                    "`{}` declares `{twice}` twice",
                    self.name
                )));
            }
        }
        let settings = self.settings(&[])?;
        for (name, _) in &self.flows {
            super::Run::compile(self, &settings, name, &[])?;
        }
        Ok(())
    }
}

impl fmt::Debug for ModelType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "ModelType({})", self.name)
    }
}
