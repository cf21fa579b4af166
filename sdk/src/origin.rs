//! Where published events were read, and the headers that carry it.

use std::fmt::Write;
use std::sync::Arc;

use async_nats::HeaderMap;

use crate::wire::header;

/// The file that events are read from, for their provenance. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(Arc<(String, String)>);

impl Origin {
    /// A file of this name, in this format, such as `csv`.
    pub fn new(file: &str, format: &str) -> Self {
        let in_header = |text: &str| {
            text.chars()
                .take(1024)
                .map(|c| if c.is_control() { '\u{FFFD}' } else { c })
                .collect()
        };
        Self(Arc::new((in_header(file), in_header(format))))
    }

    /// `lines` is empty for a file that is sent as it is.
    pub(crate) fn describe(&self, lines: &[u64], headers: &mut HeaderMap) {
        let (file, format) = &*self.0;
        headers.insert(header::FILE, file.as_str());
        if lines.is_empty() {
            return;
        }
        let mut runs = String::new();
        for run in lines.chunk_by(|line, next| line.checked_add(1) == Some(*next)) {
            let _ = match run {
                [first, .., last] => write!(runs, ",{first}-{last}"),
                _ => write!(runs, ",{}", run[0]),
            };
        }
        headers.insert(header::FILE_FORMAT, format.as_str());
        headers.insert(header::LINES, &runs[1..]);
    }

    /// The most bytes that the headers take for so many events.
    pub(crate) fn header_bytes(&self, events: usize) -> usize {
        96 + self.0.0.len() + self.0.1.len() + 21 * events
    }
}
