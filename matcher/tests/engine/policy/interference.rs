//! Non-interference: two logs that look alike to an owner give her the same results, in one order.

use fastrand::Rng;
use harken_lang::policy::Clearance;
use harken_lang::{Name, Tables, Value};
use harken_matcher::Engine;

use super::{
    KEYS, governed_story, is_event, name, parse, policy_text, rule_parts, rule_text,
    story_with_admin, table_of,
};
use crate::drive::Event;
use crate::generate::{self, pick};
use crate::seeds;
use crate::story::{Step, Story};

/// What the owner `default` may see under each of some policies, with any keys in `cleared`.
struct Eyes(Vec<Clearance>);

impl Eyes {
    fn under<'a>(policies: impl IntoIterator<Item = &'a String>) -> Eyes {
        let mut all = Vec::new();
        for policy in policies.into_iter().map(|it| parse(it)) {
            for keys in [&[], &KEYS[..1], &KEYS[1..], &KEYS] {
                let mut tables = Tables::new();
                tables.put(&name("root"), &name("cleared"), table_of(keys));
                all.push(policy.clearance(&Name::default(), &tables));
            }
        }
        Eyes(all)
    }

    fn see(&self, event: &Event) -> Vec<Option<Vec<u8>>> {
        let (subject, json) = (event.subject, event.json.as_bytes());
        let shown = self
            .0
            .iter()
            .map(|it| it.show(subject, json, Some(event.time), &[]));
        shown.map(|it| it.map(Vec::from)).collect()
    }
}

/// A story beside one that differs only in what is hidden. The first lacks the events that were added.
#[derive(Default)]
struct Pair {
    steps: Vec<(Option<Step>, Step)>,
    changed: usize,
    added: usize,
}

/// The event with some fields taken from another, which keeps its times and its number.
fn varied(rng: &mut Rng, event: &Event, others: &[Event]) -> Event {
    let [own, other] = [event, &others[rng.usize(..others.len())]];
    let [own, other] = [own, other].map(|it| match Value::from_json(it.json.as_bytes()) {
        Ok(Value::Object(members)) => members,
        _ => unreachable!("generated events are objects"),
    });
    let members = ["n", "t", "k", "v", "s"].map(|key| {
        let is_taken = !["n", "t"].contains(&key) && rng.bool();
        let members = if is_taken { &other } else { &own };
        format!("\"{key}\":{}", members[key])
    });
    Event {
        json: format!("{{{}}}", members.join(",")),
        ..event.clone()
    }
}

impl Pair {
    fn vary(&mut self, rng: &mut Rng, steps: &[Step], eyes: &Eyes) {
        let others = generate::events(rng);
        for step in steps {
            let (Step::Push(event, ..) | Step::PushPast(event)) = step else {
                self.steps.push((Some(step.clone()), step.clone()));
                continue;
            };
            let with = |event: &Event| match step {
                Step::Push(_, position, arrived) => Step::Push(event.clone(), *position, *arrived),
                _ => Step::PushPast(event.clone()),
            };
            let mut candidates = Vec::from_iter((0..8).map(|_| varied(rng, event, &others)));
            let seen = eyes.see(event);
            candidates.retain(|it| it.json != event.json);
            let twin = candidates.iter().find(|it| eyes.see(it) == seen);
            self.changed += usize::from(twin.is_some());
            (self.steps).push((Some(step.clone()), with(twin.unwrap_or(event))));

            // At the same time and on the same subject, it moves no clock.
            let is_unseen = |it: &&Event| eyes.see(it).iter().all(Option::is_none);
            for hidden in candidates.iter().filter(is_unseen).take(rng.usize(..3)) {
                self.steps.push((None, with(hidden)));
                self.added += 1;
            }
        }
    }

    /// Says how many results the owner had from step `from` on.
    fn assert_alike(&self, story: &Story, from: usize) -> usize {
        let (mut one, mut other, mut results) = (story.engine(), story.engine(), 0);
        for (at, (step, varied)) in self.steps.iter().enumerate() {
            let expected = step.as_ref().map(|it| heard(it, &mut one));
            let (expected, actual) = (expected.unwrap_or_default(), heard(varied, &mut other));
            if at >= from {
                let steps = self.steps[..=at].iter().map(|it| format!("\n{it:?}"));
                assert_eq!(actual, expected, "{}", String::from_iter(steps));
                results += expected
                    .iter()
                    .filter(|it| it.starts_with("result"))
                    .count();
            }
        }
        results
    }
}

/// What the owner is told at a step: her results, the answer to her change, and notices of hers.
fn heard(step: &Step, engine: &mut Engine) -> Vec<String> {
    let (lines, answer) = step.answer(engine);
    let hers = lines.lines().filter(|it| !it.starts_with("result r"));
    let mut heard = Vec::from_iter(hers.map(String::from));
    let is_hers = matches!(
        step,
        Step::Apply(..) | Step::Remove(_) | Step::Pause(_) | Step::Resume(..)
    );
    heard.extend(is_hers.then_some(answer));
    let notices = engine.take_notices().into_iter().map(|it| it.to_string());
    heard.extend(notices.filter(|it| it.contains("default.")));
    heard
}

#[test]
fn changing_hidden_values_and_adding_hidden_events_changes_nothing_for_an_owner() {
    let (mut results, mut changed, mut added) = (0, 0, 0);
    for mut rng in seeds(400) {
        let (story, mut pair) = (governed_story(&mut rng), Pair::default());
        let policies = story.steps.iter().filter_map(|step| match step {
            Step::Policy(text) => Some(text),
            _ => None,
        });
        pair.vary(&mut rng, &story.steps, &Eyes::under(policies));
        results += pair.assert_alike(&story, 0);
        (changed, added) = (changed + pair.changed, added + pair.added);
    }
    assert!(
        results > 4000 && changed > 2000 && added > 2000,
        "{results} {changed} {added}"
    );
}

#[test]
fn once_a_policy_narrows_nothing_that_it_forbids_shows_in_later_results() {
    let mut results = 0;
    for mut rng in seeds(400) {
        let mut story = story_with_admin(&mut rng);
        // She has been told of a pause, and it outlasts the state that caused it.
        story.cap = 1000;
        // Which events a condition let through stays known to her, so these read no field that varies.
        let earlier = (0..rng.u8(..3)).map(|_| {
            let (source, _, hidden) = rule_parts(&mut rng);
            rule_text(
                "default",
                source,
                pick(&mut rng, &["true", "n % 3 > 0"]),
                &hidden,
            )
        });
        let earlier = String::from_iter(earlier);
        if !earlier.is_empty() {
            story
                .steps
                .insert(0, Step::Policy(format!("admin root; {earlier}")));
        }
        story.steps.insert(0, Step::Clear(KEYS[0], true));

        let (policy, first_event) = (policy_text(&mut rng), story.steps.iter().position(is_event));
        let (before, after) = (story.steps).split_at(first_event.unwrap() + rng.usize(5..25));
        let mut pair = Pair::default();
        pair.vary(&mut rng, before, &Eyes::under([&policy]));
        let (from, narrowing) = (pair.steps.len() + 1, Step::Policy(policy));
        let rest = [&narrowing].into_iter().chain(after);
        (pair.steps).extend(rest.map(|it| (Some(it.clone()), it.clone())));
        results += pair.assert_alike(&story, from);
    }
    assert!(results > 2000, "{results}");
}
