//! A folder or a bucket, and the few calls that the archive makes of it.
//!
//! Calls run as tasks of the current Tokio runtime. A caller of low priority would otherwise pass
//! that on to the threads which the runtime starts for it.

use std::fs::DirBuilder;
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, RetryConfig};

use crate::error::{Error, Result};

/// Where an archive lies.
#[derive(Clone, Debug)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    folder: Option<PathBuf>,
}

impl Store {
    /// A folder, which is made if it is missing. Writes reach the disk before they count.
    pub fn folder(path: impl Into<PathBuf>) -> Result<Store> {
        Store::local(path.into(), true)
    }

    pub(crate) fn local(path: PathBuf, is_durable: bool) -> Result<Store> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::Location(format!("cannot use the folder {}: {cause}", path.display()))
        };
        // Like NATS's store, since it holds every event unmasked.
        let made = DirBuilder::new().recursive(true).mode(0o750).create(&path);
        made.map_err(|error| unusable(&error))?;
        let files = LocalFileSystem::new_with_prefix(&path).map_err(|error| unusable(&error))?;
        Ok(Store {
            objects: Arc::new(files.with_fsync(is_durable)),
            folder: Some(path),
        })
    }

    /// `s3://bucket/prefix`, set up by the `AWS_…` among `variables`.
    ///
    /// Without keys among them it fails, unless `machine_credentials` lets it ask the instance's
    /// or the container's metadata service.
    pub fn s3(
        url: &str,
        variables: impl IntoIterator<Item = (String, String)>,
        machine_credentials: bool,
    ) -> Result<Store> {
        let unusable =
            |cause: &dyn std::fmt::Display| Error::Location(format!("cannot use {url}: {cause}"));
        let (bucket, prefix) = url
            .strip_prefix("s3://")
            .map(|rest| rest.split_once('/').unwrap_or((rest, "")))
            .filter(|(bucket, _)| !bucket.is_empty())
            .ok_or_else(|| unusable(&"expected s3://BUCKET/PREFIX"))?;
        let prefix = Path::parse(prefix).map_err(|error| unusable(&error))?;
        // The caller retries for good, and reports the failure meanwhile.
        let retry = RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(30),
            ..RetryConfig::default()
        };
        let mut builder = AmazonS3Builder::new();
        for (name, value) in variables {
            if name.starts_with("AWS_")
                && !value.is_empty()
                && let Ok(key) = name.to_ascii_lowercase().parse()
            {
                builder = builder.with_config(key, value);
            }
        }
        let has = |key| builder.get_config_value(&key).is_some();
        let has_identity = has(AmazonS3ConfigKey::AccessKeyId)
            || has(AmazonS3ConfigKey::WebIdentityTokenFile) && has(AmazonS3ConfigKey::RoleArn);
        if !has_identity && !machine_credentials {
            return Err(unusable(
                &"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or allow the machine's own \
                  credentials with `machine_credentials = true`",
            ));
        }
        // It fails only if the program has chosen a provider already.
        #[allow(deprecated, reason = "ring is the one provider, for NATS too")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let bucket = builder.with_bucket_name(bucket).with_retry(retry).build();
        let bucket = bucket.map_err(|error| unusable(&error))?;
        Ok(Store {
            objects: Arc::new(PrefixStore::new(bucket, prefix)),
            folder: None,
        })
    }

    /// Any other store. It must honour `PutMode::Create`, and list what it has just stored.
    pub fn custom(objects: Arc<dyn ObjectStore>) -> Store {
        Store {
            objects,
            folder: None,
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Bytes> {
        self.call(path, |objects, path| async move {
            objects.get(&path).await?.bytes().await
        })
        .await
    }

    pub(crate) async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        self.call(path, |objects, path| async move {
            objects.get_range(&path, range).await
        })
        .await
    }

    pub(crate) async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.call(path, |objects, path| async move {
            objects.put(&path, bytes.into()).await.map(drop)
        })
        .await
    }

    /// Stores `bytes` unless something is at `path`, and says whether it did.
    pub(crate) async fn create(&self, path: &str, bytes: Bytes) -> Result<bool> {
        self.call(path, |objects, path| async move {
            let options = PutMode::Create.into();
            match objects.put_opts(&path, bytes.into(), options).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                stored => stored.map(|_| true),
            }
        })
        .await
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        let deleted = self.call(
            path,
            |objects, path| async move { objects.delete(&path).await },
        );
        match deleted.await {
            Err(Error::Missing(_)) => Ok(()),
            deleted => deleted,
        }
    }

    /// The paths of all that lies below `folder`.
    pub(crate) async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.call(folder, |objects, folder| async move {
            let found = objects.list(Some(&folder));
            found.map_ok(|it| it.location.into()).try_collect().await
        })
        .await
    }

    /// Removes what a listing does not show: empty folders, and the `NAME#1` that a crash leaves
    /// of a write, if `NAME` is abandoned.
    pub(crate) async fn tidy(
        &self,
        folder: &str,
        is_abandoned: impl Fn(&str) -> bool + Send + 'static,
    ) {
        fn walk(folder: &std::path::Path, is_abandoned: &dyn Fn(&str) -> bool) {
            for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
                let name = entry.file_name();
                if entry.file_type().is_ok_and(|it| it.is_dir()) {
                    walk(&entry.path(), is_abandoned);
                    let _ = std::fs::remove_dir(entry.path());
                } else if let Some((name, _)) = name.to_string_lossy().rsplit_once('#')
                    && is_abandoned(name)
                {
                    let _ = std::fs::remove_file(entry.path());
                }
            }
        }
        if let Some(folder) = self.folder.as_ref().map(|root| root.join(folder)) {
            let walk = move || walk(&folder, &is_abandoned);
            let _ = tokio::spawn(async { tokio::task::spawn_blocking(walk).await }).await;
        }
    }

    async fn call<T: Send + 'static, F>(
        &self,
        path: &str,
        call: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let parsed = Path::parse(path).map_err(Error::store)?;
        let outcome = tokio::spawn(call(Arc::clone(&self.objects), parsed)).await;
        outcome.map_err(Error::store)?.map_err(|error| match error {
            object_store::Error::NotFound { .. } => Error::Missing(path.to_owned()),
            error => Error::store(error),
        })
    }
}
