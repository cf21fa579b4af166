//! What a user says about how to read an input, and what the input says about itself.

use std::sync::Arc;

use encoding_rs::Encoding;
use harken_lang::limits::REGEX_BYTES;
use harken_lang::{Path, Time};
use jiff::tz::TimeZone;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::Format;
use crate::time::{self, TimeFormat};

/// The reading flags as they were given. Each is named after its flag.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The name of a [`Format`].
    pub format: Option<String>,
    /// The XML element that makes an event.
    pub record: Option<String>,
    /// A regular expression whose named groups are a line's fields.
    pub regex: Option<String>,
    /// The label of a character encoding, such as `windows-1251`.
    pub encoding: Option<String>,
    /// What separates CSV cells: one ASCII character, or `tab`.
    pub delimiter: Option<String>,
    /// The decimal mark in CSV: `.` or `,`.
    pub decimal: Option<String>,
    /// The line of the CSV header.
    pub header: Option<u64>,
    /// The names of the columns of CSV that has no header.
    pub columns: Vec<String>,
    /// Texts that stand for a missing value.
    pub null: Vec<String>,
    /// The zone of times that have none: a name such as `Europe/Berlin`, or an offset.
    pub tz: Option<String>,
    /// The year of the first time that has none.
    pub year: Option<i16>,
    /// A `strptime` format, or `dmy`, `mdy` or `excel`.
    pub time_format: Option<String>,
}

/// Why [`Settings`] cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadSetting(pub(crate) String);

/// Checked [`Settings`], and the field that holds the time. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) rules: Arc<Rules>,
    pub(crate) timed_by: TimedBy,
    pub(crate) yields_to_json: bool,
    pub(crate) is_table: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum TimedBy {
    #[default]
    UsualField,
    Field(Path),
    Nothing,
}

#[derive(Debug, Default)]
pub(crate) struct Rules {
    pub(crate) format: Option<Format>,
    pub(crate) record: Option<String>,
    pub(crate) regex: Option<Regex>,
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) delimiter: Option<u8>,
    pub(crate) decimal: Option<char>,
    pub(crate) header: Option<u64>,
    pub(crate) columns: Vec<String>,
    pub(crate) null: Vec<String>,
    pub(crate) zone: Option<TimeZone>,
    pub(crate) year: Option<i16>,
    pub(crate) time_format: Option<TimeFormat>,
}

impl Options {
    /// Checks the settings.
    pub fn new(settings: &Settings) -> Result<Self, BadSetting> {
        fn checked<T>(
            text: &Option<String>,
            check: impl Fn(&str) -> Result<T, String>,
        ) -> Result<Option<T>, BadSetting> {
            text.as_deref().map(check).transpose().map_err(BadSetting)
        }
        let bad = |reason: &str| Err(BadSetting(reason.to_owned()));
        let named = settings.format.as_deref().map(str::parse).transpose()?;
        let format = match (named, &settings.regex) {
            (None | Some(Format::Regex), Some(_)) => Some(Format::Regex),
            (Some(Format::Regex), None) => return bad("the format `regex` needs --regex"),
            (Some(_), Some(_)) => return bad("--regex goes with no other --format than `regex`"),
            (None, None) if !settings.columns.is_empty() => Some(Format::Csv),
            (format, None) => format,
        };
        if settings
            .year
            .is_some_and(|year| !(1678..=2261).contains(&year))
        {
            return bad("--year must lie between 1678 and 2261");
        }
        if settings.header == Some(0) {
            return bad("--header counts lines from 1");
        }
        let rules = Rules {
            format,
            record: settings.record.clone(),
            regex: checked(&settings.regex, regex)?,
            encoding: checked(&settings.encoding, encoding)?,
            delimiter: checked(&settings.delimiter, delimiter)?,
            decimal: checked(&settings.decimal, decimal)?,
            header: settings.header,
            columns: settings.columns.clone(),
            null: settings.null.clone(),
            zone: checked(&settings.tz, time::zone)?,
            year: settings.year,
            time_format: checked(&settings.time_format, str::parse)?,
        };
        Ok(Self {
            rules: Arc::new(rules),
            ..Self::default()
        })
    }

    /// The time is in `field`, and not in one of the [usual ones](crate::USUAL_TIME_FIELDS).
    pub fn timed_by(mut self, field: Path) -> Self {
        self.timed_by = TimedBy::Field(field);
        self
    }

    /// An input that begins with `{` is JSON, whatever the format is said to be.
    pub fn unless_json(mut self) -> Self {
        self.yields_to_json = true;
        self
    }

    /// The format that was named, or that `--record` implies.
    pub(crate) fn format(&self) -> Option<Format> {
        self.rules
            .format
            .or(self.rules.record.as_ref().map(|_| Format::Xml))
    }

    /// The input is a table, so lines of plain text are its one column. It has no times.
    pub fn table(mut self) -> Self {
        self.is_table = true;
        self.untimed()
    }

    /// No field is to be read as a time.
    pub fn untimed(mut self) -> Self {
        self.timed_by = TimedBy::Nothing;
        self
    }
}

impl Rules {
    pub(crate) fn is_null(&self, text: &str) -> bool {
        text.is_empty() || self.null.iter().any(|null| null == text)
    }

    pub(crate) fn speaks_of_time(&self) -> bool {
        self.zone.is_some() || self.year.is_some() || self.time_format.is_some()
    }
}

fn regex(text: &str) -> Result<Regex, String> {
    let built = RegexBuilder::new(text).size_limit(REGEX_BYTES).build();
    let regex = built.map_err(|error| format!("--regex cannot be used: {error}"))?;
    if regex.capture_names().flatten().next().is_none() {
        return Err("--regex needs a named group for each field, such as (?<level>\\w+)".into());
    }
    Ok(regex)
}

pub(crate) fn encoding(label: &str) -> Result<&'static Encoding, String> {
    let label = if label == "latin-1" { "latin1" } else { label };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        format!("`{label}` is not an encoding, such as utf-8, windows-1251 or shift_jis")
    })
}

fn delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("--delimiter takes one ASCII character, or `tab`".into()),
    }
}

fn decimal(text: &str) -> Result<char, String> {
    match text {
        "." | "point" => Ok('.'),
        "," | "comma" => Ok(','),
        _ => Err("--decimal takes `.` or `,`".into()),
    }
}

/// What is known of one input besides its bytes.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub(crate) extension: Option<String>,
    pub(crate) written: Time,
    pub(crate) is_pipe: bool,
    /// What a message's headers say. These overrule its source's options.
    pub(crate) format: Option<Format>,
    pub(crate) encoding: Option<&'static Encoding>,
}

impl Hints {
    /// A file of this name.
    pub fn named(name: &str) -> Self {
        let name = name.rsplit('/').next().unwrap_or(name).to_lowercase();
        // Logs are rotated to names like `auth.log.2.gz`.
        let is_wrapping = |part: &&str| {
            matches!(*part, "gz" | "zst" | "zstd") || part.bytes().all(|it| it.is_ascii_digit())
        };
        let extension = name.split('.').skip(1).filter(|it| !is_wrapping(it)).last();
        Self {
            extension: extension.map(str::to_owned),
            ..Self::default()
        }
    }

    /// It was last written, or arrived, at `time`. A date with no year lies in the year before.
    pub fn written(mut self, time: Time) -> Self {
        self.written = time;
        self
    }

    /// More of it may be long in coming, so its layout is told from what has arrived.
    pub fn pipe(mut self) -> Self {
        self.is_pipe = true;
        self
    }
}
