//! Files named on the command line, which may be pipes or standard input.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

use anyhow::Context;
use harken_lang::Pattern;

use super::report::Report;
use crate::cli::exit::bad_call;
use harken_annotate::Reader;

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

/// An open file. A regular one reads the same each time, even while another program appends to it.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) name: Rc<str>,
    file: Rc<File>,
    /// The bytes still to read. `None` for a pipe.
    extent: Option<(u64, u64)>,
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
            let extent = if is_sized {
                Some((file.stream_position()?, metadata.len()))
            } else {
                None
            };
            Ok(Self {
                name: name.as_ref().into(),
                file: Rc::new(file),
                extent,
            })
        });
        source.with_context(|| format!("cannot read {name}"))
    }

    /// `None` for a pipe, which can be read only once and may keep its reader waiting.
    pub(crate) fn size(&self) -> Option<u64> {
        self.extent.map(|(start, end)| end.saturating_sub(start))
    }

    pub(crate) fn documents(&self, report: &Report) -> anyhow::Result<Reader> {
        self.documents_through(report.track(self.clone()))
    }

    /// The documents in `bytes`, which wraps a clone of this source.
    pub(crate) fn documents_through(&self, bytes: Box<dyn Read>) -> anyhow::Result<Reader> {
        Reader::open(Path::new(&*self.name), bytes)
            .with_context(|| format!("cannot read {}", self.name))
    }
}

impl Read for Source {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Some((at, end)) = &mut self.extent else {
            return self.file.as_ref().read(out);
        };
        let len = end.saturating_sub(*at).min(out.len() as u64) as usize;
        let read = self.file.read_at(&mut out[..len], *at)?;
        *at += read as u64;
        Ok(read)
    }
}
