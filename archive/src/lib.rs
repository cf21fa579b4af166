//! The harken archive: events and results in Parquet files, in a folder or in S3.
//!
//! **Internal to harken:** any release may change this crate. Programs use `harken-sdk`.
//!
//! ```text
//! _manifest/00000000000000000042.json
//! events/source=flights/day=2013-01-01/0000000007-000012.parquet
//! rejected/source=flights/day=2026-03-01/…
//! results/day=2013-01-01/…
//! catalog/day=2026-03-01/…
//! ```
//!
//! The manifest is the truth: a file counts from the commit that lists it, and never changes.
//!
//! | module | job |
//! |---|---|
//! | `row`, `filter` | what is kept, and which of it a reader wants |
//! | `store` | a folder or a bucket |
//! | `file` | one sorted Parquet file, and what the manifest says of it |
//! | `manifest` | the list of files, and its atomic commits |
//! | `writer`, `compaction` | adds, merges and removes files |
//! | `scan` | merges files and loose rows into one order, in bounded memory |
//!
//! ```
//! use harken_archive::{Filter, Kind, Row, Scan, Store, Writer};
//! use harken_lang::Time;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), harken_archive::Error> {
//! # let folder = tempfile::tempdir().unwrap();
//! let store = Store::folder(folder.path())?;
//! let mut writer = Writer::claim(&store).await?;
//! let mut row = Row::new(Kind::Event, "flights", Time::from_nanos(0));
//! row.data = r#"{"flight":7}"#.into();
//! writer.stage([&row]).await?;
//! writer.commit(serde_json::json!({ "through": 1 })).await?;
//!
//! let mut scan = Scan::new(&store, &store.snapshot().await?, Filter::all());
//! assert_eq!(scan.next().await?, Some(row));
//! # Ok(())
//! # }
//! ```

mod compaction;
mod error;
mod file;
mod filter;
mod manifest;
mod row;
mod scan;
mod store;
mod writer;

pub use error::Error;
pub use file::{File, Partition};
pub use filter::Filter;
pub use manifest::Snapshot;
pub use row::{Key, Kind, Row};
pub use scan::{Progress, Scan};
pub use store::Store;
pub use writer::Writer;
