//! What each verb does.
//!
//! Invariant: a change goes through the log, and is answered only after the engine has applied it
//! and NATS captures its sources. A question is answered from the engine's present state.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use harken_lang::{Name, Topic};
use harken_sdk::wire::reply::{Sources, Tables, Uploaded};
use harken_sdk::wire::request::{self, verb};
use harken_sdk::wire::{cost, load, model};
use harken_sdk::{Refusal, SourceInfo};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::Api;
use crate::serve::driver::{self, Ahead, Prepared, bad_request, json, parse, source_subject};
use crate::serve::log::{Change, Record, unavailable};

/// A file is held in memory while it is applied.
const FILE_BYTES: usize = 2 << 30;
const LIST_BYTES: usize = 1 << 20;

/// Bounds the threads that compile, and the files and pages that are held, in the whole process.
static COMPILERS: Semaphore = Semaphore::const_new(4);
static PREPARERS: Semaphore = Semaphore::const_new(2);
static READERS: Semaphore = Semaphore::const_new(32);

impl Api {
    pub(super) async fn dispatch(
        &self,
        owner: Name,
        verb: &str,
        body: &[u8],
    ) -> Result<Bytes, Refusal> {
        let change = match verb {
            verb::SUBSCRIBE => {
                Change::Subscribe(precheck(&self.driver, &owner, decode(body)?).await?)
            }
            verb::EDIT => Change::Edit(precheck(&self.driver, &owner, decode(body)?).await?),
            verb::APPLY => Change::Apply(decode(body)?),
            verb::UNSUBSCRIBE => Change::Unsubscribe(decode(body)?),
            verb::PAUSE => Change::Pause(decode(body)?),
            verb::RESUME => Change::Resume(decode(body)?),
            verb::REMOVE_SOURCE => Change::RemoveSource(decode(body)?),
            verb::PUT_TABLE => Change::PutTable(decode(body)?),
            verb::SET_ROW => Change::SetRow(decode(body)?),
            verb::REMOVE_ROW => Change::RemoveRow(decode(body)?),
            verb::REMOVE_TABLE => Change::RemoveTable(decode(body)?),
            model::REMOVE_MODEL => Change::RemoveModel(decode(body)?),
            cost::SET_QUOTA => Change::SetQuota(decode(body)?),
            cost::REMOVE_QUOTA => Change::RemoveQuota(decode(body)?),
            verb::ADD_SOURCE => return self.add_source(&owner, decode(body)?).await,
            verb::DECLARE => return self.declare(&owner, decode(body)?).await,
            verb::UPLOAD => {
                return Ok(json(&Uploaded {
                    part: self.log.bulk.put(body).await.map_err(unavailable)?,
                }));
            }
            _ => return self.answer(owner, verb, body).await,
        };
        self.commit(&owner, change).await
    }

    async fn answer(&self, owner: Name, verb: &str, body: &[u8]) -> Result<Bytes, Refusal> {
        Ok(match verb {
            verb::STATUS => json(&self.status(&owner).await?),
            verb::SOURCES => json(&Sources {
                sources: self.sources().await?,
            }),
            verb::TABLES => json(&Tables {
                tables: self
                    .driver
                    .inspect(move |catalog| catalog.tables(&owner))
                    .await?,
            }),
            cost::TOP | cost::TOP_ALL => {
                let cost::Rank { limit } = decode(body)?;
                let merge = |all: &mut cost::Top, part| all.merge(part, limit);
                self.ask_all(&owner, verb, body, merge).await?
            }
            cost::QUOTAS => (self.ask_all(&owner, verb, body, cost::Quotas::merge)).await?,
            model::MODELS => json(&self.driver.models(owner).await?),
            model::MODEL => {
                let name = parse(&decode::<request::Named>(body)?.name)?;
                json(&self.driver.model(owner, name).await?)
            }
            verb::SHOW => json(&self.show(owner, body).await?),
            load::PROGRESS => self.ask_its_shard(owner, verb, body).await?,
            verb::LIST => {
                let from = decode::<request::List>(body)?.from.unwrap_or(0);
                let room = LIST_BYTES.min(self.nats.max_payload() / 2);
                let name = owner.clone();
                let list = self.driver.glance(move |it| it.list(&name, from, room));
                let mut list = list.await?;
                self.add_pauses(&owner, &mut list).await;
                json(&list)
            }
            verb::READ => {
                let request::Read { name, from, seen } = decode(body)?;
                let topic = Topic::new(owner, parse(&name)?);
                let _turn = READERS.acquire().await;
                let page = self
                    .local
                    .stores
                    .read(&topic, &from, &seen, self.driver.shards());
                json(&page.await.map_err(unavailable)?)
            }
            _ => (self.archive.answer(&owner, verb, body).await?)
                .ok_or_else(|| bad_request(format!("there is no verb {verb:?}")))?,
        })
    }

