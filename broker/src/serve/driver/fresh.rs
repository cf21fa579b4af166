//! What the provisional lane and its readers ask of the driver.
//!
//! Cost: a change only notes what it may have made fresh. The catalog is searched after a start
//! and after a file of fresh subscriptions, and then only when someone asks.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::Result;
use harken_lang::Topic;
use harken_matcher::Info;
use harken_sdk::Refusal;
use harken_sdk::wire::load::Progress;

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
    demand: Option<Demand>,
}

/// The fresh subscriptions, in sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::serve) struct Demand {
    /// Differs after any change to the catalog.
    pub(in crate::serve) revision: u64,
    pub(in crate::serve) count: u64,
    pub(in crate::serve) tightest: Option<Duration>,
}

impl FreshTopics {
    pub(super) fn note_change(&mut self) {
        self.revision += 1;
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

fn bound(info: &Info<'_>) -> Option<Duration> {
    Settings::from_tag(info.tag()).fresh()
}

impl Catalog {
    fn fresh(&mut self) -> impl Iterator<Item = Info<'_>> {
        let engine = &self.engine;
        let is_fresh = |info: &Info<'_>| bound(info).is_some();
        let topics = self.fresh.topics.get_or_insert_with(|| {
            let found = engine.subscriptions().filter(is_fresh);
            found.map(|info| info.topic()).collect()
        });
        topics.retain(|topic| engine.subscription(topic).is_some_and(|it| is_fresh(&it)));
        topics.iter().filter_map(|topic| engine.subscription(topic))
    }

    fn demand(&mut self) -> Demand {
        let revision = self.fresh.revision;
        if let Some(known) = self.fresh.demand.filter(|it| it.revision == revision) {
            return known;
        }
        let bounds: Vec<_> = self.fresh().filter_map(|info| bound(&info)).collect();
        *self.fresh.demand.insert(Demand {
            revision,
            count: bounds.len() as u64,
            tightest: bounds.into_iter().min(),
        })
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
