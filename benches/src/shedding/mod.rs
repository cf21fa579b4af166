//! How much of a join's result is kept under a budget: at random, by PROB, and at best.

mod case;
mod optimum;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use case::{Case, Pair};
use fastrand::Rng;
use harken_lang::Script;
use harken_shedding::{Budget, Lane, Offer};

use crate::Outcome;
use crate::table::{self, figure, verdict};

/// In percent of what the exact join needs. The targets are for the first.
const BUDGETS: [usize; 3] = [10, 25, 50];
/// Random shedding is the mean over these.
const SEEDS: std::ops::Range<u64> = 0..5;

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    /// Holds flights.ndjson.gz and weather.ndjson.gz [default: data in HARKEN_SHARED]
    #[arg(long, value_name = "FOLDER")]
    data: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Outcome {
    let usual = std::env::var_os("HARKEN_SHARED").map(|it| Path::new(&it).join("data"));
    let mut cases = vec![Case::skewed()];
    match options.data.clone().or(usual) {
        Some(folder) => cases.push(Case::flights(&folder)?),
        None => {
            println!("\nFlights with weather are not measured: `--data FOLDER` names the data.")
        }
    }
    let cases: Vec<_> = cases.into_iter().map(|it| (it.pairs(), it)).collect();
    table::begin(
        "Shedding: the joins",
        "With no limit, the lane must find exactly the pairs that a plain loop does. The times are for each event: \
         with no limit, and with no budget, when it only reads the key and counts it.",
        &[
            "join",
            "query",
            "events",
            "pairs",
            "most stored",
            "ns, matched",
            "ns, shed",
        ],
    );
    cases
        .iter()
        .try_for_each(|(pairs, case)| describe(case, pairs))?;
    table::begin(
        "Shedding: short of room",
        "Every event meets those that are stored, and then at most so many stay. Left for recovery are the pairs \
         that were not kept, and the events that lack one of their pairs.",
        &[
            "join",
            "room",
            "policy",
            "pairs kept",
            "pairs left",
            "events left",
            "target",
        ],
    );
    cases
        .iter()
        .try_for_each(|(pairs, case)| short_of_room(case, pairs))?;
    table::begin(
        "Shedding: short of work",
        "An event that is shed meets no other. A unit of work is an event or a pair, and random shedding gets as \
         much as PROB used. No flow gives the optimum here.",
        &[
            "join",
            "budget",
            "work used",
            "policy",
            "pairs kept",
            "pairs left",
            "events left",
        ],
    );
    cases
        .iter()
        .try_for_each(|(pairs, case)| short_of_work(case, pairs))
}

fn describe(case: &Case, pairs: &[Pair]) -> Outcome {
    let timed = |budget| {
        let began = Instant::now();
        let (kept, _) = by_lane(case, Lane::new(0), budget)?;
        Ok::<_, String>((
            kept,
            began.elapsed().as_nanos() as f64 / case.events.len() as f64,
        ))
    };
    let ((all, matched), (_, shed)) = (timed(Budget::UNLIMITED)?, timed(Budget::per_second(0.0))?);
    if all != pairs {
        return Err(format!(
            "{}: the lane's {} pairs are not the {} exact ones",
            case.name,
            all.len(),
            pairs.len()
        ));
    }
    let counts = [case.events.len(), pairs.len(), case.peak()].map(|it| it.to_string());
    table::row(
        &[
            &[case.name.into(), format!("`{}`", case.query())][..],
            &counts,
            &[figure(matched), figure(shed)],
        ]
        .concat(),
    );
    Ok(())
}

fn short_of_room(case: &Case, pairs: &[Pair]) -> Outcome {
    for percent in BUDGETS {
        let room = case.peak() * percent / 100;
        let random = Score::mean(case, pairs, |rng| {
            evicting_at_random(case, pairs, room, rng)
        });
        let prob = Score::of(
            case,
            pairs,
            &by_lane(case, Lane::new(0).stored(room), Budget::UNLIMITED)?.0,
        );
        let best = Score::of(case, pairs, &optimum::kept(case.events.len(), pairs, room));
        if prob.kept.max(random.kept) > best.kept {
            return Err(format!(
                "{}: a policy beats the optimum with room for {room}",
                case.name
            ));
        }
        let (times, part) = (prob.kept / random.kept, prob.kept / best.kept);
        let mut judged = [
            format!("{times:.2} times random"),
            format!("{} of the optimum", percentage(part)),
        ];
        if (case.name, percent) == ("skewed", BUDGETS[0]) {
            judged[0] += &format!(" ({})", verdict("2", times >= 2.0));
            judged[1] += &format!(" ({})", verdict("90%", part >= 0.9));
        }
        for (policy, score, target) in [
            ("random", random, String::new()),
            ("PROB", prob, judged.join(", ")),
            ("optimum", best, String::new()),
        ] {
            let lead = [
                case.name.into(),
                format!("{room} ({percent}%)"),
                policy.into(),
            ];
            table::row(&[&lead[..], &score.cells(pairs), &[target]].concat());
        }
    }
    Ok(())
}

