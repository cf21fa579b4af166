//! Events a second through rules that keep state, beside Flink CEP and two Rust engines, with all
//! answers compared.

#[cfg(feature = "rust-peers")]
mod crates;
mod flink;
mod harken;
mod rule;
mod trial;

use std::path::PathBuf;
use std::time::Duration;

use flink::Flink;
use rule::{Case, Rules, THRESHOLD};
use trial::{Answers, Pass, Trial};

use crate::rate::DISTINCT_EVENTS;
use crate::table::{self, figure, verdict};
use crate::workload::{Family, Workload};
use crate::{Outcome, fail_on};

/// The least ratios with one rule.
const TIMES_FLINK: f64 = 5.0;
const TIMES_RUST: f64 = 2.0;

/// Above this many rules, a twentieth of the events keep the peers busy for long enough.
const MANY_RULES: usize = 1000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Contender {
    Harken,
    Flink,
    Varpulis,
    Rsigma,
}

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "sequences,counts,absences"
    )]
    case: Vec<Case>,
    /// How many rules; `busy` is one that takes every event
    #[arg(long, value_delimiter = ',', default_value = "busy,1,100,10000", value_parser = parse_rules)]
    rules: Vec<Rules>,
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "harken,flink,varpulis,rsigma"
    )]
    only: Vec<Contender>,
    /// The Python environment for Flink's jars, which is made if it is not there
    #[arg(long, value_name = "FOLDER", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/flink"))]
    venv: PathBuf,
    /// How long Flink runs before it is timed
    #[arg(long, value_name = "SECONDS", default_value_t = 4)]
    warm: u32,
    /// The least time for an engine's timed passes; raise it to profile
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 600)]
    round: u64,
}

fn parse_rules(text: &str) -> Outcome<Rules> {
    match (text, text.parse()) {
        ("busy", _) => Ok(Rules::Busy),
        (_, Ok(size @ 1..)) => Ok(Rules::Drawn(size)),
        _ => Err("expected `busy`, or a number above 0".into()),
    }
}

impl Contender {
    fn name(self) -> &'static str {
        match self {
            Contender::Harken => "harken",
            Contender::Flink => "Flink CEP",
            Contender::Varpulis => "varpulis-sase",
            Contender::Rsigma => "rsigma-eval",
        }
    }

    /// Why it cannot express a case.
    fn lack(self, case: Case) -> Option<&'static str> {
        match (self, case) {
            (Contender::Rsigma, Case::Sequences | Case::Absences) => {
                Some("a Sigma correlation cannot compare one event's volume with another's")
            }
            (Contender::Varpulis, Case::Absences) => {
                Some("a run that ends in a negation is dropped at its deadline, with no result")
            }
            _ => None,
        }
    }

    fn run(self, trial: &Trial<'_>, flink: &Outcome<Flink>) -> Outcome<Vec<Pass>> {
        match self {
            Contender::Harken => harken::run(trial),
            Contender::Flink => flink.as_ref()?.run(trial),
            #[cfg(feature = "rust-peers")]
            Contender::Varpulis => crates::varpulis::run(trial),
            #[cfg(feature = "rust-peers")]
            Contender::Rsigma => crates::rsigma::run(trial),
            #[cfg(not(feature = "rust-peers"))]
            Contender::Varpulis | Contender::Rsigma => {
                Err("it is built only with `--features rust-peers`".into())
            }
        }
    }
}

