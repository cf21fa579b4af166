//! Advertising audiences: `and`, `or` and `not` to depth 3 over 40 attributes, after A-Tree
//! (SIGMOD 2021).

use super::random::Zipf;
use super::{Attribute, Condition, Generator, Kind, Random, Stream, Test, object};

pub(super) struct Targeting {
    attributes: Vec<Attribute>,
    /// Each attribute has 500 tests, which subscriptions share.
    pool: Zipf,
}

impl Targeting {
    pub(super) fn new() -> Targeting {
        let attribute = |index: usize| match index {
            0..24 => {
                let cardinality = [5, 10, 20, 50, 200, 1000][index % 6];
                Attribute::new(format!("cat{index:02}"), Kind::Label("v"), cardinality)
            }
            24..36 => Attribute::new(format!("num{index:02}"), Kind::Integer, 1000),
            _ => Attribute::new(format!("seg{index:02}"), Kind::Labels("s"), 64),
        };
        Targeting {
            attributes: (0..40).map(attribute).collect(),
            pool: Zipf::new(500, 0.8),
        }
    }
}

impl Generator for Targeting {
    fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }

    fn condition(&self, random: &mut Random) -> Condition {
        let mut draft = Draft {
            workload: self,
            random,
            tested: 0,
        };
        draft.audience()
    }

    fn event(&self, _: u64, random: &mut Random) -> String {
        let values = self
            .attributes
            .iter()
            .map(|attribute| match attribute.kind {
                Kind::Labels(_) => {
                    let count = random.between(1, 5);
                    format!("[{}]", attribute.literals(&random.distinct(count, 0, 63)))
                }
                _ => attribute.literal(random.between(0, attribute.cardinality - 1)),
            });
        object(&self.attributes, values)
    }
}

/// One subscription, while it is drawn.
struct Draft<'a> {
    workload: &'a Targeting,
    random: &'a mut Random,
    /// A bit for each attribute.
    tested: u64,
}

impl Draft<'_> {
    fn audience(&mut self) -> Condition {
        if self.random.one_in(10) {
            return Condition::Or((0..2).map(|_| Condition::And(self.tests(3))).collect());
        }
        let count = self.random.between(3, 4);
        let mut clauses: Vec<_> = (0..count).map(|_| self.clause()).collect();
        if self.random.one_in(2) {
            let excluded = match self.random.one_in(3) {
                true => Condition::Or(self.tests(2)),
                false => self.test(),
            };
            clauses.push(excluded.negated());
        }
        Condition::And(clauses)
    }

    fn clause(&mut self) -> Condition {
        if self.random.between(0, 9) < 6 {
            return self.test();
        }
        let count = self.random.between(2, 3);
        Condition::Or((0..count).map(|_| self.alternative()).collect())
    }

    fn alternative(&mut self) -> Condition {
        if !self.random.one_in(4) {
            return self.test();
        }
        let (first, second) = (self.test(), self.test());
        match self.random.one_in(3) {
            true => Condition::And(vec![first, second.negated()]),
            false => Condition::And(vec![first, second]),
        }
    }

    fn tests(&mut self, count: usize) -> Vec<Condition> {
        (0..count).map(|_| self.test()).collect()
    }

    fn test(&mut self) -> Condition {
        let index = loop {
            let index = self.random.between(0, 39) as usize;
            if self.tested & (1 << index) == 0 {
                break index;
            }
        };
        self.tested |= 1 << index;
        let rank = self.workload.pool.draw(self.random);
        let pooled = &mut Random::at(Stream::PooledTest, ((index as u64) << 16) | rank as u64);
        Condition::Test(index, test_of(&self.workload.attributes[index], pooled))
    }
}

fn test_of(attribute: &Attribute, random: &mut Random) -> Test {
    match attribute.kind {
        Kind::Integer | Kind::Cents => {
            let width = random.between(5, 40) * 10;
            let low = random.between(0, (1000 - width) / 10) * 10;
            Test::Between(low, low + width - 1)
        }
        Kind::Labels(_) => {
            let count = random.between(1, 4);
            Test::Overlaps(random.distinct(count, 0, 63))
        }
        Kind::Label(_) => {
            let count = random.between(1, (attribute.cardinality / 3).clamp(2, 12));
            let values = random.distinct(count, 0, attribute.cardinality - 1);
            match values[..] {
                [only] => Test::Equals(only),
                _ => Test::In(values),
            }
        }
    }
}
