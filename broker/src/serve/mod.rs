//! The running broker: stands by while another leads, and otherwise leads.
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
mod checkpoint;
mod delivery;
mod driver;
mod http;
mod intake;
mod jetstream;
mod leader;
mod log;
mod metrics;
mod past;
mod reserve;
mod settings;
mod smoothing;
mod stored;
mod supervisor;
mod term;
mod ticker;
mod upkeep;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use harken_sdk::{Client, Connector};
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use self::jetstream::{Link, RETRY, is_passing};
use self::metrics::Metrics;
pub(crate) use self::settings::Settings;
use self::supervisor::Supervisor;
use self::term::{Interrupted, Term};

/// Where a broker runs.
pub(crate) struct Config {
    pub(crate) nats: Nats,
    /// Where `/metrics` and `/healthz` are served, if anywhere.
    pub(crate) http: Option<String>,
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

/// Locks a mutex, whether or not a holder has panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a broker is doing.
#[derive(Clone)]
enum Role {
    Starting,
    StandingBy,
    /// Replaying the log, or at its head with the API answering.
    Leading {
        log: Box<log::Log>,
        driver: driver::Handle,
        smoothing: smoothing::Smoothing,
        is_ready: bool,
    },
}

/// What outlasts a term.
struct Process {
    nats: Connections,
    metrics: Arc<Metrics>,
    role: watch::Sender<Role>,
    settings: Settings,
    state_cap: usize,
    own_server: bool,
}

/// A broker on the current Tokio runtime. Dropping it stops it without waiting for results.
pub(crate) struct Broker {
    http: Option<SocketAddr>,
    terms: Tasks,
    stop: oneshot::Sender<()>,
    site: Tasks,
    supervisor: Option<Supervisor>,
}

impl Broker {
    /// Returns once the API answers, or once another broker is found to lead.
    pub(crate) async fn start(config: Config) -> Result<Self> {
        // A standby must not learn of a bad setting only when it is needed.
        config.settings.archive.open()?;
        let listener = match &config.http {
            Some(address) => Some(TcpListener::bind(address).await.with_context(|| {
                format!("cannot serve HTTP on {address} (`--http` sets another address)")
            })?),
            None => None,
        };
        let (supervisor, connector) = match config.nats {
            Nats::Own { listen, dir } => {
                let supervisor = Supervisor::start(&listen, &dir).await?;
                let connector = Client::builder(supervisor.url());
                (Some(supervisor), connector)
            }
            Nats::Existing(connector) => (None, *connector),
        };
        let process = Arc::new(Process {
            nats: Connections::open(&connector).await?,
            metrics: Arc::new(Metrics::new()),
            role: watch::Sender::new(Role::Starting),
            settings: config.settings,
            state_cap: config.state_cap,
            own_server: supervisor.is_some(),
        });
        let mut role = process.role.subscribe();
        let (stop, stopped) = oneshot::channel();
        let mut broker = Self {
            http: listener.as_ref().map(TcpListener::local_addr).transpose()?,
            terms: Tasks::new(),
            stop,
            site: Tasks::new(),
            supervisor,
        };
        let metrics = Arc::clone(&process.metrics);
        broker.site.spawn(metrics.keep_folded());
        if let Some(listener) = listener {
            broker
                .site
                .spawn(http::serve(Arc::clone(&process), listener));
        }
        broker.terms.spawn(process.lead_when_needed(stopped));
        let is_settled = |role: &Role| {
            matches!(
                role,
                Role::StandingBy | Role::Leading { is_ready: true, .. }
            )
        };
        tokio::select! {
            biased;
            error = broker.failure() => Err(error),
            Ok(_) = role.wait_for(is_settled) => Ok(broker),
        }
    }

    /// Where clients reach the broker's own server, if it has one.
    pub(crate) fn own_url(&self) -> Option<String> {
        self.supervisor.as_ref().map(Supervisor::url)
    }

    pub(crate) fn http(&self) -> Option<SocketAddr> {
        self.http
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

impl Process {
    /// Runs one term after another, with a wait before each for as long as another broker leads.
    async fn lead_when_needed(self: Arc<Self>, mut stop: oneshot::Receiver<()>) -> Result<()> {
        loop {
            let stand_by = || {
                tracing::info!("another broker leads; standing by");
                self.role.send_replace(Role::StandingBy);
            };
            let patience = self.settings.takeover_after.to_std();
            tokio::select! {
                () = leader::await_vacancy(&self.nats.control, patience, stand_by) => {}
                _ = &mut stop => return Ok(()),
            }
            self.role.send_replace(Role::Starting);
            let link = Link::new(&self.nats.control);
            let mut term = Term::default();
            let error = tokio::select! {
                error = term.run(&self) => error,
                _ = &mut stop => {
                    term.finish().await;
                    return Ok(());
                }
            };
            let role = self.role.send_replace(Role::Starting);
            let was_ready = matches!(role, Role::Leading { is_ready: true, .. });
            let was_cut_off = !was_ready && link.is_broken();
            term.abandon().await;
            self.metrics.clear_troubles();
            if !(error.is::<Interrupted>() || is_passing(&error) || was_cut_off) {
                return Err(error);
            }
            tracing::warn!("{error:#}; starting over");
            tokio::time::sleep(RETRY).await;
        }
    }
}

/// Four connections, so that no backlog, of input, results or the archive, delays anything else.
struct Connections {
    control: async_nats::Client,
    /// Carries publishers' messages, some of which break it; see `jetstream::Reader`.
    reading: async_nats::Client,
    writing: async_nats::Client,
    archiving: async_nats::Client,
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
        let connect = || connector.connect_nats();
        let (reading, writing, archiving) = tokio::try_join!(connect(), connect(), connect())?;
        Ok(Self {
            control,
            reading,
            writing,
            archiving,
        })
    }
}
