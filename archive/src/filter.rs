//! Which rows a reader wants, and so which files and row groups it can skip.
//!
//! Invariant: each `may_…` test is false only where no row could pass.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use harken_lang::{Pattern, Time};

use crate::{File, Key, Kind, Row};

const TOPICS: &str = "topics.";

/// The rows that a [`Scan`](crate::Scan) gives.
#[derive(Clone, Debug)]
pub struct Filter {
    kinds: Vec<Kind>,
    /// `None` is any.
    subjects: Option<Subjects>,
    since: Time,
    until: Option<Time>,
    after: Option<Key>,
    /// The last epoch and position.
    through: (u64, u64),
    imports: u64,
    positions: Option<BTreeSet<u64>>,
}

#[derive(Clone, Debug)]
struct Subjects {
    exact: BTreeSet<Pattern>,
    wild: Vec<Pattern>,
}

impl Filter {
    /// Every row of every kind.
    pub fn all() -> Filter {
        Filter {
            kinds: Kind::ALL.to_vec(),
            subjects: None,
            since: Time::MIN,
            until: None,
            after: None,
            through: (u64::MAX, u64::MAX),
            imports: u64::MAX,
            positions: None,
        }
    }

    /// The events on these subjects, and the results of those that begin with `topics.`.
    pub fn subjects(patterns: impl IntoIterator<Item = Pattern>) -> Filter {
        let patterns: BTreeSet<_> = patterns.into_iter().collect();
        let kind = |pattern: &Pattern| match pattern.as_str().starts_with(TOPICS) {
            true => Kind::Result,
            false => Kind::Event,
        };
        let kinds: BTreeSet<_> = patterns.iter().map(kind).collect();
        let (wild, exact): (BTreeSet<_>, _) = patterns.into_iter().partition(Pattern::has_wildcard);
        Filter {
            kinds: kinds.into_iter().collect(),
            subjects: Some(Subjects {
                exact,
                wild: wild.into_iter().collect(),
            }),
            ..Filter::all()
        }
    }

    /// Rows of these kinds, in place of those chosen so far.
    pub fn kinds(self, kinds: &[Kind]) -> Filter {
        Filter {
            kinds: kinds.to_vec(),
            ..self
        }
    }

    /// Only rows at `time` or later.
    pub fn since(mut self, time: Time) -> Filter {
        self.since = self.since.max(time);
        self
    }

    /// Only rows before `time`.
    pub fn until(mut self, time: Time) -> Filter {
        self.until = Some(time);
        self
    }

    /// Only rows that follow this one, to resume a scan.
    pub fn after(mut self, key: Key) -> Filter {
        self.after = self.after.max(Some(key));
        self.since(key.time())
    }

    /// Only rows up to this place in this log, with all of earlier logs.
    pub fn through(mut self, epoch: u64, position: u64) -> Filter {
        self.through = (epoch, position);
        self
    }

    /// Of imported rows, only those of the first `count` imports.
    pub fn imports(mut self, count: u64) -> Filter {
        self.imports = self.imports.min(count);
        self
    }

    /// Only rows at these positions, of any epoch.
    pub fn positions(mut self, positions: impl IntoIterator<Item = u64>) -> Filter {
        self.positions = Some(positions.into_iter().collect());
        self
    }

    /// Whether any row of this kind can pass.
    pub fn takes(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }

    /// Whether this row passes.
    pub(crate) fn matches(&self, row: &Row) -> bool {
        let (time, position) = (row.time.nanos(), row.position);
        let is_visible = match row.epoch {
            0 => position <= self.imports,
            epoch => (epoch, position) <= self.through,
        };
        is_visible
            && self.takes(row.kind)
            && self.may_span(time..=time, position..=position)
            && self.after.is_none_or(|after| row.key() > after)
            && self.takes_subject(&row.subject)
    }

    pub(crate) fn takes_subject(&self, subject: &str) -> bool {
        self.subjects
            .as_ref()
            .is_none_or(|Subjects { exact, wild }| {
                exact.contains(subject) || wild.iter().any(|pattern| reaches(pattern, subject))
            })
    }

    pub(crate) fn may_want(&self, file: &File) -> bool {
        let summary = &file.summary;
        self.takes(file.partition.kind)
            && self.may_span(summary.times.range(), summary.positions.range())
            && match (&summary.subjects, &self.subjects) {
                (Some(subjects), _) => subjects.iter().any(|it| self.takes_subject(it)),
                (None, Some(wanted)) => file.partition.source.parse().map_or(true, |source| {
                    let mut patterns = wanted.exact.iter().chain(&wanted.wild);
                    patterns.any(|pattern| pattern.overlaps(&source))
                }),
                (None, None) => true,
            }
    }

    pub(crate) fn may_span(&self, times: RangeInclusive<i64>, at: RangeInclusive<u64>) -> bool {
        let positions = self.positions.as_ref();
        *times.end() >= self.since.nanos()
            && self.until.is_none_or(|it| *times.start() < it.nanos())
            && positions.is_none_or(|it| it.range(at).next().is_some())
    }

    /// Whether a wanted subject can lie between these two.
    pub(crate) fn may_lie_between(&self, least: &[u8], most: &[u8]) -> bool {
        self.subjects
            .as_ref()
            .is_none_or(|Subjects { exact, wild }| {
                exact.iter().chain(wild).any(|pattern| {
                    let stem = pattern.as_str().split(['*', '>']).next();
                    let stem = stem.unwrap_or_default().as_bytes();
                    stem <= most && (least <= stem || least.starts_with(stem))
                })
            })
    }
}

/// A wildcard reaches topics only in a pattern that begins with `topics.`.
fn reaches(pattern: &Pattern, subject: &str) -> bool {
    match pattern.as_str().starts_with(TOPICS) {
        true => subject.parse().is_ok_and(|it| pattern.covers(&it)),
        false => pattern.matches(subject),
    }
}
