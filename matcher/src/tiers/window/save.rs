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
    /// Sets the deadlines of these windows, and ties them to their elders. All readers are restored.
    pub(in crate::tiers) fn resume_windows(&mut self, saved: &[Target], renamed: &Renamed) {
        let (mut eldest, mut heirs) = (Vec::new(), Renamed::default());
        for window in saved.iter().map(|it| renamed[it]) {
            let item = self.windows.item_mut(window.slot());
            self.timers[item.domain as usize]
                .deadlines
                .extend(item.timers(window.slot() as u32));
            match item.elder.take().and_then(|elder| renamed.get(&elder)) {
                Some(elder) => _ = heirs.insert(*elder, window),
                None => eldest.push(window),
            }
        }
        for mut elder in eldest {
            while let Some(heir) = heirs.remove(&elder) {
                self.inherit(heir.slot(), elder);
                elder = heir;
            }
        }
    }
}
