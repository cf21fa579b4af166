//! What one click teaches.

use serde::{Deserialize, Serialize};

use super::item::{Item, Terms};

const TERMS_OF_AN_ITEM: usize = 64;

/// That an owner prefers one item to some others. It holds their terms, so it outlasts them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lesson {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) opened: Option<Terms>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) passed: Vec<Terms>,
}

impl Lesson {
    /// How many of the items above an opened one count: the nearest, which she most surely saw.
    pub const MOST_PASSED: usize = 5;

    /// She opened an item, and not these, which stood above it in this order.
    pub fn opened(item: &Item, above: &[Item]) -> Self {
        let nearest = &above[above.len().saturating_sub(Self::MOST_PASSED)..];
        Self {
            opened: Some(item.gist(TERMS_OF_AN_ITEM)),
            passed: nearest.iter().map(|it| it.gist(TERMS_OF_AN_ITEM)).collect(),
        }
    }

    /// She would rather have the usual item than this one.
    pub fn dismissed(item: &Item) -> Self {
        Self {
            opened: None,
            passed: vec![item.gist(TERMS_OF_AN_ITEM)],
        }
    }

    /// Those of the opened item come first.
    pub(super) fn terms(&self) -> impl Iterator<Item = &Terms> {
        self.opened.iter().chain(&self.passed)
    }
}
