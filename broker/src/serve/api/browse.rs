//! The verbs for editors and consoles: `check`, `why`, `search`, `graph` and the like.
//!
//! Invariant: none changes anything, and all compiling is done beside the matching.

use std::collections::BTreeSet;

use bytes::Bytes;
use harken_lang::ir::Ending;
use harken_lang::{
    Diagnostic, Event, Name, Pattern, Statement, Subscription, Tables, Time, Topic, Value,
};
use harken_sdk::wire::browse::{self as wire, MOST, Newest, Verdicts};
use harken_sdk::wire::reply::Subscriptions;
use harken_sdk::{Checked, Graph, Outline, Problem, Refusal, Standing, Verdict};
use serde_json::value::{RawValue, to_raw_value};

use super::local::named_topic;
use super::verbs::{READERS, compiled};
use super::{Api, decode};
use crate::clock::wall_clock;
use crate::serve::driver::{self, Catalog, Scope, bad_request, clip, json, parse};
use crate::serve::log::unavailable;
use crate::serve::rights;

const USUAL_LIMIT: usize = 50;
/// Someone waits for each answer, so a longer file is for `harken check`.
const TEXT_BYTES: usize = 512 << 10;
const MOST_PROBLEMS: usize = 20;
/// The statements that get a plan or a verdict.
const MOST_EXPLAINED: usize = 20;
const PLAN_BYTES: usize = 16 << 10;

impl Api {
    /// `None` if the verb is not one of these.
    pub(super) async fn browse(
        &self,
        owner: &Name,
        verb: &str,
        body: &[u8],
    ) -> Result<Option<Bytes>, Refusal> {
        let (owner, room) = (owner.clone(), self.nats.max_payload() / 2);
        let scope = match verb {
            wire::SEARCH_ALL | wire::GRAPH_ALL => Scope::All,
            _ => Scope::Own,
        };
        Ok(Some(match verb {
            wire::WHOAMI => {
                let (policy, mut standing) = (self.driver.policy(), Standing::default());
                standing.admin = rights::is_unlimited(policy.as_deref(), &owner);
                (standing.owner, standing.policy) = (owner.to_string(), policy.is_some());
                json(&standing)
            }
            wire::CHECK => json(&self.check(owner, decode(body)?).await?),
            wire::WHY => json(&self.why(owner, decode(body)?).await?),
            wire::SEARCH | wire::SEARCH_ALL => {
                let request: wire::Search = decode(body)?;
                let limit = limit(request.limit)?;
                let search = (self.driver).search(owner.clone(), scope, request, limit, room);
                let mut found = search.await?;
                let mut list = Subscriptions {
                    subscriptions: std::mem::take(&mut found.subscriptions),
                    next: None,
                };
                self.add_pauses(&owner, scope, &mut list).await;
                found.subscriptions = list.subscriptions;
                json(&found)
            }
            wire::GRAPH | wire::GRAPH_ALL => json(&self.graph(owner, scope, decode(body)?).await?),
            wire::LATEST => {
                let request: wire::Latest = decode(body)?;
                let (topic, limit) = (named_topic(&owner, &request.name)?, limit(request.limit)?);
                self.driver.check_reader(&owner, &topic).await?;
                let _turn = READERS.acquire().await;
                let results = (self.local.stores).latest(&topic, limit, self.driver.shards());
                let results = results.await.map_err(unavailable)?;
                json(&Newest { results })
            }
            wire::REJECTS => {
                let request: wire::ListRejects = decode(body)?;
                let _turn = READERS.acquire().await;
                let page = (self.local.stores).rejects(request.from, limit(request.limit)?, room);
                json(&page.await.map_err(unavailable)?)
            }
            _ => return Ok(None),
        }))
    }

