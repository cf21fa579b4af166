//! What the broker keeps of logins, in its folder.
//!
//! | file | holds |
//! |---|---|
//! | `users.json` | each user's name, and a hash of her password |
//! | `broker.password` | the password of the broker's own login |
//!
//! Invariant: a file is replaced whole, and only the broker's system user can read it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use harken_lang::Name;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::secret;

const FORMAT: u32 = 1;
const USERS: &str = "users.json";
const BROKER_PASSWORD: &str = "broker.password";

/// The hash of each user's password.
pub(super) type Hashes = BTreeMap<Name, String>;

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    users: BTreeMap<String, String>,
}

pub(super) fn load(dir: &Path) -> Result<Hashes> {
    let path = dir.join(USERS);
    let hashes = read(&path)?.map(|text| decode(&text)).transpose();
    let hashes = hashes.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(hashes.unwrap_or_default())
}

fn decode(text: &str) -> Result<Hashes> {
    let Version { format } = serde_json::from_str(text)?;
    ensure!(
        format == FORMAT,
        "its format is {format}, and this harken reads {FORMAT}; run a newer one"
    );
    let Stored { users, .. } = serde_json::from_str(text)?;
    let named = |(name, hash): (String, _)| Ok((name.parse()?, hash));
    users.into_iter().map(named).collect()
}

pub(super) fn save(dir: &Path, hashes: &Hashes) -> Result<()> {
    let users = hashes.iter().map(|it| (it.0.to_string(), it.1.clone()));
    let stored = Stored {
        format: FORMAT,
        users: users.collect(),
    };
    replace(dir, USERS, &serde_json::to_string_pretty(&stored)?)
}

/// Made at the first start.
pub(super) fn broker_password(dir: &Path) -> Result<String> {
    let kept = read(&dir.join(BROKER_PASSWORD))?;
    if let Some(password) = kept.as_deref().map(str::trim).filter(|it| !it.is_empty()) {
        return Ok(password.to_owned());
    }
    let password = secret::generate()?;
    replace(dir, BROKER_PASSWORD, &password)?;
    Ok(password)
}

pub(super) fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => (text.map(Some)).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub(super) fn replace(dir: &Path, name: &str, text: &str) -> Result<()> {
    let path = dir.join(name);
    let write = || -> io::Result<()> {
        // Only its owner can read a temporary file.
        let mut draft = NamedTempFile::new_in(dir)?;
        writeln!(draft, "{}", text.trim_end())?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        File::open(dir)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &str = include_str!("../fixtures/users-1.json");

    #[test]
    fn format_1_reads_and_is_written_the_same() {
        let hashes = decode(FIXTURE).unwrap();
        assert_eq!(
            Vec::from_iter(hashes.keys().map(Name::as_str)),
            ["ann", "root"]
        );
        let dir = tempfile::tempdir().unwrap();
        save(dir.path(), &hashes).unwrap();
        assert_eq!(fs::read_to_string(dir.path().join(USERS)).unwrap(), FIXTURE);
    }

    #[test]
    fn a_newer_format_is_an_error() {
        let error = decode(r#"{"format":2,"users":[]}"#).unwrap_err();
        assert!(error.to_string().contains("run a newer one"));
    }
}
