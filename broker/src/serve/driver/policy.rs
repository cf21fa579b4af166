//! Changes to the policy, the views of it that the API gives, and the rights that need the catalog.

use std::sync::Arc;

use harken_lang::policy::{Clearance, Policy};
use harken_lang::{Code, Diagnostic, Event, Name, Pattern, Subscription, Time, Topic, Value};
use harken_sdk::wire::policy::{ApplyPolicy, ExplainPolicy};
use harken_sdk::{Decision, Grant, PolicyApplied, PolicyInfo, Refusal, SourceInfo};
use serde_json::value::to_raw_value;

use super::catalog::{Catalog, bad_request, not_found, parse};
use super::sources::Sources;
use super::subscriptions::{MOST_DIAGNOSTICS, refused, to_wire};
use super::{Handle, on_own_thread};
use crate::clock::wall_clock;
use crate::serve::rights::{self, forbidden, unseen_source, unseen_topic};

impl Catalog {
    pub(super) fn policy(&self) -> Option<&Policy> {
        self.engine.policy().map(Arc::as_ref)
    }

    pub(in crate::serve) fn is_unlimited(&self, owner: &Name) -> bool {
        rights::is_unlimited(self.policy(), owner)
    }

    pub(super) fn apply_policy(
        &mut self,
        owner: &Name,
        request: &ApplyPolicy,
        now: Time,
    ) -> Result<PolicyApplied, Refusal> {
        let policy = Arc::new(compile(request)?);
        let applied = self.engine.apply_policy(Arc::clone(&policy), now);
        let mut reply = PolicyApplied::default();
        (reply.changed, reply.admin) = (!applied.is_unchanged, policy.is_admin(owner));
        (reply.rules, reply.reset) = (policy.rules().len() as u64, applied.reset as u64);
        let warnings = applied.warnings.iter().take(MOST_DIAGNOSTICS);
        reply.warnings = warnings.map(to_wire).collect();
        Ok(reply)
    }

    pub(super) fn remove_policy(&mut self) -> Result<(), Refusal> {
        let removed = self.engine.remove_policy();
        removed.then_some(()).ok_or_else(|| not_found("policy"))
    }

    pub(in crate::serve) fn policy_info(&self) -> Result<PolicyInfo, Refusal> {
        let policy = self.policy().ok_or_else(|| not_found("policy"))?;
        let mut info = PolicyInfo::default();
        info.text = policy.text().to_owned();
        info.admins = policy.admins().iter().map(Name::to_string).collect();
        info.owners = policy.owners().map(Name::to_string).collect();
        for (rule, until) in policy.rules().iter().zip(self.engine.expiries()) {
            if let Some(until) = *until {
                let mut grant = Grant::default();
                (grant.line, grant.until) = (rule.line() as u64, until.to_string());
                grant.expired = until <= wall_clock();
                info.grants.push(grant);
            }
        }
        Ok(info)
    }

    /// Those of `all` that she may read or publish on, with as much of each as she may know.
    pub(in crate::serve) fn sources_for(
        &self,
        owner: &Name,
        all: Vec<SourceInfo>,
    ) -> Vec<SourceInfo> {
        let clearance = self.engine.clearance(owner);
        let is_known = |subject: Pattern| {
            clearance.may_see(&subject) || self.publishes(owner).any(|it| it.overlaps(&subject))
        };
        let known = all
            .into_iter()
            .filter(|it| it.subject.parse().is_ok_and(is_known));
        known.map(|it| rights::source_for(&clearance, it)).collect()
    }

    /// What `declare` tells a limited owner.
    pub(in crate::serve) fn source_to_publish_on(
        &self,
        owner: &Name,
        subject: &Pattern,
    ) -> Result<SourceInfo, Refusal> {
        if !self.publishes(owner).any(|it| it.covers(subject)) {
            return Err(forbidden(format!(
                "no rule lets `{owner}` publish on `{subject}`"
            )));
        }
        let source = self.sources.covering(subject.as_str()).ok_or_else(|| {
            let message = format!("no source captures `{subject}`; {ADD_ONE}");
            Refusal::new(Refusal::NO_SOURCE, message)
        })?;
        Ok(rights::source_for(
            &self.engine.clearance(owner),
            self.with_clock(source),
        ))
    }

