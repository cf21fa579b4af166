//! The gateway's file: its peers, and all that may go out and come in.
//!
//! Invariant: it is checked whole before anything runs, and a word that it does not know is an error.
//! So a slip of the pen cannot drop a safeguard.

mod export;
mod reader;
mod words;
mod written;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_nats::ServerAddr;
use harken_lang::Duration;
use harken_privacy::channel::PublicKey;
use sha2::{Digest, Sha256};
use toml::Spanned;

pub(super) use self::export::{Batches, Export, Keys, Kind, Limit, Noise, Total, Treatment};
pub(crate) use self::reader::read_list;
use self::reader::{Reader, read_text};
use self::written::Text;

pub(crate) struct File {
    pub(super) path: PathBuf,
    /// The SHA-256 of its text.
    pub(super) digest: String,
    pub(super) name: String,
    pub(super) shared: Shared,
    /// It may list this gateway too, so that all can use one list.
    pub(super) peers: BTreeMap<String, PublicKey>,
    pub(super) exports: Vec<Arc<Export>>,
    pub(super) imports: Vec<Arc<Import>>,
    pub(super) questions: Vec<Arc<Question>>,
}

pub(super) struct Shared {
    pub(super) servers: Vec<ServerAddr>,
    /// A user, and the file with her password.
    pub(super) login: Option<(String, PathBuf)>,
    pub(super) credentials: Option<PathBuf>,
    pub(super) authority: Option<PathBuf>,
}

pub(super) struct Import {
    pub(super) name: String,
    pub(super) place: String,
    pub(super) owner: String,
    pub(super) peer: String,
    pub(super) export: String,
    pub(super) min_support: f64,
    pub(super) min_confidence: f64,
    pub(super) limit: Option<Limit>,
}

pub(super) struct Question {
    pub(super) name: String,
    pub(super) place: String,
    pub(super) owner: String,
    /// Who holds the watchlist. Without one, the export is a total of our own.
    pub(super) peer: Option<String>,
    pub(super) export: String,
    pub(super) patience: Duration,
}

impl File {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &read_text(path)?)
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut reader = Reader {
            path,
            text,
            peers: BTreeSet::new(),
        };
        let written: written::File = toml::from_str(text).map_err(|error| {
            let place = reader.place(error.span().map_or(0, |span| span.start));
            anyhow!("{place}: {}", error.message().trim_end())
        })?;
        let (name, mut peers) = (reader.name(&written.name)?, BTreeMap::new());
        for (peer, key) in &written.peers {
            if let Some((twin, _)) = peers.iter().find(|(_, known)| **known == key.0) {
                return Err(reader.at(peer, format!("{} has the key of {twin}", peer.get_ref())));
            }
            peers.insert(reader.name(peer)?, key.0);
        }
        reader.peers = peers
            .keys()
            .filter(|peer| **peer != name)
            .cloned()
            .collect();
        let mut file = Self {
            path: path.to_owned(),
            digest: format!("{:x}", Sha256::digest(text)),
            shared: reader.shared(&written.shared)?,
            name,
            peers,
            exports: Vec::new(),
            imports: Vec::new(),
            questions: Vec::new(),
        };
        let sections = serde_json::to_value(toml::from_str::<toml::Table>(text)?)?;
        for (name, export) in &written.export {
            let section = sections["export"][name.get_ref()].clone();
            file.exports
                .push(reader.export(name, export, section)?.into());
        }
        for (name, import) in &written.import {
            file.imports
                .push(reader.import(name, import, &file)?.into());
        }
        for (name, question) in &written.question {
            file.questions
                .push(reader.question(name, question, &file)?.into());
        }
        Ok(file)
    }

    /// Fails if the file gives this gateway another key, or its key to another.
    pub(super) fn check_own_key(&self, own: PublicKey) -> Result<()> {
        let is_wrong =
            |(name, key): &(&String, &PublicKey)| (**name == self.name) != (**key == own);
        let Some((name, _)) = self.peers.iter().find(is_wrong) else {
            return Ok(());
        };
        let (path, us) = (self.path.display(), &self.name);
        Err(anyhow!(
            "{path}: {name} has the wrong key in [peers]; that of {us} is {own}"
        ))
    }
}

impl Reader<'_> {
    fn shared(&self, section: &Spanned<written::Shared>) -> Result<Shared> {
        let (shared, mut servers) = (section.get_ref(), Vec::new());
        for url in shared.url.get_ref().split(',') {
            let server = url.trim().parse::<ServerAddr>().map_err(|error| {
                self.at(
                    &shared.url,
                    format!("this is not like `nats://host:4222`: {error}"),
                )
            })?;
            if server.username().is_some() || server.password().is_some() {
                let problem = "this file is no place for a secret; use `user` and `password_file`";
                return Err(self.at(&shared.url, problem));
            }
            servers.push(server);
        }
        if shared.user.is_some() != shared.password_file.is_some() {
            return Err(self.at(section, "give both `user` and `password_file`, or neither"));
        }
        let beside = |path: &Option<PathBuf>| path.as_ref().map(|path| self.beside(path));
        Ok(Shared {
            servers,
            login: shared.user.clone().zip(beside(&shared.password_file)),
            credentials: beside(&shared.creds),
            authority: beside(&shared.tlsca),
        })
    }

    fn import(&self, name: &Text, written: &written::Import, file: &File) -> Result<Import> {
        let share = |share: &Option<Spanned<f64>>, default| match share {
            None => Ok(default),
            Some(share) if *share.get_ref() > 0.0 && *share.get_ref() <= 1.0 => {
                Ok(*share.get_ref())
            }
            Some(share) => Err(self.at(share, "this is a share, above 0 and at most 1")),
        };
        let limit = self.both(name, ("limit", &written.limit), ("per", &written.per))?;
        let limit = limit.map(|(limit, per)| self.limit(limit, per, "release"));
        let import = Import {
            name: self.name(name)?,
            place: format!(
                "{}: import {}",
                self.place(name.span().start),
                name.get_ref()
            ),
            owner: written.owner.0.to_string(),
            peer: self.peer(&written.peer)?,
            export: self.name(&written.export)?,
            min_support: share(&written.min_support, 0.05)?,
            min_confidence: share(&written.min_confidence, 0.5)?,
            limit: limit.transpose()?,
        };
        let mut others = file.imports.iter();
        match others.find(|other| other.peer == import.peer && other.export == import.export) {
            Some(twin) => Err(self.at(
                name,
                format!("the import {} takes the same export", twin.name),
            )),
            None => Ok(import),
        }
    }

    fn question(&self, name: &Text, written: &written::Question, file: &File) -> Result<Question> {
        let question = Question {
            name: self.name(name)?,
            place: format!(
                "{}: question {}",
                self.place(name.span().start),
                name.get_ref()
            ),
            owner: written.owner.0.to_string(),
            peer: written
                .peer
                .as_ref()
                .map(|peer| self.peer(peer))
                .transpose()?,
            export: self.name(&written.export)?,
            patience: self.length_or(&written.patience, 60)?,
        };
        let is_our_total =
            |it: &Arc<Export>| it.name == question.export && matches!(it.kind, Kind::Total(_));
        if question.peer.is_none() && !file.exports.iter().any(is_our_total) {
            let problem =
                "this file exports no total of that name; for a watchlist, name its `peer`";
            return Err(self.at(&written.export, problem));
        }
        match file
            .imports
            .iter()
            .any(|it| it.name == question.name && it.owner == question.owner)
        {
            true => Err(self.at(
                name,
                "an import has this name, and both would have one topic",
            )),
            false => Ok(question),
        }
    }
}
