//! Decides implication, by looking for an event that meets one condition and fails the other.
//!
//! A test holds if any element passes. So tests of one operand can hold together just if each has
//! a value left that no failing test takes. Different operands are taken to be independent.
//!
//! Invariant: whatever is unknown, or past the budget, counts as possible. That can lose an
//! implication, and never make one.

use crate::feature::Feature;
use crate::formula::{Atom, Formula, Node, Sort};
use crate::values::{Cut, Span, Values};
use crate::witness::{Sample, Witness};

/// For one question. A step is one look at a literal or a span.
const STEPS: usize = 1_000_000;
/// After a solver has taken this many in all, each question gets only the few.
const ALL_STEPS: usize = 100_000_000;
const FEW_STEPS: usize = 2_000;

/// A formula or an atom, and whether it is to hold.
type Signed<'a, T> = (&'a T, bool);

#[derive(Default)]
pub(crate) struct Solver {
    taken: usize,
    /// The count at which the present question is given up.
    limit: usize,
    assumes_no_lists: bool,
}

impl Solver {
    /// One that answers for events in which no field is a list.
    pub(crate) fn without_lists() -> Solver {
        Solver {
            assumes_no_lists: true,
            ..Solver::default()
        }
    }

    pub(crate) fn implies(&mut self, given: &Formula, claim: &Formula) -> bool {
        self.begin();
        given.digest == claim.digest
            || given.parts(false).iter().all(|given| {
                (claim.parts(true).iter()).all(|claim| {
                    has(given.parts(true), claim)
                        || has(claim.parts(false), given)
                        || !self.satisfy(vec![(given, true), (claim, false)], &mut Vec::new())
                })
            })
    }

    pub(crate) fn are_equivalent(&mut self, a: &Formula, b: &Formula) -> bool {
        self.implies(a, b) && self.implies(b, a)
    }

