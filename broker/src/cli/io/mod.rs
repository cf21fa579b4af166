//! What the commands share: reading their arguments' files, and writing for people and programs.

pub(super) mod cap;
pub(super) mod envelope;
pub(super) mod feed;
pub(super) mod file;
pub(super) mod grid;
pub(super) mod listing;
pub(super) mod order;
pub(super) mod printer;
pub(super) mod query;
pub(super) mod reading;
pub(super) mod report;
pub(super) mod rows;
mod runs;
mod sheet;
pub(super) mod time;
