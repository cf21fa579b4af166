//! The subscriptions that exist: their names, their order, and who reads whom.
//!
//! Invariant: a subscription comes after every topic that it reads, so there is no cycle.
//!
//! Cost: 64 bytes and its text for each. The compiled query is not kept; the rare change that
//! needs it again compiles the text.

mod change;
mod info;
mod placement;
mod refusal;
mod save;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

pub use change::{Applied, Mode};
use foldhash::HashMap;
use harken_lang::{Library, Name, Pattern, Subscription, TableName, Text, Tier, Topic, Value};
use hashbrown::HashTable;
pub use info::Info;
pub(crate) use info::compile;
use placement::Placement;
pub use refusal::Refusal;
pub(crate) use save::{Definition, compile_block};

use crate::checkpoint::Revision;
use crate::cow::Slots;
use crate::engine::aliases;
use crate::index::LeafId;
use crate::interner::Interner;
use crate::target::{Taker, Target};

/// How a subscription is being served.
#[derive(Clone, Copy)]
pub(crate) enum Body {
    /// The index alone.
    Leaf(LeafId),
    Operator(u32),
    /// Not by this engine, though it counts in its domain as if it were.
    Dormant {
        domain: u32,
        /// Why, if it is on this engine's shard. Other shards do not know.
        pause: Option<Pause>,
    },
    /// Not at all.
    Paused(Pause),
}

/// Why a subscription is paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pause {
    /// [`Engine::pause`](crate::Engine::pause) was called.
    ByUser,
    /// It went past its cap on state.
    Overgrown,
    /// Too many events waited for it to be prepared.
    Overtaken,
    /// It was the costliest of an owner who went past her [`Quota`](crate::Quota) of state or work.
    OverQuota,
}

impl Body {
    /// That of a subscription in the middle of a change.
    pub(crate) const STOPPED: Body = Body::Paused(Pause::Overgrown);
}

#[derive(Clone)]
pub(crate) struct Entry {
    /// The name, then the query.
    text: Box<str>,
    links: Option<Box<Links>>,
    pub target: Target,
    tag: u64,
    pub body: Body,
    owner: u32,
    name_length: u8,
    tier: Tier,
    is_preparing: bool,
    shard: u8,
}

/// What few subscriptions have.
#[derive(Clone, Default)]
struct Links {
    parameters: Box<[(Text, Value)]>,
    topics: BTreeSet<Topic>,
    tables: BTreeSet<TableName>,
    uses: Library,
}

#[derive(Default)]
pub(crate) struct Catalog {
    /// Each page is one part of a checkpoint.
    entries: Slots<Entry, 4096>,
    /// By page, as of the last checkpoint.
    revisions: Vec<Revision>,
    by_topic: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    owners: Interner<Name>,
    /// By slot: the slots of those that read its topic.
    readers: HashMap<usize, BTreeSet<usize>>,
    table_readers: BTreeMap<TableName, BTreeSet<usize>>,
    /// By the owner and the name of a declaration.
    users: BTreeMap<Topic, BTreeSet<usize>>,
    /// Topics that no subscription here makes.
    pub outside: BTreeSet<Topic>,
    pub next_serial: u64,
    by_tier: BTreeMap<Tier, usize>,
    /// How many there are of each owner and tag.
    by_owner: BTreeMap<(u32, u64), u64>,
    text_bytes: usize,
    placement: Placement,
    /// Whether a refusal must not name another owner's subscriptions.
    pub is_secretive: bool,
}

impl Catalog {
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn count(&self, tier: Tier) -> usize {
        self.by_tier.get(&tier).copied().unwrap_or(0)
    }

    /// How many subscriptions an owner has with such tags.
    pub(crate) fn count_owned(&self, owner: &Name, counts: impl Fn(u64) -> bool) -> u64 {
        let Some(owner) = self.owners.find(owner) else {
            return 0;
        };
        let hers = self.by_owner.range((owner, 0)..=(owner, u64::MAX));
        hers.filter(|((_, tag), _)| counts(*tag))
            .map(|(_, count)| count)
            .sum()
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().map(|(slot, _)| slot)
    }

    pub(crate) fn end(&self) -> usize {
        self.entries.end()
    }

