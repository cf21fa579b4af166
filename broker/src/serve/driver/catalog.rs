//! All that the log's changes have built: subscriptions, tables, sources and the policy.
//!
//! Invariant: a change is applied whole or refused whole, by the catalog and the change alone. So
//! a replay refuses just what was refused the first time.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use bytes::Bytes;
use harken_lang::{Name, Pattern, Time, Topic};
use harken_matcher::{Engine, Mode};
use harken_sdk::Refusal;
use harken_sdk::wire::reply::Done;
use serde::Serialize;

use super::collaboration::{Collaboration, Effect};
use super::fresh::FreshTopics;
use super::past::Preparation;
use super::pending::Pending;
use super::people::People;
use super::prepared::Prepared;
use super::shares::Shares;
use super::sources::Sources;
use super::timing::EventTime;
use super::{Answer, Outcome};
use crate::serve::cluster::Shard;
use crate::serve::delivery::Settings;
use crate::serve::log::Change;
use crate::serve::rights;

pub(in crate::serve) struct Catalog {
    pub(in crate::serve) engine: Engine,
    pub(in crate::serve) sources: Sources,
    pub(in crate::serve) pending: Pending,
    pub(in crate::serve) people: People,
    /// The sources as the engine has them.
    pub(super) clocked: BTreeMap<Pattern, Option<EventTime>>,
    /// The time of the last tick.
    pub(super) ticked: Time,
    /// Why each paused subscription is.
    pub(in crate::serve) paused: BTreeMap<Topic, String>,
    /// By the number of their cohort.
    pub(super) preparing: BTreeMap<u32, Preparation>,
    pub(super) fresh: FreshTopics,
    pub(super) shares: Shares,
    pub(in crate::serve) collaboration: Collaboration,
    /// By topic: when the policy last made one of this shard's start afresh, in nanoseconds.
    pub(super) resets: BTreeMap<String, i64>,
    /// The last entry applied.
    pub(in crate::serve) position: u64,
    /// The first part of each result's id.
    pub(in crate::serve) epoch: u64,
}

impl Catalog {
    pub(super) fn new() -> Self {
        Self {
            engine: Engine::live().fresh_tags(Settings::FRESH_BITS),
            clocked: BTreeMap::new(),
            paused: BTreeMap::new(),
            ticked: Time::MIN,
            sources: Sources::default(),
            preparing: BTreeMap::new(),
            fresh: FreshTopics::default(),
            shares: Shares::default(),
            collaboration: Collaboration::default(),
            resets: BTreeMap::new(),
            position: 0,
            pending: Pending::default(),
            people: People::default(),
            epoch: 0,
        }
    }

    pub(in crate::serve) fn shard(&self) -> Shard {
        Shard(self.engine.shard())
    }

    /// The shard that runs the topic's subscription, if there is one.
    pub(in crate::serve) fn shard_of(&self, topic: &Topic) -> Option<Shard> {
        self.engine.subscription(topic).map(|it| Shard(it.shard()))
    }

    /// The paused subscriptions of this shard, and why each is.
    pub(in crate::serve) fn paused_here(&self) -> impl Iterator<Item = (&Topic, &String)> {
        let here = Some(self.shard());
        (self.paused.iter()).filter(move |(topic, _)| self.shard_of(topic) == here)
    }

    pub(super) fn forget_resumed(&mut self) {
        let engine = &self.engine;
        self.paused
            .retain(|topic, _| engine.subscription(topic).is_some_and(|it| it.is_paused()));
    }

    /// `file` is the change's upload, if it has one and that has not been `prepared`.
    pub(super) fn change(
        &mut self,
        owner: Name,
        declare: bool,
        change: Change,
        (file, prepared): (&[u8], Option<&mut Prepared>),
        now: Time,
    ) -> Outcome {
        rights::check(self.policy(), &owner, change.verb())?;
        let declare = declare && self.is_unlimited(&owner);
        self.fresh.note_change();
        let before = self.sources.revision();
        let (effect, serial) = (Effect::of(&owner, &change), self.engine.last_serial());
        let reply = match change {
            Change::Subscribe(request) => {
                json(&self.subscribe(&owner, declare, &request, Mode::Add)?)
            }
            Change::Edit(request) => {
                json(&self.subscribe(&owner, declare, &request, Mode::Edit)?)
            }
            Change::Apply(request) => json(&self.apply(&owner, declare, &request, file, prepared)?),
            Change::Unsubscribe(request) => {
                done(self.unsubscribe(&Topic::new(owner, parse(&request.name)?)))?
            }
            Change::Pause(request) => done(self.pause(Topic::new(owner, parse(&request.name)?)))?,
            Change::Resume(request) => {
                done(self.resume(&Topic::new(owner, parse(&request.name)?)))?
            }
            Change::Declare(request) if !self.is_unlimited(&owner) => {
                json(&self.source_to_publish_on(&owner, &parse(&request.subject)?)?)
            }
            Change::Declare(request) => {
                json(&self.sources.declare_subject(&request.subject, declare)?)
            }
            Change::AddSource(request) => json(&self.sources.add(&request)?),
            Change::RemoveSource(request) => done(self.sources.remove(&request.subject))?,
            Change::PutTable(request) => json(&self.put_table(&owner, &request, file, prepared)?),
            Change::SetRow(request) => json(&self.set_row(&owner, &request)?),
            Change::RemoveRow(request) => json(&self.remove_row(&owner, &request)?),
            Change::RemoveModel(request) => {
                done(self.remove_model(&owner, &parse(&request.name)?))?
            }
            Change::People(change) => self.change_people(&owner, change, now)?,
            Change::SetQuota(request) => done(self.set_quota(&request))?,
            Change::RemoveQuota(request) => done(self.remove_quota(&request.of))?,
            Change::ApplyPolicy(request) => json(&self.apply_policy(&owner, &request, now)?),
            Change::RemovePolicy => done(self.remove_policy())?,
            Change::Share(request) => done(self.share(owner, &request))?,
            Change::Unshare(request) => done(self.unshare(owner, &request))?,
            Change::OptIn => done(self.collaboration.opt_in(&owner))?,
            Change::OptOut => {
                self.collaboration.opt_out(&owner);
                json(&Done {})
            }
            Change::RemoveTable(request) => {
                done(self.remove_table(&owner, &parse(&request.name)?))?
            }
        };
        if let Some(effect) = effect {
            let serials = (serial, self.engine.last_serial());
            self.collaboration.note(effect, self.position, serials);
        }
        if self.sources.revision() != before {
            self.align_clocks(now);
        }
        self.forget_resumed();
        Ok(Answer {
            reply,
            position: self.position,
            declared: self.sources.made_since(before),
            revision: self.sources.revision(),
            cohort: None,
        })
    }
}

fn done(outcome: Result<(), Refusal>) -> Result<Bytes, Refusal> {
    outcome.map(|()| json(&Done {}))
}

pub(in crate::serve) fn json(reply: &impl Serialize) -> Bytes {
    serde_json::to_vec(reply)
        .expect("a reply is plain data")
        .into()
}

/// Reads a name, a subject or a path of a request.
pub(in crate::serve) fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, Refusal> {
    text.parse().map_err(bad_request)
}

pub(in crate::serve) fn bad_request(reason: impl Display) -> Refusal {
    Refusal::new(Refusal::BAD_REQUEST, reason)
}

pub(super) fn conflict(reason: impl Display) -> Refusal {
    Refusal::new(Refusal::CONFLICT, reason)
}

pub(super) fn not_found(what: impl Display) -> Refusal {
    Refusal::new(Refusal::NOT_FOUND, format!("there is no {what}"))
}
