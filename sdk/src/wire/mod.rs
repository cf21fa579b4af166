//! The protocol between clients and the broker, as `docs/protocol.md` describes it.
//!
//! The broker is built on these types, and any release may change them. Those that
//! [`Client`](crate::Client) returns are exported at the crate's root, and stay.

pub mod annotator;
pub mod archive;
pub mod audit;
pub mod browse;
pub mod collab;
pub mod cost;
pub mod gateway;
pub(crate) mod id;
pub mod inbox;
pub mod load;
pub mod model;
pub mod policy;
pub mod project;
pub mod reply;
pub mod request;
pub mod subject;
pub mod user;

/// The names of the headers on results, rejects and published messages.
pub mod header {
    /// The id of the message's first result.
    pub const ID: &str = "Harken-Id";
    /// The time of the message's first result, in RFC 3339.
    pub const TIME: &str = "Harken-Time";
    /// Up to 16 of the log positions behind the message, separated by commas.
    pub const CAUSE: &str = "Harken-Cause";
    /// How many results a throttle dropped before this message.
    pub const SUPPRESSED: &str = "Harken-Suppressed";
    /// On a batch: the time of each line, separated by commas.
    pub const TIMES: &str = "Harken-Times";
    /// On an error result, which stands in for a result that could not be delivered: the code.
    pub const ERROR: &str = "Harken-Error";
    /// On a reject: where the bad input was, and what is wrong with it.
    pub const REASON: &str = "Harken-Reason";
    /// On a published message: the file that it was read from.
    pub(crate) const FILE: &str = "Harken-File";
    /// With [`LINES`]: the format of that file.
    pub(crate) const FILE_FORMAT: &str = "Harken-File-Format";
    /// On published JSON: each event's line in that file, as in `2-9,12`.
    pub(crate) const LINES: &str = "Harken-Lines";
    /// The version of a stored message's format.
    pub const FORMAT: &str = "Harken-Format";
}
