//! One pass over all subscriptions, tasks and triggers included.
//!
//! What a shared model answers hangs on what later subscriptions have taught it. So a pass takes
//! its tasks' results from the pass before, and passes go on until nothing changes. Effects follow
//! their causes, so each pass gets more of them right.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::history::{History, Moment, Placed, Views};
use super::task::{TaskCall, signals};
use super::{Draft, Found, Reference, drafts, limited};
use crate::ir::{Ending, Reaction};
use crate::{Duration, Event, Subscription, Time, Value};

/// By caller.
pub(super) type Answers = BTreeMap<[usize; 2], Vec<(Moment, Value)>>;

pub(super) struct Round<'a> {
    reference: &'a Reference,
    answers: &'a Answers,
    all: Vec<Placed>,
    /// How many of those are input, and the times of the first and the last.
    inputs: usize,
    span: (Time, Time),
    views: Views,
    calls: Vec<(Moment, TaskCall)>,
    found: Vec<(Moment, Found)>,
}

/// A subscription that a trigger has made.
struct Instance {
    bindings: Vec<Value>,
    since: Moment,
    until: Time,
}

impl<'a> Round<'a> {
    /// The results, and what the tasks make of the calls that came with them.
    pub(super) fn run(reference: &'a Reference, answers: &'a Answers) -> (Vec<Found>, Answers) {
        let inputs = reference.events.iter().cloned().enumerate();
        let all: Vec<_> = inputs
            .map(|(number, event)| Placed::input(number, event))
            .collect();
        let times = || all.iter().map(|it| it.place.time);
        let mut round = Round {
            reference,
            answers,
            inputs: all.len(),
            span: (
                times().min().unwrap_or_default(),
                times().max().unwrap_or_default(),
            ),
            all,
            views: Views::new(),
            calls: Vec::new(),
            found: Vec::new(),
        };
        for (number, subscription) in reference.subscriptions.iter().enumerate() {
            round.evaluate(number, subscription);
        }
        round.found.sort_by(|a, b| a.0.cmp(&b.0));
        let answers = round.ask_tasks();
        (round.found.into_iter().map(|it| it.1).collect(), answers)
    }

    fn evaluate(&mut self, number: usize, subscription: &Subscription) {
        let mut results = self.results([number, 0], subscription, None);
        match subscription.checked().ending.as_deref() {
            Some(Ending::View(key)) => {
                let rows = results.into_iter().filter_map(|(draft, _)| {
                    let key = crate::eval::view_key(&key.read(&draft.data))?;
                    Some((draft.moment.in_turn(number), key, draft.data))
                });
                self.views
                    .insert(subscription.topic().name.clone(), rows.collect());
                return;
            }
            Some(Ending::Trigger(trigger)) => {
                let cues = results.into_iter().filter_map(|(draft, _)| {
                    let bindings = subscription.bindings(&draft.data).ok()?;
                    Some((subscription.bound(&bindings).ok()?, bindings, draft.moment))
                });
                let cues = cues.collect();
                results = match trigger.reaction {
                    Reaction::Subscribe(length) => self.follow(number, cues, length),
                    Reaction::Query(length) => self.look_back(number, cues, length),
                };
            }
            Some(Ending::Run(_)) | None => {}
        }
        let timed = self.all[..self.inputs]
            .iter()
            .any(|it| it.event.time.is_some());
        for (ordinal, (draft, suppressed)) in results.into_iter().enumerate() {
            let topic = subscription.topic().clone();
            let place = draft.moment.of_result(number, ordinal);
            let mut event = Event::new(&topic.to_string(), draft.data.clone());
            event.time = timed.then_some(place.time);
            let found = Found {
                topic,
                time: event.time,
                data: draft.data,
                suppressed,
            };
            self.found.push((place.clone(), found));
            self.all.push(Placed { place, event });
        }
    }

