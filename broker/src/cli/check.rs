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
    let declared = match args.query.check(|_| count += 1)? {
        0 => String::new(),
        declared => format!(", {}", super::counted(declared, "declaration")),
    };
    note(format_args!(
        "ok: {}{declared}",
        super::counted(count, "subscription")
    ));
    Ok(())
}
