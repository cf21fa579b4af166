//! Costs and quotas, as an operator sees them.

use harken_sdk::{Holder, Refusal};
use harken_tests::until;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::live::{Plain, broker, connect};
use crate::shell::Shell;

/// `dear` never matches, and `twin` is the same of another owner.
const SUBSCRIBE: &str = r#"set -e
    regex='from e where text matches "[0-9]{3}[A-Z]{5}[0-9]"'
    harken sub add dear "$regex" --owner ann
    harken sub add twin "$regex" --owner bob
    harken sub add tens 'from e where n % 10 = 0' --owner ann
    harken sub add keys 'from e window tumbling 3650d by n select count()' --owner ann
    harken sub add idle 'from other' --owner ann"#;

/// Publishes 200 events, and waits until the engine has had them.
fn publish(shell: &Shell, times_so_far: u64) {
    let text = "lorem ipsum ".repeat(200);
    let events = (1..=200).map(|n| format!("{}\n", json!({ "n": n, "text": text })));
    let count = 20 * (times_so_far + 1);
    let line =
        format!("harken pub e=e.json && harken tail tens --owner ann --from-start --count {count}");
    shell
        .write("e.json", String::from_iter(events))
        .bash(&line)
        .ok();
}

fn show(shell: &Shell, owner: &str, name: &str) -> Value {
    shell
        .harken(&["sub", "show", name, "--owner", owner, "--json"])
        .ok()
        .json()
        .remove(0)
}

#[test]
fn the_expensive_subscription_is_on_top_though_it_never_matches() {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    shell.bash(SUBSCRIBE).ok();
    publish(&shell, 0);

    let hers = shell.bash("harken sub top --owner ann --json").ok();
    assert_eq!(hers.each("/name"), json!(["dear", "keys", "tens"]));
    let lines = hers.json();
    assert!(
        lines[0]["results"] == 0 && lines[1]["state"].as_u64() >= Some(200),
        "{lines:?}"
    );
    let shares: f64 = lines.iter().map(|it| it["share"].as_f64().unwrap()).sum();
    assert!((shares - 1.0).abs() < 1e-9);

    let all = shell.bash("harken sub top --all --limit 2 --json").ok();
    assert_eq!(all.each("/owner"), json!(["ann", "bob"]));
    assert!(all.json()[0]["share"].as_f64() < Some(0.5));
    assert!(show(&shell, "bob", "twin")["cost"]["work"].as_u64() > Some(20_000));
    let (costliest, work) = (
        broker.metric("harken_costliest_work"),
        broker.metric("harken_recent_work"),
    );
    assert!(
        costliest > 20_000.0 && work > 2.0 * costliest,
        "{costliest} {work}"
    );
}

#[test]
fn past_her_work_or_state_an_owner_has_her_costliest_paused_also_after_restarts() {
    let mut broker = broker();
    let shell = Shell::connected(broker.url());
    shell.bash(SUBSCRIBE).ok();
    shell.bash("harken quota set ann --work 30000").ok();
    publish(&shell, 0);
    until("it is paused", || {
        show(&shell, "ann", "dear")["paused"].is_string()
    });
    let reason = show(&shell, "ann", "dear")["paused"].take();
    assert!(
        reason
            .as_str()
            .unwrap()
            .contains("a quota of 30000 units of work"),
        "{reason}"
    );
    assert_eq!(broker.metric("harken_over_quota_subscriptions"), 1.0);

    // First by replay, and then from the checkpoint that a clean stop writes.
    for signal in [Signal::KILL, Signal::TERM] {
        broker.end(signal);
        broker.restart();
        assert_eq!(show(&shell, "ann", "dear")["paused"], reason);
        let top = shell.bash("harken sub top --all --json").ok();
        let lines = top.json();
        let is_right = |it: &Value| it["paused"] == (it["name"] == "dear") && it["work"] != 0;
        assert!(lines.len() == 4 && lines.iter().all(is_right), "{lines:?}");
    }

    shell.bash("harken quota set --default --state 100").ok();
    let reason = show(&shell, "ann", "keys")["paused"].take();
    assert!(
        reason
            .as_str()
            .unwrap()
            .contains("a quota of 100 entries of state"),
        "{reason}"
    );
    let listed = shell.bash("harken quota ls --json").ok();
    assert_eq!(listed.each("/owner"), json!([null, "ann", "bob"]));
    assert_eq!(listed.each("/limits/work"), json!([null, 30000, null]));
    assert_eq!(listed.each("/limits/state"), json!([100, 100, 100]));

    shell
        .bash("harken quota rm ann && harken sub resume dear --owner ann")
        .ok();
    publish(&shell, 1);
    let dear = show(&shell, "ann", "dear");
    assert!(
        dear["paused"].is_null() && dear["cost"]["work"].as_u64() > Some(20_000),
        "{dear}"
    );
}

