//! Gathers the metrics of a broker's shards into one page for Prometheus.

use std::time::Duration;

use metrics::{
    Counter, Gauge, Histogram, Key, KeyName, Label, Metadata, Recorder, SharedString, Unit,
};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

use crate::serve::cluster::Shard;

const LATENCY_BUCKETS: [f64; 14] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0, 300.0,
];

pub(in crate::serve) struct Exporter(PrometheusRecorder);

impl Exporter {
    pub(in crate::serve) fn new() -> Self {
        let builder = PrometheusBuilder::new().set_buckets(&LATENCY_BUCKETS);
        Self(builder.expect("there are buckets").build_recorder())
    }

    /// The metrics that `register` makes are the shard's. The first shard's carry no label.
    pub(super) fn registering<T>(&self, shard: Shard, register: impl FnOnce() -> T) -> T {
        let label = (!shard.is_first()).then(|| Label::new("shard", shard.to_string()));
        metrics::with_local_recorder(&Labelling(&self.0, label), register)
    }

    pub(in crate::serve) fn render(&self) -> String {
        self.0.handle().render()
    }

    /// Histogram samples pile up until they are folded, so this must run even if nobody scrapes.
    pub(in crate::serve) fn keep_folded(&self) -> impl Future<Output = anyhow::Result<()>> + use<> {
        let handle = self.0.handle();
        async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                handle.run_upkeep();
            }
        }
    }
}

struct Labelling<'a>(&'a PrometheusRecorder, Option<Label>);

impl Labelling<'_> {
    fn key(&self, key: &Key) -> Key {
        key.with_extra_labels(self.1.iter().cloned().collect())
    }
}

impl Recorder for Labelling<'_> {
    fn describe_counter(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.0.describe_counter(name, unit, help);
    }

    fn describe_gauge(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.0.describe_gauge(name, unit, help);
    }

    fn describe_histogram(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.0.describe_histogram(name, unit, help);
    }

    fn register_counter(&self, key: &Key, metadata: &Metadata<'_>) -> Counter {
        self.0.register_counter(&self.key(key), metadata)
    }

    fn register_gauge(&self, key: &Key, metadata: &Metadata<'_>) -> Gauge {
        self.0.register_gauge(&self.key(key), metadata)
    }

    fn register_histogram(&self, key: &Key, metadata: &Metadata<'_>) -> Histogram {
        self.0.register_histogram(&self.key(key), metadata)
    }
}
