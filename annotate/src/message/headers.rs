//! What a message's headers say about its payload.

use encoding_rs::Encoding;
use harken_lang::Text;

use crate::Format;
use crate::bytes::declared;

/// The headers in which a publisher says where it read a message's documents.
pub(super) mod origin {
    /// The file's name.
    pub(crate) const FILE: &str = "Harken-File";
    /// The format of that file.
    pub(crate) const FORMAT: &str = "Harken-File-Format";
    /// Each event's line in it, as in `2-9,12`. It also says that the payload is JSON by now.
    pub(crate) const LINES: &str = "Harken-Lines";
}

#[derive(Clone, Copy)]
pub(super) struct Headers<'a>(pub(super) &'a [(Text, Text)]);

impl<'a> Headers<'a> {
    pub(super) fn get(self, name: &str) -> Option<&'a str> {
        let found = self.0.iter().find(|(it, _)| it.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.trim())
    }

    /// Those that are the event's own, if some are not.
    pub(super) fn without_origin(self) -> Option<Vec<(Text, Text)>> {
        let is_ours = |name: &Text| {
            [origin::FILE, origin::FORMAT, origin::LINES]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(name))
        };
        let others = self.0.iter().filter(|(name, _)| !is_ours(name));
        self.0
            .iter()
            .any(|(name, _)| is_ours(name))
            .then(|| others.cloned().collect())
    }

    /// Gives nothing for what is not well formed, and so ends early.
    pub(super) fn lines(self) -> Option<impl Iterator<Item = u64> + 'a> {
        let runs = self.get(origin::LINES)?.split(',').map_while(|run| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            Some(first.parse().ok()?..=last.parse().ok()?)
        });
        Some(runs.flatten())
    }

    pub(super) fn media_type(self) -> Option<String> {
        let essence = self.get("Content-Type")?.split(';').next()?;
        Some(essence.trim().to_ascii_lowercase())
    }

    pub(super) fn charset(self) -> Option<&'static Encoding> {
        declared(self.get("Content-Type")?.as_bytes(), "charset")
    }

    /// The format that `Content-Type` names, unless the source's is a kind of that one.
    pub(super) fn format(self, of_source: Option<Format>) -> Option<Format> {
        let named = match self.media_type()?.split_once('/')? {
            (_, "cloudevents+json" | "cloudevents-batch+json") => Format::CloudEvents,
            (_, "rss+xml" | "atom+xml") => Format::Feed,
            (_, "html" | "xhtml+xml") => Format::Html,
            (_, "csv") => Format::Csv,
            (_, "tab-separated-values") => Format::Tsv,
            (_, "markdown") => Format::Text,
            ("message", "rfc822") | (_, "mbox") => Format::Mail,
            (_, kind) if kind.contains("json") => Format::Json,
            (_, kind) if kind == "xml" || kind.ends_with("+xml") => Format::Xml,
            _ => return None,
        };
        let is_narrowed = matches!(
            (named, of_source),
            (Format::Json, Some(Format::CloudEvents))
                | (Format::Xml, Some(Format::Feed))
                | (Format::Csv, Some(Format::Tsv))
        );
        (!is_narrowed).then_some(named)
    }

    /// Packing is told by its first bytes, so this only refuses the kinds that are not read.
    pub(super) fn check_encoding(self) -> Result<(), String> {
        let known = ["", "identity", "gzip", "x-gzip", "zstd"];
        match self.get("Content-Encoding") {
            Some(name) if !known.iter().any(|it| it.eq_ignore_ascii_case(name)) => Err(format!(
                "its Content-Encoding is {}, and only gzip and zstd are read",
                crate::fault::excerpt(name)
            )),
            _ => Ok(()),
        }
    }
}
