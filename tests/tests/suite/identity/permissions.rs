//! A server of the user's own, with the permissions that `harken policy nats-config` prints.

use futures_util::StreamExt;
use harken_sdk::{Client, Error, Refusal};
use harken_tests::{Broker, NatsServer, PATIENCE};
use serde_json::{Value, json};

use super::{POLICY, User, log_in};
use crate::live::{HARKEN, body, caught_up, next, stored};
use crate::shell::{Shell, repository};

/// Everyone's password is `pw`.
fn printed(policy: &str) -> String {
    let shell = Shell::new();
    let printed = shell.write("p", policy).bash("harken policy nats-config p");
    let printed = printed.ok().stdout;
    let variables = printed.split("password: $").skip(1);
    let variables = variables.map(|it| it.split([',', ' ']).next().unwrap());
    String::from_iter(variables.map(|it| format!("{it}: pw\n"))) + &printed
}

struct Site {
    root: Client,
    url: String,
    _broker: Broker,
    _nats: NatsServer,
}

impl Site {
    async fn open(config: &str, policy: &str) -> Self {
        let nats = NatsServer::with_config(&format!("jetstream {{}}\n{config}"));
        let broker = Broker::start_on(HARKEN, &nats.url().replace("//", "//harken:pw@"));
        let root = log_in(&nats.url(), "root", "pw").await.unwrap();
        root.add_source("staff").send().await.unwrap();
        root.apply_policy("p", policy).await.unwrap();
        Self {
            root,
            url: nats.url(),
            _broker: broker,
            _nats: nats,
        }
    }

    async fn client(&self, user: &str) -> Client {
        log_in(&self.url, user, "pw").await.unwrap()
    }

    async fn user(&self, user: &str) -> User {
        User::log_in(&self.url, user, "pw").await
    }
}

#[tokio::test]
async fn a_user_does_her_own_work_and_reaches_nothing_of_another_s() {
    let site = Site::open(&printed(POLICY), POLICY).await;
    let (ann, bob) = (site.client("ann").await, site.client("bob").await);
    let mut live = ann
        .subscribe("pay", "from staff")
        .start::<Value>()
        .await
        .unwrap();
    bob.subscribe("pay", "from staff").send().await.unwrap();
    let mut publisher = site.client("door").await.publisher();
    let event = json!({"id": 1, "salary": 5});
    publisher.publish("staff", &event).await.unwrap();
    publisher.flush().await.unwrap();
    assert_eq!(next(&mut live).await.unwrap().data, json!({"id": 1}));
    assert_eq!(
        next(&mut stored(&bob, "pay").await).await.unwrap().data,
        event
    );

    site.user("ann").await.is_confined_as_ann().await;
    site.user("door").await.cannot_subscribe("staff").await;
    let shown = ann.subscription("bob.pay").await.unwrap_err();
    assert!(shown.code().is_some(), "{shown}");
    let read = ann.tail("bob.pay").from_start().start::<Value>().await;
    assert_eq!(read.err().unwrap().code(), Some(Refusal::FORBIDDEN));
    let as_bob = Client::builder(&site.url)
        .user("ann")
        .password("pw")
        .owner("bob");
    let denied = as_bob.connect().await.unwrap_err();
    assert!(matches!(denied, Error::Denied { .. }), "{denied}");
    assert!(
        denied
            .to_string()
            .contains("publish on `harken.api.bob.ping`")
    );
}

#[tokio::test]
async fn an_admin_acts_for_others_but_not_as_the_broker() {
    let site = Site::open(&printed(POLICY), POLICY).await;
    let as_ann = Client::builder(&site.url)
        .user("root")
        .password("pw")
        .owner("ann");
    let as_ann = as_ann.connect().await.unwrap();
    as_ann.subscribe("pay", "from staff").send().await.unwrap();
    let mut root = site.user("root").await;
    for subject in [
        "harken.log",
        "topics.ann.pay",
        "$JS.API.STREAM.DELETE.HARKEN_AUDIT",
    ] {
        root.cannot_publish(subject).await;
    }
    root.cannot_subscribe("_INBOX.>").await;
    let refused = site.root.add_user("eve").await.unwrap_err().to_string();
    assert!(refused.contains("harken policy nats-config"), "{refused}");
}

