//! Three machines, each with a server of one NATS cluster and a broker.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpStream;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::http::http_get_from;
use crate::network::Machine;
use crate::{Process, nats, until};

const NODES: usize = 3;
const MONITORING: u16 = 8222;
const HTTP: u16 = 8722;

/// Needs [`in_own_network`](crate::in_own_network).
pub struct Cluster {
    /// Its machines.
    pub nodes: Vec<Node>,
    _dir: TempDir,
}

/// One machine of a [`Cluster`].
pub struct Node {
    /// Its `harken serve`.
    pub broker: Service,
    /// Its `nats-server`.
    pub server: Service,
    machine: Machine,
}

/// A process that can be started again.
pub struct Service {
    command: Command,
    /// The last is the present one. A failing test shows what each has printed.
    runs: Vec<Process>,
    health: (String, u16),
}

impl Cluster {
    /// Starts all at once, each broker with these further arguments, and waits until they are well.
    pub fn start(harken: &str, args: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let urls = |port| {
            let url = |number| format!("nats://{}:{port}", Machine::address_of(number));
            Vec::from_iter((0..NODES).map(url)).join(",")
        };
        let node = |number| {
            let machine = Machine::start(number);
            let (address, home) = (&machine.address, dir.path().join(format!("{number}")));
            fs::create_dir(&home).unwrap();
            let mut server = machine.command(nats::program());
            server.args(["-js", "-a", address, "-m", &MONITORING.to_string()]);
            server.args(["--name", &format!("n{number}"), "--cluster_name", "test"]);
            server.args(["--cluster", &format!("nats://{address}:6222")]);
            server.args(["--routes", &urls(6222)]).arg("-sd").arg(&home);
            let mut broker = machine.command(harken);
            broker.args(["serve", "--nats", &urls(4222), "--replicas", "3"]);
            broker.args(["--http", &format!("{address}:{HTTP}")]);
            broker.arg("--archive").arg(dir.path().join("archive"));
            broker.args(args).current_dir(&home);
            Node {
                server: Service::new(server, address, MONITORING),
                broker: Service::new(broker, address, HTTP),
                machine,
            }
        };
        let mut nodes = Vec::from_iter((0..NODES).map(node));
        nodes.iter_mut().for_each(|it| it.server.start());
        nodes.iter_mut().for_each(|it| it.server.wait_until_well());
        nodes.iter_mut().for_each(|it| it.broker.start());
        nodes.iter_mut().for_each(|it| it.broker.wait_until_well());
        Self { nodes, _dir: dir }
    }

    /// Where clients connect: all the servers.
    pub fn url(&self) -> String {
        Vec::from_iter(self.nodes.iter().map(Node::url)).join(",")
    }
}

impl Node {
    /// Its own server.
    pub fn url(&self) -> String {
        format!("nats://{}:4222", self.machine.address)
    }

    /// Waits until its server takes connections.
    pub fn wait_until_listening(&self) {
        let address = (self.machine.address.as_str(), 4222);
        until("NATS listens", || TcpStream::connect(address).is_ok());
    }

    /// The sequence number at which its server's copy of each stream begins.
    pub fn oldest_messages(&self) -> BTreeMap<String, u64> {
        let page = http_get_from(&self.machine.address, MONITORING, "/jsz?streams=true");
        let page: Value = serde_json::from_str(&page.unwrap().1).unwrap();
        let streams = page["account_details"][0]["stream_detail"].as_array();
        let oldest = |it: &Value| {
            Some((
                it["name"].as_str()?.to_owned(),
                it["state"]["first_seq"].as_u64()?,
            ))
        };
        streams
            .unwrap()
            .iter()
            .map(|it| oldest(it).unwrap())
            .collect()
    }

    /// Cuts it off from the other machines and the test, or mends that.
    pub fn set_connected(&self, is_connected: bool) {
        self.machine.set_connected(is_connected);
    }
}

impl Service {
    fn new(command: Command, address: &str, port: u16) -> Self {
        Self {
            command,
            runs: Vec::new(),
            health: (address.to_owned(), port),
        }
    }

    /// It must not be running.
    pub fn start(&mut self) {
        self.runs.push(Process::spawn(&mut self.command));
    }

    /// Signals it, and waits for it to end.
    pub fn end(&mut self, signal: Signal) {
        self.runs.last_mut().unwrap().end(signal);
    }

    /// Its present process.
    pub fn process(&self) -> &Process {
        self.runs.last().unwrap()
    }

    /// Waits until `/healthz` says 200. After a partition, that of NATS 2.9 may never again.
    pub fn wait_until_well(&mut self) {
        let ((host, port), process) = (&self.health, self.runs.last_mut().unwrap());
        process.until(&format!("{host}:{port} is well"), || {
            matches!(http_get_from(host, *port, "/healthz"), Some((200, _)))
        });
    }
}
