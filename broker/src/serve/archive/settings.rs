//! The archive's flags.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;
use harken_archive::Store;
use harken_lang::Duration;

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Archive")]
pub(in crate::serve) struct Settings {
    /// A folder, or s3://BUCKET/PREFIX with the usual AWS_ variables [default: DIR/archive]
    #[arg(long, value_name = "URL", value_parser = location)]
    archive: Option<Location>,

    /// With no keys in the environment, ask the machine's metadata service for S3 credentials
    #[arg(long)]
    archive_machine_credentials: bool,

    /// Write a batch at the latest this long after its first message
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    pub(super) archive_after: Duration,

    /// Write a batch once its rows take this much memory
    #[arg(long, value_name = "SIZE", default_value = "64MiB")]
    archive_batch: ByteSize,

    /// How long after their arrival events stay, unless their source says [default: forever]
    #[arg(long, value_name = "DURATION", value_parser = period)]
    pub(super) archive_retain: Option<Duration>,

    /// How long results stay [default: forever]
    #[arg(long, value_name = "DURATION", value_parser = period)]
    pub(super) archive_retain_results: Option<Duration>,

    /// How many queries, exports and traces may run at once
    #[arg(long, value_name = "N", default_value = "8")]
    pub(super) archive_queries: u16,
}

#[derive(Clone)]
enum Location {
    Folder(PathBuf),
    /// A folder that nobody has named.
    Default(PathBuf),
    S3(String),
}

fn location(text: &str) -> Result<Location> {
    Ok(match text.split_once("://") {
        Some(("s3", _)) => Location::S3(text.to_owned()),
        Some(("file", path)) => Location::Folder(path.into()),
        Some(_) => bail!("expected a folder, or s3://BUCKET/PREFIX"),
        None => Location::Folder(text.into()),
    })
}

fn period(text: &str) -> Result<Duration> {
    let period = match text {
        "forever" => Duration::FOREVER,
        _ => text.parse()?,
    };
    ensure!(
        period > Duration::ZERO,
        "that would keep nothing; `forever` keeps all"
    );
    Ok(period)
}

impl Settings {
    pub(in crate::serve) fn default_to(&mut self, folder: PathBuf) {
        self.archive.get_or_insert(Location::Default(folder));
    }

    pub(in crate::serve) fn is_default(&self) -> bool {
        matches!(self.archive, Some(Location::Default(_)))
    }

    pub(super) fn batch_bytes(&self) -> usize {
        self.archive_batch.as_u64() as usize
    }

    /// The store, and what people call it. This makes no request.
    pub(in crate::serve) fn open(&self) -> Result<(Store, String)> {
        Ok(match &self.archive {
            Some(Location::Folder(path) | Location::Default(path)) => {
                let name = std::path::absolute(path)?.display().to_string();
                (Store::folder(path)?, name)
            }
            Some(Location::S3(url)) => {
                let variables = std::env::vars_os().filter_map(|(name, value)| {
                    Some((name.into_string().ok()?, value.into_string().ok()?))
                });
                let store = Store::s3(url, variables, self.archive_machine_credentials)?;
                (store, url.clone())
            }
            None => bail!("the archive has no place; `--archive` gives it one"),
        })
    }
}
