//! varpulis-sase: one engine for each rule. A count is a sequence of that many trades.
//!
//! It has no index over rules, so a trade's symbol is its event type, and it is shown only to the
//! engines that ask for that type. An engine goes through the runs of all its partitions at every
//! event, so a rule that takes every symbol has an engine for each, which is several times quicker.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use varpulis_core::{Event, Value};
use varpulis_sase::{CompareOp, PatternBuilder, Predicate, SaseEngine, SasePattern};

use super::Trade;
use crate::Outcome;
use crate::stateful::rule::{Case, Filter, Rule, THRESHOLD};
use crate::stateful::trial::{Answers, Detector, Pass, Trial};

struct Varpulis {
    /// Each with the number of its rule.
    engines: Vec<(usize, SaseEngine)>,
    by_symbol: FxHashMap<Arc<str>, Vec<usize>>,
    names: [Arc<str>; 4],
    reads_tags: bool,
}

pub(in crate::stateful) fn run(trial: &Trial<'_>) -> Outcome<Vec<Pass>> {
    let mut symbols: Vec<_> = (trial.events.iter().map(|it| Trade::read(it).symbol)).collect();
    symbols.sort_unstable();
    symbols.dedup();
    trial.passes(|| Ok(load(trial, &symbols)))
}

fn load(trial: &Trial<'_>, symbols: &[&str]) -> Varpulis {
    let (mut engines, mut by_symbol) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
    for (id, rule) in trial.rules.iter().enumerate() {
        let own = rule.first.symbol.as_deref();
        for &first in own.as_ref().map_or(symbols, std::slice::from_ref) {
            let follower = rule.follower.as_deref();
            let follower = follower.filter(|it| trial.case != Case::Counts && *it != first);
            for symbol in follower.into_iter().chain([first]) {
                let listeners = by_symbol.entry(symbol.into()).or_default();
                listeners.push(engines.len());
            }
            let pattern = pattern(trial.case, rule, first, follower.unwrap_or(first));
            let engine = SaseEngine::new(pattern).with_event_time();
            engines.push(match own {
                Some(_) => (id, engine.with_partition_by(rule.key.into())),
                None => (id, engine),
            });
        }
    }
    Varpulis {
        engines,
        by_symbol,
        names: ["id", "price", "volume", "venue"].map(Arc::from),
        reads_tags: trial.rules.iter().any(|it| it.first.tag.is_some()),
    }
}

fn pattern(case: Case, rule: &Rule, first: &str, follower: &str) -> SasePattern {
    let step = |symbol: &str, predicate, alias: Option<&str>| SasePattern::Event {
        event_type: symbol.into(),
        predicate,
        alias: alias.map(String::from),
    };
    let is_greater = Predicate::CompareRef {
        field: "volume".into(),
        op: CompareOp::Gt,
        ref_alias: "a".into(),
        ref_field: "volume".into(),
    };
    let opening = |alias| step(first, predicate(&rule.first), alias);
    let later = step(follower, Some(is_greater), None);
    let steps = match case {
        Case::Counts => vec![opening(None); THRESHOLD],
        Case::Sequences => vec![opening(Some("a")), later],
        Case::Absences => vec![opening(Some("a")), PatternBuilder::not(later)],
    };
    let length = Duration::from_millis(rule.millis as u64);
    PatternBuilder::within(SasePattern::Seq(steps), length)
}

fn predicate(filter: &Filter) -> Option<Predicate> {
    let test = |field: &str, op, value| Predicate::Compare {
        field: field.into(),
        op,
        value,
    };
    let and = |a, b| Predicate::And(Box::new(a), Box::new(b));
    let between = |field, low, high| {
        and(
            test(field, CompareOp::Ge, low),
            test(field, CompareOp::Le, high),
        )
    };
    let is_venue = |it: &String| test("venue", CompareOp::Eq, Value::Str(it.as_str().into()));
    let venues = filter.venues.iter().map(is_venue);
    let tests = [
        (filter.price).map(|(low, high)| between("price", Value::Float(low), Value::Float(high))),
        (filter.volume).map(|(low, high)| between("volume", Value::Int(low), Value::Int(high))),
        venues.reduce(|a, b| Predicate::Or(Box::new(a), Box::new(b))),
        // It cannot look into a list, so each tag is a field.
        (filter.tag.as_ref()).map(|tag| test(tag, CompareOp::Eq, Value::Bool(true))),
    ];
    tests.into_iter().flatten().reduce(and)
}

impl Detector for Varpulis {
    fn push(&mut self, event: &str, answers: &mut Answers) {
        let trade = Trade::read(event);
        let Some((symbol, listeners)) = self.by_symbol.get_key_value(trade.symbol) else {
            return;
        };
        let time = chrono::DateTime::from_timestamp_millis(trade.ts).expect("it is a time");
        let mut event = Event::with_capacity_at(symbol.clone(), self.names.len(), time);
        let values = [
            Value::Str(trade.id.into()),
            Value::Float(trade.price),
            Value::Int(trade.volume),
            Value::Str(trade.venue.into()),
        ];
        event.data.extend(self.names.iter().cloned().zip(values));
        if self.reads_tags {
            let tags = trade.tags().into_iter();
            event
                .data
                .extend(tags.map(|tag| (tag.into(), Value::Bool(true))));
        }
        let event = Arc::new(event);
        for &listener in listeners {
            let (rule, engine) = &mut self.engines[listener];
            for found in engine.process_shared(event.clone()) {
                let id = found.stack.last().and_then(|it| it.event.get_str("id"));
                answers.add(*rule, id.expect("it took a trade").as_bytes());
            }
        }
    }
}

#[test]
fn it_never_reports_an_absence() {
    use crate::stateful::{harken, rule::Rules};
    use crate::workload::{Family, Workload};

    let alerts = Workload::new(Family::Alerts);
    let trial = Trial {
        case: Case::Absences,
        rules: &Rules::Busy.make(),
        events: &(0..3000).map(|at| alerts.event(at)).collect::<Vec<_>>(),
        least: Duration::ZERO,
    };
    assert!(harken::run(&trial).unwrap()[0].answers.count > 0);
    assert_eq!(run(&trial).unwrap()[0].answers.count, 0);
}
