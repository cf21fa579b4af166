//! Conditions whose implications are known by construction, and events that try them.

use fastrand::Rng;
use harken_lang::{Event, Time, Value};

/// In each ladder a rung implies the next. A rung lists spellings of one test, with ` | ` between.
const LADDERS: &[&[&str]] = &[
    &[
        "a = 2 | 2 = a | a == 2.0 | a = $two | a in (2) | a between 2 and 2 | a = 1 + 1 | 2 in a",
        "a in (1, 2) | (a = 2 or a = 1) | a in $few | a in (2, 1, 2e0) | any e in a (e = 1 or e = 2)",
        "a between 1 and 3 | (a between 1 and 2 or a between 1.5 and 3)",
        "a > 0 | 0 < a | (a > 0 or a > 5) | not all e in a (not e > 0)",
        "a >= 0 | (a > 0 or a = 0) | (a between 0 and 2 or a > 2)",
        "a is not null | not (a is null) | (a = 1 or a != 1)",
    ],
    &[
        "a < 1 | 1 > a",
        "a <= 2 | (a < $two or a = 2)",
        "(a < 2 or a >= 2) | (a <= 3 or a > 1)",
    ],
    &[
        "b not between 0 and 3 | (b is not null and not b between 0 and 3)",
        "b not in (1, 2) | (b != 1 and b <> 2) | b not in $few",
        "b != 2 | (not b = 2 and b is not null) | b not in ($two)",
        "not b = 2 | (b != 2 or b is null)",
    ],
    &[
        "b is null",
        "not b > 1 | all e in b (not e > 1)",
        "not b > 2",
    ],
    &[
        "s = 'abc' | s like 'abc' | s matches '^abc$' | s between 'abc' and 'abc'",
        "s like 'ab?'",
        "s starts with 'ab' | s like 'ab*' | s matches '^ab' | s starts with $ab | s like 'ab**'",
        "s starts with 'a' | (s like 'a*' or s = 'ab')",
        "s >= 'a' | (s > 'a' or s = 'a')",
    ],
    &[
        "s in ('ab', 'cab') | s matches '^(ab|cab)$'",
        "s ends with 'ab' | s like '*ab' | s matches 'ab$'",
        "s contains 'ab' | s like '*ab*' | s matches 'ab'",
        "s contains 'b'",
        "s ilike '*B*' | s ilike '*b*'",
    ],
    &["s starts with 'abc'", "s contains 'bc'", "s like '*b*c*'"],
    &[
        "s not like '*b*' | s not contains 'b'",
        "s not starts with 'ab'",
        "s != 'abc'",
    ],
    &[
        "t = 'Crude oil cut'",
        "t mentions 'crude oil' | t mentions 'CRUDE, Oil'",
        "t mentions 'oil' near 0 'crude' | t mentions 'crude' near 0 'oil'",
        "t mentions 'crude' near 3 'oil'",
        "(t mentions 'crude' and t mentions 'oil')",
        "t mentions 'oil' | t mentions 'OIL'",
        "t ilike '*oi*'",
    ],
    &[
        "t = '10.1.2.3'",
        "t in cidr('10.1.0.0/16') | t in cidr('10.1.9.9/16')",
        "t in cidr('10.0.0.0/8') | t in cidr('10.0.0.0/9', '10.128.0.0/9') | (t in cidr('10.128.0.0/9') or t in cidr('10.0.0.0/9'))",
    ],
    &["t = 'oil'", "t matches 'o.l+'"],
    &[
        "ok | ok = true | true = ok",
        "ok in (true, false) | (ok or ok = false)",
    ],
    &["a > b | b < a", "a >= b | b <= a", "b is not null"],
    &[
        "length(s) = 2 | (length(s) > 1 and length(s) < 3)",
        "length(s) between 1 and 3 | (length(s) >= 1 and length(s) <= 3)",
        "length(s) > 0 | length(s) >= 1",
    ],
    &[
        "a + b between 2 and 3 | (a + b >= 2 and a + b <= 3)",
        "a + b > 1",
    ],
    &[
        "any i in items (i.p > 2 and i.q = 1) | any j in items (j.q = 1 and 2 < j.p)",
        "any i in items (i.p > 1) | not all k in items (not k.p > 1) | (any i in items (i.p > 2) or any i in items (i.p > 1))",
        "items is not null",
    ],
    &[
        "all i in items (i.p = 2)",
        "all i in items (i.p >= 1) | not any i in items (not i.p >= 1)",
    ],
    &["subject() = 'e.x'", "subject() starts with 'e.'"],
];

