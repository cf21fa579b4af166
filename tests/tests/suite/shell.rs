//! Runs the binary as a user would, in a scratch folder.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Output, Stdio};
use std::sync::mpsc::{self, Receiver};

use harken_tests::PATIENCE;
use serde_json::Value;
use tempfile::TempDir;

use crate::live::HARKEN;

pub(crate) struct Shell {
    folder: TempDir,
    nats_url: Option<String>,
}

impl Shell {
    pub(crate) fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            nats_url: None,
        }
    }

    /// A shell whose client commands go to this server.
    pub(crate) fn connected(nats_url: impl Into<String>) -> Self {
        Self {
            nats_url: Some(nats_url.into()),
            ..Self::new()
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub(crate) fn harken(&self, args: &[&str]) -> Done {
        self.command(HARKEN).args(args).output().unwrap().into()
    }

    /// Runs a line of bash, in which `harken` is the binary under test.
    pub(crate) fn bash(&self, line: &str) -> Done {
        let script =
            format!("set -o pipefail; shopt -s expand_aliases; alias harken='\"$HARKEN\"'\n{line}");
        self.command("bash")
            .env("HARKEN", HARKEN)
            .args(["-c", &script])
            .output()
            .unwrap()
            .into()
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Running {
        let mut command = self.command(HARKEN);
        command
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Running {
            stdin: child.stdin.take(),
            stdout: lines_of(child.stdout.take().unwrap()),
            stderr: lines_of(child.stderr.take().unwrap()),
            child,
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .env("NO_COLOR", "1");
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"NATS_"))
        {
            command.env_remove(name);
        }
        command.envs(self.nats_url.iter().map(|url| ("NATS_URL", url)));
        command
    }
}

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Done {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Done {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).expect("output is UTF-8");
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Done {
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn fails(self, status: i32, saying: &str) -> Self {
        assert!(
            self.status == Some(status) && self.stderr.contains(saying),
            "expected {status}, {saying:?}: {self:#?}"
        );
        self
    }

    /// Standard output, as a JSON value a line.
    pub(crate) fn json(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).expect(line))
            .collect()
    }

    /// What a JSON pointer finds in each line, as one list.
    pub(crate) fn each(&self, pointer: &str) -> Value {
        self.json()
            .iter()
            .map(|line| line.pointer(pointer).cloned().unwrap_or_default())
            .collect()
    }
}

/// A command that runs beside the test, and ends with it.
pub(crate) struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

impl Running {
    pub(crate) fn send(&mut self, text: &str) {
        self.stdin
            .as_mut()
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    #[track_caller]
    pub(crate) fn next_result(&self) -> Value {
        serde_json::from_str(&self.stdout.recv_timeout(PATIENCE).expect("a result")).unwrap()
    }

    #[track_caller]
    pub(crate) fn next_note(&self) -> String {
        self.stderr
            .recv_timeout(PATIENCE)
            .expect("a line on standard error")
    }

    /// Closes its input and gives its exit status.
    pub(crate) fn finish(mut self) -> Option<i32> {
        self.stdin = None;
        self.child.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn lines_of(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(pipe)
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    lines
}

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The files of a folder that have this extension, by name.
pub(crate) fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect();
    files.sort();
    files
}
