//! The four exchanges, and what crosses the shared server for them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::league::{League, NAMES};
use super::{ASK_WATCHLIST, TAKE_VISITS, VISITS, WATCHLIST, sale, total, visit};

const BASKETS: &str = r#"
[export.tills]
purpose = "Assortment"
owner = "liaison"
query = "from tills"
to = ["south"]
[export.tills.baskets]
field = "items"
catalogue = ["bread", "butter", "milk", "salt"]
max_items = 2
prior = 0.05
posterior = 0.5
batch = 20000
"#;

const TAKE_BASKETS: &str = r#"
[import.tills]
owner = "ann"
peer = "east"
export = "tills"
min_support = 0.2
min_confidence = 0.7
"#;

const AMOUNTS: [u64; 3] = [717_171, 828_282, 939_393];

#[tokio::test(flavor = "multi_thread")]
async fn all_four_run_and_nothing_raw_crosses_the_shared_server() {
    let mut league = League::found().await;
    let own = [
        format!("{VISITS}{WATCHLIST}"),
        format!("{TAKE_VISITS}{TAKE_BASKETS}{ASK_WATCHLIST}"),
        BASKETS.to_owned(),
    ];
    for (n, member) in league.members.iter_mut().enumerate() {
        member.declare(&(total(NAMES[n], "") + &own[n]));
        member.start();
        let sales = [
            sale(&format!("ACCOUNT-{n}"), AMOUNTS[n]),
            sale("ACCOUNT-ALL", 0),
        ];
        member.publish("sales", sales).await;
    }
    let [north, south, east] = &league.members;

    north.publish("visits", (0..100).map(visit)).await;
    let mut groups = BTreeMap::<_, usize>::new();
    for record in south.arrivals("visits", 100).await {
        assert_eq!(record.as_object().unwrap().len(), 4, "{record}");
        assert_eq!(record["cost"].as_f64().unwrap() % 100.0, 0.0);
        *groups
            .entry(format!("{} {}", record["age"], record["city"]))
            .or_default() += 1;
    }
    assert!(groups.values().all(|size| *size >= 5), "{groups:?}");
    assert!(groups.contains_key(r#""30..40" "France""#), "{groups:?}");

    let basket = |n| match n % 5 {
        0 | 1 => json!({"card": "CARD-1", "items": ["bread", "butter"]}),
        _ => json!({"card": "CARD-2", "items": ["milk", "UNLISTED"]}),
    };
    east.publish("tills", (0..20_000).map(basket)).await;
    let found = south.arrivals("tills", 1).await.remove(0);
    assert_eq!(found["baskets"], 20_000);
    let itemsets = found["itemsets"].as_array().unwrap();
    assert_eq!(itemsets.len(), 4, "{found}");
    for Itemset { items, support } in itemsets.iter().map(Itemset::of) {
        let truth = if items == json!(["milk"]) { 0.6 } else { 0.4 };
        let [value, low, high] = support;
        assert!(low < value && value < high && high - low < 0.05, "{found}");
        // Six standard deviations.
        assert!((value - truth).abs() < 1.5 * (high - low), "{found}");
    }
    let is_ours = |rule: &Value| rule["given"] == json!(["bread"]) && rule["then"] == "butter";
    assert!(
        found["rules"].as_array().unwrap().iter().any(is_ours),
        "{found}"
    );

    for asker in [south, east] {
        let totals = json!([[{"count": 6, "sum_amount": AMOUNTS.iter().sum::<u64>()}]]);
        assert_eq!(asker.ask("sales").ok().each("/totals"), totals);
    }
    let seen = south.ask("suspects ACCOUNT-0 ACCOUNT-1 ACCOUNT-NONE").ok();
    assert_eq!(seen.each("/seen"), json!([["ACCOUNT-0"]]));

    let mut secrets = Vec::from_iter(
        [
            "PATIENT", "Lyon", "Nice", "Bonn", "CARD-", "UNLISTED", "ACCOUNT-",
        ]
        .map(Vec::from),
    );
    for amount in AMOUNTS {
        let numbers = [amount.to_le_bytes(), amount.to_be_bytes()];
        secrets.extend(numbers.map(Vec::from));
        secrets.push(format!(":{amount}").into());
    }
    let (mut shares, mut readable) = (Vec::new(), Vec::new());
    for message in league.traffic().await {
        assert!(message.headers.is_none() && message.reply.is_none());
        assert!(!holds(&message.payload, b"WARD-7") && !holds(&message.payload, b"\"step\""));
        // Not even the receiver, who has the key, finds one.
        let opened = league.open(&message);
        shares.extend(opened.pointer("/step/reply/share").map(Value::to_string));
        readable.extend(opened.to_string().into_bytes());
        unwrap_blobs(&opened, &mut readable);
    }
    assert!(
        holds(&readable, b"WARD-7"),
        "the search sees what is released"
    );
    for secret in secrets {
        assert!(!holds(&readable, &secret), "{}", secret.escape_ascii());
    }
    shares.sort();
    shares.dedup();
    assert_eq!(
        shares.len(),
        4,
        "north's figures are masked anew for each asker"
    );

    let (sent, taken) = (
        north.audited("release").await,
        south.audited("receipt").await,
    );
    assert_eq!(
        (&*sent[0].owner, &sent[0].detail["records"]),
        ("liaison", &json!(100))
    );
    assert_eq!(sent[0].detail["sha256"], taken[0].detail["sha256"]);
    assert_eq!(east.audited("release").await[0].detail["baskets"], 20_000);
    assert_eq!(north.audited("share").await.len(), 2);
    assert_eq!(north.audited("lookup").await[0].detail["keys"], 8);
    let asked = format!("{:?}", south.audited("question").await);
    assert!(
        asked.contains("suspects") && !asked.contains("ACCOUNT"),
        "{asked}"
    );
}

struct Itemset {
    items: Value,
    support: [f64; 3],
}

impl Itemset {
    fn of(json: &Value) -> Self {
        Self {
            items: json["items"].clone(),
            support: ["value", "low", "high"].map(|it| json["support"][it].as_f64().unwrap()),
        }
    }
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|it| it == part)
}

/// Adds the bytes of each long string that is base64.
fn unwrap_blobs(json: &Value, bytes: &mut Vec<u8>) {
    match json {
        Value::String(text) => bytes.extend(STANDARD.decode(text).unwrap_or_default()),
        Value::Array(items) => items.iter().for_each(|it| unwrap_blobs(it, bytes)),
        Value::Object(fields) => fields.values().for_each(|it| unwrap_blobs(it, bytes)),
        _ => {}
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_export_gives_only_what_the_policy_shows_its_owner() {
    let mut league = League::found().await;
    let [north, south, _] = &mut league.members;
    north.declare(&format!("{VISITS}{WATCHLIST}"));
    south.declare(&format!("{TAKE_VISITS}{ASK_WATCHLIST}"));
    for subject in ["visits", "sales"] {
        north.root.add_source(subject).send().await.unwrap();
    }
    let policy = "admin root; allow liaison on visits where consent hide ward;
        allow liaison on sales where amount > 5;";
    north.root.apply_policy("north", policy).await.unwrap();
    let rights = south
        .shell
        .bash("harken gateway check gateway.toml --rights root");
    let applied = south.root.apply_policy("south", rights.ok().stdout);
    applied.await.unwrap();
    north.start();
    south.start();

    let withheld = json!({"age": 33, "city": "Lyon", "cost": 777_700, "consent": false});
    let visits = (0..100).flat_map(|n| [withheld.clone(), visit(n)]);
    north.publish("visits", visits).await;
    for record in south.arrivals("visits", 100).await {
        assert!(
            record["ward"].is_null() && record["cost"].as_f64() < Some(20_000.0),
            "{record}"
        );
    }
    north
        .publish("sales", [sale("small", 5), sale("large", 6)])
        .await;
    let seen = south.ask("suspects small large").ok();
    assert_eq!(seen.each("/seen"), json!([["large"]]));
    let others = south
        .shell
        .bash("harken gateway ask suspects large --owner bob");
    others.fails(2, "no gateway has declared a question `suspects` for bob");
    south.shell.write("keys", "small\rlarge\r");
    assert_eq!(
        south.ask("suspects --keys keys").ok().each("/asked"),
        json!([2])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_outlasts_kills_and_replays_and_arrives_once() {
    let mut league = League::found().await;
    let [north, south, _] = &mut league.members;
    north.declare(VISITS);
    south.declare(TAKE_VISITS);
    north.start();
    north.publish("visits", (0..150).map(visit)).await;
    north.until_audited("release").await;
    north.start();
    south.start();
    south.arrivals("visits", 100).await;

    for message in league.traffic().await {
        let replay = league.tap.0.publish(message.subject, message.payload);
        replay.await.unwrap();
    }
    let [north, south, _] = &mut league.members;
    let refusal = south.until_audited("refusal").await;
    assert!(
        refusal.detail["reason"]
            .as_str()
            .unwrap()
            .contains("replay")
    );
    south.start();
    north.publish("visits", (150..200).map(visit)).await;
    let records = south.arrivals("visits", 200).await;
    let mut costs = Vec::from_iter(records.iter().map(|it| it["cost"].as_f64().unwrap() as u64));
    costs.sort_unstable();
    assert_eq!(costs, Vec::from_iter((0..200).map(|n| 1000 + n * 100)));
}
