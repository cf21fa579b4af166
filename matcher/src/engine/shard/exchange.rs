//! Results on their way to readers on lower shards.
//!
//! Engines make the same calls, and go through the same domains in the same order. So the call, the
//! domain and the place of a step name one moment in them all. The results of a step travel under
//! that name, and the importer takes the step too, even if it has nothing of its own there. It so
//! reads them just where one engine would have.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use super::{MOST_SHARDS, ShardError};
use crate::checkpoint::{BadCheckpoint, Part, Revision, codec, decode};
use crate::engine::domain::Place;
use crate::engine::flow::Audience;
use crate::engine::results::Composite;
use crate::engine::{Engine, Output};

#[derive(Default)]
pub(in crate::engine) struct Exchange {
    outbound: Vec<Parcel>,
    /// By the shard that they come from, in its order.
    inbound: BTreeMap<u8, VecDeque<Parcel>>,
}

/// What one shard exports of one event or deadline.
struct Parcel {
    call: u64,
    /// The rank of its domain, and its place there. Nothing for the event of the call itself.
    step: Option<(usize, Place)>,
    is_barred: bool,
    is_late: bool,
    results: VecDeque<Composite>,
}

struct Shipment {
    from: u8,
    parcels: Vec<Parcel>,
}

codec!(Parcel {
    call,
    step,
    is_barred,
    is_late,
    results
});
codec!(Shipment { from, parcels });

impl Engine {
    /// The shards whose topics are read here, each as the bit of its number. All are higher.
    ///
    /// Before a call that can give results, [import](Engine::import) what they have exported of that
    /// call. This changes only with the subscriptions.
    pub fn imports(&self) -> u64 {
        let crossings = self.catalog.crossings();
        let inward = crossings.filter(|(_, to)| *to == self.shards.own);
        inward.fold(0, |mask, (from, _)| mask | 1 << from)
    }

    /// Whether its shard is among the [imports](Engine::imports) of another.
    pub fn exports(&self) -> bool {
        let mut crossings = self.catalog.crossings();
        crossings.any(|(from, _)| from == self.shards.own)
    }

    /// The results for lower shards since they were last taken; no bytes if there are none. They pile up
    /// until they are taken, and no checkpoint holds them.
    pub fn take_exports(&mut self) -> Vec<u8> {
        if self.exchange.outbound.is_empty() {
            return Vec::new();
        }
        let shipment = Shipment {
            from: self.shards.own,
            parcels: std::mem::take(&mut self.exchange.outbound),
        };
        Part::new(Revision::next(), move |out| out.put(&shipment)).encode()
    }

    /// Takes what a higher shard has [exported](Engine::take_exports), to be read during the calls
    /// that it came of: those of `push`, `tick`, `push_past`, `join_live`, `complete` and `finish`,
    /// which must be the same in both engines. No checkpoint holds it meanwhile.
    ///
    /// One shard's exports must come in their order. Results that are here already, or whose call is
    /// over, are skipped. Says how many were not.
    pub fn import(&mut self, exported: &[u8]) -> Result<usize, ShardError> {
        if exported.is_empty() {
            return Ok(0);
        }
        let Shipment { from, mut parcels } =
            decode(exported, |input| input.get()).map_err(|bad| {
                ShardError::BadImport(match bad {
                    BadCheckpoint::Version(found) => {
                        format!("they are of the unknown version {found}")
                    }
                    BadCheckpoint::Damaged(how) => how,
                })
            })?;
        let own = self.shards.own;
        if from <= own || u16::from(from) >= MOST_SHARDS {
            let reason = format!("they are from shard {from}, which cannot feed shard {own}");
            return Err(ShardError::BadImport(reason));
        }
        let queue = self.exchange.inbound.entry(from).or_default();
        let known = queue.back().map_or(0, |it| it.call).max(self.shards.calls);
        parcels.retain(|it| it.call > known);
        let count = parcels.iter().map(|it| it.results.len()).sum();
        queue.extend(parcels);
        Ok(count)
    }

    /// Every public call that can give results begins with this, whatever becomes of it.
    #[inline]
    pub(in crate::engine) fn begin_call(&mut self) {
        self.shards.calls += 1;
        if self.rights.has_losses() {
            self.forget_lost();
        }
        // What is left of earlier calls came while nothing here read another shard's topics.
        for queue in self.exchange.inbound.values_mut() {
            while pop_if(queue, |it| it.call < self.shards.calls).is_some() {}
        }
    }

    /// The earlier of `own` and the next step in a domain that another shard has results of.
    pub(in crate::engine) fn or_imported<'a>(
        &'a self,
        id: u32,
        own: Option<Cow<'a, Place>>,
    ) -> Option<Cow<'a, Place>> {
        let next = self.exchange.inbound.values().filter_map(VecDeque::front);
        let steps = next
            .filter(|it| it.call == self.shards.calls)
            .filter_map(|it| it.step.as_ref());
        let here = steps.filter(|(rank, _)| self.domains.ranked().nth(*rank) == Some(id));
        here.map(|(_, place)| Cow::Borrowed(place)).chain(own).min()
    }

    /// Does what `step` does, where results cross shards.
    #[inline(never)]
    pub(in crate::engine) fn step_across(&mut self, id: u32, sink: &mut impl FnMut(Output<'_>)) {
        let place = self.next_place(id).map(Cow::into_owned);
        let step = self.domains.ranked().position(|it| it == id).zip(place);
        let is_own = self.next_own_place(id).as_deref() == step.as_ref().map(|it| &it.1);
        let audience = match is_own {
            true => self.take_next(id, sink),
            false => Audience::default(),
        };
        self.settle_across(step, audience, sink);
    }

    /// Does what `settle` does, with the results that other shards have of this step among its own.
    #[inline(never)]
    pub(in crate::engine) fn settle_across(
        &mut self,
        step: Option<(usize, Place)>,
        mut audience: Audience,
        sink: &mut impl FnMut(Output<'_>),
    ) {
        let (call, mut imported) = (self.shards.calls, Vec::new());
        for queue in self.exchange.inbound.values_mut() {
            if let Some(parcel) = pop_if(queue, |it| it.call == call && it.step == step) {
                audience.is_barred |= parcel.is_barred;
                audience.is_late |= parcel.is_late;
                imported.extend(parcel.results);
            }
        }
        // First in, first out is the order of their places.
        imported.sort_by(|a, b| a.place.cmp(&b.place));
        let (mut imported, mut results) = (VecDeque::from(imported), VecDeque::new());
        loop {
            let own = self.composites.front();
            let is_first = |it: &Composite| own.is_none_or(|own| it.place < own.place);
            if let Some(composite) = pop_if(&mut imported, is_first) {
                self.read_result(composite, audience, true, sink);
            } else if let Some(composite) = self.composites.pop_front() {
                let maker = composite.place.maker();
                if maker.is_some_and(|it| self.catalog.is_read_below(it.slot())) {
                    results.push_back(composite.clone());
                }
                self.read_result(composite, audience, false, sink);
            } else {
                break;
            }
        }
        if !results.is_empty() {
            self.exchange.outbound.push(Parcel {
                call,
                step,
                is_barred: audience.is_barred,
                is_late: audience.is_late,
                results,
            });
        }
    }
}

fn pop_if<T>(queue: &mut VecDeque<T>, is_wanted: impl FnOnce(&T) -> bool) -> Option<T> {
    queue
        .front()
        .is_some_and(is_wanted)
        .then(|| queue.pop_front())?
}
