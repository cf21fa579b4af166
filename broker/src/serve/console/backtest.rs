//! Runs a backtest for the page, which gets a plot of all results and the first few themselves.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use harken_sdk::wire::request::Parameters;
use harken_sdk::{Client, Envelope, Envelopes};
use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::plot::Plot;
use super::routes::Lines;
use crate::serve::driver::json;

const MOST_SHOWN: usize = 200;
const SHOWN_BYTES: usize = 2 << 20;
const REPORT_EVERY: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
pub(super) struct Request {
    query: String,
    #[serde(default)]
    parameters: Parameters,
    since: Option<String>,
    until: Option<String>,
}

#[derive(Serialize)]
struct Line<'a> {
    /// Those that no earlier line has had.
    results: Vec<Envelope>,
    count: u64,
    plot: &'a Plot,
    done: u64,
    total: u64,
    finished: bool,
    notes: Vec<&'a String>,
}

struct Run {
    pages: Envelopes,
    plot: Plot,
    count: u64,
    bytes: usize,
    is_finished: bool,
}

pub(super) async fn start(client: &Client, request: Request) -> Result<Lines, Failure> {
    let query = client.query(request.query);
    let query = (request.parameters.iter()).fold(query, |it, (name, value)| it.bind(name, value));
    let query = request.since.iter().fold(query, |it, time| it.since(time));
    let query = request.until.iter().fold(query, |it, time| it.until(time));
    let run = Run {
        pages: query.start().await?,
        plot: Plot::default(),
        count: 0,
        bytes: 0,
        is_finished: false,
    };
    let lines = stream::unfold(run, |mut run| async {
        match run.is_finished {
            true => None,
            false => Some((run.next_line().await, run)),
        }
    });
    Ok(lines.boxed())
}

impl Run {
    async fn next_line(&mut self) -> Result<Bytes, Failure> {
        let (mut results, begun) = (Vec::new(), Instant::now());
        while !self.is_finished && begun.elapsed() < REPORT_EVERY {
            let page = self.pages.next_page().await?;
            self.is_finished = page.is_none();
            for result in page.into_iter().flatten() {
                if let Ok(time) = result.time.parse() {
                    self.plot.add(time, result.data.get());
                }
                self.count += 1;
                if self.count <= MOST_SHOWN as u64 && self.bytes < SHOWN_BYTES {
                    self.bytes += result.data.get().len();
                    results.push(result);
                }
            }
        }
        let (done, total) = self.pages.progress();
        let notes = self.pages.losses().iter().chain(self.pages.remarks());
        Ok(json(&Line {
            results,
            count: self.count,
            plot: &self.plot,
            done,
            total,
            finished: self.is_finished,
            notes: notes.collect(),
        }))
    }
}
