//! What is left of a plan once the index has taken its share. Subscriptions that differ only in
//! their sources, in tests on single events, or in how long a sequence may take, have one program.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use harken_lang::ir::{
    Aggregate, Comparison, Expr, Mode, Quantified, Query, Question, Range, Shape, Side, Step,
    Subquery, Var,
};
use harken_lang::plan::{Plan, Split, is_summary, is_tied_alone};
use harken_lang::{Duration, Path, Value};
use smallvec::SmallVec;

use super::filing::Filing;
use super::summary::Lag;
use crate::reader::Record;

pub(super) struct Program {
    /// Its steps have no sources, and only the conditions that the index does not test.
    pub(super) query: Query,
    pub(super) gives_event: bool,
    /// By step.
    pub(super) ties: Vec<Ties>,
    /// In the order of their variables.
    pub(super) subqueries: Vec<Inner>,
    /// By column: its name in JSON, between the punctuation before and after it.
    pub(super) labels: Vec<Vec<u8>>,
    /// Whether its columns must be bound, because something reads them by name.
    pub(super) reads_columns: bool,
    /// Whether the keys of any of its steps are pinned.
    pub(super) pins_keys: bool,
}

/// How an event and those who want it compute the keys under which they meet.
#[derive(Default)]
pub(super) struct Ties {
    pub own: Filing,
    pub other: Filing,
}

/// A subquery, ready to run.
pub(super) struct Inner {
    /// Its condition lacks what the index tests.
    pub subquery: Subquery,
    pub local: Vec<Expr>,
    pub ties: Ties,
    /// Whether a running summary answers it when its event arrives.
    pub is_summary: bool,
    /// That summary; or for an aggregate that waits, those that cover its range as it closes, but
    /// for the events at its anchor's very time. With none, it goes through its members.
    pub summaries: Vec<Lag>,
    /// Whether it, or one inside it, may have to wait.
    pub waits: bool,
    pub free: Vec<Var>,
}

/// The conjuncts that the index tests for a query's first step.
pub(crate) fn first_step(query: &Query) -> Vec<Expr> {
    let mut local = Split::of(&query.first.condition, Var::FIRST).local;
    if let Some(each) = query
        .each
        .as_ref()
        .filter(|each| each.value.is_local_to(Var::FIRST))
    {
        let of_the_row =
            |it: &&Expr| !it.reads_other_events() && it.free_vars().contains(&each.var);
        let condition = Expr::all_of(
            query
                .first
                .condition
                .conjuncts()
                .iter()
                .filter(of_the_row)
                .cloned()
                .collect(),
        );
        let some_row = Quantified {
            all: false,
            var: each.var,
            list: each.value.clone(),
            condition,
        };
        local.push(Expr::Quantified(Box::new(some_row)).rebased(Var::FIRST));
    }
    local
}

fn without_local(condition: &Expr, var: Var) -> Expr {
    Expr::all_of(
        condition
            .conjuncts()
            .iter()
            .filter(|it| !it.is_local_to(var))
            .cloned()
            .collect(),
    )
}

fn reads_columns(query: &Query) -> bool {
    let Some(select) = &query.select else {
        return false;
    };
    let mut columns: Vec<_> = select.columns.iter().map(|(_, it)| it.var).collect();
    columns.sort();
    let is_column =
        |part: &Expr| matches!(part, Expr::Var(var, _) if columns.binary_search(var).is_ok());
    let mut found = select.star.is_some();
    query.expressions(|expr| expr.walk(&mut |part| found |= is_column(part)));
    found
}

impl Ties {
    fn new(condition: &Expr, var: Var, by: &[Expr]) -> Ties {
        let split = Split::of(condition, var);
        let mut ties = Ties {
            own: Filing::by(by),
            other: Filing::by(by),
        };
        (ties.own.elements, ties.other.elements) = split
            .ties
            .into_iter()
            .map(|tie| (tie.own, tie.other))
            .unzip();
        if let Some((sides, comparison)) = split.order {
            let is_downward = matches!(comparison, Comparison::Less | Comparison::AtMost);
            (ties.own.level, ties.other.level) = (
                Some((sides.own, is_downward)),
                Some((sides.other, is_downward)),
            );
        }
        let reads_tables = |filing: &Filing| {
            let level = filing.level.iter().map(|(side, _)| side);
            filing.is_pinned || filing.elements.iter().chain(level).any(Expr::reads_world)
        };
        let is_pinned = reads_tables(&ties.own) || reads_tables(&ties.other);
        (ties.own.is_pinned, ties.other.is_pinned) = (is_pinned, is_pinned);
        ties
    }
}

