//! An export of records or baskets: gathers its subscription's results into batches, and turns
//! each into what may leave.
//!
//! Invariant: an open batch is only in memory. After a crash it is read again from the broker.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use harken_privacy::baskets::{Randomiser, Scheme};
use harken_privacy::records::Generaliser;
use harken_sdk::{Client, Error, ResultId, Results};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout_at};

use super::feed::{Feed, Health};
use super::file::{Batches, Export, Treatment};
use super::home::{Home, audit, texts_at};
use super::outbox::Outbox;
use super::store::Store;
use super::wire::{Blob, Content, PIECE_BYTES};

/// A batch with this much JSON is closed early.
const BATCH_BYTES: usize = 32 << 20;
/// A larger result is left out, so that any record fits a message.
const RESULT_BYTES: usize = 64 << 10;
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Exporter {
    export: Arc<Export>,
    batches: Arc<Batches>,
    pub(super) owner: Client,
    pub(super) outbox: Outbox,
}

#[derive(Default)]
struct Batch {
    results: Vec<Value>,
    bytes: usize,
    /// Results that were too large or could not be read.
    skipped: usize,
    last: Option<ResultId>,
}

impl Exporter {
    /// When this returns, the next event counts for the export.
    pub(super) async fn open(
        export: &Arc<Export>,
        batches: &Arc<Batches>,
        home: &Home,
        store: &Arc<Store>,
    ) -> Result<Self> {
        let exporter = Self {
            export: export.clone(),
            batches: batches.clone(),
            owner: home.acting_for(&export.owner).await?,
            outbox: Outbox::open(store, &export.name, &export.to)?,
        };
        let (outbox, digest) = (&exporter.outbox, &export.digest);
        if outbox.state.read(|it| it.waits_under_other(digest)) {
            let reason = "its declaration has changed, so its unsent releases are dropped";
            exporter.report_loss(reason).await?;
        }
        outbox.declare(digest)?;
        exporter.feed(home).await?;
        Ok(exporter)
    }

    /// It ends only by failing.
    pub(super) async fn run(&self, home: &Home) -> Result<()> {
        let feed = self.feed(home).await?;
        tokio::select! {
            outcome = self.release(&feed, home) => outcome,
            lost = self.watch(&feed, home) => lost,
        }?;
        bail!("the subscription {} has been removed", feed.name)
    }

    /// Ends when the subscription is lost.
    async fn release(&self, feed: &Feed, home: &Home) -> Result<()> {
        let mut results = feed.read(&self.owner).await?;
        loop {
            self.outbox.room().await;
            let batch = self.gather(&mut results).await?;
            if let Health::Lost = feed.health(home).await? {
                return Ok(());
            }
            let (contents, suppressed) = block_in_place(|| match &self.batches.treatment {
                Treatment::Records { generaliser, .. } => generalise(generaliser, &batch.results),
                Treatment::Baskets { scheme, field } => {
                    Ok((randomise(scheme, field, &batch.results), 0))
                }
            })?;
            let entry = json!({
                "export": self.export.name,
                "results": batch.results.len(),
                "suppressed": suppressed,
                "skipped": batch.skipped,
                "through": batch.last,
            });
            audit(&self.owner, "batch", entry).await?;
            self.outbox
                .commit(contents, batch.last.context("an empty batch")?)?;
        }
    }

    /// The subscription with the declared query. If the file has changed that, or it is lost, a new
    /// one takes over, and what the old one gave and is in no release yet never leaves.
    async fn feed(&self, home: &Home) -> Result<Feed> {
        let Export {
            name, owner, query, ..
        } = &*self.export;
        let state = &self.outbox.state;
        if let Some(feed) = state.read(|state| state.feed.clone()) {
            let reason = match feed.is_of(owner, query) {
                true => match self.resume(feed.clone(), home).await? {
                    Some(feed) => return Ok(feed),
                    None => "its subscription was removed",
                },
                false => "its owner or query has changed",
            };
            self.report_loss(reason).await?;
            feed.remove(home).await;
        }
        let feed = Feed::new(&format!("export-{name}"), owner, query)?;
        state.update(|state| (state.feed, state.is_subscribed) = (Some(feed.clone()), false))?;
        let feed = self.resume(feed, home).await?;
        feed.context("its subscription was removed at once")
    }

