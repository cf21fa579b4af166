//! What one owner may see at one moment.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Mask, Outline, Rule};
use crate::{Event, Name, Path, Pattern, Tables, Text, Time, Topic, Value};

/// One owner's rules, with the tables that they rest on. Later changes do not reach it.
#[derive(Clone, Debug, Default)]
pub struct Clearance {
    /// Nobody if there is no policy.
    pub(super) owner: Option<Name>,
    is_unlimited: bool,
    /// With when each runs out, or did.
    pub(super) rules: Vec<(Arc<Rule>, Option<Time>)>,
    pub(super) tables: Tables,
    now: Time,
}

impl Clearance {
    /// That of anyone while there is no policy.
    pub fn unlimited() -> Clearance {
        Clearance {
            is_unlimited: true,
            ..Clearance::default()
        }
    }

    pub(super) fn of_admin(owner: &Name) -> Clearance {
        Clearance {
            owner: Some(owner.clone()),
            ..Clearance::unlimited()
        }
    }

    pub(super) fn limited(
        owner: &Name,
        rules: Vec<(Arc<Rule>, Option<Time>)>,
        tables: Tables,
        now: Time,
    ) -> Clearance {
        Clearance {
            owner: Some(owner.clone()),
            is_unlimited: false,
            rules,
            tables,
            now,
        }
    }

    /// Whether she is an admin, or there is no policy.
    pub fn is_unlimited(&self) -> bool {
        self.is_unlimited
    }

    /// Whether she could be shown any event that `pattern` matches.
    pub fn may_see(&self, pattern: &Pattern) -> bool {
        self.needs_no_rule(pattern.as_str()) || self.in_force().any(|it| it.touches(pattern))
    }

    /// Whether she is surely shown every such event, whole.
    pub fn sees_all(&self, pattern: &Pattern) -> bool {
        self.needs_no_rule(pattern.as_str()) || self.in_force().any(|it| it.opens(pattern))
    }

    /// The fields that any of her rules hides of such events, each with its keys joined by dots;
    /// or nothing, unless one rule is about all of the pattern.
    pub fn hidden_of(&self, pattern: &Pattern) -> Option<Vec<Text>> {
        if self.sees_all(pattern) {
            return Some(Vec::new());
        }
        self.in_force().find(|it| it.spans(pattern))?;
        let rules = self.in_force().filter(|it| it.touches(pattern));
        Some(rules.flat_map(|it| it.mask().places()).cloned().collect())
    }

    /// Whether one rule is about all of `pattern`, and hides nothing that `paths` reach.
    pub fn may_see_fields(&self, pattern: &Pattern, paths: &[Path]) -> bool {
        let shows = |rule: &Rule| {
            rule.spans(pattern)
                && (rule.tables().iter()).all(|it| self.tables.find(it).is_some())
                && (rule.mask().is_empty() || !paths.iter().any(|it| rule.mask().touches(it)))
        };
        self.needs_no_rule(pattern.as_str()) || self.in_force().any(shows)
    }

    /// Whether what she sees of such events can change with a table.
    pub fn rests_on_tables(&self, pattern: &Pattern) -> bool {
        let mut rules = self.in_force();
        !self.sees_all(pattern) && rules.any(|it| it.touches(pattern) && !it.tables().is_empty())
    }

    /// When the first of her grants runs out.
    pub fn next_expiry(&self) -> Option<Time> {
        let expiries = self.rules.iter().filter_map(|(_, until)| *until);
        expiries.filter(|it| *it > self.now).min()
    }

    /// An event without the fields that are hidden from her; or nothing if she may not see it.
    /// What cannot be read as an event is shown only to those who see all of its subject.
    pub fn show<'a>(
        &self,
        subject: &str,
        json: &'a [u8],
        time: Option<Time>,
        headers: &[(Text, Text)],
    ) -> Option<Cow<'a, [u8]>> {
        if self.needs_no_rule(subject) || subject.parse().is_ok_and(|it| self.sees_all(&it)) {
            return Some(json.into());
        }
        self.in_force().find(|it| it.reads(subject))?;
        let data = Value::from_json(json).ok();
        let mut event = Event::new(subject, data.filter(|it| matches!(it, Value::Object(_)))?);
        (event.time, event.headers) = (time, headers.into());
        Some(masked(json, &self.mask(&event)?))
    }

    /// What is hidden of an event, if she may see it.
    pub(super) fn mask(&self, event: &Event) -> Option<Mask> {
        if self.needs_no_rule(&event.subject) {
            return Some(Mask::default());
        }
        let allowing = self.in_force().filter(|it| it.allows(event, &self.tables));
        let masks = allowing.map(|it| it.mask().clone());
        masks.reduce(|so_far, next| so_far.shared_with(&next))
    }

    pub(super) fn needs_no_rule(&self, subject: &str) -> bool {
        self.is_unlimited
            || Topic::from_subject(subject).is_some_and(|it| Some(it.owner) == self.owner)
    }

    pub(super) fn has_passed(&self, until: Option<Time>) -> bool {
        until.is_some_and(|it| it <= self.now)
    }

    fn in_force(&self) -> impl Iterator<Item = &Rule> {
        let rules = self.rules.iter().filter(|it| !self.has_passed(it.1));
        rules.map(|it| &*it.0)
    }
}

pub(super) fn masked<'a>(json: &'a [u8], mask: &Mask) -> Cow<'a, [u8]> {
    if mask.is_empty() {
        return json.into();
    }
    let (mut outline, mut out) = (Outline::default(), Vec::with_capacity(json.len()));
    outline.read(json);
    mask.write(json, &outline, &mut out);
    out.into()
}
