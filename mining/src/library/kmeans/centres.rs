//! Weighted k-means over micro-clusters, which keeps each cluster's number as it moves.

use serde::{Deserialize, Serialize};

use super::micro::{Micro, square_distance};
use crate::Random;

/// A point this many radii from the nearest centre is an outlier.
const FAR: f64 = 3.0;
/// The radius of a cluster lighter than this is not to be trusted.
const SETTLED: f64 = 10.0;
/// The share of the weight that may be set aside as noise.
const NOISE: f64 = 0.02;
/// A new start must leave less than this share of the error, so that clusters do not flit.
const BETTER: f64 = 0.9;
const ROUNDS: usize = 10;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Cluster {
    pub(super) centre: Vec<f64>,
    pub(super) weight: f64,
    /// The mean square of its points' distances from the centre.
    pub(super) variance: f64,
}

impl Cluster {
    pub(super) fn at(point: &[f64]) -> Cluster {
        Cluster {
            centre: point.to_vec(),
            weight: 0.0,
            variance: 0.0,
        }
    }

    pub(super) fn is_far(&self, square_distance: f64) -> bool {
        self.weight >= SETTLED && square_distance > FAR * FAR * self.variance
    }
}

/// The nearest cluster and the square of the distance to it, which is infinite if there is none.
pub(super) fn nearest(clusters: &[Cluster], point: &[f64]) -> (usize, f64) {
    let squares = clusters
        .iter()
        .map(|it| square_distance(&it.centre, point))
        .enumerate();
    squares.fold(
        (0, f64::INFINITY),
        |best, it| if it.1 < best.1 { it } else { best },
    )
}

/// The better of going on from `old` and of starting anew.
pub(super) fn update(
    old: &[Cluster],
    micros: &[Micro],
    k: usize,
    random: &mut Random,
) -> Vec<Cluster> {
    let micros = without_noise(old, micros);
    let (kept, error) = lloyd(old.to_vec(), &micros);
    if old.len() < k {
        return kept;
    }
    let (fresh, fresh_error) = lloyd(seeds(&micros, k, random), &micros);
    if fresh_error < BETTER * error {
        renumber(fresh, old)
    } else {
        kept
    }
}

fn without_noise<'a>(clusters: &[Cluster], micros: &'a [Micro]) -> Vec<&'a Micro> {
    let (mut kept, mut far) = (Vec::new(), Vec::new());
    for micro in micros {
        match nearest(clusters, &micro.centre) {
            (at, square) if clusters[at].is_far(square) => far.push((square, micro)),
            _ => kept.push(micro),
        }
    }
    far.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut allowance = (NOISE * micros.iter().map(|it| it.weight).sum::<f64>()).max(2.0);
    for (_, micro) in far {
        allowance -= micro.weight;
        kept.extend((allowance < 0.0).then_some(micro));
    }
    kept
}

/// k-means++, which takes the best of a few draws for each centre.
fn seeds(micros: &[&Micro], k: usize, random: &mut Random) -> Vec<Cluster> {
    let mut errors = vec![f64::INFINITY; micros.len()];
    let mut odds: Vec<f64> = micros.iter().map(|it| it.weight).collect();
    let mut seeds = Vec::new();
    for _ in 0..k {
        let total: f64 = odds.iter().sum();
        let mut draw = || {
            let mut left = random.unit() * total;
            let passed = odds.iter().take_while(|&odds| {
                left -= odds;
                left >= 0.0
            });
            let seed = &micros[passed.count().min(micros.len() - 1)].centre;
            let error =
                |(it, old): (&&Micro, &f64)| old.min(it.weight * square_distance(&it.centre, seed));
            let errors: Vec<f64> = micros.iter().zip(&errors).map(error).collect();
            (errors.iter().sum::<f64>(), seed, errors)
        };
        let draws = [draw(), draw(), draw()].into_iter();
        let (_, seed, least) = draws
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .expect("there are three");
        seeds.push(Cluster::at(seed));
        odds.clone_from(&least);
        errors = least;
    }
    seeds
}

/// Lloyd's iteration. Returns the clusters and their squared error.
fn lloyd(mut clusters: Vec<Cluster>, micros: &[&Micro]) -> (Vec<Cluster>, f64) {
    let mut homes = Vec::new();
    for _ in 0..ROUNDS {
        let next: Vec<usize> = micros
            .iter()
            .map(|it| nearest(&clusters, &it.centre).0)
            .collect();
        if next == homes {
            break;
        }
        homes = next;
        let mut sums = vec![None::<Micro>; clusters.len()];
        for (&micro, &home) in micros.iter().zip(&homes) {
            match &mut sums[home] {
                Some(sum) => sum.absorb(micro),
                empty => *empty = Some(micro.clone()),
            }
        }
        for (cluster, sum) in clusters.iter_mut().zip(sums) {
            *cluster = match sum {
                Some(Micro {
                    centre,
                    weight,
                    squares,
                    ..
                }) => Cluster {
                    centre,
                    weight,
                    variance: squares / weight,
                },
                None => Cluster::at(&cluster.centre),
            };
        }
    }
    let error = clusters.iter().map(|it| it.weight * it.variance).sum();
    (clusters, error)
}

/// Puts each new cluster in the place of an old one, closest pairs first.
fn renumber(fresh: Vec<Cluster>, old: &[Cluster]) -> Vec<Cluster> {
    let mut pairs = Vec::new();
    for (from, new) in fresh.iter().enumerate() {
        let distances = old
            .iter()
            .map(|it| square_distance(&it.centre, &new.centre));
        pairs.extend(distances.enumerate().map(|(to, square)| (square, from, to)));
    }
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut fresh, mut placed) = (
        Vec::from_iter(fresh.into_iter().map(Some)),
        vec![None; old.len()],
    );
    for (_, from, to) in pairs {
        if placed[to].is_none() {
            placed[to] = fresh[from].take();
        }
    }
    placed.into_iter().flatten().collect()
}
