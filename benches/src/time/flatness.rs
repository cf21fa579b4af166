//! Whether time per event stays flat when one thing, `N`, grows a hundredfold.

use std::time::{Duration, Instant};

use super::driver::{Driver, FIRST_MILLISECOND, check};
use crate::rate::{DISTINCT_EVENTS, Rate, Rounds};
use crate::table::{self, figure, verdict};
use crate::workload::{Random, Stream};
use crate::{Outcome, fail_on};

const SMALL: u64 = 1000;
const LARGE: u64 = 100 * SMALL;
const KEYS: u64 = 100;

/// A case whose cost does grow could take minutes to fill.
const FILLING_LIMIT: Duration = Duration::from_secs(10);

struct Case {
    name: &'static str,
    /// `{N}` and `{2N}` are lengths of time, as long as that many events take.
    query: &'static str,
    /// Of an index and `N`.
    event: fn(u64, u64) -> String,
}

const CASES: &[Case] = &[
    Case {
        name: "sliding window's length",
        query: "from e window sliding {N} by key \
                select key, count() as n, avg(value) as mean, max(value) as top",
        event: over_few_keys,
    },
    Case {
        name: "hopping window's length",
        query: "from e window hopping {N} every 200ms by key \
                select key, count() as n, avg(value) as mean, max(value) as top",
        event: over_few_keys,
    },
    Case {
        name: "keys of a sliding window",
        query: "from e window sliding 200s by key select key, count() as n, avg(value) as mean",
        event: reading,
    },
    Case {
        name: "keys of a window of rows",
        query: "from e window rows 2 by key select key, avg(value) as mean",
        event: reading,
    },
    Case {
        name: "open attempts, tied with `by`",
        query: "from e as a where opens then e as b where closes within {2N} by key select a.key",
        event: opening_or_closing,
    },
    Case {
        name: "open attempts, tied with `=`",
        query: "from e as a where opens then e as b where closes and b.key = a.key \
                within {2N} select a.key",
        event: opening_or_closing,
    },
    Case {
        name: "range of an aggregate `before`",
        query: "from e as t select key, \
                (from e as p within {N} before t where p.key = t.key select avg(p.value)) as mean",
        event: over_few_keys,
    },
    Case {
        name: "range of `not exists` `before`",
        query: "from e as t \
                where not exists (from e as p within {N} before t where p.key = t.other) select key",
        event: over_few_keys,
    },
    Case {
        name: "range of `not exists` `after`",
        query: "from e as t \
                where not exists (from e as p within {N} after t where p.key = t.other) select key",
        event: over_few_keys,
    },
    Case {
        name: "range of an aggregate `after`",
        query: "from e as t select key, \
                (from e as p within {N} after t where p.key = t.key select avg(p.value)) as mean",
        event: over_few_keys,
    },
    Case {
        name: "range of an aggregate `of`",
        query: "from e as t select key, \
                (from e as p within {N} of t where p.key = t.key select avg(p.value)) as mean",
        event: over_few_keys,
    },
    Case {
        name: "range of an aggregate over a past `during`",
        query: "from e as t select key, (from e as p during time(t) - {2N} to time(t) - {N} \
                where p.key = t.key select avg(p.value)) as mean",
        event: over_few_keys,
    },
];

/// Half of the values of `other` are no event's key, so `exists` goes both ways.
fn reading(index: u64, keys: u64) -> String {
    let random = &mut Random::at(Stream::Event, index);
    let [key, other, value] = [keys, 2 * keys, 1000].map(|end| random.between(1, end as i64));
    let ts = FIRST_MILLISECOND + index;
    format!(r#"{{"ts":{ts},"key":{key},"other":{other},"value":{value}}}"#)
}

fn over_few_keys(index: u64, _: u64) -> String {
    reading(index, KEYS)
}

/// Two events a millisecond. Each key opens, and closes when `open` more have opened.
fn opening_or_closing(index: u64, open: u64) -> String {
    let (serial, closes) = (index / 2, index % 2 == 1);
    let (ts, key) = (
        FIRST_MILLISECOND + serial,
        if closes { serial } else { serial + open },
    );
    format!(
        r#"{{"ts":{ts},"key":{key},"opens":{},"closes":{closes}}}"#,
        !closes
    )
}

impl Case {
    fn query(&self, n: u64) -> String {
        let query = self.query.replace("{N}", &format!("{n}ms"));
        query.replace("{2N}", &format!("{}ms", 2 * n))
    }

    fn check(&self) -> Outcome<usize> {
        check(
            &self.query(200),
            (0..600).map(|index| (self.event)(index, 200)),
        )
    }

    /// Nothing if the state could not be filled in time.
    fn measure(&self, n: u64, rounds: Rounds) -> Outcome<Option<Rate>> {
        let mut driver = Driver::new(&self.query(n))?;
        // As far as any case looks, at either size.
        let (filling, began) = (4 * LARGE, Instant::now());
        for index in 0..filling {
            driver.push(&(self.event)(index, n));
            if index % 64 == 0 && began.elapsed() > FILLING_LIMIT {
                return Ok(None);
            }
        }
        let timed = filling..filling + DISTINCT_EVENTS;
        let events: Vec<_> = timed.map(|index| (self.event)(index, n)).collect();
        let rate = rounds.once(&events, |event| driver.push(event));
        driver.end().map(|()| Some(rate))
    }

    fn row(&self, rounds: Rounds) -> Outcome {
        self.check()?;
        let rates = [self.measure(SMALL, rounds)?, self.measure(LARGE, rounds)?];
        let [small, large] = rates.map(|it| it.map(|rate| 1e6 / rate.events_per_second));
        let growth = small.zip(large).map(|(small, large)| large / small);
        let unfilled = format!("not full after {} s", FILLING_LIMIT.as_secs());
        let results =
            rates.map(|it| it.map_or("–".into(), |rate| figure(rate.results_per_event)));
        table::row(&[
            self.name.into(),
            small.map_or(unfilled.clone(), figure),
            large.map_or(unfilled, figure),
            results.join(" / "),
            growth.map_or("–".into(), |growth| format!("{}×", figure(growth))),
            verdict("2×", growth.is_some_and(|growth| growth <= 2.0)),
        ]);
        Ok(())
    }
}

pub(super) fn run(wanted: &str, rounds: Rounds) -> Outcome {
    table::begin(
        "Flatness",
        "Microseconds an event for one subscription with its state full. 1× is a thousand keys, a \
         thousand attempts, or one second of a thousand events over 100 keys. Each query is first \
         held to the reference evaluator at a small size.",
        &[
            "what grows",
            "1×",
            "100×",
            "results an event",
            "growth",
            "target",
        ],
    );
    let cases = CASES.iter().filter(|case| case.name.contains(wanted));
    let fault = |case: &Case| Some(format!("{}: {}", case.name, case.row(rounds).err()?));
    fail_on(cases.filter_map(fault).collect())
}

#[test]
fn every_case_gives_results_and_agrees_with_the_reference() {
    for case in CASES {
        assert_eq!(
            case.check().map(|results| results > 0),
            Ok(true),
            "{}",
            case.name
        );
    }
}
