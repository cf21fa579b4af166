//! The state of all tiers in a checkpoint.
//!
//! Each kind of state has a type `Saved` with a [`Codec`], a `save` that makes one without copying
//! much (see [`crate::cow`]), and a `restore` that fills a newly installed, empty one and sets its
//! deadlines. A new kind of operator adds a variant to [`SavedKind`], under the next number, and an
//! arm to `save_operator` and `restore_operator`. A new kind of shared state implements
//! [`State`](super::shared::State), and gets a line wherever `stores` has one here.
//!
//! Cost: saving visits each operator that has state and each shared item, and shares their pages.

use foldhash::HashMap;
use harken_lang::{Subscription, Time};
use smallvec::SmallVec;

use super::shared::{SavedItem, State};
use super::timers::Chore;
use super::view::{Context, View};
use super::window::Window;
use super::{
    Debut, Drafts, Kind, Operator, Start, Tiers, Work, monitor, sequence, store, summary, throttle,
};
use crate::checkpoint::{Codec, Read, Reader, Writer, codec, damaged, require};
use crate::index::Index;
use crate::target::{Taker, Target};

/// What each saved target is called in the restored engine.
pub(crate) type Renamed = HashMap<Target, Target>;

/// The slots of an operator's shared items. Those of one taker stand in the order in which
/// `install` acquires them.
type Wiring = SmallVec<[(Taker, u32); 2]>;

pub(crate) struct SavedTiers {
    cap: usize,
    operators: Vec<SavedOperator>,
    stores: Vec<SavedItem<store::Saved>>,
    summaries: Vec<SavedItem<summary::Saved>>,
    channels: Vec<SavedItem<()>>,
    windows: Vec<SavedItem<<Window as State>::Saved>>,
}

struct SavedOperator {
    subscription: Target,
    instance: u32,
    own: Target,
    domain: u32,
    since: u64,
    debut: Option<Box<Debut>>,
    chore: Chore,
    wiring: Wiring,
    kind: SavedKind,
    throttle: Option<Box<throttle::Saved>>,
    is_private: bool,
}

enum SavedKind {
    Select,
    /// The places of its aggregates.
    Window(SmallVec<[usize; 4]>),
    Sequence(sequence::Saved),
    /// The second side.
    Join(Target),
    Monitor(monitor::Saved),
}

codec!(SavedTiers {
    cap,
    operators,
    stores,
    summaries,
    channels,
    windows
});
codec!(SavedOperator {
    subscription,
    own,
    domain,
    since,
    debut,
    chore,
    wiring,
    kind,
    throttle
} since 2 { instance } since 4 { is_private });

