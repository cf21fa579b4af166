//! The harken archive: events and results in Parquet files.
