//! Gateways between organisations.

mod exchanges;
mod file;
mod league;
mod limits;

use serde_json::{Value, json};

const VISITS: &str = r#"
[export.visits]
purpose = "Planning"
owner = "liaison"
query = "from visits"
to = ["south"]
[export.visits.records]
k = 5
batch = 100
identifying.age = [{ bands = 10 }, "suppress"]
identifying.city = [{ taxonomy = [["Lyon", "France"], ["Nice", "France"], ["Bonn", "Germany"]] }]
other.cost = { round = 100 }
other.ward = "exact"
"#;

const TAKE_VISITS: &str = r#"
[import.visits]
owner = "ann"
peer = "north"
export = "visits"
"#;

const WATCHLIST: &str = r#"
[export.accounts]
purpose = "Fraud"
owner = "liaison"
query = "from sales"
to = ["south"]
watchlist = { field = "account", limit = 16, per = "1d" }
"#;

const ASK_WATCHLIST: &str = r#"
[question.suspects]
owner = "ann"
peer = "north"
export = "accounts"
"#;

/// One party's declaration of the total, with `more` settings.
fn total(name: &str, more: &str) -> String {
    let others = Vec::from_iter(league::NAMES.into_iter().filter(|it| *it != name));
    format!(
        r#"
[export.sales]
purpose = "Market size"
owner = "liaison"
query = "from sales"
to = {others:?}
[export.sales.total]
with = {others:?}
count = true
sum.amount = {{ min = 0, max = 1000000, decimals = 0 }}
limit = 20
per = "1d"
{more}
[question.sales]
owner = "ann"
export = "sales"
patience = "10s"
"#
    )
}

fn visit(n: u64) -> Value {
    let city = ["Lyon", "Nice", "Bonn"][n as usize % 3];
    json!({"patient": format!("PATIENT-{n}"), "age": 21 + n % 37, "city": city,
        "cost": 1001 + n * 100, "ward": "WARD-7", "consent": true})
}

fn sale(account: &str, amount: u64) -> Value {
    json!({"account": account, "amount": amount})
}
