//! Asks annotators about one document, and gives up in time.

use std::time::Duration;

use async_nats::service::{NATS_SERVICE_ERROR, NATS_SERVICE_ERROR_CODE};
use async_nats::{HeaderMap, StatusCode};
use bytes::Bytes;
use futures_util::StreamExt;
use harken_sdk::wire::annotator::{self, BUSY, HEARTBEAT, QUEUED, TIMEOUT, WORKING};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::serve::log::Published;

const ASK_AGAIN: Duration = Duration::from_millis(250);
const MISSED_BEATS: u32 = 10;
/// A document that kills its annotator must not do so for ever.
const MOST_DEATHS: usize = 3;
const HEADER_BYTES: usize = 1024;
const REASON_CHARS: usize = 500;
const FORWARDED: [&str; 2] = ["Content-Type", "Content-Encoding"];

pub(super) struct Call<'a> {
    pub(super) nats: &'a async_nats::Client,
    /// For one answer, from when the annotator begins on it.
    pub(super) timeout: Duration,
    /// For an annotator to appear.
    pub(super) patience: Duration,
}

enum Miss {
    Absent,
    Busy,
    Died,
    Late,
    Failed(String),
}

impl Call<'_> {
    /// Gives each annotator the output of the one before.
    pub(super) async fn through(
        &self,
        annotators: &[String],
        message: &Published,
    ) -> Result<Bytes, String> {
        let mut headers = HeaderMap::new();
        for name in FORWARDED {
            let found = message
                .headers
                .iter()
                .find(|(it, _)| it.eq_ignore_ascii_case(name));
            if let Some(value) =
                found.and_then(|(_, value)| value.parse::<async_nats::HeaderValue>().ok())
            {
                headers.insert(name, value);
            }
        }
        let mut payload = message.payload.clone();
        for name in annotators {
            let answer = self
                .insist(name, std::mem::take(&mut headers), payload)
                .await;
            payload = answer.map_err(|reason| format!("the annotator `{name}` {reason}"))?;
        }
        Ok(payload)
    }

    async fn insist(
        &self,
        name: &str,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<Bytes, String> {
        let (mut last_call, mut deaths) = (Instant::now() + self.patience, 0);
        loop {
            match self.ask(name, headers.clone(), payload.clone()).await {
                Ok(output) => return Ok(output),
                Err(Miss::Failed(reason)) => {
                    return Err(format!("failed: {reason:.REASON_CHARS$}"));
                }
                Err(Miss::Late) => return Err(format!("did not answer in {:?}", self.timeout)),
                Err(Miss::Absent) if Instant::now() >= last_call => {
                    return Err(format!("was absent for {:?}", self.timeout));
                }
                Err(Miss::Died) if deaths + 1 == MOST_DEATHS => {
                    return Err(format!("died {MOST_DEATHS} times over it"));
                }
                Err(Miss::Absent) => {}
                Err(Miss::Busy) => last_call = Instant::now() + self.timeout,
                Err(Miss::Died) => {
                    (last_call, deaths) = (Instant::now() + self.timeout, deaths + 1)
                }
            }
            sleep(ASK_AGAIN).await;
        }
    }

    async fn ask(&self, name: &str, mut headers: HeaderMap, payload: Bytes) -> Result<Bytes, Miss> {
        if payload.len() + HEADER_BYTES <= self.nats.max_payload() {
            headers.insert(TIMEOUT, self.timeout.as_millis().to_string().as_str());
        }
        let inbox = self.nats.new_inbox();
        let mut replies = self
            .nats
            .subscribe(inbox.clone())
            .await
            .map_err(|_| Miss::Absent)?;
        let sent = self.nats.publish_with_reply_and_headers(
            annotator::subject(name),
            inbox,
            headers,
            payload,
        );
        sent.await
            .map_err(|error| Miss::Failed(error.to_string()))?;
        let mut deadline = Instant::now() + self.timeout;
        let first = timeout_at(deadline, replies.next()).await;
        let mut reply = first.map_err(|_| Miss::Late)?.ok_or(Miss::Died)?;
        loop {
            let header = |name: &str| Some(reply.headers.as_ref()?.get(name)?.as_str());
            if reply.status == Some(StatusCode::NO_RESPONDERS) {
                return Err(Miss::Absent);
            }
            if header(NATS_SERVICE_ERROR_CODE) == Some(&BUSY.to_string()) {
                return Err(Miss::Busy);
            }
            if let Some(reason) = header(NATS_SERVICE_ERROR) {
                return Err(Miss::Failed(reason.to_owned()));
            }
            match header(WORKING) {
                None => return Ok(reply.payload),
                // The work may begin just before the next heartbeat.
                Some(QUEUED) => deadline = Instant::now() + HEARTBEAT + self.timeout,
                Some(_) if Instant::now() > deadline => return Err(Miss::Late),
                Some(_) => {}
            }
            let next = timeout(HEARTBEAT * MISSED_BEATS, replies.next()).await;
            reply = next.ok().flatten().ok_or(Miss::Died)?;
        }
    }
}
