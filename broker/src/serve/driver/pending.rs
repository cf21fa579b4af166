//! The documents that wait for an annotator, by source and in the order of the log.
//!
//! Invariant: an outcome counts only if it is that of its source's oldest document. So each counts
//! once, and a source's events keep their order. A queue outlives its source, so that removing one
//! loses no document.

use std::collections::{BTreeMap, VecDeque};

use harken_lang::Time;
use serde::{Deserialize, Serialize};

use super::annotation::Annotation;
use crate::serve::log::Whereabouts;
use crate::serve::stored;

/// For one source. The documents themselves wait in the log.
pub(in crate::serve) const MOST_PENDING: usize = 10_000;

pub(in crate::serve) fn too_many_pending() -> String {
    format!("{MOST_PENDING} documents already wait for the source's annotator")
}

#[derive(Default, Serialize, Deserialize)]
pub(in crate::serve) struct Pending {
    /// By the source's id. None is empty.
    queues: BTreeMap<u64, Queue>,
    /// Whether a queue has begun since this was last taken.
    #[serde(skip)]
    pub(super) has_news: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::serve) struct Queue {
    /// The source's subject.
    pub(in crate::serve) subject: String,
    pub(in crate::serve) annotators: Vec<String>,
    pub(in crate::serve) timeout_ms: u64,
    pub(in crate::serve) documents: VecDeque<Waiting>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::serve) struct Waiting {
    pub(in crate::serve) at: Whereabouts,
    #[serde(with = "stored::nanos")]
    pub(in crate::serve) arrival: Time,
    /// The time of its events, if they bring none. Its source's clock is held there.
    #[serde(with = "stored::nanos")]
    pub(in crate::serve) time: Time,
}

impl Pending {
    /// False if there is no room.
    pub(super) fn add(
        &mut self,
        source: u64,
        subject: &str,
        annotation: &Annotation,
        mut document: Waiting,
    ) -> bool {
        let queue = self.queues.entry(source).or_insert_with(|| Queue {
            subject: subject.to_owned(),
            annotators: annotation.annotators.clone(),
            timeout_ms: annotation.timeout_ms(),
            documents: VecDeque::new(),
        });
        if queue.documents.len() == MOST_PENDING {
            return false;
        }
        self.has_news |= queue.documents.is_empty();
        document.time = queue
            .documents
            .back()
            .map_or(document.time, |last| last.time.max(document.time));
        queue.documents.push_back(document);
        true
    }

    /// Takes a document off its queue, if it is next.
    pub(super) fn settle(&mut self, source: u64, at: Whereabouts) -> bool {
        let Some(queue) = self.queues.get_mut(&source) else {
            return false;
        };
        let is_next = queue.documents[0].at == at;
        queue.documents.drain(..usize::from(is_next));
        if queue.documents.is_empty() {
            self.queues.remove(&source);
        }
        is_next
    }

    /// The sources that have a queue, each with its subject and its oldest document.
    pub(in crate::serve) fn oldest(&self) -> impl Iterator<Item = (u64, &str, &Waiting)> {
        let queues = self.queues.iter();
        queues.map(|(id, queue)| (*id, queue.subject.as_str(), &queue.documents[0]))
    }

    /// The position from which the log is needed.
    pub(in crate::serve) fn floor(&self) -> u64 {
        let positions = self.oldest().map(|(.., document)| document.at.position);
        positions.min().unwrap_or(u64::MAX)
    }

    pub(super) fn count(&self, source: u64) -> usize {
        self.queues
            .get(&source)
            .map_or(0, |queue| queue.documents.len())
    }

    /// A source's queue, cut to its first `most` documents.
    pub(in crate::serve) fn front(&self, source: u64, most: usize) -> Option<Queue> {
        self.queues.get(&source).map(|queue| Queue {
            subject: queue.subject.clone(),
            annotators: queue.annotators.clone(),
            timeout_ms: queue.timeout_ms,
            documents: queue.documents.iter().take(most).copied().collect(),
        })
    }
}
