//! The views that the API gives of subscriptions, to their owners and to others.

use harken_lang::{Name, Time, Topic, Value};
use harken_matcher::Info;
use harken_sdk::wire::reply::Subscriptions;
use harken_sdk::{Holding, Refusal, SubscriptionInfo};

use super::catalog::{Catalog, json};
use super::subscriptions::clip;
use crate::serve::delivery::Settings;
use crate::serve::rights::forbidden;

const HOLDING_BYTES: usize = 256 << 10;

/// Whose subscriptions a listing has.
#[derive(Clone, Copy)]
pub(in crate::serve) enum Scope {
    /// The viewer's, and those that are shared with her.
    Own,
    All,
}

impl Catalog {
    pub(super) fn show(
        &mut self,
        viewer: &Name,
        topic: &Topic,
    ) -> Result<SubscriptionInfo, Refusal> {
        let Topic { owner, name, .. } = topic;
        if owner != viewer && !self.is_unlimited(viewer) {
            return match self.shares.has(owner, name.as_str(), viewer) {
                true => Ok(shared(&self.info(topic)?)),
                false => Err(forbidden(format!(
                    "`{owner}` shares no subscription `{name}` with `{viewer}`"
                ))),
            };
        }
        let mut reply = self.describe(&self.info(topic)?, viewer);
        reply.cost = self.cost(topic);
        // It counts the subscriptions of all owners.
        reply.serial = Some(self.info(topic)?.serial()).filter(|_| self.is_unlimited(viewer));
        reply.reset_at =
            (self.resets.get(&reply.topic)).map(|it| Time::from_nanos(*it).to_string());
        reply.holding = self.engine.holding(topic).map(|held| {
            let mut holding = Holding::default();
            holding.text = clip(&held.to_string());
            holding.detail = serde_json::value::to_raw_value(&held)
                .ok()
                .filter(|json| json.get().len() <= HOLDING_BYTES);
            holding
        });
        Ok(reply)
    }

    /// Up to `room` bytes of them, from the `from`th on. Only what is listed is counted, so that
    /// `next` does not tell how many others there are.
    pub(in crate::serve) fn list(
        &self,
        viewer: &Name,
        scope: Scope,
        from: u64,
        mut room: usize,
    ) -> Subscriptions {
        let listed = (self.engine.subscriptions())
            .filter(|it| self.is_listed(it, viewer, scope))
            .skip(usize::try_from(from).unwrap_or(usize::MAX));
        let mut subscriptions = Vec::new();
        for (info, place) in listed.zip(from..) {
            let info = self.listed(&info, viewer, scope);
            let size = json(&info).len() + 1;
            if size > room && !subscriptions.is_empty() {
                return Subscriptions {
                    subscriptions,
                    next: Some(place),
                };
            }
            room = room.saturating_sub(size);
            subscriptions.push(info);
        }
        Subscriptions {
            subscriptions,
            next: None,
        }
    }

    pub(super) fn is_listed(&self, info: &Info<'_>, viewer: &Name, scope: Scope) -> bool {
        is_whole(info, viewer, scope) || self.shares.has(info.owner(), info.name(), viewer)
    }

    /// One that `is_listed`, as a listing has it.
    pub(super) fn listed(&self, info: &Info<'_>, viewer: &Name, scope: Scope) -> SubscriptionInfo {
        match is_whole(info, viewer, scope) {
            true => self.describe(info, viewer),
            false => shared(info),
        }
    }

    fn describe(&self, info: &Info<'_>, viewer: &Name) -> SubscriptionInfo {
        let mut reply = definition(info, viewer != info.owner());
        reply.preparing = info.is_preparing();
        reply.paused = self.paused.get(&info.topic()).cloned();
        let readers = self.shares.readers(info.owner(), info.name());
        reply.shared_with = readers.cloned().collect();
        reply
    }
}

fn is_whole(info: &Info<'_>, viewer: &Name, scope: Scope) -> bool {
    matches!(scope, Scope::All) || info.owner() == viewer
}

fn shared(info: &Info<'_>) -> SubscriptionInfo {
    let mut reply = definition(info, true);
    reply.withheld = true;
    reply
}

fn definition(info: &Info<'_>, is_anothers: bool) -> SubscriptionInfo {
    let (topic, settings) = (info.topic(), Settings::from_tag(info.tag()));
    let parameter = |(name, value): &(_, Value)| {
        Some((
            format!("{name}"),
            serde_json::value::to_raw_value(value).ok()?,
        ))
    };
    let mut reply = SubscriptionInfo::default();
    reply.name = match is_anothers {
        true => format!("{}.{}", topic.owner, topic.name),
        false => topic.name.to_string(),
    };
    reply.topic = topic.to_string();
    reply.tier = info.tier().to_string();
    reply.query = info.text().to_owned();
    reply.parameters = info.parameters().iter().filter_map(parameter).collect();
    reply.shard = info.shard();
    reply.delivery = settings.delivery;
    reply.batch_ms = (settings.batch_ms > 0).then_some(settings.batch_ms.into());
    reply.fresh_ms = settings.fresh().map(|_| settings.fresh_ms.into());
    reply.priority = settings.fresh().map(|_| settings.priority);
    reply
}
