//! Saving and restoring. `HARKEN_BLESS=1` writes the fixtures that are missing.

use std::path::Path;

use harken_lang::{Time, Value};
use harken_mining::{Output, Random};

use crate::classifiers::with_lookup;
use crate::communities::planted;
use crate::{Driver, faultless, value};

/// Something for every type, which changes its ways every 300 events.
fn stream() -> Vec<Value> {
    let mut random = Random::new(1);
    let event = |nth: usize| {
        let (era, x, sky) = (nth / 300, random.normal(), random.below(3));
        let node = random.below(24);
        value!({
            "time": nth / 30 * 30 + if nth % 300 < 270 { nth % 30 } else { 0 },
            "value": x + 9.0 * era as f64,
            "x": x,
            "sky": (["clear", "light rain", "fog"][sky]),
            "items": [random.below(3), random.below(5), era + 5],
            "source": node,
            "target": node / 6 * 6 + random.below(6),
            "y": (x > 0.0 && sky > 0) == (era % 2 == 0),
        })
    };
    (0..1200).map(event).collect()
}

fn drivers() -> Vec<(&'static str, Driver)> {
    let classifier = value!({"label": "y", "fields": ["x", "sky"]});
    let ensemble = |base, method| value!({"label": "y", "fields": ["x", "sky"], "base": base, "method": method, "members": 2});
    let cases = [
        ("naive_bayes", "naive_bayes.evaluate", classifier.clone()),
        ("hoeffding_tree", "hoeffding_tree.evaluate", classifier),
        (
            "bagged_trees",
            "ensemble.evaluate",
            ensemble("hoeffding_tree", "bagging"),
        ),
        (
            "weighted_bayes",
            "ensemble.evaluate",
            ensemble("naive_bayes", "weighted"),
        ),
        (
            "bagged_foreign",
            "ensemble.evaluate",
            ensemble("lookup", "bagging"),
        ),
        (
            "kmeans",
            "kmeans.assign",
            value!({"k": 2, "fields": ["x", "value"]}),
        ),
        (
            "association_rules",
            "association_rules.mine",
            value!({"support": 0.1}),
        ),
        ("change", "change.detect", value!({"windows": [16, 40]})),
        ("bursts_detect", "bursts.detect", value!({})),
        ("bursts_watch", "bursts.watch", value!({})),
        (
            "bursts_by_key",
            "bursts.watch",
            value!({"key": "items", "gamma": 0.2}),
        ),
        ("communities", "communities.track", value!({})),
    ];
    let registry = with_lookup();
    cases
        .map(|(file, name, using)| (file, Driver::among(&registry, name, using).rows(150)))
        .into()
}

fn play(driver: &mut Driver, events: &[Value]) -> Vec<String> {
    let slide = |slide| [driver.feed(slide), driver.report()].concat();
    events
        .chunks(37)
        .flat_map(slide)
        .map(|result| result.to_string())
        .collect()
}

fn fixture(name: &str, write: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}-1.bin"));
    if std::env::var_os("HARKEN_BLESS").is_some() && !path.exists() {
        std::fs::write(&path, write()).unwrap();
    }
    std::fs::read(path).unwrap()
}

#[test]
fn a_restored_model_and_a_snapshot_go_on_bit_for_bit() {
    let events = stream();
    for (name, new) in drivers() {
        for cut in [0, 1, 290, 700] {
            let mut original = new.clone();
            play(&mut original, &events[..cut]);
            let snapshot = original.clone();
            let expected = play(&mut original, &events[cut..]);
            assert!(!expected.is_empty(), "{name}");
            let mut restored = Driver {
                model: new.model.clone(),
                ..snapshot.clone()
            };
            restored.model.restore(&snapshot.model.save()).unwrap();
            for mut copy in [restored, snapshot] {
                assert_eq!(play(&mut copy, &events[cut..]), expected, "{name} at {cut}");
                assert_eq!(copy.model.save(), original.model.save(), "{name} at {cut}");
                assert_eq!(
                    copy.model.describe().to_string(),
                    original.model.describe().to_string()
                );
            }
        }
    }
}

#[test]
fn the_fixtures_open_and_go_on() {
    let events = stream();
    for (name, new) in drivers() {
        let mut driver = new.clone();
        play(&mut driver, &events[..290]);
        let saved = fixture(name, || driver.model.save());
        let entries = driver.model.entries();
        driver.model = new.model;
        driver.model.restore(&saved).unwrap();
        assert_eq!(
            (driver.model.entries(), driver.model.save()),
            (entries, saved),
            "{name}"
        );
        assert!(!play(&mut driver, &events[290..]).is_empty(), "{name}");
    }
}

#[test]
fn the_fixtures_of_jobs_and_of_their_outcomes_give_what_the_task_does() {
    let edges = planted(&mut Random::new(1), &[0..20, 20..40, 40..60]);
    let times =
        Vec::from_iter((0..6000).map(|nth| value!({"time": nth - (nth - 3000).clamp(0, 90)})));
    let cases = [
        ("communities", "communities.track", edges),
        ("bursts", "bursts.detect", times),
    ];
    for (file, name, events) in cases {
        let mut inline = Driver::new(name, value!({}));
        let mut live = Driver {
            run: inline.run.clone().deferring(true),
            ..inline.clone()
        };
        inline.feed(&events);
        live.feed(&events);
        let (expected, jobs) = (inline.report(), live.try_report().jobs);
        assert!(!expected.is_empty() && jobs.len() == 1, "{name}");

        let job = fixture(&format!("{file}_job"), || jobs[0].save());
        let worked = live.run.restore_job(&job).unwrap().work();
        let stored = fixture(&format!("{file}_outcome"), || worked.clone());
        for outcome in [worked, stored] {
            let (mut live, mut out) = (live.clone(), Output::default());
            live.run
                .resume(&mut live.model, &outcome, Time::default(), &mut out);
            assert_eq!(faultless(out), expected, "{name}");
        }
    }
}

#[test]
fn state_that_is_cut_short_or_from_the_future_is_refused() {
    let events = stream();
    for (name, new) in drivers() {
        let mut driver = new.clone();
        play(&mut driver, &events[..40]);
        let mut saved = driver.model.save();
        for length in (0..saved.len()).step_by(7) {
            assert!(
                new.model.clone().restore(&saved[..length]).is_err(),
                "{name} at {length}"
            );
        }
        saved[0] = 2;
        let error = new.model.clone().restore(&saved).unwrap_err();
        assert!(error.to_string().contains("saved in version 2"), "{error}");
    }
}
