//! What an owner learns of others' subscriptions, and from the broker's figures.

use futures_util::TryStreamExt;
use harken_sdk::{Client, Refusal, SubscriptionInfo};
use harken_tests::http_get;
use serde_json::{Value, json};

use super::{Office, forbidden, masked, refusal, staff, take};
use crate::live::{Plain, stored};
use crate::shell::Shell;

async fn listed(client: &Client) -> Vec<SubscriptionInfo> {
    client.subscriptions().try_collect().await.unwrap()
}

#[tokio::test]
async fn a_share_gives_the_definition_and_nothing_else_and_goes_with_its_subscription() {
    let office = Office::open().await;
    let Office {
        fraud, audit, root, ..
    } = &office;
    let query = "from staff window tumbling 3650d by id select id, count()";
    fraud.subscribe("ids", query).send().await.unwrap();
    office.publish("staff", &staff()).await;
    let denial = async |name: &str| {
        forbidden(audit.subscription(format!("fraud_desk.{name}")).await).replace(name, "X")
    };
    assert_eq!(denial("ids").await, denial("none").await);
    assert!(listed(audit).await.is_empty());

    fraud.share("ids", "audit_desk").await.unwrap();
    let shown = audit.subscription("fraud_desk.ids").await.unwrap();
    assert!(shown.query == query && shown.withheld && shown.shared_with.is_empty());
    assert!(shown.holding.is_none() && shown.cost.is_none());
    assert_eq!(json!(listed(audit).await), json!([shown]));
    assert_eq!(shown.name, "fraud_desk.ids");
    assert_eq!(listed(fraud).await[0].shared_with, ["audit_desk"]);
    assert!(
        root.subscription("fraud_desk.ids")
            .await
            .unwrap()
            .holding
            .is_some()
    );

    forbidden(audit.tail("fraud_desk.ids").start::<Value>().await);
    let reader = audit.subscribe("r", "from topic fraud_desk.ids");
    assert!(!reader.send().await.unwrap_err().diagnostics().is_empty());
    for change in [
        audit.pause("fraud_desk.ids").await,
        audit.unsubscribe("fraud_desk.ids").await,
        audit.share("fraud_desk.ids", "stranger").await,
        fraud.share("ids", "fraud_desk").await,
    ] {
        refusal(change, Refusal::BAD_REQUEST);
    }

    fraud.unshare("ids", "audit_desk").await.unwrap();
    refusal(fraud.unshare("ids", "audit_desk").await, Refusal::NOT_FOUND);
    assert!(listed(audit).await.is_empty());
    fraud.share("ids", "audit_desk").await.unwrap();
    fraud.unsubscribe("ids").await.unwrap();
    refusal(fraud.share("ids", "audit_desk").await, Refusal::NOT_FOUND);
    fraud.subscribe("ids", query).send().await.unwrap();
    forbidden(audit.subscription("fraud_desk.ids").await);
}

#[tokio::test]
async fn anothers_topic_is_read_only_while_a_rule_allows_all_of_it() {
    let office = Office::open().await;
    office
        .fraud
        .subscribe("late", "from staff")
        .send()
        .await
        .unwrap();
    let mut results = stored(&office.audit, "fraud_desk.late").await;
    office.publish("staff", &staff()).await;
    assert_eq!(take(&mut results, 1).await, [masked()]);
    let shell = Shell::connected(office.broker.url());
    let tail = |owner: &str| {
        shell.bash(&format!(
            "harken tail fraud_desk.late --from-start --count 1 --owner {owner}"
        ))
    };
    for owner in ["audit_desk", "root", "fraud_desk"] {
        assert_eq!(tail(owner).ok().each("/data"), json!([masked()]));
    }
    tail("stranger").fails(1, "no rule lets `stranger`");

    office
        .change_policy("fraud_desk.late", "fraud_desk.late hide id")
        .await;
    forbidden(crate::live::next(&mut results).await);
    tail("audit_desk").fails(1, "from topic fraud_desk.late");
}

#[tokio::test]
async fn the_command_line_shares_and_lets_an_admin_list_all() {
    let office = Office::open().await;
    let shell = Shell::connected(office.broker.url());
    let run = |line: &str| shell.bash(&format!("harken sub {line}"));
    run("add late 'from staff' --owner fraud_desk").ok();
    run("add own 'from staff' --owner audit_desk").ok();
    run("share late audit_desk --owner fraud_desk").ok();
    let names = |flags: &str| run(&format!("ls --json {flags}")).ok().each("/name");
    assert_eq!(
        names("--owner audit_desk"),
        json!(["fraud_desk.late", "own"])
    );
    assert_eq!(
        names("--all --owner root"),
        json!(["fraud_desk.late", "audit_desk.own"])
    );
    assert!(
        run("show fraud_desk.late --owner audit_desk")
            .ok()
            .stdout
            .contains("from staff")
    );
    run("ls --all --owner audit_desk").fails(1, "for admins");
    run("unshare late audit_desk --owner fraud_desk").ok();
    run("show fraud_desk.late --owner audit_desk").fails(1, "shares no subscription");
}

/// Whatever a reply holds, and may come to hold, only these may follow from what she cannot see.
const POSITIONS: [&str; 8] = [
    "position",
    "lag",
    "checkpoint",
    "cursor",
    "seen",
    "delay_ms",
    "catch_up_ms",
    "unsettled",
];

fn without_positions(mut value: Value) -> Value {
    match &mut value {
        Value::Object(fields) => {
            fields.retain(|name, _| !POSITIONS.contains(&name.as_str()));
            fields
                .values_mut()
                .for_each(|it| *it = without_positions(it.take()));
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|it| *it = without_positions(it.take())),
        _ => {}
    }
    value
}

