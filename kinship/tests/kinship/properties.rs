//! Seeded cases.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use harken_kinship::{Definition, Relation};
use harken_lang::reference::Reference;
use harken_lang::{Subscription, Topic};

use crate::generate::{Condition, SOURCE_RUNGS, event, filter, ladders, stateful};
use crate::{compile_all, index_of};

fn seeds(count: u64) -> Range<u64> {
    0..count * std::env::var("HARKEN_SEEDS").map_or(1, |it| it.parse().unwrap())
}

/// How often each subscription gives each result.
type Results = BTreeMap<Topic, BTreeMap<String, usize>>;

fn evaluate(all: &[Subscription], rng: &mut Rng, events: i64) -> Results {
    let mut reference = Reference::new();
    all.iter().for_each(|it| reference.add(it.clone()));
    (0..events).for_each(|id| reference.push(event(rng, id)));
    let mut results =
        Results::from_iter(all.iter().map(|it| (it.topic().clone(), BTreeMap::new())));
    let waiting = all.iter().filter(|it| it.plan().look_ahead().is_some());
    let waiting = Vec::from_iter(waiting.map(Subscription::topic));
    for found in reference.run() {
        let own = results.get_mut(&found.topic).unwrap();
        // One that looks ahead may answer for the same event sooner or later.
        let time = found.time.filter(|_| !waiting.contains(&&found.topic));
        *own.entry(format!("{time:?} {}", found.data)).or_default() += 1;
    }
    results
}

/// Checks every claim, and that the index loses none. Counts those that some result put to the test.
fn confirm(seed: u64, all: &[Subscription], results: &Results) -> usize {
    let (index, mut confirmed) = (index_of(all), 0);
    for asked in all {
        let links = index.similar(asked.topic(), &|_| true);
        let scanned = index.similar_by_scan(asked.topic(), &|_| true);
        assert_eq!(links, scanned, "seed {seed}: {}", asked.text());
        for link in links {
            let is_within = |a: &Topic, b: &Topic| {
                (results[a].iter()).all(|(it, count)| results[b].get(it) >= Some(count))
            };
            let (own, other) = (asked.topic(), &link.topic);
            let holds = match link.relation {
                Relation::Same => results[own] == results[other],
                Relation::Narrower => is_within(other, own),
                Relation::Wider => is_within(own, other),
                Relation::Overlap => continue,
            };
            let text = index.get(other).unwrap().definition().text();
            let relation = link.relation;
            assert!(
                holds,
                "seed {seed}: not {relation}:\n{text}\n{}",
                asked.text()
            );
            confirmed += usize::from(!results[own].is_empty() && !results[other].is_empty());
        }
    }
    confirmed
}

#[test]
fn each_claim_about_filters_holds_in_the_reference_evaluator() {
    let mut confirmed = 0;
    for seed in seeds(20) {
        let rng = &mut Rng::with_seed(seed);
        let among = ladders(rng, 3);
        let queries = Vec::from_iter((0..40).map(|at| {
            let (condition, source) = (Condition::random(rng, &among, at % 3), at % SOURCE_RUNGS);
            let source = rng.usize(..=source);
            filter(rng, source, &condition)
        }));
        let all = compile_all(&queries);
        confirmed += confirm(seed, &all, &evaluate(&all, rng, 300));
    }
    assert!(confirmed > 1000, "{confirmed}");
}

#[test]
fn each_claim_about_queries_with_state_holds_in_the_reference_evaluator() {
    for seed in seeds(20) {
        let rng = &mut Rng::with_seed(seed);
        let all = compile_all(&Vec::from_iter(
            (0..30).map(|_| stateful(rng, seed as usize)),
        ));
        let confirmed = confirm(seed, &all, &evaluate(&all, rng, 100));
        assert!(confirmed > 0, "seed {seed}");
    }
}

#[test]
fn every_planted_implication_between_filters_is_found() {
    let mut found = 0;
    for seed in seeds(20) {
        let (rng, mut queries) = (&mut Rng::with_seed(seed), Vec::new());
        for at in 0..12 {
            let among = ladders(rng, 4);
            let (base, source) = (
                Condition::random(rng, &among, at % 4),
                rng.usize(..SOURCE_RUNGS),
            );
            let narrower = (rng.usize(..=source), base.moved(rng, false));
            let wider = (rng.usize(source..SOURCE_RUNGS), base.moved(rng, true));
            for (source, condition) in [narrower, (source, base.clone()), (source, base), wider] {
                queries.push(filter(rng, source, &condition));
            }
        }
        let all = compile_all(&queries);
        let (index, results) = (index_of(&all), evaluate(&all, rng, 200));
        confirm(seed, &all, &results);
        for family in all.chunks(4) {
            let links =
                Vec::from_iter(family.iter().map(|it| index.similar(it.topic(), &|_| true)));
            let relation = |of: usize, to: usize| {
                let link = links[to].iter().find(|it| it.topic == *family[of].topic());
                link.map(|it| it.relation)
            };
            for (narrow, wide) in [(0, 1), (1, 2), (2, 1), (2, 3), (0, 3)] {
                // One that can have no result is like no other.
                if results[family[narrow].topic()].is_empty() {
                    continue;
                }
                let both = relation(narrow, wide).zip(relation(wide, narrow));
                assert!(
                    matches!(
                        both,
                        Some(
                            (Relation::Narrower, Relation::Wider)
                                | (Relation::Same, Relation::Same)
                        )
                    ),
                    "seed {seed}: {both:?}\n{}\n{}",
                    family[narrow].text(),
                    family[wide].text(),
                );
                found += 1;
            }
        }
    }
    assert!(found > 750, "{found}");
}

#[test]
fn an_index_that_has_been_changed_answers_like_a_new_one() {
    for seed in seeds(5) {
        let rng = &mut Rng::with_seed(seed);
        let among = ladders(rng, 4);
        let [before, after] = [40, 25].map(|count| {
            compile_all(&Vec::from_iter((0..count).map(|at| {
                let condition = Condition::random(rng, &among, at % 2);
                filter(rng, at % SOURCE_RUNGS, &condition)
            })))
        });
        let (mut changed, new) = (index_of(&before), index_of(&after));
        (before[20..].iter()).for_each(|it| changed.remove(it.topic()));
        (after.iter().rev()).for_each(|it| changed.put(Definition::of(it)));
        for it in &before {
            let topic = it.topic();
            assert_eq!(
                changed.similar(topic, &|_| true),
                new.similar(topic, &|_| true)
            );
        }
    }
}
