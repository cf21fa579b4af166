//! The side that asks: it blinds its keys, and unblinds their tags.

use std::fmt;

use rand::rngs::OsRng;
use voprf::{EvaluationElement, Group, Proof, VoprfClient};

use super::{Answer, Element, MAX_ASKED, Suite, Tags, check_key, tag};
use crate::error::ensure;
use crate::format::{ANSWER, REQUEST, TAGS};
use crate::{Error, Result};

/// The number of keys in a request is a multiple of this.
const PAD_TO: usize = 8;

/// An asker's keys, while she waits for an answer.
pub struct Lookup {
    asked: usize,
    /// The keys that were asked for, then the padding.
    keys: Vec<Vec<u8>>,
    blinds: Vec<VoprfClient<Suite>>,
    request: Vec<u8>,
}

impl Lookup {
    /// Blinds 1 to 1,024 keys, each with fresh randomness.
    pub fn new(keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Self> {
        let keys = keys.into_iter().take(MAX_ASKED + 1);
        let mut keys: Vec<_> = keys.map(|key| key.as_ref().to_vec()).collect();
        let asked = keys.len();
        ensure!(
            (1..=MAX_ASKED).contains(&asked),
            "a lookup must have 1 to {MAX_ASKED} keys"
        );
        // Once blinded, a key that is repeated looks like any other.
        keys.resize(asked.next_multiple_of(PAD_TO), vec![0]);
        let (mut blinds, mut elements) = (Vec::new(), Vec::<Element>::new());
        for key in &keys {
            check_key(key)?;
            let blinded = VoprfClient::<Suite>::blind(key, &mut OsRng)
                .map_err(|error| Error::Invalid(format!("a key cannot be blinded: {error}")))?;
            blinds.push(blinded.state);
            elements.push(blinded.message.serialize().into());
        }
        Ok(Self {
            asked,
            keys,
            blinds,
            request: REQUEST.encode(&elements),
        })
    }

    /// What to send to the holder. It shows only the number of keys, rounded up to a multiple of 8.
    pub fn request(&self) -> &[u8] {
        &self.request
    }

    /// For each key in order, whether the holder has it. Fails unless the answer is proved to be
    /// for this request, and under the same secret as the tags.
    pub fn finish(&self, answer: &[u8], tags: &[u8]) -> Result<Vec<bool>> {
        let (public, tags): Tags = TAGS.decode(tags)?;
        if !tags.is_sorted() {
            return Err(TAGS.error("they are out of order"));
        }
        let (elements, proof): Answer = ANSWER.decode(answer)?;
        if elements.len() != self.keys.len() {
            return Err(ANSWER.error("it has another number of keys than the lookup"));
        }
        let unblind = || -> voprf::Result<Vec<bool>> {
            let elements = elements
                .iter()
                .map(|it| EvaluationElement::<Suite>::deserialize(it));
            let elements = elements.collect::<Result<Vec<_>, _>>()?;
            let (proof, public) = (
                Proof::deserialize(proof)?,
                Suite::deserialize_elem(&public)?,
            );
            VoprfClient::batch_finalize(&self.keys, &self.blinds, &elements, &proof, public)?
                .take(self.asked)
                .map(|output| Ok(tags.binary_search(&tag(&output?)).is_ok()))
                .collect()
        };
        unblind()
            .map_err(|_| ANSWER.error("its proof does not hold for this lookup and these tags"))
    }
}

impl fmt::Debug for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookup")
            .field("asked", &self.asked)
            .finish_non_exhaustive()
    }
}
