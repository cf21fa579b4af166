//! Runs river, in a Python environment of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;

use super::data::{LABEL, Stream};
use crate::Outcome;
use crate::python::{install, output};

pub(super) const VERSION: &str = "0.27.0";

pub(super) struct River {
    python: PathBuf,
}

#[derive(Deserialize)]
pub(super) struct Score {
    pub(super) accuracy: f64,
    pub(super) rows_per_second: f64,
}

impl River {
    pub(super) fn install(venv: &Path) -> Outcome<River> {
        let python = install(venv, &format!("river=={VERSION}"))?;
        Ok(River { python })
    }

    pub(super) fn score(&self, model: &str, stream: &Stream, round: Duration) -> Outcome<Score> {
        let file = tempfile::NamedTempFile::new().map_err(|error| error.to_string())?;
        std::fs::write(&file, stream.lines.join("\n")).map_err(|error| error.to_string())?;
        let (script, round) = (include_str!("peer.py"), round.as_secs_f64().to_string());
        let answer = output(
            Command::new(&self.python)
                .args(["-c", script, model, LABEL, &round])
                .arg(file.path()),
        )?;
        serde_json::from_slice(&answer).map_err(|error| format!("river's answer: {error}"))
    }
}