    /// The first statements of a text that compile, and its first errors.
    async fn compile(
        &self,
        owner: Name,
        request: wire::Check,
    ) -> Result<(Vec<Statement>, Vec<Diagnostic>), Refusal> {
        if request.query.len() > TEXT_BYTES {
            let message = format!("the text may have {} KiB", TEXT_BYTES >> 10);
            return Err(Refusal::new(Refusal::TOO_LARGE, message));
        }
        let name: Name = parse(request.name.as_deref().unwrap_or("query"))?;
        let library = self.driver.library(&owner).await?;
        compiled(move || {
            let text = request.query.as_bytes();
            let script = driver::script("query", text, &owner, &request.parameters)?;
            let (mut statements, mut errors) = (Vec::new(), Vec::new());
            for statement in script.library(library).named(name).statements() {
                match statement {
                    Ok(statement) if statements.len() < MOST => statements.push(statement),
                    Ok(_) => {}
                    Err(_) if errors.len() == MOST_PROBLEMS => break,
                    Err(error) => errors.push(error),
                }
            }
            Ok((statements, errors))
        })
        .await
    }

    async fn check(&self, owner: Name, request: wire::Check) -> Result<Checked, Refusal> {
        let (statements, errors) = self.compile(owner.clone(), request).await?;
        let look = self.driver.glance(move |catalog| {
            let judged = judge(catalog, &owner, &statements, errors);
            (statements, judged)
        });
        let (statements, (exist, diagnostics)) = look.await?;
        compiled(move || {
            let mut checked = Checked::default();
            for (statement, exists) in statements.iter().zip(exist) {
                let mut outline = match statement {
                    Statement::Subscription(it) => outline(it),
                    Statement::Declaration(it) => {
                        let mut outline = Outline::default();
                        (outline.owner, outline.name) =
                            (it.owner().to_string(), it.name().to_string());
                        outline.kind = it.kind().to_string();
                        outline
                    }
                };
                outline.exists = exists;
                outline.plan = (statement.subscription())
                    .filter(|_| checked.statements.len() < MOST_EXPLAINED)
                    .and_then(|it| to_raw_value(&harken_matcher::explain(it)).ok())
                    .filter(|it| it.get().len() <= PLAN_BYTES);
                checked.statements.push(outline);
            }
            let problems = |are_errors| {
                let some = diagnostics.iter().filter(|it| it.is_error() == are_errors);
                some.take(MOST_PROBLEMS).map(problem).collect()
            };
            (checked.errors, checked.warnings) = (problems(true), problems(false));
            Ok(checked)
        })
        .await
    }

    async fn why(&self, owner: Name, request: wire::Why) -> Result<Verdicts, Refusal> {
        let data = Value::from_json(request.event.get().as_bytes()).map_err(bad_request)?;
        if !matches!(data, Value::Object(_)) {
            return Err(bad_request("the event must be a JSON object"));
        }
        let time = (request.time.as_deref()).map_or_else(|| Ok(wall_clock()), parse::<Time>)?;
        let subject = request
            .subject
            .as_deref()
            .map(parse::<Pattern>)
            .transpose()?;
        let (statements, saved) = match (request.query, request.name) {
            (Some(query), name) => {
                let parameters = request.parameters;
                let text = wire::Check {
                    query,
                    name,
                    parameters,
                };
                match self.compile(owner, text).await? {
                    (statements, errors) if errors.is_empty() => (statements, None),
                    (_, errors) => return Err(driver::refused(&errors)),
                }
            }
            (None, Some(name)) => {
                let topic = named_topic(&owner, &name)?;
                (
                    Vec::new(),
                    Some(self.driver.definition(owner, topic).await?),
                )
            }
            (None, None) => return Err(bad_request("`why` needs a `query` or a `name`")),
        };
        let tables = self.driver.tables().await?;
        compiled(move || {
            let saved = saved.and_then(|it| it.compile());
            let all = statements.iter().filter_map(Statement::subscription);
            let verdicts = all.chain(&saved).take(MOST_EXPLAINED).map(|it| {
                let first = it.sources().first().cloned();
                let first = first.or_else(|| it.topics().next().map(Topic::pattern));
                let subject = subject.as_ref().or(first.as_ref());
                let event = Event::new(subject.map_or("", Pattern::as_str), data.clone());
                verdict(it, &event.at(time), &tables)
            });
            let verdicts = verdicts.collect();
            Ok(Verdicts { verdicts })
        })
        .await
    }

