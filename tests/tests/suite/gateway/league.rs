//! Three organisations, each with a broker and a gateway, and a record of their shared server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::Message;
use futures_util::StreamExt;
use harken_privacy::channel::Identity;
use harken_sdk::{AuditEntry, AuditKind, Client};
use harken_tests::{Broker, NatsServer, PATIENCE};
use serde_json::Value;

use crate::live::{Plain, broker, caught_up, next, stored};
use crate::shell::{Done, Running, Shell};

pub(super) const NAMES: [&str; 3] = ["north", "south", "east"];

pub(super) struct League {
    pub(super) members: [Member; 3],
    pub(super) tap: Plain,
    traffic: Arc<Mutex<Vec<Message>>>,
    _shared: NatsServer,
}

pub(super) struct Member {
    pub(super) shell: Shell,
    /// Acts as `root`, as the gateway does.
    pub(super) root: Client,
    /// The part of its file that names it, the server and the peers.
    head: String,
    gateway: Option<Running>,
    broker: Broker,
}

impl League {
    pub(super) async fn found() -> Self {
        let shared = NatsServer::start();
        let tap = Plain::connect(&shared.url()).await;
        let traffic = Arc::new(Mutex::new(Vec::new()));
        let (all, record) = (tap.listen(">").await, Arc::clone(&traffic));
        tokio::spawn(all.for_each(move |message| {
            record.lock().unwrap().push(message);
            async {}
        }));
        let mut members = Vec::new();
        let mut peers = String::new();
        for name in NAMES {
            let broker = broker();
            let shell = Shell::connected(broker.url());
            let key = shell.harken(&["gateway", "key"]).ok().stdout;
            peers += &format!("{name} = {:?}\n", key.trim());
            let root = Client::builder(broker.url()).owner("root").connect();
            members.push(Member {
                root: root.await.unwrap(),
                head: format!(
                    "name = {name:?}\nshared.url = {:?}\n[peers]\n",
                    shared.url()
                ),
                gateway: None,
                shell,
                broker,
            });
        }
        members.iter_mut().for_each(|it| it.head += &peers);
        Self {
            members: members.try_into().ok().unwrap(),
            tap,
            traffic,
            _shared: shared,
        }
    }

    /// Every message that the gateways have sent.
    pub(super) async fn traffic(&self) -> Vec<Message> {
        self.tap.call("$JS.API.INFO", "").await;
        let traffic = self.traffic.lock().unwrap();
        let is_taps =
            |it: &&Message| it.subject.starts_with("$JS") || it.subject.starts_with("_INBOX");
        traffic.iter().filter(|it| !is_taps(it)).cloned().collect()
    }

    /// A message as its receiver reads it.
    pub(super) fn open(&self, message: &Message) -> Value {
        let ["harken", "peer", to, from] = Vec::from_iter(message.subject.split('.'))[..] else {
            panic!("a gateway sent on {}", message.subject);
        };
        let identity = |name| {
            let member = &self.members[NAMES.iter().position(|it| *it == name).unwrap()];
            let key = std::fs::read_to_string(member.shell.path("harken-gateway/key")).unwrap();
            Identity::from_secret_text(key.trim()).unwrap()
        };
        let context = format!("harken gateway 1 {}", message.subject);
        let (sender, sealed) = (identity(from).public(), &message.payload[1..]);
        let json = identity(to).open(&sender, context.as_bytes(), sealed);
        serde_json::from_slice(&json.unwrap()).unwrap()
    }
}

impl Member {
    pub(super) fn declare(&self, sections: &str) {
        (self.shell).write("gateway.toml", format!("{}{sections}", self.head));
    }

    /// Kills the gateway if it runs, and starts it.
    pub(super) fn start(&mut self) {
        self.stop();
        let gateway = self
            .shell
            .spawn(&["gateway", "run", "gateway.toml", "--owner", "root"]);
        loop {
            let note = gateway.next_note();
            assert!(!note.starts_with("error"), "{note}");
            if note.ends_with("ready") {
                break;
            }
        }
        self.gateway = Some(gateway);
    }

    pub(super) fn stop(&mut self) {
        self.gateway = None;
    }

    pub(super) async fn publish(&self, subject: &str, events: impl IntoIterator<Item = Value>) {
        let mut publisher = self.root.publisher();
        for event in events {
            publisher.publish(subject, &event).await.unwrap();
        }
        publisher.flush().await.unwrap();
        caught_up(&self.root).await;
    }

    /// As the analyst `ann`.
    pub(super) fn ask(&self, words: &str) -> Done {
        self.shell
            .bash(&format!("harken gateway ask {words} --owner ann"))
    }

    /// The first results on a topic of `ann`'s.
    pub(super) async fn arrivals(&self, name: &str, count: usize) -> Vec<Value> {
        let ann = Client::builder(self.broker.url()).owner("ann").connect();
        let (mut results, mut taken) = (stored(&ann.await.unwrap(), name).await, Vec::new());
        while taken.len() < count {
            taken.push(next(&mut results).await.unwrap().data);
        }
        taken
    }

    /// The gateway's entries with this action.
    pub(super) async fn audited(&self, action: &str) -> Vec<AuditEntry> {
        let entries = self.root.audit_entries().kind(AuditKind::Client).read();
        let mut entries = entries.await.unwrap();
        entries.retain(|it| it.verb == format!("gateway.{action}"));
        entries
    }

    /// Waits for the first of them.
    pub(super) async fn until_audited(&self, action: &str) -> AuditEntry {
        let first = async {
            loop {
                match self.audited(action).await.into_iter().next() {
                    Some(entry) => return entry,
                    None => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        };
        tokio::time::timeout(PATIENCE, first).await.expect(action)
    }
}
