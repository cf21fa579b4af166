//! Finding subscriptions like one's own, and opting in to be found.

use bytes::Bytes;

use crate::wire::collab::{self, COLLABORATION, NOTICES, OPT_IN, OPT_OUT, SIMILAR};
use crate::wire::reply::Done;
use crate::{Client, Collaboration, Result, SimilarPage, Tail};

impl Client {
    /// Begins a search for the subscriptions that are like the owner's `name`: her own, and if she
    /// has [opted in](Client::opt_in), those of others who have.
    pub fn similar(&self, name: impl Into<String>) -> FindSimilar {
        FindSimilar {
            client: self.clone(),
            request: collab::FindSimilar {
                name: name.into(),
                limit: None,
                from: None,
            },
        }
    }

    /// Lets others who have opted in find and read the definitions of the owner's subscriptions.
    pub async fn opt_in(&self) -> Result<()> {
        let Done {} = self.send(OPT_IN, Bytes::new()).await?;
        Ok(())
    }

    /// Makes them private again. Notices that have been sent stay.
    pub async fn opt_out(&self) -> Result<()> {
        let Done {} = self.send(OPT_OUT, Bytes::new()).await?;
        Ok(())
    }

    /// Whether the owner has opted in.
    pub async fn collaboration(&self) -> Result<Collaboration> {
        self.send(COLLABORATION, Bytes::new()).await
    }

    /// Begins reading the owner's [`LinkNotice`](crate::LinkNotice)s, by default from now on.
    pub fn link_notices(&self) -> Tail {
        self.tail(NOTICES)
    }
}

/// A search for like subscriptions being set up.
#[derive(Debug)]
#[must_use = "nothing happens until `send`"]
pub struct FindSimilar {
    client: Client,
    request: collab::FindSimilar,
}

impl FindSimilar {
    /// Gives no more than this many. The default is 100, and the most 1,000.
    pub fn limit(mut self, limit: u64) -> Self {
        self.request.limit = Some(limit);
        self
    }

    /// Goes on from the `next` of an earlier page.
    pub fn from(mut self, next: u64) -> Self {
        self.request.from = Some(next);
        self
    }

    /// Searches.
    pub async fn send(self) -> Result<SimilarPage> {
        self.client.call(SIMILAR, &self.request).await
    }
}
