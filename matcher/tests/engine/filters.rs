//! The index gives the reference evaluator's results, while subscriptions come and go.

use fastrand::Rng;
use harken_lang::reference::Reference;
use harken_lang::{Name, Object, Table};
use harken_matcher::Engine;

use crate::drive::{Event, apply, assert_agree, compile, push_all, reference, topic};
use crate::generate::pick;
use crate::seeds;

const NUMBERS: [&str; 14] = [
    "0",
    "-0.0",
    "1",
    "1.0",
    "2",
    "-3",
    "2.5",
    "1e2",
    "9007199254740992",
    "9007199254740993",
    "9007199254740992.0",
    "18446744073709551615",
    "-9223372036854775808",
    "1e300",
];
const TEXTS: [&str; 16] = [
    "",
    "a",
    "ab",
    "abc",
    "b",
    "Crude oil",
    "crude OIL price cut",
    "oil, crude",
    "École",
    "éCOLE ſ",
    "原油",
    "2013-01-01T00:00:01Z",
    "2013-01-01T00:00:02Z",
    "10.0.0.1",
    "::ffff:10.1.2.3",
    "2001:db8::1",
];
const PATHS: [&str; 10] = [
    "a", "a", "b", "c", "o.x", "o.x.y", "l[1]", "l.x", "`o.x`", "l",
];

fn scalar(rng: &mut Rng) -> String {
    match rng.u8(..12) {
        0 => pick(rng, &["true", "false", "null"]).into(),
        1..=6 => pick(rng, &NUMBERS).into(),
        _ => text(rng),
    }
}

fn text(rng: &mut Rng) -> String {
    let long = if rng.u8(..20) == 0 {
        "é".repeat(150)
    } else {
        String::new()
    };
    format!("\"{long}{}\"", pick(rng, &TEXTS))
}

fn value(rng: &mut Rng, depth: u8) -> String {
    match rng.u8(..6) {
        0 if depth > 0 => format!(
            "[{}]",
            (0..rng.u8(..4))
                .map(|_| value(rng, depth - 1))
                .collect::<Vec<_>>()
                .join(",")
        ),
        1 if depth > 0 => object(rng, &["x", "x", "y", "x.y", "z"], depth - 1),
        _ => scalar(rng),
    }
}

