//! What an operator's expressions can see: tables, and the past through its subqueries.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use harken_lang::eval::{Outcome, Scope, World};
use harken_lang::ir::{Question, Range, Side, Subquery};
use harken_lang::text::Words;
use harken_lang::{Duration, Table, TableName, Tables, Text, Time, Value};

use super::Head;
use super::meter::{Meter, units};
use super::monitor::Memo;
use super::program::{Inner, Program};
use super::shared::{Item, Shared, State};
use super::store::{Store, Stretch};
use super::summary::Summary;
use super::totals::{Mark, Totaled, Totals, Values};
use crate::interner::Interner;
use crate::reader::Record;
use crate::target::Target;

/// What evaluation keeps from one expression to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    /// Those of the last few long texts, since many tests may ask for the words of one field.
    words: RefCell<Vec<(Text, Arc<Words>)>>,
    pub meter: Meter,
}

impl Scratch {
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.words.get_mut().clear();
    }
}

/// The world of a condition on one event.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    tables: &'a Tables,
    scratch: &'a Scratch,
    views: Option<&'a Tables>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(tables: &'a Tables, scratch: &'a Scratch) -> Context<'a> {
        Context {
            tables,
            scratch,
            views: None,
        }
    }

    #[inline]
    pub(crate) fn meter(&self) -> &'a Meter {
        &self.scratch.meter
    }

    /// The index reads no view, so only operators need them.
    pub(crate) fn with_views(self, views: &'a Tables) -> Context<'a> {
        Context {
            views: Some(views),
            ..self
        }
    }
}

impl World<Record> for Context<'_> {
    fn table(&self, name: &TableName) -> Option<&Table> {
        match name.is_view() {
            true => self.views?.get(&name.owner, &name.name),
            false => self.tables.find(name),
        }
    }

    fn note_work(&self, units: u64) {
        self.meter().spend(units);
    }

    fn words(&self, text: &Text) -> Arc<Words> {
        const MOST: usize = 8;
        let mut cache = self.scratch.words.borrow_mut();
        if let Some((_, words)) = cache.iter().find(|(known, _)| known == text) {
            return words.clone();
        }
        let words = Arc::new(Words::of(text));
        cache.truncate(MOST - 1);
        cache.insert(0, (text.clone(), words.clone()));
        words
    }
}

#[derive(Default)]
pub(super) struct Past {
    pub stores: Shared<Store>,
    pub summaries: Shared<RefCell<Summary>>,
    /// The subscriptions whose own code has hit a cap at this event, and how.
    pub runaways: RefCell<BTreeMap<Target, String>>,
}

impl Past {
    /// The entries of a subquery's summaries.
    pub(super) fn summarised(&self, lookup: &Lookup) -> usize {
        let slots = lookup.summaries.iter().flatten();
        slots
            .map(|slot| self.summaries.item(*slot as usize).entries())
            .sum()
    }
}

/// Where one subquery of one subscription looks.
#[derive(Clone, Copy)]
pub(super) struct Lookup {
    /// Unless a summary answers it at once.
    pub store: Option<u32>,
    pub summaries: [Option<u32>; 2],
    pub retention: Duration,
    /// Where it waits for later events, if it does.
    pub channel: Option<u32>,
}

/// The world of one operator.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub context: Context<'a>,
    pub head: &'a Head,
    pub program: &'a Program,
    pub past: &'a Past,
    pub cap: usize,
    /// What the monitor knows of the subqueries that cannot be answered on the spot.
    pub memo: Option<&'a Memo<'a>>,
}

impl World<Record> for View<'_> {
    fn table(&self, name: &TableName) -> Option<&Table> {
        self.context.table(name)
    }

    fn words(&self, text: &Text) -> Arc<Words> {
        self.context.words(text)
    }

    fn note_work(&self, units: u64) {
        self.context.note_work(units);
    }

    fn subquery<'s>(&'s self, subquery: &Subquery, scope: &mut Scope<'s, Record>) -> Outcome {
        let at = self.program.subquery(subquery.var);
        let inner = &self.program.subqueries[at];
        match self.memo {
            Some(memo) if inner.waits || inner.is_summary => memo.recall(at, inner, scope),
            _ => Ok(self.answer(at, scope)),
        }
    }
}

