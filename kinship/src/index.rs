//! The subscriptions that can be found, and the search among them.
//!
//! Invariant: an answer follows from the entries that are visible to the asker alone. Even what
//! counts as rare is counted among those.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use harken_lang::ir::{Expr, Meta};
use harken_lang::policy::Clearance;
use harken_lang::{Name, Pattern, Subscription, Topic};

use crate::account::{Account, Teller};
use crate::definition::Definition;
use crate::digest::tag;
use crate::outline::{Model, Outline};
use crate::reads::Reads;
use crate::sieve::{Id, Sieve};
use crate::solve::Solver;
use crate::terms::terms;

/// A term is rare if no more than this many others have it.
const RARE: usize = 8;
/// How many topics upstream twins are looked for, and in how many ways they are put in.
const UPSTREAM: usize = 3;
const MOST_VARIANTS: usize = 8;
/// A model that more subscriptions use is the same as no other.
const MOST_USERS: usize = 16;

/// What a subscription that was found is to the one that was asked about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    /// Each gives a result just when the other does.
    Same,
    /// Whenever it gives a result, the other does.
    Narrower,
    /// Whenever the other gives a result, it does.
    Wider,
    /// None of those is proved, but they share a rare term or results.
    Overlap,
}

impl Relation {
    pub(crate) fn of(is_within_and_includes: (bool, bool)) -> Option<Relation> {
        match is_within_and_includes {
            (true, true) => Some(Relation::Same),
            (true, false) => Some(Relation::Narrower),
            (false, true) => Some(Relation::Wider),
            (false, false) => None,
        }
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(["same", "narrower", "wider", "overlap"][*self as usize])
    }
}

/// A subscription that was found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// Its owner and name.
    pub topic: Topic,
    /// What it is to the one that was asked about.
    pub relation: Relation,
    /// The rare ones that they share.
    pub(crate) terms: Vec<u64>,
    pub(crate) shares_results: bool,
    pub(crate) is_through_twins: bool,
}

impl Link {
    /// The same link, as seen from the subscription that was found, to the one that was `asked` about.
    pub fn reversed(&self, asked: &Topic) -> Link {
        let relation = match self.relation {
            Relation::Narrower => Relation::Wider,
            Relation::Wider => Relation::Narrower,
            symmetric => symmetric,
        };
        Link {
            topic: asked.clone(),
            relation,
            ..self.clone()
        }
    }

    fn new(topic: &Topic, relation: Relation) -> Link {
        Link {
            topic: topic.clone(),
            relation,
            terms: Vec::new(),
            shares_results: false,
            is_through_twins: false,
        }
    }
}

/// A subscription in the index.
#[derive(Debug)]
pub struct Entry {
    definition: Definition,
    /// Unless it can have no result.
    outline: Option<Outline>,
    reads: Reads,
    terms: Box<[u64]>,
    /// The declared model that it uses.
    model: Option<u64>,
}

impl Entry {
    /// As it was written.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// Whether the holder of `clearance` may see all the sources and fields that it names.
    pub fn is_open_to(&self, clearance: &Clearance) -> bool {
        self.reads.are_open_to(clearance)
    }
}

/// Says which entries exist for the asker.
pub type Visible<'a> = &'a dyn Fn(&Entry) -> bool;

/// Subscriptions, filed so that those like one are found without looking at the rest.
#[derive(Default)]
pub struct Index {
    entries: Vec<Option<Entry>>,
    free: Vec<Id>,
    ids: BTreeMap<Name, BTreeMap<Name, Id>>,
    sieve: Sieve,
    /// Under each of their terms, and under their model.
    holders: BTreeSet<(u64, Id)>,
}

