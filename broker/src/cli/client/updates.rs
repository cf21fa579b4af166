//! `harken tail --provisional`: prints provisional results and their verdicts, a JSON object a line.

use std::collections::BTreeMap;

use futures_util::StreamExt;
use harken_sdk::{Error, Follow, Match, ResultId, Update, Withdrawal};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::cli::exit::note;
use crate::cli::io::listing::json_lines;

#[derive(Default, Serialize)]
struct Line {
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    number: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<ResultId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seen: Option<f64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    bounds: BTreeMap<String, (Option<f64>, Option<f64>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<RawValue>>,
}

impl Line {
    fn of(update: Update<Box<RawValue>>) -> Option<Self> {
        let exact = |kind, number, result: Match<Box<RawValue>>| Self {
            kind,
            number,
            id: Some(result.id),
            time: Some(result.time),
            data: Some(result.data),
            ..Self::default()
        };
        Some(match update {
            Update::Provisional(result) => Self {
                kind: "provisional",
                number: Some(result.number),
                time: Some(result.time),
                seen: Some(result.seen),
                bounds: result.bounds,
                data: Some(result.data),
                ..Self::default()
            },
            Update::Confirmed(number, result) => exact("confirmed", Some(number), result),
            Update::Corrected(number, result) => exact("corrected", Some(number), result),
            Update::Exact(result) => exact("exact", None, result),
            Update::Withdrawn(number, why) => Self {
                kind: "withdrawn",
                number: Some(number),
                reason: Some(match why {
                    Withdrawal::Forgotten => "forgotten",
                    _ => "refuted",
                }),
                ..Self::default()
            },
            _ => return None,
        })
    }
}

/// Ends after `count` lines, or after a silence of `patience`.
pub(super) async fn print(
    follow: Follow,
    count: Option<u64>,
    patience: std::time::Duration,
) -> anyhow::Result<()> {
    let mut updates = follow.start().await?;
    let (mut printed, mut has_gaps) = (0, false);
    while count != Some(printed)
        && let Ok(Some(next)) = tokio::time::timeout(patience, updates.next()).await
    {
        match next.map(Line::of) {
            Ok(None) => {}
            Ok(Some(line)) => {
                json_lines([line])?;
                printed += 1;
            }
            Err(gap @ (Error::Undelivered { .. } | Error::Lagged { .. })) => {
                note(format_args!("warning: {gap}"));
                has_gaps = true;
            }
            Err(error) => return Err(error.into()),
        }
    }
    anyhow::ensure!(!has_gaps, "some results are missing from the output");
    Ok(())
}
