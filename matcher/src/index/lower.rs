//! Turns a condition into rows: conjunctions of atoms, one of which holds whenever it does.
//!
//! The rows are exact. Where the index can only narrow a test down, the row also holds the test
//! itself as a residual, which is evaluated last. Multiplying out `and` over `or` stops at a
//! bound, and what is left over becomes a residual too.

use harken_lang::ir::{Comparison, Expr, Meta, Quantified, Test, TestKind, Var};
use harken_lang::{Segment, Value};
use smallvec::{SmallVec, smallvec};

use super::atom::{Atom, Term, Terms, has_exact_key, key_of};
use super::required::{Required, required_by_phrase, required_by_tests};

/// What is left over is evaluated from a tree that is seldom in the cache, and costs many rows.
const MOST_ROWS: usize = 128;
const MOST_LITERALS: usize = 1 << 17;

/// Atoms by their numbers, each with whether it must hold or fail.
pub(crate) type Row = SmallVec<[(u32, bool); 6]>;
type Rows = SmallVec<[Row; 1]>;

pub(crate) struct Lowered {
    pub atoms: Vec<Atom>,
    pub rows: Rows,
    /// Whether a computed operand may be indexed. It is then computed for every event, so only a
    /// condition with nothing better asks for that.
    computed: bool,
}

impl Lowered {
    /// Lowers the conjuncts of a simplified condition on [`Var::FIRST`].
    pub(crate) fn new(conjuncts: &[Expr]) -> Lowered {
        let attempt = |computed| {
            let mut lowered = Lowered {
                atoms: Vec::with_capacity(conjuncts.len()),
                rows: Rows::new(),
                computed,
            };
            lowered.rows = lowered.all(conjuncts);
            lowered
        };
        let plain = attempt(false);

        if plain.is_blind() {
            attempt(true)
        } else {
            plain
        }
    }

    /// Whether only events with certain values reach this row.
    fn is_narrowed(&self, row: &Row) -> bool {
        row.iter()
            .any(|&(atom, holds)| match &self.atoms[atom as usize] {
                Atom::Terms(_, terms) => holds && terms[..] != [Term::Present],
                Atom::Range(..) => holds,
                Atom::Residual(_) => false,
            })
    }

    /// Whether some row evaluates an expression whatever an event's values are.
    pub(crate) fn is_blind(&self) -> bool {
        let is_residual =
            |&(atom, _): &(u32, bool)| matches!(self.atoms[atom as usize], Atom::Residual(_));
        self.rows
            .iter()
            .any(|row| !self.is_narrowed(row) && row.iter().any(is_residual))
    }

    fn atom(&mut self, atom: Atom) -> u32 {
        self.atoms.push(atom);
        self.atoms.len() as u32 - 1
    }

    fn residual(&mut self, condition: &Expr, holds: bool) -> (u32, bool) {
        (
            self.atom(Atom::Residual(condition.rebased(Var::FIRST))),
            holds,
        )
    }

    fn rows(&mut self, condition: &Expr, holds: bool) -> Rows {
        match condition {
            Expr::Const(value) if (*value == true.into()) == holds => smallvec![Row::new()],
            Expr::Const(_) => Rows::new(),
            Expr::Not(inner) => self.rows(inner, !holds),
            Expr::And(parts) if holds => self.all(parts),
            Expr::Or(parts) if holds => parts
                .iter()
                .flat_map(|part| self.rows(part, true))
                .collect(),
            Expr::Test(test) if self.can_index(&test.operand) => self.test(test, holds, condition),
            Expr::Quantified(it) if holds && !it.all => {
                let mut rows = self.rows(&implied(&it.condition, it), true);
                let itself = self.residual(condition, true);
                rows.iter_mut().for_each(|row| row.push(itself));
                rows
            }
            _ => smallvec![smallvec![self.residual(condition, holds)]],
        }
    }

    fn can_index(&self, operand: &Expr) -> bool {
        match operand {
            Expr::Var(_, path) => matches!(path.segments(), [Segment::Key(_), ..]),
            Expr::Meta(_, Meta::Subject) => true,
            _ => self.computed,
        }
    }

    fn all(&mut self, parts: &[Expr]) -> Rows {
        let (mut common, mut choices) = (Row::new(), Vec::new());
        for part in parts {
            match self.rows(part, true) {
                rows if rows.is_empty() => return rows,
                rows if rows.len() == 1 => common.extend_from_slice(&rows[0]),
                rows => choices.push((part, rows)),
            }
        }
        // Those that narrow the search come first, so that the others are the ones left over.
        choices.sort_by_cached_key(|(_, rows)| {
            (!rows.iter().all(|row| self.is_narrowed(row)), rows.len())
        });
        let mut product: Rows = smallvec![Row::new()];
        for (part, rows) in &choices {
            let count = product.len() * rows.len();
            if (product.len() > 1 && count > MOST_ROWS)
                || count * (common.len() + choices.len()) > MOST_LITERALS
            {
                common.push(self.residual(part, true));
            } else {
                let extended = |row: &Row| {
                    rows.iter()
                        .map(|more| row.iter().chain(more).copied().collect())
                        .collect::<Vec<Row>>()
                };
                product = product.iter().flat_map(extended).collect();
            }
        }
        product
            .iter_mut()
            .for_each(|row| row.extend_from_slice(&common));
        product
    }

