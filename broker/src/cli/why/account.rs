//! Puts events through an engine, and tells what each did to each subscription.

use std::fmt;

use harken_lang::{Duration, Event, Subscription, Time, Topic, Value, Why};
use harken_matcher::{BadEvent, Engine, Holding, Input, Output};
use serde::Serialize;

use super::events::Asked;
use crate::cli::io::feed;

/// What one event, or one deadline, did to one subscription.
#[derive(Serialize)]
pub(super) struct Paragraph {
    #[serde(flatten)]
    finding: Finding,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    holding: Option<Holding>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Finding {
    Tested(Why),
    /// The subscription reads only topics, and the event gave them no result.
    Unreached {
        name: String,
        matched: bool,
        unreached: Vec<String>,
    },
    Deadline {
        name: String,
        deadline: bool,
        results: Vec<Value>,
    },
}

impl fmt::Display for Paragraph {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.finding {
            Finding::Tested(why) => write!(out, "{why}")?,
            Finding::Unreached {
                name, unreached, ..
            } => {
                write!(
                    out,
                    "{name}: does not match\n  the event gave no result on {}",
                    unreached.join(" or ")
                )?;
            }
            Finding::Deadline { name, results, .. } => {
                write!(
                    out,
                    "{name}: a deadline passes at {}",
                    self.time.as_deref().unwrap_or("the end")
                )?;
                results
                    .iter()
                    .try_for_each(|result| write!(out, "\n  result  {result}"))?;
            }
        }
        let holding = self
            .holding
            .as_ref()
            .map(Holding::to_string)
            .unwrap_or_default();
        holding
            .lines()
            .try_for_each(|line| write!(out, "\n  state   {line}"))
    }
}

/// The results of one event or deadline, with their topics.
#[derive(Default)]
struct Given(Vec<(Topic, Value)>);

impl Given {
    fn add(&mut self, output: &Output<'_>) {
        // A result nested too deep to be read back is still shown, as text.
        let data = Value::from_json(output.data())
            .unwrap_or_else(|_| (&*String::from_utf8_lossy(output.data())).into());
        self.0.push((output.topic(), data));
    }

    fn on(&self, topic: &Topic) -> Vec<Value> {
        self.0
            .iter()
            .filter(|(other, _)| other == topic)
            .map(|(_, data)| data.clone())
            .collect()
    }

    fn read_by(
        &self,
        subscription: &Subscription,
        time: Option<Time>,
    ) -> impl Iterator<Item = Event> {
        let read = self
            .0
            .iter()
            .filter(|(topic, _)| subscription.topics().any(|it| it == topic));
        read.map(move |(topic, data)| {
            let mut event = Event::new(&topic.to_string(), data.clone());
            event.time = time;
            event
        })
    }
}

pub(super) struct Account {
    pub(super) engine: Engine,
    pub(super) subscriptions: Vec<Subscription>,
}

impl Account {
    /// Lets an event take effect without a word.
    pub(super) fn recall(&mut self, event: &feed::Event<'_>) -> Result<(), BadEvent> {
        let provenance = self.engine.reads_provenance().then(|| event.provenance());
        let input = Input::new(event.subject, event.json)
            .headers(event.headers)
            .provenance(provenance.as_deref());
        self.engine
            .push(event.time.map_or(input, |time| input.at(time)), &mut |_| {})
    }

    /// Fires the deadlines before `time`, and tells of those that give results.
    pub(super) fn pass(&mut self, time: Time) -> Vec<Paragraph> {
        let mut told = Vec::new();
        while let Some(deadline) = self.engine.next_deadline().filter(|it| *it < time) {
            let mut given = Given::default();
            self.engine
                .advance(deadline + Duration::NANOSECOND, &mut |output| {
                    given.add(&output)
                });
            for subscription in &self.subscriptions {
                let events = given.read_by(subscription, Some(deadline)).collect();
                let mut findings = test(&self.engine, subscription, events, &given);
                let results = given.on(subscription.topic());
                if findings.is_empty() && !results.is_empty() {
                    let name = subscription.topic().name.to_string();
                    findings.push(Finding::Deadline {
                        name,
                        deadline: true,
                        results,
                    });
                }
                told.extend(paragraphs(
                    &mut self.engine,
                    subscription,
                    findings,
                    Some(deadline),
                ));
            }
        }
        told
    }

