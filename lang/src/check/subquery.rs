//! Checks subqueries, and bounds how far each reaches into the past and the future.

use super::expr::Sort;
use super::{Checked, Checker, Place, Role};
use crate::Duration;
use crate::diagnostic::{Code, Problem, Span};
use crate::eval::constant;
use crate::ir::{Arithmetic, Expr, Question, Range, Reach, Side, Subquery, Var};
use crate::plan::{Split, is_summary, simplified};
use crate::syntax::tree::{self, Node};

impl Checker<'_> {
    pub(super) fn subquery(&mut self, written: &tree::Subquery) -> Checked<Expr> {
        self.outside_scripts("a subquery", written.range_span)?;
        let sources = self.sources(&written.sources)?;
        let (range, reach) = self.range(&written.range, written.range_span)?;
        if reach.waits && !self.may_look_ahead {
            return Err(Problem::new(Code::LookAhead, written.range_span, "this range may still be open when its answer is needed")
                .label("this looks ahead")
                .help("only a query with no window, sequence or join may look ahead; make it a subscription of its own, and read its topic"));
        }
        let var = self.declare(written.name.as_ref(), Role::Event);
        self.reach.insert(var, reach);
        let inside = Place {
            this: var,
            aggregates: false,
            columns: false,
            ..self.place
        };
        let (condition, question) = self.at(inside, |it| {
            Ok((
                it.filter(written.condition.as_ref())?,
                it.question(&written.question)?,
            ))
        })?;
        if let Some(name) = &written.name {
            self.hide(&name.text);
        }
        let bases = match &range {
            Range::Around { anchor, .. } => [Some(*anchor); 2],
            Range::During(from, to) => [from, to].map(|bound| shifted(bound).map(|(var, _)| var)),
        };
        let from_the_present = bases
            .iter()
            .flatten()
            .all(|var| !self.reach.contains_key(var));
        let subquery = Subquery {
            sources,
            var,
            range,
            reach,
            from_the_present,
            condition,
            question,
        };
        self.warn_of_cost(&subquery, written.range_span);
        Ok(Expr::Subquery(Box::new(subquery)))
    }

    fn question(&mut self, question: &tree::Question) -> Checked<Question> {
        let node = match question {
            tree::Question::Exists => return Ok(Question::Exists),
            tree::Question::Forall(holds) => return Ok(Question::Forall(self.condition(holds)?)),
            tree::Question::Select(node) => node,
        };
        let outer = std::mem::take(&mut self.aggregates);
        let value = self.at(
            Place {
                aggregates: true,
                ..self.place
            },
            |it| it.shown(node),
        );
        let (aggregates, value) = (std::mem::replace(&mut self.aggregates, outer), value?);
        if aggregates.is_empty() || value.free_vars().contains(&self.place.this) {
            return Err(Problem::new(
                Code::Misplaced,
                node.span,
                "a subquery gives one value for all its events, so it selects an aggregate",
            )
            .help("for a field of the latest event, write `select last(field)`"));
        }
        Ok(Question::Select(aggregates, value))
    }

    fn range(&mut self, range: &tree::Range, span: Span) -> Checked<(Range, Reach)> {
        let (side, length, anchor) = match range {
            tree::Range::During(from, to) => {
                self.findings.has_duration = true;
                let ((from, earliest), (to, latest)) = (self.bound(from)?, self.bound(to)?);
                return Ok((
                    Range::During(from, to),
                    self.closing(earliest.back, latest.ahead),
                ));
            }
            tree::Range::Around(side, length, anchor) => {
                (*side, length, self.event(&anchor.text, anchor.span)?)
            }
        };
        let length = match length {
            Some(length) => self.duration(length)?,
            None if side == Side::Before => Duration::FOREVER,
            None => {
                return Err(Problem::new(
                    Code::LookAhead,
                    span,
                    "this range never ends, so the query could never answer",
                )
                .help("bound it, as in `within 1h after x`"));
            }
        };
        let around = self.reach_of(anchor);
        let reach = match side {
            Side::Before => Reach {
                back: around.back + length,
                ..around
            },
            Side::After => self.closing(around.back, around.ahead + length),
            Side::Both => self.closing(around.back + length, around.ahead + length),
        };
        Ok((
            Range::Around {
                side,
                length,
                anchor,
            },
            reach,
        ))
    }

    /// A range that ends at the present time is open until all input at that time has come.
    fn closing(&self, back: Duration, ahead: Duration) -> Reach {
        let waits = ahead > Duration::ZERO || (ahead == Duration::ZERO && !self.place.at_deadline);
        Reach { back, ahead, waits }
    }

    fn reach_of(&self, var: Var) -> Reach {
        self.reach.get(&var).copied().unwrap_or_default()
    }

    fn bound(&mut self, node: &Node) -> Checked<(Expr, Reach)> {
        let time = self.of_sort(node, Sort::Time)?;
        let Some((var, shift)) = shifted(&time) else {
            return Err(Problem::new(
                Code::SortMismatch,
                node.span,
                "a bound is one time, plus or minus duration literals",
            )
            .help("write it as `time(x) - 1h`"));
        };
        let base = self.reach_of(var);
        Ok((
            time,
            Reach {
                back: base.back + -shift,
                ahead: base.ahead + shift,
                ..base
            },
        ))
    }

    fn warn_of_cost(&mut self, subquery: &Subquery, span: Span) {
        let mut plain = simplified(Expr::Subquery(Box::new(subquery.clone())));
        if let Expr::Not(inner) = &mut plain {
            plain = inner.take();
        }
        let Expr::Subquery(plain) = plain else { return };
        let split = Split::of(&plain.condition, plain.var);
        if plain.reach.back == Duration::FOREVER && !is_summary(&plain) {
            let problem = Problem::new(
                Code::KeepsEverything,
                span,
                "this subquery keeps every event that it sees",
            );
            self.warn(
                problem.help("bound it with `within`, or tie it to the rest by equalities alone"),
            );
        } else if split.ties.is_empty() {
            let problem = Problem::new(
                Code::Untied,
                span,
                "no equality ties this subquery to the rest",
            );
            self.warn(problem.help("any event in its range counts; an equality such as `y.key = x.key` keeps keys apart, and costs less"));
        }
    }
}

/// The variable that a time term counts from, and how far.
fn shifted(time: &Expr) -> Option<(Var, Duration)> {
    let Expr::Chain(first, rest) = time else {
        return Some((time.var()?, Duration::ZERO));
    };
    let terms =
        std::iter::once((Arithmetic::Add, &**first)).chain(rest.iter().map(|(op, it)| (*op, it)));
    let (mut base, mut total) = (None, Duration::ZERO);
    for (op, term) in terms {
        let shift = match (constant(term), base) {
            (Some(nanos), _) => Duration::from_nanos(nanos.as_i64()?),
            (None, None) => shifted(term).inspect(|(var, _)| base = Some(*var))?.1,
            (None, Some(_)) => return None,
        };
        total = total + if op == Arithmetic::Add { shift } else { -shift };
    }
    Some((base?, total))
}
