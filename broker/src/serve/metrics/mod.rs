//! Every metric of the broker, with its help text, and what is going wrong at present.
//!
//! Invariant: no label grows with the number of subscriptions or subjects.

mod exporter;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use harken_lang::Tier;
use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};

pub(super) use self::exporter::Exporter;
use super::cluster::Shard;
use super::jetstream::is_full;
use super::lock;

/// One broker's metrics of one shard. They are not the process's, which may run several.
pub(super) struct Metrics {
    pub(super) events: Counter,
    pub(super) replayed: Counter,
    pub(super) results: Counter,
    pub(super) oversize: Counter,
    pub(super) rejected: Counter,
    pub(super) audited: Counter,
    pub(super) resends: Counter,
    pub(super) requests: Counter,
    pub(super) refusals: Counter,
    pub(super) subscriptions: Vec<(Tier, Gauge)>,
    pub(super) running: Gauge,
    pub(super) paused: Gauge,
    pub(super) work: Gauge,
    pub(super) costliest: Gauge,
    pub(super) over_quota: Gauge,
    pub(super) waiting: Gauge,
    pub(super) lag: Gauge,
    pub(super) state_bytes: Gauge,
    pub(super) latency: Histogram,
    pub(super) leading: Gauge,
    pub(super) log_bytes: Gauge,
    checkpoints: Counter,
    checkpoint_bytes: Gauge,
    pub(super) archive: super::archive::Metrics,
    pub(super) load: super::smoothing::Metrics,
    checkpoint_position: AtomicU64,
    checkpoint_size: AtomicU64,
    /// By the part of the broker that has it.
    troubles: Mutex<BTreeMap<String, Trouble>>,
    trouble_count: Gauge,
}

struct Trouble {
    message: String,
    is_full: bool,
}

/// Registers a counter with the recorder that is in force.
pub(super) fn count(name: &'static str, help: &'static str) -> Counter {
    metrics::describe_counter!(name, help);
    counter!(name)
}

/// The same for a gauge.
pub(super) fn level(name: &'static str, help: &'static str) -> Gauge {
    metrics::describe_gauge!(name, help);
    gauge!(name)
}

impl Metrics {
    pub(super) fn new(exporter: &Exporter, shard: Shard) -> Self {
        exporter.registering(shard, || {
            metrics::describe_gauge!(
                "harken_subscriptions",
                "Subscriptions, by the tier that they run on."
            );
            metrics::describe_histogram!(
                "harken_latency_seconds",
                "Time from a record's arrival in the log to the delivery of its results."
            );
            Self {
                events: count(
                    "harken_events_total",
                    "Events matched that reached the log after the broker started.",
                ),
                replayed: count(
                    "harken_replayed_events_total",
                    "Events matched that were in the log when the broker started.",
                ),
                results: count("harken_results_total", "Results delivered."),
                oversize: count(
                    "harken_oversize_results_total",
                    "Results replaced by an error, being too large for NATS.",
                ),
                rejected: count(
                    "harken_rejected_total",
                    "Documents that could not be used, and went to harken.rejected.",
                ),
                audited: count(
                    "harken_audit_entries_total",
                    "Entries stored in the audit stream.",
                ),
                resends: count(
                    "harken_resends_total",
                    "Times that storing results or rejects failed and was taken up again.",
                ),
                requests: count("harken_api_requests_total", "Requests to the API."),
                refusals: count(
                    "harken_api_refusals_total",
                    "Requests to the API that were answered with an error.",
                ),
                subscriptions: Tier::ALL
                    .iter()
                    .copied()
                    // Every shard holds the whole catalog.
                    .filter(|_| shard.is_first())
                    .map(|tier| {
                        (
                            tier,
                            gauge!("harken_subscriptions", "tier" => tier.to_string()),
                        )
                    })
                    .collect(),
                running: level(
                    "harken_running_subscriptions",
                    "Subscriptions that this shard runs.",
                ),
                paused: level(
                    "harken_paused_subscriptions",
                    "Subscriptions paused by their owner, the cap on state or a quota.",
                ),
                work: level(
                    "harken_recent_work",
                    "Units of work charged to subscriptions in the last minute.",
                ),
                costliest: level(
                    "harken_costliest_work",
                    "The part of that work which the costliest subscription took.",
                ),
                over_quota: level(
                    "harken_over_quota_subscriptions",
                    "Subscriptions that a quota has paused.",
                ),
                waiting: level("harken_waiting_events", "Events that wait for a clock."),
                lag: level(
                    "harken_lag_events",
                    "Messages of the log that the engine has yet to read.",
                ),
                state_bytes: level("harken_state_bytes", "Memory that the engine holds."),
                latency: histogram!("harken_latency_seconds"),
                leading: level(
                    "harken_leading",
                    "1 if this broker leads the shard, 0 if it stands by.",
                ),
                log_bytes: level("harken_log_bytes", "The size of the log."),
                checkpoints: count("harken_checkpoints_total", "Checkpoints stored."),
                checkpoint_bytes: level(
                    "harken_checkpoint_bytes",
                    "The size of the last checkpoint stored.",
                ),
                archive: super::archive::Metrics::new(),
                load: super::smoothing::Metrics::new(),
                checkpoint_position: AtomicU64::new(0),
                checkpoint_size: AtomicU64::new(0),
                troubles: Mutex::default(),
                trouble_count: level(
                    "harken_problems",
                    "Parts of the broker that fail and try on; `harken status` names them.",
                ),
            }
        })
    }

