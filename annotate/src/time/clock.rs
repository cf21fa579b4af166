//! Supplies what a written time leaves out: its year, its zone, and whether day or month is first.
//!
//! Invariant: whatever is supplied without a flag or proof from the input draws one warning.

use std::sync::Arc;

use harken_lang::{Time, Value};
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::TimeFormat;
use super::field::Found;
use super::spelling::{self, Day, Spelled, Year, Zone};
use crate::fault::excerpt;
use crate::options::Rules;
use crate::{Fault, Place};

/// The abbreviations of RFC 5322, and others that mean one thing, with their hours east.
const ABBREVIATIONS: [(&str, i8); 19] = [
    ("EST", -5),
    ("EDT", -4),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
    ("WET", 0),
    ("WEST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("MEZ", 1),
    ("MESZ", 2),
    ("EET", 2),
    ("EEST", 3),
    ("JST", 9),
    ("KST", 9),
    ("AEST", 10),
    ("AEDT", 11),
];

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadTime {
    #[error(
        "the date {0} may have its day or its month first, and no other date settles it; \
         say which with --time-format dmy or --time-format mdy"
    )]
    DayOrMonth(String),
    #[error("the time {0} {1}")]
    Unreadable(String, &'static str),
}

#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    Zone,
    Year,
    Century,
    Fold,
    Epoch,
}

/// Reads the times of one input, in their order.
pub(crate) struct Clock {
    rules: Arc<Rules>,
    written: Timestamp,
    is_day_first: Option<bool>,
    /// The last time that had no year, and the last that had no zone.
    last_undated: Option<DateTime>,
    last_local: Option<Timestamp>,
    told: Vec<Doubt>,
    doubts: Vec<String>,
}

impl Clock {
    pub(crate) fn new(rules: Arc<Rules>, written: Time) -> Self {
        Self {
            is_day_first: match rules.time_format {
                Some(TimeFormat::DayFirst) => Some(true),
                Some(TimeFormat::MonthFirst) => Some(false),
                _ => None,
            },
            rules,
            written: Timestamp::from_nanosecond(written.nanos().into()).unwrap_or_default(),
            last_undated: None,
            last_local: None,
            told: Vec::new(),
            doubts: Vec::new(),
        }
    }

    /// The time in an event's field, or `None` if the engine reads it as it stands.
    pub(crate) fn respell(
        &mut self,
        found: &Found,
        place: Place,
        warnings: &mut Vec<Fault>,
    ) -> Result<Option<Time>, BadTime> {
        let text = found.text.as_str();
        let by_format = match &self.rules.time_format {
            Some(TimeFormat::Strptime(format)) => Some(spelling::by_format(format, text)),
            Some(TimeFormat::Excel) => Some(spelling::serial(text)),
            _ => None,
        };
        let outcome = match by_format {
            Some(Some(spelled)) => self.complete(&spelled, text).map(Some),
            Some(None) if text.parse::<Time>().is_ok() => Ok(None),
            Some(None) => Err(unreadable(text, "does not fit --time-format")),
            None if Time::from_value(&Value::from(text)).is_some() => {
                self.doubt_epoch(text);
                Ok(None)
            }
            None => self.read_usual(text).map(Some),
        };
        self.tell(place, warnings);
        outcome
    }

    /// Reads a time that the format itself defines.
    pub(crate) fn read(
        &mut self,
        text: &str,
        place: Place,
        warnings: &mut Vec<Fault>,
    ) -> Result<Time, Fault> {
        let outcome = self.read_usual(text);
        self.tell(place, warnings);
        outcome.map_err(|reason| Fault::new(place, reason))
    }

    /// Whether the order of day and month is known, now that `text` has been seen.
    pub(crate) fn learn_order(&mut self, text: &str) -> bool {
        if let Some(spelled) = spelling::usual(text) {
            self.month_and_day(spelled.day);
        }
        self.is_day_first.is_some()
    }

    fn tell(&mut self, place: Place, warnings: &mut Vec<Fault>) {
        warnings.extend(self.doubts.drain(..).map(|doubt| Fault::new(place, doubt)));
    }