    /// A query's results, or those of its task.
    fn results(
        &mut self,
        caller: [usize; 2],
        subscription: &Subscription,
        life: Option<&Instance>,
    ) -> Vec<(Draft, u64)> {
        let (query, tables) = (subscription.checked(), &self.reference.tables);
        let mut end = Moment::deadline(life.map_or(self.span.1, |it| it.until));
        let mut rows = Vec::new();
        if let Some(name) = subscription.trained_on() {
            end = Moment::of_table(self.span.0, caller[0]);
            let sorted = tables.find(name).into_iter().flat_map(|it| it.sorted());
            rows.extend(sorted.map(|(_, row)| Placed {
                place: end.clone(),
                event: Event::new(name.subject().as_str(), row.into()),
            }));
        }
        let is_alive = |moment: &Moment| {
            life.is_none_or(|it| it.since.in_turn(caller[0]) < *moment && moment.time <= it.until)
        };
        let events = self
            .all
            .iter()
            .chain(&rows)
            .filter(|it| is_alive(&it.place));
        let history = History::new(query, events, tables, &self.views);
        let mut results = limited(query, drafts(query, &history));
        results.retain(|(draft, _)| history.runs_at(&draft.moment) && is_alive(&draft.moment));
        let Some(run) = query.run() else {
            return results;
        };
        let (inputs, _): (Vec<_>, Vec<u64>) = results.into_iter().unzip();
        let subscription = Rc::new(subscription.clone());
        for (moment, key, signal) in signals(run, &inputs, &end) {
            let call = TaskCall {
                subscription: subscription.clone(),
                caller,
                key,
                time: moment.time,
                signal,
            };
            self.calls
                .extend(is_alive(&moment).then(|| (moment.in_turn(caller[0]), call)));
        }
        let answers = self.answers.get(&caller).into_iter().flatten().cloned();
        answers
            .map(|(moment, data)| (Draft::of(moment, data), 0))
            .collect()
    }

    fn ask_tasks(&mut self) -> Answers {
        let mut answers = Answers::new();
        let Some(tasks) = &self.reference.tasks else {
            return answers;
        };
        self.calls
            .sort_by(|a, b| (&a.0, a.1.caller).cmp(&(&b.0, b.1.caller)));
        let (moments, calls): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.calls).into_iter().unzip();
        for ((moment, call), results) in moments.iter().zip(&calls).zip(tasks.replay(&calls)) {
            let run = call.subscription.checked().run();
            for result in results {
                let result = run.map_or(Value::Null, |run| run.keyed(&call.key, result));
                answers
                    .entry(call.caller)
                    .or_default()
                    .push((moment.clone(), result));
            }
        }
        answers
    }

    fn follow(
        &mut self,
        number: usize,
        cues: Vec<(Subscription, Vec<Value>, Moment)>,
        length: Duration,
    ) -> Vec<(Draft, u64)> {
        let mut instances: Vec<(Subscription, Instance)> = Vec::new();
        for (bound, bindings, since) in cues {
            let until = since.time + length;
            let mut all = instances.iter_mut().map(|it| &mut it.1);
            match all.find(|it| it.bindings == bindings && it.until >= since.time) {
                Some(alive) => alive.until = until,
                None => instances.push((
                    bound,
                    Instance {
                        bindings,
                        since,
                        until,
                    },
                )),
            }
        }
        let mut results = Vec::new();
        for (ordinal, (bound, instance)) in (1..).zip(&instances) {
            results.extend(self.results([number, ordinal], bound, Some(instance)));
        }
        results.sort_by_key(|(draft, _)| draft.moment.in_turn(number));
        results
    }

    fn look_back(
        &self,
        number: usize,
        cues: Vec<(Subscription, Vec<Value>, Moment)>,
        length: Duration,
    ) -> Vec<(Draft, u64)> {
        let mut results = Vec::new();
        for (bound, _, moment) in cues {
            let (sources, now) = (bound.checked().sources(), moment.in_turn(number));
            let is_archived = |it: &&Placed| {
                it.is_on(&sources) && it.place <= now && it.place.time >= now.time - length
            };
            let mut archive: Vec<_> = self.all.iter().filter(is_archived).collect();
            archive.sort_by_key(|it| &it.place);
            let inner = Reference {
                subscriptions: vec![bound],
                tables: self.reference.tables.clone(),
                events: archive.into_iter().map(|it| it.event.clone()).collect(),
                tasks: self.reference.tasks.clone(),
            };
            let found = inner.run().into_iter();
            results.extend(found.map(|it| (Draft::of(moment.clone(), it.data), it.suppressed)));
        }
        results
    }
}
