//! `harken explain`: each subscription's tier and plan.

use super::io::listing::Format;
use super::io::query::LocalQuery;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken explain 'from news where body mentions \"crude oil\" or places = \"iran\"'
  harken explain --json alerts.hk")]
pub(super) struct Args {
    #[command(flatten)]
    query: LocalQuery,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    // Nothing is printed until the whole script is known to be good.
    let mut explanations = Vec::new();
    args.query
        .check(|subscription| explanations.push(harken_matcher::explain(subscription)))?;
    args.format.paragraphs(explanations)
}