    fn doubt(&mut self, kind: Doubt, text: &str, words: impl FnOnce() -> String) {
        if !self.told.contains(&kind) {
            self.told.push(kind);
            self.doubts
                .push(format!("the time {} {}", excerpt(text), words()));
        }
    }

    fn doubt_epoch(&mut self, text: &str) {
        let is_date = |format| {
            spelling::by_format(format, text)
                .is_some_and(|it| matches!(it.year, Year::Full(1900..2100)))
        };
        let format = match text.find('.').unwrap_or(text.len()) {
            5 if ("30000".."60000").contains(&text) => "excel",
            12 if is_date("%Y%m%d%H%M") => "%Y%m%d%H%M",
            digits @ ..=4 if digits == 4 || digits < text.len() => {
                let words = "is read as seconds since 1970; if the field is no time, say --no-time";
                return self.doubt(Doubt::Epoch, text, || words.into());
            }
            8 if is_date("%Y%m%d") => "%Y%m%d",
            14 if is_date("%Y%m%d%H%M%S") => "%Y%m%d%H%M%S",
            _ => return,
        };
        self.doubt(Doubt::Epoch, text, || {
            format!("is read as an epoch; if it is a date, say --time-format {format}")
        });
    }

    fn read_usual(&mut self, text: &str) -> Result<Time, BadTime> {
        let is_of_day =
            text.contains(':') && text.bytes().all(|it| it.is_ascii_digit() || it == b':');
        let unknown = match is_of_day {
            true => "has no date; name a field that has one with --time, or say --no-time",
            false => "is in no usual spelling; describe it with --time-format",
        };
        let spelled = spelling::usual(text).ok_or_else(|| unreadable(text, unknown))?;
        self.complete(&spelled, text)
    }

    fn month_and_day(&mut self, day: Day) -> Option<(i8, i8)> {
        let (first, second) = match day {
            Day::Known { month, day } => return Some((month, day)),
            Day::Either(first, second) => (first, second),
        };
        match (first, second) {
            (13..=31, 1..=12) => self.is_day_first.get_or_insert(true),
            (1..=12, 13..=31) => self.is_day_first.get_or_insert(false),
            (1..=12, 1..=12) if first != second => self.is_day_first.as_mut()?,
            _ => return Some((first, second)),
        };
        Some(if self.is_day_first? {
            (second, first)
        } else {
            (first, second)
        })
    }

    fn complete(&mut self, spelled: &Spelled, text: &str) -> Result<Time, BadTime> {
        let (month, day) = self
            .month_and_day(spelled.day)
            .ok_or_else(|| BadTime::DayOrMonth(excerpt(text)))?;
        let in_year = |year| Some(Date::new(year, month, day).ok()?.to_datetime(spelled.time));
        let local = match spelled.year {
            Year::Full(year) => in_year(year),
            Year::Short(year) if self.rules.time_format.is_some() => in_year(year),
            Year::Short(year) => in_year(year).inspect(|local| {
                let words = || {
                    format!(
                        "is read as {}; if it is not, see --time-format",
                        local.date()
                    )
                };
                self.doubt(Doubt::Century, text, words);
            }),
            Year::Missing => self.in_likely_year(in_year, text),
        };
        let local = local.ok_or_else(|| match (spelled.day, self.is_day_first) {
            (Day::Either(..), Some(true)) => {
                unreadable(text, "is not a date with its day first, as the others are")
            }
            (Day::Either(..), Some(false)) => unreadable(
                text,
                "is not a date with its month first, as the others are",
            ),
            _ => unreadable(text, "is on a day that does not exist"),
        })?;
        let offset = match spelled.zone {
            Zone::Offset(offset) => offset,
            Zone::Named(name) => self.offset_named(name, local, text)?,
            Zone::Missing => match self.rules.zone.clone() {
                Some(zone) => self.offset_in(&zone, local, text)?,
                None => {
                    self.doubt(Doubt::Zone, text, || {
                        "has no zone, and is read as UTC; name one with --tz".into()
                    });
                    Offset::UTC
                }
            },
        };
        let stamp = offset.to_timestamp(local).ok();
        self.last_local = stamp;
        let nanos = stamp.and_then(|stamp| stamp.as_nanosecond().try_into().ok());
        nanos
            .map(Time::from_nanos)
            .ok_or_else(|| unreadable(text, "is outside the years 1678 to 2261"))
    }

