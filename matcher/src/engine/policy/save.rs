//! Rights in a checkpoint. The policy is stored as its text.

use std::collections::BTreeMap;
use std::sync::Arc;

use harken_lang::policy::Policy;
use harken_lang::{Name, Time};

use super::Rights;
use super::gate::Gate;
use super::lineage::Lineage;
use super::loss::Loss;
use super::witness::Seen;
use crate::checkpoint::{Codec, Read, Reader, Writer, codec, damaged, require};
use crate::engine::Engine;

#[derive(Default)]
pub(in crate::engine) struct SavedRights {
    gate: Option<SavedGate>,
    losses: BTreeMap<Name, Loss>,
    lineage: Lineage,
}

struct SavedGate {
    policy: Arc<Policy>,
    expiries: Vec<Option<Time>>,
    now: Time,
    /// Each with the place of its rule, and its owner.
    witnesses: Vec<(u32, Name, Seen)>,
}

codec!(SavedRights {
    gate,
    losses,
    lineage
});
codec!(SavedGate {
    policy,
    expiries,
    now,
    witnesses
});

impl Codec for Arc<Policy> {
    fn write(&self, out: &mut Writer) {
        out.bytes(self.origin().as_bytes());
        out.bytes(self.text().as_bytes());
    }

    fn read(input: &mut Reader<'_>) -> Read<Arc<Policy>> {
        let policy = Policy::parse(input.text()?, input.text()?).map(Arc::new);
        policy.map_err(|errors| damaged(format_args!("its policy is refused: {}", errors[0])))
    }
}

impl Rights {
    pub(in crate::engine) fn save(&self) -> SavedRights {
        let gate = self.gate.as_ref().map(|gate| {
            let witnesses = gate.witnesses.iter();
            SavedGate {
                policy: gate.policy.clone(),
                expiries: gate.expiries.clone(),
                now: gate.now,
                witnesses: witnesses
                    .map(|it| (it.0, it.1.clone(), it.2.clone()))
                    .collect(),
            }
        });
        SavedRights {
            gate,
            losses: self.losses.clone(),
            lineage: self.lineage.clone(),
        }
    }
}

impl Engine {
    /// Once all subscriptions run again.
    pub(in crate::engine) fn restore_rights(&mut self, saved: SavedRights) -> Read<()> {
        (self.rights.losses, self.rights.lineage) = (saved.losses, saved.lineage);
        let Some(saved) = saved.gate else {
            return Ok(());
        };
        let fits = saved.expiries.len() == saved.policy.rules().len();
        require(fits, "its policy has other rules than were saved")?;
        let mut gate = Gate::new(saved.policy, saved.expiries, saved.now, &mut self.index);
        for (rule, owner, seen) in saved.witnesses {
            gate.witnesses.adopt(rule, owner, &seen);
        }
        self.install_gate(gate);
        Ok(())
    }
}
