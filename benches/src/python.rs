//! Installs peers from PyPI, each into a Python environment of its own, and runs programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Outcome;

/// Makes the environment if it is not there, and gives its interpreter.
pub(crate) fn install(venv: &Path, requirement: &str) -> Outcome<PathBuf> {
    let python = venv.join("bin/python");
    if !python.exists() {
        output(Command::new("python3").args(["-m", "venv"]).arg(venv))?;
    }
    output(Command::new(&python).args(["-m", "pip", "install", "--quiet", requirement]))?;
    Ok(python)
}

pub(crate) fn output(command: &mut Command) -> Outcome<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .map_err(|error| format!("cannot start {program}: {error}"))?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(format!(
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )),
    }
}
