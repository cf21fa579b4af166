//! Expressions written back as the language, for `explain` and `why`.

use std::fmt::{self, Display, Formatter};

use super::*;
use crate::text::TextOp;
use crate::{Duration, Path, Pattern, Segment, Text, Value};

impl Expr {
    /// The expression as text, with `names` for its variables. The nameless one gives bare paths.
    pub fn shown<'a>(&'a self, names: &'a [Text]) -> impl Display + 'a {
        Shown { expr: self, names }
    }

    /// Higher binds tighter.
    fn binding(&self) -> u8 {
        match self {
            Expr::Or(_) => 0,
            Expr::And(_) => 1,
            Expr::Not(_) => 2,
            Expr::Test(_) => 3,
            Expr::Chain(..) => 4,
            _ => 5,
        }
    }

    /// Whether it is a time or a duration, so that a constant beside it is a duration.
    fn is_timed(&self, names: &[Text]) -> bool {
        match self {
            Expr::Meta(_, Meta::Time) => true,
            Expr::Var(var, _) => names
                .get(var.0 as usize)
                .is_some_and(|it| it.starts_with("window_") && it.ends_with("()")),
            Expr::Chain(first, rest) => {
                first.is_timed(names) || rest.iter().any(|(_, it)| it.is_timed(names))
            }
            _ => false,
        }
    }
}

/// Subjects as they stand after `from`.
pub fn shown_sources(sources: &[Pattern]) -> String {
    let all: Vec<_> = sources.iter().map(Pattern::as_str).collect();
    match all[..] {
        [one] => one.into(),
        _ => format!("({})", all.join(", ")),
    }
}

#[derive(Clone, Copy)]
struct Shown<'a> {
    expr: &'a Expr,
    names: &'a [Text],
}

impl Shown<'_> {
    fn of(&self, expr: &Expr) -> String {
        expr.shown(self.names).to_string()
    }

    fn operand(&self, expr: &Expr) -> String {
        let timed = match self.expr {
            Expr::Test(test) => test.operand.is_timed(self.names),
            whole => whole.is_timed(self.names),
        };
        match expr {
            Expr::Const(nanos) if timed => {
                Duration::from_nanos(nanos.as_i64().unwrap_or(0)).to_string()
            }
            Expr::Test(_) if matches!(self.expr, Expr::Not(_)) => format!("({})", self.of(expr)),
            _ if expr.binding() <= self.expr.binding() && expr.binding() < 5 => {
                format!("({})", self.of(expr))
            }
            _ => self.of(expr),
        }
    }

    fn joined(&self, all: &[Expr], by: &str) -> String {
        all.iter()
            .map(|it| self.operand(it))
            .collect::<Vec<_>>()
            .join(by)
    }

    fn name(&self, var: Var) -> &str {
        self.names.get(var.0 as usize).map_or("it", Text::as_str)
    }

    fn test(&self, test: &Test, out: &mut Formatter<'_>) -> fmt::Result {
        let not = if test.negated { "not " } else { "" };
        let equals = if test.negated { "!=" } else { "=" };
        write!(out, "{} ", self.operand(&test.operand))?;
        match &test.kind {
            TestKind::IsNull => out.write_str("is null"),
            TestKind::Compare(_, list @ Expr::Call(Function::List, _)) => {
                write!(out, "{not}in {}", self.of(list))
            }
            TestKind::Compare(comparison, right) => {
                let symbol = [equals, "<", "<=", ">", ">="][*comparison as usize];
                write!(out, "{symbol} {}", self.operand(right))
            }
            TestKind::Between(low, high) => write!(
                out,
                "{not}between {} and {}",
                self.operand(low),
                self.operand(high)
            ),
            TestKind::In(set) => match set.members() {
                [one] => write!(out, "{equals} {one}"),
                all => write!(out, "{not}in ({})", listed(all)),
            },
            TestKind::Text(TextOp::InBlock, blocks, _) => {
                write!(out, "{not}in cidr({})", listed(blocks.elements()))
            }
            TestKind::Text(op, argument, _) => write!(out, "{not}{} {argument}", keyword(*op)),
            TestKind::ComputedText(op, argument) => {
                write!(out, "{not}{} {}", keyword(*op), self.operand(argument))
            }
            TestKind::Near(first, gap, second) => {
                write!(
                    out,
                    "{not}mentions {} near {gap} {}",
                    self.operand(first),
                    self.operand(second)
                )
            }
            TestKind::Table(TableOp::Has, table) => write!(out, "{not}in table {}", table.name),
            TestKind::Table(TableOp::Covers, table) => {
                write!(out, "{not}in cidr(table {})", table.name)
            }
            TestKind::Table(TableOp::Mentions, table) => {
                write!(out, "{not}mentions table {}", table.name)
            }
        }
    }

    fn call(
        &self,
        function: &Function,
        arguments: &[Expr],
        out: &mut Formatter<'_>,
    ) -> fmt::Result {
        let all = |arguments: &[Expr]| {
            arguments
                .iter()
                .map(|it| self.of(it))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let name = match function {
            Function::Stamp => return out.write_str(&all(arguments)),
            Function::Negate => return write!(out, "-{}", self.operand(&arguments[0])),
            Function::Lookup(table) => {
                return write!(out, "lookup({}, {})", table.name, all(arguments));
            }
            Function::Token => return write!(out, "subject({})", all(&arguments[1..])),
            Function::Header => return write!(out, "header({})", all(&arguments[1..])),
            Function::List => "",
            Function::Extract(_) => "extract",
            Function::Seconds => "seconds",
            Function::Hour => "hour",
            Function::Weekday => "weekday",
            _ => SIGNATURES
                .iter()
                .find(|it| it.2 == *function)
                .map_or("", |it| name_in(it.0)),
        };
        write!(out, "{name}({})", all(arguments))
    }

    fn subquery(&self, subquery: &Subquery, out: &mut Formatter<'_>) -> fmt::Result {
        let (before, after) = match &subquery.question {
            Question::Exists => ("exists ", String::new()),
            Question::Forall(holds) => ("forall ", format!(" holds {}", self.of(holds))),
            Question::Select(_, value) => ("", format!(" select {}", self.of(value))),
        };
        write!(out, "{before}(from {}", shown_sources(&subquery.sources))?;
        if !self.name(subquery.var).is_empty() {
            write!(out, " as {}", self.name(subquery.var))?;
        }
        match &subquery.range {
            Range::During(from, to) => write!(out, " during {} to {}", self.of(from), self.of(to))?,
            Range::Around {
                side,
                length,
                anchor,
            } => {
                if *length != Duration::FOREVER {
                    write!(out, " within {length}")?;
                }
                write!(
                    out,
                    " {} {}",
                    ["before", "after", "of"][*side as usize],
                    self.name(*anchor)
                )?;
            }
        }
        if subquery.condition != Expr::TRUE {
            write!(out, " where {}", self.of(&subquery.condition))?;
        }
        write!(out, "{after})")
    }
}

