//! Who may call which verb.

use std::collections::BTreeSet;

use harken_sdk::{AuditKind, Refusal};
use serde_json::json;

use super::{Office, forbidden, owner, refusal};
use crate::live::{Plain, body, caught_up, header};
use crate::shell::repository;

const FOR_ADMINS: &str = "add_source remove_source list_all top_all quotas set_quota remove_quota \
    search_all graph_all rejects \
    import retain flush archive apply_policy remove_policy policy explain_policy \
    add_user remove_user users audit_log";

/// The first column of each table of verbs in `docs/protocol.md`.
fn documented_verbs() -> BTreeSet<String> {
    let page = std::fs::read_to_string(repository().join("docs/protocol.md")).unwrap();
    let tables = page.split("\n\n").filter(|it| it.starts_with("| verb |"));
    let cells = tables.flat_map(|it| it.lines().filter_map(|row| row.split('|').nth(1)));
    let verbs = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    verbs.map(str::to_owned).collect()
}

#[tokio::test]
async fn each_verb_is_for_owners_or_admins_and_any_other_is_denied() {
    let office = Office::open().await;
    let plain = Plain::connect(office.broker.url()).await;
    let is_denied = async |owner: &str, verb: &str| {
        let reply = plain
            .0
            .request(format!("harken.api.{owner}.{verb}"), "{}".into());
        let reply = reply.await.unwrap();
        let is_denied = body(&reply)["error"]["code"] == Refusal::FORBIDDEN;
        assert!(!is_denied || header(&reply, "Nats-Service-Error-Code") == "403");
        is_denied
    };
    let for_admins = BTreeSet::from_iter(FOR_ADMINS.split_whitespace().map(str::to_owned));
    let verbs = documented_verbs();
    assert!(verbs.is_superset(&for_admins) && verbs.contains("subscribe"));
    for verb in &verbs {
        for owner in ["fraud_desk", "stranger"] {
            assert_eq!(
                is_denied(owner, verb).await,
                for_admins.contains(verb),
                "{owner} {verb}"
            );
        }
    }
    for verb in verbs.iter().filter(|it| *it != "remove_policy") {
        assert!(!is_denied("root", verb).await, "{verb}");
    }
    assert!(is_denied("root", "unheard_of").await);
    assert!(!is_denied("root", "remove_policy").await);
    assert!(!is_denied("stranger", "top_all").await);
}

#[tokio::test]
async fn of_a_denied_change_only_an_audit_entry_reaches_the_log() {
    let office = Office::open().await;
    let before = caught_up(&office.root).await.position;
    let fraud = &office.fraud;
    forbidden(fraud.apply_policy("mine", "admin fraud_desk;").await);
    forbidden(fraud.add_source("new").send().await);
    forbidden(fraud.remove_source("staff").await);
    forbidden(fraud.set_quota("audit_desk").work(1).send().await);
    forbidden(fraud.declare("new").await);
    assert_eq!(caught_up(&office.root).await.position, before + 5);
    let mut denied = office.root.audit_entries().kind(AuditKind::Denied);
    let denied = denied.next_page().await.unwrap().unwrap();
    let verbs = [
        "apply_policy",
        "add_source",
        "remove_source",
        "set_quota",
        "declare",
    ];
    assert_eq!(Vec::from_iter(denied.iter().map(|it| &it.verb)), verbs);
    assert!(denied.iter().all(|it| it.detail.is_null()));
}

/// As when an admin's request passes the API's check while her removal waits in the log.
#[tokio::test]
async fn a_change_in_the_log_is_judged_by_the_policy_before_it() {
    let mut office = Office::open().await;
    let plain = Plain::connect(office.broker.url()).await;
    let leader = plain.call("harken.api.root.ping", "").await["instance"].take();
    let headers = [
        ("Harken-Format", "1"),
        ("Harken-Author", leader.as_str().unwrap()),
    ];
    for (owner, subject) in [("fraud_desk", "staff"), ("root", "vault")] {
        let change = json!({"remove_source": {"subject": subject}});
        let record = json!({"change": {"owner": owner, "declare": true, "change": change}});
        plain
            .send("harken.log", format!("{record}\n"), &headers)
            .await;
    }
    for _ in ["live", "replayed"] {
        let sources = caught_up(&office.root).await.sources;
        assert!(
            sources
                .iter()
                .map(|it| &it.subject)
                .eq(["reports", "staff"])
        );
        office.broker.restart();
    }
}

#[tokio::test]
async fn only_an_admin_declares_a_source_and_a_publisher_needs_a_rule() {
    let office = Office::open().await;
    let rules = "allow door to publish on vault; allow door to publish on gate; role";
    office.change_policy("role", rules).await;
    office.publish("vault", &[json!({})]).await;
    let door = owner(&office.broker, "door").await;
    let vault = door.declare("vault").await.unwrap();
    assert!(vault.withheld && vault.events == 0 && vault.clock.is_none());
    assert!(refusal(door.declare("gate").await, Refusal::NO_SOURCE).contains("admin"));
    let denial = async |subject| forbidden(door.declare(subject).await).replace(subject, "X");
    assert_eq!(denial("staff").await, denial("nowhere").await);

    forbidden(door.publisher().publish("staff", &json!({})).await);
    for (client, subject) in [(&door, "vault"), (&office.root, "gate"), (&door, "gate")] {
        let mut publisher = client.publisher();
        publisher.publish(subject, &json!({})).await.unwrap();
        assert_eq!(publisher.flush().await.unwrap(), 1);
    }
}

#[tokio::test]
async fn an_upload_and_a_job_are_their_owners() {
    let office = Office::open().await;
    let plain = Plain::connect(office.broker.url()).await;
    let call = async |owner: &str, verb: &str, request: &dyn std::fmt::Display| {
        plain
            .call(&format!("harken.api.{owner}.{verb}"), request)
            .await
    };
    let part = call("fraud_desk", "upload", &"subscription s = from staff;").await["part"].take();
    let parts = json!({"parts": [part]});
    let table = json!({"name": "t", "key": "id", "parts": [part]});
    for (verb, request) in [("apply", &parts), ("query", &parts), ("put_table", &table)] {
        let message = call("audit_desk", verb, request).await["error"]["message"].take();
        assert!(
            message.as_str().unwrap().contains("has not been uploaded"),
            "{message}"
        );
    }
    assert_eq!(call("fraud_desk", "apply", &parts).await["added"], 1);

    let job = json!({"job": call("fraud_desk", "query", &parts).await["job"]});
    for verb in ["fetch", "keep", "cancel"] {
        assert_eq!(
            call("audit_desk", verb, &job).await["error"]["code"],
            "not_found"
        );
    }
    assert_eq!(call("fraud_desk", "keep", &job).await, json!({}));
}
