//! From closed projects to a file for another owner.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::policy::{Clearance, Policy};
use harken_lang::{Library, Name, Script, Statement, Subscription, Tables, Value};
use harken_people::{Advice, Asker, Outcome, Precedent, Project, TooLarge, recommend, snapshot};

/// One owner's part of a catalog.
struct Desk {
    owner: Name,
    library: Library,
    subscriptions: BTreeMap<Name, Subscription>,
    clearance: Clearance,
    tables: BTreeSet<String>,
}

impl Desk {
    fn of(owner: &str) -> Self {
        Self {
            owner: owner.parse().unwrap(),
            library: Library::new(),
            subscriptions: BTreeMap::new(),
            clearance: Clearance::unlimited(),
            tables: BTreeSet::new(),
        }
    }

    /// `parameters` is a JSON object. No name may be taken.
    #[track_caller]
    fn with(mut self, file: &str, parameters: &str) -> Self {
        let Ok(Value::Object(parameters)) = Value::from_json(parameters.as_bytes()) else {
            panic!("{parameters}");
        };
        let script = Script::new("file", file.as_bytes()).owner(self.owner.clone());
        let parameters = Vec::from_iter(parameters.iter().map(|it| (it.0.clone(), it.1.clone())));
        for statement in script
            .library(self.library.clone())
            .bind_all(&parameters)
            .statements()
        {
            match statement.unwrap_or_else(|it| panic!("{}\n{file}", it.render(false))) {
                Statement::Declaration(it) => {
                    assert!(self.library.get(it.name().as_str()).is_none(), "{file}");
                    self.library.declare(it);
                }
                Statement::Subscription(it) => {
                    let name = it.topic().name.clone();
                    self.library.set_view(&name, it.is_view());
                    assert!(self.subscriptions.insert(name, it).is_none(), "{file}");
                }
            }
        }
        self
    }

    fn under(mut self, rules: &str) -> Self {
        let policy = Policy::parse("policy", &format!("admin root; {rules}")).unwrap();
        self.clearance = policy.clearance(&self.owner, &Tables::new());
        self
    }

    /// With all of its subscriptions attached.
    fn closed(&self, about: &str, success: bool) -> Result<(String, Project), TooLarge> {
        let names = Vec::from_iter(self.subscriptions.keys().cloned());
        let outcome = Outcome {
            success,
            note: "a note".into(),
            time: 0,
            definitions: snapshot(&names, &[], &|it| self.subscriptions.get(it).cloned())?,
        };
        let project = Project {
            about: about.into(),
            outcome: Some(outcome),
            ..Project::default()
        };
        Ok((self.owner.to_string(), project))
    }

    fn ask(&self, projects: &[(String, Project)]) -> Advice {
        let held = |it: &Subscription| (it.text().to_owned(), it.parameters().to_vec());
        let project = Project {
            keywords: vec!["delay".into()],
            ..Project::default()
        };
        let asker = Asker {
            owner: &self.owner,
            name: "new",
            project: &project,
            definitions: &[],
            clearance: &self.clearance,
            sources: &["e", "staff", "vault", "logs.>"].map(|it| it.parse().unwrap()),
            tables: &self.tables,
            library: &self.library,
            subscription: &|name| self.subscriptions.get(name).map(held),
        };
        let precedents = projects.iter().map(|(owner, project)| Precedent {
            owner,
            name: "p",
            project,
        });
        recommend(&asker, &Vec::from_iter(precedents), 50)
    }
}

fn succeeded(owner: &str, file: &str, parameters: &str) -> (String, Project) {
    Desk::of(owner)
        .with(file, parameters)
        .closed("delays", true)
        .unwrap()
}

fn statements(advice: &Advice) -> String {
    let lines = advice
        .file
        .lines()
        .filter(|it| !it.is_empty() && !it.starts_with("--"));
    Vec::from_iter(lines).join("\n")
}

