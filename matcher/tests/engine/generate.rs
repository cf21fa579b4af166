//! Random queries of every tier, over few distinct values, so that they match.

use fastrand::Rng;

use crate::drive::Event;

pub(crate) fn pick<'a, T: ?Sized>(rng: &mut Rng, options: &[&'a T]) -> &'a T {
    options[rng.usize(..options.len())]
}

/// Events with ties in time, missing fields, lists and mixed types. Each holds its time in `t`.
pub(crate) fn events(rng: &mut Rng) -> Vec<Event> {
    let mut second = rng.i64(-5..20);
    let event = |n| {
        second += [0, 0, 1, 1, 1, 2, 5][rng.usize(..7)];
        let k = pick(
            rng,
            &[
                "1", "1", "1.0", "2", "2", "\"x\"", "[1,2]", "[2,1,2]", "null", "[]",
            ],
        );
        let v = pick(
            rng,
            &[
                "0", "1", "2", "2.5", "3", "4", "5", "0.1", "[1,4]", "\"3\"", "null",
            ],
        );
        let s = pick(
            rng,
            &["\"\"", "\"b\"", "\"ab\"", "\"Ab c\"", "[\"b\",\"c\"]"],
        );
        Event::new(
            pick(rng, &["a", "a", "b"]),
            second,
            &format!(r#"{{"n":{n},"t":{second},"k":{k},"v":{v},"s":{s}}}"#),
        )
    };
    (0..30).map(event).collect()
}

/// Subscriptions `t0`, `t1` and so on, which may read those before them. Some repeat an earlier
/// one's beginning, so that state is shared.
pub(crate) fn subscriptions(rng: &mut Rng, count: usize, with_topics: bool) -> String {
    let mut seeds: Vec<(u64, usize)> = Vec::new();
    let statement = |number| {
        let fresh = (rng.u64(..), if with_topics { number } else { 0 });
        seeds.push(if number > 0 && rng.u8(..4) == 0 {
            seeds[rng.usize(..number)]
        } else {
            fresh
        });
        let (seed, topics) = seeds[number];
        let mut writer = Writer {
            rng: Rng::with_seed(seed),
            ending: rng.fork(),
            topics,
            names: 0,
        };
        format!("subscription t{number} = {};\n", writer.query())
    };
    (0..count).map(statement).collect()
}

/// Like [`subscriptions`], with no throttles.
pub(crate) fn unthrottled(rng: &mut Rng, count: usize, with_topics: bool) -> String {
    let text = subscriptions(rng, count, with_topics);
    let bare = text.lines().map(|line| {
        line.split(" throttle")
            .next()
            .unwrap()
            .trim_end_matches(';')
    });
    bare.map(|line| format!("{line};\n")).collect()
}

/// The statement with one digit of its query changed, which may or may not touch its state.
pub(crate) fn edited(rng: &mut Rng, statement: &str) -> String {
    let digits = statement.match_indices(|it: char| it.is_ascii_digit());
    let digits: Vec<_> = digits
        .map(|(at, _)| at)
        .filter(|at| statement[..*at].ends_with(' '))
        .collect();
    let mut text = statement.to_owned();
    match rng.choice(digits).filter(|_| rng.bool()) {
        Some(at) => text.replace_range(at..=at, &rng.u8(1..5).to_string()),
        None => {
            let (old, new) = [
                ("select n, k,", "select k, n,"),
                ("select n, k,", "select n, s, k,"),
                (" min(n) as n,", " count() + 1 as n,"),
                (" min(n) as n,", " max(n) as n,"),
                (" having v > 1", ""),
                (" as z", " as z, 7 as seven"),
            ][rng.usize(..6)];
            text = text.replacen(old, new, 1);
        }
    }
    text
}

struct Writer {
    rng: Rng,
    /// Decides what follows a window's keys.
    ending: Rng,
    topics: usize,
    names: usize,
}

impl Writer {
    fn pick(&mut self, options: &[&str]) -> String {
        pick(&mut self.rng, options).into()
    }

    fn maybe(&mut self, one_in: u8, write: impl FnOnce(&mut Writer) -> String) -> String {
        if self.rng.u8(..one_in) == 0 {
            write(self)
        } else {
            String::new()
        }
    }

    fn length(&mut self) -> String {
        format!("{}s", self.rng.u8(1..7))
    }

    fn source(&mut self) -> String {
        if self.topics > 0 && self.rng.u8(..3) == 0 {
            let topic = format!("topic t{}", self.rng.usize(..self.topics));
            return if self.rng.u8(..3) == 0 {
                format!("(a, {topic})")
            } else {
                topic
            };
        }
        self.pick(&["a", "a", "b", "(a, b)", "*"])
    }

    fn query(&mut self) -> String {
        let body = match self.rng.u8(..10) {
            0 => self.single(0),
            1..=3 => self.single(2),
            4..=6 => self.window(),
            7 | 8 => self.sequence(),
            _ => self.join(),
        };
        body + &self.maybe(5, |it| {
            format!(" throttle {}{}", it.length(), it.pick(&["", " by k"]))
        })
    }

    fn test(&mut self, outer: &[String]) -> String {
        let number = self.rng.u8(..5);
        if outer.is_empty() || self.rng.bool() {
            let tests = [
                "v > #",
                "v <= #",
                "v != #",
                "k in (1, 'x')",
                "k is null",
                "n % 2 = 0",
                "s contains 'b'",
                "any i in v (i > #)",
            ];
            return self.pick(&tests).replace('#', &number.to_string());
        }
        let other = &outer[self.rng.usize(..outer.len())];
        self.pick(&[
            "k = #.k",
            "k = #.k",
            "#.k = k",
            "v = #.v",
            "s = #.s",
            "v > #.v",
            "v <= #.v",
            "#.s < s",
            "v + #.v >= 4",
            "time() - time(#) < 2s",
        ])
        .replace('#', other)
    }

    /// `outer` are the events in sight. Subqueries go `depth` deep, into the future if `ahead`.
    fn condition(&mut self, own: Option<&str>, outer: &[String], depth: u8, ahead: bool) -> String {
        let all: Vec<_> = outer.iter().cloned().chain(own.map(String::from)).collect();
        let part = |it: &mut Writer| match it.rng.u8(..5) {
            0..=2 if depth > 0 && !all.is_empty() => it.quantifier(&all, depth - 1, ahead),
            3 => format!("not {}", it.test(outer)),
            _ => it.test(outer),
        };
        match self.rng.u8(..5) {
            0 => format!("({} or {})", part(self), part(self)),
            1 | 2 => format!("{} and {}", part(self), part(self)),
            _ => part(self),
        }
    }

    /// Up to where `holds` or `select` would stand; and the member's name.
    fn subquery(&mut self, outer: &[String], depth: u8, ahead: bool) -> (String, String) {
        self.names += 1;
        let (name, anchor) = (
            format!("q{}", self.names),
            &outer[self.rng.usize(..outer.len())],
        );
        let (first, second) = (self.length(), self.length());
        let range = match self.rng.u8(..if ahead { 9 } else { 4 }) {
            0 => format!("before {anchor}"),
            1 | 2 => format!("within {first} before {anchor}"),
            3 => format!("during time({anchor}) - {first} to time({anchor}) - {second}"),
            4 => format!("within {first} of {anchor}"),
            5 => format!(
                "during time({anchor}) {} {first} to time({anchor}){}",
                self.pick(&["-", "-", "+"]),
                self.pick(&["", " + 3s"])
            ),
            _ => format!("within {first} after {anchor}"),
        };
        let condition = match self.rng.u8(..5) {
            0 => String::new(),
            1 | 2 => format!(
                " where k = {anchor}.k{}",
                self.pick(&["", "", " and v > 1", &format!(" and s = {anchor}.s")])
            ),
            _ => format!(
                " where {}",
                self.condition(Some(&name), outer, depth, ahead)
            ),
        };
        (
            format!("from {} as {name} {range}{condition}", self.source()),
            name,
        )
    }

    fn quantifier(&mut self, outer: &[String], depth: u8, ahead: bool) -> String {
        let (subquery, name) = self.subquery(outer, depth, ahead);
        match self.rng.u8(..8) {
            0..=3 => format!("{}exists ({subquery})", self.pick(&["", "not "])),
            4 => format!(
                "{}forall ({subquery} holds {})",
                self.pick(&["", "not "]),
                self.condition(Some(&name), outer, depth, ahead)
            ),
            5 => format!(
                "any e in v (exists (from b within 2s {} {} where v = e) or exists ({subquery}))",
                if ahead { "of" } else { "before" },
                outer[0]
            ),
            _ => format!(
                "({subquery} select {}) {} 2",
                self.pick(&["count()", "sum(v)", "max(v)"]),
                self.pick(&[">", "<="])
            ),
        }
    }

    fn aggregate(rng: &mut Rng, of: &str) -> String {
        let all = [
            "count(#v)",
            "count(distinct #k)",
            "sum(#v)",
            "avg(#v)",
            "median(#v)",
            "percentile(#v, 0.9)",
            "min(#v)",
            "max(#v)",
            "max(#s)",
            "first(#v)",
            "last(#v)",
            "collect(#n)",
            "collect(distinct #v)",
            "stddev(#v)",
            "sum(#n) filter (where #v > 1)",
        ];
        pick(rng, &all).replace('#', of)
    }

    fn named(value: String) -> String {
        let name = if value.contains("stddev") {
            "deviation"
        } else {
            "z"
        };
        format!("{value} as {name}")
    }

    fn first_step(&mut self, depth: u8, ahead: bool, each: bool) -> String {
        let source = self.source();
        let each = if each && self.rng.u8(..6) == 0 {
            " each v as e"
        } else {
            ""
        };
        let condition = match self.rng.u8(..4) {
            0 => String::new(),
            1 if !each.is_empty() => format!(
                " where e > 1 and {}",
                self.condition(Some("x"), &[], depth, ahead)
            ),
            _ => format!(" where {}", self.condition(Some("x"), &[], depth, ahead)),
        };
        format!("from {source} as x{each}{condition}")
    }

    fn single(&mut self, depth: u8) -> String {
        let in_where = self.rng.u8(..=depth + 1).min(depth);
        let step = self.first_step(in_where, true, true);
        match self.rng.u8(..4) {
            0 => step,
            1 | 2 if depth > 0 => {
                let (subquery, _) = self.subquery(&["x".into()], 1, true);
                let column = format!(
                    "({subquery} select {})",
                    Writer::aggregate(&mut self.rng, "")
                );
                format!(
                    "{step} select n, k, v, {}{}",
                    Writer::named(column),
                    self.pick(&["", "", " having z is not null"])
                )
            }
            _ => format!(
                "{step} select n, k, v{}",
                self.pick(&["", ", n + 1 as m having m > 3"])
            ),
        }
    }

    fn window(&mut self) -> String {
        let depth = u8::from(self.rng.u8(..5) == 0);
        let (step, length, other) = (
            self.first_step(depth, false, true),
            self.length(),
            self.length(),
        );
        let kind = match self.rng.u8(..7) {
            0 => format!("tumbling {length}"),
            1 => format!("hopping {length} every {other}"),
            2 => format!("sliding {length}"),
            3 => format!("session {length}"),
            4 => format!("rows {} every {}", self.rng.u8(1..5), self.rng.u8(1..4)),
            5 => "while v > 0".into(),
            _ => format!("while v != 0 for {length}"),
        };
        let (keys, key) = [
            ("", "1 as k"),
            (" by k", "k"),
            (" by each k as key", "key as k"),
            (" by each k, each s", "k, s"),
        ][self.rng.usize(..4)];
        let rng = &mut self.ending;
        let extra = match &kind[..4] {
            "whil" => pick(
                rng,
                &[
                    ", ended(), n as last",
                    ", (from b within 2s before x select count()) as near",
                ],
            ),
            "slid" | "rows" => pick(
                rng,
                &[
                    "",
                    ", n as last",
                    ", (from b within 2s before x select count()) as near",
                ],
            ),
            _ => pick(
                rng,
                &[
                    "",
                    "",
                    ", (from b during window_start() - 2s to window_start() select count()) as near",
                ],
            ),
        };
        let top = if kind.starts_with(['t', 'h']) {
            pick(
                rng,
                &["", " order by v desc limit 1", " order by k limit 2"],
            )
        } else {
            ""
        };
        let (column, having) = (
            Writer::named(Writer::aggregate(rng, "")),
            pick(rng, &["", "", " having v > 1"]),
        );
        format!(
            "{step} window {kind}{keys} select {key}, count() as v, min(n) as n, window_start(), window_end(), {column}{extra}{having}{top}"
        )
    }

    fn sequence(&mut self) -> String {
        let modes: Vec<_> = (0..self.rng.usize(..4))
            .map(|_| self.pick(&["", "", "no ", "next "]))
            .collect();
        let depth = u8::from(self.rng.u8(..5) == 0);
        let times = |it: &mut Writer, at: usize| match it.rng.u8(..5) {
            0 => " times 2",
            1 if modes.get(at).is_some_and(String::is_empty) => {
                pick(&mut it.rng, &[" times 1 or more", " times 2 or more"])
            }
            _ => "",
        };
        let mut text = self.first_step(depth, false, false) + times(self, 0);
        let mut taken = vec!["x".to_owned(), "previous".to_owned()];
        for (at, mode) in modes.iter().enumerate() {
            let name = format!("s{at}");
            text += &format!(" then {mode}{} as {name}", self.source());
            if self.rng.u8(..4) > 0 {
                text += &format!(
                    " where {}",
                    self.condition(Some(&name), &taken, depth, false)
                );
            }
            if mode != "no " {
                text += times(self, at + 1);
                taken.push(name);
            }
        }
        taken.remove(1);
        let step = &taken[self.rng.usize(..taken.len())];
        let column = Writer::named(Writer::aggregate(&mut self.rng, &format!("{step}.")));
        let select = format!(" select n, k, {step}.n as v, count({step}) as taken, {column}");
        let ending = self.pick(&["", &select, &select, &format!("{select} having v % 3 > 0")]);
        format!(
            "{text} within {}s{}{}{ending}",
            self.rng.u8(..10),
            self.pick(&["", " by k"]),
            self.pick(&["", "", " once"])
        )
    }

    fn join(&mut self) -> String {
        let depth = u8::from(self.rng.u8(..4) == 0);
        let (first, source) = (self.first_step(depth, false, false), self.source());
        let condition = self.condition(Some("y"), &["x".into()], depth, false);
        format!(
            "{first} join {source} as y where {condition} within {}{}{}",
            self.length(),
            self.pick(&["", " by k"]),
            self.pick(&["", " select n, k, y.n as v"])
        )
    }
}
