//! The event reader accepts exactly what serde_json does, and reads the same values.

use harken_lang::{Path, Value};
use harken_matcher::Scanner;

use crate::generate::pick;
use crate::seeds;

const SAMPLE: &str = r#" {"a":[1,-0.5e-3,true,null,{"b":"x\u00e9\ud83d\ude00\n\"é"}],"n":123456789012.345678,"i":-9223372036854775809,
    "skipped":{"deep":[[],{},"a long string with no escape in it",1E+2,false]},"f":0.30000000000000004,"s":"12345678\\","z":18446744073709551615} "#;

fn assert_agrees(json: &[u8]) {
    let paths: Vec<Path> = ["a", "a.b", "n", "i", "f", "s", "z"]
        .iter()
        .map(|it| it.parse().unwrap())
        .collect();
    let mut scanner = Scanner::new(&paths);
    let expected = Value::from_json(json)
        .ok()
        .filter(|it| matches!(it, Value::Object(_)));
    let (read, shown) = (scanner.read(json), String::from_utf8_lossy(json));
    assert_eq!(read.is_ok(), expected.is_some(), "{read:?} for {shown}");
    for (at, path) in paths.iter().enumerate().filter(|_| read.is_ok()) {
        assert_eq!(
            scanner.get(at),
            path.read(expected.as_ref().unwrap()),
            "{path} in {shown}"
        );
    }
}

#[test]
fn damaged_events_are_judged_as_serde_json_judges_them() {
    assert_agrees(SAMPLE.as_bytes());
    (0..SAMPLE.len()).for_each(|end| assert_agrees(&SAMPLE.as_bytes()[..end]));
    let splices: [&[u8]; 16] = [
        b"", b"\"", b"\\", b"0", b"9", b"e999", b".", b"-", b",", b"}", b"]", b" ", b"\x00",
        b"\xff", b"\\ud800", b"\t",
    ];
    for mut rng in seeds(10_000) {
        let (mut json, at) = (SAMPLE.as_bytes().to_vec(), rng.usize(..SAMPLE.len() - 1));
        json.splice(
            at..at + rng.usize(..2),
            pick(&mut rng, &splices).iter().copied(),
        );
        assert_agrees(&json);
    }
}

#[test]
fn decimals_are_rounded_correctly() {
    for mut rng in seeds(5000) {
        let digits = |rng: &mut fastrand::Rng| {
            (0..rng.u8(1..12))
                .map(|_| rng.digit(10))
                .collect::<String>()
        };
        assert_agrees(format!(r#"{{"n":-1{}.{}}}"#, digits(&mut rng), digits(&mut rng)).as_bytes());
    }
}

/// Strings and numbers are read many bytes at a time, and each event over the one before.
#[test]
fn tokens_of_every_length_are_read_up_to_the_last_byte() {
    let key = |length: usize| "k".repeat(length);
    let paths = Vec::from_iter((1..20).map(|length| key(length).parse::<Path>().unwrap()));
    let mut scanner = Scanner::new(&paths);
    for mut rng in seeds(5000) {
        let members = (0..rng.u8(..4)).map(|_| {
            let digits = String::from_iter((0..rng.u8(..22)).map(|_| rng.digit(10)));
            let (plain, odd) = (
                "x".repeat(rng.usize(..90)),
                pick(&mut rng, &["", "é", r"\n"]),
            );
            let value = match rng.u8(..4) {
                0 => format!("1{digits}"),
                1 => format!(r#"["{digits}",0.{digits}1]"#),
                2 => format!(r#""{odd}{digits}""#),
                _ => format!(r#""{plain}{odd}{digits}""#),
            };
            let last = pick(&mut rng, &["k", "k", r"\u006b"]);
            format!(r#""{}{last}":{value}"#, key(rng.usize(..20)))
        });
        let json = format!("{{{}}}", Vec::from_iter(members).join(","));
        scanner.read(json.as_bytes()).unwrap();
        let expected = Value::from_json(json.as_bytes()).unwrap();
        for (at, path) in paths.iter().enumerate() {
            assert_eq!(scanner.get(at), path.read(&expected), "{path} in {json}");
        }
    }
}

#[test]
fn each_fault_is_named_with_its_place() {
    let nested = |depth: usize| {
        format!(
            r#"{{"a":{}{}}}"#,
            "[".repeat(depth - 1),
            "]".repeat(depth - 1)
        )
    };
    let fault = |json: &[u8]| {
        Scanner::new(&[])
            .read(json)
            .err()
            .map(|bad| format!("{}: {bad}", bad.offset()))
    };
    assert_eq!(fault(nested(128).as_bytes()), None);
    assert_agrees(nested(128).as_bytes());
    let large = format!(r#"{{"a":"{}"}}"#, "x".repeat(8 << 20));
    for (json, expected) in [
        (
            nested(129).as_bytes(),
            "132: the event is nested over 128 deep",
        ),
        (large.as_bytes(), "8388608: the event is over 8 MiB"),
        (b"[1]", "0: expected a JSON object, found an array"),
        (b" 12", "1: expected a JSON object, found a number"),
        (br#"{"a":tr"#, "7: the JSON is cut short: expected a value"),
        (
            b"{'a':1}",
            r"1: invalid JSON: expected a key in double quotes, found '\''",
        ),
        (b"{\"a\":\"\xe9\"}", "6: the event is not UTF-8"),
    ] {
        assert_eq!(fault(json).as_deref(), Some(expected));
    }
}
