//! Owners' profiles, lessons and projects: the changes to them, and their stored form.
//!
//! Invariant: the driver only keeps these. A lesson comes ready made, and is not even read here;
//! ranking and recommending work beside the matching, on copies that cost a reference count.

mod projects;
mod shared;

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use harken_lang::{Name, Time};
use harken_people::Project;
use harken_sdk::wire::inbox::{self, SetProfile};
use harken_sdk::wire::project::{self, CloseProject, SetProject};
use harken_sdk::wire::reply::Done;
use harken_sdk::wire::request::Named;
use harken_sdk::{Refusal, ResultId};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub(in crate::serve) use self::projects::{project_info, raw_values};
pub(in crate::serve) use self::shared::Shared;
use super::catalog::{Catalog, bad_request, json};

const MOST_WORDS: usize = 64;
const WORD_BYTES: usize = 100;
/// Beyond either, the oldest lessons go.
const MOST_LESSONS: usize = 256;
const LESSONS_BYTES: usize = 512 << 10;
const MOST_SEEN: usize = 2048;
/// Of all owners together, since each checkpoint holds it all.
const ALL_BYTES: usize = 256 << 20;
/// What an owner, a project or an id takes besides its texts.
const OVERHEAD: usize = 32;

/// A change in the log.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::serve) enum PeopleChange {
    SetProfile(SetProfile),
    /// She has opened or dismissed an item.
    Click {
        id: ResultId,
        lesson: Box<RawValue>,
    },
    ResetInbox,
    AddProject(SetProject),
    EditProject(SetProject),
    CloseProject(CloseProject),
    RemoveProject(Named),
}

