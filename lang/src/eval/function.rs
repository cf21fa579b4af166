//! The built-in functions. Each gives nothing, which reads as null, for a wrong type.

use foldhash::HashSet;

use crate::ir::{Function, Zone};
use crate::limits::{EVENT_BYTES, QUERY_DEPTH};
use crate::text::{Regex, Words, entities, keywords, language, stems};
use crate::{Number, Object, Path, Segment, Text, Time, Value};

const EARTH_RADIUS_KM: f64 = 6371.0088;

/// Calls a function that reads nothing but its arguments.
pub fn call(function: &Function, arguments: &[Value]) -> Option<Value> {
    let text = |at: usize| arguments[at].as_str();
    let number = |at: usize| arguments[at].as_number();
    let float = |at: usize| number(at).map(Number::to_f64);
    let whole = |at: usize| arguments[at].as_i64();
    let optional = |at: usize, default| arguments.get(at).map_or(Some(default), Value::as_i64);
    Some(match function {
        Function::Lower => text(0)?.to_lowercase().into(),
        Function::Upper => text(0)?.to_uppercase().into(),
        Function::Trim => text(0)?.trim().into(),
        Function::Length => match &arguments[0] {
            Value::List(elements) => elements.len().into(),
            other => other.as_str()?.chars().count().into(),
        },
        Function::Concat => concat(arguments)?.into(),
        Function::Split => match text(1)? {
            "" => text(0)?.split_inclusive(|_| true).collect(),
            separator => text(0)?.split(separator).collect(),
        },
        Function::Words => Words::of(text(0)?).runs(1).collect(),
        Function::Replace => replace(text(0)?, text(1)?, text(2)?)?.into(),
        Function::Substring => substring(text(0)?, whole(1)?, optional(2, i64::MAX)?)?.into(),
        Function::Extract(Some(regex)) => regex.extract(text(0)?)?.into(),
        Function::Extract(None) => Regex::new(text(1)?).ok()?.extract(text(0)?)?.into(),
        Function::Similarity => similarity(&arguments[0], &arguments[1])?.into(),
        Function::Keywords => keywords(text(0)?, optional(1, 10)?.try_into().ok()?),
        Function::Language => language(text(0)?)?.into(),
        Function::Stems if arguments.len() == 1 => stems(text(0)?, None),
        Function::Stems => stems(text(0)?, Some(text(1)?)),
        Function::Entities => entities(text(0)?),
        Function::Abs => unary(number(0)?, i128::abs, f64::abs)?.into(),
        Function::Negate => unary(number(0)?, |it| -it, |it| -it)?.into(),
        Function::Floor => unary(number(0)?, |it| it, f64::floor)?.into(),
        Function::Ceil => unary(number(0)?, |it| it, f64::ceil)?.into(),
        Function::Round => round(number(0)?, optional(1, 0)?)?.into(),
        Function::Sqrt => float(0)?.sqrt().into(),
        Function::Ln => float(0)?.ln().into(),
        Function::Exp => float(0)?.exp().into(),
        Function::Distance => distance([float(0)?, float(1)?, float(2)?, float(3)?]).into(),
        Function::Coalesce => arguments.iter().find(|it| !it.is_null())?.clone(),
        Function::If => arguments[if arguments[0] == true.into() { 1 } else { 2 }].clone(),
        Function::Number => number(0).or_else(|| Number::parse(text(0)?.trim()))?.into(),
        Function::String => match &arguments[0] {
            nested @ (Value::List(_) | Value::Object(_)) => nested.to_string().into(),
            scalar => scalar.to_text()?.into(),
        },
        Function::Get => match &arguments[0] {
            Value::List(elements) if text(1).is_none() => {
                elements.get(usize::try_from(whole(1)?).ok()?)?.clone()
            }
            object => match (text(1)?, Path::key(text(1)?).read(object)) {
                (name, Value::Null) if name.contains('.') => {
                    let keys = name
                        .splitn(QUERY_DEPTH, '.')
                        .map(|it| Segment::Key(it.into()));
                    keys.collect::<Path>().read(object)
                }
                (_, value) => value,
            },
        },
        Function::Least | Function::Greatest => {
            let descending = *function == Function::Greatest;
            let ordered = arguments.iter().filter(|it| it.compare(it).is_some());
            ordered
                .min_by(|a, b| super::rank(a, b, descending))?
                .clone()
        }
        Function::Fields => arguments[0].fields()?,
        Function::Object(names) => object(names, arguments).into(),
        Function::ParseJson => Value::from_json(text(0)?.as_bytes()).ok()?,
        Function::Epoch => {
            seconds(text(0)?.parse::<jiff::Timestamp>().ok()?.as_nanosecond())?.into()
        }
        Function::Seconds => seconds(number(0)?.whole()?)?.into(),
        Function::Stamp => Time::from_nanos(whole(0)?).to_string().into(),
        Function::Hour => i64::from(wall_clock(arguments)?.hour()).into(),
        Function::Weekday => {
            i64::from(wall_clock(arguments)?.weekday().to_monday_one_offset()).into()
        }
        Function::List => arguments.iter().cloned().collect(),
        Function::Token => text(0)?
            .split('.')
            .nth(usize::try_from(whole(1)?).ok()?.checked_sub(1)?)?
            .into(),
        Function::Header => header(&arguments[0], text(1)?)?.clone(),
        Function::Lookup(_) | Function::Entry(_) | Function::Entries(_) => return None,
    })
}

