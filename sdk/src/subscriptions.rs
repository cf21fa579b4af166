//! Making, changing and listing subscriptions.

use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::arguments::{Bindings, milliseconds};
use crate::upload::Upload;
use crate::wire::policy::{SHARE, Share, UNSHARE};
use crate::wire::reply::{Done, Subscriptions};
use crate::wire::request::{self, verb};
use crate::{Applied, Client, Delivery, Error, Result, Results, Subscribed, SubscriptionInfo};

impl Client {
    /// Begins a subscription, whose results appear on `topics.<owner>.<name>`. It lives in the
    /// broker until it is removed. Making the very same one again is not an error.
    pub fn subscribe(&self, name: impl Into<String>, query: impl Into<String>) -> Subscribe {
        Subscribe::new(self, verb::SUBSCRIBE, name.into(), query.into())
    }

    /// Begins replacing a subscription's query. Its other settings stay unless they are set.
    pub fn edit(&self, name: impl Into<String>, query: impl Into<String>) -> Subscribe {
        Subscribe::new(self, verb::EDIT, name.into(), query.into())
    }

    /// Begins adding or replacing all the subscriptions of a file, or none. `origin` is what
    /// diagnostics call the file.
    pub fn apply<R: AsyncRead + Unpin>(&self, origin: impl Into<String>, file: R) -> Apply<R> {
        let request = request::Apply {
            origin: Some(origin.into()),
            ..Default::default()
        };
        Apply {
            client: self.clone(),
            file,
            request,
            bindings: Bindings::default(),
        }
    }

    /// Removes a subscription. This is refused while others read its topic.
    pub async fn unsubscribe(&self, name: impl Into<String>) -> Result<()> {
        let Done {} = self
            .call(verb::UNSUBSCRIBE, &request::Named { name: name.into() })
            .await?;
        Ok(())
    }

    /// Stops a subscription until it is resumed. It drops its state, which would go wrong without
    /// the events that it does not see.
    pub async fn pause(&self, name: impl Into<String>) -> Result<()> {
        let request = request::Named { name: name.into() };
        let Done {} = self.call(verb::PAUSE, &request).await?;
        Ok(())
    }

    /// Starts a paused subscription again, as if it were new.
    pub async fn resume(&self, name: impl Into<String>) -> Result<()> {
        let request = request::Named { name: name.into() };
        let Done {} = self.call(verb::RESUME, &request).await?;
        Ok(())
    }

    /// Lets another owner list and show a subscription's definition. It gives her no results: only
    /// a rule of the policy does.
    pub async fn share(&self, name: impl Into<String>, with: impl Into<String>) -> Result<()> {
        let (name, with) = (name.into(), with.into());
        let Done {} = self.call(SHARE, &Share { name, with }).await?;
        Ok(())
    }

    /// Takes back a [share](Client::share).
    pub async fn unshare(&self, name: impl Into<String>, with: impl Into<String>) -> Result<()> {
        let (name, with) = (name.into(), with.into());
        let Done {} = self.call(UNSHARE, &Share { name, with }).await?;
        Ok(())
    }

    /// One subscription. Another owner's is `owner.name`.
    pub async fn subscription(&self, name: impl Into<String>) -> Result<SubscriptionInfo> {
        self.call(verb::SHOW, &request::Named { name: name.into() })
            .await
    }

    /// All the owner's subscriptions and those shared with her, fetched a page at a time. It is no
    /// snapshot: a removal between two pages can hide another subscription from this listing.
    pub fn subscriptions(
        &self,
    ) -> impl Stream<Item = Result<SubscriptionInfo>> + Send + Unpin + use<> {
        self.listing(verb::LIST)
    }

    /// Like [`Client::subscriptions`], over all owners. Under a policy it is for admins.
    pub fn all_subscriptions(
        &self,
    ) -> impl Stream<Item = Result<SubscriptionInfo>> + Send + Unpin + use<> {
        self.listing(verb::LIST_ALL)
    }

    fn listing(&self, verb: &'static str) -> BoxStream<'static, Result<SubscriptionInfo>> {
        let first = request::List { from: None };
        let pages = stream::try_unfold(
            (self.clone(), Some(first)),
            move |(client, request)| async move {
                let Some(request) = request else {
                    return Ok::<_, Error>(None);
                };
                let page: Subscriptions = client.call(verb, &request).await?;
                let next = page.next.map(|from| request::List { from: Some(from) });
                Ok(Some((
                    stream::iter(page.subscriptions).map(Ok),
                    (client, next),
                )))
            },
        );
        pages.try_flatten().boxed()
    }
}

/// A subscription being made or edited.
#[derive(Debug)]
#[must_use = "nothing happens until `send` or `start`"]
pub struct Subscribe {
    client: Client,
    verb: &'static str,
    request: request::Subscribe,
    bindings: Bindings,
}

impl Subscribe {
    fn new(client: &Client, verb: &'static str, name: String, query: String) -> Self {
        let request = request::Subscribe {
            name,
            query,
            ..Default::default()
        };
        Self {
            client: client.clone(),
            verb,
            request,
            bindings: Bindings::default(),
        }
    }

