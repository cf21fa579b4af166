//! What one event shows: the sets of terms that it makes true, and its keys on each axis.

use harken_lang::Value;
use harken_lang::eval::World;
use smallvec::SmallVec;

use super::atom::key_of;
use super::literal::{Coarse, Literal, Range};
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

/// What the present event shows. All of it is reset through the lists of what was set.
#[derive(Default)]
pub(super) struct Reading {
    /// By literal, for sets of terms.
    truth: Vec<bool>,
    /// The sets that hold, operand by operand.
    pub fired: Vec<Literal>,
    /// By operand: its stretch of `fired`.
    pub stretches: Vec<Option<(u32, u32)>>,
    /// By axis.
    keys: Vec<SmallVec<[u64; 2]>>,
    /// By axis: the upper half of its key, or zero; and whether there are several.
    coarse: Vec<(u32, bool)>,
    /// The stand-ins that hold.
    ranges_met: Vec<Literal>,
    touched: Vec<u32>,
    /// By residual, once it has been evaluated: whether it holds, and the work of that.
    pub verdicts: Vec<Option<(bool, u32)>>,
    pub evaluated: Vec<u32>,
}

impl Reading {
    pub(super) fn new() -> Reading {
        Reading {
            truth: vec![false, true],
            ..Reading::default()
        }
    }

    pub(super) fn make_room_for_operand(&mut self, id: u32) {
        slot(&mut self.stretches, id);
        slot(&mut self.keys, 2 * id + 1);
        slot(&mut self.coarse, 2 * id + 1);
    }

    /// For a set of terms only.
    #[inline]
    pub(super) fn shows(&self, literal: Literal) -> bool {
        self.truth[literal.0 as usize]
    }

    #[inline]
    pub(super) fn fired_by(&self, operand: u32) -> &[Literal] {
        self.stretches[operand as usize].map_or(&[], |(start, end)| {
            &self.fired[start as usize..end as usize]
        })
    }

    #[inline]
    pub(super) fn keys(&self, axis: u32) -> &[u64] {
        &self.keys[axis as usize]
    }

    #[inline]
    pub(super) fn may_lie_in(&self, range: Coarse) -> bool {
        let (key, is_one_of_several) = self.coarse[range.axis as usize];
        (key.wrapping_sub(range.low) <= range.width) | is_one_of_several
    }

    pub(super) fn make_room_for_set(&mut self, set: u32) {
        if self.truth.len() == 2 * set as usize {
            self.truth.extend([false, true]);
        }
    }

    pub(super) fn clear(&mut self) {
        for set in self.ranges_met.drain(..) {
            self.truth[set.0 as usize..][..2].copy_from_slice(&[false, true]);
        }
        for literal in self.fired.drain(..) {
            self.truth[literal.0 as usize..][..2].copy_from_slice(&[false, true]);
        }
        for operand in self.touched.drain(..) {
            self.stretches[operand as usize] = None;
            self.coarse[2 * operand as usize..][..2].fill((0, false));
            self.keys[2 * operand as usize..][..2]
                .iter_mut()
                .for_each(SmallVec::clear);
        }
        self.evaluated
            .drain(..)
            .for_each(|residual| self.verdicts[residual as usize] = None);
    }

    #[inline]
    pub(super) fn take_in(
        &mut self,
        id: u32,
        operand: &mut Operand,
        value: &Value,
        world: &dyn World<Record>,
    ) {
        let start = self.fired.len() as u32;
        if !value.is_null() {
            operand
                .terms
                .look_up(value, &|text| world.words(text), &mut |set| {
                    let both = &mut self.truth[2 * set as usize..][..2];
                    if !both[0] {
                        both.copy_from_slice(&[true, false]);
                        self.fired.push(Literal(2 * set));
                    }
                });
        }
        if operand.ranges != [0, 0] {
            value.for_each(|single| {
                if let Some((scale, key)) = key_of(single) {
                    let axis = 2 * id as usize + scale as usize;
                    self.coarse[axis] = ((key >> 32) as u32, !self.keys[axis].is_empty());
                    self.keys[axis].push(key);
                }
            });
        }
        for (range, set) in &operand.popular {
            if range.contains_any(&self.keys[range.axis as usize]) {
                self.truth[set.0 as usize..][..2].copy_from_slice(&[true, false]);
                self.ranges_met.push(*set);
            }
        }
        self.stretches[id as usize] = Some((start, self.fired.len() as u32));
        self.touched.push(id);
    }
}
