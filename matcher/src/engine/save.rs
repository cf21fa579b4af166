//! Takes a checkpoint, and makes an engine of one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, mpsc};
use std::thread;

use harken_lang::{Library, Name, Path, Subscription, TableName, Tables, Topic};

use super::clock::Clocks;
use super::cohort::Cohorts;
use super::domain::Domains;
use super::mining::{Libraries, SavedMining};
use super::policy::SavedRights;
use super::shard::Shards;
use super::{Engine, Notice};
use crate::catalog::{Body, Definition, compile_block};
use crate::checkpoint::{
    BadCheckpoint, Checkpoint, Part, Read, Revision, codec, damaged, decode, open, read_table,
    require, write_table,
};
use crate::target::Target;
use crate::tiers::{Context, Renamed, SavedTiers};

/// Definitions pass from thread to thread this many at a time, and this many such batches may wait.
const BATCH: usize = 128;
const MOST_BATCHES: usize = 32;

/// What comes after the first part.
struct Contents {
    blocks: usize,
    tables: Vec<TableName>,
    /// The blocks cannot be compiled without them.
    libraries: Libraries,
}

/// The rest of the first part.
struct Saved {
    is_lenient: bool,
    time_fields: Vec<Path>,
    outside: BTreeSet<Topic>,
    next_serial: u64,
    arrived: u64,
    released: u64,
    notices: Vec<Notice>,
    clocks: Option<Clocks>,
    domains: Domains,
    cohorts: Cohorts,
    tiers: SavedTiers,
    mining: SavedMining,
    shards: Shards,
    asides: u32,
    rights: SavedRights,
}

codec!(Contents { blocks, tables } since 2 { libraries });
codec!(Saved {
    is_lenient,
    time_fields,
    outside,
    next_serial,
    arrived,
    released,
    notices,
    clocks,
    domains,
    cohorts,
    tiers
} since 2 { mining } since 3 { shards, asides } since 4 { rights });

impl Engine {
    /// All its state as of now. This copies next to nothing, and has no effect on any result.
    pub fn checkpoint(&mut self) -> Checkpoint {
        let (blocks, tables) = (self.catalog.save(), self.tables.clone());
        let contents = Contents {
            blocks: blocks.len(),
            libraries: self.save_libraries(),
            tables: tables
                .iter()
                .map(|(owner, name, _)| TableName::new(owner, name))
                .collect(),
        };
        let table_parts = contents.tables.iter().cloned().map(|name| {
            let (revision, tables) = (self.table_revisions.entry(name.clone()), tables.clone());
            Part::new(*revision.or_insert_with(Revision::next), move |out| {
                write_table(tables.find(&name).expect("it was listed"), out);
            })
        });
        let table_parts: Vec<_> = table_parts.collect();
        let saved = Saved {
            is_lenient: self.is_lenient,
            time_fields: self.time_fields.clone(),
            outside: self.catalog.outside.clone(),
            next_serial: self.catalog.next_serial,
            arrived: self.arrived,
            released: self.released,
            notices: self.notices.clone(),
            clocks: self.clocks.clone(),
            domains: self.domains.share(),
            cohorts: self.cohorts.clone(),
            tiers: self.tiers.save(),
            mining: self.save_mining(),
            shards: self.shards.clone(),
            asides: self.asides,
            rights: self.rights.save(),
        };
        self.tiers.collect(&mut self.index);
        let accounts = (self.quotas.clone(), self.tiers.ledger.clone());
        let first = Part::new(Revision::next(), move |out| {
            out.put(&contents);
            out.know_tables(tables);
            out.put(&saved);
            out.put(&accounts);
        });
        Checkpoint(
            [first]
                .into_iter()
                .chain(blocks)
                .chain(table_parts)
                .collect(),
        )
    }

    /// The engine whose checkpoint had these parts. From here on, equal calls give both the same
    /// results, to the byte. Queries are compiled on all cores.
    ///
    /// It refuses parts that are missing, cut short or of another version. It has no checksums, so
    /// finding bytes that have changed is up to whoever stores them.
    pub fn restore(parts: &[impl AsRef<[u8]>]) -> Result<Engine, BadCheckpoint> {
        let parts: Vec<&[u8]> = parts.iter().map(AsRef::as_ref).collect();
        let (first, rest) = parts
            .split_first()
            .ok_or_else(|| damaged("it has no parts"))?;
        let mut input = open(first)?;
        let contents: Contents = input.get()?;
        let (blocks, table_parts) = rest
            .split_at_checked(contents.blocks)
            .filter(|(_, tables)| tables.len() == contents.tables.len())
            .ok_or_else(|| damaged("it has too few parts, or too many"))?;
        thread::scope(|scope| {
            let definitions = compile_all(blocks, &contents.libraries.0, scope);
            let mut tables = Tables::new();
            for (TableName { owner, name, .. }, part) in contents.tables.iter().zip(table_parts) {
                tables.put(owner, name, decode(part, read_table)?);
            }
            let tables = Arc::new(tables);
            input.know_tables(tables.clone());
            let saved = input.get()?;
            let accounts = input.get_since(3)?;
            input.finish()?;
            let mut engine = Engine::assemble(saved, tables, &contents.libraries, definitions)?;
            (engine.quotas, engine.tiers.ledger) = accounts;
            Ok(engine)
        })
    }

