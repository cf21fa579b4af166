//! The reference evaluator: the language's meaning, written to be obviously right.
//!
//! It holds the whole input, and takes one subscription at a time over the whole history. It
//! reads the checked query, not the plan, and keeps no running state: every window is gathered
//! anew, every attempt is followed on its own, and every subquery scans its range.

mod aggregate;
mod calculus;
mod history;
mod pattern;
mod round;
mod script;
mod task;
mod window;

use std::rc::Rc;

use history::{History, Moment, Placed};
use round::{Answers, Round};
pub use task::{Signal, TaskCall, Tasks};

use crate::eval::{Scope, rank};
use crate::ir::{Query, Shape, Var, WindowKind};
use crate::{Event, Name, Subscription, Table, Tables, Time, Topic, Value};

/// Subscriptions, tables and events, to be evaluated all at once.
#[derive(Default)]
pub struct Reference {
    subscriptions: Vec<Subscription>,
    tables: Tables,
    events: Vec<Event>,
    tasks: Option<Rc<dyn Tasks>>,
}

/// One result.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Found {
    /// Whose it is.
    pub topic: Topic,
    /// When it was decided; nothing if the input has no times.
    pub time: Option<Time>,
    /// The event, or the columns.
    pub data: Value,
    /// How many a throttle dropped before it.
    pub suppressed: u64,
}

/// A result that has passed `having`.
struct Draft {
    moment: Moment,
    /// Its first event, then its joined event or its element.
    order: [usize; 3],
    data: Value,
    rank: Value,
    throttle_key: Vec<Value>,
    /// For a task: the values that each key takes, and whether a `while` window goes on.
    model_keys: Vec<Vec<Value>>,
    goes_on: bool,
}

impl Draft {
    fn of(moment: Moment, data: Value) -> Draft {
        Draft {
            moment,
            order: [0; 3],
            data,
            rank: Value::Null,
            throttle_key: Vec::new(),
            model_keys: Vec::new(),
            goes_on: true,
        }
    }
}

impl Reference {
    /// Nothing yet.
    pub fn new() -> Reference {
        Reference::default()
    }

    /// Says what runs the tasks of models. Without it, `run` gives nothing.
    pub fn set_tasks(&mut self, tasks: impl Tasks + 'static) {
        self.tasks = Some(Rc::new(tasks));
    }

    /// Adds or replaces a table.
    pub fn put_table(&mut self, owner: &Name, name: &Name, table: Table) {
        self.tables.put(owner, name, table);
    }

    /// Adds a subscription, after the topics that it reads.
    pub fn add(&mut self, subscription: Subscription) {
        self.subscriptions.push(subscription);
    }

    /// Adds an event. Events are ordered by time, and then as they were pushed.
    pub fn push(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Every result, in the order of delivery, with the clock run on past every deadline.
    pub fn run(self) -> Vec<Found> {
        let mut answers = Answers::new();
        loop {
            match Round::run(&self, &answers) {
                (found, same) if same == answers => return found,
                (_, better) => answers = better,
            }
        }
    }
}

fn drafts(query: &Query, history: &History<'_>) -> Vec<Draft> {
    let mut drafts = match &query.shape {
        Shape::Single => calculus::singles(query, history),
        Shape::Window(window) => window::reports(query, window, history),
        Shape::Sequence(sequence) => pattern::sequences(query, sequence, history),
        Shape::Join(join) => pattern::joins(query, join, history),
    };
    drafts.sort_by(|a, b| (&a.moment, a.order).cmp(&(&b.moment, b.order)));
    drafts
}

/// Applies `select` and `having`. `plain` is the result if there is no `select`.
fn draft(
    query: &Query,
    scope: &mut Scope<'_, Placed>,
    moment: Moment,
    order: [usize; 3],
    plain: impl FnOnce() -> Value,
) -> Option<Draft> {
    let data = match &query.select {
        Some(select) => scope
            .bind_columns(select)
            .map(|()| scope.columns(select).into())
            .ok()?,
        None => plain(),
    };
    scope.passes(&query.having).then(|| Draft {
        moment,
        order,
        data,
        rank: query.top.as_ref().map(|top| scope.get(&top.by)).into(),
        throttle_key: query
            .throttle
            .iter()
            .flat_map(|it| &it.keys)
            .map(|key| scope.get(key))
            .collect(),
        model_keys: scope.key_choices(query.run().iter().flat_map(|it| &it.keys).map(|it| &it.1)),
        goes_on: match query.run().and_then(|it| it.window.as_ref()) {
            Some(WindowKind::While(condition, _)) => scope.passes(condition),
            _ => true,
        },
    })
}

/// Applies `order by … limit` and `throttle`, and counts what that drops.
fn limited(query: &Query, mut drafts: Vec<Draft>) -> Vec<(Draft, u64)> {
    if let Some(top) = &query.top {
        drafts.sort_by(|a, b| {
            a.moment
                .cmp(&b.moment)
                .then(rank(&a.rank, &b.rank, top.descending))
        });
        let (mut window, mut count) = (None, 0);
        drafts.retain(|draft| {
            count = if window.replace(draft.moment.time) == Some(draft.moment.time) {
                count + 1
            } else {
                1
            };
            count <= top.limit
        });
    }
    let mut passed = Vec::new();
    let mut last_passed = std::collections::HashMap::<Vec<Value>, (Time, u64)>::new();
    for draft in drafts {
        let (mut dropped, time) = (0, draft.moment.time);
        if let Some(throttle) = query
            .throttle
            .as_ref()
            .filter(|_| !draft.throttle_key.contains(&Value::Null))
        {
            if let Some((then, count)) = last_passed.get_mut(&draft.throttle_key) {
                if time - *then < throttle.length {
                    *count += 1;
                    continue;
                }
                dropped = *count;
            }
            last_passed.insert(draft.throttle_key.clone(), (time, 0));
        }
        passed.push((draft, dropped));
    }
    passed
}

/// An event of the first step, or one element of its `each`, that passes the step's condition.
struct Row<'a> {
    /// The event's number in the history, and the element's in its list.
    number: [usize; 2],
    event: &'a Placed,
    element: Option<(Var, Value)>,
}

impl<'a> Row<'a> {
    fn all(query: &Query, history: &'a History<'a>) -> Vec<Row<'a>> {
        let mut rows = Vec::new();
        for (at, event) in history.on(&query.first.sources) {
            history.look_from(&event.place);
            let elements = Scope::of(history, event)
                .rows(query.each.as_ref())
                .enumerate();
            rows.extend(elements.map(|(place, element)| Row {
                number: [at, place],
                event,
                element,
            }));
        }
        rows.retain(|row| row.scope(history).passes(&query.first.condition));
        rows
    }

    fn scope(&self, history: &'a History<'a>) -> Scope<'a, Placed> {
        history.look_from(&self.event.place);
        let mut scope = Scope::of(history, self.event);
        if let Some((var, element)) = &self.element {
            scope.set(*var, element.clone());
        }
        scope
    }
}