impl<'a> View<'a> {
    #[inline]
    pub(super) fn new(
        context: Context<'a>,
        head: &'a Head,
        programs: &'a Interner<Program>,
        past: &'a Past,
        cap: usize,
    ) -> View<'a> {
        View {
            context,
            head,
            program: &programs[head.program],
            past,
            cap,
            memo: None,
        }
    }

    /// The values of aggregates. If one has run away there are none, and its subscription stops.
    pub(super) fn totaled(&self, totaled: Totaled) -> Values {
        totaled.unwrap_or_else(|reason| {
            self.past
                .runaways
                .borrow_mut()
                .entry(self.head.subscription)
                .or_insert(reason);
            Values::new()
        })
    }

    /// Answers a subquery whose range has closed.
    pub(super) fn answer<'s>(&'s self, at: usize, scope: &mut Scope<'s, Record>) -> Value {
        let inner = &self.program.subqueries[at];
        let (aggregates, stretch) = (inner.aggregates(), self.stretch(inner, scope));
        let none = || Totals::new(aggregates);
        let totals = if let Some(summary) = self.summaries(at).next().filter(|_| inner.is_summary) {
            self.note_work(units::STEP);
            summary.ask(
                &inner.ties.other.elements,
                stretch.times.1 + summary.definition.lag.newest,
                scope,
            )
        } else {
            let mut totals = None;
            for member in self.members(at, stretch, scope) {
                self.note_work(units::SCAN);
                scope.bind(inner.subquery.var, member);
                if scope.passes(&inner.subquery.condition) {
                    totals.get_or_insert_with(none).add(
                        aggregates,
                        Mark::unpaned(member.number),
                        scope,
                    );
                    if inner.subquery.question == Question::Exists {
                        break;
                    }
                }
            }
            totals.map(|mut totals| totals.values(aggregates))
        };
        match inner.subquery.question {
            Question::Exists => totals.is_some().into(),
            _ => select(
                inner,
                self.totaled(totals.unwrap_or_else(|| none().values(aggregates))),
                scope,
            )
            .unwrap_or_default(),
        }
    }

    /// Answers an aggregate from its summaries, at the deadline at which its range closes.
    pub(super) fn answer_as_it_closes<'s>(
        &'s self,
        at: usize,
        stretch: Stretch,
        scope: &mut Scope<'s, Record>,
    ) -> Outcome {
        let inner = &self.program.subqueries[at];
        let (aggregates, others, now) = (
            inner.aggregates(),
            &inner.ties.other.elements,
            stretch.times.1,
        );
        let (mut totals, mut is_whole) = (Totals::new(aggregates), inner.summaries.len() == 1);
        // Summaries go by time, and cannot tell the anchor from the events that tie with it.
        if let Range::Around { length, .. } = inner.subquery.range {
            for member in self.members(
                at,
                Stretch {
                    times: (now - length, now - length),
                    ..stretch
                },
                scope,
            ) {
                scope.bind(inner.subquery.var, member);
                if scope.passes(&inner.subquery.condition) {
                    totals.add(aggregates, Mark::unpaned(member.number), scope);
                    is_whole = false;
                }
            }
        }
        let mut values = None;
        for summary in self.summaries(at) {
            match is_whole {
                true => values = summary.ask(others, now, scope),
                false => summary.merge_into(&mut totals, others, now, scope),
            }
        }
        select(
            inner,
            self.totaled(values.unwrap_or_else(|| totals.values(aggregates))),
            scope,
        )
    }

    fn summaries(&self, at: usize) -> impl Iterator<Item = &'a Item<RefCell<Summary>>> + use<'a> {
        let all = &self.past.summaries;
        self.head.lookups[at]
            .summaries
            .into_iter()
            .flatten()
            .map(|slot| all.item(slot as usize))
    }

    /// The stored events in a subquery's range that may meet its equalities.
    pub(super) fn members(
        &self,
        at: usize,
        stretch: Stretch,
        scope: &mut Scope<'_, Record>,
    ) -> Box<dyn Iterator<Item = &'a Arc<Record>> + 'a> {
        let keys = self.program.subqueries[at].ties.other.keys(scope);
        let store = self.head.lookups[at]
            .store
            .expect("only a summary has none");
        self.past
            .stores
            .item(store as usize)
            .find(&keys, stretch, self.head.since)
    }

    pub(super) fn stretch(&self, inner: &Inner, scope: &mut Scope<'_, Record>) -> Stretch {
        let all = Stretch {
            times: (Time::MIN, Time::MAX),
            numbers: (self.head.since, u64::MAX),
            except: 0,
        };
        let found = match &inner.subquery.range {
            Range::During(from, to) => {
                let [from, to] =
                    [from, to].map(|bound| scope.get(bound).as_i64().map(Time::from_nanos));
                from.zip(to).map(|times| Stretch { times, ..all })
            }
            Range::Around {
                side,
                length,
                anchor,
            } => scope.event(*anchor).map(|anchor| {
                let (time, number) = (anchor.instant(), anchor.number);
                match side {
                    Side::Before => Stretch {
                        times: (time - *length, time),
                        numbers: (self.head.since, number),
                        ..all
                    },
                    Side::After => Stretch {
                        times: (time, time + *length),
                        numbers: (number, u64::MAX),
                        ..all
                    },
                    Side::Both => Stretch {
                        times: (time - *length, time + *length),
                        except: number,
                        ..all
                    },
                }
            }),
        };
        found.unwrap_or(Stretch {
            times: (Time::MAX, Time::MIN),
            ..all
        })
    }
}

/// A subquery's `select`, given the values of its aggregates.
pub(super) fn select(inner: &Inner, totals: Values, scope: &mut Scope<'_, Record>) -> Outcome {
    let Question::Select(aggregates, value) = &inner.subquery.question else {
        return Ok(Value::Null);
    };
    aggregates
        .iter()
        .zip(totals)
        .for_each(|(aggregate, total)| scope.set(aggregate.var, total));
    scope.value(value)
}
