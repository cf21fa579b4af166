//! Provisional results from as much of the input as a budget allows.
//!
//! **Internal to harken:** any release may change this crate. Programs use `harken-sdk`.
//!
//! A [`Lane`] is a pure function of its seed and of what it is told. It does no I/O, reads no
//! clock, and lets no hash order reach its output.
//!
//! | module | job |
//! |---|---|
//! | `strategy`, `absence` | how a query is shed, or why it cannot be |
//! | `lane`, `member` | route events, put them in order, and note what was missed |
//! | `glance` | the cheap look at an event, on which shedding is decided |
//! | `budget` | shares work out by priority |
//! | `coverage`, `blindness` | how much of a span was seen, and up to when something was not |
//! | `odds` | how likely an event is to find a partner |
//! | `methods` | what is done with an event, for each strategy |
//!
//! ```
//! use harken_lang::{Script, Time};
//! use harken_shedding::{Budget, Lane, Offer};
//!
//! let mut script = Script::new("late.hk", "from flights where delay > 60".as_bytes());
//! let mut lane = Lane::new(1);
//! lane.add(script.next().unwrap().unwrap(), 0, 0).unwrap();
//! lane.set_budget(Budget::per_second(1000.0));
//!
//! let mut results = Vec::new();
//! let event = Offer::new("flights", br#"{"delay":95}"#, Time::from_nanos(1), 7);
//! lane.offer(event, &mut results).unwrap();
//! assert_eq!((results[0].causes[0], results[0].share), (7, 1.0));
//! ```

mod absence;
mod blindness;
mod budget;
mod coverage;
mod glance;
mod io;
mod lane;
mod member;
mod methods;
mod odds;
mod strategy;

pub use budget::Budget;
pub use io::{Bound, Gap, Offer, Provisional, Totals, Unreadable};
pub use lane::Lane;
pub use strategy::{Strategy, Unfit, classify};
