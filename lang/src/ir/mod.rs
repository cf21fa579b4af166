//! Checked queries: every name is a numbered variable, and every parameter is its value.
//!
//! The two sorts are gone too. Times and durations are whole numbers of nanoseconds, and the
//! checker has put in a conversion wherever one becomes data.

mod display;
mod ending;
mod expr;
mod function;
mod query;
mod script;
mod window;

pub use display::shown_sources;
pub use ending::*;
pub use expr::*;
pub use function::*;
pub use query::*;
pub use script::*;
pub use window::*;
