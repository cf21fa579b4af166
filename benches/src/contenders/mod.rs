//! harken and its peers behind one trait: JSON bytes in, subscription ids out.

mod a_tree;
mod counting;
mod harken;
mod quamina;
mod scan;
mod slots;

use serde::{Deserialize, Serialize};

use crate::Outcome;
use crate::workload::{Family, Workload};

/// The subscriptions to load: 0, 1, 2 and so on.
type Ids<'a> = &'a mut dyn Iterator<Item = u32>;

pub(crate) trait Matcher {
    /// Appends the id of each subscription that `event` meets, in any order.
    fn find(&mut self, event: &[u8], ids: &mut Vec<u32>);
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub(crate) enum Contender {
    Harken,
    Scan,
    ATree,
    Quamina,
    Counting,
}

impl Contender {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Contender::Harken => "harken",
            Contender::Scan => "linear scan",
            Contender::ATree => "a-tree",
            Contender::Quamina => "quamina",
            Contender::Counting => "textbook counting",
        }
    }

    /// Whether the targets are set against it. Textbook counting is a design that harken
    /// turned down, shown to say why.
    pub(crate) fn is_peer(self) -> bool {
        !matches!(self, Contender::Harken | Contender::Counting)
    }

    pub(crate) fn can_express(self, family: Family) -> bool {
        family != Family::Targeting || !matches!(self, Contender::Quamina | Contender::Counting)
    }

    pub(crate) fn load(self, workload: &Workload, ids: Ids<'_>) -> Outcome<Box<dyn Matcher>> {
        Ok(match self {
            Contender::Harken => Box::new(harken::load(workload, ids)?),
            Contender::Scan => Box::new(scan::Scan::load(workload, ids)),
            Contender::ATree => Box::new(a_tree::Tree::load(workload, ids)?),
            Contender::Quamina => Box::new(quamina::load(workload, ids)?),
            Contender::Counting => Box::new(counting::Counting::load(workload, ids)?),
        })
    }
}
