//! Generalises a batch of records until it is k-anonymous.
//!
//! Invariant: in a released batch, each combination of identifying values, as written, is shared
//! by at least k rows, or by k people if [`Generaliser::distinct_by`] names them. Null is a value
//! like any other. Only declared fields are released, and the rows are shuffled.
//!
//! Rows that are already among k alike leave at the finest levels. For the rest, the field with
//! the most distinct values goes up a level, and so on. Only what is left when every field is at
//! its last level is suppressed. This is greedy: the best such recoding is NP-hard.
//!
//! Cost: one pass over the rows that still wait, for each level.
//!
//! ```
//! use harken_privacy::records::{Field, Generaliser, Level};
//! use serde_json::json;
//!
//! let age = Field::identifying("age", vec![Level::Bands(5.0), Level::Bands(20.0)]);
//! let rows = [json!({"name": "Ada", "age": 21}), json!({"age": 36}), json!({"age": 90})];
//! let release = Generaliser::new(2, vec![age])?.release(&rows);
//! assert_eq!(release.rows, [json!({"age": "20..40"}), json!({"age": "20..40"})]);
//! assert_eq!(release.suppressed, 1);
//! # Ok::<(), harken_privacy::Error>(())
//! ```

mod level;

use std::collections::{HashMap, HashSet};

use rand::seq::SliceRandom;
use serde_json::Value;

pub use self::level::Level;
use crate::entropy::Entropy;
use crate::error::ensure;
use crate::{Result, row};

/// A field that may leave. Its name may be a dotted path, which is then its name in the release.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    name: String,
    levels: Vec<Level>,
    identifying: bool,
}

impl Field {
    /// A field by which someone might be recognised, with its levels from finest to coarsest.
    /// An array or an object in it becomes null.
    pub fn identifying(name: impl Into<String>, levels: Vec<Level>) -> Self {
        Self {
            name: name.into(),
            levels,
            identifying: true,
        }
    }

    /// A field that leaves at one level, however rare its value. At [`Level::Exact`] an array or
    /// an object in it leaves whole.
    pub fn other(name: impl Into<String>, level: Level) -> Self {
        Self {
            name: name.into(),
            levels: vec![level],
            identifying: false,
        }
    }

    fn read(&self, row: &Value, level: usize) -> Value {
        match (&self.levels[level], row::field(row, &self.name)) {
            (Level::Exact, nested @ (Value::Array(_) | Value::Object(_))) if !self.identifying => {
                nested.clone()
            }
            (level, value) => level.apply(value),
        }
    }
}

/// What a batch became.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Release {
    /// The rows that may leave, in random order. Each has every declared field.
    pub rows: Vec<Value>,
    /// How many rows were held back. This is for the sender's own records.
    pub suppressed: usize,
}

/// Makes batches k-anonymous.
#[derive(Debug, Clone, PartialEq)]
pub struct Generaliser {
    k: usize,
    identifying: Vec<Field>,
    others: Vec<Field>,
    person: Option<String>,
}

/// A row that has not yet found k alike.
struct Waiting<'a> {
    row: &'a Value,
    /// Its identifying values, at the levels reached so far.
    values: Vec<Value>,
    person: Option<String>,
}

impl Generaliser {
    /// Needs a `k` of 2 or more, and at least one identifying field.
    pub fn new(k: usize, fields: Vec<Field>) -> Result<Self> {
        ensure!(k >= 2, "k must be 2 or more, not {k}");
        for (index, Field { name, levels, .. }) in fields.iter().enumerate() {
            ensure!(!name.is_empty(), "a field has no name");
            ensure!(!levels.is_empty(), "`{name}` has no level");
            levels.iter().try_for_each(|level| level.check(name))?;
            for earlier in fields[..index].iter().map(|field| &field.name) {
                ensure!(earlier != name, "`{name}` is declared twice");
                ensure!(
                    !holds(earlier, name) && !holds(name, earlier),
                    "one of `{earlier}` and `{name}` holds the other, and would give it away"
                );
            }
        }
        let (identifying, others): (Vec<_>, _) = fields.into_iter().partition(|it| it.identifying);
        ensure!(
            !identifying.is_empty(),
            "no field is declared as identifying"
        );
        Ok(Self {
            k,
            identifying,
            others,
            person: None,
        })
    }

    /// Counts distinct values of this field instead of rows, so that one person with k records
    /// is not taken for a crowd. A row without the field counts as nobody.
    pub fn distinct_by(mut self, field: impl Into<String>) -> Result<Self> {
        let field = field.into();
        ensure!(
            !self.others.iter().any(|other| holds(&other.name, &field)),
            "`{field}` tells people apart, so it can leave only as an identifying field"
        );
        self.person = Some(field);
        Ok(self)
    }

    /// Generalises one batch. The guarantee holds within it, not across batches.
    pub fn release(&self, rows: &[Value]) -> Release {
        let mut levels = vec![0; self.identifying.len()];
        let mut waiting: Vec<_> = rows.iter().map(|row| self.at_finest(row)).collect();
        let mut released = Vec::with_capacity(rows.len());
        loop {
            let mut hidden = self.hidden_in_a_crowd(&waiting).into_iter();
            let ready = waiting.extract_if(.., |_| hidden.next() == Some(true));
            released.extend(ready.map(|row| self.write(row)));
            let Some(field) = self.most_telling(&waiting, &levels) else {
                break;
            };
            levels[field] += 1;
            for it in &mut waiting {
                it.values[field] = self.identifying[field].read(it.row, levels[field]);
            }
        }
        released.shuffle(&mut Entropy::new());
        Release {
            rows: released,
            suppressed: waiting.len(),
        }
    }

    fn at_finest<'a>(&self, row: &'a Value) -> Waiting<'a> {
        let person = self.person.as_ref();
        Waiting {
            row,
            values: self
                .identifying
                .iter()
                .map(|field| field.read(row, 0))
                .collect(),
            person: person.and_then(|field| row::text(row::field(row, field))),
        }
    }

    /// For each row, whether k rows or people share its values.
    fn hidden_in_a_crowd(&self, waiting: &[Waiting]) -> Vec<bool> {
        let mut crowds = HashMap::<&[Value], usize>::new();
        let mut seen = HashSet::new();
        for it in waiting {
            let counts = match &it.person {
                Some(person) => seen.insert((&it.values, person)),
                None => self.person.is_none(),
            };
            *crowds.entry(&it.values).or_default() += usize::from(counts);
        }
        waiting
            .iter()
            .map(|it| crowds[&it.values[..]] >= self.k)
            .collect()
    }

    /// The field with the most distinct values, of those that have a coarser level.
    fn most_telling(&self, waiting: &[Waiting], levels: &[usize]) -> Option<usize> {
        let distinct = |field: usize| {
            let values = waiting.iter().map(|it| &it.values[field]);
            values.collect::<HashSet<_>>().len()
        };
        (0..levels.len())
            .filter(|&field| levels[field] + 1 < self.identifying[field].levels.len())
            .max_by_key(|&field| distinct(field))
    }

    fn write(&self, Waiting { row, values, .. }: Waiting) -> Value {
        let identifying = self.identifying.iter().zip(values);
        let others = self.others.iter().map(|field| (field, field.read(row, 0)));
        identifying
            .chain(others)
            .map(|(field, value)| (field.name.clone(), value))
            .collect()
    }
}

/// Whether the path `inner` is `outer` or lies inside it.
fn holds(outer: &str, inner: &str) -> bool {
    inner
        .strip_prefix(outer)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
