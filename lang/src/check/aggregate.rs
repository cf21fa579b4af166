//! Checks aggregates, and sets each aside under a variable of its own.

use std::ops::RangeInclusive;

use super::call::miscounted;
use super::expr::{Sort, to_data};
use super::{Checked, Checker, Place};
use crate::diagnostic::{Code, Problem, Span};
use crate::eval::constant;
use crate::ir::{Aggregate, Declared, Expr, Fold, Function, Var};
use crate::syntax::tree::{Call, Node};
use crate::{Declaration, Number, Value};

pub(super) static AGGREGATES: [(&str, RangeInclusive<usize>); 11] = [
    ("count(x)", 0..=1),
    ("sum(x)", 1..=1),
    ("avg(x)", 1..=1),
    ("stddev(x)", 1..=1),
    ("median(x)", 1..=1),
    ("percentile(x, 0.95)", 2..=2),
    ("min(x)", 1..=1),
    ("max(x)", 1..=1),
    ("first(x)", 1..=1),
    ("last(x)", 1..=1),
    ("collect(x)", 1..=1),
];

impl Checker<'_> {
    pub(super) fn aggregate(&mut self, name: &str, call: &Call, span: Span) -> Checked<Expr> {
        self.expect_members(name, span)?;
        let fold = match name {
            "count" => Fold::Count,
            "sum" => Fold::Sum,
            "avg" => Fold::Avg,
            "stddev" => Fold::Stddev,
            "median" => Fold::Percentile(Number::from_f64(0.5).expect("it is finite")),
            "percentile" => Fold::Percentile(self.share(&call.arguments[1])?),
            "min" => Fold::Min,
            "max" => Fold::Max,
            "first" => Fold::First,
            "last" => Fold::Last,
            _ => Fold::Collect,
        };
        if call.distinct && !matches!(fold, Fold::Count | Fold::Collect) {
            return Err(Problem::new(
                Code::Arguments,
                span,
                format!("`{name}` takes no `distinct`"),
            )
            .help("only `count` and `collect` do"));
        }
        let ((argument, sort), filter) = self.of_each_member(call, |it| {
            let argument = call.arguments.first().map(|node| it.expr(node));
            argument.unwrap_or(Ok((Expr::TRUE, Sort::Data)))
        })?;

        // RFC 3339 texts with and without a fraction do not sort by time, so these convert last.
        let (argument, late) = match fold {
            Fold::Min | Fold::Max => (argument, sort),
            _ => (to_data(argument, sort), Sort::Data),
        };
        let over = self.range_of(&argument, &filter, span)?;
        let argument = match argument {
            // An event is never null, so counting it needs none of its fields.
            whole if fold == Fold::Count && !call.distinct && whole == Expr::whole(over) => {
                Expr::TRUE
            }
            other => other,
        };
        let shown = call
            .arguments
            .first()
            .filter(|_| argument != Expr::TRUE)
            .map(|_| argument.shown(&self.names).to_string());
        let distinct = if call.distinct { "distinct " } else { "" };
        let var = self.fresh(format!("{name}({distinct}{})", shown.unwrap_or_default()));
        self.aggregates.push(Aggregate {
            var,
            over,
            fold,
            distinct: call.distinct,
            declared: None,
            argument,
            filter,
        });
        Ok(to_data(Expr::whole(var), late))
    }

    pub(super) fn declared_aggregate(
        &mut self,
        declaration: &Declaration,
        call: &Call,
        span: Span,
    ) -> Checked<Expr> {
        let (name, Declared::Aggregate(routine)) = (declaration.name(), declaration.declared())
        else {
            unreachable!("it is an aggregate");
        };
        self.outside_scripts(&format!("`{name}`"), call.name.span)?;
        self.expect_members(name.as_str(), span)?;
        let count = routine.inputs.len();
        if call.arguments.len() != count {
            let text = declaration.text();
            let arguments = text.split(['(', ')']).nth(1).unwrap_or_default();
            let usage = format!("{name}({arguments})");
            return Err(miscounted(
                &usage,
                &(count..=count),
                call.arguments.len(),
                span,
            ));
        }
        if call.distinct {
            return Err(Problem::new(
                Code::Arguments,
                span,
                format!("`{name}` takes no `distinct`"),
            )
            .help("only `count` and `collect` do"));
        }
        self.findings.uses.declare(declaration.clone());
        let of_window = self
            .window
            .as_ref()
            .filter(|_| self.place.this == Var::FIRST);
        let slides = of_window.is_none_or(|window| window.kind.slides());
        let (arguments, filter) =
            self.of_each_member(call, |it| it.each(&call.arguments, Self::shown))?;
        let argument = Expr::Call(Function::List, arguments);
        let var = self.fresh(format!("{name}{}", argument.shown(&self.names)));
        self.aggregates.push(Aggregate {
            var,
            over: self.range_of(&argument, &filter, span)?,
            fold: Fold::Declared { slides },
            distinct: false,
            declared: Some(declaration.clone()),
            argument,
            filter,
        });
        Ok(Expr::whole(var))
    }

    fn expect_members(&self, name: &str, span: Span) -> Checked<()> {
        if self.place.aggregates {
            return Ok(());
        }
        Err(Problem::new(Code::Misplaced, span, format!("`{name}` is an aggregate, and has nothing to range over here"))
            .help("add a window, as in `window tumbling 1m select count()`; an aggregate stands in `select` or `having`, and not inside another or before `run`"))
    }

    /// Checks an aggregate's arguments, and its filter.
    fn of_each_member<T>(
        &mut self,
        call: &Call,
        arguments: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<(T, Expr)> {
        // In a window, an argument is computed when its event arrives, long before the report.
        let of_window = self.place.this == Var::FIRST && self.window.is_some();
        let set_aside = of_window.then(|| (self.window.take(), self.reach.remove(&Var::FIRST)));
        let inside = Place {
            this: self.place.this,
            at_deadline: self.place.at_deadline && !of_window,
            ..Place::default()
        };
        let checked = self.at(inside, |it| {
            Ok((arguments(it)?, it.filter(call.filter.as_ref())?))
        });
        if let Some((window, reach)) = set_aside {
            self.window = window;
            self.reach.extend(reach.map(|reach| (Var::FIRST, reach)));
        }
        checked
    }

    fn share(&mut self, node: &Node) -> Checked<Number> {
        let share = constant(&self.data(node)?)
            .as_ref()
            .and_then(Value::as_number)
            .or(self.is_open(node).then_some(0_i64.into()));
        share
            .filter(|share| (0.0..=1.0).contains(&share.to_f64()))
            .ok_or_else(|| {
                Problem::new(
                    Code::Arguments,
                    node.span,
                    "a percentile is a constant from 0 to 1",
                )
                .help("the 95th is `percentile(x, 0.95)`")
            })
    }

    /// In a sequence, the repeated step that the aggregate names; elsewhere, the present event.
    fn range_of(&self, argument: &Expr, filter: &Expr, span: Span) -> Checked<Var> {
        if self.place.this != Var::FIRST || self.steps.is_empty() {
            return Ok(self.place.this);
        }
        let read = [argument.free_vars(), filter.free_vars()].concat();
        let named: Vec<_> = self
            .steps
            .iter()
            .filter(|(var, _)| read.contains(var))
            .collect();
        let mut repeated = named.iter().filter(|(_, repeats)| *repeats);
        match (repeated.next(), repeated.next()) {
            (Some(_), Some(_)) => Err(Problem::new(
                Code::BadSequence,
                span,
                "this aggregate reads two repeated steps",
            )
            .help("take one aggregate over each")),
            (one, _) => Ok(one.or(named.first()).map_or(Var::FIRST, |(var, _)| *var)),
        }
    }
}
