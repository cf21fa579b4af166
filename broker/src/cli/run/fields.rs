//! Notices the fields that a query reads and that no event has, which are mostly misspelt, and
//! those that it tests as numbers although they are digits in a text, or the reverse.
//!
//! Cost: nothing once every field has been seen. Until then, a search of each event's bytes for
//! each missing name.

use std::collections::BTreeSet;

use harken_lang::ir::{Expr, TestKind, Var};
use harken_lang::{Path, Pattern, Segment, Subscription, Value, nearest};
use harken_matcher::Scanner;
use memchr::memmem::Finder;

use crate::cli::io::feed::Event;
use crate::cli::io::grid::harmless;
use crate::cli::io::report::Report;

/// More than these are not typed by hand.
const MOST_FIELDS: usize = 64;
const MOST_SUBSCRIPTIONS: usize = 1000;
/// Names to suggest are taken from the first events, and then from fewer and fewer.
const MOST_NAMES: usize = 2000;
const SAMPLED_FIRST: u64 = 100;

#[derive(Default)]
pub(super) struct Unseen {
    subscriptions: usize,
    fields: Vec<Field>,
    events: u64,
    names: BTreeSet<String>,
    mismatches: Vec<String>,
}

struct Field {
    path: Path,
    sources: Vec<Pattern>,
    /// The end of the last key, as JSON. An event without it cannot have the field.
    key: Finder<'static>,
    scanner: Scanner,
    /// Whether any event has come from its sources.
    had_events: bool,
    /// A constant that it is compared with.
    rival: Option<Value>,
}

impl Unseen {
    pub(super) fn add(&mut self, subscription: &Subscription) {
        self.subscriptions += 1;
        if self.subscriptions > MOST_SUBSCRIPTIONS {
            return;
        }
        let query = &subscription.plan().query;
        let steps = query.steps().map(|step| (step.var, &step.sources));
        let subqueries = query
            .subqueries()
            .into_iter()
            .map(|it| (it.var, &it.sources));
        let events: Vec<(Var, &Vec<Pattern>)> = steps.chain(subqueries).collect();
        query.expressions(|outer| {
            outer.walk(&mut |expr| {
                let (expr, rival) = compared(expr);
                if let Expr::Var(var, path) = expr
                    && let Some((_, sources)) = events.iter().find(|(it, _)| it == var)
                {
                    self.watch(path, sources, rival);
                }
            });
        });
    }

    fn watch(&mut self, path: &Path, sources: &[Pattern], rival: Option<&Value>) {
        let is_known = |field: &Field| field.path == *path && field.sources == sources;
        let Some(key) = path.last_key() else { return };
        if self.fields.len() < MOST_FIELDS && !self.fields.iter().any(is_known) {
            // Other characters may be written as escapes.
            let tail = key
                .rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .next();
            self.fields.push(Field {
                key: Finder::new(&format!("{}\"", tail.unwrap_or_default())).into_owned(),
                scanner: Scanner::new(std::slice::from_ref(path)),
                path: path.clone(),
                sources: sources.to_vec(),
                had_events: false,
                rival: rival.cloned(),
            });
        }
    }

    #[inline]
    pub(super) fn see(&mut self, event: &Event) {
        if self.fields.is_empty() {
            return;
        }
        self.fields.retain_mut(|field| {
            let is_seen = field.is_in(event);
            self.mismatches
                .extend(is_seen.then(|| field.mismatch()).flatten());
            !is_seen
        });
        self.events += 1;
        let is_sampled =
            self.events <= SAMPLED_FIRST || self.events.is_multiple_of(self.events.isqrt() * 8);
        if is_sampled
            && !self.fields.is_empty()
            && let Ok(value) = Value::from_json(event.json)
        {
            self.gather(&value, &mut Vec::new());
        }
    }

