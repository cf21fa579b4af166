//! A hash map whose clones share all that neither has changed.
//!
//! Cost: a clone is one count. A change to a shared map copies one leaf and the way to it. A lookup
//! passes one branch for each factor of [`FAN`] in size.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;

const FAN: usize = 16;
const LEAF: usize = 448;
const DEEPEST: u32 = u64::BITS / FAN.ilog2();

/// One for all maps, so that two of them can be compared branch by branch.
static ROUTER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);

#[derive(Clone, Debug)]
pub(super) enum Trie<K, V> {
    Leaf(Arc<HashMap<K, V>>),
    Branch(Arc<[Trie<K, V>; FAN]>),
}

impl<K, V> Default for Trie<K, V> {
    fn default() -> Trie<K, V> {
        Trie::Leaf(Arc::default())
    }
}

fn way(hash: u64, depth: u32) -> usize {
    (hash >> (depth * FAN.ilog2())) as usize % FAN
}

impl<K: Clone + Hash + Eq, V: Clone> Trie<K, V> {
    #[inline]
    pub(super) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.get_below(0, key)
    }

    #[inline]
    fn get_below<Q: Hash + Eq + ?Sized>(&self, mut depth: u32, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let (mut node, mut hash) = (self, None);
        loop {
            match node {
                Trie::Leaf(entries) => return entries.get(key),
                Trie::Branch(children) => {
                    let hash = *hash.get_or_insert_with(|| ROUTER.hash_one(key));
                    node = &children[way(hash, depth)];
                    depth += 1;
                }
            }
        }
    }

    pub(super) fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.leaf_of(&key).insert(key, value)
    }

    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        self.leaf_of(key).remove(key)
    }

    /// The leaf for `key`, unshared and with room for it.
    fn leaf_of(&mut self, key: &K) -> &mut HashMap<K, V> {
        let (mut node, hash, mut depth) = (self, ROUTER.hash_one(key), 0);
        loop {
            if let Trie::Leaf(entries) = node
                && entries.len() >= LEAF
                && depth < DEEPEST
            {
                let mut leaves: [HashMap<K, V>; FAN] = Default::default();
                for (key, value) in Arc::make_mut(entries).drain() {
                    leaves[way(ROUTER.hash_one(&key), depth)].insert(key, value);
                }
                *node = Trie::Branch(Arc::new(leaves.map(|it| Trie::Leaf(Arc::new(it)))));
            }
            match node {
                Trie::Leaf(entries) => return Arc::make_mut(entries),
                Trie::Branch(children) => node = &mut Arc::make_mut(children)[way(hash, depth)],
            }
            depth += 1;
        }
    }

    /// In no particular order.
    pub(super) fn for_each<'a>(&'a self, visit: &mut impl FnMut(&'a K, &'a V)) {
        match self {
            Trie::Leaf(entries) => entries.iter().for_each(|(key, value)| visit(key, value)),
            Trie::Branch(children) => children.iter().for_each(|it| it.for_each(visit)),
        }
    }

    /// Visits the entries of all leaves that `other` does not share, each with its value there.
    pub(super) fn for_each_apart<'a>(
        &'a self,
        other: &'a Trie<K, V>,
        depth: u32,
        visit: &mut impl FnMut(&'a K, &'a V, Option<&'a V>),
    ) {
        match (self, other) {
            (Trie::Leaf(own), Trie::Leaf(theirs)) if Arc::ptr_eq(own, theirs) => {}
            (Trie::Branch(own), Trie::Branch(theirs)) if Arc::ptr_eq(own, theirs) => {}
            (Trie::Branch(own), Trie::Branch(theirs)) => {
                for (own, theirs) in own.iter().zip(theirs.iter()) {
                    own.for_each_apart(theirs, depth + 1, visit);
                }
            }
            _ => self.for_each(&mut |key, value| visit(key, value, other.get_below(depth, key))),
        }
    }

    /// Whether dropping it would free more than a few leaves.
    pub(super) fn is_costly_to_drop(&self) -> bool {
        fn own<K, V>(node: &Trie<K, V>) -> Option<&[Trie<K, V>; FAN]> {
            match node {
                Trie::Branch(children) if Arc::strong_count(children) == 1 => Some(children),
                _ => None,
            }
        }
        own(self).is_some_and(|children| children.iter().all(|it| own(it).is_some()))
    }
}
