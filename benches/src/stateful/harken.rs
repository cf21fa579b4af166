//! harken, through its public API. Unlike the peers, it also writes each result as JSON.

use harken_lang::{Path, Script};
use harken_matcher::{Engine, Input, Mode, Output, TimeField};

use super::rule::{Case, Filter, Rule, THRESHOLD};
use super::trial::{Answers, Detector, Pass, Trial};
use crate::Outcome;
use crate::workload::SUBJECT;

struct Harken {
    engine: Engine,
    time: TimeField,
}

pub(super) fn run(trial: &Trial<'_>) -> Outcome<Vec<Pass>> {
    let rules = trial.rules.iter().enumerate();
    let script: String = rules
        .map(|(id, rule)| format!("subscription s{id} = {};\n", query(trial.case, rule)))
        .collect();
    trial.passes(|| load(&script))
}

fn load(script: &str) -> Outcome<Harken> {
    let mut engine = Engine::new();
    engine
        .apply(Script::new("stateful.hk", script.as_bytes()), Mode::Add, 0)
        .map_err(|errors| errors[0].to_string())?;
    let time = engine.time_field(Path::key("ts"));
    Ok(Harken { engine, time })
}

fn query(case: Case, rule: &Rule) -> String {
    let Rule { key, millis, .. } = rule;
    let first = format!("from {SUBJECT} as a where {}", condition(&rule.first));
    let symbol = rule.follower.as_ref();
    let symbol = symbol.map_or(String::new(), |it| format!("symbol = {it:?} and "));
    let later = format!(
        "{SUBJECT} as b where {symbol}{key} = a.{key} and volume > a.volume within {millis}ms"
    );
    match case {
        Case::Sequences => format!("{first} then {later} select b.id"),
        Case::Absences => format!("{first} then no {later} select a.id"),
        Case::Counts => format!(
            "{first} window sliding {millis}ms by {key} select id having count() >= {THRESHOLD}"
        ),
    }
}

fn condition(filter: &Filter) -> String {
    let venues = (!filter.venues.is_empty()).then(|| filter.venues.join("\", \""));
    let tests = [
        filter.symbol.as_ref().map(|it| format!("symbol = {it:?}")),
        (filter.price).map(|(low, high)| format!("price between {low} and {high}")),
        (filter.volume).map(|(low, high)| format!("volume between {low} and {high}")),
        venues.map(|it| format!("venue in (\"{it}\")")),
        filter.tag.as_ref().map(|it| format!("tags = {it:?}")),
    ];
    let tests = tests.into_iter().flatten();
    tests
        .reduce(|all, test| format!("{all} and {test}"))
        .unwrap_or("true".into())
}

fn note(result: Output<'_>, answers: &mut Answers) {
    let id = result.data().strip_prefix(br#"{"id":""#);
    let id = id.and_then(|it| it.strip_suffix(br#""}"#));
    answers.add(result.serial() as usize - 1, id.expect("it selects an id"));
}

impl Detector for Harken {
    fn push(&mut self, event: &str, answers: &mut Answers) {
        let input = Input::new(SUBJECT, event.as_bytes()).timed_by(&self.time);
        self.engine
            .push(input, &mut |result| note(result, answers))
            .expect("generated events are valid");
    }

    fn finish(&mut self, answers: &mut Answers) {
        self.engine.finish(&mut |result| note(result, answers));
    }
}

#[test]
fn the_drawn_sequences_are_those_of_the_workload() {
    use crate::workload::{Family, Workload, sequences};

    let alerts = Workload::new(Family::Alerts);
    let events: Vec<_> = (0..1500).map(|index| alerts.event(index)).collect();
    let trial = Trial {
        case: Case::Sequences,
        rules: &super::rule::Rules::Drawn(200).make(),
        events: &events,
        least: std::time::Duration::ZERO,
    };
    let expected = trial.passes(|| load(&sequences(200))).unwrap()[0].answers;
    assert!(expected.count > 0);
    assert_eq!(run(&trial).unwrap()[0].answers, expected);
}
