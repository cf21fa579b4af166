//! Turns what a caller passes into what a request holds.

use std::time::Duration;

use serde::Serialize;

use crate::error::to_json;
use crate::wire::request::Parameters;
use crate::{Error, Result};

/// Parameters, and the first that could not be written, so that `bind` can chain.
#[derive(Debug, Default)]
pub(crate) struct Bindings {
    values: Parameters,
    failure: Option<Error>,
}

impl Bindings {
    pub(crate) fn bind(&mut self, name: String, value: &impl Serialize) {
        match to_json(&format!("the value of `${name}`"), value) {
            Ok(value) => drop(self.values.insert(name, value)),
            Err(error) => drop(self.failure.get_or_insert(error)),
        }
    }

    pub(crate) fn finish(self) -> Result<Parameters> {
        self.failure.map_or(Ok(self.values), Err)
    }
}

/// Rounds up, so that a short period is not taken for "off".
pub(crate) fn milliseconds(period: Duration) -> u64 {
    u64::try_from(period.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

pub(crate) fn texts(all: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    all.into_iter().map(Into::into).collect()
}
