//! The audit stream.

use harken_sdk::{AuditKind, Client, Refusal};
use serde_json::{Value, json};

use crate::live::broker;
use crate::shell::Shell;

#[tokio::test]
async fn a_client_adds_entries_of_bounded_size_under_its_own_name() {
    let mut broker = broker();
    let ann = Client::builder(broker.url()).owner("ann");
    let ann = ann.connect().await.unwrap();
    let detail = json!({ "rows": 40, "owner": "bob" });
    ann.audit("gateway.export", &detail).await.unwrap();

    let deep = (0..40).fold(json!(1), |inner, _| json!([inner]));
    for (action, detail, code) in [
        ("a", json!("x".repeat(4096)), Refusal::TOO_LARGE),
        ("a", deep, Refusal::BAD_REQUEST),
        ("", json!(1), Refusal::BAD_REQUEST),
        ("a\nb", json!(1), Refusal::BAD_REQUEST),
    ] {
        let error = ann.audit(action, &detail).await.unwrap_err();
        assert_eq!(error.code(), Some(code), "{action:?}");
    }

    broker.restart();
    let ann = Client::connect(broker.url()).await.unwrap();
    let entries = ann.audit_entries().owner("ann").read().await.unwrap();
    let [entry] = &entries[..] else {
        panic!("{entries:?}")
    };
    assert_eq!(
        (entry.kind, &entry.verb[..], &entry.detail),
        (AuditKind::Client, "gateway.export", &detail)
    );
    let since = ann.audit_entries().since(&entry.time).read().await;
    assert_eq!(since.unwrap(), entries);
    let until = ann.audit_entries().until(&entry.time).read().await;
    assert_eq!(until.unwrap(), []);
}

#[tokio::test]
async fn each_change_and_read_is_recorded_once_and_without_rows_or_parameters() {
    let mut broker = broker();
    let shell = Shell::connected(broker.url());
    shell
        .write("t.csv", "id\nSECRET\n")
        .write("p", "admin root; allow ann on e;");
    let work = "harken source add e --owner root && harken policy apply p --owner root
        export NATS_USER=ann NATS_PASSWORD=SECRET
        harken sub add s 'from e where a = $a' --set a=SECRET && harken table put t t.csv
        harken table set t '{\"id\": \"SECRET\"}'
        harken sub rm missing; harken quota ls
        harken query 'from e' --since 2020-01-01 && harken archive export e";
    shell.bash(work).ok();
    let expected = json!([
        ["change", "root", "add_source", {"subject": "e"}, null],
        ["change", "ann", "subscribe", {"name": "s", "query": "from e where a = $a"}, null],
        ["change", "ann", "put_table", {"name": "t"}, null],
        ["row", "ann", "set_row", {"name": "t"}, null],
        ["denied", "ann", "unsubscribe", {"name": "missing"}, "not_found"],
        ["denied", "ann", "quotas", null, "forbidden"],
        ["read", "ann", "query", {"query": "from e", "since": "2020-01-01T00:00:00Z"}, null],
        ["read", "ann", "export", {"subjects": ["e"]}, null],
    ]);
    for _ in ["live", "replayed"] {
        let listed = shell.bash("harken audit --json --owner root").ok();
        assert!(!listed.stdout.contains("SECRET"), "{}", listed.stdout);
        let mut entries = listed.json();
        assert_eq!(entries.remove(1)["verb"], "apply_policy");
        let brief =
            |it: &Value| ["kind", "owner", "verb", "detail", "refused"].map(|key| it[key].clone());
        assert_eq!(json!(Vec::from_iter(entries.iter().map(brief))), expected);
        broker.restart();
    }
    let reads = shell.bash("harken audit --of ann --kind read --owner root");
    assert_eq!(reads.ok().stdout.lines().count(), 2);
    shell
        .bash("harken audit --owner ann")
        .fails(1, "reading the audit stream is for admins");
}
