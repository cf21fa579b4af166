//! A subscription that is prepared from the past gives the results of one that was always there.

use fastrand::Rng;
use harken_lang::{Duration, Time};
use harken_matcher::{CohortId, Engine, Input, Mode, Notice, Output, Past, Pause, Timing};

use crate::drive::{Event, apply, compile, script, seconds, topic};
use crate::{generate, seeds};

#[derive(Clone, Debug, PartialEq)]
struct Found {
    name: String,
    time: Time,
    data: String,
    causes: Vec<u64>,
}

/// An engine with the archive that a broker would keep.
struct Broker {
    engine: Engine,
    archive: Vec<(Event, u64)>,
    found: Vec<Found>,
}

fn sink(found: &mut Vec<Found>) -> impl FnMut(Output<'_>) {
    |it| {
        found.push(Found {
            name: it.topic().name.to_string(),
            time: it.time().unwrap(),
            data: String::from_utf8(it.data().into()).unwrap(),
            causes: it.causes().into(),
        })
    }
}

impl Broker {
    fn new(lateness: i64) -> Broker {
        let mut engine = Engine::live();
        let lateness = Duration::from_nanos(seconds(lateness).nanos());
        let timing = Timing::field("t".parse().unwrap())
            .lateness(lateness)
            .idle(None);
        for source in ["a", "b"] {
            engine.put_source(source.parse().unwrap(), timing.clone(), seconds(1000));
        }
        Broker {
            engine,
            archive: Vec::new(),
            found: Vec::new(),
        }
    }

    fn publish(&mut self, event: &Event) {
        let position = self.archive.len() as u64 + 1;
        let input = Input::new(event.subject, event.json.as_bytes());
        let input = input.arrived(seconds(1000)).position(position);
        self.engine.push(input, &mut sink(&mut self.found)).unwrap();
        self.archive.push((event.clone(), position));
    }

