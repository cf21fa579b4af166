//! What is checked before the first event.

use harken_lang::Value;
use harken_mining::Registry;

use crate::{Driver, arguments, value};

#[test]
fn mistakes_name_the_parameter_and_suggest_the_nearest() {
    let cases = [
        (
            "naive_bays.learn",
            value!({}),
            "there is no model type `naive_bays`; did you mean `naive_bayes`?",
        ),
        (
            "kmeans.centers",
            value!({"k": 2}),
            "`kmeans` has no task `centers`; did you mean `centres`?",
        ),
        (
            "bursts.find",
            value!({}),
            "`bursts` has no task `find`; choose from detect, watch",
        ),
        (
            "naive_bayes.learn",
            value!({"lable": "y"}),
            "`naive_bayes` has no parameter `lable`; did you mean `label`?",
        ),
        (
            "naive_bayes.learn",
            value!({"label": 3}),
            "`label` must be a field's name in quotes, not 3",
        ),
        (
            "naive_bayes.learn",
            value!({"fields": []}),
            "`fields` must be a list of field names in quotes, not []",
        ),
        (
            "kmeans.assign",
            value!({}),
            "`kmeans` needs the parameter `k`",
        ),
        (
            "kmeans.assign",
            value!({"k": 2.5}),
            "`k` must be a whole number from 1 to 100, not 2.5",
        ),
        (
            "association_rules.mine",
            value!({"support": 5}),
            "`support` must be a number above 0 and at most 1, not 5",
        ),
        (
            "ensemble.learn",
            value!({"method": "baging"}),
            "`method` cannot be `baging`; did you mean `bagging`?",
        ),
        (
            "ensemble.learn",
            value!({"base": "hoefding_tree"}),
            "there is no model type `hoefding_tree`; did you mean `hoeffding_tree`?",
        ),
        (
            "ensemble.learn",
            value!({"base": "change"}),
            "`change` cannot be a base: `change` has no task `learn`; choose from detect",
        ),
        (
            "change.detect",
            value!({"windows": 8}),
            "`windows` are too small ever to show a change at this `alpha`: one must hold 12 values",
        ),
    ];
    for (name, using, expected) in cases {
        let (kind, task) = name.split_once('.').unwrap();
        let run = Registry::new()
            .instance(kind, &arguments(using))
            .and_then(|it| it.run(task, &[]));
        assert_eq!(run.unwrap_err().to_string(), expected);
    }
}

#[test]
fn using_cannot_reshape_an_instance() {
    let model = Registry::new()
        .instance("kmeans", &arguments(value!({"k": 2})))
        .unwrap();
    let error = model
        .run("assign", &arguments(value!({"k": 3})))
        .unwrap_err();
    assert_eq!(error.parameter(), Some("k"));
}

#[test]
fn a_run_says_which_fields_it_reads() {
    for (name, using, fields) in [
        ("naive_bayes.learn", value!({"label": "y"}), value!(["y"])),
        (
            "naive_bayes.learn",
            value!({"label": "y", "fields": "a.b"}),
            value!(["y", "a.b"]),
        ),
        (
            "naive_bayes.classify",
            value!({"label": "y", "fields": "a"}),
            value!(["a"]),
        ),
        ("association_rules.mine", value!({}), value!(["items"])),
        ("bursts.watch", value!({}), value!([])),
        ("bursts.watch", value!({"key": "word"}), value!(["word"])),
    ] {
        let run = Driver::new(name, using).run;
        let needs = Value::from_iter(run.needs().iter().map(ToString::to_string));
        assert_eq!(needs, fields, "{name}");
    }
}