pub(crate) fn object(rng: &mut Rng, keys: &[&str], depth: u8) -> String {
    let members = (0..rng.usize(..2 * keys.len()))
        .map(|_| format!("\"{}\": {}", pick(rng, keys), value(rng, depth)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
}

fn test(rng: &mut Rng, path: &str) -> String {
    let not = pick(rng, &["", "", "not "]);
    match rng.u8(..16) {
        0..=3 => format!(
            "{path} {} {}",
            pick(rng, &["=", "=", "!=", "<", "<=", ">", ">="]),
            scalar(rng)
        ),
        4 => format!(
            "{} {} {path}",
            scalar(rng),
            pick(rng, &["=", "<", ">=", "in", "not in"])
        ),
        5 => format!("{path} {not}between {} and {}", scalar(rng), scalar(rng)),
        6 => format!(
            "{path} {not}in ({}, {}, {})",
            scalar(rng),
            scalar(rng),
            pick(rng, &["1", "b"])
        ),
        7 => format!("{path} is {not}null"),
        8 | 9 => format!(
            "{path} {not}{} {}",
            pick(rng, &["starts with", "ends with", "contains", "mentions"]),
            text(rng)
        ),
        10 => format!(
            "{path} {not}{} '{}'",
            pick(rng, &["like", "ilike"]),
            pick(
                rng,
                &["a*", "*c", "*oil*", "?b*", "ab", "é*S", "*", "c*l*t"]
            )
        ),
        11 => format!(
            "{path} {not}matches '{}'",
            pick(
                rng,
                &[
                    "^a",
                    "(?i)oil",
                    "b|École",
                    r"\d+\.\d",
                    "(ab)?c",
                    "(?i)e s$",
                    "[oO]il,? "
                ]
            )
        ),
        12 => format!(
            "{path} {not}in cidr({})",
            pick(
                rng,
                &[
                    "'10.0.0.0/8'",
                    "'10.0.0.1', '2001:db8::/32'",
                    "'::/0'",
                    "table t"
                ]
            )
        ),
        13 => format!(
            "{path} {not}{}",
            pick(
                rng,
                &[
                    "in table t",
                    "mentions table t",
                    "mentions 'oil' near 1 'cut'",
                    "in c",
                    "contains b"
                ]
            )
        ),
        14 => format!(
            "{} {}",
            pick(
                rng,
                &["lower(#) =", "length(#) >", "# + 1 <", "subject(2) !="]
            )
            .replace('#', path),
            scalar(rng)
        ),
        _ => path.into(),
    }
}

pub(crate) fn condition(rng: &mut Rng, depth: u8) -> String {
    let path = pick(rng, &PATHS);
    match rng.u8(..if depth > 0 { 9 } else { 1 }) {
        0 | 1 => test(rng, path),
        2 => format!("not ({})", condition(rng, depth - 1)),
        3 => {
            let (element, other) = (pick(rng, &["i", "i.x", "i[0]", "i.x.y"]), condition(rng, 0));
            format!(
                "{} i in {path} ({} {} {other})",
                pick(rng, &["any", "any", "all"]),
                test(rng, element),
                pick(rng, &["and", "or"])
            )
        }
        kind => {
            let parts: Vec<_> = (0..rng.u8(2..6))
                .map(|_| condition(rng, depth - 1))
                .collect();
            format!(
                "({})",
                parts.join(if (kind + depth).is_multiple_of(2) {
                    " and "
                } else {
                    " or "
                })
            )
        }
    }
}

pub(crate) fn table() -> Table {
    let mut table = Table::new("key");
    for key in ["1", "ab", "Crude Oil", "10.0.0.0/24"] {
        table
            .insert(Object::from_iter([("key".into(), key.into())]))
            .unwrap();
    }
    table
}

/// Adds and removes subscriptions in rounds, and after each compares a batch of events.
fn churn(
    rng: &mut Rng,
    per_round: usize,
    query: fn(&mut Rng) -> String,
    event: fn(&mut Rng) -> String,
) {
    let (mut engine, name) = (Engine::new(), "t".parse().unwrap());
    engine.put_table(&Name::default(), &name, table());
    let mut live: Vec<(String, String)> = Vec::new();
    let mut matched = 0;
    for round in 0..4 {
        let leaving = [0, 1, 3, 2][round];
        live.retain(|(name, _)| rng.u8(..4) >= leaving || engine.remove(&topic(name)).is_err());
        let first = live.len();
        live.extend((0..per_round).map(|number| (format!("s{round}_{number}"), query(rng))));
        let statements = |from: usize| {
            live[from..]
                .iter()
                .map(|(name, query)| format!("subscription {name} = {query};\n"))
                .collect::<String>()
        };
        apply(&mut engine, &statements(first));

        let subjects = ["e", "e", "e", "e.x", "f.x.y"];
        let events: Vec<_> = (0..20)
            .map(|second| Event::new(pick(rng, &subjects), second, &event(rng)))
            .collect();
        let (mut slow, text) = (Reference::new(), statements(0));
        slow.put_table(&Name::default(), &name, table());
        let actual = push_all(&mut engine, &events);
        assert_agree(
            &actual,
            &reference(slow, compile(&text), &events),
            &text,
            &events,
        );
        matched += actual.len();
    }
    assert!(matched > 20, "the case is too easy");
    live.iter()
        .for_each(|(name, _)| engine.remove(&topic(name)).unwrap());
    assert_eq!(engine.state_bytes(), 0);
}

#[test]
fn every_kind_of_test_agrees_with_the_reference() {
    let query = |rng: &mut Rng| {
        let source = pick(rng, &["e", "e", "e", "*", "e.*", ">", "(e, *.x.>)"]);
        format!(
            "from {source} where {}{}",
            condition(rng, 2),
            pick(
                rng,
                &[
                    "",
                    "",
                    "",
                    " select a, o.x",
                    " select *, l[0] as a having a != 1"
                ]
            )
        )
    };
    for mut rng in seeds(12) {
        churn(&mut rng, 150, query, |rng| {
            object(
                rng,
                &["a", "b", "c", "o", "o", "l", "o.x", r"\u0061", "other"],
                3,
            )
        });
    }
}

/// From 27 rows to 729, which is more than are multiplied out.
#[test]
fn many_choices_agree_with_the_reference() {
    let query = |rng: &mut Rng| {
        let choices = (0..rng.u8(3..7)).map(|nth| {
            let tests = ["a", "b", "c"].map(|field| format!("{field}{nth} = {}", rng.u8(..3)));
            format!("({})", tests.join(" or "))
        });
        format!("from e where {}", Vec::from_iter(choices).join(" and "))
    };
    let event = |rng: &mut Rng| {
        let names = (0..6).flat_map(|nth| ["a", "b", "c"].map(|field| format!("{field}{nth}")));
        let members = names.map(|name| format!(r#""{name}":{}"#, rng.u8(..3)));
        format!("{{{}}}", Vec::from_iter(members).join(","))
    };
    for mut rng in seeds(2) {
        churn(&mut rng, 20, query, event);
    }
}

/// Enough rows of few shapes to fill blocks, so that clusters split and sieves are built.
#[test]
fn crowded_clusters_agree_with_the_reference() {
    let query = |rng: &mut Rng| {
        let low = rng.i32(-50..100);
        let parts = [
            format!("a = {}", rng.u8(..4).min(rng.u8(..4))),
            format!("b in ({}, {})", rng.u8(..30), rng.u8(..30)),
            format!("x between {low} and {}", low + rng.i32(0..60)),
            format!(
                "y {} {}",
                pick(rng, &["<", ">", ">=", "not between 5 and"]),
                rng.i32(0..100)
            ),
            format!("c != {}", rng.u8(..2)),
        ];
        let chosen: Vec<_> = parts
            .into_iter()
            .zip([9, 3, 9, 6, 5])
            .filter(|(_, tenths)| rng.u8(..10) < *tenths)
            .map(|it| it.0)
            .collect();
        format!(
            "from e where {}",
            if chosen.is_empty() {
                "true".into()
            } else {
                chosen.join(" and ")
            }
        )
    };
    let event = |rng: &mut Rng| {
        let mut number = |most: i32| match rng.u8(..8) {
            0 => "null".into(),
            1 => format!("[{}, {}]", rng.i32(0..most), rng.i32(0..most)),
            _ => rng.i32(-most / 8..most).to_string(),
        };
        format!(
            r#"{{"a":{},"b":{},"c":{},"x":{},"y":{}}}"#,
            number(4),
            number(30),
            number(3),
            number(130),
            number(110)
        )
    };
    for mut rng in seeds(2) {
        churn(&mut rng, 1500, query, event);
    }
}

/// Few ranges on many axes, so that no sieve pays and the ranges get stand-ins.
#[test]
fn shared_ranges_agree_with_the_reference() {
    let query = |rng: &mut Rng| {
        let tests = (0..rng.u8(1..8)).map(|_| {
            let (not, field, low) = (pick(rng, &["", "", "not "]), rng.u8(..12), rng.u8(..2));
            match rng.u8(..8) {
                0 => format!("{not}f{field} in ({low}, 3)"),
                1 => format!("{not}f{field} between {} and 9", rng.f32() * 4.0),
                _ => format!("{not}f{field} between {low} and {}", low + 2),
            }
        });
        format!("from e where {}", tests.collect::<Vec<_>>().join(" and "))
    };
    let event = |rng: &mut Rng| {
        let fields = (0..12).map(|field| {
            format!(
                r#""f{field}":{}"#,
                pick(rng, &["0", "1", "2", "3", "4", "[0,5]", "null"])
            )
        });
        format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
    };
    for mut rng in seeds(1) {
        churn(&mut rng, 1000, query, event);
    }
}

/// Keys that a block cannot tell from the ends of a range, and leaves that gain and lose targets.
#[test]
fn close_ends_and_shared_leaves_agree_with_the_reference() {
    fn number(rng: &mut Rng) -> String {
        let (sign, whole) = (
            pick(rng, &["", "", "-"]),
            pick(rng, &["0", "7", "1760000000000"]),
        );
        format!(
            "{sign}{whole}.{}",
            pick(rng, &["0", "000001", "000002", "5"])
        )
    }
    let query = |rng: &mut Rng| {
        let tests = (0..rng.u8(1..5)).map(|_| {
            let (not, field) = (
                pick(rng, &["", "", "not "]),
                pick(rng, &["x", "x", "y", "z"]),
            );
            match rng.bool() {
                true => format!("{not}{field} between {} and {}", number(rng), number(rng)),
                false => format!("{not}{field} {} {}", pick(rng, &["<", ">="]), number(rng)),
            }
        });
        format!("from e where {}", tests.collect::<Vec<_>>().join(" and "))
    };
    let event = |rng: &mut Rng| {
        let [x, y, z, other] = [(); 4].map(|()| number(rng));
        match rng.u8(..4) {
            0 => format!(r#"{{"y":{y},"x":[{x},{other}]}}"#),
            _ => format!(r#"{{"x":{x},"y":{y},"z":{z}}}"#),
        }
    };
    for mut rng in seeds(2) {
        churn(&mut rng, 600, query, event);
    }
}

/// More than a block of narrow ranges and nothing else, so that a grid is laid.
#[test]
fn narrow_ranges_agree_with_the_reference() {
    let query = |rng: &mut Rng| {
        let low = rng.i32(-3000..3000);
        format!(
            "from e where x between {low} and {}",
            low + [0, 1, 9, 40, 900][rng.usize(..5)]
        )
    };
    for mut rng in seeds(1) {
        churn(&mut rng, 4500, query, |rng| {
            format!(r#"{{"x":[{}, {}]}}"#, rng.i32(-3100..3100), rng.i32(-9..9))
        });
    }
}
