//! One engine of several that are fed the same log, and share the subscriptions out.
//!
//! Each holds the whole catalog, but runs only the subscriptions of its own shard. The others are
//! *dormant*: they have no leaves and no state, but keep their clock domains and their cohorts alive.
//!
//! Invariant: with more than one shard, the catalog, the domains and the cohorts follow from the log
//! alone, and never from the state of a subscription. So they are the same in every engine. With one
//! shard that does not hold, so an engine that waits for its shard to be made runs all, in silence.
//!
//! | module | job |
//! |---|---|
//! | `place` | which shard a subscription goes to |
//! | `keep` | whether an edit keeps state, as every shard can tell |
//! | `exchange` | results that are read on lower shards |

mod exchange;
mod keep;
mod place;

pub(super) use exchange::Exchange;
use roaring::RoaringBitmap;

use super::Engine;
use super::buffer::Buffer;
use crate::catalog::{Body, Pause};
use crate::checkpoint::{Codec, Read, Reader, Writer, require};

/// The most shards that there can be.
pub const MOST_SHARDS: u16 = 64;

/// Why shards were not set, or results not imported. The engine is as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShardError {
    /// This many shards would be needed.
    #[error("there can be {MOST_SHARDS} shards at most, not {0}")]
    TooMany(u32),
    /// The engine was not made by [`Engine::live`].
    #[error("only a live engine can have shards")]
    NotLive,
    /// The bytes are not what a higher shard's [`Engine::take_exports`] gave.
    #[error("the results of another shard cannot be imported: {0}")]
    BadImport(String),
}

#[derive(Clone)]
pub(super) struct Shards {
    own: u8,
    count: u8,
    /// How many calls there have been that can give results. It is what engines agree on as "now".
    calls: u64,
    /// The slots of the dormant subscriptions in held domains.
    pub held: RoaringBitmap,
    /// Those of the subscriptions that keep no state, and yet hold back results until some time.
    pub muting: RoaringBitmap,
}

impl Default for Shards {
    fn default() -> Shards {
        Shards {
            own: 0,
            count: 1,
            calls: 0,
            held: RoaringBitmap::new(),
            muting: RoaringBitmap::new(),
        }
    }
}

impl Codec for Shards {
    fn write(&self, out: &mut Writer) {
        out.put(&(self.own, self.count, self.calls));
        out.put(&self.muting);
    }

    fn read(input: &mut Reader<'_>) -> Read<Shards> {
        let (own, count, calls): (u8, u8, u64) = input.get()?;
        require(
            u16::from(own) < MOST_SHARDS && (1..=MOST_SHARDS).contains(&count.into()),
            "a number is too large",
        )?;
        Ok(Shards {
            own,
            count,
            calls,
            held: RoaringBitmap::new(),
            muting: input.get()?,
        })
    }
}

impl Shards {
    #[inline]
    pub(super) fn are_several(&self) -> bool {
        self.count > 1
    }

    /// Whether the engine does all that shard 0 does, only to stay in step with it.
    #[inline]
    pub(super) fn is_understudy(&self) -> bool {
        self.count == 1 && self.own != 0
    }

    pub(super) fn runs(&self, shard: u8) -> bool {
        self.count == 1 || shard == self.own
    }

    pub(super) fn has(&self, shard: u8) -> bool {
        shard < self.count
    }
}

impl Engine {
    /// The shard whose results it gives; 0 unless set.
    pub fn shard(&self) -> u16 {
        self.shards.own.into()
    }

    /// How many shards there are; 1 until it [grows](Engine::grow).
    pub fn shards(&self) -> u16 {
        self.shards.count.into()
    }

    /// How many subscriptions are on its shard, paused ones included.
    pub fn running(&self) -> usize {
        self.catalog.count_on(self.shards.own)
    }

