//! What Linux says of another process: its processor time, memory, files and threads.

use std::fs;
use std::path::{Path, PathBuf};

use crate::process::Measured;

pub(crate) struct Usage(PathBuf);

impl Usage {
    pub(crate) fn of(process: u32) -> Self {
        Self(format!("/proc/{process}").into())
    }

    /// Its first child. That of a broker is its NATS server.
    pub(crate) fn child(&self) -> Measured<Self> {
        let children = |thread: PathBuf| fs::read_to_string(thread.join("children"));
        let children = String::from_iter(self.tasks().flat_map(children));
        let first = children.split_whitespace().next().ok_or("no child")?;
        Ok(Self::of(first.parse()?))
    }

    pub(crate) fn seconds(&self) -> f64 {
        seconds_of(&self.0)
    }

    pub(crate) fn seconds_of_threads(&self, name: &str) -> f64 {
        let is_named = |thread: &PathBuf| {
            fs::read_to_string(thread.join("comm")).is_ok_and(|it| it.trim() == name)
        };
        self.tasks()
            .filter(is_named)
            .map(|it| seconds_of(&it))
            .sum()
    }

    /// The processor time of a broker's engines, its archive, its other threads, and its server.
    pub(crate) fn seconds_of_broker(&self) -> Measured<[f64; 4]> {
        let [engines, archive] = ["engine", "archive"].map(|it| self.seconds_of_threads(it));
        let rest = self.seconds() - engines - archive;
        Ok([engines, archive, rest, self.child()?.seconds()])
    }

    /// Its resident memory.
    pub(crate) fn megabytes(&self) -> Measured<f64> {
        let status = fs::read_to_string(self.0.join("status"))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let kibibytes = line.and_then(|line| line.split_whitespace().next());
        Ok(kibibytes.ok_or("no VmRSS")?.parse::<f64>()? * 1024.0 / 1e6)
    }

    pub(crate) fn open_files(&self) -> Measured<usize> {
        Ok(fs::read_dir(self.0.join("fd"))?.count())
    }

    pub(crate) fn threads(&self) -> usize {
        self.tasks().count()
    }

    fn tasks(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(self.0.join("task")).into_iter().flatten();
        entries.flatten().map(|entry| entry.path())
    }
}

/// The user and system time of a process or a thread, which Linux gives in hundredths.
fn seconds_of(folder: &Path) -> f64 {
    let stat = fs::read_to_string(folder.join("stat")).unwrap_or_default();
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let ticks = after_name.split_whitespace().skip(11).take(2);
    ticks.flat_map(str::parse::<f64>).sum::<f64>() / 100.0
}
