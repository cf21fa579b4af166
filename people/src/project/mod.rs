//! Projects, and what those that are closed can teach a new one.
//!
//! | module | does |
//! |---|---|
//! | `snapshot` | copies a project's definitions, with all that they need |
//! | `bundle` | cuts a snapshot into what can be offered alone, and keeps what the asker may see |
//! | `similarity` | finds the projects that are like hers |
//! | `choice` | weighs their successes against their failures |
//! | `file` | writes the chosen out under names that are free |
//! | `text` | binds parameters, and compares statements |

mod bundle;
mod choice;
mod file;
mod similarity;
mod snapshot;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::policy::Clearance;
use harken_lang::{Library, Name, Pattern, Text, Value};
use serde::{Deserialize, Serialize};

pub use self::snapshot::{Definition, Kind, MOST_DEFINITIONS, TooLarge, phrases, snapshot};

/// A piece of an owner's work, as it is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Project {
    /// What it is for.
    pub about: String,
    /// Words or phrases.
    pub keywords: Vec<String>,
    /// The names of the attached subscriptions, views and triggers.
    pub subscriptions: BTreeSet<String>,
    /// Likewise of models, model types and aggregates.
    pub models: BTreeSet<String>,
    /// Whether others may learn from it, once it is closed.
    pub shared: bool,
    /// Set once it is closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// How a project ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// Its owner's verdict.
    pub success: bool,
    /// What she has to say of it.
    pub note: String,
    /// When, in nanoseconds since 1970.
    pub time: i64,
    /// Its definitions at that time, each after those that it needs.
    pub definitions: Vec<Definition>,
}

/// A closed project that the asker may learn from: her own, or a shared one.
#[derive(Clone, Copy)]
pub struct Precedent<'a> {
    /// Whose it is.
    pub owner: &'a str,
    /// What she called it.
    pub name: &'a str,
    /// One without an outcome is passed over.
    pub project: &'a Project,
}

impl Precedent<'_> {
    fn title(&self) -> String {
        format!("{}.{}", self.owner, self.name)
    }

    fn definitions(&self) -> &[Definition] {
        self.project
            .outcome
            .as_ref()
            .map_or(&[], |it| &it.definitions)
    }

    fn is_success(&self) -> bool {
        self.project.outcome.as_ref().is_some_and(|it| it.success)
    }
}

/// A subscription's text and parameters, as the engine holds them.
pub type Held = (String, Vec<(Text, Value)>);

/// Who wants advice, and what she has.
pub struct Asker<'a> {
    /// She.
    pub owner: &'a Name,
    /// The name of her project.
    pub name: &'a str,
    /// That project.
    pub project: &'a Project,
    /// What it holds so far.
    pub definitions: &'a [Definition],
    /// What she may see.
    pub clearance: &'a Clearance,
    /// The subjects of the sources that she knows of.
    pub sources: &'a [Pattern],
    /// The names of her tables.
    pub tables: &'a BTreeSet<String>,
    /// What she has declared.
    pub library: &'a Library,
    /// Finds her subscription of a name.
    pub subscription: &'a dyn Fn(&Name) -> Option<Held>,
}

/// What worked in projects like the asker's.
#[derive(Debug, Default)]
pub struct Advice {
    /// The offers that she does not have yet, as statements. It is empty if there is none.
    pub file: String,
    /// The most similar first.
    pub projects: Vec<Similar>,
    /// The best first.
    pub offers: Vec<Offer>,
    /// What worked, but is not in the file.
    pub omitted: Vec<Omission>,
}

/// A project like the asker's.
#[derive(Debug)]
pub struct Similar {
    /// `owner.name`.
    pub project: String,
    /// From 0 to 1.
    pub similarity: f32,
    /// Its owner's verdict.
    pub success: bool,
    /// The most telling words and sources that the two have in common.
    pub common: Vec<String>,
    /// Its owner's note, if the asker may see all of the project.
    pub note: String,
}

/// A definition, with all that it needs.
#[derive(Debug)]
pub struct Offer {
    /// Its name in the file.
    pub name: String,
    /// What it is.
    pub kind: Kind,
    /// The similarity of the projects where it worked, less that of those that failed with it.
    pub score: f32,
    /// Up to five of the former.
    pub worked_in: Vec<String>,
    /// Up to five of the latter.
    pub failed_in: Vec<String>,
    /// The JSON values that have been put in place of its parameters.
    pub parameters: BTreeMap<String, String>,
    /// How it fared with other numbers, as in `bob.dips failed with 3 for 10`.
    pub variants: Vec<String>,
}

/// Something that worked, and why it is not offered.
#[derive(Debug)]
pub struct Omission {
    /// Its name there.
    pub name: String,
    /// `owner.name`.
    pub project: String,
    /// In plain words.
    pub reason: String,
}

/// Up to `most` offers. What the asker may not see has no bearing on any part of the advice.
pub fn recommend(asker: &Asker<'_>, precedents: &[Precedent<'_>], most: usize) -> Advice {
    let seen = precedents.iter().filter_map(|it| bundle::seen(asker, *it));
    let alike = similarity::most_alike(asker, seen.collect());
    let mut advice = file::write(asker, &choice::choose(&alike), most);
    advice.projects = alike.into_iter().map(|it| it.similar).collect();
    advice
}
