//! What the classifiers share: their tasks, their labels, and the form of their results.

mod bayes;
mod ensemble;
mod moments;
mod symbols;
mod tree;

use harken_lang::Value;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::extended;
use super::features::{Example, Mode, Schema, unfit};
use crate::state::{self, Datum};
use crate::{Call, Fault, Model, ModelType, Parameter, RestoreError, Settings, Task};

/// More distinct labels than this are probably measurements or identifiers.
const CLASSES: usize = 1000;

const LEARN: usize = 0;
const CLASSIFY: usize = 1;

pub(super) fn naive_bayes() -> ModelType {
    let make = |_: &_, _: &_| Ok(Classifier::new(bayes::Bayes::default()));
    with_tasks(ModelType::new("naive_bayes", make), true)
}

pub(super) fn hoeffding_tree() -> ModelType {
    let make = |_: &_, _: &_| Ok(Classifier::new(tree::Tree::alone()));
    with_tasks(ModelType::new("hoeffding_tree", make), false)
}

pub(super) fn ensemble() -> ModelType {
    with_tasks(ensemble::kind(), false)
}

fn with_tasks(kind: ModelType, forgets: bool) -> ModelType {
    let learning = |name| {
        let task = Task::new(name).using(&["label", "fields"]);
        if forgets { task.forgetting() } else { task }
    };
    kind.parameter(Parameter::field("label"))
        .parameter(Parameter::fields("fields").or(Value::Null))
        .task(learning("learn"))
        .task(Task::new("classify").using(&["fields"]))
        .task(learning("evaluate"))
}

/// A classifier of verticalized events, whose classes are numbered from 0.
trait Learner: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Whether it must have scored an example just before it learns it.
    const TESTS_FIRST: bool = false;

    /// Learns an example `weight` times.
    fn learn(&mut self, example: &Example, class: usize, weight: u32);

    /// Undoes one learning of an example, if it can.
    fn forget(&mut self, _example: &Example, _class: usize) {}

    /// Writes a score for each class, in proportion to its probability; all zero if it has no idea.
    fn score(&mut self, example: &Example, scores: &mut [f64]);

    fn entries(&self) -> usize;

    fn describe(&self, schema: &Schema, classes: &Classes) -> Value;
}

/// The labels that have been seen, numbered in that order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Classes {
    labels: Vec<Datum>,
    /// Their numbers, by label.
    sorted: Vec<usize>,
}

impl Classes {
    fn len(&self) -> usize {
        self.labels.len()
    }

    fn label(&self, class: usize) -> Value {
        self.labels[class].0.clone()
    }

    fn search(&self, label: &Value) -> Result<usize, usize> {
        let compare = |&class: &usize| self.labels[class].0.order(label);
        self.sorted
            .binary_search_by(compare)
            .map(|at| self.sorted[at])
    }

    fn has_room_for(&self, label: &Value) -> bool {
        self.len() < CLASSES || self.search(label).is_ok()
    }

    /// The event's label, if it has one that can be learnt.
    fn read(&self, event: &Value, settings: &Settings) -> Result<Value, Fault> {
        let label = settings.read("label", event);
        let problem = if !label.is_scalar() {
            "is no label: that is a text, a number or a Boolean"
        } else if !self.has_room_for(&label) {
            "would be one class more than the 1000 that a model can have"
        } else {
            return Ok(label);
        };
        Err(unfit(settings.text("label"), &label, problem))
    }

    fn admit(&mut self, label: Value) -> usize {
        self.search(&label).unwrap_or_else(|at| {
            self.sorted.insert(at, self.labels.len());
            self.labels.push(Datum(label));
            self.labels.len() - 1
        })
    }

    /// The event plus the best class and its share of the scores. A tie goes to the least label.
    fn verdict(&self, event: &Value, scores: &[f64]) -> Value {
        let (mut best, mut top) = (None, 0.0);
        for &class in &self.sorted {
            // Scores that are equal but for rounding are a tie.
            if scores[class] > top * (1.0 + 1e-9) {
                (best, top) = (Some(class), scores[class]);
            }
        }
        let confidence = best.map(|_| top / scores.iter().sum::<f64>());
        let prediction = best.map(|class| self.label(class));
        extended(
            event,
            [
                ("prediction", prediction.into()),
                ("confidence", confidence.into()),
            ],
        )
    }
}

/// The element at `at`, which is made if it is not there.
fn grown<T: Default>(list: &mut Vec<T>, at: usize) -> &mut T {
    if list.len() <= at {
        list.resize_with(at + 1, T::default);
    }
    &mut list[at]
}

/// The place of the first of the greatest.
fn greatest(scores: &[f64]) -> usize {
    (1..scores.len()).fold(
        0,
        |best, at| if scores[at] > scores[best] { at } else { best },
    )
}

/// Whether a field with this mean and variance is constant but for rounding, and tells nothing.
fn is_constant(mean: f64, variance: f64) -> bool {
    variance <= 1e-28 * mean * mean + 1e-100
}

/// Turns logarithms into scores, of which the greatest is 1.
fn exponentiate(scores: &mut [f64]) {
    let top = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    for score in scores {
        *score = match *score {
            f64::NEG_INFINITY => 0.0,
            log if log == top => 1.0,
            log => (log - top).exp(),
        };
    }
}

/// Gives a [`Learner`] the three tasks.
#[derive(Clone, Serialize, Deserialize)]
struct Classifier<L> {
    schema: Schema,
    classes: Classes,
    learner: L,
    #[serde(skip)]
    example: Example,
    #[serde(skip)]
    scores: Vec<f64>,
}

impl<L> Classifier<L> {
    fn new(learner: L) -> Classifier<L> {
        Classifier {
            schema: Schema::default(),
            classes: Classes::default(),
            learner,
            example: Example::default(),
            scores: Vec::new(),
        }
    }
}

impl<L: Learner> Model for Classifier<L> {
    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        let label = match call.task() {
            CLASSIFY => None,
            _ => Some(self.classes.read(event, call.settings())?),
        };
        self.schema
            .read(event, call.settings(), Mode::Strict, &mut self.example)?;
        if call.task() != LEARN || L::TESTS_FIRST {
            self.scores.resize(self.classes.len(), 0.0);
            self.learner.score(&self.example, &mut self.scores);
        }
        if call.task() != LEARN {
            call.emit(self.classes.verdict(event, &self.scores));
        }
        if let Some(label) = label {
            self.schema.admit(&self.example);
            self.learner
                .learn(&self.example, self.classes.admit(label), 1);
        }
        Ok(())
    }

    fn leave(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        self.schema
            .read(event, call.settings(), Mode::Lenient, &mut self.example)?;
        if let Ok(class) = self.classes.search(&call.settings().read("label", event)) {
            self.learner.forget(&self.example, class);
        }
        Ok(())
    }

    fn entries(&self) -> usize {
        self.schema.len() + self.classes.len() + self.learner.entries()
    }

    fn describe(&self) -> Value {
        self.learner.describe(&self.schema, &self.classes)
    }

    fn save(&self) -> Vec<u8> {
        state::encode(self)
    }

    fn restore(&mut self, _: u32, saved: &[u8]) -> Result<(), RestoreError> {
        state::decode(saved).map(|state| *self = state)
    }
}
