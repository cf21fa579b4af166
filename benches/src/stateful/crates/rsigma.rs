//! rsigma-eval: a detection and an `event_count` correlation for each rule.
//!
//! Its clock counts whole seconds, so it is told that each millisecond is one.

use std::borrow::Cow;

use rsigma_eval::{CorrelationConfig, CorrelationEngine, Event, EventValue};
use serde_json::{Map, Value, json};

use super::Trade;
use crate::Outcome;
use crate::stateful::rule::{Rule, THRESHOLD};
use crate::stateful::trial::{Answers, Detector, Pass, Trial};

pub(in crate::stateful) fn run(trial: &Trial<'_>) -> Outcome<Vec<Pass>> {
    let documents = trial.rules.iter().enumerate().flat_map(documents);
    let yaml: String = documents.map(|it| format!("---\n{it}\n")).collect();
    let rules = rsigma_parser::parse_sigma_yaml(&yaml).map_err(|error| error.to_string())?;
    trial.passes(|| {
        let mut engine = CorrelationEngine::new(CorrelationConfig::default());
        let added = engine.add_collection(&rules);
        added.map(|()| engine).map_err(|error| error.to_string())
    })
}

/// The correlation has no id, which would have it looked for among all others whenever it fires.
fn documents((id, rule): (usize, &Rule)) -> [Value; 2] {
    let (first, mut tests) = (&rule.first, Map::new());
    let mut test = |name: &str, value: Value| _ = tests.insert(name.into(), value);
    first.symbol.iter().for_each(|it| test("symbol", json!(it)));
    first.tag.iter().for_each(|it| test("tags", json!(it)));
    if let Some((low, high)) = first.price {
        test("price|gte", json!(low));
        test("price|lte", json!(high));
    }
    if let Some((low, high)) = first.volume {
        test("volume|gte", json!(low));
        test("volume|lte", json!(high));
    }
    if !first.venues.is_empty() {
        test("venue", json!(first.venues));
    }
    if tests.is_empty() {
        tests.insert("id|exists".into(), json!(true));
    }
    [
        json!({
            "title": "trade",
            "id": format!("d{id}"),
            "logsource": {"category": "trades"},
            "detection": {"selection": tests, "condition": "selection"},
        }),
        json!({
            "title": id.to_string(),
            "correlation": {
                "type": "event_count",
                "rules": [format!("d{id}")],
                "group-by": [rule.key],
                "timespan": format!("{}s", rule.millis),
                "condition": {"gte": THRESHOLD},
            },
        }),
    ]
}

impl Detector for CorrelationEngine {
    fn push(&mut self, event: &str, answers: &mut Answers) {
        let trade = Trade::read(event);
        let results = self.process_event_at(&trade, trade.ts);
        for result in results.iter().filter(|it| it.is_correlation()) {
            let rule = result.header.rule_title.parse().expect("it is a number");
            answers.add(rule, trade.id.as_bytes());
        }
    }
}

/// No rule searches by keyword, and no event is stored.
impl Event for Trade<'_> {
    fn get_field(&self, path: &str) -> Option<EventValue<'_>> {
        let text = |text| EventValue::Str(Cow::Borrowed(text));
        Some(match path {
            "id" => text(self.id),
            "symbol" => text(self.symbol),
            "venue" => text(self.venue),
            "price" => EventValue::Float(self.price),
            "volume" => EventValue::Int(self.volume),
            "tags" => EventValue::Array(self.tags().into_iter().map(text).collect()),
            _ => return None,
        })
    }

    fn any_string_value(&self, test: &dyn Fn(&str) -> bool) -> bool {
        self.all_string_values().iter().any(|text| test(text))
    }

    fn all_string_values(&self) -> Vec<Cow<'_, str>> {
        let texts = [self.id, self.symbol, self.venue].into_iter();
        texts.chain(self.tags()).map(Cow::Borrowed).collect()
    }

    fn to_json(&self) -> Value {
        let fields = ["id", "symbol", "venue", "price", "volume", "tags"].into_iter();
        fields
            .filter_map(|name| Some((name, self.get_field(name)?.to_json())))
            .collect()
    }
}
