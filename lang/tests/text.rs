//! The functions that annotate a text.

use harken_lang::reference::Reference;
use harken_lang::{Event, Object, Script, Value};

fn value(expression: &str, event: Event) -> String {
    let query = format!("from e select {expression} as v");
    let mut reference = Reference::new();
    reference.add(Script::new("q", query.as_bytes()).next().unwrap().unwrap());
    reference.push(event);
    let path: harken_lang::Path = "v".parse().unwrap();
    path.read(&reference.run()[0].data).to_string()
}

fn of(expression: &str, text: &str) -> String {
    let data = Object::from_iter([("t".into(), text.into())]);
    value(expression, Event::new("e", data.into()))
}

#[test]
fn a_language_is_told_from_a_paragraph_or_a_headline() {
    for (text, code) in [
        ("Oil prices rise as the cartel cuts its output", "\"en\""),
        ("Der Ölpreis steigt, weil die Förderung sinkt", "\"de\""),
        (
            "Le prix du pétrole monte et les marchés sont inquiets",
            "\"fr\"",
        ),
        (
            "Цены на нефть растут, потому что добыча снижается",
            "\"ru\"",
        ),
        ("原油価格が上昇しています", "\"ja\""),
        ("12 345 !", "null"),
    ] {
        assert_eq!(of("language(t)", text), code, "{text}");
    }
}

#[test]
fn stems_follow_the_language() {
    assert_eq!(of("stems(t)", "Running prices"), r#"["run","price"]"#);
    assert_eq!(of("stems(t, 'de')", "Häuser"), r#"["haus"]"#);
    assert_eq!(of("stems(t, 'xx')", "Running"), r#"["running"]"#);
    assert_eq!(of("stems(1)", ""), "null");
}

#[test]
fn keywords_are_frequent_words_that_say_something() {
    let text =
        "The cartel said that oil output would fall. Oil rose 12 pct, and the cartel met on OIL.";
    assert_eq!(of("keywords(t, 3)", text), r#"["oil","cartel","output"]"#);
    assert_eq!(of("keywords(t, 0)", text), "[]");
    assert_eq!(of("keywords(t, -1)", text), "null");
}

#[test]
fn entities_are_found_as_they_were_written() {
    let text = "The Bank of England lent $1.5 million to Ada Lovelace on March 3, 2021 (and 20 EUR on \
                2021-03-04). See https://example.org/a?b=1, or write to ada@example.org. Later, OPEC saw \
                192.0.2.7:80, 2001:db8::1 and 192.0.2.7. Version 1.2.3.4.5 and 999.1.1.1 are none, at 10:30:15.";
    let expected = r#"{"ips":["192.0.2.7","2001:db8::1"],"urls":["https://example.org/a?b=1"],"emails":["ada@example.org"],"money":["$1.5 million","20 EUR"],"dates":["March 3, 2021","2021-03-04"],"names":["Bank of England","Ada Lovelace","OPEC"]}"#;
    assert_eq!(of("entities(t)", text), expected);
}

#[test]
fn no_text_makes_an_annotator_panic() {
    let pieces = [
        "A", "é", " ", ".", ":", "1", "$", "@", "http://", "May ", "語", "\n", "of ", "’", "İ", "-",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let text: String = (0..rng.usize(..30))
            .map(|_| pieces[rng.usize(..16)])
            .collect();
        for call in ["entities(t)", "stems(t)", "keywords(t, 3)"] {
            assert_ne!(of(call, &text), "null", "{call} of {text:?}");
        }
    }
}

#[test]
fn provenance_is_what_the_event_carries_and_a_plan_says_who_reads_it() {
    let event = || Event::new("e", Object::default().into());
    let carried = Value::from_json(br#"{"file":"a.csv","line":2}"#).unwrap();
    assert_eq!(value("provenance().line", event().provenance(carried)), "2");
    assert_eq!(value("provenance()", event()), "null");
    let reads = |query: &str| {
        let compiled = Script::new("q", query.as_bytes()).next().unwrap();
        compiled.unwrap().reads_provenance()
    };
    assert!(reads("from e where provenance().format = 'csv'"));
    assert!(!reads("from e where provenance = 'csv'"));
}
