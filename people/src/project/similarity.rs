//! Finds the projects that are like the asker's: the cosine of their words and sources, in which
//! rare ones weigh more.

use std::collections::BTreeMap;

use super::bundle::Seen;
use super::{Asker, Definition, Project, Similar};
use crate::Reader;

const MOST_PROJECTS: usize = 20;
const LEAST_SIMILARITY: f32 = 0.05;
const MOST_COMMON: usize = 5;
/// What an owner says of a project tells more than the words of its statements.
const KEYWORD_WEIGHT: f32 = 2.0;
const DESCRIPTION_WEIGHT: f32 = 1.0;
const DEFINITION_WEIGHT: f32 = 0.5;

pub(super) struct Alike<'a> {
    pub(super) seen: Seen<'a>,
    pub(super) similar: Similar,
}

/// By term: its weight, and a word for it.
type Terms = BTreeMap<String, (f32, String)>;

/// The most similar first; of equals, the one that was given first.
pub(super) fn most_alike<'a>(asker: &Asker<'_>, all: Vec<Seen<'a>>) -> Vec<Alike<'a>> {
    let reader = &mut Reader::default();
    let own = terms(reader, asker.name, asker.project, asker.definitions.iter());
    let of = |it: &Seen<'_>| {
        terms(
            reader,
            it.precedent.name,
            it.precedent.project,
            it.definitions(),
        )
    };
    let others = Vec::from_iter(all.iter().map(of));
    let mut counts = BTreeMap::<&str, f32>::new();
    for term in others.iter().chain([&own]).flat_map(Terms::keys) {
        *counts.entry(term).or_default() += 1.0;
    }
    let rarity = |term: &str| ((others.len() + 1) as f32 / counts[term]).ln_1p();
    let length = |terms: &Terms| {
        let squares = terms.iter().map(|(term, it)| (it.0 * rarity(term)).powi(2));
        squares.sum::<f32>().sqrt()
    };
    let (mut alike, own_length) = (Vec::new(), length(&own));
    for (seen, theirs) in all.into_iter().zip(&others) {
        let mut common = Vec::from_iter(theirs.iter().filter_map(|(term, (weight, _))| {
            let (own_weight, word) = own.get(term)?;
            Some((weight * own_weight * rarity(term).powi(2), word))
        }));
        let similarity = common.iter().map(|it| it.0).sum::<f32>() / (own_length * length(theirs));
        if similarity >= LEAST_SIMILARITY {
            common.sort_by(|a, b| b.0.total_cmp(&a.0));
            let similar = Similar {
                project: seen.precedent.title(),
                similarity: similarity.min(1.0),
                success: seen.precedent.is_success(),
                common: common
                    .iter()
                    .take(MOST_COMMON)
                    .map(|it| it.1.clone())
                    .collect(),
                note: seen.note.to_owned(),
            };
            alike.push(Alike { seen, similar });
        }
    }
    alike.sort_by(|a, b| b.similar.similarity.total_cmp(&a.similar.similarity));
    alike.truncate(MOST_PROJECTS);
    alike
}

fn terms<'a>(
    reader: &mut Reader,
    name: &str,
    project: &Project,
    definitions: impl Iterator<Item = &'a Definition>,
) -> Terms {
    let mut texts = vec![
        (DESCRIPTION_WEIGHT, name),
        (DESCRIPTION_WEIGHT, &project.about),
    ];
    texts.extend(
        project
            .keywords
            .iter()
            .map(|it| (KEYWORD_WEIGHT, it.as_str())),
    );
    let mut terms = Terms::new();
    for definition in definitions {
        let words = (definition.phrases.iter().chain(&definition.reads)).chain([&definition.name]);
        texts.extend(words.map(|it| (DEFINITION_WEIGHT, it.as_str())));
        for source in definition.reads.iter().map(|it| format!("source {it}")) {
            terms.insert(source.clone(), (DESCRIPTION_WEIGHT, source));
        }
    }
    for (weight, text) in texts {
        for (stem, word) in reader.spelt_stems(text) {
            let held = terms.entry(stem).or_insert((weight, word));
            held.0 = held.0.max(weight);
        }
    }
    terms
}
