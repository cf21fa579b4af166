//! Under a policy each owner gets the results of what she may see, and of nothing else.

mod agreement;
mod examples;
mod interference;
mod model;

use std::sync::Arc;

use fastrand::Rng;
use harken_lang::policy::Policy;
use harken_lang::{Name, Object, Table};
use harken_matcher::{Engine, Mode};

use crate::drive::script;
use crate::generate::{self, pick};
use crate::story::{Step, Story};

/// The keys that the admin's table `cleared` may come to hold.
const KEYS: [&str; 2] = ["1", "2"];

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub(crate) fn parse(text: &str) -> Arc<Policy> {
    let policy = Policy::parse("policy", text);
    Arc::new(policy.unwrap_or_else(|errors| panic!("{}", errors[0].render(false))))
}

pub(crate) fn apply_as(engine: &mut Engine, owner: &str, text: &str) -> Result<(), String> {
    let script = script(text).owner(name(owner));
    let script = script.library(engine.library(&name(owner))).statements();
    let applied = engine.apply(script, Mode::Apply, 0);
    applied.map(drop).map_err(|errors| errors[0].render(false))
}

fn table_of(keys: &[&str]) -> Table {
    let mut table = Table::new("k");
    keys.iter().for_each(|it| table.insert(row(it)).unwrap());
    table
}

fn row(key: &str) -> Object {
    Object::from_iter([("k".into(), key.into())])
}

/// Says whether the table has changed.
pub(crate) fn clear(engine: &mut Engine, key: &str, is_in: bool) -> bool {
    let (root, cleared) = (name("root"), name("cleared"));
    if !is_in {
        return engine.remove_row(&root, &cleared, &key.into()).is_ok();
    }
    if engine.set_row(&root, &cleared, row(key)).is_err() {
        engine.put_table(&root, &cleared, table_of(&[key]));
    }
    true
}

/// A rule's subject, condition and hidden fields, for the events of [`generate::events`].
fn rule_parts(rng: &mut Rng) -> (&'static str, &'static str, Vec<&'static str>) {
    let conditions = [
        "true",
        "true",
        "v > 1",
        "k = 1",
        "n % 3 > 0",
        "s contains 'b' or v is null",
        "not k = 2",
        "k in table cleared",
    ];
    let hidden = ["k", "v", "s"].into_iter().filter(|_| rng.u8(..4) == 0);
    let hidden = Vec::from_iter(hidden);
    let source = pick(rng, &["a", "b", "(a, b)", "*"]);
    (source, pick(rng, &conditions), hidden)
}

fn rule_text(owners: &str, source: &str, condition: &str, hidden: &[&str]) -> String {
    let hide = if hidden.is_empty() { "" } else { "hide " };
    let hidden = hidden.join(", ");
    format!("allow {owners} on {source} where {condition} {hide}{hidden};\n")
}

/// One for the owner `default`.
fn policy_text(rng: &mut Rng) -> String {
    let rules = (0..rng.u8(1..5)).map(|_| {
        let (source, condition, hidden) = rule_parts(rng);
        rule_text("default", source, condition, &hidden)
    });
    format!("admin root;\n{}", rules.collect::<String>())
}

/// A story in which an admin has subscriptions `r0`, `r1` and so on: often the very same queries.
fn story_with_admin(rng: &mut Rng) -> Story {
    let mut story = match rng.u8(..3) {
        0 => Story::with_mining(rng),
        _ => Story::new(rng),
    };
    let hers = story.steps.iter().find_map(|step| match step {
        Step::Apply(text, ..) if text.contains("t4 =") && !text.contains(" run ") => Some(text),
        _ => None,
    });
    let text = hers.cloned().filter(|_| rng.u8(..4) > 0);
    let text = text.unwrap_or_else(|| generate::subscriptions(rng, 5, true));
    let renamed = |text: String, word| text.replace(&format!("{word} t"), &format!("{word} r"));
    let text = ["subscription", "trigger", "topic"]
        .into_iter()
        .fold(text, renamed);
    let first_event = story.steps.iter().position(is_event).unwrap();
    let at = rng.usize(3..=first_event);
    story.steps.insert(at, Step::ApplyAsAdmin(text));
    story
}

fn is_event(step: &Step) -> bool {
    matches!(step, Step::Push(..))
}

/// A story with a policy from before its first event, another later, and changes to `cleared`.
pub(crate) fn governed_story(rng: &mut Rng) -> Story {
    let mut story = story_with_admin(rng);
    let steps = &mut story.steps;
    let first_event = steps.iter().position(is_event).unwrap();
    for _ in 0..4 {
        let step = Step::Clear(pick(rng, &KEYS), rng.u8(..3) > 0);
        steps.insert(rng.usize(first_event..steps.len()), step);
    }
    if rng.bool() {
        let step = Step::Policy(policy_text(rng));
        steps.insert(rng.usize(first_event..steps.len()), step);
    }
    steps.insert(rng.usize(..=first_event), Step::Policy(policy_text(rng)));
    steps.insert(0, Step::Clear(KEYS[0], true));
    story
}
