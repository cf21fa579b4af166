//! What the index reports for a leaf, in one word, so that a list of them sorts fast.

use std::num::NonZeroU64;

use crate::checkpoint::{Codec, Read, Reader, Writer, require};

const SLOT_BITS: u32 = 26;
const SERIAL_BITS: u32 = 35;

/// Slots are reused, and so are bounded by what is alive at once.
pub(crate) const MOST_SLOTS: usize = 1 << SLOT_BITS;

/// What takes the event. Those of one event are served in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Taker {
    /// A subscription, which passes the event on as it is.
    Subscription = 1,
    Store,
    Channel,
    Window,
    Operator,
    /// Last, because a summary of what came before an event must not hold that event.
    Summary,
}

/// A taker and its slot. The serial number tells it from earlier holders of that slot, and is a
/// subscription's place in the order of delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Target(NonZeroU64);

impl Target {
    /// No target comes after it.
    pub(crate) const LAST: Target = Target(NonZeroU64::MAX);

    pub(crate) fn new(taker: Taker, serial: u64, slot: usize) -> Target {
        assert!(
            serial < 1 << SERIAL_BITS && slot < MOST_SLOTS,
            "the catalog bounds both"
        );
        let word = ((taker as u64) << SERIAL_BITS | serial) << SLOT_BITS | slot as u64;
        Target(NonZeroU64::new(word).expect("no taker is zero"))
    }

    #[inline]
    pub(crate) fn taker(self) -> Taker {
        match self.0.get() >> (SERIAL_BITS + SLOT_BITS) {
            1 => Taker::Subscription,
            2 => Taker::Store,
            3 => Taker::Channel,
            4 => Taker::Window,
            5 => Taker::Operator,
            _ => Taker::Summary,
        }
    }

    #[inline]
    pub(crate) fn serial(self) -> u64 {
        self.0.get() >> SLOT_BITS & ((1 << SERIAL_BITS) - 1)
    }

    #[inline]
    pub(crate) fn slot(self) -> usize {
        self.0.get() as usize % MOST_SLOTS
    }
}

/// By numbers of its own, which stay as they are when the order of takers changes.
impl Codec for Taker {
    fn write(&self, out: &mut Writer) {
        out.put(
            &STORED_TAKERS
                .iter()
                .position(|it| it == self)
                .expect("all are listed"),
        );
    }

    fn read(input: &mut Reader<'_>) -> Read<Taker> {
        let taker = STORED_TAKERS.get(input.get::<usize>()?);
        taker.copied().map_or_else(|| input.unknown(), Ok)
    }
}

const STORED_TAKERS: &[Taker] = &[
    Taker::Subscription,
    Taker::Store,
    Taker::Channel,
    Taker::Window,
    Taker::Operator,
    Taker::Summary,
];

impl Codec for Target {
    fn write(&self, out: &mut Writer) {
        out.put(&(self.taker(), self.serial(), self.slot()));
    }

    fn read(input: &mut Reader<'_>) -> Read<Target> {
        let (taker, serial, slot) = input.get()?;
        require(
            serial < 1 << SERIAL_BITS && slot < MOST_SLOTS,
            "a number is too large",
        )?;
        Ok(Target::new(taker, serial, slot))
    }
}
