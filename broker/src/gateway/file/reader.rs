//! Checks that every part of the file needs, with errors that begin `file:line:`.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use encoding_rs::UTF_8;
use harken_lang::{Duration, Name, Script, nearest};
use toml::Spanned;

use super::written::{Length, Text};

const FILE_BYTES: u64 = 16 << 20;
const NAME_BYTES: usize = 64;

/// A file's text, whichever byte-order mark it has.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| std::io::copy(&mut std::io::Read::take(file, FILE_BYTES + 1), &mut bytes));
    let size = read.with_context(|| format!("cannot read {name}"))?;
    ensure!(size <= FILE_BYTES, "{name} is larger than 16 MiB");
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    let line = || {
        1 + text
            .lines()
            .take_while(|line| !line.contains('\u{fffd}'))
            .count()
    };
    ensure!(!is_malformed, "{name}:{}: this is not UTF-8", line());
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The lines of a file that are not blank, without the white space at their ends.
pub(crate) fn read_list(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path)?;
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.map(str::to_owned).collect())
}

pub(super) struct Reader<'a> {
    pub(super) path: &'a Path,
    pub(super) text: &'a str,
    /// Without this gateway itself.
    pub(super) peers: BTreeSet<String>,
}

impl Reader<'_> {
    pub(super) fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), self.line(offset))
    }

    fn line(&self, offset: usize) -> usize {
        1 + self
            .text
            .bytes()
            .take(offset)
            .filter(|byte| *byte == b'\n')
            .count()
    }

    pub(super) fn at<T>(&self, value: &Spanned<T>, problem: impl Display) -> Error {
        anyhow!("{}: {problem}", self.place(value.span().start))
    }

    /// A relative path is taken from the file's folder.
    pub(super) fn beside(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    /// A name that is safe in a subject, and as that of a file on any system.
    pub(super) fn name(&self, name: &Text) -> Result<String> {
        let text = name.get_ref();
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
        if (1..=NAME_BYTES).contains(&text.len()) && text.bytes().all(is_plain) {
            return Ok(text.clone());
        }
        let rule = format!("1 to {NAME_BYTES} lower-case letters, digits, `_` and `-`");
        Err(self.at(name, format!("{text:?} cannot be a name, which has {rule}")))
    }

    pub(super) fn peer(&self, name: &Text) -> Result<String> {
        let text = name.get_ref();
        if self.peers.contains(text) {
            return Ok(text.clone());
        }
        let meant = nearest(text, self.peers.iter().map(String::as_str));
        let advice = meant.map(|meant| format!("; did you mean {meant:?}?"));
        let problem = format!("{text:?} is none of the other organisations in [peers]");
        Err(self.at(name, problem + &advice.unwrap_or_default()))
    }

    pub(super) fn peers(&self, names: &Spanned<Vec<Text>>) -> Result<BTreeSet<String>> {
        names.get_ref().iter().map(|name| self.peer(name)).collect()
    }

    pub(super) fn length(&self, length: &Length) -> Result<Duration> {
        match length.get_ref().0 {
            Duration::ZERO => Err(self.at(length, "a duration must be above 0")),
            duration => Ok(duration),
        }
    }

    pub(super) fn length_or(&self, length: &Option<Length>, seconds: i64) -> Result<Duration> {
        let default = Ok(Duration::from_nanos(seconds * 1_000_000_000));
        length
            .as_ref()
            .map_or(default, |length| self.length(length))
    }

    /// One query, in the spelling in which the broker gives it back.
    pub(super) fn query(&self, query: &Text, owner: &Name) -> Result<String> {
        let mut script = Script::new("query", query.get_ref().as_bytes()).owner(owner.clone());
        match (script.next(), script.next()) {
            (Some(Ok(compiled)), None) => Ok(compiled.text().to_owned()),
            (Some(Err(error)), _) => {
                // TOML drops a line break that follows the opening quotes.
                let written = self.text.get(query.span()).unwrap_or_default();
                let opening = written.trim_start_matches(['"', '\'']);
                let first =
                    self.line(query.span().start) + usize::from(opening.starts_with(['\r', '\n']));
                let line = (first + error.line() - 1).min(self.line(query.span().end));
                let help = error
                    .help()
                    .map(|help| format!("; {help}"))
                    .unwrap_or_default();
                Err(anyhow!(
                    "{}:{line}: in the query: {}{help}",
                    self.path.display(),
                    error.message()
                ))
            }
            _ => Err(self.at(query, "this must be one query")),
        }
    }
}
