//! The releases of one export that some peer has yet to acknowledge, and their sending.
//!
//! Invariant: one write commits a batch's releases together with the place in the feed, and nothing
//! is sent before it. So of any result at most one generalised or randomised form ever leaves, and
//! every peer gets the same.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use harken_sdk::{Client, ResultId};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;

use super::feed::Feed;
use super::link::Link;
use super::store::{Durable, Store};
use super::trail::Departures;
use super::wire::{Body, Content, Release, Reply, Request};
use super::{digest, random};

/// With this many releases unacknowledged, the export reads no further.
const CAPACITY: usize = 256;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) feed: Option<Feed>,
    /// Whether a feed has been subscribed. No later one asks for the past again.
    pub(super) has_begun: bool,
    /// Whether the present one has.
    #[serde(default)]
    pub(super) is_subscribed: bool,
    /// The digest of the declaration that the waiting releases were made under.
    #[serde(default)]
    declaration: Option<String>,
    series: u64,
    released: u64,
    /// By the number of a release, the peers that lack it.
    waiting: BTreeMap<u64, BTreeSet<String>>,
}

impl State {
    pub(super) fn waits_under_other(&self, declaration: &str) -> bool {
        !self.waiting.is_empty()
            && self
                .declaration
                .as_ref()
                .is_some_and(|it| it != declaration)
    }
}

pub(super) struct Outbox {
    export: String,
    to: BTreeSet<String>,
    store: Arc<Store>,
    pub(super) state: Durable<State>,
    changes: watch::Sender<()>,
    departures: Departures,
}

impl Outbox {
    /// Forgets what waits for a peer that the export no longer names.
    pub(super) fn open(store: &Arc<Store>, export: &str, to: &BTreeSet<String>) -> Result<Self> {
        let outbox = Self {
            export: export.to_owned(),
            to: to.clone(),
            store: store.clone(),
            state: Durable::open(store, format!("export.{export}"))?,
            changes: watch::Sender::new(()),
            departures: Departures::default(),
        };
        let series = random()?;
        outbox.settle(|state| {
            if state.released == 0 {
                state.series = series;
            }
            let waiting = state.waiting.values_mut();
            waiting.for_each(|peers| peers.retain(|peer| to.contains(peer)));
        })?;
        Ok(outbox)
    }

    /// Drops the releases of another declaration, which this one might not allow.
    pub(super) fn declare(&self, declaration: &str) -> Result<()> {
        self.settle(|state| {
            if state.waits_under_other(declaration) {
                state.waiting.clear();
            }
            state.declaration = Some(declaration.to_owned());
        })
    }

    pub(super) async fn room(&self) {
        self.until(|state| (state.waiting.len() < CAPACITY).then_some(()))
            .await;
    }

    /// Stores what was made of the feed's results up to `position`.
    pub(super) fn commit(&self, contents: Vec<Content>, position: ResultId) -> Result<()> {
        self.state.try_update(|state| {
            for content in contents {
                state.released += 1;
                let release = Release {
                    series: state.series,
                    number: state.released,
                    content,
                };
                self.store.save(&self.file_of(release.number), &release)?;
                state.waiting.insert(release.number, self.to.clone());
            }
            state.feed.as_mut().context("no feed")?.position = Some(position);
            anyhow::Ok(())
        })?;
        self.changes.send_replace(());
        Ok(())
    }

    /// Sends a peer its releases in order, each until it is acknowledged. It ends only by failing.
    pub(super) async fn send_to(&self, peer: &str, owner: &Client, link: &Link) -> Result<()> {
        loop {
            let number = self.until(|state| {
                let mut waiting = state.waiting.iter();
                waiting.find_map(|(number, peers)| peers.contains(peer).then_some(*number))
            });
            let number = number.await;
            let file = self.file_of(number);
            let release: Option<Release> = self.store.load(&file)?;
            let release = release.with_context(|| format!("{file}.json is missing"))?;
            let mut entry = release.summary()?;
            entry["export"] = json!(self.export);
            (self.departures.audit(owner, "release", peer, number, entry)).await?;
            let request = Request {
                export: self.export.clone(),
                body: Body::Release(release),
            };
            let Reply::Taken = link.call(peer, &request).await? else {
                bail!("{peer} answered something else");
            };
            tracing::info!("export {}: {peer} has release {number}", self.export);
            self.settle(|state| {
                state.waiting.entry(number).or_default().remove(peer);
            })?;
        }
    }

    /// Makes a change, and drops the releases that nobody waits for after it.
    fn settle(&self, change: impl FnOnce(&mut State)) -> Result<()> {
        self.state.update(|state| {
            change(state);
            state.waiting.retain(|_, peers| !peers.is_empty());
        })?;
        // Under the state's lock, or a release that is being committed would go too.
        self.state.read(|state| {
            let waits = |number: &str| {
                number
                    .parse()
                    .is_ok_and(|it| state.waiting.contains_key(&it))
            };
            self.store
                .sweep(&format!("release.{}.", self.export), waits);
        });
        self.changes.send_replace(());
        Ok(())
    }

    async fn until<R>(&self, find: impl Fn(&State) -> Option<R>) -> R {
        let mut changes = self.changes.subscribe();
        loop {
            if let Some(found) = self.state.read(&find) {
                return found;
            }
            let _ = changes.changed().await;
        }
    }

    fn file_of(&self, number: u64) -> String {
        format!("release.{}.{number}", self.export)
    }
}

impl Release {
    /// For the audit streams of both sides, which can be matched by the digest.
    pub(super) fn summary(&self) -> Result<serde_json::Value> {
        let (kind, count, digest) = match &self.content {
            Content::Records(records) => ("records", records.len(), digest(records)?),
            Content::Baskets { count, batch, .. } => ("baskets", *count, digest(batch)?),
        };
        Ok(json!({"release": self.number, kind: count, "sha256": digest}))
    }
}
