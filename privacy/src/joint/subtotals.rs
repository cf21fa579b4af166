//! One member's own figures. They leave only as a masked share.

use std::collections::HashMap;
use std::fmt;

use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::Question;
use crate::error::ensure;
use crate::format::Digest;
use crate::{Result, row};

const MAX_PEOPLE: usize = 1_000_000;

/// Adds up a member's rows for one question. It can tell 1,000,000 people apart; with more, the
/// member cannot contribute.
#[derive(Clone)]
pub struct Subtotals {
    question: Question,
    places: HashMap<String, usize>,
    /// By digest, so that a person takes the same room however long her name.
    rows_of: HashMap<Digest, u32>,
    figures: Vec<i128>,
}

impl Subtotals {
    /// Starts with no rows.
    pub fn new(question: &Question) -> Self {
        let groups = question.0.groups.iter().flat_map(|(_, groups)| groups);
        Self {
            question: question.clone(),
            places: groups.cloned().zip(0..).collect(),
            rows_of: HashMap::new(),
            figures: vec![0; question.figures()],
        }
    }

    /// Counts a row, unless the question leaves it out.
    pub fn add(&mut self, row: &Value) {
        let Some(group) = self.group_of(row) else {
            return;
        };
        if self.admits_person_of(row) {
            let measures = &self.question.0.measures;
            for (figure, measure) in self.figures[group * measures.len()..]
                .iter_mut()
                .zip(measures)
            {
                *figure += measure.of(row);
            }
        }
    }

    fn group_of(&self, row: &Value) -> Option<usize> {
        match &self.question.0.groups {
            Some((field, _)) => self
                .places
                .get(&row::text(row::field(row, field))?)
                .copied(),
            None => Some(0),
        }
    }

    fn admits_person_of(&mut self, row: &Value) -> bool {
        let Some((field, max_rows)) = &self.question.0.person else {
            return true;
        };
        let person = row::text(row::field(row, field));
        let Some(person) = person.filter(|_| self.rows_of.len() <= MAX_PEOPLE) else {
            return false;
        };
        let rows = self
            .rows_of
            .entry(Sha256::digest(person).into())
            .or_default();
        *rows = rows.saturating_add(1);
        *rows <= *max_rows
    }

    pub(super) fn figures_for(&self, question: &Question) -> Result<&[i128]> {
        ensure!(
            self.question == *question,
            "these subtotals answer another question than the round's"
        );
        ensure!(
            self.rows_of.len() <= MAX_PEOPLE,
            "the rows are of more than {MAX_PEOPLE} people"
        );
        Ok(&self.figures)
    }
}

impl fmt::Debug for Subtotals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subtotals")
            .field("question", &self.question)
            .finish_non_exhaustive()
    }
}
