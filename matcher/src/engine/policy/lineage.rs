//! Which sources may have gone into a subscription's state, or into a model.
//!
//! The catalog tells most of it. But a model outlives those who trained it, and state outlives an
//! edit of what fed it. Those are noted here, with no policy too, since one may come.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::{Name, Pattern, Subscription, Topic};

use crate::catalog::Body;
use crate::checkpoint::codec;
use crate::engine::Engine;

/// Sources, and other owners' topics.
type Input = BTreeSet<Pattern>;

#[derive(Clone, Default)]
pub(in crate::engine) struct Lineage {
    /// By declared model: all that lies behind those who have ever used it.
    learnt_from: BTreeMap<Topic, Input>,
    /// By subscription: what lay behind it before an edit.
    once_read: BTreeMap<Topic, Input>,
}

codec!(Lineage {
    learnt_from,
    once_read
});

impl Lineage {
    pub(in crate::engine) fn forget_model(&mut self, model: &Topic) {
        self.learnt_from.remove(model);
    }

    pub(in crate::engine) fn forget_subscription(&mut self, topic: &Topic) {
        self.once_read.remove(topic);
    }

    pub(super) fn model_owners(&self) -> impl Iterator<Item = &Name> {
        self.learnt_from.keys().map(|it| &it.owner)
    }

    /// Drops the notes on state that is about to go, and gives the models among that.
    pub(super) fn forget(&mut self, is_lost: impl Fn(&Name, &Input) -> bool) -> Vec<Topic> {
        let mut models = Vec::new();
        self.once_read
            .retain(|it, input| !is_lost(&it.owner, input));
        self.learnt_from.retain(|model, input| {
            let goes = is_lost(&model.owner, input);
            models.extend(goes.then(|| model.clone()));
            !goes
        });
        models
    }
}

impl Engine {
    /// What lies behind those of `edits`, not yet in the catalog, that can have left a trace.
    pub(in crate::engine) fn input_of_edited(
        &self,
        edits: &BTreeMap<usize, Subscription>,
    ) -> Vec<(usize, Input)> {
        let is_plain = |slot| matches!(self.catalog.info(slot).entry.body, Body::Leaf(_));
        let slots = edits.keys().copied();
        let slots = slots.filter(|slot| self.catalog.is_read(*slot) || !is_plain(*slot));
        slots
            .map(|slot| (slot, self.behind(&self.catalog.info(slot).compile())))
            .collect()
    }

    /// Once `edits` are in the catalog.
    pub(in crate::engine) fn note_edits(
        &mut self,
        former: Vec<(usize, Input)>,
        edits: &BTreeMap<usize, Subscription>,
    ) {
        let mut owners = BTreeSet::new();
        for (slot, before) in former {
            let (topic, now) = (edits[&slot].topic(), self.behind(&edits[&slot]));
            if !now.is_subset(&before) {
                owners.insert(&topic.owner);
            }
            if !before.is_subset(&now) {
                self.rights.lineage.once_read.insert(topic.clone(), before);
            }
        }
        if self
            .rights
            .lineage
            .model_owners()
            .any(|it| owners.contains(it))
        {
            let mut slots = self.stateful_slots();
            slots.retain(|slot| owners.contains(self.catalog.info(*slot).owner()));
            self.renew_learning(&slots);
        }
    }

    /// Notes all that may get into models through these subscriptions. What one model has learnt
    /// may reach another, through a topic.
    pub(super) fn renew_learning(&mut self, slots: &[usize]) {
        let all = slots.iter().map(|slot| self.catalog.info(*slot));
        let users = all.filter(|it| it.uses().models().next().is_some());
        let users = Vec::from_iter(users.map(|it| it.compile()));
        while users
            .iter()
            .fold(false, |grew, it| self.note_learning(it) | grew)
        {}
    }

    /// Notes what may get into the models that a subscription uses, and says whether that is news.
    pub(in crate::engine) fn note_learning(&mut self, subscription: &Subscription) -> bool {
        let mut is_news = false;
        for model in subscription.uses().models() {
            let name = Topic::new(model.owner().clone(), model.name().clone());
            let input = self.behind(subscription);
            let known = self.rights.lineage.learnt_from.entry(name).or_default();
            is_news |= !input.is_subset(known);
            known.extend(input);
        }
        is_news
    }

    /// What reaches a subscription, or did: directly, or through its owner's topics, views and models.
    pub(super) fn behind(&self, subscription: &Subscription) -> Input {
        let (owner, noted) = (&subscription.topic().owner, &self.rights.lineage);
        let own = |name: &Name| Topic::new(owner.clone(), name.clone());
        let (mut input, mut visited) = (Input::new(), BTreeSet::new());
        let mut ahead = vec![subscription.clone()];
        while let Some(next) = ahead.pop() {
            input.extend(next.sources().iter().cloned());
            let models = next.uses().models();
            let learnt = models.filter_map(|it| noted.learnt_from.get(&own(it.name())));
            input.extend(
                learnt
                    .chain(noted.once_read.get(next.topic()))
                    .flatten()
                    .cloned(),
            );
            for topic in next.topics().cloned().chain(next.uses().views().map(own)) {
                if topic.owner != *owner {
                    input.insert(topic.pattern());
                } else if let Some(slot) =
                    self.catalog.find(&topic).filter(|it| visited.insert(*it))
                {
                    ahead.push(self.catalog.info(slot).compile());
                }
            }
        }
        input
    }
}
