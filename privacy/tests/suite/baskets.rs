use std::collections::{HashMap, HashSet};

use harken_privacy::baskets::{Cut, Randomiser, Scheme, SchemeBuilder, Tally};

use crate::{assert_rate, refusal};

/// A catalogue of "0", "1" and so on.
fn numbered(items: usize) -> SchemeBuilder {
    Scheme::builder((0..items).map(|item| item.to_string()))
}

/// Each basket is a string of one-digit items, and comes so many times.
fn batch(scheme: &Scheme, baskets: &[(&str, usize)]) -> Vec<u8> {
    let mut randomiser = Randomiser::new(scheme);
    for (basket, times) in baskets {
        for _ in 0..*times {
            randomiser.push(basket.split_inclusive(|_| true));
        }
    }
    randomiser.take()
}

fn tally(scheme: &Scheme, baskets: &[(&str, usize)]) -> Tally {
    let mut tally = Tally::new(scheme);
    tally.add(&batch(scheme, baskets)).unwrap();
    tally
}

/// The last `count` reports of a batch, as they travel.
fn reports<'a>(
    scheme: &Scheme,
    batch: &'a [u8],
    count: usize,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    batch.rchunks(scheme.bytes_per_basket()).take(count)
}

#[test]
fn gamma_follows_from_the_breach_bound() {
    let gamma = |prior, posterior| {
        numbered(3)
            .breach(prior, posterior)
            .build()
            .unwrap()
            .gamma()
    };
    assert!((gamma(0.05, 0.5) - 19.0).abs() < 1e-12);
    assert!((gamma(0.1, 0.25) - 3.0).abs() < 1e-12);
}

/// Every basket of a small catalogue: empty, too long, with repeats and with strangers.
#[test]
fn no_report_on_the_wire_is_over_gamma_times_as_likely_from_one_basket_as_another() {
    const TIMES: usize = 60_000;
    let baskets = "_ 0 1 2 3 01 02 03 12 13 23 012 013 023 123 0123 000 3210xyz";
    for cut in [Cut::Random, Cut::CatalogueOrder] {
        let scheme = numbered(4).max_items(2).cut(cut).build().unwrap();
        let mut seen = HashMap::<Vec<u8>, [f64; 18]>::new();
        for (index, basket) in baskets.split(' ').enumerate() {
            let batch = batch(&scheme, &[(basket, TIMES)]);
            for report in reports(&scheme, &batch, TIMES) {
                seen.entry(report.to_vec()).or_default()[index] += 1.0;
            }
        }
        let mut widest = 0.0f64;
        for counts in seen.values() {
            let most = counts.iter().copied().fold(0.0, f64::max);
            let least = counts.iter().copied().fold(f64::MAX, f64::min);
            // The root of a count has a standard deviation of at most a half.
            assert!(
                (most.sqrt() - 3.5).powi(2) <= 19.0 * (least.sqrt() + 3.5).powi(2),
                "{counts:?}"
            );
            widest = widest.max(most / least);
        }
        assert!(widest > 17.0, "the bound is not used up: {widest}");
    }
}

#[test]
fn a_batch_shows_neither_the_order_nor_the_sizes_of_its_baskets() {
    let scheme = numbered(4)
        .max_items(1)
        .itemsets_up_to(1)
        .breach(0.01, 0.99)
        .build()
        .unwrap();
    let mixed = batch(&scheme, &[("0", 2000), ("1", 2000)]);
    assert_rate(
        reports(&scheme, &mixed, 2000)
            .filter(|report| *report == [1])
            .count(),
        2000,
        0.5,
    );
    assert_eq!(batch(&scheme, &[("", 4000)]).len(), mixed.len());
}

#[test]
fn supports_are_unbiased_and_their_bars_hold_at_the_stated_rate() {
    const TRIALS: usize = 1500;
    let baskets = [
        ("012", 300),
        ("01", 200),
        ("0349", 100),
        ("2", 150),
        ("", 250),
    ];
    let truths: [(&[&str], f64); 5] = [
        (&["0"], 0.6),
        (&["5"], 0.0),
        (&["1", "0"], 0.5),
        (&["2", "3"], 0.0),
        (&["0", "1", "2"], 0.3),
    ];
    let scheme = numbered(10).max_items(4).itemsets_up_to(3).build().unwrap();
    let tallies: Vec<_> = (0..TRIALS).map(|_| tally(&scheme, &baskets)).collect();
    for (items, truth) in truths {
        let estimates = |level| {
            tallies
                .iter()
                .map(move |tally| tally.support(items, level).unwrap())
        };
        for level in [0.5, 0.9] {
            let holding = estimates(level).filter(|it| (it.low..=it.high).contains(&truth));
            assert_rate(holding.count(), TRIALS, level);
        }
        let errors = || estimates(0.5).map(|it| it.value - truth);
        let spread = errors().map(|error| error * error).sum::<f64>().sqrt();
        assert!(
            errors().sum::<f64>().abs() < 6.5 * spread,
            "{items:?} is biased"
        );
    }
}

/// So sure that a bar at this level fails once in a billion.
const SURE: f64 = 1.0 - 1e-9;

#[track_caller]
fn assert_support(tally: &Tally, items: &[&str], truth: f64) {
    let estimate = tally.support(items, SURE).unwrap();
    assert!(
        (estimate.low..=estimate.high).contains(&truth),
        "{items:?}: {estimate:?}"
    );
    assert!(
        estimate.high - estimate.low < 0.25,
        "{items:?}: {estimate:?}"
    );
}

