//! Takes a change through the log.
//!
//! Invariant: a change is answered only after the engine has applied it and NATS captures its sources.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use harken_lang::Name;
use harken_sdk::Refusal;
use tokio::sync::Semaphore;

use super::Api;
use crate::serve::driver::{self, Ahead, Prepared};
use crate::serve::log::{Change, Record, not_uploaded, unavailable};

/// A file is held in memory while it is applied.
const FILE_BYTES: usize = 2 << 30;

/// Bounds the files that are read and compiled at once, in the whole process.
static PREPARERS: Semaphore = Semaphore::const_new(2);

impl Api {
    pub(super) async fn commit(&self, owner: &Name, change: Change) -> Result<Bytes, Refusal> {
        let bytes = self.check_file(owner, change.parts()).await?;
        let mut prepared = self.prepare(owner, &change, bytes).await?.map(Box::new);
        let ahead = Ahead::of(owner, &change, prepared.as_deref());
        let expected = ahead.map(|change| self.local.smoothing.expect(change));
        let record = Record::Change {
            owner: owner.to_string(),
            declare: self.logins.is_some(),
            change,
        };
        let answer = self.log.submit_with(&record, &[], &mut prepared).await;
        drop(expected);
        if let Some(unused) = prepared {
            self.driver.discard(*unused).await;
        }
        let answer = answer?;
        self.last_change
            .fetch_max(answer.position, Ordering::Relaxed);
        self.intake
            .settle(answer.revision)
            .await
            .map_err(unavailable)?;
        if !answer.declared.is_empty() {
            let problems = self.intake.problems().await;
            if let Some(problem) = answer
                .declared
                .iter()
                .find_map(|subject| problems.get(subject.as_str()))
            {
                return Err(unavailable(format!(
                    "the change is made, but its source is not being read: {problem}"
                )));
            }
        }
        if let Some(cohort) = answer.cohort {
            self.past.await_briefly(cohort).await;
        }
        Ok(answer.reply)
    }

    /// Reads the file of a bulk change, which has this many `bytes`, beside the matching.
    async fn prepare(
        &self,
        owner: &Name,
        change: &Change,
        bytes: usize,
    ) -> Result<Option<Prepared>, Refusal> {
        let load = async || {
            let turn = PREPARERS.acquire().await;
            let file = self.log.bulk.load(change.parts()).await;
            Ok::<_, Refusal>((turn, file.map_err(unavailable)?))
        };
        Ok(match change {
            Change::Apply(request) if bytes <= driver::SCRIPT_BYTES => {
                let (_turn, file) = load().await?;
                Some(self.driver.prepare_script(owner, request, file).await?)
            }
            Change::PutTable(request) => {
                let (_turn, file) = load().await?;
                Some(self.driver.prepare_table(owner, request, file).await?)
            }
            _ => None,
        })
    }

    /// A record whose file is missing would stop the broker, so none may be written. Gives its size.
    async fn check_file(&self, owner: &Name, parts: &[String]) -> Result<usize, Refusal> {
        let mut bytes = 0;
        for part in parts {
            let size = self.log.bulk.size(owner, part).await.map_err(unavailable)?;
            bytes += size.ok_or_else(|| not_uploaded(part))?;
            if bytes > FILE_BYTES {
                return Err(Refusal::new(
                    Refusal::TOO_LARGE,
                    format!("a file takes {} GiB at most", FILE_BYTES >> 30),
                ));
            }
        }
        Ok(bytes)
    }
}
