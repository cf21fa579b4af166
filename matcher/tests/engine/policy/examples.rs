//! Rights that change: with the policy, with time, and with tables and views.

use harken_lang::Time;
use harken_matcher::{Engine, Input, Notice, Output, Timing};

use super::{apply_as, clear, name, parse};
use crate::drive::seconds;

const COUNT: &str = "subscription count = from a window sliding 1h select count() as n;";

struct Office {
    engine: Engine,
    now: i64,
}

impl Office {
    fn new(rules: &str) -> Office {
        let mut engine = Engine::live();
        for source in ["a", "b"] {
            engine.put_source(source.parse().unwrap(), Timing::arrival(), Time::default());
        }
        let mut office = Office { engine, now: 0 };
        office.govern(rules);
        office
    }

    /// Says how many start afresh.
    fn govern(&mut self, rules: &str) -> usize {
        let policy = parse(&format!("admin root; {rules}"));
        self.engine.apply_policy(policy, seconds(self.now)).reset
    }

    fn subscribe(&mut self, owner: &str, text: &str) {
        apply_as(&mut self.engine, owner, text).unwrap_or_else(|error| panic!("{error}"));
    }

    /// Publishes a second later, and gives the results of all but the admin.
    fn publish(&mut self, subject: &str, json: &str) -> Vec<String> {
        self.now += 1;
        let (input, mut found) = (Input::new(subject, json.as_bytes()), Vec::new());
        let mut sink = |it: Output<'_>| {
            let (topic, data) = (it.topic(), str::from_utf8(it.data()).unwrap());
            if topic.owner != name("root") {
                found.push(format!("{}.{} {data}", topic.owner, topic.name));
            }
        };
        (self
            .engine
            .push(input.arrived(seconds(self.now)), &mut sink))
        .unwrap();
        // Stateful results wait until the clock has passed their instant.
        let after = Time::from_nanos(seconds(self.now).nanos() + 1);
        self.engine.tick(after, &mut sink);
        found
    }

    fn resets(&mut self) -> usize {
        let notices = self.engine.take_notices().into_iter();
        notices
            .filter(|it| matches!(it, Notice::Reset { .. }))
            .count()
    }
}

