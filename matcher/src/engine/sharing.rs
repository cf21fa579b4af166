//! The one clock of those who share a model or a view.
//!
//! Each such thing has an *alias*: a subject that no source has. Its users are in the domain of that
//! alias, which stands for the sources of them all. So when one more user brings another source, the
//! domain waits for that too, as does every reader of its topics, and nobody's state has to move.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::{Name, Pattern, Subscription};

use crate::checkpoint::{Codec, Read, Reader, Writer};

type Patterns = BTreeSet<Pattern>;

/// Those of the models and views that a subscription uses, or is.
pub(crate) fn aliases(subscription: &Subscription) -> Patterns {
    let (own, uses) = (subscription.topic(), subscription.uses());
    let alias = |kind, name: &Name| {
        let subject = format!("harken.{kind}.{}.{name}", own.owner);
        subject.parse::<Pattern>().expect("names are tokens")
    };
    let views = uses
        .views()
        .chain(subscription.is_view().then_some(&own.name));
    let models = uses.models().map(|it| alias("model", it.name()));
    models.chain(views.map(|it| alias("view", it))).collect()
}

#[derive(Clone, Default)]
pub(super) struct Sharing {
    /// By slot: its aliases, and all that is behind it.
    users: BTreeMap<usize, (Patterns, Patterns)>,
    /// By alias: what is behind its users, and behind how many.
    behind: BTreeMap<Pattern, BTreeMap<Pattern, usize>>,
}

impl Sharing {
    pub(super) fn is_empty(&self) -> bool {
        self.users.is_empty()
    }

    pub(super) fn has(&self, slot: usize) -> bool {
        self.users.contains_key(&slot)
    }

    /// Says whether some alias now stands for more.
    pub(super) fn join(&mut self, slot: usize, aliases: Patterns, roots: Patterns) -> bool {
        let mut has_grown = false;
        for alias in &aliases {
            let behind = self.behind.entry(alias.clone()).or_default();
            for root in &roots {
                let count = behind.entry(root.clone()).or_default();
                has_grown |= *count == 0;
                *count += 1;
            }
        }
        self.users.insert(slot, (aliases, roots));
        has_grown
    }

    /// Says whether some alias now stands for less.
    pub(super) fn leave(&mut self, slot: usize) -> bool {
        let (aliases, roots) = self.users.remove(&slot).unwrap_or_default();
        let mut has_shrunk = false;
        for alias in aliases {
            let mut behind = self.behind.remove(&alias).unwrap_or_default();
            behind.retain(|root, count| {
                *count -= usize::from(roots.contains(root));
                has_shrunk |= *count == 0;
                *count > 0
            });
            self.behind
                .extend((!behind.is_empty()).then_some((alias, behind)));
        }
        has_shrunk
    }

    /// `key`, and all that its aliases stand for, directly or not.
    pub(super) fn expand<'a>(&'a self, key: &'a Patterns) -> BTreeSet<&'a Pattern> {
        let (mut found, mut ahead) = (BTreeSet::new(), Vec::from_iter(key));
        while let Some(pattern) = ahead.pop() {
            if found.insert(pattern) {
                ahead.extend(
                    self.behind
                        .get(pattern)
                        .into_iter()
                        .flat_map(BTreeMap::keys),
                );
            }
        }
        found
    }

    pub(super) fn has_alias_in(&self, key: &Patterns) -> bool {
        key.iter().any(|it| self.behind.contains_key(it))
    }
}

impl Codec for Sharing {
    fn write(&self, out: &mut Writer) {
        out.put(&self.users);
    }

    fn read(input: &mut Reader<'_>) -> Read<Sharing> {
        let mut sharing = Sharing::default();
        for (slot, (aliases, roots)) in input.get::<BTreeMap<_, _>>()? {
            sharing.join(slot, aliases, roots);
        }
        Ok(sharing)
    }
}
