//! The archive's metrics.

use metrics::{Counter, Gauge};

use crate::serve::metrics::{count, level};

pub(in crate::serve) struct Metrics {
    pub(super) rows: Counter,
    pub(super) failures: Counter,
    pub(super) missed: Counter,
    pub(super) position: Gauge,
    pub(super) files: Gauge,
    pub(super) bytes: Gauge,
    pub(super) queries: Gauge,
}

impl Metrics {
    /// Registers them with the recorder that is in force.
    pub(in crate::serve) fn new() -> Self {
        Self {
            rows: count("harken_archive_rows_total", "Rows added to the archive."),
            failures: count(
                "harken_archive_failures_total",
                "Times that loading the archive failed and was taken up again.",
            ),
            missed: count(
                "harken_archive_missed_total",
                "Messages that left the log or the result stream before the archive had them.",
            ),
            position: level(
                "harken_archive_position",
                "The last message of the log that the archive holds.",
            ),
            files: level("harken_archive_files", "Files in the archive."),
            bytes: level("harken_archive_bytes", "The size of the archive's files."),
            queries: level(
                "harken_archive_queries",
                "Queries, exports and traces that are running.",
            ),
        }
    }
}
