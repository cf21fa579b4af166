//! `harken check`: says whether a query would be accepted, and if not, why.

use super::exit::note;
use super::io::query::LocalQuery;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken check alerts.hk
  harken check 'from trades where symbol = $symbol' --set symbol=ACME
  harken check 'from topic late where carrier = \"B6\"' --topic late")]
pub(super) struct Args {
    #[command(flatten)]
    query: LocalQuery,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let mut count = 0;
    args.query.check(|_| count += 1)?;
    note(format_args!(
        "ok: {}",
        super::counted(count, "subscription")
    ));
    Ok(())
}
