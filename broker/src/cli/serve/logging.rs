//! The broker's messages on standard error, as text or as JSON lines.

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::cli::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Logging {
    /// How messages are written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,

    /// The least that is written: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub(crate) fn start(&self) {
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        // The NATS client reports each failed attempt, and we report what matters.
        let ours = Targets::new().with_target("harken", self.log_level);
        let _ = tracing_subscriber::registry()
            .with(lines)
            .with(ours)
            .try_init();
    }

    /// Keeps the last line JSON too, for whatever parses the rest.
    pub(crate) fn last_words(&self, error: anyhow::Error) -> anyhow::Error {
        match self.log_format {
            Format::Text => error,
            Format::Json => {
                tracing::error!("{error:#}");
                Exit::Reported.into()
            }
        }
    }
}
