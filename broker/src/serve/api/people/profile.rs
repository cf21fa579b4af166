//! What an owner's ranking starts from: her profile, her open projects and her subscriptions.

use std::collections::BTreeSet;

use harken_kinship::Definition;
use harken_lang::{Name, Topic};
use harken_matcher::Info;
use harken_people::{Because, Interests, phrases};
use harken_sdk::{Profile, Refusal};

use crate::serve::api::Api;
use crate::serve::driver::{Catalog, Person, Shared, definition};

/// Of more, those of her open projects come first.
const MOST_SUBSCRIPTIONS: usize = 128;
/// A longer query is a list of things, and tells little of her.
const QUERY_BYTES: usize = 4096;

pub(super) struct Background {
    pub(super) person: Shared<Person>,
    /// Each with its definition, unless that is too long to count.
    subscriptions: Vec<(Name, Option<Definition>)>,
}

impl Background {
    fn of(catalog: &Catalog, owner: &Name) -> Self {
        let person = catalog.people.of(owner);
        let attached = person.open_projects().flat_map(|it| &it.1.subscriptions);
        let attached = attached.filter_map(|it| {
            catalog
                .engine
                .subscription(&Topic::new(owner.clone(), it.parse().ok()?))
        });
        let mut names = BTreeSet::new();
        let all = attached.chain(catalog.engine.owned_by(owner));
        let written = |it: Info<'_>| {
            let is_short = it.text().len() <= QUERY_BYTES;
            (it.topic().name, is_short.then(|| definition(&it)))
        };
        let distinct = all.filter(|it| names.insert(it.name()));
        let subscriptions = distinct.take(MOST_SUBSCRIPTIONS).map(written).collect();
        Self {
            person,
            subscriptions,
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &Name> {
        self.subscriptions.iter().map(|(name, _)| name)
    }

    /// Needs the compiler's stack.
    pub(super) fn interests(&self) -> Interests {
        let (mut interests, person) = (Interests::default(), &self.person);
        for (texts, because) in [
            (&person.keywords, Because::Keyword),
            (&person.expertise, Because::Expertise),
        ] {
            texts.iter().for_each(|it| interests.add_text(it, &because));
        }
        for (name, project) in person.open_projects() {
            let because = Because::Project(name.to_owned());
            for text in project.keywords.iter().chain([&project.about]) {
                interests.add_text(text, &because);
            }
            for name in &project.subscriptions {
                interests.add_topic(name, &because);
            }
        }
        for (name, definition) in &self.subscriptions {
            let because = Because::Subscription(name.to_string());
            let compiled = definition.as_ref().and_then(Definition::compile);
            for phrase in compiled.iter().flat_map(phrases) {
                interests.add_text(&phrase, &because);
            }
        }
        interests
    }
}

impl Api {
    pub(super) async fn background(&self, owner: &Name) -> Result<Background, Refusal> {
        let owner = owner.clone();
        self.driver
            .glance(move |it| Background::of(it, &owner))
            .await
    }

    pub(super) async fn profile(&self, owner: &Name) -> Result<Profile, Refusal> {
        let (background, mut profile) = (self.background(owner).await?, Profile::default());
        let person = &background.person;
        (profile.keywords, profile.expertise) = (person.keywords.clone(), person.expertise.clone());
        profile.projects = person.open_projects().map(|it| it.0.to_owned()).collect();
        profile.subscriptions = background.names().map(Name::to_string).collect();
        profile.subscriptions.sort();
        profile.lessons = person.lessons.len() as u64;
        Ok(profile)
    }
}
