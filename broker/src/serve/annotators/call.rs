//! Asks annotators about one document, and gives up in time.

use std::time::Duration;

use async_nats::service::{NATS_SERVICE_ERROR, NATS_SERVICE_ERROR_CODE};
use async_nats::{HeaderMap, StatusCode};
use bytes::Bytes;
use futures_util::StreamExt;
use harken_sdk::wire::annotator::{self, BUSY, HEARTBEAT, WORKING};
use tokio::time::{Instant, sleep, timeout};

use crate::serve::log::Published;

const ASK_AGAIN: Duration = Duration::from_millis(250);
const MISSED_BEATS: u32 = 10;
/// A document that kills its annotator must not do so for ever.
const MOST_DEATHS: usize = 3;
const REASON_CHARS: usize = 500;
const FORWARDED: [&str; 2] = ["Content-Type", "Content-Encoding"];

pub(super) struct Call<'a> {
    pub(super) nats: &'a async_nats::Client,
    /// For one answer.
    pub(super) timeout: Duration,
    /// For an annotator to appear.
    pub(super) patience: Duration,
}

enum Miss {
    Absent,
    Died,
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
            match timeout(
                self.timeout,
                self.ask(name, headers.clone(), payload.clone()),
            )
            .await
            {
                Ok(Ok(output)) => return Ok(output),
                Ok(Err(Miss::Failed(reason))) => {
                    return Err(format!("failed: {reason:.REASON_CHARS$}"));
                }
                Ok(Err(Miss::Absent)) if Instant::now() >= last_call => {
                    return Err(format!("was absent or busy for {:?}", self.timeout));
                }
                Ok(Err(Miss::Absent)) => sleep(ASK_AGAIN).await,
                Ok(Err(Miss::Died)) if deaths + 1 == MOST_DEATHS => {
                    return Err(format!("died {MOST_DEATHS} times over it"));
                }
                Ok(Err(Miss::Died)) => {
                    (last_call, deaths) = (Instant::now() + self.timeout, deaths + 1)
                }
                Err(_) => return Err(format!("did not answer in {:?}", self.timeout)),
            }
        }
    }

    async fn ask(&self, name: &str, headers: HeaderMap, payload: Bytes) -> Result<Bytes, Miss> {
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
        let mut reply = replies.next().await.ok_or(Miss::Died)?;
        loop {
            let header = |name: &str| Some(reply.headers.as_ref()?.get(name)?.as_str());
            if reply.status == Some(StatusCode::NO_RESPONDERS)
                || header(NATS_SERVICE_ERROR_CODE) == Some(&BUSY.to_string())
            {
                return Err(Miss::Absent);
            }
            if let Some(reason) = header(NATS_SERVICE_ERROR) {
                return Err(Miss::Failed(reason.to_owned()));
            }
            if header(WORKING).is_none() {
                return Ok(reply.payload);
            }
            let next = timeout(HEARTBEAT * MISSED_BEATS, replies.next()).await;
            reply = next.ok().flatten().ok_or(Miss::Died)?;
        }
    }
}
