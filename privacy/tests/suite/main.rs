//! The mechanisms through their public API.
//!
//! Noise cannot be seeded, so each statistical check allows six standard deviations or more. A
//! correct crate fails a whole run less than once in a million.

mod baskets;
mod channel;
mod formats;
mod groceries;
mod joint;
mod records;
mod watchlist;

/// The message of an error that is expected.
#[track_caller]
fn refusal<T: std::fmt::Debug>(result: harken_privacy::Result<T>) -> String {
    result.unwrap_err().to_string()
}

/// Fails unless `hits` of `trials` is a plausible outcome of `chance`.
#[track_caller]
fn assert_rate(hits: usize, trials: usize, chance: f64) {
    let expected = trials as f64 * chance;
    let deviation = (expected * (1.0 - chance)).sqrt();
    assert!(
        (hits as f64 - expected).abs() < 6.5 * deviation,
        "{hits} of {trials}, where {expected} were expected"
    );
}
