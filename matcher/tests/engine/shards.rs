//! Engines that share the subscriptions out give each topic the results that one engine gives.

use std::collections::BTreeMap;

use fastrand::Rng;
use harken_lang::Time;
use harken_matcher::Past;

use crate::fleet::{Entry, Fleet, shown};
use crate::generate::pick;
use crate::seeds;
use crate::story::{Step, Story};

/// Readers of the topics `X` and `Y`, which so may lie on two shards.
const DIAMONDS: [&str; 12] = [
    "from (topic X, topic Y)",
    "from (topic X, topic Y, a) select n, k, v",
    "from (topic X, topic Y) select n, k, v throttle 2s by k",
    "from (topic X, topic Y, b) window rows 3 select collect(n) as n, last(k) as k, count() as v",
    "from (topic X, topic Y) window sliding 4s select collect(n) as n, last(k) as k, count() as v",
    "from (topic X, topic Y) window tumbling 3s by k select k, collect(n) as n, count() as v",
    "from topic X as x then topic Y as y within 4s select n, k, y.n as v",
    "from topic X as x then next (topic Y, a) as y within 4s select n, k, y.n as v",
    "from topic X as x then no topic Y within 2s select n, k, v",
    "from topic X as x join topic Y as y within 2s select n, k, y.n as v",
    "from topic X as x where not exists (from topic Y within 2s of x where k = x.k)",
    "from topic X as x select n, k, (from topic Y within 3s before x select count()) as v",
];

fn diamond(rng: &mut Rng, number: usize) -> String {
    let mut topic = || match rng.u8(..4) {
        0 if number > 0 => format!("d{}", rng.usize(..number)),
        1 => format!("p{}", rng.u8(..3)),
        _ => format!("t{}", rng.u8(..5)),
    };
    let (x, y) = (topic(), topic());
    let query = pick(rng, &DIAMONDS).replace('X', &x).replace('Y', &y);
    format!("subscription d{number} = {query};")
}

/// A live story as a log: with diamonds, batches, a tick before each change, and growth.
fn log(rng: &mut Rng, tell: fn(&mut Rng) -> Story) -> (Story, Vec<Entry>) {
    let mut stories = std::iter::repeat_with(|| tell(rng));
    let story = stories.find(|it| it.is_live).unwrap();
    let is_event = |step: &Step| matches!(step, Step::Push(..));
    let (setup, rest) = (story.steps).split_at(story.steps.iter().position(is_event).unwrap());
    let mut steps = Vec::new();
    for step in setup {
        match step {
            // What comes in one change is put together.
            Step::Apply(text, tag, past) if text.contains("t4 =") && rng.u8(..4) > 0 => {
                let lines = text.lines();
                steps.extend(lines.map(|it| Step::Apply(it.into(), *tag, *past)));
            }
            _ => steps.push(step.clone()),
        }
    }
    let plain = "subscription p0 = from a; subscription p1 = from b select n, k, v;
        subscription p2 = from (a, b) where v > 1;";
    steps.push(Step::Apply(plain.into(), 0, Past::Unseen));
    steps.extend((0..4).map(|at| Step::Apply(diamond(rng, at), 0, Past::Unseen)));
    let (begun, mut diamonds) = (steps.len(), 4);
    for step in rest {
        if rng.u8(..12) == 0 {
            let since = Past::Since(Time::default());
            let past = [Past::Unseen, Past::Warm, since][rng.usize(..3)];
            // A new topic is put with its reader, which may still read a higher shard.
            let text = match rng.bool() {
                true => diamond(rng, diamonds),
                false => diamond(rng, diamonds) + &diamond(rng, diamonds + 1),
            };
            diamonds += text.matches(';').count();
            steps.push(Step::Apply(text, 0, past));
        }
        steps.push(step.clone());
    }

    let (mut log, mut now) = (Vec::new(), Time::MIN);
    for step in steps {
        match (&step, log.last_mut()) {
            (Step::Push(.., arrived), last) => {
                now = now.max(arrived.unwrap());
                match last {
                    Some(Entry::Steps(batch)) if is_event(&batch[0]) && rng.bool() => {
                        batch.push(step)
                    }
                    _ => log.push(Entry::Steps(vec![step])),
                }
            }
            _ => log.push(Entry::Steps(vec![Step::Tick(now), step])),
        }
    }
    let first = match rng.u8(..4) {
        0 => rng.usize(..begun + 10),
        _ => 0,
    };
    log.insert(first, Entry::Grow(rng.u16(2..=4)));
    log.insert(rng.usize(first + 1..log.len()), Entry::Grow(4));
    (story, log)
}

fn placement(fleet: &Fleet) -> BTreeMap<String, u16> {
    let all = fleet.engines[0].subscriptions();
    all.map(|it| (it.name().into(), it.shard())).collect()
}

#[derive(Debug, Default)]
struct Coverage {
    /// Those that were held against one engine's.
    results: usize,
    crossed: usize,
    moves: usize,
    pauses: usize,
}

fn compare(count: u64, tell: fn(&mut Rng) -> Story) -> Coverage {
    let mut seen = Coverage::default();
    for mut rng in seeds(count) {
        let (story, log) = log(&mut rng, tell);
        let [one, mut steady, mut broken] = [(); 3].map(|()| Fleet::new(story.engine()));
        let mut one = Some(one);
        for (at, entry) in log.iter().enumerate() {
            match rng.u8(..12) {
                0 => broken.renew_seed(),
                1 | 2 => broken.restore(rng.usize(..broken.engines.len())),
                _ => {}
            }
            let (before, crossed) = (placement(&steady), steady.crossed);
            let said = steady.take(entry);
            assert_eq!(broken.take(entry), said, "{}", shown(&log[..=at]));
            let (Some(alone), Entry::Steps(_)) = (&mut one, entry) else {
                continue;
            };
            let (expected, after) = (alone.take(entry), placement(&steady));

            // From these on shards may differ from one engine, though not from each other.
            let has_moved =
                (before.iter()).any(|(name, was)| after.get(name).is_some_and(|it| it != was));
            let has_paused = said.has_paused || expected.has_paused;
            let is_kept_alone = |(ours, its): (&String, &String)| kept(ours) < kept(its);
            let was_wary = said
                .answers
                .iter()
                .zip(&expected.answers)
                .any(is_kept_alone);
            if has_moved || has_paused || was_wary {
                seen.moves += usize::from(has_moved);
                seen.pauses += usize::from(has_paused);
                one = None;
                continue;
            }
            assert_eq!(said, expected, "{after:?} {}", shown(&log[..=at]));
            seen.results += said.results.values().map(Vec::len).sum::<usize>();
            seen.crossed += steady.crossed - crossed;
        }
    }
    seen
}

/// How many kept their state, by the answer to a change.
fn kept(answer: &str) -> Option<usize> {
    let (_, rest) = answer.split_once(" kept: ")?;
    rest.split(',').next()?.parse().ok()
}

#[test]
fn shards_give_each_topic_the_results_of_one_engine() {
    let seen = compare(50, Story::new);
    assert!(seen.results > 5000 && seen.crossed > 800, "{seen:?}");
    assert!(seen.moves > 4 && seen.pauses > 4, "{seen:?}");
}

#[test]
fn models_views_triggers_and_jobs_work_across_shards() {
    let seen = compare(15, Story::with_mining);
    assert!(seen.results > 1500 && seen.crossed > 150, "{seen:?}");
}

#[test]
fn a_policy_holds_alike_on_every_shard() {
    let seen = compare(40, crate::policy::governed_story);
    assert!(seen.results > 1500 && seen.crossed > 100, "{seen:?}");
}
