//! The archive against a sorted list of rows, through crashes, rivals and damage.

mod faults;
mod format;
mod reading;

use harken_archive::{Filter, Kind, Row, Scan, Store};
use harken_lang::Time;

const HOUR: i64 = 3_600_000_000_000;

/// A row whose key is its own, because of `number`.
fn random_row(random: &mut fastrand::Rng, number: u64) -> Row {
    let time = Time::from_nanos(random.i64(-30..30) * HOUR);
    let mut row = match random.u8(..8) {
        0 => Row::new(Kind::Rejected, "plain", time),
        1 | 2 => Row::new(
            Kind::Result,
            &format!("topics.o.t{}", random.u8(..30)),
            time,
        ),
        3 | 4 => Row::new(Kind::Event, "plain", time),
        _ => Row::new(Kind::Event, &format!("ü/%/.{}", random.u8(..30)), time),
    };
    if row.subject.starts_with('ü') {
        row.source = "ü/%/.>".into();
    }
    (row.epoch, row.position, row.index) = (random.u64(..3), random.u64(..20), number);
    row.arrival = Time::from_nanos(random.i64(..HOUR));
    if random.bool() {
        row.headers = [("a", "\"1\""), ("a", "2")]
            .map(|(name, value)| (name.into(), value.into()))
            .into();
    }
    match row.kind {
        Kind::Rejected => {
            row.reason = Some("why".into());
            row.original = Some(vec![0xff; random.usize(..3)].into());
        }
        Kind::Result => {
            row.id = Some(format!("1-2-{number}").into());
            row.causes = (0..random.u64(..4)).collect();
        }
        _ => row.provenance = random.bool().then(|| "{}".into()),
    }
    if row.kind != Kind::Rejected {
        row.data = format!(r#"{{"n":{number}}}"#).into();
    }
    row
}

fn random_rows(random: &mut fastrand::Rng, numbers: std::ops::Range<u64>) -> Vec<Row> {
    numbers.map(|number| random_row(random, number)).collect()
}

fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_key(Row::key);
    rows
}

async fn drain(mut scan: Scan) -> Result<Vec<Row>, harken_archive::Error> {
    let mut rows = Vec::new();
    while let Some(row) = scan.next().await? {
        rows.push(row);
    }
    assert_eq!(scan.progress().done(), scan.progress().total());
    Ok(rows)
}

async fn everything(store: &Store) -> Result<Vec<Row>, harken_archive::Error> {
    drain(Scan::new(store, &store.snapshot().await?, Filter::all())).await
}

/// The paths of all files below `folder` but the manifest's, as an outside reader finds them.
fn glob(folder: &std::path::Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_file() {
            found.push(name);
        } else if name != "_manifest" {
            found.extend(glob(&entry.path()).iter().map(|it| format!("{name}/{it}")));
        }
    }
    found.sort();
    found
}

async fn listed(store: &Store) -> Vec<String> {
    let snapshot = store.snapshot().await.unwrap();
    let mut paths: Vec<_> = snapshot.files().map(|file| file.path()).collect();
    paths.sort();
    paths
}
