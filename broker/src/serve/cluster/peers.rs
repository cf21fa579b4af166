//! Questions to the leader of another shard, which may be this broker.
//!
//! Invariant: a question changes nothing, so it may be asked twice.

use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::Request;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::join_all;
use harken_sdk::Refusal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::Shard;
use crate::serve::driver::{bad_request, json};
use crate::serve::jetstream::RETRY;
use crate::serve::log::unavailable;
use crate::serve::rights::is_inbox;

const MOST_QUESTIONS: usize = 1024;
const LONGEST_ANSWER: Duration = Duration::from_secs(30);
/// A leader that dies says nothing, so a long wait is made of short ones.
const ASK_AGAIN: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::serve) enum Question {
    /// The shard's part of the answer to a client, after a short wait for it to reach `position`.
    Verb {
        owner: String,
        verb: String,
        body: String,
        position: u64,
    },
    /// Answered once all results up to here are stored.
    Stored { position: u64 },
}

#[derive(Clone)]
pub(in crate::serve) struct Peers(pub(in crate::serve) async_nats::Client);

impl Peers {
    /// Waits for the answer, and through a change of leader, for as long as `patience`.
    pub(in crate::serve) async fn ask<T: DeserializeOwned>(
        &self,
        shard: Shard,
        question: &Question,
        patience: Duration,
    ) -> Result<T, Refusal> {
        let attempts = async {
            loop {
                let request = Request::new().payload(json(question)).timeout(None);
                match self.0.send_request(shard.subject("ask"), request).await {
                    Ok(reply) => return serde_json::from_slice(&reply.payload),
                    Err(_) => tokio::time::sleep(RETRY).await,
                }
            }
        };
        let reply = timeout_at(Instant::now() + patience, attempts).await;
        let reply = reply.map_err(|_| unavailable(format!("shard {shard} does not answer")))?;
        reply.map_err(|error| unavailable(format!("shard {shard}'s answer is amiss: {error}")))?
    }

    /// Waits until these shards have stored their results up to `position`, however long that is.
    pub(in crate::serve) async fn stored(
        &self,
        shards: impl Iterator<Item = Shard>,
        position: u64,
    ) {
        let question = &Question::Stored { position };
        let stored = |shard| async move {
            while self.ask::<()>(shard, question, ASK_AGAIN).await.is_err() {
                tokio::time::sleep(RETRY).await;
            }
        };
        join_all(shards.map(stored)).await;
    }

    /// Has `answer` give the JSON for each question to `shard`.
    pub(in crate::serve) async fn serve<F>(
        self,
        shard: Shard,
        answer: impl Fn(Question) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<Bytes, Refusal>> + Send + 'static,
    {
        let mut questions = self.0.subscribe(shard.subject("ask")).await?;
        let mut running = JoinSet::new();
        loop {
            let message = questions.next().await;
            let message = message.context("the connection is closed")?;
            while running.try_join_next().is_some() {}
            let reply = message.reply.filter(|it| is_inbox(it));
            let Some(reply) = reply.filter(|_| running.len() < MOST_QUESTIONS) else {
                continue;
            };
            let (nats, question) = (self.0.clone(), serde_json::from_slice(&message.payload));
            let answer = question.map(&answer).map_err(bad_request);
            running.spawn(timeout(LONGEST_ANSWER, async move {
                let answer = async {
                    serde_json::from_slice::<Box<RawValue>>(&answer?.await?).map_err(unavailable)
                };
                nats.publish(reply, json(&answer.await)).await
            }));
        }
    }
}
