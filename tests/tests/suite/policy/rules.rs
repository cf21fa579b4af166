//! What rules let through, as they change, run out and outlast a broker.

use harken_sdk::Client;
use harken_tests::{Broker, NatsServer};
use rustix::process::Signal;
use serde_json::json;

use super::{Office, POLICY, forbidden, masked, staff, subscribe, take};
use crate::live::{HARKEN, broker, stored};
use crate::shell::Shell;

#[tokio::test]
async fn each_owner_sees_what_her_rules_allow_and_no_condition_finds_the_rest() {
    let office = Office::open().await;
    let Office {
        fraud, audit, root, ..
    } = &office;
    let mut whole = subscribe(root, "all", "from staff").await;
    let mut late = subscribe(fraud, "late", "from staff").await;
    let mut audited = subscribe(audit, "all", "from staff").await;
    let mut second_hand = subscribe(audit, "second", "from topic fraud_desk.late").await;
    let mut probe = subscribe(fraud, "probe", "from staff where salary > 0 or id = 4").await;
    let last = json!({"id": 4, "region": "EU"});
    office.publish("staff", &staff()).await;
    office.publish("staff", std::slice::from_ref(&last)).await;

    assert_eq!(take(&mut whole, 3).await, staff());
    assert_eq!(take(&mut late, 1).await, [masked()]);
    assert_eq!(take(&mut audited, 2).await, [staff()[0].clone(), masked()]);
    assert_eq!(take(&mut second_hand, 1).await, [masked()]);
    assert_eq!(take(&mut probe, 1).await, [last]);

    let past = fraud
        .subscribe("past", "from staff")
        .since("2000-01-01T00:00:00Z");
    past.send().await.unwrap();
    assert_eq!(take(&mut stored(fraud, "past").await, 1).await, [masked()]);
}

#[tokio::test]
async fn a_subscription_without_a_rule_is_warned_and_gets_events_once_there_is_one() {
    let office = Office::open().await;
    let warning = async |subject: &str| {
        let made = office.fraud.subscribe(subject, format!("from {subject}"));
        let warnings = made.send().await.unwrap().warnings;
        warnings[0].message.replace(subject, "X")
    };
    assert!(warning("vault").await.contains("no rule"));
    assert_eq!(warning("vault").await, warning("nowhere").await);
    assert_eq!(office.root.sources().await.unwrap().len(), 3);

    office.publish("vault", &[json!({"n": 1})]).await;
    let wider = "allow fraud_desk on vault; allow fraud_desk on nowhere; role";
    office.change_policy("role", wider).await;
    for subject in ["vault", "nowhere"] {
        office.publish(subject, &[json!({"n": 2})]).await;
        let mut results = stored(&office.fraud, subject).await;
        assert_eq!(take(&mut results, 1).await, [json!({"n": 2})]);
    }
}

