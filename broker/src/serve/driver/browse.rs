//! Finds a few among any number of subscriptions, and gives what the compiler needs of the catalog.
//!
//! Invariant: nothing that the viewer may not list is counted, or bears on the order.
//!
//! Cost: a search is one pass over the catalog, in slices between which the matching goes on.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};

use harken_kinship::Definition;
use harken_lang::{Code, Diagnostic, Name, Subscription, Tables, Tier, Topic};
use harken_matcher::Info;
use harken_sdk::wire::browse::{DEEPEST, Search};
use harken_sdk::{Found, Refusal};
use memchr::memmem::Finder;

use super::catalog::{Catalog, bad_request, json};
use super::{Handle, Scope, definition, policy};
use crate::serve::rights::{forbidden, unseen_topic};
use crate::text::clipped;

/// About a millisecond of the driver's time.
const SLICE: usize = 16_384;
const MOST_WORDS: usize = 16;
const QUERY_BYTES: usize = 400;
/// Of the queries of one graph, which are all compiled.
const GRAPH_BYTES: usize = 4 << 20;

/// A merit, and among equals the place in the order of evaluation.
type Rank = (u8, u64);

/// The first of those that a pass has met, and how many it has met.
struct Leaders {
    best: BinaryHeap<Reverse<(Rank, Topic)>>,
    room: usize,
    total: u64,
}

impl Leaders {
    fn offer(&mut self, info: &Info<'_>, rank: Rank) {
        self.total += 1;
        if self.best.len() == self.room {
            if self.best.peek().is_none_or(|last| rank <= last.0.0) {
                return;
            }
            self.best.pop();
        }
        self.best.push(Reverse((rank, info.topic())));
    }

    fn in_order(self) -> impl Iterator<Item = Topic> {
        self.best.into_sorted_vec().into_iter().map(|it| it.0.1)
    }
}

impl Handle {
    /// The `room` best of those that `judge` takes. It gives each its merit.
    async fn leaders<J>(&self, room: usize, judge: J) -> Result<Leaders, Refusal>
    where
        J: FnMut(&Catalog, &Info<'_>) -> Option<u8> + Send + 'static,
    {
        let leaders = Leaders {
            best: BinaryHeap::new(),
            room,
            total: 0,
        };
        let (mut pass, mut end) = ((leaders, judge), usize::MAX);
        // Backwards, since later slots mostly hold newer ones, and so few offers are taken.
        while end > 0 {
            let slice = self.glance(move |catalog| {
                let end = end.min(catalog.engine.slots());
                let start = end.saturating_sub(SLICE);
                for info in catalog.engine.subscriptions_in(start..end).rev() {
                    if let Some(merit) = (pass.1)(catalog, &info) {
                        pass.0.offer(&info, (merit, info.serial()));
                    }
                }
                (pass, start)
            });
            (pass, end) = slice.await?;
        }
        Ok(pass.0)
    }

    /// The page is cut short at `room` bytes.
    pub(in crate::serve) async fn search(
        &self,
        viewer: Name,
        scope: Scope,
        Search {
            text, tier, from, ..
        }: Search,
        limit: usize,
        mut room: usize,
    ) -> Result<Found, Refusal> {
        if from.saturating_add(limit) > DEEPEST {
            return Err(bad_request(format!(
                "a search lists the first {DEEPEST} that fit; add a word to find others"
            )));
        }
        let tier = tier.as_deref().map(tier_named).transpose()?;
        let mut words = Words::new(&text)?;
        let owner = viewer.clone();
        let judge = move |catalog: &Catalog, info: &Info<'_>| {
            let fits =
                tier.is_none_or(|it| it == info.tier()) && catalog.is_listed(info, &owner, scope);
            fits.then(|| words.merit(info, info.owner() != &owner))?
        };
        let leaders = self.leaders(from + limit, judge).await?;
        self.glance(move |catalog| {
            let mut found = Found::default();
            found.total = leaders.total;
            let infos = leaders.in_order().skip(from);
            for info in infos.filter_map(|it| catalog.engine.subscription(&it)) {
                if !catalog.is_listed(&info, &viewer, scope) {
                    continue;
                }
                let mut info = catalog.listed(&info, &viewer, scope);
                info.query = clipped(&info.query, QUERY_BYTES);
                info.parameters.clear();
                let Some(rest) = room.checked_sub(json(&info).len() + 1) else {
                    break;
                };
                room = rest;
                found.subscriptions.push(info);
            }
            found
        })
        .await
    }

    /// Up to `limit` subscriptions, and whether there are more.
    pub(in crate::serve) async fn graph(
        &self,
        viewer: Name,
        scope: Scope,
        around: Option<Topic>,
        limit: usize,
    ) -> Result<(Vec<Definition>, bool), Refusal> {
        let owner = viewer.clone();
        let is_drawn = move |info: &Info<'_>| matches!(scope, Scope::All) || info.owner() == &owner;
        if let Some(topic) = around {
            let look = self.glance(move |catalog| {
                catalog.definition(&viewer, &topic)?;
                let mut seeds = VecDeque::from([topic]);
                let mut met = BTreeSet::from_iter(seeds.iter().cloned());
                let mut next = 0;
                while let Some(topic) = seeds.get(next).filter(|_| met.len() <= limit) {
                    let readers = catalog.engine.readers(topic).filter(&is_drawn);
                    let readers = Vec::from_iter(readers.take(limit).map(|it| it.topic()));
                    seeds.extend(readers.into_iter().filter(|it| met.insert(it.clone())));
                    next += 1;
                }
                Ok(catalog.with_upstream(seeds, &is_drawn, limit))
            });
            return look.await?;
        }
        let takes = is_drawn.clone();
        let judge =
            move |_: &Catalog, info: &Info<'_>| takes(info).then(|| info.is_linked().into());
        let leaders = self.leaders(limit + 1, judge).await?;
        self.glance(move |it| it.with_upstream(leaders.in_order().collect(), &is_drawn, limit))
            .await
    }

