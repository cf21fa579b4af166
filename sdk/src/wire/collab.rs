//! The verbs by which owners find like work, and the notices that tell them of it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ResultId;

/// Finds the subscriptions that are like one of the owner's.
pub const SIMILAR: &str = "similar";
/// Lets others who have opted in find the owner's subscriptions, and her find theirs.
pub const OPT_IN: &str = "opt_in";
/// Ends that.
pub const OPT_OUT: &str = "opt_out";
/// Says whether the owner has opted in.
pub const COLLABORATION: &str = "collaboration";

/// The name of each owner's topic of [`LinkNotice`]s.
pub const NOTICES: &str = "harken-links";

/// The request of `similar`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FindSimilar {
    /// One of the owner's subscriptions.
    pub name: String,
    /// How many to give: 100 if absent, and 1,000 at most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    /// How many to pass over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<u64>,
}

/// What another subscription is to one's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Relation {
    /// Each gives a result just when the other does.
    Same,
    /// Whenever it gives a result, one's own does.
    Narrower,
    /// Whenever one's own gives a result, it does.
    Wider,
    /// None of those is proved, but they share a rare term or recent results.
    #[default]
    #[serde(other)]
    Overlap,
}

impl Relation {
    /// The words between the other's name and one's own, such as "is narrower than".
    #[doc(hidden)]
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Same => "is the same as",
            Self::Narrower => "is narrower than",
            Self::Wider => "is wider than",
            Self::Overlap => "overlaps",
        }
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(["same", "narrower", "wider", "overlap"][*self as usize])
    }
}

/// A subscription that is like one's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Similar {
    /// Who made it.
    pub owner: String,
    /// What she called it.
    pub name: String,
    /// What it is to one's own.
    pub relation: Relation,
    /// As written, up to 4 KiB.
    pub query: String,
    /// What the two have in common, a sentence each.
    pub shares: Vec<String>,
    /// How they differ, a sentence each.
    pub differs: Vec<String>,
}

/// The reply to `similar`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SimilarPage {
    /// Those that are the same come first, then the narrower, the wider, and those that overlap.
    pub similar: Vec<Similar>,
    /// How many there are on all pages.
    pub total: u64,
    /// The `from` of the next page, if there is one.
    pub next: Option<u64>,
}

/// The reply to `collaboration`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Collaboration {
    /// Whether the owner has opted in.
    pub opted_in: bool,
    /// Where her notices appear.
    pub topic: String,
    /// How many of her changes have yet to be searched for links.
    pub pending: u64,
    /// The id of her newest notice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<ResultId>,
}

/// Tells an owner that a new subscription, hers or another's, links their work.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LinkNotice {
    /// All of it in a sentence.
    pub text: String,
    /// The name of her own subscription.
    pub yours: String,
    /// The other owner's.
    pub theirs: Similar,
    /// How many more links the same change made between the two owners.
    pub more: u64,
}
