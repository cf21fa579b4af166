//! Makes NATS bring each source's messages to the log.
//!
//! Invariant: once a change of sources is answered, the log's stream captures each source's
//! subject, or a follower copies it from the stream that owns it, or the source shows its problem.

mod follower;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use harken_sdk::Refusal;
use harken_sdk::wire::subject::covers;
use tokio::sync::Mutex;

use self::follower::Follower;
use super::Connections;
use super::driver::{self, Wanted};
use super::jetstream::Stream;
use super::log::{self, Log, unavailable};

const RECHECK: Duration = Duration::from_secs(2);

pub(super) struct Intake {
    control: async_nats::Client,
    reading: async_nats::Client,
    log: Log,
    driver: driver::Handle,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The revision of the sources that NATS was last brought in line with.
    revision: Option<u64>,
    /// By source id.
    followers: BTreeMap<u64, Follower>,
    /// By source subject.
    problems: BTreeMap<String, String>,
}

impl Intake {
    pub(super) fn new(nats: &Connections, log: Log, driver: driver::Handle) -> Self {
        Self {
            control: nats.control.clone(),
            reading: nats.reading.clone(),
            log,
            driver,
            state: Mutex::default(),
        }
    }

    /// The stream to follow for `subject`, or `None` if the log can capture it.
    pub(super) async fn owner_of(&self, subject: &str) -> Result<Option<Stream>, Refusal> {
        let mut streams = Stream::overlapping(&self.control, subject)
            .await
            .map_err(unavailable)?;
        streams.retain(|stream| stream.name() != log::STREAM);
        let Some(stream) = streams.pop() else {
            return Ok(None);
        };
        let info = stream.info().await.map_err(unavailable)?;
        let name = stream.name();
        let obstacle = if !info.subjects().any(|owned| covers(owned, subject)) {
            format!(
                "the stream {name} owns a part of `{subject}`; \
                 add sources that each lie within one of its subjects, or outside all"
            )
        } else if info.config["retention"] == "workqueue" {
            format!(
                "`{subject}` belongs to the work queue {name}, \
                 whose messages the broker would take from its workers"
            )
        } else {
            return Ok(Some(stream));
        };
        Err(Refusal::new(Refusal::CONFLICT, obstacle))
    }

    /// Why each source that is not being read is not, by subject.
    pub(super) async fn problems(&self) -> BTreeMap<String, String> {
        self.state.lock().await.problems.clone()
    }

    /// Returns once NATS is in line with the sources as of `revision` or later.
    pub(super) async fn settle(&self, revision: u64) -> Result<()> {
        let mut state = self.state.lock().await;
        if state.revision < Some(revision) {
            self.align(&mut state).await
        } else {
            Ok(())
        }
    }

    pub(super) async fn reconcile(&self) -> Result<()> {
        self.align(&mut *self.state.lock().await).await
    }

    /// Retries sources with problems, and catches up on changes whose caller gave up.
    pub(super) async fn keep_reconciled(self: Arc<Self>) -> Result<()> {
        loop {
            tokio::time::sleep(RECHECK).await;
            let revision = self
                .driver
                .inspect(|catalog| catalog.sources.revision())
                .await?;
            let mut state = self.state.lock().await;
            if (state.revision < Some(revision) || !state.problems.is_empty())
                && let Err(error) = self.align(&mut state).await
            {
                tracing::warn!("cannot bring NATS in line with the sources: {error:#}; trying on");
            }
        }
    }

    async fn align(&self, state: &mut State) -> Result<()> {
        let (revision, wanted) = self
            .driver
            .glance(|catalog| (catalog.sources.revision(), catalog.sources.wanted()))
            .await?;
        let info = self.log.stream.info().await?;
        let captured: BTreeSet<&str> = info.subjects().collect();
        let mut subjects = BTreeSet::from([log::SUBJECT]);
        let mut problems = BTreeMap::new();
        state
            .followers
            .retain(|id, _| wanted.iter().any(|source| source.id == *id));
        for source in &wanted {
            let subject = source.subject.as_str();
            if captured.contains(subject) {
                subjects.insert(subject);
            } else if let Entry::Vacant(slot) = state.followers.entry(source.id) {
                match self.follow(source).await {
                    Ok(Some(follower)) => _ = slot.insert(follower),
                    Ok(None) => _ = subjects.insert(subject),
                    Err(Refusal { message, .. }) => {
                        // Keep what worked before this source replaced narrower ones.
                        subjects
                            .extend(captured.iter().filter(|narrower| covers(subject, narrower)));
                        if state.problems.get(subject) != Some(&message) {
                            tracing::warn!("the source `{subject}` is not being read: {message}");
                        }
                        problems.insert(subject.to_owned(), message);
                    }
                }
            }
        }
        if subjects != captured {
            let subjects = subjects.into_iter().collect();
            self.log.configure("subjects", subjects).await?;
        }
        state.revision = Some(revision);
        state.problems = problems;
        Ok(())
    }

    async fn follow(&self, source: &Wanted) -> Result<Option<Follower>, Refusal> {
        let Some(stream) = self.owner_of(source.subject.as_str()).await? else {
            return Ok(None);
        };
        Follower::start(
            source,
            stream,
            &self.reading,
            self.log.clone(),
            &self.driver,
        )
        .await
        .map(Some)
    }
}
