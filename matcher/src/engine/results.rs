//! Delivers results in the order of subscriptions, and reads those that have readers as events.

use std::sync::Arc;

use harken_lang::{Time, Topic};

use super::domain::Place;
use super::flow::Audience;
use super::policy::Shown;
use super::{Engine, Notice, Output};
use crate::checkpoint::{Codec, Read, Reader, Writer};
use crate::reader::Causes;
use crate::target::Target;
use crate::tiers::CohortId;

/// A result on its way to the subscriptions that read its topic.
#[derive(Clone)]
pub(super) struct Composite {
    topic: Topic,
    data: Vec<u8>,
    time: Option<Time>,
    causes: Causes,
    pub place: Place,
    muted: Option<CohortId>,
}

impl Codec for Composite {
    fn write(&self, out: &mut Writer) {
        out.put(&self.topic);
        out.bytes(&self.data);
        out.put(&self.time);
        out.put(&self.causes);
        out.put(&self.place);
        out.put(&self.muted);
    }

    fn read(input: &mut Reader<'_>) -> Read<Composite> {
        Ok(Composite {
            topic: input.get()?,
            data: input.bytes()?.into(),
            time: input.get()?,
            causes: input.get()?,
            place: input.get()?,
            muted: input.get()?,
        })
    }
}

impl Engine {
    pub(super) fn emit_drafts(
        &mut self,
        time: Option<Time>,
        place: &Place,
        sink: &mut impl FnMut(Output<'_>),
    ) {
        self.emit(&[], (&[], &Shown::default()), &[], time, place, sink);
    }

    /// Delivers the event itself for each of `plain`, and the drafts, in the order of subscriptions.
    #[inline]
    pub(super) fn emit(
        &mut self,
        plain: &[Target],
        (json, shown): (&[u8], &Shown),
        causes: &[u64],
        time: Option<Time>,
        place: &Place,
        sink: &mut impl FnMut(Output<'_>),
    ) {
        if !self.scratch.meter.is_off {
            // Apart from delivery, so that the cache misses overlap.
            let delivered = self.drafts.iter().filter(|(it, _)| it.muted.is_none());
            for target in plain
                .iter()
                .copied()
                .chain(delivered.map(|(it, _)| it.subscription))
            {
                self.tiers.ledger.count_result(target.slot());
            }
        }
        let is_heard = !self.shards.is_understudy();
        let Engine {
            catalog,
            composites,
            drafts,
            clocks,
            ..
        } = self;
        let mut deliver =
            |target: Target, data: &[u8], causes: &[u64], suppressed, muted: Option<CohortId>| {
                let output = Output {
                    catalog,
                    target,
                    time,
                    data,
                    suppressed,
                    causes,
                };
                if muted.is_none() && is_heard {
                    sink(output);
                }
                if catalog.is_read(target.slot()) {
                    // Where nothing waits, the queue alone keeps the order.
                    let place = if clocks.is_some() {
                        place.of_result(target, composites.len() as u32)
                    } else {
                        place.clone()
                    };
                    composites.push_back(Composite {
                        topic: output.topic(),
                        data: data.into(),
                        // That of a job's result may lie behind its readers' clock.
                        time: time.and(Some(place.time)),
                        causes: causes.into(),
                        place,
                        muted,
                    });
                }
            };
        let mut next = 0;
        for (draft, data) in drafts.iter() {
            while plain.get(next).is_some_and(|it| *it < draft.subscription) {
                deliver(plain[next], shown.text(next, json), causes, 0, None);
                next += 1;
            }
            deliver(
                draft.subscription,
                data,
                &draft.causes,
                draft.suppressed,
                draft.muted,
            );
        }
        let rest = (next..).zip(&plain[next..]);
        if catalog.has_readers() {
            rest.for_each(|(at, &target)| deliver(target, shown.text(at, json), causes, 0, None));
        } else if is_heard {
            // The shorter the loop, the more of the sink's cache misses overlap.
            for (at, &target) in rest {
                sink(Output {
                    catalog,
                    target,
                    time,
                    data: shown.text(at, json),
                    suppressed: 0,
                    causes,
                });
            }
        }
        drafts.clear();
        if !self.tiers.overgrown.is_empty() {
            self.pause_overgrown();
        }
        if self.rights.has_losses() {
            self.forget_lost();
        }
    }

    /// Reads the results that have readers as events, and their results, until none is left.
    #[inline]
    pub(super) fn settle(&mut self, audience: Audience, sink: &mut impl FnMut(Output<'_>)) {
        while let Some(composite) = self.composites.pop_front() {
            self.read_result(composite, audience, false, sink);
        }
    }

    /// Like [`Engine::settle`], for the event that every shard has just been given.
    #[inline]
    pub(super) fn settle_input(&mut self, audience: Audience, sink: &mut impl FnMut(Output<'_>)) {
        match self.catalog.has_crossings() {
            true => self.settle_across(None, audience, sink),
            false => self.settle(audience, sink),
        }
    }

    pub(super) fn read_result(
        &mut self,
        composite: Composite,
        audience: Audience,
        is_imported: bool,
        sink: &mut impl FnMut(Output<'_>),
    ) {
        let Composite {
            topic,
            data,
            time,
            causes,
            place,
            muted,
        } = composite;
        let mut shared = self.spare.take().unwrap_or_default();
        let record = Arc::make_mut(&mut shared);
        (record.subject, record.time, record.causes) =
            (topic.pattern().as_str().into(), time, causes);
        record.headers.clear();
        let audience = Audience {
            cohort: muted,
            ..audience
        };
        let fault = match self.index.wanted.read(&data, record) {
            Ok(()) => self.route(shared, &data, &place, audience, sink),
            // Its own shard has said so.
            Err(_) if is_imported => None,
            Err(bad) => Some(bad.to_string()),
        };
        // Nobody was given a muted result, so nobody misses it.
        self.notices.extend(
            fault
                .filter(|_| muted.is_none())
                .map(|reason| Notice::Unread {
                    topic,
                    data,
                    reason,
                }),
        );
    }
}
