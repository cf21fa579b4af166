//! `harken why` for subscriptions that keep state or read topics.

use serde_json::json;

use crate::shell::Shell;

const PAID: &str = "from orders as o then payments as p within 1m by id select id, p.amount";

#[test]
fn history_takes_effect_in_time_order_and_is_not_explained() {
    let shell = Shell::new();
    shell.write("orders.csv", "ts,id\n50,3\n10,1\n20,2\n");
    let why = |event, flags: &[&str]| {
        let call = [
            "why",
            PAID,
            event,
            "--subject=payments",
            "--after=orders=orders.csv",
        ];
        shell.harken(&[&call, flags].concat()).ok()
    };
    let paid = why(r#"{"ts":30,"id":1,"amount":9}"#, &["--json"]);
    assert_eq!(paid.each("/results"), json!([[{"id": 1, "amount": 9}]]));
    assert_eq!(paid.each("/holding/open"), json!([1]));
    assert_eq!(paid.each("/holding/waiting/0/key"), json!([{"id": 2}]));

    let early = why(r#"{"ts":30,"id":3,"amount":9}"#, &[]).stdout;
    assert!(
        early.contains("waits at step 2") && !early.contains("result "),
        "{early}"
    );
}

#[test]
fn a_window_shows_what_it_holds_and_then_its_result() {
    let shell = Shell::new();
    let envelope = |time, n| json!({"subject": "s.a", "time": time, "data": {"n": n}});
    shell.write(
        "e.json",
        json!([envelope(20, 2), envelope(10, 1), envelope(70, 4)]).to_string(),
    );
    let query = "from s.* window tumbling 1m select sum(n) as total";
    let told = shell
        .harken(&["why", query, "e.json", "--envelope", "--json"])
        .ok()
        .json();
    let deadlines: Vec<_> = told.iter().map(|it| it["deadline"] == true).collect();
    assert_eq!(deadlines, [false, false, true, false, true]);
    assert_eq!(told[0]["time"], "1970-01-01T00:00:10Z");
    let held = told[1]["holding"]["windows"][0]["aggregates"]
        .as_object()
        .unwrap();
    assert_eq!(held.values().collect::<Vec<_>>(), [3]);
    assert_eq!(told[2]["results"], json!([{"total": 3}]));
    assert_eq!(told[4]["results"], json!([{"total": 4}]));
}

#[test]
fn a_reader_of_a_topic_is_tested_with_that_topics_result() {
    let script = "subscription big = from e where n > 1 select n * 10 as tens;
                  subscription huge = from topic big where tens > 25;";
    let why = |event| Shell::new().harken(&["why", script, event, "--json"]).ok();
    assert_eq!(
        why(r#"{"n":3}"#).each("/results"),
        json!([[{"tens": 30}], [{"tens": 30}]])
    );
    assert_eq!(
        why(r#"{"n":2,"tens":99}"#).each("/matched"),
        json!([true, false])
    );
    assert_eq!(
        why(r#"{"n":0,"tens":99}"#).json()[1]["unreached"],
        json!(["topics.default.big"])
    );
}

#[test]
fn an_event_without_a_time_is_still_explained() {
    let told = Shell::new()
        .harken(&["why", PAID, r#"{"id":1}"#])
        .ok()
        .stdout;
    assert!(told.contains("waits at step 2"), "{told}");
}
