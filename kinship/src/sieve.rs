//! Finds the outlines that may imply one, or follow from it.
//!
//! Each outline is filed twice: under the *marks* of its witness, and under *needs*, of which
//! every event that it takes meets one. If one outline implies another, some mark of the first
//! meets some need of the second. So either question is a few lookups.
//!
//! Cost: a step for each candidate, and for each range of the same operand that begins lower.

use std::collections::BTreeSet;

use crate::digest::{Digest, tag};
use crate::formula::{Atom, Formula, Node};
use crate::outline::Outline;
use crate::values::{Cut, Span};
use crate::witness::Sample;

pub(crate) type Id = u32;

/// Of a longer conjunction, only these parts are weighed as the one to look up.
const MOST_WEIGHED: usize = 32;

/// What an operand's element is filed under.
#[derive(Hash)]
enum Heading<'a> {
    Value,
    AnyText,
    TextFeature,
    Word(&'a str),
    OtherFeature,
}

/// The whole frame, and those in it that have no witness.
const EVERY: &str = "every";
const UNSURE: &str = "unsure";

type Mark = (u64, Cut);

struct Need {
    tag: u64,
    span: Span,
    /// A guess at how many marks meet it.
    weight: usize,
}

impl Need {
    fn any(tag: u64, weight: usize) -> Need {
        let span = Span::at(Cut::FIRST);
        Need { tag, span, weight }
    }
}

#[derive(Default)]
pub(crate) struct Sieve {
    marks: BTreeSet<(u64, Cut, Id)>,
    points: BTreeSet<(u64, Cut, Id)>,
    ranges: BTreeSet<(u64, Span, Id)>,
}

impl Sieve {
    pub(crate) fn insert(&mut self, id: Id, outline: &Outline) {
        let marks = marks(outline).into_iter();
        self.marks.extend(marks.map(|(tag, at)| (tag, at, id)));
        for Need { tag, span, .. } in needs(outline, &|it| it.weight) {
            match span.is_point() {
                true => self.points.insert((tag, span.from, id)),
                false => self.ranges.insert((tag, span, id)),
            };
        }
    }

    pub(crate) fn remove(&mut self, id: Id, outline: &Outline) {
        for (tag, at) in marks(outline) {
            self.marks.remove(&(tag, at, id));
        }
        for Need { tag, span, .. } in needs(outline, &|it| it.weight) {
            match span.is_point() {
                true => self.points.remove(&(tag, span.from, id)),
                false => self.ranges.remove(&(tag, span, id)),
            };
        }
    }

