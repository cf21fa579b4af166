//! Aggregates, kept up as values come and go.
//!
//! Values come in *panes*, which leave whole and oldest first: one instant of a sliding window,
//! one step of a hopping one, or all of a tumbling one. Each aggregate keeps of a pane only what it
//! will need to forget it, so a window of one pane is a few numbers however many events it has.
//!
//! Cost: constant for each value, amortised; logarithmic for percentiles. Sums are exact, so they
//! do not drift.

mod moments;
mod ranks;
mod values;

use std::collections::VecDeque;

use harken_lang::Value;
use harken_lang::eval::{Outcome, Scope};
use harken_lang::ir::{Aggregate, Expr, Fold};
use harken_mining::script::Folding;
use harken_mining::state;
use moments::Moments;
use ranks::Ranks;
use smallvec::SmallVec;
use values::{Distinct, Kept};

use crate::checkpoint::{Codec, Read, Reader, Writer, codec, damaged};
use crate::reader::Record;

/// Where a value stands: in which pane, and where in the order of events.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub pane: i64,
    pub number: u64,
}

impl Mark {
    /// Where nothing ever leaves, so that one pane will do.
    pub(super) fn unpaned(number: u64) -> Mark {
        Mark { pane: 0, number }
    }
}

#[derive(Clone)]
enum Total {
    Moments(Moments),
    Ranks(Box<Ranks>),
    Kept(Kept),
    Distinct(Box<Distinct>),
    Declared(Box<Folding>),
}

/// One running total for each of a list of aggregates, which the caller keeps.
#[derive(Clone)]
pub(super) struct Totals(Vec<Total>);

/// One for each aggregate or column, of which most queries have few.
pub(super) type Values = SmallVec<[Value; 2]>;

/// The value of each aggregate; or how a declared one has run away.
pub(super) type Totaled = Result<Values, String>;

/// What one member gives each aggregate; null if nothing.
pub(super) type Contributions = SmallVec<[Value; 4]>;

pub(super) fn contributions(
    aggregates: &[Aggregate],
    member: &mut Scope<'_, Record>,
) -> Outcome<Contributions> {
    let mut values = Contributions::new();
    for Aggregate {
        filter, argument, ..
    } in aggregates
    {
        let counts = matches!(filter, Expr::Const(Value::Bool(true))) || member.holds(filter)?;
        values.push(match counts {
            true => member.value(argument)?,
            false => Value::Null,
        });
    }
    Ok(values)
}

impl Totals {
    pub(super) fn new(aggregates: &[Aggregate]) -> Totals {
        let total = |aggregate: &Aggregate| match aggregate.fold {
            _ if aggregate.distinct => Total::Distinct(Box::default()),
            Fold::Count | Fold::Sum | Fold::Avg | Fold::Stddev => {
                Total::Moments(Moments::default())
            }
            Fold::Declared { .. } => Total::Declared(Box::default()),
            Fold::Percentile(_) => Total::Ranks(Box::default()),
            Fold::Min | Fold::Max | Fold::First | Fold::Last | Fold::Collect => {
                Total::Kept(Kept::default())
            }
        };
        Totals(aggregates.iter().map(total).collect())
    }

    /// Adds the member that is bound in `scope`.
    pub(super) fn add(
        &mut self,
        aggregates: &[Aggregate],
        mark: Mark,
        scope: &mut Scope<'_, Record>,
    ) {
        self.add_values(
            aggregates,
            mark,
            &contributions(aggregates, scope).unwrap_or_default(),
        );
    }

    /// No pane may come after a later one. Within a pane, any order will do.
    pub(super) fn add_values(&mut self, aggregates: &[Aggregate], mark: Mark, values: &[Value]) {
        for ((total, Aggregate { fold, declared, .. }), value) in
            self.0.iter_mut().zip(aggregates).zip(values)
        {
            let mut add = |value: &Value| match total {
                _ if value.is_null() => {}
                Total::Moments(moments) => moments.add(*fold, mark.pane, value),
                Total::Ranks(ranks) => value
                    .as_number()
                    .into_iter()
                    .for_each(|number| ranks.add(mark.pane, number)),
                Total::Kept(kept) => kept.add(*fold, mark, value),
                Total::Distinct(distinct) => distinct.add(mark, value),
                Total::Declared(folding) => match (fold, declared) {
                    (Fold::Declared { slides: false }, Some(it)) => {
                        folding.fold(it, mark.pane, value)
                    }
                    _ => folding.keep(mark.pane, mark.number, value),
                },
            };
            if fold.looks_into_lists() {
                value.for_each(add)
            } else {
                add(value)
            }
        }
    }