#[test]
fn long_baskets_lose_what_the_cut_says() {
    let cut = |cut| {
        tally(
            &numbered(6).max_items(2).cut(cut).build().unwrap(),
            &[("4321", 30_000)],
        )
    };
    let random = cut(Cut::Random);
    assert_support(&random, &["4"], 0.5);
    assert_support(&random, &["1", "2"], 1.0 / 6.0);
    let ordered = cut(Cut::CatalogueOrder);
    assert_support(&ordered, &["1", "2"], 1.0);
    assert_support(&ordered, &["3"], 0.0);
}

#[test]
fn a_large_catalogue_has_short_reports() {
    let scheme = numbered(5000)
        .max_items(100)
        .itemsets_up_to(1)
        .build()
        .unwrap();
    assert!(scheme.bytes_per_basket() <= 128);
    let mut randomiser = Randomiser::new(&scheme);
    (0..600_000).for_each(|_| randomiser.push(["4999", "300"]));
    let mut tally = Tally::new(&scheme);
    tally.add(&randomiser.take()).unwrap();
    assert!(randomiser.is_empty());
    assert_support(&tally, &["4999"], 1.0);
    assert_support(&tally, &["4998"], 0.0);
}

#[test]
fn planted_rules_are_found_and_no_others() {
    let scheme = numbered(6).max_items(3).itemsets_up_to(3).build().unwrap();
    let tally = tally(
        &scheme,
        &[("012", 30_000), ("0", 30_000), ("1", 30_000), ("5", 10_000)],
    );
    let frequent: HashSet<_> = tally
        .frequent(0.2, 0.95)
        .unwrap()
        .iter()
        .map(|it| it.items.concat())
        .collect();
    assert_eq!(
        frequent,
        ["0", "1", "2", "01", "02", "12", "012"]
            .map(String::from)
            .into()
    );

    let rules = tally.rules(0.2, 0.75, SURE).unwrap();
    let found: HashSet<_> = rules
        .iter()
        .map(|it| format!("{}>{}", it.given.concat(), it.then))
        .collect();
    assert_eq!(
        found,
        ["2>0", "2>1", "01>2", "02>1", "12>0"]
            .map(String::from)
            .into()
    );
    for rule in &rules {
        let lift = if rule.then == "2" {
            1.0 / 0.3
        } else {
            1.0 / 0.6
        };
        assert!(
            rule.confidence.high == 1.0 && (rule.lift / lift - 1.0).abs() < 0.2,
            "{rule:?}"
        );
    }
    let rules = tally.rules(0.2, 0.25, SURE).unwrap();
    let half = rules
        .iter()
        .find(|it| it.given == ["0"] && it.then == "1")
        .unwrap()
        .confidence;
    assert!(
        (0.35..0.5).contains(&half.low) && (0.5..0.65).contains(&half.high),
        "{half:?}"
    );
}

#[test]
fn a_bad_batch_is_refused_whole() {
    let scheme = numbered(4).build().unwrap();
    let mut tally = Tally::new(&scheme);
    let mut bad = batch(&scheme, &[("01", 10)]);
    *bad.last_mut().unwrap() = 0x80;
    assert!(refusal(tally.add(&bad)).contains("cannot give"));
    let other = numbered(4).breach(0.05, 0.51).build().unwrap();
    assert!(refusal(tally.add(&batch(&other, &[("01", 10)]))).contains("another scheme"));
    assert_eq!(tally.baskets(), 0);
    assert!(refusal(tally.support(&["0"], 0.95)).contains("no baskets"));
    assert_eq!(tally.rules(0.1, 0.1, 0.95).unwrap(), []);
}

#[test]
fn senseless_schemes_and_questions_are_refused() {
    let cases = [
        (numbered(4).breach(0.5, 0.05), "prior < posterior"),
        (numbered(4).breach(f64::NAN, 0.5), "prior < posterior"),
        (numbered(4).breach(0.001, 0.999), "hides nothing"),
        (
            numbered(4).breach(0.5, 0.5 + 1e-15),
            "no support could be recovered",
        ),
        (numbered(4).max_items(1), "between 2 and 128"),
        (numbered(4).itemsets_up_to(4), "1 to 3 items"),
        (numbered(0), "catalogue must have"),
        (numbered(400).itemsets_up_to(3), "shorten the catalogue"),
        (
            Scheme::builder(["tea", "tea"]),
            "`tea` is in the catalogue twice",
        ),
    ];
    for (builder, expected) in cases {
        assert!(refusal(builder.build()).contains(expected), "{expected}");
    }
    let scheme = numbered(4).build().unwrap();
    for (field, value) in [
        ("shown", 99),
        ("shown", 1),
        ("threshold", 0),
        ("version", 2),
    ] {
        let mut sent = serde_json::to_value(&scheme).unwrap();
        sent[field] = value.into();
        assert!(serde_json::from_value::<Scheme>(sent).is_err(), "{field}");
    }
    let tally = tally(&scheme, &[("01", 10)]);
    assert!(refusal(tally.support(&["tea"], 0.95)).contains("not in the catalogue"));
    assert!(refusal(tally.support(&["0", "1", "2"], 0.95)).contains("1 to 2 items"));
    assert!(refusal(tally.support(&["0"], 95.0)).contains("between 0 and 1"));
}
