//! The values that events hold and queries compute: JSON, cheap to clone.

mod json;
mod number;
mod path;
mod shape;
mod sum;

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

pub use number::Number;
pub use path::{Path, Segment};
pub use sum::ExactSum;

/// A string that is stored inline when short and shared when long.
pub type Text = smol_str::SmolStr;

/// A JSON object, in the order of its keys.
pub type Object = indexmap::IndexMap<Text, Value, foldhash::fast::RandomState>;

/// A JSON value. A missing field reads as [`Value::Null`].
///
/// `==` is the equality of keys: by value, through lists and objects. The language's `=` is
/// [`Value::equals`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    Text(Text),
    List(Arc<[Value]>),
    Object(Arc<Object>),
}

impl Value {
    /// Reads a CSV cell: a JSON number, a Boolean, or else text. An empty cell is missing.
    #[doc(hidden)]
    pub fn from_cell(cell: &str) -> Option<Value> {
        let numeric = cell.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            && cell.ends_with(|c: char| c.is_ascii_digit());
        match cell {
            "" => None,
            "true" => Some(true.into()),
            "false" => Some(false.into()),
            _ if numeric => Some(serde_json::from_str(cell).unwrap_or_else(|_| cell.into())),
            _ => Some(cell.into()),
        }
    }

    /// Whether this is null or missing.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// The text, if this is one.
    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The number, if this is one.
    #[inline]
    pub fn as_number(&self) -> Option<Number> {
        match self {
            Value::Number(number) => Some(*number),
            _ => None,
        }
    }

    /// The whole number, if this is one that fits.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.whole()?.try_into().ok()
    }

    /// What `any`, `all` and `each` range over: nothing for null, itself for a scalar.
    #[inline]
    pub fn elements(&self) -> &[Value] {
        match self {
            Value::Null => &[],
            Value::List(elements) => elements,
            single => std::slice::from_ref(single),
        }
    }

    /// Whether `test` holds for this value or, in a list of any depth, for some element.
    pub(crate) fn any<'a>(&'a self, test: &mut impl FnMut(&'a Value) -> bool) -> bool {
        match self {
            Value::List(elements) => elements.iter().any(|element| element.any(test)),
            single => test(single),
        }
    }

    /// Visits every value that [`Value::any`] would try.
    #[doc(hidden)]
    pub fn for_each<'a>(&'a self, mut visit: impl FnMut(&'a Value)) {
        self.any(&mut |value| {
            visit(value);
            false
        });
    }

    /// Whether this can equal anything: a Boolean, a number or a text.
    #[inline]
    pub fn is_scalar(&self) -> bool {
        matches!(self, Value::Bool(_) | Value::Number(_) | Value::Text(_))
    }

    /// The language's `=` between two single values.
    #[doc(hidden)]
    #[inline]
    pub fn equals(&self, other: &Value) -> bool {
        self.is_scalar() && self == other
    }

    /// The order of two numbers or of two texts.
    #[doc(hidden)]
    #[inline]
    pub fn compare(&self, other: &Value) -> Option<Ordering> {
        match (self, other) {
            (Value::Number(a), Value::Number(b)) => Some(a.cmp(b)),
            (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }

    /// A scalar as text, which is how table keys compare. Equal numbers give equal texts.
    pub fn to_text(&self) -> Option<Text> {
        match self {
            Value::Text(text) => Some(text.clone()),
            Value::Number(number) => Some(smol_str::format_smolstr!("{number}")),
            Value::Bool(truth) => Some(smol_str::format_smolstr!("{truth}")),
            _ => None,
        }
    }

    /// The kind of value, with its article, for messages.
    #[doc(hidden)]
    pub fn kind(&self) -> &'static str {
        match self {
            Value::Null => "null",
            Value::Bool(_) => "a Boolean",
            Value::Number(_) => "a number",
            Value::Text(_) => "a text",
            Value::List(_) => "a list",
            Value::Object(_) => "an object",
        }
    }
}

impl Hash for Value {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Value::Null => state.write_u8(2),
            Value::Bool(truth) => truth.hash(state),
            Value::Number(number) => number.hash(state),
            Value::Text(text) => text.hash(state),
            Value::List(elements) => elements.hash(state),
            // Equal objects may list their keys in different orders.
            Value::Object(object) => {
                let hasher = foldhash::fast::FixedState::default();
                let entries = object.iter().map(|entry| hasher.hash_one(entry));
                state.write_u64(entries.fold(0, u64::wrapping_add));
            }
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Value {
        Value::Bool(truth)
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Value {
        Value::Number(number)
    }
}

impl From<i64> for Value {
    fn from(whole: i64) -> Value {
        Value::Number(whole.into())
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Value {
        Value::Number((count as u64).into())
    }
}

/// JSON has no infinity and no NaN, so they become null.
impl From<f64> for Value {
    fn from(float: f64) -> Value {
        Number::from_f64(float).into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value::Text(text.into())
    }
}

impl From<Text> for Value {
    fn from(text: Text) -> Value {
        Value::Text(text)
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Value {
        Value::Object(Arc::new(object))
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Value {
        Value::List(elements.into_iter().map(Into::into).collect())
    }
}