    /// Gives `$name` a value, which is never read as query text.
    pub fn bind(mut self, name: impl Into<String>, value: impl Serialize) -> Self {
        self.bindings.bind(name.into(), &value);
        self
    }

    /// What diagnostics call the query's text, such as the file that it came from.
    pub fn origin(mut self, origin: impl Into<String>) -> Self {
        self.request.origin = Some(origin.into());
        self
    }

    /// How results are delivered. The default is [`Delivery::Durable`].
    pub fn delivery(mut self, delivery: Delivery) -> Self {
        self.request.delivery = Some(delivery);
        self
    }

    /// Gathers results for this long into one message. Zero turns it off.
    pub fn batch(mut self, period: Duration) -> Self {
        self.request.batch_ms = Some(milliseconds(period));
        self
    }

    /// Asks for results within `bound` even under overload, [provisional](Client::updates) ones if need
    /// be. Zero turns it off.
    pub fn fresh(mut self, bound: Duration) -> Self {
        self.request.fresh_ms = Some(milliseconds(bound));
        self
    }

    /// Among fresh subscriptions, one with a higher priority is shed later. The default is 0.
    pub fn priority(mut self, priority: u8) -> Self {
        self.request.priority = Some(priority);
        self
    }

    /// First delivers the results of the history from this time on, which is in RFC 3339.
    pub fn since(mut self, time: impl ToString) -> Self {
        self.request.since = Some(time.to_string());
        self
    }

    /// Registers the subscription. When this returns, the next event is matched.
    pub async fn send(mut self) -> Result<Subscribed> {
        self.request.parameters = self.bindings.finish()?;
        self.client.call(self.verb, &self.request).await
    }

    /// Registers the subscription, and reads all its results from that moment on.
    pub async fn start<T: DeserializeOwned>(self) -> Result<Results<T>> {
        let results = self.client.tail(&self.request.name).start().await?;
        Ok(results.warned_of(self.send().await?.warnings))
    }
}

/// A file of subscriptions being applied.
#[derive(Debug)]
#[must_use = "nothing happens until `send`"]
pub struct Apply<R> {
    client: Client,
    file: R,
    request: request::Apply,
    bindings: Bindings,
}

impl<R: AsyncRead + Unpin> Apply<R> {
    /// Gives `$name` a value throughout the file.
    pub fn bind(mut self, name: impl Into<String>, value: impl Serialize) -> Self {
        self.bindings.bind(name.into(), &value);
        self
    }

    /// How the results of all are delivered. The default is [`Delivery::Durable`].
    pub fn delivery(mut self, delivery: Delivery) -> Self {
        self.request.delivery = Some(delivery);
        self
    }

    /// Gathers each topic's results for this long into one message.
    pub fn batch(mut self, period: Duration) -> Self {
        self.request.batch_ms = Some(milliseconds(period));
        self
    }

    /// Makes all of them [fresh](Subscribe::fresh).
    pub fn fresh(mut self, bound: Duration) -> Self {
        self.request.fresh_ms = Some(milliseconds(bound));
        self
    }

    /// The [priority](Subscribe::priority) of all of them.
    pub fn priority(mut self, priority: u8) -> Self {
        self.request.priority = Some(priority);
        self
    }

    /// Has the new ones first deliver the results of the history from this time on.
    pub fn since(mut self, time: impl ToString) -> Self {
        self.request.since = Some(time.to_string());
        self
    }

    /// Uploads and applies the file. When this returns, the next event is matched.
    pub async fn send(mut self) -> Result<Applied> {
        self.request.parameters = self.bindings.finish()?;
        let name = self.request.origin.clone().unwrap_or_default();
        let unreadable = |reason| Error::Read {
            name: name.clone(),
            reason,
        };
        let mut upload = Upload::new(&self.client);
        let mut buffer = Vec::with_capacity(1 << 16);
        while self.file.read_buf(&mut buffer).await.map_err(unreadable)? > 0 {
            upload.write(&buffer).await?;
            buffer.clear();
        }
        self.request.parts = upload.finish().await?;
        self.client.call(verb::APPLY, &self.request).await
    }
}
