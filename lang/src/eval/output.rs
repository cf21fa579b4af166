//! From bound variables to a result: columns, keys and ranks.

use std::cmp::Ordering;

use super::{Document, Outcome, Scope};
use crate::ir::{Key, Named, Select, Var};
use crate::{Object, Path, Value};

impl<D: Document> Scope<'_, D> {
    /// Computes the columns, and binds them for `having`.
    pub fn bind_columns(&mut self, select: &Select) -> Outcome<()> {
        select.columns.iter().try_for_each(|(_, column)| {
            let value = self.value(&column.value)?;
            self.set(column.var, value);
            Ok(())
        })
    }

    /// The object of the columns, once they are bound.
    pub fn columns(&self, select: &Select) -> Object {
        let whole = Path::default();
        let columns = select.columns.iter();
        let mut columns =
            columns.map(|(name, column)| (name.clone(), self.read(column.var, &whole)));
        let mut object: Object = columns.by_ref().take(select.star.unwrap_or(0)).collect();
        if select.star.is_some()
            && let Value::Object(fields) = self.read(Var::FIRST, &whole)
        {
            for (name, value) in fields.iter() {
                object.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
        object.extend(columns);
        object
    }

    /// The elements that `each` makes rows of. Without `each` there is one row, which binds nothing.
    #[inline]
    pub fn rows(
        &mut self,
        each: Option<&Named>,
    ) -> impl Iterator<Item = Option<(Var, Value)>> + use<D> {
        let list = each.map(|each| (each.var, self.get(&each.value)));
        let count = list.as_ref().map_or(1, |(_, list)| list.elements().len());
        (0..count).map(move |at| {
            list.as_ref()
                .map(|(var, list)| (*var, list.elements()[at].clone()))
        })
    }

    /// The values that each key of a window takes for this row: one, or with `each` the distinct
    /// elements. The row counts under every combination.
    pub fn key_choices<'k>(&mut self, keys: impl IntoIterator<Item = &'k Key>) -> Vec<Vec<Value>> {
        let choices = keys
            .into_iter()
            .map(|key| match (key.each, self.get(&key.value)) {
                (false, value) => vec![value],
                (true, list) => {
                    let mut seen = foldhash::HashSet::default();
                    list.elements()
                        .iter()
                        .filter(|it| seen.insert(*it))
                        .cloned()
                        .collect()
                }
            });
        choices.collect()
    }
}

/// The order of `order by`: numbers, texts, false, true, the rest; and nulls last either way.
pub fn rank(a: &Value, b: &Value, descending: bool) -> Ordering {
    let class = |value: &Value| match value {
        Value::Number(_) => 0,
        Value::Text(_) => 1,
        Value::Bool(truth) => 2 + u8::from(*truth),
        _ => 4,
    };
    let order = a.compare(b).unwrap_or_else(|| class(a).cmp(&class(b)));
    let order = if descending { order.reverse() } else { order };
    a.is_null().cmp(&b.is_null()).then(order)
}
