//! Finds types by name, and makes their instances.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use harken_lang::{Text, Value};

use super::{Argument, Model, ModelType, Run, Settings, SetupError};
use crate::RestoreError;

/// The types that can be named.
#[derive(Clone, Debug)]
pub struct Registry {
    types: BTreeMap<Text, Arc<ModelType>>,
}

impl Default for Registry {
    fn default() -> Registry {
        Registry::new()
    }
}

impl Registry {
    /// A registry of the built-in types.
    pub fn new() -> Registry {
        let entry = |kind: ModelType| (kind.name().into(), Arc::new(kind));
        Registry {
            types: crate::library::types().into_iter().map(entry).collect(),
        }
    }

    /// Checks a type and adds it, in place of any of its name that is not built in.
    pub fn add(&mut self, kind: ModelType) -> Result<(), SetupError> {
        let name = kind.name();
        if Registry::is_built_in(name) {
            return Err(SetupError::new(format!(
                "`{name}` is a built-in model type"
            )));
        }
        kind.check()?;
        self.types.insert(name.into(), Arc::new(kind));
        Ok(())
    }

    /// Removes a type that is not built in. Its instances live on.
    pub(crate) fn remove(&mut self, name: &str) -> bool {
        !Registry::is_built_in(name) && self.types.remove(name).is_some()
    }

    /// Whether a built-in type has this name.
    pub(crate) fn is_built_in(name: &str) -> bool {
        crate::library::types().iter().any(|it| it.name() == name)
    }

    /// The type of this name.
    pub(crate) fn find(&self, name: &str) -> Result<&Arc<ModelType>, SetupError> {
        let known = self.types.keys().map(Text::as_str);
        let unknown = || SetupError::unknown("there is no model type", name, known).of_model();
        self.types.get(name).ok_or_else(unknown)
    }

    /// A new instance of the type `name`. For a private one, pass the run's `using` here.
    pub fn instance(&self, name: &str, arguments: &[Argument]) -> Result<Instance, SetupError> {
        self.instance_of(self.find(name)?, arguments)
    }

    pub(crate) fn instance_of(
        &self,
        kind: &Arc<ModelType>,
        arguments: &[Argument],
    ) -> Result<Instance, SetupError> {
        let name = kind.name();
        let settings = kind.settings(arguments)?;
        let mut fixed = kind.parameters().iter().filter(|it| it.is_fixed());
        if let Some(missing) = fixed.find(|it| !settings.has(it.name())) {
            let message = format!("`{name}` needs the parameter `{}`", missing.name());
            return Err(SetupError::new(message).about(missing.name()));
        }
        Ok(Instance {
            model: (kind.make)(&settings, self)?,
            kind: kind.clone(),
            settings: Arc::new(settings),
        })
    }
}

/// A model with its type and parameters.
///
/// A clone takes constant time and is independent: the state is copied when either next changes.
/// So a clone is a snapshot, and a clone of a new instance is the model for one more key.
#[derive(Clone)]
pub struct Instance {
    kind: Arc<ModelType>,
    settings: Arc<Settings>,
    model: Arc<dyn Model>,
}

impl Instance {
    /// Its type.
    pub fn kind(&self) -> &Arc<ModelType> {
        &self.kind
    }

    /// Its parameters.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Checks and prepares a run of a task or a flow, on this instance or on any clone of it.
    pub fn run(&self, name: &str, using: &[Argument]) -> Result<Run, SetupError> {
        let run = Run::compile(&self.kind, &self.settings, name, using)?;
        run.check(&self.kind, &self.settings)?;
        Ok(run)
    }

    /// The state, to [forward](super::Call::forward) a call to.
    #[inline]
    pub(crate) fn model_mut(&mut self) -> &mut dyn Model {
        if Arc::strong_count(&self.model) > 1 {
            self.model = self.model.duplicate();
        }
        Arc::get_mut(&mut self.model).expect("no other owner is left, and none is weak")
    }

    /// How many entries of state it holds.
    pub fn entries(&self) -> usize {
        self.model.entries()
    }

    /// The present state, for people to read.
    pub fn describe(&self) -> Value {
        self.model.describe()
    }

    /// The state as bytes, with the version of their layout. The parameters are not among them.
    pub fn save(&self) -> Vec<u8> {
        [&self.kind.version.to_le_bytes()[..], &self.model.save()].concat()
    }

    /// Takes back what an instance with the same type and parameters saved. `self` must be new.
    pub fn restore(&mut self, saved: &[u8]) -> Result<(), RestoreError> {
        let Some((version, state)) = saved.split_first_chunk() else {
            return Err(RestoreError::new("the state is cut short"));
        };
        let (version, known) = (u32::from_le_bytes(*version), self.kind.version);
        if version > known {
            return Err(RestoreError::new(format!(
                "`{}` was saved in version {version}, and this program reads up to {known}",
                self.kind.name()
            )));
        }
        self.model_mut().restore(version, state)
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}({})", self.kind.name(), self.settings.to_value())
    }
}
