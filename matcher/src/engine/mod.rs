//! The engine's face: subscriptions, tables, sources and events in; results out.

mod apply;
mod buffer;
mod clock;
mod cohort;
mod cost;
mod domain;
mod edit;
mod flow;
mod io;
mod live;
mod mining;
mod policy;
mod quota;
mod results;
mod save;
mod serve;
mod shard;
mod sharing;
mod source_clocks;
mod stage;
mod unsettled;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use clock::Clocks;
pub use clock::Timing;
use cohort::Cohorts;
pub use cohort::{Cohort, Past};
pub use cost::Cost;
use domain::Domains;
use harken_lang::{Name, Object, Path, Table, TableName, Tables, Tier, Time, Topic, Value};
pub use io::{Input, Notice, Output, TimeField};
use mining::Mining;
pub use mining::{Job, ModelState, Worker};
pub use policy::PolicyApplied;
use policy::{Rights, RowChange, Shown};
use quota::Quotas;
pub use quota::{Quota, Usage};
use results::Composite;
use shard::{Exchange, Shards};
pub use shard::{MOST_SHARDS, ShardError};
pub(crate) use sharing::aliases;
pub use source_clocks::{Dating, SourceClocks};
pub use stage::Staged;

use crate::catalog::{Body, Catalog, Info, Refusal};
use crate::checkpoint::Revision;
use crate::index::Index;
use crate::reader::Record;
use crate::target::Target;
pub use crate::tiers::CohortId;
use crate::tiers::{Context, Drafts, Holding, Scratch, Tiers};

/// Matches events against subscriptions. Equal calls give equal results, in equal order.
#[derive(Default)]
pub struct Engine {
    catalog: Catalog,
    index: Index,
    tiers: Tiers,
    /// Shared with waiting events, which read them as they were at arrival.
    tables: Arc<Tables>,
    is_lenient: bool,
    /// Of the tables that have not changed since the last checkpoint.
    table_revisions: BTreeMap<TableName, Revision>,
    time_fields: Vec<Path>,
    /// Only a live engine has clocks.
    clocks: Option<Clocks>,

    domains: Domains,
    cohorts: Cohorts,
    mining: Mining,
    quotas: Quotas,
    rights: Rights,
    shards: Shards,
    exchange: Exchange,
    /// Results that are yet to be read as events.
    composites: VecDeque<Composite>,
    notices: Vec<Notice>,
    arrived: u64,
    /// How many tables and jobs have given results since the last event arrived.
    asides: u32,
    released: u64,
    // Kept between events for their memory.
    spare: Option<Arc<Record>>,
    targets: Vec<Target>,
    shown: Shown,
    drafts: Drafts,
    scratch: Scratch,
}

impl Engine {
    /// An engine for events that come in time order, as those of sorted files do.
    pub fn new() -> Engine {
        Engine::default()
    }

    /// An engine for events that come as they are published. It puts them in order by the clocks
    /// of their sources (see [`Engine::put_source`]), and needs [`Engine::tick`] to see silence.
    pub fn live() -> Engine {
        Engine {
            clocks: Some(Clocks::default()),
            ..Engine::default()
        }
    }

    /// Accepts queries that name tables which do not exist, as if those were empty.
    pub fn lenient_tables(mut self) -> Engine {
        self.is_lenient = true;
        self
    }

    /// The most entries of state that one subscription may hold, and the most events that may wait
    /// for it to be prepared; a million unless set.
    pub fn state_cap(mut self, entries: usize) -> Engine {
        self.tiers.cap = entries;
        self.reconfigure_tasks();
        self
    }

