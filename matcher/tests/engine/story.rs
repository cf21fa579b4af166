//! Generated lives of an engine: events, with changes of every kind between them.

use std::fmt::Write;

use fastrand::Rng;
use harken_lang::{Duration, Name, Object, Table, Time};
use harken_matcher::{Engine, Input, Mode, Output, Past, Quota, Timing};

use crate::drive::{Event, script, seconds, topic};
use crate::generate::{self, pick};
use crate::{mining, policy};

/// Keys, levels and columns that a change to the table moves.
const WITH_TABLES: [&str; 7] = [
    "from a where k in table names select n, k, v",
    "from a window sliding 4s by lookup(names, k).v as k select k, count() as v, min(n) as n",
    "from a as x then b as y where y.v = lookup(names, x.k).v within 9s select n, k, y.n as v",
    "from a as x then b within 9s by lookup(names, k).v once select n, k, v",
    "from a as x join b as y within 6s by lookup(names, k).v select n, k, y.n as v",
    "from a as x where v = 9 or exists (from b within 6s of x where v = lookup(names, x.k).v)",
    "from a as x then b where v > lookup(names, x.k).v within 9s select n, k, v",
];

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// With its position, and in a live engine the time of its arrival.
    Push(Event, u64, Option<Time>),
    Tick(Time),
    Apply(String, u64, Past),
    Remove(String),
    Pause(String),
    Resume(String, Past),
    /// To the oldest cohort.
    PushPast(Event),
    /// The oldest cohort, or the newest.
    Join(bool),
    SetRow(&'static str, Option<i64>),
    PutTable(i64),
    Source(&'static str, Timing, Time),
    /// Does the jobs that wait, and hands each outcome in twice.
    Work,
    /// The default quota, of state and of work.
    Quota(Option<u64>, Option<u64>),
    /// Hands in the outcome of one job.
    Done(u64, Vec<u8>),
    Policy(String),
    /// Subscribes as the admin `root`.
    ApplyAsAdmin(String),
    /// Puts a key into her table `cleared`, or takes it out.
    Clear(&'static str, bool),
    Finish,
}

pub(crate) struct Story {
    pub is_live: bool,
    pub cap: usize,
    pub steps: Vec<Step>,
}

fn timing(rng: &mut Rng) -> Timing {
    let length = |count| Duration::from_nanos(seconds(count).nanos());
    match rng.u8(..5) {
        0 => Timing::arrival(),
        _ => Timing::field("t".parse().unwrap())
            .lateness(length(rng.i64(0..7)))
            .idle(rng.bool().then(|| length(4))),
    }
}

impl Story {
    pub(crate) fn new(rng: &mut Rng) -> Story {
        Story::of(rng, |rng| generate::subscriptions(rng, 5, true), &[])
    }

    /// Its subscriptions run tasks, keep views and set off triggers.
    pub(crate) fn with_mining(rng: &mut Rng) -> Story {
        let mut story = Story::of(
            rng,
            |rng| mining::subscriptions(rng, 5),
            &mining::declarations(),
        );
        for _ in 0..12 {
            let step = match rng.u8(..8) {
                0 => Step::Apply(pick(rng, &mining::REDECLARED).into(), 0, Past::Warm),
                _ => Step::Work,
            };
            story.steps.insert(rng.usize(6..story.steps.len()), step);
        }
        story
    }

    fn of(rng: &mut Rng, write: fn(&mut Rng) -> String, declarations: &[String]) -> Story {
        let (is_live, text) = (rng.bool(), write(rng));
        let mut steps = vec![Step::PutTable(0)];
        steps.extend(
            declarations
                .iter()
                .map(|it| Step::Apply(it.clone(), 0, Past::Unseen)),
        );
        steps.extend(["a", "b"].map(|it| Step::Source(it, timing(rng), seconds(0))));
        let with_table = |rng: &mut Rng| format!("subscription w = {};", pick(rng, &WITH_TABLES));
        steps.extend([
            Step::Apply(text.clone(), 0, Past::Unseen),
            Step::Apply(with_table(rng), 0, Past::Unseen),
        ]);
        let mut events = generate::events(rng);
        if is_live {
            for _ in 0..6 {
                let at = rng.usize(1..events.len());
                events.swap(at - 1, at);
            }
        }
        let line = |rng: &mut Rng, text: &str| text.lines().nth(rng.usize(..5)).unwrap().to_owned();
        let mut earlier = events.clone().into_iter();
        for (event, position) in events.into_iter().zip(1..) {
            let now = event.time;
            steps.push(Step::Push(event, position, is_live.then_some(now)));
            let name = format!("{}{}", pick(rng, &["t", "u"]), rng.u8(..5));
            let past = [Past::Unseen, Past::Warm, Past::Since(seconds(10))][rng.usize(..3)];
            steps.push(match rng.u8(..40) {
                // A twin, which shares state or inherits it.
                0..3 => Step::Apply(line(rng, &text).replacen("ion t", "ion u", 1), 0, past),
                3 => Step::Apply(line(rng, &text), rng.u64(..2), past),
                4 => {
                    let other = write(rng);
                    Step::Apply(line(rng, &other), 0, past)
                }
                5 => Step::Apply(with_table(rng), 0, past),
                6..8 => Step::Remove(name),
                8..14 => Step::SetRow(
                    pick(rng, &["1", "2", "x"]),
                    (rng.u8(..4) > 0).then(|| rng.i64(0..4)),
                ),
                14 => Step::PutTable(rng.i64(0..3)),
                15 => Step::Source(pick(rng, &["a", "b"]), timing(rng), now),
                16..19 => Step::Tick(now + "1500ms".parse().unwrap()),
                19 => Step::Pause(name),
                20..22 => Step::Resume(name, past),
                22..25 => {
                    let statement = line(rng, &text);
                    Step::Apply(generate::edited(rng, &statement), 0, past)
                }
                25 => Step::Apply(
                    text.replace("ion t", "ion u").replace("topic t", "topic u"),
                    0,
                    past,
                ),
                26..32 => Step::PushPast(earlier.next().unwrap()),
                32..35 => Step::Join(rng.u8(..4) > 0),
                _ => continue,
            });
        }
        steps.extend([Step::Join(true), Step::Join(true), Step::Finish]);
        let cap = if rng.u8(..4) == 0 {
            rng.usize(2..12)
        } else {
            1000
        };
        Story {
            is_live,
            cap,
            steps,
        }
    }

    pub(crate) fn engine(&self) -> Engine {
        if self.is_live {
            Engine::live()
        } else {
            Engine::new()
        }
        .state_cap(self.cap)
    }
}

fn row(key: &str, value: i64) -> Object {
    Object::from_iter([("k".into(), key.into()), ("v".into(), value.into())])
}

/// Writes down all that a result tells.
pub(crate) fn transcribe(lines: &mut String) -> impl FnMut(Output<'_>) {
    |it| {
        let (data, time) = (str::from_utf8(it.data()).unwrap(), it.time().unwrap());
        let rest = (it.serial(), it.tag(), it.suppressed(), it.causes());
        writeln!(lines, "result {} {time} {data} {rest:?}", it.topic().name).unwrap();
    }
}

impl Step {
    /// Takes the step, and gives all that the engine said.
    pub(crate) fn take(&self, engine: &mut Engine) -> String {
        let (mut lines, answer) = self.answer(engine);
        let held = (
            engine.take_notices(),
            engine.waiting(),
            engine.next_deadline(),
        );
        writeln!(lines, "{answer} {held:?}").unwrap();
        lines
    }

    /// Takes the step, and gives its results and what the call returned.
    pub(crate) fn answer(&self, engine: &mut Engine) -> (String, String) {
        let (owner, names) = (Name::default(), "names".parse().unwrap());
        let mut lines = String::new();
        let mut sink = transcribe(&mut lines);
        let answer = match self {
            Step::Push(event, position, arrived) => {
                let input = Input::new(event.subject, event.json.as_bytes()).position(*position);
                let input = arrived.map_or(input.at(event.time), |time| input.arrived(time));
                format!("{:?}", engine.push(input, &mut sink))
            }
            Step::Tick(now) => format!("{:?}", engine.tick(*now, &mut sink)),
            Step::Apply(text, tag, past) => {
                let script = script(text).library(engine.library(&owner)).statements();
                let applied = engine.apply_with(script, Mode::Apply, *tag, *past);
                format!("{:?}", applied.map_err(|errors| errors[0].to_string()))
            }
            Step::Remove(name) => format!("{:?}", engine.remove(&topic(name))),
            Step::Pause(name) => format!("{:?}", engine.pause(&topic(name))),
            Step::Resume(name, past) => format!("{:?}", engine.resume(&topic(name), *past)),
            Step::PushPast(event) => {
                let oldest = engine.cohorts().next().map(|it| it.id());
                format!(
                    "{:?}",
                    oldest.map(|id| engine.push_past(id, event.input(), &mut sink))
                )
            }
            Step::Join(is_oldest) => {
                let all: Vec<_> = engine.cohorts().cloned().collect();
                let chosen = if *is_oldest { all.first() } else { all.last() };
                chosen
                    .iter()
                    .for_each(|it| engine.join_live(it.id(), &mut sink));
                format!("{all:?}")
            }
            Step::SetRow(key, Some(value)) => {
                format!("{:?}", engine.set_row(&owner, &names, row(key, *value)))
            }
            Step::SetRow(key, None) => {
                format!("{:?}", engine.remove_row(&owner, &names, &(*key).into()))
            }
            Step::PutTable(value) => {
                let mut table = Table::new("k");
                ["1", "2"]
                    .into_iter()
                    .for_each(|key| table.insert(row(key, *value)).unwrap());
                format!("{:?}", engine.put_table(&owner, &names, table))
            }
            Step::Source(pattern, timing, now) => {
                format!(
                    "{:?}",
                    engine.put_source(pattern.parse().unwrap(), timing.clone(), *now)
                )
            }
            Step::Work => {
                let (jobs, past) = (engine.jobs(), [Event::new("b", 0, r#"{"k":1,"v":2}"#)]);
                for id in &jobs {
                    let outcome = mining::work(engine, *id, &past);
                    (0..2).for_each(|_| engine.complete(*id, &outcome, &mut sink));
                }
                format!("{jobs:?}")
            }
            Step::Quota(state, work) => {
                let mut quota = Quota::default();
                (quota.state, quota.work) = (*state, *work);
                format!("{:?}", engine.set_quota(None, quota))
            }
            Step::Done(id, outcome) => format!("{:?}", engine.complete(*id, outcome, &mut sink)),
            Step::Policy(text) => {
                let applied = engine.apply_policy(policy::parse(text), Time::MIN);
                format!("{}", applied.is_unchanged)
            }
            Step::ApplyAsAdmin(text) => format!("{:?}", policy::apply_as(engine, "root", text)),
            Step::Clear(key, is_in) => format!("{:?}", policy::clear(engine, key, *is_in)),
            Step::Finish => format!("{:?}", engine.finish(&mut sink)),
        };
        drop(sink);
        (lines, answer)
    }
}
