//! harken, through its public API. Subscriptions are numbered in the order in which they were made.

use harken_lang::Script;
use harken_matcher::{Engine, Input, Mode};

use super::{Ids, Matcher};
use crate::Outcome;
use crate::workload::{SUBJECT, Workload};

pub(super) fn load(workload: &Workload, ids: Ids<'_>) -> Outcome<Engine> {
    let text: String = ids.map(|id| workload.statement(id)).collect();
    let mut engine = Engine::new();
    let applied = engine.apply(Script::new("filters.hk", text.as_bytes()), Mode::Add, 0);
    applied.map_err(|errors| errors[0].message().to_owned())?;
    Ok(engine)
}

impl Matcher for Engine {
    fn find(&mut self, event: &[u8], ids: &mut Vec<u32>) {
        let input = Input::new(SUBJECT, event);
        self.push(input, &mut |result| ids.push(result.serial() as u32 - 1))
            .expect("generated events are valid");
    }
}
