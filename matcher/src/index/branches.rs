//! The ways from one cluster to its children, and which of them an event takes.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::literal::Literal;
use super::picking::pick;
use super::predicates::Predicates;
use super::reading::Reading;
use super::review::Grid;

/// How many children can be tested in the time that it takes to look one up.
const LOOK_UP: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Edge {
    Set(Literal),
    Cell(u64),
}

#[derive(Default)]
pub(super) struct Branches {
    sets: Vec<(Literal, u32)>,
    /// By set: its place in `sets`.
    places: HashMap<Literal, u32>,
    /// The operands of those sets, sorted, each with how many it has.
    operands: SmallVec<[(u32, u32); 2]>,
    pub grid: Option<Grid>,
    cells: HashMap<u64, u32>,
}

impl Branches {
    pub(super) fn is_empty(&self) -> bool {
        self.sets.is_empty() && self.cells.is_empty()
    }

    pub(super) fn has(&self, set: Literal) -> bool {
        self.places.contains_key(&set)
    }

    /// The child along `edge`, which is `vacant` from now on if there was none.
    pub(super) fn child(&mut self, edge: Edge, vacant: u32, predicates: &Predicates) -> u32 {
        let set = match edge {
            Edge::Set(set) => set,
            Edge::Cell(cell) => return *self.cells.entry(cell).or_insert(vacant),
        };
        if let Some(place) = self.places.get(&set) {
            return self.sets[*place as usize].1;
        }
        self.places.insert(set, self.sets.len() as u32);
        self.sets.push((set, vacant));
        self.count(set, 1, predicates);
        vacant
    }

    pub(super) fn remove(&mut self, edge: Edge, predicates: &Predicates) {
        match edge {
            Edge::Set(set) => {
                let place = self.places.remove(&set).expect("it had this child");
                self.sets.swap_remove(place as usize);
                if let Some((moved, _)) = self.sets.get(place as usize) {
                    self.places.insert(*moved, place);
                }
                self.count(set, -1, predicates);
            }
            Edge::Cell(cell) => {
                self.cells.remove(&cell);
                self.grid.take_if(|_| self.cells.is_empty());
            }
        }
    }

    fn count(&mut self, set: Literal, change: i32, predicates: &Predicates) {
        let operand = predicates.operand(set).expect("a set has one");
        match self.operands.binary_search_by_key(&operand, |it| it.0) {
            Err(at) => self.operands.insert(at, (operand, 1)),
            Ok(at) if self.operands[at].1 == 1 && change < 0 => drop(self.operands.remove(at)),
            Ok(at) => self.operands[at].1 = self.operands[at].1.wrapping_add_signed(change),
        }
    }

    /// Lists the children that the event reaches, going through whichever side is shorter.
    #[inline(always)]
    pub(super) fn follow(&self, reading: &Reading, reached: &mut Vec<u32>) {
        let children = |sets: &[Literal], reached: &mut Vec<u32>| {
            let places = sets.iter().filter_map(|set| self.places.get(set));
            reached.extend(places.map(|place| self.sets[*place as usize].1));
        };
        let fired = || {
            self.operands
                .iter()
                .map(|(operand, _)| reading.fired_by(*operand))
        };
        if self.operands.len() > LOOK_UP * reading.fired().len() {
            children(reading.fired(), reached);
        } else if self.sets.len() > LOOK_UP + 2 * self.operands.len()
            && self.sets.len() > LOOK_UP * fired().map(<[Literal]>::len).sum::<usize>()
        {
            fired().for_each(|sets| children(sets, reached));
        } else {
            let truth = reading.truth();
            pick(&self.sets, |it| truth[it.0.0 as usize], |it| it.1, reached);
        }
        if let Some(grid) = self.grid {
            let cells = grid.cells_around(reading);
            reached.extend(cells.iter().filter_map(|cell| self.cells.get(cell)));
        }
    }
}
