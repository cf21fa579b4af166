//! The verbs about profiles, inboxes and projects.
//!
//! Invariant: each reaches only the caller's own, except that `recommend` learns from the projects
//! that others have shared and closed.

mod clicks;
mod inbox;
mod profile;
mod recommend;

use bytes::Bytes;
use harken_lang::Name;
use harken_sdk::Refusal;
use harken_sdk::wire::inbox::{DISMISS_ITEM, INBOX, OPEN_ITEM, PROFILE, RESET_INBOX, SET_PROFILE};
use harken_sdk::wire::project::{
    ADD_PROJECT, CLOSE_PROJECT, EDIT_PROJECT, PROJECT, PROJECTS, Projects, RECOMMEND,
    REMOVE_PROJECT,
};
use harken_sdk::wire::request::Named;
use tokio::sync::Semaphore;

pub(in crate::serve) use self::clicks::Listings;
use super::verbs::limit;
use super::{Api, decode};
use crate::serve::driver::{PeopleChange, Person, Shared, json, project_info};
use crate::serve::log::Change;

/// Bounds the threads that rank and recommend, and the results that they hold, in the whole process.
static WORKERS: Semaphore = Semaphore::const_new(4);

impl Api {
    /// Nothing if the verb is none of these.
    pub(super) async fn answer_people(
        &self,
        owner: &Name,
        verb: &str,
        body: &[u8],
    ) -> Result<Option<Bytes>, Refusal> {
        let commit = |change| self.commit(owner, Change::People(change));
        Ok(Some(match verb {
            PROFILE => json(&self.profile(owner).await?),
            SET_PROFILE => {
                commit(PeopleChange::SetProfile(decode(body)?)).await?;
                json(&self.profile(owner).await?)
            }
            INBOX => json(&self.inbox(owner, decode(body)?).await?),
            OPEN_ITEM => json(&self.open_item(owner, decode(body)?).await?),
            DISMISS_ITEM => json(&self.dismiss_item(owner, decode(body)?).await?),
            RESET_INBOX => commit(PeopleChange::ResetInbox).await?,
            PROJECTS => {
                let person = self.person(owner).await?;
                let projects = person
                    .projects()
                    .map(|(name, it)| project_info(name, it, false));
                json(&Projects {
                    projects: projects.collect(),
                })
            }
            PROJECT => {
                let (Named { name }, person) = (decode(body)?, self.person(owner).await?);
                json(&project_info(&name, person.project(&name)?, true))
            }
            ADD_PROJECT => commit(PeopleChange::AddProject(decode(body)?)).await?,
            EDIT_PROJECT => commit(PeopleChange::EditProject(decode(body)?)).await?,
            CLOSE_PROJECT => commit(PeopleChange::CloseProject(decode(body)?)).await?,
            REMOVE_PROJECT => commit(PeopleChange::RemoveProject(decode(body)?)).await?,
            RECOMMEND => json(&self.recommend(owner, decode(body)?).await?),
            _ => return Ok(None),
        }))
    }

    async fn person(&self, owner: &Name) -> Result<Shared<Person>, Refusal> {
        let owner = owner.clone();
        self.driver.glance(move |it| it.people.of(&owner)).await
    }
}