    fn test(&mut self, test: &Test, holds: bool, whole: &Expr) -> Rows {
        let operand = || test.operand.rebased(Var::FIRST);
        let present = || Atom::Terms(operand(), smallvec![Term::Present]);
        if test.kind == TestKind::IsNull {
            return smallvec![smallvec![(self.atom(present()), !holds)]];
        }
        // The positive test is these atoms together, and perhaps more.
        let Some((atoms, exact)) = needs(&test.kind, operand) else {
            let gate = self.atom(present());
            let itself = self.residual(whole, true).0;
            return conjunction(&[gate, itself], holds);
        };
        let mut parts: SmallVec<[u32; 2]> = atoms.into_iter().map(|atom| self.atom(atom)).collect();
        if !exact {
            let positive = Test {
                negated: false,
                ..test.clone()
            };
            parts.push(self.residual(&Expr::Test(Box::new(positive)), true).0);
        }
        if !test.negated {
            return conjunction(&parts, holds);
        }
        let (present, mut rows) = (self.atom(present()), conjunction(&parts, !holds));
        match holds {
            true => rows.iter_mut().for_each(|row| row.push((present, true))),
            false => rows.push(smallvec![(present, false)]),
        }
        rows
    }
}

/// All these atoms hold; or else one fails. The last may be costly, so it is tried only when the
/// others hold.
fn conjunction(atoms: &[u32], holds: bool) -> Rows {
    let mut all: Row = atoms.iter().map(|&atom| (atom, true)).collect();
    if holds {
        return smallvec![all];
    }
    let Some((last, gates)) = all.split_last_mut() else {
        return Rows::new();
    };
    last.1 = false;
    let mut rows: Rows = gates
        .iter()
        .map(|&(gate, _)| smallvec![(gate, false)])
        .collect();
    rows.push(all);
    rows
}

/// The atoms that a positive test against constants needs, and whether they are all that it needs.
fn needs(kind: &TestKind, operand: impl Fn() -> Expr) -> Option<(SmallVec<[Atom; 1]>, bool)> {
    let from_text = |required: Required| {
        let sets = required
            .sets
            .into_iter()
            .map(|terms| Atom::Terms(operand(), terms));
        let present = || Atom::Terms(operand(), smallvec![Term::Present]);
        let atoms: SmallVec<_> = sets.collect();
        if atoms.is_empty() {
            (smallvec![present()], false)
        } else {
            (atoms, required.exact)
        }
    };
    match kind {
        TestKind::In(set) => {
            let terms: Terms = set.members().iter().cloned().map(Term::Equal).collect();
            Some((smallvec![Atom::Terms(operand(), terms)], true))
        }
        TestKind::Compare(comparison, Expr::Const(limit)) => {
            let ((scale, key), exact) = (key_of(limit)?, has_exact_key(limit));
            let (low, high) = match comparison {
                Comparison::Less => (1, key - u64::from(exact)),
                Comparison::AtMost => (1, key),
                Comparison::Greater => (key + u64::from(exact), u64::MAX),
                Comparison::AtLeast => (key, u64::MAX),
                Comparison::Equal => return None,
            };
            Some((smallvec![Atom::Range(operand(), scale, low, high)], exact))
        }
        TestKind::Between(Expr::Const(low), Expr::Const(high)) => {
            let ((scale, from), (other, to)) = (key_of(low)?, key_of(high)?);
            let exact = has_exact_key(low) && has_exact_key(high);
            (scale == other && from <= to)
                .then(|| (smallvec![Atom::Range(operand(), scale, from, to)], exact))
        }
        TestKind::Text(_, _, tests) => Some(from_text(required_by_tests(tests))),
        TestKind::Near(Expr::Const(Value::Text(first)), _, Expr::Const(Value::Text(second))) => {
            let sets = [first, second]
                .into_iter()
                .flat_map(|it| required_by_phrase(&harken_lang::text::Words::of(it)).sets);
            Some(from_text(Required {
                sets: sets.collect(),
                exact: false,
            }))
        }
        _ => None,
    }
}

/// What must hold of the whole event if some element meets `condition`:
/// `any i in items (i.sku = "A")` needs `items.sku = "A"`.
fn implied(condition: &Expr, over: &Quantified) -> Expr {
    let all = |parts: &[Expr]| parts.iter().map(|part| implied(part, over)).collect();
    match condition {
        _ if condition.is_local_to(Var::FIRST) => condition.clone(),
        Expr::And(parts) => Expr::And(all(parts)),
        Expr::Or(parts) => Expr::Or(all(parts)),
        Expr::Test(test) if !test.negated && test.kind != TestKind::IsNull => {
            let mut variables = 0;
            condition.children(|side| variables += usize::from(!matches!(side, Expr::Const(_))));
            match (&over.list, &test.operand) {
                // A longer path to the list could be spelled differently once it is extended.
                (Expr::Var(Var::FIRST, list), Expr::Var(var, path))
                    if *var == over.var
                        && variables == 1
                        && list.segments().len() == 1
                        && !matches!(path.segments(), [Segment::Index(_), ..]) =>
                {
                    let path = list
                        .segments()
                        .iter()
                        .chain(path.segments())
                        .cloned()
                        .collect();
                    Expr::Test(Box::new(Test {
                        operand: Expr::Var(Var::FIRST, path),
                        ..(**test).clone()
                    }))
                }
                _ => Expr::TRUE,
            }
        }
        _ => Expr::TRUE,
    }
}
