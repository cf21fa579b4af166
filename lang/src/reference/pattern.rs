//! Sequences, with each attempt followed on its own, and joins, pair by pair.

use super::aggregate::{contribution, fold};
use super::history::{History, Moment, Placed};
use super::{Draft, draft};
use crate::eval::Scope;
use crate::ir::{Mode, Query, Sequence, Step, Var};
use crate::{Object, Value};

/// The events taken, with their steps, in order.
type Taken<'q, 'a> = Vec<(&'q Step, &'a Placed)>;

struct Matcher<'q, 'a> {
    query: &'q Query,
    pattern: &'q Sequence,
    history: &'a History<'a>,
}

pub(super) fn sequences<'a>(
    query: &Query,
    pattern: &Sequence,
    history: &'a History<'a>,
) -> Vec<Draft> {
    let matcher = Matcher {
        query,
        pattern,
        history,
    };
    let mut successes = Vec::new();
    for (number, first, key) in matcher.starts() {
        let outcome = matcher.follow(first, &key);
        let draft =
            outcome.and_then(|(taken, moment)| matcher.finish(&taken, moment, [number, 0, 0]));
        successes.extend(draft.map(|draft| (draft, first, key)));
    }
    successes.sort_by(|a, b| a.0.moment.cmp(&b.0.moment));
    let mut last_success = std::collections::HashMap::<Vec<Value>, Moment>::new();
    successes.retain(|(draft, first, key)| {
        let dropped = pattern.once
            && last_success
                .get(key)
                .is_some_and(|moment| first.place <= *moment);
        if !dropped {
            last_success.insert(key.clone(), draft.moment.clone());
        }
        !dropped
    });
    successes.into_iter().map(|(draft, ..)| draft).collect()
}

pub(super) fn joins<'a>(query: &Query, pattern: &Sequence, history: &'a History<'a>) -> Vec<Draft> {
    let matcher = Matcher {
        query,
        pattern,
        history,
    };
    let mut drafts = Vec::new();
    for (number, first, key) in matcher.starts() {
        let (taken, step) = (vec![(&query.first, first)], &pattern.steps[0]);
        for (other, second) in history.during(
            first.place.time - pattern.within,
            first.place.time + pattern.within,
        ) {
            if other != number
                && matcher.fits(&taken, step, second)
                && matcher.key(second).as_ref() == Some(&key)
            {
                let moment = first.place.clone().max(second.place.clone());
                drafts.extend(matcher.finish(
                    &vec![taken[0], (step, second)],
                    moment,
                    [number, other, 0],
                ));
            }
        }
    }
    drafts
}

impl<'q, 'a> Matcher<'q, 'a> {
    fn starts(&self) -> impl Iterator<Item = (usize, &'a Placed, Vec<Value>)> {
        let events = self.history.on(&self.query.first.sources).into_iter();
        let fitting = events.filter(|(_, event)| self.fits(&Vec::new(), &self.query.first, event));
        fitting.filter_map(|(number, event)| Some((number, event, self.key(event)?)))
    }

    fn key(&self, event: &'a Placed) -> Option<Vec<Value>> {
        self.history.look_from(&event.place);
        let mut scope = Scope::of(self.history, event);
        self.pattern
            .keys
            .iter()
            .map(|key| Some(scope.get(key)).filter(|it| !it.is_null()))
            .collect()
    }

    fn scope(&self, taken: &Taken<'q, 'a>) -> Scope<'a, Placed> {
        let mut scope = Scope::new(self.history);
        for (step, event) in taken {
            scope.bind(step.var, event);
            scope.bind(self.pattern.previous, event);
        }
        scope
    }

    fn fits(&self, taken: &Taken<'q, 'a>, step: &Step, event: &'a Placed) -> bool {
        event.is_on(&step.sources) && {
            let places = taken.iter().map(|it| &it.1.place);
            self.history.look_from(places.fold(&event.place, Ord::max));
            let mut scope = self.scope(taken);
            scope.bind(step.var, event);
            scope.passes(&step.condition)
        }
    }

    /// What the attempt that `first` starts has taken when it succeeds, and when that is.
    fn follow(&self, first: &'a Placed, key: &Vec<Value>) -> Option<(Taken<'q, 'a>, Moment)> {
        let deadline = first.place.time + self.pattern.within;
        let later = self
            .history
            .during(first.place.time, deadline)
            .map(|(_, event)| event);
        let mut events = later
            .filter(|event| event.place > first.place && self.key(event).as_ref() == Some(key));
        let mut taken = vec![(&self.query.first, first)];
        let mut forbidden: Vec<&Step> = Vec::new();
        let mut still_taking: Option<&Step> = None;
        for step in self.query.steps() {
            if step.mode == Mode::No {
                forbidden.push(step);
                continue;
            }
            for _ in u32::from(step.var == Var::FIRST)..step.times.unwrap_or(1) {
                loop {
                    let event = events.next()?;
                    let breaks =
                        |step: &Step| step.mode == Mode::Next && event.is_on(&step.sources);
                    if self.fits(&taken, step, event) {
                        taken.push((step, event));
                        break;
                    } else if let Some(repeated) =
                        still_taking.filter(|it| self.fits(&taken, it, event))
                    {
                        taken.push((repeated, event));
                    } else if breaks(step)
                        || still_taking.is_some_and(breaks)
                        || forbidden.iter().any(|no| self.fits(&taken, no, event))
                    {
                        return None;
                    }
                }
                (forbidden, still_taking) = (Vec::new(), None);
            }
            still_taking = step.or_more.then_some(step);
        }
        if forbidden.is_empty() {
            let moment = taken.last()?.1.place.clone();
            return Some((taken, moment));
        }
        let undisturbed =
            !events.any(|event| forbidden.iter().any(|no| self.fits(&taken, no, event)));
        undisturbed.then(|| (taken, Moment::deadline(deadline)))
    }

    fn finish(&self, taken: &Taken<'q, 'a>, moment: Moment, order: [usize; 3]) -> Option<Draft> {
        let of = |var: Var| {
            taken
                .iter()
                .filter(move |(step, _)| step.var == var)
                .map(|(_, event)| *event)
        };
        self.history.look_from(&moment);
        let mut scope = self.scope(taken);
        for aggregate in &self.query.aggregates {
            let contributions = of(aggregate.over).map(|event| {
                let mut member = self.scope(taken);
                member.bind(aggregate.over, event);
                contribution(aggregate, &mut member)
            });
            scope.set(aggregate.var, fold(aggregate, contributions, self.history));
        }
        let steps = self
            .query
            .steps()
            .filter(|step| step.mode != Mode::No)
            .filter_map(|step| {
                let mut events = of(step.var).map(|it| it.event.data.clone());
                Some((
                    step.name.clone()?,
                    if step.times.is_some() {
                        events.collect()
                    } else {
                        events.next()?
                    },
                ))
            });
        draft(self.query, &mut scope, moment, order, || {
            Object::from_iter(steps).into()
        })
    }
}
