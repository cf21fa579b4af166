//! The gateway's folder: its key, and a small file for each thing that must survive a crash.
//!
//! Invariant: a file is replaced whole, and is on the disk before its writer goes on. After a
//! failed write nobody knows what the disk holds, so no other is made, and the gateway stops.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail, ensure};
use harken_privacy::channel::Identity;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tempfile::NamedTempFile;
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::sync::lock;

const FORMAT: u32 = 1;
const KEY: &str = "key";

/// The key in `dir`, which is made if there is none.
pub(crate) fn make_key(dir: &Path) -> Result<Identity> {
    let make = || -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        // Only its owner can read a temporary file.
        let mut file = NamedTempFile::new_in(dir)?;
        writeln!(file, "{}", Identity::generate().to_secret_text())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(dir.join(KEY)) {
            Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
            _ => File::open(dir)?.sync_all(),
        }
    };
    if !dir.join(KEY).exists() {
        make().with_context(|| format!("cannot make a key in {}", dir.display()))?;
    }
    read_key(dir)
}

pub(super) fn read_key(dir: &Path) -> Result<Identity> {
    let path = dir.join(KEY);
    ensure!(
        path.exists(),
        "there is no key in {0}; make one with `harken gateway key --dir {0}`",
        dir.display()
    );
    Identity::from_secret_text(&read_secret(&path)?).with_context(|| path.display().to_string())
}

/// The text of a file that nobody else may read.
pub(super) fn read_secret(path: &Path) -> Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let permissions = fs::metadata(path).with_context(unreadable)?.permissions();
    ensure!(
        permissions.mode() & 0o077 == 0,
        "{0} is open to other users; run `chmod 600 {0}`",
        path.display()
    );
    let text = fs::read_to_string(path).with_context(unreadable)?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    state: T,
}

/// The folder, which this process alone uses.
pub(super) struct Store {
    dir: PathBuf,
    failure: watch::Sender<Option<String>>,
    /// The system releases it when the process ends, however that happens.
    _lock: File,
}

impl Store {
    pub(super) fn open(dir: &Path) -> Result<Arc<Self>> {
        let unusable = || format!("cannot use {}", dir.display());
        let mut options = File::options();
        let lock = options.create(true).append(true).mode(0o600);
        let lock = lock.open(dir.join("lock")).with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!("another gateway is using {}", dir.display()),
            Err(TryLockError::Error(error)) => return Err(error).with_context(unusable),
        }
        Ok(Arc::new(Self {
            dir: dir.to_owned(),
            failure: watch::Sender::new(None),
            _lock: lock,
        }))
    }

    pub(super) fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let damaged = || format!("{} is damaged", path.display());
        let Versioned::<&RawValue> { format, state } =
            serde_json::from_slice(&bytes).with_context(damaged)?;
        ensure!(
            format == FORMAT,
            "{} has format {format}, and this harken reads {FORMAT}",
            path.display()
        );
        serde_json::from_str(state.get()).with_context(damaged)
    }

    pub(super) fn save(&self, name: &str, state: &impl Serialize) -> Result<()> {
        if let Some(failure) = &*self.failure.borrow() {
            bail!("{failure}");
        }
        let path = self.path(name);
        let write = || -> io::Result<()> {
            let (format, draft) = (FORMAT, path.with_extension("new"));
            let mut options = File::options();
            options.create(true).write(true).truncate(true).mode(0o600);
            let mut file = options.open(&draft)?;
            file.write_all(&serde_json::to_vec(&Versioned { format, state })?)?;
            file.sync_all()?;
            fs::rename(draft, &path)?;
            File::open(&self.dir)?.sync_all()
        };
        block_in_place(write).map_err(|error| {
            let failure = format!("cannot write {}: {error}", path.display());
            self.failure.send_replace(Some(failure.clone()));
            anyhow!(failure)
        })
    }

    /// Removes the files whose names begin with `prefix`, unless `keep` wants the rest of the name.
    /// What stays by mistake does no harm, and goes the next time.
    pub(super) fn sweep(&self, prefix: &str, keep: impl Fn(&str) -> bool) {
        for entry in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let name = name.to_str().and_then(|name| name.strip_suffix(".json"));
            if name.is_some_and(|name| name.strip_prefix(prefix).is_some_and(|rest| !keep(rest))) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// Ends when a write has failed.
    pub(super) async fn failure(&self) -> anyhow::Error {
        let mut failures = self.failure.subscribe();
        let failure = failures.wait_for(Option::is_some).await;
        anyhow!(failure.ok().and_then(|it| it.clone()).unwrap_or_default())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{name}.json"))
    }
}

/// A value that changes on the disk first.
pub(super) struct Durable<T> {
    store: Arc<Store>,
    name: String,
    value: Mutex<T>,
}

impl<T: Clone + Default + Serialize + DeserializeOwned> Durable<T> {
    pub(super) fn open(store: &Arc<Store>, name: String) -> Result<Self> {
        Ok(Self {
            value: Mutex::new(store.load(&name)?.unwrap_or_default()),
            store: store.clone(),
            name,
        })
    }

    pub(super) fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&lock(&self.value))
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut T)) -> Result<()> {
        self.try_update(|value| {
            change(value);
            Ok(())
        })
    }

    /// If `change` fails, nothing has changed.
    pub(super) fn try_update<R, E: From<anyhow::Error>>(
        &self,
        change: impl FnOnce(&mut T) -> Result<R, E>,
    ) -> Result<R, E> {
        let mut value = lock(&self.value);
        let mut changed = value.clone();
        let outcome = change(&mut changed)?;
        self.store.save(&self.name, &changed)?;
        *value = changed;
        Ok(outcome)
    }
}