    /// Subscribes if that has yet to be done. `None` if the subscription is lost.
    async fn resume(&self, mut feed: Feed, home: &Home) -> Result<Option<Feed>> {
        let state = &self.outbox.state;
        let (has_begun, is_subscribed) = state.read(|it| (it.has_begun, it.is_subscribed));
        if !is_subscribed {
            let since = self.batches.since.filter(|_| !has_begun);
            feed.subscribe(&self.owner, since).await?;
        }
        match feed.health(home).await? {
            Health::Lost => return Ok(None),
            Health::Running { serial } => feed.serial = serial,
            Health::Paused(_) => {}
        }
        state.update(|state| {
            (state.has_begun, state.is_subscribed) = (true, true);
            state.feed = Some(feed.clone());
        })?;
        Ok(Some(feed))
    }

    /// Reports each pause of the subscription, and ends when it is lost.
    async fn watch(&self, feed: &Feed, home: &Home) -> Result<()> {
        let mut was_paused = false;
        loop {
            // A broker that is away must not cost the open batch its time.
            match feed.health(home).await {
                Ok(Health::Lost) => return Ok(()),
                Ok(Health::Paused(reason)) if !was_paused => {
                    let reason = format!("its subscription is paused ({reason})");
                    self.report_loss(&reason).await?;
                    was_paused = true;
                }
                Ok(Health::Running { .. }) => was_paused = false,
                Ok(Health::Paused(_)) | Err(_) => {}
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn gather(&self, results: &mut Results<Box<RawValue>>) -> Result<Batch> {
        let (mut batch, mut due) = (Batch::default(), None);
        while batch.results.len() < self.batches.size && batch.bytes < BATCH_BYTES {
            let can_close = batch.results.len() >= self.batches.treatment.fewest();
            let next = match due.filter(|_| can_close) {
                Some(due) => match timeout_at(due, results.next()).await {
                    Ok(next) => next,
                    Err(_) => break,
                },
                None => results.next().await,
            };
            match next.context("the connection to the broker is closed")? {
                Ok(result) => batch.add(result.id, Some(result.data.get())),
                Err(Error::Undelivered { id, .. } | Error::Decode { id, .. }) => {
                    batch.add(id, None)
                }
                Err(Error::Lagged { .. }) => {
                    self.report_loss("results may have expired in the broker")
                        .await?;
                    continue;
                }
                Err(error) => return Err(error.into()),
            }
            due.get_or_insert(Instant::now() + self.batches.wait.to_std());
        }
        Ok(batch)
    }

    async fn report_loss(&self, reason: &str) -> Result<()> {
        let export = &self.export.name;
        tracing::warn!("export {export} passes over what it has not released: {reason}");
        audit(
            &self.owner,
            "loss",
            json!({"export": export, "reason": reason}),
        )
        .await
    }
}

impl Batch {
    fn add(&mut self, id: ResultId, json: Option<&str>) {
        self.last = Some(id);
        let json = json.filter(|json| json.len() <= RESULT_BYTES);
        match json.and_then(|json| Some((serde_json::from_str(json).ok()?, json.len()))) {
            Some((result, bytes)) => {
                self.results.push(result);
                self.bytes += bytes;
            }
            None => self.skipped += 1,
        }
    }
}

/// The releases, and how many records are in none. The batch is k-anonymous as a whole, and is cut
/// only to fit messages.
fn generalise(generaliser: &Generaliser, records: &[Value]) -> Result<(Vec<Content>, usize)> {
    let release = generaliser.release(records);
    let (mut pieces, mut room) = (Vec::<Vec<_>>::new(), 0);
    for row in release.rows {
        let row = to_raw_value(&row)?;
        let bytes = row.get().len() + 1;
        match pieces.last_mut().filter(|_| bytes <= room) {
            Some(piece) => piece.push(row),
            None => {
                pieces.push(vec![row]);
                room = PIECE_BYTES;
            }
        }
        room = room.saturating_sub(bytes);
    }
    let contents = pieces.into_iter().map(Content::Records);
    Ok((contents.collect(), release.suppressed))
}

fn randomise(scheme: &Scheme, field: &str, baskets: &[Value]) -> Vec<Content> {
    let mut randomiser = Randomiser::new(scheme);
    let pieces = baskets.chunks(PIECE_BYTES / scheme.bytes_per_basket().max(1));
    let contents = pieces.map(|piece| {
        for basket in piece {
            randomiser.push(texts_at(basket, field));
        }
        Content::Baskets {
            scheme: scheme.clone(),
            count: piece.len(),
            batch: Blob(randomiser.take()),
        }
    });
    contents.collect()
}
