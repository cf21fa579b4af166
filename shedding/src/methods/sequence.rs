//! Sequences. What is shed is a whole attempt, by its first event.
//!
//! Invariant: an attempt that is *followed* has been shown every offered event of its key. So its
//! result is the engine's, even if a `no` step is part of it. When such an event cannot be paid
//! for, the key's attempts are given up. Events of other keys cost one look-up.

use std::collections::VecDeque;

use foldhash::HashMap;
use harken_lang::ir::{Mode, Sequence};
use harken_lang::{Duration, Subscription, Time};
use harken_matcher::MOST_CAUSES;

use super::{Matching, Method, Turn};
use crate::Offer;
use crate::coverage::Fate;
use crate::glance::{Key, Marks};
use crate::member::Shared;
use crate::odds::{Cutoff, Frequencies};

/// An event that the engine was shown. It goes there by its number, since positions may repeat.
struct Shown {
    time: Time,
    position: u64,
    entries: usize,
    /// The key of the attempt that it opened, while that is followed.
    followed: Option<Key>,
}

pub(super) struct Attempts {
    matching: Matching,
    within: Duration,
    once: bool,
    first_repeats: bool,
    /// With `each`, an event opens several attempts, so one result does not end them.
    opens_several: bool,
    /// The later steps that must find an event.
    needed: Vec<usize>,
    /// Whether a result says that some event did not come, or counts those that did.
    needs_every_event: bool,
    frequencies: Frequencies,
    cutoff: Cutoff,
    shown: VecDeque<Shown>,
    /// The number of the oldest of those.
    oldest: u64,
    entries: usize,
    followed: HashMap<Key, VecDeque<u64>>,
    /// When the engine last came to hold an attempt that is not followed.
    strayed: Option<Time>,
}

impl Attempts {
    pub(super) fn new(
        subscription: &Subscription,
        sequence: &Sequence,
        tag: u64,
        shared: &mut Shared,
    ) -> Attempts {
        let query = &subscription.plan().query;
        let later = query.steps().enumerate().skip(1);
        Attempts {
            matching: Matching::new(
                subscription,
                tag,
                shared.stored.saturating_mul(MOST_CAUSES),
                shared,
            ),
            within: sequence.within,
            once: sequence.once,
            first_repeats: query.first.times.is_some(),
            opens_several: query.each.is_some(),
            needed: later
                .filter(|(_, it)| it.mode != Mode::No)
                .map(|(at, _)| at)
                .collect(),
            needs_every_event: query
                .steps()
                .any(|it| it.mode != Mode::Plain || (it.or_more && !query.aggregates.is_empty())),
            frequencies: Frequencies::default(),
            cutoff: Cutoff::new(&mut shared.rng),
            shown: VecDeque::new(),
            oldest: 0,
            entries: 0,
            followed: HashMap::default(),
            strayed: None,
        }
    }

    fn is_awaited(&self, key: Key) -> bool {
        match key {
            Key::Any => !self.followed.is_empty(),
            _ => self.followed.contains_key(&key) || self.followed.contains_key(&Key::Any),
        }
    }

    /// Stops following the attempts that an event with `key` could bear on.
    fn give_up(&mut self, key: Key, time: Time) {
        let lost: Vec<_> = match key {
            Key::Any => self.followed.drain().map(|(_, it)| it).collect(),
            _ => [key, Key::Any]
                .iter()
                .filter_map(|it| self.followed.remove(it))
                .collect(),
        };
        for number in lost.into_iter().flatten() {
            self.shown[(number - self.oldest) as usize].followed = None;
            self.strayed = Some(time);
        }
    }

    /// Stops following an attempt that is over.
    fn close(&mut self, number: u64) {
        let Some(key) = self.shown[(number - self.oldest) as usize].followed.take() else {
            return;
        };
        if let Some(numbers) = self.followed.get_mut(&key) {
            if let Ok(at) = numbers.binary_search(&number) {
                numbers.remove(at);
            }
            if numbers.is_empty() {
                self.followed.remove(&key);
            }
        }
    }