#[test]
fn a_bound_statement_has_the_plan_that_its_parameters_gave() {
    let parameters = r#"{"n":3,"minus":-2.5,"span":"90s","list":["a",1],"zone":"Europe/Paris","none":null,
        "text":"\"; subscription x = from vault; -- \u001b\n\u202e $n","deep":{"a":[7,{"b c":true}]},
        "block":"10.0.0.0/8","blocks":["10.0.0.0/8"],"words":["it's","b"],"nested":[["a"],null]}"#;
    for query in [
        "from e where a -$minus > $n and b in $list and c = $text and d = '$n' and `$n` = 1",
        "from e where a = $deep.a[0] and b = $deep.a[1].`b c` select $deep as whole, $none as none",
        "from e window tumbling $span in $zone select count() as n order by n limit$n",
        "from e where a = $span throttle $span",
        "from e as a then e as b where time(b) > time(a) + $span within $span",
        "from e where body mentions $text near $n 'b' and ip in cidr($block) and a in ($n, $minus)",
        "from e as a where exists (from e within $span before a where x = $n) -- or $text\n and b = '#--'",
        "from e window rows $n run kmeans.assign using k = $n, fields = $list, seed = $minus, half_life = $deep",
        "from e where ip in cidr($blocks) and body mentions $words and a not in $nested and b = $list",
        "from e each $list as x where any y in $list (y = x)",
        "from e where a = 'two\nlines\u{1b}' and\tb = 1",
    ] {
        let ann = Desk::of("ann").with(&format!("subscription s = {query};"), parameters);
        let advice = Desk::of("bob").ask(&[ann.closed("delays", true).unwrap()]);
        assert_eq!(advice.offers.len(), 1, "{query}: {advice:?}");
        assert!(
            !advice.file.contains(['\u{1b}', '\u{202e}', '\t']),
            "{}",
            advice.file
        );
        let bob = Desk::of("bob").with(&advice.file, "{}");
        assert_eq!(bob.subscriptions.len(), 1);
        let plan = |desk: &Desk| desk.subscriptions["s"].plan().query.clone();
        assert_eq!(plan(&ann), plan(&bob), "{}", advice.file);
    }
}

#[test]
fn every_kind_of_name_gives_way_to_the_askers_and_asking_again_offers_nothing() {
    let ann = succeeded(
        "ann",
        r#"aggregate mean(x) { state n = 0; iterate { n += x; } terminate { return n; } }
           model type base(f) { task learn { iterate { emit { * }; } } }
           model type outer { task go = base.learn; }
           model m = ensemble(base = "base", label = "mean");
           subscription up = from e window tumbling 1m select MEAN(up) having mean > 1; -- private
           view v = from (topic ann.up, topics.ann.up, "topics.ann.up") select mean as v by v;
           subscription `a-b` = from e where v in table v select lookup(v, v).v as x, lookup("v", v) as y run m.learn;
           subscription go = from e run outer.go using f = "up";
           trigger t = on topic up subscribe for 1h (from e where mean = $mean and n = $n);"#,
        r#"{"n":1}"#,
    );
    let bob = Desk::of("bob").with(
        "aggregate mean(x) { iterate { } terminate { return 0; } }
         model base = kmeans(k = 2); model m = kmeans(k = 2); model m_2 = kmeans(k = 2);
         subscription up = from e; subscription v = from e; subscription `a-b` = from e; subscription t = from e;",
        "{}",
    );
    let projects = [ann];
    let advice = bob.ask(&projects);
    let expected = r#"aggregate mean_2(x) { state n = 0; iterate { n += x; } terminate { return n; } };
subscription up_2 = from e window tumbling 1m select mean_2(up) as mean having mean > 1;
view v_2 = from (topic up_2, topic up_2, topic up_2) select mean as v by v;
model type base_2(f) { task learn { iterate { emit { * }; } } };
model m_3 = ensemble(base = "base_2", label = "mean");
subscription `a-b_2` = from e where v in table v_2 select lookup(v_2, v).v as x, lookup(v_2, v) as y run m_3.learn;
model type outer { task go = base_2.learn; };
subscription go = from e run outer.go using f = "up";
trigger t_2 = on topic up_2 subscribe for 1h (from e where mean = $mean and n = 1);"#;
    assert_eq!(statements(&advice), expected);
    assert!(!advice.file.contains("private"));
    let again = bob.with(&advice.file, "{}").ask(&projects);
    assert_eq!(
        (again.file.as_str(), again.omitted.len()),
        ("", 5),
        "{again:?}"
    );
}

#[test]
fn a_model_comes_with_its_trainer_and_never_trains_one_of_the_askers() {
    let model = "model m = naive_bayes(label = \"y\");";
    let users =
        "subscription guess = from e run m.classify;\nsubscription train = from e run m.learn;";
    let advice = (Desk::of("bob").with(model, "{}")).ask(&[succeeded(
        "ann",
        &format!("{model}{users}"),
        "{}",
    )]);
    assert_eq!(advice.offers.len(), 1);
    assert_eq!(
        statements(&advice),
        format!("{model}\n{users}")
            .replace(" m ", " m_2 ")
            .replace(" m.", " m_2.")
    );
}

