//! The engine's reader of events, against serde_json.
#![no_main]

use std::sync::LazyLock;

use harken_lang::{Path, Value};
use harken_matcher::Scanner;

static PATHS: LazyLock<[Path; 5]> =
    LazyLock::new(|| ["a", "b", "a.b", "c[1].d", "c.d"].map(|path| path.parse().unwrap()));

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let mut scanner = Scanner::new(&*PATHS);
    let expected = Value::from_json(json).ok();
    match (scanner.read(json), expected) {
        (Ok(()), Some(event @ Value::Object(_))) => {
            for (at, path) in PATHS.iter().enumerate() {
                assert_eq!(scanner.get(at), path.read(&event), "{path}");
            }
        }
        (Ok(()), other) => panic!("accepted, and serde_json gives {other:?}"),
        (Err(fault), Some(Value::Object(_))) => {
            assert!(fault.to_string().contains("nested"), "{fault}")
        }
        (Err(_), _) => {}
    }
});
