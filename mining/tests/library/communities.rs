//! Communities.

use std::ops::Range;

use harken_lang::Value;
use harken_mining::{Output, Random};

use crate::{Driver, field, number, value};

/// Six in ten pairs within a group are linked, and one in a hundred of the others.
pub(crate) fn planted(random: &mut Random, groups: &[Range<usize>]) -> Vec<Value> {
    let nodes = || {
        groups
            .iter()
            .enumerate()
            .flat_map(|(group, nodes)| nodes.clone().map(move |node| (group, node)))
    };
    let pairs = nodes().flat_map(|a| nodes().filter(move |b| a.1 < b.1).map(move |b| (a, b)));
    let edges = pairs.filter(|(a, b)| random.unit() < if a.0 == b.0 { 0.6 } else { 0.01 });
    edges
        .map(|(a, b)| value!({"source": a.1, "target": b.1}))
        .collect()
}

fn track(driver: &mut Driver, edges: &[Value]) -> Vec<Value> {
    while !driver.window.is_empty() {
        driver.pop(&mut Output::default());
    }
    driver.feed(edges);
    driver.report()
}

#[test]
fn follows_every_kind_of_event() {
    let story: [&[(usize, Range<usize>, &str)]; 6] = [
        &[
            (1, 0..25, "born"),
            (2, 25..45, "born"),
            (3, 50..80, "born"),
            (4, 90..120, "born"),
        ],
        &[
            (1, 0..45, "merged"),
            (3, 50..80, "same"),
            (4, 90..120, "same"),
        ],
        &[
            (1, 0..45, "same"),
            (3, 50..85, "grew"),
            (4, 90..112, "shrank"),
        ],
        &[
            (1, 18..45, "split"),
            (3, 50..85, "same"),
            (4, 90..112, "same"),
            (5, 0..18, "split"),
        ],
        &[
            (1, 18..45, "same"),
            (3, 50..85, "died"),
            (4, 90..112, "same"),
            (5, 0..18, "same"),
            (6, 200..220, "born"),
        ],
        &[
            (1, 18..45, "died"),
            (4, 90..112, "died"),
            (5, 0..18, "died"),
            (6, 200..220, "died"),
        ],
    ];
    for seed in 0..5 {
        let (mut random, mut driver) = (
            Random::new(seed),
            Driver::new("communities.track", value!({})).rows(100_000),
        );
        for window in story {
            let living = Vec::from_iter(
                window
                    .iter()
                    .filter(|it| it.2 != "died")
                    .map(|it| it.1.clone()),
            );
            let expected = window.iter().map(|(id, nodes, status)| value!({"id": id, "members": Vec::from_iter(nodes.clone()), "status": status}));
            assert_eq!(
                track(&mut driver, &planted(&mut random, &living)),
                Vec::from_iter(expected),
                "seed {seed}"
            );
        }
        assert_eq!(driver.model.entries(), 0);
    }
}

#[test]
fn the_order_and_direction_of_edges_do_not_matter() {
    let mut random = Random::new(1);
    // A ring has no natural cuts, so any dependence on the order would show.
    let edge = |nth: usize| value!({"source": nth % 80, "target": (nth + random.below(4)) % 80});
    let mut edges = Vec::from_iter((0..300).map(edge));
    let mut driver = Driver::new("communities.track", value!({})).rows(1000);
    let first = track(&mut driver, &edges);
    random.shuffle(&mut edges);
    let turned = edges
        .iter()
        .map(|it| value!({"source": number(it, "target"), "target": number(it, "source")}));
    let second = track(&mut driver, &Vec::from_iter(turned));
    let members = |all: &[Value]| {
        Vec::from_iter(all.iter().map(|it| (field(it, "id"), field(it, "members"))))
    };
    assert!(first.len() > 1 && members(&first) == members(&second));
}

#[test]
fn an_edge_needs_both_ends() {
    let mut driver = Driver::new("communities.track", value!({"target": "to"}));
    assert_eq!(
        driver.refusal(value!({"source": 1, "target": 2})),
        "the field `to` is missing"
    );
}

#[test]
fn a_group_with_most_of_the_edges_is_not_cut_up_and_small_cliques_are_not_joined() {
    let sizes = |edges: &[Value]| {
        let found = track(&mut Driver::new("communities.track", value!({})), edges);
        Vec::from_iter(found.iter().map(|it| field(it, "members").elements().len()))
    };
    for seed in 0..10 {
        let mut random = Random::new(seed);
        assert_eq!(sizes(&planted(&mut random, &[0..20, 20..40])), [20, 20]);
        assert_eq!(
            sizes(&planted(&mut random, std::slice::from_ref(&(0..40)))),
            [40]
        );
        assert_eq!(sizes(&planted(&mut random, &[0..50, 50..65])), [50, 15]);
    }
    let triangles = [(1, 2), (2, 3), (1, 3), (3, 4), (4, 5), (5, 6), (4, 6)];
    assert_eq!(
        sizes(&triangles.map(|(a, b)| value!({"source": a, "target": b}))),
        [3, 3]
    );
}
