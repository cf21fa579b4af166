//! The commands that talk to a running broker, through the SDK, and how they connect.

pub(super) mod annotator;
pub(super) mod archive;
pub(super) mod audit;
pub(super) mod collab;
pub(super) mod gateway;
pub(super) mod inbox;
pub(super) mod model;
mod moment;
pub(super) mod policy;
pub(super) mod profile;
pub(super) mod project;
pub(super) mod publish;
pub(super) mod query;
pub(super) mod quota;
pub(super) mod recommend;
pub(super) mod rejects;
pub(super) mod source;
pub(super) mod status;
pub(super) mod sub;
pub(super) mod table;
pub(super) mod tail;
mod top;
pub(super) mod trace;
mod updates;
pub(super) mod user;

use std::path::PathBuf;

use harken_lang::Name;
use harken_sdk::{Client, Connector, Diagnostic, Error, Refusal};

use super::exit::{Exit, bad_call, note};
use super::io::grid::harmless_lines;

/// The flags and variables are those of the `nats` tool.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct Connection {
    /// The NATS server, or several with commas between
    #[arg(
        long,
        visible_alias = "server",
        short = 's',
        global = true,
        value_name = "URL"
    )]
    #[arg(env = "NATS_URL", hide_env_values = true, default_value = harken_sdk::DEFAULT_URL)]
    nats: String,
    /// Whose subscriptions and tables to work with [default: the NATS user, else default]
    #[arg(long, global = true, value_name = "NAME")]
    owner: Option<Name>,
    #[command(flatten)]
    credentials: Credentials,
}

#[derive(clap::Args)]
pub(super) struct Credentials {
    /// The NATS user or, without a password, a token [env: NATS_USER]
    #[arg(long, global = true)]
    user: Option<String>,
    /// The user's password [env: NATS_PASSWORD]
    #[arg(long, global = true)]
    password: Option<String>,
    /// A credentials file [env: NATS_CREDS]
    #[arg(long, global = true, value_name = "FILE")]
    creds: Option<PathBuf>,
    /// A file with an NKey seed [env: NATS_NKEY]
    #[arg(long, global = true, value_name = "FILE")]
    nkey: Option<PathBuf>,
    /// The client's TLS certificate [env: NATS_CERT]
    #[arg(long, global = true, value_name = "FILE", requires = "tlskey")]
    tlscert: Option<PathBuf>,
    /// The certificate's private key [env: NATS_KEY]
    #[arg(long, global = true, value_name = "FILE", requires = "tlscert")]
    tlskey: Option<PathBuf>,
    /// The authority that signed the server's certificate [env: NATS_CA]
    #[arg(long, global = true, value_name = "FILE")]
    tlsca: Option<PathBuf>,
}

impl Connection {
    fn connector(&self) -> Connector {
        let mut connector = Client::builder(&self.nats);
        if let Some(owner) = &self.owner {
            connector = connector.owner(owner.as_str());
        }
        self.credentials.add_to(connector)
    }

    async fn connect(&self) -> harken_sdk::Result<Client> {
        self.connector().connect().await
    }
}

impl Credentials {
    pub(super) fn add_to(&self, mut connector: Connector) -> Connector {
        if let Some(user) = &self.user {
            connector = connector.user(user);
        }
        if let Some(password) = &self.password {
            connector = connector.password(password);
        }
        if let Some(path) = &self.creds {
            connector = connector.credentials_file(path);
        }
        if let Some(path) = &self.nkey {
            connector = connector.nkey_file(path);
        }
        if let (Some(certificate), Some(key)) = (&self.tlscert, &self.tlskey) {
            connector = connector.tls_certificate(certificate, key);
        }
        if let Some(path) = &self.tlsca {
            connector = connector.tls_authority(path);
        }
        connector.with_env()
    }
}

/// Runs a command on this thread, where it may block on files while the connection has its own.
pub(super) fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(command);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome.map_err(blame_the_call)
}

/// Gives status 2 to the failures that the caller must mend.
fn blame_the_call(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<Error>() {
        Some(refused) if !refused.diagnostics().is_empty() => {
            show(refused.diagnostics());
            Exit::BadQuery.into()
        }
        Some(Error::Invalid(_)) => bad_call(error),
        Some(refused) if refused.code() == Some(Refusal::BAD_REQUEST) => bad_call(error),
        _ => error,
    }
}

fn show(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        note(harmless_lines(diagnostic.rendered.trim_end()));
    }
}