    /// A log runs forward, so a long step back is a new year, and a short one is disorder.
    fn in_likely_year(
        &mut self,
        in_year: impl Fn(i16) -> Option<DateTime>,
        text: &str,
    ) -> Option<DateTime> {
        let days = |days: i64| SignedDuration::from_hours(24 * days);
        let local = match (self.last_undated, self.rules.year) {
            (Some(last), _) => {
                let reach = |year| {
                    if year < last.year() {
                        days(-7)
                    } else {
                        days(-183)
                    }
                };
                let fits = |it: &DateTime| it.duration_since(last) >= reach(it.year());
                (last.year() - 1..=last.year() + 1)
                    .filter_map(&in_year)
                    .find(fits)?
            }
            (None, Some(year)) => in_year(year)?,
            (None, None) => {
                // The margin is for zones east of UTC, and for clocks that run fast.
                let latest = Offset::UTC
                    .to_datetime(self.written)
                    .saturating_add(days(2));
                let years = (latest.year() - 8..=latest.year()).rev();
                let local = years.filter_map(&in_year).find(|it| *it <= latest)?;
                let words = || {
                    format!(
                        "has no year, and is read as in {}; name one with --year",
                        local.year()
                    )
                };
                self.doubt(Doubt::Year, text, words);
                local
            }
        };
        self.last_undated = Some(local);
        Some(local)
    }

    fn offset_in(
        &mut self,
        zone: &TimeZone,
        local: DateTime,
        text: &str,
    ) -> Result<Offset, BadTime> {
        match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => Ok(offset),
            AmbiguousOffset::Gap { .. } => Err(unreadable(
                text,
                "does not exist in its zone, whose clocks skip it; check --tz",
            )),
            AmbiguousOffset::Fold { before, after } => {
                let words = "comes twice in its zone; such a time is read as the first, \
                             unless that would be a step back from the one before";
                self.doubt(Doubt::Fold, text, || words.into());
                let slack = SignedDuration::from_mins(1);
                let first = before.to_timestamp(local).ok();
                let steps_back = first.zip(self.last_local).is_some_and(|(first, last)| {
                    (slack..=SignedDuration::from_hours(2)).contains(&last.duration_since(first))
                });
                Ok(if steps_back { after } else { before })
            }
        }
    }

    fn offset_named(&mut self, name: &str, local: DateTime, text: &str) -> Result<Offset, BadTime> {
        if name.contains('/')
            && let Ok(zone) = super::zone(name)
        {
            return self.offset_in(&zone, local, text);
        }
        let in_given_zone = self.rules.zone.as_ref().and_then(|zone| {
            let both = || zone.to_ambiguous_timestamp(local);
            let stamps = [both().earlier(), both().later()].into_iter().flatten();
            let mut infos = stamps.map(|stamp| zone.to_offset_info(stamp));
            infos
                .find(|info| info.abbreviation() == name)
                .map(|info| info.offset())
        });
        let known = ABBREVIATIONS
            .iter()
            .find(|(it, _)| *it == name)
            .map(|(_, hours)| *hours);
        // CST is China's too, except in the form of mail and feeds, which begins `Tue,`.
        let central = (name == "CST" && text.as_bytes().get(3) == Some(&b',')).then_some(-6);
        let offset = in_given_zone.or_else(|| known.or(central).map(Offset::constant));
        offset.ok_or_else(|| {
            unreadable(
                text,
                "is in a zone that its letters do not settle; name it with --tz",
            )
        })
    }
}

fn unreadable(text: &str, why: &'static str) -> BadTime {
    BadTime::Unreadable(excerpt(text), why)
}
