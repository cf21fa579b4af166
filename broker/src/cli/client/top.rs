//! `harken sub top`: the costliest subscriptions.

use harken_sdk::Client;
use harken_sdk::wire::cost::Rank;

use crate::cli::io::listing::Format;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// Those of every owner
    #[arg(long)]
    all: bool,
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=Rank::MOST as i64))]
    limit: u16,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(client: &Client, args: Args) -> anyhow::Result<()> {
    let top = match args.all {
        true => client.top_all(args.limit.into()).await?,
        false => client.top(args.limit.into()).await?,
    };
    let header = ["OWNER", "NAME", "TIER", "WORK", "SHARE", "RESULTS", "STATE"];
    args.format.table(&top.subscriptions, header, |it| {
        [
            it.owner.clone(),
            it.name.clone(),
            it.tier.clone(),
            it.cost.work.to_string(),
            format!("{:.1}%", 100.0 * it.share),
            it.cost.results.to_string(),
            if it.paused {
                "paused".into()
            } else {
                it.cost.state.to_string()
            },
        ]
    })
}
