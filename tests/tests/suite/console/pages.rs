//! An analyst at the console, in headless Chromium.

use harken_tests::Browser;
use harken_tests::key::{CONTROL, ENTER, ESCAPE, TAB};
use serde_json::json;

use super::{Office, publish};
use crate::live::{Plain, broker, connect};

const MARKUP: &str = "<img src=x onerror=window.ran=1><b>bold</b>";

/// Goes to a page by its shortcut.
#[track_caller]
fn go(browser: &Browser, key: &str, title: &str) {
    browser.press(&[ESCAPE, ESCAPE]);
    browser.lacks("dialog");
    browser.press(&["g", key]);
    browser.sees("h1", title);
}

#[track_caller]
fn assert_markup_is_text(browser: &Browser, place: &str) {
    browser.sees(place, MARKUP);
    let made = "document.querySelectorAll(':is(main, dialog) :is(img, b)').length";
    assert_eq!(browser.eval(made), 0);
}

#[tokio::test]
async fn from_an_empty_broker_to_live_results_and_through_every_page() {
    let broker = broker();
    let client = connect(&broker).await;
    let browser = Browser::open(broker.http_port());

    browser.sees("#fields", "Nothing has been published yet");
    browser.click("#fields button");
    let first = r#"{"card":"a","amount":5,"id":18446744073709551615}"#;
    browser.press(&["payments", TAB, first, ENTER]);
    browser.press(&[r#"{"card":"b","amount":700}"#, CONTROL, ENTER]);
    browser.sees(".toasts", "Published 2 events");
    browser.sees("#fields", "payments");

    // Completion of a source, a keyword and a field; errors and the tier as the text changes.
    browser.click("#query");
    for (typed, offered) in [("from pa", "payments"), (" wh", "where"), ("am", "amount")] {
        browser.press(&[typed]);
        browser.sees("#completions [aria-selected=true]", offered);
        browser.press(&[TAB]);
    }
    assert_eq!(browser.sees("#query", ""), "from payments where amount");
    browser.sees(".lines .t-keyword", "where");
    browser.press(&[" > "]);
    browser.sees("#problems", "H0001");
    browser.sees(".lines .marked-bad", "");
    browser.press(&["100"]);
    browser.lacks("#problems .problem");
    browser.sees("#tier", "filter");
    browser.press(&[" or amount < 0"]);
    browser.sees("#tier", "boolean");

    browser.press(&[CONTROL, ENTER]);
    browser.sees("#found", "1 result");
    browser.sees("#backtest tbody", "700");
    browser.sees("#backtest .bar", "");
    assert!(client.search("").send().await.unwrap().total == 0);

    browser.press(&[CONTROL, "."]);
    browser.sees("#verdict h3", "The event");
    browser.click("#event");
    browser.press(&[CONTROL, "a"]);
    browser.press(&[r#"{"amount":"150"}"#]);
    let verdict = browser.sees("#verdict", r#"amount is "150""#);
    assert!(verdict.contains("does not match"), "{verdict}");

    browser.press(&[CONTROL, "s"]);
    browser.sees("dialog", "Save the subscription");
    browser.press(&["large", ENTER]);
    browser.sees("#feed", "Waiting for results");
    let saved = client.subscription("large").await.unwrap();
    assert_eq!(
        saved.query,
        "from payments where amount > 100 or amount < 0"
    );
    let events = [
        json!({"card": "small", "amount": 1}),
        json!({"card": MARKUP, "amount": 900, MARKUP: u64::MAX}),
    ];
    publish(&client, "payments", events).await;
    assert_markup_is_text(&browser, "#feed tbody");
    let feed = browser.sees("#feed", "18446744073709551615");
    assert!(!feed.contains("small"), "{feed}");

    browser.press(&["j", ENTER]);
    browser.sees("dialog .verdict", "amount is 900");
    browser.sees("dialog .trace ol", "payments");
    assert_markup_is_text(&browser, "dialog .tree");
    browser.click("dialog h4 a");
    assert_markup_is_text(&browser, "main .trace ol");

    let file = r#"model kinds = naive_bayes(label = "card");
        subscription train = from topic large run kinds.learn;
        subscription guess = from payments run kinds.classify;
        subscription huge = from payments where amount > 5000;"#;
    client.apply("file", file.as_bytes()).send().await.unwrap();
    let event = json!({"card": MARKUP, "amount": 901});
    publish(&client, "payments", [event.clone(), event]).await;
    let plain = Plain::connect(broker.url()).await;
    plain.send("payments", format!("{{{MARKUP}"), &[]).await;
    publish(
        &client,
        "payments",
        [json!({"card": "opec", "amount": 902})],
    )
    .await;

    go(&browser, "g", "Graph");
    for node in ["payments", "large", "kinds.learn", "guess"] {
        browser.sees("#graph .node", node);
    }
    assert_eq!(browser.eval("document.querySelectorAll('.edge').length"), 6);
    go(&browser, "m", "Models");
    browser.click("tr[data-row]");
    assert_markup_is_text(&browser, ".learnt");
    browser.sees(".results", "prediction");
    go(&browser, "l", "Load");
    browser.sees("#figures", "Lag");
    browser.sees("#costliest", "guess");
    go(&browser, "r", "Rejected input");
    assert_markup_is_text(&browser, "#rejects");
    go(&browser, "o", "Sources");
    browser.click("#sources tr[data-row]");
    assert_markup_is_text(&browser, ".results");

    go(&browser, "i", "Inbox");
    assert_markup_is_text(&browser, "#inbox");
    browser.click("#keywords");
    browser.press(&["opec"]);
    browser.click("#save-profile");
    let best = browser.sees("#inbox li:first-child .reasons", "Your keywords");
    assert!(best.contains("opec"), "{best}");
    browser.click("#inbox li:last-child");
    browser.sees("#inbox .seen", "");
    assert_eq!(client.profile().await.unwrap().lessons, 1);

    go(&browser, "s", "Subscriptions");
    browser.sees("#place", "4 subscriptions");
    browser.press(&["/", "5000"]);
    browser.sees("#place", "1 subscription");
    browser.press(&[ENTER, ENTER]);
    browser.sees("h1", "huge");
    let similar = browser.sees("#similar summary", "large");
    assert!(similar.contains("wider"), "{similar}");
    browser.press(&["p"]);
    browser.sees("h1", "paused");
    browser.press(&["e"]);
    browser.sees("#query:focus", "5000");
    browser.press(&[CONTROL, "a"]);
    browser.press(&["from payments where amount > $least "]);
    browser.click("input[name=least]");
    browser.press(&["7", CONTROL, "s"]);
    browser.sees(".toasts", "Changed");
    let edited = client.subscription("huge").await.unwrap();
    assert_eq!(edited.parameters["least"].get(), "7");

    let background = || browser.eval("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.sees("#feed-state", "Live");
    browser.press(&["t"]);
    assert_ne!(background(), light);

    let foreign = "performance.getEntriesByType('resource')\
        .filter(it => !it.name.startsWith(location.origin)).length";
    assert_eq!(browser.eval(foreign), 0);
    assert!(browser.eval("window.ran").is_null());
    assert_eq!(browser.errors(), [""; 0]);
}

#[tokio::test]
async fn under_a_policy_an_owner_signs_in_and_sees_only_what_is_hers() {
    let office = Office::open().await;
    let browser = Browser::open(office.broker.http_port());
    let assert_masked = || {
        let page = browser.eval("document.documentElement.outerHTML");
        for hidden in ["SECRET", "salary", "vault"] {
            assert!(!page.to_string().contains(hidden), "{}", browser.text());
        }
    };

    browser.sees("#name:focus", "");
    browser.press(&["ann", TAB, "wrong", ENTER]);
    browser.sees(".notice", "password is wrong");
    browser.press(&[&office.anns_password, ENTER]);
    browser.sees("#fields", "staff");
    assert_eq!(browser.eval("document.cookie"), "");
    assert_masked();

    browser.press(&["from staff ", CONTROL, ENTER]);
    browser.sees("#found", "1 result");
    browser.sees("#fields", "region");
    assert_masked();
    browser.press(&[CONTROL, "s"]);
    browser.sees("dialog", "Save the subscription");
    browser.press(&["hires", ENTER]);
    browser.sees("#feed", "Waiting for results");
    browser.sees("#similar", "None is like this one");
    office.hire("Grace").await;
    browser.click("#feed tr[data-row]");
    browser.sees("dialog .trace ol", "Grace");
    assert_masked();

    for (key, title, place, text) in [
        ("s", "Subscriptions", "#place", "1 subscription"),
        ("o", "Sources", "#sources", "you see a part"),
        ("g", "Graph", "#graph", "hires"),
        ("l", "Load", "#costliest", "hires"),
    ] {
        go(&browser, key, title);
        browser.sees(place, text);
        assert_masked();
    }

    // The session ends with her login, without her doing anything.
    office.root.reset_password("ann").await.unwrap();
    browser.sees("h1", "Sign in");
    assert!(!browser.text().contains("hires"));
    assert_eq!(browser.errors(), [""; 0]);
}
