//! Up to a few thousand rows of one cluster, packed for scanning.
//!
//! A first pass rules most rows out, by two guards of each or else by a sieve. Those that are left
//! have an entry of half a cache line, which mostly holds the rest of the row and its target. So a
//! match costs one cache miss, and the rows themselves are seldom fetched.

use smallvec::SmallVec;

use super::literal::{Kind, Literal};
use super::picking::{Places, ones, verdicts};
use super::predicates::Predicates;
use super::reading::Reading;
use super::sieve::{MOST_ROWS, Sieve};
use super::span::Span;
use crate::cpu::prefetch;
use crate::target::Target;

/// Fewer rows than this are just scanned.
const FEWEST_TO_REVIEW: usize = 16;
/// A row knows its place in its block to within this many entries.
const STRETCH: usize = MOST_ROWS / 256;
/// How many entries are on their way from memory while one is tested.
const AHEAD: usize = 40;

#[derive(Clone, Copy)]
#[repr(align(32))]
struct Entry {
    /// Only if the block tests all of the row, and its leaf has no other target.
    target: Option<Target>,
    /// With [`PARTLY`] if the block does not test all of it.
    row: u32,
    guard: Literal,
    spans: [Span; 2],
}

const PARTLY: u32 = 1 << 31;

const REMOVED: Entry = Entry {
    target: None,
    row: u32::MAX,
    guard: Literal::FALSE,
    spans: [Span::ALWAYS; 2],
};

enum FirstPass {
    /// Each row's two rarest sets of terms.
    Guards(Vec<[Literal; 2]>),
    Sieve(Box<Sieve>),
}

/// What an event leaves of the rows that it visits.
#[derive(Default)]
pub(super) struct Survivors {
    /// Of rows that match.
    pub targets: Vec<Target>,
    /// They have yet to be tested.
    pub rows: Vec<u32>,
    /// Those that the first pass has left, by block and place.
    candidates: Places,
    bitmap: Vec<u64>,
}

pub(super) struct Block {
    first_pass: FirstPass,
    entries: Vec<Entry>,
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
        Block {
            first_pass: match Sieve::for_rows(rows, capacity, predicates) {
                Some(sieve) => FirstPass::Sieve(Box::new(sieve)),
                None => FirstPass::Guards(Vec::with_capacity(rows.len())),
            },
            entries: Vec::with_capacity(rows.len()),
            serial,
            capacity: capacity as u16,
            removed: 0,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.entries.len() == usize::from(self.capacity)
    }

    /// Adds a row, and says in which stretch. `literals` are those still to be tested, rarest first.
    pub(super) fn push(
        &mut self,
        row: u32,
        target: Option<Target>,
        literals: &[Literal],
        predicates: &Predicates,
    ) -> u8 {
        assert!(row < PARTLY - 1, "rows fit in memory");
        let (at, mut left) = (self.entries.len(), Untested::from_slice(literals));
        let guard = |left: &mut Untested| {
            take_first(left, |it| predicates.as_guard(it)).unwrap_or(Literal::TRUE)
        };
        match &mut self.first_pass {
            FirstPass::Sieve(sieve) => sieve.insert(at, &mut left, predicates),
            FirstPass::Guards(guards) => push_tightly(guards, [guard(&mut left), guard(&mut left)]),
        }
        let mut span = || {
            let is_range = |it: &Literal| it.kind() == Kind::Range;
            let span_of = |it| predicates.span(Some(it).filter(is_range)?);
            take_first(&mut left, span_of).unwrap_or(Span::ALWAYS)
        };
        let (spans, guard) = ([span(), span()], guard(&mut left));
        let entry = Entry {
            target: target.filter(|_| left.is_empty()),
            row: if left.is_empty() { row } else { row | PARTLY },
            guard,
            spans,
        };
        push_tightly(&mut self.entries, entry);
        (at / STRETCH) as u8
    }

    fn place_of(&self, row: u32, stretch: u8) -> usize {
        let mut places = usize::from(stretch) * STRETCH..self.entries.len();
        let place = places.find(|at| self.entries[*at].row & !PARTLY == row);
        place.expect("the row knows its block")
    }

    /// Notes that a row's leaf has this one target, or else not just one.
    pub(super) fn aim(&mut self, row: u32, stretch: u8, target: Option<Target>) {
        let at = self.place_of(row, stretch);
        let entry = &mut self.entries[at];
        entry.target = target.filter(|_| entry.row & PARTLY == 0);
    }

