//! Five equalities over 32 attributes, two of them always the same: after Fabret et al.
//! (SIGMOD 2001).

use super::{Attribute, Condition, Generator, Kind, Random, Test, object};

const ATTRIBUTES: usize = 32;

pub(super) struct Equality {
    attributes: Vec<Attribute>,
}

impl Equality {
    pub(super) fn new() -> Equality {
        let attribute = |index| Attribute::new(format!("a{index:02}"), Kind::Integer, 36);
        Equality {
            attributes: (0..ATTRIBUTES).map(attribute).collect(),
        }
    }
}

fn value(random: &mut Random) -> i64 {
    random.between(1, 35)
}

impl Generator for Equality {
    fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }

    fn condition(&self, random: &mut Random) -> Condition {
        let tested = [0, 1].into_iter().chain(random.distinct(3, 2, 31));
        let test = |attribute| Condition::Test(attribute as usize, Test::Equals(value(random)));
        Condition::And(tested.map(test).collect())
    }

    fn event(&self, _: u64, random: &mut Random) -> String {
        let values = std::iter::repeat_with(|| value(random).to_string());
        object(&self.attributes, values)
    }

    fn event_meeting(&self, condition: &Condition, random: &mut Random) -> Option<String> {
        let mut values = [(); ATTRIBUTES].map(|()| value(random));
        for (attribute, test) in condition.conjuncts()? {
            if let Test::Equals(wanted) = test {
                values[attribute] = *wanted;
            }
        }
        Some(object(&self.attributes, values.iter().map(i64::to_string)))
    }
}