    /// A subscription that the viewer may see whole.
    pub(in crate::serve) async fn definition(
        &self,
        viewer: Name,
        topic: Topic,
    ) -> Result<Definition, Refusal> {
        self.glance(move |it| it.definition(&viewer, &topic))
            .await?
    }

    pub(in crate::serve) async fn tables(&self) -> Result<Tables, Refusal> {
        self.glance(|it| it.engine.tables().clone()).await
    }
}

impl Catalog {
    fn definition(&self, viewer: &Name, topic: &Topic) -> Result<Definition, Refusal> {
        if topic.owner != *viewer && !self.is_unlimited(viewer) {
            return Err(forbidden(format!(
                "`{viewer}` is no admin, and so may name only her own subscriptions here"
            )));
        }
        Ok(definition(&self.info(topic)?))
    }

    /// Each seed is followed by the topics that it reads, so that a cut leaves whole chains.
    fn with_upstream(
        &self,
        mut ahead: VecDeque<Topic>,
        is_drawn: &impl Fn(&Info<'_>) -> bool,
        limit: usize,
    ) -> (Vec<Definition>, bool) {
        let (mut drawn, mut met, mut bytes) = (Vec::new(), BTreeSet::new(), 0);
        while let Some(topic) = ahead.pop_front() {
            let info = self.engine.subscription(&topic);
            let Some(info) = info.filter(|it| is_drawn(it) && met.insert(topic)) else {
                continue;
            };
            if drawn.len() == limit || bytes > GRAPH_BYTES {
                return (drawn, true);
            }
            bytes += info.text().len();
            drawn.push(definition(&info));
            info.topics().for_each(|it| ahead.push_front(it.clone()));
        }
        (drawn, false)
    }

    /// What the catalog has against a subscription, given the topics that its file has `made`.
    pub(in crate::serve) fn objection(
        &self,
        subscription: &Subscription,
        made: &BTreeSet<Topic>,
    ) -> Option<Diagnostic> {
        let owner = &subscription.topic().owner;
        let limits = (!self.is_unlimited(owner)).then(|| self.engine.clearance(owner));
        let refuse = |code, place, message, help: &str| {
            Some(subscription.refusal(code, place, message, help.to_owned()))
        };
        for (topic, place) in subscription.topics_at().filter(|it| !made.contains(it.0)) {
            match limits.as_ref().filter(|_| topic.owner != *owner) {
                Some(limits) if !limits.may_see(&topic.pattern()) => {
                    let message = unseen_topic(owner, topic).message;
                    return refuse(Code::Forbidden, place, message, "an admin can allow it");
                }
                None if self.engine.subscription(topic).is_none() => {
                    let message = format!("there is no topic `{topic}`");
                    let help = "a topic must exist before its reader";
                    return refuse(Code::UnknownTopic, place, message, help);
                }
                _ => {}
            }
        }
        let mut tables = subscription.tables_at().filter(|it| !it.0.is_view());
        if let Some((table, place)) = tables.find(|it| self.engine.tables().find(it.0).is_none()) {
            let message = format!("there is no table `{}`", table.name);
            let help = "`harken table put` loads one";
            return refuse(Code::UnknownTable, place, message, help);
        }
        policy::warning(subscription, &self.sources, &limits?)
    }
}

fn tier_named(name: &str) -> Result<Tier, Refusal> {
    let tier = Tier::ALL.iter().find(|it| it.as_str() == name);
    tier.copied()
        .ok_or_else(|| bad_request(format!("there is no tier {name:?}")))
}

struct Words {
    finders: Vec<Finder<'static>>,
    lowered: Vec<u8>,
}

impl Words {
    fn new(text: &str) -> Result<Self, Refusal> {
        let text = text.to_ascii_lowercase();
        let words = text.split_whitespace().take(MOST_WORDS + 1);
        let finders = Vec::from_iter(words.map(|it| Finder::new(it).into_owned()));
        if finders.len() > MOST_WORDS {
            return Err(bad_request(format!(
                "a search takes {MOST_WORDS} words at most"
            )));
        }
        let lowered = Vec::new();
        Ok(Self { finders, lowered })
    }

    /// `None` unless all occur. It is more if the name has them all, and most if it is one of them.
    /// The viewer's own name is left out, as it would be found in all that is hers.
    fn merit(&mut self, info: &Info<'_>, with_owner: bool) -> Option<u8> {
        if self.finders.is_empty() {
            return Some(0);
        }
        let owner = if with_owner {
            info.owner().as_str()
        } else {
            ""
        };
        self.lowered.clear();
        for part in [owner, ".", info.name(), " ", info.text()] {
            self.lowered.extend_from_slice(part.as_bytes());
        }
        self.lowered.make_ascii_lowercase();
        let name = owner.len() + 1..owner.len() + 1 + info.name().len();
        let (mut are_in_name, mut is_name) = (true, false);
        for word in &self.finders {
            are_in_name &= word.find(&self.lowered)? < name.end;
            is_name |= word.needle() == &self.lowered[name.clone()];
        }
        Some(u8::from(are_in_name) + 2 * u8::from(is_name))
    }
}
