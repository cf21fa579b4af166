//! Takes a peer's releases. Records become events, and baskets become estimates.
//!
//! Invariant: a release is acknowledged only once it is in the broker's log, and counts once
//! however often it is sent.

use std::sync::Arc;

use anyhow::Result;
use harken_privacy::baskets::{Scheme, Tally};
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use super::allowance::Usage;
use super::desk::{Denial, refused};
use super::file::Import;
use super::home::{Home, audit};
use super::store::{Durable, Store};
use super::topic::Topic;
use super::wire::{Blob, Content, PIECE_BYTES, Release, Reply};

/// How often an error bar holds the true value.
const LEVEL: f64 = 0.95;
/// The most itemsets, and the most rules, in one event.
const LISTED: usize = 500;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// The series and number of the last release that was taken.
    taken: Option<(u64, u64)>,
    /// Those of one that may or may not be in the log.
    begun: Option<(u64, u64)>,
    /// What has been counted of baskets.
    tally: Option<Blob>,
    usage: Usage,
}

pub(super) struct Importer {
    import: Arc<Import>,
    pub(super) topic: Topic,
    state: Mutex<Durable<State>>,
}

impl Importer {
    pub(super) async fn open(
        import: &Arc<Import>,
        home: &Home,
        store: &Arc<Store>,
    ) -> Result<Self> {
        let name = format!("import.{}.{}", import.peer, import.export);
        Ok(Self {
            import: import.clone(),
            state: Mutex::new(Durable::open(store, name)?),
            topic: Topic::open(home, &import.owner, &import.name).await?,
        })
    }

    pub(super) async fn take(&self, release: Release) -> Result<Reply, Denial> {
        let state = self.state.lock().await;
        let State {
            taken,
            begun,
            mut tally,
            mut usage,
        } = state.read(State::clone);
        let (series, number) = (release.series, release.number);
        if taken.is_some_and(|taken| taken.0 == series && taken.1 >= number) {
            return Ok(Reply::Taken);
        }
        if let Some(limit) = &self.import.limit {
            usage.take(&self.import.peer, 1, limit)?;
        }
        let mut entry = release.summary()?;
        (entry["import"], entry["from"]) = (json!(self.import.name), json!(self.import.peer));
        let events = match release.content {
            Content::Records(records) if records.iter().all(|it| it.get().starts_with('{')) => {
                records
            }
            Content::Records(_) => return Err(refused("a record must be a JSON object")),
            Content::Baskets { scheme, batch, .. } => {
                let estimates = block_in_place(|| {
                    let tally = count(&scheme, &batch, &mut tally)?;
                    Ok::<_, Denial>(self.estimates(&tally))
                })?;
                vec![to_raw_value(&estimates)?]
            }
        };
        audit(&self.topic.owner, "receipt", entry).await?;
        let this = Some((series, number));
        state.update(|state| state.begun = this)?;
        let id = format!("{}-{series:016x}-{number}", self.import.peer);
        self.topic.deliver(&id, &events, begun == this).await?;
        let done = State {
            taken: this,
            begun: None,
            tally,
            usage,
        };
        state.update(|state| *state = done)?;
        tracing::info!("import {}: took release {number}", self.import.name);
        Ok(Reply::Taken)
    }

    fn estimates(&self, tally: &Tally) -> Value {
        let Import {
            min_support,
            min_confidence,
            ..
        } = *self.import;
        let itemsets = tally.frequent(min_support, LEVEL);
        let (itemsets, rules) = match (itemsets, tally.rules(min_support, min_confidence, LEVEL)) {
            (Ok(itemsets), Ok(rules)) => (itemsets, rules),
            // While baskets are few, noise makes too much look frequent. They count all the same.
            (Err(error), _) | (_, Err(error)) => {
                return json!({"baskets": tally.baskets(), "error": error.to_string()});
            }
        };
        let (listed_itemsets, listed_rules) = (first_of(&itemsets), first_of(&rules));
        json!({
            "baskets": tally.baskets(),
            "omitted": itemsets.len() + rules.len() - listed_itemsets.len() - listed_rules.len(),
            "itemsets": listed_itemsets,
            "rules": listed_rules,
        })
    }
}

/// Adds a batch to what is `stored`. Under another scheme, the count starts anew.
fn count(scheme: &Scheme, batch: &Blob, stored: &mut Option<Blob>) -> Result<Tally, Denial> {
    let before = stored
        .as_ref()
        .map(|bytes| Tally::from_bytes(&bytes.0))
        .transpose()?;
    let before = before.filter(|tally| tally.scheme() == scheme);
    let mut tally = before.unwrap_or_else(|| Tally::new(scheme));
    tally.add(&batch.0).map_err(refused)?;
    *stored = Some(Blob(tally.to_bytes()));
    Ok(tally)
}

/// As many as an event has room for.
fn first_of<T: Serialize>(all: &[T]) -> &[T] {
    let mut bytes = 0;
    let fitting = all.iter().take(LISTED).take_while(|item| {
        bytes += serde_json::to_vec(item).map_or(0, |json| json.len() + 1);
        bytes <= PIECE_BYTES
    });
    &all[..fitting.count()]
}
