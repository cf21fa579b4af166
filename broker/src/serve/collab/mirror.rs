//! Keeps the index in step with the catalog, for those who have opted in or have lately asked.
//!
//! Invariant: an owner is stale until all her subscriptions have been read, so work that is
//! cancelled midway is done again.
//!
//! Cost: nothing for any other owner. The driver only copies texts, a slice at a time.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use harken_kinship::Index;
use harken_lang::{Name, Topic};
use harken_sdk::Refusal;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::serve::driver::{self, Catalog, Touch, on_own_thread};
use crate::serve::log::unavailable;

/// How long the subscriptions of an owner who has not opted in stay after she has asked.
pub(super) const LINGER: Duration = Duration::from_secs(600);
/// How many that have changed one by one are copied at a time.
const BATCH: usize = 64;

#[derive(Default)]
pub(super) struct Mirror {
    index: Index,
    /// Those whose subscriptions it holds, with when each last asked.
    owners: BTreeMap<Name, Option<Instant>>,
    stale: BTreeSet<Name>,
    /// How much of the driver's journal has been taken in.
    seen: u64,
}

/// The sole use of the index, for a while.
pub(super) struct Turn(OwnedMutexGuard<Mirror>);

impl Turn {
    pub(super) async fn take(mirror: &Arc<Mutex<Mirror>>) -> Self {
        Self(Arc::clone(mirror).lock_owned().await)
    }

    /// On a thread that has the stack for the compiler.
    pub(super) async fn work<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&mut Index) -> T + Send + 'static,
    ) -> Result<(Self, T), Refusal> {
        let done = on_own_thread(move || {
            let outcome = work(&mut self.0.index);
            (self, outcome)
        });
        done.await.map_err(unavailable)
    }

    pub(super) async fn catch_up(
        mut self,
        driver: &driver::Handle,
        asker: Option<&Name>,
    ) -> Result<Self, Refusal> {
        let seen = self.0.seen;
        let look = driver.glance(move |Catalog { collaboration, .. }| {
            (collaboration.members(), collaboration.touches_after(seen))
        });
        let (members, (touches, count)) = look.await?;
        self.0.choose_owners(&members, asker);
        for topics in self.0.sort_out(touches).chunks(BATCH) {
            self = self.read_some(driver, topics.to_vec()).await?;
        }
        self.0.seen = count;
        if !self.0.stale.is_empty() {
            self = self.read_stale(driver).await?;
        }
        Ok(self)
    }

    async fn read_some(self, driver: &driver::Handle, topics: Vec<Topic>) -> Result<Self, Refusal> {
        let look = driver.glance(|catalog| {
            Vec::from_iter(topics.into_iter().map(|it| (catalog.as_written(&it), it)))
        });
        let read = look.await?;
        let work = self.work(|index| {
            for (definition, topic) in read {
                match definition {
                    Ok(definition) => index.put(definition),
                    Err(_) => index.remove(&topic),
                }
            }
        });
        Ok(work.await?.0)
    }

    async fn read_stale(mut self, driver: &driver::Handle) -> Result<Self, Refusal> {
        let stale = self.0.stale.clone();
        let wanted = stale.iter().filter(|it| self.0.owners.contains_key(*it));
        let wanted = Arc::new(BTreeSet::from_iter(wanted.cloned()));
        let (mut present, mut next) = (HashSet::new(), (!wanted.is_empty()).then_some(0));
        while let Some(first) = next {
            let owners = Arc::clone(&wanted);
            let slice;
            (slice, next) = (driver.glance(move |it| it.slice_of(&owners, first))).await?;
            if !slice.is_empty() {
                present.extend(slice.iter().map(|it| it.topic().clone()));
                let work = self.work(|index| slice.into_iter().for_each(|it| index.put(it)));
                self = work.await?.0;
            }
        }
        let work = self.work(move |index| {
            let held = stale.iter().flat_map(|it| index.owned_by(it));
            let held = held.map(|it| it.definition().topic());
            let gone = Vec::from_iter(held.filter(|it| !present.contains(it)).cloned());
            gone.iter().for_each(|it| index.remove(it));
        });
        self = work.await?.0;
        self.0.stale.clear();
        Ok(self)
    }
}

impl Mirror {
    /// Whoever comes or goes is stale.
    fn choose_owners(&mut self, members: &BTreeSet<Name>, asker: Option<&Name>) {
        for owner in members.iter().chain(asker) {
            if !self.owners.contains_key(owner) {
                self.owners.insert(owner.clone(), None);
                self.stale.insert(owner.clone());
            }
        }
        self.owners
            .extend(asker.map(|it| (it.clone(), Some(Instant::now()))));
        self.owners.retain(|owner, asked| {
            let stays = members.contains(owner) || asked.is_some_and(|it| it.elapsed() < LINGER);
            self.stale.extend((!stays).then(|| owner.clone()));
            stays
        });
    }

    /// Gives the single subscriptions to be read again.
    fn sort_out(&mut self, touches: Option<Vec<Touch>>) -> Vec<Topic> {
        let all = || self.owners.keys().cloned().map(Touch::All).collect();
        let mut topics = BTreeSet::new();
        for touch in touches.unwrap_or_else(all) {
            match touch {
                Touch::One(it) if self.owners.contains_key(&it.owner) => _ = topics.insert(it),
                Touch::All(it) if self.owners.contains_key(&it) => _ = self.stale.insert(it),
                _ => {}
            }
        }
        topics.retain(|it| !self.stale.contains(&it.owner));
        topics.into_iter().collect()
    }
}
