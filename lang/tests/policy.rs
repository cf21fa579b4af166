//! What a policy's author is told, and what a mask leaves of an event.

use harken_lang::policy::{Clearance, Policy};
use harken_lang::{Event, Tables, Value};

fn clearance(rules: &str) -> Clearance {
    let policy = Policy::parse("policy.hk", &format!("admin root; {rules}")).unwrap();
    policy.clearance(&"ann".parse().unwrap(), &Tables::new())
}

fn shown(rules: &str, json: &str) -> Option<String> {
    let shown = clearance(rules).show("e", json.as_bytes(), None, &[]);
    shown.map(|it| String::from_utf8(it.into()).unwrap())
}

#[test]
fn errors() {
    let statements = [
        "allow ann on e;",
        "admin root; permit ann on e;",
        "admin root; allow ann e;",
        "admin root; allow ann bob on e;",
        "admin root; allow ann on e hide;",
        "admin root; allow ann on e hide a where b = 1;",
        "admin root; allow ann on e for 2 days;",
        "admin root; allow ann on e for 0s;",
        "admin root; allow ann on e hide items[0];",
        "admin root; allow ann on table cleared;",
        "admin root; allow ann on e where lenght(a) > 1;",
        "admin root; allow ann to publish on topics.bob.late;",
        "admin root; role a = b; role b = ann;",
        "admin root; role a = ann; role a = bob;",
        "admin root\nallow ann on e;",
    ];
    let each = statements.map(|it| Policy::parse("policy.hk", it).unwrap_err()[0].render(false));
    insta::assert_snapshot!(each.join("\n\n"));
}

#[test]
fn a_misspelt_role_and_a_rule_for_an_admin_are_warned_of() {
    let text = "admin root; role analyst = ann; allow analysts on e; allow root on e hide a;";
    let policy = Policy::parse("policy.hk", text).unwrap();
    let messages = Vec::from_iter(policy.warnings().iter().map(|it| it.message()));
    let expected = [
        "`analysts` is no role, so it is taken for an owner",
        "`root` is an admin, whom no rule limits",
    ];
    assert_eq!(messages, expected);
}

#[test]
fn a_file_from_windows_is_the_same_policy() {
    let text =
        "admin root; -- who\nrole r = ann, bob;\nallow r on e\n  where a = 1 hide b for 2d;\n";
    let rules = |text: &str| {
        let policy = Policy::parse("policy.hk", text).unwrap();
        let rules = policy.rules().iter();
        Vec::from_iter(rules.map(|it| (it.identity().to_owned(), it.owners().to_vec(), it.line())))
    };
    assert_eq!(rules(text).len(), 1);
    assert_eq!(
        rules(&format!("\u{feff}{}", text.replace('\n', "\r\n"))),
        rules(text)
    );
}

#[test]
fn a_hidden_field_goes_in_every_spelling_and_leaves_no_trace() {
    for (event, left) in [
        (
            r#"{"a":1,"pay":{"net":2,"day":3}}"#,
            r#"{"a":1,"pay":{"day":3}}"#,
        ),
        (
            r#"{"pay.net":2,"pay.net.x":3,"pay.netto":4}"#,
            r#"{"pay.netto":4}"#,
        ),
        (
            r#"{"pay":[{"net":1},[{"net":2,"b":0}],7]}"#,
            r#"{"pay":[{},[{"b":0}],7]}"#,
        ),
        (
            r#"{"\u0073sn":1,"ssn":2,"a":"\"ssn\":3"}"#,
            r#"{"a":"\"ssn\":3"}"#,
        ),
        (
            "{ \"a\":1 ,\n \"ssn\" : [ \"]\" ] \t, \"b\":2 }",
            r#"{"a":1,"b":2}"#,
        ),
        (r#"{"a":1.50,"b":{"ssn":1}}"#, r#"{"a":1.50,"b":{"ssn":1}}"#),
    ] {
        let shown = shown("allow ann on e hide ssn, pay.net;", event);
        assert_eq!(shown.unwrap(), left);
    }
}

#[test]
fn a_field_is_seen_if_some_rule_that_allows_the_event_does_not_hide_it() {
    let rules = "allow ann on e where k > 0 hide a, b; allow ann on e where k > 1 hide b, c;";
    let event = |k| shown(rules, &format!(r#"{{"k":{k},"a":0,"b":0,"c":0}}"#));
    assert_eq!(event(0), None);
    assert_eq!(event(1).unwrap(), r#"{"k":1,"c":0}"#);
    assert_eq!(event(2).unwrap(), r#"{"k":2,"a":0,"c":0}"#);
}

#[test]
fn what_is_no_event_is_shown_only_to_those_who_see_all() {
    assert_eq!(shown("allow ann on e hide ssn;", r#"{"ssn":1"#), None);
    assert_eq!(shown("allow ann on e;", "[1").unwrap(), "[1");
}

#[test]
fn a_decision_gives_each_rules_verdict() {
    let ann = clearance(
        "\nallow ann on e where region = 'EU' hide salary;\nallow ann on e where id = 17;
        allow ann on e where id not in table barred;\nallow ann on f;",
    );
    let data = Value::from_json(br#"{"id":3,"region":"EU","salary":5}"#).unwrap();
    insta::assert_snapshot!(ann.explain(&Event::new("e", data)));
}
