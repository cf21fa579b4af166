//! Changes are all or nothing, and keep every subscription after the topics that it reads.

use harken_lang::{Name, Table};
use harken_matcher::{Engine, Mode};

use crate::drive::{Event, apply, push_all, script, topic};

fn refusal(engine: &mut Engine, text: &str, mode: Mode) -> String {
    let errors = engine.apply(script(text), mode, 0).unwrap_err();
    errors
        .iter()
        .map(|it| format!("{} {it}", it.code()))
        .collect::<Vec<_>>()
        .join("\n")
}

fn names(engine: &Engine) -> Vec<String> {
    engine
        .subscriptions()
        .map(|it| it.name().to_owned())
        .collect()
}

#[test]
fn a_refused_script_changes_nothing() {
    let mut engine = Engine::new();
    apply(&mut engine, "subscription old = from e where v = 1;");
    let before = engine.state_bytes();
    let text =
        "subscription old = from e; subscription new = from topic old;\nsubscription new = from e;";
    assert_eq!(
        refusal(&mut engine, text, Mode::Apply),
        "H0304 case:2:14: two subscriptions are named `new`"
    );
    assert_eq!(
        (names(&engine), engine.state_bytes()),
        (vec!["old".into()], before)
    );
    assert_eq!(
        push_all(&mut engine, &[Event::new("e", 0, r#"{"v":2}"#)]),
        []
    );
}

#[test]
fn apply_leaves_an_unchanged_subscription_its_state() {
    let (mut engine, event) = (Engine::new(), [Event::new("e", 0, "{}")]);
    let pairs = "subscription pairs = from e window rows 2 select count();";
    apply(
        &mut engine,
        &format!("{pairs} subscription other = from f;"),
    );
    push_all(&mut engine, &event);
    let text = format!("{pairs} subscription other = from g; subscription third = from h;");
    let applied = engine.apply(script(&text), Mode::Apply, 0).unwrap();
    assert_eq!(
        (applied.added, applied.changed, applied.unchanged),
        (1, 1, 1)
    );
    assert_eq!(push_all(&mut engine, &event).len(), 1);
}

#[test]
fn an_edit_that_reads_a_later_topic_moves_after_it_with_its_readers() {
    let mut engine = Engine::new();
    apply(
        &mut engine,
        "subscription a = from e; subscription b = from topic a; subscription c = from e;",
    );
    apply(&mut engine, "subscription a = from topic c;");
    assert_eq!(names(&engine), ["c", "a", "b"]);
    let found = push_all(&mut engine, &[Event::new("e", 0, "{}")]);
    assert_eq!(
        found.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(),
        ["c", "a", "b"]
    );
    let cycle = refusal(&mut engine, "subscription c = from topic b;", Mode::Edit);
    assert_eq!(
        cycle,
        "H0303 case:1:29: `c` would read its own results: c reads b reads a reads c"
    );
}

#[test]
fn what_is_read_cannot_be_removed_and_what_is_missing_cannot_be_read() {
    let (mut engine, owner, staff) = (Engine::new(), Name::default(), "staff".parse().unwrap());
    engine.put_table(&owner, &staff, Table::new("id"));
    apply(
        &mut engine,
        "subscription a = from e; subscription b = from topic a where id in table staff;",
    );
    assert_eq!(
        engine.remove(&topic("a")).unwrap_err().to_string(),
        "topics.default.a is read by topics.default.b"
    );
    assert_eq!(
        engine.remove_table(&owner, &staff).unwrap_err().code(),
        "H0306"
    );
    assert_eq!(
        refusal(&mut engine, "from topic z", Mode::Add),
        "H0301 case:1:12: there is no topic `topics.default.z`"
    );
    assert_eq!(
        refusal(&mut engine, "from e where x in table stuff", Mode::Add),
        "H0302 case:1:25: there is no table `stuff`"
    );
    assert!(refusal(&mut engine, "subscription a = from f", Mode::Add).starts_with("H0304"));
    engine.remove(&topic("b")).unwrap();
    engine.remove(&topic("a")).unwrap();
    engine.remove_table(&owner, &staff).unwrap();
}

#[test]
fn a_long_chain_of_topics_is_no_deeper_to_run() {
    let links = (1..3000).map(|at| format!("subscription t{at} = from topic t{};", at - 1));
    let mut engine = Engine::new();
    apply(
        &mut engine,
        &format!("subscription t0 = from e;{}", links.collect::<String>()),
    );
    assert_eq!(
        push_all(&mut engine, &[Event::new("e", 0, "{}")]).len(),
        3000
    );
}
