//! What version 1 stored and sent still opens. The fixtures are never to be written again.

use std::time::Duration;

use harken_privacy::baskets::{Scheme, Tally};
use harken_privacy::channel::Identity;
use harken_privacy::joint::{Epsilon, Ledger, Question, Round};
use harken_privacy::watchlist::{Rate, RateLimiter, Request};
use serde_json::Value;

use crate::refusal;

fn fixture(name: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("fixtures/version-1.json")).unwrap()[name].take()
}

fn bytes(name: &str) -> Vec<u8> {
    data_encoding::BASE64
        .decode(fixture(name).as_str().unwrap().as_bytes())
        .unwrap()
}

/// A key that is good for nothing but these fixtures.
fn identity(number: u8) -> Identity {
    Identity::from_secret_text(&format!("hksecret1-{}", number.to_string().repeat(64))).unwrap()
}

#[test]
fn a_sealed_message_opens() {
    let plain = identity(2).open(&identity(1).public(), b"greeting", &bytes("sealed"));
    assert_eq!(plain.unwrap(), b"hello");
}

#[test]
fn a_scheme_its_batch_and_their_tally_agree() {
    let scheme: Scheme = serde_json::from_value(fixture("scheme")).unwrap();
    let mut tally = Tally::new(&scheme);
    tally.add(&bytes("batch")).unwrap();
    assert_eq!(tally.to_bytes(), bytes("tally"));
    let stored = Tally::from_bytes(&bytes("tally")).unwrap();
    let both = stored.support(&["bread", "tea"], 0.95).unwrap();
    assert!(
        stored.baskets() == 100 && (both.low..both.high).contains(&1.0),
        "{both:?}"
    );
}

#[test]
fn shares_add_up() {
    let question: Question = serde_json::from_value(fixture("question")).unwrap();
    let shares = [1, 2, 3].map(|it| (identity(it).public(), bytes(&format!("share {it}"))));
    let round = Round::new(b"1", &question, shares.iter().map(|(key, _)| *key)).unwrap();
    assert_eq!(round.total(&shares).unwrap()[0].values, [3.0, 7.5]);
}

#[test]
fn a_lookup_is_read() {
    assert_eq!(Request::from_bytes(&bytes("lookup")).unwrap().len(), 8);
}

#[test]
fn what_was_spent_stays_spent() {
    let mut ledger = Ledger::from_bytes(&bytes("ledger")).unwrap();
    assert_eq!(ledger.spent("losses"), 0.25);
    let one = Epsilon::new(1.0).unwrap();
    assert!(ledger.charge("losses", one, one).is_err());

    let mut limiter = RateLimiter::from_bytes(&bytes("limiter")).unwrap();
    let rate = Rate::new(8, Duration::from_secs(60)).unwrap();
    assert!(refusal(limiter.take("shop", 1, rate, Duration::from_secs(110))).contains("in 50 s"));
}

#[test]
fn damage_refunds_nothing() {
    let damaged = |name| {
        let bytes = bytes(name);
        (0..bytes.len()).flat_map(move |at| {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            [flipped, bytes[..at].to_vec()]
        })
    };
    assert!(damaged("ledger").all(|bytes| Ledger::from_bytes(&bytes).is_err()));
    assert!(damaged("limiter").all(|bytes| RateLimiter::from_bytes(&bytes).is_err()));
}

#[test]
fn a_later_version_or_another_kind_is_named() {
    let mut later = bytes("ledger");
    later[3] = 2;
    assert_eq!(
        refusal(Ledger::from_bytes(&later)),
        "cannot use a ledger: its format has version 2, and this harken reads version 1"
    );
    assert!(refusal(Ledger::from_bytes(&bytes("limiter"))).contains("something else"));
}
