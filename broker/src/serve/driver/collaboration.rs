//! Who has opted in, which of their changes have yet to be searched for links, and a journal by
//! which the index beside the driver follows the catalog.
//!
//! Invariant: a review waits here until its notices are in the log, and they are sent only if it
//! still waits. So each is told once, whatever is killed in between.

use std::collections::{BTreeSet, VecDeque};

use harken_kinship::Definition;
use harken_lang::{Name, Topic};
use harken_matcher::Info;
use harken_sdk::Refusal;
use harken_sdk::wire::collab::NOTICES;
use serde::{Deserialize, Serialize};

use super::Driver;
use super::catalog::{Catalog, conflict, parse};
use crate::serve::log::{Change, Reviewed};
use crate::serve::stored;

const MOST_MEMBERS: usize = 10_000;
/// Past this many, an owner's change joins her last that waits.
const MOST_REVIEWS: usize = 1024;
/// A reader that is further behind reads all its owners' subscriptions again.
const JOURNAL: usize = 1024;
/// Matching waits while one slice of the catalog is copied.
const SLICE_SLOTS: usize = 4096;
const SLICE_BYTES: usize = 2 << 20;

#[derive(Default, Serialize, Deserialize)]
pub(in crate::serve) struct Collaboration {
    members: BTreeSet<String>,
    reviews: VecDeque<Review>,
    /// The position at which the policy last changed.
    policy_at: u64,
    #[serde(skip)]
    journal: VecDeque<Touch>,
    /// How many have ever entered the journal in this term.
    #[serde(skip)]
    touches: u64,
    #[serde(skip)]
    pub(super) has_news: bool,
}

/// An owner's subscriptions with these serials are new.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::serve) struct Review {
    #[serde(with = "stored::text")]
    pub(in crate::serve) owner: Name,
    pub(in crate::serve) after: u64,
    pub(in crate::serve) through: u64,
}

/// What may have changed.
#[derive(Clone)]
pub(in crate::serve) enum Touch {
    One(Topic),
    All(Name),
}

/// What a change means here if it is accepted.
pub(super) enum Effect {
    Adds(Touch),
    Alters(Touch),
    Policy,
}

impl Effect {
    pub(super) fn of(owner: &Name, change: &Change) -> Option<Self> {
        let one = |name: &str| Some(Touch::One(Topic::new(owner.clone(), name.parse().ok()?)));
        match change {
            Change::Subscribe(request) => one(&request.name).map(Self::Adds),
            Change::Apply(_) => Some(Self::Adds(Touch::All(owner.clone()))),
            Change::Edit(request) => one(&request.name).map(Self::Alters),
            Change::Unsubscribe(request) => one(&request.name).map(Self::Alters),
            Change::ApplyPolicy(_) | Change::RemovePolicy => Some(Self::Policy),
            _ => None,
        }
    }
}

impl Collaboration {
    pub(in crate::serve) fn has(&self, owner: &Name) -> bool {
        self.members.contains(owner.as_str())
    }

    pub(in crate::serve) fn members(&self) -> BTreeSet<Name> {
        let names = self.members.iter().filter_map(|it| it.parse().ok());
        names.collect()
    }

    pub(in crate::serve) fn reviews(&self) -> impl Iterator<Item = &Review> {
        self.reviews.iter()
    }

    /// The touches after the first `seen`, unless the journal has lost some; and the count of all.
    pub(in crate::serve) fn touches_after(&self, seen: u64) -> (Option<Vec<Touch>>, u64) {
        let known = (self.journal.len()).checked_sub((self.touches - seen) as usize);
        let touches = known.map(|known| self.journal.range(known..).cloned().collect());
        (touches, self.touches)
    }

    pub(super) fn opt_in(&mut self, owner: &Name) -> Result<(), Refusal> {
        if self.members.len() >= MOST_MEMBERS && !self.has(owner) {
            let message = format!("{MOST_MEMBERS} owners have opted in, which is the most");
            return Err(Refusal::new(Refusal::TOO_LARGE, message));
        }
        self.has_news |= self.members.insert(owner.to_string());
        Ok(())
    }

    pub(super) fn opt_out(&mut self, owner: &Name) {
        self.has_news |= self.members.remove(owner.as_str());
        self.reviews.retain(|it| it.owner != *owner);
    }

