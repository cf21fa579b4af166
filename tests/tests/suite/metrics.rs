//! `/metrics`, as Prometheus sees it.

use std::fs::File;
use std::process::Command;

use harken_tests::{Broker, Process, free_port, http_get, until};
use serde_json::Value;

use crate::live::{Plain, broker, connect};

/// A broker that has seen 3 events, 2 results and 1 reject.
async fn used_broker() -> Broker {
    let broker = broker();
    connect(&broker)
        .await
        .subscribe("big", "from e where n > 1")
        .send()
        .await
        .unwrap();
    Plain::connect(broker.url())
        .await
        .send("e", r#"[{"n": 1}, {"n": 2}, null, {"n": 3}]"#, &[])
        .await;
    until("all is counted", || {
        ["results", "rejected", "events"].map(|what| broker.metric(&format!("harken_{what}_total")))
            == [2.0, 1.0, 3.0]
    });
    broker
}

#[tokio::test]
async fn the_metrics_count_and_pass_promtool() {
    let broker = used_broker().await;
    assert_eq!(broker.metric(r#"harken_subscriptions{tier="filter"}"#), 1.0);
    assert_eq!(
        broker.metric(r#"harken_subscriptions{tier="boolean"}"#),
        0.0
    );
    assert_eq!(
        broker.metric(r#"harken_latency_seconds_bucket{le="+Inf"}"#),
        2.0
    );
    assert_eq!(broker.metric("harken_lag_events"), 0.0);
    assert!(broker.metric("harken_state_bytes") > 0.0);

    let page = broker.dir().join("metrics.txt");
    std::fs::write(&page, http_get(broker.http_port(), "/metrics").unwrap().1).unwrap();
    let lint = Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(File::open(page).unwrap())
        .output()
        .unwrap();
    assert!(
        lint.status.success(),
        "{}",
        String::from_utf8_lossy(&lint.stderr)
    );
}

#[test]
fn every_metric_is_documented() {
    let broker = broker();
    let (_, page) = http_get(broker.http_port(), "/metrics").unwrap();
    let names: Vec<_> = page
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        .collect();
    assert!(names.contains(&"harken_latency_seconds"));
    for name in names {
        assert!(
            include_str!("../../../docs/metrics.md").contains(&format!("`{name}`")),
            "{name}"
        );
    }
}

#[tokio::test]
async fn prometheus_scrapes_them() {
    let broker = used_broker().await;
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let target = format!("127.0.0.1:{}", broker.http_port());
    let config = format!(
        "scrape_configs: [{{job_name: harken, scrape_interval: 1s, static_configs: [{{targets: ['{target}']}}]}}]"
    );
    std::fs::write(folder.path().join("prometheus.yml"), config).unwrap();
    let mut command = Command::new("prometheus");
    command
        .current_dir(&folder)
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    let mut prometheus =
        Process::spawn(command.arg(format!("--web.listen-address=127.0.0.1:{port}")));
    prometheus.until("Prometheus has the count", || {
        let answer = http_get(port, "/api/v1/query?query=harken_events_total");
        let answer = answer.and_then(|(_, body)| serde_json::from_str::<Value>(&body).ok());
        answer.is_some_and(|answer| answer["data"]["result"][0]["value"][1] == "3")
    });
}
