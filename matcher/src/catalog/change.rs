//! Decides whether a subscription may join the catalog, before anything is touched.

use std::collections::BTreeMap;

use harken_lang::{Code, Diagnostic, Subscription, Tables, Topic, nearest};

use super::{Body, Catalog, Pause};
use crate::target::MOST_SLOTS;
use crate::tiers::CohortId;

/// What to do about a name that is taken, or is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// The name must be free, unless the very same subscription has it.
    Add,
    /// The name must be taken.
    Edit,
    /// Either will do.
    Apply,
}

/// What a change did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// New subscriptions.
    pub added: usize,
    /// Those that got another query or tag, or were restarted after going past their cap.
    pub changed: usize,
    /// Of the changed, those whose state carries on.
    pub kept: usize,
    /// Of the changed, those that had state and start afresh. The rest had none.
    pub reset: usize,
    /// Others that start afresh: they read a changed topic, and must now wait for another clock, or
    /// follow it to another shard.
    pub readers_reset: usize,
    /// Those that were left alone.
    pub unchanged: usize,
    /// Aggregates, model types and models that are new or different.
    pub declared: usize,
    /// Those that wait for their past, if any do.
    pub cohort: Option<CohortId>,
}

/// Suggestions look no further, so that an error costs little in a large catalog.
const MOST_CANDIDATES: usize = 10_000;

impl Catalog {
    /// Whether `slot` already is this subscription, and as far as all shards know runs unless its
    /// user has paused it.
    pub(crate) fn is_same(&self, slot: usize, subscription: &Subscription, tag: u64) -> bool {
        let held = self.info(slot);
        !matches!(held.entry.body, Body::Paused(why) if why != Pause::ByUser)
            && (held.text(), held.parameters(), held.tag())
                == (subscription.text(), subscription.parameters(), tag)
            && held.uses() == *subscription.uses()
    }

    pub(crate) fn check_name(
        &self,
        subscription: &Subscription,
        held: Option<usize>,
        mode: Mode,
        tag: u64,
    ) -> Result<(), Diagnostic> {
        let name = &subscription.topic().name;
        let (code, message, help) = match (held, mode) {
            (Some(slot), Mode::Add) if !self.is_same(slot, subscription, tag) => (
                Code::NameTaken,
                format!("there already is a subscription `{name}`"),
                "choose another name, or edit that one",
            ),
            (None, Mode::Edit) => (
                Code::NotFound,
                format!("there is no subscription `{name}` to edit"),
                "add it instead",
            ),
            (None, _) if self.len() >= MOST_SLOTS / 2 => (
                Code::Limit,
                format!("one engine holds {} subscriptions at most", MOST_SLOTS / 2),
                "remove some",
            ),
            _ => return Ok(()),
        };
        Err(subscription.refusal(code, subscription.name_place(), message, help.into()))
    }

    /// Checks that all it reads exists, and that it closes no cycle once `edits` are made too.
    /// Tables are not checked if none are given.
    pub(crate) fn check_reads(
        &self,
        subscription: &Subscription,
        edits: &BTreeMap<usize, Subscription>,
        tables: Option<&Tables>,
    ) -> Result<(), Diagnostic> {
        let own = subscription.topic();
        for (topic, place) in subscription.topics_at() {
            if let Some(path) = self.path(topic, own, edits) {
                let names: Vec<_> = [own]
                    .into_iter()
                    .chain(&path)
                    .map(
                        |it| match self.may_name(&it.owner, &own.owner) || it == topic {
                            true => it.name.as_str(),
                            false => "another owner's topic",
                        },
                    )
                    .collect();
                let message = format!(
                    "`{}` would read its own results: {}",
                    own.name,
                    names.join(" reads ")
                );
                return Err(subscription.refusal(
                    Code::Cycle,
                    place,
                    message,
                    "topics flow one way; read the source instead".into(),
                ));
            }
            if self.find(topic).is_none() && !self.outside.contains(topic) {
                let theirs = self
                    .entries
                    .iter()
                    .take(MOST_CANDIDATES)
                    .map(|(slot, _)| self.info(slot));
                let names = theirs
                    .filter(|it| {
                        *it.owner() == topic.owner && self.may_name(it.owner(), &own.owner)
                    })
                    .map(|it| it.name());
                let help = suggestion(
                    topic.name.as_str(),
                    names,
                    "a topic must exist before its reader: make its subscription first",
                );
                return Err(subscription.refusal(
                    Code::UnknownTopic,
                    place,
                    format!("there is no topic `{topic}`"),
                    help,
                ));
            }
        }
        let Some(tables) = tables else { return Ok(()) };
        subscription.tables_at().find(|(table, _)| !table.is_view() && tables.find(table).is_none()).map_or(Ok(()), |(table, place)| {
            let theirs = tables.iter().take(MOST_CANDIDATES).filter(|(owner, ..)| **owner == table.owner);
            let load = format!("load it first: `--table {0}=FILE` for a run, `harken table put {0} FILE` for a broker", table.name);
            let help = suggestion(table.name.as_str(), theirs.map(|(_, name, _)| name.as_str()), &load);
            Err(subscription.refusal(Code::UnknownTable, place, format!("there is no table `{}`", table.name), help))
        })
    }

    /// The topics by which `from` reads `to`, both included, if it does.
    fn path(
        &self,
        from: &Topic,
        to: &Topic,
        edits: &BTreeMap<usize, Subscription>,
    ) -> Option<Vec<Topic>> {
        if from != to && self.find(to).is_none() {
            return None;
        }
        let mut read_by = BTreeMap::from([(from.clone(), None)]);
        let mut ahead = vec![from.clone()];
        while let Some(topic) = ahead.pop() {
            if topic == *to {
                let mut path: Vec<_> =
                    std::iter::successors(Some(topic), |it| read_by[it].clone()).collect();
                path.reverse();
                return Some(path);
            }
            let Some(slot) = self.find(&topic) else {
                continue;
            };
            let reads: Vec<_> = edits.get(&slot).map_or_else(
                || self.info(slot).topics().collect(),
                |it| it.topics().collect(),
            );
            for read in reads {
                read_by.entry(read.clone()).or_insert_with(|| {
                    ahead.push(read.clone());
                    Some(topic.clone())
                });
            }
        }
        None
    }
}

fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>, otherwise: &str) -> String {
    nearest(name, known).map_or(otherwise.into(), |other| format!("did you mean `{other}`?"))
}
