//! Runs the cases of `tests/cases/` through the binary, on the engine and on the reference
//! evaluator. `tests/cases/README.md` describes them.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::shell::{Done, Shell, files, repository};

#[test]
fn cases_pass_on_the_engine() {
    assert_all_pass(&small_cases(), &[]);
}

#[test]
fn cases_pass_on_the_reference_evaluator() {
    assert_all_pass(&small_cases(), &["--reference"]);
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn real_data_gives_the_known_results() {
    let shared = PathBuf::from(std::env::var_os("HARKEN_SHARED").expect("HARKEN_SHARED is set"));
    let cases = load(&shared.join("conformance/real.toml"));
    assert!(!cases.is_empty());
    assert_all_pass(&cases, &[]);
    assert_all_pass(&cases, &["--reference"]);
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Case {
    #[serde(skip)]
    pub(crate) file: PathBuf,
    pub(crate) name: String,
    pub(crate) query: String,
    tier: Option<String>,
    pub(crate) refused_at: Option<u32>,
    yes: Vec<String>,
    no: Vec<String>,
    pub(crate) events: String,
    results: String,
    pub(crate) tables: BTreeMap<String, String>,
    pub(crate) inputs: toml::Table,
    results_file: Option<PathBuf>,
}

pub(crate) fn small_cases() -> Vec<Case> {
    files(&repository().join("tests/cases"), "toml")
        .iter()
        .flat_map(|file| load(file))
        .collect()
}

pub(crate) fn load(file: &Path) -> Vec<Case> {
    #[derive(Deserialize)]
    struct Cases {
        case: Vec<Case>,
    }
    let cases: Cases = toml::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    cases
        .case
        .into_iter()
        .map(|case| Case {
            file: file.to_owned(),
            ..case
        })
        .collect()
}

fn assert_all_pass(cases: &[Case], flags: &[&str]) {
    assert!(!cases.is_empty());
    let failure = |case: &Case| {
        Some(format!(
            "{}: {}: {}",
            case.file.display(),
            case.name,
            case.check(flags).err()?
        ))
    };
    let failures: Vec<_> = cases.iter().filter_map(failure).collect();
    assert!(
        failures.is_empty(),
        "{} of {} failed:\n{}",
        failures.len(),
        cases.len(),
        failures.join("\n")
    );
}

impl Case {
    fn check(&self, flags: &[&str]) -> Result<(), String> {
        let shell = Shell::new();
        shell.write("query.hk", &self.query);
        if let Some(line) = self.refused_at {
            let done = shell.harken(&["check", "query.hk"]);
            let is_refused =
                done.status == Some(2) && done.stderr.contains(&format!("query.hk:{line}:"));
            return is_refused
                .then_some(())
                .ok_or(format!("not refused at line {line}: {done:?}"));
        }
        if let Some(tier) = &self.tier {
            let plans = succeeded(shell.harken(&["explain", "--json", "query.hk"]))?;
            let found = &plans.last().ok_or("no plan")?["tier"];
            if found != tier {
                return Err(format!("tier {found}, expected {tier}"));
            }
        }
        let (inputs, expected) = match &self.results_file {
            Some(results) => self.real_inputs(results),
            None => self.small_inputs(&shell),
        };
        let mut args = vec!["run", "query.hk"];
        args.extend(
            inputs
                .iter()
                .map(String::as_str)
                .chain(flags.iter().copied()),
        );
        compare(&expected, &succeeded(shell.harken(&args))?)
    }

    fn real_inputs(&self, results: &Path) -> (Vec<String>, Vec<Row>) {
        let home = self.file.parent().unwrap();
        let named = |name: &str, path: &str| format!("{name}={}", home.join(path).display());
        let inputs = self
            .inputs
            .iter()
            .map(|(subject, path)| named(subject, path.as_str().unwrap()));
        let tables = self
            .tables
            .iter()
            .map(|(name, path)| format!("--table={}", named(name, path)));
        let results = flate2::read::GzDecoder::new(File::open(home.join(results)).unwrap());
        let args = inputs
            .chain(tables)
            .chain(["--time=time".to_owned()])
            .collect();
        (args, rows(&std::io::read_to_string(results).unwrap()))
    }

    fn small_inputs(&self, shell: &Shell) -> (Vec<String>, Vec<Row>) {
        let (mut events, mut results) = (rows(&self.events), rows(&self.results));
        for (second, data) in self.yes.iter().chain(&self.no).enumerate() {
            let row = |name: &str| Row {
                name: name.into(),
                time: time(&second.to_string()),
                data: data.clone(),
            };
            events.push(row("e"));
            results.extend((second < self.yes.len()).then(|| row("query")));
        }
        let envelope = |Row { name, time, data }: &Row| {
            format!(
                "{{\"subject\":{},\"time\":\"{time}\",\"data\":{data}}}\n",
                json!(name)
            )
        };
        shell.write(
            "events.ndjson",
            events.iter().map(envelope).collect::<String>(),
        );
        let mut args = vec!["--envelope".to_owned(), "events.ndjson".to_owned()];
        for (name, text) in &self.tables {
            shell.write(&format!("{name}.csv"), text);
            args.push(format!("--table={name}={name}.csv"));
        }
        (args, results)
    }
}

fn succeeded(done: Done) -> Result<Vec<Value>, String> {
    match done.status {
        Some(0) => Ok(done.json()),
        status => Err(format!("exit status {status:?}: {}", done.stderr)),
    }
}

/// An event on a subject, or a result of a subscription. The data stays as it was spelled.
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) time: Timestamp,
    pub(crate) data: String,
}

