//! The monitor in a checkpoint: its tasks and probes. Each probe then waits again as it did.

use super::{Answer, Bindings, Monitor, Probe, Task, timer};
use crate::checkpoint::{Codec, Read, Reader, Writer, codec, damaged};
use crate::cow::Frozen;
use crate::tiers::Work;

pub(in crate::tiers) struct Saved {
    tasks: Frozen<Task>,
    probes: Frozen<Probe>,
    next_serial: u64,
}

codec!(Saved {
    tasks,
    probes,
    next_serial
});
codec!(Bindings {
    row,
    members,
    values,
    summaries
});
codec!(Task {
    bindings,
    probe,
    answers
});
codec!(Probe {
    serial,
    task,
    asked,
    bindings,
    stretch,
    is_closed,
    listens,
    pinned,
    undecided,
    totals
});

impl Codec for Answer {
    fn write(&self, out: &mut Writer) {
        match self {
            Answer::Open(probe) => out.variant(0, probe),
            Answer::Known(value) => out.variant(1, value),
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Answer> {
        match input.get::<u8>()? {
            0 => input.get().map(Answer::Open),
            1 => input.get().map(Answer::Known),
            _ => input.unknown(),
        }
    }
}

impl Monitor {
    pub(in crate::tiers) fn save(&mut self) -> Saved {
        Saved {
            tasks: self.tasks.share(),
            probes: self.probes.share(),
            next_serial: self.next_serial,
        }
    }

    pub(in crate::tiers) fn restore(&mut self, saved: Saved, work: &mut Work<'_>) -> Read<()> {
        let (view, misfit) = (work.view, || {
            damaged("a question is not one of its query's")
        });
        (self.tasks, self.probes) = (saved.tasks.thaw(), saved.probes.thaw());
        self.next_serial = saved.next_serial;
        for (id, probe) in self.probes.iter() {
            let inner = view
                .program
                .subqueries
                .get(probe.asked.0)
                .ok_or_else(misfit)?;
            self.kept += probe.totals.entries();
            if !probe.is_closed {
                work.timers
                    .deadlines
                    .insert(timer(id, probe.stretch, view.head));
            }
            if !probe.listens {
                continue;
            }
            let (keys, level) = match &probe.pinned {
                Some(pinned) => (**pinned).clone(),
                None => probe
                    .bindings
                    .evaluate(view, None, |_, scope| Ok(inner.ties.other.address(scope)))
                    .map_err(|_| misfit())?,
            };
            let channel = view.head.lookups[probe.asked.0]
                .channel
                .ok_or_else(misfit)?;
            work.channels
                .wait(channel, &keys, probe.waiter(id, level, view.head));
        }
        Ok(())
    }
}
