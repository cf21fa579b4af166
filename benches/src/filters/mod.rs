//! Events a second through stateless subscriptions, beside the peers, with all answers compared.

mod trial;
mod watch;

use trial::Report;
pub(crate) use trial::Trial;
pub(crate) use watch::watched;

use crate::child::{self, Job};
use crate::contenders::Contender;
use crate::rate::Rounds;
use crate::table::{self, figure, verdict};
use crate::workload::Family;
use crate::{Outcome, fail_on};

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "equality,alerts,targeting"
    )]
    workload: Vec<Family>,
    /// How many subscriptions
    #[arg(long, value_delimiter = ',', default_value = "1000,100000,1000000", value_parser = clap::value_parser!(u32).range(1..))]
    size: Vec<u32>,
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "harken,scan,a-tree,quamina,counting"
    )]
    only: Vec<Contender>,
    #[command(flatten)]
    rounds: Rounds,
}

/// The least ratio of harken's rate to the fastest peer's.
fn target(family: Family, size: u32) -> Option<f64> {
    let ratios = match family {
        Family::Equality => [2.0, 150.0, 1500.0],
        Family::Alerts => [2.0, 150.0, 400.0],
        Family::Targeting => [3.0, 15.0, 20.0],
    };
    let column = [1000, 100_000, 1_000_000].iter().position(|&it| it == size);
    column.map(|column| ratios[column])
}

pub(crate) fn run(options: &Options) -> Outcome {
    let mut columns = vec!["workload", "subscriptions"];
    columns.extend(options.only.iter().map(|contender| contender.name()));
    columns.extend([
        "results an event",
        "harken / fastest peer",
        "target",
        "same ids",
    ]);
    table::begin(
        "Filters",
        "Events a second, JSON bytes in and ids out, on one thread: the median of three rounds. \
         The peers are the linear scan, a-tree and quamina.",
        &columns,
    );
    let mut sizes = options.size.clone();
    sizes.sort();
    let (mut notes, mut faults) = (Vec::new(), Vec::new());
    for &family in &options.workload {
        let mut stopped = Vec::new();
        for &size in &sizes {
            let place = format!("`{}` at {}", family.name(), figure(size.into()));
            let mut cells = vec![family.name().into(), figure(size.into())];
            let mut reports = Vec::new();
            for &contender in &options.only {
                let job = Job::Trial(Trial {
                    contender,
                    family,
                    size,
                    rounds: options.rounds,
                });
                if !contender.can_express(family) {
                    cells.push("cannot express it".into());
                    continue;
                }
                if stopped.contains(&contender) {
                    cells.push("not tried".into());
                    continue;
                }
                match child::run::<Report>(&job) {
                    Ok(report) => {
                        cells.push(figure(report.rate.events_per_second));
                        reports.push((contender, report));
                    }
                    Err(reason) => {
                        cells.push("stopped".into());
                        stopped.push(contender);
                        let note = format!("{} on {place}: {reason}", contender.name());
                        match contender {
                            Contender::ATree | Contender::Quamina => notes.push(note),
                            _ => faults.push(note),
                        }
                    }
                }
            }
            cells.extend(standing(&reports, target(family, size)));
            cells.push(agreement(&reports).unwrap_or_else(|difference| {
                faults.push(format!("{place}: {difference}"));
                "**no**".into()
            }));
            table::row(&cells);
        }
    }
    if !notes.is_empty() {
        println!("\nA peer that was stopped is not tried at a larger size.\n");
        notes.iter().for_each(|note| println!("- {note}"));
    }
    fail_on(faults)
}

/// Results an event, harken's ratio to the fastest peer, and its verdict.
fn standing(reports: &[(Contender, Report)], target: Option<f64>) -> [String; 3] {
    let fastest = |is_wanted: fn(Contender) -> bool| {
        let wanted = reports
            .iter()
            .filter(|(contender, _)| is_wanted(*contender));
        let rates = wanted.map(|(_, report)| report.rate);
        rates.max_by(|a, b| a.events_per_second.total_cmp(&b.events_per_second))
    };
    let ratio = fastest(|it| it == Contender::Harken)
        .zip(fastest(Contender::is_peer))
        .map(|(ours, theirs)| ours.events_per_second / theirs.events_per_second);
    let judge = |(ratio, least)| verdict(&format!("{least}×"), ratio >= least);
    [
        // The fastest has seen the most events.
        fastest(|_| true).map(|rate| figure(rate.results_per_event)),
        ratio.map(|ratio| format!("{}×", figure(ratio))),
        ratio.zip(target).map(judge),
    ]
    .map(|cell| cell.unwrap_or("–".into()))
}

/// Holds all to the one that answered the most probes, and says how many all of them answered.
fn agreement(reports: &[(Contender, Report)]) -> Outcome<String> {
    let mut reports: Vec<_> = reports.iter().collect();
    reports.sort_by_key(|(_, report)| report.answers.len());
    let [(_, shortest), .., (standard, longest)] = reports[..] else {
        return Ok("–".into());
    };
    for (contender, report) in reports {
        if let Some(probe) = report.first_difference(longest) {
            return Err(format!(
                "{} ({} ids) and {} ({} ids) disagree on probe {probe}",
                contender.name(),
                report.answers[probe].count,
                standard.name(),
                longest.answers[probe].count,
            ));
        }
    }
    let ids: usize = shortest.answers.iter().map(|answer| answer.count).sum();
    Ok(format!("yes: {} events, {ids} ids", shortest.answers.len()))
}
