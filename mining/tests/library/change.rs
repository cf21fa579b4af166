//! Change detection.

use harken_lang::{Object, Value};
use harken_mining::Random;

use crate::{Driver, field, number, value};

type Draw = fn(&mut Random) -> f64;

fn alarms(using: Value, seed: u64, parts: &[(usize, Draw)]) -> Vec<Value> {
    let mut random = Random::new(seed);
    let draws = parts
        .iter()
        .flat_map(|&(count, draw)| std::iter::repeat_n(draw, count));
    let event = |draw: Draw| Object::from_iter([("value".into(), draw(&mut random).into())]).into();
    Driver::new("change.detect", using).feed(&Vec::from_iter(draws.map(event)))
}

#[test]
fn finds_shifts_of_mean_spread_and_shape() {
    // Those of shape keep the mean and the variance.
    let shifts: [(&str, Draw, usize); 5] = [
        ("mean", |it| it.normal() + 1.0, 130),
        ("wider", |it| it.normal() * 2.0, 300),
        ("narrower", |it| it.normal() * 0.5, 300),
        (
            "two humps",
            |it| it.normal() * 0.436 + if it.unit() < 0.5 { 0.9 } else { -0.9 },
            520,
        ),
        ("skew", |it| -(1.0 - it.unit()).ln() - 1.0, 520),
    ];
    for (name, after, delay) in shifts {
        let in_time = (0..10).filter(|&seed| {
            let alarms = alarms(value!({}), seed, &[(2000, Random::normal), (1000, after)]);
            matches!(&alarms[..], [only] if (2000..2000 + delay).contains(&(number(only, "index") as usize)))
        });
        assert!(in_time.count() >= 9, "{name}");
    }
}

#[test]
fn says_which_range_changed() {
    let spike: Draw = |it| {
        if it.unit() < 0.5 {
            0.6 + 0.1 * it.unit()
        } else {
            it.unit()
        }
    };
    let alarm = &alarms(
        value!({"windows": [400]}),
        1,
        &[(1000, Random::unit), (400, spike)],
    )[0];
    assert!(
        (number(alarm, "range[0]") - 0.6).abs() < 0.05
            && (number(alarm, "range[1]") - 0.7).abs() < 0.05,
        "{alarm}"
    );
    let rise = number(alarm, "after") - number(alarm, "before");
    assert!(
        rise > 0.1 && (rise - number(alarm, "statistic")).abs() < 1e-12,
        "{alarm}"
    );
}

#[test]
fn holds_its_false_alarm_rate() {
    let kinds: [Draw; 4] = [
        Random::normal,
        Random::unit,
        |it| it.normal() / it.normal(),
        |it| it.below(20) as f64,
    ];
    let share = |using: Value, streams: usize| {
        let alarmed = |&nth: &usize| {
            !alarms(using.clone(), nth as u64, &[(10_000, kinds[nth % 4])]).is_empty()
        };
        (0..streams).filter(alarmed).count() as f64 / streams as f64
    };
    assert!(share(value!({}), 120) <= 0.05);
    // Nor is it far too cautious.
    let loose = share(value!({"alpha": 0.5, "windows": [40, 100]}), 120);
    assert!((0.05..=0.5).contains(&loose), "{loose}");
}

#[test]
fn a_constant_is_steady_until_it_moves() {
    let alarms = alarms(
        value!({}),
        1,
        &[(3000, |_| 0.0), (100, |_| -0.0), (3000, |_| 5.0)],
    );
    assert_eq!(
        Value::from_iter(alarms.iter().map(|it| field(it, "index"))),
        value!([3114])
    );
}

#[test]
fn a_value_that_is_no_number_is_refused() {
    let mut driver = Driver::new("change.detect", value!({"value": "bytes"}));
    assert_eq!(
        driver.refusal(value!({"bytes": "12"})),
        "the field `bytes` holds \"12\", which is not a number"
    );
}
