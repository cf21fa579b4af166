//! `check`, `why`, `search`, `graph`, `latest` and `rejects`.

use harken_sdk::{Client, Found, Graph, Refusal};
use serde_json::{Value, json};

use super::{POLICY, owner, publish};
use crate::live::{Plain, broker, caught_up, connect};

fn names(found: &Found) -> Vec<&str> {
    found.subscriptions.iter().map(|it| &*it.name).collect()
}

fn drawn(graph: &Graph) -> Vec<&str> {
    graph.subscriptions.iter().map(|it| &*it.name).collect()
}

async fn apply(client: &Client, file: &str) {
    client.apply("file", file.as_bytes()).send().await.unwrap();
}

#[tokio::test]
async fn check_and_why_know_the_owners_catalog_and_change_nothing() {
    let broker = broker();
    let client = connect(&broker).await;
    let rows = [json!({"card": "a"})];
    client.put_table("hot", "card", rows).await.unwrap();
    apply(&client, r#"model m = naive_bayes(label = "x");"#).await;

    let file = "subscription a = from pay where card in table hot and n = null;
        subscription b = from topic a run m.learn;";
    let checked = client.check(file).send().await.unwrap();
    let [a, b] = &checked.statements[..] else {
        panic!("{checked:?}");
    };
    assert!(a.sources == ["pay"] && a.tables == ["hot"] && a.plan.is_some() && !a.exists);
    assert!(b.topics == ["default.a"] && b.models == ["m"] && b.sources.is_empty());
    assert_eq!(b.tier.as_deref(), Some("mining"));
    assert_eq!(checked.warnings[0].diagnostic.code, "W0002");
    assert!(checked.errors.is_empty() && client.sources().await.unwrap().is_empty());
    for (text, code, column, length) in [
        ("from pay where é = lenth(x)", "H0101", 20, 5),
        ("from pay where x in table cold", "H0302", 27, 4),
    ] {
        let error = client.check(text).send().await.unwrap().errors.remove(0);
        let found = (&*error.diagnostic.code, error.diagnostic.column);
        assert_eq!((found, error.length), ((code, column), length));
    }
    let checked = client.check("from topic a").send().await.unwrap();
    assert_eq!(checked.errors[0].diagnostic.code, "H0301");

    let query = "from pay where card in table hot and n > $n";
    for (event, matched) in [(json!({"card": "a", "n": 2}), true), (json!({}), false)] {
        let verdicts = client.check(query).bind("n", 1).why("pay", &event).await;
        let detail: Value = serde_json::from_str(verdicts.unwrap()[0].detail.get()).unwrap();
        assert_eq!(detail["matched"], matched);
    }
    let refused = client.check("from pay").why("pay", &[1]).await;
    assert_eq!(refused.unwrap_err().code(), Some(Refusal::BAD_REQUEST));
}

#[tokio::test]
async fn search_and_graph_find_a_few_among_many_and_none_of_anothers() {
    let broker = broker();
    let [root, ann, bob] = [
        owner(&broker, "root").await,
        owner(&broker, "ann").await,
        owner(&broker, "bob").await,
    ];
    let chain = "subscription a = from staff; subscription b = from topic a;
        subscription c = from topic b window tumbling 1m select count();";
    apply(&ann, chain).await;
    apply(&bob, "subscription gone = from staff where id = 1;").await;
    // More than the driver looks through at once.
    let many = (0..17_000).map(|n| format!("subscription s{n} = from staff where Id = {n};"));
    apply(&ann, &String::from_iter(many)).await;
    apply(&bob, "subscription his = from topic ann.a;").await;
    bob.unsubscribe("gone").await.unwrap();
    apply(&ann, "subscription last = from staff;").await;
    root.apply_policy("policy", POLICY).await.unwrap();

    let found = ann.search("").page(0, 2).send().await.unwrap();
    assert_eq!(
        (found.total, names(&found)),
        (17_004, vec!["last", "s16999"])
    );
    let found = ann.search("iD s169").page(109, 5).send().await.unwrap();
    assert_eq!((found.total, names(&found)), (111, vec!["s1691", "s1690"]));
    // The name itself, a name that has it, and only then a newer query that has it.
    let found = ann.search("a").page(0, 3).send().await.unwrap();
    assert_eq!(names(&found), ["a", "last", "s16999"]);
    let found = ann.search("").tier("window").send().await.unwrap();
    assert_eq!(names(&found), ["c"]);
    assert_eq!(ann.search("his").send().await.unwrap().total, 0);
    let found = root.search("bob.").all_owners().send().await.unwrap();
    assert_eq!(names(&found), ["bob.his"]);
    for search in [
        ann.search("").page(9_999, 2),
        ann.search("").page(usize::MAX, 1),
        ann.search("").page(0, 0),
        ann.search("").tier("cheap"),
    ] {
        let error = search.send().await.unwrap_err();
        assert_eq!(error.code(), Some(Refusal::BAD_REQUEST));
    }

    let graph = ann.graph(None, 4).await.unwrap();
    assert_eq!(
        (drawn(&graph), graph.more),
        (vec!["c", "b", "a", "last"], true)
    );
    let graph = ann.graph(Some("a"), 9).await.unwrap();
    assert_eq!((drawn(&graph), graph.more), (vec!["a", "b", "c"], false));
    assert_eq!(drawn(&bob.graph(None, 9).await.unwrap()), ["his"]);

    let answers = async |name: &str| {
        let query = format!("from topic {name}");
        let checked = ann.check(query).send().await.unwrap();
        let all = [
            ann.graph(Some(name), 9).await.unwrap_err().to_string(),
            ann.latest(name, 9).await.unwrap_err().to_string(),
            checked.errors[0].diagnostic.message.clone(),
        ];
        all.map(|it| it.replace(name, "X"))
    };
    assert_eq!(answers("bob.his").await, answers("bob.none").await);
    bob.share("his", "ann").await.unwrap();
    let found = ann.search("his").send().await.unwrap();
    assert!(names(&found) == ["bob.his"] && found.subscriptions[0].withheld);
}

#[tokio::test]
async fn latest_and_rejects_give_the_newest() {
    let broker = broker();
    let client = connect(&broker).await;
    let file = "subscription all = from e; subscription none = from e where n < 0;
        subscription rare = from e where n % 700 = 0 select n;";
    apply(&client, file).await;
    let padding = "x".repeat(4000);
    let event = |n| json!({"n": n, "padding": if n < 1500 { &padding[..] } else { "" }});
    publish(&client, "e", (0..1520).map(event)).await;
    client.flush_archive().await.unwrap();
    let latest = async |name, limit| {
        let results = client.latest(name, limit).await.unwrap();
        let n = |json: &str| serde_json::from_str::<Value>(json).unwrap()["n"].as_u64();
        Vec::from_iter(results.iter().filter_map(|it| n(it.data.get())))
    };
    assert_eq!(latest("all", 3).await, [1517, 1518, 1519]);
    assert_eq!(latest("rare", 9).await, [0, 700, 1400]);
    assert!(latest("none", 9).await.is_empty());
    // As many as fit one message.
    let large = latest("all", 500).await;
    assert!((200..500).contains(&large.len()), "{}", large.len());
    assert!(
        large
            .into_iter()
            .rev()
            .zip((0..1520).rev())
            .all(|it| it.0 == it.1)
    );

    let plain = Plain::connect(broker.url()).await;
    for n in 0..60 {
        plain.send("e", format!("{{bad {n}"), &[]).await;
    }
    caught_up(&client).await;
    let mut page = client.rejects(None).await.unwrap();
    while page.total < 60 {
        page = client.rejects(None).await.unwrap();
    }
    let older = client.rejects(page.next).await.unwrap();
    assert!(page.rejects.len() == 50 && older.next.is_none());
    let all = Vec::from_iter(page.rejects.iter().chain(&older.rejects));
    let sent = (0..60).rev().map(|n| format!("{{bad {n}"));
    assert!(sent.eq(all.iter().map(|it| it.text.as_str())));
    assert!(
        all.iter()
            .all(|it| it.subject == "e" && !it.reason.is_empty())
    );
}
