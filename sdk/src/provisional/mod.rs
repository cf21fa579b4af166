//! A topic's provisional and exact results as one stream.
//!
//! Invariant: every provisional result that is handed out gets one verdict, and every exact result
//! is handed out once and in order, as a verdict or by itself.

mod ledger;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use async_nats::{Message, Subscriber};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use self::ledger::{Claim, Ledger, Verdict};
use crate::wire::load::{PREFIX, PROGRESS, Progress, header};
use crate::wire::request::Named;
use crate::{Client, Error, Match, Result, ResultId, Results, Tail, wire};

const USUAL_CAPACITY: usize = 100_000;
/// Paces the questions about progress, and gives fast results, which are not stored, time to come.
const GRACE: Duration = Duration::from_millis(500);

impl Client {
    /// Begins reading the provisional and exact results of the owner's
    /// [fresh](crate::Subscribe::fresh) subscription `name`, by default from now on.
    pub fn updates(&self, name: impl Into<String>) -> Follow {
        let name = name.into();
        Follow {
            client: self.clone(),
            tail: self.tail(&name),
            name,
            from: Beginning::Now,
            capacity: USUAL_CAPACITY,
        }
    }
}

/// What [`Updates`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Update<T> {
    /// A result from the head of the log. One of the next three will name its number.
    Provisional(Provisional<T>),
    /// The provisional result with this number was right.
    Confirmed(u64, Match<T>),
    /// This takes the place of the provisional result with this number.
    Corrected(u64, Match<T>),
    /// The provisional result with this number no longer stands.
    Withdrawn(u64, Withdrawal),
    /// An exact result for which no provisional one stands.
    Exact(Match<T>),
}

/// Why a provisional result no longer stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Withdrawal {
    /// The exact results have passed it, and it is not among them.
    Refuted,
    /// More than the stream's [capacity](Follow::capacity) awaited a verdict. If it was right, its
    /// exact result comes by itself.
    Forgotten,
}

/// A result that may rest on a part of its input.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Provisional<T> {
    /// Its number in this stream, from 1.
    pub number: u64,
    /// Its time, in RFC 3339.
    pub time: String,
    /// The share of its input that was seen, from 0 to 1.
    pub seen: f64,
    /// For each estimated column, the least and the most that it is likely to be, where known.
    pub bounds: BTreeMap<String, (Option<f64>, Option<f64>)>,
    /// The event, or the columns that the query selects.
    pub data: T,
}

#[derive(Debug)]
enum Beginning {
    Now,
    After(Option<ResultId>),
}

/// A reader of provisional and exact results being set up.
#[derive(Debug)]
#[must_use = "nothing happens until `start`"]
pub struct Follow {
    client: Client,
    name: String,
    tail: Tail,
    from: Beginning,
    capacity: usize,
}

impl Follow {
    /// Begins with the oldest stored result. Provisional results are never stored.
    pub fn from_start(mut self) -> Self {
        self.tail = self.tail.from_start();
        self.from = Beginning::After(None);
        self
    }

    /// Begins with the exact result that follows `id`.
    pub fn resume(mut self, id: ResultId) -> Self {
        self.tail = self.tail.resume(id);
        self.from = Beginning::After(Some(id));
        self
    }

    /// How many provisional results may await a verdict, at some 200 bytes each, before the oldest
    /// is [forgotten](Withdrawal::Forgotten). The default is 100,000.
    pub fn capacity(mut self, results: usize) -> Self {
        self.capacity = results;
        self
    }

    /// Starts reading.
    pub async fn start<T: DeserializeOwned + Send + 'static>(self) -> Result<Updates<T>> {
        let Self { client, name, .. } = self;
        let exact: Results<Box<RawValue>> = self.tail.start().await?;
        let subject = format!("{PREFIX}{}.{name}", client.owner());
        // NATS takes this before the request below.
        let live = client.nats.subscribe(subject).await;
        let live = live.map_err(|error| Error::Unanswered {
            verb: PROGRESS,
            reason: error.to_string(),
        })?;
        let request = Named { name };
        let progress: Progress = client.call(PROGRESS, &request).await?;
        let mut ledger = Ledger::default();
        ledger.note_read(match self.from {
            Beginning::Now => progress.last,
            Beginning::After(id) => id,
        });
        ledger.settle(progress);
        let topic = exact.topic().to_owned();
        let merger = Merger {
            exact,
            live,
            reports: reports(client, request),
            report: None,
            ledger,
            capacity: self.capacity,
            ready: VecDeque::new(),
        };
        let updates = stream::unfold(merger, |mut merger| async {
            Some((merger.next().await?, merger))
        });
        Ok(Updates {
            topic,
            updates: updates.fuse().boxed(),
        })
    }
}

/// The broker's progress, asked for whenever this is polled. A failed call is made again.
fn reports(client: Client, request: Named) -> BoxStream<'static, Progress> {
    let calls = stream::unfold((client, request), |(client, request)| async {
        let progress = client.call(PROGRESS, &request).await.ok();
        tokio::time::sleep(GRACE).await;
        Some((progress, (client, request)))
    });
    calls.filter_map(std::future::ready).boxed()
}

