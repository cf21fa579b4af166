//! Who may list and show another owner's subscription.
//!
//! Invariant: a share gives the definition, and nothing that comes from events. It goes with its
//! subscription, so a later one of the same name is private again.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::{Name, Topic};
use harken_sdk::Refusal;
use harken_sdk::wire::policy::Share;
use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, bad_request, not_found, parse};

const MOST_OF_A_SUBSCRIPTION: usize = 100;
const MOST_OF_AN_OWNER: usize = 10_000;

/// The readers, by owner and then by name.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Shares(BTreeMap<String, BTreeMap<String, BTreeSet<String>>>);

impl Shares {
    pub(super) fn readers(&self, owner: &Name, name: &str) -> impl Iterator<Item = &String> {
        let hers = self.0.get(owner.as_str());
        hers.and_then(|it| it.get(name)).into_iter().flatten()
    }

    pub(super) fn has(&self, owner: &Name, name: &str, reader: &Name) -> bool {
        self.readers(owner, name).any(|it| it == reader.as_str())
    }

    fn add(&mut self, Topic { owner, name, .. }: &Topic, reader: &Name) -> Result<(), Refusal> {
        if self.has(owner, name.as_str(), reader) {
            return Ok(());
        }
        let too_many = |message: String| Err(Refusal::new(Refusal::TOO_LARGE, message));
        if self.readers(owner, name.as_str()).count() >= MOST_OF_A_SUBSCRIPTION {
            return too_many(format!(
                "`{name}` is shared with {MOST_OF_A_SUBSCRIPTION} owners, which is the most"
            ));
        }
        let hers = self.0.entry(owner.to_string()).or_default();
        if hers.values().map(BTreeSet::len).sum::<usize>() >= MOST_OF_AN_OWNER {
            return too_many(format!(
                "`{owner}` has {MOST_OF_AN_OWNER} shares, which is the most"
            ));
        }
        let readers = hers.entry(name.to_string()).or_default();
        readers.insert(reader.to_string());
        Ok(())
    }

    /// Takes the subscription from the readers who are not `kept`.
    pub(super) fn retain(&mut self, topic: &Topic, kept: impl FnMut(&String) -> bool) {
        let (owner, name) = (topic.owner.as_str(), topic.name.as_str());
        let Some(hers) = self.0.get_mut(owner) else {
            return;
        };
        if let Some(readers) = hers.get_mut(name) {
            readers.retain(kept);
            if readers.is_empty() {
                hers.remove(name);
            }
        }
        if hers.is_empty() {
            self.0.remove(owner);
        }
    }
}

impl Catalog {
    /// Any name is taken, so that this does not tell who the policy's owners are.
    pub(super) fn share(&mut self, owner: Name, request: &Share) -> Result<(), Refusal> {
        let (topic, reader) = self.parties(owner, request)?;
        if reader == topic.owner {
            return Err(bad_request(format!("`{reader}` owns `{}`", topic.name)));
        }
        self.shares.add(&topic, &reader)
    }

    pub(super) fn unshare(&mut self, owner: Name, request: &Share) -> Result<(), Refusal> {
        let (topic, reader) = self.parties(owner, request)?;
        let name = topic.name.as_str();
        if !self.shares.has(&topic.owner, name, &reader) {
            return Err(not_found(format!("share of `{name}` with `{reader}`")));
        }
        self.shares.retain(&topic, |it| it != reader.as_str());
        Ok(())
    }

    fn parties(&self, owner: Name, request: &Share) -> Result<(Topic, Name), Refusal> {
        let topic = Topic::new(owner, parse(&request.name)?);
        self.info(&topic)?;
        Ok((topic, parse(&request.with)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(shares: &mut Shares, owner: &str, name: usize, reader: usize) -> bool {
        let topic = Topic::from_subject(&format!("topics.{owner}.s{name}")).unwrap();
        let reader = format!("r{reader}").parse().unwrap();
        shares.add(&topic, &reader).is_ok()
    }

    #[test]
    fn shares_are_bounded_for_each_subscription_and_owner() {
        let shares = &mut Shares::default();
        let names = MOST_OF_AN_OWNER / MOST_OF_A_SUBSCRIPTION;
        for name in 0..names {
            assert!((0..MOST_OF_A_SUBSCRIPTION).all(|it| share(shares, "ann", name, it)));
            assert!(!share(shares, "ann", name, MOST_OF_A_SUBSCRIPTION));
        }
        assert!(!share(shares, "ann", names, 0));
        assert!(share(shares, "ann", 0, 0), "it is shared already");
        assert!(share(shares, "bob", 0, 0));
    }
}
