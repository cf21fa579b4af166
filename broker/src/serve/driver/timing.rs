//! The settings of a source whose events say when they happened.

use harken_lang::{Duration, Path};
use harken_matcher::Timing;
use harken_sdk::wire::request::AddSource;
use harken_sdk::{Refusal, SourceInfo};
use serde::{Deserialize, Serialize};

use super::catalog::{bad_request, parse};
use crate::serve::stored;

// A record that leaves a setting out means these for good.
const USUAL_IDLE_MS: u64 = 60_000;
const USUAL_MAX_SKEW_MS: u64 = 3_600_000;
/// A hundred years, as in queries.
const LONGEST_MS: u64 = 36_525 * 86_400_000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct EventTime {
    #[serde(with = "stored::text")]
    pub(super) field: Path,
    lateness_ms: u64,
    /// 0 is never.
    idle_ms: u64,
    max_skew_ms: u64,
}

impl EventTime {
    /// `None` if the source's events are to take their arrival time.
    pub(super) fn of(request: &AddSource) -> Result<Option<Self>, Refusal> {
        let settings = [request.lateness_ms, request.idle_ms, request.max_skew_ms];
        match (&request.time, settings.into_iter().flatten().max()) {
            (None, None) => Ok(None),
            (None, Some(_)) => Err(bad_request(
                "lateness, idle and max-skew are for a source with a time field",
            )),
            (_, Some(longest)) if longest > LONGEST_MS => Err(bad_request(
                "lateness, idle and max-skew are 100 years at most",
            )),
            (Some(field), _) => Ok(Some(Self {
                field: parse(field)?,
                lateness_ms: request.lateness_ms.unwrap_or(0),
                idle_ms: request.idle_ms.unwrap_or(USUAL_IDLE_MS),
                max_skew_ms: request.max_skew_ms.unwrap_or(USUAL_MAX_SKEW_MS),
            })),
        }
    }

    pub(super) fn field(&self) -> String {
        self.field.to_string()
    }

    pub(super) fn timing(&self) -> Timing {
        let duration = |ms: u64| Duration::from_nanos(ms as i64 * 1_000_000);
        Timing::field(self.field.clone())
            .lateness(duration(self.lateness_ms))
            .idle((self.idle_ms > 0).then(|| duration(self.idle_ms)))
            .max_skew(duration(self.max_skew_ms))
    }

    pub(super) fn describe(&self, info: &mut SourceInfo) {
        info.time = Some(self.field.to_string());
        info.lateness_ms = Some(self.lateness_ms);
        info.idle_ms = Some(self.idle_ms);
        info.max_skew_ms = Some(self.max_skew_ms);
    }
}
