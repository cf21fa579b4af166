//! Sets of values that are no span, and when some of them cover another.

use std::sync::Arc;

use harken_lang::Pattern;
use harken_lang::ir::Comparison;
use harken_lang::text::{TextTest, Words, parse_address};
use ipnet::IpNet;

use crate::digest::Digest;
use crate::formula::Formula;
use crate::glob::Glob;
use crate::values::Span;

/// How often `a.>` is taken apart into `a.*` and `a.*.>`.
const MOST_SPLITS: usize = 8;

#[derive(Clone, Debug)]
pub(crate) enum Feature {
    Glob(Glob),
    Regex(TextTest),
    Phrase(Words),
    /// The phrases are in the order of their texts.
    Near(Box<(Words, usize, Words)>),
    Block(IpNet),
    /// It has a wildcard.
    Subject(Pattern),
    /// A member of a list, or of a subquery's range, that meets this.
    Member(Arc<Formula>),
    /// Compares so with some element of another operand.
    Versus(Comparison, Digest),
    Other(Digest),
}

impl Feature {
    pub(crate) fn digest(&self) -> Digest {
        match self {
            Feature::Glob(it) => Digest::of(("glob", it)),
            Feature::Regex(it) => Digest::of(("regex", it)),
            Feature::Phrase(it) => Digest::of(("phrase", it)),
            Feature::Near(it) => Digest::of(("near", it)),
            Feature::Block(it) => Digest::of(("block", it)),
            Feature::Subject(it) => Digest::of(("subject", it)),
            Feature::Member(it) => Digest::of(("member", it.digest)),
            Feature::Versus(comparison, it) => Digest::of(("versus", comparison, it)),
            Feature::Other(it) => *it,
        }
    }

    pub(crate) fn is_of_texts(&self) -> bool {
        !matches!(
            self,
            Feature::Member(_) | Feature::Versus(..) | Feature::Other(_)
        )
    }

    /// Those that all its texts mention.
    pub(crate) fn phrases(&self) -> impl Iterator<Item = &Words> {
        let phrases = match self {
            Feature::Phrase(it) => [Some(it), None],
            Feature::Near(it) => [Some(&it.0), Some(&it.2)],
            _ => [None, None],
        };
        phrases.into_iter().flatten()
    }

    /// A span that holds it, if one does.
    pub(crate) fn hull(&self) -> Option<Span> {
        match self {
            Feature::Glob(it) => Some(it.hull().0),
            _ => self.is_of_texts().then(|| Span::prefixed("")),
        }
    }

    /// Whether it surely has `text`.
    pub(crate) fn has(&self, text: &str) -> bool {
        match self {
            Feature::Glob(it) => it.includes(&Glob::around(text, (false, false), false)),
            Feature::Regex(it) => it.holds(text, || Arc::new(Words::of(text))),
            Feature::Phrase(it) => Words::of(text).mentions(it),
            Feature::Near(it) => Words::of(text).near(&it.0, it.1, &it.2),
            Feature::Block(it) => parse_address(text).is_some_and(|at| it.contains(&at)),
            Feature::Subject(it) => it.matches(text),
            Feature::Member(_) | Feature::Versus(..) | Feature::Other(_) => false,
        }
    }

    /// Whether it surely has every text that starts so.
    pub(crate) fn has_all_from(&self, prefix: &str) -> bool {
        matches!(self, Feature::Glob(it) if it.includes(&Glob::around(prefix, (false, true), false)))
    }

    /// Whether it surely has all of `other`. Members are for the solver to judge.
    pub(crate) fn includes(&self, other: &Feature) -> bool {
        use Comparison::{AtLeast, AtMost, Greater, Less};
        match (self, other) {
            (Feature::Glob(wide), Feature::Glob(narrow)) => wide.includes(narrow),
            (Feature::Glob(wide), _) => (other.phrases().flat_map(|it| it.runs(1)))
                .any(|word| wide.includes(&Glob::around(word, (true, true), true))),
            (Feature::Phrase(wide), _) => other.phrases().any(|it| it.mentions(wide)),
            (Feature::Near(wide), Feature::Near(narrow))
                if (&wide.0, &wide.2) == (&narrow.0, &narrow.2) && wide.1 >= narrow.1 =>
            {
                true
            }
            (Feature::Near(wide), _) => other.phrases().any(|it| it.near(&wide.0, wide.1, &wide.2)),
            (Feature::Versus(wide, a), Feature::Versus(narrow, b)) => {
                a == b
                    && (wide == narrow
                        || matches!((wide, narrow), (AtLeast, Greater) | (AtMost, Less)))
            }
            (Feature::Regex(a), Feature::Regex(b)) => a == b,
            (Feature::Other(a), Feature::Other(b)) => a == b,
            _ => false,
        }
    }

    /// Whether `others` together surely have all of it.
    pub(crate) fn is_within<'a>(&self, mut others: impl Iterator<Item = &'a Feature>) -> bool {
        match self {
            Feature::Block(block) => {
                let blocks = others.filter_map(|it| match it {
                    Feature::Block(it) => Some(*it),
                    _ => None,
                });
                let joined = IpNet::aggregate(&blocks.collect());
                joined.iter().any(|it| it.contains(block))
            }
            Feature::Subject(pattern) => {
                let patterns = others.filter_map(|it| match it {
                    Feature::Subject(it) => Some(it),
                    _ => None,
                });
                is_covered(pattern, &Vec::from_iter(patterns), MOST_SPLITS)
            }
            _ => others.any(|it| it.includes(self)),
        }
    }
}

fn is_covered(pattern: &Pattern, by: &[&Pattern], splits: usize) -> bool {
    let is_part_covered = |stem: &str, end: &str| {
        let part = format!("{stem}{end}").parse();
        part.is_ok_and(|it| is_covered(&it, by, splits - 1))
    };
    by.iter().any(|it| it.covers(pattern))
        || (pattern.as_str().strip_suffix('>')).is_some_and(|stem| {
            splits > 0 && is_part_covered(stem, "*") && is_part_covered(stem, "*.>")
        })
}
