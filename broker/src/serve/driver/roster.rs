//! What the provisional lane is to run: the driver's fresh subscriptions, as the changes that
//! still wait in the log will leave them, with the sources and tables that they read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use harken_annotate::Options;
use harken_lang::policy::Clearance;
use harken_lang::{Name, Path, Pattern, Subscription, Tables, Time, Topic};
use harken_matcher::{Info, Timing};
use harken_sdk::Refusal;
use harken_sdk::wire::request::Subscribe;

use super::fresh::{obstacle, with_freshness};
use super::sources::Following;
use super::subscriptions::compile;
use super::timing::EventTime;
use super::{Catalog, Handle, Prepared};
use crate::serve::delivery::Settings;
use crate::serve::log::Change;

/// Beyond this many, those of the lowest priority are left out.
const MOST_MEMBERS: usize = 10_000;
/// Likewise for the owners whose events must be masked, each of whom costs a reading of every event.
const MOST_MASKS: usize = 16;

#[derive(Default)]
pub(in crate::serve) struct Roster {
    pub(in crate::serve) epoch: u64,
    /// Differs after any change to the catalog.
    pub(in crate::serve) revision: u64,
    /// The last entry that the driver had applied.
    pub(in crate::serve) position: u64,
    pub(in crate::serve) members: BTreeMap<Topic, Member>,
    /// The rights of each owner who has a masked member.
    pub(in crate::serve) masks: BTreeMap<Name, Clearance>,
    /// The tightest of the members'.
    pub(in crate::serve) bound: Duration,
    pub(in crate::serve) reads_provenance: bool,
    /// Sorted by subject.
    pub(in crate::serve) sources: Vec<Feed>,
    pub(in crate::serve) tables: Tables,
}

#[derive(Clone)]
pub(in crate::serve) struct Member {
    pub(in crate::serve) subscription: Subscription,
    pub(in crate::serve) priority: u8,
    rights: Rights,
}

/// What a member's state was built under. If this differs, it starts afresh.
#[derive(Clone, Copy, PartialEq)]
struct Rights {
    is_masked: bool,
    narrowings: u64,
    until: Option<Time>,
}

impl Member {
    /// The owner whose mask its events need, if they need one.
    pub(in crate::serve) fn lane(&self) -> Option<Name> {
        (self.rights.is_masked).then(|| self.subscription.topic().owner.clone())
    }
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.subscription, &other.subscription);
        self.rights == other.rights
            && (self.priority, own.text(), own.parameters(), own.uses())
                == (
                    other.priority,
                    theirs.text(),
                    theirs.parameters(),
                    theirs.uses(),
                )
    }
}

/// A source, as the lane reads it.
pub(in crate::serve) struct Feed {
    pub(in crate::serve) id: u64,
    pub(in crate::serve) subject: Pattern,
    pub(in crate::serve) timing: Timing,
    pub(in crate::serve) time_field: Option<Path>,
    pub(in crate::serve) options: Options,
    pub(in crate::serve) following: Option<Following>,
}

impl Roster {
    pub(in crate::serve) fn source_of(&self, subject: &str) -> Option<&Feed> {
        match self.find(subject) {
            None => self.sources.iter().find(|it| it.subject.matches(subject)),
            named => named,
        }
    }

    /// Whether it has this source, timed in the same way.
    pub(in crate::serve) fn has_source(&self, source: &Feed) -> bool {
        self.find(source.subject.as_str()).is_some_and(|own| {
            own.timing == source.timing && own.following.is_some() == source.following.is_some()
        })
    }

    fn find(&self, subject: &str) -> Option<&Feed> {
        let place = (self.sources).binary_search_by_key(&subject, |it| it.subject.as_str());
        self.sources.get(place.ok()?)
    }

    pub(in crate::serve) fn followed(&self) -> impl Iterator<Item = (&Feed, &Following)> {
        let sources = self.sources.iter();
        sources.filter_map(|source| Some((source, source.following.as_ref()?)))
    }
}

/// A change to subscriptions that the driver has yet to apply, or to refuse.
pub(in crate::serve) enum Ahead {
    One {
        topic: Topic,
        request: Subscribe,
        is_edit: bool,
        compiled: OnceLock<Option<Subscription>>,
    },
    File(Vec<Subscription>, Settings),
    Stop(Topic),
}

impl Ahead {
    /// `None` if the change does not bear on the lane.
    pub(in crate::serve) fn of(
        owner: &Name,
        change: &Change,
        prepared: Option<&Prepared>,
    ) -> Option<Self> {
        let topic = |name: &str| Some(Topic::new(owner.clone(), name.parse().ok()?));
        match (change, prepared) {
            (Change::Subscribe(request), _) if request.fresh_ms.is_none() => None,
            (Change::Subscribe(request) | Change::Edit(request), _) => Some(Self::One {
                topic: topic(&request.name)?,
                request: request.clone(),
                is_edit: matches!(change, Change::Edit(_)),
                compiled: OnceLock::new(),
            }),
            (Change::Apply(request), Some(Prepared::Script(script))) => {
                let settings =
                    with_freshness(Settings::default(), request.fresh_ms, request.priority);
                let settings = settings.ok().filter(|it| it.fresh().is_some())?;
                let first = script.staged.subscriptions().iter().take(MOST_MEMBERS);
                Some(Self::File(first.cloned().collect(), settings))
            }
            (Change::Unsubscribe(named) | Change::Pause(named), _) => {
                Some(Self::Stop(topic(&named.name)?))
            }
            _ => None,
        }
    }

    /// The bound that it names.
    pub(in crate::serve) fn bound(&self) -> Option<Duration> {
        match self {
            Self::One { request, .. } => {
                with_freshness(Settings::default(), request.fresh_ms, None)
                    .ok()?
                    .fresh()
            }
            Self::File(_, settings) => settings.fresh(),
            Self::Stop(_) => None,
        }
    }
}

