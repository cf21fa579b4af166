//! What the provisional lane and its readers ask of the driver.
//!
//! Cost: a change only notes what it may have made fresh. The catalog is searched after a start
//! and after a file of fresh subscriptions, and then only when someone asks.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::Result;
use harken_lang::policy::Clearance;
use harken_lang::{Code, Diagnostic, Subscription, Topic};
use harken_matcher::Info;
use harken_sdk::Refusal;
use harken_sdk::wire::load::Progress;

use super::sources::Sources;
use super::{Catalog, Handle, bad_request};
use crate::serve::delivery::Settings;

const BOUNDS_MS: RangeInclusive<u64> = 100..=3_600_000;

/// Follows from the engine's tags, so it is in no checkpoint.
#[derive(Default)]
pub(super) struct FreshTopics {
    /// All that are fresh, and some that were. `None` if they must be searched for.
    topics: Option<BTreeSet<Topic>>,
    /// Counts the changes to the catalog.
    revision: u64,
    /// As of this revision, and this number of shards.
    demand: Option<(u16, Demand)>,
}

/// The fresh subscriptions, in sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::serve) struct Demand {
    pub(in crate::serve) count: u64,
    pub(in crate::serve) tightest: Option<Duration>,
    /// Of the catalog, so that an edit or a table's change makes a new demand too.
    revision: u64,
}

impl FreshTopics {
    pub(super) fn note_change(&mut self) {
        self.revision += 1;
        self.demand = None;
    }

    pub(super) fn revision(&self) -> u64 {
        self.revision
    }

    pub(super) fn note_topic(&mut self, topic: &Topic, settings: Settings) {
        if let (Some(topics), Some(_)) = (&mut self.topics, settings.fresh()) {
            topics.insert(topic.clone());
        }
    }

    pub(super) fn note_file(&mut self, settings: Settings) {
        if settings.fresh().is_some() {
            self.topics = None;
        }
    }
}

/// The settings with what a request says of freshness.
pub(in crate::serve) fn with_freshness(
    mut settings: Settings,
    fresh_ms: Option<u64>,
    priority: Option<u8>,
) -> Result<Settings, Refusal> {
    match fresh_ms {
        None => {}
        Some(0) => (settings.fresh_ms, settings.priority) = (0, 0),
        Some(ms) if BOUNDS_MS.contains(&ms) => settings.fresh_ms = ms as u32,
        Some(_) => return Err(bad_request("`fresh` is from 100ms to 1h, or 0s for off")),
    }
    settings.priority = priority.unwrap_or(settings.priority);
    if settings.priority > 0 && settings.fresh_ms == 0 {
        return Err(bad_request(
            "`priority` is for a subscription that is `fresh`",
        ));
    }
    Ok(settings)
}

/// Why the subscription can get no provisional results, if it cannot.
pub(super) fn obstacle(
    subscription: &Subscription,
    sources: &Sources,
    limits: Option<&Clearance>,
) -> Option<String> {
    if let Err(unfit) = harken_shedding::classify(subscription) {
        return Some(unfit.to_string());
    }
    let mut subjects = subscription.sources().iter();
    if let Some(subject) = subjects.find(|it| limits.is_some_and(|own| own.rests_on_tables(it))) {
        return Some(format!(
            "the right to see `{subject}` rests on a table, which is as far behind as the engine"
        ));
    }
    let is_read = |subject| {
        subscription.sources().iter().any(|it| it.overlaps(subject))
            && limits.is_none_or(|own| own.may_see(subject))
    };
    let mut annotated = sources
        .iter()
        .filter(|it| !it.annotation.annotators.is_empty());
    let subject = &annotated.find(|source| is_read(&source.subject))?.subject;
    Some(format!(
        "the events of `{subject}` come from an annotator, which is as far behind as the engine"
    ))
}

/// For a fresh subscription that has an obstacle.
pub(super) fn warning(
    subscription: &Subscription,
    sources: &Sources,
    limits: Option<&Clearance>,
) -> Option<Diagnostic> {
    let name = &subscription.topic().name;
    let message = format!(
        "`{name}` gets no provisional results: {}",
        obstacle(subscription, sources, limits)?
    );
    let help = "its exact results are unaffected, but under overload they come late".to_owned();
    Some(subscription.refusal(Code::NotFresh, subscription.name_place(), message, help))
}

fn bound(info: &Info<'_>) -> Option<Duration> {
    Settings::from_tag(info.tag()).fresh()
}

impl Catalog {
    /// Those that this shard runs.
    pub(super) fn fresh(&mut self) -> impl Iterator<Item = Info<'_>> {
        let engine = &self.engine;
        let is_fresh = |info: &Info<'_>| bound(info).is_some();
        let topics = self.fresh.topics.get_or_insert_with(|| {
            let found = engine.subscriptions_in(0..engine.slots()).filter(is_fresh);
            found.map(|info| info.topic()).collect()
        });
        topics.retain(|topic| engine.subscription(topic).is_some_and(|it| is_fresh(&it)));
        let all = topics.iter().filter_map(|topic| engine.subscription(topic));
        all.filter(|info| info.shard() == engine.shard())
    }

    fn demand(&mut self) -> Demand {
        let shards = self.engine.shards();
        if let Some((_, known)) = self.fresh.demand.filter(|(then, _)| *then == shards) {
            return known;
        }
        let bounds: Vec<_> = self.fresh().filter_map(|info| bound(&info)).collect();
        let demand = Demand {
            count: bounds.len() as u64,
            tightest: bounds.into_iter().min(),
            revision: self.fresh.revision,
        };
        self.fresh.demand = Some((shards, demand));
        demand
    }
}

impl Handle {
    pub(in crate::serve) async fn demand(&self) -> Result<Demand, Refusal> {
        self.interject(|driver| driver.catalog.demand()).await
    }

    /// Returns once NATS has stored all the results that it speaks of. It lacks the `last` of them.
    pub(in crate::serve) async fn progress_of(&self, topic: Topic) -> Result<Progress> {
        let look = self.interject(move |driver| {
            let waiting = driver.catalog.engine.unsettled_from(&topic);
            let info = driver.catalog.engine.subscription(&topic);
            let batched = info.and_then(|it| driver.outbox.oldest_batched(&topic, it.tag()));
            let unsettled = waiting.into_iter().chain(batched).min();
            let progress = Progress {
                epoch: driver.catalog.epoch,
                position: driver.catalog.position,
                unsettled: unsettled.map(|time| time.to_string()),
                last: None,
            };
            (progress, driver.outbox.receipt())
        });
        let (progress, receipt) = look.await?;
        receipt.signed().await?;
        Ok(progress)
    }
}
