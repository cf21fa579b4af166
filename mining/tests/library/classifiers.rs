//! Naive Bayes, the tree and the ensembles.

use std::collections::BTreeSet;

use harken_lang::Value;
use harken_mining::{
    Call, Fault, Model, ModelType, Parameter, Random, Registry, RestoreError, Task, state,
};
use proptest::prelude::*;

use crate::{Driver, arguments, field, number, seeded, value};

fn accuracy(results: &[Value]) -> f64 {
    let right = results
        .iter()
        .filter(|it| field(it, "prediction") == field(it, "y"));
    right.count() as f64 / results.len() as f64
}

/// Three numbers, with a label that is wrong once in twenty.
fn labelled(seed: u64, count: usize, rule: impl Fn(usize, [f64; 3]) -> bool) -> Vec<Value> {
    let mut random = Random::new(seed);
    let event = |nth| {
        let [a, b, c] = [(); 3].map(|()| random.unit());
        value!({"a": a, "b": b, "c": c, "y": rule(nth, [a, b, c]) != (random.unit() < 0.05)})
    };
    (0..count).map(event).collect()
}

/// Answers with the most frequent label of the events with the same `sky`.
#[derive(Clone, Default)]
struct Lookup(std::collections::BTreeMap<(state::Datum, state::Datum), u32>);

impl Model for Lookup {
    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        let sky = state::Datum(field(event, "sky"));
        if sky.0.is_null() {
            return Err(Fault::Unfit("no sky".into()));
        } else if call.task() == 0 {
            *self
                .0
                .entry((sky, state::Datum(call.settings().read("label", event))))
                .or_default() += 1;
        } else {
            let best = self
                .0
                .iter()
                .filter(|it| it.0.0 == sky)
                .max_by_key(|it| it.1);
            call.emit(value!({"prediction": best.map(|it| &it.0.1.0)}));
        }
        Ok(())
    }

    fn entries(&self) -> usize {
        self.0.len()
    }

    fn describe(&self) -> Value {
        Value::Null
    }

    fn save(&self) -> Vec<u8> {
        state::encode(&self.0)
    }

    fn restore(&mut self, _: u32, saved: &[u8]) -> Result<(), RestoreError> {
        state::decode(saved).map(|counts| self.0 = counts)
    }
}

pub(crate) fn with_lookup() -> Registry {
    let kind = ModelType::new("lookup", |_, _| Ok(Lookup::default()))
        .parameter(Parameter::field("label"))
        .task(Task::new("learn"))
        .task(Task::new("classify"));
    let mut registry = Registry::new();
    registry.add(kind).unwrap();
    registry
}

#[test]
fn after_an_abrupt_drift_all_recover_but_plain_bayes() {
    let events = labelled(1, 5000, |nth, [a, b, _]| (a + b > 1.0) == (nth < 4000));
    let bayes = Driver::new("naive_bayes.evaluate", value!({"label": "y"}));
    let ensemble = |base, method| {
        Driver::new(
            "ensemble.evaluate",
            value!({"label": "y", "base": base, "method": method}),
        )
    };
    let mut drivers = vec![bayes.clone(), bayes.rows(400)];
    for base in ["naive_bayes", "hoeffding_tree"] {
        drivers.extend(["weighted", "bagging"].map(|method| ensemble(base, method)));
    }
    for (nth, mut driver) in drivers.into_iter().enumerate() {
        let results = driver.feed(&events);
        let (before, after) = (accuracy(&results[3500..4000]), accuracy(&results[4500..]));
        let is_right = if nth == 0 { after < 0.5 } else { after > 0.85 };
        assert!(
            before > 0.85 && is_right,
            "{:?}: {before}, {after}",
            driver.model
        );
    }
}

#[test]
fn trees_learn_what_bayes_cannot() {
    let events = labelled(2, 12_000, |_, [a, b, _]| (a > 0.3) == (b > 0.4));
    let late = |name| accuracy(&Driver::new(name, value!({"label": "y"})).feed(&events)[10_000..]);
    assert!(late("naive_bayes.evaluate") < 0.82);
    assert!(late("hoeffding_tree.evaluate") > 0.88);
    assert!(late("ensemble.evaluate") > 0.92);
}

