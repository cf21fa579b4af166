//! What harken does for one analyst: it ranks her results, and recommends what worked for others.
//!
//! **Internal to harken:** any release may change this crate. Programs use `harken-sdk`.
//!
//! [`rank`] orders [`Item`]s by a linear function that starts from her [`Interests`] and learns from
//! her [`Lesson`]s. A closed [`Project`] keeps a [`snapshot`] of its definitions, from which
//! [`recommend`] writes a file for another.
//!
//! This crate knows nothing of NATS, the engine or the clock. Equal input gives equal output.

mod inbox;
mod project;

pub use inbox::{Because, Interests, Item, Lesson, Ranking, Reader, Reason, rank};
pub use project::{
    Advice, Asker, Definition, Held, Kind, MOST_DEFINITIONS, Offer, Omission, Outcome, Precedent,
    Project, Similar, TooLarge, phrases, recommend, snapshot,
};