    fn deliver(&mut self, turn: &mut Turn<'_>) {
        for mut found in std::mem::take(&mut self.matching.found) {
            turn.spend(1);
            let time = found.time.unwrap_or_default();
            let shown = |number: u64| &self.shown[(number - self.oldest) as usize];
            let positions: Vec<_> = found.causes.iter().map(|it| shown(*it).position).collect();
            let (began, is_followed) = match found.causes[..] {
                // One with the most causes may have had more, and then does not name its first.
                [first, ..] if found.causes.len() < MOST_CAUSES => {
                    let (began, is_followed) = (shown(first).time, shown(first).followed.is_some());
                    if !self.opens_several {
                        self.close(first);
                    }
                    (began, is_followed)
                }
                _ => (time - self.within, self.strayed < Some(time - self.within)),
            };
            let blind = turn.sight.blind.until();
            if is_followed && !(self.needs_every_event && blind > Time::MIN && began <= blind) {
                found.causes = positions;
                found.causes.sort_unstable();
                found.causes.dedup();
                found.share = turn.seen(began, time).share;
                turn.out.push(found);
            }
        }
    }
}

impl Method for Attempts {
    fn take(&mut self, offer: &Offer<'_>, marks: &Marks, time: Time, turn: &mut Turn<'_>) {
        for &(role, key) in marks.iter().filter(|(role, _)| self.needed.contains(role)) {
            self.frequencies.note(role, key, time);
        }
        let opens = marks
            .first()
            .filter(|(role, _)| *role == 0)
            .map(|(_, key)| *key);
        let first_repeats = self.first_repeats;
        let continuing = marks.iter().filter(|(role, _)| *role > 0 || first_repeats);
        let is_awaited = continuing.clone().any(|(_, key)| self.is_awaited(*key));
        let is_chosen = opens.is_some_and(|key| {
            // An attempt is as likely as its rarest step.
            let counts = self
                .needed
                .iter()
                .map(|role| self.frequencies.count(*role, key));
            let score = counts.reduce(f32::min).unwrap_or(0.0);
            self.cutoff
                .chooses(score, key, turn.account.fraction, &mut turn.shared.rng)
        });
        if opens.is_none() && !is_awaited {
            return;
        }
        // Half of the room is kept for the attempts that are open already.
        let room = turn.shared.stored / if is_awaited { 1 } else { 2 };
        let is_taken = match (
            is_awaited || is_chosen,
            self.entries + offer.entries() <= room,
        ) {
            (true, true) => turn.afford(time),
            (is_wanted, _) => {
                turn.note(time, if is_wanted { Fate::Missed } else { Fate::Shed });
                false
            }
        };
        // With `once`, an attempt that is not followed would end those that are.
        let followed = opens.filter(|_| is_chosen || self.once);
        if opens.is_some() {
            turn.account.want(is_taken && followed.is_some());
        }
        if !is_taken {
            return continuing.for_each(|(_, key)| self.give_up(*key, time));
        }
        let number = self.oldest + self.shown.len() as u64;
        self.shown.push_back(Shown {
            time,
            position: offer.position,
            entries: offer.entries(),
            followed,
        });
        self.entries += offer.entries();
        match followed {
            Some(key) => self.followed.entry(key).or_default().push_back(number),
            None if opens.is_some() => self.strayed = Some(time),
            None => {}
        }
        if self.matching.push(offer.input(time).position(number)) {
            self.give_up(Key::Any, time);
        }
        self.deliver(turn);
    }

    fn advance(&mut self, clock: Time, turn: &mut Turn<'_>) {
        self.matching.advance(clock);
        self.deliver(turn);
        while let Some(entries) = self
            .shown
            .front()
            .filter(|it| it.time + self.within < clock)
            .map(|it| it.entries)
        {
            self.close(self.oldest);
            self.shown.pop_front();
            (self.oldest, self.entries) = (self.oldest + 1, self.entries - entries);
        }
    }

    fn entries(&self) -> usize {
        self.entries + self.frequencies.len()
    }

    fn matching(&mut self) -> Option<&mut Matching> {
        Some(&mut self.matching)
    }
}
