//! Seeded draws. The order of draws is part of each workload's definition.

/// Independent sequences of draws, one for each use.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Event = 1,
    Subscription,
    BasePrice,
    PooledTest,
    FollowUp,
}

/// SplitMix64.
pub(crate) struct Random(u64);

impl Random {
    pub(crate) fn at(stream: Stream, index: u64) -> Random {
        Random(Random(42 ^ ((stream as u64) << 48) ^ index).bits())
    }

    pub(super) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    /// Both ends included.
    pub(crate) fn between(&mut self, low: i64, high: i64) -> i64 {
        low + (self.bits() % (high - low + 1) as u64) as i64
    }

    pub(super) fn one_in(&mut self, chances: i64) -> bool {
        self.between(0, chances - 1) == 0
    }

    pub(super) fn fraction(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// In ascending order.
    pub(super) fn distinct(&mut self, count: i64, low: i64, high: i64) -> Vec<i64> {
        let mut drawn = Vec::new();
        while (drawn.len() as i64) < count {
            let value = self.between(low, high);
            if !drawn.contains(&value) {
                drawn.push(value);
            }
        }
        drawn.sort();
        drawn
    }
}

pub(crate) struct Zipf {
    cumulative: Vec<f64>,
}

impl Zipf {
    pub(crate) fn new(ranks: u32, exponent: f64) -> Zipf {
        let mut total = 0.0;
        let mut cumulative: Vec<_> = (1..=ranks)
            .map(|rank| {
                total += f64::from(rank).powf(-exponent);
                total
            })
            .collect();
        cumulative.iter_mut().for_each(|share| *share /= total);
        Zipf { cumulative }
    }

    pub(crate) fn draw(&self, random: &mut Random) -> i64 {
        let point = random.fraction();
        let rank = self.cumulative.partition_point(|&share| share < point);
        rank.min(self.cumulative.len() - 1) as i64
    }
}