#[tokio::test]
async fn a_request_whose_reply_is_aimed_elsewhere_is_not_carried_out() {
    let site = Site::open(&printed(POLICY), POLICY).await;
    let (ann, broker) = (site.user("ann").await.nats, site.user("harken").await.nats);
    let aims = [
        "staff",
        "topics.bob.pay",
        "_INBOX_bob.x",
        "harken.api.root.remove_policy",
    ];
    let mut landed = Vec::new();
    for aim in aims {
        landed.push(broker.subscribe(aim).await.unwrap());
    }
    broker
        .request("harken.api.root.ping", "".into())
        .await
        .unwrap();
    let subscribe = json!({"name": "x", "query": "from staff"}).to_string();
    for aim in aims {
        for verb in ["subscribe", "ping", "standby"]
            .into_iter()
            .filter(|it| *it != "standby" || !aim.starts_with('_'))
        {
            let subject = format!("harken.api.ann.{verb}");
            let sent = ann.publish_with_reply(subject, aim, subscribe.clone().into());
            sent.await.unwrap();
        }
    }
    let listed = ann.request("harken.api.ann.list", "".into()).await.unwrap();
    assert_eq!(body(&listed)["subscriptions"], json!([]));
    caught_up(&site.root).await;
    for (aim, landed) in aims.into_iter().zip(&mut landed) {
        broker.publish(aim, "end".into()).await.unwrap();
        assert_eq!(next(landed).await.payload, "end", "{aim}");
    }

    // An acknowledgement gets there, but has no reply subject.
    let door = site.user("door").await.nats;
    door.publish_with_reply("staff", aims[3], "{}".into())
        .await
        .unwrap();
    assert!(body(&next(&mut landed[3]).await)["seq"].is_u64());
    caught_up(&site.root).await;
    assert!(site.root.policy().await.unwrap().is_some());
}

#[tokio::test]
async fn names_and_subjects_stay_text_in_the_configuration() {
    let odd = r#"a"},{user:"\$é#"#;
    let policy =
        format!("admin root; allow `{odd}` on staff; allow `{odd}` to publish on 'x$y\"';");
    let site = Site::open(&printed(&policy), &policy).await;
    let subscribed = site
        .client(odd)
        .await
        .subscribe("s", "from staff")
        .send()
        .await;
    assert_eq!(subscribed.unwrap().topic, format!("topics.{odd}.s"));
}

/// The recipe in `docs/identity.md`.
#[tokio::test]
async fn a_publisher_in_another_account_cannot_aim_her_acknowledgement_at_the_broker() {
    let page = std::fs::read_to_string(repository().join("docs/identity.md")).unwrap();
    let recipe = page
        .split("```")
        .find_map(|it| it.strip_prefix("text\naccounts"));
    let users = "[{user: harken, password: pw}, {user: root, password: pw}]";
    let config = format!("accounts{}", recipe.unwrap()).replace("[ … ]", users);
    let site = Site::open(&config.replace("$DOOR_PASSWORD", "pw"), POLICY).await;
    site.root
        .subscribe("all", "from staff")
        .send()
        .await
        .unwrap();
    let (door, broker) = (site.user("door").await.nats, site.user("harken").await.nats);
    let mut aimed = broker.subscribe("topics.bob.pay").await.unwrap();
    broker
        .request("harken.api.root.ping", "".into())
        .await
        .unwrap();
    let sent = door.publish_with_reply("staff", "topics.bob.pay", r#"{"n":1}"#.into());
    sent.await.unwrap();

    let mut publisher = site.client("door").await.publisher();
    publisher.publish("staff", &json!({"n": 2})).await.unwrap();
    publisher.flush().await.unwrap();
    let results = stored(&site.root, "all").await.take(2).collect::<Vec<_>>();
    let results = tokio::time::timeout(PATIENCE, results).await;
    assert!(results.unwrap().iter().all(Result::is_ok));
    broker
        .publish("topics.bob.pay", "end".into())
        .await
        .unwrap();
    assert_eq!(next(&mut aimed).await.payload, "end");
}
