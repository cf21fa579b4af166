//! The frame of all that is sent or stored: `hk`, a letter for its kind, a version, then postcard.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{Error, Result};

pub(crate) type Digest = [u8; 32];

pub(crate) struct Format {
    what: &'static str,
    kind: u8,
    version: u8,
}

pub(crate) const SEALED: Format = Format::new("a sealed message", b'M', 1);
pub(crate) const SCHEME: Format = Format::new("a scheme", b'C', 1);
pub(crate) const BASKETS: Format = Format::new("a batch of baskets", b'B', 1);
pub(crate) const TALLY: Format = Format::new("a tally", b'Y', 1);
pub(crate) const ROUND: Format = Format::new("a round", b'R', 1);
pub(crate) const OFFER: Format = Format::new("an offer", b'O', 1);
pub(crate) const SHARE: Format = Format::new("a share", b'S', 1);
pub(crate) const LEDGER: Format = Format::new("a ledger", b'L', 1);
pub(crate) const TAGS: Format = Format::new("a watchlist's tags", b'T', 1);
pub(crate) const REQUEST: Format = Format::new("a lookup", b'Q', 1);
pub(crate) const ANSWER: Format = Format::new("the answer to a lookup", b'A', 1);
pub(crate) const LIMITER: Format = Format::new("a rate limiter", b'I', 1);

impl Format {
    const fn new(what: &'static str, kind: u8, version: u8) -> Self {
        Self {
            what,
            kind,
            version,
        }
    }

    pub(crate) fn encode(&self, body: &impl Serialize) -> Vec<u8> {
        postcard::to_extend(body, vec![b'h', b'k', self.kind, self.version])
            .expect("plain data can be written to memory")
    }

    pub(crate) fn decode<'a, T: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<T> {
        let Some([version, body @ ..]) = bytes.strip_prefix(&[b'h', b'k', self.kind]) else {
            return Err(self.error("it is something else"));
        };
        if *version != self.version {
            return Err(self.error(format!(
                "its format has version {version}, and this harken reads version {}",
                self.version
            )));
        }
        match postcard::take_from_bytes(body) {
            Ok((body, [])) => Ok(body),
            _ => Err(self.error("it is damaged or cut short")),
        }
    }

    /// Adds a checksum, for state in which a flipped bit would lift a limit.
    pub(crate) fn encode_checked(&self, body: &impl Serialize) -> Vec<u8> {
        self.encode(&(body, self.digest(body)))
    }

    pub(crate) fn decode_checked<'a, T: Serialize + Deserialize<'a>>(
        &self,
        bytes: &'a [u8],
    ) -> Result<T> {
        let (body, digest): (T, Digest) = self.decode(bytes)?;
        if self.digest(&body) != digest {
            return Err(self.error("it is damaged"));
        }
        Ok(body)
    }

    /// Names `body`, so that two parties can tell whether they mean the same.
    pub(crate) fn digest(&self, body: &impl Serialize) -> Digest {
        Sha256::digest(self.encode(body)).into()
    }

    pub(crate) fn error(&self, why: impl Into<String>) -> Error {
        Error::unusable(self.what, why)
    }
}
