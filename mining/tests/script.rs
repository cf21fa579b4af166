//! Model types that are written in the language.

use harken_lang::{Script, Statement, Subscription, Time, Value};
use harken_mining::script::{Binding, Held, check};
use harken_mining::{Fault, Instance, Output, Random, Registry};

const BAYES: &str = include_str!("../../examples/bayes.hk");

fn bind(text: &str) -> Result<Binding, String> {
    let shown = |error: harken_lang::Diagnostic| {
        let (code, column) = (error.code(), error.column());
        format!(
            "{code} at {column}: {}; {}",
            error.message(),
            error.help().unwrap()
        )
    };
    let mut last: Option<Subscription> = None;
    for statement in Script::new("q", text.as_bytes()).statements() {
        match statement.map_err(shown)? {
            Statement::Declaration(it) => check(&Registry::new(), &it).map_err(shown)?,
            other => last = other.subscription().cloned(),
        }
    }
    let binding = Binding::new(&Registry::new(), &last.unwrap());
    binding.map(Option::unwrap).map_err(shown)
}

/// A task over the last `rows` events, which reports after each.
struct Rows {
    binding: Binding,
    instance: Instance,
    held: Held,
    rows: usize,
}

impl Rows {
    fn new(declarations: &str, rows: usize, run: &str) -> Rows {
        let binding = bind(&format!(
            "{declarations} from e window rows {rows} run {run}"
        ))
        .unwrap();
        Rows {
            instance: binding.blank(),
            held: Held::default(),
            binding,
            rows,
        }
    }

    fn push(&mut self, json: &str) -> Output {
        let (event, mut out) = (
            Value::from_json(json.as_bytes()).unwrap(),
            Output::default(),
        );
        let (on, held, now) = (&mut self.instance, &mut self.held, Time::default());
        if held.len() == self.rows {
            self.binding.leave(on, held, &mut out);
        }
        self.binding.enter(on, held, &event, now, &mut out);
        self.binding.report(on, held, now, &mut out);
        out
    }

    fn results(&mut self, events: &[&str]) -> String {
        let all = events.iter().flat_map(|it| self.push(it).results);
        all.map(|it| it.to_string()).collect::<Vec<_>>().join(" ")
    }

    fn restart(&mut self) {
        let saved = self.instance.save();
        self.instance = self.binding.blank();
        self.instance.restore(&saved).unwrap();
    }
}

fn field(result: &Value, name: &str) -> Value {
    harken_lang::Path::key(name).read(result)
}

