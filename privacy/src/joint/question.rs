//! What is added up, over which groups, and with how much noise.
//!
//! Invariant: a row adds at most 2⁵³ units to a figure, so 2⁶⁴ rows from each of 64 members fit
//! in an `i128` with room for noise.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Epsilon;
use super::noise::Laplace;
use crate::error::ensure;
use crate::{Error, Result, row};

const MAX_MEASURES: usize = 16;
const MAX_GROUPS: usize = 1024;
const MAX_DECIMALS: u8 = 9;
const MAX_ROWS_PER_PERSON: u32 = 1_000_000;

/// One figure of an answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Measure {
    /// The number of rows.
    Count,
    /// The sum of a field. A row in which it is not a number adds nothing.
    Sum {
        /// Its name or dotted path.
        field: String,
        /// A smaller value counts as this.
        min: f64,
        /// A larger value counts as this.
        max: f64,
        /// Each value is rounded to so many decimals, at most 9.
        decimals: u8,
    },
}

impl Measure {
    /// How many of the whole units that are added up make 1.
    pub(super) fn scale(&self) -> f64 {
        match self {
            Self::Count => 1.0,
            Self::Sum { decimals, .. } => 10u64.pow(u32::from(*decimals)) as f64,
        }
    }

    fn units(&self, value: f64) -> i128 {
        (value * self.scale()).round() as i128
    }

    /// The units that `row` adds.
    pub(super) fn of(&self, row: &Value) -> i128 {
        match self {
            Self::Count => 1,
            Self::Sum {
                field, min, max, ..
            } => {
                let value = row::field(row, field).as_f64();
                value.map_or(0, |value| self.units(value.clamp(*min, *max)))
            }
        }
    }

    /// The most units that a row can add or take away.
    fn reach(&self) -> u128 {
        match self {
            Self::Count => 1,
            Self::Sum { min, max, .. } => self.units(min.abs().max(max.abs())).unsigned_abs(),
        }
    }

    fn check(&self) -> Result<()> {
        let Self::Sum {
            field,
            min,
            max,
            decimals,
        } = self
        else {
            return Ok(());
        };
        ensure!(
            min < max,
            "the sum of `{field}` needs a minimum below its maximum, not {min} and {max}"
        );
        ensure!(
            *decimals <= MAX_DECIMALS,
            "the sum of `{field}` can have {MAX_DECIMALS} decimals at most"
        );
        ensure!(
            self.reach() > 0,
            "with {decimals} decimals, every value of `{field}` would be rounded to 0"
        );
        ensure!(
            self.reach() <= row::EXACT as u128,
            "the bounds of `{field}` are too wide for {decimals} decimals: a value can have 15 digits"
        );
        Ok(())
    }
}

/// What every member of a round must agree on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Terms", into = "Terms")]
pub struct Question(pub(super) Terms);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) measures: Vec<Measure>,
    /// A field, and the values of it that are counted.
    pub(super) groups: Option<(String, Vec<String>)>,
    /// A field, and how many rows are counted for each value of it.
    pub(super) person: Option<(String, u32)>,
    epsilon: Option<Epsilon>,
}

impl Question {
    /// Asks for 1 to 16 exact figures over all rows.
    pub fn new(measures: Vec<Measure>) -> Result<Self> {
        Terms {
            measures,
            groups: None,
            person: None,
            epsilon: None,
        }
        .try_into()
    }

    /// Asks for the figures of each of up to 1,024 groups. Other rows are left out. The groups are
    /// declared, since one that was found in the data would show that somebody has it.
    pub fn group_by(mut self, field: impl Into<String>, groups: Vec<String>) -> Result<Self> {
        self.0.groups = Some((field.into(), groups));
        self.0.try_into()
    }

    /// Counts only the first `max_rows` rows for each value of `field`, and none without it.
    /// Noise then hides a person, where otherwise it hides a row.
    pub fn per_person(mut self, field: impl Into<String>, max_rows: u32) -> Result<Self> {
        self.0.person = Some((field.into(), max_rows));
        self.0.try_into()
    }

    /// Makes each member's share `epsilon`-differentially private, for adding or removing a row
    /// or a person. Each member adds all the noise that it needs, and relies on no other.
    #[must_use]
    pub fn with_noise(mut self, epsilon: Epsilon) -> Self {
        self.0.epsilon = Some(epsilon);
        self
    }

    /// The number of figures: each measure of the first group, then of the second, and so on.
    pub(super) fn figures(&self) -> usize {
        self.0.measures.len() * self.0.groups.as_ref().map_or(1, |(_, groups)| groups.len())
    }

    /// The measures share epsilon equally. Groups need not, as a row is in only one.
    pub(super) fn noise(&self, measure: &Measure) -> Option<Laplace> {
        let rows = self
            .0
            .person
            .as_ref()
            .map_or(1, |(_, rows)| u128::from(*rows));
        let sensitivity = measure.reach() * rows * self.0.measures.len() as u128;
        Some(Laplace::new(sensitivity, self.0.epsilon?))
    }
}

impl TryFrom<Terms> for Question {
    type Error = Error;

    fn try_from(terms: Terms) -> Result<Self> {
        let measures = terms.measures.len();
        ensure!(
            (1..=MAX_MEASURES).contains(&measures),
            "a question has 1 to {MAX_MEASURES} measures, not {measures}"
        );
        terms.measures.iter().try_for_each(Measure::check)?;
        if let Some((field, groups)) = &terms.groups {
            ensure!(
                (1..=MAX_GROUPS).contains(&groups.len()),
                "`{field}` must have 1 to {MAX_GROUPS} groups, not {}",
                groups.len()
            );
            let mut seen = HashSet::new();
            for group in groups {
                ensure!(
                    seen.insert(group),
                    "`{field}` has the group `{group}` twice"
                );
            }
        }
        if let Some((field, rows)) = &terms.person {
            ensure!(
                (1..=MAX_ROWS_PER_PERSON).contains(rows),
                "each `{field}` can have 1 to {MAX_ROWS_PER_PERSON} rows, not {rows}"
            );
        }
        Ok(Self(terms))
    }
}

impl From<Question> for Terms {
    fn from(question: Question) -> Self {
        question.0
    }
}