    /// An example that meets all `formulas`, unless there can be none.
    pub(crate) fn witness<'a>(
        &mut self,
        formulas: impl Iterator<Item = &'a Formula>,
    ) -> Option<Witness> {
        self.begin();
        let mut literals = Vec::new();
        if !self.satisfy(formulas.map(|it| (it, true)).collect(), &mut literals) {
            return None;
        }
        let mut samples = Vec::new();
        for (atom, holds) in &literals {
            if self.is_spent() {
                break;
            }
            let sample = match (&atom.values, holds) {
                (Some(values), true) => self.sample(values, &self.peers(atom, &literals)),
                (None, false) => Some(Sample::Present),
                _ => None,
            };
            samples.extend(sample.map(|it| (atom.operand.digest, it)));
        }
        Some(Witness::new((!self.is_spent()).then_some(samples)))
    }

    fn begin(&mut self) {
        let steps = if self.taken < ALL_STEPS {
            STEPS
        } else {
            FEW_STEPS
        };
        self.limit = self.taken + steps;
    }

    fn is_spent(&self) -> bool {
        self.taken > self.limit
    }

    /// Whether all `goals` can be met beside `literals`. If so, it leaves there what meets them.
    fn satisfy<'a>(
        &mut self,
        mut goals: Vec<Signed<'a, Formula>>,
        literals: &mut Vec<Signed<'a, Atom>>,
    ) -> bool {
        let (known, mut choices) = (literals.len(), Vec::new());
        while let Some((goal, sign)) = goals.pop() {
            self.taken += 1;
            match &goal.node {
                Node::Literal(atom, holds) => literals.push((atom, *holds == sign)),
                Node::Junction(is_all, parts) if *is_all == sign => {
                    goals.extend(parts.iter().map(|it| (it, sign)));
                }
                Node::Junction(..) => choices.push((goal, sign)),
            }
        }
        let is_met = (known..literals.len()).all(|at| self.is_possible(literals[at].0, literals))
            && self.choose(choices, literals);
        if !is_met {
            literals.truncate(known);
        }
        is_met
    }

    /// Meets the disjunctions, first the one that has the fewest ways left.
    fn choose<'a>(
        &mut self,
        mut choices: Vec<Signed<'a, Formula>>,
        literals: &mut Vec<Signed<'a, Atom>>,
    ) -> bool {
        let mut tightest = None::<(usize, Vec<&Formula>)>;
        for (at, (choice, sign)) in choices.iter().enumerate() {
            let parts = choice.parts(!sign).iter();
            let ways = Vec::from_iter(parts.filter(|it| self.may_meet(it, *sign, literals)));
            let is_forced = ways.len() < 2;
            if tightest.as_ref().is_none_or(|it| ways.len() < it.1.len()) {
                tightest = Some((at, ways));
            }
            if is_forced {
                break;
            }
        }
        let Some((at, ways)) = tightest.filter(|_| !self.is_spent()) else {
            return true;
        };
        let (_, sign) = choices.swap_remove(at);
        ways.into_iter()
            .any(|way| self.satisfy([&choices[..], &[(way, sign)]].concat(), literals))
    }

    /// Looks at each literal of `goal` on its own.
    fn may_meet<'a>(
        &mut self,
        goal: &'a Formula,
        sign: bool,
        literals: &mut Vec<Signed<'a, Atom>>,
    ) -> bool {
        match &goal.node {
            Node::Literal(atom, holds) => {
                literals.push((atom, *holds == sign));
                let is_possible = self.is_possible(atom, literals);
                literals.pop();
                is_possible
            }
            Node::Junction(is_all, parts) if *is_all == sign => {
                parts.iter().all(|it| self.may_meet(it, sign, literals))
            }
            Node::Junction(_, parts) => parts.iter().any(|it| self.may_meet(it, sign, literals)),
        }
    }

    /// Whether the literals on the operand of `atom`, which is among them, can hold together.
    fn is_possible(&mut self, atom: &Atom, literals: &[Signed<'_, Atom>]) -> bool {
        if self.is_spent() {
            return true;
        }
        self.taken += literals.len();
        let peers = self.peers(atom, literals);
        if peers.is_null && (peers.is_present || !peers.passed.is_empty()) {
            return false;
        }
        (peers.passed.iter()).all(|it| self.sample(it, &peers).is_some())
    }

    fn peers<'a>(&self, atom: &Atom, literals: &[Signed<'a, Atom>]) -> Peers<'a> {
        let mut peers = Peers {
            is_single: self.assumes_no_lists || atom.operand.sort != Sort::Any,
            ..Peers::default()
        };
        let own = literals.iter();
        for (atom, holds) in own.filter(|it| it.0.operand.digest == atom.operand.digest) {
            match (&atom.values, holds) {
                (Some(values), true) => peers.passed.push(values),
                (Some(values), false) => peers.failed.push(values),
                (None, true) => peers.is_null = true,
                (None, false) => peers.is_present = true,
            }
        }
        peers
    }

    /// One of `values` that the operand can have.
    fn sample(&mut self, values: &Values, peers: &Peers<'_>) -> Option<Sample> {
        if let Some(at) = values.spans.iter().find_map(|it| self.first_in(it, peers)) {
            return Some(Sample::At(at));
        }
        let left = values.features.iter().find(|it| !self.is_taken(it, peers));
        left.map(|it| Sample::Of(Box::new(it.clone())))
    }

    fn first_in(&mut self, span: &Span, peers: &Peers<'_>) -> Option<Cut> {
        let mut at = span.from.clone();
        while at < span.to {
            self.taken += peers.size();
            match peers.way_past(&at, span).filter(|_| !self.is_spent()) {
                Some(next) => at = next,
                None => return Some(at),
            }
        }
        None
    }

    fn is_taken(&mut self, feature: &Feature, peers: &Peers<'_>) -> bool {
        self.taken += peers.size();
        if self.is_spent() {
            return false;
        }
        if let Feature::Member(member) = feature {
            let others = peers.failed_features().filter_map(|it| match it {
                Feature::Member(other) => Some((&**other, false)),
                _ => None,
            });
            let goals = Vec::from_iter(others.chain([(&**member, true)]));
            return goals
                .iter()
                .filter(|it| it.0.digest == member.digest)
                .count()
                > 1
                || !self.satisfy(goals, &mut Vec::new());
        }
        let is_spanned = |hull: Span| {
            let mut spans = peers.failed.iter().filter_map(|it| it.span_at(&hull.from));
            spans.any(|it| it.to >= hull.to)
        };
        !peers.failed.is_empty()
            && (feature.is_within(peers.failed_features())
                || feature.hull().is_some_and(is_spanned))
    }
}

fn has(parts: &[Formula], formula: &Formula) -> bool {
    (parts.binary_search_by_key(&formula.digest, |it| it.digest)).is_ok()
}

/// What is asked of one operand.
#[derive(Default)]
struct Peers<'a> {
    passed: Vec<&'a Values>,
    failed: Vec<&'a Values>,
    is_null: bool,
    is_present: bool,
    is_single: bool,
}

impl Peers<'_> {
    fn size(&self) -> usize {
        let features = self.failed.iter().map(|it| 1 + it.features.len());
        self.passed.len() + features.sum::<usize>()
    }

    fn failed_features(&self) -> impl Iterator<Item = &Feature> {
        self.failed.iter().flat_map(|it| &it.features)
    }

    /// Where to look next in `span`, if the operand cannot have the value at `at`.
    fn way_past(&self, at: &Cut, span: &Span) -> Option<Cut> {
        if let Some(taken) = self.failed.iter().find_map(|it| it.span_at(at)) {
            return Some(taken.to.clone());
        }
        let bounds = self.passed.iter();
        for bound in bounds.filter(|it| self.is_single && it.features.is_empty()) {
            match bound.next_span(at) {
                None => return Some(Cut::LAST),
                Some(next) if next.from > *at => return Some(next.from.clone()),
                Some(_) => {}
            }
        }
        let (text, mut features) = (at.text()?, self.failed_features());
        match at.is_after() {
            false => features.any(|it| it.has(text)).then(|| at.after()),
            true => (features.any(|it| it.has_all_from(text))
                && Span::prefixed(text).to >= span.to)
                .then_some(Cut::LAST),
        }
    }
}
