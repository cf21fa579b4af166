//! Texts of up to 15 bytes as one number, which is hashed and compared with no loop and no call.

use std::hash::BuildHasher;

use hashbrown::HashTable;

/// The bytes from the lowest up, and their count in the highest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Short(u128);

impl Short {
    pub(crate) const LONGEST: usize = 15;

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        (self.0 >> 120) as usize % 16
    }

    /// The first `length` bytes of `window`.
    #[inline(always)]
    pub(crate) fn at_start_of(window: &[u8; 16], length: usize) -> Short {
        static MASKS: [u128; 16] = {
            let (mut masks, mut length) = ([0; 16], 0);
            while length < masks.len() {
                masks[length] = (1 << (8 * length)) - 1;
                length += 1;
            }
            masks
        };
        Short(u128::from_le_bytes(*window) & MASKS[length] | (length as u128) << 120)
    }

    #[inline(always)]
    pub(crate) fn of(text: &str) -> Option<Short> {
        let (bytes, length) = (text.as_bytes(), text.len());
        // Two reads that overlap cover any length between one read's and twice that.
        let (low, high) = if length > Short::LONGEST {
            return None;
        } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            let rest = u64::from_le_bytes(*tail) >> 8 >> (8 * (Short::LONGEST - length));
            (u64::from_le_bytes(*head), rest)
        } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            let [head, tail] = [head, tail].map(|it| u64::from(u32::from_le_bytes(*it)));
            (head | tail << (8 * (length - 4)), 0)
        } else if length > 0 {
            let byte = |at: usize| u64::from(bytes[at]) << (8 * at);
            (byte(0) | byte(length / 2) | byte(length - 1), 0)
        } else {
            (0, 0)
        };
        let high = high | (length as u64) << 56;
        Some(Short(u128::from(high) << 64 | u128::from(low)))
    }
}

/// A map whose look-up is inlined whole, so that the key never leaves its two registers.
pub(crate) struct ShortMap<V> {
    table: HashTable<([u64; 2], V)>,
    hasher: foldhash::fast::RandomState,
}

impl<V> Default for ShortMap<V> {
    fn default() -> ShortMap<V> {
        ShortMap {
            table: HashTable::new(),
            hasher: Default::default(),
        }
    }
}

impl<V: Default> ShortMap<V> {
    pub(crate) fn len(&self) -> usize {
        self.table.len()
    }

    #[inline(always)]
    pub(crate) fn get(&self, Short(key): Short) -> Option<&V> {
        let [low, high] = halves(key);
        let is_it = move |(it, _): &([u64; 2], V)| it[0] == low && it[1] == high;
        Some(&self.table.find(self.hasher.hash_one(key), is_it)?.1)
    }

    /// The value under `key`, which is made if there is none.
    pub(crate) fn entry(&mut self, Short(key): Short) -> &mut V {
        let hash = |[low, high]: [u64; 2]| {
            (self.hasher).hash_one(u128::from(high) << 64 | u128::from(low))
        };
        let key = halves(key);
        let entry = (self.table).entry(hash(key), |it| it.0 == key, |it| hash(it.0));
        &mut entry.or_insert((key, V::default())).into_mut().1
    }

    pub(crate) fn remove(&mut self, Short(key): Short) {
        let is_it = |it: &([u64; 2], V)| it.0 == halves(key);
        if let Ok(entry) = self.table.find_entry(self.hasher.hash_one(key), is_it) {
            entry.remove();
        }
    }
}

#[inline(always)]
fn halves(key: u128) -> [u64; 2] {
    [key as u64, (key >> 64) as u64]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_to_make_one_agree_and_tell_lengths_apart() {
        for text in ["abcdefghijklmnop", "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"] {
            let window = text.as_bytes().first_chunk().unwrap();
            for length in 0..=Short::LONGEST {
                let short = Short::of(&text[..length]);
                assert_eq!(short, Some(Short::at_start_of(window, length)));
                assert_ne!(short, Short::of(&text[..length + 1]));
            }
            assert_eq!(Short::of(text), None);
        }
    }
}