#[test]
fn a_tree_splits_on_categories_and_copes_with_new_and_missing_values() {
    let mut random = Random::new(3);
    let events = Vec::from_iter((0..6000).map(|_| {
        let (sky, wind) = (
            ["sun", "rain", "fog", "snow"][random.below(4)],
            random.unit(),
        );
        value!({"sky": sky, "wind": wind, "y": sky == "snow" || (sky == "sun") == (wind > 0.5)})
    }));
    let mut tree = Driver::new("hoeffding_tree.evaluate", value!({"label": "y"}));
    assert!(accuracy(&tree.feed(&events)[5000..]) > 0.95);
    assert_eq!(field(&tree.model.describe(), "root.field"), "sky".into());
    let odd = tree.switch("classify").feed(&[
        value!({"sky": "hail", "wind": 0.1}),
        value!({"sky": "sun"}),
        value!({}),
    ]);
    assert!(
        odd.iter().all(|it| field(it, "prediction").is_scalar()),
        "{odd:?}"
    );
}

#[test]
fn an_ensemble_takes_any_classifier_and_recovers_with_it() {
    let mut random = Random::new(4);
    let events = Vec::from_iter((0..2000).map(|nth| {
        let sky = random.below(4);
        value!({"sky": sky, "y": (sky + nth / 1500) % 3})
    }));
    for method in ["weighted", "bagging"] {
        let using = value!({"label": "y", "base": "lookup", "method": method, "members": 5});
        let mut ensemble = Driver::among(&with_lookup(), "ensemble.evaluate", using);
        assert_eq!(ensemble.refusal(value!({"y": 1})), "no sky");
        let results = ensemble.feed(&events);
        assert_eq!(field(&results[0], "prediction"), Value::Null);
        assert_eq!(
            [&results[500..1500], &results[1800..]].map(accuracy),
            [1.0; 2],
            "{method}"
        );
        assert_eq!(ensemble.refusal(value!({"y": 7})), "no sky");
    }
}

#[test]
fn an_event_that_does_not_fit_is_refused_with_the_reason() {
    for kind in ["naive_bayes", "hoeffding_tree", "ensemble"] {
        let mut driver = Driver::new(&format!("{kind}.evaluate"), value!({"label": "y"}));
        let first = driver.feed(&vec![value!({"n": 1, "sky": "clear", "y": "a"}); 3]);
        assert_eq!(
            first[0],
            value!({"n": 1, "sky": "clear", "y": "a", "prediction": null, "confidence": null})
        );
        assert_eq!(field(&first[1], "prediction"), "a".into());
        for (event, reason) in [
            (value!({"n": 1, "new": 2}), "the field `y` is missing"),
            (value!({"y": ["a"]}), "`y` holds [\"a\"], which is no label"),
            (
                value!({"new": 2, "n": "many", "y": "b"}),
                "`n` holds \"many\", which is not a number",
            ),
            (
                value!({"n": [1], "y": "b"}),
                "`n` holds [1], which is not a number",
            ),
            (
                value!({"sky": 3, "y": "b"}),
                "`sky` holds 3, which is a number, where",
            ),
            (value!({"n": 1e300, "y": "b"}), "which is too large"),
            (value!([1]), "this is a list"),
        ] {
            let refusal = driver.refusal(event);
            assert!(refusal.contains(reason), "{kind}: {refusal}");
        }
    }
}

#[test]
fn one_stray_first_value_does_not_settle_a_field() {
    let mut bayes = Driver::new("naive_bayes.learn", value!({"label": "y"}));
    bayes.feed(&[
        value!({"n": "NA", "y": 0}),
        value!({"n": 1, "y": 0}),
        value!({"n": 2, "y": 0}),
    ]);
    assert!(
        bayes
            .refusal(value!({"n": "NA", "y": 0}))
            .contains("not a number")
    );
}

#[test]
fn a_label_that_never_repeats_is_refused_in_the_end() {
    let mut bayes = Driver::new("naive_bayes.learn", value!({"label": "y"}));
    bayes.feed(&Vec::from_iter((0..1000).map(|y| value!({"y": y}))));
    assert!(
        bayes
            .refusal(value!({"y": 1000}))
            .contains("1000 that a model can have")
    );
    bayes.feed(&[value!({"y": 999})]);
}

#[test]
fn features_are_all_but_the_label_and_the_time_unless_they_are_named() {
    let event = value!({"time": 5, "who": {"age": 3, "vip": true}, "v": [1, 2], "tags": ["a", "b"], "y": ["p", "q"]});
    for (using, expected) in [
        (
            value!({"label": "y[0]"}),
            value!(["tags", "v[0]", "v[1]", "who.age", "who.vip"]),
        ),
        (
            value!({"label": "who.vip", "fields": ["time", "who"]}),
            value!(["time", "who.age"]),
        ),
    ] {
        let mut bayes = Driver::new("naive_bayes.learn", using);
        bayes.feed([&event]);
        assert_eq!(field(&bayes.model.describe(), "fields.field"), expected);
    }
}

