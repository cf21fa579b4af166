//! A joint total: this gateway as one of its parties, and as the one that asks.
//!
//! A round has two steps, both relayed by the asker. In the first, each party offers the others
//! what their masks are made from. In the second, it gives its masked subtotals.
//!
//! Invariant: the first step tells nothing of the data and costs no budget, so neither does a round
//! that lacks a party. A share is made once, and is stored together with its cost before it leaves.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use futures_util::future::join_all;
use harken_lang::{Duration, Time};
use harken_privacy::channel::PublicKey;
use harken_privacy::joint::{Member, Round, Subtotals};
use harken_sdk::Client;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::allowance::{Spending, Usage};
use super::desk::{Denial, refused};
use super::file::{Export, Total};
use super::home::{Home, audit, backtest};
use super::link::Link;
use super::store::{Durable, Store};
use super::trail::Departures;
use super::wire::{Blob, Body, Period, Reply, Request};
use super::{digest, random};

type Offers = Vec<(PublicKey, Blob)>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    spending: Spending,
    usage: Usage,
    /// For each asker, the last round that we contributed to, and our share.
    shares: BTreeMap<String, (u64, Blob)>,
}

pub(super) struct Party {
    export: Arc<Export>,
    total: Arc<Total>,
    pub(super) owner: Client,
    link: Arc<Link>,
    /// The keys of all parties, ours too.
    roster: BTreeMap<String, PublicKey>,
    state: Durable<State>,
    /// For each who may ask, the round that is between its steps.
    open: BTreeMap<String, Mutex<Option<Joined>>>,
    /// Parties keep one round for each asker, so our analysts take turns.
    turn: Mutex<()>,
    departures: Departures,
}

struct Joined {
    round: u64,
    member: Member,
    offers: Offers,
    subtotals: Subtotals,
}

impl Party {
    pub(super) async fn open(
        export: &Arc<Export>,
        total: &Arc<Total>,
        home: &Home,
        store: &Arc<Store>,
        link: &Arc<Link>,
    ) -> Result<Self> {
        let parties = total.with.iter().chain([&link.name]);
        let roster = parties.map(|name| Ok((name.clone(), link.key_of(name)?)));
        let askers = export.to.iter().chain([&link.name]);
        Ok(Self {
            export: export.clone(),
            total: total.clone(),
            roster: roster.collect::<Result<_>>()?,
            open: askers
                .map(|name| (name.clone(), Mutex::default()))
                .collect(),
            owner: home.acting_for(&export.owner).await?,
            link: link.clone(),
            state: Durable::open(store, format!("total.{}", export.name))?,
            turn: Mutex::default(),
            departures: Departures::default(),
        })
    }

    pub(super) async fn answer(&self, asker: &str, body: Body) -> Result<Reply, Denial> {
        let open = self.open.get(asker).ok_or_else(Denial::undeclared)?;
        let mut open = open.lock().await;
        match body {
            Body::Join {
                round,
                terms,
                period,
            } => {
                if let Some(joined) = open.as_ref().filter(|joined| joined.round == round) {
                    return Ok(Reply::Offers(joined.offers.clone()));
                }
                let joined = open.insert(self.join(asker, round, &terms, period).await?);
                Ok(Reply::Offers(joined.offers.clone()))
            }
            Body::Contribute { round, offers } => {
                if let Some(joined) = open.take_if(|joined| joined.round == round) {
                    self.contribute(asker, joined, offers)?;
                }
                self.release(asker, round).await.map(Reply::Share)
            }
            _ => Err(Denial::undeclared()),
        }
    }

    async fn join(
        &self,
        asker: &str,
        round: u64,
        terms: &str,
        period: Period,
    ) -> Result<Joined, Denial> {
        let (Export { name, query, .. }, total) = (&*self.export, &*self.total);
        if terms != self.terms()? {
            return Err(refused(
                "it declares other parties, measures or noise for this total",
            ));
        }
        check_period(period, total.step)?;
        let mut spending = self.state.read(|state| state.spending.clone());
        spending.charge(name, total.noise.as_ref())?;
        self.state
            .try_update(|state| state.usage.take(asker, 1, &total.limit))?;
        let mut subtotals = Subtotals::new(&total.question);
        let add = |result: Value| {
            subtotals.add(&result);
            Ok(())
        };
        backtest(&self.owner, query, period, add)
            .await
            .map_err(|error| Denial::unanswerable(&error))?;
        let (member, offers) =
            Member::join(&self.link.identity, &self.round(asker, round, period)?)?;
        let mut entry = describe(round, period);
        (entry["export"], entry["asker"]) = (json!(name), json!(asker));
        audit(&self.owner, "join", entry).await?;
        Ok(Joined {
            round,
            member,
            offers: offers
                .into_iter()
                .map(|(to, offer)| (to, Blob(offer)))
                .collect(),
            subtotals,
        })
    }

    fn contribute(&self, asker: &str, joined: Joined, offers: Offers) -> Result<(), Denial> {
        let offers = Vec::from_iter(offers.into_iter().map(|(from, offer)| (from, offer.0)));
        let share = joined
            .member
            .contribute(&self.link.identity, &offers, &joined.subtotals);
        let share = Blob(share.map_err(refused)?);
        self.state.try_update(|state| {
            state
                .spending
                .charge(&self.export.name, self.total.noise.as_ref())?;
            state.shares.insert(asker.to_owned(), (joined.round, share));
            Ok(())
        })
    }

