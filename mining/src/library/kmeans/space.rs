//! Reads an event as a point.

use harken_lang::{Object, Value};
use serde::{Deserialize, Serialize};

use crate::library::features::{Example, Mode, Schema, unfit};
use crate::{Fault, Settings};

const DIMENSIONS: usize = 4096;

/// The first event that fits sets the axes: its numbers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Space {
    schema: Schema,
    #[serde(skip)]
    example: Example,
}

impl Space {
    pub(super) fn read(&mut self, event: &Value, settings: &Settings) -> Result<Vec<f64>, Fault> {
        let (paths, names) = settings.spelt_paths("fields");
        for (path, name) in paths.iter().zip(names) {
            let value = path.read(event);
            let is_numeric = |it: &Value| matches!(it, Value::Number(_) | Value::Object(_));
            if value.elements().is_empty() || !value.elements().iter().all(is_numeric) {
                return Err(unfit(name, &value, "is not a number"));
            }
        }
        self.schema
            .read(event, settings, Mode::Numbers, &mut self.example)?;
        if self.schema.len() == 0 {
            if !(1..=DIMENSIONS).contains(&self.example.numbers.len()) {
                return Err(Fault::Unfit(format!(
                    "a point has from 1 to {DIMENSIONS} numbers, and this event has {}",
                    self.example.numbers.len()
                )));
            }
            self.schema.admit(&self.example);
        }
        let mut point = vec![f64::NAN; self.schema.len()];
        for &(axis, value) in &self.example.numbers {
            if let Some(coordinate) = point.get_mut(axis as usize) {
                *coordinate = value;
            }
        }
        match point.iter().position(|it| it.is_nan()) {
            None => Ok(point),
            Some(axis) => {
                let name = self.schema.name(axis as u32);
                Err(Fault::Unfit(format!(
                    "the field `{name}` is missing, or is not a number"
                )))
            }
        }
    }

    /// A point as an object.
    pub(super) fn name(&self, point: &[f64]) -> Value {
        let named = point
            .iter()
            .enumerate()
            .map(|(axis, &it)| (self.schema.name(axis as u32).into(), it.into()));
        named.collect::<Object>().into()
    }
}