    async fn graph(&self, owner: Name, scope: Scope, draw: wire::Draw) -> Result<Graph, Refusal> {
        let around = draw.around.map(|it| named_topic(&owner, &it)).transpose()?;
        let found = self.driver.graph(owner, scope, around, limit(draw.limit)?);
        let (definitions, more) = found.await?;
        compiled(move || {
            let mut graph = Graph::default();
            graph.more = more;
            for subscription in definitions.into_iter().filter_map(|it| it.compile()) {
                let mut outline = outline(&subscription);
                outline.exists = true;
                graph.subscriptions.push(outline);
            }
            Ok(graph)
        })
        .await
    }
}

/// Whether each statement's name is taken, and all diagnostics.
fn judge(
    catalog: &Catalog,
    owner: &Name,
    statements: &[Statement],
    mut diagnostics: Vec<Diagnostic>,
) -> (Vec<bool>, Vec<Diagnostic>) {
    // After an error, a missing topic is most likely the one that was refused.
    let compiles = diagnostics.is_empty();
    let (library, mut made) = (catalog.engine.library(owner), BTreeSet::new());
    let exists = |statement: &Statement| {
        diagnostics.extend_from_slice(statement.warnings());
        match statement {
            Statement::Declaration(it) => library.get(it.name().as_str()).is_some(),
            Statement::Subscription(it) => {
                diagnostics.extend(catalog.objection(it, &made).filter(|_| compiles));
                made.insert(it.topic().clone());
                catalog.engine.subscription(it.topic()).is_some()
            }
        }
    };
    (statements.iter().map(exists).collect(), diagnostics)
}

fn outline(subscription: &Subscription) -> Outline {
    let (topic, mut outline) = (subscription.topic(), Outline::default());
    (outline.owner, outline.name) = (topic.owner.to_string(), topic.name.to_string());
    outline.tier = Some(subscription.tier().to_string());
    let template = subscription.template().map(|it| it.0);
    let ending = subscription.plan().query.ending.as_deref();
    outline.kind = String::from(match ending {
        Some(Ending::View(_)) => "view",
        Some(Ending::Trigger(_)) => "trigger",
        _ => "subscription",
    });
    if let Some(Ending::Run(run)) = template.map_or(ending, |it| it.ending.as_deref()) {
        outline.runs = Some(format!("{}.{}", run.model, run.task));
    }
    let started = template.iter().flat_map(|it| it.first.sources.iter());
    let subjects = subscription.sources().iter().chain(started);
    let subjects = subjects.filter(|it| Pattern::wildcards_reach(it.as_str()));
    let topics = subscription.topics();
    let tables = |are_views| {
        let all = subscription.tables_at().map(|it| it.0);
        distinct(
            all.filter(|it| it.is_view() == are_views)
                .map(|it| &it.name),
        )
    };
    outline.sources = distinct(subjects);
    outline.topics = distinct(topics.map(|it| format!("{}.{}", it.owner, it.name)));
    (outline.tables, outline.views) = (tables(false), tables(true));
    outline.models = distinct(subscription.uses().models().map(|it| it.name()));
    outline
}

fn distinct(names: impl Iterator<Item = impl ToString>) -> Vec<String> {
    Vec::from_iter(BTreeSet::from_iter(names.map(|it| it.to_string())))
}

fn problem(diagnostic: &Diagnostic) -> Problem {
    let mut problem = Problem::default();
    problem.diagnostic = driver::to_wire(diagnostic);
    problem.length = diagnostic.length() as u64;
    problem
}

fn verdict(subscription: &Subscription, event: &Event, tables: &Tables) -> Verdict {
    let (why, mut verdict) = (
        harken_lang::why(subscription, event, tables),
        Verdict::default(),
    );
    verdict.text = clip(&why.to_string());
    verdict.detail = to_raw_value(&why).unwrap_or_else(|_| RawValue::NULL.to_owned());
    let view = subscription.tables_at().find(|it| it.0.is_view());
    verdict.note = view.map(|it| format!("the view `{}` is taken to be empty", it.0.name));
    verdict
}

fn limit(given: Option<usize>) -> Result<usize, Refusal> {
    super::verbs::limit(given, USUAL_LIMIT, MOST)
}
