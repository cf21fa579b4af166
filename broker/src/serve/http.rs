//! `/metrics` and `/healthz`.
//!
//! Invariant: both answer quickly, even while the engine is busy or NATS is away.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::connection::State as Connection;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::log::Log;
use super::metrics::Metrics;
use super::{Connections, driver};

/// How long a scrape waits for fresh gauges before it gives the last ones.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Site {
    nats: async_nats::Client,
    log: Log,
    driver: driver::Handle,
    metrics: Arc<Metrics>,
    ready: AtomicBool,
}

impl Site {
    pub(super) fn new(
        nats: &Connections,
        log: Log,
        driver: driver::Handle,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            nats: nats.control.clone(),
            log,
            driver,
            metrics,
            ready: AtomicBool::new(false),
        }
    }

    pub(super) fn set_ready(&self) {
        self.ready.store(true, Ordering::Release);
    }

    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) -> anyhow::Result<()> {
        let routes = Router::new()
            .route("/healthz", get(health))
            .route("/metrics", get(scrape));
        Ok(axum::serve(listener, routes.with_state(self)).await?)
    }
}

async fn health(State(site): State<Arc<Site>>) -> (StatusCode, &'static str) {
    if !site.ready.load(Ordering::Acquire) {
        (StatusCode::SERVICE_UNAVAILABLE, "replaying the log\n")
    } else if site.nats.connection_state() != Connection::Connected {
        (StatusCode::SERVICE_UNAVAILABLE, "not connected to NATS\n")
    } else {
        (StatusCode::OK, "ready\n")
    }
}

async fn scrape(State(site): State<Arc<Site>>) -> impl IntoResponse {
    let metrics = Arc::clone(&site.metrics);
    let sizes = site.driver.inspect(move |catalog| {
        for (tier, gauge) in &metrics.subscriptions {
            gauge.set(catalog.engine.count(*tier) as f64);
        }
        metrics.paused.set(catalog.paused.len() as f64);
        metrics.waiting.set(catalog.engine.waiting() as f64);
        metrics.state_bytes.set(catalog.engine.state_bytes() as f64);
    });
    let (_, head) = tokio::join!(timeout(PATIENCE, sizes), timeout(PATIENCE, site.log.head()));
    if let Ok(Ok(head)) = head {
        site.metrics
            .lag
            .set(head.saturating_sub(site.driver.position()) as f64);
    }
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4")],
        site.metrics.exporter.render(),
    )
}
