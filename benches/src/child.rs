//! Runs a job in a process of its own, so that its memory can be read, and so that a crash or a
//! load without end costs one cell of a table.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::filters::{Trial, watched};
use crate::workload::Family;
use crate::{Outcome, load, time};

#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    Trial(Trial),
    Load {
        family: Family,
        size: u32,
        script: PathBuf,
    },
    Memory {
        query: String,
        events: u64,
    },
}

pub(crate) fn run<Report: DeserializeOwned>(job: &Job) -> Outcome<Report> {
    let job = serde_json::to_string(job).map_err(|error| error.to_string())?;
    let output = std::env::current_exe()
        .and_then(|program| {
            Command::new(program)
                .args(["child", &job])
                .stderr(Stdio::null())
                .output()
        })
        .map_err(|error| format!("cannot start a child process: {error}"))?;
    serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| Err(format!("crashed ({})", output.status)))
}

/// The child's side of [`run`].
pub(crate) fn serve(job: &str) -> Outcome {
    let job = serde_json::from_str(job).map_err(|error| error.to_string())?;
    std::panic::set_hook(Box::new(|panic| {
        let words: Vec<_> = panic.to_string().lines().map(String::from).collect();
        // The first line is a place in the source, which is of no use in a table.
        let message = words.get(1).map_or("", String::as_str);
        answer::<()>(Err(format!("panicked: {message}")))
    }));
    match job {
        Job::Trial(trial) => answer(watched(trial)),
        Job::Load {
            family,
            size,
            script,
        } => answer(load::measure(family, size, &script)),
        Job::Memory { query, events } => answer(time::memory::measure(&query, events)),
    }
}

/// Exits at once, since another thread may still be loading.
fn answer<Report: Serialize>(report: Outcome<Report>) -> ! {
    println!("{}", serde_json::json!(report));
    std::process::exit(0)
}
