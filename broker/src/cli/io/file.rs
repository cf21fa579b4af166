//! Files named on the command line, which may be pipes or standard input.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

use anyhow::Context;
use harken_annotate::{Hints, Options, Reader};
use harken_lang::{Pattern, Time};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::report::Report;
use crate::cli::exit::bad_call;
use crate::clock::{time_of, wall_clock};

/// `[SUBJECT=]FILE`.
#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) subject: Option<String>,
    pub(crate) path: PathBuf,
}

impl FromStr for Input {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        // A file's own name may hold `=`, as in `day=7/events.json`.
        let (subject, path) = match text.split_once('=') {
            Some((subject, path)) if !Path::new(text).exists() => {
                (Some(plain_subject(subject)?), path)
            }
            _ => (None, text),
        };
        Ok(Self {
            subject,
            path: path.into(),
        })
    }
}

/// Checks a subject that events are on, as opposed to a pattern that selects them.
pub(crate) fn plain_subject(text: &str) -> anyhow::Result<String> {
    let is_plain = !text.parse::<Pattern>()?.has_wildcard();
    anyhow::ensure!(
        is_plain,
        "an event's subject cannot hold a wildcard, as {text:?} does"
    );
    Ok(text.to_owned())
}

/// Refuses a call in which two arguments would each read a part of standard input.
pub(crate) fn ensure_one_stdin<'a>(paths: impl Iterator<Item = &'a Path>) -> anyhow::Result<()> {
    let is_stdin = |path: &&Path| matches!(path.to_str(), Some("-" | "/dev/stdin"));
    match paths.filter(is_stdin).count() {
        0 | 1 => Ok(()),
        _ => Err(bad_call("standard input can be read only once")),
    }
}

/// All of a text that may have `most` bytes. Messages call it `origin`.
pub(crate) fn read_text(origin: &str, reader: impl Read, most: usize) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let read = reader.take(most as u64 + 1).read_to_end(&mut bytes);
    if read.with_context(|| format!("cannot read {origin}"))? > most {
        let limit = match most >> 20 {
            0 => format!("{} KiB", most >> 10),
            mebibytes => format!("{mebibytes} MiB"),
        };
        return Err(bad_call(format!("{origin} is over the limit of {limit}")));
    }
    String::from_utf8(bytes).map_err(|_| bad_call(format!("{origin} is not UTF-8")))
}

/// An open file. A regular one reads the same each time, even while another program appends to it.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) name: Rc<str>,
    file: Rc<File>,
    /// The bytes still to read. `None` for a pipe.
    extent: Option<Stretch>,
    /// When it was last written, or for a pipe, when it was opened.
    written: Time,
    options: Options,
}

impl Source {
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        let (name, file) = match path.to_str() {
            Some("-") => (
                "<stdin>".into(),
                io::stdin().as_fd().try_clone_to_owned().map(File::from),
            ),
            _ => (path.to_string_lossy(), File::open(path)),
        };
        let source = file.and_then(|mut file| {
            let metadata = file.metadata()?;
            if metadata.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            // Files that the kernel makes up as they are read claim to be empty.
            let is_sized = metadata.is_file() && metadata.len() > 0;
            let (start, written) = match is_sized {
                true => (Some(file.stream_position()?), time_of(metadata.modified()?)),
                false => (None, wall_clock()),
            };
            let file = Rc::new(file);
            let extent = start.map(|start| Stretch {
                file: file.clone(),
                range: start..metadata.len(),
            });
            Ok(Self {
                name: name.as_ref().into(),
                file,
                extent,
                written,
                options: Options::default(),
            })
        });
        source.with_context(|| format!("cannot read {name}"))
    }

    /// Its documents are to be read as `options` say.
    pub(crate) fn reading(self, options: &Options) -> Self {
        Self {
            options: options.clone(),
            ..self
        }
    }

    /// `None` for a pipe, which can be read only once and may keep its reader waiting.
    pub(crate) fn size(&self) -> Option<u64> {
        self.extent.as_ref().map(Stretch::len)
    }

    /// Whether a read would wait, even after a moment.
    pub(crate) fn is_silent(&self) -> bool {
        let moment = Timespec {
            tv_sec: 0,
            tv_nsec: 200_000_000,
        };
        poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&moment)) != Ok(1)
    }

    pub(crate) fn documents(&self, report: &Report) -> anyhow::Result<Reader> {
        self.documents_through(report.track(self.clone()))
    }

    /// The documents in `bytes`, which wraps a clone of this source.
    pub(crate) fn documents_through(&self, bytes: Box<dyn Read>) -> anyhow::Result<Reader> {
        let hints = Hints::named(&self.name).written(self.written);
        let hints = if self.extent.is_none() {
            hints.pipe()
        } else {
            hints
        };
        Reader::new(bytes, &hints, &self.options)
            .with_context(|| format!("cannot read {}", self.name))
    }
}

impl Read for Source {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match &mut self.extent {
            Some(stretch) => stretch.read(out),
            None => self.file.as_ref().read(out),
        }
    }
}

/// A part of a file, read without moving the file's own position.
#[derive(Clone)]
pub(super) struct Stretch {
    pub(super) file: Rc<File>,
    pub(super) range: Range<u64>,
}

impl Stretch {
    fn len(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start)
    }
}

impl Read for Stretch {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.len().min(out.len() as u64) as usize;
        let read = self.file.read_at(&mut out[..len], self.range.start)?;
        self.range.start += read as u64;
        Ok(read)
    }
}
