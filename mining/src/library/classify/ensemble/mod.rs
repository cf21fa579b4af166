//! Ensembles over any classifier type.
//!
//! `weighted` follows Wang, Fan, Yu and Han, "Mining Concept-Drifting Data Streams Using Ensemble
//! Classifiers" (2003): each chunk of events brings a new member, the worst leaves, and votes are
//! weighted by accuracy on the newest data. Departures: members go on learning after their chunk,
//! and are tested on each event before they learn it, so no chunk is stored and weights follow a
//! drift at once. A vote weighs a power of the inverse error, so that a few members who are right
//! outvote many who are out of date.
//!
//! `bagging` follows Oza and Russell, "Online Bagging and Boosting" (2001), with an [`adwin`] for
//! each member as in Bifet and others, "New Ensemble Methods for Evolving Data Streams" (2009).
//! Departures: the member whose own error rose is replaced, and votes are weighted. Trees learn an
//! event six times on average and try a few fields at each leaf, as in Gomes and others, "Adaptive
//! Random Forests for Evolving Data Stream Classification" (2017), but without background trees.
//!
//! Cost: that of the members. Built-in ones share one verticalization of each event.

mod adwin;
mod committee;
mod foreign;
mod native;

use harken_lang::Value;

use self::foreign::Foreign;
use self::native::Native;
use super::Classifier;
use super::bayes::Bayes;
use super::tree::Tree;
use crate::library::seed;
use crate::{
    Call, Fault, Model, ModelType, Parameter, Registry, RestoreError, Settings, SetupError,
};

pub(super) fn kind() -> ModelType {
    let base = Parameter::tested("base", "a model type's name in quotes", |it| {
        it.as_str().is_some()
    });
    ModelType::new("ensemble", Ensemble::new)
        .parameter(base.or("hoeffding_tree").fixed())
        .parameter(Parameter::whole("members", 1..=100).or(10_i64).fixed())
        .parameter(
            Parameter::choice("method", &["weighted", "bagging"])
                .or("bagging")
                .fixed(),
        )
        .parameter(
            Parameter::whole("chunk", 10..=1_000_000)
                .or(200_i64)
                .fixed(),
        )
        .parameter(seed())
}

#[derive(Clone)]
enum Ensemble {
    Bayes(Classifier<Native<Bayes>>),
    Trees(Classifier<Native<Tree>>),
    Foreign(Foreign),
}

macro_rules! each {
    ($ensemble:expr, $it:ident => $body:expr) => {
        match $ensemble {
            Ensemble::Bayes($it) => $body,
            Ensemble::Trees($it) => $body,
            Ensemble::Foreign($it) => $body,
        }
    };
}

impl Ensemble {
    fn new(settings: &Settings, registry: &Registry) -> Result<Ensemble, SetupError> {
        Ok(match settings.text("base") {
            "naive_bayes" => Ensemble::Bayes(Classifier::new(Native::new(settings))),
            "hoeffding_tree" => Ensemble::Trees(Classifier::new(Native::new(settings))),
            _ => {
                Ensemble::Foreign(Foreign::new(settings, registry).map_err(|it| it.about("base"))?)
            }
        })
    }
}

impl Model for Ensemble {
    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        each!(self, it => it.enter(call, event))
    }

    fn entries(&self) -> usize {
        each!(self, it => it.entries())
    }

    fn describe(&self) -> Value {
        each!(self, it => it.describe())
    }

    fn save(&self) -> Vec<u8> {
        each!(self, it => it.save())
    }

    fn restore(&mut self, version: u32, saved: &[u8]) -> Result<(), RestoreError> {
        each!(self, it => it.restore(version, saved))
    }
}
