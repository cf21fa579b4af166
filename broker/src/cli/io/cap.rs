//! The `--state-cap` flag.

use std::num::NonZeroUsize;

const USUAL_ENTRIES: usize = 1_000_000;

#[derive(Default, clap::Args)]
pub(crate) struct StateCap {
    /// Pause a subscription that holds more than this many entries of state [default: 1000000]
    #[arg(long, value_name = "N")]
    state_cap: Option<NonZeroUsize>,
}

impl StateCap {
    pub(crate) fn entries(&self) -> usize {
        self.state_cap.map_or(USUAL_ENTRIES, NonZeroUsize::get)
    }
}
