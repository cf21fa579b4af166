//! The lane against the reference evaluator, on seeded streams.

mod bounds;
mod budget;
mod classify;
mod exact;
mod random;
mod stream;
mod subset;

/// The engine's own generator of queries, and the event type that it asks for.
#[allow(dead_code)]
#[path = "../../../matcher/tests/engine/generate.rs"]
mod generate;
mod drive {
    pub(crate) struct Event(pub crate::stream::Message);

    impl Event {
        pub(crate) fn new(subject: &'static str, second: i64, json: &str) -> Event {
            let time = crate::stream::at(second * 1000);
            Event(crate::stream::Message {
                subject,
                json: json.into(),
                time,
                arrived: time,
            })
        }
    }
}
