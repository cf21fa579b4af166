//! The audit stream: who changed what, who read the archive, and who was turned away.
//!
//! Invariant: every entry follows from one record of the log: a change, or a record written for the
//! entry's sake. The first shard stores entries as it stores results, so each is stored once, and
//! what is in the log is as good as in the stream.

mod entry;
mod pace;
mod trail;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::Bytes;
use harken_lang::Name;
use harken_sdk::wire::audit::{ACTION_BYTES, AddEntry, AuditPage, DETAIL_BYTES, ReadAudit};
use harken_sdk::wire::reply::Done;
use harken_sdk::{AuditEntry, AuditKind, Refusal};

pub(super) use self::entry::{entry, of_change, refused};
use self::pace::Pace;
pub(super) use self::trail::{Settings, Trail};
use super::driver::{self, bad_request, json};
use super::lock;
use super::log::{Log, Record, unavailable};

/// A reader waits this long for the newest entries, which a full store holds up.
const CATCHING_UP: Duration = Duration::from_secs(5);

/// The API's way to the audit stream.
pub(super) struct Audit {
    log: Log,
    driver: driver::Handle,
    trail: Trail,
    refusals: Mutex<Pace>,
}

impl Audit {
    pub(super) fn new(log: Log, driver: driver::Handle, trail: Trail) -> Self {
        Self {
            log,
            driver,
            trail,
            refusals: Mutex::default(),
        }
    }

    /// Returns once the entry cannot be lost.
    async fn record(&self, entry: AuditEntry) -> Result<(), Refusal> {
        let stored = self.log.append(&Record::Audit(entry), &[]).await;
        stored.map_err(|error| unavailable(error.context("cannot write to the audit stream")))
    }

    pub(super) async fn record_or_warn(&self, entry: AuditEntry) {
        if let Err(refusal) = self.record(entry).await {
            tracing::warn!("{refusal}");
        }
    }

    /// Passes on the outcome of a request that has not entered the log.
    pub(super) async fn note_forbidden<T>(
        &self,
        owner: &Name,
        verb: &str,
        outcome: Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let refusal = outcome.as_ref().err();
        if let Some(refusal) = refusal.filter(|it| it.code == Refusal::FORBIDDEN) {
            let mut entry = refused(entry(AuditKind::Denied, owner, verb), refusal);
            // Anyone can make any number of these.
            let admitted = lock(&self.refusals).admit(&entry.owner, entry.kind, Instant::now());
            if let Some(omitted) = admitted {
                entry.omitted = Some(omitted).filter(|it| *it > 0);
                self.record_or_warn(entry).await;
            }
        }
        outcome
    }

    /// Under a policy, a read or change of the archive that cannot be recorded is refused.
    pub(super) async fn before_archive(
        &self,
        owner: &Name,
        verb: &str,
        body: &[u8],
    ) -> Result<(), Refusal> {
        match entry::of_archive(owner, verb, body)? {
            Some(entry) if self.driver.policy().is_some() => self.record(entry).await?,
            Some(entry) => self.record_or_warn(entry).await,
            None => {}
        }
        Ok(())
    }

    /// The verb `audit`.
    pub(super) async fn add(
        &self,
        owner: &Name,
        AddEntry { action, detail }: AddEntry,
    ) -> Result<Bytes, Refusal> {
        let is_odd = |c: char| c.is_whitespace() || c.is_control();
        if action.is_empty() || action.len() > ACTION_BYTES || action.contains(is_odd) {
            return Err(bad_request(format!(
                "an action takes 1 to {ACTION_BYTES} bytes, without white space"
            )));
        }
        let size = json(&detail).len();
        if size > DETAIL_BYTES {
            let message = format!("the detail has {size} bytes, and may have {DETAIL_BYTES}");
            return Err(Refusal::new(Refusal::TOO_LARGE, message));
        }
        if entry::depth(&detail) > entry::DEPTH {
            let most = entry::DEPTH;
            return Err(bad_request(format!("the detail nests over {most} deep")));
        }
        let mut entry = entry(AuditKind::Client, owner, &action);
        entry.detail = detail;
        self.record(entry).await.map(|()| json(&Done {}))
    }

    /// The verb `audit_log`.
    pub(super) async fn read(&self, request: ReadAudit) -> Result<AuditPage, Refusal> {
        if request.from.is_none() {
            let head = self.log.head().await.map_err(unavailable)?;
            let stored = async { self.driver.reached(head).await.signed().await };
            let _ = tokio::time::timeout(CATCHING_UP, stored).await;
        }
        self.trail.read(request).await
    }
}
