//! Gathers what `recommend` works from, and puts its advice on the wire.
//!
//! Invariant: of another owner's projects only those that are shared and closed go any further than
//! `precedents`, whoever asks.

use std::collections::BTreeSet;

use harken_lang::policy::Clearance;
use harken_lang::{Library, Name, Pattern, Topic};
use harken_people::{Advice, Asker, Definition, Held, Precedent, Project};
use harken_sdk::wire::project::Recommend;
use harken_sdk::{Offer, Omission, Recommendation, Refusal, SimilarProject};
use tokio::runtime::Handle;

use super::{WORKERS, limit};
use crate::serve::api::Api;
use crate::serve::driver::{Catalog, People, on_own_thread, raw_values};
use crate::serve::log::unavailable;

const USUAL_OFFERS: usize = 10;
const MOST_OFFERS: usize = 50;
/// Those that were closed last.
const MOST_PRECEDENTS: usize = 5000;

/// A copy of what the catalog knows of the asker.
struct Situation {
    people: People,
    project: Project,
    definitions: Vec<Definition>,
    clearance: Clearance,
    sources: Vec<Pattern>,
    tables: BTreeSet<String>,
    library: Library,
}

impl Situation {
    fn of(catalog: &Catalog, owner: &Name, name: &str) -> Result<Self, Refusal> {
        let project = catalog.people.of(owner).project(name)?.clone();
        let clearance = catalog.engine.clearance(owner);
        let sources = catalog
            .sources
            .subjects()
            .filter(|it| clearance.may_see(it));
        Ok(Self {
            people: catalog.people.clone(),
            definitions: match &project.outcome {
                Some(outcome) => outcome.definitions.clone(),
                // If they are too many, its words must do.
                None => catalog.definitions(owner, &project).unwrap_or_default(),
            },
            sources: sources.cloned().collect(),
            tables: catalog
                .tables(owner)
                .into_iter()
                .map(|it| it.name)
                .collect(),
            library: catalog.engine.library(owner),
            project,
            clearance,
        })
    }
}

impl Api {
    pub(super) async fn recommend(
        &self,
        owner: &Name,
        request: Recommend,
    ) -> Result<Recommendation, Refusal> {
        let most = limit(request.limit, USUAL_OFFERS, MOST_OFFERS)?;
        let _turn = WORKERS.acquire().await;
        let (asker, name) = (owner.clone(), request.name.clone());
        let it = (self
            .driver
            .glance(move |it| Situation::of(it, &asker, &name)))
        .await??;
        let (owner, driver, runtime) = (owner.clone(), self.driver.clone(), Handle::current());
        let advice = on_own_thread(move || {
            // She may have a million, and only a few names are wanted.
            let subscription = |name: &Name| {
                let topic = Topic::new(owner.clone(), name.clone());
                runtime
                    .block_on(driver.glance(move |it| held(it, &topic)))
                    .ok()?
            };
            let asker = Asker {
                owner: &owner,
                name: &request.name,
                project: &it.project,
                definitions: &it.definitions,
                clearance: &it.clearance,
                sources: &it.sources,
                tables: &it.tables,
                library: &it.library,
                subscription: &subscription,
            };
            harken_people::recommend(&asker, &precedents(&it.people, &asker), most)
        });
        let advice = advice.await.map_err(unavailable)?;
        // A name that a stopped engine could not look up has been taken for free.
        self.driver.glance(|_| ()).await?;
        Ok(to_wire(advice))
    }
}

fn held(catalog: &Catalog, topic: &Topic) -> Option<Held> {
    let info = catalog.engine.subscription(topic)?;
    Some((info.text().to_owned(), info.parameters().to_vec()))
}

fn precedents<'a>(people: &'a People, asker: &Asker<'_>) -> Vec<Precedent<'a>> {
    let mut closed = Vec::new();
    for (owner, person) in people.all() {
        for (name, project) in person.projects() {
            let is_allowed = match owner == asker.owner.as_str() {
                true => name != asker.name,
                false => project.shared,
            };
            if let Some(outcome) = project.outcome.as_ref().filter(|_| is_allowed) {
                closed.push((
                    outcome.time,
                    Precedent {
                        owner,
                        name,
                        project,
                    },
                ));
            }
        }
    }
    closed.sort_by_key(|it| std::cmp::Reverse(it.0));
    closed
        .into_iter()
        .take(MOST_PRECEDENTS)
        .map(|it| it.1)
        .collect()
}

fn to_wire(advice: Advice) -> Recommendation {
    let mut reply = Recommendation::default();
    reply.file = advice.file;
    for it in advice.projects {
        let mut project = SimilarProject::default();
        (project.project, project.similarity) = (it.project, it.similarity);
        (project.success, project.common, project.note) = (it.success, it.common, it.note);
        reply.projects.push(project);
    }
    for it in advice.offers {
        let mut offer = Offer::default();
        (offer.name, offer.kind, offer.score) = (it.name, it.kind.to_string(), it.score);
        (offer.worked_in, offer.failed_in) = (it.worked_in, it.failed_in);
        (offer.parameters, offer.variants) = (raw_values(&it.parameters), it.variants);
        reply.offers.push(offer);
    }
    for it in advice.omitted {
        let mut omission = Omission::default();
        (omission.name, omission.project, omission.reason) = (it.name, it.project, it.reason);
        reply.omitted.push(omission);
    }
    reply
}