impl Program {
    /// Enough to tell whether an equal one exists; [`Program::prepared`] does the rest.
    pub(super) fn outline(plan: &Plan) -> Program {
        let mut query = plan.query.clone();
        let strip = |step: &mut Step| {
            (step.sources, step.condition) = (Vec::new(), without_local(&step.condition, step.var))
        };
        strip(&mut query.first);
        if let Shape::Sequence(pattern) | Shape::Join(pattern) = &mut query.shape {
            pattern.steps.iter_mut().for_each(strip);
            pattern.within = Duration::ZERO;
        }
        Program {
            query,
            gives_event: plan.gives_event,
            ties: Vec::new(),
            subqueries: Vec::new(),
            labels: Vec::new(),
            reads_columns: false,
            pins_keys: false,
        }
    }

    pub(super) fn prepared(self) -> Program {
        let query = &self.query;
        let ties: Vec<_> = query
            .steps()
            .map(|step| Ties::new(&step.condition, step.var, self.by()))
            .collect();
        let looks_ahead = query.subqueries().iter().any(|it| it.reach.waits);
        let mut subqueries: Vec<_> = query
            .subqueries()
            .into_iter()
            .map(|it| Inner::new(it, query, looks_ahead))
            .collect();
        // A column that `having` repeats brings its subqueries twice.
        subqueries.sort_by_key(|it| it.subquery.var);
        subqueries.dedup_by_key(|it| it.subquery.var);
        let columns = query
            .select
            .iter()
            .flat_map(|select| &select.columns)
            .enumerate();
        let labels = columns.map(|(at, (name, _))| {
            format!(
                "{}{}:",
                if at == 0 { '{' } else { ',' },
                Value::from(name.clone())
            )
            .into_bytes()
        });
        let labels = labels.collect();
        Program {
            reads_columns: reads_columns(query),
            pins_keys: ties.iter().any(|it| it.own.is_pinned),
            ties,
            subqueries,
            labels,
            ..self
        }
    }

    /// The `by` keys of a sequence or a join.
    pub(super) fn by(&self) -> &[Expr] {
        match &self.query.shape {
            Shape::Sequence(pattern) | Shape::Join(pattern) => &pattern.keys,
            Shape::Single | Shape::Window(_) => &[],
        }
    }

    #[inline]
    pub(super) fn step(&self, at: usize) -> Option<&Step> {
        match (&self.query.shape, at) {
            (_, 0) => Some(&self.query.first),
            (Shape::Sequence(pattern) | Shape::Join(pattern), _) => pattern.steps.get(at - 1),
            _ => None,
        }
    }

    /// Writes the object of the named steps' events, which are given in order with their steps.
    pub(super) fn write_steps<'a>(
        &self,
        taken: impl Iterator<Item = (u32, &'a Arc<Record>)>,
        out: &mut Vec<u8>,
    ) {
        let (taken, start): (SmallVec<[_; 4]>, _) = (taken.collect(), out.len());
        out.push(b'{');
        for events in taken.chunk_by(|a, b| a.0 == b.0) {
            let step = self.step(events[0].0 as usize).expect("it took this step");
            let Some(name) = &step.name else { continue };
            out.extend((out.len() > start + 1).then_some(b','));
            Value::from(name.clone()).write_json(out);
            out.push(b':');
            out.extend(step.times.map(|_| b'['));
            for (at, (_, record)) in events.iter().enumerate() {
                out.extend((at > 0).then_some(b','));
                out.extend_from_slice(&record.json);
            }
            out.extend(step.times.map(|_| b']'));
        }
        out.push(b'}');
    }

    pub(super) fn ends_in_absence(&self) -> bool {
        self.query
            .steps()
            .last()
            .is_some_and(|step| step.mode == Mode::No)
    }

