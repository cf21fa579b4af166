//! The distinct atoms of all conditions, and which of them one event makes true.
//!
//! Sets of terms are found from the event, so they cost what it touches. Ranges and residuals are
//! tested only for the rows that get that far: a million private price ranges would otherwise all
//! be in the way of every event.

use harken_lang::eval::{Document, Scope, World};
use harken_lang::ir::{Expr, Meta};
use harken_lang::{Path, Segment, Value};
use smallvec::SmallVec;

use super::atom::{Atom, Term, Terms, key_of};
use super::terms::TermIndex;
use crate::interner::{Interner, slot};
use crate::reader::{Record, Wanted};

/// An atom that must hold or must fail. They sort cheapest kind first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Literal(u32);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Terms,
    Range,
    Residual,
}

impl Literal {
    /// Set 0 has no terms, so it never holds.
    pub(super) const FALSE: Literal = Literal(0);
    pub(super) const TRUE: Literal = Literal(1);

    fn new(kind: Kind, id: u32) -> Literal {
        assert!(id < 1 << 29, "atoms fit in memory");
        Literal((kind as u32) << 30 | id << 1)
    }

    #[inline]
    pub(super) fn kind(self) -> Kind {
        match self.0 >> 30 {
            0 => Kind::Terms,
            1 => Kind::Range,
            _ => Kind::Residual,
        }
    }

    #[inline]
    fn id(self) -> u32 {
        self.0 << 2 >> 3
    }

    #[inline]
    pub(super) fn is_positive(self) -> bool {
        self.0 & 1 == 0
    }

    pub(super) fn with_sign(self, holds: bool) -> Literal {
        Literal(self.0 & !1 | u32::from(!holds))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C, packed(4))]
pub(super) struct Range {
    pub low: u64,
    pub high: u64,
    /// Twice its operand's number, plus its scale.
    pub axis: u32,
}

/// A range, or all that lies outside one, by the upper halves of its keys. It is small enough to
/// copy into a block, and lets through a little more than it should.
#[derive(Clone, Copy)]
pub(super) struct Coarse {
    axis: u32,
    low: u32,
    /// It may wrap around.
    width: u32,
}

impl Coarse {
    pub(super) const ANY: Coarse = Coarse {
        axis: 0,
        low: 0,
        width: u32::MAX,
    };
}

#[derive(Default)]
struct Operand {
    terms: TermIndex,
    /// Of its ranges, by scale.
    ranges: [u32; 2],
    /// How many literals of rows test it.
    uses: u32,
}

/// What the present event shows. All of it is reset through the lists of what was set.
#[derive(Default)]
pub(super) struct Reading {
    /// By literal, for sets of terms.
    truth: Vec<bool>,
    /// The sets that hold, operand by operand.
    pub fired: Vec<Literal>,
    /// By operand: its stretch of `fired`.
    stretches: Vec<Option<(u32, u32)>>,
    /// By axis.
    keys: Vec<SmallVec<[u64; 2]>>,
    /// By axis: the upper half of its key, or zero; and whether there are several.
    coarse: Vec<(u32, bool)>,
    touched: Vec<u32>,
    /// By residual, once it has been evaluated.
    verdicts: Vec<Option<bool>>,
    evaluated: Vec<u32>,
}

impl Reading {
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

