//! Up to a few thousand rows of one cluster, packed for scanning.
//!
//! Each entry carries its row's two rarest sets of terms as guards, so that most rows fail without
//! being fetched. Where rows have much in common, a sieve spares even that.

use super::literal::{Coarse, Kind, Literal};
use super::predicates::Predicates;
use super::reading::Reading;
use super::sieve::{MOST_ROWS, Sieve};
use crate::prefetch::prefetch;

/// Fewer rows than this are just scanned.
pub(super) const FEWEST_TO_REVIEW: usize = 16;

#[derive(Clone, Copy)]
struct Entry {
    guards: [Literal; 2],
    row: u32,
    leaf: u32,
}

/// The second line of defence, where rows have ranges and no sieve tests them.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Further {
    guards: [Literal; 3],
    range: Coarse,
    /// Its leaf if the guards are all that there is to test, or else its row.
    next: u32,
    is_leaf: bool,
}

enum Aid {
    None,
    Guards(Box<Guards>),
    Sieve(Box<Sieve>),
}

/// Both beside the entries, so that the first pass reads eight bytes of each row.
#[derive(Default)]
struct Guards {
    first: Vec<[Literal; 2]>,
    further: Vec<Further>,
}

const REMOVED: u32 = u32::MAX;

/// What an event leaves of the rows that it visits.
#[derive(Default)]
pub(super) struct Survivors {
    /// They match.
    pub leaves: Kept,
    /// They have yet to be tested.
    pub rows: Kept,
    // Kept between blocks for their memory.
    possible: Vec<u64>,
    certain: Vec<u64>,
    places: Kept,
}

pub(super) struct Block {
    entries: Vec<Entry>,
    aid: Aid,
    /// Tells it from the other blocks of its cluster.
    pub serial: u16,
    capacity: u16,
    removed: u16,
}

