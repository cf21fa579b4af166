//! Why an owner sees an event, or does not.

use std::fmt;

use serde::Serialize;

use super::clearance::masked;
use super::{Clearance, Rule};
use crate::{Event, Time, Value, Why, why};

/// What one owner sees of one event, with each of her rules' verdicts.
#[derive(Clone, Debug, Serialize)]
pub struct Decision {
    visible: bool,
    reason: String,
    hidden: Vec<String>,
    /// The event as she sees it.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
    rules: Vec<Verdict>,
}

#[derive(Clone, Debug, Serialize)]
struct Verdict {
    line: usize,
    rule: String,
    allows: bool,
    /// When it runs out, or which table it lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    condition: Option<Why>,
}

impl Clearance {
    /// Goes through her rules on the event's subject. It shows values that she may not see.
    pub fn explain(&self, event: &Event) -> Decision {
        let (mask, subject) = (self.mask(event), &event.subject);
        let rules = self.rules.iter().filter(|it| it.0.reads(subject));
        let rules = Vec::from_iter(rules.map(|(rule, until)| self.verdict(rule, *until, event)));
        let reason = match (&self.owner, &mask) {
            (None, _) => "there is no policy, so everyone sees everything".into(),
            (Some(owner), _) if self.is_unlimited() => {
                format!("`{owner}` sees all of this event, as an admin")
            }
            (Some(owner), _) if self.needs_no_rule(subject) => {
                format!("`{owner}` sees all of this event, as it is on her own topic")
            }
            (Some(owner), None) if rules.is_empty() => {
                format!("`{owner}` is denied this event: she has no rule on `{subject}`")
            }
            (Some(owner), None) => format!("`{owner}` is denied this event: no rule allows it"),
            (Some(owner), Some(mask)) if mask.is_empty() => {
                format!("`{owner}` is allowed this event, whole")
            }
            (Some(owner), Some(mask)) => {
                format!("`{owner}` is allowed this event, with these fields hidden: {mask}")
            }
        };
        let json = event.data.to_string();
        let shown = mask.as_ref().map(|it| masked(json.as_bytes(), it));
        let hidden = mask.iter().flat_map(|it| it.places());
        Decision {
            visible: mask.is_some(),
            reason,
            hidden: hidden.map(|it| it.to_string()).collect(),
            data: shown.and_then(|it| Value::from_json(&it).ok()),
            rules,
        }
    }

    fn verdict(&self, rule: &Rule, until: Option<Time>, event: &Event) -> Verdict {
        let has_run_out = self.has_passed(until);
        let mut tables = rule.tables().iter();
        let missing = tables.find(|it| self.tables.find(it).is_none());
        let note = match (until, missing) {
            (Some(until), _) if has_run_out => Some(format!("it ran out at {until}")),
            (_, Some(it)) => Some(format!("`{}` has no table `{}`", it.owner, it.name)),
            (until, None) => until.map(|it| format!("it runs out at {it}")),
        };
        // The results would repeat the event.
        let condition = || why(&rule.query, event, &self.tables).with_results(Vec::new());
        Verdict {
            line: rule.line(),
            rule: Vec::from_iter(rule.text().lines().map(str::trim)).join(" "),
            allows: !has_run_out && rule.allows(event, &self.tables),
            note,
            condition: (!has_run_out && missing.is_none()).then(condition),
        }
    }
}

impl Decision {
    /// Whether she sees the event, if perhaps not all of it.
    pub fn is_visible(&self) -> bool {
        self.visible
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.reason)?;
        for it in &self.rules {
            let verdict = if it.allows { "held  " } else { "failed" };
            write!(out, "\n  {verdict}  line {}: {}", it.line, it.rule)?;
            if let Some(note) = &it.note {
                write!(out, "    -- {note}")?;
            }
            if let Some(condition) = &it.condition {
                condition.write_tests(2, out)?;
            }
        }
        let mut shown = self.data.iter();
        shown.try_for_each(|data| write!(out, "\n  shown   {data}"))
    }
}
