//! Standard error while a command works: progress on a terminal, warnings, and skipped input.

use std::cell::Cell;
use std::fmt::Display;
use std::io::Read;
use std::rc::Rc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::grid::harmless;
use crate::cli::exit::note;
use harken_annotate::{Fault, Place};

/// Clones share one progress bar and one count of what was skipped.
#[derive(Clone)]
pub(crate) struct Report {
    bar: ProgressBar,
    skipped: Rc<Cell<u64>>,
    failed: Rc<Cell<bool>>,
    unfinished: Rc<Cell<bool>>,
    muted: bool,
}

impl Report {
    pub(crate) fn new() -> Self {
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
        let bar = ProgressBar::hidden()
            .with_style(style.expect("the template is fixed"))
            .with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            skipped: Rc::default(),
            failed: Rc::default(),
            unfinished: Rc::default(),
            muted: false,
        }
    }

    /// For a first pass over input that is going to be read again: it shows only progress.
    pub(crate) fn muted(&self) -> Self {
        Self {
            muted: true,
            ..self.clone()
        }
    }

    /// Starts a bar over so many bytes. Without a size, as for a pipe, there is none.
    pub(crate) fn begin(&self, activity: &'static str, bytes: Option<u64>) {
        self.end();
        if let Some(bytes) = bytes {
            self.bar.reset();
            self.bar.set_length(bytes);
            self.bar.set_message(activity);
            self.bar
                .set_draw_target(indicatif::ProgressDrawTarget::stderr());
        }
    }

    /// Shows how many rows the broker has read, of how many.
    pub(crate) fn show_rows(&self, (done, total): (u64, u64)) {
        if self.bar.length() != Some(total) {
            let template = "{msg} {wide_bar} {human_pos}/{human_len} rows, {eta} left";
            let style = ProgressStyle::with_template(template).expect("the template is fixed");
            self.bar.set_style(style);
            self.begin("reading", Some(total));
        }
        self.bar.set_position(done);
    }

    fn end(&self) {
        self.bar.finish_and_clear();
        self.bar
            .set_draw_target(indicatif::ProgressDrawTarget::hidden());
    }

    /// Moves the bar as `source` is read.
    pub(crate) fn track(&self, source: impl Read + 'static) -> Box<dyn Read> {
        Box::new(self.bar.wrap_read(source))
    }

    /// Takes the bar off the terminal while something else writes to it.
    pub(crate) fn aside<T>(&self, write: impl FnOnce() -> T) -> T {
        self.bar.suspend(write)
    }

    pub(crate) fn say(&self, line: impl Display) {
        if !self.muted {
            self.aside(|| note(line));
        }
    }

    pub(crate) fn warn(&self, file: &str, warnings: Vec<Fault>) {
        for Fault { place, reason, .. } in warnings {
            self.say(format_args!("warning: {}", locate(file, place, reason)));
        }
    }

    /// Reports input that could not be used. The command goes on, and fails at its end.
    pub(crate) fn skip(&self, file: &str, place: Place, reason: impl Display) {
        self.skipped
            .set(self.skipped.get() + u64::from(!self.muted));
        self.say(locate(file, place, reason));
    }

    /// Like [`Report::skip`], for an event whose place is no longer known.
    pub(crate) fn skip_unplaced(&self, reason: impl Display) {
        self.skipped
            .set(self.skipped.get() + u64::from(!self.muted));
        self.say(harmless(&reason.to_string()));
    }

    /// Like [`Report::skip`], for a fault that may have cost the rest of the file.
    pub(crate) fn fault(&self, file: &str, fault: Fault) {
        if !fault.ends_input {
            return self.skip(file, fault.place, fault.reason);
        }
        self.unfinished.set(self.unfinished.get() || !self.muted);
        self.say(locate(file, fault.place, fault.reason));
    }

    /// Reports a loss that has no one place in the input. The command goes on, and fails at its end.
    pub(crate) fn fail(&self, reason: impl Display) {
        self.failed.set(true);
        self.say(format_args!("warning: {}", harmless(&reason.to_string())));
    }

    pub(crate) fn finish(&self) -> anyhow::Result<()> {
        self.end();
        match self.skipped.get() {
            _ if self.unfinished.get() => anyhow::bail!("not all of the input was read"),
            0 if self.failed.get() => anyhow::bail!("some results may be missing"),
            0 => Ok(()),
            1 => anyhow::bail!("1 record was skipped"),
            many => anyhow::bail!("{many} records were skipped"),
        }
    }
}

/// `file:line: reason`. A reason may quote the input, which must not reach a terminal as it is.
pub(crate) fn locate(file: &str, place: Place, reason: impl Display) -> String {
    let line = place.line;
    harmless(&match place.element {
        Some(element) => format!("{file}:{line}: element {element}: {reason}"),
        None => format!("{file}:{line}: {reason}"),
    })
}
