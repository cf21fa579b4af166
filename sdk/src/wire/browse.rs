//! The verbs that an editor or a console needs. Each answer is bounded, and none changes anything.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::reply::{Diagnostic, Stored, SubscriptionInfo};
use super::request::Parameters;

/// Tells the caller her [`Standing`].
pub const WHOAMI: &str = "whoami";
/// [Compiles](Check) a text, and keeps nothing.
pub const CHECK: &str = "check";
/// [Tests](Why) one event against a query.
pub const WHY: &str = "why";
/// [Searches](Search) the owner's subscriptions, and those that are shared with her.
pub const SEARCH: &str = "search";
/// Searches those of all owners.
pub const SEARCH_ALL: &str = "search_all";
/// Tells [what reads what](Draw) among the owner's subscriptions.
pub const GRAPH: &str = "graph";
/// The same among those of all owners.
pub const GRAPH_ALL: &str = "graph_all";
/// Gives a topic's [newest](Latest) stored results.
pub const LATEST: &str = "latest";
/// [Lists](ListRejects) rejected input.
pub const REJECTS: &str = "rejects";

/// The most that any of these verbs lists at once.
pub const MOST: usize = 500;
/// How far a search can be paged.
pub const DEEPEST: usize = 10_000;

/// The reply to `whoami`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Standing {
    /// The caller.
    pub owner: String,
    /// Whether a policy is in force.
    pub policy: bool,
    /// Whether she may do everything, as all may with no policy.
    pub admin: bool,
}

/// `check`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    /// One query, or a file of statements.
    pub query: String,
    /// The name of a bare query. If absent, `query`.
    pub name: Option<String>,
    /// What its parameters stand for.
    pub parameters: Parameters,
}

/// The reply to `check`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checked {
    /// The first statements that compile.
    pub statements: Vec<Outline>,
    /// The first errors.
    pub errors: Vec<Problem>,
    /// The first warnings.
    pub warnings: Vec<Problem>,
}

/// A diagnostic, with as much as an editor needs to underline it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// What is wrong, and where that begins.
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
    /// How many characters it covers.
    pub length: u64,
}

/// What a statement is, and what it reads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Outline {
    /// Whose it is.
    pub owner: String,
    /// Its name.
    pub name: String,
    /// `subscription`, `view`, `trigger`, `model`, `model type` or `aggregate`.
    pub kind: String,
    /// The tier that it runs on. A declaration has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<String>,
    /// The subjects that it reads.
    pub sources: Vec<String>,
    /// The topics that it reads, as `owner.name`.
    pub topics: Vec<String>,
    /// The owner's tables that it reads.
    pub tables: Vec<String>,
    /// Her views that it reads.
    pub views: Vec<String>,
    /// Her declared models that it names.
    pub models: Vec<String>,
    /// The task that it runs, as `model.task`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<String>,
    /// Whether the broker has one of this name.
    pub exists: bool,
    /// From `check`, for the first few: as `harken explain --json` gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Box<RawValue>>,
}

/// `why`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Why {
    /// The text to test. If absent, that of the subscription `name`.
    pub query: Option<String>,
    /// A subscription; an admin may name another's as `owner.name`. With `query`, as in `check`.
    pub name: Option<String>,
    /// What the parameters of `query` stand for.
    #[serde(default)]
    pub parameters: Parameters,
    /// A JSON object.
    pub event: Box<RawValue>,
    /// Its subject. If absent, the first that each query reads.
    pub subject: Option<String>,
    /// Its time, in RFC 3339. If absent, now.
    pub time: Option<String>,
}

/// The reply to `why`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Verdicts {
    /// One for each of the first subscriptions of the text.
    pub verdicts: Vec<Verdict>,
}

/// Which tests of a query an event passes and fails.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// In words.
    pub text: String,
    /// As `harken why --json` gives it.
    pub detail: Box<RawValue>,
    /// What could not be taken into account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// `search` and `search_all`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// Words that must each occur in the owner, the name or the query, in any ASCII case.
    pub text: String,
    /// Only those of this tier.
    pub tier: Option<String>,
    /// How many to pass over.
    pub from: usize,
    /// How many to list. If absent, 50.
    pub limit: Option<usize>,
}

/// The reply to `search`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Found {
    /// Those whose names fit come first, and then the newest, with long queries cut short and no parameters.
    pub subscriptions: Vec<SubscriptionInfo>,
    /// How many fit, listed or not.
    pub total: u64,
}

/// `graph` and `graph_all`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Draw {
    /// Only this subscription, what it reads and what reads it, directly or not.
    pub around: Option<String>,
    /// How many to list. If absent, 50.
    pub limit: Option<usize>,
}

/// The reply to `graph`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Graph {
    /// Those that read topics, tables or models come first, with the topics that they read, and
    /// then the newest.
    pub subscriptions: Vec<Outline>,
    /// Whether there are more.
    pub more: bool,
}

/// `latest`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Latest {
    /// The subscription; another owner's is `owner.name`.
    pub name: String,
    /// How many to list. If absent, 50.
    pub limit: Option<usize>,
}

/// The reply to `latest`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Newest {
    /// Oldest first. There are fewer if they would not fit one message.
    pub results: Vec<Stored>,
}

/// `rejects`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListRejects {
    /// The `next` of the page before.
    pub from: Option<u64>,
    /// How many to list. If absent, 50.
    pub limit: Option<usize>,
}

/// The reply to `rejects`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rejects {
    /// Newest first.
    pub rejects: Vec<Reject>,
    /// How many are kept, listed or not.
    pub total: u64,
    /// Where the page of older ones begins, if there is one.
    pub next: Option<u64>,
}

/// Input that could not be used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reject {
    /// Where it was published.
    pub subject: String,
    /// When it arrived, in RFC 3339.
    pub time: String,
    /// What is wrong with it.
    pub reason: String,
    /// Its beginning, read as UTF-8.
    pub text: String,
    /// Its size, as it is kept.
    pub bytes: u64,
}
