//! What gateways say to each other, and how it is sealed.
//!
//! A message goes on `harken.peer.<to>.<from>`. Its payload is a byte for the format, and then
//! padded JSON, sealed from the sender's key to the receiver's and bound to that subject.

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use harken_privacy::baskets::Scheme;
use harken_privacy::channel::{Identity, PublicKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

const FORMAT: u8 = 1;
/// The most data in one message. In base64, padded and sealed, it still fits the 1 MiB that a NATS
/// server takes by default.
pub(super) const PIECE_BYTES: usize = 384 << 10;
pub(super) const MESSAGE_BYTES: usize = 1 << 20;
const SHORTEST: usize = 1024;

/// One step of a call. The caller numbers her calls at random.
#[derive(Serialize, Deserialize)]
pub(super) struct Message {
    pub(super) call: u64,
    pub(super) step: Step,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Hello,
    /// A random number that admits one request.
    Ticket(u64),
    Request {
        ticket: u64,
        request: Request,
    },
    Reply(Reply),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Request {
    /// What the exporting side calls it.
    pub(super) export: String,
    pub(super) body: Body,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    Release(Release),
    /// The first step of a joint total. `terms` is a digest of the measures and the parties.
    Join {
        round: u64,
        terms: String,
        period: Period,
    },
    /// The second step, with what the other parties offered the receiver in the first.
    Contribute {
        round: u64,
        offers: Vec<(PublicKey, Blob)>,
    },
    Lookup {
        question: u64,
        blinded: Blob,
    },
    Tags {
        question: u64,
        offset: usize,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Release {
    /// Random, so that an export that starts anew does not seem to repeat itself.
    pub(super) series: u64,
    pub(super) number: u64,
    pub(super) content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    Records(Vec<Box<RawValue>>),
    Baskets {
        scheme: Scheme,
        count: usize,
        batch: Blob,
    },
}

/// In nanoseconds since 1970. `until` is left out.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Period {
    pub(super) since: Option<i64>,
    pub(super) until: Option<i64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reply {
    /// The release is in the receiver's broker.
    Taken,
    Offers(Vec<(PublicKey, Blob)>),
    Share(Blob),
    Evaluated {
        answer: Blob,
        tag_bytes: usize,
    },
    Tags(Blob),
    Refused(String),
    /// The receiver has trouble of its own, which it keeps to itself. The call may be repeated.
    Later,
}

/// Bytes, which stand in JSON as base64.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Blob(pub(super) Vec<u8>);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(from)?);
        bytes.map(Self).map_err(de::Error::custom)
    }
}

pub(super) fn subject(to: &str, from: &str) -> String {
    format!("harken.peer.{to}.{from}")
}

fn context(subject: &str) -> Vec<u8> {
    format!("harken gateway {FORMAT} {subject}").into_bytes()
}

impl Message {
    pub(super) fn seal(&self, from: &Identity, to: &PublicKey, subject: &str) -> Result<Vec<u8>> {
        let mut json = serde_json::to_vec(self)?;
        json.resize(padded(json.len()), b' ');
        Ok([&[FORMAT], &*from.seal(to, &context(subject), &json)?].concat())
    }

    /// An error never quotes the payload.
    pub(super) fn open(
        payload: &[u8],
        to: &Identity,
        from: &PublicKey,
        subject: &str,
    ) -> Result<Self> {
        let sealed = match payload {
            _ if payload.len() > MESSAGE_BYTES => bail!("it is larger than 1 MiB"),
            [FORMAT, sealed @ ..] => sealed,
            _ => bail!("it is not in format {FORMAT}"),
        };
        let json = to.open(from, &context(subject), sealed).ok();
        let json = json.context("it is not sealed with that peer's key, or not for ours")?;
        let message = serde_json::from_slice(&json).ok();
        message.context("it is sealed rightly, but malformed")
    }
}

/// Hides the length of a short message, and of a long one all but its size to within an eighth.
fn padded(length: usize) -> usize {
    length.next_multiple_of((length.next_power_of_two() / 16).max(SHORTEST))
}
