//! The demo's made-up shop: its subscriptions, its table, and a day's payments and tickets.

use serde_json::{Value, json};

/// Each subscription's name, what it shows, and its query.
pub(super) const SUBSCRIPTIONS: [(&str, &str, &str); 6] = [
    (
        "large",
        "a filter",
        r#"from payments where amount > 2000 and country != "US" select id, merchant, amount, country"#,
    ),
    (
        "complaints",
        "words in a text",
        r#"from tickets where body mentions "charged twice" or body mentions "refund" near 3 "never""#,
    ),
    (
        "stolen",
        "a table",
        "from payments where card in table hot_cards select id, card, lookup(hot_cards, card).reason",
    ),
    (
        "review",
        "a topic on a topic",
        r#"from topic large where merchant like "*Gold*" select id, round(amount * 0.02, 2) as fee"#,
    ),
    (
        "hourly",
        "a window",
        "from payments window tumbling 1h select count() as payments, round(sum(amount)) as total, last(id) as last_id",
    ),
    (
        "quiet",
        "an absence",
        "from payments as p then no payments within 40s by merchant select merchant, p.id as last_id",
    ),
];

/// The subject whose events say when they happened, and the field that says it.
pub(super) const TIMED: &str = "payments";
pub(super) const TIME_FIELD: &str = "at";
/// 2024-03-01T09:00:00Z. An event comes each second from then on.
const OPENING: u64 = 1_709_283_600;

pub(super) const TABLE: &str = "hot_cards";
pub(super) const TABLE_KEY: &str = "card";

pub(super) fn table_rows() -> [Value; 2] {
    [
        json!({"card": "c-0417", "reason": "reported lost"}),
        json!({"card": "c-4242", "reason": "seen in a leak"}),
    ]
}

const MERCHANTS: [&str; 5] = [
    "Corner Cafe",
    "Gold & Gems",
    "Metro Transit",
    "Page Turner",
    "Sky Travel",
];
const COUNTRIES: [&str; 6] = ["US", "US", "DE", "JP", "BR", "NZ"];
const QUESTIONS: [&str; 4] = [
    "How do I change my address?",
    "Thanks, the refund came today.",
    "I was charged once, and twice it failed.",
    "Can I never pay by card?",
];
const COMPLAINTS: [&str; 3] = [
    "I was CHARGED TWICE for one coffee!",
    "My refund has never arrived.",
    "Never got the refund you promised.",
];

/// An endless stream of subjects and events, the same on every run.
pub(super) fn events() -> impl Iterator<Item = (&'static str, Value)> {
    let mut dice = fastrand::Rng::with_seed(7);
    (1_u64..).map(move |id| {
        if id % 10 == 0 {
            let bodies: &[&str] = if dice.u32(..400) == 0 {
                &COMPLAINTS
            } else {
                &QUESTIONS
            };
            return ("tickets", json!({"id": id, "body": dice.choice(bodies)}));
        }
        let most_cents = if dice.u32(..700) == 0 {
            500_000
        } else {
            20_000
        };
        let payment = json!({
            "id": id,
            TIME_FIELD: OPENING + id,
            "card": format!("c-{:04}", dice.u32(..10_000)),
            "merchant": dice.choice(MERCHANTS),
            "amount": f64::from(dice.u32(100..most_cents)) / 100.0,
            "country": dice.choice(COUNTRIES),
        });
        ("payments", payment)
    })
}
