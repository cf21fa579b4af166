//! A topic's newest results, and then each as it comes.
//!
//! Invariant: a line goes out at most four times a second, with the newest few and a count of the
//! rest, so no topic can swamp a browser.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::stream::{self, StreamExt};
use harken_sdk::wire::reply::Stored;
use harken_sdk::{Client, Error, Results};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::failure::Failure;
use super::routes::Lines;
use crate::serve::driver::json;

const MOST_RESULTS: usize = 50;
const LINE_BYTES: usize = 1 << 20;
const GATHERING: Duration = Duration::from_millis(250);
/// After this long an empty line goes out, by which a session that has ended is noticed.
const SILENCE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
pub(super) struct Request {
    name: String,
}

#[derive(Default, Serialize)]
struct Line {
    results: VecDeque<Stored>,
    /// How many came before these, and are left out.
    skipped: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

pub(super) async fn start(client: Client, Request { name }: Request) -> Result<Lines, Failure> {
    let results = client.latest(&name, MOST_RESULTS).await?;
    let tail = match results.last() {
        Some(last) => client.tail(name).resume(last.id),
        None => client.tail(name).from_start(),
    };
    let live = stream::unfold(tail.start().await?, |mut results| async {
        Some((gather(&mut results).await, results))
    });
    let first = Line {
        results: results.into(),
        ..Line::default()
    };
    let lines = stream::iter([Ok(first)]).chain(live);
    Ok(lines.map(|line| line.map(|it| json(&it))).boxed())
}

async fn gather(results: &mut Results<Box<RawValue>>) -> Result<Line, Failure> {
    let (mut line, mut bytes, begun) = (Line::default(), 0, Instant::now());
    let mut deadline = begun + SILENCE;
    while Instant::now() < deadline
        && let Ok(next) = timeout_at(deadline, results.next()).await
    {
        deadline = begun + GATHERING;
        match next.ok_or_else(|| Error::Invalid("the connection is closed".into()))? {
            Ok(it) => {
                bytes += it.data.get().len();
                line.results.push_back(it.into());
            }
            Err(error @ (Error::Lagged { .. } | Error::Undelivered { .. })) => {
                line.note = Some(error.to_string());
            }
            Err(error) => return Err(error.into()),
        }
        while line.results.len() > MOST_RESULTS || bytes > LINE_BYTES && line.results.len() > 1 {
            bytes -= line.results.pop_front().map_or(0, |it| it.data.get().len());
            line.skipped += 1;
        }
    }
    Ok(line)
}
