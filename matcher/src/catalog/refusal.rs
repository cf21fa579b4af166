//! A change to the catalog that cannot be made.

use harken_lang::{Code, Name, TableError};

/// Why a subscription, a table or a row was not removed or changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    code: Code,
    message: String,
}

impl Refusal {
    /// The stable code, such as `H0305`.
    pub fn code(&self) -> &'static str {
        self.code.as_str()
    }

    pub(crate) fn not_found(kind: &str, owner: &Name, name: &dyn std::fmt::Display) -> Refusal {
        Refusal {
            code: Code::NotFound,
            message: format!("`{owner}` has no {kind} `{name}`"),
        }
    }

    pub(super) fn in_use(what: &str, readers: impl ExactSizeIterator<Item: ToString>) -> Refusal {
        Refusal::listing(&format!("{what} is read"), readers)
    }

    pub(crate) fn used(what: &str, users: impl ExactSizeIterator<Item = String>) -> Refusal {
        Refusal::listing(&format!("{what} is used"), users)
    }

    fn listing(claim: &str, readers: impl ExactSizeIterator<Item: ToString>) -> Refusal {
        const MOST_NAMED: usize = 10;
        let more = match readers.len().saturating_sub(MOST_NAMED) {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let named: Vec<_> = readers
            .take(MOST_NAMED)
            .map(|topic| topic.to_string())
            .collect();
        Refusal {
            code: Code::InUse,
            message: format!("{claim} by {}{more}", named.join(", ")),
        }
    }
}

impl From<TableError> for Refusal {
    fn from(error: TableError) -> Refusal {
        Refusal {
            code: Code::BadLiteral,
            message: error.to_string(),
        }
    }
}