    async fn release(&self, asker: &str, round: u64) -> Result<Blob, Denial> {
        let (export, state) = (&self.export.name, self.state.read(State::clone));
        let share = state.shares.get(asker).filter(|(of, _)| *of == round);
        let (_, share) =
            share.ok_or_else(|| refused("it is not in this round, or has restarted"))?;
        let mut entry = describe(round, Period::default());
        entry["export"] = json!(export);
        if self.total.noise.is_some() {
            entry["spent"] = json!(state.spending.spent(export)?);
        }
        // Not by round: an asker can use a round's number twice, and gets a new share.
        let id = digest(share)?;
        (self
            .departures
            .audit(&self.owner, "share", asker, id, entry))
        .await?;
        Ok(share.clone())
    }

    fn terms(&self) -> Result<String> {
        digest(&(&self.total.question, &self.roster))
    }

    fn round(&self, asker: &str, round: u64, period: Period) -> Result<Round> {
        let context = serde_json::to_vec(&(&self.export.name, asker, round, period))?;
        Ok(Round::new(
            &context,
            &self.total.question,
            self.roster.values().copied(),
        )?)
    }

    /// Runs a round, and gives the fields of the answer.
    pub(super) async fn ask(&self, period: Period, patience: Duration) -> Result<Value> {
        let _turn = self.turn.lock().await;
        let (round, terms) = (random()?, self.terms()?);
        let join = |_| Body::Join {
            round,
            terms: terms.clone(),
            period,
        };
        let mut offered = Vec::new();
        for (from, reply) in self.step(join, patience).await? {
            let Reply::Offers(offers) = reply else {
                bail!("a party answered something else");
            };
            offered.push((from, offers));
        }
        let contribute = |party: PublicKey| {
            let offers = offered.iter().filter_map(|(from, offers)| {
                let (_, offer) = offers.iter().find(|(to, _)| *to == party)?;
                Some((*from, offer.clone()))
            });
            Body::Contribute {
                round,
                offers: offers.collect(),
            }
        };
        let mut shares = Vec::new();
        for (from, reply) in self.step(contribute, patience).await? {
            let Reply::Share(share) = reply else {
                bail!("a party answered something else");
            };
            shares.push((from, share.0));
        }
        let totals = self.round(&self.link.name, round, period)?.total(&shares)?;
        let columns = |values: &[f64]| -> Map<_, _> {
            let names = self.total.columns.iter().cloned();
            names.zip(values.iter().copied().map(number)).collect()
        };
        let totals = totals.iter().map(|total| {
            let mut row = columns(&total.values);
            row.extend(
                total
                    .group
                    .iter()
                    .map(|group| ("group".into(), json!(group))),
            );
            if self.total.noise.is_some() {
                row.insert("noise".into(), columns(&total.noise).into());
            }
            row
        });
        Ok(json!({"parties": Vec::from_iter(self.roster.keys()), "totals": Vec::from_iter(totals)}))
    }

    /// Every party's reply. We go first, so that no peer pays for a step that we would refuse.
    async fn step(
        &self,
        body: impl Fn(PublicKey) -> Body,
        patience: Duration,
    ) -> Result<Vec<(PublicKey, Reply)>> {
        let (us, our_key) = (&self.link.name, self.link.identity.public());
        let ours = match self.answer(us, body(our_key)).await {
            Ok(reply) => reply,
            Err(Denial::Refused(why)) => bail!("{us} refused: {why}"),
            Err(Denial::Trouble(error)) => return Err(error),
        };
        let peers = self.roster.iter().filter(|(name, _)| *name != us);
        let calls = peers.map(|(name, key)| {
            let request = Request {
                export: self.export.name.clone(),
                body: body(*key),
            };
            async move {
                match timeout(patience.to_std(), self.link.call(name, &request)).await {
                    Ok(reply) => reply.map(|reply| (*key, reply)),
                    Err(_) => bail!("{name} did not answer within {patience}"),
                }
            }
        });
        let (mut replies, mut failures) = (vec![(our_key, ours)], Vec::new());
        for outcome in join_all(calls).await {
            match outcome {
                Ok(reply) => replies.push(reply),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        match failures.is_empty() {
            true => Ok(replies),
            false => bail!("{}", failures.join("; ")),
        }
    }
}

/// A period that could be cut at will would single out one event.
fn check_period(period: Period, step: Option<Duration>) -> Result<(), Denial> {
    let mut ends = period.since.into_iter().chain(period.until);
    match (step, period.since.zip(period.until)) {
        (_, Some((since, until))) if since >= until => Err(refused("the period is empty")),
        (None, _) if ends.next().is_some() => Err(refused(
            "this total is over all time, as it declares no `step`",
        )),
        (Some(step), _) if ends.any(|end| end % step.nanos() != 0) => Err(refused(format!(
            "a period must begin and end at multiples of {step}, counted from 1970 in UTC"
        ))),
        _ => Ok(()),
    }
}

fn describe(round: u64, period: Period) -> Value {
    let mut entry = json!({"round": format!("{round:016x}")});
    for (name, end) in [("since", period.since), ("until", period.until)] {
        if let Some(end) = end {
            entry[name] = json!(Time::from_nanos(end).to_string());
        }
    }
    entry
}

/// A count is written `7`, and not `7.0`.
fn number(value: f64) -> Value {
    match value as i64 as f64 == value {
        true => json!(value as i64),
        false => json!(value),
    }
}