    fn publishes(&self, owner: &Name) -> impl Iterator<Item = &Pattern> {
        self.policy()
            .map(|it| it.publishes(owner))
            .into_iter()
            .flatten()
    }
}

const ADD_ONE: &str = "an admin can add one with `harken source add`";

impl Handle {
    /// Whether she may page through the topic's stored results. With some of them hidden, the
    /// cursors would still count those.
    pub(in crate::serve) async fn check_reader(
        &self,
        owner: &Name,
        topic: &Topic,
    ) -> Result<(), Refusal> {
        if topic.owner == *owner || rights::is_unlimited(self.policy().as_deref(), owner) {
            return Ok(());
        }
        let (clearance, subject) = (self.clearance(owner.clone()).await?, topic.pattern());
        match (clearance.sees_all(&subject), clearance.may_see(&subject)) {
            (true, _) => Ok(()),
            (false, true) => Err(forbidden(format!(
                "`{owner}` may see only part of this topic; subscribe to it, with `from topic {}.{}`",
                topic.owner, topic.name
            ))),
            (false, false) => Err(unseen_topic(owner, topic)),
        }
    }

    pub(in crate::serve) async fn explain(
        &self,
        request: ExplainPolicy,
    ) -> Result<Decision, Refusal> {
        let event = event_of(&request)?;
        let clearance = self.clearance(parse(&request.owner)?).await?;
        let explain = move || {
            let (found, mut reply) = (clearance.explain(&event), Decision::default());
            (reply.allowed, reply.text) = (found.is_visible(), found.to_string());
            reply.detail = to_raw_value(&found)?;
            let json = request.event.get().as_bytes();
            let shown = clearance.show(&request.subject, json, event.time, &event.headers);
            reply.event = shown.map(|it| serde_json::from_slice(&it)).transpose()?;
            Ok(reply)
        };
        on_own_thread(explain).await.flatten().map_err(bad_request)
    }

    async fn clearance(&self, owner: Name) -> Result<Clearance, Refusal> {
        self.glance(move |it| it.engine.clearance(&owner)).await
    }
}

fn event_of(request: &ExplainPolicy) -> Result<Event, Refusal> {
    let subject: Pattern = parse(&request.subject)?;
    if subject.has_wildcard() {
        return Err(bad_request(format!(
            "an event's subject cannot hold a wildcard, as `{subject}` does"
        )));
    }
    let data = Value::from_json(request.event.get().as_bytes()).map_err(bad_request)?;
    if !matches!(data, Value::Object(_)) {
        return Err(bad_request("the event must be a JSON object"));
    }
    let time = request
        .time
        .as_deref()
        .map_or_else(|| Ok(wall_clock()), parse)?;
    let event = Event::new(subject.as_str(), data).at(time);
    let headers = request.headers.iter();
    Ok(headers.fold(event, |event, (name, value)| event.header(name, value)))
}

/// Refuses what no catalog could accept, so that it need never enter the log.
pub(in crate::serve) fn precheck_policy(
    request: ApplyPolicy,
) -> Result<(ApplyPolicy, Policy), Refusal> {
    compile(&request).map(|policy| (request, policy))
}

fn compile(request: &ApplyPolicy) -> Result<Policy, Refusal> {
    let origin = request.origin.as_deref().unwrap_or("policy");
    Policy::parse(origin, &request.text).map_err(|errors| refused(&errors))
}

/// For a limited owner's subscription that will get no events from one of its subjects.
pub(super) fn warning(
    subscription: &Subscription,
    sources: &Sources,
    clearance: &Clearance,
) -> Option<Diagnostic> {
    let subjects = || subscription.sources().iter();
    if let Some(subject) = subjects().find(|it| !clearance.may_see(it)) {
        return Some(unseen_source(subscription, subject));
    }
    let known = || sources.iter().filter(|it| clearance.may_see(&it.subject));
    let subject = subjects().find(|subject| !known().any(|it| it.subject.overlaps(subject)))?;
    let (name, place) = (&subscription.topic().name, subscription.name_place());
    let message = format!("`{name}` reads `{subject}`, which no source captures");
    Some(subscription.refusal(Code::Unseen, place, message, ADD_ONE.to_owned()))
}
