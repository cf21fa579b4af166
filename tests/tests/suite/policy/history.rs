//! Backtests, exports and traces.

use std::time::Duration;

use harken_sdk::{Client, Envelopes, Refusal};
use harken_tests::{Broker, NatsServer};
use serde_json::{Value, json};

use super::{Office, forbidden, masked, refusal, staff, subscribe, take};
use crate::live::{HARKEN, Plain, next};

async fn data(job: &mut Envelopes) -> Vec<Value> {
    let all = job.collect().await.unwrap();
    let data = all
        .iter()
        .map(|it| serde_json::from_str(it.data.get()).unwrap());
    data.collect()
}

async fn backtest(client: &Client, query: &str) -> Vec<Value> {
    data(&mut client.query(query).start().await.unwrap()).await
}

#[tokio::test]
async fn a_backtest_and_an_export_read_masked_events() {
    let office = Office::open().await;
    let Office {
        fraud, audit, root, ..
    } = &office;
    office.publish("staff", &staff()).await;
    office.publish("vault", &staff()).await;
    let reports = [json!({"id": 1}), json!({"id": 2})];
    office.publish("reports", &reports).await;
    // From the log, and then from the archive's files.
    for _ in 0..2 {
        assert_eq!(backtest(root, "from staff").await, staff());
        assert_eq!(backtest(fraud, "from staff").await, [masked()]);
        assert_eq!(
            backtest(audit, "from staff where salary > 0").await,
            staff()[..1]
        );
        assert_eq!(
            backtest(fraud, "from >").await,
            [masked(), reports[0].clone()]
        );
        let totals = "from staff window tumbling 3650d select count() as n, max(salary) as top";
        assert_eq!(
            backtest(fraud, totals).await,
            [json!({"n": 1, "top": null})]
        );

        let mut export = fraud.export().start().await.unwrap();
        assert_eq!(data(&mut export).await, [masked(), reports[0].clone()]);
        assert_eq!(export.progress(), (0, 0));
        root.flush_archive().await.unwrap();
    }
    let mut unseen = fraud.export().subject("vault").start().await.unwrap();
    assert!(data(&mut unseen).await.is_empty() && unseen.remarks()[0].contains("no rule"));
    let unseen = fraud.query("from vault").start().await.unwrap();
    assert!(unseen.warnings()[0].message.contains("no rule"));
    let error = fraud
        .query("from reports where id in table cleared")
        .start()
        .await
        .unwrap_err();
    assert_eq!(error.code(), Some("H0302"));
}

#[tokio::test]
async fn a_backtest_does_not_tell_hidden_events_from_none() {
    let office = Office::open().await;
    let all_it_tells = async || {
        let mut job = office.fraud.query("from staff").start().await.unwrap();
        let data = data(&mut job).await;
        json!([
            data,
            job.progress(),
            job.count(),
            job.losses(),
            job.remarks()
        ])
    };
    let before = all_it_tells().await;
    office.publish("staff", &staff()[..2]).await;
    assert_eq!(all_it_tells().await, before);
}

#[tokio::test]
async fn stored_results_of_others_need_a_rule() {
    let office = Office::open().await;
    let Office {
        fraud, audit, root, ..
    } = &office;
    fraud.subscribe("late", "from staff").send().await.unwrap();
    root.subscribe("all", "from staff").send().await.unwrap();
    office.publish("staff", &staff()).await;
    assert_eq!(
        backtest(audit, "from topic fraud_desk.late").await,
        [masked()]
    );
    assert_eq!(backtest(fraud, "from topic late").await, [masked()]);
    let denial = async |name: &str| {
        let started = audit.query(format!("from topic root.{name}")).start().await;
        forbidden(started).replace(&format!(".{name}"), "X")
    };
    assert_eq!(denial("all").await, denial("none").await);
    let mut export = audit.export().subject("topics.>").start().await.unwrap();
    assert_eq!(data(&mut export).await, [masked()]);
}

#[tokio::test]
async fn the_size_of_an_undelivered_result_needs_the_whole_topic() {
    let nats = NatsServer::start();
    let office = Office::open_on(Broker::start_on(HARKEN, &nats.url())).await;
    let thrice = "from staff select id, text as a, text as b, text as c";
    let made = office.fraud.subscribe("late", thrice);
    made.send().await.unwrap();
    let long = json!({"id": 3, "region": "EU", "text": "x".repeat(400_000)});
    office.publish("staff", &[long]).await;
    let exported = async || {
        let export = office.audit.export().subject("topics.fraud_desk.late");
        data(&mut export.start().await.unwrap()).await
    };
    assert_eq!(exported().await[0]["error"]["code"], Refusal::TOO_LARGE);
    let hidden = "fraud_desk.late hide a, b, c";
    office.change_policy("fraud_desk.late", hidden).await;
    assert!(exported().await.is_empty());
}

#[tokio::test]
async fn a_job_ends_when_its_owners_rights_shrink() {
    let office = Office::open().await;
    office.publish("staff", &staff()).await;
    let plain = Plain::connect(office.broker.url()).await;
    let mut jobs = Vec::new();
    for owner in ["audit_desk", "fraud_desk"] {
        let started = plain
            .call(&format!("harken.api.{owner}.export"), "{}")
            .await;
        jobs.push(json!({"job": started["job"]}));
    }
    office.change_policy("id = 17", "id = 18").await;
    for code in [Refusal::FORBIDDEN, Refusal::NOT_FOUND] {
        let page = plain.call("harken.api.audit_desk.fetch", &jobs[0]).await;
        assert_eq!(page["error"]["code"], code);
    }
    let page = plain.call("harken.api.fraud_desk.fetch", &jobs[1]).await;
    assert!(page["text"].is_string(), "{page}");
}

