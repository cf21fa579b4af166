//! The inbox: what it holds, what it learns, and whose it is.

use std::collections::BTreeSet;
use std::time::Duration;

use harken_sdk::{Inbox, Refusal};
use harken_tests::{Broker, NatsServer};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{inbox_once, owner, publish, refusal};
use crate::live::{HARKEN, Plain, broker, connect};
use crate::shell::Shell;

fn stories(numbers: impl IntoIterator<Item = usize>) -> impl Iterator<Item = Value> {
    let story = |n: usize| {
        let about = ["oil", "wheat", "gold", "cocoa"][n % 4];
        json!({"n": n.to_string(), "text": format!("the price of {about} moved on day d{n}")})
    };
    numbers.into_iter().map(story)
}

fn numbers(inbox: &Inbox) -> Vec<usize> {
    let data = inbox.items.iter().map(|it| it.data.as_ref().unwrap().get());
    let data = data.map(|it| serde_json::from_str::<Value>(it).unwrap());
    data.map(|it| it["n"].as_str().unwrap().parse().unwrap())
        .collect()
}

#[tokio::test]
async fn it_merges_two_shards_learns_and_keeps_that_through_a_kill_a_stop_and_a_takeover() {
    let nats = NatsServer::start();
    let dir = format!("--dir={}", nats.dir().join("shared").display());
    let start = || {
        Broker::start_with(
            HARKEN,
            &nats.url(),
            &["--shards=2", "--takeover-after=2s", &dir],
        )
    };
    let mut first = start();
    let ann = owner(&first, "ann").await;
    ann.add_source("e").send().await.unwrap();
    let mut shards = BTreeSet::new();
    for rest in 0..5 {
        let (name, query) = (
            format!("s{rest}"),
            format!("from e where number(n) % 5 = {rest}"),
        );
        ann.subscribe(&name, query).send().await.unwrap();
        shards.insert(ann.subscription(name).await.unwrap().shard);
    }
    assert_eq!(shards.len(), 2);
    publish(&ann, "e", stories(0..20)).await;
    let inbox = inbox_once(&ann, |it| it.candidates == 20).await;
    assert_eq!(numbers(&inbox), Vec::from_iter((0..20).rev()));

    for place in ["4", "8", "12", "12"] {
        let opened = ann.open_item(place).await.unwrap();
        assert!(opened.data.unwrap().get().contains("oil"));
    }
    ann.set_profile().expertise(["gold"]).send().await.unwrap();
    ann.add_project("p").attach(["s1"]).send().await.unwrap();
    ann.close_project("p", true).send().await.unwrap();
    publish(&ann, "e", stories(20..28)).await;
    let inbox = inbox_once(&ann, |it| it.candidates == 25).await;
    assert_eq!(
        BTreeSet::from_iter(numbers(&inbox)[..4].to_vec()),
        [0, 4, 20, 24].into()
    );
    let why = &inbox.items[0].why[0];
    assert_eq!(
        (&*why.term, &*why.because, inbox.lessons),
        ("oil", "opened", 3)
    );

    let all = async || {
        let inbox = inbox_once(&ann, |_| true).await;
        json!([
            inbox,
            ann.profile().await.unwrap(),
            ann.project("p").await.unwrap()
        ])
    };
    let before = all().await;
    first.restart();
    assert_eq!(all().await, before, "replayed");
    first.end(Signal::TERM);
    first.restart();
    assert!(ann.status().await.unwrap().checkpoint > 0);
    assert_eq!(all().await, before, "from a checkpoint");
    let _second = start();
    first.end(Signal::KILL);
    assert_eq!(all().await, before, "taken over");

    ann.reset_inbox().await.unwrap();
    let inbox = ann.inbox().send().await.unwrap();
    assert_eq!((inbox.candidates, inbox.lessons), (28, 0));
    assert_eq!(inbox.items[0].why[0].because, "expertise");
}

