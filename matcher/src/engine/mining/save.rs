//! The mining tier in a checkpoint. Declarations are stored as text, and models as their types
//! save them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use harken_lang::{
    Library, Name, Object, Script, Statement, Subscription, Table, Text, Time, Topic, Value,
};
use harken_mining::Instance;

use super::job::Pending;
use super::population::Population;
use super::trigger::{self, Trigger};
use super::{Miner, Role, task};
use crate::checkpoint::{Codec, Read, Reader, Writer, codec, damaged, require};
use crate::engine::Engine;
use crate::reader::{Causes, Record};
use crate::target::Target;
use crate::tiers::{CohortId, TAP};

/// By owner.
#[derive(Default)]
pub(in crate::engine) struct Libraries(pub BTreeMap<Name, Library>);

impl Codec for Libraries {
    fn write(&self, out: &mut Writer) {
        out.put(&self.0.len());
        for (owner, library) in &self.0 {
            out.put(owner);
            out.put(&library.views().cloned().collect::<Vec<_>>());
            let all = library.in_order();
            out.put(&all.len());
            for declaration in all {
                out.bytes(declaration.text().as_bytes());
                out.list(declaration.parameters().iter());
                out.put(&declaration.uses().names());
            }
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Libraries> {
        let mut libraries = BTreeMap::new();
        for _ in 0..input.length()? {
            let (owner, mut library) = (input.get::<Name>()?, Library::new());
            input
                .get::<Vec<Name>>()?
                .iter()
                .for_each(|it| library.set_view(it, true));
            for _ in 0..input.length()? {
                let (text, parameters) = (input.text()?, input.get::<Vec<(Text, Value)>>()?);
                let script = Script::new("checkpoint", text.as_bytes())
                    .owner(owner.clone())
                    .bind_all(&parameters);
                match script
                    .library(library.only(&input.get()?))
                    .statements()
                    .next()
                {
                    Some(Ok(Statement::Declaration(it))) => library.declare(it),
                    Some(Err(error)) => {
                        return Err(damaged(format_args!("a declaration is refused: {error}")));
                    }
                    _ => return Err(damaged("a declaration is none")),
                }
            }
            libraries.insert(owner, library);
        }
        Ok(Libraries(libraries))
    }
}

/// An operator, by its subscription and its instance.
type Whose = (Target, u32);
type ByKey = Vec<(Vec<Value>, Model)>;

#[derive(Default)]
pub(in crate::engine) struct SavedMining {
    miners: BTreeMap<Whose, SavedMiner>,
    models: Vec<(Topic, ByKey)>,
    untrained: Vec<Whose>,
    runs: u64,
    jobs: u64,
}

struct SavedMiner {
    skipped: u64,
    jobs: Vec<SavedJob>,
    task: Option<(task::Saved, ByKey)>,
    view: Option<Rows>,
    trigger: Option<SavedTrigger>,
}

struct SavedTrigger {
    has_tap: bool,
    archive: VecDeque<Arc<Record>>,
    made: u32,
    instances: Vec<(u32, Vec<Value>, Time)>,
}

struct SavedJob {
    id: u64,
    work: Option<Vec<u8>>,
    values: Vec<Value>,
    causes: Causes,
    time: Time,
    muted: Option<CohortId>,
}

/// An instance is turned into bytes only when the checkpoint is encoded.
enum Model {
    Taken(Instance),
    Read(Vec<u8>),
}

struct Rows(Table);

codec!(SavedMining {
    miners,
    models,
    untrained,
    runs,
    jobs
});
codec!(SavedMiner {
    skipped,
    jobs,
    task,
    view,
    trigger
});
codec!(SavedTrigger {
    has_tap,
    archive,
    made,
    instances
});
codec!(SavedJob {
    id,
    work,
    values,
    causes,
    time,
    muted
});

impl Codec for Model {
    fn write(&self, out: &mut Writer) {
        match self {
            Model::Taken(instance) => out.bytes(&instance.save()),
            Model::Read(bytes) => out.bytes(bytes),
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Model> {
        Ok(Model::Read(input.bytes()?.into()))
    }
}

impl Codec for Rows {
    fn write(&self, out: &mut Writer) {
        out.put(&self.0.len());
        for (key, row) in self.0.sorted() {
            out.put(&(key.clone(), Value::from(row)));
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Rows> {
        let mut table = Table::new("");
        for _ in 0..input.length()? {
            match input.get()? {
                (key, Value::Object(row)) => table.insert_under(key, Object::clone(&row)),
                _ => return Err(damaged("a view's row is no object")),
            }
        }
        Ok(Rows(table))
    }
}

fn taken(population: &Population) -> Vec<(Vec<Value>, Model)> {
    let all = population.iter();
    all.map(|(key, it)| (key.clone(), Model::Taken(it.clone())))
        .collect()
}

fn fill(
    population: &mut Population,
    blank: &Instance,
    saved: Vec<(Vec<Value>, Model)>,
) -> Read<()> {
    for (key, model) in saved {
        let mut instance = blank.clone();
        match model {
            Model::Taken(taken) => instance = taken,
            Model::Read(bytes) => instance.restore(&bytes).map_err(damaged)?,
        }
        population.insert(key, instance);
    }
    Ok(())
}

impl Engine {
    pub(in crate::engine) fn save_libraries(&self) -> Libraries {
        Libraries(self.mining.libraries.clone())
    }

    pub(in crate::engine) fn save_mining(&mut self) -> SavedMining {
        let (tiers, mining) = (&self.tiers, &mut self.mining);
        let whose = |operator: u32| (tiers.subscription_of(operator), tiers.instance_of(operator));
        let miners = mining.miners.iter_mut().map(|(&operator, miner)| {
            let queue = mining
                .jobs
                .queues
                .get(&operator)
                .into_iter()
                .flat_map(|it| &it.0);
            let jobs = queue.map(|it| SavedJob {
                id: it.id,
                work: it.work.as_ref().map(|it| it.save()),
                values: it.values.clone(),
                causes: it.causes.clone(),
                time: it.time,
                muted: it.muted,
            });
            let mut saved = SavedMiner {
                skipped: miner.skipped,
                jobs: jobs.collect(),
                task: None,
                view: None,
                trigger: None,
            };
            match &mut miner.role {
                Role::Task(task) => saved.task = Some((task.save(), taken(&task.private))),
                Role::View(_) => {
                    let Topic { owner, name } = self.catalog.info(whose(operator).0.slot()).topic();
                    saved.view = mining.views.get(&owner, &name).cloned().map(Rows);
                }
                Role::Trigger(trigger) => {
                    let instances = trigger.instances.iter();
                    saved.trigger = Some(SavedTrigger {
                        has_tap: trigger.tap.is_some(),
                        archive: trigger.archive.clone(),
                        made: trigger.made,
                        instances: instances
                            .map(|(number, it)| (*number, it.bindings.clone(), it.until))
                            .collect(),
                    });
                }
            }
            (whose(operator), saved)
        });
        SavedMining {
            miners: miners.collect(),
            models: mining
                .models
                .iter()
                .map(|(name, it)| (name.clone(), taken(it)))
                .collect(),
            untrained: mining.untrained.iter().copied().map(whose).collect(),
            runs: mining.runs,
            jobs: mining.jobs.made,
        }
    }

    /// Gives an operator that was installed again its miner. `reinstall` does that for one of a
    /// trigger's own, given its query and its number.
    pub(in crate::engine) fn restore_miner(
        &mut self,
        operator: u32,
        subscription: &Subscription,
        all: &mut SavedMining,
        reinstall: &mut dyn FnMut(&mut Engine, &Subscription, Whose) -> Read<u32>,
    ) -> Read<()> {
        const MISFIT: &str = "a query needs another miner than was saved for it";
        let whose = (
            self.tiers.subscription_of(operator),
            self.tiers.instance_of(operator),
        );
        let (mut role, saved) = match (self.role(operator, subscription), all.miners.remove(&whose))
        {
            (Some(role), Some(saved)) => (role, saved),
            (role, saved) => return require(role.is_none() && saved.is_none(), MISFIT),
        };
        match (&mut role, saved.task, saved.view, saved.trigger) {
            (Role::Task(task), Some((windows, private)), ..) => {
                task.restore(windows);
                fill(&mut task.private, &task.binding.blank(), private)?;
                self.tiers.set_alarm(operator, task.next_due());
            }
            (Role::View(_), _, Some(Rows(rows)), _) => {
                let Topic { owner, name } = subscription.topic();
                self.mining.views.put(owner, name, rows);
            }
            (Role::Trigger(trigger), .., Some(saved)) => {
                self.restore_trigger(trigger, whose.0, saved, all, reinstall)?;
                self.tiers.set_alarm(operator, trigger.next_end());
            }
            _ => return Err(damaged(MISFIT)),
        }
        for SavedJob {
            id,
            work,
            values,
            causes,
            time,
            muted,
        } in saved.jobs
        {
            let work = match (&role, work) {
                (Role::Task(task), Some(work)) => {
                    Some(task.binding.run().restore_job(&work).map_err(damaged)?)
                }
                _ => None,
            };
            self.mining.jobs.push(
                operator,
                Pending {
                    id,
                    work,
                    values,
                    causes,
                    time,
                    muted,
                },
            );
        }
        let skipped = saved.skipped;
        self.mining.miners.insert(operator, Miner { role, skipped });
        Ok(())
    }

    fn restore_trigger(
        &mut self,
        trigger: &mut Trigger,
        target: Target,
        saved: SavedTrigger,
        all: &mut SavedMining,
        reinstall: &mut dyn FnMut(&mut Engine, &Subscription, Whose) -> Read<u32>,
    ) -> Read<()> {
        (trigger.archive, trigger.made) = (saved.archive, saved.made);
        if saved.has_tap {
            trigger.tap = Some(reinstall(self, &trigger.tapping(), (target, TAP))?);
        }
        for (number, bindings, until) in saved.instances {
            let bound = trigger.subscription.bound(&bindings).map_err(damaged)?;
            let operator = reinstall(self, &bound, (target, number))?;
            self.restore_miner(operator, &bound, all, reinstall)?;
            trigger.insert(
                number,
                trigger::Instance {
                    bindings,
                    until,
                    operator,
                },
            );
        }
        Ok(())
    }

    /// Does the rest, once every subscription is there.
    pub(in crate::engine) fn restore_mining(
        &mut self,
        saved: SavedMining,
        Libraries(libraries): &Libraries,
    ) -> Read<()> {
        require(
            saved.miners.is_empty(),
            "it holds the miner of an unknown subscription",
        )?;
        self.mining.libraries = libraries.clone();
        (self.mining.runs, self.mining.jobs.made) = (saved.runs, saved.jobs);
        for (name, instances) in saved.models {
            let library = self.library(&name.owner);
            let model = library
                .get(name.name.as_str())
                .ok_or_else(|| damaged("a model is not declared"))?;
            let blank =
                harken_mining::script::instance(&self.mining.registry, model).map_err(damaged)?;
            let mut population = Population::of(Some(model));
            fill(&mut population, &blank, instances)?;
            self.mining.models.insert(name, population);
        }
        for (subscription, _) in saved.untrained {
            let operator = self
                .catalog
                .holds(subscription)
                .then(|| self.operator_of(subscription.slot()))
                .flatten();
            let operator = operator.filter(|it| self.mining.serves(*it));
            self.mining
                .untrained
                .push(operator.ok_or_else(|| damaged("a task is missing"))?);
        }
        self.reconfigure_tasks();
        Ok(())
    }
}