pub(crate) fn run(options: &Options) -> Outcome {
    let flink = match options.only.contains(&Contender::Flink) {
        true => Flink::install(&options.venv, options.warm.into()),
        false => Err("it was not asked for".into()),
    };
    let alerts = Workload::new(Family::Alerts);
    let events: Vec<_> = (0..DISTINCT_EVENTS).map(|at| alerts.event(at)).collect();
    begin_table(&options.only);
    let (mut notes, mut faults, mut stopped) = (Vec::new(), Vec::new(), Vec::new());
    for &case in &options.case {
        for &which in &options.rules {
            let rules = which.make();
            let size = match which {
                Rules::Busy => "1, busy".into(),
                Rules::Drawn(size) => figure(size.into()),
            };
            let share = if rules.len() > MANY_RULES { 20 } else { 1 };
            let trial = Trial {
                case,
                rules: &rules,
                events: &events[..events.len() / share],
                least: Duration::from_millis(options.round),
            };
            let place = format!("`{}` at {size}", case.name());
            let (mut cells, mut runs) = (vec![case.name().into(), size], Vec::new());
            for &contender in &options.only {
                let name = contender.name();
                cells.push(if let Some(lack) = contender.lack(case) {
                    notes.push(format!("{name}: {lack}"));
                    "cannot express it".into()
                } else if stopped.contains(&(contender, which)) {
                    "not tried".into()
                } else {
                    match contender.run(&trial, &flink) {
                        Ok(passes) => {
                            let rate = trial.rate(&passes);
                            runs.push((contender, rate, passes));
                            figure(rate)
                        }
                        Err(reason) => {
                            stopped.push((contender, which));
                            match contender {
                                Contender::Harken => faults.push(format!("{place}: {reason}")),
                                _ => notes.push(format!("{name} on {place}: {reason}")),
                            }
                            "stopped".into()
                        }
                    }
                });
            }
            cells.extend(standing(&runs, rules.len() == 1));
            cells.push(match agreement(&runs) {
                Ok(Some(answers)) if runs.len() > 1 => format!("yes: {}", answers.count),
                Ok(_) => "–".into(),
                Err(difference) => {
                    faults.push(format!("{place}: {difference}"));
                    "**no**".into()
                }
            });
            table::row(&cells);
        }
    }
    notes.sort();
    notes.dedup();
    if !stopped.is_empty() {
        notes.push("A peer that was stopped is not tried again with as many rules".into());
    }
    println!();
    notes.iter().for_each(|note| println!("- {note}"));
    fail_on(faults)
}

fn begin_table(contenders: &[Contender]) {
    let mut columns = vec!["case", "rules"];
    columns.extend(contenders.iter().map(|contender| contender.name()));
    columns.extend([
        "harken / Flink",
        "target",
        "harken / fastest Rust peer",
        "target",
        "same results",
    ]);
    let caption = format!(
        "Events a second, JSON bytes in and results out, by the CPU time of one thread: the median pass over {} \
         trades, or a twentieth as many above {MANY_RULES} rules. Flink {} is timed warm, and without its garbage collector. Drawn rules \
         start from an `alerts` condition, which few trades meet; the busy rule takes every trade, \
         by symbol. A count reports from {THRESHOLD} trades in a sliding window.",
        figure(DISTINCT_EVENTS as f64),
        flink::VERSION,
    );
    table::begin("Rules with state", &caption, &columns);
}

/// A contender, its events a second, and its timed passes.
type Run = (Contender, f64, Vec<Pass>);

/// harken's ratios to Flink and to the fastest Rust peer, each with its verdict.
fn standing(runs: &[Run], has_target: bool) -> Vec<String> {
    let fastest = |among: &[Contender]| {
        let runs = runs.iter().filter(|(it, ..)| among.contains(it));
        runs.map(|(_, rate, _)| *rate).reduce(f64::max)
    };
    let beside = |peers: &[Contender], least: f64| {
        let rates = fastest(&[Contender::Harken]).zip(fastest(peers));
        let ratio = rates.map(|(ours, theirs)| ours / theirs);
        let judged = ratio.filter(|_| has_target);
        [
            ratio.map(|ratio| format!("{}×", figure(ratio))),
            judged.map(|ratio| verdict(&format!("{least}×"), ratio >= least)),
        ]
    };
    let cells = [
        beside(&[Contender::Flink], TIMES_FLINK),
        beside(&[Contender::Varpulis, Contender::Rsigma], TIMES_RUST),
    ];
    let cells = cells.into_iter().flatten();
    cells.map(|cell| cell.unwrap_or("–".into())).collect()
}

/// The answers that every pass of every run gave.
fn agreement(runs: &[Run]) -> Outcome<Option<Answers>> {
    let mut all = runs
        .iter()
        .flat_map(|(it, _, passes)| passes.iter().map(|pass| (it.name(), pass.answers)));
    let Some((standard, expected)) = all.next() else {
        return Ok(None);
    };
    match all.find(|(_, answers)| *answers != expected) {
        None => Ok(Some(expected)),
        Some((name, answers)) => Err(format!(
            "{name} ({} results) and {standard} ({} results) disagree",
            answers.count, expected.count
        )),
    }
}
