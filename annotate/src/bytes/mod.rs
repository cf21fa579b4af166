//! From a file's bytes to text in memory.

mod charset;
mod decode;
mod window;

pub(crate) use charset::{Charset, declared};
pub use decode::text;
pub(crate) use decode::{decode, needs_decoding, unpack};
pub(crate) use window::{Stream, Window};