    fn publish_at(&mut self, subject: &'static str, times: &[i64]) {
        for t in times {
            self.publish(&Event::new(subject, *t, &format!(r#"{{"t":{t}}}"#)));
        }
    }

    /// Gives the cohort, if there is one, with the events that it asks for.
    fn subscribe(&mut self, text: &str, past: Past) -> Option<(CohortId, Vec<(Event, u64)>)> {
        let applied = self.engine.apply_with(script(text), Mode::Apply, 0, past);
        applied.unwrap().cohort.map(|id| (id, self.history(id)))
    }

    fn history(&self, id: CohortId) -> Vec<(Event, u64)> {
        let (cohort, mut events) = (self.engine.cohort(id).unwrap(), self.archive.clone());
        events.retain(|(event, _)| {
            Some(event.time) >= cohort.needs_from()
                && cohort.subjects().iter().any(|it| it.matches(event.subject))
        });
        events.sort_by_key(|(event, _)| event.time);
        events
    }

    fn feed(&mut self, id: CohortId, events: &[(Event, u64)]) {
        for (event, position) in events {
            let input = event.input().position(*position);
            self.engine
                .push_past(id, input, &mut sink(&mut self.found))
                .unwrap();
        }
    }

    fn prepare(&mut self, (id, events): (CohortId, Vec<(Event, u64)>)) {
        self.feed(id, &events);
        self.engine.join_live(id, &mut sink(&mut self.found));
    }

    /// Publishes `live` while it prepares the cohort, and now and then comes back from a checkpoint.
    fn interleave(
        &mut self,
        cohort: Option<(CohortId, Vec<(Event, u64)>)>,
        mut live: &[Event],
        rng: &mut Rng,
    ) {
        if let Some((id, past)) = cohort {
            for chunk in past.chunks(3).chain([&[][..]]) {
                let some = live.split_off(..rng.usize(..3).min(live.len())).unwrap();
                some.iter().for_each(|event| self.publish(event));
                self.feed(id, chunk);
                if rng.u8(..8) == 0 {
                    self.engine = Engine::restore(&self.engine.checkpoint().into_parts()).unwrap();
                }
            }
            self.prepare((id, Vec::new()));
        }
        live.iter().for_each(|event| self.publish(event));
        self.engine.finish(&mut sink(&mut self.found));
        assert_eq!(self.engine.take_notices(), []);
    }

    fn take(&mut self) -> Vec<String> {
        let shown = |it: Found| {
            format!(
                "{} {} {}",
                it.name,
                it.time.nanos() / 1_000_000_000,
                it.data
            )
        };
        self.found.drain(..).map(shown).collect()
    }

    fn of(&self, name: &str) -> Vec<Found> {
        self.found
            .iter()
            .filter(|it| it.name == name)
            .cloned()
            .collect()
    }
}

/// Out of order by up to four seconds. Events of one time keep their order.
fn shuffled(rng: &mut Rng) -> Vec<Event> {
    let (mut events, delays): (_, Vec<_>) = (
        generate::events(rng),
        (0..16).map(|_| rng.i64(0..=4)).collect(),
    );
    events.sort_by_key(|it| {
        let second = it.time.nanos() / 1_000_000_000;
        second + delays[second.rem_euclid(16) as usize]
    });
    events
}

#[test]
fn with_since_it_delivers_history_and_then_the_live_flow() {
    let mut results = 0;
    for mut rng in seeds(400) {
        let (text, events) = (generate::unthrottled(&mut rng, 4, true), shuffled(&mut rng));
        let (before, after) = events.split_at(rng.usize(..events.len()));
        let since = before
            .iter()
            .map(|it| it.time)
            .nth(rng.usize(..20))
            .unwrap_or(seconds(-9));
        let (mut always, mut new) = (Broker::new(4), Broker::new(4));
        apply(&mut always.engine, &text);
        always.interleave(None, &events, &mut rng);
        // Twins that were there before have state that it must not mix with its own.
        apply(
            &mut new.engine,
            &text.replace("ion t", "ion u").replace("topic t", "topic u"),
        );
        before.iter().for_each(|event| new.publish(event));
        let cohort = new.subscribe(&text, Past::Since(since));
        new.interleave(cohort, after, &mut rng);
        for subscription in compile(&text) {
            let name = subscription.topic().name.as_str();
            assert_eq!(
                new.of(&name.replace('t', "u")).len(),
                always.of(name).len(),
                "{text}"
            );
            let [actual, expected] = [&new, &always].map(|broker| {
                let mut found = broker.of(name);
                found.retain(|it| it.time >= since);
                if !subscription.needs_order() {
                    found.sort_by_key(|it| (it.time, it.causes.clone(), it.data.clone()));
                }
                found
            });
            assert_eq!(
                actual,
                expected,
                "{name} since {since} after {}\n{text}{events:?}",
                before.len()
            );
            let newest_before = |it: &&Found| {
                it.time < since && it.causes.iter().all(|at| *at <= before.len() as u64)
            };
            assert_eq!(new.of(name).iter().find(newest_before), None, "{text}");
            results += expected.len();
        }
    }
    assert!(results > 8000, "{results}");
}

#[test]
fn started_warm_it_delivers_all_that_the_past_did_not_trigger() {
    let mut results = 0;
    for mut rng in seeds(900) {
        let (text, events) = (
            generate::unthrottled(&mut rng, 1, false).replace(" once", ""),
            shuffled(&mut rng),
        );
        let (before, after) = events.split_at(rng.usize(..events.len()));
        let (mut always, mut new) = (Broker::new(4), Broker::new(4));
        apply(&mut always.engine, &text);
        for broker in [&mut always, &mut new] {
            before.iter().for_each(|event| broker.publish(event));
        }
        let Some(cohort) = new.subscribe(&text, Past::Warm) else {
            continue;
        };
        new.interleave(Some(cohort), after, &mut rng);
        always.found.clear();
        always.interleave(None, after, &mut rng);

        let has = |words: &[&str]| words.iter().any(|it| text.contains(it));
        let is_live = |position: &u64| *position > before.len() as u64;
        // Causes name neither a sequence's first event nor a window's newest, but `n` does.
        let by_n = |it: &Found| {
            let n = it.data.split(r#""n":"#).nth(1)?.split([',', '}']).next()?;
            Some(
                after
                    .iter()
                    .any(|event| event.json.starts_with(&format!(r#"{{"n":{n},"#))),
            )
        };
        let is_delivered = |it: &Found| match () {
            _ if has(&["window tumbling", "window hopping", "window session"]) => Some(true),
            _ if has(&[" join "]) => Some(it.causes.iter().any(is_live)),
            // The event that breaks a run is not among its causes.
            _ if has(&["window while"]) => None,
            _ if has(&[" window "]) => it.causes.iter().all(is_live).then_some(true),
            // There `n` is that of the first step's last event.
            _ if text.split(" then ").next().unwrap().contains(" times ") => {
                Some(it.causes.iter().all(is_live)).filter(|it| *it)
            }
            _ => by_n(it),
        };
        let mut actual = new.found.iter().peekable();
        for expected in &always.found {
            let is_found = actual.next_if_eq(&expected).is_some();
            assert!(
                is_delivered(expected).is_none_or(|it| it == is_found),
                "{text}{expected:?}\n{events:?}"
            );
        }
        assert_eq!(actual.next(), None, "{text}");
        results += new.found.len();
    }
    assert!(results > 2000, "{results}");
}

const COUNT: &str = "from a window sliding 10s select count() as n";

#[test]
fn a_cohort_says_what_it_needs() {
    let mut broker = Broker::new(0);
    apply(&mut broker.engine, "subscription old = from b;");
    ["a", "b"]
        .into_iter()
        .for_each(|it| broker.publish_at(it, &[100]));
    for (text, past, expected) in [
        ("from a where k = 1", Past::Warm, None),
        ("from a then no b within 1m", Past::Warm, None),
        ("from a window tumbling 1m select count()", Past::Warm, None),
        (COUNT, Past::Unseen, None),
        (COUNT, Past::Warm, Some(("a", Some(90)))),
        (COUNT, Past::Since(seconds(50)), Some(("a", Some(40)))),
        (
            "from a as x where exists (from topic old before x)",
            Past::Warm,
            Some(("a topics.default.old", None)),
        ),
        (
            "subscription s = from a then b within 5s; subscription query = from topic s window sliding 20s select count()",
            Past::Warm,
            Some(("a b", Some(75))),
        ),
    ] {
        let needs = broker.subscribe(text, past).map(|(id, _)| {
            let cohort = broker.engine.cohort(id).unwrap();
            let subjects: Vec<_> = cohort.subjects().iter().map(|it| it.as_str()).collect();
            (subjects.join(" "), cohort.needs_from())
        });
        assert_eq!(
            needs,
            expected.map(|(subjects, from)| (subjects.into(), from.map(seconds))),
            "{text}"
        );
        broker.engine.remove(&topic("query")).unwrap();
    }
}

#[test]
fn a_result_that_was_not_delivered_feeds_its_cohort_alone_and_throttles_nothing() {
    let mut broker = Broker::new(0);
    broker.publish_at("a", &[1, 2]);
    let text = "subscription t = from a;
        subscription n = from topic t window sliding 10s select count() as n throttle 1m;
        subscription rows = from topic t window rows 1 select t;";
    let cohort = broker.subscribe(text, Past::Warm).unwrap();
    broker.publish_at("a", &[3]);
    assert!(broker.engine.subscriptions().all(|it| it.is_preparing()));
    broker.prepare(cohort);
    assert!(!broker.engine.subscriptions().any(|it| it.is_preparing()));
    assert_eq!(
        broker.take(),
        [r#"t 3 {"t":3}"#, r#"n 3 {"n":3}"#, r#"rows 3 {"t":3}"#]
    );
}

#[test]
fn a_reader_that_comes_meanwhile_waits_and_reports_no_false_absence() {
    let mut broker = Broker::new(0);
    let cohort = broker
        .subscribe(&format!("subscription n = {COUNT}"), Past::Warm)
        .unwrap();
    apply(
        &mut broker.engine,
        "subscription silent = from b then no topic n within 5s select t;",
    );
    broker.publish_at("b", &[1, 20, 40]);
    broker.publish_at("a", &[2, 40]);
    assert_eq!(broker.take(), [""; 0]);
    broker.prepare(cohort);
    assert_eq!(
        broker.take(),
        [r#"n 2 {"n":1}"#, r#"silent 25 {"t":20}"#, r#"n 40 {"n":1}"#]
    );
}

#[test]
fn one_that_is_overtaken_is_paused_and_resumes_warm() {
    let mut broker = Broker::new(0);
    broker.engine = broker.engine.state_cap(4);
    let cohort = broker.subscribe(COUNT, Past::Warm).unwrap();
    broker.publish_at("a", &[1, 2, 3, 24, 25]);
    assert!(matches!(
        broker.engine.take_notices()[..],
        [Notice::Paused { .. }]
    ));
    let info = broker.engine.subscription(&topic("query")).unwrap();
    assert_eq!(
        (info.pause(), broker.engine.waiting()),
        (Some(Pause::Overtaken), 0)
    );
    assert!(broker.engine.cohort(cohort.0).unwrap().is_empty());
    broker.prepare(cohort);

    let id = broker
        .engine
        .resume(&topic("query"), Past::Warm)
        .unwrap()
        .unwrap();
    broker.prepare((id, broker.history(id)));
    broker.publish_at("a", &[26]);
    assert_eq!(broker.take(), [r#"query 26 {"n":3}"#]);
}

#[test]
fn equal_windows_that_start_warm_become_one() {
    let [cold, warm] = [Past::Unseen, Past::Warm].map(|past| {
        let mut broker = Broker::new(0);
        for number in 0..5 {
            let cohort = broker.subscribe(&format!("subscription s{number} = {COUNT}"), past);
            cohort.into_iter().for_each(|it| broker.prepare(it));
            broker.publish_at("a", &[number]);
        }
        broker.publish_at("a", &Vec::from_iter(5..60));
        broker.engine.state_bytes()
    });
    assert_eq!(warm, cold);
}
