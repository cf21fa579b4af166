//! The settings of a source that say how its messages become events.

use harken_annotate::{Options, Settings};
use harken_lang::{Name, Path};
use harken_sdk::wire::request::AddSource;
use harken_sdk::{Refusal, SourceInfo};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::catalog::{bad_request, json, parse};

// A record that leaves it out means this for good.
const USUAL_TIMEOUT_MS: u64 = 300_000;
const LONGEST_TIMEOUT_MS: u64 = 7 * 86_400_000;
const MOST_ANNOTATORS: usize = 8;
/// All sources are listed in one message.
const READING_BYTES: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::serve) struct Annotation {
    reading: Map<String, Value>,
    pub(in crate::serve) annotators: Vec<String>,
    timeout_ms: Option<u64>,
}

impl Annotation {
    pub(super) fn of(request: &AddSource) -> Result<Self, Refusal> {
        let annotation = Self {
            reading: request.reading.clone(),
            annotators: request.annotators.clone(),
            timeout_ms: request.annotator_timeout_ms,
        };
        let fault = if json(&annotation.reading).len() > READING_BYTES {
            format!("the settings for reading take {READING_BYTES} bytes at most")
        } else if annotation.annotators.len() > MOST_ANNOTATORS {
            format!("a source takes {MOST_ANNOTATORS} annotators at most")
        } else if annotation.timeout_ms.is_some() && annotation.annotators.is_empty() {
            "annotator-timeout is for a source with an annotator".to_owned()
        } else if !(1..=LONGEST_TIMEOUT_MS).contains(&annotation.timeout_ms()) {
            "annotator-timeout lies between 1ms and 1w".to_owned()
        } else {
            annotation.checked()?;
            annotation
                .annotators
                .iter()
                .try_for_each(|name| parse::<Name>(name).map(drop))?;
            return Ok(annotation);
        };
        Err(bad_request(fault))
    }

    fn checked(&self) -> Result<Options, Refusal> {
        let settings = Settings::deserialize(&self.reading).map_err(bad_request)?;
        Options::new(&settings).map_err(bad_request)
    }

    /// For a source whose events have their time in `field`.
    pub(in crate::serve) fn options(&self, field: Option<&Path>) -> Options {
        // They were checked when the source was added.
        let options = self.checked().unwrap_or_default();
        field.into_iter().cloned().fold(options, Options::timed_by)
    }

    pub(super) fn timeout_ms(&self) -> u64 {
        self.timeout_ms.unwrap_or(USUAL_TIMEOUT_MS)
    }

    pub(super) fn describe(&self, info: &mut SourceInfo) {
        info.reading = self.reading.clone();
        info.annotators = self.annotators.clone();
    }
}
