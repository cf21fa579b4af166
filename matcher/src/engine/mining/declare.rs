//! Declarations in the catalog: they change with their file, all or none, and take along whatever
//! is made of them.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::ir::Ending;
use harken_lang::{Code, Declaration, Diagnostic, Library, Name, Subscription, TableName, Topic};
use harken_mining::script::{Binding, check};

use crate::catalog::{Mode, Refusal, compile};
use crate::engine::Engine;

/// What one change has done to the libraries so far.
#[derive(Default)]
pub(in crate::engine) struct Declaring {
    /// As they were, for a change that is refused.
    before: BTreeMap<Name, Library>,
    named: BTreeSet<Topic>,
    /// How many are new or different.
    pub count: usize,
}

fn key(declaration: &Declaration) -> Topic {
    Topic::new(declaration.owner().clone(), declaration.name().clone())
}

impl Engine {
    /// What `owner` has declared. Give it to [`Script::library`](harken_lang::Script::library).
    pub fn library(&self, owner: &Name) -> Library {
        self.mining
            .libraries
            .get(owner)
            .cloned()
            .unwrap_or_default()
    }

    /// Removes an aggregate, a model type, or a model with all that it has learnt, if nothing uses it.
    pub fn remove_declaration(&mut self, owner: &Name, name: &Name) -> Result<(), Refusal> {
        let library = self.library(owner);
        let declaration = library.get(name.as_str());
        let declaration = declaration
            .ok_or_else(|| Refusal::not_found("model, model type or aggregate", owner, name))?;
        let users = self.users(declaration);
        if !users.is_empty() {
            return Err(Refusal::used(
                &format!("the {} `{name}`", declaration.kind()),
                users.into_iter(),
            ));
        }
        self.mining.models.remove(&key(declaration));
        self.rights.lineage.forget_model(&key(declaration));
        self.mining
            .libraries
            .entry(owner.clone())
            .or_default()
            .remove(name.as_str());
        Ok(())
    }

    /// The declarations and the subscriptions that name it, as in `model tennis`.
    pub fn users(&self, declaration: &Declaration) -> Vec<String> {
        let library = self.library(declaration.owner());
        let others = library
            .declarations()
            .filter(|it| it.uses().get(declaration.name().as_str()).is_some());
        let subscriptions = self.catalog.users(&key(declaration));
        let subscriptions =
            subscriptions.map(|slot| format!("subscription {}", self.catalog.info(slot).name()));
        let mut users: Vec<_> = others
            .map(|it| format!("{} {}", it.kind(), it.name()))
            .chain(subscriptions)
            .collect();
        users.sort();
        users
    }

    fn library_mut(&mut self, owner: &Name, change: &mut Declaring) -> &mut Library {
        let library = self.mining.libraries.entry(owner.clone()).or_default();
        change
            .before
            .entry(owner.clone())
            .or_insert_with(|| library.clone());
        library
    }

    pub(in crate::engine) fn declare(
        &mut self,
        declaration: &Declaration,
        mode: Mode,
        change: &mut Declaring,
    ) -> Result<(), Diagnostic> {
        if !change.named.insert(key(declaration)) {
            let message = format!("`{}` is declared twice", declaration.name());
            let help = "aggregates, model types and models share their names; rename one".into();
            return Err(declaration.refusal(
                Code::NameTaken,
                declaration.place_of(&[]),
                message,
                help,
            ));
        }
        self.put_declaration(declaration, mode, change)
    }

    fn put_declaration(
        &mut self,
        declaration: &Declaration,
        mode: Mode,
        change: &mut Declaring,
    ) -> Result<(), Diagnostic> {
        let (owner, name) = (declaration.owner(), declaration.name());
        let library = self.library(owner);
        match library.get(name.as_str()) {
            Some(held) if held == declaration => return Ok(()),
            Some(held) if mode == Mode::Add => {
                let message = format!("there already is another {} `{name}`", held.kind());
                let help = "choose another name, or apply the file to replace that one".into();
                return Err(declaration.refusal(
                    Code::NameTaken,
                    declaration.place_of(&[]),
                    message,
                    help,
                ));
            }
            _ => check(&self.mining.registry, declaration)?,
        }
        drop(library);
        self.library_mut(owner, change).declare(declaration.clone());
        change.count += 1;
        Ok(())
    }

    /// Takes in the declarations that a subscription brings along, unless the change has its own.
    fn adopt_all(
        &mut self,
        uses: &Library,
        mode: Mode,
        change: &mut Declaring,
    ) -> Result<(), Diagnostic> {
        for declaration in uses.declarations() {
            let library = self.library(declaration.owner());
            let is_known = library.get(declaration.name().as_str()).is_some_and(|it| {
                (it.text(), it.parameters()) == (declaration.text(), declaration.parameters())
            });
            if !is_known && !change.named.contains(&key(declaration)) {
                self.adopt_all(declaration.uses(), mode, change)?;
                self.put_declaration(declaration, mode, change)?;
            }
        }
        Ok(())
    }

    /// Checks a subscription against the declarations and the views, and lists it if it is a view.
    pub(in crate::engine) fn admit_mining(
        &mut self,
        subscription: &Subscription,
        mode: Mode,
        change: &mut Declaring,
    ) -> Result<(), Diagnostic> {
        let Topic { owner, name } = subscription.topic();
        if self.mining.libraries.is_empty()
            && subscription.uses().is_empty()
            && subscription.plan().query.ending.is_none()
        {
            return Ok(());
        }
        self.check_views(subscription)?;
        self.check_task(subscription)?;
        self.adopt_all(subscription.uses(), mode, change)?;
        if self.library(owner).has_view(name.as_str()) != subscription.is_view() {
            self.library_mut(owner, change)
                .set_view(name, subscription.is_view());
        }
        Ok(())
    }

