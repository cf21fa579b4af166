//! The verbs about the policy and about sharing, with their requests and replies.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::reply::Diagnostic;

/// [Replaces](ApplyPolicy) the policy.
pub const APPLY_POLICY: &str = "apply_policy";
/// Removes the policy, so that all is open again.
pub const REMOVE_POLICY: &str = "remove_policy";
/// [Shows](PolicyInfo) the policy.
pub const POLICY: &str = "policy";
/// [Asks](ExplainPolicy) what an owner sees of an event, and why.
pub const EXPLAIN_POLICY: &str = "explain_policy";
/// Lets another owner list and show a subscription.
pub const SHARE: &str = "share";
/// Takes that back.
pub const UNSHARE: &str = "unshare";

/// `apply_policy`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApplyPolicy {
    /// The whole policy.
    pub text: String,
    /// What diagnostics call the text, such as a file name.
    pub origin: Option<String>,
}

/// What applying a policy did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PolicyApplied {
    /// Whether it differs from the one that was in force.
    pub changed: bool,
    /// How many rules it has.
    pub rules: u64,
    /// How many subscriptions start afresh, because their state came from what is now forbidden.
    pub reset: u64,
    /// Whether it names the caller as an admin. If not, she cannot change it again.
    pub admin: bool,
    /// What is legal but probably not meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Diagnostic>,
}

/// The policy in force.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PolicyInfo {
    /// As it was applied.
    pub text: String,
    /// Its admins.
    pub admins: Vec<String>,
    /// Every owner whom it names.
    pub owners: Vec<String>,
    /// Its rules that run out, in the order of the text.
    pub grants: Vec<Grant>,
}

/// A rule that holds for a time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grant {
    /// Its line in the policy, from 1.
    pub line: u64,
    /// When it runs out, or ran out, in RFC 3339.
    pub until: String,
    /// Whether it has run out.
    pub expired: bool,
}

/// `explain_policy`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExplainPolicy {
    /// Whose rights are asked about.
    pub owner: String,
    /// The event's subject, or a topic.
    pub subject: String,
    /// A JSON object.
    pub event: Box<RawValue>,
    /// The event's time, in RFC 3339. If absent, now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// The names and values of its headers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
}

/// What an owner sees of an event, and why.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// Whether she sees it at all.
    pub allowed: bool,
    /// The event as she sees it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<Box<RawValue>>,
    /// The reasons in words, a line each.
    pub text: String,
    /// The same as a JSON object, with the verdict of each rule.
    pub detail: Box<RawValue>,
}

/// `share` and `unshare`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Share {
    /// The caller's subscription.
    pub name: String,
    /// The other owner.
    pub with: String,
}
