//! What a policy means, written apart from the product's masks: on parsed values, rule by rule.

use harken_lang::reference::Reference;
use harken_lang::{Name, Table, Value};

use super::{name, rule_text};
use crate::drive::{Event, compile, reference};

pub(super) struct Rule {
    pub owners: &'static str,
    pub source: &'static str,
    pub condition: String,
    pub hidden: Vec<&'static str>,
}

pub(super) struct Model {
    pub rules: Vec<Rule>,
    /// The admin's, with its name.
    pub table: (&'static str, Table),
}

impl Model {
    pub(super) fn text(&self) -> String {
        let rules = self.rules.iter();
        let rules = rules.map(|it| rule_text(it.owners, it.source, &it.condition, &it.hidden));
        format!(
            "admin root; role both = ann, bob;\n{}",
            rules.collect::<String>()
        )
    }

    /// Each event as `owner` sees it, if she does.
    pub(super) fn seen_by(&self, owner: &str, events: &[Event]) -> Vec<Option<Event>> {
        let is_hers = |it: &&Rule| it.owners == owner || (it.owners == "both" && owner != "eve");
        let rules = self.rules.iter().filter(is_hers).map(|it| {
            let text = format!("from {} where {}", it.source, it.condition);
            (it, compile(&text))
        });
        let rules = Vec::from_iter(rules);
        let seen = |event: &Event| {
            let allowing = rules.iter().filter(|(_, query)| {
                let mut slow = Reference::new();
                slow.put_table(&Name::default(), &name(self.table.0), self.table.1.clone());
                !reference(slow, query.clone(), std::slice::from_ref(event)).is_empty()
            });
            let mut masks = Vec::from_iter(allowing.map(|it| &it.0.hidden[..]));
            masks.extend((owner == "root").then_some(&[][..]));
            let data = Value::from_json(event.json.as_bytes()).unwrap();
            (!masks.is_empty()).then(|| Event {
                json: without(&data, "", &masks),
                ..event.clone()
            })
        };
        events.iter().map(seen).collect()
    }
}

/// The JSON of `value`, which lies at `place`, less what every one of `masks` hides.
fn without(value: &Value, place: &str, masks: &[&[&str]]) -> String {
    match value {
        Value::List(all) => {
            let all = all.iter().map(|it| without(it, place, masks));
            format!("[{}]", Vec::from_iter(all).join(","))
        }
        Value::Object(members) => {
            let kept = members.iter().filter_map(|(key, value)| {
                let place = format!("{place}{key}.");
                let hides = |it: &&[&str]| it.iter().any(|it| place.starts_with(&format!("{it}.")));
                let member = || format!("\"{key}\":{}", without(value, &place, masks));
                (!masks.iter().all(hides)).then(member)
            });
            format!("{{{}}}", Vec::from_iter(kept).join(","))
        }
        _ => value.to_string(),
    }
}
