//! The cheap look at an event, on which shedding is decided.
//!
//! Cost: one pass over the JSON for all members, which decodes only times, keys and the fields of
//! plain comparisons. Nothing is copied, and no text is searched.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use harken_lang::eval::{Document, Scope};
use harken_lang::ir::{Expr, Mode, Query, Sequence, Shape, TestKind, Var};
use harken_lang::plan::Split;
use harken_lang::{Path, Pattern, Tables, Text, Time, Value};
use harken_matcher::{BadEvent, Scanner};
use smallvec::SmallVec;

use crate::Offer;

/// What events must share to belong together, hashed. A collision costs work, and changes no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {
    One(u64),
    /// A list, which may equal many keys.
    Any,
}

/// The roles that an event may play, by their numbers, with its key in each.
pub(crate) type Marks = SmallVec<[(usize, Key); 2]>;

/// A step or a subquery, as far as a glance can tell what it takes. All of it reads [`Var::FIRST`].
pub(crate) struct Role {
    sources: Vec<Pattern>,
    tests: Vec<Expr>,
    /// Compared as whole values.
    by: Vec<Expr>,
    /// Compared by `=`.
    ties: Vec<Expr>,
    /// Whether an event that can have no partner still gives a result.
    is_fit_alone: bool,
}

impl Role {
    /// Those of the steps in order, and then those of the subqueries.
    pub(crate) fn all(query: &Query) -> Vec<Role> {
        let role = |sources: &[Pattern], condition: &Expr, var: Var| Role {
            sources: sources.to_vec(),
            tests: Split::of(condition, var)
                .local
                .into_iter()
                .filter(is_cheap)
                .collect(),
            by: Vec::new(),
            ties: Vec::new(),
            is_fit_alone: false,
        };
        let steps = query.steps().map(|step| match step.mode {
            // An event that does not fit matters too, since it ends the attempt.
            Mode::Next => role(&step.sources, &Expr::TRUE, step.var),
            _ => role(&step.sources, &step.condition, step.var),
        });
        let mut roles: Vec<_> = steps.collect();
        let subqueries = query.subqueries();
        if let (Shape::Sequence(pattern) | Shape::Join(pattern), []) =
            (&query.shape, &subqueries[..])
        {
            roles
                .iter_mut()
                .for_each(|role| role.by.clone_from(&pattern.keys));
            tie(query, pattern, &mut roles);
            roles[0].is_fit_alone = pattern.steps.iter().all(|it| it.mode == Mode::No);
        }
        roles.extend(
            subqueries
                .iter()
                .map(|it| role(&it.sources, &it.condition, it.var)),
        );
        roles
    }

    pub(crate) fn paths(&self, paths: &mut Vec<Path>) {
        for expr in self.tests.iter().chain(&self.by).chain(&self.ties) {
            expr.walk(&mut |it| {
                if let Expr::Var(Var::FIRST, path) = it {
                    paths.push(path.clone());
                }
            });
        }
    }

    /// Nothing if the event cannot play this role.
    pub(crate) fn key(&self, glance: &Glance<'_>, tables: &Tables) -> Option<Key> {
        let mut scope = Scope::of(tables, glance);
        if !self
            .sources
            .iter()
            .any(|it| it.matches(glance.offer.subject))
            || !self.tests.iter().all(|it| scope.passes(it))
        {
            return None;
        }
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        for key in &self.by {
            Some(scope.get(key))
                .filter(|it| !it.is_null())?
                .hash(&mut hasher);
        }
        for tie in &self.ties {
            match scope.get(tie) {
                Value::List(_) => return Some(Key::Any),
                value if value.is_scalar() || self.is_fit_alone => value.hash(&mut hasher),
                _ => return None,
            }
        }
        Some(Key::One(hasher.finish()))
    }
}

fn is_cheap(condition: &Expr) -> bool {
    let is_plain = |expr: &Expr| matches!(expr, Expr::Var(..) | Expr::Const(_));
    let Expr::Test(test) = condition else {
        return false;
    };
    is_plain(&test.operand)
        && match &test.kind {
            TestKind::IsNull | TestKind::In(_) => true,
            TestKind::Compare(_, other) => is_plain(other),
            TestKind::Between(low, high) => is_plain(low) && is_plain(high),
            _ => false,
        }
}

/// Adds to the keys whatever of the first event every later step must equal.
fn tie(query: &Query, pattern: &Sequence, roles: &mut [Role]) {
    if query.first.times.is_some() || pattern.steps.iter().any(|it| it.mode == Mode::Next) {
        return;
    }
    let later: Vec<_> = pattern
        .steps
        .iter()
        .map(|it| Split::of(&it.condition, it.var).ties)
        .collect();
    for first in later
        .first()
        .into_iter()
        .flatten()
        .map(|it| &it.other)
        .filter(|it| it.is_local_to(Var::FIRST))
    {
        let own = later
            .iter()
            .map(|ties| Some(&ties.iter().find(|it| it.other == *first)?.own));
        if let Some(own) = own.collect::<Option<Vec<_>>>() {
            let sides = std::iter::once(first).chain(own);
            roles
                .iter_mut()
                .zip(sides)
                .for_each(|(role, side)| role.ties.push(side.clone()));
        }
    }
}

/// Reads the fields that some glance asks for.
pub(crate) struct Reader {
    scanner: Scanner,
    places: HashMap<Path, usize>,
}

impl Reader {
    pub(crate) fn new(mut paths: Vec<Path>) -> Reader {
        let mut places = HashMap::default();
        paths.retain(|path| {
            let next = places.len();
            *places.entry(path.clone()).or_insert(next) == next
        });
        Reader {
            scanner: Scanner::new(&paths),
            places,
        }
    }

    pub(crate) fn read<'a>(&'a mut self, offer: Offer<'a>) -> Result<Glance<'a>, BadEvent> {
        self.scanner.read(offer.json)?;
        Ok(Glance {
            reader: self,
            subject: offer.subject.into(),
            offer,
            time: offer.arrived,
        })
    }
}

pub(crate) struct Glance<'a> {
    reader: &'a Reader,
    subject: Text,
    pub offer: Offer<'a>,
    pub time: Time,
}

impl Document for Glance<'_> {
    fn field(&self, path: &Path) -> Value {
        self.reader
            .places
            .get(path)
            .map(|at| self.reader.scanner.get(*at))
            .into()
    }

    fn subject(&self) -> &Text {
        &self.subject
    }

    fn time(&self) -> Option<Time> {
        Some(self.time)
    }

    fn headers(&self) -> &[(Text, Text)] {
        self.offer.headers
    }

    fn provenance(&self) -> Value {
        self.offer.origin()
    }
}
