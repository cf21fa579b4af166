//! The verbs about an owner's profile and her ranked inbox, and their replies.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::id::ResultId;

/// Shows the owner's [`Profile`].
pub const PROFILE: &str = "profile";
/// [Changes](SetProfile) it, and shows it.
pub const SET_PROFILE: &str = "set_profile";
/// [Ranks](ListInbox) her newest results into an [`Inbox`].
pub const INBOX: &str = "inbox";
/// [Opens](OpenItem) an [`InboxItem`], which teaches the ranking.
pub const OPEN_ITEM: &str = "open_item";
/// [Dismisses](DismissItem) one, which does too.
pub const DISMISS_ITEM: &str = "dismiss_item";
/// Forgets all that she has opened and dismissed.
pub const RESET_INBOX: &str = "reset_inbox";

/// The request of `set_profile`. A list that is given replaces the one before.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetProfile {
    /// Words or phrases that she looks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keywords: Option<Vec<String>>,
    /// Fields that she knows. They weigh less.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expertise: Option<Vec<String>>,
}

/// What an owner's ranking starts from. Only she sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// Words or phrases that she looks for.
    pub keywords: Vec<String>,
    /// Fields that she knows.
    pub expertise: Vec<String>,
    /// Her open projects.
    pub projects: Vec<String>,
    /// Those of her subscriptions that count: 128 at most.
    pub subscriptions: Vec<String>,
    /// How many of her opens and dismissals the ranking learns from.
    pub lessons: u64,
}

/// The request of `inbox`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListInbox {
    /// How many items to give: 20 unless set, and 100 at most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    /// Up to 16 of her subscriptions; all if empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topics: Vec<String>,
    /// Whether to put the newest first, whatever their scores.
    #[serde(default)]
    pub newest: bool,
    /// Whether to include what she has opened or dismissed.
    #[serde(default)]
    pub all: bool,
}

/// The best of an owner's newest results.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Inbox {
    /// The best ten by score, and then by turns the newest and the best that are left.
    pub items: Vec<InboxItem>,
    /// How many results were ranked.
    pub candidates: u64,
    /// How many of her opens and dismissals the ranking learnt from.
    pub lessons: u64,
}

/// One result in an inbox.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InboxItem {
    /// What to open or dismiss it by. Its form may change.
    pub key: String,
    /// The subscription that gave it.
    pub name: String,
    /// Its id, which a trace takes.
    pub id: ResultId,
    /// Its time, in RFC 3339.
    pub time: String,
    /// Higher is better, within one listing. The reply to `open_item` has 0.
    pub score: f32,
    /// Up to five things that lift it, the weightiest first.
    pub why: Vec<Reason>,
    /// Whether she has opened or dismissed it.
    pub seen: bool,
    /// Null if it is too large for its share of the reply.
    pub data: Option<Box<RawValue>>,
}

/// One thing that lifts an item.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reason {
    /// A word of the item, a field with its value or range, or its topic.
    pub term: String,
    /// `keyword`, `expertise`, `project`, `subscription` or `opened`.
    pub because: String,
    /// The project or the subscription.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of: Option<String>,
    /// What it adds to the score.
    pub weight: f32,
}

/// The request of `open_item`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpenItem {
    /// An item's key, or its place from 1 in her last listing.
    pub key: String,
    /// The keys that were shown above it, from the top. If absent, those of her last listing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub above: Option<Vec<String>>,
}

/// The request of `dismiss_item`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DismissItem {
    /// An item's key, or its place from 1 in her last listing.
    pub key: String,
}
