//! Time and memory to load a file of subscriptions, and the cost of one change at that size.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use harken_lang::{Script, Topic};
use harken_matcher::{Engine, Mode};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::child::{self, Job};
use crate::table::{self, figure, verdict};
use crate::workload::{Family, Workload};
use crate::{Outcome, machine};

const CHANGES: u32 = 10_000;
const TARGET_SIZE: u32 = 1_000_000;

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    #[arg(long, value_delimiter = ',', default_value = "alerts,equality")]
    workload: Vec<Family>,
    /// How many subscriptions
    #[arg(long, default_value_t = TARGET_SIZE, value_parser = clap::value_parser!(u32).range(1..))]
    size: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    seconds: f64,
    peak_megabytes: Option<f64>,
    compile: Cost,
    add: Cost,
    remove: Cost,
}

/// Of one kind of call, in microseconds.
#[derive(Default, Serialize, Deserialize)]
struct Cost {
    total: f64,
    worst: f64,
    calls: u32,
}

impl Cost {
    fn time<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let returned = call();
        let micros = began.elapsed().as_secs_f64() * 1e6;
        self.total += micros;
        self.worst = self.worst.max(micros);
        self.calls += 1;
        returned
    }

    fn mean(&self) -> f64 {
        self.total / f64::from(self.calls)
    }

    fn cell(&self) -> String {
        format!("{:.1} / {:.0}", self.mean(), self.worst)
    }
}

pub(crate) fn run(options: &Options) -> Outcome {
    table::begin(
        "Loading",
        "From a file of text, on all cores, in a process of its own. Then up to 10,000 more are \
         compiled and added one by one, and as many old ones removed: mean / worst, in µs.",
        &[
            "workload",
            "subscriptions",
            "seconds",
            "peak MB",
            "compile one",
            "add one",
            "remove one",
            "targets",
        ],
    );
    let size = options.size;
    for &family in &options.workload {
        let file = write_script(&Workload::new(family), size)
            .map_err(|error| format!("cannot write a temporary file: {error}"))?;
        let report: Report = child::run(&Job::Load {
            family,
            size,
            script: file.path().into(),
        })?;
        let has_targets = size == TARGET_SIZE && family != Family::Targeting;
        table::row(&[
            family.name().into(),
            figure(size.into()),
            figure(report.seconds),
            report.peak_megabytes.map_or("unknown".into(), figure),
            report.compile.cell(),
            report.add.cell(),
            report.remove.cell(),
            if has_targets {
                verdicts(&report)
            } else {
                "–".into()
            },
        ]);
    }
    Ok(())
}

fn verdicts(report: &Report) -> String {
    let mut verdicts = vec![verdict("15 s", report.seconds <= 15.0)];
    verdicts.extend(
        report
            .peak_megabytes
            .map(|peak| verdict("400 MB", peak <= 400.0)),
    );
    verdicts.push(verdict("add in 20 µs", report.add.mean() <= 20.0));
    verdicts.push(verdict("remove in 20 µs", report.remove.mean() <= 20.0));
    verdicts.join("; ")
}

fn write_script(workload: &Workload, size: u32) -> io::Result<NamedTempFile> {
    let mut out = BufWriter::new(NamedTempFile::new()?);
    (0..size).try_for_each(|id| out.write_all(workload.statement(id).as_bytes()))?;
    Ok(out.into_inner()?)
}

/// Runs in a child process.
pub(crate) fn measure(family: Family, size: u32, script: &Path) -> Outcome<Report> {
    let began = Instant::now();
    let file = File::open(script).map_err(|error| error.to_string())?;
    let mut engine = Engine::new();
    engine
        .apply(Script::new("load.hk", BufReader::new(file)), Mode::Add, 0)
        .map_err(|errors| errors[0].to_string())?;
    let mut report = Report {
        seconds: began.elapsed().as_secs_f64(),
        peak_megabytes: machine::peak_megabytes(),
        compile: Cost::default(),
        add: Cost::default(),
        remove: Cost::default(),
    };
    let (workload, changes) = (Workload::new(family), CHANGES.min(size));
    for id in size..size + changes {
        let text = workload.statement(id);
        let compiled = report
            .compile
            .time(|| Script::new("add.hk", text.as_bytes()).next());
        let added = report.add.time(|| engine.apply(compiled, Mode::Add, 0));
        added.map_err(|errors| errors[0].to_string())?;
    }
    for id in (0..changes).map(|nth| nth * (size / changes)) {
        let topic = Topic::from_subject(&format!("topics.default.s{id}")).expect("it is a topic");
        let removed = report.remove.time(|| engine.remove(&topic));
        removed.map_err(|refusal| refusal.to_string())?;
    }
    Ok(report)
}
