//! NATS subjects: names that fit in one token, topics, and patterns with wildcards.

use std::fmt;
use std::str::FromStr;

use crate::{Invalid, Text, limits};

/// The name of an owner, a subscription or a table: one token of a subject.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Text);

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Default for Name {
    fn default() -> Name {
        Name(Text::new_inline("default"))
    }
}

impl FromStr for Name {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Name, Invalid> {
        if text.is_empty() || text.len() > limits::NAME_BYTES {
            let limit = limits::NAME_BYTES;
            return Err(Invalid::new(format!("a name takes 1 to {limit} bytes")));
        }
        match text.chars().find(|&c| is_blank(c) || ".*>".contains(c)) {
            Some(bad) => Err(Invalid::new(format!(
                "the name {text:?} cannot be part of a subject, because it holds {bad:?}"
            ))),
            None => Ok(Name(text.into())),
        }
    }
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c.is_control()
}

/// Where a subscription's results appear: `topics.<owner>.<name>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic {
    /// Who made the subscription.
    pub owner: Name,
    /// What she called it.
    pub name: Name,
}

impl Topic {
    /// The topic of `owner`'s subscription `name`.
    pub fn new(owner: Name, name: Name) -> Topic {
        Topic { owner, name }
    }

    /// The topic that has this subject, if any has.
    pub fn from_subject(subject: &str) -> Option<Topic> {
        let (owner, name) = subject.strip_prefix("topics.")?.split_once('.')?;
        Some(Topic::new(owner.parse().ok()?, name.parse().ok()?))
    }

    /// The pattern that matches this topic alone.
    pub fn pattern(&self) -> Pattern {
        Pattern(smol_str::format_smolstr!("{self}"))
    }
}

/// A subject that may hold the wildcards `*` and `>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pattern(Text);

impl Pattern {
    /// The pattern as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it can match more than one subject.
    pub fn has_wildcard(&self) -> bool {
        self.0.split('.').any(|token| matches!(token, "*" | ">"))
    }

    /// Whether a wildcard may match `subject`: none reaches `topics.` or `harken.`.
    pub fn wildcards_reach(subject: &str) -> bool {
        !(subject.starts_with("topics.") || subject.starts_with("harken."))
    }

    /// Whether an event on `subject` belongs to this pattern.
    pub fn matches(&self, subject: &str) -> bool {
        self.0 == subject || (Pattern::wildcards_reach(subject) && meet(&self.0, subject, false))
    }

    /// Whether every subject that `other` matches belongs to this pattern too.
    pub fn covers(&self, other: &Pattern) -> bool {
        let is_longer = other.0.ends_with('>') && !self.0.ends_with('>');
        !is_longer && meet(&self.0, &other.0, false)
    }

    /// Whether some event belongs to both.
    #[doc(hidden)]
    pub fn shares_events(&self, other: &Pattern) -> bool {
        match (self.has_wildcard(), other.has_wildcard()) {
            (_, false) => self.matches(&other.0),
            (false, true) => other.matches(&self.0),
            (true, true) => self.overlaps(other),
        }
    }

    /// Whether NATS would deliver some subject to both.
    pub fn overlaps(&self, other: &Pattern) -> bool {
        meet(&self.0, &other.0, true)
    }
}

fn meet(left: &str, right: &str, right_is_pattern: bool) -> bool {
    let (mut left, mut right) = (left.split('.'), right.split('.'));
    loop {
        match (left.next(), right.next()) {
            (None, None) | (Some(">"), Some(_)) => return true,
            (Some(_), Some(">")) if right_is_pattern => return true,
            (Some(a), Some(b)) if a == b || a == "*" || (right_is_pattern && b == "*") => {}
            _ => return false,
        }
    }
}

impl std::borrow::Borrow<str> for Pattern {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl FromStr for Pattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Pattern, Invalid> {
        if text.len() > limits::SUBJECT_BYTES {
            let limit = limits::SUBJECT_BYTES;
            return Err(Invalid::new(format!(
                "a subject takes {limit} bytes at most"
            )));
        }
        let mut tokens = text.split('.');
        let fault = if text.contains(is_blank) {
            "it holds a space or a control character"
        } else if tokens.clone().any(str::is_empty) {
            "one of its tokens is empty"
        } else if tokens.clone().rev().skip(1).any(|token| token == ">") {
            "`>` must come last"
        } else if tokens.any(|token| token.len() > 1 && token.contains(['*', '>'])) {
            "a wildcard must be a whole token, as in `sensors.*.temp`"
        } else {
            return Ok(Pattern(text.into()));
        };
        Err(Invalid::new(format!("{text:?} is not a subject: {fault}")))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "topics.{}.{}", self.owner, self.name)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}
