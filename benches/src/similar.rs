//! How long it takes to find the subscriptions that are like one.

use std::path::PathBuf;
use std::time::Instant;

use harken_kinship::{Definition, Index, Relation};
use harken_lang::{Script, Topic};

use crate::Outcome;
use crate::process::{Harken, Measured};
use crate::table::{self, figure, verdict};
use crate::workload::{Family, SUBJECT, Workload};

const TARGET_SIZE: u32 = 100_000;
const TARGET_MS: f64 = 100.0;
const FAMILIES: [Family; 3] = [Family::Equality, Family::Alerts, Family::Targeting];
const OWNERS: u32 = 10;
/// So that there are results to compare.
const EVENTS: u64 = 200;

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    /// How many subscriptions
    #[arg(long, default_value_t = TARGET_SIZE, value_parser = clap::value_parser!(u32).range(10..))]
    size: u32,
    /// How many of them are asked about
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    asks: u32,
    /// The binary to measure [default: that of this workspace, which is built]
    #[arg(long, value_name = "FILE")]
    harken: Option<PathBuf>,
}

impl Options {
    fn asked(&self) -> impl Iterator<Item = u32> {
        (0..self.size.min(self.asks)).map(|it| (u64::from(it) * 7919 % u64::from(self.size)) as u32)
    }
}

pub(crate) fn run(options: &Options) -> Outcome {
    measure(options).map_err(|error| error.to_string())
}

fn measure(options: &Options) -> Measured<()> {
    table::begin(
        "Similar subscriptions",
        "Milliseconds to find all that are like one subscription: by the index, and by putting \
         every pair that it is in to the same test.",
        &[
            "workload",
            "subscriptions",
            "indexing, s",
            "implications an answer",
            "index, median",
            "index, slowest",
            "scan, median",
            "scan / index",
        ],
    );
    FAMILIES
        .into_iter()
        .try_for_each(|it| beside_a_scan(it, options))?;
    table::begin(
        "`harken similar`",
        "Milliseconds for the whole command, with up to 100 explained, against a broker whose ten \
         owners have opted in and have had results. The first comes right after they opt in, and \
         waits for the index.",
        &[
            "workload",
            "subscriptions",
            "first",
            "median",
            "slowest",
            "target",
        ],
    );
    FAMILIES
        .into_iter()
        .try_for_each(|it| in_a_broker(it, options))
}

fn beside_a_scan(family: Family, options: &Options) -> Measured<()> {
    let workload = Workload::new(family);
    let text = String::from_iter((0..options.size).map(|id| workload.statement(id)));
    let definitions =
        Script::new("all.hk", text.as_bytes()).map(|it| it.map(|it| Definition::of(&it)));
    let definitions = definitions.collect::<Result<Vec<_>, _>>();
    let definitions = definitions.map_err(|it| it.render(false))?;
    let topics = Vec::from_iter(
        options
            .asked()
            .map(|id| definitions[id as usize].topic().clone()),
    );
    let mut index = Index::default();
    let (indexing, ()) = timed(|| definitions.into_iter().for_each(|it| index.put(it)));
    let (mut by_index, mut by_scan, mut implications) = (Vec::new(), Vec::new(), 0);
    for topic in &topics {
        let found = timed(|| index.similar(topic, &|_| true));
        let scanned = timed(|| index.similar_by_scan(topic, &|_| true));
        if found.1 != scanned.1 {
            let Topic { name, .. } = topic;
            return Err(format!("the index and the scan disagree on {name}").into());
        }
        implications += found
            .1
            .iter()
            .filter(|it| it.relation != Relation::Overlap)
            .count();
        by_index.push(found.0);
        by_scan.push(scanned.0);
    }
    let ((median, slowest), (scan, _)) = (median_and_most(by_index), median_and_most(by_scan));
    table::row(&[
        family.name().into(),
        figure(options.size.into()),
        figure(indexing / 1e3),
        figure(implications as f64 / topics.len() as f64),
        figure(median),
        figure(slowest),
        figure(scan),
        figure(scan / median),
    ]);
    Ok(())
}

fn in_a_broker(family: Family, options: &Options) -> Measured<()> {
    let (harken, workload) = (
        Harken::new(options.harken.as_deref())?,
        Workload::new(family),
    );
    let _broker = harken.serve("1h")?;
    let owner = |id: u32| format!("--owner=analyst{}", id % OWNERS);
    for first in 0..OWNERS {
        let hers = (first..options.size).step_by(OWNERS as usize);
        harken.write("hers.hk", hers.map(|id| workload.statement(id)))?;
        harken.call(&["sub", "apply", "hers.hk", &owner(first)])?;
    }
    harken.write("events", (0..EVENTS).map(|it| workload.event(it) + "\n"))?;
    harken.call(&["pub", &format!("{SUBJECT}=events"), "--batch=1"])?;
    harken.await_matching()?;
    // It answers once all results so far are stored.
    harken.call(&["collab", "status"])?;
    for first in 0..OWNERS {
        harken.call(&["collab", "on", &owner(first)])?;
    }
    let ask = |id: u32| {
        let name = format!("s{id}");
        let (took, outcome) =
            timed(|| harken.call(&["similar", &name, "--json", "--limit=100", &owner(id)]));
        outcome.map(|_| took)
    };
    let first = ask(0)?;
    let (median, slowest) = median_and_most(options.asked().map(ask).collect::<Measured<_>>()?);
    table::row(&[
        family.name().into(),
        figure(options.size.into()),
        figure(first),
        figure(median),
        figure(slowest),
        match options.size {
            TARGET_SIZE => verdict("100 ms for the slowest", slowest <= TARGET_MS),
            _ => "–".into(),
        },
    ]);
    Ok(())
}

/// In milliseconds.
fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let began = Instant::now();
    let outcome = work();
    (began.elapsed().as_secs_f64() * 1e3, outcome)
}

fn median_and_most(mut all: Vec<f64>) -> (f64, f64) {
    all.sort_by(f64::total_cmp);
    (all[all.len() / 2], all[all.len() - 1])
}
