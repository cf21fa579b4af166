//! Reading a topic: each stored result once and in order, whatever NATS drops on the way.
//!
//! Invariant: every stored result up to `cursor` has been queued. A live message names the one
//! before it on its topic, so a gap shows at once, and is filled from the stored results. A lost
//! last message shows nothing, so a silent topic is asked about too. Nor does a move to another
//! shard's stream, so a live message is taken only from the stream that the last result came from.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use async_nats::Message;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::wire::reply::{Failure, Page, Stored};
use crate::wire::request::{self, Position, verb};
use crate::wire::subject;
use crate::{Client, Diagnostic, Error, Refusal, Result, ResultId};

const SILENCE: Duration = Duration::from_secs(1);
/// For another owner's topic, which NATS does not let this client hear.
const POLL: Duration = Duration::from_millis(250);
/// Places in other shards' streams are kept fresh, or retention would seem to have passed them.
const REFRESH: Duration = Duration::from_secs(5);
/// A cluster can lose a request or its answer with no connection breaking.
const PAGE_TIMEOUT: Duration = Duration::from_secs(45);
const RETRY: Duration = Duration::from_millis(250);

impl Client {
    /// Begins reading the results of the owner's subscription `name`, by default from now on.
    /// The subscription need not exist yet, or any longer.
    ///
    /// Another owner's is `owner.name`. Its stored results are asked for four times a second, and
    /// under a policy a rule must allow all of them, whole.
    pub fn tail(&self, name: impl Into<String>) -> Tail {
        Tail {
            client: self.clone(),
            name: name.into(),
            from: Position::End,
        }
    }
}

/// A reader of a topic being set up.
#[derive(Debug)]
#[must_use = "nothing happens until `start`"]
pub struct Tail {
    client: Client,
    name: String,
    from: Position,
}

impl Tail {
    /// Begins with the oldest stored result.
    pub fn from_start(mut self) -> Self {
        self.from = Position::Start;
        self
    }

    /// Begins with the result that follows `id`.
    pub fn resume(mut self, id: ResultId) -> Self {
        self.from = Position::After(id);
        self
    }

    /// Starts reading. `Box<serde_json::value::RawValue>` as `T` leaves the data as it came.
    pub async fn start<T: DeserializeOwned>(self) -> Result<Results<T>> {
        let Self { client, name, from } = self;
        let (owner, short) = name.split_once('.').unwrap_or((client.owner(), &name));
        if !subject::is_token(owner) || !subject::is_token(short) {
            let message = format!("{name:?} cannot be a name, which is one token of a subject");
            return Err(Error::Invalid(message));
        }
        let topic = format!("topics.{owner}.{short}");
        let (live, patience) = if owner == client.owner() {
            // NATS takes this before the request below, so nothing falls between the two.
            let live = client.nats.subscribe(topic.clone()).await;
            let live = live.map_err(|error| Error::Unanswered {
                verb: verb::READ,
                reason: error.to_string(),
            })?;
            (live.boxed(), SILENCE)
        } else {
            (stream::pending().boxed(), POLL)
        };
        let mut reader = Reader {
            client,
            name,
            topic: topic.clone(),
            live,
            patience,
            cursor: Vec::new(),
            seen: Vec::new(),
            shard: 0,
            refreshed: Instant::now(),
            behind: false,
            ready: VecDeque::new(),
        };
        reader.read_page(from).await?;
        let stored = stream::unfold(reader, |mut reader| async {
            Some((reader.next().await?, reader))
        });
        Ok(Results {
            topic,
            warnings: Vec::new(),
            stored: stored.fuse().boxed(),
            decode: Match::decode,
        })
    }
}

/// One result. It dereferences to its data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Match<T> {
    /// Its id, to [resume](Tail::resume) from.
    pub id: ResultId,
    /// Its time, in RFC 3339.
    pub time: String,
    /// How many results a throttle dropped before it.
    pub suppressed: u64,
    /// The event, or the columns that the query selects.
    pub data: T,
}

impl<T: DeserializeOwned> Match<T> {
    fn decode(
        Stored {
            id,
            time,
            suppressed,
            failed,
            data,
        }: Stored,
    ) -> Result<Self> {
        let misfit = |reason| Error::Decode { id, reason };
        if failed {
            let Failure { error } = serde_json::from_str(data.get()).map_err(misfit)?;
            return Err(Error::Undelivered { id, reason: error });
        }
        Ok(Self {
            id,
            time,
            suppressed,
            data: serde_json::from_str(data.get()).map_err(misfit)?,
        })
    }
}

