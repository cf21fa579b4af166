//! The verbs about sources, which need the intake as well as the catalog.

use bytes::Bytes;
use harken_lang::{Name, Pattern};
use harken_sdk::wire::request::{self, verb};
use harken_sdk::{Refusal, SourceInfo};

use super::Api;
use crate::serve::driver::{Catalog, json, source_subject};
use crate::serve::log::{Change, unavailable};

impl Api {
    pub(super) async fn add_source(
        &self,
        owner: &Name,
        request: request::AddSource,
    ) -> Result<Bytes, Refusal> {
        let subject = source_subject(&request.subject)?;
        self.intake.owner_of(subject.as_str()).await?;
        self.commit(owner, Change::AddSource(request)).await?;
        self.source_of(owner, subject)
            .await?
            .ok_or_else(|| unavailable("the source was removed at once"))
    }

    /// Every publisher asks this, so only a subject that is new costs a record.
    pub(super) async fn declare(
        &self,
        owner: &Name,
        request: request::Source,
    ) -> Result<Bytes, Refusal> {
        let found = self
            .source_of(owner, source_subject(&request.subject)?)
            .await;
        match self
            .audit
            .note_forbidden(owner, verb::DECLARE, found)
            .await?
        {
            Some(source) => Ok(source),
            None => self.commit(owner, Change::Declare(request)).await,
        }
    }

    /// For a limited owner, who cannot declare one, a missing source is a refusal.
    async fn source_of(&self, owner: &Name, subject: Pattern) -> Result<Option<Bytes>, Refusal> {
        let owner = owner.clone();
        let look = move |catalog: &Catalog| {
            let source = match catalog.is_unlimited(&owner) {
                true => {
                    (catalog.sources.covering(subject.as_str())).map(|it| catalog.with_clock(it))
                }
                false => Some(catalog.source_to_publish_on(&owner, &subject)?),
            };
            Ok::<_, Refusal>((source, catalog.sources.revision()))
        };
        let (source, revision) = self.driver.glance(look).await??;
        self.intake.settle(revision).await.map_err(unavailable)?;
        Ok(source.as_ref().map(json))
    }

    pub(super) async fn sources(&self) -> Result<Vec<SourceInfo>, Refusal> {
        let mut sources = self.driver.glance(Catalog::list_sources).await?;
        let mut problems = self.intake.problems().await;
        for source in &mut sources {
            source.problem = problems.remove(&source.subject);
        }
        Ok(sources)
    }

    pub(super) async fn sources_for(&self, owner: &Name) -> Result<Vec<SourceInfo>, Refusal> {
        let (owner, all) = (owner.clone(), self.sources().await?);
        (self.driver.glance(move |it| it.sources_for(&owner, all))).await
    }
}
