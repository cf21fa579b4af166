//! The dashboard and the alert rules of `deploy/`, on a Prometheus that scrapes loaded brokers.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, SystemTime};

use harken_tests::{Broker, NatsServer, Process, free_port, http_get, until};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::live::{HARKEN, Plain};
use crate::shell::{Shell, repository};

const DASHBOARD: &str = include_str!("../../../deploy/grafana/harken.json");
const ALERTS: &str = include_str!("../../../deploy/alerts.yml");
const CASES: &str = include_str!("../../../deploy/alerts_test.yml");
const CONFIG: &str = include_str!("../../../deploy/prometheus.yml");

/// The queries that may give only zeros, since a flood need not move them.
const MAY_REST: [&str; 8] = [
    "Problems: Problems",
    "Events and results: replayed",
    "Provisional results: too large",
    "Messages skipped: shard {{shard}}",
    "Rejects: oversize results",
    "Failures to store: NATS",
    "Failures to store: archive",
    "Failures to store: missed by the archive",
];
const COSTLY: u64 = 4000;
/// With the costly ones, every tier has a subscription. `held` waits for its clock.
const OTHERS: &str = "
    subscription rested = from shop where id = 1;
    subscription totals = from shop window tumbling 1s select count() as n;
    subscription held = from slow as a then slow as b within 1s;
    subscription lone = from slow as a where a.id > (from shop as b within 1s after a select avg(b.id));
    view latest = from slow select id by id;
";

fn panels() -> Vec<Value> {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let all = dashboard["panels"].as_array().unwrap().iter();
    all.filter(|it| it["type"] != "row").cloned().collect()
}

/// Each query as Grafana would send it, named by its panel and its legend.
fn queries() -> Vec<(String, String)> {
    let mut queries = Vec::new();
    for panel in panels() {
        for target in panel["targets"].as_array().unwrap() {
            let (title, legend) = (text(&panel["title"]), text(&target["legendFormat"]));
            let query = text(&target["expr"])
                .replace("$job", "harken")
                .replace("$__rate_interval", "10s");
            queries.push((format!("{title}: {legend}"), query));
        }
    }
    queries
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The metrics that a rule reads, each with its matchers.
fn selectors(rule: &str) -> Vec<&str> {
    let starts = ["harken_", "up{"].map(|it| rule.match_indices(it));
    let mut selectors = Vec::new();
    for (start, _) in starts.into_iter().flatten() {
        let rest = &rule[start..];
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let end = match after.starts_with('{') {
            true => rest.find('}').unwrap() + 1,
            false => rest.len() - after.len(),
        };
        selectors.push(&rest[..end]);
    }
    selectors
}

fn alert_names() -> Vec<&'static str> {
    let lines = ALERTS.lines().map(str::trim);
    lines
        .filter_map(|it| it.strip_prefix("- alert: "))
        .collect()
}

fn epoch_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// With the files of `deploy/`, but for the targets and the pace.
struct Prometheus {
    port: u16,
    begun: u64,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    fn scraping(brokers: &[Broker]) -> Self {
        let targets = Vec::from_iter(
            brokers
                .iter()
                .map(|it| format!("127.0.0.1:{}", it.http_port())),
        );
        let (settings, _) = CONFIG.split_once("targets:").unwrap();
        let config = format!("{settings}targets: {targets:?}\n")
            .replace("interval: 5s", "interval: 1s")
            .replace("interval: 15s", "interval: 1s");
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        std::fs::write(folder.path().join("prometheus.yml"), config).unwrap();
        std::fs::write(folder.path().join("alerts.yml"), ALERTS).unwrap();
        let mut command = Command::new("prometheus");
        command
            .current_dir(&folder)
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let mut process = Process::spawn(&mut command);
        process.until("Prometheus is ready", || {
            matches!(http_get(port, "/-/ready"), Some((200, _)))
        });
        Self {
            port,
            begun: epoch_seconds(),
            _process: process,
            _folder: folder,
        }
    }

