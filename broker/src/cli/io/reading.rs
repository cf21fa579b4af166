//! The flags that say how to read documents.

use harken_annotate::{Options, Settings};
use harken_lang::Path;
use serde_json::{Map, Value};

use crate::cli::exit::bad_call;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading")]
pub(crate) struct Reading {
    /// json, csv, tsv, xml, feed, html, text, mail, cloudevents, syslog, access, logfmt or lines
    /// [default: told from name and content]
    #[arg(long, value_name = "FORMAT")]
    format: Option<String>,
    /// The XML element that makes an event [default: the outermost that repeats]
    #[arg(long, value_name = "NAME")]
    record: Option<String>,
    /// Split each line by a regular expression, whose named groups are the fields
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    regex: Option<String>,
    /// The code page, such as windows-1251 or shift_jis [default: UTF-8 or UTF-16]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// What separates CSV cells: a character, or `tab`
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// The decimal mark in CSV: `.` or `,`
    #[arg(long, value_name = "MARK")]
    decimal: Option<String>,
    /// The line of the CSV header
    #[arg(long, value_name = "LINE")]
    header: Option<u64>,
    /// The names of the columns, for CSV with no header
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    columns: Vec<String>,
    /// A text that stands for a missing value, such as NA; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Vec<String>,
    /// The zone of times that have none, such as Europe/Berlin or +05:30 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    tz: Option<String>,
    /// The year of the first time that has none [default: the latest that is not in the future]
    #[arg(long, value_name = "YEAR")]
    year: Option<i16>,
    /// How times are written: like '%d/%m/%Y %H:%M', or dmy, mdy or excel
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
}

impl Reading {
    fn settings(&self) -> Settings {
        let mut settings = self.of_cells();
        settings.format = self.format.clone();
        settings.record = self.record.clone();
        settings.regex = self.regex.clone();
        settings.delimiter = self.delimiter.clone();
        settings.header = self.header;
        settings.columns = self.columns.clone();
        settings.tz = self.tz.clone();
        settings.year = self.year;
        settings.time_format = self.time_format.clone();
        settings
    }

    pub(crate) fn options(&self) -> anyhow::Result<Options> {
        Options::new(&self.settings()).map_err(bad_call)
    }

    /// For events whose time is in `field`, or else in a usual one.
    pub(crate) fn options_timed_by(&self, field: Option<&Path>) -> anyhow::Result<Options> {
        Ok(field
            .into_iter()
            .cloned()
            .fold(self.options()?, Options::timed_by))
    }

    /// The flags that were given, by their names on the wire.
    pub(crate) fn given(&self) -> anyhow::Result<Map<String, Value>> {
        let mut given: Map<String, Value> =
            serde_json::from_value(serde_json::to_value(self.settings())?)?;
        given.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty())
        });
        Ok(given)
    }

    /// For events that go to a source with these settings, which fill in for flags not given.
    pub(crate) fn options_over(&self, of_source: &Map<String, Value>) -> anyhow::Result<Options> {
        let (given, mut all) = (self.given()?, of_source.clone());
        let names_format = ["format", "regex"]
            .iter()
            .any(|name| given.contains_key(*name));
        all.retain(|name, _| !(names_format && matches!(name.as_str(), "format" | "regex")));
        all.extend(given);
        let options = Options::new(&serde_json::from_value(all.into())?).map_err(bad_call)?;
        Ok(if names_format {
            options
        } else {
            options.unless_json()
        })
    }

    /// For the tables of a command whose events may be in quite another format.
    pub(crate) fn table_options(&self) -> anyhow::Result<Options> {
        Options::new(&self.of_cells()).map_err(bad_call)
    }

    fn of_cells(&self) -> Settings {
        let mut settings = Settings::default();
        settings.encoding = self.encoding.clone();
        settings.decimal = self.decimal.clone();
        settings.null = self.null.clone();
        settings
    }
}
