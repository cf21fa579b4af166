//! Takes a date and time apart, in any of the usual spellings, and adds nothing to them.

use jiff::civil;
use jiff::fmt::strtime;
use jiff::tz::Offset;

/// Each month in English and German. Three letters or more of either will do.
const MONTHS: [&[&str]; 12] = [
    &["january"],
    &["february"],
    &["march", "märz", "mrz"],
    &["april"],
    &["may", "mai"],
    &["june", "juni"],
    &["july", "juli"],
    &["august"],
    &["september"],
    &["october", "oktober"],
    &["november"],
    &["december", "dezember"],
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

#[derive(Debug, PartialEq)]
pub(super) struct Spelled<'a> {
    pub(super) year: Year,
    pub(super) day: Day,
    pub(super) time: civil::Time,
    pub(super) zone: Zone<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Year {
    Missing,
    Full(i16),
    /// Written with two digits, and taken to lie between 1969 and 2068.
    Short(i16),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Day {
    Known {
        month: i8,
        day: i8,
    },
    /// A day and a month, in the order in which they were written.
    Either(i8, i8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Zone<'a> {
    Missing,
    Offset(Offset),
    /// An abbreviation, or a name such as `Europe/Paris`.
    Named(&'a str),
}

pub(crate) fn is_time(text: &str) -> bool {
    usual(text).is_some()
}

pub(super) fn usual(text: &str) -> Option<Spelled<'_>> {
    let mut rest = Rest(text.trim());
    rest.attempt(Rest::weekday);
    let (mut year, day) = rest.date()?;
    let time = rest.attempt(Rest::time);
    let zone = time.and_then(|_| rest.attempt(Rest::zone));
    if year == Year::Missing {
        // As `date` prints it: `Tue Jan  1 10:15:00 UTC 2013`.
        let last = rest.attempt(|rest| rest.skip(" ").number(4, 4));
        year = last.map_or(year, |year| Year::Full(year as i16));
    }
    rest.0.is_empty().then_some(Spelled {
        year,
        day,
        time: time.unwrap_or_default(),
        zone: zone.unwrap_or(Zone::Missing),
    })
}

pub(super) fn by_format(format: &str, text: &str) -> Option<Spelled<'static>> {
    let parts = strtime::parse(format, text.trim()).ok()?;
    let whole = |at: civil::DateTime, offset| Spelled {
        year: Year::Full(at.year()),
        day: Day::Known {
            month: at.month(),
            day: at.day(),
        },
        time: at.time(),
        zone: offset,
    };
    if let Ok(stamp) = parts
        .to_timestamp()
        .or_else(|_| parts.to_zoned().map(|it| it.timestamp()))
    {
        return Some(whole(
            Offset::UTC.to_datetime(stamp),
            Zone::Offset(Offset::UTC),
        ));
    }
    let zone = parts.offset().map_or(Zone::Missing, Zone::Offset);
    let time = match parts.hour() {
        Some(_) => parts.to_time().ok()?,
        None => civil::Time::midnight(),
    };
    if let Ok(date) = parts.to_date() {
        return Some(whole(date.to_datetime(time), zone));
    }
    let (month, day) = match (parts.year(), parts.month(), parts.day()) {
        (_, Some(month), Some(day)) => (month, day),
        (Some(_), month, None) => (month.unwrap_or(1), 1),
        _ => return None,
    };
    Some(Spelled {
        year: parts.year().map_or(Year::Missing, Year::Full),
        day: Day::Known { month, day },
        time,
        zone,
    })
}

/// A spreadsheet's serial number, to the millisecond that it is good for.
pub(super) fn serial(text: &str) -> Option<Spelled<'static>> {
    let days: f64 = text.replace(',', ".").parse().ok()?;
    let since = jiff::SignedDuration::from_millis((days * 86_400_000.0).round() as i64);
    let start = civil::date(1899, 12, 30).at(0, 0, 0, 0);
    let at = start.checked_add(since).ok().filter(|_| days > 60.0)?;
    Some(Spelled {
        year: Year::Full(at.year()),
        day: Day::Known {
            month: at.month(),
            day: at.day(),
        },
        time: at.time(),
        zone: Zone::Missing,
    })
}

/// `+05:30`, `-0800` or `+01`.
pub(super) fn offset(text: &str) -> Option<Offset> {
    let mut rest = Rest(text);
    rest.offset().filter(|_| rest.0.is_empty())
}

/// What is left of a text.
#[derive(Clone, Copy)]
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    /// Moves on only if `read` succeeds.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut trial = *self;
        read(&mut trial).inspect(|_| *self = trial)
    }

    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let len = self.0.find(|c| !wanted(c)).unwrap_or(self.0.len());
        let taken;
        (taken, self.0) = self.0.split_at(len);
        taken
    }

    /// Skips these characters. A space stands for any white space.
    fn skip(&mut self, these: &str) -> &mut Self {
        self.take(|c| these.contains(if c.is_whitespace() { ' ' } else { c }));
        self
    }

    fn one_of(&mut self, these: &str) -> Option<char> {
        let first = self.0.chars().next().filter(|&c| these.contains(c))?;
        self.0 = &self.0[first.len_utf8()..];
        Some(first)
    }

    fn word(&mut self, these: &[&str]) -> Option<usize> {
        self.attempt(|rest| {
            let word = rest.take(char::is_alphabetic);
            these.iter().position(|it| it.eq_ignore_ascii_case(word))
        })
    }

    /// A run of so many digits.
    fn number(&mut self, least: usize, most: usize) -> Option<i32> {
        self.attempt(|rest| {
            let digits = rest.take(|c| c.is_ascii_digit());
            digits
                .parse()
                .ok()
                .filter(|_| (least..=most).contains(&digits.len()))
        })
    }

    fn small(&mut self) -> Option<i8> {
        self.number(1, 2).map(|number| number as i8)
    }

    fn name(&mut self) -> Option<String> {
        let word = self.take(char::is_alphabetic);
        (3..=10).contains(&word.len()).then(|| word.to_lowercase())
    }

    fn weekday(&mut self) -> Option<()> {
        let name = self.name()?;
        self.skip(" ,.");
        WEEKDAYS
            .iter()
            .any(|day| day.starts_with(&name))
            .then_some(())
    }

    fn month(&mut self) -> Option<i8> {
        self.attempt(|rest| {
            let name = rest.name()?;
            let is_it = |names: &&[&str]| names.iter().any(|it| it.starts_with(&name));
            MONTHS.iter().position(is_it).map(|at| at as i8 + 1)
        })
    }

    fn day(&mut self) -> Option<i8> {
        let day = self.small()?;
        self.word(&["st", "nd", "rd", "th"]);
        Some(day)
    }

    fn year(&mut self) -> Option<Year> {
        if let Some(year) = self.number(4, 4) {
            return Some(Year::Full(year as i16));
        }
        // Two digits before a colon are an hour.
        let year = self.number(2, 2).filter(|_| !self.0.starts_with(':'))? as i16;
        Some(Year::Short(year + if year < 69 { 2000 } else { 1900 }))
    }

    fn year_if_any(&mut self) -> Year {
        let year = self.attempt(|rest| rest.skip(" ,./-").year());
        year.unwrap_or(Year::Missing)
    }

    fn date(&mut self) -> Option<(Year, Day)> {
        let known = |month, day| Day::Known { month, day };
        if let Some(all) = self.number(8, 8) {
            let day = known((all / 100 % 100) as i8, (all % 100) as i8);
            return self
                .0
                .starts_with(['T', ' ', '_', '-'])
                .then_some((Year::Full((all / 10_000) as i16), day));
        }
        if let Some(year) = self.number(4, 4) {
            let mark = self.one_of("-/. 年")?;
            let month = self.small().or_else(|| self.month())?;
            self.one_of("-/. 月")?;
            let day = self.small()?;
            self.one_of(if mark == '年' { "日" } else { "." });
            return Some((Year::Full(year as i16), known(month, day)));
        }
        if let Some(month) = self.month() {
            let day = self.skip(" ./-").day()?;
            return Some((self.year_if_any(), known(month, day)));
        }
        let first = self.day()?;
        if let Some(month) = self.attempt(|rest| rest.skip(" ./-").month()) {
            return Some((self.year_if_any(), known(month, first)));
        }
        let mark = self.one_of("./-")?;
        let second = self.skip(" ").small()?;
        let year = match self.one_of(mark.encode_utf8(&mut [0; 4])) {
            Some(_) => self.skip(" ").year()?,
            None if mark == '/' && self.0.contains(':') => Year::Missing,
            None => return None,
        };
        // No country writes the month first with dots.
        let day = if mark == '.' {
            known(second, first)
        } else {
            Day::Either(first, second)
        };
        Some((year, day))
    }

    fn time(&mut self) -> Option<civil::Time> {
        self.skip(" ,Tt:_-").word(&["at", "um"]);
        let (mut hour, minute, second) = match self.skip(" ").number(6, 6) {
            Some(all) => ((all / 10_000) as i8, all / 100 % 100, all % 100),
            None => {
                let hour = self.small()?;
                let mark = self.one_of(":.")?;
                let minute = self.number(2, 2)?;
                let second = self.attempt(|rest| {
                    rest.one_of(mark.encode_utf8(&mut [0; 4]))?;
                    rest.number(2, 2)
                });
                (hour, minute, second.unwrap_or(0))
            }
        };
        let nanos = self.attempt(|rest| {
            rest.one_of(".,")?;
            let digits = rest.take(|c| c.is_ascii_digit());
            let digits = &digits[..digits.len().min(9)];
            Some(digits.parse::<i32>().ok()? * 10_i32.pow(9 - digits.len() as u32))
        });
        match self.attempt(|rest| rest.skip(" ").word(&["am", "pm", "uhr"])) {
            Some(half @ (0 | 1)) if hour <= 12 => hour = hour % 12 + 12 * half as i8,
            Some(0 | 1) => return None,
            _ => {}
        }
        // A leap second is held at the second before it.
        let second = if second == 60 { 59 } else { second };
        civil::Time::new(hour, minute as i8, second as i8, nanos.unwrap_or(0)).ok()
    }

    fn offset(&mut self) -> Option<Offset> {
        let sign = if self.one_of("+-−")? == '+' { 1 } else { -1 };
        let (hours, minutes) = match self.number(4, 4) {
            Some(both) => (both / 100, both % 100),
            None => {
                let hours = self.number(1, 2)?;
                let minutes = self.one_of(":").map_or(Some(0), |_| self.number(2, 2))?;
                (hours, minutes)
            }
        };
        let offset = Offset::from_seconds(sign * (hours * 3600 + minutes * 60));
        offset.ok().filter(|_| minutes < 60)
    }

    fn zone(&mut self) -> Option<Zone<'a>> {
        let is_utc = self.skip(" ").word(&["z", "ut", "utc", "gmt"]).is_some();
        let Some(offset) = self.attempt(Self::offset).or(is_utc.then_some(Offset::UTC)) else {
            let name = self.take(|c| c.is_ascii_alphabetic() || "/_".contains(c));
            return (name.len() >= 3).then_some(Zone::Named(name));
        };
        // A name after an offset adds nothing: `+0100 CET`, `+0100 (CET)`.
        self.attempt(|rest| match rest.skip(" ").one_of("([") {
            Some(_) => {
                rest.take(|c| !")]".contains(c));
                rest.one_of(")]").map(drop)
            }
            None => (!rest.take(|c| c.is_ascii_uppercase()).is_empty()).then_some(()),
        });
        Some(Zone::Offset(offset))
    }
}
