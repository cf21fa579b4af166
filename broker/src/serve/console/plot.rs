//! Sums any number of results up in a few spans of time.
//!
//! Invariant: each width is a multiple of the one before, so spans merge exactly as they widen.

use std::collections::BTreeMap;

use harken_lang::{Time, Value};
use serde::Serialize;

const MOST_SPANS: i64 = 150;
const MOST_COLUMNS: usize = 12;
const NAME_BYTES: usize = 100;
const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// In milliseconds. The last covers all times that there are.
const WIDTHS: [i64; 18] = [
    1,
    10,
    100,
    SECOND,
    5 * SECOND,
    15 * SECOND,
    MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    HOUR,
    3 * HOUR,
    12 * HOUR,
    DAY,
    7 * DAY,
    28 * DAY,
    364 * DAY,
    728 * DAY,
    3640 * DAY,
];

#[derive(Serialize)]
pub(super) struct Plot {
    width_ms: i64,
    /// The first fields that have held a number.
    columns: Vec<String>,
    /// By the start, in milliseconds since 1970.
    spans: BTreeMap<i64, Span>,
}

#[derive(Default, Serialize)]
struct Span {
    count: u64,
    /// By the place in `columns`.
    numbers: BTreeMap<usize, Numbers>,
}

#[derive(Clone, Copy, Serialize)]
struct Numbers {
    count: u64,
    sum: f64,
    least: f64,
    most: f64,
}

impl Default for Plot {
    fn default() -> Self {
        Self {
            width_ms: WIDTHS[0],
            columns: Vec::new(),
            spans: BTreeMap::new(),
        }
    }
}

impl Plot {
    pub(super) fn add(&mut self, time: Time, json: &str) {
        let at = start(time.nanos().div_euclid(1_000_000), self.width_ms);
        let span = self.spans.entry(at).or_default();
        span.count += 1;
        if let Ok(Value::Object(fields)) = Value::from_json(json.as_bytes()) {
            for (name, value) in fields.iter().filter(|it| it.0.len() <= NAME_BYTES) {
                let Some(number) = value.as_number().map(|it| it.to_f64()) else {
                    continue;
                };
                if self.columns.len() < MOST_COLUMNS && !self.columns.iter().any(|it| it == name) {
                    self.columns.push(name.to_string());
                }
                if let Some(column) = self.columns.iter().position(|it| it == name) {
                    let one = Numbers {
                        count: 1,
                        sum: number,
                        least: number,
                        most: number,
                    };
                    span.take(column, one);
                }
            }
        }
        while self.length() >= MOST_SPANS * self.width_ms
            && let Some(wider) = WIDTHS.into_iter().find(|it| *it > self.width_ms)
        {
            self.widen(wider);
        }
    }

    fn length(&self) -> i64 {
        let ends = (self.spans.first_key_value()).zip(self.spans.last_key_value());
        ends.map_or(0, |(first, last)| last.0 - first.0)
    }

    fn widen(&mut self, width_ms: i64) {
        self.width_ms = width_ms;
        for (at, narrow) in std::mem::take(&mut self.spans) {
            let wide = self.spans.entry(start(at, width_ms)).or_default();
            wide.count += narrow.count;
            (narrow.numbers.into_iter()).for_each(|(column, it)| wide.take(column, it));
        }
    }
}

impl Span {
    fn take(&mut self, column: usize, more: Numbers) {
        let merge = |own: &mut Numbers| {
            (own.count, own.sum) = (own.count + more.count, own.sum + more.sum);
            (own.least, own.most) = (own.least.min(more.least), own.most.max(more.most));
        };
        self.numbers.entry(column).and_modify(merge).or_insert(more);
    }
}

fn start(time: i64, width: i64) -> i64 {
    time - time.rem_euclid(width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_widen_and_lose_nothing() {
        assert!(WIDTHS.windows(2).all(|pair| pair[1] % pair[0] == 0));
        let mut plot = Plot::default();
        for second in -600..600 {
            let json = format!(r#"{{"name":"a","n":{second}}}"#);
            plot.add(Time::from_nanos(second * 1_000_000_000), &json);
        }
        assert_eq!((plot.width_ms, plot.spans.len()), (15 * SECOND, 80));
        assert!(plot.spans.values().all(|it| it.count == 15));
        let first = plot.spans[&0].numbers[&0];
        assert_eq!((first.least, first.most, first.sum), (0.0, 14.0, 105.0));

        plot.add(Time::MIN, "{}");
        plot.add(Time::MAX, "{}");
        assert!(plot.length() / plot.width_ms < MOST_SPANS);
        assert_eq!(plot.spans.values().map(|it| it.count).sum::<u64>(), 1202);
    }
}
