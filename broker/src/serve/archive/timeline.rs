//! How each source's messages were read at each place in the log.
//!
//! The driver keeps it, since only the driver knows which changes were refused. The archive reads
//! messages later, and must read them as the driver did.
//!
//! Invariant: it holds every present source, and the last [`MOST_ENDED`] that were removed or
//! changed. A message of a source that it has forgotten is timed by its arrival.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::serve::driver::Annotation;

const MOST_ENDED: usize = 4096;

/// All of a source that bears on how its messages become rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::serve) struct Origin {
    pub(in crate::serve) id: u64,
    pub(in crate::serve) subject: String,
    /// The field that holds an event's time.
    pub(in crate::serve) time: Option<String>,
    #[serde(default)]
    pub(in crate::serve) annotation: Annotation,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::serve) struct Timeline {
    /// Of the sources, when they were last noted.
    revision: u64,
    /// By subject, each with the position of the change that made it so.
    present: BTreeMap<String, (Origin, u64)>,
    /// Each with the positions of the changes that began and ended it.
    ended: VecDeque<(Origin, u64, u64)>,
}

impl Timeline {
    pub(in crate::serve) fn revision(&self) -> u64 {
        self.revision
    }

    /// Takes note of the sources as the record at `position` left them.
    pub(in crate::serve) fn note(
        &mut self,
        position: u64,
        revision: u64,
        sources: impl Iterator<Item = Origin>,
    ) {
        if std::mem::replace(&mut self.revision, revision) == revision {
            return;
        }
        let mut before = std::mem::take(&mut self.present);
        for origin in sources {
            let is_same = |(old, _): &(Origin, u64)| *old == origin;
            let span = match before.get(&origin.subject).is_some_and(is_same) {
                true => before.remove(&origin.subject),
                false => None,
            };
            let subject = origin.subject.clone();
            self.present
                .insert(subject, span.unwrap_or((origin, position)));
        }
        let ended = before.into_values();
        self.ended
            .extend(ended.map(|(origin, from)| (origin, from, position)));
        self.ended
            .drain(..self.ended.len().saturating_sub(MOST_ENDED));
    }

    /// The sources that the message at `position` found, and the last position that finds the same.
    pub(super) fn at(&self, position: u64) -> (Vec<&Origin>, u64) {
        let present = self.present.values();
        let present = present.map(|(origin, from)| (origin, *from, u64::MAX));
        let ended = self.ended.iter();
        let (mut found, mut last) = (Vec::new(), u64::MAX);
        for (origin, from, to) in present.chain(ended.map(|(it, from, to)| (it, *from, *to))) {
            if from >= position {
                last = last.min(from);
            } else if to >= position {
                last = last.min(to);
                found.push(origin);
            }
        }
        (found, last)
    }

    /// The subjects of the present sources.
    pub(super) fn subjects(&self) -> impl Iterator<Item = &str> {
        self.present.keys().map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(id: u64, time: Option<&str>) -> Origin {
        Origin {
            id,
            subject: format!("s{id}"),
            time: time.map(str::to_owned),
            ..Origin::default()
        }
    }

    #[test]
    fn a_change_counts_from_the_next_position() {
        let (plain, timed, other) = (origin(1, None), origin(1, Some("t")), origin(2, None));
        let mut timeline = Timeline::default();
        timeline.note(10, 1, [plain.clone(), other.clone()].into_iter());
        timeline.note(20, 2, [timed.clone(), other.clone()].into_iter());
        timeline.note(30, 3, [other.clone()].into_iter());
        assert_eq!(timeline.at(10), (vec![], 10));
        assert_eq!(timeline.at(11), (vec![&other, &plain], 20));
        assert_eq!(timeline.at(21), (vec![&other, &timed], 30));
        assert_eq!(timeline.at(31), (vec![&other], u64::MAX));
    }

    #[test]
    fn it_forgets_the_oldest_removed_sources() {
        let mut timeline = Timeline::default();
        for id in 1..MOST_ENDED as u64 + 10 {
            timeline.note(id, id, [origin(id, None)].into_iter());
        }
        assert_eq!(timeline.ended.len(), MOST_ENDED);
        assert!(timeline.at(2).0.is_empty());
    }
}
