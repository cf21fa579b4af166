//! The crate's tests, a module per topic. They share one binary because linking is slow.

mod advice;
mod news;
mod ranking;
