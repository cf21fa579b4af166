//! Aggregates, model types, models, views and triggers, as far as the language alone knows them.

use harken_lang::reference::Reference;
use harken_lang::{Diagnostic, Event, Library, Script, Statement, Tier, Time, Value};

const MEAN: &str = "aggregate mean(x) {
  state n = 0, total = 0;
  iterate   { n = n + 1; total = total + x; }
  expire    { n = n - 1; total = total - x; }
  terminate { return total / n; }
}";

const BAYES: &str = include_str!("../../examples/bayes.hk");

fn statements(text: &str, library: &Library) -> Vec<Result<Statement, Diagnostic>> {
    let script = Script::new("q.hk", text.as_bytes()).library(library.clone());
    script.statements().collect()
}

fn compiled(text: &str, library: &Library) -> Vec<Statement> {
    let all = statements(text, library).into_iter();
    all.map(|it| it.unwrap_or_else(|error| panic!("{}", error.render(false))))
        .collect()
}

fn declare(library: &mut Library, text: &str) {
    for statement in compiled(text, library) {
        if let Statement::Declaration(declaration) = statement {
            library.declare(declaration);
        }
    }
}

/// The column `v` of each result, with one event on `e` for each second and `x`.
fn values(text: &str, events: &[(i64, &str)]) -> String {
    let mut reference = Reference::new();
    for statement in compiled(text, &Library::new()) {
        statement
            .subscription()
            .cloned()
            .into_iter()
            .for_each(|it| reference.add(it));
    }
    for (second, x) in events {
        let data = Value::from_json(format!(r#"{{"x":{x}}}"#).as_bytes()).unwrap();
        reference.push(Event::new("e", data).at(Time::from_nanos(second * 1_000_000_000)));
    }
    let column: harken_lang::Path = "v".parse().unwrap();
    let found = reference
        .run()
        .into_iter()
        .map(|it| column.read(&it.data).to_string());
    found.collect::<Vec<_>>().join(" ")
}

#[test]
fn blocks_run_in_the_stated_order() {
    let log = "aggregate log(x) {
      state s = '';
      initialize { s = concat(s, '^', x); }
      iterate { s = concat(s, '+', x); }
      expire { s = concat(s, '-', x); }
      terminate { return s; }
    }";
    let events = [(0, "1"), (1, "2"), (2, "null"), (2, "3"), (9, "4")];
    let of = |window| {
        values(
            &format!("{log} from e window {window} select log(x) as v"),
            &events,
        )
    };
    assert_eq!(of("sliding 1s"), r#""^1" "^1+2" "^1+2-1" "^1+2-1+3" "^4""#);
    assert_eq!(of("tumbling 2s"), r#""^1+2" "^3" "^4""#);
    assert_eq!(of("rows 3"), r#""^1+2" "^1+2-1+3" "^1+2-1+3-2+4""#);
}

#[test]
fn a_sum_that_one_text_has_spoilt_recovers_when_that_leaves() {
    let events = [(0, "2"), (1, "\"a\""), (2, "4"), (3, "6"), (4, "8")];
    let query = format!("{MEAN} from e window rows 2 select mean(x) as v");
    assert_eq!(values(&query, &events), "null null 5 7");
}

#[test]
fn tables_read_zero_drop_zero_and_go_in_key_order() {
    let text = "aggregate all_of(x) {
      table t;
      iterate { for (path, value) in fields(x) { t[path, value] += 1; } t['b.c', 2] = 0; }
      terminate {
        let s = concat(length(t), t['none', 0]);
        for (path, value), n in t { s = concat(s, ' ', path, '=', value, '*', n); }
        return s;
      }
    }
    from e window tumbling 1m select all_of(x) as v";
    let events = [
        (0, r#"{"b":[{"c":2},{"c":10},{"c":9}],"a":"z","n":null}"#),
        (1, r#"{"a":"z"}"#),
    ];
    assert_eq!(values(text, &events), r#""30 a=z*2 b.c=9*1 b.c=10*1""#);
}

#[test]
fn the_new_words_are_still_fields_and_subjects() {
    for query in [
        "from run where run = model and view > trigger select run, using, state, emit",
        "from table",
        "from table as t where t.x = 1",
        "from table select aggregate",
        "from table window rows 2 by run select run",
        "from (table, model, view) then table within 1m by using",
        "from e as x where exists (from table before x where k = x.k)",
    ] {
        let [Statement::Subscription(it)] = &compiled(query, &Library::new())[..] else {
            panic!("{query}");
        };
        assert!(it.tier() < Tier::Mining && it.text() == query, "{query}");
    }
}

#[test]
fn a_statements_text_compiles_to_the_same_again() {
    let file = format!(
        "{MEAN};\n{BAYES}
        model type shop {{ task itemsets = association_rules.itemsets; flow mine = (itemsets) using support = 0.5 }}
        model tennis = my_bayes(label = 'play', fields = ('a', 'b')) -- a note
        ;
        subscription a = from games window rows 9 by city run tennis.learn by day as d using n = [1, -2];
        subscription b = from table t where x > 1 select x run tennis.learn;
        view v = from topic a window tumbling 1m by k select k, mean(x) as m by k;
        subscription c = from e where lookup(v, k).m > 1;
        trigger d = on topic c where x > 1 subscribe for 2d (from news where body mentions $word window rows $n run change.detect using value = $field);
        trigger e = on every 1h query over 30d (from logins window tumbling 1d select mean(bytes));"
    );
    let mut tiers = Vec::new();
    for statement in compiled(&file, &Library::new()) {
        match statement {
            Statement::Declaration(it) => assert_eq!(it.recompiled(it.uses()).unwrap(), it),
            Statement::Subscription(it) => {
                let again = compiled(it.text(), it.uses());
                assert_eq!(
                    again[0].subscription().unwrap().plan(),
                    it.plan(),
                    "{}",
                    it.text()
                );
                tiers.push(it.tier());
            }
        }
    }
    assert_eq!(tiers, [Tier::Mining; 6]);
}

#[test]
fn a_declaration_is_seen_by_all_that_follows_in_a_long_file() {
    let uses = |from: usize| {
        (from..from + 2000)
            .map(|n| format!("subscription s{n} = from e window rows 2 select mean(x);\n"))
    };
    let file: String = uses(0)
        .take(1)
        .chain([MEAN.into()])
        .chain(uses(1))
        .collect();
    let errors = statements(&file, &Library::new())
        .into_iter()
        .filter_map(Result::err);
    assert_eq!(
        errors.map(|it| (it.code(), it.line())).collect::<Vec<_>>(),
        [("H0101", 1)]
    );
}

#[test]
fn what_is_made_of_a_replaced_declaration_is_compiled_again() {
    let mut library = Library::new();
    let kind = |body| format!("model type t {{ task a {{ iterate {{ {body} }} }} }}");
    declare(
        &mut library,
        &format!("{} model type u {{ task a = t.a; }} model m = u;", kind("")),
    );
    declare(&mut library, &kind("emit {}"));
    let stale = library.get("m").unwrap().clone();
    library.refresh().unwrap();
    assert!(library.declarations().all(|it| library.includes(it.uses())));
    assert_ne!(library.get("m"), Some(&stale));
    let cycle = statements("model type t { task a = u.a; }", &library).remove(0);
    assert_eq!(cycle.unwrap_err().code(), "H0303");
}

#[test]
fn mistakes() {
    let aggregate = |body| format!("aggregate a(x) {{ state n = 0; table t; {body} }}");
    let iterate = |body| {
        format!(
            "aggregate a(x) {{ state n = 0; table t; iterate {{ {body} }} terminate {{ return n; }} }}"
        )
    };
    let mut library = Library::new();
    declare(&mut library, MEAN);
    let shown = [
        iterate("n = n + price;"),
        iterate("m = 1;"),
        iterate("x = 1;"),
        iterate("n = n + 1 n = 2;"),
        iterate("while n < 3 { n += 1; }"),
        iterate("if n > 1 n = 2;"),
        iterate("t[x] = 1; t[x, n] = 2;"),
        iterate("n = t;"),
        iterate("n = max(x);"),
        iterate("n = epoch(time());"),
        iterate("emit { n };"),
        iterate("return n;"),
        aggregate("iterate { n = 1; }"),
        aggregate("iterate {} terminate { n = 0; return n; }"),
        aggregate("iterate {} terminate { return x; }"),
        aggregate("initialise {}"),
        "aggregate sum(x) {}".into(),
        "aggregate a(x) { iterate { ".into(),
        "model type t { iterate {} }".into(),
        "model type t { task a { terminate { emit { * }; } } }".into(),
        "model type t { task learn { iterate {} } flow f = lern; }".into(),
        "model type t { task a { iterate {} } flow f = a and a then a; }".into(),
        "model m = naive_bayes(label = play);".into(),
        "model m = naive_bayes('play');".into(),
        "from e window rows 2 select maen(x)".into(),
        "from e window rows 2 select mean(x, y)".into(),
        "from e select mean(x)".into(),
        "from e window rows 2 select count() run m.learn".into(),
        "from e run m".into(),
        "from e run m.learn by a + b".into(),
        "from e run m.classify select prediction".into(),
        "from table t select a".into(),
        "from e where a in [1, 2]".into(),
        "from e where a[b] = 1".into(),
        "view v = from topic t;".into(),
        "trigger t = on topic a subscribe (from e);".into(),
        "trigger t = on every 1h query over 1d (from e where a = $a);".into(),
    ]
    .map(|text| {
        let error = statements(&text, &library).remove(0).expect_err(&text);
        format!(
            "{text}\n  {} at {}: {}\n  {}",
            error.code(),
            error.column(),
            error.message(),
            error.help().unwrap()
        )
    });
    insta::assert_snapshot!(shown.join("\n"));
}

#[test]
fn nesting_has_its_limit_in_blocks_too() {
    let nested = |depth| {
        let (open, close) = ("if x {".repeat(depth), "}".repeat(depth));
        let text =
            format!("aggregate a(x) {{ iterate {{ {open}{close} }} terminate {{ return 1; }} }}");
        statements(&text, &Library::new())
            .remove(0)
            .err()
            .map(|it| it.code())
    };
    assert_eq!((nested(62), nested(63)), (None, Some("H0005")));
}

#[test]
fn no_mangled_declaration_panics() {
    let file = format!(
        "{MEAN} {BAYES} model m = my_bayes(label = 'a'); view v = from e by k;
        trigger t = on e subscribe for 1s (from f window rows $n by k run m.learn using a = $b);"
    );
    let pieces: Vec<_> = file
        .split_inclusive([' ', '(', ')', '[', ']'])
        .filter(|it| *it != " ")
        .collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..1500 {
        let (mut parts, at) = (pieces.clone(), rng.usize(..pieces.len()));
        parts.splice(
            at..at + rng.usize(..2),
            rng.bool().then(|| pieces[rng.usize(..pieces.len())]),
        );
        let found = statements(&parts.concat(), &Library::new());
        let errors: Vec<_> = found.into_iter().filter_map(Result::err).collect();
        assert!(errors.iter().all(|it| it.render(false).contains("q.hk:")));
        accepted += usize::from(errors.is_empty());
    }
    assert!((300..1200).contains(&accepted), "{accepted}");
}
