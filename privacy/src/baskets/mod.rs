//! Randomises baskets of items, and recovers supports and rules from many of them.
//!
//! The guarantee is the amplification bound of Evfimievski, Gehrke and Srikant ("Limiting privacy
//! breaches in privacy preserving data mining", PODS 2003): no report is more than γ times as
//! likely from one basket as from any other, of whatever size. So no belief about a basket that
//! stood at `prior` or less rises above `posterior` on seeing its report.
//!
//! It holds for one report of a basket. Each further report multiplies the bound by γ again.
//!
//! ```
//! use harken_privacy::baskets::{Randomiser, Scheme, Tally};
//!
//! let scheme = Scheme::builder(["bread", "milk", "tea"]).breach(0.05, 0.5).build()?;
//! let mut randomiser = Randomiser::new(&scheme);
//! for _ in 0..10_000 {
//!     randomiser.push(["bread", "milk"]);
//!     randomiser.push(["tea"]);
//! }
//!
//! let mut tally = Tally::new(&scheme);
//! tally.add(&randomiser.take())?;
//! let both = tally.support(&["bread", "milk"], 0.95)?;
//! assert!((both.value - 0.5).abs() < 0.1);
//! # Ok::<(), harken_privacy::Error>(())
//! ```

mod estimator;
mod layout;
mod operator;
mod randomiser;
mod rules;
mod scheme;
mod tally;

pub use self::estimator::Estimate;
pub use self::randomiser::Randomiser;
pub use self::rules::{Itemset, Rule};
pub use self::scheme::{Cut, Scheme, SchemeBuilder};
pub use self::tally::Tally;

/// An item's place in the catalogue. Places past its end are blanks.
type Item = u16;

/// The number of ways to choose `k` of `n`.
fn choose(n: usize, k: usize) -> f64 {
    if k > n {
        return 0.0;
    }
    (0..k).fold(1.0, |ways, i| ways * (n - i) as f64 / (i + 1) as f64)
}