    /// For a shard that this broker does not lead.
    pub(super) fn clear_gauges(&self) {
        let tiers = self.subscriptions.iter().map(|(_, gauge)| gauge);
        let sizes = [
            &self.running,
            &self.paused,
            &self.waiting,
            &self.state_bytes,
        ];
        let costs = [&self.work, &self.costliest, &self.over_quota];
        let rest = [&self.leading, &self.lag, &self.log_bytes];
        (tiers.chain(sizes).chain(costs).chain(rest)).for_each(|it| it.set(0));
    }

    pub(super) fn checkpointed(&self, position: u64) {
        self.checkpoint_position.store(position, Ordering::Relaxed);
    }

    pub(super) fn stored_checkpoint(&self, position: u64, bytes: usize) {
        self.checkpoints.increment(1);
        self.checkpoint_bytes.set(bytes as f64);
        self.checkpoint_size.store(bytes as u64, Ordering::Relaxed);
        self.checkpointed(position);
    }

    pub(super) fn last_checkpoint_bytes(&self) -> u64 {
        self.checkpoint_size.load(Ordering::Relaxed)
    }

    pub(super) fn last_checkpoint(&self) -> u64 {
        self.checkpoint_position.load(Ordering::Relaxed)
    }

    /// Notes how a part's latest try went. Of a run of failures the first is logged, and the
    /// first that a full store explains.
    pub(super) fn report(&self, part: &str, outcome: &anyhow::Result<()>) {
        let mut troubles = lock(&self.troubles);
        match outcome {
            Ok(()) if troubles.remove(part).is_some() => tracing::info!(part, "working again"),
            Ok(()) => {}
            Err(error) => {
                let trouble = Trouble {
                    message: format!("{error:#}"),
                    is_full: is_full(error),
                };
                let before = troubles.insert(part.to_owned(), trouble);
                if before.is_none_or(|it| is_full(error) && !it.is_full) {
                    tracing::warn!(part, "{error:#}; trying on");
                }
            }
        }
        self.trouble_count.set(troubles.len() as f64);
    }

    pub(super) fn problems(&self) -> Vec<String> {
        let troubles = lock(&self.troubles);
        troubles.values().map(|it| it.message.clone()).collect()
    }

    /// Whether something is failing for want of room in NATS.
    pub(super) fn is_full(&self) -> bool {
        lock(&self.troubles).values().any(|it| it.is_full)
    }

    pub(super) fn clear_troubles(&self) {
        lock(&self.troubles).clear();
        self.trouble_count.set(0);
    }
}
