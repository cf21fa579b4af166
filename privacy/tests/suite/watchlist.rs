use std::collections::HashSet;
use std::time::Duration;

use harken_privacy::Error;
use harken_privacy::watchlist::{
    Lookup, MAX_ASKED, MAX_KEY_BYTES, Rate, RateLimiter, Request, Watchlist,
};
use proptest::prelude::*;

use crate::refusal;

fn accounts(numbers: impl Iterator<Item = usize>) -> impl Iterator<Item = String> {
    numbers.map(|number| format!("account-{number}"))
}

fn answer(list: &Watchlist, lookup: &Lookup) -> Vec<u8> {
    list.answer(&Request::from_bytes(lookup.request()).unwrap())
        .unwrap()
}

#[test]
fn the_asker_learns_just_which_of_her_keys_are_held() {
    let list = Watchlist::new(accounts((0..300).step_by(3))).unwrap();
    let lookup = Lookup::new(accounts((0..50).chain([3]))).unwrap();
    let answer = answer(&list, &lookup);
    let expected: Vec<_> = (0..50).chain([3]).map(|number| number % 3 == 0).collect();
    assert_eq!(lookup.finish(&answer, list.tags()).unwrap(), expected);
    for sent in [lookup.request(), &answer, list.tags()] {
        assert!(!sent.windows(7).any(|it| it == b"account"));
    }
}

#[test]
fn an_empty_key_and_an_empty_list_work() {
    let lookup = Lookup::new(["", "a"]).unwrap();
    for (held, expected) in [(&[""][..], [true, false]), (&[], [false, false])] {
        let list = Watchlist::new(held).unwrap();
        assert_eq!(
            lookup.finish(&answer(&list, &lookup), list.tags()).unwrap(),
            expected
        );
    }
}

#[test]
fn nothing_repeats_between_or_within_lookups_and_lists() {
    let lookups = [(); 2].map(|()| Lookup::new(["a", "a"]).unwrap());
    let lists = [(); 2].map(|()| Watchlist::new(["a", "a"]).unwrap());
    let sent = lookups
        .iter()
        .map(Lookup::request)
        .chain(lists.iter().map(Watchlist::tags));
    let mut seen = HashSet::new();
    assert!(
        sent.flat_map(|bytes| bytes.windows(16))
            .all(|window| seen.insert(window))
    );
}

#[test]
fn sizes_are_padded() {
    let tags = |keys| Watchlist::new(accounts(0..keys)).unwrap().tags().len();
    assert!(tags(0) == tags(64) && tags(65) == tags(128));
    let charged = |keys| {
        Request::from_bytes(Lookup::new(accounts(0..keys)).unwrap().request())
            .unwrap()
            .len()
    };
    assert_eq!([1, 8, 9, MAX_ASKED].map(charged), [8, 8, 16, MAX_ASKED]);
}

#[test]
fn an_answer_is_of_no_use_after_rotation_or_for_another_lookup() {
    let [old, new] = [(); 2].map(|()| Watchlist::new(["a"]).unwrap());
    let [lookup, other] = [(); 2].map(|()| Lookup::new(["a"]).unwrap());
    let answer = answer(&old, &lookup);
    assert!(refusal(lookup.finish(&answer, new.tags())).contains("proof does not hold"));
    assert!(refusal(other.finish(&answer, old.tags())).contains("proof does not hold"));
    for length in 0..answer.len() {
        assert!(lookup.finish(&answer[..length], old.tags()).is_err());
    }
}

#[test]
fn limits_of_size_are_enforced() {
    assert!(refusal(Lookup::new(accounts(0..0))).contains("1 to 1024 keys"));
    assert!(refusal(Lookup::new(accounts(0..))).contains("1 to 1024 keys"));
    let long = [vec![b'x'; MAX_KEY_BYTES + 1]];
    assert!(refusal(Lookup::new(&long)).contains("1024 bytes"));
    assert!(refusal(Watchlist::new(&long)).contains("1024 bytes"));
    assert!(refusal(Watchlist::new((0u32..).map(u32::to_le_bytes))).contains("1048576 keys"));

    // The header, then 1,025 as a varint.
    let oversized = [&b"hkQ\x01\x81\x08"[..], &[0; 1025 * 32]].concat();
    assert!(refusal(Request::from_bytes(&oversized)).contains("1 to 1024 keys"));
    let neutral = [&b"hkQ\x01\x01"[..], &[0; 32]].concat();
    assert!(refusal(Request::from_bytes(&neutral)).contains("no blinded key"));
}

#[test]
fn the_limit_is_by_account_and_outlasts_a_restart_and_a_clock_set_back() {
    let at = Duration::from_secs;
    let rate = Rate::new(100, at(640)).unwrap();
    let mut limiter = RateLimiter::default();
    limiter.take("shop", 60, rate, at(1000)).unwrap();
    limiter.take("shop", 40, rate, at(1100)).unwrap();
    let mut limiter = RateLimiter::from_bytes(&limiter.to_bytes()).unwrap();
    for (keys, now, wait) in [(1, 1200, 440), (61, 1200, 540), (1, 0, 1640)] {
        let limited = Error::RateLimited {
            retry_after: at(wait),
        };
        assert_eq!(limiter.take("shop", keys, rate, at(now)), Err(limited));
    }
    limiter.take("bank", 100, rate, at(1200)).unwrap();
    limiter.take("shop", 60, rate, at(1640)).unwrap();
    assert!(refusal(limiter.take("new", 101, rate, at(0))).contains("ever allows"));
}

#[test]
fn a_busy_account_takes_little_room() {
    let rate = Rate::new(u64::MAX, Duration::from_secs(1000)).unwrap();
    let mut limiter = RateLimiter::default();
    for second in 0..5000 {
        limiter
            .take("shop", 1, rate, Duration::from_secs(second))
            .unwrap();
    }
    assert!(limiter.to_bytes().len() < 1000);
}

proptest! {
    #[test]
    fn no_span_holds_more_than_the_rate(asks in prop::collection::vec((0u64..90, 1u64..=20), 0..200)) {
        let rate = Rate::new(20, Duration::from_secs(640)).unwrap();
        let (mut limiter, mut granted, mut now) = (RateLimiter::default(), Vec::new(), 0);
        for (pause, keys) in asks {
            now += pause;
            let within = |span| granted.iter().filter(|(at, _)| at + span > now).map(|(_, keys)| keys).sum::<u64>();
            if limiter.take("shop", keys, rate, Duration::from_secs(now)).is_ok() {
                prop_assert!(within(640) + keys <= 20);
                granted.push((now, keys));
            } else {
                prop_assert!(within(650) + keys > 20, "it was refused for nothing");
            }
        }
    }
}
