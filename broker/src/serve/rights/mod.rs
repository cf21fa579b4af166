//! What the policy means outside the live engine, which masks its own input.
//!
//! | module | decides |
//! |---|---|
//! | `verbs` | who may call what |
//! | `reply` | where an answer may go |
//! | `figures` | what an owner is told of the broker and its sources |
//! | `sight` | what an archive job may read, and for how long |
//!
//! Invariant: an owner is *unlimited* if there is no policy, or she is one of its admins. Any other
//! gets the same answer whether or not something exists that she may not know of.

mod figures;
mod reply;
mod sight;
mod verbs;

use std::fmt::Display;

use harken_lang::policy::Policy;
use harken_lang::{Code, Diagnostic, Name, Pattern, Subscription, Topic};
use harken_sdk::Refusal;

pub(super) use self::figures::{source_for, status_for};
pub(super) use self::reply::{is_inbox, may_reply};
pub(super) use self::sight::Sight;
pub(super) use self::verbs::check;

pub(super) fn is_unlimited(policy: Option<&Policy>, owner: &Name) -> bool {
    policy.is_none_or(|policy| policy.is_admin(owner))
}

pub(super) fn forbidden(reason: impl Display) -> Refusal {
    Refusal::new(Refusal::FORBIDDEN, reason)
}

pub(super) fn unseen_topic(owner: &Name, topic: &Topic) -> Refusal {
    let Topic {
        owner: of, name, ..
    } = topic;
    forbidden(format!(
        "no rule lets `{owner}` read the topic `{of}.{name}`"
    ))
}

/// A warning and no error, since a rule may come later.
pub(super) fn unseen_source(subscription: &Subscription, subject: &Pattern) -> Diagnostic {
    let Topic { owner, name, .. } = subscription.topic();
    let message = format!("`{name}` reads `{subject}`, and no rule lets `{owner}` see it");
    let help = "it gets no event from there until an admin allows it".to_owned();
    subscription.refusal(Code::Unseen, subscription.name_place(), message, help)
}
