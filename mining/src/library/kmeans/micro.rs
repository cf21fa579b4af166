//! Micro-clusters, and how they are kept few.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Micro {
    pub(super) centre: Vec<f64>,
    pub(super) weight: f64,
    /// The weighted squares of its points' distances from the centre.
    pub(super) squares: f64,
    /// The number of its newest event.
    pub(super) touched: u64,
}

#[inline]
pub(super) fn square_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

impl Micro {
    pub(super) fn new(centre: Vec<f64>, touched: u64) -> Micro {
        Micro {
            centre,
            weight: 1.0,
            squares: 0.0,
            touched,
        }
    }

    pub(super) fn fade(&mut self, factor: f64) {
        self.weight *= factor;
        self.squares *= factor;
    }

    /// The squared error that merging would add: Ward's distance.
    fn cost(&self, other: &Micro) -> f64 {
        square_distance(&self.centre, &other.centre) * self.weight * other.weight
            / (self.weight + other.weight)
    }

    pub(super) fn absorb(&mut self, other: &Micro) {
        self.squares += other.squares + self.cost(other);
        self.weight += other.weight;
        let share = other.weight / self.weight;
        for (own, theirs) in self.centre.iter_mut().zip(&other.centre) {
            *own += (theirs - *own) * share;
        }
        self.touched = self.touched.max(other.touched);
    }
}

/// Merges the closest until at most `most` are left.
pub(super) fn reduce(micros: &mut Vec<Micro>, most: usize) {
    while micros.len() > most {
        let mut closest: Vec<_> = (0..micros.len())
            .map(|at| (f64::INFINITY, at, at))
            .collect();
        for (a, first) in micros.iter().enumerate() {
            for (b, second) in micros[..a].iter().enumerate() {
                let cost = first.cost(second);
                for (own, other) in [(a, b), (b, a)] {
                    if cost < closest[own].0 {
                        closest[own] = (cost, own, other);
                    }
                }
            }
        }
        closest.sort_by(|a, b| a.0.total_cmp(&b.0));
        // One round takes only the cheaper half, so that no outlier is dragged in to make up the number.
        let (mut surplus, mut heirs) = (micros.len() - most, Vec::from_iter(0..micros.len()));
        for &(_, own, mut other) in &closest[..closest.len() / 2] {
            while heirs[other] != other {
                other = heirs[other];
            }
            if surplus > 0
                && let Ok([from, into]) = micros.get_disjoint_mut([own, other])
            {
                into.absorb(from);
                (heirs[own], surplus) = (other, surplus - 1);
            }
        }
        let mut is_left = heirs.iter().enumerate().map(|(at, heir)| at == *heir);
        micros.retain(|_| is_left.next() == Some(true));
    }
}