impl Block {
    /// An empty block, shaped for rows like these and as many more.
    pub(super) fn for_rows(serial: u16, rows: &[&[Literal]], predicates: &Predicates) -> Block {
        // With little room left it would be reviewed again and again, so it gets none.
        let is_nearly_full = rows.len() > MOST_ROWS / 4 * 3;
        let capacity = if is_nearly_full {
            rows.len()
        } else {
            (2 * rows.len()).clamp(FEWEST_TO_REVIEW, MOST_ROWS)
        };
        let sieve =
            (rows.len() >= FEWEST_TO_REVIEW).then(|| Sieve::for_rows(rows, capacity, predicates));
        let aid = match sieve.flatten() {
            Some(sieve) => Aid::Sieve(Box::new(sieve)),
            None if rows
                .iter()
                .copied()
                .flatten()
                .any(|it| it.kind() == Kind::Range) =>
            {
                Aid::Guards(Box::default())
            }
            None => Aid::None,
        };
        let entries = Vec::with_capacity(rows.len().max(1));
        Block {
            entries,
            aid,
            serial,
            capacity: capacity as u16,
            removed: 0,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.entries.len() == usize::from(self.capacity)
    }

    /// `literals` are those still to be tested, rarest first.
    pub(super) fn push(
        &mut self,
        row: u32,
        leaf: u32,
        literals: &[Literal],
        predicates: &Predicates,
    ) {
        let mut sets = literals
            .iter()
            .copied()
            .filter(|it| it.kind() == Kind::Terms);
        let guards = [0, 1].map(|_| sets.next().unwrap_or(Literal::TRUE));
        match &mut self.aid {
            Aid::None => {}
            Aid::Sieve(sieve) => sieve.insert(self.entries.len(), literals, &guards, predicates),
            Aid::Guards(packed) => {
                let mut all = literals.iter().filter_map(|it| predicates.as_guard(*it));
                let mut guard = || all.next().unwrap_or(Literal::TRUE);
                packed.first.push([guard(), guard()]);
                let mut others = literals
                    .iter()
                    .filter(|it| predicates.as_guard(**it).is_none());
                let is_leaf = literals.len() <= 5 && others.clone().next().is_none();
                let range = others
                    .find_map(|it| predicates.coarse(*it))
                    .unwrap_or(Coarse::ANY);
                packed.further.push(Further {
                    guards: [guard(), guard(), guard()],
                    range,
                    next: if is_leaf { leaf } else { row },
                    is_leaf,
                });
            }
        }
        self.entries.push(Entry { guards, row, leaf });
    }

    /// Says whether most of the block is now dead weight.
    pub(super) fn remove(&mut self, row: u32) -> bool {
        let at = self
            .entries
            .iter()
            .position(|entry| entry.row == row)
            .expect("the row knows its block");
        if let Aid::Guards(packed) = &mut self.aid {
            packed.first[at] = [Literal::FALSE; 2];
        }
        self.entries[at] = Entry {
            guards: [Literal::FALSE; 2],
            row: REMOVED,
            leaf: REMOVED,
        };
        self.removed += 1;
        2 * usize::from(self.removed) > self.entries.len()
    }

    pub(super) fn rows(&self) -> Vec<u32> {
        self.entries
            .iter()
            .map(|entry| entry.row)
            .filter(|row| *row != REMOVED)
            .collect()
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        match &self.aid {
            Aid::Sieve(sieve) => prefetch(&**sieve),
            Aid::Guards(packed) => prefetch(&packed.first[..packed.first.len().min(256)]),
            Aid::None => prefetch(&self.entries[..self.entries.len().min(128)]),
        }
    }

    /// Which rows pass cannot be predicted, so no loop over entries has a branch.
    #[inline]
    pub(super) fn scan(&self, reading: &Reading, survivors: &mut Survivors) {
        let shows = |[a, b]: &[Literal; 2]| reading.shows(*a) & reading.shows(*b);
        let passes = |entry: &Entry| shows(&entry.guards);
        let Survivors {
            leaves,
            rows,
            possible,
            certain,
            places,
        } = survivors;
        let entry = |at: &u32| &self.entries[*at as usize];
        match &self.aid {
            Aid::None => rows.keep(self.entries.iter().map(|entry| (entry.row, passes(entry)))),
            Aid::Guards(packed) => {
                places.keep((0..packed.first.len() as u32).zip(packed.first.iter().map(shows)));
                let further = places.take().iter().map(|at| &packed.further[*at as usize]);
                further.clone().for_each(prefetch);
                let tested = further.map(|it| {
                    let [a, b, c] = it.guards;
                    (
                        it,
                        shows(&[a, b]) & reading.shows(c) & reading.may_lie_in(it.range),
                    )
                });
                leaves.keep(
                    tested
                        .clone()
                        .map(|(it, passes)| (it.next, passes & it.is_leaf)),
                );
                rows.keep(tested.map(|(it, passes)| (it.next, passes & !it.is_leaf)));
            }
            Aid::Sieve(sieve) => {
                let words = self.entries.len().div_ceil(64);
                possible.clear();
                possible.resize(words, u64::MAX);
                possible[words - 1] >>= 64 * words - self.entries.len();
                sieve.sift(reading, possible, certain);
                places.keep_ones(possible);
                let places = places.take();
                let found = || {
                    places
                        .iter()
                        .map(|at| (entry(at), certain[*at as usize / 64] >> (at % 64) & 1 == 1))
                };
                leaves.keep(
                    found().map(|(entry, is_certain)| (entry.leaf, passes(entry) & is_certain)),
                );
                rows.keep(
                    found().map(|(entry, is_certain)| (entry.row, passes(entry) & !is_certain)),
                );
            }
        }
    }
}

/// A list that takes or skips each number without a branch.
#[derive(Default)]
pub(super) struct Kept {
    room: Vec<u32>,
    len: usize,
}

impl Kept {
    #[inline]
    pub(super) fn keep(&mut self, offered: impl ExactSizeIterator<Item = (u32, bool)>) {
        if self.room.len() < self.len + offered.len() {
            self.room.resize(self.len + offered.len(), 0);
        }
        let (room, mut len) = (&mut self.room[..], self.len);
        for (number, is_kept) in offered {
            room[len] = number;
            len += usize::from(is_kept);
        }
        self.len = len;
    }

    /// Takes the places of the bits that are set.
    #[inline]
    fn keep_ones(&mut self, words: &[u64]) {
        const AT_ONCE: usize = 4;
        self.room.resize(
            self.room.len().max(self.len + 64 * words.len() + AT_ONCE),
            0,
        );
        for (first, mut bits) in (0..).step_by(64).zip(words.iter().copied()) {
            // A few at a time, whether or not they are there; most words then need no second turn.
            loop {
                for _ in 0..AT_ONCE {
                    self.room[self.len] = first + bits.trailing_zeros();
                    self.len += usize::from(bits != 0);
                    bits &= bits.wrapping_sub(1);
                }
                if bits == 0 {
                    break;
                }
            }
        }
    }

    /// Empties the list, and gives what it held.
    #[inline]
    pub(super) fn take(&mut self) -> &[u32] {
        &self.room[..std::mem::take(&mut self.len)]
    }
}
