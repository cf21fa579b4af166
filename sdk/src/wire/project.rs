//! The verbs about projects and what worked in them, and their replies.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// [Lists](Projects) the owner's projects.
pub const PROJECTS: &str = "projects";
/// Shows the one that is [named](super::request::Named).
pub const PROJECT: &str = "project";
/// [Makes](SetProject) one, and shows it.
pub const ADD_PROJECT: &str = "add_project";
/// [Changes](SetProject) one, and shows it.
pub const EDIT_PROJECT: &str = "edit_project";
/// [Closes](CloseProject) one, and shows it.
pub const CLOSE_PROJECT: &str = "close_project";
/// Removes the one that is [named](super::request::Named).
pub const REMOVE_PROJECT: &str = "remove_project";
/// [Asks](Recommend) for a [`Recommendation`].
pub const RECOMMEND: &str = "recommend";

/// The request of `add_project` and `edit_project`. What it leaves out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetProject {
    /// The project.
    pub name: String,
    /// What it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<String>,
    /// Words or phrases, in place of those before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keywords: Option<Vec<String>>,
    /// Names of her subscriptions and models. One that names both attaches both.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attach: Vec<String>,
    /// Likewise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub detach: Vec<String>,
    /// Whether others may learn from it, once it is closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared: Option<bool>,
}

/// The request of `close_project`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CloseProject {
    /// The project.
    pub name: String,
    /// Whether it was one.
    pub success: bool,
    /// What others should know of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// The reply to `projects`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Projects {
    /// By name, with only the first 200 bytes of `about`, and without `detail`.
    pub projects: Vec<ProjectInfo>,
}

/// A piece of an owner's work.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProjectInfo {
    /// What she called it.
    pub name: String,
    /// What it is for.
    pub about: String,
    /// `open`, `succeeded` or `failed`.
    pub state: String,
    /// Whether others may learn from it, once it is closed.
    pub shared: bool,
    /// How many subscriptions and models are attached.
    pub attached: u64,
    /// When it was closed, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<String>,
    /// What a list leaves out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<ProjectDetail>,
}

/// What is told of a project only when it is asked for by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProjectDetail {
    /// Words or phrases.
    pub keywords: Vec<String>,
    /// The attached subscriptions, views and triggers.
    pub subscriptions: Vec<String>,
    /// The attached models, model types and aggregates.
    pub models: Vec<String>,
    /// What she said on closing it.
    pub note: String,
    /// Once it is closed: all that sharing it gives away, besides its words.
    pub definitions: Vec<Definition>,
}

/// A statement as it was when its project was closed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Definition {
    /// `subscription`, `view`, `trigger`, `aggregate`, `model type` or `model`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// The whole statement, without comments.
    pub text: String,
    /// The values of its parameters.
    pub parameters: BTreeMap<String, Box<RawValue>>,
}

/// The request of `recommend`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recommend {
    /// The asker's project.
    pub name: String,
    /// How many offers to make: 10 unless set, and 50 at most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
}

/// What worked in projects like the asker's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Recommendation {
    /// The offers, as a file for `apply`. It is empty if there is none.
    pub file: String,
    /// Up to 20, the most similar first.
    pub projects: Vec<SimilarProject>,
    /// The best first.
    pub offers: Vec<Offer>,
    /// What worked, but is not in the file.
    pub omitted: Vec<Omission>,
}

/// A closed project like the asker's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SimilarProject {
    /// `owner.name`.
    pub project: String,
    /// From 0 to 1.
    pub similarity: f32,
    /// Its owner's verdict.
    pub success: bool,
    /// The most telling words and sources that the two have in common.
    pub common: Vec<String>,
    /// Its owner's note, or nothing.
    pub note: String,
}

/// A statement of the file, which also holds all that it needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Offer {
    /// Its name in the file.
    pub name: String,
    /// As that of a [`Definition`].
    pub kind: String,
    /// The similarity of the projects where it worked, less that of those that failed with it.
    pub score: f32,
    /// Up to five of the former.
    pub worked_in: Vec<String>,
    /// Up to five of the latter.
    pub failed_in: Vec<String>,
    /// The short ones of the values that stand in place of its parameters.
    pub parameters: BTreeMap<String, Box<RawValue>>,
    /// How it fared with other numbers, as in `bob.dips failed with 3 for 10`.
    pub variants: Vec<String>,
}

/// Something that worked, and why it is not offered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Omission {
    /// Its name there.
    pub name: String,
    /// `owner.name`.
    pub project: String,
    /// In plain words.
    pub reason: String,
}