    /// Ascending.
    pub(crate) fn candidates(&self, outline: &Outline) -> Vec<Id> {
        let mut found = Vec::new();
        let mut needs = needs(outline, &|it| self.meeting(it).count());
        needs.push(Need::any(tag((outline.frame, UNSURE)), 0));
        if outline.witness.samples().is_none() {
            needs.push(Need::any(tag((outline.frame, EVERY)), 0));
        }
        for need in &needs {
            found.extend(self.meeting(need));
        }
        for (tag, at) in marks(outline) {
            let points = (tag, at.clone(), 0)..=(tag, at.clone(), Id::MAX);
            found.extend(self.points.range(points).map(|it| it.2));
            let ranges = self.ranges.range((tag, Span::at(Cut::FIRST), 0)..);
            let begun = ranges.take_while(|it| it.0 == tag && it.1.from <= at);
            found.extend(begun.filter(|it| it.1.to > at).map(|it| it.2));
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn meeting(&self, Need { tag, span, .. }: &Need) -> impl Iterator<Item = Id> {
        let range = (*tag, span.from.clone(), 0)..(*tag, span.to.clone(), 0);
        self.marks.range(range).map(|it| it.2)
    }
}

fn marks(outline: &Outline) -> Vec<Mark> {
    let mut marks = vec![(tag((outline.frame, EVERY)), Cut::FIRST)];
    let Some(samples) = outline.witness.samples() else {
        marks.push((tag((outline.frame, UNSURE)), Cut::FIRST));
        return marks;
    };
    for (operand, sample) in samples {
        let mut mark = |heading: Heading<'_>, at: &Cut| {
            marks.push((tag((outline.frame, operand, heading)), at.clone()));
        };
        match sample {
            Sample::Present => {}
            Sample::At(at) => {
                mark(Heading::Value, at);
                if at.text().is_some() {
                    mark(Heading::AnyText, &Cut::FIRST);
                }
            }
            Sample::Of(feature) if feature.is_of_texts() => {
                mark(Heading::TextFeature, &Cut::FIRST);
                for word in feature.phrases().flat_map(|it| it.runs(1)) {
                    mark(Heading::Word(word), &Cut::FIRST);
                }
            }
            Sample::Of(_) => mark(Heading::OtherFeature, &Cut::FIRST),
        }
    }
    marks
}

type Weigh<'a> = &'a dyn Fn(&Need) -> usize;

fn needs(outline: &Outline, weigh: Weigh<'_>) -> Vec<Need> {
    let lightest = lightest(outline.conditions(), outline, weigh);
    lightest.map_or_else(
        || vec![Need::any(tag((outline.frame, EVERY)), 0)],
        |it| it.1,
    )
}

fn lightest<'a>(
    conjuncts: impl Iterator<Item = &'a Formula>,
    outline: &Outline,
    weigh: Weigh<'_>,
) -> Option<(usize, Vec<Need>)> {
    let covers = conjuncts.filter_map(|it| cover(it, outline, weigh));
    covers.take(MOST_WEIGHED).min_by_key(|it| it.0)
}

/// Needs of which one is met if `formula` holds, with their weight.
fn cover(formula: &Formula, outline: &Outline, weigh: Weigh<'_>) -> Option<(usize, Vec<Need>)> {
    match &formula.node {
        Node::Literal(_, false) => None,
        Node::Literal(atom, true) => {
            let needs = needs_of(atom, outline.frame, outline.subject)?;
            Some((needs.iter().map(weigh).sum(), needs))
        }
        Node::Junction(true, parts) => lightest(parts.iter(), outline, weigh),
        Node::Junction(false, parts) => parts.iter().try_fold((0, Vec::new()), |mut all, part| {
            let (weight, needs) = cover(part, outline, weigh)?;
            all.1.extend(needs);
            Some((all.0 + weight, all.1))
        }),
    }
}

fn needs_of(atom: &Atom, frame: Digest, subject: Digest) -> Option<Vec<Need>> {
    const RANGE: usize = 20;
    let (values, operand) = (atom.values.as_ref()?, atom.operand.digest);
    // Most subscriptions share their source with many others.
    let least = if operand == subject { 50 * RANGE } else { 1 };
    let heading = |heading: Heading<'_>| tag((frame, operand, heading));
    let mut needs = Vec::from_iter(values.spans.iter().map(|span| Need {
        tag: heading(Heading::Value),
        span: span.clone(),
        weight: match span.is_point() && !span.from.is_bool() {
            true => least,
            false => least.max(RANGE),
        },
    }));
    let mut broad = BTreeSet::new();
    if values.spans.iter().any(Span::is_range_of_texts) {
        broad.insert(heading(Heading::TextFeature));
    }
    for feature in &values.features {
        let words = feature.phrases().flat_map(|it| it.runs(1));
        match words.max_by_key(|it| it.len()) {
            Some(word) => needs.push(Need::any(heading(Heading::Word(word)), 1)),
            None if feature.is_of_texts() => _ = broad.insert(heading(Heading::TextFeature)),
            None => _ = broad.insert(heading(Heading::OtherFeature)),
        }
        broad.extend(feature.is_of_texts().then(|| heading(Heading::AnyText)));
    }
    needs.extend(
        broad
            .into_iter()
            .map(|it| Need::any(it, least.max(RANGE / 2))),
    );
    Some(needs)
}
