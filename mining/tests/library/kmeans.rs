//! Clustering.

use harken_lang::Value;
use harken_mining::Random;

use crate::{Driver, field, number, value};

type Point = (f64, f64);

fn blobs(random: &mut Random, centres: &[Point], count: usize) -> Vec<Value> {
    let event = |nth| {
        let blob = random.below(centres.len());
        let (x, y) = (
            centres[blob].0 + random.normal(),
            centres[blob].1 + random.normal(),
        );
        value!({"time": nth, "blob": format!("b{blob}"), "x": x, "y": y})
    };
    (0..count).map(event).collect()
}

/// The number of the cluster at each of `centres`.
fn clusters_at(driver: &Driver, centres: &[Point]) -> Vec<Value> {
    let found = driver.switch("centres").report();
    assert_eq!(found.len(), centres.len());
    let at = |&(x, y): &Point| {
        let near = found
            .iter()
            .find(|it| (number(it, "centre.x") - x).hypot(number(it, "centre.y") - y) < 0.6);
        field(
            near.unwrap_or_else(|| panic!("none at {x}, {y}: {}", Value::from_iter(found.clone()))),
            "cluster",
        )
    };
    centres.iter().map(at).collect()
}

#[test]
fn finds_blobs_and_keeps_their_numbers() {
    let grid =
        Vec::from_iter((0..9).map(|nth| (f64::from(nth / 3) * 12.0, f64::from(nth % 3) * 12.0)));
    for seed in 0..5 {
        let mut driver = Driver::new("kmeans.assign", value!({"k": 9}));
        let results = driver.feed(&blobs(&mut Random::new(seed), &grid, 1500));
        let numbers = clusters_at(&driver, &grid);
        for result in &results[200..] {
            let blob: usize = field(result, "blob").as_str().unwrap()[1..]
                .parse()
                .unwrap();
            assert_eq!(field(result, "cluster"), numbers[blob], "seed {seed}");
        }
        assert!(
            results
                .iter()
                .filter(|it| field(it, "outlier") == true.into())
                .count()
                < 8
        );
    }
}

#[test]
fn follows_a_blob_that_jumps() {
    let (before, after) = (
        [(0.0, 0.0), (20.0, 0.0), (0.0, 20.0)],
        [(0.0, 0.0), (20.0, 0.0), (-50.0, -50.0)],
    );
    let (mut random, mut driver) = (
        Random::new(1),
        Driver::new("kmeans.assign", value!({"k": 3})),
    );
    driver.feed(&blobs(&mut random, &before, 2000));
    clusters_at(&driver, &before);
    driver.feed(&blobs(&mut random, &after, 2000));
    clusters_at(&driver, &after);
    assert!(driver.model.entries() < 150);
}

#[test]
fn outliers_are_marked_and_move_no_centre() {
    let centres = [(0.0, 0.0), (10.0, 0.0), (0.0, 10.0)];
    let (mut random, mut driver) = (
        Random::new(2),
        Driver::new("kmeans.assign", value!({"k": 3, "fields": ["x", "y"]})),
    );
    for _ in 0..30 {
        driver.feed(&blobs(&mut random, &centres, 100));
        let far = driver.feed(&[value!({"x": 1e4 * random.normal(), "y": 1e4 * random.normal()})]);
        assert_eq!(field(&far[0], "outlier"), true.into());
    }
    clusters_at(&driver, &centres);
}

#[test]
fn centres_learns_unless_assign_does() {
    let events = [
        value!({"v": [0, 0]}),
        value!({"v": [0, 2]}),
        value!({"v": [0, 2]}),
    ];
    let weight = |driver: &mut Driver| {
        driver
            .report()
            .iter()
            .map(|it| number(it, "weight"))
            .sum::<f64>()
            .round()
    };
    let mut alone = Driver::new("kmeans.centres", value!({"k": 5}));
    alone.feed(&events);
    assert_eq!((weight(&mut alone), alone.report().len()), (3.0, 2));
    let mut assign = Driver::new("kmeans.assign", value!({"k": 5}));
    assign.feed(&events);
    let mut beside = assign.switch("centres");
    beside.feed(&events);
    assert_eq!(weight(&mut beside), 3.0);
}

#[test]
fn a_point_needs_every_axis() {
    let mut named = Driver::new("kmeans.assign", value!({"k": 2, "fields": ["x", "y"]}));
    assert_eq!(named.refusal(value!({"x": 1})), "the field `y` is missing");
    let mut all = Driver::new("kmeans.assign", value!({"k": 2}));
    assert!(
        all.refusal(value!({"name": "a"}))
            .contains("this event has 0")
    );
    all.feed(&[value!({"x": 1, "y": 2})]);
    assert_eq!(
        all.refusal(value!({"x": 1, "y": "two"})),
        "the field `y` is missing, or is not a number"
    );
}
