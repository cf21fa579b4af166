//! What an author sees when a query is wrong or suspect, and that no query panics.

use harken_lang::{Diagnostic, Script};

fn diagnostics(text: &[u8]) -> Vec<Diagnostic> {
    let compiled = Script::new("q.hk", text).bind("limit", 5_i64.into());
    compiled
        .flat_map(|it| it.map_or_else(|error| vec![error], |it| it.warnings().to_vec()))
        .collect()
}

fn rendered(queries: &[&str]) -> String {
    let each = queries.iter().map(|query| {
        let found = diagnostics(query.as_bytes());
        assert!(
            found.first().is_some_and(|it| it.help().is_some()),
            "{query}"
        );
        found[0].render(false)
    });
    each.collect::<Vec<_>>().join("\n\n")
}

#[test]
fn syntax_errors() {
    let shown = rendered(&[
        "",
        "from e\nwhere a > and b = 1",
        "from e wher a > 1",
        "from e where (a > 1",
        "from e where a = \"JFK",
        "from e where a = “JFK”",
        "from e where a = 1 && b = 2",
        "from e where 1 < a < 5",
        r#"from e where a matches "\d+""#,
        "select a from e",
        "from flights f where f.delay > 1",
        "from e window tumbling 5 minutes select count()",
        "from e window tumbling 5min select count()",
        "from a as x join b as y on x.k = y.k within 5m",
        "from a as x then not b within 5m",
        "from a as x then b as y",
        "from a as x where exists (from b as y where y.k = x.k)",
        "subscription a = from e\nsubscription b = from e",
        "subscription a = from e; subscription b = from e where;",
        "subscription a.b = from e",
        "from e; from f",
    ]);
    insta::assert_snapshot!(shown);
}

#[test]
fn errors_of_meaning() {
    let shown = rendered(&[
        "from e where lenght(a) > 1",
        "from e where round() > 1",
        "from e where a > $limt",
        "from e where a matches '(x'",
        "from e where ip in cidr('10.0.0.0/8', '10.0.0.0/33')",
        "from e select a + 1",
        "from e select a.id, b.id",
        "from e select count()",
        "from sensors.temp* where a",
        "from topics.> where a",
        "from e as p where time(p) > 5",
        "from e as x where exists (from f after x)",
        "from e window tumbling 1d in 'Europe/Pariss' select count()",
        "from e window hopping 1d every 1s select count()",
        "from e window tumbling 1m by k select other, count()",
        "from a as x then no b as y within 1m by k select y.v",
        "from a as x then b as y where exists (from c within 1m after y) within 1h",
    ]);
    insta::assert_snapshot!(shown);
}

#[test]
fn warnings() {
    let shown = rendered(&[
        "from e where name like 'a%'",
        "from e where a = null",
        "from e where a between 5 and 1",
        "from e where a > 5 and a < 3",
        "from e where a = 'x' or 'y'",
        "from e where user-agent = 'curl'",
        "from a as x then b as y within 1m",
        "from a as x where x.k = y.k then b as y within 1m by k",
        "from a as x where exists (from b as y within 1m before x where y.k = k)",
        "from a as x where exists (from b as y before x where y.v > x.v)",
    ]);
    insta::assert_snapshot!(shown);
}