/// Provisional results and their verdicts, as a [`Stream`]. Like [`Results`], it waits through
/// restarts, and goes on after an error.
#[must_use = "streams do nothing unless polled"]
pub struct Updates<T> {
    topic: String,
    updates: BoxStream<'static, Result<Update<T>>>,
}

impl<T> Updates<T> {
    /// The subject of the exact results.
    pub fn topic(&self) -> &str {
        &self.topic
    }
}

impl<T> Stream for Updates<T> {
    type Item = Result<Update<T>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.updates.poll_next_unpin(context)
    }
}

impl<T> fmt::Debug for Updates<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates")
            .field("topic", &self.topic)
            .finish_non_exhaustive()
    }
}

struct Merger<T> {
    exact: Results<Box<RawValue>>,
    live: Subscriber,
    reports: BoxStream<'static, Progress>,
    /// One that waits until the exact results that it speaks of have been read.
    report: Option<Progress>,
    ledger: Ledger,
    capacity: usize,
    ready: VecDeque<Result<Update<T>>>,
}

impl<T: DeserializeOwned> Merger<T> {
    async fn next(&mut self) -> Option<Result<Update<T>>> {
        loop {
            if let Some(next) = self.ready.pop_front() {
                return Some(next);
            }
            if let Some(report) = self.report.take_if(|it| self.ledger.has_read(it)) {
                self.settle(report)?;
                continue;
            }
            let needs_report = self.report.is_none() && self.ledger.len() > 0;
            tokio::select! {
                message = self.live.next() => self.take_provisional(&message?),
                result = self.exact.next() => self.take_exact(result?),
                report = self.reports.next(), if needs_report => self.report = report,
            }
        }
    }

    /// Withdraws what the report has passed, unless a fast result that it speaks of may be unread.
    fn settle(&mut self, report: Progress) -> Option<()> {
        if !self.ledger.is_beyond((report.epoch, report.position))
            && let Some(result) = tokio::task::unconstrained(self.exact.next()).now_or_never()
        {
            self.report = Some(report);
            self.take_exact(result?);
        } else {
            let refuted = |number| Ok(Update::Withdrawn(number, Withdrawal::Refuted));
            let passed = self.ledger.settle(report);
            self.ready.extend(passed.into_iter().map(refuted));
        }
        Some(())
    }

    fn take_exact(&mut self, result: Result<Match<Box<RawValue>>>) {
        match &result {
            Ok(Match { id, .. }) | Err(Error::Undelivered { id, .. }) => {
                self.ledger.note_read(Some(*id));
            }
            // The result that the report waits for may be among the lost.
            Err(_) => self.report = None,
        }
        let update = result.and_then(|raw| {
            let data = decode(raw.id, &raw.data)?;
            let verdict = self.ledger.judge(&raw.time, &raw.data);
            let exact = Match {
                id: raw.id,
                time: raw.time,
                suppressed: raw.suppressed,
                data,
            };
            Ok(match verdict {
                Some(Verdict::Confirms(number)) => Update::Confirmed(number, exact),
                Some(Verdict::Corrects(number)) => Update::Corrected(number, exact),
                None => Update::Exact(exact),
            })
        });
        self.ready.push_back(update);
    }

    fn take_provisional(&mut self, message: &Message) {
        if let Some(read) = self.read(message) {
            self.ready.push_back(read.map(Update::Provisional));
        }
        if self.ledger.len() > self.capacity {
            let forgotten = |number| Ok(Update::Withdrawn(number, Withdrawal::Forgotten));
            self.ready.extend(self.ledger.close_oldest().map(forgotten));
        }
    }

    /// `None` if no broker wrote it, or if it comes too late to be of use.
    fn read(&mut self, message: &Message) -> Option<Result<Provisional<T>>> {
        let headers = message.headers.as_ref()?;
        let text = |name: &str| headers.get(name).map(|value| value.as_str());
        let (epoch, position) = text(header::POSITION)?.split_once('-')?;
        let (epoch, sequence) = (epoch.parse().ok()?, position.parse().ok()?);
        let claim = Claim {
            place: (epoch, sequence),
            time: text(wire::header::TIME)?,
            key: text(header::KEY)
                .map(serde_json::from_str)
                .transpose()
                .ok()?,
            data: serde_json::from_slice(&message.payload).ok()?,
        };
        let seen = text(header::SEEN)?.parse().ok()?;
        let bounds = serde_json::from_str(text(header::BOUNDS).unwrap_or("{}")).ok()?;
        let id = ResultId {
            epoch,
            sequence,
            ordinal: 0,
        };
        let data = match decode(id, claim.data) {
            Ok(data) => data,
            Err(error) => return Some(Err(error)),
        };
        Some(Ok(Provisional {
            time: claim.time.to_owned(),
            number: self.ledger.enter(claim)?,
            seen,
            bounds,
            data,
        }))
    }
}

fn decode<T: DeserializeOwned>(id: ResultId, data: &RawValue) -> Result<T> {
    serde_json::from_str(data.get()).map_err(|reason| Error::Decode { id, reason })
}