pub(crate) fn rows(text: &str) -> Vec<Row> {
    let row = |line: &str| {
        let (name, rest) = line.trim_start().split_once(' ').expect(line);
        let (stamp, data) = rest.trim_start().split_once(' ').expect(line);
        Row {
            name: name.into(),
            time: time(stamp),
            data: data.into(),
        }
    };
    text.lines()
        .filter(|line| !line.trim().is_empty())
        .map(row)
        .collect()
}

/// RFC 3339, or seconds with up to nine decimals.
fn time(text: &str) -> Timestamp {
    text.parse().unwrap_or_else(|_| {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        Timestamp::from_nanosecond(format!("{whole}{fraction:0<9}").parse().expect(text)).unwrap()
    })
}

/// A topic's results must come in time order; ties may come in any.
pub(crate) fn compare(expected: &[Row], envelopes: &[Value]) -> Result<(), String> {
    let mut waiting: BTreeMap<_, Vec<Value>> = BTreeMap::new();
    for row in expected {
        waiting
            .entry((row.name.as_str(), row.time))
            .or_default()
            .push(serde_json::from_str(&row.data).unwrap());
    }
    let mut latest = BTreeMap::new();
    for envelope in envelopes {
        let name = envelope["subject"]
            .as_str()
            .and_then(|subject| subject.strip_prefix("topics.default."));
        let (name, time) = (
            name.ok_or("no topic")?,
            time(envelope["time"].as_str().ok_or("no time")?),
        );
        if latest.insert(name, time) > Some(time) {
            return Err(format!("out of order: {envelope}"));
        }
        let tied = waiting.entry((name, time)).or_default();
        match tied.iter().position(|data| same(data, &envelope["data"])) {
            Some(index) => drop(tied.remove(index)),
            None => return Err(format!("got {envelope}, expected one of {}", json!(tied))),
        }
    }
    match waiting.iter().find(|(_, tied)| !tied.is_empty()) {
        Some(((name, time), tied)) => Err(format!("{name} at {time}: missing {}", tied[0])),
        None => Ok(()),
    }
}

/// Floats agree to nine digits, and times however they are spelled.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .all(|(key, value)| right.get(key).is_some_and(|other| same(value, other)))
        }
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .zip(right)
                    .all(|(left, right)| same(left, right))
        }
        (Value::String(left), Value::String(right)) => {
            left == right
                || left
                    .parse::<Timestamp>()
                    .is_ok_and(|time| right.parse().ok() == Some(time))
        }
        (Value::Number(left), Value::Number(right)) if left.is_f64() || right.is_f64() => {
            let (left, right) = (left.as_f64().unwrap(), right.as_f64().unwrap());
            (left - right).abs() <= 1e-9 * left.abs().max(right.abs()).max(1.0)
        }
        _ => left == right,
    }
}

#[test]
fn the_comparison_notices_every_kind_of_difference() {
    let expected = rows("q 1 {\"n\":1}\nq 2.5 {\"n\":0.3}");
    let result = |time: &str, n: Value| json!({"subject": "topics.default.q", "time": time, "data": {"n": n}});
    let (first, second) = (result("1", json!(1)), result("2.5", json!(0.1 + 0.2)));
    assert_eq!(compare(&expected, &[first.clone(), second.clone()]), Ok(()));
    for wrong in [
        vec![first.clone()],
        vec![second.clone(), first.clone()],
        vec![first.clone(), first.clone(), second.clone()],
        vec![result("1", json!("1")), second],
        vec![first, result("2.5", json!(0.3001))],
    ] {
        assert!(compare(&expected, &wrong).is_err(), "{wrong:?}");
    }
}
