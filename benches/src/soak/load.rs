//! The soak's load: a shop's events, standing subscriptions of every kind, and clients that come
//! and go. No key and no name is used twice.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::{StreamExt, TryStreamExt};
use harken_lang::Time;
use harken_sdk::{Client, Delivery};
use serde::de::IgnoredAny;
use tokio::time::{sleep_until, timeout};

use crate::pace::Schedule;
use crate::process::Measured;

/// How many a second, at a pace of 1.
pub(super) const ORDERS: f64 = 1000.0;
pub(super) const PAYMENTS: f64 = 100.0;
pub(super) const NEW_SUBSCRIPTIONS: f64 = 10.0;
const READERS: f64 = 1.0;
const INSPECTIONS: f64 = 0.2;
const BACKTESTS: f64 = 0.05;

const ORDERS_A_MESSAGE: u64 = 50;
pub(super) const FILTERS: u64 = 10_000;
/// How many of the passing subscriptions live at once.
const PASSING: u64 = 50;
const PATIENCE: Duration = Duration::from_secs(60);

/// Each must give results for as long as the soak lasts. The passing ones take turns at these too.
const QUERIES: [(&str, &str); 9] = [
    ("large", "from orders where amount >= 995"),
    (
        "tumbling",
        "from orders window tumbling 1s by customer \
         select customer, sum(amount) as spent having spent > 3500",
    ),
    (
        "sliding",
        "from orders where amount >= 900 window sliding 5s by customer \
         select customer, count() as n having n = 3",
    ),
    (
        "session",
        "from payments window session 2s by customer select customer having customer % 50 = 0",
    ),
    (
        "paid",
        "from orders as o where o.amount >= 950 then payments as p within 3s by id select o.id",
    ),
    (
        "unpaid",
        "from orders as o where o.amount >= 997 then no payments within 2s by id select o.id",
    ),
    (
        "joined",
        "from orders as o where o.amount < 30 join payments as p within 2s by id select o.id",
    ),
    ("seldom", "from payments select id throttle 1s by id % 2"),
    (
        "guessed",
        "from orders where amount < 5 select till, channel run channels.classify",
    ),
];
const MODEL: &str = "model channels = naive_bayes(label = \"channel\");
    subscription learning = from orders where amount < 100 window rows 1000
    select till, channel run channels.learn;\n";

fn order(id: u64) -> String {
    // The first draws of neighbouring seeds are far from independent.
    let random = &mut fastrand::Rng::with_seed(id).fork();
    let (customer, amount, till) = (id / 4, random.u32(..1000), random.u32(..20));
    let (item, channel) = (
        random.u64(..FILTERS * 5),
        ["web", "shop"][till as usize % 2],
    );
    let note = String::from_iter((0..60).map(|_| random.lowercase()));
    format!(
        r#"{{"id":{id},"customer":{customer},"amount":{amount},"item":{item},"till":"t{till}","channel":"{channel}","note":"{note}"}}"#
    ) + "\n"
}

pub(super) struct Load<'a> {
    pub(super) url: &'a str,
    pub(super) client: &'a Client,
    pub(super) pace: f64,
}

