//! Subscribes with a bound parameter, publishes, and reads typed results.
//!
//! Start `harken serve`, then run `cargo run -p harken-sdk --example trades`.

use futures_util::StreamExt;
use harken_sdk::{Client, DEFAULT_URL, Result};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Trade {
    symbol: String,
    price: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("NATS_URL").unwrap_or(DEFAULT_URL.into());
    run(&url).await.map(drop)
}

pub(crate) async fn run(url: &str) -> Result<Vec<f64>> {
    let client = Client::connect(url).await?;
    let dear = client
        .subscribe("dear", "from trades where symbol = $symbol and price > 100")
        .bind("symbol", "ACME")
        .start::<Trade>()
        .await?;

    let mut publisher = client.publisher();
    for (symbol, price) in [
        ("ACME", 99.0),
        ("ACME", 101.5),
        ("ZINC", 180.0),
        ("ACME", 250.0),
    ] {
        publisher
            .publish(
                "trades",
                &Trade {
                    symbol: symbol.into(),
                    price,
                },
            )
            .await?;
    }
    publisher.flush().await?;

    let mut prices = Vec::new();
    let mut dear = dear.take(2);
    while let Some(trade) = dear.next().await {
        let trade = trade?;
        println!("{} {} at {}", trade.time, trade.symbol, trade.price);
        prices.push(trade.price);
    }
    client.unsubscribe("dear").await?;
    Ok(prices)
}
