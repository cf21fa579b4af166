//! Checks tests, compiles their patterns, and warns of those that cannot mean what they say.

use super::expr::{Sort, described};
use super::{Checked, Checker};
use crate::Value;
use crate::diagnostic::{Code, Problem, Span};
use crate::eval::constant;
use crate::ir::{Comparison, Expr, Function, TableOp, TestKind};
use crate::plan::{Impossible, impossible};
use crate::syntax::tree::{self, Kind, Node};
use crate::text::{TextOp, TextTest, Words};

impl Checker<'_> {
    /// An optional `where`.
    pub(super) fn filter(&mut self, node: Option<&Node>) -> Checked<Expr> {
        let Some(node) = node else {
            return Ok(Expr::TRUE);
        };
        let warned = self.findings.warnings.len();
        let condition = self.condition(node)?;
        if self.findings.warnings.len() == warned
            && let Some(reason) = impossible(&condition)
        {
            let (message, help) = match reason {
                Impossible::Always => (
                    "this condition can never hold",
                    "it is false, or contradicts itself, whatever the event",
                ),
                Impossible::UnlessList => (
                    "this condition can never hold for a single value",
                    "its bounds exclude each other, so only a list can meet them; did you mean `or`?",
                ),
            };
            self.warn(Problem::new(Code::NeverHolds, node.span, message).help(help));
        }
        Ok(condition)
    }

    pub(super) fn test(&mut self, test: &tree::Test, span: Span) -> Checked<Expr> {
        use tree::TestKind as Written;
        let (operand, sort) = match test.kind {
            Written::Compare(..) | Written::Between(..) => self.expr(&test.operand)?,
            _ => (self.data(&test.operand)?, Sort::Data),
        };
        let kind = match &test.kind {
            Written::IsNull => TestKind::IsNull,
            Written::Compare(comparison, right) => {
                if matches!(right.kind, Kind::Literal(Value::Null))
                    || matches!(test.operand.kind, Kind::Literal(Value::Null))
                {
                    let help = if test.negated {
                        "write `is not null`"
                    } else {
                        "write `is null`"
                    };
                    self.warn(
                        Problem::new(Code::EqualsNull, span, "a comparison with null never holds")
                            .help(help),
                    );
                }
                let right = self.comparable(sort, right)?;
                if right == operand && matches!(right, Expr::Var(..)) {
                    self.suspect(span, "both sides read the same field of the same event", "a bare path reads the event of its own step or subquery; name the other, as in `x.key`");
                }
                TestKind::Compare(*comparison, right)
            }
            Written::Between(low, high) => {
                TestKind::Between(self.comparable(sort, low)?, self.comparable(sort, high)?)
            }
            Written::InList(members) => TestKind::Compare(Comparison::Equal, self.list(members)?),
            Written::In(Node {
                kind: Kind::Table(table),
                ..
            }) => TestKind::Table(TableOp::Has, self.table(table)?),
            Written::In(Node {
                kind: Kind::Call(call),
                span,
            }) if call.name.text.eq_ignore_ascii_case("cidr") => {
                self.blocks(&call.arguments, *span)?
            }
            Written::In(list) => {
                if matches!(list.kind, Kind::Literal(Value::Text(_))) {
                    self.suspect(
                        span,
                        "`in` before one text only tests equality",
                        "for an address block write `in cidr(\"…\")`, for a substring `contains`",
                    );
                }
                TestKind::Compare(Comparison::Equal, self.data(list)?)
            }
            Written::Text(
                TextOp::Mentions,
                Node {
                    kind: Kind::Table(table),
                    ..
                },
            ) => TestKind::Table(TableOp::Mentions, self.table(table)?),
            Written::Text(op, node) => {
                let argument = self.data(node)?;
                self.text(*op, argument, node.span)?
            }
            Written::Near(first, gap, second) => TestKind::Near(
                self.phrase(first)?,
                self.count(gap, 0)? as usize,
                self.phrase(second)?,
            ),
        };
        Ok(Expr::test(operand, test.negated, kind))
    }

    fn list(&mut self, members: &[Node]) -> Checked<Expr> {
        Ok(Expr::Call(Function::List, self.each(members, Self::data)?))
    }

    fn comparable(&mut self, left: Sort, node: &Node) -> Checked<Expr> {
        let (expr, sort) = self.beside(left, node)?;
        if sort == left {
            return Ok(expr);
        }
        let message = format!("{} cannot be compared with {}", left.noun(), sort.noun());
        let help = match (left, sort) {
            (Sort::Time, _) => {
                "compare it with another time, such as `time(o) + 5m`, or compare the numbers that `epoch(…)` gives"
            }
            (Sort::Duration, _) => "compare it with a duration, such as `5m`",
            (Sort::Data, other) => other.way_out(),
        };
        Err(Problem::new(Code::SortMismatch, node.span, message)
            .label(format!("this is {}", described(&expr, sort)))
            .help(help))
    }

    fn blocks(&mut self, arguments: &[Node], span: Span) -> Checked<TestKind> {
        match arguments {
            [] => Err(Problem::new(Code::Arguments, span, "`cidr` needs a block")
                .help("write `cidr(\"10.0.0.0/8\")`")),
            [
                Node {
                    kind: Kind::Table(table),
                    ..
                },
            ] => Ok(TestKind::Table(TableOp::Covers, self.table(table)?)),
            _ => {
                // One by one first, so that an error points at its block.
                for node in arguments {
                    let block = self.literal(node)?;
                    self.text(TextOp::InBlock, Expr::Const(block), node.span)?;
                }
                let list = self.list(arguments)?;
                self.text(TextOp::InBlock, list, span)
            }
        }
    }

    fn phrase(&mut self, node: &Node) -> Checked<Expr> {
        let phrase = self.data(node)?;
        self.text(TextOp::Mentions, phrase.clone(), node.span)?;
        Ok(phrase)
    }

    fn text(&mut self, op: TextOp, argument: Expr, span: Span) -> Checked<TestKind> {
        let Some(value) = constant(&argument).filter(|value| !value.is_null()) else {
            return Ok(TestKind::ComputedText(op, argument));
        };
        let mut members = Vec::new();
        value.for_each(|member| members.push(member));
        let mut tests = Vec::with_capacity(members.len());
        for member in members {
            let Value::Text(text) = member else {
                let problem = Problem::new(
                    Code::BadPattern,
                    span,
                    format!("expected a text, found {}", member.kind()),
                );
                return Err(problem.help("put it in quotes"));
            };
            tests.push(TextTest::new(op, text).map_err(|invalid| bad_pattern(invalid, op, span))?);
            if matches!(op, TextOp::Like | TextOp::Ilike) && text.contains('%') {
                let problem = Problem::new(
                    Code::PercentInLike,
                    span,
                    "`%` is an ordinary character in this pattern",
                );
                self.warn(problem.help("`*` stands for any run of characters, and `?` for one"));
            }
            if op == TextOp::Mentions && Words::of(text).is_empty() {
                let problem = Problem::new(
                    Code::NeverHolds,
                    span,
                    "this phrase has no word, so nothing mentions it",
                );
                self.warn(problem.help("`contains` looks for punctuation too"));
            }
        }
        Ok(TestKind::Text(op, value, tests.into()))
    }
}

pub(super) fn bad_pattern(invalid: crate::Invalid, op: TextOp, span: Span) -> Problem {
    Problem::new(Code::BadPattern, span, invalid).help(match op {
        TextOp::InBlock => "a block is an address, a slash and the length of its prefix",
        _ => "the syntax is that of Rust's `regex` crate, with no look-around and no back-references; a backslash makes a bracket literal",
    })
}