fn object(names: &[Option<Text>], values: &[Value]) -> Object {
    let mut object = Object::default();
    for field in names.iter().zip(values) {
        match field {
            (Some(name), value) => object.extend([(name.clone(), value.clone())]),
            (None, Value::Object(fields)) => object.extend(Object::clone(fields)),
            (None, _) => {}
        }
    }
    object
}

fn unary(number: Number, exact: fn(i128) -> i128, float: fn(f64) -> f64) -> Option<Number> {
    match number.whole() {
        Some(whole) => Some(Number::from_i128(exact(whole))),
        None => Number::from_f64(float(number.to_f64())).map(Number::tidy),
    }
}

fn concat(parts: &[Value]) -> Option<String> {
    parts.iter().try_fold(String::new(), |joined, part| {
        Some(joined + &part.to_text()?).filter(|joined| joined.len() <= EVENT_BYTES)
    })
}

fn replace(text: &str, old: &str, new: &str) -> Option<String> {
    if old.is_empty() {
        return Some(text.into());
    }
    let count = text.matches(old).count();
    let length = text.len() - count * old.len() + count.saturating_mul(new.len());
    (length <= EVENT_BYTES).then(|| text.replace(old, new))
}

/// As in SQL, places before the first count but hold nothing.
fn substring(text: &str, from: i64, count: i64) -> Option<String> {
    let (start, end) = (from.max(1), from.saturating_add(count).max(1));
    let chars = text.chars().take(end as usize - 1).skip(start as usize - 1);
    (count >= 0).then(|| chars.collect())
}

fn similarity(a: &Value, b: &Value) -> Option<f64> {
    fn jaccard<T: std::hash::Hash + Eq>(a: HashSet<T>, b: HashSet<T>) -> f64 {
        let shared = a.intersection(&b).count();
        shared as f64 / (a.len() + b.len() - shared).max(1) as f64
    }
    match (a, b) {
        (Value::List(a), Value::List(b)) => Some(jaccard(a.iter().collect(), b.iter().collect())),
        (Value::Text(a), Value::Text(b)) => Some(jaccard(
            Words::of(a).runs(1).collect(),
            Words::of(b).runs(1).collect(),
        )),
        _ => None,
    }
}

/// Rounds the decimal digits that the number prints as, so that 2.675 gives 2.68 as it does in SQL.
fn round(number: Number, digits: i64) -> Option<Number> {
    let scientific = match number.whole() {
        Some(whole) => format!("{whole:e}"),
        None => format!("{:e}", number.to_f64()),
    };
    let (mantissa, exponent) = scientific.split_once('e')?;
    let (unit, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all: i128 = [unit, fraction].concat().parse().ok()?;
    let digits = digits.clamp(-400, 400);
    let dropped = fraction.len() as i64 - exponent.parse::<i64>().ok()? - digits;
    if dropped <= 0 {
        return Some(number.tidy());
    }
    let scale = 10_i128.pow(dropped.min(30) as u32);
    let kept = (all + all.signum() * scale / 2) / scale;
    let exact = u32::try_from(-digits)
        .ok()
        .and_then(|zeros| kept.checked_mul(10_i128.checked_pow(zeros)?));
    match exact {
        Some(whole) => Some(Number::from_i128(whole)),
        None => Number::parse(&format!("{kept}e{}", -digits)).map(Number::tidy),
    }
}

fn distance(degrees: [f64; 4]) -> f64 {
    let [lat1, lon1, lat2, lon2] = degrees.map(f64::to_radians);
    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    let h = haversine(lat2 - lat1) + lat1.cos() * lat2.cos() * haversine(lon2 - lon1);
    2.0 * EARTH_RADIUS_KM * h.clamp(0.0, 1.0).sqrt().asin()
}

fn seconds(nanos: i128) -> Option<Number> {
    match nanos % 1_000_000_000 {
        0 => Some(Number::from_i128(nanos / 1_000_000_000)),
        // Through the digits, to round once.
        _ => Number::parse(&format!("{nanos}e-9")),
    }
}

fn wall_clock(arguments: &[Value]) -> Option<jiff::civil::DateTime> {
    let stamp = Time::from_nanos(arguments[0].as_i64()?).timestamp();
    Some(match arguments.get(1) {
        Some(zone) => Zone::find(zone.as_str()?)?.rules.to_datetime(stamp),
        None => jiff::tz::Offset::UTC.to_datetime(stamp),
    })
}

/// NATS keeps the case of a header's name; the exact spelling wins over another.
fn header<'a>(headers: &'a Value, name: &str) -> Option<&'a Value> {
    let Value::Object(headers) = headers else {
        return None;
    };
    let other_case = || {
        headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
    };
    headers.get(name).or_else(|| Some(other_case()?.1))
}
