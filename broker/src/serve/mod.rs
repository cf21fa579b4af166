//! The running broker: leads its share of the shards, and stands by for the rest.
//!
//! ```text
//! publishers ─► intake ─► log ─► feed ─► driver ─► delivery ─► topics.<owner>.<name>
//!                          ▲└─► archive    │ └───► checkpoints
//! clients ────► api ───────┘◄── answers ───┘
//! ```
//!
//! Invariant: all that the driver knows and sends follows from the log. A start is therefore a
//! replay from a checkpoint, and a kill loses nothing that a stop would have saved.

mod analyses;
mod annotators;
mod api;
mod archive;
mod audit;
mod checkpoint;
mod cluster;
mod collab;
mod console;
mod delivery;
mod driver;
mod http;
mod intake;
mod jetstream;
mod log;
mod logins;
mod metrics;
mod past;
mod reserve;
mod rights;
mod settings;
mod smoothing;
mod stored;
mod supervisor;
mod term;
mod ticker;
mod upkeep;
mod warden;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use harken_sdk::{Client, Connector};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use self::cluster::{Balancer, Cluster, Shard};
use self::console::Console;
use self::jetstream::{RETRY, Silence, is_clustered};
use self::logins::Logins;
pub(crate) use self::settings::Settings;
use self::supervisor::{Supervisor, from_here};
use self::warden::Doors;
use crate::sync::lock;

/// A server that has been silent for three of these is given up, well before a lease runs out.
const PING_EVERY: Duration = Duration::from_secs(1);

/// Where a broker runs.
pub(crate) struct Config {
    pub(crate) nats: Nats,
    /// Where the console, `/metrics` and `/healthz` are served.
    pub(crate) http: String,
    /// Further names by which browsers may reach the console.
    pub(crate) http_hosts: Vec<String>,
    /// The most entries of state that one subscription may hold.
    pub(crate) state_cap: usize,
    pub(crate) settings: Settings,
}

/// The broker's NATS server.
pub(crate) enum Nats {
    /// One that it starts and supervises. Port 0 in `listen` picks a free one.
    Own { listen: String, dir: PathBuf },
    /// The user's.
    Existing(Box<Connector>),
}

/// Tasks that run until they are stopped, so that the end of any is the end of all.
type Tasks = JoinSet<Result<()>>;

async fn first_to_end(tasks: &mut Tasks) -> anyhow::Error {
    match tasks.join_next().await {
        Some(Ok(Ok(()))) => anyhow!("a part of the broker ended early"),
        Some(Ok(Err(error))) => error,
        Some(Err(panic)) => anyhow!(panic),
        None => std::future::pending().await,
    }
}

