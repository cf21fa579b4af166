//! The wall clock, as the language's time.

use std::time::SystemTime;

use harken_lang::Time;

pub(crate) fn wall_clock() -> Time {
    time_of(SystemTime::now())
}

/// A moment before 1970 counts as 1970.
pub(crate) fn time_of(moment: SystemTime) -> Time {
    let since_1970 = (moment.duration_since(SystemTime::UNIX_EPOCH)).unwrap_or_default();
    Time::from_nanos(since_1970.as_nanos().try_into().unwrap_or(i64::MAX))
}
