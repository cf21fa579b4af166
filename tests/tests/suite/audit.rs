//! The audit stream.

use harken_sdk::{AuditKind, Client, Refusal};
use serde_json::json;

use crate::live::broker;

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