/// The label follows the sky, and the other way round once `turned`. Some fields are missing.
fn game(random: &mut Random, turned: bool) -> (String, &'static str) {
    let sky = random.below(3);
    let follows = if random.below(20) == 0 {
        random.below(3)
    } else {
        sky
    };
    let play = ["yes", "no", "maybe"][if turned { (follows + 1) % 3 } else { follows }];
    let wind = ["", r#""wind":true,"#, r#""wind":false,"#][random.below(3)];
    let (court, tag) = (random.below(9), random.below(4));
    let rest = format!(r#"{wind}"at":{{"court":"c{court}"}},"tags":["t{tag}","u{sky}"]"#);
    (
        format!(r#"{{"sky":"s{sky}",{rest},"play":"{play}"}}"#),
        play,
    )
}

#[test]
fn bayes_in_the_language_predicts_as_the_native_one_does() {
    for rows in [3, 40, 100_000] {
        let mut random = Random::new(rows as u64);
        let mut native = Rows::new("", rows, "naive_bayes.evaluate using label = 'play'");
        let mut written = Rows::new(BAYES, rows, "my_bayes.evaluate using label = 'play'");
        for at in 0..600 {
            let (game, _) = game(&mut random, at > 300);
            let [a, b] = [&mut native, &mut written].map(|it| it.push(&game).results.remove(0));
            assert_eq!(
                field(&a, "prediction"),
                field(&b, "prediction"),
                "{rows} {at}"
            );
            let [a, b] = [a, b].map(|it| {
                field(&it, "confidence")
                    .as_number()
                    .map_or(-1.0, |it| it.to_f64())
            });
            assert!((a - b).abs() < 1e-8, "{rows} {at}: {a} {b}");
            if at % 50 == 0 {
                written.restart();
            }
        }
    }
}

#[test]
fn bayes_in_the_language_works_inside_either_ensemble() {
    for method in ["weighted", "bagging"] {
        let run = format!(
            "ensemble.evaluate using label = 'play', base = 'my_bayes', members = 3, method = '{method}'"
        );
        let (mut ensemble, mut random) = (Rows::new(BAYES, 100_000, &run), Random::new(1));
        let mut right = [0; 10];
        for at in 0..5000 {
            let (game, label) = game(&mut random, at >= 2500);
            let result = ensemble.push(&game).results.remove(0);
            right[at / 500] += usize::from(field(&result, "prediction") == label.into());
            if at % 999 == 0 {
                ensemble.restart();
            }
        }
        // Bayes alone would still be wrong most of the time at the end, having seen more of the old.
        assert!(right[4] > 450 && right[9] > 450, "{method}: {right:?}");
    }
}

#[test]
fn a_skipped_event_leaves_no_trace_and_never_expires() {
    let kind = "model type t { state n = 0; table seen;
      task a {
        iterate { n += 1; seen[event.k] += 1; emit { n, k: seen[event.k] }; if event.bad { skip 'it is bad'; } }
        expire { n -= 1; seen[event.k] -= 1; }
      } }";
    let mut rows = Rows::new(kind, 2, "t.a");
    assert_eq!(rows.results(&[r#"{"k":1}"#]), r#"{"n":1,"k":1}"#);
    let out = rows.push(r#"{"k":1,"bad":true}"#);
    assert_eq!(
        (out.results, out.faults),
        (vec![], vec![Fault::Unfit("it is bad".into())])
    );
    assert_eq!(
        rows.results(&[r#"{"k":1}"#; 2]),
        r#"{"n":1,"k":1} {"n":2,"k":2}"#
    );
}

#[test]
fn a_task_with_no_expire_is_recomputed_as_its_window_slides() {
    let kind = "model type t(of) {
      task peak { state top; initialize { top = get(event, of); } iterate { top = max(top, get(event, of)); }
                  terminate { emit { top }; } }
      task double { iterate { emit { top: event.top * 2 }; } }
      flow both = peak then double;
    }";
    let events = [
        r#"{"a":{"b":5}}"#,
        r#"{"a":{"b":1}}"#,
        r#"{"a":{"b":2}}"#,
        r#"{"a":{"b":0}}"#,
    ];
    let found = Rows::new(kind, 2, "t.both using of = 'a.b'").results(&events);
    assert_eq!(found, r#"{"top":10} {"top":10} {"top":4} {"top":4}"#);
}

#[test]
fn a_borrowed_task_keeps_its_parameters_and_shares_its_model() {
    let kind = "model type t(label = 'play') {
      task learn = naive_bayes.learn; task classify = naive_bayes.classify;
      task verdict { iterate { emit { right: event.prediction = get(event, label) }; } }
      flow test = (classify then verdict) and learn using fields = ['sky'];
    }";
    let mut rows = Rows::new(kind, 9, "t.test");
    let game = r#"{"sky":"clear","play":"yes"}"#;
    assert_eq!(rows.results(&[game]), r#"{"right":false}"#);
    rows.restart();
    assert_eq!(rows.results(&[game]), r#"{"right":true}"#);
}

#[test]
fn a_runaway_hits_its_cap_whatever_it_does() {
    let loops = |body: &str| {
        format!("for a in event.l {{ for b in event.l {{ for c in event.l {{ {body} }} }} }}")
    };
    let list = format!(r#"{{"l":[{}0]}}"#, "1,".repeat(2000));
    for (body, reason) in [
        (loops(""), "steps"),
        (
            loops("s = concat(s, s, 'x'); if s is null { s = ''; }"),
            "steps",
        ),
        (loops("if event.l = 7 { return; }"), "steps"),
        (
            "if any a in event.l (any b in event.l (any c in event.l (c > 7))) { return; }".into(),
            "steps",
        ),
        (loops("s = [s];"), "deeper"),
        (loops("s = [s, s, s, s, s, s, s, s, s];"), "larger"),
    ] {
        let kind = format!("model type t {{ state s = ''; task a {{ iterate {{ {body} }} }} }}");
        let faults = Rows::new(&kind, 1, "t.a").push(&list).faults;
        assert!(
            matches!(&faults[..], [Fault::Capped(it)] if it.contains(reason)),
            "{body}: {faults:?}"
        );
    }
}

#[test]
fn what_a_type_does_not_have_is_refused_in_its_place() {
    let lender =
        "model type t(p) { task a { iterate { emit { x: get(event, p), y: event.y } } } }\n";
    for (text, expected) in [
        (
            "model m = naive_baye;",
            "H0307 at 11: there is no model type `naive_baye`; did you mean `naive_bayes`?",
        ),
        (
            "model m = naive_bayes(lable = 'a');",
            "H0108 at 23: `naive_bayes` has no parameter `lable`; did you mean `label`?",
        ),
        (
            "model m = naive_bayes(label = 1);",
            "H0108 at 23: `label` must be a field's name in quotes, not 1;",
        ),
        (
            "model naive_bayes = naive_bayes;",
            "H0304 at 7: `naive_bayes` is a built-in model type;",
        ),
        (
            "model type u { task a = naive_bayes.lern; }",
            "H0307 at 37: `naive_bayes` has no task `lern`; did you mean `learn`?",
        ),
        (
            "model type u { task a = t.a; flow f = a and f; }",
            "H0108 at 12: a flow of `u` names itself",
        ),
        (
            "from e run tennis.learn",
            "H0307 at 12: there is no model or model type `tennis`;",
        ),
        (
            "from e run naive_bayes.learn",
            "H0108 at 24: `naive_bayes.learn` needs the parameter `label`;",
        ),
        (
            "from e run t.a",
            "H0108 at 14: `t.a` needs the parameter `p`;",
        ),
        (
            "from e select a run naive_bayes.learn using label = 'b'",
            "H0108 at 33: `naive_bayes.learn` reads `b`, which is no column;",
        ),
        (
            "from e select y run t.a using p = 'b'",
            "H0108 at 23: `t.a` reads `b`, which is no column;",
        ),
        (
            "from e select b run t.a using p = 'b'",
            "H0108 at 23: `t.a` reads `y`, which is no column;",
        ),
        (
            "trigger x = on e query over 1d (from e run t.b using p = $p);",
            "H0307 at 46: `t` has no task `b`;",
        ),
    ] {
        let found = bind(&format!("{lender}{text}")).unwrap_err();
        assert!(found.starts_with(expected), "{text}\n{found}");
    }
}

#[test]
fn a_wrong_value_does_not_choose_its_own_error() {
    let error = bind("model m = kmeans(k = 'x has no task; y');").unwrap_err();
    assert!(error.starts_with("H0108"), "{error}");
    assert!(error.contains(r#"y"; parameters stand"#), "{error}");
}
