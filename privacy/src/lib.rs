//! What may leave an organisation, and in what form.
//!
//! **Internal to harken:** any release may change this crate. Programs use `harken-sdk`.
//!
//! The crate opens no socket or file and reads no clock. All its randomness is read from the
//! operating system, and nothing in it takes a seed. `docs/threats.md` says what each mechanism
//! protects and what it does not.
//!
//! | module | job |
//! |---|---|
//! | [`records`] | generalises a batch of records until it is k-anonymous |
//! | [`baskets`] | randomises sets of items, and recovers supports and rules from many |
//! | [`joint`] | adds up three or more organisations' figures and reveals only the total |
//! | [`watchlist`] | tells an asker which of her keys another holds, without showing them |
//! | [`channel`] | an organisation's key pair, and sealed messages between two |

pub mod baskets;
pub mod channel;
mod entropy;
mod error;
mod format;
pub mod joint;
pub mod records;
mod row;
pub mod watchlist;

pub use error::{Error, Result};
