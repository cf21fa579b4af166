//! Changes to subscriptions.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::policy::Clearance;
use harken_lang::{
    Code, Diagnostic, Library, Name, Pattern, Script, Statement, Subscription, Text, Topic, Value,
};
use harken_matcher::{Info, Mode, Past, Pause, Staged};
use harken_sdk::wire::gateway::FEED_PREFIX;
use harken_sdk::wire::request::{Apply, Parameters, Subscribe};
use harken_sdk::{Applied, Delivery, Refusal, StateAfterEdit, Subscribed};

use super::catalog::{Catalog, bad_request, conflict, not_found, parse};
use super::fresh::{self, with_freshness};
use super::policy;
use super::prepared::Prepared;
use super::sources::Sources;
use crate::serve::delivery::Settings;

pub(super) const MOST_DIAGNOSTICS: usize = 20;
const DIAGNOSTIC_BYTES: usize = 4096;
const LONGEST_BATCH_MS: u32 = 3_600_000;

impl Catalog {
    pub(super) fn subscribe(
        &mut self,
        owner: &Name,
        declare: bool,
        request: &Subscribe,
        mode: Mode,
    ) -> Result<Subscribed, Refusal> {
        let subscription = compile(owner, request, self.engine.library(owner))?;
        let mut reply = Subscribed::default();
        reply.topic = subscription.topic().to_string();
        reply.tier = subscription.tier().to_string();
        let before = match mode {
            Mode::Edit => Settings::from_tag(self.info(subscription.topic())?.tag()),
            _ => Settings::default(),
        };
        let settings = settings(before, request.delivery, request.batch_ms)?;
        let settings = with_freshness(settings, request.fresh_ms, request.priority)?;
        self.fresh.note_topic(subscription.topic(), settings);
        if mode == Mode::Edit && request.since.is_some() {
            return Err(bad_request("`since` is for a new subscription"));
        }
        let how = How::new(mode, settings, &request.since, declare)?;
        let applied = self.register(owner, std::iter::once(Ok(subscription.into())), how)?;
        reply.state = match (applied.kept, applied.reset) {
            (0, 0) => None,
            (_, 0) => Some(StateAfterEdit::Kept),
            _ => Some(StateAfterEdit::Reset),
        };
        reply.readers_reset = applied.readers_reset;
        reply.warnings = applied.warnings;
        Ok(reply)
    }

    pub(super) fn apply(
        &mut self,
        owner: &Name,
        declare: bool,
        request: &Apply,
        file: &[u8],
        prepared: Option<&mut Prepared>,
    ) -> Result<Applied, Refusal> {
        let settings = settings(Settings::default(), request.delivery, request.batch_ms)?;
        let settings = with_freshness(settings, request.fresh_ms, request.priority)?;
        self.fresh.note_file(settings);
        let how = How::new(Mode::Apply, settings, &request.since, declare)?;
        let library = self.engine.library(owner);
        let file = match prepared {
            Some(Prepared::Script(script)) if script.library == library => {
                return self.commit(owner, &mut script.staged, &script.warnings, how);
            }
            // Its names may mean something else by now.
            Some(Prepared::Script(script)) => &script.file,
            _ => file,
        };
        let script = script(
            request.origin.as_deref().unwrap_or("file"),
            file,
            owner,
            &request.parameters,
        )?;
        self.register(owner, script.library(library).statements(), how)
    }

    pub(super) fn unsubscribe(&mut self, topic: &Topic) -> Result<(), Refusal> {
        self.info(topic)?;
        self.engine.remove(topic).map_err(conflict)?;
        self.shares.retain(topic, |_| false);
        self.resets.remove(&topic.to_string());
        Ok(())
    }

    pub(super) fn pause(&mut self, topic: Topic) -> Result<(), Refusal> {
        self.info(&topic)?;
        self.engine.pause(&topic).map_err(conflict)?;
        if self.info(&topic)?.pause() == Some(Pause::ByUser) {
            self.paused.insert(topic, "by its owner".to_owned());
        }
        Ok(())
    }

    pub(super) fn resume(&mut self, topic: &Topic) -> Result<(), Refusal> {
        self.info(topic)?;
        let resumed = self.engine.resume(topic, Past::Warm);
        resumed.map(drop).map_err(conflict)
    }