/// Fresh subscriptions by topic, each compiled unless the engine has it.
type Candidates = BTreeMap<Topic, (Settings, Option<Subscription>)>;

impl Catalog {
    fn candidates(&mut self, ahead: &[Arc<Ahead>]) -> Candidates {
        let running = self
            .fresh()
            .filter(|it| !it.is_paused() && !it.is_preparing());
        let candidate = |it: Info<'_>| (it.topic(), (Settings::from_tag(it.tag()), None));
        let mut all: Candidates = running.map(candidate).collect();
        for change in ahead {
            match &**change {
                Ahead::One {
                    topic,
                    request,
                    is_edit,
                    compiled,
                } => {
                    let held = self.engine.subscription(topic);
                    let held = held.map(|it| Settings::from_tag(it.tag()));
                    let before = all.get(topic).map(|(settings, _)| *settings).or(held);
                    // The driver will refuse to add what there is, or to edit what there is not.
                    if before.is_some() != *is_edit {
                        continue;
                    }
                    let before = before.unwrap_or_default();
                    let library = || self.engine.library(&topic.owner);
                    if let Ok(settings) = with_freshness(before, request.fresh_ms, request.priority)
                        && let Some(subscription) =
                            compiled.get_or_init(|| compile(&topic.owner, request, library()).ok())
                    {
                        all.insert(topic.clone(), (settings, Some(subscription.clone())));
                    }
                }
                Ahead::File(subscriptions, settings) => {
                    let each = subscriptions.iter();
                    all.extend(each.map(|it| (it.topic().clone(), (*settings, Some(it.clone())))));
                }
                Ahead::Stop(topic) => _ = all.remove(topic),
            }
        }
        all
    }

    fn roster(&mut self, threatened: Duration, ahead: &[Arc<Ahead>], known: &Roster) -> Roster {
        let mut candidates = Vec::from_iter(self.candidates(ahead));
        candidates.retain(|(_, (it, _))| it.fresh().is_some_and(|bound| bound < threatened));
        candidates.sort_by_key(|(_, (settings, _))| std::cmp::Reverse(settings.priority));
        let mut roster = Roster {
            epoch: self.epoch,
            revision: self.fresh.revision(),
            position: self.position,
            bound: threatened,
            tables: self.engine.tables().clone(),
            ..Roster::default()
        };
        let mut clearances = BTreeMap::new();
        for (topic, (settings, compiled)) in candidates.into_iter().take(MOST_MEMBERS) {
            // A new one runs here whatever its shard, since no other shard hears of it early.
            let held = self.engine.subscription(&topic);
            if held.is_some_and(|it| it.shard() != self.engine.shard()) {
                continue;
            }
            let subscription = compiled.or_else(|| self.compiled(&topic, known));
            let clearance: &Clearance = (clearances.entry(topic.owner.clone()))
                .or_insert_with(|| self.engine.clearance(&topic.owner));
            let fit =
                subscription.filter(|it| obstacle(it, &self.sources, Some(clearance)).is_none());
            let Some((subscription, bound)) = fit.zip(settings.fresh()) else {
                continue;
            };
            let until = clearance.next_expiry();
            let sees_all = subscription
                .sources()
                .iter()
                .all(|it| clearance.sees_all(it));
            let rights = Rights {
                is_masked: !sees_all || until.is_some(),
                narrowings: self.engine.narrowings(&topic.owner),
                until,
            };
            if rights.is_masked && !roster.masks.contains_key(&topic.owner) {
                if roster.masks.len() == MOST_MASKS {
                    continue;
                }
                roster.masks.insert(topic.owner.clone(), clearance.clone());
            }
            roster.bound = roster.bound.min(bound);
            roster.reads_provenance |= subscription.reads_provenance();
            let priority = settings.priority;
            roster.members.insert(
                topic,
                Member {
                    subscription,
                    priority,
                    rights,
                },
            );
        }
        roster.sources = self.feeds(&roster);
        roster
    }

    /// The engine's subscription, which is compiled only if the last roster lacks it.
    fn compiled(&self, topic: &Topic, known: &Roster) -> Option<Subscription> {
        let info = self.engine.subscription(topic)?;
        let last = known.members.get(topic).map(|it| &it.subscription);
        let same = last.filter(|it| {
            (it.text(), it.parameters(), it.uses())
                == (info.text(), info.parameters(), &info.uses())
        });
        Some(same.map_or_else(|| info.compile(), Subscription::clone))
    }

    fn feeds(&self, roster: &Roster) -> Vec<Feed> {
        let members = roster.members.values();
        let read = BTreeSet::from_iter(members.flat_map(|it| it.subscription.sources()));
        let sources = self.sources.iter();
        sources
            .filter(|source| read.iter().any(|it| it.overlaps(&source.subject)))
            .map(|source| Feed {
                id: source.id,
                subject: source.subject.clone(),
                timing: (source.time.as_ref()).map_or_else(Timing::arrival, EventTime::timing),
                time_field: source.time.as_ref().map(|it| it.field.clone()),
                options: source.options().clone(),
                following: source.following.clone(),
            })
            .collect()
    }
}

impl Handle {
    /// Of the subscriptions whose bound is below `threatened`. What is `known` saves compiling.
    pub(in crate::serve) async fn roster(
        &self,
        threatened: Duration,
        ahead: Vec<Arc<Ahead>>,
        known: Arc<Roster>,
    ) -> Result<Roster, Refusal> {
        self.interject(move |driver| driver.catalog.roster(threatened, &ahead, &known))
            .await
    }
}
