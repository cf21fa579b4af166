//! The harken query language.
//!
//! **Internal to harken:** any release may change this crate. Programs use `harken-sdk`.
//!
//! A [`Script`] is split into statements. Each is parsed (`syntax`), its names and sorts are
//! resolved (`check`), and the checked query ([`ir`]) is simplified and given its tier ([`plan`]).
//! The [`reference`](mod@reference) evaluator runs checked queries slowly and obviously; the engine runs plans,
//! and is held to it.
//!
//! A statement may also be a [`Declaration`]: an aggregate, a model type or a model. Those that a
//! script can name are its [`Library`].
//!
//! A [`policy`] says what each owner may see of an event.
//!
//! This crate knows nothing of indexes, files or NATS.
//!
//! ```
//! use harken_lang::{Script, Tier};
//!
//! let text = "from flights where origin = $airport and dep_delay > 60";
//! let mut script = Script::new("late.hk", text.as_bytes()).bind("airport", "JFK".into());
//! assert_eq!(script.next().unwrap().unwrap().tier(), Tier::Filter);
//! ```

mod check;
mod declaration;
mod diagnostic;
#[doc(hidden)]
pub mod eval;
mod event;
#[doc(hidden)]
pub mod ir;
mod library;
pub mod limits;
#[doc(hidden)]
pub mod plan;
pub mod policy;
pub mod reference;
mod script;
mod statement;
mod subject;
mod subscription;
mod syntax;
mod table;
#[doc(hidden)]
pub mod text;
mod time;
mod value;
mod why;

pub use declaration::{Declaration, DeclarationKind};
pub use diagnostic::{Code, Diagnostic, Invalid, nearest};
pub use event::Event;
pub use library::Library;
pub use plan::Tier;
pub use script::Script;
pub use statement::Statement;
pub use subject::{Name, Pattern, Topic};
pub use subscription::{Place, Subscription};
#[doc(hidden)]
pub use syntax::rewrite::{Part, Slot, rewrite, spelt};
pub use table::{Table, TableError, TableName, Tables};
pub use time::{Duration, Time};
#[doc(hidden)]
pub use value::ExactSum;
pub use value::{Number, Object, Path, Segment, Text, Value};
pub use why::{Why, why};

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..proptest::test_runner::Config::with_cases(cases)
    }
}