fn count(n: u32) -> [String; 1] {
    [format!(r#"ann.count {{"n":{n}}}"#)]
}

#[test]
fn state_outlasts_a_policy_that_widens_and_not_one_that_narrows() {
    let mut office = Office::new("allow ann on a where v > 5 hide s, u; allow ann on b;");
    office.subscribe("ann", COUNT);
    assert_eq!(office.publish("a", r#"{"v":9}"#), count(1));
    assert_eq!(office.govern("allow ann on a where v > 2 hide s;"), 0);
    assert_eq!(office.publish("a", r#"{"v":3}"#), count(2));
    assert_eq!(office.govern("allow ann on a where v > 4 hide s;"), 1);
    assert_eq!(office.publish("a", r#"{"v":5}"#), count(1));
    assert!(office.engine.remove_policy());
    assert_eq!(office.publish("a", r#"{"v":0}"#), count(2));
}

#[test]
fn a_grant_runs_out_on_time_although_its_policy_is_applied_again() {
    let grant = "allow ann on a where id = 17 for 3s; allow ann on a where id = 1;";
    let mut office = Office::new(grant);
    office.subscribe("ann", COUNT);
    assert_eq!(office.publish("a", r#"{"id":17}"#), count(1));
    office.govern(&format!("allow bob on b; {grant}"));
    assert_eq!(office.publish("a", r#"{"id":17}"#), count(2));
    assert!(office.engine.next_tick().is_some_and(|it| it <= seconds(3)));
    assert!(office.publish("a", r#"{"id":17}"#).is_empty());
    assert_eq!(office.publish("a", r#"{"id":1}"#), count(1));
}

#[test]
fn a_row_that_goes_costs_state_only_if_it_has_let_an_event_in() {
    let mut office = Office::new("allow ann on a where k in table cleared;");
    office.subscribe("ann", COUNT);
    assert!(office.publish("a", r#"{"k":1}"#).is_empty());
    assert!(clear(&mut office.engine, "1", true) && clear(&mut office.engine, "2", true));
    assert_eq!(office.publish("a", r#"{"k":1}"#), count(1));
    clear(&mut office.engine, "2", false);
    assert_eq!(office.resets(), 0);
    assert_eq!(office.publish("a", r#"{"k":1}"#), count(2));
    clear(&mut office.engine, "1", false);
    assert_eq!(office.resets(), 1);
    clear(&mut office.engine, "1", true);
    assert_eq!(office.publish("a", r#"{"k":1}"#), count(1));
}

#[test]
fn rights_follow_a_view_as_documents_are_classified() {
    let mut office = Office::new("allow ann on a where lookup(classes, id).class = 'public';");
    office.subscribe("root", "view classes = from b by id;");
    office.subscribe("ann", COUNT);
    assert!(office.publish("a", r#"{"id":7}"#).is_empty());
    office.publish("b", r#"{"id":7,"class":"public"}"#);
    assert_eq!(office.publish("a", r#"{"id":7}"#), count(1));
    office.publish("b", r#"{"id":8,"class":"public"}"#);
    office.publish("b", r#"{"id":7,"class":"secret"}"#);
    assert!(office.publish("a", r#"{"id":7}"#).is_empty());
    assert_eq!(office.publish("a", r#"{"id":8}"#), count(1));
}

#[test]
fn anothers_topic_needs_a_rule_and_its_refusal_does_not_tell_whether_it_exists() {
    let mut office = Office::new("allow bob on a;");
    let reader = "subscription copy = from topic bob.late;";
    let refusal = apply_as(&mut office.engine, "ann", reader).unwrap_err();
    office.subscribe("bob", "subscription late = from a select v, s;");
    assert_eq!(apply_as(&mut office.engine, "ann", reader), Err(refusal));

    office.govern("allow bob on a; allow ann on topic bob.late where v > 1 hide s;");
    office.subscribe("ann", reader);
    assert_eq!(office.publish("a", r#"{"v":1,"s":0}"#).len(), 1);
    assert_eq!(
        office.publish("a", r#"{"v":2,"s":0}"#)[1],
        r#"ann.copy {"v":2}"#
    );
    office.govern("allow bob on a;");
    assert_eq!(office.publish("a", r#"{"v":2,"s":0}"#).len(), 1);
}

#[test]
fn a_model_forgets_a_source_that_is_lost_although_its_learner_is_gone() {
    let mut office = Office::new("allow ann on (a, b);");
    let model = "model type tally() {
        state n = 0; task learn { iterate { n += 1; } } task ask { iterate { emit { n: n }; } }
    }
    model seen = tally();
    subscription feed = from b where v = 1;
    subscription learner = from topic feed run seen.learn;
    subscription count = from b run seen.ask;";
    office.subscribe("ann", model);
    office.subscribe("ann", "subscription feed = from a;");
    office.publish("a", "{}");
    let learner = harken_lang::Topic::new(name("ann"), name("learner"));
    office.engine.remove(&learner).unwrap();
    assert_eq!(office.publish("b", "{}"), count(1));
    office.govern("allow ann on b;");
    assert_eq!(office.publish("b", "{}"), count(0));
}

#[test]
fn a_reader_starts_afresh_for_a_source_that_its_topic_read_before_an_edit() {
    let mut office = Office::new("allow ann on (a.x, a.y);");
    let source = "a.*".parse().unwrap();
    office
        .engine
        .put_source(source, Timing::arrival(), Time::default());
    office.subscribe("ann", "subscription feed = from a.x;");
    office.subscribe("ann", &COUNT.replace("from a", "from topic feed"));
    office.publish("a.x", "{}");
    office.subscribe("ann", "subscription feed = from a.y;");
    assert_eq!(office.publish("a.y", "{}")[1..], count(2));
    office.govern("allow ann on a.y;");
    assert_eq!(office.publish("a.y", "{}")[1..], count(1));
}
