use std::pin::pin;
use std::task::Poll;

use harken_archive::{Error, Store, Writer};
use harken_lang::Time;
use serde_json::Value;

use crate::*;

/// Loads `rows` from where the archive says that it stopped.
async fn load(store: &Store, rows: &[Row]) -> Result<(), Error> {
    let mut writer = Writer::claim(store).await?;
    writer.sweep().await?;
    let mut done = writer.snapshot().state().as_u64().unwrap_or(0) as usize;
    for batch in rows[done..].chunks(4) {
        done += batch.len();
        writer.stage(batch).await?;
        writer.commit(done.into()).await?;
        writer.compact(Time::MAX, |_| true).await?;
    }
    Ok(())
}

/// Lets `work` run until it has waited for the store `waits` times.
async fn run_for<F: Future + Unpin>(work: &mut F, mut waits: usize) -> Option<F::Output> {
    std::future::poll_fn(|context| match pin!(&mut *work).poll(context) {
        Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
        Poll::Pending if waits == 0 => Poll::Ready(None),
        Poll::Pending => {
            waits -= 1;
            Poll::Pending
        }
    })
    .await
}

/// A crash is a freeze that never ends.
#[tokio::test]
async fn a_writer_that_freezes_at_any_step_and_wakes_up_does_no_harm() {
    let mut rows = random_rows(&mut fastrand::Rng::with_seed(3), 0..12);
    rows.iter_mut().for_each(|row| row.time = Time::default());
    for waits in 0.. {
        let store = Store::custom(std::sync::Arc::new(object_store::memory::InMemory::new()));
        let mut frozen = Box::pin(load(&store, &rows));
        if let Some(outcome) = run_for(&mut frozen, waits).await {
            outcome.unwrap();
            return assert!(waits > 30, "only {waits} steps were tried");
        }
        while let Err(error) = load(&store, &rows).await {
            assert!(matches!(error, Error::Fenced), "{error}");
        }
        assert_eq!(everything(&store).await.unwrap(), sorted(rows.clone()));
        let _ = frozen.await;
        assert_eq!(everything(&store).await.unwrap(), sorted(rows.clone()));
    }
}

#[tokio::test]
async fn a_writer_is_fenced_even_where_its_next_commit_has_been_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::folder(folder.path()).unwrap();
    let rows = random_rows(&mut fastrand::Rng::with_seed(4), 0..20);
    let mut stale = Writer::claim(&store).await.unwrap();
    let mut writer = Writer::claim(&store).await.unwrap();
    writer.stage(&rows).await.unwrap();
    assert_eq!(stale.sweep().await.unwrap(), 0);
    for _ in 0..70 {
        writer.commit(Value::Null).await.unwrap();
    }
    assert!(
        !folder
            .path()
            .join("_manifest/00000000000000000002.json")
            .exists()
    );

    stale.stage(&rows).await.unwrap();
    assert!(matches!(stale.commit(1.into()).await, Err(Error::Fenced)));
    let torn = folder.path().join("events/0000000001-00000099.parquet#1");
    std::fs::write(torn, "PAR").unwrap();
    assert_eq!(writer.sweep().await.unwrap(), listed(&store).await.len());
    assert_eq!(glob(folder.path()), listed(&store).await);
    assert_eq!(everything(&store).await.unwrap(), sorted(rows));
}

#[tokio::test]
async fn files_without_a_manifest_are_not_swept_away() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::folder(folder.path()).unwrap();
    let rows = random_rows(&mut fastrand::Rng::with_seed(5), 0..4);
    load(&store, &rows).await.unwrap();
    std::fs::remove_dir_all(folder.path().join("_manifest")).unwrap();
    let error = Writer::claim(&store).await.err().unwrap();
    assert!(error.to_string().contains("restore it"), "{error}");
}

/// Building a store makes no request, so this asks nobody.
#[test]
fn s3_without_keys_is_refused_rather_than_asking_the_machine() {
    let error = Store::s3("s3://bucket/prefix", [], false).unwrap_err();
    assert!(error.to_string().contains("AWS_ACCESS_KEY_ID"), "{error}");
    let error = Store::s3("s3:///prefix", [], false).unwrap_err();
    assert!(error.to_string().contains("s3://BUCKET"), "{error}");
}
