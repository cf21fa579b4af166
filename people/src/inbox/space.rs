//! Terms as vectors of unit length, in which a rare term weighs more: tf-idf.
//!
//! Invariant: axes are numbered in the order of the input, so no hash order reaches a sum.

use foldhash::HashMap;

use super::item::Terms;

/// The mean of many items has a long tail, which costs time and says nothing.
const AXES_OF_THE_MEAN: usize = 256;

/// Values by axis, ascending.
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
    axes: HashMap<&'a str, usize>,
    /// By axis: the term, and in how many items it stands.
    terms: Vec<(&'a str, u32)>,
    items: u32,
}

impl<'a> Space<'a> {
    pub(super) fn of(items: impl Iterator<Item = &'a Terms>) -> Self {
        let (mut axes, mut terms, mut count) = (HashMap::default(), Vec::new(), 0);
        for item in items {
            count += 1;
            for term in item.keys().map(String::as_str) {
                let axis = *axes.entry(term).or_insert(terms.len());
                if axis == terms.len() {
                    terms.push((term, 0));
                }
                terms[axis].1 += 1;
            }
        }
        Self {
            axes,
            terms,
            items: count,
        }
    }

    pub(super) fn terms(&self) -> impl Iterator<Item = &'a str> {
        self.terms.iter().map(|it| it.0)
    }

    pub(super) fn term(&self, axis: usize) -> &'a str {
        self.terms[axis].0
    }

    /// `terms` must be among those that the space was made of.
    pub(super) fn vector(&self, terms: &Terms) -> Vector {
        let value = |(term, count): (&String, &u8)| {
            let axis = self.axes[term.as_str()];
            let rarity = (self.items as f32 / self.terms[axis].1 as f32).ln_1p();
            (axis, (1.0 + f32::from(*count).max(1.0).ln()) * rarity)
        };
        let mut vector = Vector(terms.iter().map(value).collect());
        vector.0.sort_unstable_by_key(|it| it.0);
        let length = vector.squared_length().sqrt();
        vector.0.iter_mut().for_each(|it| it.1 /= length);
        vector
    }

    pub(super) fn mean(&self, vectors: &[Vector]) -> Vector {
        let mut sums = vec![0.0; self.terms.len()];
        for &(axis, value) in vectors.iter().flat_map(|it| &it.0) {
            sums[axis] += value / vectors.len() as f32;
        }
        let mut largest = Vec::from_iter(sums.into_iter().enumerate().filter(|it| it.1 > 0.0));
        largest.sort_by(|a, b| b.1.total_cmp(&a.1));
        largest.truncate(AXES_OF_THE_MEAN);
        largest.sort_unstable_by_key(|it| it.0);
        Vector(largest)
    }
}
