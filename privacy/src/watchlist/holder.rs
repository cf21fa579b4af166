//! The side that holds keys, and evaluates others' without seeing them.
//!
//! Cost: one multiplication in the group for each tag, padding included, so the time that a list
//! takes says no more than its length does.

use std::collections::HashSet;
use std::fmt;

use rand::Rng;
use rand::rngs::OsRng;
use voprf::{BlindedElement, Group, VoprfServer};

use super::{Answer, Element, MAX_ASKED, MAX_HELD, Suite, Tags, check_key, tag};
use crate::error::ensure;
use crate::format::{ANSWER, REQUEST, TAGS};
use crate::{Error, Result};

const MIN_TAGS: usize = 64;

/// A fixed set of keys, under a secret of its own.
///
/// To change the keys or rotate the secret, make a new list. Its tags have nothing in common with
/// the old ones, so two lists do not show what changed, and old answers are of no use with it.
pub struct Watchlist {
    server: VoprfServer<Suite>,
    tags: Vec<u8>,
}

impl Watchlist {
    /// Tags the keys under a new secret.
    pub fn new(keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Self> {
        Self::under(VoprfServer::new(&mut OsRng).map_err(cannot_evaluate)?, keys)
    }

    fn under(
        server: VoprfServer<Suite>,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Self> {
        let mut distinct = HashSet::new();
        for key in keys {
            check_key(key.as_ref())?;
            distinct.insert(key.as_ref().to_vec());
            ensure!(
                distinct.len() <= MAX_HELD,
                "a watchlist can have {MAX_HELD} keys at most"
            );
        }
        let padded = distinct.len().next_power_of_two().max(MIN_TAGS);
        let padding = std::iter::repeat_with(|| OsRng.r#gen::<[u8; 32]>().to_vec());
        let keys = distinct.into_iter().chain(padding).take(padded);
        let tags = keys.map(|key| Ok(tag(&server.evaluate(&key).map_err(cannot_evaluate)?)));
        let mut tags = tags.collect::<Result<Vec<_>>>()?;
        tags.sort_unstable();
        let tags: Tags = (Suite::serialize_elem(server.get_public_key()).into(), tags);
        Ok(Self {
            server,
            tags: TAGS.encode(&tags),
        })
    }

    /// What the asker needs besides an answer: 16 bytes for each key, with their number padded to
    /// a power of two, and to at least 64.
    pub fn tags(&self) -> &[u8] {
        &self.tags
    }

    /// Evaluates a request. Charge its length to a [`RateLimiter`](super::RateLimiter) first.
    pub fn answer(&self, request: &Request) -> Result<Vec<u8>> {
        let evaluated = self
            .server
            .batch_blind_evaluate(&mut OsRng, &request.0)
            .map_err(cannot_evaluate)?;
        let elements = evaluated.messages.iter().map(|it| it.serialize().into());
        let answer: Answer = (elements.collect(), &evaluated.proof.serialize());
        Ok(ANSWER.encode(&answer))
    }
}

impl fmt::Debug for Watchlist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watchlist").finish_non_exhaustive()
    }
}

/// An asker's blinded keys, as the holder sees them.
#[derive(Debug)]
pub struct Request(Vec<BlindedElement<Suite>>);

impl Request {
    /// Reads what [`Lookup::request`](super::Lookup::request) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let elements: Vec<Element> = REQUEST.decode(bytes)?;
        if !(1..=MAX_ASKED).contains(&elements.len()) {
            return Err(REQUEST.error(format!("it must have 1 to {MAX_ASKED} keys")));
        }
        let blinded = elements.iter().map(|it| BlindedElement::deserialize(it));
        let blinded: Result<_, _> = blinded.collect();
        blinded
            .map(Self)
            .map_err(|_| REQUEST.error("it holds something that is no blinded key"))
    }

    /// How many keys it can try. Padding counts, since it cannot be told from a key.
    #[expect(clippy::len_without_is_empty, reason = "it is never empty")]
    pub fn len(&self) -> usize {
        self.0.len()
    }
}

fn cannot_evaluate(error: voprf::Error) -> Error {
    Error::Invalid(format!("a key cannot be evaluated: {error}"))
}

#[cfg(test)]
mod tests {
    use data_encoding::HEXLOWER;

    use super::*;
    use crate::watchlist::Lookup;

    fn hex(text: &str) -> Vec<u8> {
        HEXLOWER.decode(text.as_bytes()).unwrap()
    }

    /// RFC 9497, appendix A.1.2.1.
    #[test]
    fn tags_and_answers_are_those_of_the_rfc() {
        let server = VoprfServer::new_from_seed(&[0xa3; 32], b"test key").unwrap();
        let list = Watchlist::under(server, [[0]]).unwrap();
        let (public, tags): Tags = TAGS.decode(list.tags()).unwrap();
        assert_eq!(
            public[..],
            hex("c803e2cc6b05fc15064549b5920659ca4a77b2cca6f04f6b357009335476ad4e")
        );
        assert!(tags.contains(&tag(&hex("b58cfbe118e0cb94d79b5fd6a6dafb98"))));

        let blinded = hex("863f330cc1a1259ed5a5998a23acfd37fb4351a793a5b3c090b642ddc439b945");
        let request = REQUEST.encode(&vec![Element::try_from(blinded).unwrap()]);
        let answer = list
            .answer(&Request::from_bytes(&request).unwrap())
            .unwrap();
        let (evaluated, _): Answer = ANSWER.decode(&answer).unwrap();
        assert_eq!(
            evaluated[0][..],
            hex("aa8fa048764d5623868679402ff6108d2521884fa138cd7f9c7669a9a014267e")
        );

        let lookup = Lookup::new([[0], [1]]).unwrap();
        let answer = list
            .answer(&Request::from_bytes(lookup.request()).unwrap())
            .unwrap();
        assert_eq!(lookup.finish(&answer, list.tags()).unwrap(), [true, false]);
    }
}
