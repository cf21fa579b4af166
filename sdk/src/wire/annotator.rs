//! How the broker calls an annotator: a request with a document, and a reply with what it made.

/// A reply with this header only says that the work goes on. After the first, one is due every
/// [`HEARTBEAT`], and an annotator that falls silent for several is taken to have died.
pub const WORKING: &str = "Harken-Working";
/// The value of [`WORKING`] while a document waits for its turn, which does not count as time spent.
pub const QUEUED: &str = "queued";
/// On a request: after how many milliseconds of work the broker no longer waits for the answer.
pub const TIMEOUT: &str = "Harken-Timeout-Ms";
/// How often an annotator says that it is working, if it says so at all.
pub const HEARTBEAT: std::time::Duration = std::time::Duration::from_secs(1);
/// The code of a service error after which the document is offered again.
pub const BUSY: usize = 503;

/// Where the annotator of this name takes requests.
pub fn subject(name: &str) -> String {
    format!("harken.annotate.{name}")
}
