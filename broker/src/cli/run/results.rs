//! Where the results of a run go: into a count, or to standard output.

use std::cell::{RefCell, RefMut};
use std::fmt::Write;
use std::io::{self, Read};
use std::rc::Rc;

use harken_lang::{Time, Topic};
use harken_matcher::Output;

use crate::cli::io::envelope::Envelope;
use crate::cli::io::file::Source;
use crate::cli::io::listing::print_line;
use crate::cli::io::printer::{self, Printer};
use crate::cli::io::report::Report;

/// Shared between the evaluator, which adds results, and the pipes, which flush them.
pub(super) struct Results(Rc<RefCell<Sink>>);

pub(super) struct Sink {
    count: u64,
    /// `None` if results are only counted.
    printer: Option<Printer>,
    subject: String,
    report: Report,
}

impl Results {
    pub(super) fn new(count_only: bool, output: printer::Output, report: &Report) -> Self {
        let printer = (!count_only).then(|| Printer::new(output, report));
        Self(Rc::new(RefCell::new(Sink {
            count: 0,
            printer,
            subject: String::new(),
            report: report.clone(),
        })))
    }

    pub(super) fn sink(&self) -> RefMut<'_, Sink> {
        self.0.borrow_mut()
    }

    /// Wraps a pipe so that no result waits in a buffer while the pipe is silent.
    pub(super) fn flush_before_reading(&self, pipe: Source) -> Box<dyn Read> {
        Box::new(Flushing {
            pipe,
            results: Self(self.0.clone()),
        })
    }

    pub(super) fn finish(self) -> anyhow::Result<()> {
        let mut sink = self.sink();
        sink.flush();
        if sink.printer.is_none() {
            sink.report.aside(|| print_line(sink.count))?;
        }
        sink.check()
    }
}

impl Sink {
    #[inline]
    pub(super) fn take(&mut self, output: Output<'_>) {
        match self.printer {
            None => self.count += 1,
            Some(_) => self.add(
                &output.topic(),
                output.time(),
                output.data(),
                output.suppressed(),
            ),
        }
    }

    pub(super) fn add(&mut self, topic: &Topic, time: Option<Time>, data: &[u8], suppressed: u64) {
        self.count += 1;
        let Some(printer) = &mut self.printer else {
            return;
        };
        self.subject.clear();
        write!(self.subject, "{topic}").expect("a string takes any write");
        let header =
            (suppressed > 0).then(|| ("Harken-Suppressed".into(), suppressed.to_string().into()));
        printer.push(&Envelope {
            subject: &self.subject,
            time,
            data,
            headers: header.as_slice(),
        });
    }

    /// Fails once standard output has.
    pub(super) fn check(&mut self) -> anyhow::Result<()> {
        self.printer.as_mut().map_or(Ok(()), Printer::check)
    }

    fn flush(&mut self) {
        if let Some(printer) = &mut self.printer {
            printer.flush();
        }
    }
}

struct Flushing {
    pipe: Source,
    results: Results,
}

impl Read for Flushing {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // CSV gains by waiting: its header is to name the fields of as many results as it can.
        if !self
            .results
            .sink()
            .printer
            .as_ref()
            .is_some_and(Printer::lacks_header)
            || self.pipe.is_silent()
        {
            self.results.sink().flush();
        }
        self.pipe.read(out)
    }
}
