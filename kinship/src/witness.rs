//! The least event that meets a condition. Whatever that condition implies must hold for it.

use crate::digest::Digest;
use crate::feature::Feature;
use crate::formula::{Atom, Formula, Node};
use crate::values::{Cut, Span, Values};

/// One element of an operand.
#[derive(Debug)]
pub(crate) enum Sample {
    At(Cut),
    /// One that has this feature, and nothing that does not follow from it.
    Of(Box<Feature>),
    /// One that passes no test, such as an object.
    Present,
}

/// An operand that has no sample is null. There are none at all if the solver gave up.
#[derive(Debug)]
pub(crate) struct Witness(Option<Box<[(Digest, Sample)]>>);

impl Witness {
    pub(crate) fn new(samples: Option<Vec<(Digest, Sample)>>) -> Witness {
        Witness(samples.map(Into::into))
    }

    pub(crate) fn samples(&self) -> Option<&[(Digest, Sample)]> {
        self.0.as_deref()
    }

    /// Whether `formula` surely fails for it.
    pub(crate) fn refutes(&self, formula: &Formula) -> bool {
        match &formula.node {
            Node::Literal(atom, holds) => self.truth(atom) == Some(!holds),
            Node::Junction(true, parts) => parts.iter().any(|it| self.refutes(it)),
            Node::Junction(false, parts) => parts.iter().all(|it| self.refutes(it)),
        }
    }

    fn truth(&self, atom: &Atom) -> Option<bool> {
        let samples = self.samples()?.iter();
        let mut own = samples.filter(|it| it.0 == atom.operand.digest);
        let Some(values) = &atom.values else {
            return Some(own.next().is_none());
        };
        let mut otherwise = Some(false);
        for (_, sample) in own {
            match sample.is_among(values) {
                Some(true) => return Some(true),
                Some(false) => {}
                None => otherwise = None,
            }
        }
        otherwise
    }
}

impl Sample {
    fn is_among(&self, values: &Values) -> Option<bool> {
        let mut features = values.features.iter();
        match self {
            Sample::Present => Some(false),
            Sample::At(at) if values.span_at(at).is_some() => Some(true),
            Sample::At(at) => match at.text().filter(|_| !values.features.is_empty()) {
                Some(_) if at.is_after() => None,
                Some(text) => Some(features.any(|it| it.has(text))),
                None => Some(false),
            },
            Sample::Of(_) if values.spans.iter().any(Span::is_range_of_texts) => None,
            Sample::Of(own) => match **own {
                // Several features together may cover these.
                Feature::Block(_) | Feature::Subject(_) | Feature::Member(_) => {
                    features.next().is_none().then_some(false)
                }
                _ => Some(features.any(|it| it.includes(own))),
            },
        }
    }
}
