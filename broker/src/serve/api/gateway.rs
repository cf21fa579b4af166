//! Passes an analyst's question to the gateway, as an event.

use bytes::Bytes;
use harken_lang::{Name, Pattern};
use harken_sdk::Refusal;
use harken_sdk::wire::gateway::{AskGateway, questions};
use harken_sdk::wire::reply::Done;

use super::Api;
use crate::serve::driver::{Catalog, bad_request, json, parse};
use crate::serve::jetstream;
use crate::serve::log::unavailable;
use crate::serve::rights::forbidden;

impl Api {
    pub(super) async fn ask_gateway(
        &self,
        owner: &Name,
        AskGateway { name, question }: AskGateway,
    ) -> Result<Bytes, Refusal> {
        if !question.get().starts_with('{') {
            return Err(bad_request("a question must be a JSON object"));
        }
        let subject = questions(owner.as_str(), parse::<Name>(&name)?.as_str());
        let (asker, pattern) = (owner.clone(), parse::<Pattern>(&subject)?);
        let check = move |catalog: &Catalog| {
            if !catalog.engine.clearance(&asker).may_see(&pattern) {
                return Err(forbidden(format!("no rule lets `{asker}` see `{pattern}`")));
            }
            let source = catalog.sources.covering(pattern.as_str());
            let absent = || Refusal::new(Refusal::NO_SOURCE, "no gateway has joined this broker");
            source.map(drop).ok_or_else(absent)
        };
        self.driver.glance(check).await??;
        let event = async_nats::Request::new().payload(json(&question));
        let stored = jetstream::ask(&self.nats, subject, event).await;
        stored.map(|_| json(&Done {})).map_err(unavailable)
    }
}
