//! Tells an asker which of her keys a holder has, and shows the holder none of them.
//!
//! The holder publishes a tag for each of its keys, which is the key's value under a secret
//! pseudorandom function. The asker gets her own keys' tags by the verifiable oblivious protocol
//! of RFC 9497 (ristretto255-SHA512), and looks for them in the list. Each key that she wants to
//! try costs her one evaluation, which is what a [`RateLimiter`] rations.
//!
//! Keys match if their bytes do. A false match has a chance below 2⁻¹⁰⁰.
//!
//! ```
//! use harken_privacy::watchlist::{Lookup, Request, Watchlist};
//!
//! let held = Watchlist::new(["alice", "bob"])?;
//! let lookup = Lookup::new(["bob", "carol"])?;
//! let answer = held.answer(&Request::from_bytes(lookup.request())?)?;
//! assert_eq!(lookup.finish(&answer, held.tags())?, [true, false]);
//! # Ok::<(), harken_privacy::Error>(())
//! ```

mod holder;
mod limiter;
mod lookup;

pub use self::holder::{Request, Watchlist};
pub use self::limiter::{Rate, RateLimiter};
pub use self::lookup::Lookup;
use crate::Result;
use crate::error::ensure;

/// The most keys in one lookup.
pub const MAX_ASKED: usize = 1024;
/// The most distinct keys in one watchlist.
pub(crate) const MAX_HELD: usize = 1 << 20;
/// The most bytes in a key.
pub const MAX_KEY_BYTES: usize = 1024;

type Suite = voprf::Ristretto255;
/// A point of the group, or a scalar.
type Element = [u8; 32];
type Tag = [u8; 16];
/// The holder's public key, and its sorted tags.
type Tags = (Element, Vec<Tag>);
/// The evaluated elements, and the proof that the holder's key was used for them all.
type Answer<'a> = (Vec<Element>, &'a [u8]);

fn tag(output: &[u8]) -> Tag {
    *output.first_chunk().expect("the function gives 64 bytes")
}

fn check_key(key: &[u8]) -> Result<()> {
    ensure!(
        key.len() <= MAX_KEY_BYTES,
        "a key can have {MAX_KEY_BYTES} bytes at most"
    );
    Ok(())
}
