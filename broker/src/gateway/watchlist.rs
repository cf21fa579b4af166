//! A private watchlist: this gateway as the one that holds the keys, and as the one that asks.
//!
//! Invariant: each question is answered under a secret of its own, which is then dropped. So a key
//! that was asked once cannot be looked for in later answers, which would get round the limit.
//! An answer is stored together with its cost before it leaves, and a repeat gets the same one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use harken_privacy::watchlist::{self, Lookup, Watchlist};
use harken_sdk::Client;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use super::allowance::Usage;
use super::desk::{Denial, refused};
use super::file::{Export, Keys};
use super::home::{Home, backtest, texts_at};
use super::link::Link;
use super::store::{Durable, Store};
use super::trail::Departures;
use super::wire::{Blob, Body, PIECE_BYTES, Period, Reply, Request};
use super::{digest, random};
use crate::clock::wall_clock;

/// The longest key that can be asked for.
pub(super) const KEY_BYTES: usize = 256;
const HELD_KEYS: usize = 250_000;
/// Well above what that many keys come to.
const TAG_BYTES: usize = 16 << 20;

/// What is kept for one peer.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    usage: Usage,
    last: Option<Answer>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Answer {
    question: u64,
    keys: usize,
    evaluated: Blob,
    tags: Blob,
}

pub(super) struct Holder {
    export: Arc<Export>,
    keys: Arc<Keys>,
    pub(super) owner: Client,
    askers: BTreeMap<String, Mutex<Durable<State>>>,
    departures: Departures,
}

impl Holder {
    pub(super) async fn open(
        export: &Arc<Export>,
        keys: &Arc<Keys>,
        home: &Home,
        store: &Arc<Store>,
    ) -> Result<Self> {
        let askers = export.to.iter().map(|peer| {
            let state = Durable::open(store, format!("watchlist.{}.{peer}", export.name))?;
            Ok((peer.clone(), Mutex::new(state)))
        });
        Ok(Self {
            export: export.clone(),
            keys: keys.clone(),
            askers: askers.collect::<Result<_>>()?,
            owner: home.acting_for(&export.owner).await?,
            departures: Departures::default(),
        })
    }

    pub(super) async fn answer(&self, peer: &str, body: Body) -> Result<Reply, Denial> {
        let state = self.askers.get(peer).ok_or_else(Denial::undeclared)?;
        let state = state.lock().await;
        let stored = |question| {
            let last = state.read(|state| state.last.clone());
            last.filter(|it| it.question == question)
        };
        match body {
            Body::Lookup { question, blinded } => {
                let answer = match stored(question) {
                    Some(answer) => answer,
                    None => self.evaluate(peer, &state, question, &blinded).await?,
                };
                self.audit(peer, &answer).await?;
                Ok(Reply::Evaluated {
                    answer: answer.evaluated,
                    tag_bytes: answer.tags.0.len(),
                })
            }
            Body::Tags { question, offset } => {
                let answer = stored(question).ok_or_else(|| refused("it has no such answer"))?;
                self.audit(peer, &answer).await?;
                let rest = answer.tags.0.get(offset..).unwrap_or_default();
                let page = &rest[..rest.len().min(PIECE_BYTES)];
                Ok(Reply::Tags(Blob(page.to_vec())))
            }
            _ => Err(Denial::undeclared()),
        }
    }

    async fn audit(&self, peer: &str, answer: &Answer) -> Result<()> {
        let entry = json!({
            "export": self.export.name,
            "question": format!("{:016x}", answer.question),
            "keys": answer.keys,
            "tag_bytes": answer.tags.0.len(),
        });
        // Not by question: an asker can use a question's number again, and gets a new answer.
        let id = digest(&answer.evaluated)?;
        (self
            .departures
            .audit(&self.owner, "lookup", peer, id, entry))
        .await
    }

    async fn evaluate(
        &self,
        peer: &str,
        state: &Durable<State>,
        question: u64,
        blinded: &Blob,
    ) -> Result<Answer, Denial> {
        let request = watchlist::Request::from_bytes(&blinded.0).map_err(refused)?;
        let mut usage = state.read(|state| state.usage.clone());
        usage.take(peer, request.len(), &self.keys.limit)?;
        let seen = self
            .seen()
            .await
            .map_err(|error| Denial::unanswerable(&error))?;
        let answer = block_in_place(|| {
            let list = Watchlist::new(&seen)?;
            anyhow::Ok(Answer {
                question,
                keys: request.len(),
                evaluated: Blob(list.answer(&request)?),
                tags: Blob(list.tags().to_vec()),
            })
        })?;
        state.update(|state| (state.usage, state.last) = (usage, Some(answer.clone())))?;
        Ok(answer)
    }

    async fn seen(&self) -> Result<BTreeSet<String>> {
        let period = Period {
            since: self
                .keys
                .within
                .map(|within| (wall_clock() - within).nanos()),
            until: None,
        };
        let mut seen = BTreeSet::new();
        let add = |result: Value| {
            let keys = texts_at(&result, &self.keys.field).into_iter();
            seen.extend(keys.filter(|key| key.len() <= KEY_BYTES));
            ensure!(
                seen.len() <= HELD_KEYS,
                "the query gives over {HELD_KEYS} distinct keys"
            );
            Ok(())
        };
        backtest(&self.owner, &self.export.query, period, add).await?;
        Ok(seen)
    }
}

/// Asks a peer which of `keys` it has seen, and gives the fields of the answer.
pub(super) async fn ask(link: &Link, peer: &str, export: &str, keys: &[String]) -> Result<Value> {
    let (question, lookup) = (random()?, block_in_place(|| Lookup::new(keys))?);
    let request = |body| Request {
        export: export.to_owned(),
        body,
    };
    let blinded = Blob(lookup.request().to_vec());
    let reply = link
        .call(peer, &request(Body::Lookup { question, blinded }))
        .await?;
    let Reply::Evaluated {
        answer,
        tag_bytes: size @ ..=TAG_BYTES,
    } = reply
    else {
        bail!("{peer} answered something else");
    };
    let mut tags = Vec::new();
    while tags.len() < size {
        let offset = tags.len();
        match link
            .call(peer, &request(Body::Tags { question, offset }))
            .await?
        {
            Reply::Tags(page) if !page.0.is_empty() => tags.extend(page.0),
            _ => bail!("{peer} answered something else"),
        }
    }
    let found = block_in_place(|| lookup.finish(&answer.0, &tags))?;
    let seen = keys
        .iter()
        .zip(found)
        .filter_map(|(key, is_seen)| is_seen.then_some(key));
    Ok(json!({"peer": peer, "asked": keys.len(), "seen": Vec::from_iter(seen)}))
}
