//! harken, through its public API. A subscription's tag is its id.

use harken_lang::Script;
use harken_matcher::{Engine, Input, Mode};

use super::{Ids, Matcher};
use crate::Outcome;
use crate::workload::{SUBJECT, Workload};

pub(super) fn load(workload: &Workload, ids: Ids<'_>) -> Outcome<Engine> {
    let text: String = ids.map(|id| workload.statement(id)).collect();
    let mut engine = Engine::new();
    for (subscription, id) in Script::new("filters.hk", text.as_bytes()).zip(0..) {
        let applied = engine.apply([subscription], Mode::Add, id);
        applied.map_err(|errors| errors[0].message().to_owned())?;
    }
    Ok(engine)
}

impl Matcher for Engine {
    fn find(&mut self, event: &[u8], ids: &mut Vec<u32>) {
        let input = Input::new(SUBJECT, event);
        self.push(input, &mut |result| ids.push(result.tag() as u32))
            .expect("generated events are valid");
    }
}
