//! Cuts a snapshot into what can be offered alone, and keeps what the asker may see.
//!
//! Invariant: a bundle is seen whole or not at all. A field counts as named wherever its name stands
//! as a word, since a model is told its fields in texts, and a topic passes them on. So this errs
//! towards withholding.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::Text;

use super::{Asker, Definition, Kind, Precedent};

/// An attached definition with all that it needs. A model needs those that run it, as some train it.
pub(super) struct Bundle {
    pub(super) root: usize,
    pub(super) members: BTreeSet<usize>,
}

/// As much of a precedent as the asker may see.
pub(super) struct Seen<'a> {
    pub(super) precedent: Precedent<'a>,
    pub(super) bundles: Vec<Bundle>,
    pub(super) note: &'a str,
}

impl Seen<'_> {
    pub(super) fn definitions(&self) -> impl Iterator<Item = &Definition> {
        let places = BTreeSet::from_iter(self.bundles.iter().flat_map(|it| &it.members));
        places
            .into_iter()
            .map(|at| &self.precedent.definitions()[*at])
    }
}

/// Nothing if she may see none of it.
pub(super) fn seen<'a>(asker: &Asker<'_>, precedent: Precedent<'a>) -> Option<Seen<'a>> {
    let outcome = precedent.project.outcome.as_ref()?;
    let all = &outcome.definitions;
    // A model and those that run it give the same bundle, which takes the name of the last.
    let attached = (0..all.len()).filter(|at| all[*at].is_attached);
    let distinct = BTreeMap::from_iter(attached.map(|at| (members(all, at), at)));
    let (mut bundles, mut note) = (Vec::new(), outcome.note.as_str());
    for (members, root) in distinct {
        let definitions = Vec::from_iter(members.iter().map(|at| &all[*at]));
        let hidden = hidden_from(asker, &definitions).filter(|hidden| {
            let mut texts = definitions
                .iter()
                .flat_map(|it| it.parameters.values().chain([&it.text]));
            hidden.is_empty() || !texts.any(|text| names_any(text, hidden))
        });
        if hidden.as_ref().is_none_or(|it| names_any(note, it)) {
            note = "";
        }
        bundles.extend(hidden.map(|_| Bundle { root, members }));
    }
    bundles.sort_by_key(|it| it.root);
    (!bundles.is_empty()).then_some(Seen {
        precedent,
        bundles,
        note,
    })
}

fn members(all: &[Definition], root: usize) -> BTreeSet<usize> {
    let (mut found, mut ahead) = (BTreeSet::new(), vec![root]);
    while let Some(at) = ahead.pop() {
        if found.insert(at) {
            ahead.extend(&all[at].needs);
            if all[at].kind == Kind::Model {
                ahead.extend((at..all.len()).filter(|user| all[*user].needs.contains(&at)));
            }
        }
    }
    found
}

/// The fields of their sources that are hidden from her; or nothing, if a whole source is.
fn hidden_from(asker: &Asker<'_>, definitions: &[&Definition]) -> Option<Vec<Text>> {
    // Nothing tells which source a declaration alone is about.
    if !asker.clearance.is_unlimited() && definitions.iter().all(|it| it.kind.is_declaration()) {
        return None;
    }
    let mut hidden = Vec::new();
    for subject in definitions.iter().flat_map(|it| &it.reads) {
        hidden.extend(asker.clearance.hidden_of(&subject.parse().ok()?)?);
    }
    Some(hidden)
}

fn names_any(text: &str, fields: &[Text]) -> bool {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let names = |key: &str| {
        text.match_indices(key).any(|(at, _)| {
            !text[..at].ends_with(is_letter) && !text[at + key.len()..].starts_with(is_letter)
        })
    };
    // Each way of quoting spells these differently, so only the rest is looked for.
    let is_quoting = |c: char| "`'\"\\".contains(c) || c.is_control();
    let mut keys = fields.iter().filter_map(|it| it.rsplit('.').next());
    keys.any(|key| key.split(is_quoting).filter(|it| !it.is_empty()).all(names))
}
