//! What a subscription holds at present, in words: for `why`, and for `sub show`.

use std::fmt;

use harken_lang::eval::Scope;
use harken_lang::ir::{Expr, Mode, Query, Shape, Var, shown_sources};
use harken_lang::{Object, Text, Time, Value};
use serde::Serialize;

use super::shared::State;
use super::{Context, Kind, Tiers};
use crate::reader::Record;

/// Of each kind, only this many of the oldest are listed.
const MOST_LISTED: usize = 10;

/// A subscription's open windows, attempts and ranges, and the events that it keeps.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Holding {
    /// As the cap counts them, shared ones included.
    entries: usize,
    /// How many windows, attempts or ranges are open, listed or not.
    open: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    windows: Vec<OpenWindow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    waiting: Vec<Wait>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kept: Vec<Kept>,
    /// What its task, view or trigger holds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mining: Vec<String>,
    /// How many events did not fit that.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<u64>,
    /// How many of its jobs wait for their outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    jobs: Option<usize>,
}

impl Holding {
    /// How many entries of state it counts for.
    pub fn entries(&self) -> usize {
        self.entries
    }

    pub(crate) fn add_mining(
        &mut self,
        entries: usize,
        notes: Vec<String>,
        skipped: u64,
        jobs: usize,
    ) {
        self.entries += entries;
        (self.mining, self.skipped, self.jobs) = (notes, Some(skipped), Some(jobs));
    }
}

#[derive(Clone, Debug, Serialize)]
struct OpenWindow {
    key: Value,
    since: Option<String>,
    aggregates: Value,
}

/// An attempt of a sequence, or an event whose subquery is not decided.
#[derive(Clone, Debug, Serialize)]
struct Wait {
    since: String,
    key: Value,
    /// From 1. None for a subquery.
    step: Option<usize>,
    waits_for: String,
    until: String,
}

#[derive(Clone, Debug, Serialize)]
struct Kept {
    source: String,
    entries: usize,
}

impl Tiers {
    /// `query` is the operator's plan in full, for the words.
    pub(crate) fn holding(&self, slot: u32, query: &Query, context: Context<'_>) -> Holding {
        let operator = &self.operators[slot as usize];
        let program = &self.programs[operator.head.program];
        let mut holding = Holding {
            entries: operator.entries(),
            ..Holding::default()
        };
        let named = |var: Var| query.names[var.0 as usize].clone();
        let wait = |first: &Record, step, waits_for, until: Time| {
            let mut scope = Scope::of(&context, first);
            let key = program.by().iter().map(|key| {
                (
                    key.shown(&[Text::default()]).to_string().into(),
                    scope.get(key),
                )
            });
            Wait {
                since: first.instant().to_string(),
                key: Object::from_iter(key).into(),
                step,
                waits_for,
                until: until.to_string(),
            }
        };
        let store = |slot: u32| self.past.stores.item(slot as usize).entries();
        match (&operator.kind, &query.shape) {
            (Kind::Sequence(attempts), _) => {
                holding.open = attempts.progress().count();
                let listed = attempts.progress().take(MOST_LISTED);
                holding.waiting.extend(listed.map(|(first, step, until)| {
                    let (step, waits_for) = awaited(query, step);
                    wait(first, Some(step), waits_for, until)
                }));
            }
            (Kind::Monitor(monitor), _) => {
                let mut ranges: Vec<_> = monitor.progress().collect();
                ranges.sort_by_key(|(first, at, until)| (first.number, *at, *until));
                holding.open = ranges.len();
                let written = query.subqueries();
                for (first, at, until) in ranges.into_iter().take(MOST_LISTED) {
                    let subquery = written
                        .iter()
                        .find(|it| it.var == program.subqueries[at].subquery.var);
                    let shown = subquery.map(|it| {
                        Expr::Subquery(Box::new((*it).clone()))
                            .shown(&query.names)
                            .to_string()
                    });
                    holding
                        .waiting
                        .push(wait(first, None, shown.unwrap_or_default(), until));
                }
            }
            (Kind::Join(first), _) => {
                if let Kind::Join(second) = &self.operators[first.partner as usize].kind {
                    let sides = query.steps().zip([second.store, first.store]);
                    holding.kept.extend(sides.map(|(step, slot)| Kept {
                        source: shown_sources(&step.sources),
                        entries: store(slot),
                    }));
                }
            }
            (Kind::Window(reader), Shape::Window(window)) => {
                let item = self.windows.item(reader.window as usize);
                let (count, oldest) = item.contents(MOST_LISTED);
                (holding.open, holding.entries) = (count, holding.entries + item.entries());
                holding.windows.extend(oldest.into_iter().map(|report| {
                    let totals = query.aggregates.iter().zip(&reader.places).map(|(it, at)| {
                        (
                            named(it.var),
                            report
                                .totals
                                .as_ref()
                                .map_or(Value::Null, |all| all[*at].clone()),
                        )
                    });
                    OpenWindow {
                        aggregates: Object::from_iter(totals).into(),
                        key: Object::from_iter(
                            window.keys.iter().map(|key| named(key.var)).zip(report.key),
                        )
                        .into(),
                        since: report.start.map(|time| time.to_string()),
                    }
                }));
            }
            _ => {}
        }
        for (lookup, inner) in operator.head.lookups.iter().zip(&program.subqueries) {
            holding.kept.push(Kept {
                source: shown_sources(&inner.subquery.sources),
                entries: lookup.store.map_or(0, store) + self.past.summarised(lookup),
            });
        }
        holding.entries += holding.kept.iter().map(|it| it.entries).sum::<usize>();
        holding
    }
}

