//! The gateway's own broker, which it uses through the SDK as each owner in turn.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use harken_lang::Time;
use harken_sdk::{Client, Connector, Refusal};
use serde_json::Value;
use tokio::sync::Mutex;

use super::wire::Period;

/// The one source through which releases, questions and answers enter the broker.
pub(super) const SOURCE: &str = "gateway.>";

/// The code of the warning that an owner has no rule on a subject.
const UNSEEN: &str = "W0008";

/// Where the gateway publishes what is to appear on `topics.<owner>.<name>`.
pub(super) fn arrivals(owner: &str, name: &str) -> String {
    format!("gateway.{owner}.in.{name}")
}

/// The query that gives every event of a subject.
pub(super) fn all_of(subject: &str) -> String {
    format!("from {}", Value::from(subject))
}

pub(super) struct Home {
    /// Acts as the gateway's own login.
    pub(super) own: Client,
    connector: Connector,
    owners: Mutex<BTreeMap<String, Client>>,
}

impl Home {
    pub(super) async fn connect(connector: Connector) -> Result<Self> {
        Ok(Self {
            own: connector.clone().connect().await?,
            connector,
            owners: Mutex::default(),
        })
    }

    pub(super) async fn acting_for(&self, owner: &str) -> Result<Client> {
        if owner == self.own.owner() {
            return Ok(self.own.clone());
        }
        let mut owners = self.owners.lock().await;
        if let Some(client) = owners.get(owner) {
            return Ok(client.clone());
        }
        // The error would blame a missing broker, which has just answered.
        let Ok(client) = self.connector.clone().owner(owner).connect().await else {
            let login = self.own.owner();
            bail!("{login} cannot act for {owner}; under a policy only an admin acts for others");
        };
        owners.insert(owner.to_owned(), client.clone());
        Ok(client)
    }

    /// Adds the source, unless that is for an admin to do and `subject` has one.
    pub(super) async fn require_source(&self, subject: &str) -> Result<()> {
        match self.own.add_source(SOURCE).send().await {
            Err(error) if error.code() == Some(Refusal::FORBIDDEN) => {
                self.own.declare(subject).await.map(drop).with_context(|| {
                    format!(
                        "cannot publish on {subject}; an admin must run `harken source add \
                         '{SOURCE}'`, and grant what `harken gateway check --rights` prints"
                    )
                })
            }
            added => added
                .map(drop)
                .with_context(|| format!("cannot add the source {SOURCE}")),
        }
    }
}

/// Returns once the entry is stored. Whatever it tells of must wait for that.
pub(super) async fn audit(client: &Client, action: &str, detail: Value) -> Result<()> {
    let stored = client.audit(&format!("gateway.{action}"), &detail).await;
    stored.context("cannot write to the audit stream")
}

/// Shows `visit` each result of a backtest. It fails if any may be missing.
pub(super) async fn backtest(
    client: &Client,
    query: &str,
    period: Period,
    mut visit: impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    let mut query = client.query(query);
    if let Some(since) = period.since {
        query = query.since(Time::from_nanos(since));
    }
    if let Some(until) = period.until {
        query = query.until(Time::from_nanos(until));
    }
    let mut results = query.start().await?;
    // An empty answer would pass for a true one.
    if let Some(unseen) = results.warnings().iter().find(|it| it.code == UNSEEN) {
        bail!("{}", unseen.message);
    }
    while let Some(page) = results.next_page().await? {
        for result in page {
            visit(serde_json::from_str(result.data.get())?)?;
        }
    }
    match results.losses().first() {
        Some(loss) => bail!("the query lost results: {loss}"),
        None => Ok(()),
    }
}

/// The values of a field, or of its elements, as text. As in a query, `a.b` is `b` inside `a`, or
/// failing that the key `"a.b"`.
pub(super) fn texts_at(record: &Value, field: &str) -> Vec<String> {
    fn gather(value: &Value, path: &[&str], texts: &mut Vec<String>) {
        match (value, path) {
            (Value::Array(elements), _) => elements.iter().for_each(|it| gather(it, path, texts)),
            (_, [key, rest @ ..]) => value
                .get(key)
                .into_iter()
                .for_each(|it| gather(it, rest, texts)),
            (_, []) => texts.extend(text_of(value)),
        }
    }
    let mut texts = Vec::new();
    gather(record, &Vec::from_iter(field.split('.')), &mut texts);
    if texts.is_empty() {
        gather(record, &[field], &mut texts);
    }
    texts
}

/// As with a table's keys, the number `5411` is the text `"5411"`.
pub(super) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
