//! Test-then-train accuracy and rows a second, beside river's.

use std::time::Duration;

use harken_lang::{Path, Value};

use super::data::{LABEL, Stream};
use super::river::{River, VERSION};
use super::{query, seconds};
use crate::Outcome;
use crate::table::{self, figure, verdict};

/// A name, the task and further parameters, river's model, and the goal for the ratio of rates.
const CASES: [(&str, &str, &str, &str, f64); 3] = [
    (
        "naive Bayes",
        "naive_bayes",
        "",
        "naive_bayes.GaussianNB",
        20.0,
    ),
    (
        "Hoeffding tree",
        "hoeffding_tree",
        "",
        "tree.HoeffdingTreeClassifier",
        2.0,
    ),
    (
        "ten bagged trees",
        "ensemble",
        r#", method = "bagging", members = 10"#,
        "forest.ARFClassifier",
        20.0,
    ),
];

pub(super) fn run(streams: &[Stream], river: &River, round: Duration) -> Outcome {
    table::begin(
        "Classifiers",
        &format!(
            "Test, then train, beside river {VERSION}. Rates are rows for each second of processor time. Both parse \
             JSON, and harken also writes each result as JSON. *No change* repeats the last label."
        ),
        &[
            "stream",
            "model",
            "river's",
            "accuracy",
            "river",
            "no change",
            "rows/s",
            "river",
            "ratio",
            "goal",
        ],
    );
    let percent = |share: f64| format!("{:.2}%", 100.0 * share);
    for stream in streams {
        let labels = stream
            .lines
            .iter()
            .map(|line| field(line.as_bytes(), LABEL));
        let labels: Vec<Value> = labels.collect();
        let no_change = accuracy(&labels, labels.get(1..).unwrap_or_default());
        for (name, kind, parameters, peer, goal) in CASES {
            let tail = format!(r#"run {kind}.evaluate using label = "{LABEL}"{parameters}"#);
            let mut predictions = Vec::new();
            query(&tail, &stream.lines, |result| {
                predictions.push(field(result, "prediction"))
            })?;
            if predictions.len() != labels.len() {
                return Err(format!(
                    "{name} answered {} of {} rows",
                    predictions.len(),
                    labels.len()
                ));
            }
            let pass = || {
                query(&tail, &stream.lines, |result| {
                    _ = std::hint::black_box(result)
                })
            };
            let rate = labels.len() as f64 / seconds(round, pass)?;
            let theirs = river.score(peer, stream, round)?;
            let ratio = rate / theirs.rows_per_second;
            table::row(&[
                stream.name.clone(),
                name.into(),
                format!("`{}`", peer.rsplit('.').next().unwrap_or(peer)),
                percent(accuracy(&predictions, &labels)),
                percent(theirs.accuracy),
                percent(no_change),
                figure(rate),
                figure(theirs.rows_per_second),
                format!("{}×", figure(ratio)),
                verdict(&format!("{goal}×"), ratio >= goal),
            ]);
        }
    }
    Ok(())
}

fn field(json: &[u8], name: &str) -> Value {
    Path::key(name).read(&Value::from_json(json).unwrap_or_default())
}

/// Rows with no prediction are not scored.
fn accuracy(predictions: &[Value], labels: &[Value]) -> f64 {
    let scored = predictions
        .iter()
        .zip(labels)
        .filter(|(prediction, _)| !prediction.is_null());
    scored
        .clone()
        .filter(|(prediction, label)| prediction == label)
        .count() as f64
        / scored.count() as f64
}