/// The step that an attempt waits at, from 1, and what it waits for.
fn awaited(query: &Query, at: usize) -> (usize, String) {
    let steps: Vec<_> = query.steps().collect();
    let at = at.min(steps.len() - 1);
    let mut words = shown_sources(&steps[at].sources);
    if steps[at].condition != Expr::TRUE {
        words = format!("{words} where {}", steps[at].condition.shown(&query.names));
    }
    (
        at + 1,
        if steps[at].mode == Mode::No {
            format!("no {words}")
        } else {
            words
        },
    )
}

/// Nothing where there is only one key.
fn of(key: &Value) -> String {
    match key {
        Value::Object(parts) if parts.is_empty() => String::new(),
        _ => format!(" of {key}"),
    }
}

impl fmt::Display for OpenWindow {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the window{} holds {}", of(&self.key), self.aggregates)?;
        self.since
            .iter()
            .try_for_each(|time| write!(out, " since {time}"))
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (since, key) = (&self.since, of(&self.key));
        match self.step {
            Some(step) => write!(out, "the attempt{key} from {since} waits at step {step}")?,
            None => write!(out, "the event at {since} waits")?,
        }
        write!(out, " for {}, until {}", self.waits_for, self.until)
    }
}

impl fmt::Display for Holding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let windows = self.windows.iter().map(OpenWindow::to_string);
        let waiting = self.waiting.iter().map(Wait::to_string);
        let unlisted = self.open - self.windows.len() - self.waiting.len();
        let kept = self
            .kept
            .iter()
            .map(|it| format!("entries kept of {}: {}", it.source, it.entries));
        let lines: Vec<_> = windows
            .chain(waiting)
            .chain((unlisted > 0).then(|| format!("and {unlisted} more")))
            .chain(kept)
            .chain(self.mining.iter().cloned())
            .chain(
                self.skipped
                    .filter(|it| *it > 0)
                    .map(|it| format!("events that did not fit: {it}")),
            )
            .chain(
                self.jobs
                    .filter(|it| *it > 0)
                    .map(|it| format!("jobs that wait: {it}")),
            )
            .collect();
        out.write_str(&if lines.is_empty() {
            "nothing is open".into()
        } else {
            lines.join("\n")
        })
    }
}
