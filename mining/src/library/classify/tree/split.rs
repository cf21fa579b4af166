//! Finds a leaf's best split by information gain, and takes it once the Hoeffding bound allows.

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use super::leaf::{CATEGORIES, Leaf, Normal};
use crate::Random;
use crate::library::features::Example;
use crate::state::Datum;

const THRESHOLDS: usize = 10;
/// Splits whose gains are surely this close are as good as each other.
const TIE: f64 = 0.05;
/// Two branches must each get this share of the weight.
const LEAST_SHARE: f64 = 0.01;
/// A field with up to this many categories may get a branch for each.
const BRANCHES: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Test {
    AtMost {
        field: u32,
        threshold: f64,
        if_missing: u8,
    },
    /// A branch for each category, and one more for any other.
    OneOf {
        field: u32,
        categories: Vec<(u64, Datum)>,
    },
}

impl Test {
    #[inline]
    pub(super) fn branch(&self, example: &Example) -> usize {
        match self {
            Test::AtMost {
                field,
                threshold,
                if_missing,
            } => {
                // Where every field is a number, each is in the place of its own number.
                let likely = example
                    .numbers
                    .get(*field as usize)
                    .filter(|it| it.0 == *field);
                let found = likely.or_else(|| example.numbers.iter().find(|it| it.0 == *field));
                found.map_or((*if_missing).into(), |it| (it.1 > *threshold).into())
            }
            Test::OneOf { categories, .. } => {
                let has = |key: u64| example.categories.iter().any(|it| it.key == key);
                categories
                    .iter()
                    .position(|it| has(it.0))
                    .unwrap_or(categories.len())
            }
        }
    }

    pub(super) fn branches(&self) -> usize {
        match self {
            Test::AtMost { .. } => 2,
            Test::OneOf { categories, .. } => categories.len() + 1,
        }
    }

    pub(super) fn describe(&self) -> (u32, (&'static str, Value)) {
        match self {
            Test::AtMost {
                field, threshold, ..
            } => (*field, ("at_most", (*threshold).into())),
            Test::OneOf { field, categories } => {
                let values = categories.iter().map(|it| it.1.0.clone());
                (*field, ("one_of", values.collect()))
            }
        }
    }
}

/// How readily a tree splits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Growth {
    /// The weight that a leaf learns between attempts.
    pub(super) grace: f64,
    /// The chance of a wrong choice that it accepts.
    pub(super) doubt: f64,
    /// Draws the fields that a leaf may split on. Without it, all may.
    pub(super) sampler: Option<Random>,
}

/// A test with its gain in bits.
type Candidate = (f64, Test);

impl Growth {
    /// The test that should replace `leaf`, with the weight of each class in each branch.
    #[inline]
    pub(super) fn split(&mut self, leaf: &mut Leaf) -> Option<(Test, Vec<Vec<f64>>)> {
        if leaf.untried < self.grace {
            return None;
        }
        leaf.untried = 0.0;
        self.attempt(leaf)
    }

    fn attempt(&mut self, leaf: &mut Leaf) -> Option<(Test, Vec<Vec<f64>>)> {
        let classes = leaf.seen.iter().filter(|it| **it > 0.0).count();
        if classes < 2 {
            return None;
        }
        let fields = leaf.overall.len().max(leaf.symbols.fields.len());
        match &mut self.sampler {
            None => leaf.drawn = (0..fields as u32).collect(),
            Some(random) if leaf.drawn.is_empty() => {
                leaf.drawn = (0..fields as u32).collect();
                random.shuffle(&mut leaf.drawn);
                leaf.drawn.truncate(fields.isqrt() + 1);
            }
            Some(_) => {}
        }
        let (mut best, mut second) = (None::<Candidate>, 0.0_f64);
        for &field in &leaf.drawn {
            for found in [by_number(leaf, field), by_category(leaf, field)]
                .into_iter()
                .flatten()
            {
                let lesser = match &best {
                    Some(best) if best.0 >= found.0 => found.0,
                    _ => best.replace(found).map_or(0.0, |it| it.0),
                };
                second = second.max(lesser);
            }
        }
        let Some((gain, test)) = best.filter(|it| it.0 > 1e-9) else {
            // Other fields may do better.
            leaf.drawn.clear();
            return None;
        };
        let weight: f64 = leaf.prior.iter().sum();
        let bound = (classes as f64).log2() * (-self.doubt.ln() / (2.0 * weight)).sqrt();
        (gain - second > bound || bound < TIE).then(|| {
            let mut children = branches(leaf, &test);
            // A branch that nothing has taken yet leans, lightly, as its parent did.
            for empty in children
                .iter_mut()
                .filter(|it| it.iter().all(|&class| class == 0.0))
            {
                *empty = leaf.prior.iter().map(|class| class / weight).collect();
            }
            (test, children)
        })
    }
}

/// Entropy times weight, in nats, of classes that are given one at a time.
#[derive(Clone, Copy, Default)]
struct Disorder {
    weight: f64,
    logs: f64,
}

impl Disorder {
    fn of(weights: impl IntoIterator<Item = f64>) -> Disorder {
        weights
            .into_iter()
            .fold(Disorder::default(), Disorder::with)
    }

