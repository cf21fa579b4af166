//! Which fields are hidden.
//!
//! A path reads `a.b` from `{"a":{"b":1}}`, from `{"a.b":1}`, and through lists. So a place in an
//! event is known here by its keys joined with dots, and all those spellings are hidden alike.

use std::fmt;

use super::Outline;
use super::outline::initial;
use crate::{Path, Segment, Text};

/// Invariant: sorted, and none lies inside another. So equal masks compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mask {
    places: Vec<Text>,
    initials: u64,
}

impl Mask {
    fn new(mut places: Vec<Text>) -> Mask {
        places.sort();
        places.dedup();
        let is_inner = |place: &&Text| places.iter().any(|it| below(place, it).is_some());
        let places = Vec::from_iter(places.iter().filter(|it| !is_inner(it)).cloned());
        let initials = places
            .iter()
            .fold(0, |all, it| all | initial(it.as_bytes()));
        Mask { places, initials }
    }

    /// Whether it hides nothing.
    pub(crate) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub(super) fn places(&self) -> &[Text] {
        &self.places
    }

    /// What both hide: what stays hidden from someone whom both rules allow.
    pub fn shared_with(&self, other: &Mask) -> Mask {
        let ours = self.places.iter().filter(|it| other.covers(it));
        let theirs = other.places.iter().filter(|it| self.covers(it));
        Mask::new(ours.chain(theirs).cloned().collect())
    }

    pub(super) fn is_within(&self, other: &Mask) -> bool {
        self.places.iter().all(|it| other.covers(it))
    }

    /// Whether `path` reaches nothing in a masked event.
    pub fn hides(&self, path: &Path) -> bool {
        self.covers(&place_of(path))
    }

    /// Whether masking can change what `path` reaches.
    pub fn touches(&self, path: &Path) -> bool {
        let place = place_of(path);
        path.last_key().is_none()
            || self.covers(&place)
            || self.places.iter().any(|it| below(it, &place).is_some())
    }

    fn covers(&self, place: &str) -> bool {
        self.places.iter().any(|it| is_at_or_below(place, it))
    }

    /// Appends the valid JSON object `json`, of which `outline` was read, without what is hidden.
    pub fn write(&self, json: &[u8], outline: &Outline, out: &mut Vec<u8>) {
        outline.write_without(json, (&self.places, self.initials), out);
    }
}

impl<'a> FromIterator<&'a Path> for Mask {
    fn from_iter<I: IntoIterator<Item = &'a Path>>(paths: I) -> Mask {
        Mask::new(paths.into_iter().map(place_of).collect())
    }
}

impl fmt::Display for Mask {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.places.join(", "))
    }
}

fn place_of(path: &Path) -> Text {
    if let [Segment::Key(key)] = path.segments() {
        return key.clone();
    }
    let keys = path.segments().iter().filter_map(|it| match it {
        Segment::Key(key) => Some(key.as_str()),
        Segment::Index(_) => None,
    });
    Vec::from_iter(keys).join(".").into()
}

fn is_at_or_below(place: &str, outer: &str) -> bool {
    place == outer || below(place, outer).is_some()
}

/// The rest of `place`, if it lies inside `outer`.
fn below<'a>(place: &'a str, outer: &str) -> Option<&'a str> {
    place.strip_prefix(outer)?.strip_prefix('.')
}
