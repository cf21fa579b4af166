//! Up to a few thousand rows of one cluster, packed for scanning.
//!
//! Each entry carries its row's two rarest sets of terms as guards, so that most rows fail without
//! being fetched. Where rows have much in common, a sieve spares even that.

use super::predicates::{Kind, Literal, Predicates, Reading};
use super::sieve::{Bits, MOST_ROWS, Sieve};

/// Fewer rows than this are just scanned.
pub(super) const FEWEST_TO_REVIEW: usize = 16;

#[derive(Clone, Copy)]
struct Entry {
    guards: [Literal; 2],
    row: u32,
    leaf: u32,
}

const REMOVED: u32 = u32::MAX;

/// What an event leaves of the rows that it visits.
#[derive(Default)]
pub(super) struct Survivors {
    /// They match.
    pub leaves: Vec<u32>,
    /// They have yet to be tested.
    pub rows: Vec<u32>,
}

pub(super) struct Block {
    entries: Vec<Entry>,
    sieve: Option<Box<Sieve>>,
    /// Tells it from the other blocks of its cluster.
    pub serial: u32,
    capacity: u16,
    removed: u16,
}

impl Block {
    /// An empty block, shaped for rows like these and as many more.
    pub(super) fn for_rows(serial: u32, rows: &[&[Literal]], predicates: &Predicates) -> Block {
        // With little room left it would be reviewed again and again, so it gets none.
        let is_nearly_full = rows.len() > MOST_ROWS / 4 * 3;
        let capacity = if is_nearly_full {
            rows.len()
        } else {
            (2 * rows.len()).clamp(FEWEST_TO_REVIEW, MOST_ROWS)
        };
        let sieve =
            (rows.len() >= FEWEST_TO_REVIEW).then(|| Sieve::for_rows(rows, capacity, predicates));
        let entries = Vec::with_capacity(rows.len().max(1));
        Block {
            entries,
            sieve: sieve.flatten().map(Box::new),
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
        let guards = [0, 1].map(|at| {
            literals
                .get(at)
                .copied()
                .filter(|it| it.kind() == Kind::Terms)
                .unwrap_or(Literal::TRUE)
        });
        if let Some(sieve) = &mut self.sieve {
            sieve.insert(self.entries.len(), literals, &guards, predicates);
        }
        self.entries.push(Entry { guards, row, leaf });
    }

    /// Says whether most of the block is now dead weight.
    pub(super) fn remove(&mut self, row: u32) -> bool {
        let entry = self
            .entries
            .iter_mut()
            .find(|entry| entry.row == row)
            .expect("the row knows its block");
        *entry = Entry {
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
    pub(super) fn scan(&self, reading: &Reading, survivors: &mut Survivors) {
        let passes =
            |entry: &Entry| reading.shows(entry.guards[0]) & reading.shows(entry.guards[1]);
        let Some(sieve) = &self.sieve else {
            // Without a branch: which rows pass cannot be predicted.
            let mut count = survivors.rows.len();
            survivors.rows.resize(count + self.entries.len(), 0);
            for entry in &self.entries {
                survivors.rows[count] = entry.row;
                count += usize::from(passes(entry));
            }
            return survivors.rows.truncate(count);
        };
        let words = self.entries.len().div_ceil(64);
        let (mut possible, mut certain): (Bits, Bits) = ([u64::MAX; _], [0; _]);
        sieve.sift(reading, &mut possible[..words], &mut certain[..words]);
        for ((entries, possible), certain) in self.entries.chunks(64).zip(possible).zip(certain) {
            let possible = possible & u64::MAX >> (64 - entries.len());
            let passing = |bits| {
                ones(bits)
                    .map(|at| &entries[at])
                    .filter(|entry| passes(entry))
            };
            survivors
                .leaves
                .extend(passing(possible & certain).map(|entry| entry.leaf));
            survivors
                .rows
                .extend(passing(possible & !certain).map(|entry| entry.row));
        }
    }
}

#[inline]
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        at
    })
}
