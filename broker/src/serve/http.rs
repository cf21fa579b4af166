//! `/metrics` and `/healthz`.
//!
//! Invariant: both answer quickly, even while the engine is busy or NATS is away.

use std::sync::Arc;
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
use super::{Process, Role, driver, leader};

/// How long a scrape waits for fresh gauges before it gives the last ones.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) async fn serve(process: Arc<Process>, listener: TcpListener) -> anyhow::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(scrape));
    Ok(axum::serve(listener, routes.with_state(process)).await?)
}

/// A standby is well for as long as its leader is, so that a rolling upgrade can go on.
async fn health(State(process): State<Arc<Process>>) -> (StatusCode, &'static str) {
    let (nats, role) = (&process.nats.control, process.role.borrow().clone());
    let unwell = |reason| (StatusCode::SERVICE_UNAVAILABLE, reason);
    match role {
        _ if nats.connection_state() != Connection::Connected => unwell("not connected to NATS\n"),
        Role::Leading { is_ready: true, .. } => (StatusCode::OK, "ready\n"),
        Role::StandingBy if leader::answers(nats).await => (StatusCode::OK, "standing by\n"),
        Role::StandingBy => unwell("about to take over\n"),
        Role::Starting | Role::Leading { .. } => unwell("replaying the log\n"),
    }
}

async fn scrape(State(process): State<Arc<Process>>) -> impl IntoResponse {
    let (metrics, role) = (&process.metrics, process.role.borrow().clone());
    metrics
        .leading
        .set(u8::from(matches!(role, Role::Leading { .. })));
    if let Role::Leading {
        log,
        driver,
        smoothing,
        ..
    } = role
    {
        refresh(metrics, &log, &driver).await;
        metrics.load.show(&smoothing.load());
    }
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4")],
        metrics.exporter.render(),
    )
}

async fn refresh(metrics: &Arc<Metrics>, log: &Log, driver: &driver::Handle) {
    let gauges = Arc::clone(metrics);
    let sizes = driver.glance(move |catalog| {
        for (tier, gauge) in &gauges.subscriptions {
            gauge.set(catalog.engine.count(*tier) as f64);
        }
        gauges.paused.set(catalog.paused.len() as f64);
        gauges.waiting.set(catalog.engine.waiting() as f64);
        gauges.state_bytes.set(catalog.engine.state_bytes() as f64);
    });
    let (_, spending, head) = tokio::join!(
        timeout(PATIENCE, sizes),
        timeout(PATIENCE, driver.spending()),
        timeout(PATIENCE, log.head())
    );
    if let Ok(Ok(spending)) = spending {
        metrics.work.set(spending.work as f64);
        metrics.costliest.set(spending.costliest as f64);
        metrics.over_quota.set(spending.over_quota as f64);
    }
    if let Ok(Ok(head)) = head {
        metrics
            .lag
            .set(head.saturating_sub(driver.position()) as f64);
    }
}