#[test]
fn prose_is_classified_by_its_words() {
    let mut bayes = Driver::new("naive_bayes.learn", value!({"label": "y"}));
    bayes.feed(&[
        value!({"text": "Cheap pills, cheap watches", "y": "spam"}),
        value!({"text": "minutes of the meeting", "y": "work"}),
        value!({"text": "the meeting moved", "y": "work"}),
    ]);
    let results = bayes
        .switch("classify")
        .feed(&[value!({"text": "CHEAP cheap tickets"})]);
    // Eight distinct words, four in spam and seven in work; no class has seen "tickets".
    let (spam, work) = ((2.1_f64 / 4.8).powi(2), 2.0 * (0.1_f64 / 7.8).powi(2));
    assert_eq!(field(&results[0], "prediction"), "spam".into());
    assert!((number(&results[0], "confidence") - spam / (spam + work)).abs() < 1e-12);
}

#[test]
fn using_names_the_label_for_one_task() {
    let model = Registry::new().instance("naive_bayes", &[]).unwrap();
    assert_eq!(
        model.run("learn", &[]).unwrap_err().to_string(),
        "`naive_bayes.learn` needs the parameter `label`"
    );
    assert!(
        model
            .run("learn", &arguments(value!({"label": "y"})))
            .is_ok()
    );
}

/// The share of the best class under Laplace's rule, by counting.
fn counting(window: &[[u8; 3]], probe: [u8; 3]) -> Option<(u8, f64)> {
    let score = |class: u8| {
        let own: Vec<_> = window.iter().filter(|it| it[2] == class).collect();
        let chance = |at: usize| {
            let values: BTreeSet<u8> = window.iter().map(|it| it[at]).collect();
            let same = own.iter().filter(|it| it[at] == probe[at]).count();
            if values.contains(&probe[at]) {
                (same + 1) as f64 / (own.len() + values.len()) as f64
            } else {
                1.0
            }
        };
        own.len() as f64 * chance(0) * chance(1)
    };
    let scores = [0, 1, 2].map(score);
    let top = scores.into_iter().fold(0.0, f64::max);
    let best = scores
        .iter()
        .position(|&it| it > top - 1e-12 && top > 0.0)?;
    Some((best as u8, top / scores.iter().sum::<f64>()))
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn windowed_bayes_agrees_with_counting(rows in 1..12_usize, cases in prop::collection::vec([0..4_u8, 0..4, 0..3], 1..40)) {
        let mut bayes = Driver::new("naive_bayes.evaluate", value!({"label": "y"})).rows(rows);
        for (nth, &[a, b, y]) in cases.iter().enumerate() {
            let result = &bayes.feed(&[value!({"a": format!("v{a}"), "b": format!("v{b}"), "y": y})])[0];
            let expected = counting(&cases[(nth + 1).saturating_sub(rows)..nth], [a, b, y]);
            prop_assert_eq!(field(result, "prediction"), value!(expected.map(|it| it.0)));
            if let Some((_, share)) = expected {
                prop_assert!((number(result, "confidence") - share).abs() < 1e-9);
            }
        }
    }

    #[test]
    fn what_has_left_the_window_leaves_no_trace(
        cases in prop::collection::vec((prop_oneof![4 => 1.7e9..1.7e9 + 9.0, 1 => -1e40..1e40], "[ab ]{0,7}", 0..2), 9..40),
    ) {
        let events = Vec::from_iter(cases.iter().map(|(n, text, y)| value!({"n": n, "text": text, "y": y})));
        let mut slid = Driver::new("naive_bayes.learn", value!({"label": "y"})).rows(8);
        let mut fresh = slid.clone();
        slid.feed(&events);
        fresh.feed(&events[events.len() - 8..]);
        let [slid, fresh] = [slid, fresh].map(|it| it.switch("classify").feed(&events[events.len() - 8..]));
        for (slid, fresh) in slid.iter().zip(&fresh) {
            prop_assert!((number(slid, "confidence") - number(fresh, "confidence")).abs() < 1e-5, "{slid} {fresh}");
        }
    }
}