impl Codec for SavedKind {
    fn write(&self, out: &mut Writer) {
        match self {
            SavedKind::Select => out.variant(0, &()),
            SavedKind::Window(places) => out.variant(1, places),
            SavedKind::Sequence(attempts) => out.variant(2, attempts),
            SavedKind::Join(second) => out.variant(3, second),
            SavedKind::Monitor(monitor) => out.variant(4, monitor),
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<SavedKind> {
        match input.get::<u8>()? {
            0 => Ok(SavedKind::Select),
            1 => input.get().map(SavedKind::Window),
            2 => input.get().map(SavedKind::Sequence),
            3 => input.get().map(SavedKind::Join),
            4 => input.get().map(SavedKind::Monitor),
            _ => input.unknown(),
        }
    }
}

impl SavedTiers {
    /// Where each operator, by its subscription and its instance, stands among the saved.
    pub(crate) fn by_subscription(&self) -> HashMap<(Target, u32), usize> {
        self.operators
            .iter()
            .map(|it| (it.subscription, it.instance))
            .zip(0..)
            .collect()
    }

    pub(crate) fn domain(&self, at: usize) -> u32 {
        self.operators[at].domain
    }
}

impl Tiers {
    pub(crate) fn save(&mut self) -> SavedTiers {
        let members = std::mem::take(&mut self.members);
        let mut operators = Vec::with_capacity(members.iter().map(|it| it.len() as usize).sum());
        operators.extend(
            members
                .iter()
                .flatten()
                .map(|slot| self.save_operator(slot as usize)),
        );
        self.members = members;
        SavedTiers {
            cap: self.cap,
            operators,
            stores: self.past.stores.save(),
            summaries: self.past.summaries.save(),
            channels: self.channels.all.save(),
            windows: self.windows.save(),
        }
    }

    pub(super) fn wiring(&self, slot: usize) -> Wiring {
        let (Operator { head, kind, .. }, mut wiring) = (&self.operators[slot], Wiring::new());
        let mut add = |taker, slots: &[Option<u32>]| {
            wiring.extend(slots.iter().flatten().map(|slot| (taker, *slot)));
        };
        for lookup in &head.lookups {
            add(Taker::Summary, &lookup.summaries);
            add(Taker::Store, &[lookup.store]);
            add(Taker::Channel, &[lookup.channel]);
        }
        match kind {
            Kind::Select | Kind::Monitor(_) => {}
            Kind::Window(reader) => add(Taker::Window, &[Some(reader.window)]),
            Kind::Sequence(attempts) => add(Taker::Channel, &attempts.channels),
            Kind::Join(first) => {
                if let Kind::Join(second) = &self.operators[first.partner as usize].kind {
                    add(Taker::Store, &[Some(second.store), Some(first.store)]);
                }
            }
        }
        wiring
    }

    fn save_operator(&mut self, slot: usize) -> SavedOperator {
        let kind = match &mut self.operators[slot].kind {
            Kind::Select => SavedKind::Select,
            Kind::Window(reader) => SavedKind::Window(reader.places[..].into()),
            Kind::Sequence(attempts) => SavedKind::Sequence(attempts.save()),
            Kind::Monitor(monitor) => SavedKind::Monitor(monitor.save()),
            Kind::Join(first) => {
                let partner = first.partner as usize;
                SavedKind::Join(self.operators[partner].head.own)
            }
        };
        let wiring = self.wiring(slot);
        let Operator {
            head,
            throttle,
            chore,
            ..
        } = &mut self.operators[slot];
        SavedOperator {
            subscription: head.subscription,
            instance: head.instance,
            own: head.own,
            domain: head.domain,
            since: head.since,
            debut: head.debut.clone(),
            is_private: head.private_to.is_some(),
            chore: *chore,
            wiring,
            kind,
            throttle: throttle.as_mut().map(|it| Box::new(it.save())),
        }
    }

    /// Installs the saved operator number `at` with the items that it had, all still empty.
    /// `owner` is the number that its owner has now.
    pub(crate) fn reinstall(
        &mut self,
        subscription: &Subscription,
        saved: &SavedTiers,
        at: usize,
        (is_held, owner): (bool, u32),
        index: &mut Index,
    ) -> u32 {
        let saved = &saved.operators[at];
        self.past.stores.expect(&saved.wiring);
        self.past.summaries.expect(&saved.wiring);
        self.channels.all.expect(&saved.wiring);
        self.windows.expect(&saved.wiring);
        let start = Start {
            domain: saved.domain,
            since: saved.since,
            waiting_until: None,
            debut: saved.debut.as_deref().copied(),
            is_held: is_held || saved.instance > 0,
            leaf: None,
            instance: saved.instance,
            private_to: saved.is_private.then_some(owner),
        };
        self.install(subscription, saved.subscription, start, index)
    }

    /// Fills all state. `slots` has what [`Tiers::reinstall`] gave for each saved operator.
    pub(crate) fn restore(
        &mut self,
        saved: SavedTiers,
        slots: &[u32],
        context: Context<'_>,
    ) -> Read<Renamed> {
        self.cap = saved.cap;
        let windows: Vec<_> = saved.windows.iter().map(|it| it.target).collect();
        let (timers, mut renamed) = (&mut self.timers, Renamed::default());
        self.past
            .stores
            .restore(saved.stores, context, timers, &mut renamed)?;
        self.past
            .summaries
            .restore(saved.summaries, context, timers, &mut renamed)?;
        self.channels
            .all
            .restore(saved.channels, context, timers, &mut renamed)?;
        self.windows
            .restore(saved.windows, context, timers, &mut renamed)?;
        for (operator, slot) in saved.operators.into_iter().zip(slots) {
            self.restore_operator(*slot as usize, operator, context, &mut renamed)?;
        }
        self.resume_windows(&windows, &renamed);
        Ok(renamed)
    }

    fn restore_operator(
        &mut self,
        slot: usize,
        saved: SavedOperator,
        context: Context<'_>,
        renamed: &mut Renamed,
    ) -> Read<()> {
        const MISFIT: &str = "a query needs another kind of state than was saved for it";
        let Operator {
            head,
            kind,
            throttle,
            chore,
            ..
        } = &mut self.operators[slot];
        let timers = &mut self.timers[head.domain as usize];
        renamed.insert(saved.own, head.own);
        *chore = saved.chore;
        timers.restore_chore(*chore, head.own);
        require(throttle.is_some() == saved.throttle.is_some(), MISFIT)?;
        if let Some((throttle, saved)) = throttle.as_mut().zip(saved.throttle) {
            throttle.restore(*saved);
        }
        let mut work = Work {
            view: View::new(context, head, &self.programs, &self.past, self.cap),
            now: Time::MIN,
            channels: &mut self.channels,
            timers,
            drafts: &mut Drafts::default(),
            addresses: &mut self.addresses,
        };
        match (kind, saved.kind) {
            (Kind::Select, SavedKind::Select) => {}
            (Kind::Sequence(attempts), SavedKind::Sequence(saved)) => {
                attempts.restore(saved, &mut work)?
            }
            (Kind::Monitor(monitor), SavedKind::Monitor(saved)) => {
                monitor.restore(saved, &mut work)?
            }
            (Kind::Window(reader), SavedKind::Window(places)) => {
                let window = self.windows.item_mut(reader.window as usize);
                reader.restore(
                    places.into_vec(),
                    &work.view.program.query.aggregates,
                    window,
                )?;
            }
            (Kind::Join(first), SavedKind::Join(second)) => {
                let partner = first.partner as usize;
                renamed.insert(second, self.operators[partner].head.own);
            }
            _ => return Err(damaged(MISFIT)),
        }
        self.channels.file(&mut self.timers[saved.domain as usize]);
        self.channels.skip_purge();
        Ok(())
    }
}
