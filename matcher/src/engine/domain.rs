//! Clock domains: subscriptions with the same root sources share a clock and a reorder buffer.
//!
//! An event is matched once, when it arrives, and waits in each domain with the targets that it has
//! there. Results wait too, under the place that they would have had in a run over sorted files.
//! So however the domains' clocks differ, each sees that one order.
//!
//! A *held* domain waits for cohorts to be prepared. It takes the live events that its *home*, the
//! ordinary domain of its sources, would take, and in the end it becomes part of that.

use harken_lang::{Pattern, Time};
use slab::Slab;
use smallvec::SmallVec;

use super::buffer::Buffer;
use super::clock::{Clocks, DomainKey};
use crate::checkpoint::{Codec, Read, Reader, Writer, codec, damaged, require};
use crate::target::{MOST_SLOTS, Target};
use crate::tiers::CohortId;

/// The domain in which nothing waits. It has what keeps no state, and in an engine that is not
/// live, everything.
pub(super) const AT_ONCE: u32 = 0;

/// A place in the one order of events, results and deadlines. Its fields compare in turn.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub time: Time,
    pub cause: Cause,
    /// Results follow their cause first in, first out: so by generation, and then by descent.
    generation: usize,
    descent: SmallVec<[(Target, u32); 1]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// An event that a cohort is fed, which arrived before any live one.
    Past(u64),
    /// An event; or, counted from 1, a table or a job that gave results after it. Only one shard
    /// knows of those, so they must not take an event's number.
    Input(u64, u32),
    Deadline(Target),
}

impl Place {
    #[inline]
    pub(super) fn new(time: Time, cause: Cause) -> Place {
        Place {
            time,
            cause,
            generation: 0,
            descent: SmallVec::new(),
        }
    }

    pub(super) fn of_result(&self, subscription: Target, ordinal: u32) -> Place {
        let mut place = self.clone();
        place.generation = place.generation.saturating_add(1);
        place.descent.push((subscription, ordinal));
        place
    }

    /// The subscription whose result it is the place of, in a live engine.
    pub(super) fn maker(&self) -> Option<Target> {
        self.descent.last().map(|(subscription, _)| *subscription)
    }

    /// The clock at which it is released. More input may still come at the clock's very time, and
    /// a deadline follows all of that.
    pub(super) fn due(&self) -> Time {
        match self.cause {
            Cause::Past(_) | Cause::Input(..) => self.time,
            Cause::Deadline(_) => self.time + harken_lang::Duration::NANOSECOND,
        }
    }
}

codec!(Place {
    time,
    cause,
    generation,
    descent
});

