//! Times as people write them.

mod clock;
mod field;
mod spelling;

use std::str::FromStr;
use std::sync::Arc;

pub(crate) use clock::{BadTime, Clock};
pub(crate) use field::TimeField;
pub use field::USUAL_TIME_FIELDS;
use harken_lang::{Path, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{TimeZone, TimeZoneDatabase};
pub(crate) use spelling::is_time;

use crate::options::Rules;
use crate::{Fault, Place};

/// The value of `--time-format`.
#[derive(Debug)]
pub(crate) enum TimeFormat {
    DayFirst,
    MonthFirst,
    /// Days since the end of 1899, as spreadsheets count.
    Excel,
    Strptime(String),
}

impl FromStr for TimeFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sample = jiff::Timestamp::UNIX_EPOCH.to_zoned(TimeZone::UTC);
        match text {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            "excel" => Ok(Self::Excel),
            _ if text.contains('%') && BrokenDownTime::from(&sample).to_string(text).is_ok() => {
                Ok(Self::Strptime(text.to_owned()))
            }
            _ => Err(format!(
                "`{text}` is not a time format, such as '%d/%m/%Y %H:%M', dmy, mdy or excel"
            )),
        }
    }
}

/// An event with the time in `field` spelled as RFC 3339, or `None` if there is nothing to change.
pub(crate) fn respelled(
    json: &[u8],
    field: &Path,
    rules: &Arc<Rules>,
    written: Time,
    warnings: &mut Vec<Fault>,
) -> Result<Option<Vec<u8>>, BadTime> {
    let Some(found) = TimeField::at(field, false).find(json, rules) else {
        return Ok(None);
    };
    let time = Clock::new(rules.clone(), written).respell(&found, Place::line(1), warnings)?;
    Ok(time.map(|time| {
        [
            &json[..found.span.start],
            format!("\"{time}\"").as_bytes(),
            &json[found.span.end..],
        ]
        .concat()
    }))
}

/// A zone by name or by offset. Names come from the rules built in, which every broker shares.
pub(crate) fn zone(text: &str) -> Result<TimeZone, String> {
    let named = || TimeZoneDatabase::bundled().get(text).ok();
    let found = spelling::offset(text).map(TimeZone::fixed).or_else(named);
    found
        .ok_or_else(|| format!("`{text}` is not a time zone, such as Europe/Berlin, UTC or +05:30"))
}
