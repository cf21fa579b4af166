//! The `harken` binary as a broker with a server of its own, and as its clients.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::Outcome;
use crate::usage::Usage;

const PATIENCE: Duration = Duration::from_secs(300);

pub(crate) type Measured<T> = Result<T, Box<dyn std::error::Error>>;

/// Killed when it is dropped.
pub(crate) struct Running(Child);

impl Running {
    pub(crate) fn start(command: &mut Command) -> Measured<Self> {
        Ok(Self(command.spawn()?))
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage::of(self.0.id())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) struct Harken {
    binary: PathBuf,
    address: String,
    folder: TempDir,
}

impl Harken {
    /// Without a `binary`, builds that of this workspace.
    pub(crate) fn new(binary: Option<&Path>) -> Measured<Self> {
        let binary = match binary {
            Some(binary) => binary.canonicalize()?,
            None => {
                let mut build = Command::new(env!("CARGO"));
                build.args(["build", "--release", "--package", "harken"]);
                if !build
                    .current_dir(env!("CARGO_MANIFEST_DIR"))
                    .status()?
                    .success()
                {
                    return Err("cannot build harken".into());
                }
                std::env::current_exe()?.with_file_name("harken")
            }
        };
        Ok(Self {
            binary,
            address: free_address()?.to_string(),
            folder: TempDir::new()?,
        })
    }

    pub(crate) fn url(&self) -> String {
        format!("nats://{}", self.address)
    }

    pub(crate) fn write(&self, name: &str, lines: impl Iterator<Item = String>) -> Measured<()> {
        let text: String = lines.collect();
        Ok(std::fs::write(self.folder.path().join(name), text)?)
    }

    /// Returns once it answers.
    pub(crate) fn serve(&self, checkpoint_every: &str) -> Measured<Running> {
        self.serve_with(&["--checkpoint-every", checkpoint_every])
    }

    pub(crate) fn serve_with(&self, args: &[&str]) -> Measured<Running> {
        let mut serve = self.command(&["serve", "--http=127.0.0.1:0", "--log-level=error"]);
        serve.args(["--listen", &self.address]).args(args);
        let broker = Running(serve.spawn()?);
        until(|| self.status().is_ok())?;
        Ok(broker)
    }

    pub(crate) fn call(&self, args: &[&str]) -> Measured<Vec<u8>> {
        let output = self.command(args).output()?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(String::from_utf8_lossy(&output.stderr).into()),
        }
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Measured<Running> {
        Ok(Running(self.command(args).stderr(Stdio::null()).spawn()?))
    }

    /// Gives the moment at which each line of its output came.
    pub(crate) fn watch(&self, args: &[&str]) -> Measured<(Running, Receiver<Instant>)> {
        let mut child = self.command(args).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().ok_or("no output")?).lines();
        let (sender, moments) = mpsc::channel();
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|_| sender.send(Instant::now()))
        });
        Ok((Running(child), moments))
    }

    /// Waits until a checkpoint holds all that is in the log now.
    pub(crate) fn await_checkpoint(&self) -> Measured<()> {
        let number = |status: &Value, name: &str| status[name].as_u64().unwrap_or(0);
        let status = self.status()?;
        let head = number(&status, "position") + number(&status, "lag");
        until(|| {
            self.status()
                .is_ok_and(|it| number(&it, "checkpoint") >= head)
        })
    }

    /// Waits until every shard has read all that is in the log.
    pub(crate) fn await_matching(&self) -> Measured<()> {
        until(|| self.status().is_ok_and(|it| it["lag"] == 0))
    }

    pub(crate) fn status(&self) -> Measured<Value> {
        Ok(serde_json::from_slice(&self.call(&["status", "--json"])?)?)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(&self.folder);
        command.env("NATS_URL", &self.address);
        command
    }
}

pub(crate) fn free_address() -> Measured<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

/// Runs a measurement's clients on this thread, and does not wait for those that it leaves behind.
pub(crate) fn block_on(measurement: impl Future<Output = Measured<()>>) -> Outcome {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().map_err(|it| it.to_string())?;
    let outcome = runtime.block_on(measurement);
    runtime.shutdown_background();
    outcome.map_err(|it| it.to_string())
}

pub(crate) fn until(mut condition: impl FnMut() -> bool) -> Measured<()> {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > PATIENCE {
            return Err("the broker or its server does not answer".into());
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
