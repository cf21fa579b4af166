//! A window in a checkpoint. Its aggregates are not stored: its readers bring them.

use harken_lang::Time;

use super::aggregates::Aggregates;
use super::groups::{Group, Groups};
use super::{Reader, Window};
use crate::checkpoint::{Read, codec, require};
use crate::cow::Frozen;
use crate::target::Target;
use crate::tiers::Tiers;
use crate::tiers::save::Renamed;

pub(in crate::tiers) struct Saved {
    places: u32,
    turn: Option<Target>,
    groups: Frozen<Group>,
    elder: Option<Target>,
    elder_alone_until: Option<Time>,
    catches_up: Option<Time>,
}

codec!(Saved {
    places,
    turn,
    groups,
    elder,
    elder_alone_until,
    catches_up
});

impl Saved {
    pub(super) fn of(window: &mut Window) -> Saved {
        Saved {
            places: window.aggregates.all.len() as u32,
            turn: window.turn,
            groups: window.groups.save(),
            elder: window.elder,
            elder_alone_until: window.elder_alone_until,
            catches_up: window.catches_up,
        }
    }

    pub(super) fn restore(self, window: &mut Window) {
        *window = Window {
            aggregates: Aggregates::unused(self.places as usize),
            readers: std::mem::take(&mut window.readers),
            turn: self.turn,
            groups: Groups::restore(self.groups),
            elder: self.elder,
            heir: None,
            elder_alone_until: self.elder_alone_until,
            catches_up: self.catches_up,
        };
    }
}

impl Reader {
    /// Puts its aggregates back into their places. Its window has been restored.
    pub(in crate::tiers) fn restore(
        &mut self,
        places: Vec<usize>,
        aggregates: &[harken_lang::ir::Aggregate],
        window: &mut Window,
    ) -> Read<()> {
        let fits = places.iter().all(|it| *it < window.aggregates.all.len());
        require(
            fits && places.len() == aggregates.len(),
            "a window has other aggregates than its query",
        )?;
        for (place, aggregate) in places.iter().zip(aggregates) {
            window.aggregates.acquire_at(*place, aggregate);
        }
        self.places = places;
        Ok(())
    }
}

impl Tiers {
    /// Sets a window's deadlines, and ties it to its elder. That, and all readers, are restored.
    pub(in crate::tiers) fn resume_window(&mut self, slot: usize, renamed: &Renamed) {
        let item = self.windows.item_mut(slot);
        self.timers[item.domain as usize]
            .deadlines
            .extend(item.timers(slot as u32));
        match item.elder.map(|elder| renamed.get(&elder)) {
            Some(Some(elder)) => self.inherit(slot, *elder),
            _ => item.elder = None,
        }
    }
}
