//! Pins the workloads to the values that they had when the targets were set.

use super::*;
use crate::contenders::Contender;

/// FNV-1a.
fn digest(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

#[test]
fn the_first_thousand_subscriptions_and_events_never_change() {
    let pinned = [
        (Family::Equality, 0xee5a031def08cecb, 0xd578889b7f6fc09f),
        (Family::Alerts, 0xf3b0fb0c8eaccd82, 0x3854f552820484e8),
        (Family::Targeting, 0xff8bb0c4404a6065, 0x405e33604e8ab65b),
    ];
    for (family, script_digest, events_digest) in pinned {
        let workload = Workload::new(family);
        let script: String = (0..1000).map(|id| workload.statement(id)).collect();
        let events: String = (0..1000)
            .map(|index| workload.event(index) + "\n")
            .collect();
        assert_eq!(digest(&script), script_digest, "{}", family.name());
        assert_eq!(digest(&events), events_digest, "{}", family.name());
    }
    assert_eq!(digest(&sequences(1000)), 0xd7d2491bae8fe629);
}

#[test]
fn a_sequence_is_an_alert_and_a_larger_trade_on_its_venue() {
    assert_eq!(
        Workload::new(Family::Alerts).statement(7),
        "subscription s7 = from e where (symbol = \"SYM1\" and price between 327.36 and 333.33);\n"
    );
    assert!(sequences(8).ends_with(
        "s7 = from e as a where (symbol = \"SYM1\" and price between 327.36 and 333.33) \
         then e as b where symbol = \"SYM597\" and venue = a.venue and volume > a.volume \
         within 1674ms select b.id;\n"
    ));
}

#[test]
fn result_counts_never_change() {
    for (family, results) in [(Family::Alerts, 510), (Family::Targeting, 5916)] {
        let workload = Workload::new(family);
        let mut scan = Contender::Scan.load(&workload, &mut (0..1000)).unwrap();
        let mut ids = Vec::new();
        (0..1000).for_each(|index| scan.find(workload.event(index).as_bytes(), &mut ids));
        assert_eq!(ids.len(), results, "{}", family.name());
    }
}