#[test]
fn each_limit_admits_its_bound_and_refuses_what_is_past_it() {
    let codes = |text: String| {
        diagnostics(text.as_bytes())
            .iter()
            .map(Diagnostic::code)
            .collect::<Vec<_>>()
            .join(" ")
    };
    for wrap in [
        "(#)",
        "abs(#)",
        "not (a or #)",
        "a in (1, #)",
        "any i in a (i and #)",
        "exists (from e within 1s before x where k = x.k and #)",
    ] {
        let nested = |depth| {
            format!(
                "from e as x where {}",
                (0..depth).fold("a".to_owned(), |inner, _| wrap.replace('#', &inner))
            )
        };
        assert_eq!(
            (codes(nested(64)), codes(nested(65))),
            ("".into(), "H0005".into()),
            "{wrap}"
        );
        assert_eq!(codes(nested(64).replace("a)", "a = )")), "H0001", "{wrap}");
    }
    assert_eq!(
        codes(format!("from e where {}a", "not ".repeat(65))),
        "H0005"
    );
    assert_eq!(codes(format!("from e where a{}", ".b".repeat(64))), "H0005");
    assert_eq!(
        codes(format!("from e where a{} > 0", " + a".repeat(20_000))),
        ""
    );
    assert_eq!(
        codes(format!("from e where a = '{}'", "x".repeat(512 << 10))),
        "H0005"
    );
    assert_eq!(codes(r"from e where a matches '\w{1000}'".into()), "H0105");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let texts = |file: &str| {
        Script::new("q.hk", file.as_bytes())
            .map(|it| it.unwrap().text().to_owned())
            .collect::<Vec<_>>()
    };
    let file = "\u{feff}-- it's; a note\r\n# (\r\nsubscription a = from e where s = ';--' -- why;\r\n;;\r\nsubscription b = from no-reply";
    assert_eq!(texts(file), ["from e where s = ';--'", "from no-reply"]);
    assert_eq!(
        diagnostics(b"from e\nwhere s = '\xe9'")[0].to_string(),
        "q.hk:2:12: this is not UTF-8"
    );
    for end in ["\r\n", "\r"] {
        let file = "-- a note\nfrom e -- another\nwhere s = 'a\nb'";
        assert_eq!(texts(&file.replace('\n', end)), texts(file));
    }
    let wide =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    for (file, message) in [
        (
            wide("\u{feff}from e; from f", u16::to_le_bytes),
            "1:1: this file is UTF-16",
        ),
        (
            wide("-- a\r\nfrom e", u16::to_be_bytes),
            "1:1: this file is UTF-16",
        ),
        (
            Vec::from("from e where a = \"x”"),
            "1:20: `”` is a curly quote",
        ),
        (
            Vec::from("from e\u{a0}where a"),
            "1:7: there is an invisible U+00A0 here",
        ),
        (Vec::from("from e – a note"), "1:8: `–` is a typeset dash"),
    ] {
        let found: Vec<_> = diagnostics(&file).iter().map(ToString::to_string).collect();
        assert_eq!(found, [format!("q.hk:{message}")]);
    }
}

#[test]
fn the_grammars_shortcut_changes_no_meaning() {
    let plan = |text: &str| {
        Script::new("q.hk", text.as_bytes())
            .next()
            .unwrap()
            .unwrap()
            .plan()
            .clone()
    };
    let text = r#"from e where (any = 1 and exists between 1.5 and 2e3 or `a b` in (1, "x",2)) and all != "\"" and x < 1 + 2;"#;
    assert_eq!(
        plan(text),
        plan(&text.replace(' ', "  ").replace("a  b", "a b"))
    );
}

#[test]
fn a_subscriptions_text_is_all_of_its_query_and_no_more() {
    let endings = [
        "(a, b)",
        "topic t",
        "e as x",
        "e where a in (1, 2)",
        "e where a in (1,  b)",
        "e where a = 'x'",
        "e where (a or b)",
        "e where a[0]",
        "e where a is not null",
        "e where any i in l (i)",
        "e where a in table t",
        "e select *",
        "e select lower(a)",
        "e throttle 1s",
        "e as x where exists (from e before x)",
        "e times 2 within 1s once",
        "e window rows 1 select count() filter (where a)",
    ];
    for (ending, after) in endings
        .iter()
        .flat_map(|it| ["", ";", " ;", " -- note\n;"].map(|after| (it, after)))
    {
        let file = format!("subscription s = from {ending}{after}");
        let compiled = Script::new("q.hk", file.as_bytes())
            .next()
            .unwrap()
            .unwrap();
        assert_eq!(compiled.text(), format!("from {ending}"));
    }
}

#[test]
fn no_mangled_query_panics() {
    let queries = [
        r#"subscription s = from (a.*, topic t) as x each l as i where not b.c[0] between -1 and $limit or d mentions "é" near 2 'f' select *, round(i, 1) as r having r in (1, 2) throttle 1h30m by `k`;"#,
        "from a as x times 2 or more then b as y where v > previous.v then no c within 1m by k once select count(distinct x.v) filter (where x.v > 1)",
        "from a window hopping 1m every 1s by each t as u select u, percentile(v, 0.9) as p, window_end() - window_start() as d order by p desc limit 3",
        "from a as x where forall (from b as y during time(x) - 1s to time(x) + 1s holds (from c within 1s of y select last(z)).v > 1) and all i in l (i)",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces: Vec<_> = queries
        .iter()
        .flat_map(|it| it.split_inclusive([' ', '(', ')']))
        .collect();
    let mut accepted = 0;
    for _ in 0..4000 {
        let mut parts: Vec<_> = queries[rng.usize(..4)]
            .split_inclusive([' ', '(', ')'])
            .collect();
        let at = rng.usize(..parts.len());
        parts.splice(
            at..at + rng.usize(..2),
            rng.bool().then(|| pieces[rng.usize(..pieces.len())]),
        );
        let found = diagnostics(parts.concat().as_bytes());
        assert!(found.iter().all(|it| it.render(false).contains(&format!(
            "q.hk:{}:{}",
            it.line(),
            it.column()
        ))));
        accepted += usize::from(!found.iter().any(Diagnostic::is_error));
    }
    assert!((1000..3000).contains(&accepted), "{accepted}");
}
