//! The trait that an algorithm implements, and what describes and drives one.

mod call;
mod error;
mod kind;
mod parameter;
mod registry;
mod run;

use harken_lang::Value;

pub use call::{Call, Fault, Job, Lane, Output, Work};
pub use error::SetupError;
pub use kind::{Flow, ModelType, Task};
pub use parameter::{Argument, Parameter, Settings};
pub use registry::{Instance, Registry};
pub use run::{Run, Taken};

use crate::RestoreError;

/// The state of one instance, which its tasks share, and what the tasks do to it.
///
/// A model must be a pure function of the calls that it gets: no clock, no hash order in its
/// output, and randomness only from a [`Random`](crate::Random) that it saves. It must be `Clone`.
pub trait Model: Duplicate + Send + Sync + 'static {
    /// An event, which is an object, reaches [`Call::task`]. After [`Fault::Unfit`], the state
    /// must be as it was.
    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault>;

    /// The oldest event that entered in this [`Call::lane`] without a fault leaves the window.
    /// Only a task that [forgets](Task::forgetting) is told.
    fn leave(&mut self, _call: &mut Call<'_>, _event: &Value) -> Result<(), Fault> {
        Ok(())
    }

    /// The window reports. Only a task that [reports](Task::reporting) is told.
    fn report(&mut self, _call: &mut Call<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// Takes in the outcome of work that it [deferred](Call::defer). Outcomes come in the order
    /// of their jobs, but any other call may come between a job and its outcome.
    fn resume(&mut self, _call: &mut Call<'_>, _outcome: &[u8]) -> Result<(), Fault> {
        Ok(())
    }

    /// Drops what it keeps for this lane alone. Its events will not leave.
    fn close(&mut self, _lane: Lane) {}

    /// How many entries of state it holds. This is asked after every event, so it must be quick.
    fn entries(&self) -> usize;

    /// The present state, for people to read.
    fn describe(&self) -> Value;

    /// The whole state, in the layout of [`ModelType::version`]. See [`state`](crate::state).
    fn save(&self) -> Vec<u8>;

    /// Takes back what was saved in layout `version`, which is never newer than the type's.
    /// `self` is new, and was made with the same parameters.
    fn restore(&mut self, version: u32, saved: &[u8]) -> Result<(), RestoreError>;
}

mod sealed {
    /// `Clone` for a model whose type is not known.
    pub trait Duplicate {
        fn duplicate(&self) -> std::sync::Arc<dyn super::Model>;
    }

    impl<M: super::Model + Clone> Duplicate for M {
        fn duplicate(&self) -> std::sync::Arc<dyn super::Model> {
            std::sync::Arc::new(self.clone())
        }
    }
}
use sealed::Duplicate;
