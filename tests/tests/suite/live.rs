//! What the tests of a running broker share: the SDK, and a client that knows nothing of harken.

use std::time::Duration;

use async_nats::{HeaderMap, Message, Subscriber};
use futures_util::{Stream, StreamExt};
use harken_sdk::{Client, Results, Status};
use harken_tests::{Broker, PATIENCE};
use serde_json::{Value, json};

pub(crate) const HARKEN: &str = env!("CARGO_BIN_EXE_harken-under-test");

/// A broker with a NATS server of its own.
pub(crate) fn broker() -> Broker {
    Broker::start(HARKEN)
}

pub(crate) async fn connect(broker: &Broker) -> Client {
    Client::connect(broker.url()).await.unwrap()
}

pub(crate) async fn next<T>(stream: &mut (impl Stream<Item = T> + Unpin)) -> T {
    tokio::time::timeout(PATIENCE, stream.next())
        .await
        .expect("nothing came")
        .expect("the stream ended")
}

/// Waits until every shard has read the whole log.
pub(crate) async fn caught_up(client: &Client) -> Status {
    status_once(client, |status| status.lag == 0).await
}

/// The first status of which `condition` holds.
pub(crate) async fn status_once(client: &Client, condition: impl Fn(&Status) -> bool) -> Status {
    let mut last = None;
    let poll = async {
        loop {
            match client.status().await {
                Ok(status) if condition(&status) => return status,
                other => last = Some(other),
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let status = tokio::time::timeout(PATIENCE, poll).await;
    status.unwrap_or_else(|_| panic!("gave up waiting, at {last:#?}"))
}

/// Publishes `{"n": n}` for each number.
pub(crate) async fn publish(
    client: &Client,
    subject: &str,
    numbers: impl IntoIterator<Item = u64>,
) {
    let mut publisher = client.publisher_builder().batch(10).build();
    for n in numbers {
        publisher
            .publish(subject, &json!({ "n": n }))
            .await
            .unwrap();
    }
    publisher.flush().await.unwrap();
}

/// The field `n` of the next `count` results.
pub(crate) async fn numbers(results: &mut Results<Value>, count: usize) -> Vec<u64> {
    let mut numbers = Vec::new();
    while numbers.len() < count {
        numbers.push(next(results).await.unwrap()["n"].as_u64().unwrap());
    }
    numbers
}

pub(crate) async fn stored(client: &Client, name: &str) -> Results<Value> {
    client.tail(name).from_start().start().await.unwrap()
}

pub(crate) fn body(message: &Message) -> Value {
    serde_json::from_slice(&message.payload).unwrap()
}

#[track_caller]
pub(crate) fn header<'a>(message: &'a Message, name: &str) -> &'a str {
    let value = message
        .headers
        .as_ref()
        .and_then(|headers| headers.get(name));
    value
        .unwrap_or_else(|| panic!("no {name} in {:?}", message.headers))
        .as_str()
}

/// A plain NATS client.
pub(crate) struct Plain(pub(crate) async_nats::Client);

impl Plain {
    pub(crate) async fn connect(url: &str) -> Self {
        Self(async_nats::connect(url).await.unwrap())
    }

    /// Returns once the server has the subscription.
    pub(crate) async fn listen(&self, subject: &str) -> Subscriber {
        let subscriber = self.0.subscribe(subject.to_owned()).await.unwrap();
        self.call("$JS.API.INFO", "").await;
        subscriber
    }

    pub(crate) async fn call(&self, subject: &str, request: impl ToString) -> Value {
        body(
            &self
                .0
                .request(subject.to_owned(), request.to_string().into())
                .await
                .unwrap(),
        )
    }

    /// Publishes, and checks that a stream stored it.
    pub(crate) async fn send(
        &self,
        subject: &str,
        payload: impl AsRef<[u8]>,
        headers: &[(&str, &str)],
    ) {
        let mut map = HeaderMap::new();
        headers
            .iter()
            .for_each(|(name, value)| map.append(*name, *value));
        let ack =
            self.0
                .request_with_headers(subject.to_owned(), map, payload.as_ref().to_vec().into());
        let ack = body(&ack.await.unwrap());
        assert!(ack["seq"].as_u64() > Some(0), "{ack}");
    }

    pub(crate) async fn create_stream(&self, config: Value) {
        let reply = self
            .call(
                &format!("$JS.API.STREAM.CREATE.{}", config["name"].as_str().unwrap()),
                &config,
            )
            .await;
        assert!(reply["error"].is_null(), "{reply}");
    }

    pub(crate) async fn messages_in(&self, stream: &str) -> u64 {
        self.state_of(stream, "messages").await
    }

    /// The sequence number of its oldest message.
    pub(crate) async fn first_in(&self, stream: &str) -> u64 {
        self.state_of(stream, "first_seq").await
    }

    async fn state_of(&self, stream: &str, field: &str) -> u64 {
        let subject = format!("$JS.API.STREAM.INFO.{stream}");
        self.call(&subject, "").await["state"][field]
            .as_u64()
            .unwrap()
    }
}