impl From<Match<Box<RawValue>>> for Stored {
    fn from(result: Match<Box<RawValue>>) -> Self {
        Self {
            id: result.id,
            time: result.time,
            suppressed: result.suppressed,
            failed: false,
            data: result.data,
        }
    }
}

impl<T> Deref for Match<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

/// The results of a topic, as a [`Stream`]. It waits through restarts of NATS and of the broker,
/// and goes on after an error. Dropping it leaves the subscription in place.
#[must_use = "streams do nothing unless polled"]
pub struct Results<T> {
    topic: String,
    warnings: Vec<Diagnostic>,
    stored: BoxStream<'static, Result<Stored>>,
    decode: fn(Stored) -> Result<Match<T>>,
}

impl<T> Results<T> {
    /// The subject that is read.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The warnings about the query, if [`Subscribe::start`](crate::Subscribe::start) made this.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    pub(crate) fn warned_of(self, warnings: Vec<Diagnostic>) -> Self {
        Self { warnings, ..self }
    }
}

impl<T> Stream for Results<T> {
    type Item = Result<Match<T>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let decode = self.decode;
        self.stored
            .poll_next_unpin(context)
            .map(|next| next.map(|stored| stored.and_then(decode)))
    }
}

impl<T> fmt::Debug for Results<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Results")
            .field("topic", &self.topic)
            .finish_non_exhaustive()
    }
}

struct Reader {
    client: Client,
    name: String,
    topic: String,
    live: BoxStream<'static, Message>,
    /// How long `live` is waited for before the stored results are asked.
    patience: Duration,
    /// A sequence number of each shard's result stream.
    cursor: Vec<u64>,
    seen: Vec<u64>,
    /// That of the last stored result.
    shard: usize,
    refreshed: Instant,
    /// Whether stored results must be read before the next live one.
    behind: bool,
    ready: VecDeque<Result<Stored>>,
}

impl Reader {
    async fn next(&mut self) -> Option<Result<Stored>> {
        loop {
            if let Some(next) = self.ready.pop_front() {
                return Some(next);
            }
            if self.behind {
                match self.read_page(Position::Cursor(self.cursor.clone())).await {
                    Ok(()) => {}
                    Err(error) if passes(&error) => tokio::time::sleep(RETRY).await,
                    Err(error) => {
                        tokio::time::sleep(RETRY).await;
                        return Some(Err(error));
                    }
                }
            } else {
                match tokio::time::timeout(self.patience, self.live.next()).await {
                    Ok(message) => self.receive(&message?),
                    Err(_) => self.behind = true,
                }
            }
        }
    }

    fn receive(&mut self, message: &Message) {
        let Some(headers) = &message.headers else {
            return;
        };
        let Some(results) = Stored::from_message(headers, &message.payload) else {
            return;
        };
        let number = |name: &str| headers.get(name)?.as_str().parse::<u64>().ok();
        // A fast result has neither header, as it was never stored.
        if let Some((sequence, previous)) =
            number("Nats-Sequence").zip(number("Nats-Last-Sequence"))
        {
            let shard = results.first().map_or(0, |it| it.id.shard() as usize);
            let is_stale = self.cursor.len() > 1 && self.refreshed.elapsed() > REFRESH;
            match self.cursor.get_mut(shard) {
                Some(cursor) if sequence <= *cursor => return,
                Some(cursor) if previous <= *cursor && shard == self.shard && !is_stale => {
                    *cursor = sequence;
                }
                _ => {
                    self.behind = true;
                    return;
                }
            }
        }
        self.ready.extend(results.into_iter().map(Ok));
    }

    async fn read_page(&mut self, from: Position) -> Result<()> {
        let request = request::Read {
            name: self.name.clone(),
            from,
            seen: self.seen.clone(),
        };
        let page = tokio::time::timeout(PAGE_TIMEOUT, self.client.call(verb::READ, &request));
        let page: Page = page.await.map_err(|_| Error::Unanswered {
            verb: verb::READ,
            reason: "no page came".to_owned(),
        })??;
        self.seen = page.seen;
        if page.expired {
            self.ready.push_back(Err(Error::Lagged {
                topic: self.topic.clone(),
            }));
        }
        if let Some(last) = page.results.last() {
            self.shard = last.id.shard() as usize;
        }
        self.ready.extend(page.results.into_iter().map(Ok));
        (self.cursor, self.refreshed) = (page.cursor, Instant::now());
        self.behind = page.more;
        Ok(())
    }
}

/// Whether waiting can mend this.
fn passes(error: &Error) -> bool {
    matches!(error, Error::NoBroker { .. } | Error::Unanswered { .. })
        || error.code() == Some(Refusal::UNAVAILABLE)
}
