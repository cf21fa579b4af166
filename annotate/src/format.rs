//! The formats, and the names, extensions and media types that stand for them.

use std::fmt;
use std::str::FromStr;

use crate::BadSetting;

/// A way of writing documents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Objects as lines, pretty-printed in a row, or in an array.
    Json,
    /// A header and rows, with any of the usual delimiters.
    Csv,
    /// The same, with tabs.
    Tsv,
    /// An event for each repeated element.
    Xml,
    /// An RSS or Atom feed.
    Feed,
    /// One page.
    Html,
    /// One plain text.
    Text,
    /// One message, or an mbox of them.
    Mail,
    /// CloudEvents in JSON.
    CloudEvents,
    /// RFC 3164 or RFC 5424.
    Syslog,
    /// A web server's log, in the common or the combined format.
    Access,
    /// Lines of `key=value`.
    Logfmt,
    /// Lines that a regular expression splits.
    Regex,
    /// Lines, each a `message`.
    Lines,
}

/// Each format with its name, and then the other names that it goes by.
const NAMES: [(Format, &[&str]); 14] = [
    (Format::Json, &["json", "jsonl", "ndjson"]),
    (Format::Csv, &["csv"]),
    (Format::Tsv, &["tsv", "tab"]),
    (Format::Xml, &["xml"]),
    (Format::Feed, &["feed", "rss", "atom"]),
    (Format::Html, &["html", "htm", "xhtml"]),
    (Format::Text, &["text", "md"]),
    (Format::Mail, &["mail", "email", "eml", "mbox"]),
    (Format::CloudEvents, &["cloudevents"]),
    (Format::Syslog, &["syslog"]),
    (Format::Access, &["access", "apache", "nginx", "combined"]),
    (Format::Logfmt, &["logfmt"]),
    (Format::Regex, &["regex"]),
    (Format::Lines, &["lines"]),
];

impl Format {
    /// What `--format` calls it.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1[0]
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let is_called = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        let found = NAMES.iter().find(|(_, names)| is_called(names));
        found.map(|(format, _)| *format)
    }
}

impl FromStr for Format {
    type Err = BadSetting;

    fn from_str(name: &str) -> Result<Self, BadSetting> {
        Self::named(name).ok_or_else(|| {
            let names = NAMES.map(|(_, names)| names[0]).join(", ");
            BadSetting(format!("`{name}` is not a format; there are {names}"))
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
