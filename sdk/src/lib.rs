//! The Rust client of the harken broker.
