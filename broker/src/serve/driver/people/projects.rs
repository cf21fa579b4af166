//! Changes to projects, and the view of one that its owner gets.
//!
//! Invariant: an open project holds names, and a closed one a snapshot that never changes.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use harken_lang::{DeclarationKind, Name, Time, Topic};
use harken_people::{Definition, MOST_DEFINITIONS, Outcome, Project, TooLarge};
use harken_sdk::wire::project::{CloseProject, SetProject};
use harken_sdk::{ProjectDetail, ProjectInfo, Refusal};
use serde_json::value::RawValue;

use super::{Person, Shared, words};
use crate::serve::driver::catalog::{Catalog, bad_request, conflict, json, not_found, parse};
use crate::text::clipped;

const MOST_PROJECTS: usize = 200;
/// Of one owner's projects together.
const PROJECTS_BYTES: usize = 2 << 20;
const TEXT_BYTES: usize = 2048;
const LISTED_BYTES: usize = 200;

impl Person {
    pub(in crate::serve) fn project(&self, name: &str) -> Result<&Project, Refusal> {
        let name: Name = parse(name)?;
        let found = self.projects.get(name.as_str()).map(|it| &*it.0);
        found.ok_or_else(|| not_found(format!("project `{name}`")))
    }

    /// Gives the reply.
    fn put_project(&mut self, name: String, project: Project) -> Result<Bytes, Refusal> {
        let (reply, bytes) = (
            json(&project_info(&name, &project, true)),
            json(&project).len(),
        );
        let before = self.projects.insert(name, (Shared::new(project), bytes));
        let all: usize = self.projects.values().map(|it| it.1).sum();
        // `false` is a byte longer than `true`, and she must always be able to stop sharing.
        let has_grown = before.is_none_or(|it| it.1 + 1 < bytes);
        if self.projects.len() > MOST_PROJECTS || (all > PROJECTS_BYTES && has_grown) {
            let message = format!(
                "an owner may have {MOST_PROJECTS} projects, of {} MiB together; `harken project rm` removes one",
                PROJECTS_BYTES >> 20
            );
            return Err(Refusal::new(Refusal::TOO_LARGE, message));
        }
        Ok(reply)
    }
}

impl Catalog {
    pub(super) fn add_project(
        &self,
        owner: &Name,
        person: &mut Person,
        request: SetProject,
    ) -> Result<Bytes, Refusal> {
        let name: Name = parse(&request.name)?;
        if person.projects.contains_key(name.as_str()) {
            return Err(conflict(format!(
                "there is a project `{name}` already; `harken project edit` changes it"
            )));
        }
        let project = self.edited(owner, Project::default(), &request)?;
        person.put_project(request.name, project)
    }

    pub(super) fn edit_project(
        &self,
        owner: &Name,
        person: &mut Person,
        request: SetProject,
    ) -> Result<Bytes, Refusal> {
        let project = self.edited(owner, person.project(&request.name)?.clone(), &request)?;
        person.put_project(request.name, project)
    }

    pub(super) fn close_project(
        &self,
        owner: &Name,
        person: &mut Person,
        request: CloseProject,
        now: Time,
    ) -> Result<Bytes, Refusal> {
        let mut project = person.project(&request.name)?.clone();
        let mut outcome = match project.outcome.take() {
            Some(outcome) => outcome,
            None => {
                self.detach_removed(owner, &mut project);
                Outcome {
                    success: request.success,
                    note: String::new(),
                    time: now.nanos(),
                    definitions: self.definitions(owner, &project).map_err(too_large)?,
                }
            }
        };
        outcome.success = request.success;
        if let Some(note) = &request.note {
            outcome.note = text("note", note)?;
        }
        project.outcome = Some(outcome);
        person.put_project(request.name, project)
    }

