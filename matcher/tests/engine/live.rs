//! A live engine puts events in order by its sources' clocks, and sees silence through ticks.

use harken_lang::reference::Reference;
use harken_lang::{Duration, Name, Object, Table, Time};
use harken_matcher::{Engine, Input, Timing};

use crate::drive::{Event, Found, apply, assert_agree, collect, compile, reference, seconds};
use crate::{generate, seeds};

fn length(text: &str) -> Duration {
    text.parse().unwrap()
}

fn by_field() -> Timing {
    Timing::field("t".parse().unwrap())
}

struct Live {
    engine: Engine,
    found: Vec<Found>,
}

impl Live {
    fn new(timing: Timing, text: &str) -> Live {
        let mut engine = Engine::live();
        for source in ["a", "b"] {
            engine.put_source(source.parse().unwrap(), timing.clone(), seconds(1000));
        }
        engine.put_table(&Name::default(), &"names".parse().unwrap(), Table::new("k"));
        apply(&mut engine, text);
        Live {
            engine,
            found: Vec::new(),
        }
    }

    fn publish(&mut self, wall: i64, subject: &str, json: &str) -> Result<(), String> {
        let input = Input::new(subject, json.as_bytes()).arrived(seconds(wall));
        self.engine
            .push(input, &mut collect(&mut self.found))
            .map_err(|bad| bad.to_string())
    }

    /// Ticks when the engine asks, until there is a result, and says when that was.
    fn wait(&mut self) -> Option<Time> {
        loop {
            let now = self.engine.next_tick()?;
            self.engine.tick(now, &mut collect(&mut self.found));
            if !self.found.is_empty() {
                return Some(now);
            }
        }
    }

    fn take(&mut self) -> Vec<String> {
        self.found
            .drain(..)
            .map(|it| {
                format!(
                    "{} {} {}",
                    it.name,
                    it.time.nanos() / 1_000_000_000,
                    it.data
                )
            })
            .collect()
    }
}

