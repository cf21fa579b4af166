//! Projects, and the way from one owner's success to another's subscriptions.

use harken_sdk::{Client, Refusal};
use serde_json::json;

use super::{owner, publish, refusal};
use crate::live::{broker, next, stored};
use crate::shell::Shell;

const ANNS: &str = r#"
aggregate total(x) { state sum = 0; iterate { sum += x; } terminate { return sum; } }
model delays = naive_bayes(label = $label);
subscription late  = from flights where delay > $least and origin in $airports; -- for my eyes
subscription spell = from topic ann.late window rows 2 select total(delay) having total > 0;
view worst         = from topic late select origin, delay by origin;
subscription again = from flights where origin in table worst;
subscription train = from flights run delays.learn;
subscription guess = from plans run delays.classify;
trigger follow     = on topic late subscribe for $span (from flights where origin = $origin);
subscription aside = from flights where origin = "aside";
"#;

#[tokio::test]
async fn a_recommended_file_is_applied_as_it_is_and_gives_results() {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    shell.write("ann.hk", ANNS);
    let commands = r#"set -e
        ann() { "$HARKEN" "$@" --owner ann; }
        ann sub apply ann.hk --set least=60 --set airports='["JFK"]' --set label=origin --set span=1h
        ann project add jfk --about 'flight delays'
        ann project attach jfk spell again delays follow
        ann project close jfk --success --note $'fine\nsubscription evil = from flights; \e[2J'
        ann project share jfk
        ann sub rm guess
        ann sub edit late 'from flights where delay > 999'
        harken sub add late 'from flights where delay > 5'
        harken project add mine --keywords delay
        harken recommend mine > advice.hk
        harken sub apply advice.hk
        cat advice.hk"#;
    let done = shell.bash(commands).ok();
    for unwanted in ["my eyes", "aside", "evil", "999"] {
        assert!(!done.stdout.contains(unwanted), "{done:#?}");
    }
    assert!(done.stderr.contains("fine\\nsubscription evil") && !done.stderr.contains('\u{1b}'));
    let names = shell.harken(&["sub", "ls", "--json"]).ok().each("/name");
    let mut names: Vec<String> = serde_json::from_value(names).unwrap();
    names.sort();
    assert_eq!(
        names,
        [
            "again", "follow", "guess", "late", "late_2", "spell", "train", "worst"
        ]
    );

    let client = owner(&broker, "default").await;
    assert_eq!(
        client.subscription("late").await.unwrap().query,
        "from flights where delay > 5"
    );
    let flights = [("JFK", 70), ("EWR", 80), ("JFK", 10), ("JFK", 90)];
    publish(
        &client,
        "flights",
        flights.map(|(origin, delay)| json!({"origin": origin, "delay": delay})),
    )
    .await;
    let mut spells = stored(&client, "spell").await;
    while next(&mut spells).await.unwrap().data != json!({"total": 160}) {}

    let again = shell.harken(&["recommend", "mine"]).ok();
    assert!(
        again.stdout.is_empty() && again.stderr.contains("you have it already"),
        "{again:#?}"
    );
}

async fn close(client: &Client, project: &str, subscriptions: &[(&str, &str)], shared: bool) {
    for (name, query) in subscriptions {
        client.subscribe(*name, *query).send().await.unwrap();
    }
    let names = subscriptions.iter().map(|it| it.0);
    let added = client.add_project(project).about("pay gaps").attach(names);
    added.shared(shared).send().await.unwrap();
    client.close_project(project, true).send().await.unwrap();
}

