//! Stops reading a topic, and later goes on from the last id, missing nothing.
//!
//! Start `harken serve`, then run `cargo run -p harken-sdk --example resume`.

use futures_util::{StreamExt, TryStreamExt};
use harken_sdk::{Client, DEFAULT_URL, Match, Result};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Order {
    number: u32,
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("NATS_URL").unwrap_or(DEFAULT_URL.into());
    run(&url).await.map(drop)
}

pub(crate) async fn run(url: &str) -> Result<Vec<u32>> {
    let client = Client::connect(url).await?;
    let orders = client
        .subscribe("all_orders", "from orders")
        .start()
        .await?;

    let mut publisher = client.publisher();
    for number in 1..=4 {
        publisher.publish("orders", &Order { number }).await?;
    }
    publisher.flush().await?;

    let mut handled: Vec<Match<Order>> = orders.take(2).try_collect().await?;
    // A real reader would store this id together with the work that it has done.
    let bookmark = handled[1].id;

    let rest = client.tail("all_orders").resume(bookmark).start().await?;
    handled.extend(rest.take(2).try_collect::<Vec<_>>().await?);
    for order in &handled {
        println!("{}: order {}", order.id, order.number);
    }
    Ok(handled.iter().map(|order| order.number).collect())
}
