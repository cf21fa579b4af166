//! The pattern tree, and its verification against the FP-tree of a slide.
//!
//! Invariant: the root and every *open* pattern have a child for each older item that shares a
//! basket with them, and every count is exact. After a report, every frequent pattern is open.

use serde::{Deserialize, Serialize};

use super::TooMany;

/// Items are numbered as they first appear. Baskets and patterns list them in falling order.
pub(super) type Item = u64;

/// The FP-tree of the baskets that came, which count 1, and that went, which count -1.
pub(super) struct Slide(Vec<SlideNode>);

/// In preorder.
struct SlideNode {
    item: Item,
    depth: usize,
    count: i64,
}

impl Slide {
    pub(super) fn new(mut baskets: Vec<(&[Item], i64)>) -> Slide {
        baskets.sort_unstable();
        let (mut nodes, mut path) = (Vec::<SlideNode>::new(), Vec::<usize>::new());
        for (basket, count) in baskets {
            let shared = path
                .iter()
                .zip(basket)
                .take_while(|(at, item)| nodes[**at].item == **item);
            path.truncate(shared.count());
            for (depth, &item) in basket.iter().enumerate().skip(path.len()) {
                path.push(nodes.len());
                nodes.push(SlideNode {
                    item,
                    depth,
                    count: 0,
                });
            }
            path.iter().for_each(|&at| nodes[at].count += count);
        }
        Slide(nodes)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Child {
    item: Item,
    count: i64,
    /// Where its own children are; 0 if it is not open.
    family: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Patterns {
    /// The children of each open pattern, by rising item. The root's come first.
    families: Vec<Vec<Child>>,
    vacant: Vec<u32>,
    len: usize,
}

impl Default for Patterns {
    fn default() -> Patterns {
        Patterns {
            families: vec![Vec::new()],
            vacant: Vec::new(),
            len: 0,
        }
    }
}

/// For each basket that holds these items, the items that follow them there.
type Holding<'a> = dyn Fn(&[Item]) -> Vec<&'a [Item]> + 'a;

struct Search<'a, 'b> {
    least: i64,
    room: usize,
    most: usize,
    holding: &'b Holding<'a>,
    path: Vec<Item>,
    found: Vec<(Vec<Item>, i64)>,
}

impl Patterns {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Walks the slide once, carrying the open patterns that lie within the path so far.
    pub(super) fn verify(&mut self, slide: &Slide) {
        let (mut within, mut ends) = (vec![0_u32], vec![1]);
        for &SlideNode { item, depth, count } in &slide.0 {
            ends.truncate(depth + 1);
            within.truncate(ends[depth]);
            for nth in 0..ends[depth] {
                let family = &mut self.families[within[nth] as usize];
                match family.binary_search_by_key(&item, |child| child.item) {
                    Ok(at) => {
                        family[at].count += count;
                        within.extend(Some(family[at].family).filter(|it| *it != 0));
                    }
                    Err(at) => {
                        family.insert(
                            at,
                            Child {
                                item,
                                count,
                                family: 0,
                            },
                        );
                        self.len += 1;
                    }
                }
            }
            ends.push(within.len());
        }
    }

    /// The patterns that are in at least `least` baskets, with their counts. It fails if there are
    /// over `most`, or the tree outgrows `room`, and is then of no more use.
    pub(super) fn frequent<'a>(
        &mut self,
        least: i64,
        room: usize,
        most: usize,
        holding: &Holding<'a>,
    ) -> Result<Vec<(Vec<Item>, i64)>, TooMany> {
        let mut search = Search {
            least,
            room,
            most,
            holding,
            path: Vec::new(),
            found: Vec::new(),
        };
        self.walk(0, None, &mut search)?;
        Ok(search.found)
    }

    /// `fresh` has the baskets of a pattern that has just been opened, as pairs of a following
    /// item and the items after that, in order.
    fn walk<'a>(
        &mut self,
        at: u32,
        fresh: Option<&[(Item, &'a [Item])]>,
        search: &mut Search<'a, '_>,
    ) -> Result<(), TooMany> {
        let mut family = std::mem::take(&mut self.families[at as usize]);
        let mut start = 0;
        // Newest first: long patterns come early, and an explosion is seen at once.
        for child in family.iter_mut().rev() {
            start += child.count as usize;
            if child.count < search.least {
                // Some slack, so that a pattern at the threshold is not opened again and again.
                if child.family != 0 && child.count * 4 < search.least * 3 {
                    self.close(std::mem::take(&mut child.family));
                }
                continue;
            }
            search.path.push(child.item);
            search.found.push((search.path.clone(), child.count));
            // Every subset of a frequent pattern is frequent too.
            let subsets = (1_usize << search.path.len()) - 1;
            if search.found.len().max(subsets) > search.most || self.len > search.room {
                return Err(TooMany);
            }
            if child.family == 0 {
                let baskets = match fresh {
                    Some(pairs) => {
                        let own = &pairs[pairs.len() - start..][..child.count as usize];
                        own.iter().map(|pair| pair.1).collect()
                    }
                    None => (search.holding)(&search.path),
                };
                let pairs = following(&baskets);
                child.family = self.open(&pairs);
                self.walk(child.family, Some(&pairs), search)?;
            } else {
                self.walk(child.family, None, search)?;
            }
            search.path.pop();
        }
        self.len -= family.len();
        family.retain(|child| child.count > 0);
        self.len += family.len();
        self.families[at as usize] = family;
        Ok(())
    }

    fn open(&mut self, pairs: &[(Item, &[Item])]) -> u32 {
        let children = pairs.chunk_by(|a, b| a.0 == b.0);
        let children = children.map(|run| Child {
            item: run[0].0,
            count: run.len() as i64,
            family: 0,
        });
        let at = self.vacant.pop().unwrap_or_else(|| {
            self.families.push(Vec::new());
            self.families.len() as u32 - 1
        });
        self.families[at as usize] = children.collect();
        self.len += self.families[at as usize].len();
        at
    }

    fn close(&mut self, at: u32) {
        let family = std::mem::take(&mut self.families[at as usize]);
        self.len -= family.len();
        self.vacant.push(at);
        for child in family.iter().filter(|child| child.family != 0) {
            self.close(child.family);
        }
    }
}

fn following<'a>(baskets: &[&'a [Item]]) -> Vec<(Item, &'a [Item])> {
    let pairs =
        |&basket: &&'a [Item]| (0..basket.len()).map(move |at| (basket[at], &basket[at + 1..]));
    let mut pairs: Vec<_> = baskets.iter().flat_map(pairs).collect();
    pairs.sort_unstable_by_key(|pair| pair.0);
    pairs
}