impl Index {
    /// Adds or replaces a subscription. It is compiled unless the index has it as it is.
    pub fn put(&mut self, definition: Definition) {
        let held = self.id(definition.topic());
        if let Some(held) = held.and_then(|id| self.entries[id as usize].as_mut()) {
            held.definition.serial = definition.serial;
            if held.definition == definition {
                return;
            }
        }
        let topic = definition.topic().clone();
        self.remove(&topic);
        let Some(subscription) = definition.compile() else {
            return;
        };
        let run = subscription.plan().query.run();
        let model = run.and_then(|it| Model::of(&subscription, it).declared);
        let entry = Entry {
            definition,
            outline: Outline::of(&subscription, &[]),
            reads: Reads::of(&subscription),
            terms: terms(&subscription).iter().map(|it| it.key).collect(),
            model: model.map(|it| tag(("users", it.owner(), it.name()))),
        };
        let id = self.free.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as Id - 1
        });
        (entry.outline.iter()).for_each(|it| self.sieve.insert(id, it));
        let keys = entry.terms.iter().chain(&entry.model);
        self.holders.extend(keys.map(|it| (*it, id)));
        self.ids
            .entry(topic.owner)
            .or_default()
            .insert(topic.name, id);
        self.entries[id as usize] = Some(entry);
    }

    /// Takes a subscription out, if it is there.
    pub fn remove(&mut self, topic: &Topic) {
        let Some(hers) = self.ids.get_mut(&topic.owner) else {
            return;
        };
        let Some(id) = hers.remove(&topic.name) else {
            return;
        };
        if hers.is_empty() {
            self.ids.remove(&topic.owner);
        }
        let entry = self.entries[id as usize].take().expect("it was listed");
        (entry.outline.iter()).for_each(|it| self.sieve.remove(id, it));
        for key in entry.terms.iter().chain(&entry.model) {
            self.holders.remove(&(*key, id));
        }
        self.free.push(id);
        if self.ids.is_empty() {
            *self = Index::default();
        }
    }

    /// The subscription of this topic.
    pub fn get(&self, topic: &Topic) -> Option<&Entry> {
        self.id(topic).map(|id| self.entry(id))
    }

    /// An owner's subscriptions, by name.
    pub fn owned_by(&self, owner: &Name) -> impl Iterator<Item = &Entry> + use<'_> {
        let ids = self.ids.get(owner).into_iter().flat_map(BTreeMap::values);
        ids.map(|id| self.entry(*id))
    }

    /// The visible subscriptions that are like this one, the closest first.
    pub fn similar(&self, topic: &Topic, visible: Visible<'_>) -> Vec<Link> {
        self.search(topic, visible, &|it| self.sieve.candidates(it))
    }

    /// The same answer, from a comparison with every entry: for tests and benchmarks.
    #[doc(hidden)]
    pub fn similar_by_scan(&self, topic: &Topic, visible: Visible<'_>) -> Vec<Link> {
        let all = (0..).zip(&self.entries).filter(|it| it.1.is_some());
        self.search(topic, visible, &|_| all.clone().map(|it| it.0).collect())
    }

    /// Notes that these subscriptions have lately given many of the asked one's results.
    pub fn add_shared_results(links: &mut Vec<Link>, topics: &BTreeSet<Topic>) {
        let mut left = BTreeSet::from_iter(topics);
        for link in links.iter_mut() {
            link.shares_results = left.remove(&link.topic);
        }
        links.extend(left.into_iter().map(|topic| Link {
            shares_results: true,
            ..Link::new(topic, Relation::Overlap)
        }));
        rank(links);
    }

    /// Says what each of `links` shares with the subscription of `topic`, and how they differ.
    pub fn accounts(&self, topic: &Topic, links: &[Link]) -> Vec<Account> {
        let own = self.get(topic).and_then(|it| it.definition.compile());
        let mut teller = own.as_ref().map(Teller::new);
        let mut account = |link: &Link| {
            let other = self.get(&link.topic)?;
            let (compiled, outline) = (other.definition.compile()?, other.outline.as_ref());
            Some(teller.as_mut()?.account(&compiled, outline, link))
        };
        Vec::from_iter(links.iter().map(|it| account(it).unwrap_or_default()))
    }

    fn id(&self, topic: &Topic) -> Option<Id> {
        self.ids.get(&topic.owner)?.get(&topic.name).copied()
    }

    fn entry(&self, id: Id) -> &Entry {
        self.entries[id as usize].as_ref().expect("it is filed")
    }

    fn search(&self, topic: &Topic, visible: Visible<'_>, candidates: Candidates<'_>) -> Vec<Link> {
        let Some(asked) = self.id(topic) else {
            return Vec::new();
        };
        let mut search = Search {
            index: self,
            visible,
            candidates,
            solver: Solver::default(),
        };
        let mut links = search.implications(asked, UPSTREAM);
        for term in &self.entry(asked).terms {
            let others = search.holders(*term).filter(|it| *it != asked);
            let others = Vec::from_iter(others.take(RARE + 1));
            for id in others.iter().filter(|_| others.len() <= RARE) {
                let overlap = || Link::new(self.entry(*id).definition.topic(), Relation::Overlap);
                links.entry(*id).or_insert_with(overlap).terms.push(*term);
            }
        }
        let mut links = Vec::from_iter(links.into_values());
        rank(&mut links);
        links
    }
}

fn rank(links: &mut [Link]) {
    let closeness = |it: &Link| (it.relation, Reverse((it.shares_results, it.terms.len())));
    links.sort_unstable_by(|a, b| (closeness(a), &a.topic).cmp(&(closeness(b), &b.topic)));
}

type Candidates<'a> = &'a dyn Fn(&Outline) -> Vec<Id>;

