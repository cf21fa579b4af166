//! `similar`, opting in and notices, with a real broker.

use harken_sdk::{Client, LinkNotice, Refusal, Relation};
use harken_tests::{Broker, NatsServer};
use rustix::process::Signal;
use serde_json::json;

use crate::live::{HARKEN, broker, caught_up, next, numbers, publish, stored};
use crate::shell::Shell;

async fn owners<const N: usize>(broker: &Broker, names: [&str; N]) -> [Client; N] {
    let mut clients = Vec::new();
    for name in names {
        let connector = Client::builder(broker.url()).owner(name);
        clients.push(connector.connect().await.unwrap());
    }
    clients.try_into().unwrap()
}

async fn add(client: &Client, name: &str, query: &str) {
    client.subscribe(name, query).send().await.unwrap();
}

async fn found(client: &Client, name: &str) -> Vec<String> {
    let page = client.similar(name).send().await.unwrap();
    assert_eq!(page.total, page.similar.len() as u64);
    let all = page.similar.iter();
    all.map(|it| format!("{}.{} {}", it.owner, it.name, it.relation))
        .collect()
}

async fn reviewed(client: &Client) {
    let wait = async { while client.collaboration().await.unwrap().pending > 0 {} };
    let patience = std::time::Duration::from_secs(60);
    tokio::time::timeout(patience, wait).await.unwrap();
}

/// All that she has been sent.
async fn notices(client: &Client) -> Vec<LinkNotice> {
    let last = client.collaboration().await.unwrap().last;
    let mut stream = client.link_notices().from_start().start().await.unwrap();
    let (mut all, mut read) = (Vec::new(), None);
    while read < last {
        let notice = next(&mut stream).await.unwrap();
        read = Some(notice.id);
        all.push(notice.data);
    }
    all
}

async fn told(client: &Client) -> Vec<String> {
    notices(client)
        .await
        .into_iter()
        .map(|it| it.text)
        .collect()
}

#[tokio::test]
async fn others_are_found_only_while_both_have_opted_in_and_changes_are_followed() {
    let mut broker = broker();
    let [ann, bob, eve] = owners(&broker, ["ann", "bob", "eve"]).await;
    add(&ann, "late", "from flights where delay > 60").await;
    add(&ann, "all", "from flights").await;
    add(&bob, "slow", "from flights where 60 < delay").await;
    add(&eve, "secret", "from flights where delay > 90").await;
    bob.opt_in().await.unwrap();
    assert_eq!(found(&ann, "late").await, ["ann.all wider"]);
    assert_eq!(found(&eve, "secret").await, [""; 0]);
    assert_eq!(found(&bob, "slow").await, [""; 0]);
    ann.opt_in().await.unwrap();
    assert_eq!(
        found(&ann, "late").await,
        ["bob.slow same", "ann.all wider"]
    );

    let edit = bob.edit("slow", "from flights where delay > $least");
    edit.bind("least", 120).send().await.unwrap();
    ann.unsubscribe("all").await.unwrap();
    assert_eq!(found(&ann, "late").await, ["bob.slow narrower"]);
    // From the log, and then from a checkpoint.
    for signal in [Signal::KILL, Signal::TERM] {
        broker.end(signal);
        broker.restart();
        let [ann] = owners(&broker, ["ann"]).await;
        assert_eq!(found(&ann, "late").await, ["bob.slow narrower"]);
    }
    let [ann, bob] = owners(&broker, ["ann", "bob"]).await;
    bob.opt_out().await.unwrap();
    assert_eq!(found(&ann, "late").await, [""; 0]);
    for (name, code) in [
        ("slow", Refusal::NOT_FOUND),
        ("bob.slow", Refusal::BAD_REQUEST),
    ] {
        let error = ann.similar(name).send().await.unwrap_err();
        assert_eq!(error.code(), Some(code));
    }
}

