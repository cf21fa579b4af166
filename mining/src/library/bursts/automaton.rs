//! Kleinberg's automaton: what a gap costs in each level, and the cheapest path through them.

use std::ops::Range;

/// The highest level.
pub(super) const LEVELS: usize = 63;

/// A gap costs `fixed + slope · gap`, which is minus the logarithm of its likelihood.
#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    fixed: f64,
    slope: f64,
}

impl Level {
    /// Gaps are times, and events come at this rate.
    pub(super) fn timed(rate: f64) -> Option<Level> {
        Some(Level {
            fixed: -rate.ln(),
            slope: rate,
        })
    }

    /// Gaps count the events that lack a key, which this share of them has.
    pub(super) fn counted(share: f64) -> Option<Level> {
        (share < 1.0).then(|| Level {
            fixed: -share.ln(),
            slope: -(-share).ln_1p(),
        })
    }

    pub(super) fn cost(self, gap: f64) -> f64 {
        self.fixed + self.slope * gap
    }
}

/// The level of each gap on the cheapest path from level 0, if climbing one costs `climb`.
pub(super) fn cheapest_path(levels: &[Level], gaps: &[f64], climb: f64) -> Vec<u8> {
    let count = levels.len();
    let mut costs = vec![f64::INFINITY; count];
    costs[0] = 0.0;
    let mut came_from = vec![0_u8; count * gaps.len()];
    for (&gap, from) in gaps.iter().zip(came_from.chunks_mut(count)) {
        // Two sweeps stand in for trying every pair of levels: falling is free, and climbing linear.
        from[count - 1] = count as u8 - 1;
        for level in (0..count - 1).rev() {
            from[level] = level as u8;
            if costs[level + 1] < costs[level] {
                (costs[level], from[level]) = (costs[level + 1], from[level + 1]);
            }
        }
        for level in 1..count {
            if costs[level - 1] + climb < costs[level] {
                (costs[level], from[level]) = (costs[level - 1] + climb, from[level - 1]);
            }
        }
        for (cost, level) in costs.iter_mut().zip(levels) {
            *cost += level.cost(gap);
        }
    }
    let mut level = (0..count)
        .min_by(|&a, &b| costs[a].total_cmp(&costs[b]))
        .unwrap_or(0) as u8;
    let mut path = vec![0; gaps.len()];
    for (step, from) in path.iter_mut().zip(came_from.chunks(count)).rev() {
        *step = level;
        level = from[usize::from(level)];
    }
    path
}

/// Every longest run of gaps at or above a level from 1 up, by start and then by level.
pub(super) fn runs(path: &[u8]) -> Vec<(usize, Range<usize>)> {
    let (mut runs, mut open) = (Vec::<(usize, Range<usize>)>::new(), Vec::<usize>::new());
    for (at, &level) in path.iter().chain(&[0]).enumerate() {
        for ended in open.drain(open.len().min(level.into())..) {
            runs[ended].1.end = at;
        }
        while open.len() < level.into() {
            open.push(runs.len());
            runs.push((open.len(), at..at));
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn no_path_is_cheaper(
            gaps in prop::collection::vec((-6.0..1.5).prop_map(f64::exp), 1..7),
            climb in 0.0..2.0,
        ) {
            let levels = [1.0, 3.0, 9.0, 27.0].map(|rate| Level::timed(rate).unwrap());
            let cost = |path: &[u8]| {
                let rises = [0].iter().chain(path).zip(path).map(|(from, to)| to.saturating_sub(*from));
                let fit = path.iter().zip(&gaps).map(|(&level, &gap)| levels[usize::from(level)].cost(gap));
                f64::from(rises.sum::<u8>()) * climb + fit.sum::<f64>()
            };
            let path = |code: u32| (0..gaps.len()).map(|at| (code >> (2 * at) & 3) as u8).collect::<Vec<_>>();
            let least = (0..1 << (2 * gaps.len())).map(|code| cost(&path(code))).fold(f64::MAX, f64::min);
            prop_assert!((cost(&cheapest_path(&levels, &gaps, climb)) - least).abs() < 1e-9);
        }
    }

    #[test]
    fn runs_nest() {
        let expected = [(1, 1..5), (2, 1..2), (2, 3..5), (3, 4..5), (1, 6..7)];
        assert_eq!(runs(&[0, 2, 1, 2, 3, 0, 1]), expected);
    }
}