impl Display for Shown<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.expr {
            Expr::Const(value) => value.fmt(out),
            Expr::Var(var, path) => out.write_str(&followed(self.name(*var), path)),
            Expr::Get(inner, path) => out.write_str(&followed(&self.operand(inner), path)),
            Expr::Meta(var, Meta::Time) => write!(out, "time({})", self.name(*var)),
            Expr::Meta(_, Meta::Subject) => out.write_str("subject()"),
            Expr::Meta(_, Meta::Headers) => out.write_str("headers"),
            Expr::Meta(_, Meta::Provenance) => out.write_str("provenance()"),
            Expr::Not(inner) => match &**inner {
                Expr::Test(test) if test.kind == TestKind::IsNull => {
                    write!(out, "{} is not null", self.operand(&test.operand))
                }
                _ => write!(out, "not {}", self.operand(inner)),
            },
            Expr::And(all) => out.write_str(&self.joined(all, " and ")),
            Expr::Or(all) => out.write_str(&self.joined(all, " or ")),
            Expr::Test(test) => self.test(test, out),
            Expr::Quantified(it) => {
                let (word, name) = (if it.all { "all" } else { "any" }, self.name(it.var));
                write!(
                    out,
                    "{word} {name} in {} ({})",
                    self.operand(&it.list),
                    self.of(&it.condition)
                )
            }
            Expr::Chain(first, rest) => {
                out.write_str(&self.operand(first))?;
                rest.iter().try_for_each(|(op, next)| {
                    write!(out, " {} {}", op.symbol(), self.operand(next))
                })
            }
            Expr::Call(function, arguments) => self.call(function, arguments, out),
            Expr::Subquery(subquery) => self.subquery(subquery, out),
        }
    }
}

fn followed(base: &str, path: &Path) -> String {
    match path.segments().first() {
        Some(Segment::Key(_)) if !base.is_empty() => format!("{base}.{path}"),
        _ => format!("{base}{path}"),
    }
}

fn listed(values: &[Value]) -> String {
    values
        .iter()
        .map(Value::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

fn keyword(op: TextOp) -> &'static str {
    match op {
        TextOp::StartsWith => "starts with",
        TextOp::EndsWith => "ends with",
        TextOp::Contains => "contains",
        TextOp::Like => "like",
        TextOp::Ilike => "ilike",
        TextOp::Matches => "matches",
        TextOp::Mentions => "mentions",
        TextOp::InBlock => "in cidr",
    }
}
