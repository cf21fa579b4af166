//! What can be asked of one subscription.

use harken_lang::{Diagnostic, Library, Name, Script, Subscription, Text, Tier, Topic, Value};

use super::{Body, Entry, Pause};

/// A subscription as the engine holds it.
#[derive(Clone, Copy)]
pub struct Info<'a> {
    pub(crate) entry: &'a Entry,
    pub(super) owner: &'a Name,
}

impl<'a> Info<'a> {
    /// Where its results appear.
    pub fn topic(&self) -> Topic {
        Topic::new(
            self.owner.clone(),
            self.name().parse().expect("it was a name"),
        )
    }

    /// Who made it.
    pub fn owner(&self) -> &'a Name {
        self.owner
    }

    /// What she called it.
    pub fn name(&self) -> &'a str {
        &self.entry.text[..self.entry.name_length.into()]
    }

    /// The query as written.
    pub fn text(&self) -> &'a str {
        &self.entry.text[self.entry.name_length.into()..]
    }

    /// The parameters that it uses, by name.
    pub fn parameters(&self) -> &'a [(Text, Value)] {
        self.entry
            .links
            .as_ref()
            .map_or(&[], |links| &links.parameters)
    }

    /// Grows with its place in the order of subscriptions, and so mostly with its youth.
    pub fn serial(&self) -> u64 {
        self.entry.target.serial()
    }

    /// The tier that it runs on.
    pub fn tier(&self) -> Tier {
        self.entry.tier
    }

    /// The shard whose engine runs it.
    pub fn shard(&self) -> u16 {
        self.entry.shard.into()
    }

    /// What it was applied with.
    pub fn tag(&self) -> u64 {
        self.entry.tag
    }

    /// Whether it sees no events at present.
    pub fn is_paused(&self) -> bool {
        self.pause().is_some()
    }

    /// Whether it waits for its past, or for that of a topic that it reads. It misses no event
    /// meanwhile, but live results come only once its [`Cohort`](crate::Cohort) has joined.
    pub fn is_preparing(&self) -> bool {
        self.entry.is_preparing
    }

    /// Why it is paused, if it is. Of a pause that no user asked for, only its own shard knows.
    pub fn pause(&self) -> Option<Pause> {
        match self.entry.body {
            Body::Paused(pause) => Some(pause),
            Body::Dormant { pause, .. } => pause,
            Body::Leaf(_) | Body::Operator(_) => None,
        }
    }

    /// Whether it reads a topic or a table, or names a declaration.
    pub fn is_linked(&self) -> bool {
        let links = self.entry.links.as_ref();
        links.is_some_and(|it| it.topics.len() + it.tables.len() + it.uses.len() > 0)
    }

    /// The topics that it reads.
    pub fn topics(&self) -> impl Iterator<Item = &'a Topic> + use<'a> {
        self.entry.links.iter().flat_map(|links| &links.topics)
    }

    /// The declarations and views that it names.
    pub fn uses(&self) -> Library {
        self.entry
            .links
            .as_ref()
            .map(|it| it.uses.clone())
            .unwrap_or_default()
    }

    /// The subscription compiled anew.
    pub fn compile(&self) -> Subscription {
        compile(self.topic(), self.text(), self.parameters(), self.uses())
            .expect("it compiled before")
    }
}

pub(crate) fn compile(
    topic: Topic,
    text: &str,
    parameters: &[(Text, Value)],
    uses: Library,
) -> Result<Subscription, Diagnostic> {
    let script = Script::new(topic.name.as_str(), text.as_bytes())
        .owner(topic.owner)
        .named(topic.name);
    let mut script = script.library(uses).bind_all(parameters);
    script.next().unwrap_or_else(|| {
        Script::new("", &[][..])
            .next()
            .expect("no query is an error")
    })
}