#[tokio::test]
async fn it_starts_from_keywords_projects_expertise_and_subscriptions() {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    let commands = r#"set -e
        harken sub add all 'from e where not text mentions "price"  or n is not null'
        harken sub add beans 'from other where text mentions $word' --set word=cocoa
        harken profile --keywords 'oil, oil,' --expertise gold
        harken project add bread --about 'about wheat'"#;
    shell.bash(commands).ok();
    let client = connect(&broker).await;
    publish(&client, "e", stories(0..4)).await;
    assert_eq!(
        numbers(&inbox_once(&client, |it| it.candidates == 4).await),
        [0, 1, 2, 3]
    );
    let listed = shell.harken(&["inbox", "--json"]).ok();
    assert_eq!(
        listed.each("/why/0/because"),
        json!(["keyword", "project", "expertise", "subscription"])
    );
    assert_eq!(
        listed.each("/why/0/of"),
        json!([null, "bread", null, "beans"])
    );
    assert_eq!(listed.each("/why/1"), json!([null, null, null, null]));
    let profile = json!({"keywords": ["oil"], "expertise": ["gold"], "projects": ["bread"],
        "subscriptions": ["all", "beans"], "lessons": 0});
    assert_eq!(shell.harken(&["profile", "--json"]).ok().json(), [profile]);

    shell.harken(&["inbox", "dismiss", "1", "2"]).ok();
    let listed = shell.harken(&["inbox", "--newest", "--all", "--json"]).ok();
    assert_eq!(listed.each("/seen"), json!([false, false, true, true]));
    shell
        .harken(&["inbox", "open", "5"])
        .fails(1, "no item 5 in your last listing");
    shell
        .harken(&["inbox", "open", "x"])
        .fails(2, "not an item's key");
    shell
        .harken(&["inbox", "--limit", "101"])
        .fails(2, "from 1 to 100");
    shell
        .harken(&["inbox", "--topic", "none"])
        .fails(1, "no subscription `none`");
    shell
        .harken(&["profile", "--keywords", &"x".repeat(101)])
        .fails(2, "100 bytes");
    shell.harken(&["sub", "rm", "all"]).ok();
    assert_eq!(shell.harken(&["inbox"]).ok().stdout, "");
}

