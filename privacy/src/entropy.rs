//! The operating system's randomness, fetched a block at a time.
//!
//! Nothing is stretched from a seed: each word is read from the system and used once. The block
//! only saves system calls, of which a basket would otherwise need dozens.

use rand::rngs::OsRng;
use rand::{Fill, RngCore};

const BLOCK: usize = 1024;

pub(crate) struct Entropy {
    words: Box<[u32; BLOCK]>,
    used: usize,
}

impl Entropy {
    pub(crate) fn new() -> Self {
        Self {
            words: Box::new([0; BLOCK]),
            used: BLOCK,
        }
    }
}

impl RngCore for Entropy {
    fn next_u32(&mut self) -> u32 {
        if self.used == BLOCK {
            // There is no safe way to go on without noise.
            self.words[..]
                .try_fill(&mut OsRng)
                .expect("the operating system gives randomness");
            self.used = 0;
        }
        self.used += 1;
        self.words[self.used - 1]
    }

    fn next_u64(&mut self) -> u64 {
        u64::from(self.next_u32()) << 32 | u64::from(self.next_u32())
    }

    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        OsRng.fill_bytes(bytes);
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), rand::Error> {
        OsRng.try_fill_bytes(bytes)
    }
}
