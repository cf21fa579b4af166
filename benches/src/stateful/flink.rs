//! Runs Flink CEP: its jars come from PyPI, and `Peer.java` is compiled against them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::rule::THRESHOLD;
use super::trial::{Pass, Trial};
use crate::Outcome;
use crate::python::{install, output};

pub(super) const VERSION: &str = "2.3.0";

pub(super) struct Flink {
    class_path: OsString,
    /// Holds the jar, the classes, a trial's input, and all that Flink writes.
    folder: TempDir,
    warm_seconds: f64,
}

impl Flink {
    pub(super) fn install(venv: &Path, warm_seconds: f64) -> Outcome<Flink> {
        let python = install(venv, &format!("apache-flink-libraries=={VERSION}"))?;
        let folder = TempDir::new().map_err(|error| error.to_string())?;
        let (jar, script) = (folder.path().join("flink.jar"), include_str!("jar.py"));
        output(Command::new(python).args(["-c", script, VERSION]).arg(&jar))?;
        let class_path = [&jar, folder.path()];
        let flink = Flink {
            class_path: std::env::join_paths(class_path).map_err(|error| error.to_string())?,
            folder,
            warm_seconds,
        };
        let source = flink.write("Peer.java", include_str!("Peer.java"))?;
        let (mut javac, folder) = (flink.command("javac"), flink.folder.path());
        // Flink's jar holds sources too, which must not be compiled.
        javac.arg("-sourcepath").arg(folder).arg("-d").arg(folder);
        output(javac.arg("-proc:none").arg(source))?;
        Ok(flink)
    }

    /// In a new JVM, whose compiler has seen no other case.
    pub(super) fn run(&self, trial: &Trial<'_>) -> Outcome<Vec<Pass>> {
        let job = json!({
            "case": trial.case,
            "rules": trial.rules,
            "threshold": THRESHOLD,
            "warm_seconds": self.warm_seconds,
            "timed_seconds": trial.least.as_secs_f64(),
        });
        let mut scratch = OsString::from("-Djava.io.tmpdir=");
        scratch.push(self.folder.path());
        let answer = output(
            self.command("java")
                .args(["-XX:+UseParallelGC", "-Xms3g", "-Xmx3g"])
                .arg("--add-opens=java.base/java.util=ALL-UNNAMED")
                .arg(scratch)
                .arg("Peer")
                .arg(self.write("job.json", &job.to_string())?)
                .arg(self.write("events.ndjson", &trial.events.join("\n"))?),
        )?;
        serde_json::from_slice(&answer).map_err(|error| format!("Flink's answer: {error}"))?
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.arg("-cp").arg(&self.class_path);
        command
    }

    fn write(&self, name: &str, text: &str) -> Outcome<PathBuf> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).map_err(|error| format!("cannot write {name}: {error}"))?;
        Ok(path)
    }
}
