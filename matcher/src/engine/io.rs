//! What goes into the engine, and what comes out.

use harken_lang::{Path, Text, Time, Topic};

use crate::catalog::{Catalog, Info};
use crate::checkpoint::{Codec, Read, Reader, Writer};
use crate::reader::Record;
use crate::target::Target;

/// An event as it was published.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub(super) subject: &'a str,
    pub(super) json: &'a [u8],
    pub(super) stamp: Stamp<'a>,
    pub(super) headers: &'a [(Text, Text)],
    pub(super) provenance: Option<&'a [u8]>,
    pub(super) position: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Stamp<'a> {
    None,
    At(Time),
    Field(&'a Path),
    Arrived(Time),
}

/// A field that holds events' times, and that the engine reads along with the others.
#[derive(Clone, Debug)]
pub struct TimeField(pub(super) Path);

impl<'a> Input<'a> {
    /// An event with no time and no headers.
    pub fn new(subject: &'a str, json: &'a [u8]) -> Input<'a> {
        Input {
            subject,
            json,
            stamp: Stamp::None,
            headers: &[],
            provenance: None,
            position: None,
        }
    }

    /// An event that was kept whole, once more.
    pub(super) fn of(record: &'a Record) -> Input<'a> {
        let input = Input::new(&record.subject, &record.json).headers(&record.headers);
        record.time.map_or(input, |time| input.at(time))
    }

    /// It happened at `time`.
    pub fn at(self, time: Time) -> Input<'a> {
        Input {
            stamp: Stamp::At(time),
            ..self
        }
    }

    /// Its time is in `field`.
    pub fn timed_by(self, field: &'a TimeField) -> Input<'a> {
        Input {
            stamp: Stamp::Field(&field.0),
            ..self
        }
    }

    /// It reached the log at `time`, and its source's [`Timing`](crate::Timing) says when it
    /// happened. This is how a live engine is fed.
    pub fn arrived(self, time: Time) -> Input<'a> {
        Input {
            stamp: Stamp::Arrived(time),
            ..self
        }
    }

    /// The names and values that `header(…)` reads.
    pub fn headers(self, headers: &'a [(Text, Text)]) -> Input<'a> {
        Input { headers, ..self }
    }

    /// The JSON that `provenance()` gives. It is needed only if
    /// [`Engine::reads_provenance`](crate::Engine::reads_provenance).
    pub fn provenance(self, provenance: Option<&'a [u8]>) -> Input<'a> {
        Input { provenance, ..self }
    }

    /// Its place in the log, which results name among their causes.
    pub fn position(self, position: u64) -> Input<'a> {
        Input {
            position: Some(position),
            ..self
        }
    }
}

/// One result, for as long as the call that is handed it.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) target: Target,
    pub(super) time: Option<Time>,
    pub(super) data: &'a [u8],
    pub(super) suppressed: u64,
    pub(super) causes: &'a [u64],
}

impl<'a> Output<'a> {
    /// The subscription that it is a result of.
    #[inline]
    pub fn subscription(&self) -> Info<'a> {
        self.catalog.info(self.target.slot())
    }

    /// Its subscription's number in the order of delivery: 1 for the first that the engine made,
    /// and never used again. Unlike a name or a tag, it costs no look-up.
    #[inline]
    pub fn serial(&self) -> u64 {
        self.target.serial()
    }

    /// Where it goes.
    pub fn topic(&self) -> Topic {
        self.subscription().topic()
    }

    /// What its subscription was applied with.
    #[inline]
    pub fn tag(&self) -> u64 {
        self.catalog.tag(self.target.slot())
    }

    /// When it was decided; nothing if the input has no times.
    pub fn time(&self) -> Option<Time> {
        self.time
    }

    /// A JSON object. Events stand in it as they were published, line breaks and all.
    pub fn data(&self) -> &'a [u8] {
        self.data
    }

    /// How many results a throttle dropped before this one.
    pub fn suppressed(&self) -> u64 {
        self.suppressed
    }

    /// Up to 16 of the log positions behind it, ascending.
    pub fn causes(&self) -> &'a [u64] {
        self.causes
    }
}

/// Something that happened besides results, and that someone should be told.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// A subscription went past its cap on state, or on events that wait for it to be prepared, or
    /// its owner past her quota. Its state is gone, and it gives no more results.
    #[non_exhaustive]
    Paused {
        /// Whose.
        topic: Topic,
        /// In words.
        reason: String,
    },
    /// A result was delivered, but some subscription that reads its topic could not take it.
    #[non_exhaustive]
    Unread {
        /// Whose result.
        topic: Topic,
        /// The result.
        data: Vec<u8>,
        /// In words.
        reason: String,
    },
    /// A task, a view or a trigger could not use something, and went on with the next.
    #[non_exhaustive]
    Unfit {
        /// Whose.
        topic: Topic,
        /// What it was given.
        data: Vec<u8>,
        /// In words.
        reason: String,
    },
    /// A subscription has started afresh, because of a change in its owner's rights.
    #[non_exhaustive]
    Reset {
        /// Whose.
        topic: Topic,
        /// In words.
        reason: String,
    },
}

impl std::fmt::Display for Notice {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Notice::Paused { topic, reason } => write!(out, "{topic} is paused: {reason}"),
            Notice::Reset { topic, reason } => write!(out, "{topic} starts afresh: {reason}"),
            Notice::Unfit { topic, reason, .. } => {
                write!(out, "{topic} skipped an event: {reason}")
            }
            Notice::Unread { topic, reason, .. } => write!(
                out,
                "a result of {topic} did not reach its readers: {reason}"
            ),
        }
    }
}

impl Codec for Notice {
    fn write(&self, out: &mut Writer) {
        match self.clone() {
            Notice::Paused { topic, reason } => out.variant(0, &(topic, reason)),
            Notice::Unread {
                topic,
                data,
                reason,
            } => out.variant(1, &(topic, data, reason)),
            Notice::Unfit {
                topic,
                data,
                reason,
            } => out.variant(2, &(topic, data, reason)),
            Notice::Reset { topic, reason } => out.variant(3, &(topic, reason)),
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Notice> {
        match input.get::<u8>()? {
            0 => input
                .get()
                .map(|(topic, reason)| Notice::Paused { topic, reason }),
            1 => input.get().map(|(topic, data, reason)| Notice::Unread {
                topic,
                data,
                reason,
            }),
            2 => input.get().map(|(topic, data, reason)| Notice::Unfit {
                topic,
                data,
                reason,
            }),
            3 => (input.get()).map(|(topic, reason)| Notice::Reset { topic, reason }),
            _ => input.unknown(),
        }
    }
}
