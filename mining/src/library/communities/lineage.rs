//! Matches one window's communities to the next's, and says what became of each.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::state::{Datum, Map};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Community {
    pub(super) id: usize,
    pub(super) members: Vec<Datum>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Lineage {
    pub(super) living: Vec<Community>,
    /// Of all the living.
    pub(super) members: usize,
    ids: usize,
}

/// An old and a new community that have much in common.
struct Link {
    old: usize,
    new: usize,
    shared: usize,
    /// Most of the old went into the new.
    absorbs: bool,
    /// Most of the new came from the old.
    descends: bool,
}

impl Lineage {
    /// Takes the next window's communities, and returns them and the dead, by id, with a status.
    pub(super) fn advance(&mut self, next: Vec<Vec<Datum>>) -> Vec<(Community, &'static str)> {
        let links = self.links(&next);
        let old = std::mem::take(&mut self.living);
        let (mut heirs, mut absorbed) = (vec![0; old.len()], vec![0; next.len()]);
        let (mut passed_on, mut parent) = (vec![false; old.len()], vec![None; next.len()]);
        let (mut origin, mut survives) = (vec![None; next.len()], vec![false; old.len()]);
        for link in &links {
            let inherits = !passed_on[link.old] && parent[link.new].is_none();
            if inherits {
                (passed_on[link.old], parent[link.new]) = (true, Some(link.old));
            }
            if inherits || link.descends {
                heirs[link.old] += 1;
                origin[link.new].get_or_insert(link.old);
            }
            absorbed[link.new] += usize::from(inherits || link.absorbs);
            survives[link.old] |= inherits || link.absorbs || link.descends;
        }
        let mut news = Vec::new();
        for (new, members) in next.into_iter().enumerate() {
            let status = match (parent[new], origin[new]) {
                _ if absorbed[new] > 1 => "merged",
                (_, Some(origin)) if heirs[origin] > 1 => "split",
                (None, Some(_)) => "split",
                (None, None) => "born",
                (Some(parent), _) => match members.len().cmp(&old[parent].members.len()) {
                    Ordering::Greater => "grew",
                    Ordering::Less => "shrank",
                    Ordering::Equal => "same",
                },
            };
            self.ids += usize::from(parent[new].is_none());
            let id = parent[new].map_or(self.ids, |parent| old[parent].id);
            self.living.push(Community {
                id,
                members: members.clone(),
            });
            news.push((Community { id, members }, status));
        }
        self.members = self.living.iter().map(|it| it.members.len()).sum();
        let dead = old
            .into_iter()
            .zip(survives)
            .filter(|(_, survives)| !survives);
        news.extend(dead.map(|(community, _)| (community, "died")));
        news.sort_by_key(|(community, _)| community.id);
        news
    }

    /// Strongest first.
    fn links(&self, next: &[Vec<Datum>]) -> Vec<Link> {
        let mut homes = Map::default();
        for (old, community) in self.living.iter().enumerate() {
            homes.extend(community.members.iter().map(|member| (member, old)));
        }
        let mut overlaps = BTreeMap::<(usize, usize), usize>::new();
        for (new, members) in next.iter().enumerate() {
            for &old in members.iter().filter_map(|member| homes.get(member)) {
                *overlaps.entry((old, new)).or_default() += 1;
            }
        }
        let links = overlaps.into_iter().filter_map(|((old, new), shared)| {
            let sizes = [self.living[old].members.len(), next[new].len()];
            let [absorbs, descends] = sizes.map(|size| 2 * shared > size);
            let alike = sizes.iter().all(|&size| 3 * shared >= size);
            (absorbs || descends || alike).then_some(Link {
                old,
                new,
                shared,
                absorbs,
                descends,
            })
        });
        let mut links: Vec<Link> = links.collect();
        links.sort_by_key(|link| (Reverse(link.shared), self.living[link.old].id));
        links
    }
}
