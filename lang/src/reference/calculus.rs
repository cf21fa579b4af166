//! Subqueries: their values in hindsight, and the moment at which each could first be known.

use super::aggregate::{contribution, fold};
use super::history::{History, Moment, Placed};
use super::{Draft, Row, draft};
use crate::eval::{Outcome, Scope, World};
use crate::ir::{Expr, Query, Question, Range, Side, Subquery};
use crate::{Table, TableName, Time};

/// The results of a query with no window, sequence or join.
pub(super) fn singles<'a>(query: &Query, history: &'a History<'a>) -> Vec<Draft> {
    let finish = |row: Row<'a>| {
        let mut scope = row.scope(history);
        let order = [row.number[0], row.number[1], 0];
        let mut draft = draft(query, &mut scope, row.event.place.clone(), order, || {
            row.event.event.data.clone()
        })?;
        let columns = query
            .select
            .iter()
            .flat_map(|it| &it.columns)
            .map(|(_, column)| &column.value);
        for expr in columns.chain([&query.first.condition, &query.having]) {
            draft.moment = draft.moment.max(history.decided(expr, &mut scope));
        }
        Some(draft)
    };
    Row::all(query, history)
        .into_iter()
        .filter_map(finish)
        .collect()
}

impl World<Placed> for History<'_> {
    fn table(&self, name: &TableName) -> Option<&Table> {
        self.tables.find(name)
    }

    fn made_view(&self, name: &TableName) -> Option<std::sync::Arc<Table>> {
        self.view(&name.name).filter(|_| name.is_view())
    }

    fn subquery<'a>(&'a self, subquery: &Subquery, scope: &mut Scope<'a, Placed>) -> Outcome {
        let mut members = self.range(subquery, scope).0.into_iter();
        let mut passes = |member, condition: &Expr| {
            scope.bind(subquery.var, member);
            scope.passes(condition)
        };
        let (aggregates, value) = match &subquery.question {
            Question::Exists => {
                return Ok(members.any(|it| passes(it, &subquery.condition)).into());
            }
            Question::Forall(holds) => {
                return Ok(members
                    .all(|it| !passes(it, &subquery.condition) || passes(it, holds))
                    .into());
            }
            Question::Select(aggregates, value) => (aggregates, value),
        };
        let members: Vec<_> = members
            .filter(|it| passes(it, &subquery.condition))
            .collect();
        for aggregate in aggregates {
            let contributions = members.iter().map(|member| {
                scope.bind(subquery.var, member);
                contribution(aggregate, scope)
            });
            let outcome = fold(aggregate, contributions, self);
            scope.set(aggregate.var, outcome);
        }
        scope.value(value)
    }
}

/// A truth, and when it became known.
type Verdict = (bool, Moment);

/// `or` if `decisive`, else `and`: known at the first decisive part, or else when all are.
fn settled(decisive: bool, parts: Vec<Verdict>) -> Verdict {
    let first = parts.iter().filter(|(truth, _)| *truth == decisive).min();
    let last = || {
        parts
            .iter()
            .map(|(_, moment)| moment)
            .max()
            .unwrap_or(&Moment::EARLIEST)
            .clone()
    };
    first.cloned().unwrap_or_else(|| (!decisive, last()))
}

impl History<'_> {
    /// The events in a subquery's range, and the moment at which that closes.
    fn range<'a>(
        &'a self,
        subquery: &Subquery,
        scope: &mut Scope<'a, Placed>,
    ) -> (Vec<&'a Placed>, Moment) {
        let during = |from, to| {
            self.during(from, to)
                .map(|(_, it)| it)
                .filter(|it| it.is_on(&subquery.sources))
        };
        let found = match &subquery.range {
            Range::During(from, to) => {
                let [from, to] =
                    [from, to].map(|bound| scope.get(bound).as_i64().map(Time::from_nanos));
                from.zip(to)
                    .map(|(from, to)| (during(from, to).collect(), Moment::deadline(to)))
            }
            Range::Around {
                side,
                length,
                anchor,
            } => scope.event(*anchor).map(|anchor| {
                let (at, time) = (&anchor.place, anchor.place.time);
                let (from, to) = (time - *length, time + *length);
                match side {
                    Side::Before => (
                        during(from, time).filter(|it| it.place < *at).collect(),
                        at.clone(),
                    ),
                    Side::After => (
                        during(time, to).filter(|it| it.place > *at).collect(),
                        Moment::deadline(to),
                    ),
                    Side::Both => (
                        during(from, to).filter(|it| it.place != *at).collect(),
                        Moment::deadline(to),
                    ),
                }
            }),
        };
        found.unwrap_or((Vec::new(), Moment::EARLIEST))
    }

    fn verdict<'a>(&'a self, condition: &Expr, scope: &mut Scope<'a, Placed>) -> Verdict {
        (scope.passes(condition), self.decided(condition, scope))
    }

    fn decided<'a>(&'a self, expr: &Expr, scope: &mut Scope<'a, Placed>) -> Moment {
        match expr {
            _ if !expr.has_subquery() => Moment::EARLIEST,
            Expr::And(parts) | Expr::Or(parts) => {
                let verdicts = parts.iter().map(|part| self.verdict(part, scope)).collect();
                settled(matches!(expr, Expr::Or(_)), verdicts).1
            }
            Expr::Quantified(it) => {
                let list = scope.get(&it.list);
                let verdicts = list.elements().iter().map(|element| {
                    scope.set(it.var, element.clone());
                    self.verdict(&it.condition, scope)
                });
                settled(!it.all, verdicts.collect())
                    .1
                    .max(self.decided(&it.list, scope))
            }
            Expr::Subquery(subquery) => self.subquery_decided(subquery, scope),
            _ => {
                let mut last = Moment::EARLIEST;
                expr.children(|child| last = self.decided(child, scope).max(last.clone()));
                last
            }
        }
    }

    fn subquery_decided<'a>(
        &'a self,
        subquery: &Subquery,
        scope: &mut Scope<'a, Placed>,
    ) -> Moment {
        let (members, closed) = self.range(subquery, scope);
        // Whether each member settles the question by itself: a witness or a counter-example.
        let mut verdicts = vec![(false, closed)];
        for member in members {
            scope.bind(subquery.var, member);
            let fits = self.verdict(&subquery.condition, scope);
            let (settles, moment) = match &subquery.question {
                Question::Exists => fits,
                Question::Forall(holds) => {
                    let (held, moment) = self.verdict(holds, scope);
                    settled(false, vec![fits, (!held, moment)])
                }
                Question::Select(aggregates, _) => {
                    let mut last = fits.1;
                    for aggregate in aggregates.iter().filter(|_| fits.0) {
                        let (counts, moment) = self.verdict(&aggregate.filter, scope);
                        last = last.max(moment);
                        if counts {
                            last = last.max(self.decided(&aggregate.argument, scope));
                        }
                    }
                    (false, last)
                }
            };
            verdicts.push((settles, moment.max(member.place.clone())));
        }
        settled(true, verdicts).1
    }
}
