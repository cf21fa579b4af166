//! Which subscriptions are the same as one, narrower, wider, or close to it.
//!
//! **Internal to harken:** any release may change this crate. Programs use `harken-sdk`.
//!
//! Invariant: an implication that is claimed holds for all events, lists and nulls included. One
//! that cannot be proved within a budget is not claimed.
//!
//! | module | job |
//! |---|---|
//! | `values`, `feature`, `glob` | sets of single values, and when some sets cover another |
//! | `formula`, `lower` | conditions over such sets, free of their spelling |
//! | `solve`, `witness` | implication, and an example that refutes most pairs at a glance |
//! | `outline` | what two queries must have in common, and what may be narrower in one |
//! | `sieve`, `terms`, `index` | candidates, without comparing all pairs |
//! | `reads` | what a definition gives away under a policy |
//! | `account` | what two share and how they differ, in words |
//!
//! ```
//! use harken_kinship::{Definition, Index, Relation};
//! use harken_lang::Script;
//!
//! let text = "subscription late  = from flights where delay > 60;
//!             subscription later = from flights where 120 <= delay and origin = 'JFK';";
//! let all = Vec::from_iter(Script::new("all.hk", text.as_bytes()).map(Result::unwrap));
//! let mut index = Index::default();
//! all.iter().for_each(|it| index.put(Definition::of(it)));
//!
//! let links = index.similar(all[0].topic(), &|_| true);
//! assert_eq!((&links[0].topic, links[0].relation), (all[1].topic(), Relation::Narrower));
//! ```

mod account;
mod definition;
mod digest;
mod feature;
mod formula;
mod glob;
mod index;
mod lower;
mod outline;
mod reads;
mod sieve;
mod solve;
mod terms;
mod values;
mod witness;

pub use account::Account;
pub use definition::Definition;
pub use index::{Entry, Index, Link, Relation, Visible};
