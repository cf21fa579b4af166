//! What a policy costs: one engine on `alerts`, with none and with a rule for each of its owners.

use std::sync::Arc;
use std::time::Instant;

use harken_lang::policy::Policy;
use harken_lang::{Name, Script, Tables, Time};
use harken_matcher::{Engine, Input, Mode};

use crate::rate::{DISTINCT_EVENTS, Rate, Rounds};
use crate::table::{self, figure, verdict};
use crate::workload::{Family, SUBJECT, Workload};
use crate::{Outcome, fail_on};

/// Subscriptions test the last three.
const HIDDEN: [&str; 10] = [
    "id",
    "bid",
    "ask",
    "side",
    "settled",
    "source",
    "source.seq",
    "volume",
    "venue",
    "tags",
];
const CHECKED_EVENTS: usize = 200;
/// The engine is timed this often without the policy and with it, in turn.
const TURNS: usize = 5;

#[derive(clap::Parser)]
pub(crate) struct Options {
    /// How many subscriptions
    #[arg(long, default_value_t = 100_000)]
    size: u32,
    /// How many owners share them, each with a rule of her own
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    owners: u32,
    #[command(flatten)]
    rounds: Rounds,
}

type Condition = fn(u32) -> String;

/// A rule that denies an event saves its delivery, so those that deny least are the hardest.
const CONDITIONS: [(&str, Condition); 2] = [
    ("nearly every event", |owner| {
        format!("currency = 'USD' and volume > {owner}")
    }),
    ("about half", |owner| {
        let venues = [0, 1, 3, 5].map(|it| format!("'VEN{}'", (owner + it) % 8));
        format!("venue in ({}) and volume > {owner}", venues.join(", "))
    }),
];

pub(crate) fn run(options: &Options) -> Outcome {
    let workload = Workload::new(Family::Alerts);
    let events = Vec::from_iter((0..DISTINCT_EVENTS).map(|it| workload.event(it)));
    let mut engine = load(&workload, options)?;
    let caption = format!(
        "`alerts` with {} subscriptions. {} owners have a rule each, and every other rule hides up to \
         three fields. The median of {TURNS} turns.",
        figure(options.size.into()),
        figure(options.owners.into())
    );
    let columns = [
        "a rule allows",
        "events/s, open",
        "under the policy",
        "results/event, open",
        "under the policy",
        "ms to apply",
        "cost",
    ];
    table::begin("A policy", &caption, &columns);
    let mut faults = Vec::new();
    for (allowed, condition) in CONDITIONS {
        let policy = policy(options.owners, condition)?;
        faults.extend(check(&mut engine, &policy, &events[..CHECKED_EVENTS]).err());
        let mut turns = [(); TURNS].map(|()| turn(&mut engine, &policy, &events, options.rounds));
        turns.sort_by(|a, b| a.cost().total_cmp(&b.cost()));
        let turn = &turns[TURNS / 2];
        let target = verdict("at most 30%", turn.cost() <= 0.3);
        table::row(&[
            allowed.into(),
            figure(turn.open.events_per_second),
            figure(turn.governed.events_per_second),
            figure(turn.open.results_per_event),
            figure(turn.governed.results_per_event),
            figure(turn.millis_to_apply),
            format!("{:.0}% ({target})", 100.0 * turn.cost()),
        ]);
    }
    fail_on(faults)
}

fn owner(number: u32) -> Name {
    format!("u{number}").parse().expect("it is a name")
}

fn load(workload: &Workload, options: &Options) -> Outcome<Engine> {
    let mut engine = Engine::new();
    for number in 0..options.owners {
        let hers = (number..options.size).step_by(options.owners as usize);
        let text = String::from_iter(hers.map(|id| workload.statement(id)));
        let script = Script::new("alerts.hk", text.as_bytes()).owner(owner(number));
        let applied = engine.apply(script, Mode::Add, 0);
        applied.map_err(|errors| errors[0].message().to_owned())?;
    }
    Ok(engine)
}

fn policy(owners: u32, condition: Condition) -> Outcome<Arc<Policy>> {
    let mut random = fastrand::Rng::with_seed(0);
    let rules = (0..owners).map(|number| {
        let hidden = (0..random.usize(1..=3)).map(|_| HIDDEN[random.usize(..HIDDEN.len())]);
        let hide = match number % 2 {
            0 => String::new(),
            _ => format!(" hide {}", Vec::from_iter(hidden).join(", ")),
        };
        let (owner, condition) = (owner(number), condition(number));
        format!("allow {owner} on {SUBJECT} where {condition}{hide};\n")
    });
    let text = format!("admin root;\n{}", String::from_iter(rules));
    let policy = Policy::parse("policy.hk", &text);
    policy.map(Arc::new).map_err(|errors| errors[0].to_string())
}

struct Turn {
    open: Rate,
    governed: Rate,
    millis_to_apply: f64,
}

impl Turn {
    fn cost(&self) -> f64 {
        1.0 - self.governed.events_per_second / self.open.events_per_second
    }
}

fn turn(engine: &mut Engine, policy: &Arc<Policy>, events: &[String], rounds: Rounds) -> Turn {
    let open = rate(engine, events, rounds);
    let began = Instant::now();
    engine.apply_policy(policy.clone(), Time::MIN);
    let millis_to_apply = began.elapsed().as_secs_f64() * 1e3;
    let governed = rate(engine, events, rounds);
    engine.remove_policy();
    Turn {
        open,
        governed,
        millis_to_apply,
    }
}

fn rate(engine: &mut Engine, events: &[String], rounds: Rounds) -> Rate {
    let mut results = Vec::new();
    rounds.cycling(events, |event| {
        results.clear();
        let input = Input::new(SUBJECT, event.as_bytes());
        let pushed = engine.push(input, &mut |it| {
            results.push((it.serial(), it.data().len()))
        });
        pushed.expect("generated events are valid");
        std::hint::black_box(&results).len()
    })
}

/// Each owner must get what an open engine gives her for the event as she sees it.
fn check(engine: &mut Engine, policy: &Arc<Policy>, events: &[String]) -> Outcome {
    let mut expected = Vec::new();
    for owner in policy.owners() {
        let clearance = policy.clearance(owner, &Tables::new());
        for (at, event) in events.iter().enumerate() {
            let shown = clearance.show(SUBJECT, event.as_bytes(), None, &[]);
            let hers = shown
                .iter()
                .flat_map(|it| results(engine, at, it, Some(owner)));
            expected.extend(hers);
        }
    }
    expected.sort();
    engine.apply_policy(policy.clone(), Time::MIN);
    let actual = events.iter().enumerate();
    let actual =
        Vec::from_iter(actual.flat_map(|(at, it)| results(engine, at, it.as_bytes(), None)));
    engine.remove_policy();
    match actual == expected {
        true => Ok(()),
        false => Err("the results under a policy are not those of the masked events".into()),
    }
}

fn results(
    engine: &mut Engine,
    at: usize,
    event: &[u8],
    owner: Option<&Name>,
) -> Vec<(usize, u64, Vec<u8>)> {
    let mut found = Vec::new();
    let pushed = engine.push(Input::new(SUBJECT, event), &mut |it| {
        if owner.is_none_or(|owner| it.subscription().owner() == owner) {
            found.push((at, it.serial(), it.data().to_vec()));
        }
    });
    pushed.expect("generated events are valid");
    found
}
