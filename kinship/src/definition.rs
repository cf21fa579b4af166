//! A subscription as it was written.

use harken_lang::{Library, Script, Subscription, Text, Topic, Value};

/// All that it takes to compile a subscription again.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    topic: Topic,
    text: Box<str>,
    parameters: Box<[(Text, Value)]>,
    uses: Library,
    pub(crate) serial: u64,
}

impl Definition {
    /// From the parts that a catalog keeps.
    pub fn new(topic: Topic, text: &str, parameters: &[(Text, Value)], uses: Library) -> Self {
        Self {
            topic,
            text: text.into(),
            parameters: parameters.into(),
            uses,
            serial: 0,
        }
    }

    /// That of a compiled subscription.
    pub fn of(it: &Subscription) -> Self {
        let (topic, uses) = (it.topic().clone(), it.uses().clone());
        Self::new(topic, it.text(), it.parameters(), uses)
    }

    /// Gives it its place in the order in which subscriptions were made.
    pub fn numbered(self, serial: u64) -> Self {
        Self { serial, ..self }
    }

    /// That place.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// Its owner and name.
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// The query as written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Nothing if it no longer compiles.
    pub fn compile(&self) -> Option<Subscription> {
        let Topic { owner, name } = self.topic.clone();
        let script = Script::new("query", self.text.as_bytes()).owner(owner);
        let script = script.named(name).library(self.uses.clone());
        script.bind_all(&self.parameters).next()?.ok()
    }
}
