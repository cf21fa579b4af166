//! Recovers the supports of one shop's real baskets, which are repeated until there are enough.
//!
//! Each repeat is randomised anew, and so stands for another customer. Sending one real basket
//! many times would give it away.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use flate2::read::GzDecoder;
use harken_privacy::baskets::{Cut, Randomiser, Scheme, Tally};
use serde::Deserialize;

use crate::assert_rate;

#[derive(Deserialize)]
struct Basket {
    items: Vec<String>,
}

struct Groceries {
    baskets: Vec<Basket>,
    /// In alphabetical order.
    catalogue: Vec<String>,
    /// The ten most frequent items, then the ten most frequent pairs, with their true supports.
    top: Vec<(Vec<String>, f64)>,
}

impl Groceries {
    fn read() -> Self {
        let shared =
            PathBuf::from(std::env::var_os("HARKEN_SHARED").expect("HARKEN_SHARED is set"));
        let file = std::fs::File::open(shared.join("data/groceries.ndjson.gz")).unwrap();
        let lines = BufReader::new(GzDecoder::new(file)).lines();
        let baskets: Vec<Basket> = lines
            .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
            .collect();
        let mut counts = [BTreeMap::<Vec<String>, u32>::new(), BTreeMap::new()];
        for Basket { items } in &baskets {
            for a in items {
                *counts[0].entry(vec![a.clone()]).or_default() += 1;
                for b in items.iter().filter(|b| a < b) {
                    *counts[1].entry(vec![a.clone(), b.clone()]).or_default() += 1;
                }
            }
        }
        let catalogue = counts[0].keys().flatten().cloned().collect();
        let top = counts.into_iter().flat_map(|counts| {
            let mut counts: Vec<_> = counts.into_iter().collect();
            counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
            counts.into_iter().take(10)
        });
        let top = top
            .map(|(items, count)| (items, f64::from(count) / baskets.len() as f64))
            .collect();
        Self {
            baskets,
            catalogue,
            top,
        }
    }

    fn tally(&self, scheme: &Scheme, repeats: usize) -> Tally {
        let (mut randomiser, mut tally) = (Randomiser::new(scheme), Tally::new(scheme));
        for _ in 0..repeats {
            self.baskets
                .iter()
                .for_each(|basket| randomiser.push(&basket.items));
            tally.add(&randomiser.take()).unwrap();
        }
        tally
    }

    /// No basket is cut, so nothing is biased.
    fn uncut(&self) -> Scheme {
        Scheme::builder(&self.catalogue)
            .max_items(32)
            .build()
            .unwrap()
    }

    /// Ranks the items from 98,350 randomised baskets, then keeps each basket's `max_items` most
    /// popular. The ranking uses nothing that the asking side does not have.
    fn popular_first(&self, max_items: usize) -> Scheme {
        let survey = Scheme::builder(&self.catalogue)
            .max_items(8)
            .itemsets_up_to(1);
        let survey = self.tally(&survey.build().unwrap(), 10);
        let support = |item: &str| survey.support(&[item], 0.95).unwrap().value;
        let mut ranked = self.catalogue.clone();
        ranked.sort_by(|a, b| support(b).total_cmp(&support(a)));
        Scheme::builder(ranked)
            .max_items(max_items)
            .cut(Cut::CatalogueOrder)
            .build()
            .unwrap()
    }

    /// The worst error among the twenty, and how many of their 95% bars hold the truth.
    fn judge(&self, tally: &Tally) -> (f64, usize) {
        self.top
            .iter()
            .fold((0.0, 0), |(worst, holding), (items, truth)| {
                let items: Vec<_> = items.iter().map(String::as_str).collect();
                let estimate = tally.support(&items, 0.95).unwrap();
                let holds = (estimate.low..=estimate.high).contains(truth);
                (
                    f64::max(worst, (estimate.value - truth).abs()),
                    holding + usize::from(holds),
                )
            })
    }
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn the_top_supports_are_recovered_to_one_point() {
    let groceries = Groceries::read();
    // Far more than is usually enough, so that bad luck is out of the question.
    let tally = groceries.tally(&groceries.popular_first(8), 800);
    let (worst, _) = groceries.judge(&tally);
    assert!(worst < 0.01, "{worst}");
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn error_bars_hold_at_their_stated_rate() {
    const TRIALS: usize = 200;
    let groceries = Groceries::read();
    let scheme = groceries.uncut();
    let holding = (0..TRIALS).map(|_| groceries.judge(&groceries.tally(&scheme, 10)).1);
    assert_rate(holding.sum(), TRIALS * groceries.top.len(), 0.95);
}

/// Prints the table in `docs/threats.md`.
#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED, and takes minutes"]
fn enough_baskets_for_each_way_to_cut() {
    const RUNS: usize = 20;
    let groceries = Groceries::read();
    let random = || Scheme::builder(&groceries.catalogue).build().unwrap();
    let ways: [(&str, &dyn Fn() -> Scheme, usize); 2] = [
        (
            "7 items, popular first",
            &|| groceries.popular_first(7),
            150,
        ),
        ("16 items, at random", &random, 800),
    ];
    for (cut, scheme, repeats) in ways {
        let runs = (0..RUNS).map(|_| groceries.judge(&groceries.tally(&scheme(), repeats)));
        let (mut worst, holding): (Vec<f64>, Vec<usize>) = runs.unzip();
        worst.sort_by(f64::total_cmp);
        println!(
            "{cut}: {} baskets of {} bytes; within a point in {} of {RUNS} runs; \
             median worst error {:.2} points; {} of {} bars hold",
            repeats * groceries.baskets.len(),
            scheme().bytes_per_basket(),
            worst.partition_point(|error| *error < 0.01),
            worst[RUNS / 2] * 100.0,
            holding.iter().sum::<usize>(),
            RUNS * groceries.top.len(),
        );
        assert!(worst[RUNS / 2] < 0.01);
    }
}