    fn check_task(&self, subscription: &Subscription) -> Result<(), Diagnostic> {
        let binding = Binding::new(&self.mining.registry, subscription)?;
        let Some((binding, Ending::Run(run))) =
            binding.zip(subscription.plan().query.ending.as_deref())
        else {
            return Ok(());
        };
        if self.clocks.is_some()
            && run.window.is_none()
            && subscription.trained_on().is_none()
            && binding.run().reports()
        {
            let message = format!(
                "`{}.{}` reports when its window does, and it has none",
                run.model, run.task
            );
            let help =
                "a file ends and a stream does not; add one, such as `window tumbling 1h`".into();
            return Err(subscription.refusal(
                Code::BadWindow,
                subscription.place_of(&[&run.task]),
                message,
                help,
            ));
        }
        Ok(())
    }

    fn check_views(&self, subscription: &Subscription) -> Result<(), Diagnostic> {
        let (own @ Topic { owner, name }, at_name) =
            (subscription.topic(), subscription.name_place());
        let is_view = |it: &Topic| {
            self.mining
                .libraries
                .get(&it.owner)
                .is_some_and(|all| all.has_view(it.name.as_str()))
        };
        let refuse = |code, place, message, help: &str| {
            Err(subscription.refusal(code, place, message, help.into()))
        };
        if let Some((topic, place)) = subscription.topics_at().find(|it| is_view(it.0)) {
            let message = format!("`{}` is a view, and has no topic", topic.name);
            return refuse(
                Code::UnknownTopic,
                place,
                message,
                "read it as a table: `x in table v`, or `lookup(v, x)`",
            );
        }
        for (table, place) in subscription.tables_at().filter(|it| it.0.is_view()) {
            if table.name == *name {
                return refuse(
                    Code::Cycle,
                    place,
                    format!("`{name}` would read its own rows"),
                    "read another table",
                );
            }
            if !is_view(&Topic::new(owner.clone(), table.name.clone())) {
                return refuse(
                    Code::UnknownTable,
                    place,
                    format!("there is no view `{}`", table.name),
                    "make it first",
                );
            }
        }
        let in_use = match (is_view(own), subscription.is_view(), self.catalog.find(own)) {
            (false, true, _) if self.tables.get(owner, name).is_some() => {
                return refuse(
                    Code::NameTaken,
                    at_name,
                    format!("there already is a table `{name}`"),
                    "choose another name",
                );
            }
            (false, true, Some(slot)) => self.catalog.check_unread(slot).err(),
            (true, false, _) => self
                .catalog
                .check_table_unread(&TableName::of_view(owner, name))
                .err(),
            _ => None,
        };
        in_use.map_or(Ok(()), |it| {
            refuse(
                Code::InUse,
                at_name,
                it.to_string(),
                "a view and a subscription cannot stand in for each other",
            )
        })
    }

    /// Strikes a view off its owner's library, if nothing reads it.
    pub(in crate::engine) fn remove_view(
        &mut self,
        Topic { owner, name }: &Topic,
    ) -> Result<(), Refusal> {
        self.catalog
            .check_table_unread(&TableName::of_view(owner, name))?;
        self.mining
            .libraries
            .get_mut(owner)
            .into_iter()
            .for_each(|it| it.set_view(name, false));
        Ok(())
    }

    /// Compiles again all that uses a declaration which has changed. Those among `edits` are put
    /// back there; the others are given, by slot.
    pub(in crate::engine) fn relink(
        &mut self,
        change: &Declaring,
        edits: &mut BTreeMap<usize, Subscription>,
    ) -> Result<BTreeMap<usize, Subscription>, Diagnostic> {
        let mut others = BTreeMap::new();
        for (owner, before) in &change.before {
            let mut library = self.library(owner);
            library.refresh()?;
            let mut users: BTreeSet<_> = edits.keys().copied().collect();
            for changed in library
                .declarations()
                .filter(|it| before.get(it.name().as_str()) != Some(it))
            {
                check(&self.mining.registry, changed)?;
                users.extend(self.catalog.users(&key(changed)));
            }
            for slot in users {
                let info = self.catalog.info(slot);
                let (text, parameters, uses) = match edits.get(&slot) {
                    Some(it) => (it.text(), it.parameters(), it.uses().clone()),
                    None => (info.text(), info.parameters(), info.uses()),
                };
                if info.owner() != owner || library.includes(&uses) {
                    continue;
                }
                // What it did not name before must not come to mean something else to it now.
                let mut current = uses.clone();
                uses.declarations()
                    .filter_map(|it| library.get(it.name().as_str()))
                    .for_each(|it| current.declare(it.clone()));
                let subscription = compile(info.topic(), text, parameters, current)?;
                self.check_task(&subscription)?;
                match edits.contains_key(&slot) {
                    true => edits.insert(slot, subscription),
                    false => others.insert(slot, subscription),
                };
            }
            self.mining.libraries.insert(owner.clone(), library);
        }
        Ok(others)
    }

    /// Drops what models have learnt under declarations that have been replaced.
    pub(in crate::engine) fn forget_replaced(&mut self, change: &Declaring) {
        let libraries = &self.mining.libraries;
        if change.count > 0 {
            self.mining.models.retain(|it, model| {
                libraries[&it.owner].get(it.name.as_str()) == model.declaration.as_ref()
            });
        }
    }

    pub(in crate::engine) fn undeclare(&mut self, change: Declaring) {
        self.mining.libraries.extend(change.before);
    }
}
