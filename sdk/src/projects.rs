//! The owner's projects, and what worked in similar ones.

use bytes::Bytes;

use crate::arguments::texts;
use crate::wire::project::{
    self, ADD_PROJECT, CLOSE_PROJECT, EDIT_PROJECT, PROJECT, PROJECTS, Projects, RECOMMEND,
    REMOVE_PROJECT,
};
use crate::wire::reply::Done;
use crate::wire::request::Named;
use crate::{Client, ProjectInfo, Recommendation, Result};

impl Client {
    /// The owner's projects by name, without their detail.
    pub async fn projects(&self) -> Result<Vec<ProjectInfo>> {
        let Projects { projects } = self.send(PROJECTS, Bytes::new()).await?;
        Ok(projects)
    }

    /// One of them, in detail.
    pub async fn project(&self, name: impl Into<String>) -> Result<ProjectInfo> {
        self.call(PROJECT, &Named { name: name.into() }).await
    }

    /// Begins a new project, which is private unless it is [shared](SetProject::shared).
    pub fn add_project(&self, name: impl Into<String>) -> SetProject {
        self.set_project(ADD_PROJECT, name.into())
    }

    /// Begins a change to a project. What is attached to a closed one cannot change.
    pub fn edit_project(&self, name: impl Into<String>) -> SetProject {
        self.set_project(EDIT_PROJECT, name.into())
    }

    fn set_project(&self, verb: &'static str, name: String) -> SetProject {
        SetProject {
            client: self.clone(),
            verb,
            request: project::SetProject {
                name,
                ..project::SetProject::default()
            },
        }
    }

    /// Begins to close a project, which then keeps a copy of its definitions. Of one that is closed
    /// already, this changes only the verdict and the note.
    pub fn close_project(&self, name: impl Into<String>, success: bool) -> CloseProject {
        CloseProject {
            client: self.clone(),
            request: project::CloseProject {
                name: name.into(),
                success,
                note: None,
            },
        }
    }

    /// Removes a project. Its subscriptions and models stay.
    pub async fn remove_project(&self, name: impl Into<String>) -> Result<()> {
        let Done {} = (self.call(REMOVE_PROJECT, &Named { name: name.into() })).await?;
        Ok(())
    }

    /// Begins to ask what worked in closed projects like this one: her own, and shared ones.
    pub fn recommend(&self, project: impl Into<String>) -> Recommend {
        Recommend {
            client: self.clone(),
            request: project::Recommend {
                name: project.into(),
                limit: None,
            },
        }
    }
}

/// Made by [`Client::add_project`] and [`Client::edit_project`]. What it does not name stays.
#[must_use = "nothing happens until it is sent"]
#[derive(Debug)]
pub struct SetProject {
    client: Client,
    verb: &'static str,
    request: project::SetProject,
}

impl SetProject {
    /// What it is for.
    pub fn about(mut self, text: impl Into<String>) -> Self {
        self.request.about = Some(text.into());
        self
    }

    /// Words or phrases, in place of those before.
    pub fn keywords(mut self, all: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.keywords = Some(texts(all));
        self
    }

    /// Attaches her subscriptions and models of these names.
    pub fn attach(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.attach.extend(texts(names));
        self
    }

    /// Detaches them.
    pub fn detach(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.detach.extend(texts(names));
        self
    }

    /// Whether other owners may be recommended its definitions, once it is closed.
    pub fn shared(mut self, shared: bool) -> Self {
        self.request.shared = Some(shared);
        self
    }

    /// Makes the change.
    pub async fn send(self) -> Result<ProjectInfo> {
        self.client.call(self.verb, &self.request).await
    }
}

/// Made by [`Client::close_project`].
#[must_use = "nothing happens until it is sent"]
#[derive(Debug)]
pub struct CloseProject {
    client: Client,
    request: project::CloseProject,
}

impl CloseProject {
    /// What others should know of it.
    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.request.note = Some(text.into());
        self
    }

    /// Closes it.
    pub async fn send(self) -> Result<ProjectInfo> {
        self.client.call(CLOSE_PROJECT, &self.request).await
    }
}

/// Made by [`Client::recommend`].
#[must_use = "nothing happens until it is sent"]
#[derive(Debug)]
pub struct Recommend {
    client: Client,
    request: project::Recommend,
}

impl Recommend {
    /// How many offers to make: 10 unless set, and 50 at most.
    pub fn limit(mut self, most: usize) -> Self {
        self.request.limit = Some(most);
        self
    }

    /// Asks. [`Client::apply`] takes the answer's file as it is.
    pub async fn send(self) -> Result<Recommendation> {
        self.client.call(RECOMMEND, &self.request).await
    }
}
