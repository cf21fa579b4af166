//! Terms as vectors of unit length, in which a rare term weighs more: tf-idf.
//!
//! Invariant: axes are numbered in the order of the input, so no hash order reaches a sum.

use foldhash::HashMap;

use super::item::Terms;

/// The mean of many items has a long tail, which costs time and says nothing.
const AXES_OF_THE_MEAN: usize = 256;

/// Values by axis. No axis comes twice.
#[derive(Clone, Debug, Default)]
pub(super) struct Vector(pub(super) Vec<(usize, f32)>);

impl Vector {
    pub(super) fn dot(&self, weights: &[f32]) -> f32 {
        let products = self.0.iter().map(|&(axis, value)| value * weights[axis]);
        products.fold(0.0, |sum, it| sum + it)
    }

    pub(super) fn squared_length(&self) -> f32 {
        self.0.iter().map(|it| it.1 * it.1).sum()
    }

    pub(super) fn minus(&self, other: &Self) -> Self {
        let negated = other.0.iter().map(|&(axis, value)| (axis, -value));
        let mut all = Vec::from_iter(self.0.iter().copied().chain(negated));
        all.sort_by_key(|it| it.0);
        let same_axis = all.chunk_by(|a, b| a.0 == b.0);
        Self(Vec::from_iter(
            same_axis.map(|it| (it[0].0, it.iter().map(|it| it.1).sum())),
        ))
    }
}

pub(super) struct Space<'a> {
    /// By axis.
    terms: Vec<&'a str>,
}

impl<'a> Space<'a> {
    /// Also gives each item's vector.
    pub(super) fn of(items: impl Iterator<Item = &'a Terms>) -> (Self, Vec<Vector>) {
        let (mut axes, mut terms, mut holders) = (HashMap::default(), Vec::new(), Vec::new());
        let mut counted = |(term, count): (&'a String, &u8)| {
            let axis = *axes.entry(term.as_str()).or_insert(terms.len());
            if axis == terms.len() {
                terms.push(term.as_str());
                holders.push(0.0);
            }
            holders[axis] += 1.0;
            (axis, 1.0 + f32::from(*count).max(1.0).ln())
        };
        let mut vectors =
            Vec::from_iter(items.map(|it| Vector(it.iter().map(&mut counted).collect())));
        let rarities = Vec::from_iter(holders.iter().map(|it| (vectors.len() as f32 / it).ln_1p()));
        for vector in &mut vectors {
            vector.0.iter_mut().for_each(|it| it.1 *= rarities[it.0]);
            let length = vector.squared_length().sqrt();
            vector.0.iter_mut().for_each(|it| it.1 /= length);
        }
        (Self { terms }, vectors)
    }

    pub(super) fn terms(&self) -> &[&'a str] {
        &self.terms
    }

    pub(super) fn mean(&self, vectors: &[Vector]) -> Vector {
        let mut sums = vec![0.0; self.terms.len()];
        for &(axis, value) in vectors.iter().flat_map(|it| &it.0) {
            sums[axis] += value / vectors.len() as f32;
        }
        let mut largest = Vec::from_iter(sums.into_iter().enumerate().filter(|it| it.1 > 0.0));
        largest.sort_by(|a, b| b.1.total_cmp(&a.1));
        largest.truncate(AXES_OF_THE_MEAN);
        Vector(largest)
    }
}
