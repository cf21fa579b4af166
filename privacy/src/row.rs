//! Reads fields of a JSON record, so that equal values have one spelling.

use serde_json::Value;

/// Up to here every whole number is an `f64`.
pub(crate) const EXACT: f64 = (1u64 << 53) as f64;

/// The field called `name`, or else the one at that dotted path. A missing field is null.
pub(crate) fn field<'a>(row: &'a Value, name: &str) -> &'a Value {
    row.get(name)
        .or_else(|| name.split('.').try_fold(row, |value, part| value.get(part)))
        .unwrap_or(&Value::Null)
}

/// Writes `1.0` as `1` and `-0.0` as `0`, since a spelling can tell one writer from another.
pub(crate) fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() <= EXACT {
        Value::from(value as i64)
    } else {
        Value::from(value)
    }
}

/// The one spelling of a string, number or boolean. Anything else is null.
pub(crate) fn scalar(value: &Value) -> Value {
    match value {
        Value::Number(it) if it.is_f64() => it.as_f64().map_or(Value::Null, number),
        Value::Array(_) | Value::Object(_) => Value::Null,
        _ => value.clone(),
    }
}

/// A scalar as text, under which `7`, `7.0` and `"7"` are the same.
pub(crate) fn text(value: &Value) -> Option<String> {
    match scalar(value) {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}
