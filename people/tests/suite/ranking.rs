//! What an inbox starts from, what it learns, and what it says of that.

use harken_lang::Value;
use harken_people::{Because, Interests, Item, Lesson, Reader, rank};
use serde_json::json;

fn item(topic: &str, data: serde_json::Value) -> Item {
    let data = Value::from_json(data.to_string().as_bytes()).unwrap();
    Reader::default().item(topic, &data)
}

fn stories<const N: usize>(texts: [&str; N]) -> [Item; N] {
    texts.map(|it| item("news", json!({"any": {"field": [it]}})))
}

fn why(interests: &Interests, lessons: &[Lesson], items: &[Item]) -> Vec<(String, Because)> {
    let ranking = rank(interests, lessons, items);
    let reasons = ranking.reasons(ranking.order()[0]);
    reasons
        .into_iter()
        .map(|it| (it.term, it.because))
        .collect()
}

#[test]
fn the_profile_orders_an_untaught_inbox() {
    let items = stories([
        "rain is expected over the weekend",
        "wheat is expected over the weekend",
        "shipping is expected over the weekend",
        "Tankers are expected over the weekend",
    ]);
    let mut interests = Interests::default();
    assert_eq!(rank(&interests, &[], &items).order(), [0, 1, 2, 3]);
    assert_eq!(why(&interests, &[], &items), []);
    interests.add_text("wheat tanker", &Because::Subscription("crops".into()));
    interests.add_text("the tanker", &Because::Keyword);
    interests.add_text("ships", &Because::Expertise);
    assert_eq!(rank(&interests, &[], &items).order(), [3, 2, 1, 0]);
    assert_eq!(
        why(&interests, &[], &items),
        [("tankers".into(), Because::Keyword)]
    );
}

#[test]
fn clicks_overrule_the_profile_and_a_reason_names_only_its_own_item() {
    let mut interests = Interests::default();
    interests.add_text("wheat", &Because::Keyword);
    let lessons = Vec::from_iter(["north", "south", "east", "west"].map(|it| {
        let [oil, wheat] = stories([
            &format!("classified oil find in the {it}"),
            &format!("a wheat harvest in the {it}"),
        ]);
        Lesson::opened(&oil, &[wheat])
    }));
    let items = stories([
        "wheat prices fall again today",
        "oil prices fall again today",
    ]);
    assert_eq!(rank(&interests, &[], &items).order(), [0, 1]);
    assert_eq!(rank(&interests, &lessons, &items).order(), [1, 0]);
    assert_eq!(
        why(&interests, &lessons, &items),
        [("oil".into(), Because::Opened)]
    );
}

#[test]
fn records_are_told_apart_by_categories_sizes_and_topics() {
    let flight = |topic, gate: &str, delay: i32| item(topic, json!({"gate": gate, "delay": delay}));
    let none = Interests::default();
    let cases = [
        (flight("a", "7", 3), flight("a", "9", 3), "gate = \"7\""),
        (
            flight("a", "7", 100),
            flight("a", "7", 3),
            "delay from 64 to 128",
        ),
        (
            flight("a", "7", -3),
            flight("a", "7", 0),
            "delay from -4 to -2",
        ),
        (flight("b", "7", 3), flight("a", "7", 3), "topic b"),
    ];
    for (liked, other, reason) in cases {
        let items = [other.clone(), liked.clone()];
        for lesson in [
            Lesson::opened(&liked, &items[..1]),
            Lesson::opened(&liked, &[]),
            Lesson::dismissed(&other),
        ] {
            assert_eq!(why(&none, &[lesson], &items)[0].0, reason);
        }
    }
}

#[test]
fn a_lesson_is_small_whatever_its_items_are_and_odd_ones_score() {
    let words = Vec::from_iter((0..50_000).map(|it| format!("w{it}")));
    let odd = [
        item("t", json!({"text": words.join(" "), "list": words})),
        item(
            "t",
            json!({"é".repeat(5000): {"é".repeat(5000): [1e308, -1e-308, "é".repeat(50_000)]}}),
        ),
        item("t", json!({})),
        item("t", json!(null)),
    ];
    let lessons = odd.each_ref().map(|it| Lesson::opened(it, &odd));
    assert!(
        lessons
            .iter()
            .all(|it| serde_json::to_string(it).unwrap().len() < 8192)
    );
    let none = Interests::default();
    let ranking = rank(&none, &lessons, &odd);
    assert!((0..odd.len()).all(|at| ranking.score(at).is_finite()));
    assert!(rank(&none, &lessons, &[]).order().is_empty());
}

#[test]
fn a_stored_lesson_keeps_its_form() {
    let opened = item(
        "news",
        json!({"t": "Prices of oil, and oil 87", "ok": true, "n": 5, "at": "JFK"}),
    );
    let lesson = Lesson::opened(&opened, &[item("b", json!({}))]);
    let stored = r#"{"opened":{"at = \"JFK\"":1,"jfk":1,"n from 4 to 8":1,"oil":2,"ok = true":1,"price":1,"topic news":1},"passed":[{"topic b":1}]}"#;
    assert_eq!(serde_json::to_string(&lesson).unwrap(), stored);
}

#[test]
fn below_the_best_ten_every_other_item_is_the_newest() {
    let topic = |at| if at < 5 { "new" } else { "liked" };
    let items = Vec::from_iter((0..20).map(|at| item(topic(at), json!({}))));
    let mut interests = Interests::default();
    interests.add_topic("liked", &Because::Project("p".into()));
    let ranking = rank(&interests, &[], &items);
    assert!(ranking.page(10).into_iter().eq(5..15));
    assert_eq!(ranking.page(14)[10..], [0, 15, 1, 16]);
    assert_eq!(ranking.page(99)[14..], [2, 17, 3, 18, 4, 19]);
}
