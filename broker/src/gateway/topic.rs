//! Puts what comes in on an ordinary topic: the gateway publishes on a source, and a subscription of
//! the receiving owner passes it through.
//!
//! Invariant: a delivery is one message, so it is in the log whole or not at all. NATS drops a
//! repeat for two minutes only, so after a crash the archive is asked whether it got there.

use anyhow::{Context, Result, bail};
use harken_sdk::Client;
use serde::Serialize;

use super::home::{Home, all_of, arrivals};

const DELIVERY: &str = "Gateway-Delivery";

/// The query of the subscription that makes the topic `owner.name`.
pub(crate) fn answers_query(owner: &str, name: &str) -> String {
    all_of(&arrivals(owner, name))
}

pub(super) struct Topic {
    pub(super) owner: Client,
    publisher: Client,
    name: String,
    subject: String,
}

impl Topic {
    pub(super) async fn open(home: &Home, owner: &str, name: &str) -> Result<Self> {
        let topic = Self {
            owner: home.acting_for(owner).await?,
            publisher: home.own.clone(),
            name: name.to_owned(),
            subject: arrivals(owner, name),
        };
        home.require_source(&topic.subject).await?;
        topic.require_subscription().await?;
        Ok(topic)
    }

    /// `is_in_doubt` says that this delivery has been begun before.
    pub(super) async fn deliver(
        &self,
        id: &str,
        events: &[impl Serialize],
        is_in_doubt: bool,
    ) -> Result<()> {
        self.require_subscription().await?;
        if events.is_empty() || is_in_doubt && self.holds(id).await? {
            return Ok(());
        }
        let unique = format!("{}/{id}", self.subject);
        let headers = [("Nats-Msg-Id", &*unique), (DELIVERY, id)];
        let mut publisher = self.publisher.publisher();
        publisher
            .publish_with_headers(&self.subject, events, &headers)
            .await?;
        publisher.flush().await?;
        Ok(())
    }

    /// Fails if an event that is published now would not reach the topic.
    async fn require_subscription(&self) -> Result<()> {
        let topic = || format!("cannot make the topic {}.{}", self.owner.owner(), self.name);
        let subscribe = self.owner.subscribe(&self.name, all_of(&self.subject));
        let subscribed = match subscribe.send().await {
            // Nothing else can be wrong with such a plain query.
            Err(error) if !error.diagnostics().is_empty() => {
                bail!(
                    "{}: the owner has a subscription of that name already",
                    topic()
                )
            }
            subscribed => subscribed.with_context(topic)?,
        };
        // It is only ever warned of a source that its owner cannot see.
        if let Some(warning) = subscribed.warnings.first() {
            let advice = "`harken gateway check --rights` prints the rules that it needs";
            bail!("{}: {}; {advice}", topic(), warning.message);
        }
        match self.owner.subscription(&self.name).await?.paused {
            Some(reason) => bail!("the subscription {} is paused: {reason}", self.name),
            None => Ok(()),
        }
    }

    async fn holds(&self, id: &str) -> Result<bool> {
        let query = format!(
            "{} where header(\"{DELIVERY}\") = $id",
            all_of(&self.subject)
        );
        let query = self.owner.query(query).bind("id", id).count_only();
        let mut found = query.start().await?;
        found.collect().await?;
        Ok(found.count() > 0)
    }
}
