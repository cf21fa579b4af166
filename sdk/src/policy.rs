//! The policy, which says who sees what.

use serde::Serialize;

use crate::error::to_json;
use crate::wire::policy::{
    APPLY_POLICY, ApplyPolicy, EXPLAIN_POLICY, ExplainPolicy, POLICY, REMOVE_POLICY,
};
use crate::wire::reply::Done;
use crate::{Client, Decision, PolicyApplied, PolicyInfo, Refusal, Result};

impl Client {
    /// Whether it acts for the owner `default`, as one does that names neither owner nor user.
    #[doc(hidden)]
    pub fn is_anonymous(&self) -> bool {
        self.owner() == "default"
    }

    /// Replaces the policy, from the next event on. `origin` is what diagnostics call the text.
    /// Once there is a policy, all the calls about it are for its admins.
    pub async fn apply_policy(
        &self,
        origin: impl Into<String>,
        text: impl Into<String>,
    ) -> Result<PolicyApplied> {
        let request = ApplyPolicy {
            text: text.into(),
            origin: Some(origin.into()),
        };
        self.call(APPLY_POLICY, &request).await
    }

    /// Removes the policy, so that every owner may see and do everything.
    pub async fn remove_policy(&self) -> Result<()> {
        let Done {} = self.call(REMOVE_POLICY, &Done {}).await?;
        Ok(())
    }

    /// The policy in force, if there is one.
    pub async fn policy(&self) -> Result<Option<PolicyInfo>> {
        match self.call(POLICY, &Done {}).await {
            Err(error) if error.code() == Some(Refusal::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Begins asking what `owner` would see of this event on `subject`, and why.
    pub fn explain_policy(
        &self,
        owner: impl Into<String>,
        subject: impl Into<String>,
        event: &(impl Serialize + ?Sized),
    ) -> Explain {
        let request = to_json("the event", event).map(|event| ExplainPolicy {
            owner: owner.into(),
            subject: subject.into(),
            event,
            time: None,
            headers: Vec::new(),
        });
        Explain {
            client: self.clone(),
            request,
        }
    }
}

/// A question about one event, made by [`Client::explain_policy`].
#[derive(Debug)]
#[must_use = "nothing happens until `send`"]
pub struct Explain {
    client: Client,
    request: Result<ExplainPolicy>,
}

impl Explain {
    /// The event's time, in RFC 3339. The default is now.
    pub fn at(mut self, time: impl ToString) -> Self {
        if let Ok(request) = &mut self.request {
            request.time = Some(time.to_string());
        }
        self
    }

    /// Gives the event a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        if let Ok(request) = &mut self.request {
            request.headers.push((name.into(), value.into()));
        }
        self
    }

    /// Asks. The answer rests on the present policy and tables.
    pub async fn send(self) -> Result<Decision> {
        self.client.call(EXPLAIN_POLICY, &self.request?).await
    }
}
