//! The audit stream: adding to it, and reading it.

use serde::Serialize;

use crate::wire::audit::{AUDIT, AUDIT_LOG, AddEntry, AuditPage, ReadAudit};
use crate::wire::reply::Done;
use crate::{AuditEntry, AuditKind, Client, Error, Result};

impl Client {
    /// Adds an entry of the kind [`AuditKind::Client`] under the owner's name, and returns once it
    /// is stored. `action` is one word of up to 64 bytes, and `detail` takes up to 4 KiB as JSON.
    pub async fn audit(&self, action: &str, detail: &(impl Serialize + ?Sized)) -> Result<()> {
        let unfit =
            |reason| Error::Invalid(format!("the detail cannot be written as JSON: {reason}"));
        let request = AddEntry {
            action: action.to_owned(),
            detail: serde_json::to_value(detail).map_err(unfit)?,
        };
        let Done {} = self.call(AUDIT, &request).await?;
        Ok(())
    }

    /// Begins reading the audit stream, oldest entry first. Under a policy this is for admins.
    pub fn audit_entries(&self) -> AuditEntries {
        AuditEntries {
            client: self.clone(),
            request: ReadAudit::default(),
            is_finished: false,
        }
    }
}

/// A reader of the audit stream, made by [`Client::audit_entries`].
#[derive(Debug)]
#[must_use = "nothing happens until it is read"]
pub struct AuditEntries {
    client: Client,
    request: ReadAudit,
    is_finished: bool,
}

impl AuditEntries {
    /// Only the entries under this owner's name.
    pub fn owner(mut self, owner: impl Into<String>) -> Self {
        self.request.owner = Some(owner.into());
        self
    }

    /// Only the entries of this kind.
    pub fn kind(mut self, kind: AuditKind) -> Self {
        self.request.kind = Some(kind);
        self
    }

    /// Only those from this time on, in RFC 3339.
    pub fn since(mut self, time: impl ToString) -> Self {
        self.request.since = Some(time.to_string());
        self
    }

    /// Only those before this time.
    pub fn until(mut self, time: impl ToString) -> Self {
        self.request.until = Some(time.to_string());
        self
    }

    /// The next entries, up to a megabyte of them, or `None` after the last.
    pub async fn next_page(&mut self) -> Result<Option<Vec<AuditEntry>>> {
        if self.is_finished {
            return Ok(None);
        }
        let AuditPage { entries, next } = self.client.call(AUDIT_LOG, &self.request).await?;
        (self.request.from, self.is_finished) = (next, next.is_none());
        Ok(Some(entries))
    }

    /// All the entries.
    pub async fn read(mut self) -> Result<Vec<AuditEntry>> {
        let mut all = Vec::new();
        while let Some(entries) = self.next_page().await? {
            all.extend(entries);
        }
        Ok(all)
    }
}