    /// Says whether most of the block is now dead weight.
    pub(super) fn remove(&mut self, row: u32, stretch: u8) -> bool {
        let at = self.place_of(row, stretch);
        if let FirstPass::Guards(guards) = &mut self.first_pass {
            guards[at] = [Literal::FALSE; 2];
        }
        self.entries[at] = REMOVED;
        self.removed += 1;
        2 * usize::from(self.removed) > self.entries.len()
    }

    pub(super) fn rows(&self) -> Vec<u32> {
        let rows = self.entries.iter().map(|entry| entry.row);
        let alive = rows.filter(|row| *row != REMOVED.row);
        alive.map(|row| row & !PARTLY).collect()
    }

    #[inline(always)]
    pub(super) fn prefetch(&self) {
        match &self.first_pass {
            FirstPass::Sieve(sieve) => prefetch(&**sieve),
            FirstPass::Guards(guards) => prefetch(&guards[..guards.len().min(64)]),
        }
    }
}

pub(super) type Untested = SmallVec<[Literal; 8]>;

fn take_first<T>(literals: &mut Untested, form: impl Fn(Literal) -> Option<T>) -> Option<T> {
    let mut formed = literals.iter().enumerate();
    let (at, found) = formed.find_map(|(at, literal)| Some((at, form(*literal)?)))?;
    literals.remove(at);
    Some(found)
}

/// Doubling would leave a third of the index's largest arrays unused.
fn push_tightly<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(1 + list.len() / 4);
    }
    list.push(item);
}

impl Survivors {
    /// Goes through a few dozen blocks, a step at a time for all, so that their cache misses overlap.
    #[inline(always)]
    pub(super) fn scan(&mut self, blocks: &[&Block], reading: &Reading) {
        let truth = reading.truth();
        let shows = |literal: Literal| truth[literal.0 as usize];
        let sieves = blocks.iter().filter_map(|block| match &block.first_pass {
            FirstPass::Sieve(sieve) => Some(sieve),
            FirstPass::Guards(_) => None,
        });
        sieves.clone().for_each(|sieve| sieve.prefetch_bounds());
        if blocks.len() > 2 {
            sieves.for_each(|sieve| sieve.prefetch_bitmaps(reading));
        }
        for (at, block) in blocks.iter().enumerate() {
            let mut first = (at * MOST_ROWS) as u32;
            match &block.first_pass {
                FirstPass::Guards(guards) => {
                    for chunk in guards.chunks(64) {
                        let passed = verdicts(chunk, |[a, b]| shows(*a) & shows(*b));
                        self.candidates.add(first, &[passed]);
                        first += 64;
                    }
                }
                FirstPass::Sieve(sieve) => {
                    let possible = sieve.sift(reading, block.entries.len(), &mut self.bitmap);
                    self.candidates.add(first, possible);
                }
            }
        }
        self.test_entries(blocks, reading);
    }

    #[inline(always)]
    fn test_entries(&mut self, blocks: &[&Block], reading: &Reading) {
        let (truth, spots) = (reading.truth(), reading.spots());
        let entry = |it: &u32| &blocks[*it as usize / MOST_ROWS].entries[*it as usize % MOST_ROWS];
        let candidates = self.candidates.take();
        candidates
            .iter()
            .take(AHEAD)
            .for_each(|it| prefetch(entry(it)));
        for (start, chunk) in (0..).step_by(64).zip(candidates.chunks(64)) {
            let (mut possible, mut certain) = (0_u64, 0_u64);
            for (at, candidate) in chunk.iter().enumerate() {
                candidates
                    .get(start + at + AHEAD)
                    .inspect(|it| prefetch(entry(it)));
                let entry = entry(candidate);
                let (a, b) = (entry.spans[0].judge(spots), entry.spans[1].judge(spots));
                let guard = truth[entry.guard.0 as usize];
                possible |= u64::from(guard & a.0 & b.0) << at;
                certain |= u64::from(a.1 & b.1 & entry.target.is_some()) << at;
            }
            let entries = |bits| ones(bits).map(|at| entry(&chunk[at]));
            let matches = entries(possible & certain);
            // All have a target, and with no branch to skip one the vector grows just once.
            (self.targets).extend(matches.map(|it| it.target.unwrap_or(Target::LAST)));
            (self.rows).extend(entries(possible & !certain).map(|it| it.row & !PARTLY));
        }
    }
}
