//! `harken annotator serve`: offers a program as an annotator, as a NATS service.
//!
//! Invariant: every request is answered, and until it is, its sender hears every second that the
//! work goes on. Requests wait in bounded numbers.

mod program;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::anyhow;
use async_nats::HeaderMap;
use async_nats::service::error::Error as Failure;
use async_nats::service::{Request, ServiceExt};
use bytes::Bytes;
use futures_util::StreamExt;
use harken_lang::{Duration, Name};
use harken_sdk::wire::annotator::{self, BUSY, HEARTBEAT, QUEUED, TIMEOUT, WORKING};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use self::program::Program;
use super::Connection;
use crate::cli::exit::{bad_call, note};
use crate::cli::io::grid::harmless;
use crate::cli::signals::Signals;

/// Beside those that are being worked on.
const MOST_WAITING: usize = 64;
const FAILED: usize = 500;
const HEADER_BYTES: usize = 256;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken annotator serve pdf -- pdftotext - -
  harken annotator serve ocr --timeout 2m -- tesseract {} -
  harken source add scans --annotator ocr")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a program for each document that a source sends, until a signal ends this
    Serve(Serve),
}

#[derive(clap::Args)]
struct Serve {
    /// What sources call it. Several of one name share the work
    name: Name,
    /// How long the program may take over one document
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    timeout: Duration,
    /// How many documents to work on at once [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The program and its arguments. The document is on standard input, and an argument `{}` or
    /// `{}.EXTENSION` stands for a file that holds it. JSON objects on standard output become the
    /// events, and any other text becomes `body`
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

struct Worker {
    nats: async_nats::Client,
    program: Program,
    turns: Semaphore,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let Command::Serve(serve) = args.command;
    let program = Program::new(serve.command, serve.timeout).map_err(bad_call)?;
    let jobs = serve
        .jobs
        .or(std::thread::available_parallelism().ok())
        .map_or(1, NonZeroUsize::get)
        .min(4096);
    let mut signals = Signals::catch()?;

    let nats = args.connection.connector().connect_nats().await?;
    let builder = nats
        .service_builder()
        .description(format!("harken: the annotator {}", serve.name));
    let service = builder
        .start("harken-annotator", env!("CARGO_PKG_VERSION"))
        .await
        .map_err(|error| anyhow!(error))?;
    let endpoint = service
        .endpoint_builder()
        .name("annotate")
        .add(annotator::subject(serve.name.as_str()));
    let mut requests = endpoint.await.map_err(|error| anyhow!(error))?;
    nats.flush().await?;
    note(format_args!("serving the annotator {}", serve.name));

    let worker = Arc::new(Worker {
        nats,
        program,
        turns: Semaphore::new(jobs),
    });
    let mut running = JoinSet::new();
    loop {
        let request = tokio::select! {
            () = signals.next() => break,
            request = requests.next() => request.ok_or_else(|| anyhow!("the connection to NATS is closed"))?,
        };
        while running.try_join_next().is_some() {}
        if request.message.reply.is_none() {
            continue;
        }
        if running.len() >= jobs + MOST_WAITING {
            let _ = request
                .respond(Err(failure(BUSY, "too many documents are waiting")))
                .await;
        } else {
            running.spawn(Arc::clone(&worker).answer(request));
        }
    }
    // Dropping a run ends its program. The broker misses the heartbeat, and sends the document again.
    running.shutdown().await;
    Ok(())
}

impl Worker {
    async fn answer(self: Arc<Self>, request: Request) {
        let _turn = tokio::select! {
            biased;
            turn = self.turns.acquire() => turn,
            () = self.beat(&request, QUEUED) => return,
        };
        let outcome = tokio::select! {
            biased;
            () = self.beat(&request, "running") => return,
            outcome = self.work(&request.message) => outcome,
        };
        let reply = outcome.map_err(|reason| {
            let reason = harmless(&reason);
            note(format_args!("warning: {reason}"));
            failure(FAILED, &reason)
        });
        if let Err(error) = request.respond(reply).await {
            note(format_args!("warning: cannot answer: {error}"));
        }
    }

    async fn work(&self, message: &async_nats::Message) -> Result<Bytes, String> {
        let allowed = message
            .headers
            .as_ref()
            .and_then(|it| it.get(TIMEOUT)?.as_str().parse::<i64>().ok());
        let allowed = allowed.map_or(Duration::FOREVER, |ms| {
            Duration::from_nanos(ms.saturating_mul(1_000_000))
        });
        let is_packed = message
            .headers
            .as_ref()
            .is_some_and(|it| it.get("Content-Encoding").is_some());
        let document = match is_packed {
            true => harken_annotate::unpack(&message.payload)?.into(),
            false => message.payload.clone(),
        };
        let room = self.nats.max_payload().saturating_sub(HEADER_BYTES);
        self.program
            .run(&document, room, allowed)
            .await
            .map(Bytes::from)
    }

    /// Ends only if there is nobody to tell.
    async fn beat(&self, request: &Request, state: &str) {
        let mut headers = HeaderMap::new();
        headers.insert(WORKING, state);
        while let Some(inbox) = request.message.reply.clone() {
            let _ = self
                .nats
                .publish_with_headers(inbox, headers.clone(), Bytes::new())
                .await;
            tokio::time::sleep(HEARTBEAT).await;
        }
    }
}

fn failure(code: usize, reason: &str) -> Failure {
    Failure {
        status: reason.to_owned(),
        code,
    }
}
