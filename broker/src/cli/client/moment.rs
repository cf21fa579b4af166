//! Times and durations, as people type and read them.

use anyhow::{Result, anyhow};
use harken_lang::{Duration, Time};

use crate::clock::wall_clock;

#[derive(clap::Args)]
pub(super) struct Period {
    /// From this time on: a date, a time (UTC unless it has an offset), or a duration ago
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub(super) since: Option<Time>,
    /// Up to this time, which is left out
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub(super) until: Option<Time>,
}

pub(super) fn moment(text: &str) -> Result<Time> {
    moment_at(text, wall_clock())
}

fn moment_at(text: &str, now: Time) -> Result<Time> {
    let text = text.trim();
    if text == "now" {
        return Ok(now);
    }
    if let Ok(ago) = text.trim_end_matches("ago").trim_end().parse::<Duration>() {
        return Ok(now - ago);
    }
    let mut completed = ["", "Z", "T00:00Z"].into_iter();
    completed
        .find_map(|rest| format!("{text}{rest}").parse().ok())
        .ok_or_else(|| {
            anyhow!(
                "expected a date (2013-01-31), a time (2013-01-31T08:00, or with an offset as in \
                 2013-01-31T08:00-05:00) or a duration ago (2h, 7d)"
            )
        })
}

/// A duration of the protocol, to be shown.
pub(super) fn span(ms: u64) -> Duration {
    Duration::from_nanos(ms.saturating_mul(1_000_000).try_into().unwrap_or(i64::MAX))
}

/// A time that the broker has given, without its fraction.
pub(super) fn to_the_second(time: &str) -> String {
    format!("{}Z", time.split(['.', 'Z']).next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_times_and_durations_are_read() {
        let now = "2013-02-10T12:00:00Z".parse().unwrap();
        let read = |text| moment_at(text, now).map(|time| time.to_string());
        for (text, time) in [
            ("2013-01-31", "2013-01-31T00:00:00Z"),
            ("2013-01-31 08:00", "2013-01-31T08:00:00Z"),
            ("2013-01-31T08:00:01-05:00", "2013-01-31T13:00:01Z"),
            ("1d2h", "2013-02-09T10:00:00Z"),
            ("2h ago", "2013-02-10T10:00:00Z"),
            ("now", "2013-02-10T12:00:00Z"),
        ] {
            assert_eq!(read(text).unwrap(), time);
        }
        for text in ["", "2013", "2013-02-30", "03/04/2013", "yesterday"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
