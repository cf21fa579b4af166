//! The size of the flights in the archive, and how fast they are written and read.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Parser;
use harken_annotate::{Format, Provenance};
use harken_archive::{Filter, Kind, Row, Scan, Store, Writer};
use harken_lang::{Duration, Time};
use harken_matcher::Scanner;

use crate::table::{self, figure, verdict};
use crate::{Outcome, data};

#[derive(Parser)]
pub(crate) struct Options {
    /// Gzipped JSON lines with a field `time` [default: data/flights.ndjson.gz in HARKEN_SHARED]
    #[arg(long, value_name = "FILE")]
    flights: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Outcome {
    let Some(file) = data::given_or_shared(options.flights.as_deref(), "flights.ndjson.gz") else {
        println!("\n## Archive\n\nNot measured: `--flights FILE` names the data.");
        return Ok(());
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let measured = runtime
        .map_err(|it| it.to_string())?
        .block_on(measure(&file));
    measured.map_err(|error| format!("{}: {error}", file.display()))
}

type Measured<T> = Result<T, Box<dyn std::error::Error>>;

async fn measure(file: &Path) -> Measured<()> {
    let (json, gzipped) = (data::read(file)?, file.metadata()?.len());
    let share = |bytes: u64| bytes as f64 / json.len() as f64;
    table::begin(
        "Archive",
        &format!(
            "{} events in {}B of JSON, of which gzip leaves {}. Sizes count the manifest.",
            figure(json.lines().count() as f64),
            figure(json.len() as f64),
            figure(share(gzipped)),
        ),
        &[
            "events a message",
            "files",
            "share of the JSON",
            "written a second",
            "read a second",
            "target",
        ],
    );
    for batch in [1000, 1] {
        let rows = rows(&json, batch)?;
        let folder = tempfile::tempdir()?;
        let store = Store::folder(folder.path())?;
        let mut writer = Writer::claim(&store).await?;
        let rate = |since: Instant| figure(rows.len() as f64 / since.elapsed().as_secs_f64());

        let began = Instant::now();
        writer.stage(&rows).await?;
        writer.commit(serde_json::Value::Null).await?;
        let written = rate(began);

        let began = Instant::now();
        let (mut scan, mut found) = (Scan::new(&store, writer.snapshot(), Filter::all()), vec![]);
        while let Some(row) = scan.next().await? {
            found.push(row);
        }
        let read = rate(began);
        found.sort_by_key(|row| (row.position, row.index));
        if found != rows {
            return Err("the archive gives other rows than it was given".into());
        }

        let share = share(size(folder.path())?);
        table::row(&[
            batch.to_string(),
            writer.snapshot().files().count().to_string(),
            figure(share),
            written,
            read,
            verdict("at most a fifth", share <= 0.2),
        ]);
    }
    Ok(())
}

/// As the broker makes them of messages that arrive up to 10 ms apart.
fn rows(json: &str, batch: u64) -> Measured<Vec<Row>> {
    let (mut scanner, mut random) = (
        Scanner::new(&["time".parse()?]),
        fastrand::Rng::with_seed(1),
    );
    let (mut rows, mut arrival) = (Vec::new(), "2026-01-01T00:00:00Z".parse::<Time>()?);
    for (number, line) in (0..).zip(json.lines()) {
        scanner.read(line.as_bytes())?;
        if number % batch == 0 {
            arrival = arrival + Duration::from_nanos(random.i64(0..10_000_000));
        }
        let mut row = Row::new(Kind::Event, "flights", arrival);
        row.time = Time::from_field("time", &scanner.get(0))?;
        (row.epoch, row.position, row.index) = (1, number / batch, number % batch);
        row.data = line.to_owned().into();
        let mut provenance = Provenance::new("flights", Format::Json);
        (provenance.file, provenance.line) = (Some("flights.ndjson.gz"), Some(number + 1));
        provenance.arrival = Some(arrival);
        row.provenance = Some(provenance.to_json().into());
        rows.push(row);
    }
    Ok(rows)
}

fn size(path: &Path) -> std::io::Result<u64> {
    match path.is_dir() {
        true => path.read_dir()?.map(|entry| size(&entry?.path())).sum(),
        false => Ok(path.metadata()?.len()),
    }
}