impl Codec for Cause {
    fn write(&self, out: &mut Writer) {
        match self {
            Cause::Input(number, 0) => out.variant(0, number),
            Cause::Input(number, aside) => out.variant(3, &(*number, *aside)),
            Cause::Deadline(whose) => out.variant(1, whose),
            Cause::Past(number) => out.variant(2, number),
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Cause> {
        match input.get::<u8>()? {
            0 => input.get().map(|number| Cause::Input(number, 0)),
            1 => input.get().map(Cause::Deadline),
            2 => input.get().map(Cause::Past),
            3 => Ok(Cause::Input(input.get()?, input.get()?)),
            _ => input.unknown(),
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Hold {
    /// [`AT_ONCE`] for subscriptions that keep no state.
    pub home: u32,
    /// The cohort whose past it is fed, if it is not merely a reader of one.
    pub cohort: Option<CohortId>,
    /// The cohorts that it still waits for, its own included.
    pub awaited: Vec<CohortId>,
}

codec!(Hold {
    home,
    cohort,
    awaited
});

pub(super) struct Domain {
    pub key: DomainKey,
    pub hold: Option<Hold>,
    pub members: Vec<Pattern>,
    /// Never goes back.
    pub clock: Time,
    pub buffer: Buffer,
    subscriptions: usize,
}

codec!(Domain { key, hold, members, clock, buffer } with { subscriptions: 0 });

pub(super) struct Domains {
    all: Slab<Domain>,
    /// Those that wait, each after any that can feed it.
    pub in_order: Vec<u32>,
    /// Those that are held, which are not among them.
    pub held: Vec<u32>,
}

impl Codec for Domains {
    fn write(&self, out: &mut Writer) {
        out.put(&self.all.len());
        for (id, domain) in &self.all {
            out.put(&id);
            out.put(domain);
        }
        out.put(&self.in_order);
        out.put(&self.held);
    }

    fn read(input: &mut Reader<'_>) -> Read<Domains> {
        let all: Vec<(usize, Domain)> = input.get()?;
        require(
            all.iter().all(|(id, _)| *id < MOST_SLOTS),
            "a number is too large",
        )?;
        let mut domains = Domains {
            all: all.into_iter().collect(),
            in_order: input.get()?,
            held: input.get()?,
        };
        let mut listed = domains
            .in_order
            .iter()
            .chain(&domains.held)
            .chain(&[AT_ONCE]);
        require(listed.all(|id| domains.contains(*id)), "a clock is missing")?;
        for id in domains.held.clone() {
            let home = domains[id]
                .hold
                .as_ref()
                .map(|it| it.home)
                .filter(|it| domains.contains(*it));
            domains.retain(home.ok_or_else(|| damaged("a clock is missing"))?);
        }
        Ok(domains)
    }
}

impl Default for Domains {
    fn default() -> Domains {
        Domains {
            all: Slab::from_iter([(AT_ONCE as usize, Domain::new(DomainKey::new(), Vec::new()))]),
            in_order: Vec::new(),
            held: Vec::new(),
        }
    }
}

impl Domain {
    fn new(key: DomainKey, members: Vec<Pattern>) -> Domain {
        Domain {
            key,
            hold: None,
            members,
            clock: Time::MIN,
            buffer: Buffer::default(),
            subscriptions: 0,
        }
    }
}

impl Domains {
    pub(super) fn ids(&self) -> impl Iterator<Item = u32> {
        self.all.iter().map(|(id, _)| id as u32)
    }

    /// Those in which events wait. Unlike their ids, this order is the same in every shard.
    pub(super) fn ranked(&self) -> impl Iterator<Item = u32> {
        self.in_order.iter().chain(&self.held).copied()
    }

    pub(super) fn acquire(&mut self, key: DomainKey, clocks: &Clocks) -> u32 {
        let known = self
            .in_order
            .iter()
            .copied()
            .find(|id| self[*id].key == key);
        let id = known.unwrap_or_else(|| {
            let id = self.all.insert(Domain::new(key, Vec::new())) as u32;
            self.in_order.push(id);
            self.regroup(clocks);
            self[id].clock = clocks.read(&self[id].members, clocks.now);
            id
        });
        self[id].subscriptions += 1;
        id
    }

    /// Takes over one use of the hold's home, and counts one of the domain that is held so.
    pub(super) fn acquire_held(&mut self, hold: Hold) -> u32 {
        let (home, hold) = (hold.home, Some(hold));
        let id = match self.held.iter().find(|id| self[**id].hold == hold) {
            Some(&known) => {
                self.release(home);
                known
            }
            None => {
                let like_home = Domain::new(self[home].key.clone(), self[home].members.clone());
                let id = self.all.insert(Domain { hold, ..like_home }) as u32;
                self.held.push(id);
                id
            }
        };
        self.retain(id);
        id
    }

    /// Makes a held domain part of its home.
    pub(super) fn dissolve(&mut self, id: u32, home: u32) {
        let domain = self.all.remove(id as usize);
        self.held.retain(|it| *it != id);
        if home != AT_ONCE {
            self[home].subscriptions += domain.subscriptions - 1;
            self[home].buffer.merge(domain.buffer);
        }
    }

    /// Whether it is held, and its subscriptions have no state that needs a clock.
    pub(super) fn is_unclocked(&self, id: u32) -> bool {
        self[id].hold.as_ref().is_some_and(|it| it.home == AT_ONCE)
    }

    /// Counts one more subscription in a domain.
    pub(super) fn retain(&mut self, id: u32) {
        self[id].subscriptions += usize::from(id != AT_ONCE);
    }

    /// A copy that later changes do not reach.
    pub(super) fn share(&mut self) -> Domains {
        let all = self.all.iter_mut().map(|(id, domain)| {
            let buffer = domain.buffer.share();
            (
                id,
                Domain {
                    key: domain.key.clone(),
                    hold: domain.hold.clone(),
                    members: domain.members.clone(),
                    buffer,
                    ..*domain
                },
            )
        });
        Domains {
            all: all.collect(),
            in_order: self.in_order.clone(),
            held: self.held.clone(),
        }
    }

    pub(super) fn release(&mut self, id: u32) {
        if id != AT_ONCE {
            self[id].subscriptions -= 1;
            if self[id].subscriptions == 0 {
                let hold = self.all.remove(id as usize).hold;
                self.in_order.retain(|it| *it != id);
                self.held.retain(|it| *it != id);
                hold.into_iter().for_each(|hold| self.release(hold.home));
            }
        }
    }

    pub(super) fn contains(&self, id: u32) -> bool {
        self.all.contains(id as usize)
    }

    /// Finds each domain's sources anew. One that feeds another has no source that the other lacks.
    pub(super) fn regroup(&mut self, clocks: &Clocks) {
        self.all
            .iter_mut()
            .for_each(|(_, domain)| domain.members = clocks.members(&domain.key));
        let all = &self.all;
        self.in_order.sort_by_key(|id| {
            let Domain { members, key, .. } = &all[*id as usize];
            // Those with the same sources may have to run together, and so stand side by side.
            let sources = (!clocks.sharing.is_empty()).then_some(members);
            (members.len(), sources, key.len())
        });
    }

    pub(super) fn waiting(&self) -> usize {
        self.all.iter().map(|(_, domain)| domain.buffer.len()).sum()
    }

    pub(super) fn bytes(&self) -> usize {
        let data = self.all.iter().map(|(_, it)| it.buffer.data_bytes());
        self.waiting() * 384 + data.sum::<usize>()
    }
}

impl std::ops::Index<u32> for Domains {
    type Output = Domain;

    #[inline]
    fn index(&self, id: u32) -> &Domain {
        &self.all[id as usize]
    }
}

impl std::ops::IndexMut<u32> for Domains {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut Domain {
        &mut self.all[id as usize]
    }
}
