//! Conditions, without their spelling.
//!
//! Invariant: `not` stands only before an atom, a junction holds none of its own kind, and its
//! parts are distinct and in the order of their digests.

use crate::digest::Digest;
use crate::values::{Span, Values};

/// What a test reads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub(crate) digest: Digest,
    pub(crate) sort: Sort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sort {
    /// It may be a list, whose elements can each pass another test.
    Any,
    Single,
    /// A small whole number, or null.
    Count,
}

impl Operand {
    pub(crate) fn new(sort: Sort, parts: impl std::hash::Hash) -> Operand {
        let digest = Digest::of(parts);
        Operand { digest, sort }
    }
}

#[derive(Debug)]
pub(crate) struct Atom {
    pub(crate) operand: Operand,
    /// Some element is among these. With none, the operand is null.
    pub(crate) values: Option<Values>,
}

#[derive(Debug)]
pub(crate) struct Formula {
    pub(crate) digest: Digest,
    pub(crate) node: Node,
}

#[derive(Debug)]
pub(crate) enum Node {
    /// With whether it is to hold.
    Literal(Atom, bool),
    /// All of the parts if true, else any.
    Junction(bool, Box<[Formula]>),
}

impl Formula {
    pub(crate) fn constant(truth: bool) -> Formula {
        Formula::junction(truth, [])
    }

    pub(crate) fn is_null(operand: Operand) -> Formula {
        let values = None;
        Formula::literal(Atom { operand, values }, true)
    }

    pub(crate) fn among(operand: Operand, mut values: Values) -> Formula {
        if operand.sort == Sort::Count {
            let spans = values.spans.into_iter().map(Span::rounded);
            values = Values::new(spans.collect(), values.features.into());
        }
        if values.is_empty() {
            return Formula::constant(false);
        }
        let values = Some(values);
        Formula::literal(Atom { operand, values }, true)
    }

    pub(crate) fn all(parts: impl IntoIterator<Item = Formula>) -> Formula {
        Formula::junction(true, parts)
    }

    pub(crate) fn junction(is_all: bool, parts: impl IntoIterator<Item = Formula>) -> Formula {
        let mut flat = Vec::new();
        for part in parts {
            match part.node {
                Node::Junction(kind, more) if kind == is_all => flat.extend(more),
                Node::Junction(_, ref none) if none.is_empty() => return part,
                _ => flat.push(part),
            }
        }
        flat.sort_unstable_by_key(|it| it.digest);
        flat.dedup_by_key(|it| it.digest);
        if flat.len() == 1 {
            return flat.remove(0);
        }
        Formula {
            digest: Digest::of((is_all, Vec::from_iter(flat.iter().map(|it| it.digest)))),
            node: Node::Junction(is_all, flat.into()),
        }
    }

    pub(crate) fn negated(self) -> Formula {
        match self.node {
            Node::Literal(atom, holds) => Formula::literal(atom, !holds),
            Node::Junction(is_all, parts) => {
                Formula::junction(!is_all, parts.into_iter().map(Formula::negated))
            }
        }
    }

    /// Its parts if it is such a junction, and else itself.
    pub(crate) fn parts(&self, is_all: bool) -> &[Formula] {
        match &self.node {
            Node::Junction(kind, parts) if *kind == is_all => parts,
            _ => std::slice::from_ref(self),
        }
    }

    fn literal(atom: Atom, holds: bool) -> Formula {
        let values = atom.values.as_ref().map(Values::digest);
        Formula {
            digest: Digest::of(("literal", atom.operand.digest, values, holds)),
            node: Node::Literal(atom, holds),
        }
    }
}
