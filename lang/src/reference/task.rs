//! What a task is told and when, worked out from all the events of each key at once.

use indexmap::IndexMap;

use super::history::Moment;
use super::{Draft, window};
use crate::ir::{Run, WindowKind};
use crate::{Duration, Subscription, Time, Value};

/// Runs the tasks of models for the reference evaluator, which knows no algorithm.
pub trait Tasks {
    /// Makes these calls in order, on new models, and gives the results of each.
    fn replay(&self, calls: &[TaskCall]) -> Vec<Vec<Value>>;
}

/// One thing that a subscription tells its task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskCall {
    /// Whose task. All calls with one `caller` have the same.
    pub subscription: std::rc::Rc<Subscription>,
    /// The subscription's number, and which of a trigger's instances it is.
    pub caller: [usize; 2],
    /// The values of `by`.
    pub key: Vec<Value>,
    /// When.
    pub time: Time,
    /// What.
    pub signal: Signal,
}

/// What happens to the window of a task.
#[derive(Clone, Debug)]
pub enum Signal {
    /// This event enters.
    Enter(Value),
    /// The oldest leaves.
    Leave,
    /// It reports.
    Report,
}

/// A draft under one of its keys.
#[derive(Clone, Copy)]
struct Member<'a> {
    number: usize,
    draft: &'a Draft,
}

/// With the number of the member that it is ordered by.
type Signals = Vec<(Moment, usize, Signal)>;

/// `end` is when the input ends.
pub(super) fn signals(
    run: &Run,
    drafts: &[Draft],
    end: &Moment,
) -> Vec<(Moment, Vec<Value>, Signal)> {
    let mut by_key = IndexMap::<Vec<Value>, Vec<Member<'_>>>::new();
    let keyed = drafts.iter().flat_map(|draft| {
        let keys = window::combinations(&draft.model_keys);
        keys.into_iter().map(move |key| (key, draft))
    });
    for (number, (key, draft)) in keyed.enumerate() {
        by_key
            .entry(key)
            .or_default()
            .push(Member { number, draft });
    }
    let last = drafts
        .last()
        .map(|it| it.moment.time)
        .filter(|it| *it > end.time);
    let end = last.map_or(end.clone(), Moment::deadline);
    let mut all = Vec::new();
    for (key, members) in &by_key {
        let of_key = of_one_key(run.window.as_ref(), members, &end).into_iter();
        all.extend(of_key.map(|(moment, number, signal)| (moment, number, key.clone(), signal)));
    }
    all.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
    all.into_iter()
        .map(|(moment, _, key, signal)| (moment, key, signal))
        .collect()
}

fn of_one_key(window: Option<&WindowKind>, members: &[Member<'_>], end: &Moment) -> Signals {
    let time = |it: &Member<'_>| it.draft.moment.time;
    let at = |it: &Member<'_>, signal| (it.draft.moment.clone(), it.number, signal);
    let enter = |it: &Member<'_>| at(it, Signal::Enter(it.draft.data.clone()));
    let due = |time, oldest: &Member<'_>, signal| (Moment::deadline(time), oldest.number, signal);
    let mut signals = Signals::new();
    match window {
        None => {
            signals.extend(members.iter().map(enter));
            signals.push((end.clone(), members[0].number, Signal::Report));
        }
        Some(WindowKind::Sliding(length)) => {
            for it in members {
                let leave = due(time(it) + *length, it, Signal::Leave);
                signals.extend([enter(it), at(it, Signal::Report), leave]);
            }
        }
        Some(WindowKind::Rows { size, every }) => {
            for (count, it) in (1..).zip(members) {
                signals.extend((count > *size).then(|| at(it, Signal::Leave)));
                signals.push(enter(it));
                let reports = count >= *size && (count - size) % every == 0;
                signals.extend(reports.then(|| at(it, Signal::Report)));
            }
        }
        Some(WindowKind::Session(gap)) => {
            for session in members.chunk_by(|a, b| time(b) - time(a) <= *gap) {
                let closes = |signal| {
                    due(
                        time(&session[session.len() - 1]) + *gap,
                        &session[0],
                        signal,
                    )
                };
                signals.extend(session.iter().map(enter));
                signals.push(closes(Signal::Report));
                signals.extend(session.iter().map(|_| closes(Signal::Leave)));
            }
        }
        Some(WindowKind::Fixed(grid)) => {
            let around = |it: &Member<'_>| window::windows_around(grid, time(it));
            let all: std::collections::BTreeSet<_> = members.iter().flat_map(around).collect();
            signals.extend(
                members
                    .iter()
                    .filter(|it| around(it).next().is_some())
                    .map(enter),
            );
            for (start, end) in all {
                let since = |from| members.partition_point(|it| time(it) < from);
                let inside = &members[since(start)..since(end)];
                let closes = |signal| due(end - Duration::NANOSECOND, &inside[0], signal);
                let leaving = inside
                    .iter()
                    .filter(|it| around(it).last() == Some((start, end)));
                signals.push(closes(Signal::Report));
                signals.extend(leaving.map(|_| closes(Signal::Leave)));
            }
        }
        Some(WindowKind::While(_, length)) => {
            for stretch in members.split_inclusive(|it| !it.draft.goes_on) {
                let failing = stretch.last().filter(|it| !it.draft.goes_on);
                let run = &stretch[..stretch.len() - usize::from(failing.is_some())];
                let Some(first) = run.first() else { continue };
                signals.extend(run.iter().map(enter));
                let report = match length.map(|length| time(first) + length) {
                    None => Some(at(first, Signal::Report)),
                    Some(then) if failing.is_some_and(|it| time(it) <= then) => None,
                    Some(then) => Some(due(then, first, Signal::Report)),
                };
                if let Some(failing) = failing {
                    signals.extend(report.is_some().then(|| at(failing, Signal::Report)));
                    signals.extend(run.iter().map(|_| at(failing, Signal::Leave)));
                }
                signals.extend(report);
            }
        }
    }
    signals
}
