//! Picks items by a test whose outcome cannot be predicted, 64 at a time.
//!
//! The verdicts are gathered in a word, with no branch and no store. Writing each item and then
//! stepping on by its verdict needs no branch either, but takes nearly twice as long.

/// A bit for each of up to 64 `items`, from the lowest up.
#[inline(always)]
pub(super) fn verdicts<T>(items: &[T], test: impl Fn(&T) -> bool) -> u64 {
    let (rest, fours) = items.as_rchunks::<4>();
    let mut bits = 0;
    for [a, b, c, d] in fours.iter().rev() {
        let bit = |item| u64::from(test(item));
        bits = bits << 4 | (bit(a) + 2 * bit(b) + 4 * (bit(c) + 2 * bit(d)));
    }
    for item in rest.iter().rev() {
        bits = 2 * bits + u64::from(test(item));
    }
    bits
}

/// The places of the bits that are set, ascending.
#[inline(always)]
pub(super) fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    (0..bits.count_ones()).map(move |_| {
        let place = bits.trailing_zeros() as usize;
        bits &= bits.wrapping_sub(1);
        place
    })
}

/// Appends the `form` of each item that passes `test`.
#[inline(always)]
pub(super) fn pick<T, U>(
    items: &[T],
    test: impl Fn(&T) -> bool,
    form: impl Fn(&T) -> U,
    picked: &mut Vec<U>,
) {
    for chunk in items.chunks(64) {
        picked.extend(ones(verdicts(chunk, &test)).map(|at| form(&chunk[at])));
    }
}

/// Numbers of bits that were set, in a list that is written a few places ahead of its end.
#[derive(Default)]
pub(super) struct Places {
    room: Vec<u32>,
    len: usize,
}

impl Places {
    /// Takes the places of the bits that are set, counted from `first`.
    #[inline(always)]
    pub(super) fn add(&mut self, first: u32, words: &[u64]) {
        const AT_ONCE: usize = 4;
        let most = self.len + 64 * words.len() + AT_ONCE;
        if self.room.len() < most {
            self.room.resize(most, 0);
        }
        let (room, mut len, mut first) = (&mut self.room[..], self.len, first);
        for mut bits in words.iter().copied() {
            let end = len + bits.count_ones() as usize;
            // A few at a time, there or not; most words then need no second turn.
            loop {
                for place in &mut room[len..len + AT_ONCE] {
                    *place = first + bits.trailing_zeros();
                    bits &= bits.wrapping_sub(1);
                }
                len += AT_ONCE;
                if bits == 0 {
                    break;
                }
            }
            (len, first) = (end, first + 64);
        }
        self.len = len;
    }

    /// Empties the list, and gives what it held.
    #[inline(always)]
    pub(super) fn take(&mut self) -> &[u32] {
        &self.room[..std::mem::take(&mut self.len)]
    }
}
