//! The running broker: starts its parts, joins them up, and stops them in order.
//!
//! ```text
//! publishers ─► intake ─► log ─► feed ─► driver ─► delivery ─► topics.<owner>.<name>
//!                          ▲               │
//! clients ────► api ───────┘◄── answers ───┘
//! ```
//!
//! Invariant: all that the driver knows and sends follows from the log. A start is therefore a
//! replay, and there is nothing to save at a stop.

mod api;
mod delivery;
mod driver;
mod http;
mod intake;
mod jetstream;
mod log;
mod metrics;
mod supervisor;
mod ticker;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use harken_sdk::{Client, Connector};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use self::api::Api;
use self::delivery::Stores;
use self::driver::Driver;
use self::intake::Intake;
use self::log::{Log, Record};
use self::metrics::Metrics;
use self::supervisor::Supervisor;
use self::ticker::Ticker;

/// How long a stop waits for results to be stored. The next start sends what is left.
const DRAIN: Duration = Duration::from_secs(5);

/// Where a broker runs.
pub(crate) struct Config {
    pub(crate) nats: Nats,
    /// Where `/metrics` and `/healthz` are served, if anywhere.
    pub(crate) http: Option<String>,
    /// The most entries of state that one subscription may hold.
    pub(crate) state_cap: usize,
}

/// The broker's NATS server.
pub(crate) enum Nats {
    /// One that it starts and supervises. Port 0 in `listen` picks a free one.
    Own { listen: String, dir: PathBuf },
    /// The user's, at this URL.
    Existing(String),
}

/// Tasks that run until they are stopped, so that the end of any is the end of the broker.
type Tasks = JoinSet<Result<()>>;

/// A broker on the current Tokio runtime. Dropping it stops it without waiting for results.
pub(crate) struct Broker {
    url: String,
    http: Option<SocketAddr>,
    driver: driver::Handle,
    /// Those that bring work to the driver.
    upstream: Tasks,
    /// The driver, and those that take work from it.
    downstream: Tasks,
    supervisor: Option<Supervisor>,
}

impl Broker {
    /// Returns once the log is replayed and the API answers.
    pub(crate) async fn start(config: Config) -> Result<Self> {
        let listener = match &config.http {
            Some(address) => Some(TcpListener::bind(address).await.with_context(|| {
                format!("cannot serve HTTP on {address} (`--http` sets another address)")
            })?),
            None => None,
        };
        let (supervisor, url, connector) = match config.nats {
            Nats::Own { listen, dir } => {
                let supervisor = Supervisor::start(&listen, &dir).await?;
                let url = supervisor.url();
                (Some(supervisor), url.clone(), Client::builder(url))
            }
            Nats::Existing(url) => (None, url.clone(), Client::builder(url).with_env()),
        };
        let nats = Connections::open(&connector).await?;
        let log = Log::open(&nats).await?;
        let stores = Stores::open(&nats).await?;
        let metrics = Arc::new(Metrics::new());

        let (mut upstream, mut downstream) = (Tasks::new(), Tasks::new());
        let (outbox, stored) = stores
            .start(log.head().await?, &metrics, &mut downstream)
            .await?;
        let deadlines = outbox.deadlines();
        let driver = Driver::spawn(outbox, Arc::clone(&metrics), &mut downstream)?;
        upstream.spawn(log.clone().feed(driver.clone()));
        upstream.spawn(Arc::clone(&metrics).keep_folded());

        let http = listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let site = Arc::new(http::Site::new(
            &nats,
            log.clone(),
            driver.clone(),
            Arc::clone(&metrics),
        ));
        if let Some(listener) = listener {
            upstream.spawn(Arc::clone(&site).serve(listener));
        }

        let own_server = supervisor.is_some();
        let mut broker = Self {
            url,
            http,
            driver: driver.clone(),
            upstream,
            downstream,
            supervisor,
        };
        let start = Record::Start {
            stored,
            state_cap: config.state_cap,
        };
        tokio::select! {
            biased;
            error = broker.failure() => return Err(error),
            replayed = log.submit(&start) => replayed.context("cannot write to the log")?,
        };
        let intake = Arc::new(Intake::new(&nats, log.clone(), driver.clone()));
        intake
            .reconcile()
            .await
            .context("cannot open the sources")?;
        broker.upstream.spawn(Arc::clone(&intake).keep_reconciled());
        let ticker = Ticker {
            nats: nats.control.clone(),
            log: log.clone(),
            driver: driver.clone(),
        };
        broker.upstream.spawn(ticker.run(deadlines));
        let api = Api {
            nats: nats.control,
            instance: nuid::next().to_string(),
            own_server,
            log,
            driver,
            intake,
            stores,
            metrics,
        };
        api.start(&mut broker.upstream).await?;
        site.set_ready();
        Ok(broker)
    }

    /// The URL that clients connect to. For the user's server it is as given, with any password.
    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    pub(crate) fn http(&self) -> Option<SocketAddr> {
        self.http
    }

    /// Waits until the broker cannot go on, and says why.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        let ended = tokio::select! {
            biased;
            Some(ended) = self.downstream.join_next() => ended,
            Some(ended) = self.upstream.join_next() => ended,
        };
        match ended {
            Ok(Ok(())) => anyhow!("a part of the broker ended early"),
            Ok(Err(error)) => error,
            Err(panic) => anyhow!(panic),
        }
    }

    /// Stops reading the log, delivers what the engine has in hand, and ends the own server.
    pub(crate) async fn stop(mut self) {
        self.upstream.shutdown().await;
        let drained = async {
            self.driver.stop().await;
            while self.downstream.join_next().await.is_some() {}
        };
        if tokio::time::timeout(DRAIN, drained).await.is_err() {
            tracing::warn!("stopping with work in hand; the next start takes it up");
        }
        self.downstream.shutdown().await;
        if let Some(supervisor) = self.supervisor {
            let _ = tokio::task::spawn_blocking(|| drop(supervisor)).await;
        }
    }
}

/// Three connections, so that neither a backlog of input nor one of results delays the API.
struct Connections {
    control: async_nats::Client,
    /// Carries publishers' messages, some of which break it; see `jetstream::Reader`.
    reading: async_nats::Client,
    writing: async_nats::Client,
}

impl Connections {
    async fn open(connector: &Connector) -> Result<Self> {
        let control = connector.connect_nats().await?;
        let server = control.server_info();
        ensure!(
            control.is_server_compatible(2, 9, 10),
            "the NATS server is version {}, and harken needs 2.9.10 or later",
            server.version
        );
        ensure!(
            server.jetstream,
            "the NATS server has JetStream turned off; start it with `-js`"
        );
        let (reading, writing) =
            tokio::try_join!(connector.connect_nats(), connector.connect_nats())?;
        Ok(Self {
            control,
            reading,
            writing,
        })
    }
}
