//! What an operator tunes. Each field is a flag of `harken serve`, and so a key of its file.

use std::path::Path;

use bytesize::ByteSize;
use clap::{Args, FromArgMatches};
use harken_lang::Duration;

use super::{archive, audit, cluster};

#[derive(Clone, Args)]
#[command(next_help_heading = "Storage and recovery")]
pub(crate) struct Settings {
    /// Write a checkpoint this often, or sooner under load
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    pub(super) checkpoint_every: Duration,

    /// Past this size, checkpoint and archive at once, so that the log can be purged
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    pub(super) log_size: ByteSize,

    /// Keep this much of the newest results for readers
    #[arg(long, value_name = "SIZE", default_value = "4GiB")]
    pub(super) results_size: ByteSize,

    /// Keep results for readers no longer than this [default: no limit]
    #[arg(long, value_name = "DURATION")]
    pub(super) results_age: Option<Duration>,

    /// Keep this much of the newest rejected input
    #[arg(long, value_name = "SIZE", default_value = "128MiB")]
    pub(super) rejects_size: ByteSize,

    #[command(flatten)]
    pub(super) audit: audit::Settings,

    #[command(flatten)]
    pub(super) cluster: cluster::Settings,

    #[command(flatten)]
    pub(super) archive: archive::Settings,
}

impl Settings {
    /// Puts below `dir` what has been given no other place.
    pub(crate) fn below(mut self, dir: &Path) -> Self {
        self.archive.default_to(dir.join("archive"));
        self
    }
}

impl Default for Settings {
    fn default() -> Self {
        let command = Self::augment_args(clap::Command::new("serve"));
        Self::from_arg_matches(&command.get_matches_from(["serve"]))
            .expect("every flag is optional")
    }
}
