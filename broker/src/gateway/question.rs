//! An analyst's questions. Each is an event in her own broker, and its answer is one on her topic.
//!
//! Invariant: a question gets one answer, and is put to the peers at most once, since asking costs
//! budget. If the gateway stops in the middle of one, its answer says so.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::StreamExt;
use harken_lang::Time;
use harken_privacy::watchlist::MAX_ASKED;
use harken_sdk::wire::gateway::questions;
use harken_sdk::{Error, ResultId};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::feed::Feed;
use super::file::Question;
use super::home::{Home, all_of, audit, text_of};
use super::link::Link;
use super::printable;
use super::store::{Durable, Store};
use super::topic::Topic;
use super::total::Party;
use super::watchlist::{self, KEY_BYTES};
use super::wire::Period;
use crate::text::clipped;

/// What an analyst asks.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Asked {
    /// Comes back in the answer.
    pub(crate) id: Option<String>,
    pub(crate) keys: Vec<Value>,
    pub(crate) since: Option<String>,
    pub(crate) until: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    feed: Option<Feed>,
    /// The answer to the question at the feed's position, until it is delivered.
    answer: Option<Value>,
}

/// Who is asked.
pub(super) enum Target {
    Total(Arc<Party>),
    Watchlist {
        peer: String,
        /// A holder keeps one answer for each peer, so our analysts take turns.
        turn: Arc<Mutex<()>>,
    },
}

pub(super) struct Asker {
    question: Arc<Question>,
    target: Target,
    topic: Topic,
    state: Durable<State>,
}

impl Asker {
    /// When this returns, the next question is kept until it is answered.
    pub(super) async fn open(
        question: &Arc<Question>,
        target: Target,
        home: &Home,
        store: &Arc<Store>,
    ) -> Result<Self> {
        let Question { name, owner, .. } = &**question;
        let state = Durable::<State>::open(store, format!("question.{name}"))?;
        let topic = Topic::open(home, owner, name).await?;
        let query = all_of(&questions(owner, name));
        let old = state.read(|state| state.feed.clone());
        if !old.as_ref().is_some_and(|feed| feed.is_of(owner, &query)) {
            if let Some(old) = old {
                old.remove(home).await;
            }
            // An answer that waits was another owner's.
            let feed = Some(Feed::new(&format!("question-{name}"), owner, &query)?);
            state.update(|state| *state = State { feed, answer: None })?;
        }
        let asker = Self {
            question: question.clone(),
            target,
            topic,
            state,
        };
        asker.feed()?.subscribe(&asker.topic.owner, None).await?;
        Ok(asker)
    }

    /// It ends only by failing.
    pub(super) async fn run(&self, link: &Link) -> Result<()> {
        self.deliver(true).await?;
        let (feed, owner) = (self.feed()?, &self.topic.owner);
        feed.subscribe(owner, None).await?;
        let mut asked = feed.read(owner).await?;
        loop {
            let (position, event) = match asked.next().await.context("the connection is closed")? {
                Ok(event) => (
                    event.id,
                    serde_json::from_str(event.data.get()).map_err(Into::into),
                ),
                Err(Error::Undelivered { id, .. } | Error::Decode { id, .. }) => {
                    (id, Err(anyhow!("it is too large")))
                }
                Err(lagged @ Error::Lagged { .. }) => {
                    tracing::warn!("question {}: {lagged}", self.question.name);
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            self.answer(position, event, link).await?;
            self.deliver(false).await?;
        }
    }

    /// Leaves the answer in the state.
    async fn answer(&self, position: ResultId, event: Result<Value>, link: &Link) -> Result<()> {
        let id = event.as_ref().ok().and_then(|event| event["id"].as_str());
        let id = id.map_or(position.to_string(), |id| clipped(id, 64));
        let asked = event.and_then(|event| Ok(serde_json::from_value::<Asked>(event)?));
        let mut entry =
            json!({"question": self.question.name, "id": id, "export": self.question.export});
        if let Ok(asked) = &asked {
            match &self.target {
                Target::Total(_) => {
                    let end = |end: &Option<String>| json!(end.as_deref().map(printable));
                    (entry["since"], entry["until"]) = (end(&asked.since), end(&asked.until));
                }
                Target::Watchlist { peer, .. } => {
                    (entry["to"], entry["keys"]) = (json!(peer), json!(asked.keys.len()));
                }
            }
        }
        audit(&self.topic.owner, "question", entry).await?;
        self.state.update(|state| {
            let error = "the gateway stopped while it was asking; ask again";
            state.answer = Some(json!({"id": id, "error": error}));
            state
                .feed
                .iter_mut()
                .for_each(|feed| feed.position = Some(position));
        })?;
        let outcome = match asked.context("the question cannot be read") {
            Ok(asked) => self.ask(asked, link).await,
            Err(error) => Err(error),
        };
        let mut answer =
            outcome.unwrap_or_else(|error| json!({"error": clipped(&format!("{error:#}"), 2000)}));
        answer["id"] = json!(id);
        self.state.update(|state| state.answer = Some(answer))
    }

    async fn ask(&self, asked: Asked, link: &Link) -> Result<Value> {
        let Question {
            export, patience, ..
        } = &*self.question;
        match &self.target {
            Target::Total(party) => {
                ensure!(asked.keys.is_empty(), "a total takes no keys");
                let end = |text: Option<String>| {
                    anyhow::Ok(
                        text.map(|it| it.parse::<Time>())
                            .transpose()?
                            .map(Time::nanos),
                    )
                };
                let (since, until) = (end(asked.since)?, end(asked.until)?);
                party.ask(Period { since, until }, *patience).await
            }
            Target::Watchlist { peer, turn } => {
                let keys = keys_of(&asked)?;
                let _turn = turn.lock().await;
                let answer = timeout(patience.to_std(), watchlist::ask(link, peer, export, &keys));
                match answer.await {
                    Ok(answer) => answer,
                    Err(_) => bail!("{peer} did not answer within {patience}"),
                }
            }
        }
    }

    async fn deliver(&self, is_in_doubt: bool) -> Result<()> {
        let Some(answer) = self.state.read(|state| state.answer.clone()) else {
            return Ok(());
        };
        let entry =
            json!({"question": self.question.name, "id": answer["id"], "error": answer["error"]});
        audit(&self.topic.owner, "answer", entry).await?;
        let feed = self.feed()?;
        let id = format!("{}-{}", feed.name, feed.position.unwrap_or_default());
        self.topic.deliver(&id, &[answer], is_in_doubt).await?;
        self.state.update(|state| state.answer = None)
    }

    fn feed(&self) -> Result<Feed> {
        self.state
            .read(|state| state.feed.clone())
            .context("no feed")
    }
}

/// Each key once. An error quotes none, because it goes to the audit stream.
fn keys_of(asked: &Asked) -> Result<Vec<String>> {
    ensure!(
        asked.since.is_none() && asked.until.is_none(),
        "a watchlist takes no period"
    );
    let mut keys = IndexSet::new();
    for (place, key) in (1..).zip(&asked.keys) {
        let key = text_of(key).filter(|key| key.len() <= KEY_BYTES);
        keys.insert(key.with_context(|| {
            format!("key {place} is neither a number nor a text of up to {KEY_BYTES} bytes")
        })?);
    }
    ensure!(
        (1..=MAX_ASKED).contains(&keys.len()),
        "a question takes 1 to {MAX_ASKED} keys, and this has {}",
        keys.len()
    );
    Ok(keys.into_iter().collect())
}