    pub(super) fn info(&self, topic: &Topic) -> Result<Info<'_>, Refusal> {
        self.engine.subscription(topic).ok_or_else(|| {
            not_found(format!(
                "subscription `{}` of `{}`",
                topic.name, topic.owner
            ))
        })
    }

    /// Hands the engine all of a script or none, with the sources that it needs.
    fn register(
        &mut self,
        owner: &Name,
        script: impl Iterator<Item = Result<Statement, Diagnostic>>,
        how: How,
    ) -> Result<Applied, Refusal> {
        let mut survey = self.survey(owner, how);
        let checked = script.map(|statement| {
            let statement = statement?;
            match statement.subscription() {
                Some(subscription) => survey.take(subscription, &self.sources, how.declare)?,
                None => survey.warn(statement.warnings()),
            }
            Ok(statement)
        });
        let applied = self.engine.apply_with(checked, how.mode, how.tag, how.past);
        self.conclude(survey, applied)
    }

    /// Does for staged subscriptions what `register` does.
    fn commit(
        &mut self,
        owner: &Name,
        staged: &mut Staged,
        warnings: &[Diagnostic],
        how: How,
    ) -> Result<Applied, Refusal> {
        let mut survey = self.survey(owner, how);
        survey.warn(warnings);
        let mut subscriptions = staged.subscriptions().iter();
        let applied =
            match subscriptions.try_for_each(|it| survey.take(it, &self.sources, how.declare)) {
                Ok(()) => self.engine.commit(staged, how.mode, how.tag, how.past),
                Err(error) => Err(vec![error]),
            };
        self.conclude(survey, applied)
    }

    fn survey(&self, owner: &Name, how: How) -> Survey {
        let any = (!self.preparing.is_empty()).then(|| self.engine.owned_by(owner));
        let preparing = any.into_iter().flatten().filter(Info::is_preparing);
        let definition = |it: Info<'_>| (it.topic(), (it.text().into(), it.parameters().into()));
        Survey {
            preparing: preparing.map(definition).collect(),
            may_edit: how.mode != Mode::Add,
            is_fresh: Settings::from_tag(how.tag).fresh().is_some(),
            limits: (!self.is_unlimited(owner)).then(|| self.engine.clearance(owner)),
            ..Survey::default()
        }
    }

    fn conclude(
        &mut self,
        survey: Survey,
        applied: Result<harken_matcher::Applied, Vec<Diagnostic>>,
    ) -> Result<Applied, Refusal> {
        let applied =
            applied.map_err(|errors| survey.obstacle.unwrap_or_else(|| refused(&errors)))?;
        for subject in survey.missing {
            self.sources.declare(subject);
        }
        let mut reply = Applied::default();
        reply.warnings = survey.warnings;
        reply.added = applied.added as u64;
        reply.changed = applied.changed as u64;
        reply.unchanged = applied.unchanged as u64;
        reply.declared = applied.declared as u64;
        reply.kept = applied.kept as u64;
        reply.reset = applied.reset as u64;
        reply.readers_reset = applied.readers_reset as u64;
        Ok(reply)
    }
}

/// What holds for all subscriptions of one change.
#[derive(Clone, Copy)]
struct How {
    mode: Mode,
    tag: u64,
    past: Past,
    declare: bool,
}

impl How {
    fn new(
        mode: Mode,
        settings: Settings,
        since: &Option<String>,
        declare: bool,
    ) -> Result<Self, Refusal> {
        let since = since.as_deref().map(parse).transpose()?;
        Ok(Self {
            mode,
            tag: settings.tag(),
            past: since.map_or(Past::Warm, Past::Since),
            declare,
        })
    }
}

/// What a script needs and warns of, gathered as it passes.
#[derive(Default)]
struct Survey {
    warnings: Vec<harken_sdk::Diagnostic>,
    /// The subjects that are to get a source.
    missing: BTreeSet<Pattern>,
    obstacle: Option<Refusal>,
    may_edit: bool,
    is_fresh: bool,
    /// The owner's rights, unless she is unlimited.
    limits: Option<Clearance>,
    /// Their text and parameters. A change would drop their past, and the events that wait.
    preparing: BTreeMap<Topic, (String, Vec<(Text, Value)>)>,
}

impl Survey {
    fn warn(&mut self, warnings: &[Diagnostic]) {
        let room = MOST_DIAGNOSTICS - self.warnings.len();
        self.warnings
            .extend(warnings.iter().take(room).map(to_wire));
    }