struct Search<'a> {
    index: &'a Index,
    visible: Visible<'a>,
    candidates: Candidates<'a>,
    solver: Solver,
}

impl<'a> Search<'a> {
    fn holders(&self, key: u64) -> impl Iterator<Item = Id> + use<'a> {
        let (index, visible) = (self.index, self.visible);
        let all = index.holders.range((key, 0)..=(key, Id::MAX));
        all.map(|it| it.1)
            .filter(move |id| visible(index.entry(*id)))
    }

    fn implications(&mut self, asked: Id, upstream: usize) -> BTreeMap<Id, Link> {
        let (own, mut links) = (self.index.entry(asked), BTreeMap::new());
        let variants = self.variants(own, upstream);
        for (at, outline) in own.outline.iter().chain(&variants).enumerate() {
            for id in (self.candidates)(outline) {
                let other = self.index.entry(id);
                if let Some(theirs) = other.outline.as_ref().filter(|_| id != asked)
                    && (self.visible)(other)
                    && let Some(relation) = Relation::of(theirs.compare(outline, &mut self.solver))
                    && self.have_like_models(asked, id)
                {
                    links.entry(id).or_insert_with(|| Link {
                        is_through_twins: at > 0,
                        ..Link::new(other.definition.topic(), relation)
                    });
                }
            }
        }
        links
    }

    /// Its outlines as they would be if it read other topics that have the very same results.
    fn variants(&mut self, entry: &Entry, upstream: usize) -> Vec<Outline> {
        let may_have_twins = upstream > 0 && entry.reads.has_topic();
        let compiled = may_have_twins.then(|| entry.definition.compile()).flatten();
        let Some(subscription) = compiled.filter(|it| !tells_topics_apart(it)) else {
            return Vec::new();
        };
        let mut all: Vec<Vec<(Pattern, Pattern)>> = vec![Vec::new()];
        let topics = BTreeSet::from_iter(subscription.topics());
        for topic in topics.iter().take(UPSTREAM) {
            let known = all.len();
            for twin in self.twins(topic, upstream - 1) {
                // Two topics that are read as one would give each result once, and not twice.
                let is_free = |it: &&Vec<(_, Pattern)>| it.iter().all(|it| it.1 != twin.pattern());
                let free = all[..known].iter().filter(is_free);
                let renamed = [(topic.pattern(), twin.pattern())];
                let more = Vec::from_iter(free.map(|it| [&it[..], &renamed].concat()));
                all.extend(more.into_iter().filter(|_| !topics.contains(&twin)));
            }
        }
        // Those that change the most come first.
        all.sort_by_key(|it| Reverse(it.len()));
        let some = all.iter().filter(|it| !it.is_empty()).take(MOST_VARIANTS);
        some.filter_map(|it| Outline::of(&subscription, it))
            .collect()
    }

    fn twins(&mut self, topic: &Topic, upstream: usize) -> Vec<Topic> {
        let index = self.index;
        let Some(id) = index
            .id(topic)
            .filter(|it| (self.visible)(index.entry(*it)))
        else {
            return Vec::new();
        };
        let output = |id: Id| index.entry(id).outline.as_ref().map(|it| it.output);
        let links = self.implications(id, upstream).into_iter();
        let same =
            links.filter(|(it, link)| link.relation == Relation::Same && output(*it) == output(id));
        let mut twins = Vec::from_iter(same.map(|it| it.1.topic));
        twins.sort();
        twins.truncate(MOST_VARIANTS);
        twins
    }

    /// Whether the models of two like subscriptions are one, or are used by like subscriptions.
    fn have_like_models(&mut self, a: Id, b: Id) -> bool {
        let index = self.index;
        if index.entry(a).model == index.entry(b).model {
            return true;
        }
        let [ours, mut theirs] = [a, b].map(|id| {
            let users = index
                .entry(id)
                .model
                .into_iter()
                .flat_map(|it| self.holders(it));
            let others = users.filter(|it| *it != id).take(MOST_USERS);
            Vec::from_iter(others.filter_map(|it| index.entry(it).outline.as_ref()))
        });
        ours.len() == theirs.len()
            && ours.len() < MOST_USERS
            && ours.iter().all(|own| {
                let is_same = |it: &&Outline| it.compare(own, &mut self.solver) == (true, true);
                let partner = theirs.iter().position(is_same);
                partner.map(|at| theirs.swap_remove(at)).is_some()
            })
    }
}

/// Whether it could notice that a result came from another topic.
fn tells_topics_apart(subscription: &Subscription) -> bool {
    let mut tells = subscription.template().is_some();
    subscription.plan().query.expressions(|expr| {
        tells |= expr.contains(|it| matches!(it, Expr::Meta(_, meta) if *meta != Meta::Time));
    });
    tells
}
