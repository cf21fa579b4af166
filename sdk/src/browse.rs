//! Questions for an editor or a console, which stay quick however much the broker holds.

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::arguments::Bindings;
use crate::error::to_json;
use crate::wire::browse::{self as wire, Newest, Verdicts};
use crate::wire::reply::Stored;
use crate::{Checked, Client, Found, Graph, Rejects, Result, Standing, Verdict};

impl Client {
    /// Whether a policy is in force, and whether it limits this owner.
    pub async fn whoami(&self) -> Result<Standing> {
        self.send(wire::WHOAMI, Bytes::new()).await
    }

    /// Begins compiling a query or a file with the owner's declarations. Nothing is kept.
    pub fn check(&self, query: impl Into<String>) -> Check {
        Check {
            client: self.clone(),
            query: query.into(),
            bindings: Bindings::default(),
        }
    }

    /// Begins a search for subscriptions whose owner, name or query holds each word of `text`.
    pub fn search(&self, text: impl Into<String>) -> Search {
        Search {
            client: self.clone(),
            verb: wire::SEARCH,
            request: wire::Search {
                text: text.into(),
                ..Default::default()
            },
        }
    }

    /// What up to `limit` of the owner's subscriptions read, or those linked to the one `around`.
    pub async fn graph(&self, around: Option<&str>, limit: usize) -> Result<Graph> {
        let (around, limit) = (around.map(str::to_owned), Some(limit));
        self.call(wire::GRAPH, &wire::Draw { around, limit }).await
    }

    /// Up to `limit` of a topic's newest stored results, oldest first.
    pub async fn latest(&self, name: impl Into<String>, limit: usize) -> Result<Vec<Stored>> {
        let (name, limit) = (name.into(), Some(limit));
        let request = wire::Latest { name, limit };
        let Newest { results } = self.call(wire::LATEST, &request).await?;
        Ok(results)
    }

    /// A page of rejected input, newest first. `from` is the `next` of the page before.
    pub async fn rejects(&self, from: Option<u64>) -> Result<Rejects> {
        let request = wire::ListRejects { from, limit: None };
        self.call(wire::REJECTS, &request).await
    }

    /// Calls a verb of the protocol with JSON as it is, for a program that only passes it on.
    #[doc(hidden)]
    pub async fn relay(&self, verb: &'static str, request: &RawValue) -> Result<Box<RawValue>> {
        self.call(verb, &request).await
    }
}

/// A text to be compiled.
#[derive(Debug)]
#[must_use = "nothing happens until `send` or `why`"]
pub struct Check {
    client: Client,
    query: String,
    bindings: Bindings,
}

impl Check {
    /// Gives `$name` a value, which is never read as query text.
    pub fn bind(mut self, name: impl Into<String>, value: impl Serialize) -> Self {
        self.bindings.bind(name.into(), &value);
        self
    }

    /// Its statements and problems. A bad query is an answer here, and no error.
    pub async fn send(self) -> Result<Checked> {
        let request = wire::Check {
            query: self.query,
            name: None,
            parameters: self.bindings.finish()?,
        };
        self.client.call(wire::CHECK, &request).await
    }

    /// Which tests of each subscription an event would pass now, with the owner's tables.
    pub async fn why(self, subject: &str, event: &impl Serialize) -> Result<Vec<Verdict>> {
        let request = wire::Why {
            query: Some(self.query),
            name: None,
            parameters: self.bindings.finish()?,
            event: to_json("the event", event)?,
            subject: Some(subject.to_owned()),
            time: None,
        };
        let Verdicts { verdicts } = self.client.call(wire::WHY, &request).await?;
        Ok(verdicts)
    }
}

/// A search being set up.
#[derive(Debug)]
#[must_use = "nothing happens until `send`"]
pub struct Search {
    client: Client,
    verb: &'static str,
    request: wire::Search,
}

impl Search {
    /// Searches the subscriptions of all owners, which under a policy is for admins.
    pub fn all_owners(mut self) -> Self {
        self.verb = wire::SEARCH_ALL;
        self
    }

    /// Only those of this tier.
    pub fn tier(mut self, tier: impl Into<String>) -> Self {
        self.request.tier = Some(tier.into());
        self
    }

    /// Passes over the first `from`, and lists `limit`. By default, the first 50.
    pub fn page(mut self, from: usize, limit: usize) -> Self {
        (self.request.from, self.request.limit) = (from, Some(limit));
        self
    }

    /// Asks the broker.
    pub async fn send(self) -> Result<Found> {
        self.client.call(self.verb, &self.request).await
    }
}
