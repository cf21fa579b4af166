//! What each verb does: a change is committed, and a question is answered from the engine's present
//! state. `people`, `browse` and the archive each know their own verbs.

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
use crate::serve::driver::{self, Catalog, Scope, bad_request, json, parse};
use crate::serve::log::{Change, unavailable};
use crate::serve::rights;

const LIST_BYTES: usize = 1 << 20;

/// Bounds the threads that compile, and the pages that are held, in the whole process.
static COMPILERS: Semaphore = Semaphore::const_new(4);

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