    fn gather(&mut self, value: &Value, path: &mut Vec<Segment>) {
        match value {
            Value::Object(object) => {
                for (key, value) in object.iter() {
                    if self.names.len() < MOST_NAMES && key.len() < 256 {
                        path.push(Segment::Key(key.clone()));
                        self.names
                            .insert(path.iter().cloned().collect::<Path>().to_string());
                        self.gather(value, path);
                        path.pop();
                    }
                }
            }
            Value::List(list) => list.iter().take(8).for_each(|it| self.gather(it, path)),
            _ => {}
        }
    }

    pub(super) fn warn(&self, report: &Report) {
        for mismatch in &self.mismatches {
            report.say(harmless(mismatch));
        }
        for field in self.fields.iter().filter(|field| field.had_events) {
            let (name, sources) = (
                field.path.to_string(),
                field.sources.iter().map(Pattern::to_string),
            );
            let sources = sources.collect::<Vec<_>>().join(", ");
            let hint = self
                .likeliest(&name)
                .map(|other| format!("; did you mean {}?", quoted(other)));
            let warning = format!(
                "warning: no event of {sources} has the field {}{}",
                quoted(&name),
                hint.unwrap_or_default()
            );
            report.say(harmless(&warning));
        }
    }

    /// The same letters in another case or with other gaps, a near spelling, or the name further in.
    fn likeliest(&self, name: &str) -> Option<&str> {
        let letters = |name: &str| {
            name.to_lowercase()
                .replace(|c: char| !c.is_alphanumeric(), "")
        };
        let others = || {
            self.names
                .iter()
                .map(String::as_str)
                .filter(|other| *other != name)
        };
        let is_nested = |other: &&str| {
            other
                .rsplit_once('.')
                .is_some_and(|(_, last)| letters(last) == letters(name))
        };
        let same = others().find(|other| letters(other) == letters(name));
        same.or_else(|| nearest(name, others()))
            .or_else(|| others().find(is_nested))
    }
}

/// The operand of a test, with a constant that it is compared with; or any other expression.
fn compared(expr: &Expr) -> (&Expr, Option<&Value>) {
    let Expr::Test(test) = expr else {
        return (expr, None);
    };
    let rival = match &test.kind {
        TestKind::Compare(_, Expr::Const(value)) | TestKind::Between(Expr::Const(value), _) => {
            Some(value)
        }
        TestKind::In(set) => set.members().first(),
        _ => None,
    };
    (&test.operand, rival)
}

impl Field {
    /// Judges by the event in which it was just seen.
    fn mismatch(&self) -> Option<String> {
        let (value, rival) = (self.scanner.get(0), self.rival.as_ref()?);
        let is_numeral = |text: &str| {
            text.ends_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok()
        };
        let convert = match (&value, rival) {
            (Value::Text(text), Value::Number(_)) if is_numeral(text) => "number",
            (Value::Number(_), Value::Text(text)) if is_numeral(text) => "string",
            _ => return None,
        };
        let path = &self.path;
        Some(format!(
            "warning: {} holds {value}, and is compared with {rival}; a text is never a number, but {convert}({path}) converts",
            quoted(&path.to_string())
        ))
    }

    fn is_in(&mut self, event: &Event) -> bool {
        let is_ours = |sources: &[Pattern]| sources.iter().any(|it| it.matches(event.subject));
        self.had_events = self.had_events || is_ours(&self.sources);
        let Some(at) = self.key.find(event.json).filter(|_| is_ours(&self.sources)) else {
            return false;
        };
        if self.scanner.read(event.json).is_ok() && !self.scanner.get(0).is_null() {
            return true;
        }
        // A field that is there with no value is not misspelt.
        let (before, after) = event.json.split_at(at + self.key.needle().len());
        let value = after
            .trim_ascii_start()
            .strip_prefix(b":")
            .map(<[u8]>::trim_ascii_start);
        let key = self.path.last_key().map(|key| format!("\"{key}\""));
        value.is_some_and(|value| value.starts_with(b"null"))
            && key.is_some_and(|key| before.ends_with(key.as_bytes()))
    }
}

fn quoted(path: &str) -> String {
    if path.contains('`') {
        path.to_owned()
    } else {
        format!("`{path}`")
    }
}
