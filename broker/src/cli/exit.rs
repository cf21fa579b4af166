//! Turns a command's outcome into a last line on standard error and an exit status.

use std::io::{self, Write};
use std::process::ExitCode;

/// The failures that do not end as any other does, with a message and status 1.
#[derive(Debug, thiserror::Error)]
pub(super) enum Exit {
    /// Status 2: the command was called wrongly.
    #[error("{0}")]
    BadCall(String),
    /// Status 2, and the diagnostics are already printed.
    #[error("the query was refused")]
    BadQuery,
    /// Status 1, and the cause is already logged.
    #[error("the broker failed")]
    Reported,
    /// Status 0: whoever read our output has had enough, as `head` does.
    #[error("standard output is closed")]
    OutputClosed,
}

pub(super) fn bad_call(message: impl ToString) -> anyhow::Error {
    Exit::BadCall(message.to_string()).into()
}

/// Names a failure to write to standard output.
pub(super) fn unwritable(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Exit::OutputClosed.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub(super) fn note(line: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub(super) fn conclude(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    let status = match error.downcast_ref() {
        Some(Exit::OutputClosed) => return ExitCode::SUCCESS,
        Some(Exit::BadQuery) => return ExitCode::from(2),
        Some(Exit::Reported) => return ExitCode::FAILURE,
        Some(Exit::BadCall(_)) => 2,
        None => 1,
    };
    note(format_args!("error: {}", causes(&error)));
    ExitCode::from(status)
}

/// The chain of causes on one line, less those that an error's own message already quotes.
fn causes(error: &anyhow::Error) -> String {
    let mut line = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}