    /// Makes it the engine of another shard, counted from 0. Do so before that shard has any
    /// subscriptions: in a new engine, or in one restored from before the growth that makes the
    /// shard. Until then it gives no results and no notices.
    ///
    /// If the shard has subscriptions already, they start with no state.
    pub fn set_shard(&mut self, shard: u16) -> Result<(), ShardError> {
        self.check_shards(u32::from(shard) + 1)?;
        if shard != self.shard() {
            self.shards.own = shard as u8;
            self.exchange = Exchange::default();
            self.notices.clear();
            if self.shards.are_several() {
                self.realign();
                self.drop_state();
            }
        }
        Ok(())
    }

    /// Raises the number of shards, unless there are as many already. Every engine must do so at the
    /// same place in the log. Says how many subscriptions have moved: only those do that keep no
    /// state, read no topic and are not read.
    pub fn grow(&mut self, shards: u16) -> Result<usize, ShardError> {
        self.check_shards(shards.into())?;
        if shards <= self.shards() {
            return Ok(0);
        }
        let was_understudy = self.shards.is_understudy();
        self.shards.count = shards as u8;
        let moved = self.spread();
        self.realign();
        if was_understudy {
            self.notices.clear();
            self.drop_state();
        }
        Ok(moved)
    }

    fn check_shards(&self, count: u32) -> Result<(), ShardError> {
        match count {
            _ if count > MOST_SHARDS.into() => Err(ShardError::TooMany(count)),
            2.. if self.clocks.is_none() => Err(ShardError::NotLive),
            _ => Ok(()),
        }
    }

    /// Forgets what belongs to no one subscription, in an engine that takes another shard's part.
    fn drop_state(&mut self) {
        self.mining.forget_models();
        for id in Vec::from_iter(self.domains.ids()) {
            self.domains[id].buffer = Buffer::default();
        }
    }

    /// Runs those that are on its shard, and no others.
    fn realign(&mut self) {
        for slot in Vec::from_iter(self.catalog.slots()) {
            self.align(slot);
        }
    }

    /// Starts or stops the work for one that has moved. Its domain and its cohort stay as they are.
    fn align(&mut self, slot: usize) {
        match (self.catalog.info(slot).entry.body, self.runs(slot)) {
            (Body::Dormant { pause: None, .. }, true) => self.wake(slot),
            (Body::Dormant { pause: None, .. } | Body::Paused(_), _) | (_, true) => {}
            (_, false) => {
                self.lull(slot, None);
                self.clear_cost(slot);
            }
        }
    }

    pub(super) fn runs(&self, slot: usize) -> bool {
        self.shards.runs(self.catalog.shard(slot))
    }

    /// Stops the work for a subscription, unknown to other shards.
    pub(super) fn lull(&mut self, slot: usize, pause: Option<Pause>) {
        if let Some(domain) = self.halt(slot) {
            self.lay_dormant(slot, domain, pause);
        }
    }

    /// Starts the work for a subscription with no state, unknown to other shards.
    pub(super) fn wake(&mut self, slot: usize) {
        if let Some(domain) = self.halt(slot) {
            self.serve(slot, &self.catalog.info(slot).compile(), domain, None);
        }
    }

    pub(super) fn lay_dormant(&mut self, slot: usize, domain: u32, pause: Option<Pause>) {
        let is_held = self.domains[domain].hold.is_some();
        match is_held {
            true => self.shards.held.insert(slot as u32),
            false => self.shards.held.remove(slot as u32),
        };
        self.catalog
            .set_body(slot, Body::Dormant { domain, pause }, is_held);
    }

    /// Tells the dormant members of a held domain that it has become part of its home, and gives them.
    pub(super) fn rehome_dormant(&mut self, held: u32, home: u32) -> Vec<u32> {
        let mut members = Vec::from_iter(&self.shards.held);
        members.retain(|slot| self.domain_of(*slot as usize) == Some(held));
        for slot in members.iter().map(|slot| *slot as usize) {
            self.lay_dormant(slot, home, self.catalog.info(slot).pause());
        }
        members
    }
}
