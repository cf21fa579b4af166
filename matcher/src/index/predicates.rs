//! The distinct atoms of all conditions, and which of them one event makes true.
//!
//! Sets of terms are found from the event, so they cost what it touches. Ranges and residuals are
//! tested only for the rows that get that far: a million private price ranges would otherwise all
//! be in the way of every event. A few ranges are the exception, which many rows share that have
//! no rare set: each gets a set of its own as a stand-in, to be a guard or lead to a cluster.

use std::hash::BuildHasher;

use foldhash::HashMap;
use harken_lang::eval::{Document, Scope};
use harken_lang::ir::{Expr, Meta};
use harken_lang::{Path, Segment};
use smallvec::SmallVec;

use super::atom::{Atom, Term, Terms};
use super::literal::{Kind, Literal, Range};
use super::reading::{Operand, Reading};
use super::span::Span;
use crate::interner::{Interner, slot};
use crate::reader::{Record, Wanted};
use crate::tiers::Context;

/// A range gets a stand-in when this many rows want one, until this many ranges have one.
const POPULAR: u8 = 16;
const MOST_STAND_INS: usize = 8192;
/// A row with a set that holds for a smaller share of events wants none.
const RARE: f32 = 1.0 / 64.0;
/// What is guessed of a range or a residual.
const UNKNOWN_SHARE: f32 = 0.25;
/// How many fields an event is taken to have, at most.
const MOST_FIELDS: f32 = 256.0;

