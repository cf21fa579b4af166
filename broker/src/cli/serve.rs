//! `harken serve`: runs a broker until a signal ends it.

use std::path::PathBuf;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::io::cap::StateCap;
use crate::serve::{Broker, Config, Nats};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Use this NATS server, which needs JetStream, instead of starting one.
    ///
    /// Credentials and TLS come from the URL, or from NATS_USER, NATS_PASSWORD, NATS_CREDS,
    /// NATS_NKEY, NATS_CERT, NATS_KEY and NATS_CA.
    #[arg(long, value_name = "URL")]
    nats: Option<String>,

    /// Where the broker's own NATS server listens.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4222")]
    listen: String,

    /// Where the broker's own NATS server stores everything.
    #[arg(long, value_name = "DIR", default_value = "harken-data")]
    dir: PathBuf,

    /// Where /metrics and /healthz are served.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8722")]
    http: String,

    #[command(flatten)]
    state_cap: StateCap,
}

pub(crate) fn run(args: Args) -> Result<()> {
    log_to_stderr();
    let nats = match args.nats {
        Some(url) => Nats::Existing(url),
        None => Nats::Own {
            listen: args.listen,
            dir: args.dir,
        },
    };
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(serve(Config {
        nats,
        http: Some(args.http),
        state_cap: args.state_cap.entries(),
    }));
    runtime.shutdown_background();
    outcome
}

async fn serve(config: Config) -> Result<()> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let mut signalled = async || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let is_own = matches!(config.nats, Nats::Own { .. });
    let mut broker = tokio::select! {
        broker = Broker::start(config) => broker?,
        () = signalled() => return Ok(()),
    };
    // The user's URL may hold a password.
    let nats = if is_own {
        broker.url()
    } else {
        "your NATS server"
    };
    let http = broker
        .http()
        .map(|address| format!(", with metrics at http://{address}/metrics"));
    tracing::info!("ready on {nats}{}", http.unwrap_or_default());
    let outcome = tokio::select! {
        error = broker.failure() => Err(error),
        () = signalled() => Ok(()),
    };
    tracing::info!("stopping");
    broker.stop().await;
    outcome
}

/// Only our own events: the NATS client reports each failed attempt, and we report what matters.
fn log_to_stderr() {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;

    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let ours = Targets::new().with_target("harken", LevelFilter::INFO);
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(ours)
        .try_init();
}
