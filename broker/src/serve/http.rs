//! The HTTP port: `/metrics` and `/healthz`, beside the console.
//!
//! Invariant: both answer quickly, even while the engine is busy or NATS is away.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State as Connection;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::serve::ListenerExt;
use futures_util::future::join_all;
use harken_sdk::Load;
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::cluster::{Health, Role, Seat};
use super::log::Log;
use super::metrics::Metrics;
use super::{Process, driver};

/// How long a scrape waits for fresh gauges before it gives the last ones.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) async fn serve(
    process: Arc<Process>,
    console: Router,
    listener: TcpListener,
) -> anyhow::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(scrape));
    let routes = routes.with_state(process).merge(console);
    let service = routes.into_make_service_with_connect_info::<SocketAddr>();
    // Results and progress go out in small pieces.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, service).await?)
}

async fn health(State(process): State<Arc<Process>>) -> (StatusCode, &'static str) {
    let unwell = |reason| (StatusCode::SERVICE_UNAVAILABLE, reason);
    if process.nats.control.connection_state() != Connection::Connected {
        return unwell("not connected to NATS\n");
    }
    match process.cluster.health() {
        Health::Leading => (StatusCode::OK, "ready\n"),
        Health::StandingBy => (StatusCode::OK, "standing by\n"),
        Health::Vacancy => unwell("a shard has no leader\n"),
        Health::Replaying => unwell("replaying the log\n"),
    }
}

async fn scrape(State(process): State<Arc<Process>>) -> impl IntoResponse {
    join_all(process.cluster.seats().iter().map(|seat| measure(seat))).await;
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4")],
        process.cluster.exporter.render(),
    )
}

async fn measure(seat: &Seat) {
    let metrics = &seat.metrics;
    let Role::Leading {
        log,
        driver,
        smoothing,
        ..
    } = seat.role()
    else {
        // The shard's leader speaks for it, so that a sum over brokers counts it once.
        metrics.clear_gauges();
        let mut none = Load::default();
        none.catch_up_ms = Some(0);
        return metrics.load.show(&none);
    };
    metrics.leading.set(1);
    refresh(metrics, &log, &driver).await;
    metrics.load.show(&smoothing.load());
}

async fn refresh(metrics: &Arc<Metrics>, log: &Log, driver: &driver::Handle) {
    let gauges = Arc::clone(metrics);
    let sizes = driver.glance(move |catalog| {
        for (tier, gauge) in &gauges.subscriptions {
            gauge.set(catalog.engine.count(*tier) as f64);
        }
        gauges.running.set(catalog.engine.running() as f64);
        gauges.paused.set(catalog.paused_here().count() as f64);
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
