//! The distinct masks, by number, so that an event is masked once for all who see it alike.

use foldhash::HashMap;
use harken_lang::policy::Mask;

/// What an owner sees of one event: all, nothing, or what a mask leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Sight(u32);

impl Sight {
    pub(super) const WHOLE: Sight = Sight(0);
    pub(super) const NOTHING: Sight = Sight(u32::MAX);

    pub(super) fn is_masked(self) -> bool {
        self != Sight::WHOLE && self != Sight::NOTHING
    }

    pub(super) fn number(self) -> u32 {
        self.0
    }
}

/// Past this many pairs, those that events have brought together are forgotten.
const MOST_PAIRS: usize = 1 << 16;

pub(super) struct Masks {
    all: Vec<Mask>,
    numbers: HashMap<Mask, Sight>,
    /// How many of them are the rules' own.
    lasting: usize,
    pairs: HashMap<(Sight, Sight), Sight>,
}

impl Masks {
    pub(super) fn new() -> Masks {
        Masks {
            all: vec![Mask::default()],
            numbers: HashMap::from_iter([(Mask::default(), Sight::WHOLE)]),
            lasting: 1,
            pairs: HashMap::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn of_rule(&mut self, mask: &Mask) -> Sight {
        let sight = self.number(mask.clone());
        self.lasting = self.all.len();
        sight
    }

    fn number(&mut self, mask: Mask) -> Sight {
        *self.numbers.entry(mask).or_insert_with_key(|mask| {
            self.all.push(mask.clone());
            Sight(self.all.len() as u32 - 1)
        })
    }

    /// What someone sees who has seen `so_far`, and whom one more rule allows.
    #[inline]
    pub(super) fn widen(&mut self, so_far: Sight, rule: Sight) -> Sight {
        if so_far == Sight::NOTHING || so_far == rule || rule == Sight::WHOLE {
            return rule;
        }
        if let Some(known) = self.pairs.get(&(so_far, rule)) {
            return *known;
        }
        let sight = self.number(self[so_far].shared_with(&self[rule]));
        self.pairs.insert((so_far, rule), sight);
        sight
    }

    /// Says whether numbers have lost their meaning.
    #[inline]
    pub(super) fn trim(&mut self) -> bool {
        let is_full = self.pairs.len() > MOST_PAIRS;
        if is_full {
            self.pairs.clear();
            self.all.truncate(self.lasting);
            self.numbers.retain(|_, it| (it.0 as usize) < self.lasting);
        }
        is_full
    }
}

impl std::ops::Index<Sight> for Masks {
    type Output = Mask;

    fn index(&self, sight: Sight) -> &Mask {
        &self.all[sight.0 as usize]
    }
}
