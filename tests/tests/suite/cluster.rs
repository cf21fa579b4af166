//! Three brokers on three NATS servers, each pair on a machine of its own, give one engine's
//! results whatever befalls one machine at a time.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use harken_sdk::{Client, Status};
use harken_tests::{Cluster, PATIENCE, in_own_network, until};
use rustix::process::Signal;
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::live::{HARKEN, Plain, body, status_once};
use crate::ordeal::{self, Workload};

/// Twice the lease.
const TAKEOVER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillBroker,
    StopBroker,
    FreezeBroker,
    KillServer,
    KillBoth,
    Partition,
}

const FAULTS: [Fault; 6] = [
    Fault::KillBroker,
    Fault::KillServer,
    Fault::Partition,
    Fault::StopBroker,
    Fault::FreezeBroker,
    Fault::KillBoth,
];

#[test]
#[ignore = "needs network namespaces"]
fn kills_and_a_partition_change_no_topic() {
    in_own_network(|| withstand(Workload::ticks(), &FAULTS[..3]));
}

/// The long form prints how long each takeover took.
#[test]
#[ignore = "needs network namespaces and HARKEN_SHARED, and takes minutes"]
fn every_fault_on_every_machine_changes_no_topic_of_the_flights_and_weather() {
    in_own_network(|| withstand(Workload::flights(), &ordeal::shuffled(&FAULTS, 18)));
}

fn withstand(workload: Workload, faults: &[Fault]) {
    // A small log is always checkpointed, archived and purged at once.
    let cluster = Cluster::start(HARKEN, &["--shards=3", "--log-size=20KiB"]);
    let mut system = System {
        runtime: Runtime::new().unwrap(),
        cluster,
        turn: 0,
    };
    system.settle();
    let (url, span) = (system.cluster.url(), Duration::from_secs(8));
    workload.withstand(&url, faults, span, |fault| system.suffer(fault));
    system.check_a_restarted_copy();
}

struct System {
    runtime: Runtime,
    cluster: Cluster,
    /// The shard whose leader's machine suffers next.
    turn: usize,
}

fn leaders(status: &Status) -> impl Iterator<Item = Option<u32>> {
    let process = |broker: &str| broker.split(' ').nth(1)?.parse().ok();
    (status.shards.iter()).map(move |it| process(it.broker.as_deref()?))
}

/// A stream that some server does not hold up to date, or what NATS says instead.
async fn stream_behind(plain: &Plain) -> Option<Value> {
    let list = plain.0.request("$JS.API.STREAM.LIST", "".into());
    let Ok(Ok(list)) = timeout(Duration::from_secs(5), list).await else {
        return Some("no answer".into());
    };
    let list = body(&list);
    let Some(streams) = list["streams"]
        .as_array()
        .filter(|_| list["missing"].is_null())
    else {
        return Some(list);
    };
    let is_current = |stream: &&Value| {
        let followers = stream["cluster"]["replicas"]
            .as_array()
            .into_iter()
            .flatten();
        followers.filter(|it| it["current"] == true).count() == 2
    };
    streams.iter().find(|it| !is_current(it)).cloned()
}

impl System {
    fn connect(&self, node: usize) -> Client {
        let connector = Client::builder(self.cluster.nodes[node].url()).broker_optional();
        self.runtime.block_on(connector.connect()).unwrap()
    }

    /// Waits until all are well, and each broker leads one shard.
    fn settle(&mut self) -> Status {
        for node in &mut self.cluster.nodes {
            node.wait_until_listening();
            node.broker.wait_until_well();
        }
        let plain = self
            .runtime
            .block_on(Plain::connect(&self.cluster.nodes[0].url()));
        let mut behind = None;
        let is_replicated = async {
            loop {
                behind = stream_behind(&plain).await;
                if behind.is_none() {
                    return;
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        let waited = self
            .runtime
            .block_on(async { timeout(PATIENCE, is_replicated).await });
        assert!(waited.is_ok(), "not on all servers: {behind:#?}");
        let is_spread = |status: &Status| {
            BTreeSet::from_iter(leaders(status).flatten()).len() == 3 && status.problems.is_empty()
        };
        (self.runtime).block_on(status_once(&self.connect(0), is_spread))
    }

    fn suffer(&mut self, fault: Fault) {
        let leader = leaders(&self.settle()).nth(self.turn % 3).unwrap();
        self.turn += 1;
        let mut nodes = self.cluster.nodes.iter();
        let victim = nodes.position(|it| Some(it.broker.process().id()) == leader);
        let victim = victim.unwrap();
        let witness = self.connect((victim + 1) % 3);

        let (node, begun) = (&mut self.cluster.nodes[victim], Instant::now());
        match fault {
            Fault::KillBroker => node.broker.end(Signal::KILL),
            Fault::StopBroker => node.broker.end(Signal::TERM),
            Fault::FreezeBroker => node.broker.process().signal(Signal::STOP),
            Fault::KillServer => node.server.end(Signal::KILL),
            Fault::KillBoth => {
                node.server.end(Signal::KILL);
                node.broker.end(Signal::KILL);
            }
            Fault::Partition => node.set_connected(false),
        }
        let gone = leader.filter(|_| !matches!(fault, Fault::KillServer));
        // A leader that has a position has restored its checkpoint, and is matching.
        let is_taken = |status: &Status| {
            leaders(status).all(|it| it.is_some() && it != gone)
                && status.shards.iter().all(|it| it.position > 0)
        };
        until("every shard is at work again", || {
            let status = async { timeout(Duration::from_millis(400), witness.status()).await };
            matches!(self.runtime.block_on(status), Ok(Ok(status)) if is_taken(&status))
        });
        let taken = begun.elapsed();
        until("the backlog's results are stored", || {
            let flush = async { timeout(Duration::from_secs(10), witness.flush_archive()).await };
            matches!(self.runtime.block_on(flush), Ok(Ok(())))
        });
        let stored = begun.elapsed();
        println!("{fault:?}: every shard led after {taken:.1?}, all archived after {stored:.1?}");
        // With a server gone, NATS alone may take 9 s to elect new leaders of its streams.
        if matches!(
            fault,
            Fault::KillBroker | Fault::StopBroker | Fault::FreezeBroker
        ) {
            assert!(taken < TAKEOVER, "{fault:?} took {taken:?}");
        }

        match fault {
            Fault::KillBroker | Fault::StopBroker => node.broker.start(),
            Fault::FreezeBroker => node.broker.process().signal(Signal::CONT),
            Fault::KillServer => node.server.start(),
            Fault::KillBoth => {
                node.server.start();
                node.broker.start();
            }
            Fault::Partition => node.set_connected(true),
        }
        self.settle();
    }

    /// A copy that loses messages does harm only if it leads soon after, which is a matter of luck.
    fn check_a_restarted_copy(&mut self) {
        let server = &mut self.cluster.nodes[0].server;
        server.end(Signal::KILL);
        server.start();
        self.settle();
        let [restarted, other] = [0, 1].map(|it| self.cluster.nodes[it].oldest_messages());
        let mut streams = restarted.iter();
        let lossy = streams.find(|(stream, oldest)| **oldest > other[*stream].max(1));
        assert_eq!(lossy, None, "the other server has {other:?}");
    }
}
