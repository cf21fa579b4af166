//! Models, views and triggers.

use harken_sdk::Client;
use serde_json::json;

use super::{Office, masked, staff, subscribe, take};
use crate::live::stored;

async fn apply(client: &Client, script: &str) {
    let applying = client.apply("script", script.as_bytes());
    applying.send().await.unwrap();
}

#[tokio::test]
async fn a_triggers_query_and_subscription_read_masked_events() {
    let office = Office::open().await;
    office.publish("staff", &staff()).await;
    let script = "subscription alarm = from reports;
        trigger dig = on topic alarm query over 1d (from staff);
        trigger follow = on topic alarm subscribe for 1h (from staff);";
    apply(&office.fraud, script).await;
    office.publish("reports", &[json!({"id": 1})]).await;
    let mut dug = stored(&office.fraud, "dig").await;
    assert_eq!(take(&mut dug, 1).await, [masked()]);
    office.publish("staff", &staff()).await;
    let mut followed = stored(&office.fraud, "follow").await;
    assert_eq!(take(&mut followed, 1).await, [masked()]);
}

#[tokio::test]
async fn a_model_and_a_view_forget_what_their_owner_may_no_longer_see() {
    let mut office = Office::open().await;
    let script = "model where_from = naive_bayes(label = 'region');
        subscription learn = from staff run where_from.learn;
        view people = from staff select id, salary by id;
        subscription pay = from reports select lookup(people, 17).salary as salary;";
    apply(&office.audit, script).await;
    let mut pay = stored(&office.audit, "pay").await;
    office.publish("staff", &staff()).await;
    office.publish("reports", &[json!({"id": 1})]).await;
    assert_eq!(take(&mut pay, 1).await, [json!({"salary": 717_171})]);
    let learnt = async || json!(office.audit.model("where_from").await.unwrap()).to_string();
    assert!(learnt().await.contains("US"));

    office.change_policy("id = 17", "id = 18").await;
    assert!(!learnt().await.contains("US"));
    office.publish("reports", &[json!({"id": 1})]).await;
    assert_eq!(take(&mut pay, 1).await, [json!({"salary": null})]);
    let log = office.broker.process().output();
    assert!(log.contains("topics.audit_desk.people starts afresh"));
}

#[tokio::test]
async fn rights_follow_a_classifier() {
    let office = Office::open().await;
    office.root.add_source("samples").send().await.unwrap();
    let script = "model secrecy = naive_bayes(label = 'class');
        subscription learn = from samples run secrecy.learn;
        subscription judged = from vault run secrecy.classify;
        view public = from topic judged where prediction = 'public' select id by id;";
    apply(&office.root, script).await;
    office.change_policy("table cleared", "table public").await;
    let mut results = subscribe(&office.fraud, "reports", "from reports").await;
    let samples = [
        json!({"about": "lunch", "class": "public"}),
        json!({"about": "merger", "class": "secret"}),
    ];
    office.publish("samples", &samples).await;
    let reports = [
        json!({"id": 7, "about": "merger"}),
        json!({"id": 8, "about": "lunch"}),
    ];
    office.publish("vault", &reports).await;
    take(&mut stored(&office.root, "judged").await, 2).await;
    office.publish("reports", &reports).await;
    assert_eq!(take(&mut results, 1).await, reports[1..]);
}
