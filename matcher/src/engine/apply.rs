//! Adds, edits, pauses and removes subscriptions; all of a script or none of it.
//!
//! A script may be too large to hold, so new subscriptions go in as they are read, and come out
//! again if a later one is refused. Edits, which cannot be undone, wait for the end.

use std::collections::BTreeMap;

use harken_lang::{Code, Declaration, Diagnostic, Name, Statement, Subscription, Topic};
use roaring::RoaringBitmap;

use super::mining::Declaring;
use super::{CohortId, Engine, Past};
use crate::catalog::{Applied, Body, Mode, Pause, Refusal};
use crate::index::LeafId;

/// A file with more errors than this is probably no script at all.
const MOST_ERRORS: usize = 20;

pub(super) struct Change {
    mode: Mode,
    tag: u64,
    added: RoaringBitmap,
    edits: BTreeMap<usize, Subscription>,
    named: RoaringBitmap,
    /// Unchanged, but paused on this shard alone.
    revived: Vec<usize>,
    declaring: Declaring,
    /// By owner: how many of the edits make a subscription fresh.
    freshened: BTreeMap<Name, u64>,
    errors: Vec<Diagnostic>,
}

impl Engine {
    /// Makes the subscriptions of `script`, which see the next event. `tag` is the caller's own,
    /// and comes back with each result; a subscription whose tag differs counts as changed.
    ///
    /// One that is changed keeps its state if that suits its new query. One that its user has
    /// paused stays paused. A declaration that changes takes along all that uses it, in the script
    /// or not, and a model then starts afresh.
    pub fn apply(
        &mut self,
        script: impl IntoIterator<Item = Result<impl Into<Statement>, Diagnostic>>,
        mode: Mode,
        tag: u64,
    ) -> Result<Applied, Vec<Diagnostic>> {
        self.apply_with(script, mode, tag, Past::Unseen)
    }

    /// Like [`Engine::apply`], but those that need the `past` form a [`Cohort`](super::Cohort).
    pub fn apply_with(
        &mut self,
        script: impl IntoIterator<Item = Result<impl Into<Statement>, Diagnostic>>,
        mode: Mode,
        tag: u64,
        past: Past,
    ) -> Result<Applied, Vec<Diagnostic>> {
        let mut change = self.begin_change(mode, tag, past);
        for statement in script {
            let outcome = statement.and_then(|it| match it.into() {
                Statement::Subscription(it) => self.take_in(it, None, &mut change).map(drop),
                Statement::Declaration(it) => self.take_declaration(&it, &mut change),
            });
            if change.gives_up(outcome.err()) {
                break;
            }
        }
        self.end_change(change)
    }

    /// Removes a subscription that no other reads.
    pub fn remove(&mut self, topic: &Topic) -> Result<(), Refusal> {
        let slot = self.slot_of(topic)?;
        self.catalog.check_unread(slot)?;
        self.remove_view(topic)?;
        self.stop(slot);
        self.clear_cost(slot);
        self.catalog.remove(slot);
        self.rights.lineage.forget_subscription(topic);
        Ok(())
    }

    /// Stops a subscription until it is resumed. Its state goes, open windows and deadlines
    /// included: what it would say of them would rest on events that it has not seen.
    pub fn pause(&mut self, topic: &Topic) -> Result<(), Refusal> {
        self.slot_of(topic)
            .map(|slot| self.suspend(slot, Pause::ByUser))
    }

    /// Starts a paused subscription as if it were new, whyever it was paused. Gives its cohort, if
    /// it needs the `past` and can wait for it: it cannot if something with state reads its topic.
    ///
    /// With several shards, one that no user has paused starts without its past: the others do not
    /// know of that pause. Pause it first to have it prepared.
    pub fn resume(&mut self, topic: &Topic, past: Past) -> Result<Option<CohortId>, Refusal> {
        let slot = self.slot_of(topic)?;
        if !self.catalog.info(slot).is_paused() {
            return Ok(None);
        }
        if self.is_paused_here(slot) {
            self.wake(slot);
            return Ok(None);
        }
        let (subscription, added) = (self.catalog.info(slot).compile(), RoaringBitmap::new());
        self.begin_cohort(past);
        if self.can_wait(slot, &added) {
            self.enrol_if_needed(slot, &subscription);
        }
        self.start(slot, &subscription, None);
        Ok(self.end_cohort(&added))
    }

    fn is_paused_here(&self, slot: usize) -> bool {
        let body = self.catalog.info(slot).entry.body;
        matches!(body, Body::Dormant { pause: Some(_), .. })
    }

    fn slot_of(&self, topic: &Topic) -> Result<usize, Refusal> {
        let slot = self.catalog.find(topic);
        slot.ok_or_else(|| Refusal::not_found("subscription", &topic.owner, &topic.name))
    }

