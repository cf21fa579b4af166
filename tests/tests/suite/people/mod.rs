//! Profiles, inboxes and projects, through a live broker.

mod inbox;
mod projects;

use std::fmt::Debug;

use harken_sdk::{Client, Inbox};
use harken_tests::{Broker, PATIENCE};
use serde_json::Value;

async fn owner(broker: &Broker, name: &str) -> Client {
    let connector = Client::builder(broker.url()).owner(name);
    connector.connect().await.unwrap()
}

/// Each in a message of its own.
async fn publish(client: &Client, subject: &str, events: impl IntoIterator<Item = Value>) {
    let mut publisher = client.publisher_builder().batch(1).build();
    for event in events {
        publisher.publish(subject, &event).await.unwrap();
    }
    publisher.flush().await.unwrap();
}

/// The first listing of which `condition` holds. Results are stored a moment after they are made.
async fn inbox_once(client: &Client, condition: impl Fn(&Inbox) -> bool) -> Inbox {
    let mut last = None;
    let poll = async {
        loop {
            match client.inbox().send().await {
                Ok(inbox) if condition(&inbox) => return inbox,
                other => last = Some(other),
            }
            tokio::time::sleep(PATIENCE / 1000).await;
        }
    };
    let inbox = tokio::time::timeout(PATIENCE, poll).await;
    inbox.unwrap_or_else(|_| panic!("gave up waiting, at {last:#?}"))
}

/// Its message.
#[track_caller]
fn refusal(outcome: harken_sdk::Result<impl Debug>, code: &str) -> String {
    let error = outcome.unwrap_err();
    assert_eq!(error.code(), Some(code), "{error}");
    error.to_string()
}