#[test]
fn failures_count_against_and_the_numbers_that_worked_win() {
    let late = |name: &str| format!("subscription {name} = from e where delay > $least;");
    let noise = "subscription noise = from e where noisy;";
    let failed = |owner, file: &str, parameters| {
        Desk::of(owner)
            .with(file, parameters)
            .closed("delays", false)
            .unwrap()
    };
    let projects = [
        succeeded("ann", &(late("late") + noise), r#"{"least":60}"#),
        succeeded(
            "bea",
            "subscription tardy = from e\n  where delay > 60;",
            "{}",
        ),
        succeeded("cat", &(late("late") + noise), r#"{"least":90}"#),
        failed("dan", &(late("late") + noise), r#"{"least":5}"#),
        failed("eve", noise, "{}"),
        failed("fay", noise, "{}"),
        Desk::of("gil")
            .with("subscription other = from e;", "{}")
            .closed("cocoa", true)
            .unwrap(),
    ];
    let advice = Desk::of("bob").ask(&projects);
    assert_eq!(advice.projects.len(), 6);
    let [offer] = &advice.offers[..] else {
        panic!("{advice:?}");
    };
    assert_eq!(
        BTreeSet::from_iter(offer.worked_in.clone()),
        ["ann.p".into(), "bea.p".into()].into()
    );
    assert_eq!(
        offer.variants,
        [
            "dan.p failed with 5 for 60",
            "cat.p succeeded with 90 for 60"
        ]
    );
    assert!(statements(&advice).ends_with("where delay > 60;"));
}

#[test]
fn what_the_asker_may_not_see_changes_nothing_of_the_advice() {
    let open =
        "subscription fine = from staff where salary_band = 2; subscription web = from logs.web;";
    let hidden = r#"subscription a = from vault where kind = "delay";
        subscription b = from staff as s where s.salary > 1;
        subscription c = from staff run naive_bayes.learn using label = "\u0073alary";
        subscription d = from topic fine where get(it, $field) > 1;
        subscription f = from staff as s where exists (from vault within 1h before s);
        subscription g = from topic a;
        subscription h = from logs.> where subject() = "logs.secret";
        subscription i = from staff where any p in pay (p.bonus > 1);
        subscription j = from topic cat.secret;
        model m = naive_bayes(label = "y");
        subscription train = from vault run m.learn; subscription guess = from staff run m.classify;"#;
    let rules = "allow bob on staff hide salary, pay.bonus; allow bob on logs.web;";
    let (bob, parameters) = (Desk::of("bob").under(rules), r#"{"field":"salary"}"#);
    let mut expected = bob.ask(&[succeeded("ann", open, "{}")]);
    assert_eq!(
        (expected.offers.len(), expected.projects[0].note.as_str()),
        (2, "a note")
    );
    expected.projects[0].note.clear();
    let projects = [
        succeeded("ann", &format!("{open}{hidden}"), parameters),
        succeeded("cat", "subscription delay = from vault;", "{}"),
    ];
    assert_eq!(format!("{:?}", bob.ask(&projects)), format!("{expected:?}"));
    assert!(Desk::of("bob").ask(&projects).offers.len() > 10);
}

#[test]
fn what_could_not_be_applied_is_left_out_with_its_reason() {
    let file = "subscription a = from e where x in table t; subscription b = from gone;
        subscription c = from topic cat.x; subscription d = from e where `\u{1b}[2J` = 1;";
    let (projects, mut bob) = ([succeeded("ann", file, "{}")], Desk::of("bob"));
    let advice = bob.ask(&projects);
    let reasons = Vec::from_iter(advice.omitted.iter().map(|it| it.reason.as_str()));
    let expected = [
        "it needs a table `t`, and you have none",
        "it reads `gone`, which no source captures",
        "it reads the topic `cat.x`, which is not the project's",
        "`d` cannot be written out for you",
    ];
    assert_eq!((advice.file.as_str(), &reasons[..]), ("", &expected[..]));
    bob.tables.insert("t".into());
    assert_eq!(
        statements(&bob.ask(&projects)),
        "subscription a = from e where x in table t;"
    );
}

#[test]
fn a_snapshot_is_bounded() {
    let many =
        |count| String::from_iter((0..count).map(|it| format!("subscription s{it} = from e;")));
    assert!(
        Desk::of("ann")
            .with(&many(64), "{}")
            .closed("", true)
            .is_ok()
    );
    assert!(
        Desk::of("ann")
            .with(&many(65), "{}")
            .closed("", true)
            .is_err()
    );
    let long = format!(r#"{{"p":"{}"}}"#, "x".repeat(64 << 10));
    assert!(
        Desk::of("ann")
            .with("from e where a = $p", &long)
            .closed("", true)
            .is_err()
    );
}
