//! An error as the page gets it: the protocol's `{"error":{"code","message"}}`, with a status.

use std::fmt::Display;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use harken_sdk::wire::reply;
use harken_sdk::{Error, Refusal};

use crate::serve::driver::json;

/// There is no session, or no longer.
pub(super) const NO_SESSION: &str = "no_session";
/// A name and a password are needed, or were wrong.
pub(super) const SIGN_IN: &str = "sign_in";
/// A policy is in force, and NATS cannot tell who anyone is.
pub(super) const LOCKED: &str = "locked";
pub(super) const TOO_MANY: &str = "too_many";

#[derive(Debug)]
pub(super) struct Failure(pub(super) Refusal);

impl Failure {
    pub(super) fn new(code: &str, message: impl Display) -> Self {
        Self(Refusal::new(code, message))
    }

    pub(super) fn body(self) -> Bytes {
        json(&reply::Failure { error: self.0 })
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => Self(refusal),
            Error::Invalid(_) => Self::new(Refusal::BAD_REQUEST, error),
            Error::Denied { .. } => Self::new(Refusal::FORBIDDEN, error),
            // Their messages name the NATS servers, which is no business of a visitor's.
            Error::Connect { reason, .. } => Self::new(
                Refusal::UNAVAILABLE,
                format!("the console cannot connect to NATS: {reason}"),
            ),
            Error::NoBroker { .. } => Self::new(Refusal::UNAVAILABLE, "no broker answers"),
            _ => Self::new(Refusal::UNAVAILABLE, error),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.0.code.as_str() {
            NO_SESSION | SIGN_IN => StatusCode::UNAUTHORIZED,
            LOCKED | Refusal::FORBIDDEN => StatusCode::FORBIDDEN,
            TOO_MANY => StatusCode::TOO_MANY_REQUESTS,
            Refusal::NOT_FOUND => StatusCode::NOT_FOUND,
            Refusal::CONFLICT => StatusCode::CONFLICT,
            Refusal::TOO_LARGE => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::UNAVAILABLE => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        (status, reply(self.body())).into_response()
    }
}

pub(super) fn reply(json: Bytes) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], json).into_response()
}