    pub(super) fn begin_change(&mut self, mode: Mode, tag: u64, past: Past) -> Change {
        self.begin_cohort(past);
        Change {
            mode,
            tag,
            added: RoaringBitmap::new(),
            edits: BTreeMap::new(),
            named: RoaringBitmap::new(),
            revived: Vec::new(),
            declaring: Declaring::default(),
            freshened: BTreeMap::new(),
            errors: Vec::new(),
        }
    }

    pub(super) fn take_declaration(
        &mut self,
        declaration: &Declaration,
        change: &mut Change,
    ) -> Result<(), Diagnostic> {
        self.declare(declaration, change.mode, &mut change.declaring)
    }

    /// Gives the subscription back unless the change still needs it. `leaf` is that of its first step.
    pub(super) fn take_in(
        &mut self,
        subscription: Subscription,
        leaf: Option<LeafId>,
        change: &mut Change,
    ) -> Result<Option<Subscription>, Diagnostic> {
        let held = self.catalog.find(subscription.topic());
        if held.is_some_and(|slot| !change.named.insert(slot as u32)) {
            let message = format!(
                "two subscriptions are named `{}`",
                subscription.topic().name
            );
            return Err(subscription.refusal(
                Code::NameTaken,
                subscription.name_place(),
                message,
                "rename one".into(),
            ));
        }
        self.catalog
            .check_name(&subscription, held, change.mode, change.tag)?;
        self.check_topics_allowed(&subscription)?;
        self.check_counts(&subscription, held, change.tag, &mut change.freshened)?;
        self.admit_mining(&subscription, change.mode, &mut change.declaring)?;
        self.catalog.check_reads(
            &subscription,
            &change.edits,
            (!self.is_lenient).then_some(&self.tables),
        )?;
        match held {
            Some(slot) if self.catalog.is_same(slot, &subscription, change.tag) => {
                if change.mode != Mode::Add && self.is_paused_here(slot) {
                    change.revived.push(slot);
                }
            }
            Some(slot) => return Ok(change.edits.insert(slot, subscription)),
            None => {
                let shard = self.first_shard(&subscription);
                let slot = self.catalog.insert(&subscription, change.tag, shard);
                self.enrol_if_needed(slot, &subscription);
                self.start(slot, &subscription, leaf);
                change.added.insert(slot as u32);
                change.named.insert(slot as u32);
            }
        }
        Ok(Some(subscription))
    }

    pub(super) fn end_change(&mut self, mut change: Change) -> Result<Applied, Vec<Diagnostic>> {
        let mut relinked = BTreeMap::new();
        if change.errors.is_empty() {
            match self.relink(&change.declaring, &mut change.edits) {
                Ok(others) => relinked = others,
                Err(error) => change.errors.push(error),
            }
        }
        if !change.errors.is_empty() {
            let added = change.added.iter();
            let mut added: Vec<_> = added
                .map(|slot| self.catalog.info(slot as usize).entry.target)
                .collect();
            added.sort();
            for newest in added.into_iter().rev() {
                self.stop(newest.slot());
                self.catalog.remove(newest.slot());
            }
            self.cohorts.abandon();
            self.undeclare(change.declaring);
            return Err(change.errors);
        }
        self.put_together(&change.added);
        change.revived.iter().for_each(|slot| self.wake(*slot));
        let (added, mut changed) = (change.added.len() as usize, change.edits.len());
        let mut applied = self.edit(change.edits, change.tag, &change.added);
        for (slot, subscription) in relinked {
            let tag = self.catalog.info(slot).tag();
            let edited = self.edit([(slot, subscription)].into(), tag, &change.added);
            if !change.added.contains(slot as u32) {
                change.named.insert(slot as u32);
                changed += 1;
                applied.kept += edited.kept;
                applied.reset += edited.reset;
            }
        }
        self.forget_replaced(&change.declaring);
        Ok(Applied {
            added,
            changed,
            unchanged: change.named.len() as usize - added - changed,
            declared: change.declaring.count,
            cohort: self.end_cohort(&change.added),
            ..applied
        })
    }
}

impl Change {
    /// Notes an error, and says whether there are now enough.
    pub(super) fn gives_up(&mut self, error: Option<Diagnostic>) -> bool {
        // After an error, a missing topic is most likely the one that was refused.
        let is_news = |error: &Diagnostic| {
            self.errors.is_empty() || error.code() != Code::UnknownTopic.as_str()
        };
        // Every further subscription would say the same.
        let is_full = error
            .as_ref()
            .is_some_and(|it| it.code() == Code::Quota.as_str());
        self.errors.extend(error.filter(is_news));
        is_full || self.errors.len() >= MOST_ERRORS
    }
}