#[tokio::test]
async fn a_row_that_leaves_a_table_ends_only_the_jobs_that_rest_on_it() {
    let office = Office::open().await;
    office.publish("staff", &staff()).await;
    office
        .publish(
            "reports",
            &vec![json!({"id": 1, "text": "x".repeat(1000)}); 2000],
        )
        .await;
    let export = async |subject: &str| {
        office
            .fraud
            .export()
            .subject(subject)
            .start()
            .await
            .unwrap()
    };
    let (mut of_staff, mut of_reports) = (export("staff").await, export("reports").await);
    while of_reports.next_page().await.unwrap().unwrap().is_empty() {}
    office.root.remove_row("cleared", &1).await.unwrap();
    forbidden(of_reports.collect().await.map(|it| it.len()));
    assert_eq!(data(&mut of_staff).await, [masked()]);
}

#[tokio::test]
async fn a_trace_shows_masked_causes_and_stops_at_anothers_result() {
    let office = Office::open().await;
    let Office {
        fraud, audit, root, ..
    } = &office;
    let mut his = subscribe(root, "all", "from staff").await;
    let mut late = subscribe(fraud, "late", "from staff select id").await;
    let mut second = subscribe(audit, "second", "from topic fraud_desk.late").await;
    office.publish("staff", &staff()).await;

    let id = next(&mut late).await.unwrap().id;
    let trace = json!(fraud.trace(id).await.unwrap());
    assert!(
        trace["exact"] == true && trace["causes"][1].is_null(),
        "{trace:#}"
    );
    assert_eq!(trace["causes"][0]["data"], masked());
    // With the subscription gone, all that she sees of the message is listed.
    let mut gone = subscribe(fraud, "gone", "from staff").await;
    office.publish("staff", &staff()).await;
    fraud.unsubscribe("gone").await.unwrap();
    let trace = fraud
        .trace(next(&mut gone).await.unwrap().id)
        .await
        .unwrap();
    assert_eq!((trace.causes.len(), trace.omitted), (1, 0));
    assert!(!json!(trace).to_string().contains("SECRET"));

    let trace = audit
        .trace(next(&mut second).await.unwrap().id)
        .await
        .unwrap();
    let [upstream] = &trace.causes[..] else {
        panic!("{trace:#?}");
    };
    assert!(upstream.id == Some(id) && upstream.causes.is_empty() && !upstream.exact);

    let id = next(&mut his).await.unwrap().id;
    refusal(fraud.trace(id).await, Refusal::NOT_FOUND);
    assert!(
        json!(root.trace(id).await.unwrap())
            .to_string()
            .contains("SECRET")
    );
}

#[tokio::test]
async fn the_count_of_suppressed_results_needs_the_whole_topic() {
    let office = Office::open().await;
    let Office { fraud, root, .. } = &office;
    let source = root.add_source("visits").time("at");
    source.lateness(Duration::ZERO).send().await.unwrap();
    let rule = "allow fraud_desk on visits; allow fraud_desk on topic root.all hide id; role";
    office.change_policy("role", rule).await;
    let throttled = "from visits throttle 1h";
    let mut hers = subscribe(fraud, "all", throttled).await;
    let mut his = subscribe(root, "all", throttled).await;
    let visit = |time| json!({"id": 1, "at": format!("2020-01-01T{time}:00Z")});
    let visits = ["00:00", "00:01", "02:00", "02:01"].map(visit);
    office.publish("visits", &visits).await;
    take(&mut hers, 2).await;
    take(&mut his, 2).await;

    for (topics, has_count) in [("topics.fraud_desk.*", true), ("topics.root.*", false)] {
        let mut export = fraud.export().subject(topics).start().await.unwrap();
        let results = export.collect().await.unwrap();
        assert_eq!(results.len(), 2, "{topics}");
        let text = json!(results).to_string();
        assert_eq!(text.contains("Harken-Suppressed"), has_count, "{text}");
    }
}

#[tokio::test]
async fn rejected_input_and_the_catalog_reach_no_owner_even_with_a_rule_on_everything() {
    let office = Office::open().await;
    let fraud = &office.fraud;
    office
        .change_policy("role", "allow fraud_desk on > hide notes; role")
        .await;
    let mut live = subscribe(fraud, "all", "from staff").await;
    let plain = Plain::connect(office.broker.url()).await;
    let mut rejects = plain.listen("harken.rejected.>").await;
    plain.send("staff", r#"{"notes":"SECRET",torn"#, &[]).await;
    assert!(next(&mut rejects).await.payload.ends_with(b"torn"));
    office.publish("staff", &[masked()]).await;
    assert_eq!(take(&mut live, 1).await, [masked()]);

    for _ in ["from the log", "from files"] {
        let mut export = fraud
            .export()
            .subject(">")
            .subject("harken.>")
            .start()
            .await
            .unwrap();
        assert_eq!(data(&mut export).await, [masked()]);
        assert_eq!(backtest(fraud, "from >").await, [masked()]);
        office.root.flush_archive().await.unwrap();
    }
}