    /// `after` and `through` are the engine's last serial before the change, and now.
    pub(super) fn note(&mut self, effect: Effect, position: u64, (after, through): (u64, u64)) {
        let (touch, adds) = match effect {
            Effect::Policy => {
                self.policy_at = position;
                return;
            }
            Effect::Adds(touch) => (touch, through > after),
            Effect::Alters(touch) => (touch, false),
        };
        let (Touch::One(Topic { owner, .. }) | Touch::All(owner)) = &touch;
        if self.has(owner) {
            self.has_news = true;
            if adds && self.members.len() > 1 {
                self.await_review(owner.clone(), after, through);
            }
        }
        if self.journal.len() == JOURNAL {
            self.journal.pop_front();
        }
        self.journal.push_back(touch);
        self.touches += 1;
    }

    fn await_review(&mut self, owner: Name, after: u64, through: u64) {
        let is_full = self.reviews.len() >= MOST_REVIEWS;
        match (self.reviews.iter_mut()).rfind(|it| is_full && it.owner == owner) {
            Some(last) => last.through = through,
            None => self.reviews.push_back(Review {
                owner,
                after,
                through,
            }),
        }
    }

    fn conclude(&mut self, done: &Review, judged_at: u64) -> Result<(), Refusal> {
        let first = self.reviews.front_mut();
        let first = first.filter(|it| (&it.owner, it.after) == (&done.owner, done.after));
        let first = first.ok_or_else(|| conflict("the review does not wait"))?;
        if judged_at < self.policy_at {
            return Err(conflict("the policy has changed since the review"));
        }
        first.after = done.through;
        if first.after >= first.through {
            self.reviews.pop_front();
        }
        Ok(())
    }
}

impl Catalog {
    pub(in crate::serve) fn as_written(&self, topic: &Topic) -> Result<Definition, Refusal> {
        self.info(topic).map(|it| definition(&it))
    }

    /// Those of `owners` in one slice of the catalog, and the slot at which the next slice begins.
    pub(in crate::serve) fn slice_of(
        &self,
        owners: &BTreeSet<Name>,
        first: usize,
    ) -> (Vec<Definition>, Option<usize>) {
        let (mut found, mut bytes, end) = (Vec::new(), 0, self.engine.slots());
        for slot in first..end {
            if slot - first == SLICE_SLOTS || bytes > SLICE_BYTES {
                return (found, Some(slot));
            }
            let held = self.engine.subscriptions_in(slot..slot + 1);
            for info in held.filter(|it| owners.contains(it.owner())) {
                bytes += info.text().len();
                found.push(definition(&info));
            }
        }
        (found, None)
    }
}

pub(in crate::serve) fn definition(info: &Info<'_>) -> Definition {
    Definition::new(info.topic(), info.text(), info.parameters(), info.uses())
        .numbered(info.serial())
}

impl Driver {
    pub(super) fn take_reviewed(&mut self, reviewed: &Reviewed) -> Result<(), Refusal> {
        let collaboration = &mut self.catalog.collaboration;
        collaboration.conclude(&reviewed.review, reviewed.judged_at)?;
        for told in &reviewed.told {
            let other = parse(&told.other)?;
            if collaboration.has(&other) {
                let owner = reviewed.review.owner.clone();
                for (to, notice) in [(owner, &told.to_owner), (other, &told.to_other)] {
                    let topic = Topic::new(to, parse(NOTICES)?);
                    self.outbox.notice(&topic, notice.get().as_bytes());
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &str = include_str!("../fixtures/collaboration-1.json");

    fn add(state: &mut Collaboration, owner: &str, serial: u64) {
        let effect = Effect::Adds(Touch::All(owner.parse().unwrap()));
        state.note(effect, serial, (serial, serial + 1));
    }

    #[test]
    fn a_review_counts_once_and_only_under_the_policy_that_it_was_judged_by() {
        let mut state: Collaboration = serde_json::from_str(FIXTURE).unwrap();
        assert_eq!(serde_json::to_string(&state).unwrap(), FIXTURE.trim());
        let review = state.reviews().next().unwrap().clone();
        assert!(state.conclude(&review, 6).is_err());
        assert!(state.conclude(&review, 7).is_ok());
        assert!(state.conclude(&review, 7).is_err());
    }

    #[test]
    fn reviews_and_the_journal_are_bounded_and_no_change_is_lost() {
        let mut state: Collaboration = serde_json::from_str(FIXTURE).unwrap();
        (10..5000).for_each(|serial| add(&mut state, "bob", serial));
        add(&mut state, "eve", 5000);
        assert_eq!(state.reviews.len(), MOST_REVIEWS);
        assert_eq!(state.reviews().last().unwrap().through, 5000);
        assert!(state.touches_after(0).0.is_none());
        assert_eq!(state.touches_after(4990).0.unwrap().len(), 1);
    }
}
