//! Whatever is shed or skipped, no absence is false and no match is made up.

use harken_shedding::{Budget, Gap, Lane};

use crate::stream::{Message, at, beyond, exact, mixed, parsed, run, with};

/// Those that stay within the exact results across gaps come first.
pub(crate) const PRESENCES: &[&str] = &[
    "from a where v > 2 and w matches 'y'",
    "from (a, b) each l as e where k in table few select n, e",
    "from a as x join b as y within 100ms by k",
    "from a as x where v > 0 join b as y where y.k = x.k and y.v > x.v and y.w contains 'x' within 150ms select x.n, y.n as m",
    "from a as x join a as y where y.v = x.k within 60ms select x.n, y.n as m having n != 5",
    "from a as x join c as y within 20ms select *, y.n as m",
    "from a as x then b as y within 200ms by k",
    "from a as x then b as y where y.k = x.k then c as z where z.k = x.k and z.v > y.v within 400ms",
    "from a as x times 3 then b as y within 500ms by k select k, sum(x.v), y.n",
    "from a as x where exists (from b as y within 100ms after x where y.v = x.k)",
];
const ACROSS_GAPS: usize = 6;

pub(crate) const ABSENCES: &[&str] = &[
    "from a as x then no b within 100ms by k",
    "from a as x then no b as y where y.k = x.k and y.v > 1 within 80ms",
    "from a as x then no c then b as y within 200ms by k",
    "from a as x then no a within 60ms by k",
    "from a as x then next b as y where v > 3 within 200ms by k",
    "from (a, b) as x times 17 then no c where v > 8 within 200ms select n",
    "from a as x where not exists (from b as y within 100ms after x where y.k = x.k)",
    "from a as x where not exists (from b as y within 50ms of x where y.k = x.k)",
    "from a as x where forall (from b as y within 50ms before x holds y.v > 0)",
    "from a as x where not exists (from b as y within 40ms after x where exists (from c as z within 40ms before y where z.v > 0))",
    "from a as x join b as y where not exists (from c as z within 50ms before y where z.k = y.k) within 50ms by k",
    "from a window tumbling 100ms by w select w, count() as n having n < 3",
    "from a window hopping 100ms every 50ms select max(v) as m having m < 8",
    "from a window sliding 80ms by w select n, count() filter (where v > 5) = 0 as calm",
];

#[test]
fn a_short_budget_gives_a_part_of_the_exact_results() {
    for (seed, query) in (0..).zip(PRESENCES.iter().chain(ABSENCES)) {
        for is_dated in [false, true] {
            let messages = mixed(seed, 1000, is_dated);
            let wanted = exact(query, &messages);
            let mut unlimited = with(Lane::new(seed).at_the_beginning(), query, is_dated);
            run(&mut unlimited, &messages, |_| false);
            let need = unlimited.totals().work as f64 / 5.0;
            let mut found = 0;
            for (part, stored) in [(0.2, 1000), (0.6, 1000), (2.0, 6)] {
                let mut lane = with(
                    Lane::new(seed).at_the_beginning().stored(stored),
                    query,
                    is_dated,
                );
                lane.set_budget(Budget::per_second(need * part));
                let results = parsed(&run(&mut lane, &messages, |_| false));
                assert!(
                    part > 1.0 || results.len() < wanted.len(),
                    "{query} shed nothing"
                );
                found += results.len();
                assert_eq!(
                    beyond(results, &wanted),
                    [],
                    "{query} with {part} and {stored}"
                );
            }
            assert!(found > 0, "{query} was silent");
        }
    }
}

#[test]
fn nothing_false_comes_of_a_gap_or_of_a_start_in_mid_stream() {
    for (seed, query) in (100..).zip(PRESENCES[..ACROSS_GAPS].iter().chain(ABSENCES)) {
        for is_dated in [false, true] {
            let messages = mixed(seed, 1500, is_dated);
            let wanted = exact(query, &messages);
            let mut lane = with(Lane::new(seed), query, is_dated);
            let results = parsed(&run(&mut lane, &messages[100..], |at| at % 150 > 135));
            assert!(!results.is_empty(), "{query} was silent");
            assert_eq!(beyond(results, &wanted), [], "{query}");
        }
    }
}

/// The guard above would be idle if leaving events out did no harm to these queries.
#[test]
fn the_same_gaps_would_mislead_an_engine_that_is_not_told_of_them() {
    for (seed, query) in (100 + ACROSS_GAPS as u64..).zip(ABSENCES) {
        let messages = mixed(seed, 1500, false);
        let seen = messages[100..]
            .iter()
            .enumerate()
            .filter(|(at, _)| at % 150 <= 135);
        let seen: Vec<_> = seen.map(|(_, it)| it.clone()).collect();
        assert_ne!(
            beyond(exact(query, &seen), &exact(query, &messages)),
            [],
            "{query}"
        );
    }
}

#[test]
fn a_gap_on_another_subject_does_not_silence_an_absence() {
    for (subject, results) in [("c", 1), ("b", 0)] {
        let mut lane = with(Lane::new(0).at_the_beginning(), ABSENCES[0], false);
        let mut out = Vec::new();
        lane.offer(Message::new("a", 0, r#""k":1"#).offer(0), &mut out)
            .unwrap();
        lane.skip(Gap::of(3, at(50)).on(subject));
        lane.tick(at(1000), &mut out);
        assert_eq!(out.len(), results, "{subject}");
    }
}

#[test]
fn a_skipped_event_may_be_dated_after_those_that_follow_it() {
    let event = |on, ms, key: u8| Message {
        arrived: at(0),
        ..Message::new(on, ms, &format!(r#""k":{key}"#))
    };
    let messages = [
        event("a", 0, 0),
        event("b", 1, 0),
        event("b", 950, 1),
        event("a", 900, 1),
        event("a", 2000, 2),
        event("b", 2000, 9),
    ];
    let mut lane = with(Lane::new(0).at_the_beginning(), ABSENCES[0], true);
    let results = parsed(&run(&mut lane, &messages, |at| at == 2));
    assert_eq!(beyond(results, &exact(ABSENCES[0], &messages)), []);
}
