//! A real broker with the workload's subscriptions, and all its settings as they come.

use std::path::Path;
use std::time::Duration;

use harken_sdk::{Client, Delivery};

use super::workload::Workload;
use crate::process::{Harken, Measured, Running};

/// Longer than a broker takes to see that a checkpoint is due.
const QUIET: Duration = Duration::from_millis(700);

pub(super) struct Broker {
    pub(super) url: String,
    pub(super) client: Client,
    pub(super) process: Running,
    _harken: Harken,
}

impl Broker {
    /// Returns once the subscriptions have caused all the work that they will.
    pub(super) async fn start(
        binary: Option<&Path>,
        workload: Workload,
        delivery: Delivery,
    ) -> Measured<Self> {
        let harken = Harken::new(binary)?;
        let (process, url) = (harken.serve_with(&[])?, harken.url());
        let (client, script) = (Client::connect(&url).await?, workload.script());
        let apply = client.apply("all", script.as_bytes());
        apply.delivery(delivery).send().await?;
        client.flush_archive().await?;
        loop {
            let before = process.usage().seconds();
            tokio::time::sleep(QUIET).await;
            if process.usage().seconds() - before < 0.05 {
                break;
            }
        }
        Ok(Self {
            url,
            client,
            process,
            _harken: harken,
        })
    }

    /// The processor time of its engine, its archive, its other threads, and its NATS server.
    pub(super) fn seconds(&self) -> Measured<[f64; 4]> {
        self.process.usage().seconds_of_broker()
    }
}
