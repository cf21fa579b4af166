//! The driver's side of bringing a cohort of new subscriptions its past.
//!
//! Invariant: a cohort sees each event once. Its past ends at the entry that made it, and a piece
//! counts only if it goes on from the last that did.

use harken_archive::Key;
use harken_lang::{Pattern, Time};
use harken_matcher::{Cohort, CohortId, Input, Output};
use harken_sdk::Refusal;
use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, bad_request, conflict};
use crate::serve::log::PastEvent;

/// How far a cohort's job is.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Preparation {
    /// The entry that made the cohort.
    through: u64,
    after: Option<Key>,
}

/// What a job has yet to bring.
pub(in crate::serve) struct Need {
    pub(in crate::serve) cohort: u32,
    pub(in crate::serve) subjects: Vec<Pattern>,
    pub(in crate::serve) from: Time,
    pub(in crate::serve) through: u64,
    pub(in crate::serve) after: Option<Key>,
}

impl Catalog {
    /// Notes the cohort that the entry at `position` has made, if it has made one.
    pub(super) fn note_cohort(&mut self, position: u64) -> Option<&Cohort> {
        let newest = self.engine.cohorts().last()?;
        let number = newest.id().number();
        let preparation = Preparation {
            through: position,
            after: None,
        };
        (!self.preparing.contains_key(&number)).then(|| {
            self.preparing.insert(number, preparation);
            newest
        })
    }

    /// Of the first `count` cohorts that can go on. One that reads another waits for it.
    pub(in crate::serve) fn needs(&self, count: usize) -> Vec<Need> {
        let need = |cohort: &Cohort| {
            let Preparation { through, after } = self.preparing.get(&cohort.id().number())?;
            (!self.engine.reads_earlier(cohort)).then(|| Need {
                cohort: cohort.id().number(),
                subjects: cohort.subjects().to_vec(),
                from: cohort.needs_from().unwrap_or(Time::MIN),
                // After a break in the log, the entry may lie beyond its end.
                through: self.position.min(*through),
                after: *after,
            })
        };
        let cohorts = self.engine.cohorts();
        cohorts.filter_map(need).take(count).collect()
    }

    pub(in crate::serve) fn is_preparing(&self, cohort: u32) -> bool {
        self.preparing.contains_key(&cohort)
    }

    /// Whether any of its subscriptions is still there.
    pub(in crate::serve) fn wants_past(&self, cohort: u32) -> bool {
        let cohort = CohortId::from_number(cohort).and_then(|id| self.engine.cohort(id));
        cohort.is_some_and(|it| !it.is_empty())
    }

    /// Takes the events in `body`, which follow `after`. With no `last`, the past is over.
    pub(super) fn take_past(
        &mut self,
        cohort: u32,
        (after, last): (Option<Key>, Option<Key>),
        body: &[u8],
        now: Time,
        sink: &mut impl FnMut(Output<'_>),
    ) -> Result<(), Refusal> {
        let preparation = self
            .preparing
            .get_mut(&cohort)
            .filter(|it| it.after == after);
        let Some((preparation, id)) = preparation.zip(CohortId::from_number(cohort)) else {
            return Err(conflict("this piece of the past was taken before"));
        };
        let mut buffer = Vec::new();
        let events = PastEvent::unpack(body, &mut buffer).map_err(bad_request)?;
        if self
            .engine
            .cohort(id)
            .is_some_and(|it| it.since().is_some())
        {
            // Imported history is all that such a source has. With no clock, it would wait for good.
            for event in events.iter().filter(|it| it.time <= now.nanos()) {
                if let Some(source) = self
                    .sources
                    .capturing(event.subject)
                    .filter(|it| it.is_unused())
                {
                    self.engine
                        .advance_source(&source.subject, Time::from_nanos(event.time));
                }
            }
            self.engine.tick(now, sink);
        }
        for event in events {
            let headers = event
                .headers
                .iter()
                .map(|&(name, value)| (name.into(), value.into()));
            let headers = Vec::from_iter(headers);
            let input = Input::new(event.subject, event.data)
                .at(Time::from_nanos(event.time))
                .headers(&headers)
                .provenance(event.provenance)
                .position(event.position);
            // The archive has read each of them, so only a buffer's bound can refuse one, and
            // that pauses the subscriptions with a notice.
            let _ = self.engine.push_past(id, input, sink);
        }
        preparation.after = last;
        if last.is_none() {
            self.preparing.remove(&cohort);
            self.engine.join_live(id, sink);
        }
        Ok(())
    }
}

pub(super) fn reads_topics(cohort: &Cohort) -> bool {
    let is_topic = |subject: &Pattern| subject.as_str().starts_with("topics.");
    cohort.subjects().iter().any(is_topic)
}
