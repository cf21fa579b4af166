//! Weighs what similar projects used: a success counts for it, and a failure against.
//!
//! Bundles are the same if they differ only in names and layout. Of those that differ only in
//! numbers the best is chosen, with any that a successful project had beside it.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::Part;

use super::bundle::Bundle;
use super::similarity::Alike;
use super::text::{self, Spans};
use super::{Definition, Precedent};

const MOST_VARIANTS: usize = 3;
const MOST_DIFFERENCES: usize = 4;
const NUMBER_BYTES: usize = 32;

/// A bundle to offer, as the most similar project that succeeded with it has it.
pub(super) struct Choice<'a> {
    pub(super) precedent: Precedent<'a>,
    pub(super) bundle: &'a Bundle,
    pub(super) score: f32,
    pub(super) worked_in: Vec<String>,
    pub(super) failed_in: Vec<String>,
    pub(super) variants: Vec<String>,
}

/// One bundle in one project.
struct Use<'a> {
    alike: &'a Alike<'a>,
    bundle: &'a Bundle,
}

/// The uses of one shape, by its numbers.
type Uses<'a> = BTreeMap<Vec<String>, Vec<Use<'a>>>;

/// The best first.
pub(super) fn choose<'a>(projects: &'a [Alike<'a>]) -> Vec<Choice<'a>> {
    let mut shapes = BTreeMap::<Vec<String>, Uses<'_>>::new();
    for alike in projects {
        let all = alike.seen.precedent.definitions();
        let outlines = Vec::from_iter(
            all.iter()
                .map(|it| outline(it, all, alike.seen.precedent.owner)),
        );
        for bundle in &alike.seen.bundles {
            let mut parts = Vec::from_iter(bundle.members.iter().map(|at| outlines[*at].clone()));
            parts.sort();
            let (shape, numbers): (_, Vec<_>) = parts.into_iter().unzip();
            let uses = shapes
                .entry(shape)
                .or_default()
                .entry(numbers.concat())
                .or_default();
            if uses.last().is_none_or(|it| !std::ptr::eq(it.alike, alike)) {
                uses.push(Use { alike, bundle });
            }
        }
    }
    let mut choices = Vec::from_iter(shapes.values().flat_map(best_of_shape));
    choices.sort_by(|a, b| (b.score.total_cmp(&a.score)).then(a.bundle.root.cmp(&b.bundle.root)));
    choices
}

fn best_of_shape<'a>(by_numbers: &Uses<'a>) -> Vec<Choice<'a>> {
    let mut chosen = Vec::from_iter(
        by_numbers
            .iter()
            .filter_map(|(numbers, uses)| Some((numbers, weigh(uses)?))),
    );
    chosen.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
    let Some((numbers, best)) = chosen.first() else {
        return Vec::new();
    };
    let (numbers, beside) = (*numbers, best.worked_in.clone());
    chosen.retain(|it| it.1.worked_in.iter().any(|it| beside.contains(it)));
    let kept = BTreeSet::from_iter(chosen.iter().map(|it| it.0));
    let others = by_numbers.iter().filter(|it| !kept.contains(it.0));
    let variants = others.map(|(theirs, uses)| {
        let project = &uses[0].alike.similar;
        let outcome = if project.success {
            "succeeded"
        } else {
            "failed"
        };
        format!(
            "{} {outcome} with {}",
            project.project,
            difference(theirs, numbers)
        )
    });
    chosen[0].1.variants = variants.take(MOST_VARIANTS).collect();
    chosen.into_iter().map(|it| it.1).collect()
}

/// Nothing unless the successes outweigh the failures.
fn weigh<'a>(uses: &[Use<'a>]) -> Option<Choice<'a>> {
    let (worked, failed): (Vec<_>, Vec<_>) = uses.iter().partition(|it| it.alike.similar.success);
    let weight = |uses: &[&Use<'_>]| {
        uses.iter()
            .map(|it| it.alike.similar.similarity)
            .sum::<f32>()
    };
    let titles = |uses: &[&Use<'_>]| {
        uses.iter()
            .map(|it| it.alike.similar.project.clone())
            .collect()
    };
    let (first, score) = (worked.first()?, weight(&worked) - weight(&failed));
    (score > 0.0).then(|| Choice {
        precedent: first.alike.seen.precedent,
        bundle: first.bundle,
        score,
        worked_in: titles(&worked),
        failed_in: titles(&failed),
        variants: Vec::new(),
    })
}

fn difference(theirs: &[String], ours: &[String]) -> String {
    let differing = theirs.iter().zip(ours).filter(|it| it.0 != it.1);
    let each = differing
        .map(|(theirs, ours)| format!("{theirs:.NUMBER_BYTES$} for {ours:.NUMBER_BYTES$}"));
    Vec::from_iter(each.take(MOST_DIFFERENCES)).join(", ")
}

/// A definition without its owner's names and without its numbers; and those numbers.
fn outline(definition: &Definition, all: &[Definition], owner: &str) -> (String, Vec<String>) {
    let mut numbers = Vec::new();
    let bound = text::bound(&definition.text, &definition.parameters, Spans::AsDurations);
    let shape = bound.and_then(|it| {
        text::plain(&it, |part, written| {
            if matches!(part, Part::Number) {
                numbers.push(written.to_owned());
            } else if !matches!(part, Part::OwnName) {
                super::file::named_by(part, definition, all, owner)?;
            }
            Some("_".into())
        })
    });
    (shape.unwrap_or_else(|| definition.text.clone()), numbers)
}