/// Tries until it works, and warns of the first failure.
async fn persist<T, F: Future<Output = Result<T>>>(what: &str, attempt: impl Fn() -> F) -> T {
    let mut has_warned = false;
    loop {
        match attempt().await {
            Ok(done) => return done,
            Err(error) if !std::mem::replace(&mut has_warned, true) => {
                tracing::warn!("cannot {what}: {error:#}; trying on")
            }
            Err(_) => {}
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// What outlasts a term.
struct Process {
    nats: Connections,
    connector: Connector,
    cluster: Arc<Cluster>,
    settings: Settings,
    state_cap: usize,
    /// Those of the broker's own server, if it has one.
    logins: Option<Arc<Logins>>,
    doors: Doors,
}

/// A broker on the current Tokio runtime. Dropping it stops it without waiting for results.
pub(crate) struct Broker {
    http: SocketAddr,
    terms: Tasks,
    stop: oneshot::Sender<()>,
    site: Tasks,
    supervisor: Option<Supervisor>,
}

impl Broker {
    /// Returns once every shard has a leader that is ready, here or in another broker.
    pub(crate) async fn start(config: Config) -> Result<Self> {
        // A standby must not learn of a bad setting only when it is needed.
        config.settings.archive.open()?;
        let address = &config.http;
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("cannot serve HTTP on {address} (`--http` sets another address)")
        })?;
        let (supervisor, connector) = match config.nats {
            Nats::Own { listen, dir } => {
                let supervisor = Supervisor::start(&listen, &dir).await?;
                let connector = supervisor.logins.log_in(Client::builder(supervisor.url()));
                (Some(supervisor), connector)
            }
            Nats::Existing(connector) => (None, *connector),
        };
        let (nats, connector) = Connections::open(connector, &config.settings).await?;
        let doors = Doors {
            nats: supervisor.as_ref().map(|it| it.address),
            http: listener.local_addr()?,
        };
        let process = Arc::new(Process {
            cluster: Cluster::new(&nats.control, config.settings.cluster.shards).into(),
            nats,
            connector,
            settings: config.settings,
            state_cap: config.state_cap,
            logins: supervisor.as_ref().map(|it| Arc::clone(&it.logins)),
            doors,
        });
        let cluster = Arc::clone(&process.cluster);
        let (stop, stopped) = oneshot::channel();
        let mut broker = Self {
            http: doors.http,
            terms: Tasks::new(),
            stop,
            site: Tasks::new(),
            supervisor,
        };
        broker.site.spawn(cluster.exporter.keep_folded());
        (broker.site).spawn(api::stand_by(process.nats.control.clone()));
        let port = doors.http.port();
        let console = Console::new(&process.connector, address, &config.http_hosts, port)?;
        broker.site.spawn(Arc::clone(&console).reap());
        let routes = console.routes();
        (broker.site).spawn(http::serve(Arc::clone(&process), routes, listener));
        broker.terms.spawn(Balancer::new(process).run(stopped));
        tokio::select! {
            biased;
            error = broker.failure() => Err(error),
            () = cluster.settled() => Ok(broker),
        }
    }

    /// Where clients reach the broker's own server, if it has one.
    pub(crate) fn own_url(&self) -> Option<String> {
        self.supervisor.as_ref().map(Supervisor::url)
    }

    /// Where a browser on this machine finds the console.
    pub(crate) fn console_url(&self) -> String {
        format!("http://{}/", from_here(self.http))
    }

    /// Waits until the broker cannot go on, and says why.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        tokio::select! {
            error = first_to_end(&mut self.terms) => error,
            error = first_to_end(&mut self.site) => error,
        }
    }

    /// Stops reading the log, stores what the engine has in hand, and ends the own server.
    pub(crate) async fn stop(mut self) {
        drop(self.stop);
        self.terms.join_next().await;
        if let Some(supervisor) = self.supervisor {
            let _ = tokio::task::spawn_blocking(|| drop(supervisor)).await;
        }
    }
}

/// Four connections, so that no backlog, of input, results or the archive, delays anything else.
#[derive(Clone)]
struct Connections {
    control: async_nats::Client,
    /// Carries publishers' messages, some of which break it; see `jetstream::Reader`.
    reading: async_nats::Client,
    writing: async_nats::Client,
    archiving: async_nats::Client,
    /// How many copies NATS is to keep of each stream.
    replicas: u8,
}

impl Connections {
    /// Also gives the connector for further ones.
    async fn open(mut connector: Connector, settings: &Settings) -> Result<(Self, Connector)> {
        let mut control = connector.connect_nats().await?;
        // With one server there is none to turn to, and a busy one is best waited for.
        if is_clustered(&control) {
            connector = connector.ping_every(PING_EVERY);
            control = connector.connect_nats().await?;
        }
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
        let replicas = settings.cluster.replicas;
        ensure!(
            replicas == 1 || is_clustered(&control),
            "`--replicas {replicas}` needs a NATS cluster, and this server is alone; \
             `--nats` names a cluster's servers"
        );
        if is_clustered(&control) && settings.archive.is_default() {
            tracing::warn!(
                "the archive is in this broker's own folder, and would be split if another took \
                 over; give all brokers one `--archive`"
            );
        }
        let connect = || connector.connect_nats();
        let (reading, writing, archiving) = tokio::try_join!(connect(), connect(), connect())?;
        let connections = Self {
            control,
            reading,
            writing,
            archiving,
            replicas,
        };
        Ok((connections, connector))
    }
}

impl Process {
    /// One task serves each connection, so a further shard reads and writes over its own.
    async fn connections(&self, shard: Shard) -> Result<Connections> {
        let mut nats = self.nats.clone();
        if !shard.is_first() {
            let connect = || self.connector.connect_nats();
            (nats.reading, nats.writing) =
                tokio::try_join!(connect(), connect()).context(Silence("NATS is away"))?;
        }
        Ok(nats)
    }
}
