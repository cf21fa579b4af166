//! `harken gateway`: runs a gateway, makes its key, checks its file, and asks it questions.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use harken_lang::{Duration, Name};
use harken_sdk::{Client, Refusal};
use serde_json::Value;

use super::Connection;
use super::moment::Period;
use crate::cli::exit::bad_call;
use crate::cli::io::listing::{json_lines, print_line};
use crate::cli::serve::logging::Logging;
use crate::cli::signals::Signals;
use crate::gateway::{self, Asked, File, Gateway};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken gateway key
  harken gateway check gateway.toml
  harken gateway run gateway.toml
  harken gateway ask sales --since 2026-01-01 --until 2026-02-01
  harken gateway ask suspects --keys accounts.txt")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print this organisation's public key, making the pair if there is none
    Key(Folder),
    /// Report the errors of a gateway's file, or say in words what it lets out and in
    Check {
        /// The peers, exports, imports and questions, in TOML
        file: PathBuf,
        /// Print the policy's statements that the gateway needs, if it logs in as this user
        #[arg(long, value_name = "USER")]
        rights: Option<Name>,
    },
    /// Run the gateway beside a broker
    Run {
        /// The peers, exports, imports and questions, in TOML
        file: PathBuf,
        #[command(flatten)]
        folder: Folder,
        #[command(flatten)]
        logging: Logging,
    },
    /// Ask for a joint total, or which keys a peer has seen, and print the answer
    Ask(Ask),
}

#[derive(clap::Args)]
struct Folder {
    /// Where the gateway keeps its key, budgets, limits and unsent releases
    #[arg(long, value_name = "DIR", default_value = "harken-gateway")]
    dir: PathBuf,
}

#[derive(clap::Args)]
struct Ask {
    /// A question of yours in the gateway's file
    name: Name,
    /// For a watchlist, the keys to look for
    key: Vec<String>,
    /// A file of further keys, one a line; `-` is standard input
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
    #[command(flatten)]
    period: Period,
    /// How long to wait. A later answer still appears on the topic
    #[arg(long, value_name = "DURATION", default_value = "3m")]
    wait: Duration,
}

pub(crate) async fn run(
    Args {
        command,
        connection,
    }: Args,
) -> Result<()> {
    let read = |path| File::read(path).map_err(|error| bad_call(format!("{error:#}")));
    match &command {
        Command::Key(folder) => print_line(gateway::make_key(&folder.dir)?.public()),
        Command::Check { file, rights: None } => print_line(read(file)?.to_string().trim_end()),
        Command::Check {
            file,
            rights: Some(login),
        } => print_line(read(file)?.rights(login.as_str())),
        Command::Run {
            file,
            folder,
            logging,
        } => {
            let file = read(file)?;
            logging.start();
            let outcome = serve(&file, &folder.dir, &connection).await;
            outcome.map_err(|error| logging.last_words(error))
        }
        Command::Ask(question) => ask(question, &connection).await,
    }
}

async fn serve(file: &File, dir: &Path, connection: &Connection) -> Result<()> {
    let mut signals = Signals::catch()?;
    let work = async {
        let mut gateway = Gateway::start(file, dir, connection.connector()).await?;
        tracing::info!("ready");
        Err(gateway.failure().await)
    };
    tokio::select! {
        outcome = work => outcome,
        () = signals.next() => Ok(()),
    }
}

async fn ask(ask: &Ask, connection: &Connection) -> Result<()> {
    let mut keys = ask.key.clone();
    if let Some(path) = &ask.keys {
        let path = if path == Path::new("-") {
            Path::new("/dev/stdin")
        } else {
            path
        };
        keys.extend(gateway::read_list(path)?);
    }
    let (id, name) = (nuid::next().to_string(), ask.name.as_str());
    let asked = Asked {
        id: Some(id.clone()),
        keys: keys.into_iter().map(Value::from).collect(),
        since: ask.period.since.map(|time| time.to_string()),
        until: ask.period.until.map(|time| time.to_string()),
    };
    let client = connection.connect().await?;
    require_question(&client, name).await?;
    let mut answers = client.tail(name).start::<Value>().await?;
    client.ask_gateway(name, &asked).await?;
    let ours = async {
        loop {
            let answer = answers
                .next()
                .await
                .context("the connection is closed")??
                .data;
            if answer["id"] == *id {
                return anyhow::Ok(answer);
            }
        }
    };
    let Ok(answer) = tokio::time::timeout(ask.wait.to_std(), ours).await else {
        let (wait, topic) = (ask.wait, answers.topic());
        bail!("no answer within {wait}; is the gateway running? It will answer {id} on {topic}");
    };
    let answer = answer?;
    match answer["error"].as_str() {
        Some(error) => bail!("{error}"),
        None => json_lines([answer]),
    }
}

/// Without this, a misspelt name would wait for nothing.
async fn require_question(client: &Client, name: &str) -> Result<()> {
    let owner = client.owner();
    match client.subscription(name).await {
        Ok(topic) if topic.query == gateway::answers_query(owner, name) => Ok(()),
        Err(error) if error.code() != Some(Refusal::NOT_FOUND) => Err(error.into()),
        _ => Err(bad_call(format!(
            "no gateway has declared a question `{name}` for {owner}"
        ))),
    }
}