pub(super) struct Predicates {
    expressions: Interner<Expr>,
    operands: Vec<Operand>,
    /// By the number of a top-level key: the operands that begin with it, and whether they are it.
    by_key: Vec<SmallVec<[(u32, bool); 2]>>,
    /// The operands that are no path, and are computed for every event.
    computed: Vec<u32>,
    sets: Interner<(u32, Terms)>,
    ranges: Interner<Range>,
    /// By range.
    stand_ins: HashMap<u32, Literal>,
    /// By range: how many rows have wanted a stand-in.
    wishes: Vec<u8>,
    residuals: Interner<Expr>,
    /// By residual: its place among those of a row.
    turns: Vec<u64>,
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
            stand_ins: HashMap::default(),
            wishes: Vec::new(),
            residuals: Interner::default(),
            turns: Vec::new(),
            reading: Reading::new(),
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
                    self.reading.make_room_for_set(id);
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
                if is_new {
                    self.operands[operand as usize].ranges[scale as usize] += 1;
                    *slot(&mut self.wishes, id) = 0;
                }
                Literal::new(Kind::Range, id)
            }
            Atom::Residual(condition) => {
                let (id, is_new) = self.residuals.acquire(condition);
                if is_new {
                    paths_of(&self.residuals[id], |path| wanted.add(path));
                    slot(&mut self.reading.verdicts, id);
                    *slot(&mut self.turns, id) = turn_of(&self.residuals[id]);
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
        };
        if let Some(operand) = self.operand(literal) {
            self.expressions.retain(operand);
            self.operands[operand as usize].uses += 1;
        }
    }

    /// Counts the uses that a new row makes of its literals.
    pub(super) fn retain_row(&mut self, row: &[Literal]) {
        row.iter().for_each(|literal| self.retain(*literal));
        let ranges = row.iter().filter(|it| it.kind() == Kind::Range);
        if ranges.clone().next().is_some() && row.iter().all(|it| self.share(*it) >= RARE) {
            ranges.for_each(|range| self.wish_for_stand_in(range.id()));
        }
    }

    fn wish_for_stand_in(&mut self, id: u32) {
        let wishes = &mut self.wishes[id as usize];
        *wishes = wishes.saturating_add(1);
        if *wishes >= POPULAR && self.stand_ins.len() < MOST_STAND_INS {
            self.stand_ins.entry(id).or_insert_with(|| {
                let range = self.ranges[id];
                let operand = range.axis / 2;
                let (set, _) = self.sets.acquire((operand, [Term::Range(id)].into()));
                self.reading.make_room_for_set(set);
                let stand_in = Literal::new(Kind::Terms, set);
                let popular = &mut self.operands[operand as usize].popular;
                popular.push((range, stand_in));
                stand_in
            });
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
                if let Some(stand_in) = self.stand_ins.remove(&literal.id()) {
                    operand.popular.retain(|(_, set)| *set != stand_in);
                    self.sets.release(stand_in.id());
                }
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
            self.reading.make_room_for_operand(id);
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

    /// Its operand, if that is an expression which is evaluated for every event.
    pub(super) fn computed_operand(&self, literal: Literal) -> Option<u32> {
        let is_read = |it: &Expr| path_of(it).is_some() || matches!(it, Expr::Meta(..));
        self.operand(literal)
            .filter(|id| !is_read(&self.expressions[*id]))
    }

    /// The path that `literal` needs to reach a value.
    pub(super) fn needed_path(&self, literal: Literal) -> Option<&Path> {
        let operand = self.operand(literal).filter(|_| literal.is_positive())?;
        path_of(&self.expressions[operand])
    }

    /// Visits the paths that `literal` reads.
    pub(super) fn paths(&self, literal: Literal, visit: impl FnMut(&Path)) {
        match self.operand(literal) {
            Some(operand) => paths_of(&self.expressions[operand], visit),
            None => paths_of(&self.residuals[literal.id()], visit),
        }
    }

    pub(super) fn work_of(&self, operands: &[u32]) -> u64 {
        operands
            .iter()
            .map(|id| self.operands[*id as usize].work)
            .sum()
    }

    /// Lower is tested sooner in a row. Residuals come last, and in an order that follows from
    /// themselves alone: so the work that a row is billed does not depend on how it was filed.
    pub(super) fn rank(&self, literal: Literal) -> (bool, u64) {
        match literal.kind() {
            Kind::Residual => (
                true,
                self.turns[literal.id() as usize] ^ u64::from(literal.is_positive()),
            ),
            _ => (false, self.share(literal).to_bits().into()),
        }
    }

    /// The range that `literal` asks a value to lie in.
    pub(super) fn range(&self, literal: Literal) -> Option<Range> {
        (literal.kind() == Kind::Range && literal.is_positive()).then(|| self.ranges[literal.id()])
    }

    /// A literal that says the same, and that [`Reading::shows`] can answer.
    pub(super) fn as_guard(&self, literal: Literal) -> Option<Literal> {
        match literal.kind() {
            Kind::Terms => Some(literal),
            Kind::Range => Some(
                self.stand_ins
                    .get(&literal.id())?
                    .with_sign(literal.is_positive()),
            ),
            Kind::Residual => None,
        }
    }

    /// The set that `literal` needs to hold, and so a cluster that its row could lie in.
    pub(super) fn as_access(&self, literal: Literal) -> Option<Literal> {
        literal.is_positive().then(|| self.as_guard(literal))?
    }

    /// How many rows, in all clusters, have this literal or its opposite.
    pub(super) fn uses(&self, literal: Literal) -> u32 {
        match literal.kind() {
            Kind::Terms => self.sets.uses(literal.id()),
            Kind::Range => self.ranges.uses(literal.id()),
            Kind::Residual => self.residuals.uses(literal.id()),
        }
    }

    pub(super) fn span(&self, literal: Literal) -> Option<Span> {
        Span::of(self.range(literal.with_sign(true))?, literal.is_positive())
    }

    /// A guess at the share of events for which a literal holds. For a set: as if events were
    /// spread evenly over the terms that subscriptions ask of its operand, and one more.
    pub(super) fn share(&self, literal: Literal) -> f32 {
        let share = match literal.kind() {
            Kind::Terms => match &self.sets[literal.id()] {
                (_, terms) if matches!(terms[..], [Term::Present]) => 0.9,
                (_, terms) if matches!(terms[..], [Term::Range(_)]) => UNKNOWN_SHARE,
                (operand, terms) => {
                    terms.len() as f32
                        / (self.operands[*operand as usize].terms.variety() + 1) as f32
                }
            },
            Kind::Range | Kind::Residual => UNKNOWN_SHARE,
        };
        // Where subscriptions ask about very many fields, an event cannot have most of them.
        let share = share * (MOST_FIELDS / self.expressions.len().max(1) as f32).min(1.0);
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
    #[inline(always)]
    pub(super) fn read(&mut self, record: &Record, world: &Context<'_>, is_billed: bool) {
        self.reading.clear();
        // Backwards, because of two equal keys the last counts.
        for field in record.fields.iter().rev() {
            let operands = self.by_key.get(field.key as usize);
            for &(id, is_the_field) in operands.map_or(&[][..], |it| it) {
                if self.reading.has_taken_in(id) {
                    continue;
                }
                let reached;
                let value = match is_the_field {
                    true => &field.value,
                    false => {
                        let path = path_of(&self.expressions[id]).expect("it begins with a key");
                        reached = record.field(path);
                        &reached
                    }
                };
                let operand = &mut self.operands[id as usize];
                self.reading.take_in(id, operand, value, world);
            }
        }
        for &id in &self.computed {
            let value = match &self.expressions[id] {
                Expr::Meta(_, Meta::Subject) => record.subject.clone().into(),
                expression => {
                    let lap = world.meter().lap();
                    let value = Scope::of(world, record).get(expression);
                    self.operands[id as usize].work +=
                        u64::from(is_billed) * (1 + world.meter().since(lap));
                    value
                }
            };
            let operand = &mut self.operands[id as usize];
            self.reading.take_in(id, operand, &value, world);
        }
        self.reading.conclude();
    }

    #[inline]
    pub(super) fn prefetch(&self, literals: &[Literal]) {
        for literal in literals.iter().filter(|it| it.kind() == Kind::Range) {
            self.ranges.prefetch(literal.id());
        }
    }

    /// Whether `literal` is true of the event last read. A residual adds to `work`, even if its
    /// verdict is known.
    #[inline]
    pub(super) fn holds(
        &mut self,
        literal: Literal,
        record: &Record,
        world: &Context<'_>,
        work: &mut u64,
    ) -> bool {
        let held = match literal.kind() {
            Kind::Terms | Kind::Range => return self.holds_plain(literal),
            Kind::Residual => {
                let (held, units) = *self.reading.verdicts[literal.id() as usize]
                    .get_or_insert_with(|| {
                        self.reading.evaluated.push(literal.id());
                        let lap = world.meter().lap();
                        let held = Scope::of(world, record).passes(&self.residuals[literal.id()]);
                        (
                            held,
                            world.meter().since(lap).try_into().unwrap_or(u32::MAX),
                        )
                    });
                *work += 1 + u64::from(units);
                held
            }
        };
        held == literal.is_positive()
    }

    /// The same for a literal that is no residual.
    #[inline(always)]
    pub(super) fn holds_plain(&self, literal: Literal) -> bool {
        if literal.kind() == Kind::Terms {
            return self.reading.shows(literal);
        }
        let range = &self.ranges[literal.id()];
        range.contains_any(self.reading.keys(range.axis)) == literal.is_positive()
    }
}

/// The smaller first.
fn turn_of(residual: &Expr) -> u64 {
    let mut size = 0_u64;
    residual.walk(&mut |_| size += 1);
    size.min(0xFFFF) << 48 | foldhash::quality::FixedState::default().hash_one(residual) >> 16
}

fn path_of(operand: &Expr) -> Option<&Path> {
    match operand {
        Expr::Var(_, path) if matches!(path.segments(), [Segment::Key(_), ..]) => Some(path),
        _ => None,
    }
}

/// Visits the paths that an expression reads of its one event.
fn paths_of(expression: &Expr, mut visit: impl FnMut(&Path)) {
    expression.walk(&mut |part| match part {
        Expr::Var(harken_lang::ir::Var::FIRST, path) => visit(path),
        Expr::Meta(_, Meta::Provenance) => visit(&Wanted::provenance_path()),
        _ => {}
    });
}
