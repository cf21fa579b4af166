//! Sets of single values: spans of one line on which all Booleans, numbers and texts lie, and
//! features for what no span can say.

use std::hash::{Hash, Hasher};

use harken_lang::ir::Comparison;
use harken_lang::{Number, Text, Value};

use crate::digest::Digest;
use crate::feature::Feature;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Point {
    Bool(bool),
    BelowNumbers,
    Number(Number),
    AboveNumbers,
    Text(Text),
    AboveTexts,
}

impl Hash for Point {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Point::Bool(it) => it.hash(state),
            Point::Text(it) => it.hash(state),
            // A number's own hash is the same for -1 and 2^64 - 1, and a digest must not be.
            Point::Number(it) => it.whole().ok_or(it.to_f64().to_bits()).hash(state),
            Point::BelowNumbers | Point::AboveNumbers | Point::AboveTexts => {}
        }
    }
}

/// A place just before a value, or just after it. It also stands for what comes next: the value
/// itself, or one that is greater by as little as need be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Cut {
    point: Point,
    is_after: bool,
}

impl Cut {
    pub(crate) const FIRST: Cut = Cut::before(Point::Bool(false));
    pub(crate) const LAST: Cut = Cut::before(Point::AboveTexts);

    const fn before(point: Point) -> Cut {
        let is_after = false;
        Cut { point, is_after }
    }

    pub(crate) fn after(&self) -> Cut {
        let (point, is_after) = (self.point.clone(), true);
        Cut { point, is_after }
    }

    pub(crate) fn is_after(&self) -> bool {
        self.is_after
    }

    pub(crate) fn is_bool(&self) -> bool {
        matches!(self.point, Point::Bool(_))
    }

    pub(crate) fn text(&self) -> Option<&Text> {
        match &self.point {
            Point::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The place before the first whole number that comes next.
    fn rounded(self) -> Cut {
        let Point::Number(number) = self.point else {
            return self;
        };
        let next = match number.whole() {
            Some(whole) => whole.saturating_add(self.is_after.into()),
            None => number.to_f64().ceil() as i128,
        };
        Cut::before(Point::Number(Number::from_i128(next)))
    }
}

/// The values between two cuts. Invariant: all are of one type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub(crate) from: Cut,
    pub(crate) to: Cut,
}

impl Span {
    /// The values that compare so with `constant`, if any can.
    pub(crate) fn compared(comparison: Comparison, constant: &Value) -> Option<Span> {
        let (least, point, most) = match constant {
            Value::Number(it) => (Point::BelowNumbers, Point::Number(*it), Point::AboveNumbers),
            Value::Text(it) => {
                let empty = Point::Text(Text::default());
                (empty, Point::Text(it.clone()), Point::AboveTexts)
            }
            Value::Bool(it) if comparison == Comparison::Equal => {
                return Some(Span::at(Cut::before(Point::Bool(*it))));
            }
            _ => return None,
        };
        let (least, at, most) = (Cut::before(least), Cut::before(point), Cut::before(most));
        let (from, to) = match comparison {
            Comparison::Equal => return Some(Span::at(at)),
            Comparison::Less => (least, at),
            Comparison::AtMost => (least, at.after()),
            Comparison::Greater => (at.after(), most),
            Comparison::AtLeast => (at, most),
        };
        Some(Span { from, to })
    }

    pub(crate) fn between(low: &Value, high: &Value) -> Option<Span> {
        low.compare(high)?;
        Some(Span {
            from: Span::compared(Comparison::AtLeast, low)?.from,
            to: Span::compared(Comparison::AtMost, high)?.to,
        })
    }

    pub(crate) fn at(from: Cut) -> Span {
        let to = from.after();
        Span { from, to }
    }

    pub(crate) fn text(text: &str) -> Span {
        Span::at(Cut::before(Point::Text(text.into())))
    }

    /// The texts that start with `prefix`.
    pub(crate) fn prefixed(prefix: &str) -> Span {
        let mut stem = prefix.trim_end_matches(char::MAX).to_owned();
        let next = stem.pop().and_then(|last| (last..=char::MAX).nth(1));
        let end = next.map_or(Point::AboveTexts, |it| {
            Point::Text(format!("{stem}{it}").into())
        });
        Span {
            from: Cut::before(Point::Text(prefix.into())),
            to: Cut::before(end),
        }
    }

    pub(crate) fn is_point(&self) -> bool {
        self.from.point == self.to.point
    }

    pub(crate) fn is_range_of_texts(&self) -> bool {
        self.from.text().is_some() && !self.is_point()
    }

    /// One that has the same whole numbers, and is equal to any other that has.
    pub(crate) fn rounded(self) -> Span {
        Span {
            from: self.from.rounded(),
            to: self.to.rounded(),
        }
    }
}

/// The union of its parts. Invariant: the spans ascend, none is empty, and no two touch.
#[derive(Debug)]
pub(crate) struct Values {
    pub(crate) spans: Box<[Span]>,
    pub(crate) features: Box<[Feature]>,
}

impl Values {
    pub(crate) fn new(mut spans: Vec<Span>, features: Vec<Feature>) -> Values {
        spans.retain(|it| it.from < it.to);
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let touches = next.from <= kept.to;
            if touches && next.to > kept.to {
                kept.to = next.to.clone();
            }
            touches
        });
        Values {
            spans: spans.into(),
            features: features.into(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spans.is_empty() && self.features.is_empty()
    }

    pub(crate) fn digest(&self) -> Digest {
        let features = Digest::of_set(self.features.iter().map(Feature::digest));
        Digest::of((&self.spans, features))
    }

    /// The first span that ends after `at`.
    pub(crate) fn next_span(&self, at: &Cut) -> Option<&Span> {
        (self.spans).get(self.spans.partition_point(|it| it.to <= *at))
    }

    pub(crate) fn span_at(&self, at: &Cut) -> Option<&Span> {
        self.next_span(at).filter(|it| it.from <= *at)
    }
}