    /// Why this change cannot give it this query.
    fn why_fixed(&self, subscription: &Subscription) -> Option<&'static str> {
        if self.may_edit && subscription.topic().name.as_str().starts_with(FEED_PREFIX) {
            return Some(
                "has a name that is kept for a gateway, so it cannot be edited or applied",
            );
        }
        let (text, parameters) = self.preparing.get(subscription.topic())?;
        let differs = subscription.text() != text || subscription.parameters() != parameters;
        differs.then_some("is still reading its past; wait for that, or remove it")
    }

    /// Fails for a subscription that reads what can have no source, or changes one that is fixed.
    fn take(
        &mut self,
        subscription: &Subscription,
        sources: &Sources,
        declare: bool,
    ) -> Result<(), Diagnostic> {
        self.warn(subscription.warnings());
        if self.is_fresh && self.warnings.len() < MOST_DIAGNOSTICS {
            self.warn(fresh::warning(subscription, sources, self.limits.as_ref()).as_slice());
        }
        if let Some(reason) = self.why_fixed(subscription) {
            let message = format!("`{}` {reason}", subscription.topic().name);
            self.obstacle.get_or_insert(conflict(&message));
            let place = subscription.name_place();
            return Err(subscription.refusal(Code::NotFound, place, message, String::new()));
        }
        // Rights and sources may come later, and a refusal would tell her which sources there are.
        if let Some(limits) = &self.limits {
            if self.warnings.len() < MOST_DIAGNOSTICS {
                self.warn(policy::warning(subscription, sources, limits).as_slice());
            }
            return Ok(());
        }
        let mut subjects = subscription.sources().iter();
        let required = subjects.try_for_each(|it| sources.require(it, declare, &mut self.missing));
        required.map_err(|refusal| {
            let name = &subscription.topic().name;
            let message = format!("`{name}` reads a subject that has no source: {refusal}");
            let help = "`harken source ls` lists the sources".to_owned();
            self.obstacle.get_or_insert(refusal);
            subscription.refusal(Code::NotFound, subscription.name_place(), message, help)
        })
    }
}

/// Refuses what no catalog with this library could accept, so that it need never enter the log.
pub(in crate::serve) fn precheck(
    owner: &Name,
    request: &Subscribe,
    library: Library,
) -> Result<(), Refusal> {
    compile(owner, request, library).map(drop)
}

pub(super) fn compile(
    owner: &Name,
    request: &Subscribe,
    library: Library,
) -> Result<Subscription, Refusal> {
    let name: Name = parse(&request.name)?;
    let origin = request.origin.as_deref().unwrap_or("query");
    let mut script = script(origin, request.query.as_bytes(), owner, &request.parameters)?
        .library(library)
        .named(name.clone());
    match (script.next(), script.next()) {
        (Some(Err(error)), _) => Err(refused(&[error])),
        (Some(Ok(subscription)), None) if subscription.topic().name == name => Ok(subscription),
        (None, _) => Err(bad_request("the query is empty")),
        _ => Err(bad_request(format!(
            "the text must be one query, named `{name}` or not at all; `apply` takes a file of them"
        ))),
    }
}

pub(in crate::serve) fn script<'a>(
    origin: &str,
    text: &'a [u8],
    owner: &Name,
    parameters: &Parameters,
) -> Result<Script<&'a [u8]>, Refusal> {
    parameters.iter().try_fold(
        Script::new(origin, text).owner(owner.clone()),
        |script, (name, json)| {
            let value = Value::from_json(json.get().as_bytes());
            Ok(script.bind(
                name,
                value.map_err(|error| bad_request(format!("the value of `${name}`: {error}")))?,
            ))
        },
    )
}

fn settings(
    before: Settings,
    delivery: Option<Delivery>,
    batch_ms: Option<u64>,
) -> Result<Settings, Refusal> {
    let batch_ms = batch_ms.map_or(Some(before.batch_ms), |ms| u32::try_from(ms).ok());
    let batch_ms = batch_ms
        .filter(|ms| *ms <= LONGEST_BATCH_MS)
        .ok_or_else(|| bad_request("a batch is gathered for an hour at most"))?;
    Ok(Settings {
        delivery: delivery.unwrap_or(before.delivery),
        batch_ms,
        ..before
    })
}

pub(in crate::serve) fn refused(errors: &[Diagnostic]) -> Refusal {
    let Some(first) = errors.first() else {
        return bad_request("the query was refused");
    };
    let place = format!("{}:{}:{}", first.origin(), first.line(), first.column());
    let mut refusal = Refusal::new(first.code(), clip(&format!("{place}: {}", first.message())));
    refusal.diagnostics = errors.iter().take(MOST_DIAGNOSTICS).map(to_wire).collect();
    refusal
}

pub(in crate::serve) fn to_wire(diagnostic: &Diagnostic) -> harken_sdk::Diagnostic {
    let mut wire = harken_sdk::Diagnostic::default();
    wire.code = diagnostic.code().to_owned();
    wire.message = clip(diagnostic.message());
    wire.line = diagnostic.line() as u64;
    wire.column = diagnostic.column() as u64;
    wire.help = diagnostic.help().map(clip);
    wire.rendered = clip(&diagnostic.render(false));
    wire
}

/// Keeps a reply within one message, however long the text that it quotes.
pub(in crate::serve) fn clip(text: &str) -> String {
    crate::text::clipped(text, DIAGNOSTIC_BYTES)
}