    pub(crate) fn get(&self, slot: usize) -> Option<Info<'_>> {
        self.entries.contains(slot).then(|| self.info(slot))
    }

    /// Those that read `slot` directly.
    pub(crate) fn direct_readers(&self, slot: usize) -> impl Iterator<Item = Info<'_>> {
        let readers = self.readers.get(&slot).into_iter().flatten();
        readers.map(|it| self.info(*it))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text_bytes + self.len() * (size_of::<Entry>() + 8)
    }

    #[inline]
    pub(crate) fn info(&self, slot: usize) -> Info<'_> {
        let entry = &self.entries[slot];
        Info {
            entry,
            owner: &self.owners[entry.owner],
        }
    }

    /// The same for all subscriptions of one owner, while she has any.
    pub(crate) fn owner_number(&self, slot: usize) -> u32 {
        self.entries[slot].owner
    }

    #[inline]
    pub(crate) fn tag(&self, slot: usize) -> u64 {
        self.entries[slot].tag
    }

    #[inline]
    pub(crate) fn has_readers(&self) -> bool {
        !self.readers.is_empty()
    }

    pub(crate) fn find(&self, topic: &Topic) -> Option<usize> {
        let (owner, name) = (self.owners.find(&topic.owner)?, topic.name.as_str());
        let is_it = |slot: &u32| key(&self.entries[*slot as usize]) == (owner, name);
        self.by_topic
            .find(self.hasher.hash_one((owner, name)), is_it)
            .map(|slot| *slot as usize)
    }

    pub(crate) fn in_order(&self) -> impl Iterator<Item = Info<'_>> {
        let mut targets: Vec<_> = self.entries.iter().map(|(_, entry)| entry.target).collect();
        targets.sort();
        targets.into_iter().map(|target| self.info(target.slot()))
    }

    pub(crate) fn owned_by(&self, owner: &Name) -> impl Iterator<Item = Info<'_>> {
        let (number, count) = (self.owners.find(owner), self.count_owned(owner, |_| true));
        let hers = (self.entries.iter()).filter(move |(_, entry)| Some(entry.owner) == number);
        hers.take(count as usize).map(|(slot, _)| self.info(slot))
    }

    #[inline]
    pub(crate) fn is_read(&self, slot: usize) -> bool {
        self.has_readers() && self.readers.contains_key(&slot)
    }

    /// Those that read `slot`, directly or not, in order.
    pub(crate) fn downstream(&self, slot: usize) -> Vec<usize> {
        let (mut found, mut ahead) = (BTreeSet::new(), vec![slot]);
        while let Some(next) = ahead.pop() {
            let readers = self.readers.get(&next).into_iter().flatten();
            ahead.extend(readers.filter(|reader| found.insert(self.entries[**reader].target)));
        }
        found.into_iter().map(Target::slot).collect()
    }

    /// The published subjects behind a subscription, through the topics that it reads too; and the
    /// aliases of the models and views behind those.
    pub(crate) fn roots(&self, subscription: &Subscription) -> BTreeSet<Pattern> {
        let mut roots: BTreeSet<_> = subscription.sources().iter().cloned().collect();
        for slot in self.upstream(subscription.topics()) {
            let upstream = self.info(slot).compile();
            roots.extend(upstream.sources().iter().cloned().chain(aliases(&upstream)));
        }
        roots
    }

    /// Those that make these topics, and all that they read, directly or not.
    pub(crate) fn upstream<'a>(&self, topics: impl Iterator<Item = &'a Topic>) -> BTreeSet<usize> {
        let mut ahead: Vec<_> = topics.filter_map(|topic| self.find(topic)).collect();
        let mut found = BTreeSet::new();
        while let Some(slot) = ahead.pop() {
            if found.insert(slot) {
                ahead.extend(
                    self.info(slot)
                        .topics()
                        .filter_map(|topic| self.find(topic)),
                );
            }
        }
        found
    }

    /// Lists a new subscription, last in the order and not yet served.
    pub(crate) fn insert(&mut self, subscription: &Subscription, tag: u64, shard: u8) -> usize {
        let target = self.last_place(self.entries.vacant_key());
        let entry = self.entry(subscription, target, shard);
        let slot = self.entries.insert(entry);
        self.list(slot);
        self.describe(slot, subscription, tag);
        self.link(slot);
        slot
    }

    /// One that has its name, and is yet to be described.
    fn entry(&mut self, subscription: &Subscription, target: Target, shard: u8) -> Entry {
        let Topic { owner, name } = subscription.topic();
        Entry {
            text: [name.as_str(), subscription.text()].concat().into(),
            links: None,
            target,
            tag: 0,
            body: Body::STOPPED,
            owner: self.owners.acquire(owner.clone()).0,
            name_length: name.as_str().len() as u8,
            tier: subscription.tier(),
            is_preparing: false,
            shard,
        }
    }

    fn list(&mut self, slot: usize) {
        let hash = |slot: &u32| self.hasher.hash_one(key(&self.entries[*slot as usize]));
        self.by_topic
            .insert_unique(hash(&(slot as u32)), slot as u32, hash);
        self.count_placed(slot, 1);
    }

    /// Gives a subscription another query.
    pub(crate) fn replace(&mut self, slot: usize, subscription: &Subscription, tag: u64) {
        self.forget(slot);
        self.entries[slot].text = [subscription.topic().name.as_str(), subscription.text()]
            .concat()
            .into();
        self.describe(slot, subscription, tag);
        self.link(slot);
    }

    /// Moves a subscription to the end of the order.
    pub(crate) fn move_last(&mut self, slot: usize) {
        self.entries[slot].target = self.last_place(slot);
    }

    /// Removes a subscription that is not being served, and that nothing reads.
    pub(crate) fn remove(&mut self, slot: usize) {
        self.forget(slot);
        self.count_placed(slot, -1);
        let entry = self.entries.remove(slot);
        let listed = self
            .by_topic
            .find_entry(self.hasher.hash_one(key(&entry)), |it| *it as usize == slot);
        listed.expect("it was listed").remove();
        self.owners.release(entry.owner);
    }

    pub(crate) fn set_body(&mut self, slot: usize, body: Body, is_preparing: bool) {
        let entry = &mut self.entries[slot];
        (entry.body, entry.is_preparing) = (body, is_preparing);
    }

    fn last_place(&mut self, slot: usize) -> Target {
        self.next_serial += 1;
        Target::new(Taker::Subscription, self.next_serial, slot)
    }

    fn describe(&mut self, slot: usize, subscription: &Subscription, tag: u64) {
        let links = Links {
            parameters: subscription.parameters().into(),
            topics: subscription.topics().cloned().collect(),
            tables: subscription
                .tables_at()
                .map(|(table, _)| table.clone())
                .collect(),
            uses: subscription.uses().clone(),
        };
        for used in links.uses.declarations() {
            let name = Topic::new(used.owner().clone(), used.name().clone());
            self.users.entry(name).or_default().insert(slot);
        }
        for table in &links.tables {
            self.table_readers
                .entry(table.clone())
                .or_default()
                .insert(slot);
        }
        let entry = &mut self.entries[slot];

        entry.links =
            (links.parameters.len() + links.topics.len() + links.tables.len() + links.uses.len()
                > 0)
            .then(|| Box::new(links));
        (entry.tier, entry.tag) = (subscription.tier(), tag);
        self.text_bytes += entry.text.len();
        *self.by_tier.entry(entry.tier).or_default() += 1;
        *self.by_owner.entry((entry.owner, tag)).or_default() += 1;
    }

    /// Lists it among the readers of its topics.
    fn link(&mut self, slot: usize) {
        for read in self.read_by(slot).collect::<Vec<_>>() {
            self.readers.entry(read).or_default().insert(slot);
            self.count_link(read, slot, 1);
        }
    }

    fn forget(&mut self, slot: usize) {
        let entry = &mut self.entries[slot];
        self.text_bytes -= entry.text.len();
        *self.by_tier.entry(entry.tier).or_default() -= 1;
        let kind = (entry.owner, entry.tag);
        if let Some(count @ 2..) = self.by_owner.remove(&kind) {
            self.by_owner.insert(kind, count - 1);
        }
        let links = entry.links.take().unwrap_or_default();
        for used in links.uses.declarations() {
            let name = Topic::new(used.owner().clone(), used.name().clone());
            if self
                .users
                .get_mut(&name)
                .is_some_and(|it| it.remove(&slot) && it.is_empty())
            {
                self.users.remove(&name);
            }
        }
        for read in links
            .topics
            .iter()
            .filter_map(|topic| self.find(topic))
            .collect::<Vec<_>>()
        {
            if let Some(readers) = self.readers.get_mut(&read)
                && readers.remove(&slot)
            {
                if readers.is_empty() {
                    self.readers.remove(&read);
                }
                self.count_link(read, slot, -1);
            }
        }
        for table in &links.tables {
            if self
                .table_readers
                .get_mut(table)
                .is_some_and(|it| it.remove(&slot) && it.is_empty())
            {
                self.table_readers.remove(table);
            }
        }
    }

    /// The slots of those that name a declaration.
    pub(crate) fn users(&self, declaration: &Topic) -> impl Iterator<Item = usize> + use<'_> {
        self.users.get(declaration).into_iter().flatten().copied()
    }

    pub(crate) fn holds(&self, target: Target) -> bool {
        self.entries
            .get(target.slot())
            .is_some_and(|it| it.target == target)
    }

    /// Refuses to let a topic go while others read it.
    pub(crate) fn check_unread(&self, slot: usize) -> Result<(), Refusal> {
        let topic = self.info(slot).topic();
        self.check_none(self.readers.get(&slot), &topic.owner, &topic.to_string())
    }

    pub(crate) fn check_table_unread(&self, table: &TableName) -> Result<(), Refusal> {
        let kind = if table.is_view() { "view" } else { "table" };
        let what = format!("the {kind} `{}`", table.name);
        self.check_none(self.table_readers.get(table), &table.owner, &what)
    }

    fn check_none(
        &self,
        readers: Option<&BTreeSet<usize>>,
        owner: &Name,
        what: &str,
    ) -> Result<(), Refusal> {
        let Some(readers) = readers else {
            return Ok(());
        };
        let (named, secret): (Vec<_>, Vec<_>) = (readers.iter().map(|slot| self.info(*slot)))
            .partition(|it| self.may_name(it.owner(), owner));
        Err(match secret.is_empty() || !named.is_empty() {
            true => Refusal::in_use(what, named.iter().map(Info::topic)),
            false => Refusal::in_use(what, ["another owner's subscription"].iter()),
        })
    }

    /// Whether `asker` may be told the names of `owner`'s subscriptions.
    fn may_name(&self, owner: &Name, asker: &Name) -> bool {
        !self.is_secretive || owner == asker
    }
}

fn key(entry: &Entry) -> (u32, &str) {
    (entry.owner, &entry.text[..entry.name_length.into()])
}