#[tokio::test]
async fn no_reply_changes_with_hidden_events_or_with_what_others_keep() {
    let office = Office::open().await;
    let Office {
        fraud, audit, root, ..
    } = &office;
    let script = "model paid = naive_bayes(label = 'region');
        subscription learn = from staff run paid.learn;
        subscription ids = from staff where id + 0 > 0 window tumbling 3650d by id select id, max(salary);";
    fraud
        .apply("script", script.as_bytes())
        .send()
        .await
        .unwrap();
    office.publish("staff", &staff()).await;

    let plain = Plain::connect(office.broker.url()).await;
    let replies = async || {
        let mut replies = Vec::new();
        for (verb, request) in [
            ("status", json!({})),
            ("sources", json!({})),
            ("list", json!({})),
            ("tables", json!({})),
            ("models", json!({})),
            ("top", json!({})),
            ("model", json!({"name": "paid"})),
            ("show", json!({"name": "ids"})),
            ("progress", json!({"name": "ids"})),
            ("read", json!({"name": "ids", "from": "start"})),
        ] {
            let reply = plain
                .call(&format!("harken.api.fraud_desk.{verb}"), request)
                .await;
            assert!(reply["error"].is_null(), "{verb}: {reply}");
            replies.push(without_positions(reply));
        }
        json!(replies)
    };
    let before = replies().await;
    for hidden in ["vault", "939393", "SECRET", "US", "cleared", "audit_desk"] {
        assert!(
            !before.to_string().contains(hidden),
            "{hidden} in {before:#}"
        );
    }

    let hers = "from staff window tumbling 3650d by notes select count()";
    audit.subscribe("hers", hers).send().await.unwrap();
    root.subscribe("his", "from staff").send().await.unwrap();
    root.put_table("more", "id", [json!({"id": 1})])
        .await
        .unwrap();
    root.add_source("new").send().await.unwrap();
    office.publish("staff", &staff()[..2]).await;
    office.publish("vault", &staff()).await;
    plain.send("staff", "{\"salary\": torn", &[]).await;
    root.flush_archive().await.unwrap();
    assert_eq!(replies().await, before);
}

#[tokio::test]
async fn no_refusal_tells_what_others_keep() {
    let office = Office::open().await;
    let Office { fraud, audit, .. } = &office;
    fraud.subscribe("late", "from staff").send().await.unwrap();
    let plain = Plain::connect(office.broker.url()).await;
    let query = |text: &str| json!({"name": "mine", "query": text});
    let refusals = async || {
        let mut refusals = Vec::new();
        for (verb, request) in [
            ("subscribe", query("from topic audit_desk.secret")),
            ("subscribe", query("from topic audit_desk.secrt")),
            ("subscribe", query("from topic secrt")),
            ("subscribe", query("from staff where id in table suspects")),
            ("subscribe", query("from staff where id in table suspect")),
            ("subscribe", query("from staff run profile.learn")),
            ("query", json!({"query": "from topic audit_desk.secret"})),
            (
                "query",
                json!({"query": "from staff where id in table suspect"}),
            ),
            ("edit", json!({"name": "secret", "query": "from staff"})),
            ("show", json!({"name": "secret"})),
            ("show", json!({"name": "audit_desk.secret"})),
            (
                "read",
                json!({"name": "audit_desk.secret", "from": "start"}),
            ),
            ("progress", json!({"name": "audit_desk.secret"})),
            ("pause", json!({"name": "secret"})),
            ("resume", json!({"name": "secret"})),
            ("unsubscribe", json!({"name": "secret"})),
            ("share", json!({"name": "secret", "with": "fraud_desk"})),
            ("unshare", json!({"name": "secret", "with": "fraud_desk"})),
            ("model", json!({"name": "profile"})),
            ("remove_model", json!({"name": "profile"})),
            ("set_row", json!({"name": "suspects", "row": {"id": 2}})),
            ("remove_row", json!({"name": "suspects", "key": 1})),
            ("remove_table", json!({"name": "suspects"})),
            ("declare", json!({"subject": "new"})),
        ] {
            let subject = format!("harken.api.fraud_desk.{verb}");
            let error = plain.call(&subject, request).await["error"].take();
            let message = error["message"].as_str().expect(verb);
            assert!(!message.contains("cannot be read"), "{verb}: {message}");
            refusals.push(error);
        }
        refusals
    };
    let before = refusals().await;
    let rows = [json!({"id": 1})];
    audit.put_table("suspects", "id", rows).await.unwrap();
    let script = "model profile = naive_bayes(label = 'region');
        subscription secret = from topic fraud_desk.late;";
    let applying = audit.apply("script", script.as_bytes());
    applying.send().await.unwrap();
    office.root.add_source("new").send().await.unwrap();
    assert_eq!(refusals().await, before);

    let in_use = refusal(fraud.unsubscribe("late").await, Refusal::CONFLICT);
    assert!(
        !in_use.contains("secret") && !in_use.contains("audit_desk"),
        "{in_use}"
    );
}

#[tokio::test]
async fn the_pages_that_ask_for_no_login_name_no_owner_subject_or_value() {
    let office = Office::open().await;
    let made = office.fraud.subscribe("sleuth", "from staff");
    made.send().await.unwrap();
    office.publish("staff", &staff()).await;
    for (path, known) in [("/metrics", "harken_events_total"), ("/healthz", "ready")] {
        let (_, page) = http_get(office.broker.http_port(), path).unwrap();
        assert!(page.contains(known), "{page}");
        for secret in [
            "_desk", "root", "sleuth", "staff", "vault", "cleared", "SECRET",
        ] {
            assert!(!page.contains(secret), "{secret} in {path}");
        }
    }
}
