//! What an archive job may read.
//!
//! Invariant: a job reads all of the history by its owner's rights at its start, and no page of it
//! is given out once they have shrunk.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use harken_archive::{Kind, Row};
use harken_lang::policy::Clearance;
use harken_lang::{Name, Pattern, Topic};
use harken_matcher::Engine;
use harken_sdk::Refusal;

use super::forbidden;
use crate::serve::archive::is_error;
use crate::serve::driver;

/// An owner's rights at one moment.
#[derive(Clone)]
pub(in crate::serve) struct Sight {
    pub(in crate::serve) owner: Name,
    clearance: Clearance,
    narrowings: u64,
    revision: u64,
    /// Whether a table has let any row through. If none has, no change to one takes a row back.
    rests_on_tables: Arc<AtomicBool>,
}

impl Sight {
    pub(in crate::serve) async fn of(
        owner: &Name,
        driver: &driver::Handle,
    ) -> Result<Self, Refusal> {
        let owner = owner.clone();
        (driver.glance(|catalog| Self::in_engine(owner, &catalog.engine))).await
    }

    fn in_engine(owner: Name, engine: &Engine) -> Self {
        Self {
            clearance: engine.clearance(&owner),
            narrowings: engine.narrowings(&owner),
            revision: engine.rights_revision(),
            rests_on_tables: Arc::default(),
            owner,
        }
    }

    /// Fails if her rights have shrunk since.
    pub(in crate::serve) async fn confirm(&self, driver: &driver::Handle) -> Result<(), Refusal> {
        // With no policy there is no need to wait for the engine.
        if driver.policy().is_none() {
            return Ok(());
        }
        let now = Self::of(&self.owner, driver).await?;
        let is_by_tables = now.revision == self.revision;
        let is_untouched = is_by_tables && !self.rests_on_tables.load(Ordering::Acquire);
        match now.narrowings == self.narrowings || is_untouched {
            true => Ok(()),
            false => Err(forbidden(format!(
                "the rights of `{}` have shrunk since the job began; start it again",
                self.owner
            ))),
        }
    }

    pub(in crate::serve) fn is_unlimited(&self) -> bool {
        self.clearance.is_unlimited()
    }

    pub(in crate::serve) fn may_see(&self, subject: &Pattern) -> bool {
        self.clearance.may_see(subject)
    }

    /// Like `may_see`, for a subject that may reach topics with a wildcard.
    pub(in crate::serve) fn may_export(&self, subject: &Pattern) -> bool {
        self.may_see(subject) || subject.as_str().starts_with("topics.") && subject.has_wildcard()
    }

    pub(in crate::serve) fn sees_all(&self, subject: &Pattern) -> bool {
        self.clearance.sees_all(subject)
    }

    /// Whether she may learn how the topic's results come about.
    pub(in crate::serve) fn may_look_behind(&self, topic: &Topic) -> bool {
        self.is_unlimited() || topic.owner == self.owner
    }

    /// The rows that she sees, as she sees them.
    pub(in crate::serve) fn mask(&self, rows: Vec<Row>) -> Vec<Row> {
        match self.is_unlimited() {
            true => rows,
            false => rows.into_iter().filter_map(|it| self.show(it)).collect(),
        }
    }

    fn show(&self, mut row: Row) -> Option<Row> {
        // NATS stores subjects that are no pattern. A rule may match one, and rest on a table.
        let subject = row.subject.parse::<Pattern>().ok();
        if row.kind == Kind::Result && !subject.as_ref().is_some_and(|it| self.sees_all(it)) {
            // These tell the size and the number of results that no rule has judged.
            if is_error(&row) {
                return None;
            }
            row.headers = Arc::default();
        }
        let shown = (self.clearance).show(&row.subject, &row.data, Some(row.time), &row.headers)?;
        if let Cow::Owned(masked) = shown {
            row.data = masked.into();
            row.original = None;
        }
        if subject.is_none_or(|it| self.clearance.rests_on_tables(&it)) {
            self.rests_on_tables.store(true, Ordering::Release);
        }
        Some(row)
    }
}