const SOURCES: &[&str] = &[
    "e.x | (e.x, e.x)",
    "(e.x, e.y) | (e.y, e.x)",
    "e.* | (e.x, e.*)",
    "e.> | (e.*, e.*.>)",
    "(e.>, f)",
    ">",
];

#[derive(Clone)]
pub(crate) enum Condition {
    Rung(usize, usize),
    Not(Box<Condition>),
    /// All of them if true, else any.
    Junction(bool, Vec<Condition>),
}

pub(crate) fn pick<'a>(rng: &mut Rng, choices: &'a str) -> &'a str {
    rng.choice(Vec::from_iter(choices.split(" | "))).unwrap()
}

impl Condition {
    /// Of the ladders that are `among` these.
    pub(crate) fn random(rng: &mut Rng, among: &[usize], depth: usize) -> Condition {
        match rng.usize(..6) {
            0 if depth > 0 => Condition::Not(Box::new(Condition::random(rng, among, depth - 1))),
            1..=4 if depth > 0 => {
                let parts = (0..rng.usize(2..4)).map(|_| Condition::random(rng, among, depth - 1));
                let parts = parts.collect();
                Condition::Junction(rng.bool(), parts)
            }
            _ => {
                let ladder = *rng.choice(among).unwrap();
                Condition::Rung(ladder, rng.usize(..LADDERS[ladder].len()))
            }
        }
    }

    /// One that follows from it if `is_wider`, and else one that it follows from.
    pub(crate) fn moved(&self, rng: &mut Rng, is_wider: bool) -> Condition {
        let moved = match self {
            Condition::Rung(ladder, rung) => match is_wider {
                true => Condition::Rung(*ladder, rng.usize(*rung..LADDERS[*ladder].len())),
                false => Condition::Rung(*ladder, rng.usize(..=*rung)),
            },
            Condition::Not(inner) => Condition::Not(Box::new(inner.moved(rng, !is_wider))),
            Condition::Junction(is_all, parts) => {
                let mut parts = Vec::from_iter(parts.iter().map(|it| it.moved(rng, is_wider)));
                if *is_all == is_wider && parts.len() > 1 && rng.usize(..3) == 0 {
                    parts.remove(rng.usize(..parts.len()));
                }
                Condition::Junction(*is_all, parts)
            }
        };
        if rng.usize(..6) > 0 {
            return moved;
        }
        let among = ladders(rng, 1);
        Condition::Junction(!is_wider, vec![moved, Condition::random(rng, &among, 0)])
    }

    /// Reordered, multiplied out, or turned by De Morgan's laws, at random.
    pub(crate) fn spelled(&self, rng: &mut Rng) -> String {
        let (is_all, mut parts) = match self {
            Condition::Rung(ladder, rung) => return pick(rng, LADDERS[*ladder][*rung]).into(),
            Condition::Not(inner) => return format!("not ({})", inner.spelled(rng)),
            Condition::Junction(is_all, parts) => (*is_all, parts.clone()),
        };
        rng.shuffle(&mut parts);
        match (rng.usize(..4), &parts[..]) {
            (0, _) => {
                let negated = parts.into_iter().map(|it| Condition::Not(Box::new(it)));
                format!("not {}", joined(rng, !is_all, &Vec::from_iter(negated)))
            }
            (1, [Condition::Junction(kind, inner), rest @ ..]) if *kind != is_all => {
                let with = |it: &Condition| [std::slice::from_ref(it), rest].concat();
                let terms = inner.iter().map(|it| Condition::Junction(is_all, with(it)));
                joined(rng, *kind, &Vec::from_iter(terms))
            }
            _ => joined(rng, is_all, &parts),
        }
    }
}

fn joined(rng: &mut Rng, is_all: bool, parts: &[Condition]) -> String {
    let parts = Vec::from_iter(parts.iter().map(|it| it.spelled(rng)));
    format!("({})", parts.join(if is_all { " and " } else { " or " }))
}

pub(crate) fn ladders(rng: &mut Rng, count: usize) -> Vec<usize> {
    rng.choose_multiple(0..LADDERS.len(), count)
}

pub(crate) const SOURCE_RUNGS: usize = SOURCES.len();

