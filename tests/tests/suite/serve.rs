//! `harken serve` as a process: its own NATS server, signals, and the ways that it cannot start.

use std::net::TcpListener;
use std::process::Command;

use harken_tests::{Broker, NatsServer, Process, free_port, http_get, is_listening, until};
use rustix::process::{Pid, Signal, kill_process};

use crate::live::{HARKEN, broker, connect, numbers, publish};

fn nats_port(broker: &Broker) -> u16 {
    broker.url().rsplit(':').next().unwrap().parse().unwrap()
}

/// Runs `serve`, which must fail with one line, and gives that line.
fn refusal(args: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(HARKEN);
    let mut process = Process::spawn(
        command
            .current_dir(&folder)
            .args(["serve", "--http", "127.0.0.1:0"])
            .args(args),
    );
    assert_eq!(process.wait().code(), Some(1));
    assert_eq!(process.output().lines().count(), 1);
    process.output()
}

#[test]
fn a_signal_ends_the_broker_and_its_server_cleanly() {
    for signal in [Signal::INT, Signal::TERM] {
        let mut broker = broker();
        assert!(broker.end(signal).success());
        assert!(!is_listening(nats_port(&broker)));
        assert!(!broker.process().output().contains("WARN"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_server_ends_after_a_kill_of_the_broker() {
    let mut broker = broker();
    broker.end(Signal::KILL);
    until("the server has ended", || !is_listening(nats_port(&broker)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_dies_is_started_again() {
    let mut broker = broker();
    let mut results = connect(&broker)
        .await
        .subscribe("all", "from e")
        .start()
        .await
        .unwrap();

    // Each line of the server's log begins with its process id.
    let log = std::fs::read_to_string(broker.dir().join("nats-server.log")).unwrap();
    let server = log[1..log.find(']').unwrap()].parse().unwrap();
    kill_process(Pid::from_raw(server).unwrap(), Signal::KILL).unwrap();
    until("the broker has noticed", || {
        broker.process().output().contains("starting it again")
    });
    broker.wait_until_ready();

    let client = harken_sdk::Client::builder(broker.url())
        .broker_optional()
        .connect()
        .await
        .unwrap();
    publish(&client, "e", [7]).await;
    assert_eq!(numbers(&mut results, 1).await, [7]);
}

#[test]
fn health_follows_the_connection_to_nats() {
    let mut nats = NatsServer::start();
    let mut broker = Broker::start_on(HARKEN, &nats.url());
    nats.kill();
    until("the broker is unhealthy", || {
        matches!(http_get(broker.http_port(), "/healthz"), Some((503, _)))
    });
    assert_eq!(broker.metric("harken_events_total"), 0.0);
    nats.restart();
    broker.wait_until_ready();
}

#[test]
fn a_taken_port_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let line = refusal(&["--listen", &address]);
    assert!(
        line.contains(&format!("cannot listen on {address}")) && line.contains("in use"),
        "{line}"
    );
}

#[test]
fn a_folder_serves_one_broker() {
    let broker = broker();
    let line = refusal(&[
        "--listen",
        "127.0.0.1:0",
        "--dir",
        broker.dir().to_str().unwrap(),
    ]);
    assert!(line.contains("another broker is using"), "{line}");
}

#[test]
fn an_unusable_server_is_named() {
    let url = format!("nats://127.0.0.1:{}", free_port());
    assert!(refusal(&["--nats", &url]).contains(&format!("cannot connect to NATS at {url}")));
    let plain = NatsServer::with_config("");
    assert!(refusal(&["--nats", &plain.url()]).contains("JetStream turned off"));
}
