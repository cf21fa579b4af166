//! Policies: who may see which events, and which of their fields.
//!
//! A [`Policy`] is a file of statements, compiled. A [`Clearance`] is what it gives one owner at one
//! moment. That masks an event slowly and obviously; the engine's gate is held to it.
//!
//! ```
//! use harken_lang::Tables;
//! use harken_lang::policy::Policy;
//!
//! let text = "admin root; allow ann on staff where region = 'EU' hide salary;";
//! let policy = Policy::parse("policy.hk", text).unwrap();
//! let ann = policy.clearance(&"ann".parse().unwrap(), &Tables::new());
//!
//! let shown = ann.show("staff", br#"{"region":"EU","salary":5}"#, None, &[]);
//! assert_eq!(*shown.unwrap(), *br#"{"region":"EU"}"#);
//! assert_eq!(ann.show("staff", br#"{"region":"US"}"#, None, &[]), None);
//! ```

mod clearance;
mod compile;
mod decision;
mod mask;
mod outline;
mod rule;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use clearance::Clearance;
pub use decision::Decision;
#[doc(hidden)]
pub use mask::Mask;
#[doc(hidden)]
pub use outline::Outline;
pub use rule::Rule;

use crate::{Diagnostic, Name, Pattern, Tables, Time};

/// A policy that has passed the checker. Whatever it does not allow is denied.
#[derive(Debug, Default)]
pub struct Policy {
    origin: String,
    text: String,
    admins: Vec<Name>,
    rules: Vec<Arc<Rule>>,
    /// Of everyone whom it names.
    grants: BTreeMap<Name, Grants>,
    warnings: Vec<Diagnostic>,
}

#[derive(Debug, Default)]
struct Grants {
    is_admin: bool,
    rules: Vec<usize>,
    publishes: Vec<Pattern>,
}

impl Policy {
    /// Compiles `text`, or gives its first errors. Diagnostics call it `origin`.
    pub fn parse(origin: &str, text: &str) -> Result<Policy, Vec<Diagnostic>> {
        compile::compile(origin, text)
    }

    /// The name of its file.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// As it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What is legal in it, but probably not meant.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Those who see everything, as they were named. The tables that rules read are the first one's.
    pub fn admins(&self) -> &[Name] {
        &self.admins
    }

    /// Whether `owner` is among the admins.
    pub fn is_admin(&self, owner: &Name) -> bool {
        self.grants.get(owner).is_some_and(|it| it.is_admin)
    }

    /// Everyone whom it names, directly or in a role, in the order of names.
    pub fn owners(&self) -> impl Iterator<Item = &Name> {
        self.grants.keys()
    }

    /// The subjects that `allow … to publish` names for `owner`.
    pub fn publishes(&self, owner: &Name) -> impl Iterator<Item = &Pattern> + use<'_> {
        let grants = self.grants.get(owner);
        grants.into_iter().flat_map(|it| &it.publishes)
    }

    /// Its `allow … on` statements, in order.
    pub fn rules(&self) -> &[Arc<Rule>] {
        &self.rules
    }

    /// The places among [`Policy::rules`] of those that name `owner`.
    pub fn rules_of(&self, owner: &Name) -> &[usize] {
        self.grants.get(owner).map_or(&[], |it| &it.rules)
    }

    /// What `owner` may see with these tables, while no grant has run out.
    pub fn clearance(&self, owner: &Name, tables: &Tables) -> Clearance {
        self.clearance_at(owner, tables.clone(), &[], Time::MIN)
    }

    /// Like [`Policy::clearance`] at `now`, given when each rule runs out.
    #[doc(hidden)]
    pub fn clearance_at(
        &self,
        owner: &Name,
        tables: Tables,
        expiries: &[Option<Time>],
        now: Time,
    ) -> Clearance {
        if self.is_admin(owner) {
            return Clearance::of_admin(owner);
        }
        let until = |at: usize| expiries.get(at).copied().flatten();
        let rules = self.rules_of(owner).iter();
        let rules = rules.map(|&at| (self.rules[at].clone(), until(at)));
        Clearance::limited(owner, rules.collect(), tables, now)
    }
}
