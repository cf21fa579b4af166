//! Itemsets and rules.

use harken_lang::Value;
use harken_mining::{Fault, Output};
use proptest::prelude::*;

use crate::{Driver, seeded, value};

const ITEMS: u32 = 6;

fn items(set: u32) -> Vec<u32> {
    (0..ITEMS).filter(|item| set >> item & 1 == 1).collect()
}

/// Tries every set of items, with thresholds in tenths and in whole numbers.
fn by_enumeration(baskets: &[u32], support: usize, confidence: usize) -> [Vec<Value>; 2] {
    let count = |set: u32| baskets.iter().filter(|&basket| basket & set == set).count();
    let share = |set: u32| count(set) as f64 / baskets.len() as f64;
    let is_frequent = |set: &u32| count(*set) > 0 && 10 * count(*set) >= support * baskets.len();
    let mut sets: Vec<u32> = (1..1 << ITEMS).filter(is_frequent).collect();
    sets.sort_by_key(|&set| (set.count_ones(), items(set)));
    let mut rules = Vec::new();
    for &set in &sets {
        for left in (1..set)
            .filter(|&left| left & set == left && 10 * count(set) >= confidence * count(left))
        {
            rules.push((
                count(set) as f64 / count(left) as f64,
                items(left),
                items(set ^ left),
                share(set),
                share(set ^ left),
            ));
        }
    }
    rules.sort_by(|a, b| b.0.total_cmp(&a.0).then((&a.1, &a.2).cmp(&(&b.1, &b.2))));
    let sets = sets
        .iter()
        .map(|&set| value!({"items": items(set), "count": count(set), "support": share(set)}));
    let rules = rules.iter().map(|(confidence, left, right, support, base)| {
        value!({"if": left, "then": right, "support": support, "confidence": confidence, "lift": confidence / base})
    });
    [sets.collect(), rules.collect()]
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_window_that_grows_and_shrinks_agrees_with_enumeration(
        slides in prop::collection::vec((prop::collection::vec(0..1_u32 << ITEMS, 0..7), 0..6_usize), 1..25),
        (support, confidence) in (1..7_usize, 0..=10_usize),
    ) {
        let using = value!({"support": support as f64 / 10.0, "confidence": confidence as f64 / 10.0});
        let driver = |task| Driver::new(&format!("association_rules.{task}"), using.clone()).rows(1000);
        let (mut drivers, mut window) = (["itemsets", "rules", "mine"].map(driver), Vec::new());
        for (come, go) in slides {
            // Items in another order, and twice.
            let events = Vec::from_iter(come.iter().map(|&set| value!({"items": ([items(set & !1), items(set)].concat())})));
            window.extend(come);
            window.drain(..go.min(window.len()));
            let [sets, rules] = by_enumeration(&window, support, confidence);
            for (driver, expected) in drivers.iter_mut().zip([&sets, &rules, &rules]) {
                driver.feed(&events);
                (0..go).for_each(|_| driver.pop(&mut Output::default()));
                prop_assert_eq!(&driver.report(), expected);
            }
        }
    }
}

#[test]
fn support_is_inclusive_whatever_the_rounding() {
    let mut driver = Driver::new("association_rules.itemsets", value!({"support": 0.07}));
    driver.feed(&Vec::from_iter((0..100).map(
        |nth| value!({"items": if nth < 7 { value!("a") } else { value!([]) }}),
    )));
    assert_eq!(
        driver.report(),
        [value!({"items": ["a"], "count": 7, "support": 0.07})]
    );
}

#[test]
fn an_explosion_hits_the_cap_and_leaves_little_behind() {
    for (task, length, what) in [
        ("itemsets", 5000, "frequent itemsets"),
        ("mine", 40, "frequent itemsets"),
        ("mine", 12, "rules"),
    ] {
        let mut driver = Driver::new(&format!("association_rules.{task}"), value!({})).rows(1);
        driver.feed(&[value!({"items": Vec::from_iter(0..length)})]);
        let out = driver.try_report();
        assert!(
            matches!(&out.faults[..], [Fault::Capped(it)] if it.contains(&format!("too many {what}"))),
            "{:?}",
            out.faults
        );
        assert_eq!(out.results, []);
        driver.feed(&[value!({"items": [1, 2]})]);
        assert_eq!(
            (driver.report().len(), driver.model.entries()),
            (if task == "mine" { 2 } else { 3 }, 6)
        );
    }
}

#[test]
fn state_stays_level_while_items_come_and_go() {
    let mut driver = Driver::new("association_rules.itemsets", value!({"support": 0.2})).rows(20);
    let entries = Vec::from_iter((0..2000).map(|nth| {
        driver.feed(&[value!({"items": ["bread", format!("of the week {}", nth / 10), nth]})]);
        driver.report();
        driver.model.entries()
    }));
    assert_eq!(entries[199], entries[1999]);
}

#[test]
fn a_basket_that_does_not_fit_is_refused() {
    let mut driver = Driver::new("association_rules.mine", value!({"items": "cart"}));
    assert_eq!(
        driver.refusal(value!({"items": [1]})),
        "the field `cart` is missing"
    );
    assert!(
        driver
            .refusal(value!({"cart": ["a", {"b": 1}]}))
            .contains("is not a list of texts")
    );
    assert!(
        driver
            .refusal(value!({"cart": vec![0; 10_001]}))
            .ends_with("has over 10000 items")
    );
}
