//! The query parser and the checker. A refusal must render, and the engine must take the rest.
#![no_main]

use harken_lang::policy::Policy;
use harken_lang::{Script, Time};
use harken_matcher::{Engine, Input, Mode};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let mut engine = Engine::new().lenient_tables();
    if let Err(refusals) = engine.apply(Script::new("fuzz.hk", text), Mode::Add, 0) {
        assert!(refusals.iter().all(|it| !it.render(false).is_empty()));
    }
    match Policy::parse("fuzz.policy", &String::from_utf8_lossy(text)) {
        Ok(policy) => drop(engine.apply_policy(policy.into(), Time::default())),
        Err(refusals) => assert!(refusals.iter().all(|it| !it.render(false).is_empty())),
    }
    let event = Input::new("e", br#"{"a":1,"b":"x y","c":[1,{"d":2}]}"#);
    engine.push(event.at(Time::default()), &mut |_| {}).unwrap();
});
