//! Subscriptions and events of which the results are known without matching.
//!
//! Subscriptions come in groups that take the same events: those of one account in one band of
//! prices. An event's id says which group it meets, which is all that the bare relay reads.

use std::ops::Range;

const BANDS: u64 = 4;
const BAND: u64 = 250;
/// A prime above any number of groups, so that consecutive events meet groups far apart.
const STRIDE: u64 = 2_654_435_761;

pub(super) const SUBJECT: &str = "trades";

#[derive(Clone, Copy)]
pub(super) struct Workload {
    pub(super) subscriptions: u64,
    /// How many results an event gives.
    pub(super) fan_out: u64,
    /// How many values the field `trader` takes.
    pub(super) keys: u64,
    pub(super) event_bytes: usize,
}

impl Workload {
    pub(super) const USUAL: Self = Self {
        subscriptions: 100_000,
        fan_out: 1,
        keys: 10_000,
        event_bytes: 200,
    };

    pub(super) fn script(self) -> String {
        let statement = |number| {
            let (group, volume) = (number / self.fan_out, number % self.fan_out);
            let (account, low) = (group / BANDS, group % BANDS * BAND);
            format!(
                "subscription s{number} = from {SUBJECT} where account = 'A{account}' \
                 and price between {low} and {} and volume > {volume};\n",
                low + BAND - 1
            )
        };
        (0..self.subscriptions).map(statement).collect()
    }

    /// The numbers of the subscriptions that an event meets.
    pub(super) fn met_by(self, id: u64) -> Range<u64> {
        let group = id * STRIDE % (self.subscriptions / self.fan_out);
        group * self.fan_out..(group + 1) * self.fan_out
    }

    /// One event a line.
    pub(super) fn message(self, ids: Range<u64>) -> Vec<u8> {
        const WORDS: [&str; 8] = [
            "limit ", "market ", "filled ", "partly ", "desk ", "client ", "hedge ", "close ",
        ];
        let mut message = String::new();
        for id in ids {
            let random = &mut fastrand::Rng::with_seed(id);
            let group = self.met_by(id).start / self.fan_out;
            let (account, price) = (group / BANDS, group % BANDS * BAND + random.u64(..BAND));
            let (volume, trader) = (self.fan_out + random.u64(..9000), random.u64(..self.keys));
            let end = message.len() + self.event_bytes - "\"}\n".len();
            message += &format!(
                r#"{{"id":{id},"account":"A{account}","price":{price},"volume":{volume},"trader":{trader},"ref":"{:x}","note":""#,
                random.u64(..)
            );
            while message.len() < end {
                message += WORDS[random.usize(..WORDS.len())];
            }
            message.truncate(end);
            message += "\"}\n";
        }
        message.pop();
        message.into()
    }
}

/// That of an event, or of its result.
pub(super) fn id_of(event: &[u8]) -> Option<u64> {
    let rest = event.strip_prefix(br#"{"id":"#)?;
    let digits = &rest[..rest.iter().position(|byte| *byte == b',')?];
    str::from_utf8(digits).ok()?.parse().ok()
}
