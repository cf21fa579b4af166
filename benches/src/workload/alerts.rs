//! Price alerts on trades: a Zipf symbol, one or two ranges, and sometimes a set.

use super::random::Zipf;
use super::{Attribute, Condition, Generator, Kind, Random, Stream, Test};

const SYMBOL: usize = 0;
const PRICE: usize = 1;
const VOLUME: usize = 2;
const VENUE: usize = 3;
const TAGS: usize = 4;

pub(super) struct Alerts {
    attributes: [Attribute; 5],
    symbols: Zipf,
}

impl Alerts {
    pub(super) fn new() -> Alerts {
        Alerts {
            attributes: [
                Attribute::new("symbol", Kind::Label("SYM"), 5000),
                Attribute::new("price", Kind::Cents, 1 << 16),
                Attribute::new("volume", Kind::Integer, 1 << 17),
                Attribute::new("venue", Kind::Label("VEN"), 8),
                Attribute::new("tags", Kind::Labels("tag"), 20),
            ],
            symbols: Zipf::new(5000, 1.0),
        }
    }

    pub(super) fn symbol(&self, random: &mut Random) -> String {
        self.attributes[SYMBOL].literal(self.symbols.draw(random))
    }
}

fn base_price(symbol: i64) -> f64 {
    Random::at(Stream::BasePrice, symbol as u64).between(2000, 50_000) as f64
}

fn price_near(base: f64, random: &mut Random) -> i64 {
    (base * (0.9 + 0.2 * random.fraction())) as i64
}

impl Generator for Alerts {
    fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }

    fn condition(&self, random: &mut Random) -> Condition {
        let symbol = self.symbols.draw(random);
        let base = base_price(symbol);
        let low = price_near(base, random);
        let width = (base * (0.002 + 0.018 * random.fraction())) as i64;
        let mut tests = vec![
            Condition::Test(SYMBOL, Test::Equals(symbol)),
            Condition::Test(PRICE, Test::Between(low, low + width)),
        ];
        if random.one_in(2) {
            let low = random.between(0, 70) * 1000;
            let high = low + random.between(10, 50) * 1000;
            tests.push(Condition::Test(VOLUME, Test::Between(low, high)));
        }
        match random.between(0, 9) {
            0 | 1 => {
                let count = random.between(2, 3);
                tests.push(Condition::Test(
                    VENUE,
                    Test::In(random.distinct(count, 0, 7)),
                ));
            }
            2 => {
                let tag = random.between(0, 19);
                tests.push(Condition::Test(TAGS, Test::Overlaps(vec![tag])));
            }
            _ => {}
        }
        Condition::And(tests)
    }

    fn event(&self, index: u64, random: &mut Random) -> String {
        let symbol = self.symbols.draw(random);
        let cents = price_near(base_price(symbol), random);
        let tag_count = random.between(1, 4);
        let id = random.bits();
        let volume = random.between(1, 100_000);
        let venue = self.attributes[VENUE].literal(random.between(0, 7));
        let side = if random.one_in(2) { "buy" } else { "sell" };
        let tags = self.attributes[TAGS].literals(&random.distinct(tag_count, 0, 19));
        let feed = random.between(0, 9);
        let symbol = self.attributes[SYMBOL].literal(symbol);
        let [bid, price, ask] = [-1, 0, 1].map(|step| self.attributes[PRICE].literal(cents + step));
        let (millis, serial) = (1_760_000_000_000 + index, 1_000_000 + index);
        format!(
            r#"{{"id":"{id:016x}","ts":{millis},"type":"trade","symbol":{symbol},"price":{price},"volume":{volume},"bid":{bid},"ask":{ask},"venue":{venue},"currency":"USD","side":"{side}","tags":[{tags}],"source":{{"feed":"consolidated-{feed}","region":"us-east-1","seq":{serial}}},"settled":false}}"#
        )
    }
}
