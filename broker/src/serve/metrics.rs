//! Every metric of the broker, with its help text.
//!
//! Invariant: no label grows with the number of subscriptions or subjects.

use std::sync::Arc;
use std::time::Duration;

use harken_lang::Tier;
use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

const LATENCY_BUCKETS: [f64; 14] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0, 300.0,
];

/// One broker's metrics. They are not the process's, which may run several.
pub(super) struct Metrics {
    pub(super) events: Counter,
    pub(super) replayed: Counter,
    pub(super) results: Counter,
    pub(super) oversize: Counter,
    pub(super) rejected: Counter,
    pub(super) resends: Counter,
    pub(super) requests: Counter,
    pub(super) refusals: Counter,
    pub(super) subscriptions: Vec<(Tier, Gauge)>,
    pub(super) paused: Gauge,
    pub(super) waiting: Gauge,
    pub(super) lag: Gauge,
    pub(super) state_bytes: Gauge,
    pub(super) latency: Histogram,
    pub(super) exporter: PrometheusHandle,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let builder = PrometheusBuilder::new().set_buckets(&LATENCY_BUCKETS);
        let recorder = builder.expect("there are buckets").build_recorder();
        metrics::with_local_recorder(&recorder, || {
            let count = |name: &'static str, help: &'static str| {
                metrics::describe_counter!(name, help);
                counter!(name)
            };
            metrics::describe_gauge!(
                "harken_subscriptions",
                "Subscriptions, by the tier that they run on."
            );
            metrics::describe_gauge!(
                "harken_lag_events",
                "Messages of the log that the engine has yet to read."
            );
            metrics::describe_gauge!(
                "harken_paused_subscriptions",
                "Subscriptions that are paused, having gone past the cap on state."
            );
            metrics::describe_gauge!("harken_waiting_events", "Events that wait for a clock.");
            metrics::describe_gauge!("harken_state_bytes", "Memory that the engine holds.");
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
                    .map(|tier| {
                        (
                            tier,
                            gauge!("harken_subscriptions", "tier" => tier.to_string()),
                        )
                    })
                    .collect(),
                paused: gauge!("harken_paused_subscriptions"),
                waiting: gauge!("harken_waiting_events"),
                lag: gauge!("harken_lag_events"),
                state_bytes: gauge!("harken_state_bytes"),
                latency: histogram!("harken_latency_seconds"),
                exporter: recorder.handle(),
            }
        })
    }

    /// Histogram samples pile up until they are folded, so this must run even if nobody scrapes.
    pub(super) async fn keep_folded(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.exporter.run_upkeep();
        }
    }
}
