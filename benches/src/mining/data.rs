//! The streams that models are measured on, as JSON lines.

use std::path::Path;

use harken_lang::{Object, Value};
use harken_mining::Random;

use crate::Outcome;

pub(super) const LABEL: &str = "label";

pub(super) struct Stream {
    pub(super) name: String,
    pub(super) lines: Vec<String>,
}

impl Stream {
    /// Six numbers. The label is a side of a plane that turns, and is wrong once in twenty.
    pub(super) fn drifting() -> Stream {
        let mut random = Random::new(1);
        let line = |nth: u32| {
            let point = [(); 6].map(|()| (random.unit() * 1e6).round() / 1e6);
            let slope = |axis: usize| (f64::from(nth) / 20_000.0 + axis as f64).sin();
            let side: f64 = point
                .iter()
                .enumerate()
                .map(|(axis, it)| (it - 0.5) * slope(axis))
                .sum();
            let label = i64::from((side > 0.0) != (random.unit() < 0.05));
            let numbers = ["a", "b", "c", "d", "e", "f"]
                .into_iter()
                .zip(point.map(Value::from));
            line_of(numbers.chain([(LABEL, label.into())]))
        };
        Stream {
            name: "generated".into(),
            lines: (0..40_000).map(line).collect(),
        }
    }

    /// Up to eight draws from 200 items, of which the first are the most popular.
    pub(super) fn baskets() -> Stream {
        let mut random = Random::new(1);
        let line = |_| {
            let draws = 0..=random.below(8);
            let items = draws.map(|_| format!("item {}", (random.unit().powi(3) * 200.0) as u32));
            line_of([("items", items.collect())])
        };
        Stream {
            name: "generated".into(),
            lines: (0..10_000).map(line).collect(),
        }
    }

    pub(super) fn from_json(file: &Path) -> Outcome<Stream> {
        let text = crate::data::read(file)?;
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let name = name.split('.').next().unwrap_or_default().into();
        Ok(Stream {
            name,
            lines: text.lines().map(String::from).collect(),
        })
    }

    pub(super) fn from_csv(file: &Path) -> Outcome<Stream> {
        let Stream { name, lines } = Stream::from_json(file)?;
        let [header, rows @ ..] = &lines[..] else {
            return Err(format!("{} is empty", file.display()));
        };
        let names = || {
            header
                .split(',')
                .take(header.matches(',').count())
                .chain([LABEL])
        };
        let line = |row: &String| {
            line_of(names().zip(row.split(',').map(|cell| Value::from_cell(cell).into())))
        };
        Ok(Stream {
            name,
            lines: rows.iter().map(line).collect(),
        })
    }
}

fn line_of<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> String {
    let object: Object = fields
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect();
    Value::from(object).to_string()
}
