//! Why an event fits a query or does not: which tests held and failed, with the values seen.

use std::fmt;

use serde::Serialize;

use crate::eval::Scope;
use crate::ir::{Expr, Query, Shape, shown_sources};
use crate::{Event, Pattern, Subscription, Tables, Value};

/// The verdict on one event, with its reasons.
#[derive(Clone, Debug, Serialize)]
pub struct Why {
    name: String,
    /// Unknown while it hangs on other events.
    matched: Option<bool>,
    tests: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    results: Vec<Value>,
}

/// One condition, and those inside it.
#[derive(Clone, Debug, Serialize)]
struct Finding {
    test: String,
    held: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    seen: Vec<Seen>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tests: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize)]
struct Seen {
    expression: String,
    value: Value,
}

/// Of a long list, only this many elements are gone through.
const MOST_ELEMENTS: usize = 10;

/// Tests `event` against `subscription` as it was written, as far as one event can be.
pub fn why(subscription: &Subscription, event: &Event, tables: &Tables) -> Why {
    let query = subscription.checked();
    let mut scope = Scope::of(tables, event);
    let reads_it = reads(&query.first.sources, event);
    let mut source = Finding::new(
        format!("from {}", shown_sources(&query.first.sources)),
        Some(reads_it),
    );
    source.seen.push(Seen {
        expression: "subject()".into(),
        value: event.subject.clone().into(),
    });

    let (mut rows, mut results) = (Vec::new(), Vec::new());
    for row in scope.rows(query.each.as_ref()) {
        let mut finding = Finding::new(String::new(), None);
        if let Some((var, element)) = row {
            finding.test = format!("{} = {}", query.names[var.0 as usize], shortened(&element));
            scope.set(var, element);
        }
        finding.tests = examine_row(query, &mut scope);
        finding.held = all_held(&finding.tests);
        if reads_it
            && finding.held == Some(true)
            && query.shape == Shape::Single
            && query.ending.is_none()
        {
            results.push(
                query
                    .select
                    .as_ref()
                    .map_or(event.data.clone(), |it| scope.columns(it).into()),
            );
        }
        rows.push(finding);
    }
    let mut tests = vec![source];
    match &query.each {
        None => tests.append(&mut rows[0].tests),
        Some(each) => {
            let held = crate::eval::settle(
                true,
                rows.iter().map(|row| row.held.ok_or(crate::eval::Pending)),
            );
            rows.truncate(MOST_ELEMENTS);
            tests.push(Finding {
                tests: rows,
                ..Finding::new(
                    format!("each {}", each.value.shown(&query.names)),
                    held.ok(),
                )
            });
        }
    }
    let further = further_parts(query, event, &mut scope);
    let may_take_part = further.iter().any(|part| part.held != Some(false));
    let matched = all_held(&tests).filter(|matched| *matched || !may_take_part);
    // The first step says nothing about an event that is there for another.
    if !reads_it && !further.is_empty() {
        tests.clear();
    }
    tests.extend(further);
    Why {
        name: subscription.topic().name.to_string(),
        matched,
        tests,
        results,
    }
}

fn reads(sources: &[Pattern], event: &Event) -> bool {
    sources.iter().any(|source| source.matches(&event.subject))
}

/// The later steps and the subqueries that read the event's subject, with the tests that the event
/// settles alone.
fn further_parts<'a>(
    query: &Query,
    event: &'a Event,
    scope: &mut Scope<'a, Event>,
) -> Vec<Finding> {
    let steps = query
        .steps()
        .zip(1..)
        .skip(1)
        .map(|(it, number)| (format!("step {number}"), &it.sources, &it.condition, it.var));
    let subqueries = query
        .subqueries()
        .into_iter()
        .map(|it| ("subquery".to_owned(), &it.sources, &it.condition, it.var));
    let parts = steps
        .chain(subqueries)
        .filter(|(_, sources, ..)| reads(sources, event));
    let examined = parts.map(|(part, sources, condition, var)| {
        scope.bind(var, event);
        let tests = condition
            .conjuncts()
            .iter()
            .map(|it| match it.is_local_to(var) {
                true => examine(it, query, scope),
                false => Finding::new(it.shown(&query.names).to_string(), None),
            });
        let tests: Vec<_> = tests.collect();
        let held = all_held(&tests);
        Finding {
            tests,
            ..Finding::new(format!("{part}: from {}", shown_sources(sources)), held)
        }
    });
    examined.collect()
}