    pub(super) fn tell(&mut self, asked: &Asked) -> Result<Vec<Paragraph>, BadEvent> {
        let subjects = self.subjects(asked);
        let mut given = Given::default();
        for subject in &subjects {
            let provenance = asked.provenance(subject);
            let input = Input::new(subject, &asked.json)
                .headers(&asked.headers)
                .provenance(Some(&provenance));
            let input = asked.time.map_or(input, |time| input.at(time));
            self.engine.push(input, &mut |output| given.add(&output))?;
        }
        let mut told = Vec::new();
        for subscription in &self.subscriptions {
            let read = subjects.iter().find(|subject| reads(subscription, subject));
            let results: Vec<_> = given.read_by(subscription, asked.time).collect();
            // An event on a subject that it does not read is shown failing that test.
            let unread = subjects
                .first()
                .filter(|_| results.is_empty() && !subscription.sources().is_empty());
            let events = read
                .or(unread)
                .map(|subject| asked.on(subject))
                .into_iter()
                .chain(results);
            let mut findings = test(&self.engine, subscription, events.collect(), &given);
            if findings.is_empty() {
                findings.push(Finding::Unreached {
                    name: subscription.topic().name.to_string(),
                    matched: false,
                    unreached: subscription.topics().map(ToString::to_string).collect(),
                });
            }
            told.extend(paragraphs(
                &mut self.engine,
                subscription,
                findings,
                asked.time,
            ));
        }
        Ok(told)
    }

    /// An event without a subject is tried on each subscription's first, but state must see it once.
    fn subjects(&self, asked: &Asked) -> Vec<String> {
        if let Some(subject) = &asked.subject {
            return vec![subject.clone()];
        }
        let mut subjects = Vec::new();
        for subscription in &self.subscriptions {
            let outside = subscription
                .topics()
                .filter(|topic| self.engine.subscription(topic).is_none());
            let first = subscription
                .sources()
                .iter()
                .map(ToString::to_string)
                .chain(outside.map(ToString::to_string))
                .next();
            subjects.extend(first.filter(|subject| !subjects.contains(subject)));
        }
        if self.subscriptions.iter().any(Subscription::needs_order) {
            subjects.truncate(1);
        }
        subjects
    }
}

fn reads(subscription: &Subscription, subject: &str) -> bool {
    subscription
        .sources()
        .iter()
        .any(|source| source.matches(subject))
        || subscription
            .topics()
            .any(|topic| topic.pattern().matches(subject))
}

/// What depends on state cannot be put down to one of several events, and goes with the last.
fn test(
    engine: &Engine,
    subscription: &Subscription,
    events: Vec<Event>,
    given: &Given,
) -> Vec<Finding> {
    let finding = |(event, number): (&Event, usize)| {
        let why = harken_lang::why(subscription, event, engine.tables());
        Finding::Tested(match (subscription.needs_order(), number == events.len()) {
            (false, _) => why,
            (true, false) => why.with_results(Vec::new()),
            (true, true) => why.with_results(given.on(subscription.topic())),
        })
    };
    events.iter().zip(1..).map(finding).collect()
}

fn paragraphs(
    engine: &mut Engine,
    subscription: &Subscription,
    findings: Vec<Finding>,
    time: Option<Time>,
) -> Vec<Paragraph> {
    let paragraph = |finding| Paragraph {
        finding,
        time: time.map(|time| time.to_string()),
        holding: None,
    };
    let mut told: Vec<_> = findings.into_iter().map(paragraph).collect();
    if let Some(last) = told.last_mut() {
        last.holding = engine.holding(subscription.topic());
    }
    told
}
