//! Runs a program over one document.
//!
//! Invariant: no shell is involved, and nothing of a message but its payload reaches the program.
//! However a run ends, the program's whole process group ends with it.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use harken_lang::Duration;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tokio::task::spawn_blocking;

/// Of the end of standard error, which a failure quotes.
const COMPLAINT_BYTES: usize = 300;
/// The program has no business with NATS.
const SECRETS: [&str; 6] = [
    "NATS_URL",
    "NATS_USER",
    "NATS_PASSWORD",
    "NATS_CREDS",
    "NATS_NKEY",
    "NATS_KEY",
];

pub(super) struct Program {
    name: OsString,
    arguments: Vec<OsString>,
    timeout: Duration,
}

/// A child that leads a process group. It is reaped only after the group has been ended, so that
/// its id cannot have passed to another process by then.
struct Group(Option<Child>);

impl Group {
    fn end(&mut self) -> io::Result<ExitStatus> {
        let mut child = self.0.take().ok_or(io::ErrorKind::NotFound)?;
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        child.wait()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

impl Program {
    pub(super) fn new(mut command: Vec<OsString>, timeout: Duration) -> Result<Self, String> {
        let name = command.remove(0);
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let is_found = match Path::new(&name).components().count() {
            1 => std::env::split_paths(&folders).any(|folder| folder.join(&name).is_file()),
            _ => Path::new(&name).is_file(),
        };
        if !is_found {
            return Err(format!("there is no program {}", name.display()));
        }
        Ok(Self {
            name,
            arguments: command,
            timeout,
        })
    }

    /// Gives its standard output, which may have `room` bytes. Nobody waits longer than `allowed`.
    pub(super) async fn run(
        &self,
        document: &[u8],
        room: usize,
        allowed: Duration,
    ) -> Result<Vec<u8>, String> {
        let timeout = self.timeout.min(allowed);
        let name = self.name.display();
        match tokio::time::timeout(timeout.to_std(), self.outcome(document, room)).await {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(error)) => Err(format!("{name}: {error}")),
            Err(_) => Err(format!("{name} took longer than {timeout}")),
        }
    }

    async fn outcome(&self, document: &[u8], room: usize) -> io::Result<Vec<u8>> {
        let folder = tempfile::tempdir()?;
        let mut child = self.command(document, folder.path())?.spawn()?;
        let (stdout, stderr, id) = (
            child.stdout.take(),
            child.stderr.take(),
            Pid::from_child(&child),
        );
        let mut group = Group(Some(child));
        let output =
            spawn_blocking(move || stdout.map_or(Ok(Vec::new()), |pipe| read_at_most(room, pipe)));
        let complaint = spawn_blocking(move || stderr.map(last_words).unwrap_or_default());
        let exit = spawn_blocking(move || {
            let wait = || {
                waitid(
                    WaitId::Pid(id),
                    WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
                )
            };
            rustix::io::retry_on_intr(wait).map(drop)
        });
        let ended = async {
            exit.await??;
            group.end()
        };
        let (output, status) = tokio::try_join!(async { output.await? }, ended)?;
        match status.success() {
            true => Ok(output),
            false => Err(io::Error::other(
                format!("{status}: {}", complaint.await?).trim_end_matches([':', ' ']),
            )),
        }
    }

    fn command(&self, document: &[u8], folder: &Path) -> io::Result<Command> {
        let store = |extension: &str| {
            let path = folder.join(format!("document{extension}"));
            std::fs::write(&path, document).map(|()| path)
        };
        let mut command = Command::new(&self.name);
        for argument in &self.arguments {
            let is_extension = |it: &&str| {
                it.is_empty()
                    || it
                        .strip_prefix('.')
                        .is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric()))
            };
            match argument
                .to_str()
                .and_then(|it| it.strip_prefix("{}"))
                .filter(is_extension)
            {
                Some(extension) => command.arg(store(extension)?),
                None => command.arg(argument),
            };
        }
        for name in SECRETS {
            command.env_remove(name);
        }
        command.stdin(std::fs::File::open(store("")?)?);
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        Ok(command)
    }
}

fn read_at_most(room: usize, pipe: impl Read) -> io::Result<Vec<u8>> {
    let mut output = Vec::new();
    match pipe.take(room as u64 + 1).read_to_end(&mut output)? {
        len if len > room => Err(io::Error::other(format!(
            "its output is over the {room} bytes that NATS takes"
        ))),
        _ => Ok(output),
    }
}

fn last_words(mut pipe: impl Read) -> String {
    let (mut kept, mut chunk) = (Vec::new(), [0; 4096]);
    while let Ok(read @ 1..) = pipe.read(&mut chunk) {
        kept.extend_from_slice(&chunk[..read]);
        kept.drain(..kept.len().saturating_sub(COMPLAINT_BYTES));
    }
    String::from_utf8_lossy(&kept)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}