fn examine_row(query: &Query, scope: &mut Scope<'_, Event>) -> Vec<Finding> {
    let mut findings: Vec<_> = query
        .first
        .condition
        .conjuncts()
        .iter()
        .map(|it| examine(it, query, scope))
        .collect();
    if query.shape != Shape::Single
        || query
            .select
            .as_ref()
            .is_some_and(|it| scope.bind_columns(it).is_err())
    {
        findings.push(Finding::new(
            "the rest depends on other events".into(),
            None,
        ));
        return findings;
    }
    for conjunct in query.having.conjuncts() {
        let finding = examine(conjunct, query, scope);
        findings.push(Finding {
            test: format!("having {}", finding.test),
            ..finding
        });
    }
    findings
}

fn all_held(findings: &[Finding]) -> Option<bool> {
    crate::eval::settle(
        false,
        findings
            .iter()
            .map(|it| it.held.ok_or(crate::eval::Pending)),
    )
    .ok()
}

fn examine(condition: &Expr, query: &Query, scope: &mut Scope<'_, Event>) -> Finding {
    let mut finding = Finding::new(
        condition.shown(&query.names).to_string(),
        scope.holds(condition).ok(),
    );
    match condition {
        Expr::And(parts) | Expr::Or(parts) => {
            finding.tests = parts.iter().map(|it| examine(it, query, scope)).collect()
        }
        Expr::Not(inner) => {
            let inner = examine(inner, query, scope);
            (finding.seen, finding.tests) = (inner.seen, inner.tests);
        }
        Expr::Quantified(it) => {
            finding.note(&it.list, query, scope);
            for element in scope.get(&it.list).elements().iter().take(MOST_ELEMENTS) {
                scope.set(it.var, element.clone());
                finding.tests.push(examine(&it.condition, query, scope));
            }
        }
        Expr::Test(_) => condition.children(|operand| finding.note(operand, query, scope)),
        _ => {}
    }
    finding
}

impl Finding {
    fn new(test: String, held: Option<bool>) -> Finding {
        Finding {
            test,
            held,
            seen: Vec::new(),
            tests: Vec::new(),
        }
    }

    /// Records the value of an operand, and of the fields that it is computed from.
    fn note(&mut self, operand: &Expr, query: &Query, scope: &mut Scope<'_, Event>) {
        let free = operand.free_vars();
        let mut parts = vec![operand];
        operand.walk(&mut |part| {
            parts.extend(matches!(part, Expr::Var(var, _) if free.contains(var)).then_some(part))
        });
        for part in parts.into_iter().filter(|_| !free.is_empty()) {
            let expression = part.shown(&query.names).to_string();
            if let (Ok(value), false) = (
                scope.value(part),
                self.seen.iter().any(|it| it.expression == expression),
            ) {
                self.seen.push(Seen { expression, value });
            }
        }
    }

    fn write(&self, depth: usize, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = self
            .held
            .map_or("open  ", |held| if held { "held  " } else { "failed" });
        write!(
            out,
            "\n{:indent$}{verdict}  {}",
            "",
            self.test,
            indent = 2 * depth
        )?;
        for (at, Seen { expression, value }) in self.seen.iter().enumerate() {
            let shown = if value.is_null() {
                "missing or null".into()
            } else {
                shortened(value)
            };
            write!(
                out,
                "{}{expression} is {shown}",
                if at == 0 { "    -- " } else { ", " }
            )?;
        }
        self.tests
            .iter()
            .try_for_each(|inner| inner.write(depth + 1, out))
    }
}

fn shortened(value: &Value) -> String {
    let json = value.to_string();
    match json.char_indices().nth(80) {
        Some((end, _)) => format!("{}…", &json[..end]),
        None => json,
    }
}

impl Why {
    /// Settles the verdict with the results that an engine gave for this event.
    pub fn with_results(mut self, results: Vec<Value>) -> Why {
        if !results.is_empty() {
            self.matched = Some(true);
        }
        self.results = results;
        self
    }

    /// Writes the tests of the condition alone, each on a line of its own.
    pub(crate) fn write_tests(&self, depth: usize, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tests = self.tests.iter().skip(1);
        tests.try_for_each(|finding| finding.write(depth, out))
    }
}

impl fmt::Display for Why {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = self.matched.map_or("depends on other events", |it| {
            if it { "matches" } else { "does not match" }
        });
        write!(out, "{}: {verdict}", self.name)?;
        self.tests
            .iter()
            .try_for_each(|finding| finding.write(1, out))?;
        self.results
            .iter()
            .try_for_each(|result| write!(out, "\n  result  {result}"))
    }
}