    fn with(self, weight: f64) -> Disorder {
        match weight > 0.0 {
            true => Disorder {
                weight: self.weight + weight,
                logs: self.logs + weight * weight.ln(),
            },
            false => self,
        }
    }

    fn total(self) -> f64 {
        if self.weight > 0.0 {
            self.weight * self.weight.ln() - self.logs
        } else {
            0.0
        }
    }

    /// The gain in bits of cutting this into `parts`; zero if nearly all goes one way.
    fn gain(self, parts: &[Disorder]) -> f64 {
        if parts
            .iter()
            .filter(|it| it.weight >= LEAST_SHARE * self.weight)
            .count()
            < 2
        {
            return 0.0;
        }
        let after: f64 = parts.iter().map(|it| it.total()).sum();
        (self.total() - after) / (self.weight * std::f64::consts::LN_2)
    }
}

fn normals(leaf: &Leaf, field: u32) -> impl Iterator<Item = Normal> {
    let of_class = move |own: &Vec<Normal>| own.get(field as usize).copied().unwrap_or_default();
    leaf.numbers.iter().map(of_class)
}

fn weight_at_most(normal: &Normal, threshold: f64) -> f64 {
    if threshold < normal.least {
        0.0
    } else if threshold >= normal.most {
        normal.weight
    } else {
        let variance = normal.squares / (normal.weight - 1.0);
        normal.weight * share_below((threshold - normal.mean) / variance.sqrt().max(1e-150))
    }
}

/// The standard normal distribution, to 0.0003: Abramowitz and Stegun, 26.2.18.
fn share_below(z: f64) -> f64 {
    let x = z.abs();
    let tail =
        0.5 / (1.0 + x * (0.196854 + x * (0.115194 + x * (0.000344 + x * 0.019527)))).powi(4);
    if z < 0.0 { tail } else { 1.0 - tail }
}

fn by_number(leaf: &Leaf, field: u32) -> Option<Candidate> {
    let all = leaf
        .overall
        .get(field as usize)
        .filter(|it| it.least < it.most)?;
    let whole = Disorder::of(normals(leaf, field).map(|it| it.weight));
    let step = (all.most - all.least) / (THRESHOLDS + 1) as f64;
    let candidates = (1..=THRESHOLDS).map(|nth| {
        let threshold = all.least + step * nth as f64;
        let mut parts = [Disorder::default(); 2];
        for normal in normals(leaf, field) {
            let below = weight_at_most(&normal, threshold);
            parts = [parts[0].with(below), parts[1].with(normal.weight - below)];
        }
        let if_missing = u8::from(parts[1].weight > parts[0].weight);
        (
            whole.gain(&parts),
            Test::AtMost {
                field,
                threshold,
                if_missing,
            },
        )
    });
    candidates.reduce(better)
}

fn better(first: Candidate, second: Candidate) -> Candidate {
    if second.0 > first.0 { second } else { first }
}

fn by_category(leaf: &Leaf, field: u32) -> Option<Candidate> {
    let counts = leaf
        .symbols
        .fields
        .get(field as usize)
        .filter(|it| !it.is_prose())?;
    let seen = &counts.categories.seen;
    if seen.len() > CATEGORIES {
        return None;
    }
    let mut keys: Vec<u64> = seen.keys().copied().collect();
    keys.sort_unstable();
    let whole = Disorder::of(leaf.seen.iter().copied());
    let each = (3..=BRANCHES).contains(&keys.len()).then_some(&keys[..]);
    let candidates = keys.chunks(1).chain(each).filter_map(|keys| {
        let named = keys
            .iter()
            .map(|key| Some((*key, leaf.names.get(key)?.clone())));
        let test = Test::OneOf {
            field,
            categories: named.collect::<Option<_>>()?,
        };
        let parts: Vec<_> = branches(leaf, &test)
            .into_iter()
            .map(Disorder::of)
            .collect();
        // The categories of a list overlap, so their counts are no partition.
        let weight: f64 = parts.iter().map(|it| it.weight).sum();
        (weight == whole.weight).then(|| (whole.gain(&parts), test))
    });
    candidates.reduce(better)
}

fn branches(leaf: &Leaf, test: &Test) -> Vec<Vec<f64>> {
    match test {
        Test::AtMost {
            field, threshold, ..
        } => {
            let (below, above) = normals(leaf, *field)
                .map(|it| (weight_at_most(&it, *threshold), it.weight))
                .map(|(below, all)| (below, all - below))
                .unzip();
            vec![below, above]
        }
        Test::OneOf { field, categories } => {
            let seen = &leaf.symbols.fields[*field as usize].categories.seen;
            let (mut parts, mut rest) = (Vec::new(), leaf.seen.clone());
            for (key, _) in categories {
                let mut part = vec![0.0; rest.len()];
                for &(class, count) in &seen[key] {
                    part[class as usize] = count as f64;
                    rest[class as usize] = (rest[class as usize] - count as f64).max(0.0);
                }
                parts.push(part);
            }
            parts.push(rest);
            parts
        }
    }
}