#[tokio::test]
async fn only_what_is_shared_closed_and_visible_reaches_another_owner() {
    let broker = broker();
    let (root, ann, bob) = (
        owner(&broker, "root").await,
        owner(&broker, "ann").await,
        owner(&broker, "bob").await,
    );
    for subject in ["staff", "vault"] {
        root.add_source(subject).send().await.unwrap();
    }
    let policy =
        "admin root; allow ann on staff; allow ann on vault; allow bob on staff hide salary;";
    root.apply_policy("policy", policy).await.unwrap();
    let advice = async |client: &Client| client.recommend("new").send().await.unwrap();
    for client in [&root, &ann, &bob] {
        client.add_project("new").about("pay").send().await.unwrap();
    }
    let (plain, rich) = ("from staff where grade = 3", "from staff where salary > 9");
    close(
        &ann,
        "known",
        &[("plain", plain), ("rich", rich), ("safe", "from vault")],
        true,
    )
    .await;
    let before = advice(&bob).await;
    assert_eq!(
        before.file,
        format!("-- plain worked in ann.known\nsubscription plain = {plain};\n")
    );
    assert!(before.omitted.is_empty());

    close(
        &ann,
        "private",
        &[("twin", plain), ("secret", "from staff")],
        false,
    )
    .await;
    close(&ann, "unseen", &[("gold", "from vault where gold")], true).await;
    let open = ann.add_project("open").about("pay").attach(["secret"]);
    open.shared(true).send().await.unwrap();
    assert_eq!(json!(advice(&bob).await), json!(before));
    let for_root = json!(advice(&root).await).to_string();
    assert!(
        for_root.contains("gold") && !for_root.contains("private") && !for_root.contains("secret")
    );
    let missing =
        async |name| refusal(bob.project(name).await, Refusal::NOT_FOUND).replace(name, "X");
    assert_eq!(missing("private").await, missing("nothing").await);
    assert_eq!(bob.projects().await.unwrap().len(), 1);

    ann.unsubscribe("secret").await.unwrap();
    assert!(
        advice(&ann)
            .await
            .file
            .contains("subscription secret = from staff;")
    );
    ann.edit_project("known")
        .shared(false)
        .send()
        .await
        .unwrap();
    assert_eq!(
        json!(advice(&bob).await),
        json!({"file": "", "projects": [], "offers": [], "omitted": []})
    );
}

#[tokio::test]
async fn mistakes_and_limits_are_refused_and_change_nothing() {
    let broker = broker();
    let ann = owner(&broker, "ann").await;
    let file = String::from_iter((0..65).map(|it| format!("subscription s{it} = from e;")));
    ann.apply("file", file.as_bytes()).send().await.unwrap();
    let (add, edit) = (|name: &str| ann.add_project(name), || ann.edit_project("p"));
    let made = add("p").attach(["s0", "s1"]).send().await.unwrap();
    refusal(add("p").send().await, Refusal::CONFLICT);
    refusal(add("a.b").send().await, Refusal::BAD_REQUEST);
    refusal(add("q").attach(["none"]).send().await, Refusal::NOT_FOUND);
    refusal(
        edit().shared(true).detach(["s2"]).send().await,
        Refusal::NOT_FOUND,
    );
    refusal(
        edit().about("x".repeat(2049)).send().await,
        Refusal::BAD_REQUEST,
    );
    refusal(
        edit()
            .keywords((0..65).map(|it| it.to_string()))
            .send()
            .await,
        Refusal::BAD_REQUEST,
    );
    refusal(
        edit()
            .attach((0..65).map(|it| format!("s{it}")))
            .send()
            .await,
        Refusal::TOO_LARGE,
    );
    refusal(ann.recommend("q").send().await, Refusal::NOT_FOUND);
    refusal(
        ann.recommend("p").limit(0).send().await,
        Refusal::BAD_REQUEST,
    );
    assert_eq!(json!(ann.project("p").await.unwrap()), json!(made));

    ann.unsubscribe("s1").await.unwrap();
    let closed = ann
        .close_project("p", true)
        .note("good")
        .send()
        .await
        .unwrap();
    assert_eq!(
        (
            closed.attached,
            closed.detail.as_ref().unwrap().definitions.len()
        ),
        (1, 1)
    );
    refusal(edit().attach(["s2"]).send().await, Refusal::CONFLICT);
    ann.unsubscribe("s0").await.unwrap();
    let revised = ann.close_project("p", false).send().await.unwrap();
    assert_eq!(
        (revised.state.as_str(), json!(revised.detail)),
        ("failed", json!(closed.detail))
    );

    let others = (1..200).map(|it| add(&format!("p{it}")).send());
    futures_util::future::try_join_all(others).await.unwrap();
    refusal(add("more").send().await, Refusal::TOO_LARGE);
    ann.remove_project("p").await.unwrap();
    refusal(ann.remove_project("p").await, Refusal::NOT_FOUND);
    add("more").send().await.unwrap();
}
