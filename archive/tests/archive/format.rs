use std::path::Path;

use harken_archive::{Error, Store, Writer};

use crate::*;

const FIRST_COMMIT: &str = "_manifest/00000000000000000001.json";

/// What `fixtures/format-1` holds.
fn fixture_rows() -> Vec<Row> {
    let mut event = Row::new(Kind::Event, "a.b", Time::from_nanos(HOUR));
    (event.source, event.data) = ("a.*".into(), r#"{"n":1}"#.into());
    (event.epoch, event.position, event.index) = (1, 7, 2);
    event.arrival = Time::from_nanos(2 * HOUR);
    event.headers = [("Name".into(), "value".into())].into();
    event.original = Some("n\n1\n".into());
    event.provenance = Some(r#"{"format":"csv"}"#.into());
    let mut reject = Row::new(Kind::Rejected, "c", Time::from_nanos(3 * HOUR));
    (reject.reason, reject.original) = (Some("not JSON".into()), Some(vec![0xff].into()));
    let mut result = Row::new(Kind::Result, "topics.o.t", Time::from_nanos(4 * HOUR));
    (result.id, result.causes) = (Some("1-8-0".into()), vec![7, 8]);
    result.data = "{}".into();
    vec![event, reject, result]
}

#[tokio::test]
async fn an_archive_of_format_1_opens() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let store = Store::folder(&folder).unwrap();
    assert_eq!(everything(&store).await.unwrap(), fixture_rows());
    assert_eq!(store.snapshot().await.unwrap().state(), 8);
    assert_eq!(
        glob(&folder)[0],
        "events/source=a.%2A/day=1970-01-01/0000000001-00000001.parquet"
    );
}

#[tokio::test]
async fn a_newer_or_damaged_manifest_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::folder(folder.path()).unwrap();
    Writer::claim(&store).await.unwrap();
    let path = folder.path().join(FIRST_COMMIT);
    let text = std::fs::read_to_string(&path).unwrap();

    std::fs::write(&path, text.replace("null", "7")).unwrap();
    assert!(matches!(store.snapshot().await, Err(Error::Damaged { .. })));
    let newer = r#"{"format":2}"#;
    let crc32 = crc32fast::hash(newer.as_bytes());
    std::fs::write(&path, format!(r#"{{"crc32":{crc32},"commit":{newer}}}"#)).unwrap();
    assert!(matches!(store.snapshot().await, Err(Error::Newer(2))));
}

#[tokio::test]
async fn any_source_and_any_time_have_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::folder(folder.path()).unwrap();
    let sources = ["..", "../../x", "a#1", "a\\b?c=d", &"長".repeat(300)];
    let mut rows: Vec<_> = (0..)
        .zip(sources)
        .map(|(time, source)| Row::new(Kind::Event, source, Time::from_nanos(time)))
        .collect();
    rows.extend([Time::MIN, Time::MAX].map(|time| Row::new(Kind::Event, "a", time)));
    let mut writer = Writer::claim(&store).await.unwrap();
    writer.stage(&rows).await.unwrap();
    writer.commit(1.into()).await.unwrap();
    assert_eq!(
        Writer::claim(&store).await.unwrap().sweep().await.unwrap(),
        0
    );
    assert_eq!(glob(folder.path()), listed(&store).await);
    assert_eq!(everything(&store).await.unwrap(), sorted(rows));
}
