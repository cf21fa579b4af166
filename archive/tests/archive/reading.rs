use std::sync::Arc;

use harken_archive::{Error, Filter, Kind, Row, Scan, Store, Writer};
use harken_lang::Time;
use object_store::memory::InMemory;
use serde_json::Value;

use crate::*;

type Test = Box<dyn Fn(&Row) -> bool>;

/// A filter, and the same said plainly.
fn random_filter(random: &mut fastrand::Rng, rows: &[Row]) -> (Filter, Vec<Test>) {
    let subjects =
        |patterns: &[&str]| Filter::subjects(patterns.iter().map(|it| it.parse().unwrap()));
    let (mut filter, test): (_, Test) = match random.u8(..5) {
        0 => (Filter::all(), Box::new(|_| true)),
        1 => (subjects(&[">"]), Box::new(|it| it.kind == Kind::Event)),
        2 => (
            subjects(&["topics.*.>"]),
            Box::new(|it| it.kind == Kind::Result),
        ),
        3 => (subjects(&["*.7"]), Box::new(|it| it.subject == "ü/%/.7")),
        _ => (
            subjects(&["plain", "topics.o.t2"]),
            Box::new(|it| {
                it.kind != Kind::Rejected && ["plain", "topics.o.t2"].contains(&&*it.subject)
            }),
        ),
    };
    let mut tests: Vec<Test> = vec![test];
    for _ in 0..random.u8(..3) {
        let row = rows[random.usize(..rows.len())].clone();

        let (narrower, test): (_, Test) = match random.u8(..6) {
            0 => (
                filter.since(row.time),
                Box::new(move |it| it.time >= row.time),
            ),
            1 => (
                filter.after(row.key()),
                Box::new(move |it| it.key() > row.key()),
            ),
            2 => (
                filter.until(Time::default()),
                Box::new(|it| it.time.nanos() < 0),
            ),
            3 => (
                filter.imports(5),
                Box::new(|it| it.epoch > 0 || it.position <= 5),
            ),
            4 => (
                filter.through(2, 9),
                Box::new(|it| it.epoch < 2 || it.position <= 9),
            ),
            _ => (
                filter.positions([0, 7]),
                Box::new(|it| [0, 7].contains(&it.position)),
            ),
        };
        filter = narrower;
        tests.push(test);
    }
    (filter, tests)
}

#[tokio::test]
async fn a_scan_equals_a_sorted_and_filtered_list() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let store = Store::custom(Arc::new(InMemory::new()));
        let mut writer = Writer::claim(&store).await.unwrap();
        let rows = random_rows(&mut random, 0..400);
        let (archived, loose) = rows.split_at(300);
        for batch in archived.chunks(random.usize(30..300)) {
            writer.stage(batch).await.unwrap();
            writer.commit(Value::Null).await.unwrap();
        }
        if seed % 2 == 0 {
            writer.compact(Time::MAX, |_| true).await.unwrap();
        }
        for round in 0..12 {
            let (filter, tests) = random_filter(&mut random, &rows);
            let memory = [10_000, 1 << 20][round % 2];
            let mut scan = Scan::new(&store, writer.snapshot(), filter).memory(memory);
            scan.add(loose).await.unwrap();
            let wanted = rows.iter().filter(|row| tests.iter().all(|test| test(row)));
            let wanted = sorted(wanted.cloned().collect());
            assert_eq!(drain(scan).await.unwrap(), wanted, "{seed}, {round}");
        }
    }
}

#[tokio::test]
async fn files_and_row_groups_that_cannot_match_are_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::folder(folder.path()).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    // Each row fills a row group.
    let mut large = |subject: &str, hour| {
        let mut row = Row::new(Kind::Event, subject, Time::from_nanos(hour * HOUR));
        let mut original = vec![0; 4 << 20];
        random.fill(&mut original[..100_000]);
        (row.source, row.original) = ("a.*".into(), Some(original.into()));
        row
    };
    let rows = [
        large("a.x", 1),
        large("a.y", 2),
        large("a.y", 30),
        Row::new(Kind::Event, "b", Time::from_nanos(2 * HOUR)),
    ];
    let mut writer = Writer::claim(&store).await.unwrap();
    writer.stage(&rows).await.unwrap();
    writer.commit(Value::Null).await.unwrap();

    let [first_day, second_day, other_source] = &glob(folder.path())[..] else {
        panic!("three partitions");
    };
    std::fs::remove_file(folder.path().join(second_day)).unwrap();
    std::fs::remove_file(folder.path().join(other_source)).unwrap();
    let mut bytes = std::fs::read(folder.path().join(first_day)).unwrap();
    bytes[50_000] ^= 1;
    std::fs::write(folder.path().join(first_day), bytes).unwrap();

    let on = |subject: &str| Filter::subjects([subject.parse().unwrap()]);
    let scan = |filter: Filter| {
        let filter = filter.until(Time::from_nanos(24 * HOUR));
        drain(Scan::new(&store, writer.snapshot(), filter))
    };
    assert!(scan(on("a.y")).await.unwrap() == rows[1..2]);
    assert!(scan(on("a.*").since(rows[1].time)).await.unwrap() == rows[1..2]);
    assert!(
        matches!(scan(on("a.*")).await, Err(Error::Damaged { path, .. }) if path == *first_day)
    );
    assert!(matches!(scan(on("b")).await, Err(Error::Missing(path)) if path == *other_source));
}

#[tokio::test]
async fn compaction_and_expiry_leave_only_what_the_manifest_lists() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::folder(folder.path()).unwrap();
    let mut writer = Writer::claim(&store).await.unwrap();
    let mut rows = Vec::new();
    for number in 0..70 {
        let subject = ["kept", "old"][number % 2];
        rows.push(Row::new(
            Kind::Event,
            subject,
            Time::from_nanos(number as i64),
        ));
        writer.stage(rows.last()).await.unwrap();
        writer.commit(number.into()).await.unwrap();
    }
    assert_eq!(writer.compact(Time::default(), |_| true).await.unwrap(), 70);
    assert_eq!(everything(&store).await.unwrap(), rows);
    let expired = writer.expire(|file| file.partition().source == "old");
    assert_eq!(expired.await.unwrap(), 35);

    rows.retain(|row| row.subject == "kept");
    assert_eq!(everything(&store).await.unwrap(), rows);
    assert_eq!(glob(folder.path()).len(), 1);
    assert_eq!(store.snapshot().await.unwrap().state(), 69);
    let commits = folder.path().join("_manifest").read_dir().unwrap().count();
    assert_eq!(commits, 73 - 32);
}
