//! Chooses which rows of a full block are better off in clusters of their own.
//!
//! It goes only by what is registered. Costs are counted in scans of one packed row.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::literal::{Literal, Range};
use super::predicates::Predicates;
use super::reading::Reading;

/// What a visit to a cluster costs before its first row: a few cache misses.
const VISIT: f32 = 64.0;
/// What a row costs if it has a range on an axis that most rows have, which a sieve then tests.
const SIFTED_ROW: f32 = 1.0 / 16.0;

pub(super) fn best_access(
    sets: impl Iterator<Item = Literal>,
    predicates: &Predicates,
) -> Option<Literal> {
    sets.min_by_key(|set| {
        (
            predicates.access_cost(*set).to_bits(),
            predicates.operand(*set),
        )
    })
}

/// A set of `row` that deserves a new cluster right under a source, more than the `existing` one.
///
/// A review sees a block's rows alone, and so misses a set whose rows are many but far apart.
pub(super) fn deserving(
    row: &[Literal],
    existing: Option<Literal>,
    predicates: &Predicates,
) -> Option<Literal> {
    let otherwise = existing.map_or(1.0, |set| predicates.share(set));
    let paying = row.iter().filter_map(|literal| {
        let set = predicates.as_access(*literal)?;
        // Some of its rows will have a better set.
        let (rows, share) = (
            predicates.uses(*literal) as f32 / 2.0,
            predicates.share(set),
        );
        (rows * (otherwise - share) > share * VISIT).then_some(set)
    });
    best_access(existing.into_iter().chain(paying), predicates)
}

/// The sets of terms whose clusters would save events more scanning than they cost in visits.
pub(super) fn access_predicates(rows: &[&[Literal]], predicates: &Predicates) -> Vec<Literal> {
    let axes = |row: &'_ [Literal]| {
        row.iter()
            .filter_map(|it| Some(predicates.range(*it)?.axis))
            .collect::<SmallVec<[_; 4]>>()
    };
    let mut common = HashMap::<u32, usize>::default();
    rows.iter()
        .flat_map(|row| axes(row))
        .for_each(|axis| *common.entry(axis).or_default() += 1);
    common.retain(|_, count| 2 * *count >= rows.len());
    let weight = |row: &[Literal]| {
        if axes(row).iter().any(|axis| common.contains_key(axis)) {
            SIFTED_ROW
        } else {
            1.0
        }
    };
    let candidates = |row: &'_ [Literal]| {
        row.iter()
            .filter_map(|it| predicates.as_access(*it))
            .collect::<SmallVec<[_; 8]>>()
    };
    let pays = |set: Literal, scanned: f32| {
        let share = predicates.share(set);
        scanned * (1.0 - share) > share * VISIT
    };
    let mut offered = HashMap::<Literal, f32>::default();
    for row in rows {
        candidates(row)
            .into_iter()
            .for_each(|set| *offered.entry(set).or_default() += weight(row));
    }
    offered.retain(|set, scanned| pays(*set, *scanned));
    // Each row goes to one cluster, so count again with each at its best.
    let mut chosen = HashMap::<Literal, f32>::default();
    for row in rows.iter().filter(|_| !offered.is_empty()) {
        if let Some(set) = best_access(
            candidates(row)
                .into_iter()
                .filter(|set| offered.contains_key(set)),
            predicates,
        ) {
            *chosen.entry(set).or_default() += weight(row);
        }
    }
    chosen
        .into_iter()
        .filter(|(set, scanned)| pays(*set, *scanned))
        .map(|(set, _)| set)
        .collect()
}

/// Cuts an axis into equal cells, for ranges too narrow for a sieve's buckets to tell apart. A
/// range no wider than a cell is filed where it begins, so a key has two cells to visit.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    axis: u32,
    shift: u32,
}

impl Grid {
    /// A grid that spreads most of these rows over some dozens of cells, if there is one.
    pub(super) fn for_rows(rows: &[&[Literal]], predicates: &Predicates) -> Option<Grid> {
        let mut by_axis = HashMap::<u32, Vec<Range>>::default();
        for range in rows
            .iter()
            .copied()
            .flatten()
            .filter_map(|it| predicates.range(*it))
        {
            by_axis.entry(range.axis).or_default().push(range);
        }
        let grids = by_axis.into_iter().filter_map(|(axis, mut ranges)| {
            ranges.sort_unstable_by_key(|range| range.low);
            let stretches = ranges.chunks_exact(rows.len() / 32);
            let mut spans: Vec<_> = stretches
                .map(|it| it[it.len() - 1].low - it[0].low)
                .collect();
            spans.sort_unstable();
            let grid = Grid {
                axis,
                shift: spans.get(spans.len() / 2)?.checked_ilog2()?,
            };
            Some((
                ranges.iter().filter(|range| grid.fits(range)).count(),
                axis,
                grid,
            ))
        });
        let (fitting, _, grid) = grids.max_by_key(|(fitting, axis, _)| (*fitting, *axis))?;
        (2 * fitting > rows.len()).then_some(grid)
    }

    fn fits(self, range: &Range) -> bool {
        range.axis == self.axis && (range.high - range.low) >> self.shift == 0
    }

    pub(super) fn cell_of(self, row: &[Literal], predicates: &Predicates) -> Option<u64> {
        let mut ranges = row.iter().filter_map(|it| predicates.range(*it));
        ranges
            .find(|range| self.fits(range))
            .map(|range| range.low >> self.shift)
    }

    pub(super) fn cells_around(self, reading: &Reading) -> SmallVec<[u64; 2]> {
        let own = reading.keys(self.axis).iter().map(|key| key >> self.shift);
        let mut cells: SmallVec<_> = own.flat_map(|cell| [cell.wrapping_sub(1), cell]).collect();
        cells.sort_unstable();
        cells.dedup();
        cells
    }
}
