//! A subscription's condition, in no matcher's language.

use super::Attribute;

pub(crate) enum Test {
    Equals(i64),
    /// Both ends included.
    Between(i64, i64),
    In(Vec<i64>),
    /// An array holds one of these.
    Overlaps(Vec<i64>),
}

pub(crate) enum Condition {
    /// Of the attribute with this index. A subscription tests each attribute once at most.
    Test(usize, Test),
    Not(Box<Condition>),
    And(Vec<Condition>),
    Or(Vec<Condition>),
}

impl Condition {
    pub(super) fn negated(self) -> Condition {
        Condition::Not(Box::new(self))
    }

    /// Its tests, if it is nothing but a conjunction of them.
    pub(crate) fn conjuncts(&self) -> Option<Vec<(usize, &Test)>> {
        let Condition::And(parts) = self else {
            return None;
        };
        let tests = parts.iter().map(|part| match part {
            Condition::Test(attribute, test) => Some((*attribute, test)),
            _ => None,
        });
        tests.collect()
    }

    /// With `and`, `or` and `not`, around tests as `spell` writes them.
    pub(crate) fn text(
        &self,
        attributes: &[Attribute],
        spell: fn(&Attribute, &Test) -> String,
    ) -> String {
        let join = |parts: &[Condition], word| {
            let parts: Vec<_> = parts.iter().map(|it| it.text(attributes, spell)).collect();
            format!("({})", parts.join(word))
        };
        match self {
            Condition::Test(attribute, test) => spell(&attributes[*attribute], test),
            Condition::Not(inner) => format!("not ({})", inner.text(attributes, spell)),
            Condition::And(parts) => join(parts, " and "),
            Condition::Or(parts) => join(parts, " or "),
        }
    }
}
