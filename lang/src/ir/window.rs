//! The kinds of window, and where their bounds fall.
#![allow(missing_docs)]

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::{Expr, Var};
use crate::{Duration, Text, Time};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub kind: WindowKind,
    pub keys: Vec<Key>,
    /// `window_start()`, `window_end()` and `ended()`.
    pub start: Var,
    pub end: Var,
    pub ended: Var,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub var: Var,
    pub value: Expr,
    pub each: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WindowKind {
    /// Tumbling or hopping.
    Fixed(Grid),
    Sliding(Duration),
    Session(Duration),
    Rows {
        size: u64,
        every: u64,
    },
    While(Expr, Option<Duration>),
}

impl WindowKind {
    /// Whether some of a window's events may leave while others stay.
    pub fn slides(&self) -> bool {
        match self {
            WindowKind::Fixed(grid) => grid.length > grid.step,
            WindowKind::Sliding(_) | WindowKind::Rows { .. } => true,
            WindowKind::Session(_) | WindowKind::While(..) => false,
        }
    }

    /// Whether every report comes at a deadline, and so has no newest event to show.
    pub(crate) fn reports_at_deadlines(&self) -> bool {
        matches!(self, WindowKind::Fixed(_) | WindowKind::Session(_))
    }
}

/// Windows of one length that start at regular steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    pub length: Duration,
    pub step: Duration,
    /// If set, the length equals the step, and both are measured on this zone's wall clock.
    pub zone: Option<Zone>,
}

/// A time zone, equal to another of its name.
#[derive(Clone, Debug)]
pub struct Zone {
    pub name: Text,
    pub(crate) rules: TimeZone,
}

impl Zone {
    /// The rules that are built in. With each machine's own, brokers could disagree on a result.
    pub(crate) fn database() -> TimeZoneDatabase {
        TimeZoneDatabase::bundled()
    }

    /// Reads a name such as `Europe/Paris`, or an offset such as `+05:30`.
    pub(crate) fn find(name: &str) -> Option<Zone> {
        let (known, parser) = (Zone::database(), DateTimeParser::new());
        let parsed = |_| parser.parse_time_zone_with(&known, name);
        let rules = known.get(name).or_else(parsed).ok()?;
        Some(Zone {
            name: name.into(),
            rules,
        })
    }

    /// The first instant at which the wall clock shows `wall` or later.
    fn first_at(&self, wall: Time) -> Time {
        let behind = |offset: Offset| {
            wall - Duration::from_nanos(i64::from(offset.seconds()) * 1_000_000_000)
        };
        let shown = Offset::UTC.to_datetime(wall.timestamp());
        match self.rules.to_ambiguous_timestamp(shown).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => behind(offset),
            AmbiguousOffset::Gap { before, after } => {
                let jump = self.rules.following(behind(after).timestamp()).next();
                jump.map_or(behind(before), |it| {
                    Time::from_nanos(it.timestamp().as_nanosecond() as i64)
                })
            }
        }
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Zone) -> bool {
        self.name == other.name
    }
}

impl Eq for Zone {}

impl std::hash::Hash for Zone {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Grid {
    /// The start and the end of the first window that ends after `time`. It holds `time` unless
    /// the steps leave gaps.
    pub fn first_ending_after(&self, time: Time) -> (Time, Time) {
        let Some(zone) = &self.zone else {
            let length = i128::from(self.length.nanos());
            let start =
                self.floor(i128::from(time.nanos()) - length) + i128::from(self.step.nanos());
            return (nearest_time(start), nearest_time(start + length));
        };
        let offset = i64::from(zone.rules.to_offset(time.timestamp()).seconds());
        let mut wall =
            nearest_time(self.floor(i128::from(time.nanos()) + i128::from(offset) * 1_000_000_000));
        // An hour that the wall clock repeats belongs to the window that was open when it began.
        let mut stride = self.step;
        while wall < Time::MAX - stride {
            if zone.first_at(wall + stride) <= time {
                wall = wall + stride;
                stride = stride + stride;
            } else if stride > self.step {
                stride = Duration::from_nanos(stride.nanos() / 2);
            } else {
                break;
            }
        }
        (zone.first_at(wall), zone.first_at(wall + self.step))
    }

    /// The last step at or before `nanos`. The Unix epoch was a Thursday, and weeks begin on Monday.
    fn floor(&self, nanos: i128) -> i128 {
        let (step, week) = (
            i128::from(self.step.nanos()),
            i128::from(Duration::WEEK.nanos()),
        );
        let origin = if step % week == 0 { week / 7 * 4 } else { 0 };
        nanos - (nanos - origin).rem_euclid(step)
    }
}

/// A window may reach past the ends of time.
fn nearest_time(nanos: i128) -> Time {
    Time::from_nanos(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_at_either_end_of_time_holds_its_event() {
        let length = "36500d".parse().unwrap();
        for time in ["1700-01-01T00:00:00Z", "2260-01-01T00:00:00Z"].map(|it| it.parse().unwrap()) {
            let (start, end) = Grid {
                length,
                step: length,
                zone: None,
            }
            .first_ending_after(time);
            assert!(start <= time && time < end, "{time}");
        }
    }

    #[test]
    fn no_zone_is_the_machines() {
        for name in ["Europe/Paris", "europe/paris", "UTC", "+05:30"] {
            assert!(Zone::find(name).is_some(), "{name}");
        }
        for name in ["localtime", "posixrules"] {
            assert!(Zone::find(name).is_none(), "{name}");
        }
    }

    #[test]
    fn local_windows_tile_the_nights_when_the_clocks_change() {
        for (step, night) in [
            ("15m", "2013-03-10"),
            ("15m", "2013-11-03"),
            ("2h", "2013-03-10"),
        ] {
            let step = step.parse().unwrap();
            let grid = Grid {
                length: step,
                step,
                zone: Zone::find("America/New_York"),
            };
            let mut time: Time = format!("{night}T04:00:00Z").parse().unwrap();
            let mut open = grid.first_ending_after(time);
            for _ in 0..400 {
                time = time + "1m".parse().unwrap();
                let next = grid.first_ending_after(time);
                assert!(next.0 <= time && time < next.1, "{time}");
                assert!(next == open || next.0 == open.1, "{time}");
                open = next;
            }
        }
    }
}
