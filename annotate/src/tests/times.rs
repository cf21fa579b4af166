//! Times in their spellings, and what is done about the parts that they leave out.

use jiff::tz::{Offset, TimeZone};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::{Outcome, run, seeded};

fn times(texts: &[&str], settings: Value) -> Outcome {
    let rows: String = texts.iter().map(|text| format!("1|{text}\n")).collect();
    run("a.csv", format!("n|time\n{rows}"), settings)
}

#[test]
fn the_usual_spellings_are_one_instant() {
    for text in [
        "2013-01-31 11:15",
        "2013-01-31T11:15:00",
        "2013/1/31 11:15:00.000",
        "31.01.2013 11:15",
        "31. Januar 2013, 11:15 Uhr",
        "31/01/2013 11:15",
        "1/31/2013 11:15 AM",
        "January 31st, 2013 at 11:15am",
        "31-Jan-2013 11:15:00",
        "31/Jan/2013:05:15:00 -0500",
        "Thu, 31 Jan 2013 10:15:00 GMT",
        "Thu Jan 31 11:15:00 CET 2013",
        "Thu Jan 31 2013 11:15:00 GMT+0100 (Central European Time)",
        "2013-01-31 10:15:00 +0000 UTC",
        "2013-01-31 05:15 America/New_York",
        "20130131T111500",
        "2013年1月31日 11:15",
    ] {
        let outcome = times(&[text], json!({"tz": "Europe/Berlin"}));
        outcome
            .gives_at("time", json!(["2013-01-31T10:15:00Z"]))
            .is_silent();
    }
}

#[test]
fn what_the_engine_reads_is_left_as_written() {
    times(&["2013-01-31T11:15:00+01:00", "1359627300"], json!({}))
        .gives_at("time", json!(["2013-01-31T11:15:00+01:00", 1_359_627_300]))
        .is_silent();
}

#[test]
fn a_later_date_settles_the_order_of_day_and_month() {
    let utc = || json!({"tz": "UTC"});
    times(&["03/04/2013", "13/04/2013"], utc()).gives_at(
        "time",
        json!(["2013-04-03T00:00:00Z", "2013-04-13T00:00:00Z"]),
    );
    times(&["03/04/2013", "04/13/2013"], utc()).gives_at(
        "time",
        json!(["2013-03-04T00:00:00Z", "2013-04-13T00:00:00Z"]),
    );
    times(&["03/04/2013", "05/04/2013"], utc()).faults(&[(2, "--time-format dmy")]);
    times(&["03/04/2013"], json!({"time_format": "mdy"}))
        .gives_at("time", json!(["2013-03-04T00:00:00Z"]));
}

#[test]
fn what_is_supplied_without_a_flag_is_told() {
    times(&["2013-01-31 10:15"], json!({}))
        .gives_at("time", json!(["2013-01-31T10:15:00Z"]))
        .warns("--tz");
    // The tests' files were written in June 2020.
    times(&["Dec 10 06:55:46"], json!({"tz": "UTC"}))
        .gives_at("time", json!(["2019-12-10T06:55:46Z"]))
        .warns("--year");
    times(&["31.01.13"], json!({"tz": "UTC"})).warns("is read as 2013-01-31");
    times(&["12.5"], json!({})).warns("--no-time");
    times(&["41305.5"], json!({})).warns("--time-format excel");
    times(&["20130131"], json!({})).warns("--time-format %Y%m%d");
}

#[test]
fn a_log_without_years_runs_over_new_year_and_back() {
    let lines = [
        "Dec 31 23:59:58",
        "Jan  1 00:00:00",
        "Dec 31 23:59:59",
        "Oct  1 00:00:00",
    ];
    let read = [
        "2012-12-31T23:59:58Z",
        "2013-01-01T00:00:00Z",
        "2012-12-31T23:59:59Z",
        "2012-10-01T00:00:00Z",
    ];
    times(&lines, json!({"year": 2012})).gives_at("time", json!(read));
}

#[test]
fn the_hour_that_comes_twice_follows_the_order_of_the_file() {
    times(
        &["27.10.2013 02:30", "27.10.2013 02:10"],
        json!({"tz": "Europe/Berlin"}),
    )
    .gives_at(
        "time",
        json!(["2013-10-27T00:30:00Z", "2013-10-27T01:10:00Z"]),
    )
    .warns("comes twice");
}

#[test]
fn a_format_overrules_the_usual_spellings() {
    for (text, format) in [
        ("20130131", "%Y%m%d"),
        ("41305", "excel"),
        ("13 031", "%y %j"),
        ("31 of 01", "%d of %m"),
    ] {
        let settings = json!({"time_format": format, "tz": "UTC", "year": 2013});
        times(&[text], settings)
            .gives_at("time", json!(["2013-01-31T00:00:00Z"]))
            .is_silent();
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_time_survives_being_printed(
        second in 0..4_000_000_000_i64,
        quarters in -48..56_i32,
        format in select(vec![
            "%Y-%m-%d %H:%M:%S %z", "%d.%m.%Y %H:%M:%S %:z", "%a, %d %b %Y %H:%M:%S %z", "%d/%b/%Y:%H:%M:%S %z",
            "%B %-d, %Y %-I:%M:%S %p %:z", "%a %b %e %H:%M:%S %z %Y", "%Y/%m/%d %H:%M:%S GMT%z",
        ]),
    ) {
        let stamp = jiff::Timestamp::from_second(second).unwrap();
        let zone = TimeZone::fixed(Offset::from_seconds(quarters * 900).unwrap());
        let text = stamp.to_zoned(zone).strftime(format).to_string();
        let events = times(&[&text], json!({})).events;
        prop_assert_eq!(events[0]["time"].as_str().unwrap().parse::<jiff::Timestamp>().ok(), Some(stamp), "{}", text);
    }
}