pub(crate) fn filter(rng: &mut Rng, source: usize, condition: &Condition) -> String {
    let source = pick(rng, SOURCES[source]);
    format!("from {source} where {} select id", condition.spelled(rng))
}

/// One of the queries with state that `family` stands for.
pub(crate) fn stateful(rng: &mut Rng, family: usize) -> String {
    let mut text = STATEFUL[family % STATEFUL.len()].to_owned();
    while let Some((start, end)) = text.find('{').zip(text.find('}')) {
        let choice = pick(rng, &text[start + 1..end]).to_owned();
        text.replace_range(start..=end, &choice);
    }
    text
}

/// Within a family the columns are the same, so that results can be compared.
const STATEFUL: &[&str] = &[
    "from {e.x | e.*} where {a > 0 | 0 < a | a > 1} window {sliding 9s | tumbling 9s} by ok \
     select ok, count() as n having {n > 1 | n >= 2 | count() > 2 | n = 2 | sum(b) > 2 | true}",
    "from e.* window tumbling 9s by {ok | each b} select count() as n having {n > 0 | n > 1 | n >= 2} \
     { | order by n desc limit 1 | order by n limit 1}",
    "from {e.x | e.*} where {a > 0 | a > 1 | 1 < a} select id { | throttle 4s | throttle 7s | throttle 4s by ok}",
    "from {e.x | e.*} as x where {a > 0 | a > 1} then { | next} {e.* | e.y} as y where {b > 0 | 0 < b | b > 1} \
     within {3s | 9s} { | once} select x.id as x, y.id as y",
    "from e.* as x where {a > 0 | a > 1} { | times 2} then no {e.* | e.y} where {b > 0 | 0 < b | b > 1} \
     within {2s | 5s} select x.id",
    "from {e.x | e.*} as x where {a > 0 | a > 1} join {e.* | e.y} as y where {b > x.b | x.b < b | b >= x.b | true} \
     within {3s | 9s} select x.id as x, y.id as y",
    "from e.* as x where {a > 0 | true} and { | not} exists (from {e.* | e.y} as y within {2s | 6s} {before | of} x \
     where {b > 1 | b > 0 | a = x.a | x.a = a}) select id",
    "from e.* as x where (from e.* within {3s | 9s} before x where {a > 0 | 0 < a | a > 1} select count()) {> 1 | >= 2 | > 0} select id",
    "from e.* each {a | b} as v where {v > 0 | v > 1 | v = 2 | a > 1} select id, v",
    "from e.* window while {a > 0 | 0 < a | a > 1} select count() as n having {n > 1 | true}",
];

const NUMBERS: &str = "0 | 1 | 2 | 2.0 | 1.5 | 3 | 4 | -1 | null | \"2\" | true | {}";
const FIELDS: [(&str, &str); 6] = [
    ("a", NUMBERS),
    ("b", NUMBERS),
    (
        "s",
        r#""a" | "ab" | "abc" | "abd" | "abcd" | "cab" | "B" | "bxc" | "" | "z" | 2 | null"#,
    ),
    (
        "t",
        r#""Crude oil cut" | "oil, crude" | "crude x oil" | "oil" | "toil" | "crude" | "10.1.2.3" | "10.200.0.1" | "11.0.0.1" | null"#,
    ),
    ("ok", "true | false | null | 1"),
    (
        "items",
        r#"{"p":2} | {"p":3,"q":1} | {"p":[0,3],"q":2} | {"q":1} | {"p":0} | 2 | null"#,
    ),
];

/// With missing fields, nulls, wrong types, and lists that may be empty or nested.
pub(crate) fn event(rng: &mut Rng, id: i64) -> Event {
    fn value(rng: &mut Rng, choices: &str) -> String {
        if rng.usize(..4) > 0 {
            return pick(rng, choices).into();
        }
        let elements = Vec::from_iter((0..rng.usize(..4)).map(|_| value(rng, choices)));
        format!("[{}]", elements.join(","))
    }
    let mut json = format!("{{\"id\":{id}");
    for (name, choices) in FIELDS {
        if rng.usize(..8) > 0 {
            json += &format!(",\"{name}\":{}", value(rng, choices));
        }
    }
    let data = Value::from_json((json + "}").as_bytes()).unwrap();
    let subject = pick(rng, "e.x | e.x | e.x | e.y | e.z | e.x.deep | f | g");
    Event::new(subject, data).at(Time::from_nanos(id * 1_000_000_000))
}
