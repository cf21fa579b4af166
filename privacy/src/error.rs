//! The crate's one error. No message quotes a record, a key or a contribution.

use std::time::Duration;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something was refused.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A declaration or an argument makes no sense, or passes a limit.
    #[error("{0}")]
    Invalid(String),
    /// Bytes that were received or stored cannot be used.
    #[error("cannot use {what}: {why}")]
    Unusable {
        /// What they were taken to be.
        what: &'static str,
        /// What is wrong with them.
        why: String,
    },
    /// An answer would cost more privacy than is left.
    #[error("the privacy budget has {left} left, and this costs {cost}")]
    OverBudget {
        /// The epsilon that the answer costs.
        cost: f64,
        /// The epsilon that has not been spent.
        left: f64,
    },
    /// Too many keys were looked up lately.
    #[error("too many keys were looked up; try again in {} s", .retry_after.as_secs_f64().ceil())]
    RateLimited {
        /// How long until the same request would pass.
        retry_after: Duration,
    },
}

impl Error {
    pub(crate) fn unusable(what: &'static str, why: impl Into<String>) -> Self {
        Self::Unusable {
            what,
            why: why.into(),
        }
    }
}

/// Returns [`Error::Invalid`] with the message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
