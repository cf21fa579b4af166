//! The one order of all events, results and deadlines.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::eval::Document;
use crate::ir::Query;
use crate::{Event, Name, Path, Pattern, Table, Tables, Text, Time, Value};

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
    /// The rows of a table, for the subscription with this number.
    Table(usize),
    Input(usize),
    /// Of the subscription with this number.
    Deadline(usize),
}

/// The subscription being evaluated comes after all whose results it can see.
const THIS_SUBSCRIPTION: Cause = Cause::Deadline(usize::MAX);

impl Moment {
    pub(super) const EARLIEST: Moment = Moment::new(Time::MIN, Cause::Table(0));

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

    /// Before every event at `time`.
    pub(super) fn of_table(time: Time, subscription: usize) -> Moment {
        Moment::new(time, Cause::Table(subscription))
    }

    /// The moment as others see it, if it is one of this subscription.
    pub(super) fn in_turn(&self, subscription: usize) -> Moment {
        let mut place = self.clone();
        if place.cause == THIS_SUBSCRIPTION {
            place.cause = Cause::Deadline(subscription);
        }
        place
    }

    /// The place of a result that was decided at this moment.
    pub(super) fn of_result(&self, subscription: usize, ordinal: usize) -> Moment {
        let mut place = self.in_turn(subscription);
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

/// By view: when each row was put, and under which key.
pub(super) type Views = BTreeMap<Name, Vec<(Moment, Text, Value)>>;

/// The events that one query can see, in order.
pub(super) struct History<'a> {
    pub events: Vec<&'a Placed>,
    pub tables: &'a Tables,
    views: &'a Views,
    /// When the expression that is being evaluated is asked.
    now: RefCell<Moment>,
    /// When an aggregate first ran away, which ends the subscription.
    stopped: RefCell<Option<Moment>>,
}

impl<'a> History<'a> {
    pub(super) fn new(
        query: &Query,
        all: impl Iterator<Item = &'a Placed>,
        tables: &'a Tables,
        views: &'a Views,
    ) -> History<'a> {
        let sources = query.sources();
        let mut events: Vec<_> = all.filter(|event| event.is_on(&sources)).collect();
        events.sort_by_key(|event| &event.place);
        History {
            events,
            tables,
            views,
            now: RefCell::new(Moment::EARLIEST),
            stopped: RefCell::default(),
        }
    }

    pub(super) fn look_from(&self, moment: &Moment) {
        self.now.borrow_mut().clone_from(moment);
    }

    /// A view with the rows that were put before now.
    pub(super) fn view(&self, name: &Name) -> Option<Arc<Table>> {
        let mut view = Table::new("");
        for (moment, key, row) in self.views.get(name)? {
            if let (true, Value::Object(row)) = (*moment < *self.now.borrow(), row) {
                view.insert_under(key.clone(), (**row).clone());
            }
        }
        Some(Arc::new(view))
    }

    pub(super) fn runs_at(&self, moment: &Moment) -> bool {
        self.stopped
            .borrow()
            .as_ref()
            .is_none_or(|stopped| moment < stopped)
    }

    /// What `compute` gives; and if that is nothing, the subscription stops now.
    pub(super) fn unless_stopped(&self, compute: impl FnOnce() -> Option<Value>) -> Value {
        let now = self.now.borrow().clone();
        if !self.runs_at(&now) {
            return Value::Null;
        }
        compute().unwrap_or_else(|| {
            self.stopped.replace(Some(now));
            Value::Null
        })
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
