//! The metrics of load.

use harken_sdk::{Load, LoadMode};
use metrics::{Counter, Gauge, describe_gauge, gauge};

use crate::serve::metrics::{count, level};

const MODES: [LoadMode; 3] = [LoadMode::Normal, LoadMode::Recovering, LoadMode::Overloaded];

pub(in crate::serve) struct Metrics {
    pub(super) results: Counter,
    pub(super) dropped: Counter,
    pub(super) skipped: Counter,
    modes: [(LoadMode, Gauge); 3],
    delay: Gauge,
    arrival: Gauge,
    service: Gauge,
    owed: Gauge,
    catch_up: Gauge,
    shed: Gauge,
    fresh: Gauge,
    provisional: Gauge,
}

impl Metrics {
    /// Registers them with the recorder in force.
    pub(in crate::serve) fn new() -> Self {
        describe_gauge!("harken_load_mode", "1 for the mode that the broker is in.");
        Self {
            results: count(
                "harken_provisional_results_total",
                "Provisional results published.",
            ),
            dropped: count(
                "harken_provisional_dropped_total",
                "Provisional results that were too large for NATS.",
            ),
            skipped: count(
                "harken_provisional_skipped_total",
                "Messages of the log that the provisional lane jumped over unread.",
            ),
            modes: MODES.map(|it| (it, gauge!("harken_load_mode", "mode" => it.to_string()))),
            delay: level(
                "harken_lag_seconds",
                "How long the oldest unread message of the log has waited.",
            ),
            arrival: level(
                "harken_arrival_rate",
                "Messages a second that reach the log.",
            ),
            service: level(
                "harken_service_rate",
                "Messages a second that the engine reads while it is busy.",
            ),
            owed: level(
                "harken_owed_seconds",
                "How long the engine needs for the present backlog alone.",
            ),
            catch_up: level(
                "harken_catch_up_seconds",
                "When the backlog will be gone at the present rates; infinite if it does not shrink.",
            ),
            shed: level(
                "harken_shed_ratio",
                "The share of its input that the provisional lane sheds or skips.",
            ),
            fresh: level(
                "harken_fresh_subscriptions",
                "Subscriptions that have a bound on freshness.",
            ),
            provisional: level(
                "harken_provisional_subscriptions",
                "Subscriptions that the provisional lane runs at present.",
            ),
        }
    }

    pub(in crate::serve) fn show(&self, load: &Load) {
        let seconds = |ms: u64| ms as f64 / 1e3;
        for (mode, gauge) in &self.modes {
            gauge.set(u8::from(*mode == load.mode));
        }
        self.delay.set(seconds(load.delay_ms));
        self.arrival.set(load.arrival_rate);
        self.service.set(load.service_rate);
        self.owed.set(seconds(load.owed_ms));
        self.catch_up
            .set(load.catch_up_ms.map_or(f64::INFINITY, seconds));
        self.shed.set(load.shed);
        self.fresh.set(load.fresh as f64);
        self.provisional.set(load.provisional as f64);
    }
}
