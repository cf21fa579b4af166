//! The console: in a real browser, over bare HTTP, and the verbs that it rests on.

mod door;
mod pages;
mod verbs;

use harken_sdk::Client;
use harken_tests::Broker;
use serde_json::{Value, json};

use crate::live::{broker, caught_up};

const POLICY: &str = r#"admin root;
allow ann on staff where region = "EU" hide salary;
allow bob on staff;
"#;

async fn owner(broker: &Broker, name: &str) -> Client {
    let connector = Client::builder(broker.url()).owner(name);
    connector.connect().await.unwrap()
}

async fn publish(client: &Client, subject: &str, events: impl IntoIterator<Item = Value>) {
    let mut publisher = client.publisher();
    for event in events {
        publisher.publish(subject, &event).await.unwrap();
    }
    publisher.flush().await.unwrap();
    caught_up(client).await;
}

/// A broker under `POLICY` with logins, some events, and a subscription that is not ann's.
struct Office {
    broker: Broker,
    root: Client,
    anns_password: String,
}

impl Office {
    async fn open() -> Self {
        let broker = broker();
        let first = owner(&broker, "root").await;
        first.add_source("staff").send().await.unwrap();
        publish(&first, "vault", [json!({"code": "SECRET"})]).await;
        let subscribed = first.subscribe("SECRET", "from vault").send();
        subscribed.await.unwrap();
        first.apply_policy("policy", POLICY).await.unwrap();
        let login = first.add_user("root").await.unwrap();
        let root = Client::builder(broker.url()).user("root");
        let root = root.password(login.password).connect().await.unwrap();
        // The first login takes effect just after its reply, and the second before its own.
        let anns_password = root.add_user("ann").await.unwrap().password;
        let office = Self {
            broker,
            root,
            anns_password,
        };
        office.hire("Ada").await;
        office
    }

    /// Publishes one event that ann sees in part, and one that she does not see.
    async fn hire(&self, name: &str) {
        let staff = [
            json!({"name": "SECRET", "region": "US", "salary": 1, "SECRET": true}),
            json!({"name": name, "region": "EU", "salary": "SECRET"}),
        ];
        publish(&self.root, "staff", staff).await;
    }
}
