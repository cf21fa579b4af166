//! A broker that adds content and time to NATS.
//!
//! This library is the body of the `harken` binary, and any release may change it. Programs that
//! talk to a broker use `harken-sdk`.

mod cli;
mod clock;
mod gateway;
mod permissions;
mod secret;
mod serve;
mod sync;
mod text;

#[doc(hidden)]
pub use cli::main;