#[test]
fn events_shuffled_within_their_lateness_give_the_results_of_a_sorted_run() {
    for mut rng in seeds(400) {
        let (text, mut events) = (
            generate::subscriptions(&mut rng, 4, true),
            generate::events(&mut rng),
        );
        // Events of one time share a delay, and so keep their order.
        let delays: Vec<_> = (0..16).map(|_| rng.i64(0..=4)).collect();
        let mut shuffled = events.clone();
        shuffled.sort_by_key(|it| {
            it.time.nanos() / 1_000_000_000
                + delays[(it.time.nanos() / 1_000_000_000).rem_euclid(16) as usize]
        });
        let last = ["a", "b"].map(|subject| Event::new(subject, 900, r#"{"t":900}"#));
        events.extend(last.clone());

        let mut live = Live::new(by_field().lateness(length("4s")).idle(None), &text);
        shuffled
            .iter()
            .chain(&last)
            .for_each(|event| live.publish(1000, event.subject, &event.json).unwrap());
        assert_eq!(live.engine.take_notices(), []);
        let expected = reference(Reference::new(), compile(&text), &events);
        for subscription in compile(&text) {
            let of_topic = |all: &[Found]| {
                let mut own: Vec<_> = all
                    .iter()
                    .filter(|it| {
                        it.name == subscription.topic().name.as_str() && it.time < seconds(800)
                    })
                    .cloned()
                    .collect();
                // What keeps no state delivers in the order of arrival.
                if !subscription.needs_order() {
                    // A key may be spelled 1 or 1.0, which must not decide its place.
                    own.sort_by_key(|it| (it.time, it.data.to_string().replace(".0,", ",")));
                }
                own
            };
            assert_agree(&of_topic(&live.found), &of_topic(&expected), &text, &events);
        }
    }
}

const ABSENCE: &str = "subscription late = from a then no b within 30s by k select k;";

#[test]
fn on_arrival_time_an_absence_fires_just_past_its_deadline() {
    let mut live = Live::new(Timing::arrival(), ABSENCE);
    live.publish(1000, "a", r#"{"k":1}"#).unwrap();
    assert_eq!(live.wait(), Some(seconds(1030) + Duration::NANOSECOND));
    assert_eq!(live.take(), [r#"late 1030 {"k":1}"#]);
    assert_eq!(live.wait(), None);
}

#[test]
fn once_all_sources_are_idle_the_clock_runs_on_at_wall_speed() {
    let mut live = Live::new(by_field().idle(Some(length("10s"))), ABSENCE);
    live.publish(1005, "a", r#"{"t":50,"k":1}"#).unwrap();
    assert_eq!(
        live.wait(),
        Some(seconds(1005 + 10 + 30) + Duration::NANOSECOND)
    );
    assert_eq!(live.take(), [r#"late 80 {"k":1}"#]);
}

#[test]
fn a_source_that_is_not_idle_holds_the_others_back() {
    let mut live = Live::new(by_field().idle(Some(length("10s"))), ABSENCE);
    live.publish(1001, "a", r#"{"t":50,"k":1}"#).unwrap();
    live.engine
        .hold_source(&"b".parse().unwrap(), seconds(1000));
    live.publish(1501, "a", r#"{"t":500,"k":2}"#).unwrap();
    live.publish(1502, "b", r#"{"t":60,"k":1}"#).unwrap();
    live.publish(1503, "b", r#"{"t":499}"#).unwrap();
    assert_eq!(live.take(), [""; 0]);

    let mut never_idle = Live::new(by_field().idle(None), ABSENCE);
    never_idle.publish(1001, "a", r#"{"t":50,"k":1}"#).unwrap();
    assert_eq!(never_idle.wait(), None);
}

#[test]
fn a_late_or_skewed_event_is_refused_but_reaches_what_keeps_no_state() {
    let text = "subscription all = from a select t; subscription n = from topic all window rows 1 select t;";
    let mut live = Live::new(by_field().lateness(length("5s")), text);
    live.publish(1000, "a", r#"{"t":100}"#).unwrap();
    assert!(
        live.publish(1000, "a", r#"{"t":94}"#)
            .unwrap_err()
            .contains("late")
    );
    assert!(
        live.publish(1000, "a", r#"{"t":4601}"#)
            .unwrap_err()
            .contains("max-skew")
    );
    assert!(
        live.publish(1000, "a", "{}")
            .unwrap_err()
            .contains("`t` is missing")
    );
    live.publish(1000, "a", r#"{"t":95}"#).unwrap();
    assert_eq!(
        live.take(),
        [
            r#"all 100 {"t":100}"#,
            r#"all 94 {"t":94}"#,
            r#"all 4601 {"t":4601}"#,
            r#"all 95 {"t":95}"#,
            r#"n 95 {"t":95}"#
        ]
    );
    assert_eq!(
        live.engine.take_notices(),
        [],
        "the event was reported already"
    );
}

#[test]
fn a_window_keeps_its_waiting_events_when_a_twin_is_made() {
    let query = "from a window sliding 1s select count() as n;";
    let mut live = Live::new(
        by_field().lateness(length("100s")),
        &format!("subscription old = {query}"),
    );
    let publish = |live: &mut Live, times: &[i64]| {
        times
            .iter()
            .for_each(|t| live.publish(1000, "a", &format!(r#"{{"t":{t}}}"#)).unwrap())
    };
    publish(&mut live, &[0, 100]);
    apply(&mut live.engine, &format!("subscription new = {query}"));
    publish(&mut live, &[10, 150, 300]);
    let expected = ["old 0", "old 10", "new 10", "old 100", "old 150", "new 150"]
        .map(|it| format!(r#"{it} {{"n":1}}"#));
    assert_eq!(live.take(), expected);
}

#[test]
fn a_waiting_event_reads_tables_as_they_were_when_it_arrived() {
    let text = "subscription n = from a window rows 1 select lookup(names, k).name;";
    let mut live = Live::new(by_field().lateness(length("5s")), text);
    for (name, event) in [("old", r#"{"t":100,"k":1}"#), ("new", r#"{"t":200,"k":1}"#)] {
        let row = Object::from_iter([("k".into(), "1".into()), ("name".into(), name.into())]);
        live.engine
            .set_row(&Name::default(), &"names".parse().unwrap(), row)
            .unwrap();
        live.publish(1000, "a", event).unwrap();
    }
    assert_eq!(live.take(), [r#"n 100 {"name":"old"}"#]);
}

#[test]
fn waiting_events_count_by_their_size() {
    let query = "subscription s = from a as x then b as y within 1s;";
    let mut live = Live::new(by_field(), query);
    let (empty, text) = (live.engine.state_bytes(), "x".repeat(100_000));
    for t in 0..10 {
        let event = format!(r#"{{"t":{t},"text":"{text}"}}"#);
        live.publish(1000, "a", &event).unwrap();
    }
    assert_eq!(live.engine.waiting(), 10);
    assert!(live.engine.state_bytes() > empty + 1_000_000);
    for subject in ["b", "a", "b"] {
        live.publish(1000, subject, r#"{"t":500}"#).unwrap();
    }
    assert!(live.engine.state_bytes() < empty + 100_000);
}
