//! Checks expressions, and gives each its sort.

use super::{Checked, Checker, Role, pattern};
use crate::diagnostic::{Code, Problem, Span};
use crate::eval::constant;
use crate::ir::{Arithmetic, Comparison, Expr, Function, Quantified, TestKind};
use crate::syntax::tree::{Kind, Node};
use crate::{Path, Segment, Value};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sort {
    Data,
    Time,
    Duration,
}

impl Sort {
    pub(super) fn noun(self) -> &'static str {
        ["data", "a time", "a duration"][self as usize]
    }

    /// How to get data out of this sort.
    pub(super) fn way_out(self) -> &'static str {
        match self {
            Sort::Duration => {
                "a field holds a plain number, so compare it with one: `elapsed > 300`, or `elapsed > seconds(5m)`"
            }
            _ => "turn a time into a number with `epoch(…)`, `hour(…)` or `weekday(…)`",
        }
    }
}

impl Checker<'_> {
    pub(super) fn expr(&mut self, node: &Node) -> Checked<(Expr, Sort)> {
        let expr = match &node.kind {
            Kind::Literal(_) | Kind::Parameter(_) => Expr::Const(self.literal(node)?),
            Kind::Duration(_) => return self.as_duration(node),
            Kind::Path(path) if self.script.is_some() => self.variable(path, node.span)?,
            Kind::Entry(base, key) => self.entry(base, key, node.span)?,
            Kind::List(_) | Kind::Object(_) => self.collection(node)?,
            Kind::Path(path) => self.path(path, node.span)?,
            Kind::Access(base, path) => Expr::Get(Box::new(self.data(base)?), path.clone()),
            Kind::Negate(inner) => match self.expr(inner)? {
                (_, Sort::Time) => {
                    return Err(mismatch(inner.span, Sort::Time, "a time cannot be negated"));
                }
                (inner, sort) => return Ok((Expr::Call(Function::Negate, vec![inner]), sort)),
            },
            Kind::Chain(first, rest) => return self.chain(first, rest),
            Kind::Not(inner) => Expr::Not(Box::new(self.condition(inner)?)),
            Kind::And(all) => Expr::And(self.each(all, Self::condition)?),
            Kind::Or(all) => Expr::Or(self.each(all, Self::condition)?),
            Kind::Test(test) => self.test(test, node.span)?,
            Kind::Call(call) => return self.call(call, node.span),
            Kind::Subquery(subquery) => self.subquery(subquery)?,
            Kind::Quantified(it) => {
                let list = self.data(&it.list)?;
                let var = self.declare(Some(&it.name), Role::Value);
                let condition = self.condition(&it.condition)?;
                self.hide(&it.name.text);
                Expr::Quantified(Box::new(Quantified {
                    all: it.all,
                    var,
                    list,
                    condition,
                }))
            }
            Kind::Table(_) => {
                return Err(Problem::new(Code::Misplaced, node.span, "a table is not a value")
                    .help("write `x in table t`, `x in cidr(table t)`, `x mentions table t` or `lookup(t, x)`"));
            }
        };
        Ok((expr, Sort::Data))
    }

    pub(super) fn each(
        &mut self,
        nodes: &[Node],
        check: fn(&mut Self, &Node) -> Checked<Expr>,
    ) -> Checked<Vec<Expr>> {
        let mut checked = Vec::with_capacity(nodes.len());
        for node in nodes {
            checked.push(check(self, node)?);
        }
        Ok(checked)
    }

    pub(super) fn data(&mut self, node: &Node) -> Checked<Expr> {
        match self.expr(node)? {
            (expr, Sort::Data) => Ok(expr),
            (_, sort) => Err(mismatch(
                node.span,
                sort,
                format!("{} cannot stand for data", sort.noun()),
            )),
        }
    }

    /// A column, a key or an aggregate's argument: a time becomes RFC 3339, a duration seconds.
    pub(super) fn shown(&mut self, node: &Node) -> Checked<Expr> {
        self.expr(node).map(|(expr, sort)| to_data(expr, sort))
    }

    /// Data that must be known when its event arrives.
    pub(super) fn settled(&mut self, node: &Node) -> Checked<Expr> {
        let allowed = std::mem::replace(&mut self.may_look_ahead, false);
        let expr = self.shown(node);
        self.may_look_ahead = allowed;
        expr
    }

    /// A bare value as a condition means `= true`.
    pub(super) fn condition(&mut self, node: &Node) -> Checked<Expr> {
        Ok(match self.data(node)? {
            condition if condition.is_condition() => condition,
            Expr::Subquery(it) if !matches!(it.question, crate::ir::Question::Select(..)) => {
                Expr::Subquery(it)
            }
            value => {
                if matches!(&node.kind, Kind::Literal(Value::Text(_) | Value::Number(_))) {
                    self.suspect(
                        node.span,
                        "a constant is no test, and never holds",
                        "for one of several values, write `x in (\"a\", \"b\")`",
                    );
                }
                Expr::test(
                    value,
                    false,
                    TestKind::Compare(Comparison::Equal, Expr::TRUE),
                )
            }
        })
    }

    fn path(&mut self, path: &Path, span: Span) -> Checked<Expr> {
        if let [Segment::Key(name), rest @ ..] = path.segments() {
            match self.find(name) {
                Some((_, Role::Absent(step))) => return Err(pattern::absent(name, span, step)),
                Some((var, _)) => return Ok(Expr::Var(var, rest.iter().cloned().collect())),
                None if !rest.is_empty() && self.later_steps.contains(name) => {
                    self.suspect(
                        span,
                        &format!(
                            "the step `{name}` comes later, so this reads a field of that name"
                        ),
                        "move the test to the later step",
                    );
                }
                None => {}
            }
        }
        Ok(Expr::Var(self.place.this, path.clone()))
    }

    fn as_duration(&mut self, node: &Node) -> Checked<(Expr, Sort)> {
        Ok((
            Expr::Const(self.duration(node)?.nanos().into()),
            Sort::Duration,
        ))
    }

    /// Beside a time or a duration, a parameter is a duration such as `"5m"`.
    pub(super) fn beside(&mut self, other: Sort, node: &Node) -> Checked<(Expr, Sort)> {
        match &node.kind {
            Kind::Parameter(_) if other != Sort::Data => self.as_duration(node),
            _ => self.expr(node),
        }
    }

    fn warn_of_arithmetic(&mut self, first: &Node, rest: &[(Arithmetic, Node)]) {
        let mut operands = std::iter::once(first).chain(rest.iter().map(|(_, node)| node));
        if let Some(text) = operands.find(|it| matches!(it.kind, Kind::Literal(Value::Text(_)))) {
            self.suspect(
                text.span,
                "arithmetic on a text gives null",
                "join texts with `concat(a, b)`",
            );
        }
        if let [(Arithmetic::Subtract, second), ..] = rest
            && matches!((&first.kind, &second.kind), (Kind::Path(_), Kind::Path(_)))
            && first.span.end + 1 == second.span.start
        {
            let help = "a field with a hyphen needs backticks; to subtract, put spaces around `-`";
            self.suspect(
                first.span.to(second.span),
                "this subtracts one field from another",
                help,
            );
        }
    }

    fn chain(&mut self, first: &Node, rest: &[(Arithmetic, Node)]) -> Checked<(Expr, Sort)> {
        use {Arithmetic::*, Sort::*};
        let (start, mut sort) = self.expr(first)?;
        let mut fixed = sort == Duration && constant(&start).is_some();
        self.warn_of_arithmetic(first, rest);
        let mut checked = Vec::with_capacity(rest.len());
        for (op, node) in rest {
            let (next, next_sort) = self.beside(sort, node)?;
            let next_fixed = next_sort == Duration && constant(&next).is_some();
            sort = match (sort, op, next_sort) {
                (Data, _, Data) => Data,
                (Time, Add | Subtract, Duration) if next_fixed => Time,
                (Duration, Add, Time) if fixed => Time,
                (Time, Subtract, Time) | (Duration, Add | Subtract, Duration) => Duration,
                (left, _, right) => {
                    let message = format!(
                        "`{}` does not apply to {} and {}",
                        op.symbol(),
                        left.noun(),
                        right.noun()
                    );
                    let problem = Problem::new(Code::SortMismatch, node.span, message);
                    return Err(problem.label(format!("this is {}", right.noun())).help(match (left, right) {
                        (Time, _) => "a time moves by a duration literal, as in `time(x) + 5m`, and two times subtract",
                        (Data, other) | (other, _) => other.way_out(),
                    }));
                }
            };
            fixed &= next_fixed;
            checked.push((*op, next));
        }
        Ok((Expr::Chain(Box::new(start), checked), sort))
    }
}

pub(super) fn to_data(expr: Expr, sort: Sort) -> Expr {
    match sort {
        Sort::Data => expr,
        Sort::Time => Expr::Call(Function::Stamp, vec![expr]),
        Sort::Duration => Expr::Call(Function::Seconds, vec![expr]),
    }
}

fn mismatch(span: Span, found: Sort, message: impl ToString) -> Problem {
    let problem = Problem::new(Code::SortMismatch, span, message);
    problem
        .label(format!("this is {}", found.noun()))
        .help(found.way_out())
}

/// "a number" for a constant, and else the sort.
pub(super) fn described(expr: &Expr, sort: Sort) -> &'static str {
    match (expr, sort) {
        (Expr::Const(value), Sort::Data) => Value::kind(value),
        _ => sort.noun(),
    }
}
