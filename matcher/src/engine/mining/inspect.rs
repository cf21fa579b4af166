//! Models and miners, for people to look at.

use harken_lang::{Name, Topic, Value};
use harken_mining::Instance;

use super::Role;
use super::population::Population;
use crate::engine::Engine;
use crate::tiers::Holding;

/// Of a model's keys and a trigger's instances, only this many are listed.
const MOST_LISTED: usize = 10;

/// A model as it stood at one moment. It shares memory with the engine, so it is quick to take.
#[derive(Clone, Debug)]
pub struct ModelState {
    kind: String,
    parameters: Value,
    entries: usize,
    keys: usize,
    first: Vec<(Vec<Value>, Instance)>,
}

impl ModelState {
    fn new(blank: &Instance, population: Option<&Population>) -> ModelState {
        let mut all: Vec<_> = population.into_iter().flat_map(Population::iter).collect();
        let order = |a: &(&Vec<Value>, _), b: &(&Vec<Value>, _)| {
            let mut pairs = a.0.iter().zip(b.0).map(|(a, b)| a.order(b));
            pairs
                .find(|it| it.is_ne())
                .unwrap_or(a.0.len().cmp(&b.0.len()))
        };
        let keys = all.len();
        if keys > MOST_LISTED {
            all.select_nth_unstable_by(MOST_LISTED, order);
            all.truncate(MOST_LISTED);
        }
        all.sort_by(order);
        ModelState {
            kind: blank.kind().name().into(),
            parameters: blank.settings().to_value(),
            entries: population.map_or(0, Population::entries),
            keys,
            first: all
                .into_iter()
                .map(|(key, it)| (key.clone(), it.clone()))
                .collect(),
        }
    }

    /// The name of its type.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// An object of its parameters, defaults included.
    pub fn parameters(&self) -> &Value {
        &self.parameters
    }

    /// How many entries of state it holds, over all keys.
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// How many keys have a model. Without `by` that is one, once it has been used.
    pub fn keys(&self) -> usize {
        self.keys
    }

    /// The ten least keys, each with what its model has learnt.
    pub fn describe(&self) -> impl Iterator<Item = (&[Value], Value)> {
        self.first.iter().map(|(key, it)| (&key[..], it.describe()))
    }
}

impl Engine {
    /// The declared model of this name; or else the model that the subscription of this name runs.
    pub fn model(&self, owner: &Name, name: &Name) -> Option<ModelState> {
        let (library, named) = (self.library(owner), Topic::new(owner.clone(), name.clone()));
        if let Some(model) = library.models().find(|it| it.name() == name) {
            let blank = harken_mining::script::instance(&self.mining.registry, model).ok()?;
            return Some(ModelState::new(&blank, self.mining.models.get(&named)));
        }
        let operator = self.operator_of(self.catalog.find(&named)?)?;
        let Role::Task(task) = &self.mining.miners.get(&operator)?.role else {
            return None;
        };
        match task.binding.model() {
            Some(model) => self.model(owner, model.name()),
            None => Some(ModelState::new(&task.binding.blank(), Some(&task.private))),
        }
    }

    /// The names of the owner's subscriptions that run a model of their own, sorted.
    pub fn private_models(&self, owner: &Name) -> Vec<Name> {
        let private = self.mining.miners.iter().filter(|(operator, miner)| {
            matches!(&miner.role, Role::Task(it) if it.binding.model().is_none())
                && self.tiers.instance_of(**operator) == 0
        });
        let topics = private.map(|(operator, _)| self.topic_of(*operator));
        let mut names: Vec<_> = topics
            .filter(|it| it.owner == *owner)
            .map(|it| it.name)
            .collect();
        names.sort();
        names
    }

    /// The entries of state of an operator's miner, with its model's and its instances'.
    pub(in crate::engine) fn mined_entries(&self, operator: u32) -> usize {
        match self.mining.miners.get(&operator).map(|it| &it.role) {
            None => 0,
            Some(Role::Task(task)) => {
                let owner = || self.topic_of(operator).owner;
                let shared = task
                    .binding
                    .model()
                    .map(|it| Topic::new(owner(), it.name().clone()));
                let shared = shared.and_then(|it| self.mining.models.get(&it));
                task.entries() + shared.map_or(0, Population::entries)
            }
            Some(Role::View(_)) => {
                let Topic { owner, name } = self.topic_of(operator);
                self.mining
                    .views
                    .get(&owner, &name)
                    .map_or(0, |it| it.len())
            }
            Some(Role::Trigger(trigger)) => {
                let instances = trigger
                    .operators()
                    .map(|it| self.tiers.entries_of(it) + self.mined_entries(it));
                trigger.entries() + instances.sum::<usize>()
            }
        }
    }

    /// Adds what an operator's miner holds.
    pub(in crate::engine) fn describe_miner(&self, operator: u32, holding: &mut Holding) {
        let Some(miner) = self.mining.miners.get(&operator) else {
            return;
        };
        let mut notes = Vec::new();
        let entries = match &miner.role {
            Role::Task(task) => {
                let (events, keys) = task.windows();
                notes.extend((keys > 0).then(|| {
                    format!("events in the task's windows: {events}, under keys: {keys}")
                }));
                notes.extend(
                    task.binding
                        .model()
                        .is_none()
                        .then(|| format!("entries in its own model: {}", task.private.entries())),
                );
                task.entries()
            }
            Role::View(_) => {
                let Topic { owner, name } = self.topic_of(operator);
                let rows = self
                    .mining
                    .views
                    .get(&owner, &name)
                    .map_or(0, |it| it.len());
                notes.push(format!("rows in the view: {rows}"));
                rows
            }
            Role::Trigger(trigger) => {
                notes.extend(trigger.instances.values().take(MOST_LISTED).map(|it| {
                    format!(
                        "subscribed for {} until {}",
                        Value::from_iter(it.bindings.iter().cloned()),
                        it.until
                    )
                }));
                let unlisted = trigger.instances.len().saturating_sub(MOST_LISTED);
                notes.extend((unlisted > 0).then(|| format!("and for {unlisted} more")));
                trigger.entries()
            }
        };
        holding.add_mining(
            entries,
            notes,
            miner.skipped,
            self.mining.jobs.count(operator),
        );
    }
}