    fn clear(&mut self) {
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
    fn take_in(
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
        self.stretches[id as usize] = Some((start, self.fired.len() as u32));
        self.touched.push(id);
    }
}

pub(super) struct Predicates {
    expressions: Interner<Expr>,
    operands: Vec<Operand>,
    /// By the number of a top-level key: the operands that begin with it, and whether they are it.
    by_key: Vec<SmallVec<[(u32, bool); 2]>>,
    /// The operands that are no path, and are computed for every event.
    computed: Vec<u32>,
    sets: Interner<(u32, Terms)>,
    ranges: Interner<Range>,
    residuals: Interner<Expr>,
    pub reading: Reading,
}

impl Default for Predicates {
    fn default() -> Predicates {
        let mut sets = Interner::default();
        sets.acquire((u32::MAX, Terms::new()));
        Predicates {
            expressions: Interner::default(),
            operands: Vec::new(),
            by_key: Vec::new(),
            computed: Vec::new(),
            sets,
            ranges: Interner::default(),
            residuals: Interner::default(),
            reading: Reading {
                truth: vec![false, true],
                ..Reading::default()
            },
        }
    }
}

impl Predicates {
    /// Counts one use of `atom`, and gives the literal that says that it holds.
    pub(super) fn acquire(&mut self, atom: Atom, wanted: &mut Wanted) -> Literal {
        let literal = match atom {
            Atom::Terms(operand, terms) => {
                let operand = self.acquire_operand(operand, wanted);
                let (id, is_new) = self.sets.acquire((operand, terms));
                if is_new {
                    self.sets[id]
                        .1
                        .iter()
                        .for_each(|term| self.operands[operand as usize].terms.insert(term, id));
                    if self.reading.truth.len() == 2 * id as usize {
                        self.reading.truth.extend([false, true]);
                    }
                }
                Literal::new(Kind::Terms, id)
            }
            Atom::Range(operand, scale, low, high) => {
                let operand = self.acquire_operand(operand, wanted);
                let (id, is_new) = self.ranges.acquire(Range {
                    low,
                    high,
                    axis: 2 * operand + scale as u32,
                });
                self.operands[operand as usize].ranges[scale as usize] += u32::from(is_new);
                Literal::new(Kind::Range, id)
            }
            Atom::Residual(condition) => {
                let (id, is_new) = self.residuals.acquire(condition);
                if is_new {
                    paths_of(&self.residuals[id], |path| wanted.add(path));
                    slot(&mut self.reading.verdicts, id);
                }
                Literal::new(Kind::Residual, id)
            }
        };
        if let Some(operand) = self.operand(literal) {
            self.operands[operand as usize].uses += 1;
        }
        literal
    }

    pub(super) fn retain(&mut self, literal: Literal) {
        match literal.kind() {
            Kind::Terms => self.sets.retain(literal.id()),
            Kind::Range => self.ranges.retain(literal.id()),
            Kind::Residual => self.residuals.retain(literal.id()),
        }
        if let Some(operand) = self.operand(literal) {
            self.expressions.retain(operand);
            self.operands[operand as usize].uses += 1;
        }
    }

    pub(super) fn release(&mut self, literal: Literal, wanted: &mut Wanted) {
        let Some(id) = self.operand(literal) else {
            if let Some(condition) = self.residuals.release(literal.id()) {
                paths_of(&condition, |path| wanted.remove(path));
            }
            return;
        };
        let operand = &mut self.operands[id as usize];
        operand.uses -= 1;
        if literal.kind() == Kind::Range {
            if let Some(range) = self.ranges.release(literal.id()) {
                operand.ranges[range.axis as usize % 2] -= 1;
            }
        } else if let Some((_, terms)) = self.sets.release(literal.id()) {
            terms
                .iter()
                .for_each(|term| operand.terms.remove(term, literal.id()));
        }
        let Some(expression) = self.expressions.release(id) else {
            return;
        };
        *operand = Operand::default();
        match path_of(&expression) {
            Some(path) => path
                .first_keys()
                .for_each(|key| self.by_key[wanted.key(&key) as usize].retain(|it| it.0 != id)),
            None => self.computed.retain(|it| *it != id),
        }
        paths_of(&expression, |path| wanted.remove(path));
    }

    fn acquire_operand(&mut self, expression: Expr, wanted: &mut Wanted) -> u32 {
        let (id, is_new) = self.expressions.acquire(expression);
        if is_new {
            slot(&mut self.operands, id);
            slot(&mut self.reading.stretches, id);
            slot(&mut self.reading.keys, 2 * id + 1);
            slot(&mut self.reading.coarse, 2 * id + 1);
            paths_of(&self.expressions[id], |path| wanted.add(path));
            match path_of(&self.expressions[id]) {
                Some(path) => path.first_keys().for_each(|key| {
                    slot(&mut self.by_key, wanted.key(&key)).push((id, path.segments().len() == 1))
                }),
                None => self.computed.push(id),
            }
        }
        id
    }

    pub(super) fn operand(&self, literal: Literal) -> Option<u32> {
        match literal.kind() {
            Kind::Terms => Some(self.sets[literal.id()].0),
            Kind::Range => Some(self.ranges[literal.id()].axis / 2),
            Kind::Residual => None,
        }
    }