    fn get(&self, path: &str) -> Value {
        let (status, body) = http_get(self.port, &format!("/api/v1/{path}")).unwrap();
        assert_eq!(status, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["data"].take()
    }

    /// What a panel would draw since the start: each line's labels and its finite values.
    fn lines(&self, query: &str) -> Vec<(Value, Vec<f64>)> {
        let escaped = Vec::from_iter(query.bytes().map(|byte| format!("%{byte:02X}"))).concat();
        let (start, end) = (self.begun, epoch_seconds());
        let path = format!("query_range?query={escaped}&start={start}&end={end}&step=1");
        let answer = self.get(&path);
        let mut lines = Vec::new();
        for series in answer["result"].as_array().unwrap() {
            let samples = series["values"].as_array().unwrap().iter();
            let values = samples.map(|it| text(&it[1]).parse::<f64>().unwrap());
            let finite = Vec::from_iter(values.filter(|it| it.is_finite()));
            if !finite.is_empty() {
                lines.push((series["metric"].clone(), finite));
            }
        }
        lines
    }

    /// Waits until the last values of a query's lines add up to `expected`.
    fn until_sum(&self, name: &str, expected: u64) {
        let (_, query) = queries().into_iter().find(|it| it.0 == name).unwrap();
        until(&format!("`{name}` shows {expected}"), || {
            let lines = self.lines(&query);
            lines.iter().filter_map(|it| it.1.last()).sum::<f64>() == expected as f64
        });
    }
}

/// Far more than the costly subscriptions can take, with one bad document in each message.
async fn flood(plain: Plain) {
    for first in (0_u64..).step_by(50) {
        let mut events = Vec::from_iter((first..first + 50).map(|id| json!({ "id": id })));
        events.push(Value::Null);
        plain.send("shop", json!(events).to_string(), &[]).await;
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_panel_and_alert_gets_data_from_loaded_brokers() {
    let nats = NatsServer::start();
    let dir = format!("--dir={}", nats.dir().join("shared").display());
    let args = [
        dir.as_str(),
        "--shards=2",
        "--checkpoint-every=1s",
        "--archive-after=1s",
    ];
    // The first gives a shard up, and goes on reporting it as a standby.
    let mut brokers = [(); 2].map(|()| Broker::start_with(HARKEN, &nats.url(), &args));
    until("each broker leads a shard", || {
        brokers.iter().all(|it| it.led_shards() == 1 && it.leads())
    });
    let prometheus = Prometheus::scraping(&brokers);

    let shell = Shell::connected(nats.url());
    let costly = |n| format!("subscription c{n} = from shop where (id * {n} + 1) % 100003 = 7;\n");
    let file: String = (1000..1000 + COSTLY).map(costly).collect();
    shell.write("costly.hk", file).write("others.hk", OTHERS);
    for line in [
        "harken source add shop",
        "harken source add slow --time ts --lateness 1h --idle off",
        "harken sub apply costly.hk --fresh 1s",
        "harken sub apply others.hk",
        "harken sub add urgent 'from shop where id % 10 = 0' --fresh 1s --priority 9",
        "harken sub pause rested",
        "harken sub add greedy 'from shop window sliding 1h by id select count() as n' --owner ann",
        "harken quota set ann --state 1",
        "seq 50 | sed 's/.*/{\"id\":&}/' | harken pub shop=-",
        "echo '{\"id\":1,\"ts\":1}' | harken pub slow=-",
    ] {
        shell.bash(line).ok();
    }

    // Neither a standby nor a second shard may count anything twice.
    for (name, expected) in [
        ("Brokers up: Brokers up", 2),
        ("Shards led: Shards led", 2),
        ("Subscriptions by tier: {{tier}}", COSTLY + 7),
        ("Subscriptions by shard: shard {{shard}}", COSTLY + 7),
        ("Fresh subscriptions: fresh", COSTLY + 1),
        ("Paused subscriptions: by a quota", 1),
        ("Paused subscriptions: by the owner or the cap on state", 1),
    ] {
        prometheus.until_sum(name, expected);
    }

    shell
        .bash("harken sub show missing")
        .fails(1, "no subscription");
    let flooding = tokio::spawn(flood(Plain::connect(&nats.url()).await));
    for (name, query) in queries() {
        let may_rest = MAY_REST.contains(&name.as_str());
        let mut lines = Vec::new();
        until(&format!("`{name}` has data"), || {
            lines = prometheus.lines(&query);
            let mut values = lines.iter().flat_map(|it| &it.1);
            values.any(|value| may_rest || *value > 0.0)
        });
        for label in ["shard", "tier", "instance"] {
            let is_in_legend = name.contains(&["{{", label, "}}"].concat());
            let is_on_all = lines.iter().all(|it| it.0[label].is_string());
            assert_eq!(is_in_legend, is_on_all, "{name}: {lines:?}");
        }
        if name.contains("{{shard}}") {
            until(&format!("`{name}` has both shards"), || {
                let lines = prometheus.lines(&query);
                let shards = BTreeSet::from_iter(lines.iter().map(|it| text(&it.0["shard"])));
                shards == BTreeSet::from(["0", "1"])
            });
        }
    }
    flooding.abort();

    let loaded = prometheus.get("rules");
    let rules = loaded["groups"][0]["rules"].as_array().unwrap();
    assert_eq!(rules.len(), alert_names().len());
    for rule in rules {
        assert_eq!(rule["health"], "ok", "{rule}");
        let is_due = rule["name"] == "HarkenQuotaPaused";
        assert!(!is_due || rule["state"] == "firing", "{rule}");
        let selectors = selectors(text(&rule["query"]));
        assert!(!selectors.is_empty(), "{rule}");
        for selector in selectors {
            assert!(!prometheus.lines(selector).is_empty(), "{selector}");
        }
    }
    let jobs = prometheus.get("label/job/values?match%5B%5D=harken_leading");
    assert_eq!(jobs, json!(["harken"]));

    // Without a wait for the backlog.
    for broker in &mut brokers {
        broker.end(Signal::KILL);
    }
}

#[test]
fn every_panel_has_a_description_and_a_unit_and_follows_the_variables() {
    for panel in panels() {
        let title = text(&panel["title"]);
        let unit = &panel["fieldConfig"]["defaults"]["unit"];
        assert!(!text(&panel["description"]).is_empty(), "{title}");
        assert!(!text(unit).is_empty(), "{title}");
        assert_eq!(panel["datasource"]["uid"], "${datasource}", "{title}");
        for target in panel["targets"].as_array().unwrap() {
            let selectors = selectors(text(&target["expr"]));
            let has_job = |it: &&str| it.contains(r#"job="$job""#);
            assert!(selectors.iter().all(has_job), "{title}");
        }
    }
}

#[test]
fn every_alert_fires_and_stays_quiet_under_promtool_and_is_documented() {
    let run = Command::new("promtool")
        .current_dir(repository())
        .args(["test", "rules", "deploy/alerts_test.yml"])
        .output()
        .unwrap();
    assert!(run.status.success(), "{run:?}");

    let cases = Vec::from_iter(CASES.split_whitespace()).join(" ");
    assert!(!alert_names().is_empty());
    for name in alert_names() {
        for outcome in ["[]", "- exp_labels"] {
            let case = format!("alertname: {name} exp_alerts: {outcome}");
            assert!(cases.contains(&case), "no case has `{case}`");
        }
        let row = format!("| `{name}` |");
        assert!(
            include_str!("../../../docs/metrics.md").contains(&row),
            "{name}"
        );
    }
}
