//! Sends messages at a fixed rate, and tells how late their results are.
//!
//! Invariant: a latency counts from when its message was due, so a stall that holds up the sender
//! shows in every message that it delays.

use std::time::{Duration, Instant};

use async_nats::{Client, PublishError};
use tokio::task::JoinHandle;

#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    start: Instant,
    a_second: f64,
}

impl Schedule {
    pub(crate) fn from_now(a_second: f64) -> Self {
        let start = Instant::now() + Duration::from_millis(10);
        Self { start, a_second }
    }

    pub(crate) fn due(self, number: u64) -> Instant {
        self.start + Duration::from_secs_f64(number as f64 / self.a_second)
    }

    pub(crate) fn milliseconds_since(self, number: u64) -> f64 {
        self.due(number).elapsed().as_secs_f64() * 1e3
    }

    /// On a thread of its own, since Tokio's timers round up to a millisecond. It ends when
    /// `message` has no more.
    pub(crate) fn publish(
        self,
        nats: &Client,
        subject: &'static str,
        mut message: impl FnMut(u64) -> Option<Vec<u8>> + Send + 'static,
    ) -> JoinHandle<Result<(), PublishError>> {
        let (nats, runtime) = (nats.clone(), tokio::runtime::Handle::current());
        tokio::task::spawn_blocking(move || {
            for (number, payload) in (0..).map_while(|it| Some((it, message(it)?))) {
                std::thread::sleep(self.due(number).saturating_duration_since(Instant::now()));
                runtime.block_on(nats.publish(subject, payload.into()))?;
            }
            Ok(())
        })
    }
}

/// The value below which `share` of them lie, or NaN if there are none.
pub(crate) fn percentile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil().max(1.0) as usize;
    values.get(rank - 1).copied().unwrap_or(f64::NAN)
}