    /// The range that `literal` asks a value to lie in.
    pub(super) fn range(&self, literal: Literal) -> Option<Range> {
        (literal.kind() == Kind::Range && literal.is_positive()).then(|| self.ranges[literal.id()])
    }

    pub(super) fn coarse(&self, literal: Literal) -> Option<Coarse> {
        let Range { low, high, axis } = self.range(literal.with_sign(true))?;
        let (low, high) = ((low >> 32) as u32, (high >> 32) as u32);
        Some(match literal.is_positive() {
            true => Coarse {
                axis,
                low,
                width: high - low,
            },
            false if low == high => Coarse::ANY,
            false => Coarse {
                axis,
                low: high,
                width: low.wrapping_sub(high),
            },
        })
    }

    /// A guess at the share of events for which a set of terms holds: as if events were spread
    /// evenly over the terms that subscriptions ask of its operand, and one more.
    pub(super) fn share(&self, literal: Literal) -> f32 {
        let (operand, terms) = &self.sets[literal.id()];
        let share = match terms[..] {
            [Term::Present] => 0.9,
            _ => terms.len() as f32 / (self.operands[*operand as usize].terms.variety() + 1) as f32,
        };
        if literal.is_positive() {
            share
        } else {
            1.0 - share
        }
    }

    /// Lower is a better way into a cluster: a rare set, of an operand that many rows test, so
    /// that an event has few clusters to visit.
    pub(super) fn access_cost(&self, literal: Literal) -> f32 {
        let uses = self.operands[self.sets[literal.id()].0 as usize].uses;
        self.share(literal) / (uses as f32).sqrt()
    }

    pub(super) fn len(&self) -> usize {
        self.sets.len() - 1 + self.ranges.len() + self.residuals.len()
    }

    /// Finds the sets that `record` makes true, and its keys.
    pub(super) fn read(&mut self, record: &Record, world: &dyn World<Record>) {
        self.reading.clear();
        // Backwards, because of two equal keys the last counts.
        for field in record.fields.iter().rev() {
            for &(id, is_the_field) in self.by_key.get(field.key as usize).into_iter().flatten() {
                if self.reading.stretches[id as usize].is_some() {
                    continue;
                }
                let operand = &mut self.operands[id as usize];
                match &self.expressions[id] {
                    Expr::Var(_, path) if !is_the_field => {
                        self.reading
                            .take_in(id, operand, &record.field(path), world)
                    }
                    _ => self.reading.take_in(id, operand, &field.value, world),
                }
            }
        }
        for &id in &self.computed {
            let value = match &self.expressions[id] {
                Expr::Meta(_, Meta::Subject) => record.subject.clone().into(),
                expression => Scope::of(world, record).get(expression),
            };
            self.reading
                .take_in(id, &mut self.operands[id as usize], &value, world);
        }
    }

    #[inline]
    pub(super) fn prefetch(&self, literals: &[Literal]) {
        for literal in literals.iter().filter(|it| it.kind() == Kind::Range) {
            self.ranges.prefetch(literal.id());
        }
    }

    /// Whether `literal` is true of the event last read.
    #[inline]
    pub(super) fn holds(
        &mut self,
        literal: Literal,
        record: &Record,
        world: &dyn World<Record>,
    ) -> bool {
        let held = match literal.kind() {
            Kind::Terms => return self.reading.shows(literal),
            Kind::Range => {
                let range = &self.ranges[literal.id()];
                self.reading
                    .keys(range.axis)
                    .iter()
                    .any(|key| key.wrapping_sub(range.low) <= range.high - range.low)
            }
            Kind::Residual => {
                *self.reading.verdicts[literal.id() as usize].get_or_insert_with(|| {
                    self.reading.evaluated.push(literal.id());
                    Scope::of(world, record).passes(&self.residuals[literal.id()])
                })
            }
        };
        held == literal.is_positive()
    }
}

fn path_of(operand: &Expr) -> Option<&Path> {
    match operand {
        Expr::Var(_, path) if matches!(path.segments(), [Segment::Key(_), ..]) => Some(path),
        _ => None,
    }
}

/// Visits the paths that an expression reads of its one event.
fn paths_of(expression: &Expr, mut visit: impl FnMut(&Path)) {
    expression.walk(&mut |part| {
        if let Expr::Var(harken_lang::ir::Var::FIRST, path) = part {
            visit(path);
        }
    });
}
