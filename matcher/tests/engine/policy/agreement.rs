//! Each owner's results are those of the reference evaluator on the events that she sees.

use std::collections::BTreeMap;

use fastrand::Rng;
use harken_lang::reference::Reference;
use harken_lang::{Name, Tables, Time, Value};
use harken_matcher::mining::Registry;
use harken_matcher::mining::script::Replay;
use harken_matcher::{Engine, Output};

use super::model::{Model, Rule};
use super::{apply_as, name, parse, rule_parts, table_of};
use crate::drive::{Event, Found, assert_agree, collect, compile, reference};
use crate::generate::{self, pick};
use crate::{filters, mining, seeds};

/// An admin, two with rules, and one whom the policy does not name.
const OWNERS: [&str; 4] = ["ann", "root", "bob", "eve"];

/// Gives all owners the script, so that they share what they can. Says how many results those with
/// rules had.
fn compare(rng: &mut Rng, model: &Model, text: &str, events: &[Event]) -> usize {
    let (mut engine, policy) = (Engine::new(), parse(&model.text()));
    let (table_name, table) = (name(model.table.0), &model.table.1);
    let policy_at = rng.usize(..=OWNERS.len());
    for at in 0..=OWNERS.len() {
        if at == policy_at {
            engine.apply_policy(policy.clone(), Time::MIN);
        }
        if let Some(owner) = OWNERS.get(at) {
            engine.put_table(&name(owner), &table_name, table.clone());
            apply_as(&mut engine, owner, text).unwrap_or_else(|error| panic!("{error}"));
        }
    }
    let mut actual = BTreeMap::<Name, Vec<Found>>::new();
    let mut sink = |it: Output<'_>| collect(actual.entry(it.topic().owner).or_default())(it);
    for event in events {
        engine.push(event.input(), &mut sink).unwrap();
    }
    engine.finish(&mut sink);

    let mut tables = Tables::new();
    tables.put(&name("root"), &table_name, table.clone());
    let mut results = 0;
    for owner in OWNERS {
        let (seen, clearance) = (
            model.seen_by(owner, events),
            policy.clearance(&name(owner), &tables),
        );
        for (event, seen) in events.iter().zip(&seen) {
            let shown = clearance.show(event.subject, event.json.as_bytes(), Some(event.time), &[]);
            assert_eq!(
                shown.map(|it| Value::from_json(&it).unwrap()),
                (seen.as_ref()).map(|it| Value::from_json(it.json.as_bytes()).unwrap()),
                "{owner} {event:?}\n{}",
                model.text()
            );
        }
        let (seen, mut slow) = (Vec::from_iter(seen.into_iter().flatten()), Reference::new());
        slow.put_table(&Name::default(), &table_name, table.clone());
        slow.set_tasks(Replay::new(Registry::new(), None));
        let (actual, expected) = (
            actual.remove(&name(owner)).unwrap_or_default(),
            reference(slow, compile(text), &seen),
        );
        let policy = model.text().replace('\n', " ");
        let case = format!("-- {owner}, under {policy}\n{text}");
        assert_agree(&actual, &expected, &case, events);
        results += if owner == "root" { 0 } else { actual.len() };
    }
    results
}

fn owners(rng: &mut Rng) -> &'static str {
    pick(rng, &["ann", "bob", "both"])
}

#[test]
fn every_kind_of_test_is_answered_on_the_masked_event() {
    let mut results = 0;
    for mut rng in seeds(40) {
        let rng = &mut rng;
        let rules = (0..rng.u8(1..6)).map(|_| Rule {
            owners: owners(rng),
            source: pick(rng, &["e", "e", "*", "e.*", ">"]),
            condition: match rng.u8(..3) {
                0 => filters::condition(rng, 1),
                1 => format!("not ({})", filters::condition(rng, 0)),
                _ => "true".into(),
            },
            hidden: (0..rng.u8(..4))
                .map(|_| pick(rng, &["a", "b", "c", "o", "o.x", "o.x.y", "l.x", "l"]))
                .collect(),
        });
        let model = Model {
            rules: rules.collect(),
            table: ("t", filters::table()),
        };
        // With few, an owner often has none that a mask could make match.
        let count = [1, 3, 40][rng.usize(..3)];
        let statements = (0..count).map(|at| {
            let (source, depth) = (pick(rng, &["e", "e", ">"]), rng.u8(..3));
            let condition = filters::condition(rng, depth);
            let select = pick(rng, &["", "", " select a, o.x", " select *, l[0] as first"]);
            format!("subscription s{at} = from {source} where {condition}{select};\n")
        });
        let text = String::from_iter(statements);
        let events = (0..60).map(|second| {
            let json = filters::object(rng, &["a", "b", "c", "o", "o", "l", "o.x", r"\u0061"], 3);
            Event::new(pick(rng, &["e", "e", "e", "e.x"]), second, &json)
        });
        let events = Vec::from_iter(events);
        results += compare(rng, &model, &text, &events);
    }
    assert!(results > 5000, "{results}");
}

fn compare_generated(count: u64, write: fn(&mut Rng) -> String) -> usize {
    let case = |mut rng: Rng| {
        let rules = (0..rng.u8(1..6)).map(|_| {
            let (source, condition, hidden) = rule_parts(&mut rng);
            Rule {
                owners: owners(&mut rng),
                source,
                condition: condition.into(),
                hidden,
            }
        });
        let model = Model {
            rules: rules.collect(),
            table: ("cleared", table_of(&["1", "x"])),
        };
        let (text, events) = (write(&mut rng), generate::events(&mut rng));
        compare(&mut rng, &model, &text, &events)
    };
    seeds(count).map(case).sum()
}

#[test]
fn every_tier_is_fed_only_what_its_owner_sees() {
    let results = compare_generated(200, |rng| generate::subscriptions(rng, 4, true));
    assert!(results > 3000, "{results}");
}

#[test]
fn models_views_and_triggers_are_fed_only_what_their_owner_sees() {
    let results = compare_generated(100, |rng| {
        mining::declarations().concat() + &mining::subscriptions(rng, 4)
    });
    assert!(results > 1500, "{results}");
}
