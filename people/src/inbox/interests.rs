//! What an owner has said that she cares about: the weights that ranking starts from.

use std::collections::BTreeMap;

use super::item::{Reader, topic_term};

/// Why a term counts for an owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Because {
    /// It is in a keyword of her profile.
    Keyword,
    /// It is in her expertise.
    Expertise,
    /// It describes this open project of hers, or is one of its topics.
    Project(String),
    /// This subscription of hers looks for it.
    Subscription(String),
    /// She has opened items that have it.
    Opened,
}

impl Because {
    /// A few dozen lessons give a telling word a weight of about 1.
    pub(super) fn weight(&self) -> f32 {
        match self {
            Self::Keyword => 1.0,
            Self::Project(_) => 0.8,
            Self::Expertise => 0.5,
            Self::Subscription(_) => 0.25,
            Self::Opened => 0.0,
        }
    }
}

/// Each term with the strongest reason for it.
#[derive(Debug, Default)]
pub struct Interests(BTreeMap<String, Because>);

impl Interests {
    /// Takes an interest in each word of a text.
    pub fn add_text(&mut self, text: &str, because: &Because) {
        for stem in Reader::default().stems(text) {
            self.add(stem, because);
        }
    }

    /// Takes an interest in all results of a subscription.
    pub fn add_topic(&mut self, name: &str, because: &Because) {
        self.add(topic_term(name), because);
    }

    fn add(&mut self, term: String, because: &Because) {
        if self.weight(&term) < because.weight() {
            self.0.insert(term, because.clone());
        }
    }

    pub(super) fn get(&self, term: &str) -> Option<&Because> {
        self.0.get(term)
    }

    pub(super) fn weight(&self, term: &str) -> f32 {
        self.get(term).map_or(0.0, Because::weight)
    }
}
