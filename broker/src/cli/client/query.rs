//! `harken query`: a backtest in the broker, printed as `run` prints.

use harken_lang::Text;
use harken_sdk::Envelopes;
use harken_sdk::wire::archive::SCRIPT_BYTES;

use super::moment::Period;
use super::{Connection, show};
use crate::cli::io::envelope::Envelope;
use crate::cli::io::file::read_text;
use crate::cli::io::grid::harmless;
use crate::cli::io::listing::print_line;
use crate::cli::io::printer::{Output, Printer};
use crate::cli::io::query::{self, Parameters};
use crate::cli::io::report::Report;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken query 'from flights where dep_delay > 60' --since 2013-01-01 --until 2013-02-01
  harken query alerts.hk --since 7d --count
  harken query 'from topic late window tumbling 1d select count()'")]
pub(crate) struct Args {
    /// A file of subscriptions, or the text of a query
    query: String,
    #[command(flatten)]
    parameters: Parameters,
    #[command(flatten)]
    period: Period,
    /// Print only the number of results
    #[arg(long)]
    count: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let report = Report::new();
    let (origin, reader) = query::open(&args.query, &report)?;
    let text = read_text(&origin, reader, SCRIPT_BYTES)?;

    let mut query = args.connection.connect().await?.query(text).origin(origin);
    for (name, value) in &args.parameters.bindings {
        query = query.bind(name, value);
    }
    if let Some(since) = args.period.since {
        query = query.since(since);
    }
    if let Some(until) = args.period.until {
        query = query.until(until);
    }
    if args.count {
        query = query.count_only();
    }
    let results = query.start().await?;
    report.aside(|| show(results.warnings()));
    let count = print(results, Printer::new(args.output, &report), &report).await?;
    if args.count {
        report.aside(|| print_line(count))?;
    }
    report.finish()
}

/// Prints all of a query or an export, with progress, and says how many it found.
pub(super) async fn print(
    mut envelopes: Envelopes,
    mut printer: Printer,
    report: &Report,
) -> anyhow::Result<u64> {
    let printed = async {
        while let Some(page) = envelopes.next_page().await? {
            report.show_rows(envelopes.progress());
            for envelope in page {
                let headers = envelope.headers.iter();
                let headers: Vec<(Text, Text)> =
                    headers.map(|(name, it)| (name.into(), it.into())).collect();
                printer.push(&Envelope {
                    subject: &envelope.subject,
                    time: Some(envelope.time.parse()?),
                    data: envelope.data.get().as_bytes(),
                    headers: &headers,
                });
            }
            if !printer.lacks_header() {
                printer.flush();
            }
            printer.check()?;
        }
        printer.flush();
        printer.check()
    };
    if let Err(error) = printed.await {
        envelopes.cancel().await;
        return Err(error);
    }
    for remark in envelopes.remarks() {
        report.say(format_args!("warning: {}", harmless(remark)));
    }
    envelopes.losses().iter().for_each(|loss| report.fail(loss));
    Ok(envelopes.count())
}
