//! What one event shows: the sets of terms that it makes true, and its keys on each axis.

use harken_lang::Value;
use harken_lang::eval::World;
use smallvec::SmallVec;

use super::atom::key_of;
use super::literal::{Literal, Range};
use super::picking::pick;
use super::span::Spot;
use super::terms::TermIndex;
use crate::interner::slot;
use crate::reader::Record;

/// A field or a computed value, and what is asked of it.
#[derive(Default)]
pub(super) struct Operand {
    pub terms: TermIndex,
    /// Of its ranges, by scale.
    pub ranges: [u32; 2],
    /// Those of them that have a stand-in.
    pub popular: Vec<(Range, Literal)>,
    /// How many literals of rows test it.
    pub uses: u32,
    /// Of computing it, for all events so far.
    pub work: u64,
}

/// Where an operand's sets stand among those that hold.
#[derive(Clone, Copy, Default)]
struct Stretch {
    /// It says nothing of any other.
    event: u64,
    start: u32,
    end: u32,
}

/// What the present event shows. All of it is reset through the lists of what was set.
#[derive(Default)]
pub(super) struct Reading {
    event: u64,
    /// By set of terms: whether it holds, and whether it fails.
    truth: Vec<[bool; 2]>,
    /// The sets that hold, operand by operand.
    fired: Vec<Literal>,
    /// By operand.
    stretches: Vec<Stretch>,
    /// By axis.
    keys: Vec<SmallVec<[u64; 2]>>,
    spots: Vec<Spot>,
    axes_with_keys: Vec<u32>,
    /// By residual, once it has been evaluated: whether it holds, and the work of that.
    pub verdicts: Vec<Option<(bool, u32)>>,
    pub evaluated: Vec<u32>,
}

const HOLDS: [bool; 2] = [true, false];
const FAILS: [bool; 2] = [false, true];

impl Reading {
    pub(super) fn new() -> Reading {
        Reading {
            truth: vec![FAILS],
            spots: vec![Spot::default()],
            ..Reading::default()
        }
    }

    pub(super) fn make_room_for_operand(&mut self, id: u32) {
        *slot(&mut self.stretches, id) = Stretch::default();
        slot(&mut self.keys, 2 * id + 1);
        slot(&mut self.spots, Spot::place(2 * id + 1) as u32);
    }

    pub(super) fn make_room_for_set(&mut self, set: u32) {
        if self.truth.len() == set as usize {
            self.truth.push(FAILS);
        }
    }

    /// By literal, for sets of terms.
    #[inline(always)]
    pub(super) fn truth(&self) -> &[bool] {
        self.truth.as_flattened()
    }

    /// For a set of terms only.
    #[inline(always)]
    pub(super) fn shows(&self, literal: Literal) -> bool {
        self.truth()[literal.0 as usize]
    }

    #[inline(always)]
    pub(super) fn has_taken_in(&self, operand: u32) -> bool {
        self.stretches[operand as usize].event == self.event
    }

    #[inline(always)]
    pub(super) fn fired(&self) -> &[Literal] {
        &self.fired
    }

    #[inline(always)]
    pub(super) fn fired_by(&self, operand: u32) -> &[Literal] {
        let Stretch { start, end, .. } = self.stretches[operand as usize];
        match self.has_taken_in(operand) {
            true => &self.fired()[start as usize..end as usize],
            false => &[],
        }
    }

    #[inline(always)]
    pub(super) fn keys(&self, axis: u32) -> &[u64] {
        &self.keys[axis as usize]
    }

    #[inline(always)]
    pub(super) fn spots(&self) -> &[Spot] {
        &self.spots
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.event += 1;
        match 16 * self.fired.len() > self.truth.len() {
            true => self.truth.fill(FAILS),
            false => self.mark_fired(FAILS),
        }
        self.fired.clear();
        for axis in self.axes_with_keys.drain(..) {
            self.spots[Spot::place(axis)] = Spot::default();
            self.keys[axis as usize].clear();
        }
        self.evaluated
            .drain(..)
            .for_each(|residual| self.verdicts[residual as usize] = None);
    }

    /// Call it when all operands have been taken in.
    #[inline(always)]
    pub(super) fn conclude(&mut self) {
        self.mark_fired(HOLDS);
    }

    #[inline(always)]
    fn mark_fired(&mut self, truth: [bool; 2]) {
        let all = &mut self.truth[..];
        for set in &self.fired {
            all[set.0 as usize / 2] = truth;
        }
    }

    #[inline(always)]
    pub(super) fn take_in(
        &mut self,
        id: u32,
        operand: &mut Operand,
        value: &Value,
        world: &dyn World<Record>,
    ) {
        let start = self.fired.len() as u32;
        if operand.terms.may_repeat(value) {
            self.fire_each_once(&mut operand.terms, value, world);
        } else if !value.is_null() {
            operand.terms.look_up(
                value,
                world,
                #[inline(always)]
                |sets| match *sets {
                    [set] => self.fired.push(Literal(2 * set)),
                    _ => self.fired.extend(sets.iter().map(|set| Literal(2 * set))),
                },
            );
        }
        if operand.ranges != [0, 0] {
            match value {
                Value::List(_) => value.for_each(|element| self.note_key(id, element)),
                single => self.note_key(id, single),
            }
            if !operand.popular.is_empty() {
                self.test_ranges(id, &operand.popular);
            }
        }
        self.stretches[id as usize] = Stretch {
            event: self.event,
            start,
            end: self.fired.len() as u32,
        };
    }

    fn fire_each_once(&mut self, terms: &mut TermIndex, value: &Value, world: &dyn World<Record>) {
        terms.look_up(value, world, |sets| {
            let (truth, first) = (&mut self.truth[..], self.fired.len());
            let is_new = |set: &u32| truth[*set as usize] == FAILS;
            pick(sets, is_new, |set| Literal(2 * set), &mut self.fired);
            for set in &self.fired[first..] {
                truth[set.0 as usize / 2] = HOLDS;
            }
        });
    }

    #[inline(always)]
    fn note_key(&mut self, operand: u32, value: &Value) {
        let Some((scale, key)) = key_of(value) else {
            return;
        };
        let axis = 2 * operand + scale as u32;
        let keys = &mut self.keys[axis as usize];
        self.spots[Spot::place(axis)] = if keys.is_empty() {
            self.axes_with_keys.push(axis);
            Spot::of(axis, key)
        } else {
            Spot::SEVERAL
        };
        keys.push(key);
    }

    #[inline(always)]
    fn test_ranges(&mut self, operand: u32, ranges: &[(Range, Literal)]) {
        let axis = 2 * operand;
        let keys = [&self.keys[axis as usize], &self.keys[axis as usize + 1]];
        let (set, fired) = (|it: &(Range, Literal)| it.1, &mut self.fired);
        match (&keys[0][..], &keys[1][..]) {
            (&[key], []) => pick(
                ranges,
                |(it, _)| it.contains(key) & (it.axis == axis),
                set,
                fired,
            ),
            _ => pick(
                ranges,
                |(it, _)| it.contains_any(keys[it.axis as usize % 2]),
                set,
                fired,
            ),
        }
    }
}
