//! The console: a page for analysts, and the few routes that it calls.
//!
//! | module | job |
//! |---|---|
//! | `guard` | turns away other sites, and confines the page |
//! | `door`, `attempts` | decide who gets in |
//! | `sessions` | hold each visitor's connection |
//! | `routes`, `feed`, `backtest` | pass her requests on |
//! | `assets` | the files of `web` |
//!
//! Invariant: it is an ordinary client of the broker. It has no login and no way to the engine, so a
//! visitor can do no more here than with her own NATS client, on a broker that leads or not.

mod assets;
mod attempts;
mod backtest;
mod door;
mod failure;
mod feed;
mod guard;
mod plot;
mod routes;
mod sessions;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use harken_sdk::Connector;

use self::door::Door;
use self::guard::Hosts;
use self::sessions::Sessions;

const REAP_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Console {
    hosts: Hosts,
    door: Door,
    sessions: Sessions,
}

impl Console {
    /// It answers to the name in `address` and to `hosts`, beside `localhost` and addresses.
    pub(super) fn new(
        brokers_own: &Connector,
        address: &str,
        hosts: &[String],
        port: u16,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            hosts: Hosts::new(hosts.iter().map(String::as_str).chain([address])),
            door: Door::new(brokers_own.without_login()?, !hosts.is_empty()),
            sessions: Sessions::new(port),
        }))
    }

    /// Closes the connections of sessions that are over.
    pub(super) async fn reap(self: Arc<Self>) -> Result<()> {
        loop {
            tokio::time::sleep(REAP_EVERY).await;
            self.sessions.reap(Instant::now());
        }
    }
}
