//! The flags that make brokers a cluster.

use anyhow::{Result, ensure};
use harken_lang::Duration;
use harken_matcher::MOST_SHARDS;

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Scale-out")]
pub(in crate::serve) struct Settings {
    /// Split the subscriptions over at least this many engines, which the brokers share out
    #[arg(long, value_name = "N", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MOST_SHARDS)))]
    pub(in crate::serve) shards: u16,

    /// Have a NATS cluster keep at least this many copies of each of the broker's streams
    #[arg(long, value_name = "R", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=5))]
    pub(in crate::serve) replicas: u8,

    /// Take a shard over from a broker that has not answered for this long
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = lease)]
    pub(super) takeover_after: Duration,
}

fn lease(text: &str) -> Result<Duration> {
    let period: Duration = text.parse()?;
    ensure!(
        period.to_std() >= super::balance::RECONNECTION,
        "it must be at least 2s, which a leader may need to connect again"
    );
    Ok(period)
}
