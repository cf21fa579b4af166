//! Queries of every tier give the reference evaluator's results, in its order.

use std::collections::BTreeMap;

use harken_lang::Tier;
use harken_lang::reference::Reference;
use harken_matcher::Engine;

use crate::drive::{apply, assert_agree, compile, push_all, reference, run, topic};
use crate::{generate, seeds};

#[test]
fn subscriptions_that_read_each_other_agree_with_the_reference() {
    let mut results = BTreeMap::<Tier, usize>::new();
    for mut rng in seeds(500) {
        let (text, events) = (
            generate::subscriptions(&mut rng, 4, true),
            generate::events(&mut rng),
        );
        let mut engine = Engine::new();
        apply(&mut engine, &text);
        let actual = run(&mut engine, &events);
        assert_agree(
            &actual,
            &reference(Reference::new(), compile(&text), &events),
            &text,
            &events,
        );
        for found in &actual {
            *results
                .entry(engine.subscription(&topic(&found.name)).unwrap().tier())
                .or_default() += 1;
        }
    }
    assert!(
        Tier::ALL
            .iter()
            .filter(|tier| **tier <= Tier::Calculus)
            .all(|tier| results[tier] > 500),
        "{results:?}"
    );
}

#[test]
fn one_that_comes_or_goes_midway_disturbs_no_other_and_sees_no_earlier_event() {
    for mut rng in seeds(300) {
        let (text, events) = (
            generate::subscriptions(&mut rng, 4, false),
            generate::events(&mut rng),
        );
        let (before, after) = events.split_at(rng.usize(..events.len()));
        let (twins, leavers) = (
            text.replace("subscription t", "subscription u"),
            text.replace("subscription t", "subscription w"),
        );
        let mut engine = Engine::new();
        apply(&mut engine, &(leavers + &text));
        let mut actual = push_all(&mut engine, before);
        apply(&mut engine, &twins);
        (0..4).for_each(|number| engine.remove(&topic(&format!("w{number}"))).unwrap());
        actual.extend(run(&mut engine, after));

        for (initial, text, events) in [('t', &text, &events[..]), ('u', &twins, after)] {
            let own: Vec<_> = actual
                .iter()
                .filter(|it| it.name.starts_with(initial))
                .cloned()
                .collect();
            assert_agree(
                &own,
                &reference(Reference::new(), compile(text), events),
                text,
                events,
            );
        }
    }
}

#[test]
fn removing_every_subscription_leaves_nothing() {
    for mut rng in seeds(200) {
        let mut engine = Engine::new();
        apply(&mut engine, &generate::subscriptions(&mut rng, 4, true));
        push_all(&mut engine, &generate::events(&mut rng));
        (0..4)
            .rev()
            .for_each(|number| engine.remove(&topic(&format!("t{number}"))).unwrap());
        assert_eq!((engine.state_bytes(), engine.next_deadline()), (0, None));
    }
}
