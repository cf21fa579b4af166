//! The verbs about models, model types and aggregates, and their replies.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Lists them all.
pub const MODELS: &str = "models";
/// Shows the one that is [named](super::request::Named).
pub const MODEL: &str = "model";
/// Removes the one that is [named](super::request::Named).
pub const REMOVE_MODEL: &str = "remove_model";

/// A model, a model type or an aggregate, as the broker holds it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Its name. A private model has its subscription's.
    pub name: String,
    /// `model`, `private model`, `model type` or `aggregate`.
    pub kind: String,
    /// A model's type.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub model_type: Option<String>,
    /// How many keys have a model. Without `by` that is one, once it has been used.
    pub keys: u64,
    /// How many entries of state it holds, over all keys.
    pub entries: u64,
    /// How many subscriptions and declarations name it.
    pub used_by: u64,
    /// What a list leaves out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<ModelDetail>,
}

/// What is told of a model only when it is asked for by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelDetail {
    /// Its declaration, or a private model's query.
    pub text: String,
    /// The first hundred that name it, as in `subscription train`.
    pub users: Vec<String>,
    /// An object of a model's parameters, defaults included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Box<RawValue>>,
    /// `{"key": […], "state": …}` for each of the ten least keys. A state that is too large is null.
    pub learnt: Vec<Box<RawValue>>,
}

/// The reply to `models`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Models {
    /// The owner's declarations by name, and then the first thousand private models.
    pub models: Vec<ModelInfo>,
}
