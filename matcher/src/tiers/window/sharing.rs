//! How readers come to a window, and leave it.
//!
//! A window that holds events takes no new reader, who would see what came before her time; she
//! gets one of her own. If it is bounded by time, the two hold the same once its length has passed,
//! and the newer then takes over the older's readers.

use harken_lang::{Duration, Time, ir};

use super::aggregates::Aggregates;
use super::{Definition, Reader, Window, lifetime};
use crate::index::{Index, LeafId};
use crate::target::Target;
use crate::tiers::timers::Deadline;
use crate::tiers::{Head, Kind, Tiers};

/// An heir keeps its elder's places, used or not, so with churn they must not pile up.
const MOST_INHERITED: usize = 64;

impl Tiers {
    /// Takes over one use of `leaf`, and makes the operator of `head` a reader of a window.
    pub(in crate::tiers) fn read_window(
        &mut self,
        leaf: LeafId,
        window: &ir::Window,
        head: &Head,
        waiting_until: Option<Time>,
        index: &mut Index,
    ) -> Reader {
        let program = &self.programs[head.program];
        let definition = Definition::new(program, window, head);
        let elder = self
            .windows
            .newest(head.claim(Duration::ZERO), leaf, &definition);
        let slot = self
            .windows
            .acquire(leaf, definition, head.claim(Duration::ZERO), index);
        let is_heir = |elder: &Target| {
            let places = self.windows.item(elder.slot()).aggregates.all.len();
            elder.slot() != slot as usize
                && lifetime(&window.kind).is_some()
                && places <= MOST_INHERITED
        };
        if let Some(elder) = elder.filter(is_heir) {
            let Window {
                aggregates, turn, ..
            } = &self.windows.item(elder.slot()).state;
            self.windows.item_mut(slot as usize).state = Window {
                aggregates: Aggregates::unused(aggregates.all.len()),
                turn: *turn,
                elder_alone_until: waiting_until,
                ..Window::default()
            };
            self.inherit(slot as usize, elder);
        }
        self.windows
            .item_mut(slot as usize)
            .add_reader(slot, head, &self.programs[head.program])
    }

    /// Gives a window the aggregates of `elder`, in the same places, so that the elder's readers
    /// will find theirs.
    pub(super) fn inherit(&mut self, slot: usize, elder: Target) {
        let (heir, of_elder) = self.windows.pair_mut(slot, elder.slot());
        for (place, aggregate) in of_elder.aggregates.used() {
            heir.aggregates.acquire_at(place, aggregate);
        }
        (heir.elder, of_elder.heir) = (Some(elder), Some(heir.target()));
    }

    /// Moves a window to another domain, which has its deadlines already. If it has a twin there
    /// with no other aggregates, it becomes that one's heir.
    pub(in crate::tiers) fn rehome_window(
        &mut self,
        slot: usize,
        domain: u32,
        is_private: bool,
        waiting_until: Option<Time>,
    ) {
        let Some(twin) = self.windows.rehome(slot, domain, is_private) else {
            return;
        };
        let (own, elder) = self.windows.pair_mut(slot, twin.slot());
        let is_alone = own.elder.is_none() && own.heir.is_none() && own.catches_up.is_none();
        let has = |(place, aggregate)| own.aggregates.place(aggregate) == Some(place);
        if !is_alone
            || lifetime(&own.definition.window.kind).is_none()
            || !elder.aggregates.used().all(has)
        {
            return;
        }
        let deadlines = &mut self.timers[domain as usize].deadlines;
        own.timers(slot as u32)
            .for_each(|timer| _ = deadlines.remove(&timer));
        (own.turn, own.elder_alone_until) = (own.turn.min(elder.turn), waiting_until);
        deadlines.extend(own.timers(slot as u32));
        self.windows.renew(slot);
        self.inherit(slot, twin);
    }

    /// Finds the aggregates of an operator's edited program, all of which its window has.
    pub(in crate::tiers) fn replace_aggregates(&mut self, operator: usize) {
        let operator = &mut self.operators[operator];
        let Kind::Window(reader) = &mut operator.kind else {
            return;
        };
        let window = self.windows.item_mut(reader.window as usize);
        let aggregates = self.programs[operator.head.program].query.aggregates.iter();
        let places = aggregates.map(|it| window.aggregates.acquire(it)).collect();
        let (window, before) = (
            window.target(),
            std::mem::replace(&mut reader.places, places),
        );
        self.release_aggregates(Some(window), before);
    }

    /// Takes a reader off its window, which goes with the last.
    pub(in crate::tiers) fn leave_window(
        &mut self,
        reader: Reader,
        head: &Head,
        index: &mut Index,
    ) {
        let (slot, deadlines) = (
            reader.window as usize,
            &mut self.timers[head.domain as usize].deadlines,
        );
        if let Some(time) = reader.closed_at {
            deadlines.remove(&(
                time,
                head.subscription,
                Deadline::Operator(head.own.slot() as u32, 0),
            ));
        }
        let item = self.windows.item_mut(slot);
        item.readers.remove(&(head.subscription, head.own.slot()));
        let window = item.target();
        match self
            .windows
            .release(reader.window, head.claim(Duration::ZERO), index)
        {
            None => self.release_aggregates(Some(window), reader.places),
            Some(gone) => {
                for timer in gone.timers(reader.window) {
                    deadlines.remove(&timer);
                }
                if let Some(heir) = gone.heir.filter(|it| self.windows.domain_of(*it).is_some()) {
                    self.windows.item_mut(heir.slot()).elder = None;
                }
                let places = gone.aggregates.used().map(|(place, _)| place);
                self.release_aggregates(gone.heir, places.collect());
            }
        }
    }

    /// What no reader needs is freed at once, in heirs too: it must not count towards their cap.
    fn release_aggregates(&mut self, mut window: Option<Target>, mut places: Vec<usize>) {
        while let Some(target) = window.filter(|it| self.windows.domain_of(*it).is_some()) {
            let item = self.windows.item_mut(target.slot());
            places.retain(|place| item.aggregates.release(*place));
            if places.is_empty() {
                return;
            }
            item.groups.clear(&places);
            window = item.heir;
        }
    }

    /// Has a window that has caught up with its elder take over from it.
    pub(in crate::tiers) fn succeed_elder(&mut self, slot: usize, now: Time, index: &mut Index) {
        let heir = self.windows.item_mut(slot);
        if heir.catches_up.take_if(|time| *time < now).is_none() {
            return;
        }
        while let Some(elder) = self
            .windows
            .item_mut(slot)
            .elder
            .take()
            .filter(|it| self.windows.domain_of(*it).is_some())
        {
            let mut retired = self.windows.absorb(slot, elder.slot(), index);
            for timer in retired.timers(elder.slot() as u32) {
                self.timers[retired.domain as usize]
                    .deadlines
                    .remove(&timer);
            }
            for (_, operator) in &retired.readers {
                if let Kind::Window(reader) = &mut self.operators[*operator].kind {
                    reader.window = slot as u32;
                }
            }
            let heir = self.windows.item_mut(slot);
            heir.readers.append(&mut retired.readers);
            heir.aggregates.absorb(&retired.aggregates);
            heir.elder = retired.elder;
        }
    }
}
