//! Budgets, rate limits and refusals.

use super::league::{League, NAMES};
use super::{ASK_WATCHLIST, TAKE_VISITS, VISITS, WATCHLIST, sale, total, visit};
use crate::shell::repository;

const NOISE: &str = "epsilon = 0.5\nbudget = 1.0";

#[tokio::test(flavor = "multi_thread")]
async fn a_budget_survives_a_restart_and_a_round_that_lacks_a_party_costs_none() {
    let mut league = League::found().await;
    for (member, name) in league.members.iter_mut().zip(NAMES) {
        member.declare(&total(name, NOISE).replace("10s", "3s"));
        member.publish("sales", [sale("a", 10)]).await;
    }
    let [north, south, east] = &mut league.members;
    north.start();
    south.start();
    north.ask("sales").fails(1, "east did not answer within 3s");
    for (member, name) in [&mut *north, south, east].into_iter().zip(NAMES) {
        member.declare(&total(name, NOISE));
        member.start();
    }
    let answers = [north.ask("sales").ok(), south.ask("sales").ok()];
    let sums = answers.map(|it| it.each("/totals/0/sum_amount"));
    // The noise is in the millions.
    assert!(sums[0] != sums[1] && sums[0][0].is_number(), "{sums:?}");
    for member in [&mut *north, south, east] {
        member.start();
    }
    east.ask("sales").fails(1, "budget");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watchlist_answers_only_its_peers_and_within_a_limit_that_survives_a_restart() {
    let mut league = League::found().await;
    let [north, south, east] = &mut league.members;
    north.publish("sales", [sale("a", 10)]).await;
    for (member, sections) in [
        (&mut *north, WATCHLIST),
        (south, ASK_WATCHLIST),
        (east, ASK_WATCHLIST),
    ] {
        member.declare(sections);
        member.start();
    }
    east.ask("suspects a")
        .fails(1, "north refused: it declares no such export for you");
    assert_eq!(north.until_audited("refusal").await.detail["peer"], "east");
    south.ask("suspects").fails(1, "this has 0");
    south.ask("suspects a b").ok();
    south.ask("suspects c").ok();
    north.start();
    south
        .ask("suspects a")
        .fails(1, "the limit is 16 keys in 1d");
}

/// The fixture is north's folder, with its budget spent, a release unsent and some baskets counted.
#[tokio::test(flavor = "multi_thread")]
async fn a_folder_of_format_1_opens_with_its_budget_and_its_unsent_release() {
    let mut league = League::found().await;
    let [north, south, _] = &mut league.members;
    let fixture = repository().join("broker/src/gateway/fixtures/1");
    let copy = format!("cp {:?}/*.json harken-gateway", fixture.to_str().unwrap());
    north.shell.bash(&copy).ok();
    let watchlist = WATCHLIST.replace("1d", "36500d");
    let import = "[import.tills]\nowner = 'ann'\npeer = 'east'\nexport = 'tills'";
    north.declare(&[&total("north", NOISE), VISITS, &watchlist, import].concat());
    south.declare(&format!("{TAKE_VISITS}{ASK_WATCHLIST}"));
    north.start();
    south.start();
    north.ask("sales").fails(1, "budget");
    assert_eq!(south.arrivals("visits", 100).await[0]["ward"], "WARD-7");
    south.ask("suspects a").fails(1, "the limit is 16 keys");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_owner_cannot_slip_other_results_into_her_export() {
    let mut league = League::found().await;
    let [north, south, _] = &mut league.members;
    north.declare(VISITS);
    south.declare(TAKE_VISITS);
    north.start();
    south.start();
    north.publish("visits", (0..100).map(visit)).await;
    south.arrivals("visits", 100).await;
    let sub = |words: &str| {
        north
            .shell
            .bash(&format!("harken sub {words} --owner liaison"))
    };
    let feed = sub("ls --json").ok().each("/name")[0]
        .as_str()
        .unwrap()
        .to_owned();
    sub(&format!("edit {feed} 'from sales'")).fails(1, "kept for a gateway");
    north
        .shell
        .write("f.hk", format!("subscription `{feed}` = from sales;"));
    sub("apply f.hk").fails(1, "kept for a gateway");

    north.stop();
    let again = format!(
        "harken sub rm {feed} --owner liaison
        harken sub add {feed} 'from visits' --since 2020-01-01 --owner liaison"
    );
    north.shell.bash(&again).ok();
    north.start();
    assert_eq!(
        north.until_audited("loss").await.detail["reason"],
        "its subscription was removed"
    );
    north.publish("visits", (100..200).map(visit)).await;
    let later = &south.arrivals("visits", 200).await[100..];
    assert!(later.iter().all(|it| it["cost"].as_f64() >= Some(11_000.0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_that_waits_does_not_outlast_its_declaration() {
    let mut league = League::found().await;
    let [north, south, _] = &mut league.members;
    north.declare(VISITS);
    north.start();
    north.publish("visits", (0..100).map(visit)).await;
    north.until_audited("release").await;
    north.declare(&VISITS.replace("other.ward", "# other.ward"));
    north.start();
    north.until_audited("loss").await;
    south.declare(TAKE_VISITS);
    south.start();
    north.publish("visits", (0..100).map(visit)).await;
    assert!(south.arrivals("visits", 1).await[0].get("ward").is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_owner_without_a_rule_gives_a_refusal_and_not_an_empty_answer() {
    let mut league = League::found().await;
    let [north, south, _] = &mut league.members;
    north.publish("sales", [sale("a", 10)]).await;
    north.root.apply_policy("p", "admin root;").await.unwrap();
    for (member, sections) in [(north, WATCHLIST), (south, ASK_WATCHLIST)] {
        member.declare(sections);
        member.start();
    }
    south.ask("suspects a").fails(1, "its query failed");
}
