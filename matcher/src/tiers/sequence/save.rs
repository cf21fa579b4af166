//! A sequence in a checkpoint: its open attempts. Each then waits again as it did.

use harken_lang::Time;

use super::Attempts;
use super::attempt::{Address, Attempt, Rare, key_of};
use crate::checkpoint::{Read, codec, require};
use crate::cow::Queue;
use crate::tiers::Work;

pub(in crate::tiers) struct Saved {
    open: Queue<(u64, Option<Attempt>)>,
    next_serial: u64,
    winner: u64,
    due: Option<Time>,
}

codec!(Saved {
    open,
    next_serial,
    winner,
    due
});
codec!(Attempt {
    taken,
    rare,
    deadline,
    step,
    count
});
codec!(Rare {
    element,
    key,
    addresses
});

const OTHER_STEPS: &str = "an attempt has other steps than its query";

impl Attempts {
    pub(in crate::tiers) fn save(&mut self) -> Saved {
        Saved {
            open: self.open.share(),
            next_serial: self.next_serial,
            winner: self.rivals.as_ref().map_or(0, |it| it.winner),
            due: self.due,
        }
    }

    pub(in crate::tiers) fn restore(&mut self, saved: Saved, work: &mut Work<'_>) -> Read<()> {
        let view = work.view;
        (self.next_serial, self.due) = (saved.next_serial, saved.due);
        work.timers.deadlines.extend(self.timer(view.head));
        let mut addresses = Vec::new();
        for (serial, attempt) in saved.open.iter() {
            let Some(attempt) = attempt else { continue };
            let is_known = |(step, _): &(u32, _)| view.program.step(*step as usize).is_some();
            require(
                !attempt.taken.is_empty() && attempt.taken.iter().all(is_known),
                OTHER_STEPS,
            )?;
            self.alive += 1;
            self.entries += attempt.taken.len();
            let pinned = attempt.rare.as_ref().filter(|_| view.program.pins_keys);
            if let Some(rivals) = &mut self.rivals {
                let key =
                    pinned.map_or_else(|| key_of(&attempt.taken[0].1, &view), |it| it.key.clone());
                rivals.by_key.entry(key).or_default().push(*serial);
                rivals.listed += 1;
            }
            match pinned {
                Some(pinned) => addresses.clone_from(&pinned.addresses),
                None => attempt.addresses(&view, &mut addresses),
            }
            let has_channel =
                |(role, ..): &Address| matches!(self.channels.get(*role as usize), Some(Some(_)));
            require(addresses.iter().all(has_channel), OTHER_STEPS)?;
            attempt.wait(
                *serial,
                &addresses,
                &self.channels,
                view.head,
                work.channels,
            );
        }
        self.open = saved.open;
        self.rivals
            .iter_mut()
            .for_each(|it| it.winner = saved.winner);
        Ok(())
    }
}
