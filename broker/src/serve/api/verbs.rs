//! What each verb does.
//!
//! Invariant: a change goes through the log, and is answered only after the engine has applied it
//! and NATS captures its sources. A question is answered from the engine's present state.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use harken_lang::Name;
use harken_sdk::Refusal;
use harken_sdk::wire::reply::{Sources, Tables, Uploaded};
use harken_sdk::wire::request::{self, verb};
use harken_sdk::wire::{audit, collab, cost, gateway, load, model, policy, user};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::Api;
use super::local::named_topic;
use crate::serve::driver::{self, Ahead, Catalog, Prepared, Scope, bad_request, json, parse};
use crate::serve::log::{Change, Record, not_uploaded, unavailable};
use crate::serve::rights;

/// A file is held in memory while it is applied.
const FILE_BYTES: usize = 2 << 30;
const LIST_BYTES: usize = 1 << 20;

/// Bounds the threads that compile, and the files and pages that are held, in the whole process.
static COMPILERS: Semaphore = Semaphore::const_new(4);
static PREPARERS: Semaphore = Semaphore::const_new(2);
pub(super) static READERS: Semaphore = Semaphore::const_new(32);

impl Api {
    pub(super) async fn dispatch(
        &self,
        owner: Name,
        verb: &str,
        body: &[u8],
    ) -> Result<Bytes, Refusal> {
        let allowed = rights::check(self.driver.policy().as_deref(), &owner, verb);
        self.audit.note_forbidden(&owner, verb, allowed).await?;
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
            policy::APPLY_POLICY => {
                let request = decode(body)?;
                let (request, policy) = compiled(|| driver::precheck_policy(request)).await?;
                if let Some(logins) = &self.logins {
                    logins.check_admins(&policy).await?;
                }
                Change::ApplyPolicy(request)
            }
            policy::REMOVE_POLICY => Change::RemovePolicy,
            policy::SHARE => Change::Share(decode(body)?),
            policy::UNSHARE => Change::Unshare(decode(body)?),
            collab::OPT_IN => Change::OptIn,
            collab::OPT_OUT => Change::OptOut,
            verb::ADD_SOURCE => return self.add_source(&owner, decode(body)?).await,
            verb::DECLARE => return self.declare(&owner, decode(body)?).await,
            verb::UPLOAD => {
                let part = self.log.bulk.put(Some(&owner), body).await;
                let part = part.map_err(unavailable)?;
                return Ok(json(&Uploaded { part }));
            }
            _ => {
                let outcome = self.answer(owner.clone(), verb, body).await;
                return self.audit.note_forbidden(&owner, verb, outcome).await;
            }
        };
        let reply = self.commit(&owner, change).await?;
        if matches!(verb, policy::APPLY_POLICY | policy::REMOVE_POLICY) {
            self.enforce_logins().await?;
        }
        Ok(reply)
    }

    async fn answer(&self, owner: Name, verb: &str, body: &[u8]) -> Result<Bytes, Refusal> {
        Ok(match verb {
            verb::STATUS => json(&self.status(&owner).await?),
            verb::SOURCES => json(&Sources {
                sources: self.sources_for(&owner).await?,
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
            policy::POLICY => json(&self.driver.glance(Catalog::policy_info).await??),
            policy::EXPLAIN_POLICY => json(&self.driver.explain(decode(body)?).await?),
            verb::SHOW => json(&self.show(owner, body).await?),
            load::PROGRESS => self.ask_its_shard(owner, verb, body).await?,
            verb::LIST | verb::LIST_ALL => {
                let scope = match verb {
                    verb::LIST => Scope::Own,
                    _ => Scope::All,
                };
                let from = decode::<request::List>(body)?.from.unwrap_or(0);
                let room = LIST_BYTES.min(self.nats.max_payload() / 2);
                let name = owner.clone();
                let list = self
                    .driver
                    .glance(move |it| it.list(&name, scope, from, room));
                let mut list = list.await?;
                self.add_pauses(&owner, scope, &mut list).await;
                json(&list)
            }
            verb::READ => {
                let request::Read { name, from, seen } = decode(body)?;
                let topic = named_topic(&owner, &name)?;
                self.driver.check_reader(&owner, &topic).await?;
                let _turn = READERS.acquire().await;
                let page = self
                    .local
                    .stores
                    .read(&topic, &from, &seen, self.driver.shards());
                json(&page.await.map_err(unavailable)?)
            }
            collab::SIMILAR => {
                let room = self.nats.max_payload() / 2;
                json(&self.collab.similar(owner, decode(body)?, room).await?)
            }
            collab::COLLABORATION => json(&self.collab.status(owner).await?),
            user::USERS => self.users().await?,
            user::ADD_USER | user::RESET_PASSWORD | user::REMOVE_USER => {
                self.change_user(&owner, verb, body).await?
            }
            audit::AUDIT => self.audit.add(&owner, decode(body)?).await?,
            audit::AUDIT_LOG => json(&self.audit.read(decode(body)?).await?),
            gateway::ASK_GATEWAY => self.ask_gateway(&owner, decode(body)?).await?,
            _ => {
                if let Some(reply) = self.answer_people(&owner, verb, body).await? {
                    return Ok(reply);
                }
                if let Some(answer) = self.browse(&owner, verb, body).await? {
                    return Ok(answer);
                }
                self.audit.before_archive(&owner, verb, body).await?;
                (self.archive.answer(&owner, verb, body).await?)
                    .ok_or_else(|| bad_request(format!("there is no verb {verb:?}")))?
            }
        })
    }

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

pub(in crate::serve) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let body = if body.is_empty() { b"{}" } else { body };
    serde_json::from_slice(body)
        .map_err(|error| bad_request(format!("the request cannot be read: {error}")))
}

pub(super) fn limit(given: Option<usize>, usual: usize, most: usize) -> Result<usize, Refusal> {
    match given.unwrap_or(usual) {
        limit if (1..=most).contains(&limit) => Ok(limit),
        limit => Err(bad_request(format!(
            "the limit must be from 1 to {most}, and is {limit}"
        ))),
    }
}

async fn precheck(
    driver: &driver::Handle,
    owner: &Name,
    request: request::Subscribe,
) -> Result<request::Subscribe, Refusal> {
    let library = driver.library(owner).await?;
    let owner = owner.clone();
    compiled(move || driver::precheck(&owner, &request, library).map(|()| request)).await
}

/// Compiles on a thread of its own, which has the stack for it and may safely panic.
pub(super) async fn compiled<T: Send + 'static>(
    compile: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let _turn = COMPILERS.acquire().await;
    let checked = driver::on_own_thread(compile).await;
    checked.map_err(|error| bad_request(format!("the compiler failed on this text: {error}")))?
}