    /// Adds all of `other`, as if it were in one pane.
    pub(super) fn merge(&mut self, aggregates: &[Aggregate], other: &Totals) {
        for (pair, aggregate) in self.0.iter_mut().zip(&other.0).zip(aggregates) {
            match pair {
                (Total::Moments(into), Total::Moments(from)) => into.merge(from),
                (Total::Ranks(into), Total::Ranks(from)) => {
                    from.numbers().for_each(|number| into.add(0, number))
                }
                (Total::Kept(into), Total::Kept(from)) => {
                    let needed = if aggregate.fold == Fold::Collect {
                        usize::MAX
                    } else {
                        1
                    };
                    from.iter()
                        .take(needed)
                        .for_each(|(at, value)| into.add(aggregate.fold, Mark::unpaned(at), value));
                }
                (Total::Distinct(into), Total::Distinct(from)) => from
                    .iter()
                    .for_each(|(at, value)| into.add(Mark::unpaned(at), value)),
                (Total::Declared(into), Total::Declared(from)) => into.merge(from),
                _ => unreachable!("both were made for these aggregates"),
            }
        }
    }

    /// Frees one aggregate's total, and leaves that of a `count` of nothing.
    pub(super) fn clear(&mut self, place: usize) {
        self.0[place] = Total::Moments(Moments::default());
    }

    /// Forgets the panes before `pane`.
    pub(super) fn evict(&mut self, pane: i64) {
        for total in &mut self.0 {
            match total {
                Total::Moments(moments) => moments.evict(pane),
                Total::Ranks(ranks) => ranks.evict(pane),
                Total::Kept(kept) => kept.evict(pane),
                Total::Distinct(distinct) => distinct.evict(pane),
                Total::Declared(folding) => folding.evict(pane),
            }
        }
    }

    pub(super) fn values(&mut self, aggregates: &[Aggregate]) -> Totaled {
        let mut values = Values::new();
        for (total, aggregate) in self.0.iter_mut().zip(aggregates) {
            values.push(match (total, aggregate.fold, &aggregate.declared) {
                (Total::Moments(moments), fold, _) => moments.value(fold),
                (Total::Ranks(ranks), Fold::Percentile(share), _) => {
                    ranks.percentile(share.to_f64())
                }
                (Total::Kept(kept), fold, _) => kept.value(fold),
                (Total::Distinct(distinct), fold, _) => distinct.value(fold),
                (Total::Declared(folding), _, Some(declared)) => {
                    folding.value(declared).map_err(|it| it.to_string())?
                }
                (Total::Ranks(_) | Total::Declared(_), ..) => {
                    unreachable!("it was made for this aggregate")
                }
            });
        }
        Ok(values)
    }

    /// The most that any one aggregate keeps, and at least 1.
    pub(super) fn entries(&self) -> usize {
        let entries = self.0.iter().map(|total| match total {
            Total::Moments(moments) => moments.entries(),
            Total::Ranks(ranks) => ranks.entries(),
            Total::Kept(kept) => kept.entries(),
            Total::Distinct(distinct) => distinct.entries(),
            Total::Declared(folding) => folding.entries(),
        });
        entries.fold(1, usize::max)
    }
}

/// Takes the first of `log` out, if it is in a pane before `pane`.
pub(super) fn pop_before<T>(log: &mut VecDeque<(i64, T)>, pane: i64) -> Option<(i64, T)> {
    if log.front()?.0 < pane {
        log.pop_front()
    } else {
        None
    }
}

codec!(Totals { 0 });

impl Codec for Total {
    fn write(&self, out: &mut Writer) {
        match self {
            Total::Moments(moments) => out.variant(0, moments),
            Total::Ranks(ranks) => out.variant(1, ranks),
            Total::Kept(kept) => out.variant(2, kept),
            Total::Distinct(distinct) => out.variant(3, distinct),
            Total::Declared(folding) => {
                out.put(&4_u8);
                out.bytes(&state::encode(folding));
            }
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Total> {
        match input.get::<u8>()? {
            0 => input.get().map(Total::Moments),
            1 => input.get().map(Total::Ranks),
            2 => input.get().map(Total::Kept),
            3 => input.get().map(Total::Distinct),
            4 => state::decode(input.bytes()?)
                .map(Total::Declared)
                .map_err(damaged),
            _ => input.unknown(),
        }
    }
}
