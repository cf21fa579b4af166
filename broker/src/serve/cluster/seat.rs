//! A broker's place at one shard: what it is doing there, and what it tells the others of that.
//!
//! Invariant: a report is made without asking the engine or JetStream, which may both be busy.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::Shard;
use crate::serve::archive::Archive;
use crate::serve::log::Log;
use crate::serve::metrics::{Exporter, Metrics};
use crate::serve::smoothing::Smoothing;
use crate::serve::{driver, lock};

#[derive(Clone)]
pub(in crate::serve) enum Role {
    StandingBy,
    Restoring,
    /// Replaying the log, or at its head.
    Leading {
        log: Box<Log>,
        driver: driver::Handle,
        smoothing: Smoothing,
        /// The first shard's.
        archive: Option<Archive>,
        epoch: u64,
        is_ready: bool,
    },
}

pub(in crate::serve) struct Seat {
    pub(in crate::serve) shard: Shard,
    pub(in crate::serve) metrics: Arc<Metrics>,
    role: Mutex<Role>,
    floor: AtomicU64,
    awaits_archive: AtomicBool,
    changed: Arc<Notify>,
}

/// What a shard's leader says of it. Brokers of other versions read this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::serve) struct Report {
    /// The leader, as an operator would find it.
    pub(in crate::serve) broker: String,
    pub(in crate::serve) is_ready: bool,
    /// How many shards the log has had so far; 0 until a checkpoint is restored.
    pub(in crate::serve) shards: u16,
    pub(in crate::serve) epoch: u64,
    pub(in crate::serve) position: u64,
    /// From where its checkpoints need the log.
    pub(in crate::serve) floor: u64,
    /// Whether it keeps results past their limit, because the archive lacks them.
    pub(in crate::serve) awaits_archive: bool,
    /// From the first shard: the last message of the log that the archive holds…
    pub(in crate::serve) archived: u64,
    /// …and that of each shard's result stream.
    pub(in crate::serve) archived_results: Vec<u64>,
}

impl Seat {
    pub(super) fn new(shard: Shard, exporter: &Exporter, changed: Arc<Notify>) -> Self {
        Self {
            shard,
            metrics: Arc::new(Metrics::new(exporter, shard)),
            role: Mutex::new(Role::StandingBy),
            floor: AtomicU64::new(0),
            awaits_archive: AtomicBool::new(false),
            changed,
        }
    }

    pub(in crate::serve) fn role(&self) -> Role {
        lock(&self.role).clone()
    }

    pub(in crate::serve) fn set_role(&self, role: Role) {
        if !matches!(role, Role::Leading { .. }) {
            self.set_floor(0);
            self.set_awaits_archive(false);
        }
        *lock(&self.role) = role;
        self.changed.notify_one();
    }

    pub(super) fn is_taken(&self) -> bool {
        !matches!(*lock(&self.role), Role::StandingBy)
    }

    pub(in crate::serve) fn is_ready(&self) -> bool {
        matches!(*lock(&self.role), Role::Leading { is_ready: true, .. })
    }

    pub(in crate::serve) fn set_floor(&self, position: u64) {
        self.floor.store(position, Ordering::Relaxed);
    }

    pub(in crate::serve) fn set_awaits_archive(&self, awaits: bool) {
        self.awaits_archive.store(awaits, Ordering::Relaxed);
    }

    pub(super) fn report(&self, nats: &async_nats::Client) -> Option<Report> {
        let mut report = Report {
            floor: self.floor.load(Ordering::Relaxed),
            awaits_archive: self.awaits_archive.load(Ordering::Relaxed),
            ..Report::default()
        };
        match &*lock(&self.role) {
            Role::StandingBy => return None,
            Role::Restoring => {}
            Role::Leading {
                driver,
                archive,
                epoch,
                is_ready,
                ..
            } => {
                (report.shards, report.position) = (driver.shards(), driver.finished());
                (report.epoch, report.is_ready) = (*epoch, *is_ready);
                if let Some(archive) = archive {
                    report.archived = archive.archived_through();
                    report.archived_results = archive.results_archived_through();
                }
            }
        }
        let (address, process) = (nats.server_info().client_ip, std::process::id());
        report.broker = format!("process {process} at {address}");
        Some(report)
    }
}
