//! The names that one owner has declared, and that a query must know to be checked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{Declaration, DeclarationKind, Diagnostic, Name};

/// Aggregates, model types and models, which share one set of names; and which tables are views.
/// A clone is cheap, and an empty one takes no memory.
#[derive(Clone, Debug, Default)]
pub struct Library(Option<Arc<Shelves>>);

#[derive(Clone, Debug, Default)]
struct Shelves {
    declarations: BTreeMap<Name, Declaration>,
    views: BTreeSet<Name>,
}

impl Library {
    /// Nothing yet.
    pub const fn new() -> Library {
        Library(None)
    }

    /// How many declarations and views there are.
    pub fn len(&self) -> usize {
        (self.0.as_ref()).map_or(0, |it| it.declarations.len() + it.views.len())
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The declaration of this name.
    pub fn get(&self, name: &str) -> Option<&Declaration> {
        self.0.as_ref()?.declarations.get(name)
    }

    /// The declarations, by name.
    pub fn declarations(&self) -> impl Iterator<Item = &Declaration> {
        self.0.iter().flat_map(|it| it.declarations.values())
    }

    /// The declarations, each after those that it is made of.
    pub fn in_order(&self) -> Vec<&Declaration> {
        let mut all: Vec<_> = self.declarations().collect();
        all.sort_by_key(|it| it.weight());
        all
    }

    /// The declarations that are models.
    pub fn models(&self) -> impl Iterator<Item = &Declaration> {
        self.declarations()
            .filter(|it| it.kind() == DeclarationKind::Model)
    }

    /// The names of the views.
    pub fn views(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().flat_map(|it| &it.views)
    }

    /// Whether the table of this name is a view.
    pub fn has_view(&self, name: &str) -> bool {
        self.0.as_ref().is_some_and(|it| it.views.contains(name))
    }

    /// Adds a declaration, in place of any of its name.
    pub fn declare(&mut self, declaration: Declaration) {
        let name = declaration.name().clone();
        self.shelves().declarations.insert(name, declaration);
    }

    /// Removes a declaration.
    pub fn remove(&mut self, name: &str) -> Option<Declaration> {
        self.shelves().declarations.remove(name)
    }

    /// Says whether the table of this name is a view.
    pub fn set_view(&mut self, name: &Name, is_view: bool) {
        match (self.has_view(name.as_str()), is_view) {
            (false, true) => self.shelves().views.insert(name.clone()),
            (true, false) => self.shelves().views.remove(name),
            _ => false,
        };
    }

    /// The names of its declarations, and of its views.
    #[doc(hidden)]
    pub fn names(&self) -> (Vec<Name>, Vec<Name>) {
        let declared = self.declarations().map(|it| it.name().clone());
        (declared.collect(), self.views().cloned().collect())
    }

    /// The part that has these [names](Library::names).
    #[doc(hidden)]
    pub fn only(&self, (declared, views): &(Vec<Name>, Vec<Name>)) -> Library {
        let mut part = Library::new();
        declared
            .iter()
            .filter_map(|it| self.get(it.as_str()))
            .for_each(|it| part.declare(it.clone()));
        views.iter().for_each(|it| part.set_view(it, true));
        part
    }

    /// Whether every name in `part` means the same here.
    pub fn includes(&self, part: &Library) -> bool {
        part.declarations()
            .all(|it| self.get(it.name().as_str()) == Some(it))
            && part.views().all(|it| self.has_view(it.as_str()))
    }

    /// Compiles again each declaration that is made of one which has been replaced.
    pub fn refresh(&mut self) -> Result<(), Diagnostic> {
        // The checker refuses a cycle and bounds the depth, so the rounds end.
        loop {
            let stale = self
                .in_order()
                .into_iter()
                .filter(|it| !self.includes(it.uses()));
            let stale: Vec<_> = stale.cloned().collect();
            if stale.is_empty() {
                return Ok(());
            }
            for declaration in stale {
                self.declare(declaration.recompiled(self)?);
            }
        }
    }

    /// Whether a declaration of this name is here, or is part of one that is.
    pub(crate) fn reaches(&self, name: &Name) -> bool {
        self.declarations()
            .any(|it| it.name() == name || it.uses().reaches(name))
    }

    pub(crate) fn weight(&self) -> usize {
        self.declarations().map(Declaration::weight).sum()
    }

    fn shelves(&mut self) -> &mut Shelves {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}

impl PartialEq for Library {
    fn eq(&self, other: &Library) -> bool {
        self.len() == other.len() && self.includes(other)
    }
}

impl Eq for Library {}