    fn assemble(
        mut saved: Saved,
        tables: Arc<Tables>,
        libraries: &Libraries,
        batches: impl Iterator<Item = Batch>,
    ) -> Read<Engine> {
        let mut engine = Engine {
            tables,
            is_lenient: saved.is_lenient,
            clocks: saved.clocks,
            domains: saved.domains,
            cohorts: saved.cohorts,
            notices: saved.notices,
            arrived: saved.arrived,
            released: saved.released,
            shards: saved.shards,
            asides: saved.asides,
            ..Engine::default()
        };
        (engine.catalog.outside, engine.catalog.next_serial) = (saved.outside, saved.next_serial);
        saved
            .time_fields
            .into_iter()
            .for_each(|path| drop(engine.time_field(path)));
        let sources = engine.clocks.iter().flat_map(|it| it.sources.values());
        sources
            .flat_map(|it| &it.timing.field)
            .for_each(|field| engine.index.wanted.add(field));

        const MISSING: &str = "a subscription's state is missing";
        let mut operators = saved.tiers.by_subscription();
        let mut slots = vec![0; operators.len()];
        let mut reinstall =
            |engine: &mut Engine, subscription: &Subscription, whose: (Target, u32)| {
                let Some(at) = operators.remove(&whose) else {
                    return Ok(None);
                };
                let domain = saved.tiers.domain(at);
                require(engine.domains.contains(domain), "a clock is missing")?;
                engine.domains.retain(domain);
                let is_held = engine.domains[domain].hold.is_some();
                let owner = engine.catalog.owner_number(whose.0.slot());
                slots[at] = engine.tiers.reinstall(
                    subscription,
                    &saved.tiers,
                    at,
                    (is_held, owner),
                    &mut engine.index,
                );
                Ok(Some((slots[at], is_held)))
            };
        for batch in batches {
            for definition in batch? {
                engine.catalog.restore(definition.as_ref())?;
                if let Some(definition) = &definition {
                    engine.restore_placement(definition)?;
                }
                let Some(Definition {
                    subscription,
                    target,
                    pause: None,
                    dormant: None,
                    ..
                }) = definition
                else {
                    continue;
                };
                let Some((operator, is_held)) = reinstall(&mut engine, &subscription, (target, 0))?
                else {
                    require(!subscription.needs_order(), MISSING)?;
                    engine.start(target.slot(), &subscription, None);
                    continue;
                };
                engine
                    .catalog
                    .set_body(target.slot(), Body::Operator(operator), is_held);
                engine.restore_miner(
                    operator,
                    &subscription,
                    &mut saved.mining,
                    &mut |engine, made, whose| {
                        let operator = reinstall(engine, made, whose)?;
                        operator.map(|it| it.0).ok_or_else(|| damaged(MISSING))
                    },
                )?;
            }
        }
        require(
            operators.is_empty(),
            "it holds the state of an unknown subscription",
        )?;
        engine.catalog.link_all();
        let context =
            Context::new(&engine.tables, &engine.scratch).with_views(&engine.mining.views);
        let renamed = engine.tiers.restore(saved.tiers, &slots, context)?;
        engine.retarget(&renamed);
        engine.restore_mining(saved.mining, libraries)?;
        engine.restore_rights(saved.rights)?;
        Ok(engine)
    }

    /// Checks a subscription's shard, and has it count in its domain if it is dormant.
    fn restore_placement(&mut self, it: &Definition) -> Read<()> {
        require(self.shards.has(it.shard), "a shard is missing")?;
        if let Some(domain) = it.dormant {
            require(self.domains.contains(domain), "a clock is missing")?;
            self.domains.retain(domain);
            self.lay_dormant(it.target.slot(), domain, it.pause);
        }
        Ok(())
    }

    /// Tells waiting events what their targets are called now. Those that had gone are dropped.
    fn retarget(&mut self, renamed: &Renamed) {
        for id in self.domains.ids().collect::<Vec<_>>() {
            for waiting in self.domains[id].buffer.iter_mut() {
                waiting
                    .targets
                    .retain_mut(|target| renamed.get(target).map(|new| *target = *new).is_some());
                waiting.targets.sort();
                waiting.masked.rename(|it| renamed.get(&it).copied());
            }
        }
    }
}

/// Slots of the catalog, taken or free.
type Batch = Read<Vec<Option<Definition>>>;

/// Has the threads take the blocks in turn, and gives their slots in order.
fn compile_all<'s>(
    blocks: &'s [&[u8]],
    libraries: &'s BTreeMap<Name, Library>,
    scope: &'s thread::Scope<'s, '_>,
) -> impl Iterator<Item = Batch> + use<> {
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(8)
        .min(blocks.len());
    let start = |first| {
        // Nothing in place of a batch ends a block.
        let (sender, receiver) = mpsc::sync_channel::<Option<Batch>>(MOST_BATCHES);
        scope.spawn(move || {
            for block in blocks.iter().skip(first).step_by(threads) {
                let mut batch = Vec::new();
                let outcome = compile_block(block, libraries, |slot| {
                    batch.push(slot);
                    batch.len() < BATCH || sender.send(Some(Ok(std::mem::take(&mut batch)))).is_ok()
                });
                if sender
                    .send(Some(outcome.map(|()| batch)))
                    .and(sender.send(None))
                    .is_err()
                {
                    return;
                }
            }
        });
        receiver
    };
    let (receivers, count): (Vec<_>, _) = ((0..threads).map(start).collect(), blocks.len());
    let mut block = 0;
    std::iter::from_fn(move || {
        while block < count {
            match receivers[block % threads].recv().ok()? {
                Some(batch) => return Some(batch),
                None => block += 1,
            }
        }
        None
    })
}