impl PeopleChange {
    pub(in crate::serve) fn verb(&self) -> &'static str {
        match self {
            Self::SetProfile(_) => inbox::SET_PROFILE,
            Self::Click { .. } => inbox::OPEN_ITEM,
            Self::ResetInbox => inbox::RESET_INBOX,
            Self::AddProject(_) => project::ADD_PROJECT,
            Self::EditProject(_) => project::EDIT_PROJECT,
            Self::CloseProject(_) => project::CLOSE_PROJECT,
            Self::RemoveProject(_) => project::REMOVE_PROJECT,
        }
    }

    /// What the audit stream is told: nothing of her interests.
    pub(in crate::serve) fn audited(&self) -> serde_json::Value {
        match self {
            Self::SetProfile(_) | Self::Click { .. } | Self::ResetInbox => serde_json::Value::Null,
            Self::AddProject(it) | Self::EditProject(it) => {
                serde_json::json!({"name": it.name, "attach": it.attach, "detach": it.detach, "shared": it.shared})
            }
            Self::CloseProject(CloseProject { name, .. }) | Self::RemoveProject(Named { name }) => {
                serde_json::json!({ "name": name })
            }
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::serve) struct People {
    owners: BTreeMap<String, Shared<Person>>,
    bytes: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::serve) struct Person {
    pub(in crate::serve) keywords: Vec<String>,
    pub(in crate::serve) expertise: Vec<String>,
    /// The oldest first.
    pub(in crate::serve) lessons: VecDeque<Shared<Box<RawValue>>>,
    /// The results that she has opened or dismissed, likewise.
    pub(in crate::serve) seen: VecDeque<ResultId>,
    /// Each with the length of its stored form.
    projects: BTreeMap<String, (Shared<Project>, usize)>,
}

impl Person {
    pub(in crate::serve) fn projects(&self) -> impl Iterator<Item = (&str, &Project)> {
        (self.projects.iter()).map(|(name, it)| (name.as_str(), &*it.0))
    }

    pub(in crate::serve) fn open_projects(&self) -> impl Iterator<Item = (&str, &Project)> {
        self.projects().filter(|it| it.1.outcome.is_none())
    }

    fn set_profile(&mut self, request: SetProfile) -> Result<(), Refusal> {
        if let Some(keywords) = request.keywords {
            self.keywords = words("keywords", keywords)?;
        }
        if let Some(expertise) = request.expertise {
            self.expertise = words("expertise", expertise)?;
        }
        Ok(())
    }

    /// Only the first click on an item teaches.
    fn click(&mut self, id: ResultId, lesson: Box<RawValue>) {
        if self.seen.contains(&id) {
            return;
        }
        self.seen.push_back(id);
        if self.seen.len() > MOST_SEEN {
            self.seen.pop_front();
        }
        self.lessons.push_back(Shared::new(lesson));
        while self.lessons.len() > MOST_LESSONS || self.lessons_bytes() > LESSONS_BYTES {
            self.lessons.pop_front();
        }
    }

    fn lessons_bytes(&self) -> usize {
        self.lessons.iter().map(|it| it.get().len()).sum()
    }

    /// 0 if there is nothing to keep.
    fn bytes(&self, owner: &Name) -> usize {
        let words = self.keywords.iter().chain(&self.expertise);
        let projects = self.projects.iter().map(|(name, it)| name.len() + it.1);
        let texts: usize = words
            .map(String::len)
            .chain(projects)
            .map(|it| it + OVERHEAD)
            .sum();
        match texts + self.lessons_bytes() + self.seen.len() * OVERHEAD {
            0 => 0,
            own => own + owner.as_str().len() + 8 * OVERHEAD,
        }
    }
}

impl People {
    pub(super) fn is_empty(&self) -> bool {
        self.owners.is_empty()
    }

    pub(in crate::serve) fn of(&self, owner: &Name) -> Shared<Person> {
        self.owners.get(owner.as_str()).cloned().unwrap_or_default()
    }

    pub(in crate::serve) fn all(&self) -> impl Iterator<Item = (&str, &Person)> {
        self.owners
            .iter()
            .map(|(owner, it)| (owner.as_str(), &**it))
    }

    fn put(&mut self, owner: &Name, person: Person) -> Result<(), Refusal> {
        let (before, after) = (self.of(owner).bytes(owner), person.bytes(owner));
        let bytes = self.bytes.saturating_sub(before) + after;
        if bytes > ALL_BYTES && after > before {
            let message = format!(
                "all owners' profiles, lessons and projects may take {} MiB together",
                ALL_BYTES >> 20
            );
            return Err(Refusal::new(Refusal::TOO_LARGE, message));
        }
        self.bytes = bytes;
        match after {
            0 => self.owners.remove(owner.as_str()),
            _ => self.owners.insert(owner.to_string(), Shared::new(person)),
        };
        Ok(())
    }
}

impl Catalog {
    pub(super) fn change_people(
        &mut self,
        owner: &Name,
        change: PeopleChange,
        now: Time,
    ) -> Result<Bytes, Refusal> {
        let mut person = Person::clone(&self.people.of(owner));
        let mut reply = json(&Done {});
        match change {
            PeopleChange::SetProfile(request) => person.set_profile(request)?,
            PeopleChange::Click { id, lesson } => person.click(id, lesson),
            PeopleChange::ResetInbox => (person.lessons, person.seen) = Default::default(),
            PeopleChange::AddProject(request) => {
                reply = self.add_project(owner, &mut person, request)?
            }
            PeopleChange::EditProject(request) => {
                reply = self.edit_project(owner, &mut person, request)?
            }
            PeopleChange::CloseProject(request) => {
                reply = self.close_project(owner, &mut person, request, now)?
            }
            PeopleChange::RemoveProject(Named { name }) => {
                person.project(&name)?;
                person.projects.remove(&name);
            }
        }
        self.people.put(owner, person).map(|()| reply)
    }
}

/// Trimmed, and without the empty and the repeated.
fn words(what: &str, given: Vec<String>) -> Result<Vec<String>, Refusal> {
    let mut kept = Vec::<String>::new();
    for word in given.iter().map(|it| it.trim()).filter(|it| !it.is_empty()) {
        if kept.iter().any(|it| it == word) {
            continue;
        }
        if kept.len() == MOST_WORDS || word.len() > WORD_BYTES {
            return Err(bad_request(format!(
                "`{what}` takes {MOST_WORDS} words or phrases at most, of {WORD_BYTES} bytes each"
            )));
        }
        kept.push(word.to_owned());
    }
    Ok(kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn click(person: &mut Person, sequence: u64, bytes: usize) {
        let id = ResultId {
            sequence,
            ..ResultId::default()
        };
        let lesson = serde_json::value::to_raw_value(&"x".repeat(bytes - 2));
        person.click(id, lesson.unwrap());
    }

    #[test]
    fn the_stored_form_reads_and_is_written_the_same() {
        let fixture = include_str!("../../fixtures/people-1.json").trim_end();
        let people: People = serde_json::from_str(fixture).unwrap();
        assert_eq!(json(&people), fixture);
        let ann = people.of(&"ann".parse().unwrap());
        let lesson: harken_people::Lesson = serde_json::from_str(ann.lessons[0].get()).unwrap();
        assert_eq!(json(&lesson), ann.lessons[0].get());
    }

    #[test]
    fn lessons_and_seen_items_are_bounded_and_the_oldest_go() {
        let mut person = Person::default();
        (0..3000).for_each(|it| click(&mut person, it, 10));
        assert_eq!(
            (person.lessons.len(), person.seen.len()),
            (MOST_LESSONS, MOST_SEEN)
        );
        assert_eq!(person.seen[0].sequence, 3000 - MOST_SEEN as u64);
        (3000..3020).for_each(|it| click(&mut person, it, 64 << 10));
        assert_eq!(person.lessons_bytes(), LESSONS_BYTES);
    }

    #[test]
    fn a_full_store_takes_only_what_does_not_grow() {
        let (mut people, owner, mut person) =
            (People::default(), Name::default(), Person::default());
        click(&mut person, 1, 100);
        people.put(&owner, person.clone()).unwrap();
        let own = std::mem::replace(&mut people.bytes, ALL_BYTES);
        click(&mut person, 2, 100);
        assert_eq!(
            people.put(&owner, person).unwrap_err().code,
            Refusal::TOO_LARGE
        );
        people.put(&owner, Person::default()).unwrap();
        assert!(people.is_empty() && people.bytes == ALL_BYTES - own);
    }
}