    fn edited(
        &self,
        owner: &Name,
        mut project: Project,
        request: &SetProject,
    ) -> Result<Project, Refusal> {
        if let Some(about) = &request.about {
            project.about = text("about", about)?;
        }
        if let Some(keywords) = &request.keywords {
            project.keywords = words("keywords", keywords.clone())?;
        }
        project.shared = request.shared.unwrap_or(project.shared);
        if request.attach.is_empty() && request.detach.is_empty() {
            return Ok(project);
        }
        if project.outcome.is_some() {
            return Err(conflict(format!(
                "`{}` is closed, so what is attached to it stays",
                request.name
            )));
        }
        for name in &request.detach {
            let name: Name = parse(name)?;
            if !(project.subscriptions.remove(name.as_str()) | project.models.remove(name.as_str()))
            {
                return Err(not_found(format!(
                    "`{name}` attached to `{}`",
                    request.name
                )));
            }
        }
        self.detach_removed(owner, &mut project);
        let library = self.engine.library(owner);
        for name in &request.attach {
            let topic = Topic::new(owner.clone(), parse(name)?);
            let (subscription, model) = (self.engine.subscription(&topic), library.get(name));
            if subscription.is_none() && model.is_none() {
                return Err(not_found(format!(
                    "subscription or model `{name}` of `{owner}`"
                )));
            }
            project
                .subscriptions
                .extend(subscription.map(|_| name.clone()));
            project.models.extend(model.map(|_| name.clone()));
            if project.subscriptions.len() + project.models.len() > MOST_DEFINITIONS {
                return Err(too_large(TooLarge));
            }
        }
        Ok(project)
    }

    fn detach_removed(&self, owner: &Name, project: &mut Project) {
        let library = self.engine.library(owner);
        let exists = |name| {
            self.engine
                .subscription(&Topic::new(owner.clone(), name))
                .is_some()
        };
        project
            .subscriptions
            .retain(|it| it.parse().is_ok_and(exists));
        project.models.retain(|it| library.get(it).is_some());
    }

    /// An open project's, as they are now. An attached model brings the subscriptions that run it.
    pub(in crate::serve) fn definitions(
        &self,
        owner: &Name,
        project: &Project,
    ) -> Result<Vec<Definition>, TooLarge> {
        let library = self.engine.library(owner);
        let declarations = Vec::from_iter(
            project
                .models
                .iter()
                .filter_map(|it| library.get(it).cloned()),
        );
        let models = declarations
            .iter()
            .filter(|it| it.kind() == DeclarationKind::Model);
        let users = models.flat_map(|it| self.engine.users(it));
        let runners = users.filter_map(|it| it.strip_prefix("subscription ")?.parse().ok());
        let attached = project
            .subscriptions
            .iter()
            .filter_map(|it| it.parse().ok());
        let names = Vec::from_iter(BTreeSet::<Name>::from_iter(attached.chain(runners)));
        let find = |name: &Name| {
            let topic = Topic::new(owner.clone(), name.clone());
            self.engine.subscription(&topic).map(|it| it.compile())
        };
        harken_people::snapshot(&names, &declarations, &find)
    }
}

fn too_large(cause: TooLarge) -> Refusal {
    Refusal::new(Refusal::TOO_LARGE, format!("{cause}; detach some"))
}

fn text(what: &str, given: &str) -> Result<String, Refusal> {
    match given.len() <= TEXT_BYTES {
        true => Ok(given.trim().to_owned()),
        false => Err(bad_request(format!(
            "`{what}` takes {TEXT_BYTES} bytes at most"
        ))),
    }
}

pub(in crate::serve) fn project_info(
    name: &str,
    project: &Project,
    is_detailed: bool,
) -> ProjectInfo {
    let (mut info, outcome) = (ProjectInfo::default(), project.outcome.as_ref());
    (info.name, info.shared) = (name.to_owned(), project.shared);
    info.state = match outcome.map(|it| it.success) {
        None => "open",
        Some(true) => "succeeded",
        Some(false) => "failed",
    }
    .to_owned();
    info.attached = (project.subscriptions.len() + project.models.len()) as u64;
    info.closed_at = outcome.map(|it| Time::from_nanos(it.time).to_string());
    if !is_detailed {
        info.about = clipped(&project.about, LISTED_BYTES);
        return info;
    }
    info.about = project.about.clone();
    let mut detail = ProjectDetail::default();
    detail.keywords = project.keywords.clone();
    detail.subscriptions = project.subscriptions.iter().cloned().collect();
    detail.models = project.models.iter().cloned().collect();
    detail.note = outcome.map(|it| it.note.clone()).unwrap_or_default();
    for it in outcome.iter().flat_map(|it| &it.definitions) {
        let mut definition = harken_sdk::Definition::default();
        (definition.kind, definition.name) = (it.kind.to_string(), it.name.clone());
        (definition.text, definition.parameters) = (it.text.clone(), raw_values(&it.parameters));
        detail.definitions.push(definition);
    }
    info.detail = Some(detail);
    info
}

pub(in crate::serve) fn raw_values(
    texts: &BTreeMap<String, String>,
) -> BTreeMap<String, Box<RawValue>> {
    let raw = |(name, json): (&String, &String)| {
        Some((name.clone(), RawValue::from_string(json.clone()).ok()?))
    };
    texts.iter().filter_map(raw).collect()
}
