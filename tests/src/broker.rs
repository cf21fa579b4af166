//! `harken serve` as a process.

use std::path::Path;
use std::process::{Command, ExitStatus};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Process, free_port, http_get};

/// A broker that is ready.
pub struct Broker {
    process: Process,
    command: Command,
    url: String,
    http: u16,
    dir: TempDir,
}

impl Broker {
    /// Starts the binary `harken` with a NATS server of its own.
    pub fn start(harken: &str) -> Self {
        let listen = format!("127.0.0.1:{}", free_port());
        Self::launch(
            harken,
            &["--listen", &listen, "--dir", "."],
            format!("nats://{listen}"),
        )
    }

    /// Starts the binary `harken` on a running NATS server.
    pub fn start_on(harken: &str, url: &str) -> Self {
        Self::launch(harken, &["--nats", url], url.to_owned())
    }

    /// Like `start_on`, with further arguments.
    pub fn start_with(harken: &str, url: &str, args: &[&str]) -> Self {
        Self::launch(harken, &[&["--nats", url], args].concat(), url.to_owned())
    }

    /// Whether it leads, and its API answers.
    pub fn leads(&self) -> bool {
        http_get(self.http, "/healthz").is_some_and(|(_, state)| state == "ready\n")
    }

    /// How many shards it leads.
    pub fn led_shards(&self) -> usize {
        let (_, page) = http_get(self.http, "/metrics").expect("/metrics answers");
        let leads = |line: &&str| line.starts_with("harken_leading") && line.ends_with(" 1");
        page.lines().filter(leads).count()
    }

    /// Adds arguments for the next restart and all after it.
    pub fn add_args(&mut self, args: &[&str]) {
        self.command.args(args);
    }

    /// Sets the variables for S3 for the next restart and all after it. It inherits none.
    pub fn set_aws(&mut self, variables: &[(&str, &str)]) {
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"AWS_") {
                self.command.env_remove(name);
            }
        }
        self.command.envs(variables.iter().copied());
        self.command.env("NO_PROXY", "127.0.0.1");
    }

    fn launch(harken: &str, args: &[&str], url: String) -> Self {
        let (dir, http) = (TempDir::new().unwrap(), free_port());
        let mut command = Command::new(harken);
        command
            .current_dir(&dir)
            .args(["serve", "--http", &format!("127.0.0.1:{http}")])
            .args(args);
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"NATS_"))
        {
            command.env_remove(name);
        }
        let mut broker = Self {
            process: Process::spawn(&mut command),
            command,
            url,
            http,
            dir,
        };
        broker.wait_until_ready();
        broker
    }

    /// Where clients connect.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The port of `/metrics` and `/healthz`.
    pub fn http_port(&self) -> u16 {
        self.http
    }

    /// Its `--dir`.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Its process.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    /// The value of a sample of `/metrics`, named with its labels.
    #[track_caller]
    pub fn metric(&self, sample: &str) -> f64 {
        let (_, page) = http_get(self.http, "/metrics").expect("/metrics answers");
        let value = page
            .lines()
            .find_map(|line| line.strip_prefix(sample)?.strip_prefix(' '));
        value
            .unwrap_or_else(|| panic!("no {sample} in\n{page}"))
            .parse()
            .unwrap()
    }

    /// Waits until `/healthz` says 200.
    pub fn wait_until_ready(&mut self) {
        self.process.until("the broker is ready", || {
            matches!(http_get(self.http, "/healthz"), Some((200, _)))
        });
    }

    /// Signals it, and waits for it to end.
    pub fn end(&mut self, signal: Signal) -> ExitStatus {
        self.process.end(signal)
    }

    /// Ends it with `kill -9` if it runs, and starts it again with the same arguments.
    pub fn restart(&mut self) {
        self.relaunch();
        self.wait_until_ready();
    }

    /// Like `restart`, but returns while it may still be replaying.
    pub fn relaunch(&mut self) {
        self.end(Signal::KILL);
        self.process = Process::spawn(&mut self.command);
    }
}

impl Drop for Broker {
    /// Gently, so that its server has left the folder before that is removed.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.end(Signal::TERM);
        }
    }
}