fn short_of_work(case: &Case, pairs: &[Pair]) -> Outcome {
    let (events, results) = (case.events.len() as f64, pairs.len() as f64);
    for percent in BUDGETS {
        let budget =
            Budget::per_second((events + results) / case.seconds() * percent as f64 / 100.0);
        let (kept, work) = by_lane(case, Lane::new(0), budget)?;
        // Taking each event with this chance costs `chance * events + chance² * results`.
        let chance = ((events * events + 4.0 * results * work).sqrt() - events) / (2.0 * results);
        let random = Score::mean(case, pairs, |rng| {
            let taken: Vec<_> = case.events.iter().map(|_| rng.f64() < chance).collect();
            pairs
                .iter()
                .copied()
                .filter(|it| taken[it.0] && taken[it.1])
                .collect()
        });
        for (policy, score) in [("random", random), ("PROB", Score::of(case, pairs, &kept))] {
            let lead = [
                case.name.into(),
                format!("{percent}%"),
                percentage(work / (events + results)),
                policy.into(),
            ];
            table::row(&[&lead[..], &score.cells(pairs)].concat());
        }
    }
    Ok(())
}

/// The pairs that a real lane gives, and the work that it does.
fn by_lane(case: &Case, mut lane: Lane, budget: Budget) -> Outcome<(Vec<Pair>, f64)> {
    for subscription in Script::new(case.name, case.query().as_bytes()) {
        lane.add(subscription.map_err(|it| it.to_string())?, 0, 0)
            .map_err(|it| it.to_string())?;
    }
    lane.set_budget(budget);
    let (mut pairs, mut results) = (Vec::new(), Vec::new());
    for (position, event) in (0..).zip(&case.events) {
        let offer = Offer::new(
            case.subjects[event.side],
            event.json.as_bytes(),
            event.time,
            position,
        );
        lane.offer(offer, &mut results)
            .map_err(|it| it.to_string())?;
        pairs.extend(
            results
                .drain(..)
                .map(|it| (it.causes[0] as usize, it.causes[1] as usize)),
        );
    }
    Ok((pairs, lane.totals().work as f64))
}

/// When the store is over full, any of its events is as likely to go as another, the new one included.
fn evicting_at_random(case: &Case, pairs: &[Pair], room: usize, rng: &mut Rng) -> Vec<Pair> {
    let (mut stored, mut held_until) = (Vec::new(), vec![usize::MAX; case.events.len()]);
    for event in 0..case.events.len() {
        stored.retain(|it| case.is_near(*it, event));
        stored.push(event);
        if stored.len() > room {
            held_until[stored.swap_remove(rng.usize(..stored.len()))] = event;
        }
    }
    pairs
        .iter()
        .copied()
        .filter(|&(earlier, later)| later <= held_until[earlier])
        .collect()
}

/// Shares of the exact pairs, and of all events.
#[derive(Clone, Copy)]
struct Score {
    kept: f64,
    events_left: f64,
}

impl Score {
    fn of(case: &Case, pairs: &[Pair], kept: &[Pair]) -> Score {
        let kept: BTreeSet<_> = kept.iter().collect();
        let left: Vec<_> = pairs.iter().filter(|it| !kept.contains(it)).collect();
        let events: BTreeSet<_> = left.iter().flat_map(|it| [it.0, it.1]).collect();
        Score {
            kept: 1.0 - left.len() as f64 / pairs.len() as f64,
            events_left: events.len() as f64 / case.events.len() as f64,
        }
    }

    fn mean(case: &Case, pairs: &[Pair], policy: impl Fn(&mut Rng) -> Vec<Pair>) -> Score {
        let scores: Vec<_> = SEEDS
            .map(|seed| Score::of(case, pairs, &policy(&mut Rng::with_seed(seed))))
            .collect();
        let mean = |of: fn(&Score) -> f64| scores.iter().map(of).sum::<f64>() / scores.len() as f64;
        Score {
            kept: mean(|it| it.kept),
            events_left: mean(|it| it.events_left),
        }
    }

    fn cells(self, pairs: &[Pair]) -> [String; 3] {
        let left = (1.0 - self.kept) * pairs.len() as f64;
        [
            percentage(self.kept),
            format!("{left:.0}"),
            percentage(self.events_left),
        ]
    }
}

fn percentage(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
