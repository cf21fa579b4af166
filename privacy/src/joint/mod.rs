//! Adds up three or more organisations' counts and sums, and reveals only the total.
//!
//! A round has two steps. First each member offers each other a fresh X25519 key, sealed and bound
//! to the round, its roster and its question. Then each pair derives masks from its two keys,
//! which one adds to its figures and the other subtracts, modulo 2¹²⁸. A share is uniformly random
//! to whoever lacks one of its masks, and the masks cancel only in the sum of all shares.
//!
//! Invariant: a fresh key masks one share, once. An old offer that is replayed gives a mask that
//! nobody can take off. If a member is missing, the round gives nothing.
//!
//! Members who collude with the asker learn the sum of the other members' figures, and no more.
//!
//! ```
//! use harken_privacy::channel::Identity;
//! use harken_privacy::joint::{Measure, Member, Question, Round, Subtotals};
//!
//! let banks = [(); 3].map(|()| Identity::generate());
//! let question = Question::new(vec![Measure::Count])?;
//! let round = Round::new(b"round 1", &question, banks.iter().map(Identity::public))?;
//!
//! let (mut members, mut post) = (Vec::new(), Vec::new());
//! for bank in &banks {
//!     let (member, offers) = Member::join(bank, &round)?;
//!     members.push(member);
//!     post.extend(offers.into_iter().map(|(to, offer)| (to, (bank.public(), offer))));
//! }
//! let mut shares = Vec::new();
//! for (bank, member) in banks.iter().zip(members) {
//!     let mine = post.iter().filter(|(to, _)| *to == bank.public());
//!     let offers: Vec<_> = mine.map(|(_, offer)| offer.clone()).collect();
//!     let mut subtotals = Subtotals::new(&question);
//!     subtotals.add(&serde_json::json!({"case": 1}));
//!     shares.push((bank.public(), member.contribute(bank, &offers, &subtotals)?));
//! }
//! assert_eq!(round.total(&shares)?[0].values, [3.0]);
//! # Ok::<(), harken_privacy::Error>(())
//! ```

mod budget;
mod member;
mod noise;
mod question;
mod round;
mod subtotals;

pub use self::budget::{Epsilon, Ledger};
pub use self::member::Member;
pub use self::question::{Measure, Question};
pub use self::round::{Round, Total};
pub use self::subtotals::Subtotals;
