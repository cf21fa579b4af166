//! `harken status`: the broker's size, lag and sources.

use harken_lang::Duration;
use harken_sdk::{Load, LoadMode, ShardStatus};
use indicatif::HumanBytes;

use super::moment::span;
use super::{Connection, source};
use crate::cli::io::listing::{Format, json_lines, print_line};

/// Under a policy, the lines after these are for admins.
const LINES_FOR_ALL: usize = 3;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken status
  harken status --json --nats nats://nats.internal:4222")]
pub(crate) struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let status = args.connection.connect().await?.status().await?;
    if args.format.json {
        return json_lines([status]);
    }
    let mut subscriptions = status.subscriptions.values().sum::<u64>().to_string();
    for (tier, count) in status.subscriptions.iter().filter(|(_, count)| **count > 0) {
        subscriptions += &format!(", {tier}: {count}");
    }
    if status.paused > 0 {
        subscriptions += &format!("; {} paused", status.paused);
    }
    let lines = [
        (
            "broker",
            format!("{} on NATS {}", status.version, status.nats_version),
        ),
        (
            "log",
            format!(
                "epoch {}, position {}, lag {}, checkpoint at {}",
                status.epoch, status.position, status.lag, status.checkpoint
            ),
        ),
        ("load", load(&status.load, status.withheld)),
        (
            "archive",
            format!(
                "position {}, {} rows, {} in {}",
                status.archive.position,
                status.archive.rows,
                HumanBytes(status.archive.bytes),
                status.archive.location
            ),
        ),
        ("subscriptions", subscriptions),
        ("waiting", format!("{} events", status.waiting)),
        ("memory", HumanBytes(status.state_bytes).to_string()),
    ];
    let told = if status.withheld {
        LINES_FOR_ALL
    } else {
        lines.len()
    };
    for (label, value) in &lines[..told] {
        print_line(format_args!("{label:<15}{value}"))?;
    }
    if status.load.fresh + status.load.provisional > 0 {
        print_line(format_args!("{:<15}{}", "fresh", lane(&status.load)))?;
    }
    if status.archive.missed > 0 {
        let missed = status.archive.missed;
        print_line(format_args!(
            "{:<15}the archive lacks {missed} purged messages",
            "warning"
        ))?;
    }
    for problem in &status.problems {
        print_line(format_args!("{:<15}{problem}", "problem"))?;
    }
    if status.shards.len() > 1 && !status.withheld {
        for shard in &status.shards {
            let label = format!("shard {}", shard.shard);
            print_line(format_args!("{label:<15}{}", describe(shard)))?;
        }
    }
    print_line("")?;
    source::list(&status.sources, args.format)
}

fn describe(shard: &ShardStatus) -> String {
    let Some(broker) = &shard.broker else {
        return "no leader".to_owned();
    };
    format!(
        "{broker}; lag {}, {} subscriptions, {}",
        shard.lag,
        shard.subscriptions,
        HumanBytes(shard.state_bytes)
    )
}

fn load(load: &Load, is_withheld: bool) -> String {
    if is_withheld {
        return format!("{}, {} behind", load.mode, roughly(load.delay_ms));
    }
    if load.mode == LoadMode::Normal {
        return format!("normal, {} messages a second", load.arrival_rate);
    }
    let outlook = match load.catch_up_ms {
        Some(ms) => format!("caught up in {}", roughly(ms)),
        None => "not catching up".to_owned(),
    };
    format!(
        "{}, {} behind; {} messages a second in, {} out; {} of work owed, {outlook}",
        load.mode,
        roughly(load.delay_ms),
        load.arrival_rate,
        load.service_rate,
        roughly(load.owed_ms)
    )
}

fn lane(load: &Load) -> String {
    match load.provisional {
        0 => format!("{}, all exact", load.fresh),
        running => format!(
            "{}; {running} in the provisional lane, which sheds {:.0}%",
            load.fresh,
            load.shed * 100.0
        ),
    }
}

fn roughly(ms: u64) -> Duration {
    span(if ms < 1000 { ms } else { ms - ms % 1000 })
}
