//! The fields that subscriptions test. Every value is a small whole number until it is written.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Integer,
    /// Written with two decimals.
    Cents,
    /// A string: this prefix, then the number.
    Label(&'static str),
    /// An array of such strings.
    Labels(&'static str),
}

#[derive(Clone)]
pub(crate) struct Attribute {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// Values lie below this.
    pub(crate) cardinality: i64,
}

impl Attribute {
    pub(super) fn new(name: impl Into<String>, kind: Kind, cardinality: i64) -> Attribute {
        Attribute {
            name: name.into(),
            kind,
            cardinality,
        }
    }

    /// As JSON, which is also how harken spells it.
    pub(crate) fn literal(&self, value: i64) -> String {
        match self.kind {
            Kind::Integer => value.to_string(),
            Kind::Cents => format!("{}.{:02}", value / 100, value % 100),
            Kind::Label(prefix) | Kind::Labels(prefix) => format!("\"{prefix}{value}\""),
        }
    }

    pub(crate) fn literals(&self, values: &[i64]) -> String {
        let literals: Vec<_> = values.iter().map(|&value| self.literal(value)).collect();
        literals.join(",")
    }
}