impl Load<'_> {
    pub(super) async fn subscribe(&self) -> Measured<()> {
        let filter = |it| format!("subscription f{it} = from orders where item = {it};\n");
        let half = |first| String::from_iter((first..FILTERS).step_by(2).map(filter));
        let mut durable = half(0) + MODEL;
        durable.extend(QUERIES.map(|(name, query)| format!("subscription {name} = {query};\n")));
        (self.client.apply("durable", durable.as_bytes()).send()).await?;
        let fast = half(1);
        let apply = self.client.apply("fast", fast.as_bytes());
        apply.delivery(Delivery::Fast).send().await?;
        Ok(())
    }

    /// Ends only with a failure.
    pub(super) async fn run(&self) -> Measured<()> {
        let nats = async_nats::connect(self.url).await?;
        let orders = self.schedule(ORDERS / ORDERS_A_MESSAGE as f64);
        let orders = orders.publish(&nats, "orders", |number| {
            let ids = number * ORDERS_A_MESSAGE..(number + 1) * ORDERS_A_MESSAGE;
            Some(String::from_iter(ids.map(order)).into())
        });
        let payments = self
            .schedule(PAYMENTS)
            .publish(&nats, "payments", |number| {
                let id = number * (ORDERS / PAYMENTS) as u64;
                Some(format!(r#"{{"id":{id},"customer":{}}}"#, id / 4).into())
            });
        tokio::try_join!(
            async { Ok(orders.await??) },
            async { Ok(payments.await??) },
            self.repeat(NEW_SUBSCRIPTIONS, Self::replace_subscription),
            self.repeat(READERS, Self::read),
            self.repeat(INSPECTIONS, Self::inspect),
            self.repeat(BACKTESTS, Self::backtest),
        )?;
        Ok(())
    }

    /// Fails unless every standing query gives a further result.
    pub(super) async fn check_all_give_results(&self) -> Measured<()> {
        for (name, _) in QUERIES {
            await_result(self.client, name).await?;
        }
        Ok(())
    }

    fn schedule(&self, a_second: f64) -> Schedule {
        Schedule::from_now(a_second * self.pace)
    }

    async fn repeat(
        &self,
        a_second: f64,
        act: impl AsyncFn(&Self, u64) -> Measured<()>,
    ) -> Measured<()> {
        let schedule = self.schedule(a_second);
        for number in 0.. {
            sleep_until(schedule.due(number).into()).await;
            act(self, number).await?;
        }
        Ok(())
    }

    async fn replace_subscription(&self, number: u64) -> Measured<()> {
        let (_, query) = QUERIES[number as usize % QUERIES.len()];
        // A field and a value of its own keep it from sharing all with the standing one.
        let (source, rest) = query.split_once(" where ").unwrap_or_default();
        let query = match source {
            "" => query.to_owned(),
            _ => format!("{source} where not (field{number} = 'value{number}') and {rest}"),
        };
        let subscribe = self.client.subscribe(format!("p{number}"), query);
        let subscribe = match number % 4 {
            0 => subscribe.delivery(Delivery::Fast),
            1 => subscribe.batch(Duration::from_millis(200)),
            2 => subscribe.fresh(Duration::from_secs(5)),
            _ => subscribe,
        };
        subscribe.send().await?;
        if let Some(oldest) = number.checked_sub(PASSING) {
            self.client.unsubscribe(format!("p{oldest}")).await?;
        }
        Ok(())
    }

    async fn read(&self, _: u64) -> Measured<()> {
        await_result(&Client::connect(self.url).await?, "large").await
    }

    async fn inspect(&self, number: u64) -> Measured<()> {
        self.client.status().await?;
        self.client
            .subscription(format!("f{}", number % FILTERS))
            .await?;
        self.client.subscriptions().try_next().await?;
        Ok(())
    }

    async fn backtest(&self, _: u64) -> Measured<()> {
        let lately = Duration::from_secs_f64(10.0 / self.pace);
        let since = (SystemTime::now() - lately).duration_since(UNIX_EPOCH)?;
        let since = Time::from_nanos(since.as_nanos().try_into()?);
        let query = self.client.query(QUERIES[1].1).since(since);
        query.start().await?.collect().await?;
        Ok(())
    }
}

async fn await_result(client: &Client, name: &str) -> Measured<()> {
    let mut results = client.tail(name).start::<IgnoredAny>().await?;
    let next = timeout(PATIENCE, results.next()).await.ok().flatten();
    next.ok_or(format!("`{name}` gives no result"))??;
    Ok(())
}

#[test]
fn some_customers_spend_enough_for_the_tumbling_window() {
    let amount = |id| {
        let order: serde_json::Value = serde_json::from_str(&order(id)).unwrap();
        order["amount"].as_u64().unwrap()
    };
    let spent = |customer: u64| (0..4).map(|nth| amount(4 * customer + nth)).sum::<u64>();
    assert!((0..5000).filter(|it| spent(*it) > 3500).count() >= 5);
}
