//! The gateway: a process that joins one broker to other organisations' through a shared NATS server.
//!
//! It is an ordinary client of its broker, so the policy masks whatever it reads. The mechanisms are
//! in `harken-privacy`; here are the file that declares them, the wire, and what survives a crash.
//!
//! Invariant: what leaves was declared for that peer, then stored with its cost, then audited.

mod allowance;
mod desk;
mod export;
mod feed;
mod file;
mod home;
mod import;
mod link;
mod outbox;
mod question;
mod store;
mod topic;
mod total;
mod trail;
mod watchlist;
mod wire;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use harken_sdk::Connector;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use self::desk::Desk;
use self::export::Exporter;
use self::file::Kind;
pub(crate) use self::file::{File, read_list};
use self::home::{Home, audit};
use self::import::Importer;
use self::link::Link;
pub(crate) use self::question::Asked;
use self::question::{Asker, Target};
use self::store::Store;
pub(crate) use self::store::make_key;
pub(crate) use self::topic::answers_query;
use self::total::Party;
use self::watchlist::Holder;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A running gateway. It may be dropped, or killed, at any moment.
pub(crate) struct Gateway {
    tasks: JoinSet<Result<()>>,
    store: Arc<Store>,
}

impl Gateway {
    /// When this returns, the next event counts for the exports, and questions can be asked.
    pub(crate) async fn start(file: &File, dir: &Path, broker: Connector) -> Result<Self> {
        let identity = store::read_key(dir)?;
        let key = identity.public();
        file.check_own_key(key)?;
        let store = Store::open(dir)?;
        let home = Arc::new(Home::connect(broker).await?);
        let (link, messages) = Link::connect(file, identity).await?;
        let entry = json!({"name": file.name, "key": key, "file_sha256": file.digest});
        audit(&home.own, "start", entry).await?;

        let mut desk = Desk::new(home.own.clone());
        let mut exporters = Vec::new();
        for export in &file.exports {
            let (name, place) = (export.name.clone(), || export.place.clone());
            match &export.kind {
                Kind::Batches(batches) => {
                    let exporter = Exporter::open(export, batches, &home, &store).await;
                    exporters.push((export, Arc::new(exporter.with_context(place)?)));
                }
                Kind::Total(total) => {
                    let party = Party::open(export, total, &home, &store, &link).await;
                    desk.parties
                        .insert(name, Arc::new(party.with_context(place)?));
                }
                Kind::Watchlist(keys) => {
                    let holder = Holder::open(export, keys, &home, &store).await;
                    desk.holders.insert(name, holder.with_context(place)?);
                }
            }
        }
        for import in &file.imports {
            let importer = Importer::open(import, &home, &store).await;
            let importer = importer.with_context(|| import.place.clone())?;
            desk.importers
                .insert((import.peer.clone(), import.export.clone()), importer);
        }
        let (mut askers, mut turns) = (Vec::new(), BTreeMap::<_, Arc<Mutex<()>>>::new());
        for question in &file.questions {
            let target = match &question.peer {
                Some(peer) => Target::Watchlist {
                    peer: peer.clone(),
                    turn: turns.entry((peer, &question.export)).or_default().clone(),
                },
                None => Target::Total(
                    desk.parties
                        .get(&question.export)
                        .context("no such total")?
                        .clone(),
                ),
            };
            let asker = Asker::open(question, target, &home, &store).await;
            askers.push((
                question,
                Arc::new(asker.with_context(|| question.place.clone())?),
            ));
        }

        let (mut gateway, desk) = (
            Self {
                tasks: JoinSet::new(),
                store,
            },
            Arc::new(desk),
        );
        gateway
            .tasks
            .spawn(desk.clone().serve(link.clone(), messages));
        gateway.tasks.spawn(desk.audit_rejections());
        for (export, exporter) in exporters {
            for peer in &export.to {
                let what = format!("export {} to {peer}", export.name);
                let with = (exporter.clone(), link.clone(), peer.clone());
                gateway.keep_up(what, with, |(exporter, link, peer)| async move {
                    exporter.outbox.send_to(&peer, &exporter.owner, &link).await
                });
            }
            let (what, with) = (format!("export {}", export.name), (exporter, home.clone()));
            gateway.keep_up(what, with, |(it, home)| async move { it.run(&home).await });
        }
        for (question, asker) in askers {
            let (what, with) = (format!("question {}", question.name), (asker, link.clone()));
            gateway.keep_up(what, with, |(it, link)| async move { it.run(&link).await });
        }
        Ok(gateway)
    }

    /// Ends when the gateway cannot go on.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        tokio::select! {
            error = self.store.failure() => error,
            ended = self.tasks.join_next() => match ended {
                Some(Ok(Err(error))) => error,
                Some(Err(panic)) => panic.into(),
                _ => anyhow!("a task of the gateway ended"),
            },
        }
    }

    /// Runs `work` again whenever it fails. Each run starts from what is stored.
    fn keep_up<T, F>(&mut self, what: String, with: T, work: impl Fn(T) -> F + Send + 'static)
    where
        T: Clone + Send + 'static,
        F: Future<Output = Result<()>> + Send,
    {
        self.tasks.spawn(async move {
            let mut pause = FIRST_PAUSE;
            loop {
                let begun = Instant::now();
                if let Err(error) = work(with.clone()).await {
                    tracing::warn!("{what}: {error:#}; trying again");
                }
                if begun.elapsed() > LONGEST_PAUSE {
                    pause = FIRST_PAUSE;
                }
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        });
    }
}

/// From the operating system.
fn random() -> Result<u64> {
    crate::secret::bytes().map(u64::from_le_bytes)
}

/// The SHA-256 of a value's JSON.
fn digest(value: &impl Serialize) -> Result<String> {
    Ok(format!("{:x}", Sha256::digest(serde_json::to_vec(value)?)))
}

/// Others' text, made fit for a log line or an audit entry.
fn printable(text: &str) -> String {
    crate::text::clipped(text, 300).replace(char::is_control, "\u{fffd}")
}
