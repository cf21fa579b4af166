//! Windows, each gathered anew from all the rows of its key.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::aggregate::{contribution, fold};
use super::history::{History, Moment, Placed};
use super::script::Folding;
use super::{Draft, Row, draft};
use crate::eval::Scope;
use crate::ir::{Expr, Grid, Query, Window, WindowKind};
use crate::{Duration, Time, Value};

/// A row under one of its keys.
struct Member<'a> {
    row: &'a Row<'a>,
    key: Vec<Value>,
    /// Which of the row's keys this is.
    choice: usize,
}

impl<'a> Member<'a> {
    fn time(&self) -> Time {
        self.row.event.place.time
    }

    fn moment(&self) -> Moment {
        self.row.event.place.clone()
    }

    fn scope(&self, window: &Window, history: &'a History<'a>) -> Scope<'a, Placed> {
        let mut scope = self.row.scope(history);
        for (key, value) in window.keys.iter().zip(&self.key) {
            scope.set(key.var, value.clone());
        }
        scope
    }
}

struct Report<'m, 'a> {
    members: &'m [Member<'a>],
    moment: Moment,
    bounds: Option<(Time, Time)>,
    ended: bool,
}

impl<'m, 'a> Report<'m, 'a> {
    fn new(members: &'m [Member<'a>], moment: Moment) -> Report<'m, 'a> {
        Report {
            members,
            moment,
            bounds: None,
            ended: false,
        }
    }
}

pub(super) fn reports<'a>(query: &Query, window: &Window, history: &'a History<'a>) -> Vec<Draft> {
    let rows = Row::all(query, history);
    let mut by_key = IndexMap::<Vec<Value>, Vec<Member<'_>>>::new();
    for row in &rows {
        let keys = combinations(&row.scope(history).key_choices(&window.keys));
        for (choice, key) in keys.into_iter().enumerate() {
            by_key
                .entry(key.clone())
                .or_default()
                .push(Member { row, key, choice });
        }
    }
    let mut drafts = Vec::new();
    for members in by_key.values() {
        // A declared aggregate may tell what has left it, so it is carried from report to report.
        let mut carried: Vec<_> = query.aggregates.iter().map(Folding::new).collect();
        let reports = of_one_key(window, members, history).into_iter();
        drafts.extend(reports.filter_map(|it| finish(query, window, it, &mut carried, history)));
    }
    drafts
}

/// Every way of picking one value for each key, with the last changing fastest.
pub(super) fn combinations(choices: &[Vec<Value>]) -> Vec<Vec<Value>> {
    choices.iter().fold(vec![Vec::new()], |keys, choices| {
        let extended = |key: &Vec<Value>| {
            let longer = choices
                .iter()
                .map(|it| [key.clone(), vec![it.clone()]].concat());
            longer.collect::<Vec<_>>()
        };
        keys.iter().flat_map(extended).collect()
    })
}

fn of_one_key<'m, 'a>(
    window: &Window,
    members: &'m [Member<'a>],
    history: &'a History<'a>,
) -> Vec<Report<'m, 'a>> {
    let since = |time| members.partition_point(|member| member.time() < time);
    let numbered = members.iter().enumerate();
    match &window.kind {
        WindowKind::Fixed(grid) => {
            let all: BTreeSet<_> = members
                .iter()
                .flat_map(|it| windows_around(grid, it.time()))
                .collect();
            let report = |(start, end)| Report {
                bounds: Some((start, end)),
                ..Report::new(
                    &members[since(start)..since(end)],
                    Moment::deadline(end - Duration::NANOSECOND),
                )
            };
            all.into_iter().map(report).collect()
        }
        WindowKind::Sliding(length) => numbered
            .map(|(at, it)| Report::new(&members[since(it.time() - *length)..=at], it.moment()))
            .collect(),
        WindowKind::Session(gap) => {
            let sessions = members.chunk_by(|a, b| b.time() - a.time() <= *gap);
            sessions
                .map(|it| Report::new(it, Moment::deadline(it[it.len() - 1].time() + *gap)))
                .collect()
        }
        WindowKind::Rows { size, every } => {
            let full = members.windows(*size as usize).step_by(*every as usize);
            full.map(|it| Report::new(it, it[it.len() - 1].moment()))
                .collect()
        }
        WindowKind::While(condition, length) => {
            runs(condition, *length, members, |it| it.scope(window, history))
        }
    }
}

pub(super) fn windows_around(grid: &Grid, time: Time) -> impl Iterator<Item = (Time, Time)> {
    let later =
        |&(_, end): &(Time, Time)| Some(grid.first_ending_after(end)).filter(|next| next.1 > end);
    std::iter::successors(Some(grid.first_ending_after(time)), later)
        .take_while(move |(start, _)| *start <= time)
}

fn runs<'m, 'a>(
    condition: &Expr,
    length: Option<Duration>,
    members: &'m [Member<'a>],
    scope: impl Fn(&Member<'a>) -> Scope<'a, Placed>,
) -> Vec<Report<'m, 'a>> {
    let mut reports = Vec::new();
    let mut rest = members;
    while !rest.is_empty() {
        let unbroken = rest
            .iter()
            .take_while(|it| scope(it).passes(condition))
            .count();
        let (run, failing) = (&rest[..unbroken], rest.get(unbroken));
        rest = rest.get(unbroken + 1..).unwrap_or(&[]);
        let Some(first) = run.first() else { continue };
        match length.map(|length| first.time() + length) {
            None => reports.push(Report::new(&run[..1], first.moment())),
            Some(due) if failing.is_some_and(|it| it.time() <= due) => continue,
            Some(due) => reports.push(Report::new(
                &run[..run.partition_point(|it| it.time() <= due)],
                Moment::deadline(due),
            )),
        }
        reports.extend(failing.map(|it| Report {
            ended: true,
            ..Report::new(run, it.moment())
        }));
    }
    reports
}

fn finish<'a>(
    query: &Query,
    window: &Window,
    report: Report<'_, 'a>,
    carried: &mut [Option<Folding<'_>>],
    history: &'a History<'a>,
) -> Option<Draft> {
    let (oldest, newest) = (report.members.first()?, report.members.last()?);
    let mut scope = newest.scope(window, history);
    let (start, end) = report.bounds.map_or(
        (oldest.row.event.event.time, newest.row.event.event.time),
        |(a, b)| (Some(a), Some(b)),
    );
    scope.set(window.start, start.map(Time::nanos).into());
    scope.set(window.end, end.map(Time::nanos).into());
    scope.set(window.ended, report.ended.into());
    for (aggregate, carried) in query.aggregates.iter().zip(carried) {
        let contributions = report
            .members
            .iter()
            .map(|it| contribution(aggregate, &mut it.scope(window, history)));
        let value = match carried {
            None => fold(aggregate, contributions, history),
            Some(folding) => {
                let numbers = report.members.iter().map(|it| it.row.number);
                let members = numbers.zip(contributions).collect();
                history.look_from(&report.moment);
                history.unless_stopped(|| folding.value(members).ok())
            }
        };
        scope.set(aggregate.var, value);
    }
    history.look_from(&report.moment);
    let [event, element] = oldest.row.number;
    draft(
        query,
        &mut scope,
        report.moment,
        [event, element, oldest.choice],
        Value::default,
    )
}