#[test]
fn a_change_past_a_count_is_refused_whole_also_after_a_restart() {
    let mut broker = broker();
    let shell = Shell::connected(broker.url());
    let three = "subscription a = from e;\nsubscription b = from e;\nsubscription c = from e;";
    shell.write("three.hk", three);
    shell
        .bash("harken quota set default --subscriptions 2 && harken quota set default --fresh 1")
        .ok();
    shell
        .bash("harken sub apply three.hk")
        .fails(2, "three.hk:3:14")
        .fails(2, "quota of 2 subscriptions");
    assert_eq!(shell.bash("harken sub ls --json").ok().stdout, "");
    shell
        .bash("harken sub apply three.hk --owner bob --fresh 1s")
        .ok();

    shell
        .bash("harken sub add a 'from e' --fresh 1s && harken sub add b 'from e'")
        .ok();
    broker.end(Signal::TERM);
    broker.restart();
    shell.bash("harken sub add c 'from e'").fails(2, "H0308");
    shell
        .bash("harken sub edit b 'from e' --fresh 1s")
        .fails(2, "quota of 1 fresh subscription");
    let listed = shell.bash("harken quota ls --json").ok();
    assert_eq!(listed.each("/used/subscriptions"), json!([3, 2]));
    assert_eq!(listed.each("/used/fresh"), json!([3, 1]));
    shell
        .bash("harken sub rm a && harken sub add c 'from e' --fresh 1s")
        .ok();
}

#[tokio::test]
async fn bad_calls_are_refused_with_their_cause() {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    for (call, status, cause) in [
        ("quota set ann", 2, "--subscriptions"),
        ("quota set --work 1", 2, "OWNER"),
        ("quota set ann --default --work 1", 2, "cannot be used with"),
        ("quota set ann --work=-1", 2, "--work"),
        ("quota set a.b --work 1", 2, "a.b"),
        ("quota rm ann", 1, "there is no quota of `ann`"),
        ("quota rm --default", 1, "there is no default quota"),
        ("sub top --limit 0", 2, "--limit"),
    ] {
        shell.bash(&format!("harken {call}")).fails(status, cause);
    }
    let plain = Plain::connect(broker.url()).await;
    for (verb, request, cause) in [
        ("set_quota", json!({"work": 1}), "missing field `of`"),
        ("set_quota", json!({"of": "default"}), "needs a limit"),
        ("set_quota", json!({"of": "default", "cpu": 1}), "cpu"),
        (
            "set_quota",
            json!({"of": {"owner": "a b"}, "work": 1}),
            "a b",
        ),
        ("top", json!({"limit": 1001}), "from 1 to 1000"),
        ("quotas", json!({"from": "*"}), "*"),
    ] {
        let error = plain.call(&format!("harken.api.ann.{verb}"), request).await["error"].take();
        assert_eq!(error["code"], Refusal::BAD_REQUEST);
        assert!(
            error["message"].as_str().unwrap().contains(cause),
            "{error}"
        );
    }
    assert_eq!(connect(&broker).await.quotas().await.unwrap(), []);
}

#[tokio::test]
async fn the_sdk_lists_more_quotas_than_one_reply_holds() {
    let broker = broker();
    let client = connect(&broker).await;
    let owners: Vec<_> = (0..1005).map(|at| format!("o{at:04}")).collect();
    let changes = owners
        .iter()
        .map(|it| client.set_quota(it.as_str()).fresh(1).send());
    futures_util::future::try_join_all(changes).await.unwrap();
    client
        .set_quota(Holder::Default)
        .work(u64::MAX)
        .send()
        .await
        .unwrap();

    let listed = client.quotas().await.unwrap();
    assert!(listed.iter().filter_map(|it| it.owner.as_ref()).eq(&owners));
    assert!(listed.len() == 1006 && listed.iter().all(|it| it.limits.work == Some(u64::MAX)));
}
