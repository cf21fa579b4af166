//! Provisional results, which come from ahead of the engine.

use std::time::Duration;

use async_nats::Subscriber;
use futures_util::{FutureExt, StreamExt};
use rustix::process::Signal;
use serde_json::json;

use super::{Office, POLICY, masked, staff};
use crate::live::{Plain, body, next, status_once};

const FRESH: Duration = Duration::from_secs(1);
const SKIPPED: &str = "harken_provisional_skipped_total";

/// An office whose engine is stuck in one message for as long as the test runs.
struct Jam {
    office: Office,
    plain: Plain,
    provisional: Subscriber,
}

impl Jam {
    async fn start() -> Self {
        let office = Office::open().await;
        let slow = "from vault as a join vault as b where a.n + b.n < 0 within 10m";
        office.root.subscribe("slow", slow).send().await.unwrap();
        let mut warnings = Vec::new();
        for (name, query) in [
            ("all", "from staff"),
            ("probe", "from staff where salary > 0"),
            ("reports", "from reports"),
        ] {
            let fresh = office.fraud.subscribe(name, query).fresh(FRESH);
            warnings.extend(fresh.send().await.unwrap().warnings);
        }
        assert!(warnings.len() == 1 && warnings[0].message.contains("rests on a table"));
        status_once(&office.root, |it| it.load.fresh == 3).await;
        let plain = Plain::connect(office.broker.url()).await;
        let provisional = plain.listen("provisional.>").await;
        let events = Vec::from_iter((0..50_000).map(|n| json!({ "n": n })));
        plain.send("vault", json!(events).to_string(), &[]).await;
        Self {
            office,
            plain,
            provisional,
        }
    }

    async fn publish(plain: &Plain, round: Option<&str>) {
        let mut events = staff();
        if let Some(round) = round {
            events[2]["round"] = round.into();
        }
        plain.send("reports", r#"{"id":1}"#, &[]).await;
        plain.send("staff", json!(events).to_string(), &[]).await;
        tokio::time::sleep(FRESH / 20).await;
    }

    /// Puts a revocation in the log, and checks that the lane gives nothing of what follows it.
    async fn revoke_and_end(mut self) {
        let root = self.office.root.clone();
        let revoked = POLICY.replace("\"EU\"", "\"Mars\"");
        let mut records = self.plain.listen("harken.log").await;
        let applying = tokio::spawn(async move { root.apply_policy("revoked", revoked).await });
        while !next(&mut records)
            .await
            .payload
            .windows(4)
            .any(|it| it == b"Mars")
        {}

        let skipped = self.office.broker.metric(SKIPPED);
        while self.office.broker.metric(SKIPPED) < skipped + 20.0 {
            for _ in 0..5 {
                Self::publish(&self.plain, Some("after")).await;
            }
            while let Some(Some(result)) = self.provisional.next().now_or_never() {
                assert_eq!(body(&result), masked());
            }
        }
        assert!(!applying.is_finished());
        self.office.broker.end(Signal::KILL);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_lane_masks_and_stops_at_a_change_that_the_engine_has_yet_to_reach() {
    let mut jam = Jam::start().await;
    let publishing = async {
        loop {
            Jam::publish(&jam.plain, None).await;
        }
    };
    let checking = async {
        for _ in 0..5 {
            let result = next(&mut jam.provisional).await;
            assert_eq!(result.subject.as_str(), "provisional.fraud_desk.all");
            assert_eq!(body(&result), masked());
        }
    };
    tokio::select! {
        _ = publishing => {}
        () = checking => {}
    }
    jam.revoke_and_end().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_finds_a_change_in_the_backlog_that_it_jumps_over() {
    Jam::start().await.revoke_and_end().await;
}
