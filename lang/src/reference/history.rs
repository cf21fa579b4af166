//! The one order of all events, results and deadlines.

use crate::eval::Document;
use crate::ir::Query;
use crate::{Event, Path, Pattern, Tables, Text, Time, Value};

/// A place in the order. Its fields compare in turn.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    pub time: Time,
    cause: Cause,
    /// Results follow their cause first in, first out: so by generation, and then by descent.
    generation: usize,
    /// From the cause on: each subscription, and which of its results.
    descent: Vec<(usize, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Input(usize),
    /// Of the subscription with this number.
    Deadline(usize),
}

/// The subscription being evaluated comes after all whose results it can see.
const THIS_SUBSCRIPTION: Cause = Cause::Deadline(usize::MAX);

impl Moment {
    pub(super) const EARLIEST: Moment = Moment::new(Time::MIN, Cause::Input(0));

    const fn new(time: Time, cause: Cause) -> Moment {
        Moment {
            time,
            cause,
            generation: 0,
            descent: Vec::new(),
        }
    }

    /// After every event at `time`.
    pub(super) fn deadline(time: Time) -> Moment {
        Moment::new(time, THIS_SUBSCRIPTION)
    }

    /// The place of a result that was decided at this moment.
    pub(super) fn of_result(&self, subscription: usize, ordinal: usize) -> Moment {
        let mut place = self.clone();
        if place.cause == THIS_SUBSCRIPTION {
            place.cause = Cause::Deadline(subscription);
        }
        place.generation += 1;
        place.descent.push((subscription, ordinal));
        place
    }
}

pub(super) struct Placed {
    pub place: Moment,
    pub event: Event,
}

impl Placed {
    pub(super) fn input(number: usize, event: Event) -> Placed {
        let place = Moment::new(event.time.unwrap_or_default(), Cause::Input(number));
        Placed { place, event }
    }

    pub(super) fn is_on(&self, sources: &[Pattern]) -> bool {
        sources
            .iter()
            .any(|source| source.matches(&self.event.subject))
    }
}

impl Document for Placed {
    fn field(&self, path: &Path) -> Value {
        self.event.field(path)
    }

    fn subject(&self) -> &Text {
        &self.event.subject
    }

    fn time(&self) -> Option<Time> {
        self.event.time
    }

    fn headers(&self) -> &[(Text, Text)] {
        &self.event.headers
    }

    fn provenance(&self) -> Value {
        self.event.provenance.clone()
    }
}

/// The events that one query can see, in order.
pub(super) struct History<'a> {
    pub events: Vec<&'a Placed>,
    pub tables: &'a Tables,
}

impl<'a> History<'a> {
    pub(super) fn new(query: &Query, all: &'a [Placed], tables: &'a Tables) -> History<'a> {
        let mut sources: Vec<_> = query
            .steps()
            .flat_map(|step| step.sources.clone())
            .collect();
        sources.extend(
            query
                .subqueries()
                .into_iter()
                .flat_map(|it| it.sources.clone()),
        );
        let mut events: Vec<_> = all.iter().filter(|event| event.is_on(&sources)).collect();
        events.sort_by_key(|event| &event.place);
        History { events, tables }
    }

    /// The events of these sources, with their numbers.
    pub(super) fn on(&self, sources: &[Pattern]) -> Vec<(usize, &'a Placed)> {
        self.events
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, event)| event.is_on(sources))
            .collect()
    }

    /// The events from `from` to `to` inclusive, with their numbers.
    pub(super) fn during(&self, from: Time, to: Time) -> impl Iterator<Item = (usize, &'a Placed)> {
        let start = self.events.partition_point(|event| event.place.time < from);
        let later = (start..).zip(self.events[start..].iter().copied());
        later.take_while(move |(_, event)| event.place.time <= to)
    }
}
