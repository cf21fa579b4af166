//! Makes a large change in slices between events, and then all at once.
//!
//! Most of the work of a new subscription is entering its condition in the index. A condition that
//! nothing is attached to gives no result, so that can be done ahead.

use harken_lang::{Declaration, Diagnostic, Subscription};

use super::{Engine, Past};
use crate::catalog::{Applied, Mode};
use crate::index::LeafId;
use crate::tiers;

/// Compiled subscriptions on their way into one engine.
///
/// Once staged, it must be committed or discarded, or that engine keeps their conditions for good.
/// It then still owns the subscriptions: drop it on a thread that has the time.
#[must_use]
pub struct Staged {
    declarations: Vec<Declaration>,
    subscriptions: Vec<Subscription>,
    /// For as many as are staged: the leaf of the first step, and the program if there is one.
    /// Nothing for those that are bound for another shard.
    held: Vec<Option<(LeafId, Option<u32>)>>,
    /// Those that a commit is done with.
    spent: Vec<Subscription>,
}

impl Staged {
    /// With none of them staged yet.
    pub fn new(subscriptions: Vec<Subscription>) -> Staged {
        Staged {
            held: Vec::with_capacity(subscriptions.len()),
            declarations: Vec::new(),
            subscriptions,
            spent: Vec::new(),
        }
    }

    /// Has it make the declarations of the same file too.
    pub fn declaring(self, declarations: Vec<Declaration>) -> Staged {
        Staged {
            declarations,
            ..self
        }
    }

    /// Those that it is yet to add, in order.
    pub fn subscriptions(&self) -> &[Subscription] {
        &self.subscriptions
    }
}

impl Engine {
    /// Does part of the work for up to `count` more subscriptions, and says whether any are left.
    /// Neither results, nor what later changes do, depend on whether or when this is called.
    pub fn stage(&mut self, staged: &mut Staged, count: usize) -> bool {
        for subscription in staged.subscriptions[staged.held.len()..].iter().take(count) {
            let (plan, query) = (subscription.plan(), &subscription.plan().query);
            if !self.shards.runs(self.first_shard(subscription)) {
                staged.held.push(None);
                continue;
            }
            staged
                .held
                .push(Some(match tiers::needs_only_the_index(plan) {
                    true => (
                        self.index
                            .acquire(&query.first.sources, query.first.condition.conjuncts()),
                        None,
                    ),
                    false => (
                        self.index
                            .acquire(&query.first.sources, &tiers::first_step(query)),
                        Some(self.tiers.acquire_program(plan, &mut self.index)),
                    ),
                }));
        }
        staged.held.len() < staged.subscriptions.len()
    }

    /// Does just what [`Engine::apply_with`] would, but for the work that staging has done.
    pub fn commit(
        &mut self,
        staged: &mut Staged,
        mode: Mode,
        tag: u64,
        past: Past,
    ) -> Result<Applied, Vec<Diagnostic>> {
        let mut change = self.begin_change(mode, tag, past);
        for declaration in &staged.declarations {
            let outcome = self.take_declaration(declaration, &mut change);
            if change.gives_up(outcome.err()) {
                break;
            }
        }
        let mut ahead = std::mem::take(&mut staged.subscriptions).into_iter();
        let mut leaves = staged.held.iter().map(|it| it.map(|(leaf, _)| leaf));
        let mut spent = Vec::with_capacity(ahead.len());
        for subscription in ahead.by_ref() {
            let outcome = self.take_in(subscription, leaves.next().flatten(), &mut change);
            if change.gives_up(outcome.map(|it| spent.extend(it)).err()) {
                break;
            }
        }
        spent.extend(ahead);
        staged.spent = spent;
        let outcome = self.end_change(change);
        self.discard(staged);
        outcome
    }

    /// Undoes the staging.
    pub fn discard(&mut self, staged: &mut Staged) {
        for (leaf, program) in staged.held.drain(..).flatten() {
            self.index.release(leaf);
            program
                .into_iter()
                .for_each(|it| self.tiers.release_program(it, &mut self.index));
        }
    }
}