    async fn commit(&self, owner: &Name, change: Change) -> Result<Bytes, Refusal> {
        let bytes = self.check_file(change.parts()).await?;
        let mut prepared = self.prepare(owner, &change, bytes).await?.map(Box::new);
        let ahead = Ahead::of(owner, &change, prepared.as_deref());
        let expected = ahead.map(|change| self.local.smoothing.expect(change));
        let record = Record::Change {
            owner: owner.to_string(),
            declare: self.own_server,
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
    async fn check_file(&self, parts: &[String]) -> Result<usize, Refusal> {
        let mut bytes = 0;
        for part in parts {
            let size = self.log.bulk.size(part).await.map_err(unavailable)?;
            bytes += size
                .ok_or_else(|| bad_request(format!("the part {part:?} has not been uploaded")))?;
            if bytes > FILE_BYTES {
                return Err(Refusal::new(
                    Refusal::TOO_LARGE,
                    format!("a file takes {} GiB at most", FILE_BYTES >> 30),
                ));
            }
        }
        Ok(bytes)
    }

    async fn add_source(
        &self,
        owner: &Name,
        request: request::AddSource,
    ) -> Result<Bytes, Refusal> {
        let subject = source_subject(&request.subject)?;
        self.intake.owner_of(subject.as_str()).await?;
        self.commit(owner, Change::AddSource(request)).await?;
        self.source_of(subject.as_str())
            .await?
            .ok_or_else(|| unavailable("the source was removed at once"))
    }

    /// Every publisher asks this, so only a subject that is new costs a record.
    async fn declare(&self, owner: &Name, request: request::Source) -> Result<Bytes, Refusal> {
        match self
            .source_of(source_subject(&request.subject)?.as_str())
            .await?
        {
            Some(source) => Ok(source),
            None => self.commit(owner, Change::Declare(request)).await,
        }
    }

    async fn source_of(&self, subject: &str) -> Result<Option<Bytes>, Refusal> {
        let subject = subject.to_owned();
        let look = move |catalog: &driver::Catalog| {
            (
                catalog
                    .sources
                    .covering(&subject)
                    .map(|it| catalog.with_clock(it)),
                catalog.sources.revision(),
            )
        };
        let (source, revision) = self.driver.glance(look).await?;
        self.intake.settle(revision).await.map_err(unavailable)?;
        Ok(source.as_ref().map(json))
    }

    pub(super) async fn sources(&self) -> Result<Vec<SourceInfo>, Refusal> {
        let mut sources = self.driver.glance(|catalog| catalog.list_sources()).await?;
        let mut problems = self.intake.problems().await;
        for source in &mut sources {
            source.problem = problems.remove(&source.subject);
        }
        Ok(sources)
    }
}

pub(in crate::serve) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let body = if body.is_empty() { b"{}" } else { body };
    serde_json::from_slice(body)
        .map_err(|error| bad_request(format!("the request cannot be read: {error}")))
}

/// Compiles a query on a thread of its own, which has the stack for it and may safely panic.
async fn precheck(
    driver: &driver::Handle,
    owner: &Name,
    request: request::Subscribe,
) -> Result<request::Subscribe, Refusal> {
    let library = driver.library(owner).await?;
    let _turn = COMPILERS.acquire().await;
    let owner = owner.clone();
    let check = move || driver::precheck(&owner, &request, library).map(|()| request);
    let checked = driver::on_own_thread(check).await;
    checked.map_err(|error| bad_request(format!("the compiler failed on this query: {error}")))?
}