#[tokio::test]
async fn both_are_told_once_of_a_change_however_large_and_whatever_is_killed() {
    let mut broker = broker();
    let [ann, bob, eve] = owners(&broker, ["ann", "bob", "eve"]).await;
    for client in [&ann, &bob] {
        client.opt_in().await.unwrap();
    }
    add(&eve, "all", "from flights").await;
    add(&ann, "late", "from flights where delay > 60").await;
    add(&bob, "other", "from trains").await;
    add(&bob, "later", "from flights where delay > 120").await;
    // The same again is nothing new.
    add(&bob, "later", "from flights where delay > 120").await;
    let one = |n| format!("subscription s{n} = from flights where delay > {n};\n");
    let file = String::from_iter((51..=200).map(one));
    bob.apply("many.hk", file.as_bytes()).send().await.unwrap();
    broker.restart();

    let [ann, bob, eve] = owners(&broker, ["ann", "bob", "eve"]).await;
    reviewed(&bob).await;
    let anns = [
        "the new bob.later is narrower than your late",
        "the new bob.s60 is the same as your late, and is one of 150 new links with bob",
    ];
    assert_eq!(told(&ann).await, anns);
    let bobs = notices(&bob).await;
    assert_eq!(bobs[0].text, "ann.late is wider than your new later");
    assert_eq!((bobs.len(), bobs[1].more), (2, 149));
    assert_eq!(bobs[1].theirs.relation, Relation::Same);
    assert_eq!(told(&eve).await, [""; 0]);

    let shell = Shell::connected(broker.url());
    let listed = shell.harken(&["collab", "notices", "--json", "--owner=ann"]);
    assert_eq!(listed.ok().each("/text"), json!(anns));
    let inbox = shell.harken(&["inbox", "--json", "--owner=ann"]).ok();
    assert_eq!(inbox.json().len(), anns.len());
    let similar = shell.harken(&["similar", "late", "--json", "--owner=ann"]);
    assert_eq!(similar.ok().json().len(), 151);
    let page = ann.similar("late").from(149).limit(1).send().await.unwrap();
    assert_eq!((page.similar.len(), page.next), (1, Some(150)));
}

#[tokio::test]
async fn a_policy_hides_sources_fields_and_results() {
    let broker = broker();
    let [root, ann, bob] = owners(&broker, ["root", "ann", "bob"]).await;
    for subject in ["staff", "vault"] {
        root.add_source(subject).send().await.unwrap();
    }
    let rules =
        "admin root; allow ann on staff hide salary; allow bob on staff; allow bob on vault;";
    root.apply_policy("rules", rules).await.unwrap();
    for client in [&ann, &bob] {
        client.opt_in().await.unwrap();
    }
    add(&ann, "eu", "from staff where region = 'EU'").await;
    add(
        &bob,
        "rich",
        "from staff where region = 'EU' and salary > 9",
    )
    .await;
    add(&bob, "both", "from (staff, vault) where region = 'EU'").await;
    // Those that she may not see must not make a term common.
    for n in 0..10 {
        add(&bob, &format!("v{n}"), "from vault where region = 'EU'").await;
    }
    add(&bob, "home", "from staff where home = 'EU'").await;
    add(&bob, "odd", "from staff where n % 2 = 1").await;
    let mut publisher = root.publisher();
    for n in [1, 3] {
        let event = json!({"n": n, "region": "EU"});
        publisher.publish("staff", &event).await.unwrap();
    }
    publisher.flush().await.unwrap();
    assert_eq!(numbers(&mut stored(&bob, "odd").await, 2).await, [1, 3]);
    assert_eq!(found(&ann, "eu").await, ["bob.home overlap"]);
    assert!(found(&bob, "rich").await.contains(&"ann.eu wider".into()));
    reviewed(&bob).await;
    assert!(
        notices(&ann)
            .await
            .iter()
            .all(|it| it.theirs.name == "home")
    );

    let more = format!("{rules} allow ann on vault hide n; allow ann on topic bob.odd;");
    root.apply_policy("more", more).await.unwrap();
    assert_eq!(
        found(&ann, "eu").await,
        ["bob.both wider", "bob.odd overlap"]
    );
}

#[tokio::test]
async fn results_overlap_and_notices_come_once_with_two_shards() {
    let nats = NatsServer::start();
    let broker = Broker::start_with(HARKEN, &nats.url(), &["--shards=2", "--dir=."]);
    let [ann, bob] = owners(&broker, ["ann", "bob"]).await;
    ann.add_source("e").send().await.unwrap();
    for client in [&ann, &bob] {
        client.opt_in().await.unwrap();
    }
    add(&ann, "even", "from e where n % 2 = 0").await;
    add(&bob, "odd", "from e where n % 2 = 1").await;
    let (names, mut shards) = (["a", "b", "c", "d", "e", "f"], [false; 2]);
    for name in names {
        add(
            &bob,
            name,
            "from e where n % 4 = 0 select n, n * 2 as twice",
        )
        .await;
        shards[usize::from(bob.subscription(name).await.unwrap().shard)] = true;
    }
    assert_eq!(shards, [true; 2]);
    reviewed(&bob).await;
    assert_eq!(found(&ann, "even").await, [""; 0]);
    publish(&ann, "e", 0..40).await;
    caught_up(&ann).await;
    numbers(&mut stored(&ann, "even").await, 20).await;
    for name in names {
        numbers(&mut stored(&bob, name).await, 10).await;
    }
    assert_eq!(
        found(&ann, "even").await,
        names.map(|it| format!("bob.{it} overlap"))
    );

    add(&bob, "twin", "from e where 0 = n % 2").await;
    reviewed(&bob).await;
    assert_eq!(
        told(&ann).await,
        ["the new bob.twin is the same as your even"]
    );
}