#[tokio::test]
async fn a_flood_hides_no_quiet_topic_and_candidates_are_bounded() {
    let broker = broker();
    let (ann, bob) = (owner(&broker, "ann").await, owner(&broker, "bob").await);
    ann.subscribe("rare", "from rare").send().await.unwrap();
    ann.subscribe("busy", "from e").send().await.unwrap();
    bob.subscribe("later", "from later")
        .batch(Duration::from_millis(50))
        .send()
        .await
        .unwrap();
    bob.subscribe("large", "from large").send().await.unwrap();
    ann.set_profile().keywords(["comet"]).send().await.unwrap();
    publish(&ann, "rare", [json!({"n": "0", "text": "a comet"})]).await;
    let events = |count: usize| (1..=count).map(|n| json!({"n": n.to_string()}));
    publish(&ann, "e", events(3000)).await;
    publish(&ann, "later", events(1500)).await;
    let inbox = inbox_once(&bob, |it| {
        it.items.first().is_some_and(|_| numbers(it)[0] == 1500)
    })
    .await;
    assert_eq!(inbox.candidates, 1000);
    assert_eq!(numbers(&inbox), Vec::from_iter((1481..=1500).rev()));
    let opened = bob.open_item(&inbox.items[7].key).await.unwrap();
    assert_eq!(opened.data.unwrap().get(), r#"{"n":"1493"}"#);
    let inbox = ann.inbox().limit(3).send().await.unwrap();
    assert_eq!(
        (inbox.candidates, numbers(&inbox)),
        (1001, vec![0, 3000, 2999])
    );
    assert_eq!(
        numbers(&ann.inbox().topic("rare").send().await.unwrap()),
        [0]
    );

    let large = (1..=24).map(|n| json!({"n": n.to_string(), "pad": " ".repeat(900_000)}));
    publish(&bob, "large", large).await;
    let mut results = bob
        .tail("large")
        .from_start()
        .start::<Value>()
        .await
        .unwrap();
    while crate::live::next(&mut results).await.unwrap()["n"] != "24" {}
    let inbox = bob
        .inbox()
        .topic("large")
        .newest(true)
        .send()
        .await
        .unwrap();
    assert!((1..10).contains(&inbox.candidates) && inbox.items.iter().all(|it| it.data.is_none()));
    assert!(
        bob.open_item("1")
            .await
            .unwrap()
            .data
            .unwrap()
            .get()
            .contains(r#""24""#)
    );
}

/// NATS 2.9.10 miscounts these, too low at first and then too high, as its map's order has it.
#[tokio::test]
async fn topics_that_end_early_or_begin_late_do_not_mislead_a_listing() {
    let broker = broker();
    let client = connect(&broker).await;
    for topic in 0..22 {
        let query = format!("from e where to = {topic}");
        let adding = client.subscribe(format!("t{topic}"), query);
        adding.send().await.unwrap();
    }
    for (first, last) in [(1, 1400), (1401, 4000)] {
        let event = |n: usize| {
            let to = match n {
                ..=300 => 2 + n % 10,
                3700.. => 12 + n % 10,
                _ => n % 2,
            };
            json!({"n": n.to_string(), "to": to})
        };
        publish(&client, "e", (first..=last).map(event)).await;
        inbox_once(&client, |it| numbers(it).first() == Some(&last)).await;
        for _ in 0..8 {
            let inbox = client.inbox().limit(1).send().await.unwrap();
            assert!(inbox.candidates >= 1000, "{}", inbox.candidates);
            assert_eq!(numbers(&inbox), [last]);
        }
    }
}

#[tokio::test]
async fn under_a_policy_it_is_its_owners_and_clicks_are_not_audited() {
    let broker = broker();
    let (root, ann, bob) = (
        owner(&broker, "root").await,
        owner(&broker, "ann").await,
        owner(&broker, "bob").await,
    );
    root.add_source("e").send().await.unwrap();
    let policy = "admin root; allow ann on e; allow bob on e hide secret;";
    root.apply_policy("policy", policy).await.unwrap();
    for client in [&ann, &bob] {
        client.subscribe("all", "from e").send().await.unwrap();
        client
            .set_profile()
            .keywords(["zebra"])
            .send()
            .await
            .unwrap();
    }
    publish(
        &root,
        "e",
        (0..3).map(|n| json!({"n": n.to_string(), "secret": "zebra"})),
    )
    .await;
    let hers = inbox_once(&ann, |it| it.candidates == 3).await;
    let his = inbox_once(&bob, |it| it.candidates == 3).await;
    assert!(json!(hers).to_string().contains("zebra") && !json!(his).to_string().contains("zebra"));

    let (key, nothing) = (&hers.items[0].key, "1-999-0@999");
    let denied = refusal(bob.open_item(key).await, Refusal::NOT_FOUND);
    assert_eq!(
        denied.replace(key, nothing),
        refusal(bob.open_item(nothing).await, Refusal::NOT_FOUND)
    );
    for key in ["1-1-0@0", "1-1-990000000000@1", "0"] {
        refusal(bob.dismiss_item(key).await, Refusal::NOT_FOUND);
    }
    ann.open_item("2").await.unwrap();
    let above = hers.items.iter().map(|it| it.key.as_str());
    bob.open_item_below(&his.items[1].key, above).await.unwrap();
    let with_her_keys = json!(bob.inbox().all(true).send().await.unwrap());
    bob.reset_inbox().await.unwrap();
    bob.open_item_below(&his.items[1].key, [nothing])
        .await
        .unwrap();
    assert_eq!(
        json!(bob.inbox().all(true).send().await.unwrap()),
        with_her_keys
    );
    assert_eq!(ann.profile().await.unwrap().lessons, 1);
    assert!(root.profile().await.unwrap().keywords.is_empty());
    let plain = Plain::connect(broker.url()).await;
    let reply = plain
        .call("harken.api.bob.inbox", json!({"topics": ["ann.all"]}))
        .await;
    assert_eq!(reply["error"]["code"], Refusal::BAD_REQUEST);

    root.audit("last", &()).await.unwrap();
    let entries = json!(root.audit_entries().read().await.unwrap()).to_string();
    assert!(entries.contains("set_profile") && entries.contains("reset_inbox"));
    assert!(
        !entries.contains("zebra") && !entries.contains("open_item"),
        "{entries}"
    );
}

#[tokio::test]
async fn an_event_with_line_breaks_is_listed_on_one_line_of_json() {
    let broker = broker();
    let (client, shell) = (connect(&broker).await, Shell::connected(broker.url()));
    client.subscribe("all", "from e").send().await.unwrap();
    let nats = Plain::connect(broker.url()).await;
    nats.send("e", "{\n  \"n\": 1\n}", &[]).await;
    inbox_once(&client, |it| it.candidates == 1).await;
    for line in ["harken inbox --json", "harken inbox open 1 --json"] {
        let listed = shell.bash(line).ok();
        assert_eq!(listed.stdout.lines().count(), 1, "{}", listed.stdout);
        assert_eq!(listed.each("/data/n"), json!([1]));
    }
}