    /// Which of the subqueries has this variable.
    pub(super) fn subquery(&self, var: Var) -> usize {
        self.subqueries.partition_point(|it| it.subquery.var < var)
    }

    pub(super) fn reads_tables(&self) -> bool {
        let mut found = false;
        self.query
            .expressions(|expr| found |= expr.contains(|part| part.table().is_some()));
        found
    }

    /// Visits every path that it reads of any event.
    pub(super) fn paths(&self, mut visit: impl FnMut(&Path)) {
        let mut events: Vec<_> = self.query.steps().map(|step| step.var).collect();
        events.extend(self.subqueries.iter().map(|it| it.subquery.var));
        if let Shape::Sequence(pattern) = &self.query.shape {
            events.push(pattern.previous);
        }
        events.sort();
        self.query.expressions(|expr| {
            expr.walk(&mut |part| match part {
                Expr::Var(var, path) if events.binary_search(var).is_ok() => visit(path),
                Expr::Meta(_, harken_lang::ir::Meta::Provenance) => {
                    visit(&crate::reader::Wanted::provenance_path())
                }
                _ => {}
            });
        });
        if self
            .query
            .select
            .as_ref()
            .is_none_or(|select| select.star.is_some())
        {
            visit(&Path::default());
        }
    }
}

impl Inner {
    fn new(subquery: &Subquery, query: &Query, looks_ahead: bool) -> Inner {
        let whole = Expr::Subquery(Box::new(subquery.clone()));
        let free = whole.free_vars();
        // A summary knows only the present. A join tests its first event again with each partner,
        // and the monitor comes back to an event later, with what it asked when that arrived.
        let is_asked_at_once = match query.shape {
            Shape::Join(_) => false,
            _ => !looks_ahead || free == [Var::FIRST],
        };
        let is_summary = is_asked_at_once && is_summary(subquery);
        Inner {
            summaries: summaries(subquery, is_summary),
            local: Split::of(&subquery.condition, subquery.var).local,
            ties: Ties::new(&subquery.condition, subquery.var, &[]),
            is_summary,
            waits: whole.contains(|part| matches!(part, Expr::Subquery(it) if it.reach.waits)),
            free,
            subquery: Subquery {
                condition: without_local(&subquery.condition, subquery.var),
                ..subquery.clone()
            },
        }
    }

    /// As a summary has them, whichever subquery they are of.
    pub(super) fn rebased_aggregates(&self) -> Vec<Aggregate> {
        let rebased = |it: &Aggregate| Aggregate {
            var: Var::FIRST,
            over: Var::FIRST,
            argument: it.argument.rebased(self.subquery.var),
            filter: it.filter.rebased(self.subquery.var),
            ..it.clone()
        };
        self.aggregates().iter().map(rebased).collect()
    }

    pub(super) fn aggregates(&self) -> &[Aggregate] {
        match &self.subquery.question {
            Question::Select(aggregates, _) => aggregates,
            _ => &[],
        }
    }
}

fn summaries(subquery: &Subquery, at_arrival: bool) -> Vec<Lag> {
    let (reach, tick) = (subquery.reach, Duration::NANOSECOND);
    let last = |oldest| Lag {
        oldest,
        newest: Duration::ZERO,
    };
    if at_arrival {
        return vec![Lag {
            oldest: reach.back,
            newest: -reach.ahead,
        }];
    }
    // `exists` cannot wait for its range to close: it answers at its first witness.
    if !reach.waits || subquery.question == Question::Exists || !is_tied_alone(subquery) {
        return Vec::new();
    }
    match subquery.range {
        Range::During(..) if subquery.from_the_present => vec![last(reach.back + reach.ahead)],
        Range::Around {
            side: Side::After,
            length,
            ..
        } => vec![last(length + -tick)],
        Range::Around {
            side: Side::Both,
            length,
            ..
        } => vec![
            last(length + -tick),
            Lag {
                oldest: length + length,
                newest: length + tick,
            },
        ],
        _ => Vec::new(),
    }
}

impl PartialEq for Program {
    fn eq(&self, other: &Program) -> bool {
        (&self.query, self.gives_event) == (&other.query, other.gives_event)
    }
}

impl Eq for Program {}

impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.query.hash(state);
    }
}