    /// The subscription that makes `topic`.
    pub fn subscription(&self, topic: &Topic) -> Option<Info<'_>> {
        self.catalog.find(topic).map(|slot| self.catalog.info(slot))
    }

    /// What that subscription holds at present; nothing if it keeps no state, is paused, or is on
    /// another shard.
    pub fn holding(&self, topic: &Topic) -> Option<Holding> {
        let info = self.subscription(topic)?;
        let Body::Operator(operator) = info.entry.body else {
            return None;
        };
        let subscription = Some(info.compile()).filter(|it| it.needs_order())?;
        let context = Context::new(&self.tables, &self.scratch).with_views(&self.mining.views);
        let mut holding = self
            .tiers
            .holding(operator, &subscription.plan().query, context);
        self.describe_miner(operator, &mut holding);
        Some(holding)
    }

    /// All subscriptions, in the order in which they see an event.
    pub fn subscriptions(&self) -> impl Iterator<Item = Info<'_>> {
        self.catalog.in_order()
    }

    /// One owner's subscriptions, in no set order. Unlike all of them, they cost no sorting.
    pub fn owned_by(&self, owner: &Name) -> impl Iterator<Item = Info<'_>> {
        self.catalog.owned_by(owner)
    }

    /// Each subscription keeps a slot below this while it lasts.
    pub fn slots(&self) -> usize {
        self.catalog.end()
    }

    /// The subscriptions in these slots, so that a pass over all can be made a part at a time.
    pub fn subscriptions_in(
        &self,
        slots: std::ops::Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Info<'_>> {
        slots.filter_map(|slot| self.catalog.get(slot))
    }

    /// The subscriptions that read a topic directly.
    pub fn readers(&self, topic: &Topic) -> impl Iterator<Item = Info<'_>> + use<'_> {
        let slot = self.catalog.find(topic);
        slot.into_iter()
            .flat_map(|it| self.catalog.direct_readers(it))
    }

    /// No subscription's [serial](Info::serial) is higher, and every later one's will be.
    pub fn last_serial(&self) -> u64 {
        self.catalog.next_serial
    }

    /// How many subscriptions run on `tier`.
    pub fn count(&self, tier: Tier) -> usize {
        self.catalog.count(tier)
    }

    /// An estimate of the memory that subscriptions, their state and waiting events hold.
    pub fn state_bytes(&self) -> usize {
        self.catalog.bytes()
            + self.index.bytes()
            + self.tiers.bytes()
            + self.domains.bytes()
            + (self.mining.entries() + self.rights.entries()) * crate::tiers::ENTRY_BYTES
    }

    /// Lets queries read a topic that is made elsewhere, and pushed like any subject.
    pub fn declare_topic(&mut self, topic: Topic) {
        self.catalog.outside.insert(topic);
    }

    /// Has the reader decode `path`, so that an event is read once, its time included. No model
    /// learns from it.
    pub fn time_field(&mut self, path: Path) -> TimeField {
        if !self.time_fields.contains(&path) {
            self.index.wanted.add(&path);
            self.time_fields.push(path.clone());
            self.reconfigure_tasks();
        }
        TimeField(path)
    }

    /// Whether any subscription calls `provenance()`. If none does, events need not bring one.
    pub fn reads_provenance(&self) -> bool {
        self.index.wanted.has_provenance()
    }

    /// What has happened besides results since the last call.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        if self.shards.is_understudy() {
            self.notices.clear();
        }
        std::mem::take(&mut self.notices)
    }

    /// The time of the earliest deadline that has not fired.
    pub fn next_deadline(&self) -> Option<Time> {
        self.domains
            .ids()
            .filter_map(|domain| self.tiers.next_deadline(domain))
            .map(|(time, _)| time)
            .min()
    }

    /// Every owner's tables.
    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    /// Adds or replaces a table, from the next event on.
    pub fn put_table(&mut self, owner: &Name, name: &Name, table: Table) {
        self.tables_mut(owner, name).put(owner, name, table);
        self.table_changed(&TableName::new(owner, name), RowChange::All);
    }

    /// Adds a row, in place of any other with its key.
    pub fn set_row(&mut self, owner: &Name, name: &Name, row: Object) -> Result<(), Refusal> {
        let table = self.table_mut(owner, name)?;
        let (key, rows) = (
            row.get(table.key_column()).and_then(Value::to_text),
            table.len(),
        );
        table.insert(row)?;
        let (key, is_new) = (key.expect("the table took it"), table.len() > rows);
        self.table_changed(&TableName::new(owner, name), RowChange::of(&key, is_new));
        Ok(())
    }

    /// Removes the row with this key.
    pub fn remove_row(&mut self, owner: &Name, name: &Name, key: &Value) -> Result<(), Refusal> {
        let removed = self.table_mut(owner, name)?.remove(key);
        let missing = || Refusal::not_found(&format!("row in `{name}` with the key"), owner, key);
        let key = key.to_text().filter(|_| removed).ok_or_else(missing)?;
        self.table_changed(&TableName::new(owner, name), RowChange::Replaced(&key));
        Ok(())
    }

    /// Removes a table that no subscription reads.
    pub fn remove_table(&mut self, owner: &Name, name: &Name) -> Result<(), Refusal> {
        self.catalog
            .check_table_unread(&TableName::new(owner, name))?;
        if !self.tables_mut(owner, name).remove(owner, name) {
            return Err(Refusal::not_found("table", owner, name));
        }
        self.table_changed(&TableName::new(owner, name), RowChange::All);
        Ok(())
    }

    /// All tables, to change the one named.
    fn tables_mut(&mut self, owner: &Name, name: &Name) -> &mut Tables {
        self.table_revisions.remove(&TableName::new(owner, name));
        Arc::make_mut(&mut self.tables)
    }

    fn table_mut(&mut self, owner: &Name, name: &Name) -> Result<&mut Table, Refusal> {
        self.tables_mut(owner, name)
            .get_mut(owner, name)
            .ok_or_else(|| Refusal::not_found("table", owner, name))
    }
}