#[tokio::test]
async fn a_grant_runs_out_with_no_event_to_move_the_clock() {
    let office = Office::open().await;
    let mut results = subscribe(&office.audit, "all", "from staff").await;
    office.publish("staff", &staff()[..1]).await;
    assert_eq!(take(&mut results, 1).await, staff()[..1]);

    office.change_policy("for 2d", "for 200ms").await;
    let expiry = async {
        while !office.root.policy().await.unwrap().unwrap().grants[0].expired {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(harken_tests::PATIENCE, expiry)
        .await
        .unwrap();
    let mut export = office.audit.export().start().await.unwrap();
    assert!(export.collect().await.unwrap().is_empty());
    office.publish("staff", &staff()).await;
    assert_eq!(take(&mut results, 1).await, [masked()]);
}

#[tokio::test]
async fn state_from_what_is_now_forbidden_gives_no_result() {
    let mut office = Office::open().await;
    let pairs = "from staff as a then staff as b within 1h select a.id as a, b.id as b";
    let mut results = subscribe(&office.audit, "pairs", pairs).await;
    office.publish("staff", &staff()[..1]).await;
    let holding = async || {
        let info = office.audit.subscription("pairs").await.unwrap();
        info.holding.unwrap().detail.unwrap().to_string()
    };
    let before = holding().await;
    let reset_at = async || office.audit.subscription("pairs").await.unwrap().reset_at;
    assert_eq!(reset_at().await, None);
    office.change_policy("id = 17", "id = 18").await;
    assert_ne!(holding().await, before);
    let european = |id: u64| json!({"id": id, "region": "EU"});
    office.publish("staff", &[european(5)]).await;
    office.publish("staff", &[european(6)]).await;
    assert_eq!(take(&mut results, 1).await, [json!({"a": 5, "b": 6})]);

    let when = reset_at().await.unwrap();
    office.broker.end(Signal::TERM);
    office.broker.restart();
    let shown =
        Shell::connected(office.broker.url()).bash("harken sub show pairs --owner audit_desk");
    assert!(shown.ok().stdout.contains(&format!("reset     at {when}")));
    let audit = super::owner(&office.broker, "audit_desk").await;
    audit.unsubscribe("pairs").await.unwrap();
    audit.subscribe("pairs", pairs).send().await.unwrap();
    let info = audit.subscription("pairs").await.unwrap();
    assert_eq!(info.reset_at, None);
}

#[tokio::test]
async fn rights_follow_a_table() {
    let office = Office::open().await;
    let mut results = subscribe(&office.fraud, "reports", "from reports").await;
    let reports = |round: u64| [1, 2].map(|id| json!({"id": id, "round": round}));
    // A table of her own by that name is not the rule's.
    let own = [json!({"id": 2})];
    office.fraud.put_table("cleared", "id", own).await.unwrap();
    office.publish("reports", &reports(1)).await;
    office
        .root
        .set_row("cleared", &json!({"id": 2}))
        .await
        .unwrap();
    office.root.remove_row("cleared", &1).await.unwrap();
    office.publish("reports", &reports(2)).await;
    let expected = [json!({"id": 1, "round": 1}), json!({"id": 2, "round": 2})];
    assert_eq!(take(&mut results, 2).await, expected);
}

#[tokio::test]
async fn rights_follow_a_table_that_a_query_keeps() {
    let office = Office::open().await;
    let view = "view public = from vault where class = 'public' select id by id;";
    office
        .root
        .apply("view", view.as_bytes())
        .send()
        .await
        .unwrap();
    office.change_policy("table cleared", "table public").await;
    let mut results = subscribe(&office.fraud, "reports", "from reports").await;
    office
        .publish("reports", &[json!({"id": 7, "round": 1})])
        .await;
    let classes = [
        json!({"id": 7, "class": "public"}),
        json!({"id": 8, "class": "secret"}),
    ];
    office.publish("vault", &classes).await;
    let reports = [8, 7].map(|id| json!({"id": id, "round": 2}));
    office.publish("reports", &reports).await;
    assert_eq!(take(&mut results, 1).await, reports[1..]);
}

#[tokio::test]
async fn the_policy_and_shares_outlast_a_replay_and_a_checkpoint() {
    let mut office = Office::open().await;
    let mut results = subscribe(&office.fraud, "late", "from staff").await;
    office.fraud.share("late", "audit_desk").await.unwrap();
    let until = async |root: &Client| root.policy().await.unwrap().unwrap().grants.remove(0).until;
    let before = until(&office.root).await;
    // A clean stop writes a checkpoint.
    for signal in [Signal::KILL, Signal::TERM] {
        office.broker.end(signal);
        office.broker.restart();
        office.publish("staff", &staff()).await;
        assert_eq!(take(&mut results, 1).await, [masked()]);
        assert_eq!(until(&office.root).await, before);
        forbidden(office.fraud.remove_policy().await);
        office.audit.subscription("fraud_desk.late").await.unwrap();
    }
}

#[tokio::test]
async fn every_shard_masks_and_heeds_a_change() {
    let nats = NatsServer::start();
    let broker = Broker::start_with(HARKEN, &nats.url(), &["--shards=2"]);
    let office = Office::open_on(broker).await;
    // A rule on a table would keep her on the first shard.
    let govern = async |hidden| {
        let policy =
            format!("admin root; allow fraud_desk on staff where region = 'EU' hide {hidden};");
        office.root.apply_policy("plain", policy).await.unwrap();
    };
    govern("salary, notes").await;
    let mut on_shards = std::collections::BTreeMap::new();
    for name in (0..64).map(|number| format!("s{number}")) {
        let results = subscribe(&office.fraud, &name, "from staff").await;
        let info = office.fraud.subscription(&name).await.unwrap();
        on_shards.insert(info.shard, (name, results));
        if on_shards.len() == 2 {
            break;
        }
    }
    assert_eq!(on_shards.len(), 2);
    office.publish("staff", &staff()).await;
    govern("salary, notes, region").await;
    office.publish("staff", &staff()).await;
    for (name, results) in on_shards.values_mut() {
        assert_eq!(take(results, 2).await, [masked(), json!({"id": 3})]);
        let full_name = format!("fraud_desk.{name}");
        forbidden(office.audit.subscription(&full_name).await);
        office.fraud.share(&*name, "audit_desk").await.unwrap();
        assert!(
            office
                .audit
                .subscription(&full_name)
                .await
                .unwrap()
                .cost
                .is_none()
        );
        let cost = office.root.subscription(&full_name).await.unwrap().cost;
        assert!(cost.unwrap().work > 0);
    }
}

#[test]
fn the_command_line_applies_shows_explains_and_removes() {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    let root = |line: &str| shell.bash(&format!("harken {line} --owner root"));
    assert!(root("policy show").ok().stderr.contains("no policy"));
    root("policy rm").fails(1, "no policy");
    shell.write("cleared.csv", "id\n1\n");
    root("table put cleared cleared.csv").ok();

    shell.write("bad.policy", "admin root;\nallow ann staff;\n");
    root("policy apply bad.policy").fails(2, "bad.policy:2:11");
    root("policy apply missing.policy").fails(2, "missing.policy");
    shell.write("huge.policy", "-- filler\n".repeat(420_000));
    root("policy apply huge.policy").fails(2, "4 MiB");

    shell.write("p", format!("\u{feff}{}", POLICY.replace('\n', "\r\n\t")));
    assert!(
        root("policy apply p")
            .ok()
            .stderr
            .contains("in force, with 4 rules")
    );
    let shown = root("policy show --json").ok().json();
    assert!(root("policy apply p").ok().stderr.contains("unchanged"));
    assert_eq!(root("policy show --json").ok().json(), shown);
    assert_eq!(
        (&shown[0]["admins"], &shown[0]["grants"][0]["line"]),
        (&json!(["root"]), &json!(4))
    );
    // What `show` prints can be applied again, and renews no grant.
    shell
        .bash("harken policy show --owner root | harken policy apply - --owner root")
        .ok();
    assert_eq!(
        root("policy show --json").ok().json()[0]["grants"],
        shown[0]["grants"]
    );

    let why =
        |event: &serde_json::Value| root(&format!("policy why fraud_desk staff '{event}' --json"));
    assert_eq!(why(&staff()[2]).ok().each("/event"), json!([masked()]));
    assert_eq!(why(&staff()[0]).ok().each("/allowed"), json!([false]));
    root("policy why ann staff '{\"a\":'").fails(2, "not one JSON object");
    root("policy why ann 'staff.*' '{}'").fails(2, "wildcard");
    shell
        .bash("harken policy why fraud_desk staff '{}' --owner fraud_desk")
        .fails(1, "for admins");

    shell.write(
        "longest",
        format!("admin heir;\n{}", "-- filler\n".repeat(419_000)),
    );
    let handed_over = root("policy apply longest").ok().stderr;
    assert!(handed_over.contains("does not make `root` an admin"));
    root("policy rm").fails(1, "for admins");
    let shown = shell.bash("harken policy show --owner heir | cmp - longest");
    shown.ok();
    shell.bash("harken policy rm --owner heir").ok();
    shell.bash("harken quota ls --owner fraud_desk").ok();
}
