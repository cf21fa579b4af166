//! Does the slow part of a bulk change before its record is written, so that matching goes on.
//!
//! Invariant: a change has the same effect with or without this. A replay goes without.

use anyhow::Result;
use bytes::Bytes;
use harken_lang::{Diagnostic, Library, Name, Statement, Table};
use harken_matcher::Staged;
use harken_sdk::Refusal;
use harken_sdk::wire::request::{Apply, PutTable};

use super::catalog::{bad_request, parse};
use super::subscriptions::{MOST_DIAGNOSTICS, refused, script};
use super::{Handle, on_own_thread, tables};

/// Compiled subscriptions take some twenty times the room of their text. A larger file is read by
/// the driver, which holds one at a time.
pub(in crate::serve) const SCRIPT_BYTES: usize = 32 << 20;
/// A millisecond or two of the driver's time.
const SLICE: usize = 256;

pub(in crate::serve) enum Prepared {
    Script(StagedScript),
    Table(Table),
}

pub(in crate::serve) struct StagedScript {
    pub(super) staged: Staged,
    /// Those of its declarations.
    pub(super) warnings: Vec<Diagnostic>,
    /// What its owner had declared when it was compiled.
    pub(super) library: Library,
    pub(super) file: Bytes,
}

impl Handle {
    pub(in crate::serve) async fn prepare_table(
        &self,
        owner: &Name,
        request: &PutTable,
        file: Bytes,
    ) -> Result<Prepared, Refusal> {
        let key = request.key.clone();
        let (owner, name) = (owner.clone(), parse(&request.name)?);
        let old = self.inspect(move |it| it.engine.tables().get(&owner, &name).cloned());
        let old = old.await?;
        let read = move || {
            let table = tables::read(&key, &file)?;
            old.inspect(|old| table.prepare_like(old));
            Ok::<_, Refusal>(table)
        };
        let table = on_own_thread(read).await;
        Ok(Prepared::Table(table.map_err(bad_request)??))
    }

    /// What this gives must be submitted or discarded.
    pub(in crate::serve) async fn prepare_script(
        &self,
        owner: &Name,
        request: &Apply,
        file: Bytes,
    ) -> Result<Prepared, Refusal> {
        let library = self.library(owner).await?;
        let (owner, origin) = (owner.clone(), request.origin.clone());
        let parameters = request.parameters.clone();
        let compile = move || {
            let origin = origin.as_deref().unwrap_or("file");
            let (mut compiled, mut errors) = (Vec::new(), Vec::<Diagnostic>::new());
            let mut declared = Vec::new();
            let script = script(origin, &file, &owner, &parameters)?.library(library.clone());
            for statement in script.statements() {
                match statement {
                    Ok(Statement::Subscription(subscription)) => compiled.push(subscription),
                    Ok(Statement::Declaration(declaration)) => declared.push(declaration),
                    Err(_) if errors.len() == MOST_DIAGNOSTICS => break,
                    Err(error) => errors.push(error),
                }
            }
            match errors.is_empty() {
                true => Ok(StagedScript {
                    warnings: declared
                        .iter()
                        .flat_map(|it| it.warnings())
                        .cloned()
                        .collect(),
                    staged: Staged::new(compiled).declaring(declared),
                    library,
                    file,
                }),
                false => Err(refused(&errors)),
            }
        };
        let mut script = on_own_thread(compile).await.map_err(bad_request)??;
        loop {
            let slice = self.visit(|driver| {
                let has_more = driver.catalog.engine.stage(&mut script.staged, SLICE);
                (script, has_more)
            });
            match slice.await? {
                (rest, true) => script = rest,
                (script, false) => return Ok(Prepared::Script(script)),
            }
        }
    }

    pub(in crate::serve) async fn discard(&self, prepared: Prepared) {
        let _ = self.visit(|driver| driver.catalog.discard(prepared)).await;
    }
}

impl super::Catalog {
    /// Undoes what a change has not used, and frees it where that holds nothing up.
    pub(super) fn discard(&mut self, mut prepared: Prepared) {
        if let Prepared::Script(script) = &mut prepared {
            self.engine.discard(&mut script.staged);
        }
        drop_elsewhere(prepared);
    }
}

pub(super) fn drop_elsewhere(large: impl Send + 'static) {
    let _ = std::thread::Builder::new().spawn(|| drop(large));
}
