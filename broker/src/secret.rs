//! Random text that nobody can guess.

use anyhow::{Result, anyhow};

/// Letters that need no quotes in a shell, a URL, a subject or NATS's configuration.
const LETTERS: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyzACEFHKRT";
const LENGTH: usize = 26;

/// 130 bits from the operating system.
pub(crate) fn generate() -> Result<String> {
    let letter = |byte: &u8| char::from(LETTERS[usize::from(*byte) % LETTERS.len()]);
    Ok(bytes::<LENGTH>()?.iter().map(letter).collect())
}

pub(crate) fn bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow!("the system has no randomness: {error}"))?;
    Ok(bytes)
}
