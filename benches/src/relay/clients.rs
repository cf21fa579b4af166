//! The publisher and the reader, which are the same for the broker and the bare relay.
//!
//! Invariant: a run fails unless each event's results come once, on the right topics, and in the
//! order of the events.

use std::time::{Duration, Instant};

use async_nats::{Client, ConnectOptions, Subscriber};
use futures_util::StreamExt;
use tokio::sync::watch;
use tokio::time::timeout;

use super::workload::{SUBJECT, Workload, id_of};
use crate::pace::Schedule;
use crate::process::Measured;

const UNACKNOWLEDGED: u64 = 256;
/// How far the publisher may be ahead. NATS cuts off a reader that falls too far behind.
const UNREAD_BYTES: u64 = 8 << 20;
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a result too many is waited for.
const AFTERMATH: Duration = Duration::from_millis(100);

pub(super) struct Clients {
    publisher: Client,
    reader: Reader,
}

struct Reader {
    workload: Workload,
    results: Subscriber,
    /// The first event of which results have yet to come.
    next: u64,
}

impl Clients {
    /// Returns once one event has gone all the way.
    pub(super) async fn connect(url: &str, workload: Workload) -> Measured<Self> {
        let options = ConnectOptions::new().subscription_capacity(1 << 20);
        let reader = options.connect(url).await?;
        let results = reader.subscribe("topics.>").await?;
        // Its answer shows that the server has the subscription.
        reader.request("$JS.API.INFO", "".into()).await?;
        let mut clients = Self {
            publisher: async_nats::connect(url).await?,
            reader: Reader {
                workload,
                results,
                next: 0,
            },
        };
        clients.flood(1, 1).await?;
        Ok(clients)
    }

    /// Publishes as fast as results come, and gives the time until the last has been read.
    pub(super) async fn flood(&mut self, events: u64, batch: u64) -> Measured<Duration> {
        let (first, workload) = (self.reader.next, self.reader.workload);
        let (nats, end) = (&self.publisher, first + events);
        let starts = || (first..end).step_by(batch as usize);
        let messages = starts().map(|it| workload.message(it..end.min(it + batch)));
        let messages = Vec::from_iter(messages);
        let ahead = UNREAD_BYTES / (workload.event_bytes as u64 * workload.fan_out);
        let (reached, mut read) = watch::channel(first);
        let inbox = nats.new_inbox();
        let mut acks = nats.subscribe(inbox.clone()).await?;

        let began = Instant::now();
        let publish = async {
            for (number, (id, message)) in (0..).zip(starts().zip(messages)) {
                read.wait_for(|read| id < read + ahead).await?;
                (nats.publish_with_reply(SUBJECT, inbox.clone(), message.into())).await?;
                if number >= UNACKNOWLEDGED {
                    timeout(PATIENCE, acks.next()).await?;
                }
            }
            Measured::Ok(())
        };
        let read = async {
            while self.reader.next < end {
                self.reader.read_event().await?;
                reached.send_replace(self.reader.next);
            }
            Ok(())
        };
        tokio::try_join!(publish, read)?;
        Ok(began.elapsed())
    }

    /// Publishes one event a message, and gives the milliseconds until each one's last result.
    pub(super) async fn latencies(&mut self, events: u64, a_second: f64) -> Measured<Vec<f64>> {
        let (first, workload) = (self.reader.next, self.reader.workload);
        let (schedule, mut latencies) = (Schedule::from_now(a_second), Vec::new());
        let sent = schedule.publish(&self.publisher, SUBJECT, move |number| {
            (number < events).then(|| workload.message(first + number..first + number + 1))
        });
        for number in 0..events {
            self.reader.read_event().await?;
            latencies.push(schedule.milliseconds_since(number));
        }
        sent.await??;
        Ok(latencies)
    }

    pub(super) async fn check_no_more_come(mut self) -> Measured<()> {
        match timeout(AFTERMATH, self.reader.results.next()).await {
            Ok(Some(result)) => Err(format!("a result too many came on {}", result.subject).into()),
            _ => Ok(()),
        }
    }
}

impl Reader {
    /// An event's results come in the order in which their subscriptions were made.
    async fn read_event(&mut self) -> Measured<()> {
        let id = self.next;
        for expected in self.workload.met_by(id) {
            let result = timeout(PATIENCE, self.results.next()).await.ok().flatten();
            let result = result.ok_or_else(|| format!("a result of event {id} is lost"))?;
            let name = result.subject.strip_prefix("topics.default.s");
            let (found, topic) = (id_of(&result.payload), &result.subject);
            if (found, name.and_then(|it| it.parse().ok())) != (Some(id), Some(expected)) {
                let due = format!("event {id} of s{expected}");
                return Err(format!("event {found:?} came on {topic} in place of {due}").into());
            }
        }
        self.next += 1;
        Ok(())
    }
}
