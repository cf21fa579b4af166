//! A NATS server that stands for the user's own.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Process, free_port, is_listening};

/// A `nats-server` with JetStream and its default limits.
pub struct NatsServer {
    process: Process,
    dir: TempDir,
    port: u16,
}

impl NatsServer {
    /// Starts one, and waits until it listens.
    pub fn start() -> Self {
        Self::with_config("jetstream {}")
    }

    /// Starts one with this configuration file.
    pub fn with_config(config: &str) -> Self {
        let (dir, port) = (TempDir::new().unwrap(), free_port());
        std::fs::write(dir.path().join("nats.conf"), config).unwrap();
        Self {
            process: spawn(dir.path(), port),
            dir,
            port,
        }
    }

    /// Where it listens, on loopback.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Where clients connect.
    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    /// Its configuration file is `nats.conf` here, and its store `jetstream`.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Signals it.
    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Ends it with `kill -9`.
    pub fn kill(&mut self) {
        self.process.end(Signal::KILL);
    }

    /// Starts it again, on the same port and store.
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(self.dir.path(), self.port);
    }
}

/// The program `nats-server`.
pub(crate) fn program() -> PathBuf {
    let debian = Path::new("/usr/sbin/nats-server");
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path)
        .map(|folder| folder.join("nats-server"))
        .find(|file| file.is_file());
    found.unwrap_or(debian.into())
}

fn spawn(dir: &Path, port: u16) -> Process {
    let mut command = Command::new(program());
    command
        .current_dir(dir)
        .args([
            "-c",
            "nats.conf",
            "-a",
            "127.0.0.1",
            "-p",
            &port.to_string(),
            "-sd",
        ])
        .arg(dir);
    let mut process = Process::spawn(&mut command);
    process.until("NATS listens", || is_listening(port));
    process
}
