//! Real processes for the black-box tests: each on ports and in a folder of its own, ended on drop.
//!
//! Invariant: tests wait for conditions, never for a fixed time.

mod broker;
mod browser;
mod cluster;
mod http;
mod nats;
mod network;
mod process;
mod proxy;

pub use broker::Broker;
pub use browser::{Browser, key};
pub use cluster::{Cluster, Node, Service};
pub use http::{Answer, http_get, request};
pub use nats::NatsServer;
pub use network::in_own_network;
pub use process::{PATIENCE, Process, free_port, is_listening, until};
pub use proxy::Proxy;
