//! The peers that are Rust crates. Neither reads JSON itself, so both get only the fields that
//! rules test, borrowed from the text: that is much quicker than a `serde_json::Value`.

pub(super) mod rsigma;
pub(super) mod varpulis;

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Trade<'a> {
    id: &'a str,
    ts: i64,
    symbol: &'a str,
    price: f64,
    volume: i64,
    venue: &'a str,
    /// Few rules ask for them.
    #[serde(borrow)]
    tags: &'a RawValue,
}

impl<'a> Trade<'a> {
    fn read(json: &'a str) -> Trade<'a> {
        serde_json::from_str(json).expect("generated events are valid")
    }

    fn tags(&self) -> Vec<&'a str> {
        serde_json::from_str(self.tags.get()).expect("generated events are valid")
    }
}
