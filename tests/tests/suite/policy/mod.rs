//! Policy, as owners and admins see it. No server here has logins, so `--owner` says who acts.

mod history;
mod lane;
mod mining;
mod rules;
mod secrets;
mod verbs;

use std::fmt::Debug;

use harken_sdk::{Client, Refusal, Results};
use harken_tests::Broker;
use serde_json::{Value, json};

use crate::live::{broker, caught_up, next, stored};

const POLICY: &str = r#"admin root;
role analyst = fraud_desk, audit_desk;
allow analyst on staff where region = "EU" hide salary, notes;
allow audit_desk on staff where id = 17 for 2d;       -- a need-to-know grant that runs out
allow analyst on reports where id in table cleared;   -- a subscription or a model keeps this table
allow audit_desk on topic fraud_desk.late;
"#;

/// A broker under `POLICY`, with its sources and table, and a client for each owner.
struct Office {
    broker: Broker,
    root: Client,
    fraud: Client,
    audit: Client,
}

impl Office {
    async fn open() -> Self {
        Self::open_on(broker()).await
    }

    async fn open_on(broker: Broker) -> Self {
        let root = owner(&broker, "root").await;
        for subject in ["staff", "reports", "vault"] {
            root.add_source(subject).send().await.unwrap();
        }
        let rows = [json!({"id": 1})];
        root.put_table("cleared", "id", rows).await.unwrap();
        root.apply_policy("office.policy", POLICY).await.unwrap();
        Self {
            fraud: owner(&broker, "fraud_desk").await,
            audit: owner(&broker, "audit_desk").await,
            root,
            broker,
        }
    }

    /// Publishes them in one message, and waits until the engine has had it.
    async fn publish(&self, subject: &str, events: &[Value]) {
        let mut publisher = self.root.publisher();
        for event in events {
            publisher.publish(subject, event).await.unwrap();
        }
        publisher.flush().await.unwrap();
        caught_up(&self.root).await;
    }

    async fn change_policy(&self, from: &str, to: &str) {
        assert!(POLICY.contains(from));
        let changed = POLICY.replace(from, to);
        self.root.apply_policy("changed", changed).await.unwrap();
    }
}

/// The first is hidden from the fraud desk, and the last is seen by both desks, in part.
fn staff() -> [Value; 3] {
    [
        json!({"id": 17, "region": "US", "salary": 717_171, "notes": "SECRET"}),
        json!({"id": 2, "region": "US", "salary": 828_282, "notes": "SECRET"}),
        json!({"id": 3, "region": "EU", "salary": 939_393, "notes": "SECRET"}),
    ]
}

fn masked() -> Value {
    json!({"id": 3, "region": "EU"})
}

async fn owner(broker: &Broker, name: &str) -> Client {
    let connector = Client::builder(broker.url()).owner(name);
    connector.connect().await.unwrap()
}

async fn subscribe(client: &Client, name: &str, query: &str) -> Results<Value> {
    client.subscribe(name, query).send().await.unwrap();
    stored(client, name).await
}

async fn take(results: &mut Results<Value>, count: usize) -> Vec<Value> {
    let mut taken = Vec::new();
    while taken.len() < count {
        taken.push(next(results).await.unwrap().data);
    }
    taken
}

/// Its message.
#[track_caller]
fn refusal(outcome: harken_sdk::Result<impl Debug>, code: &str) -> String {
    let error = outcome.unwrap_err();
    assert_eq!(error.code(), Some(code), "{error}");
    error.to_string()
}

#[track_caller]
fn forbidden(outcome: harken_sdk::Result<impl Debug>) -> String {
    refusal(outcome, Refusal::FORBIDDEN)
}
