//! The `quamina` crate: one automaton for all patterns. A pattern is a conjunction of fields.

use quamina::{Quamina, QuaminaBuilder};

use super::{Ids, Matcher};
use crate::Outcome;
use crate::workload::{Attribute, Test, Workload};

/// Its default of 10 MB would refuse sizes that it can run.
const ARENA_BYTES: usize = 2 << 30;

pub(super) fn load(workload: &Workload, ids: Ids<'_>) -> Outcome<Quamina<u32>> {
    let builder = QuaminaBuilder::new().with_arena_byte_budget(ARENA_BYTES);
    let mut quamina = builder.build().map_err(|error| error.to_string())?;
    for id in ids {
        let condition = workload.condition(id);
        let tests = condition.conjuncts().ok_or("not a conjunction")?;
        let fields: Vec<_> = tests
            .into_iter()
            .map(|(attribute, test)| field(&workload.attributes()[attribute], test))
            .collect();
        let added = quamina.add_pattern(id, &format!("{{{}}}", fields.join(",")));
        added.map_err(|error| format!("refused a subscription: {error}"))?;
    }
    Ok(quamina)
}

fn field(attribute: &Attribute, test: &Test) -> String {
    let allowed = match test {
        Test::Equals(value) => attribute.literal(*value),
        Test::Between(low, high) => {
            let (low, high) = (attribute.literal(*low), attribute.literal(*high));
            format!(r#"{{"numeric":[">=",{low},"<=",{high}]}}"#)
        }
        Test::In(values) | Test::Overlaps(values) => attribute.literals(values),
    };
    format!(r#""{}":[{allowed}]"#, attribute.name)
}

impl Matcher for Quamina<u32> {
    fn find(&mut self, event: &[u8], ids: &mut Vec<u32>) {
        ids.extend(
            self.matches_for_event(event)
                .expect("generated events are valid"),
        );
    }
}
