//! What can go wrong. Each message is one line that holds its cause.

use crate::{Diagnostic, Refusal, ResultId};

/// The outcome of a call of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) const WRONG_LOGIN: &str = "authorization violation: the login is missing or wrong";

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument cannot be used: a name, a subject, a URL, a value that is not JSON.
    #[error("{0}")]
    Invalid(String),
    /// The NATS server cannot be reached, or turns the client away.
    #[error("cannot connect to NATS at {url}: {reason}")]
    #[non_exhaustive]
    Connect {
        /// The server, without credentials.
        url: String,
        /// What happened.
        reason: String,
    },
    /// NATS's permissions forbid it, so nothing reached the broker.
    #[error("NATS does not let this user {action} `{subject}`")]
    #[non_exhaustive]
    Denied {
        /// `publish on` or `subscribe to`.
        action: &'static str,
        /// The subject.
        subject: String,
    },
    /// The NATS server is there, but no broker is.
    #[error("no harken broker answers at {url}; start one with `harken serve --nats {url}`")]
    #[non_exhaustive]
    NoBroker {
        /// The server, without credentials.
        url: String,
    },
    /// The broker declined. Nothing changed, unless the code is [`Refusal::UNAVAILABLE`].
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A request went out and no usable answer came back. A change may have taken effect.
    #[error("no answer to `{verb}`: {reason}")]
    #[non_exhaustive]
    Unanswered {
        /// The request's verb.
        verb: &'static str,
        /// What happened instead.
        reason: String,
    },
    /// Events were not acknowledged. Those counted in `acknowledged` are stored; later ones may be.
    #[error("cannot publish on `{subject}`, after {acknowledged} acknowledged events: {reason}")]
    #[non_exhaustive]
    Publish {
        /// The subject of the first message that failed.
        subject: String,
        /// How many events were acknowledged before it.
        acknowledged: u64,
        /// What happened.
        reason: String,
    },
    /// A file could not be read.
    #[error("cannot read {name}: {reason}")]
    #[non_exhaustive]
    Read {
        /// The file.
        name: String,
        /// What happened.
        reason: std::io::Error,
    },
    /// A result does not fit the type asked for. The stream goes on.
    #[error("result {id} does not have the expected shape: {reason}")]
    #[non_exhaustive]
    Decode {
        /// The result.
        id: ResultId,
        /// What does not fit.
        reason: serde_json::Error,
    },
    /// A result could not be delivered, being too large for NATS. The stream goes on.
    #[error("result {id} was not delivered: {reason}")]
    #[non_exhaustive]
    Undelivered {
        /// The result.
        id: ResultId,
        /// Why.
        reason: Refusal,
    },
    /// The reader fell behind the results that are kept. The stream goes on with the oldest.
    #[error("results of `{topic}` may have expired before they were read")]
    #[non_exhaustive]
    Lagged {
        /// The topic.
        topic: String,
    },
}

impl Error {
    /// What is wrong with the query, if the broker refused one. Otherwise empty.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        match self {
            Self::Refused(refusal) => &refusal.diagnostics,
            _ => &[],
        }
    }

    /// Whether NATS turned the client away for its login, or for having none.
    pub fn is_wrong_login(&self) -> bool {
        matches!(self, Self::Connect { reason, .. } if reason == WRONG_LOGIN)
    }

    /// The code of the broker's refusal, if this is one.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Refused(refusal) => Some(&refusal.code),
            _ => None,
        }
    }
}

/// Turns what a caller passed as `what` into JSON.
pub(crate) fn to_json(
    what: &str,
    value: &(impl serde::Serialize + ?Sized),
) -> Result<Box<serde_json::value::RawValue>> {
    serde_json::value::to_raw_value(value)
        .map_err(|reason| Error::Invalid(format!("{what} cannot be written as JSON: {reason}")))
}
