//! Matches events against a table that changes while the subscription runs.
//!
//! Start `harken serve`, then run `cargo run -p harken-sdk --example watchlist`.

use futures_util::{StreamExt, TryStreamExt};
use harken_sdk::{Client, DEFAULT_URL, Result};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Alert {
    ip: String,
    reason: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("NATS_URL").unwrap_or(DEFAULT_URL.into());
    run(&url).await.map(drop)
}

pub(crate) async fn run(url: &str) -> Result<Vec<String>> {
    let client = Client::connect(url).await?;
    client
        .put_table(
            "blocked",
            "ip",
            [json!({"ip": "203.0.113.7", "reason": "botnet"})],
        )
        .await?;
    let query = "from logins where ip in table blocked select ip, lookup(blocked, ip).reason";
    let alerts = client
        .subscribe("blocked_logins", query)
        .start::<Alert>()
        .await?;

    let mut publisher = client.publisher();
    publisher
        .publish("logins", &json!({"ip": "203.0.113.7"}))
        .await?;
    publisher
        .publish("logins", &json!({"ip": "198.51.100.2"}))
        .await?;
    // An event sees the table as it is when the event is stored.
    publisher.flush().await?;
    client
        .set_row(
            "blocked",
            json!({"ip": "198.51.100.2", "reason": "scanner"}),
        )
        .await?;
    publisher
        .publish("logins", &json!({"ip": "198.51.100.2"}))
        .await?;
    publisher.flush().await?;

    let alerts = alerts
        .take(2)
        .inspect_ok(|alert| println!("{}: {}", alert.ip, alert.reason));
    alerts.map_ok(|alert| alert.data.reason).try_collect().await
}
