//! A subscription, a view or a trigger, compiled.

use std::sync::Arc;

use crate::check::{self, Context, Findings};
use crate::diagnostic::{Code, Problem, Source, Span};
use crate::ir::{Ending, Query};
use crate::plan::Plan;
use crate::syntax::tree::{self, Body};
use crate::{Diagnostic, Library, Name, Pattern, Script, TableName, Text, Tier, Topic, Value};

/// A query that has passed the checker, with its name and its plan.
#[derive(Clone, Debug)]
pub struct Subscription(Box<Compiled>);

#[derive(Clone, Debug)]
struct Compiled {
    topic: Topic,
    source: Arc<Source>,
    name_span: Option<Span>,
    query_span: Span,
    checked: Query,
    template: Option<Box<Query>>,
    plan: Plan,
    findings: Findings,
    warnings: Vec<Diagnostic>,
}

/// A place in a statement's text.
#[derive(Clone, Copy, Debug)]
pub struct Place(pub(crate) Span);

impl Subscription {
    pub(crate) fn check(
        source: Arc<Source>,
        written: &tree::Statement,
        context: &Context,
        unnamed: &Name,
    ) -> Result<Subscription, Diagnostic> {
        let locate = |problem: Problem| problem.within(&source);
        let name = written
            .name
            .as_ref()
            .map(check::name)
            .transpose()
            .map_err(locate)?;
        let mut template = None;
        let checked = match &written.body {
            Body::Query(query) => check::check(query, context),
            Body::View(query, key) => check::view(query, key, context),
            Body::Trigger(trigger) => {
                check::trigger(trigger, &source.text, context).map(|(own, inner, findings)| {
                    template = Some(Box::new(inner));
                    (own, findings)
                })
            }
            Body::Declaration(_) => unreachable!("a declaration has a name"),
        };
        let (checked, mut findings) = checked.map_err(locate)?;
        let reads_view = findings.uses.views().next().is_some();
        Ok(Subscription(Box::new(Compiled {
            topic: Topic::new(
                context.owner.clone(),
                name.unwrap_or_else(|| unnamed.clone()),
            ),
            name_span: written.name.as_ref().map(|name| name.span),
            query_span: written.span,
            plan: Plan::new(&checked, reads_view),
            checked,
            template,
            warnings: findings.warnings.drain(..).map(locate).collect(),
            findings,
            source,
        })))
    }

    /// Where its results appear.
    pub fn topic(&self) -> &Topic {
        &self.0.topic
    }

    /// The query as written, from `from` on. Of a view or a trigger, the whole statement.
    pub fn text(&self) -> &str {
        &self.0.source.text[self.0.query_span.range()]
    }

    /// The parameters that it uses, by name.
    pub fn parameters(&self) -> &[(Text, Value)] {
        &self.0.findings.parameters
    }

    /// The cheapest tier that can answer it.
    pub fn tier(&self) -> Tier {
        self.0.plan.tier
    }

    /// What is legal in it, but probably not meant.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.0.warnings
    }

    /// The subjects that it reads, topics aside.
    pub fn sources(&self) -> &[Pattern] {
        &self.0.findings.sources
    }

    /// The topics that it reads.
    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics_at().map(|(topic, _)| topic)
    }

    /// The topics that it reads, each time that it names one.
    pub fn topics_at(&self) -> impl Iterator<Item = (&Topic, Place)> {
        self.0
            .findings
            .topics
            .iter()
            .map(|(topic, span)| (topic, Place(*span)))
    }

    /// The tables that it reads, each time that it names one.
    pub fn tables_at(&self) -> impl Iterator<Item = (&TableName, Place)> {
        self.0
            .findings
            .tables
            .iter()
            .map(|(table, span)| (table, Place(*span)))
    }

    /// The declarations and views that it names. With these, its text compiles to the same again.
    pub fn uses(&self) -> &Library {
        &self.0.findings.uses
    }

    /// Whether its results go into a table of its name, and not to a topic.
    pub fn is_view(&self) -> bool {
        matches!(self.0.checked.ending.as_deref(), Some(Ending::View(_)))
    }

    /// The table whose rows are its events.
    pub fn trained_on(&self) -> Option<&TableName> {
        self.0.findings.trained_on.as_ref()
    }

    /// Where it has the first of these models, tasks or parameters; failing that, where its own name stands.
    pub fn place_of(&self, names: &[&str]) -> Place {
        (self.0.findings.place_of(names)).map_or_else(|| self.name_place(), Place)
    }

    /// A trigger's query, with null for what a result binds, and whether `using` lacks such values.
    #[doc(hidden)]
    pub fn template(&self) -> Option<(&Query, bool)> {
        Some((
            self.0.template.as_deref()?,
            self.0.findings.has_open_setting,
        ))
    }

    /// The values that a result gives to a trigger's open parameters; or one that it has none for.
    #[doc(hidden)]
    pub fn bindings(&self, result: &Value) -> Result<Vec<Value>, String> {
        let Some(Ending::Trigger(trigger)) = self.0.checked.ending.as_deref() else {
            return Ok(Vec::new());
        };
        let value = |name: &Text| match crate::Path::key(name).read(result) {
            Value::Null => Err(format!("it has no `{name}` to bind to `${name}`")),
            value => Ok(value),
        };
        trigger.open.iter().map(value).collect()
    }

    /// A trigger's query with these [bindings](Subscription::bindings), under the trigger's name.
    #[doc(hidden)]
    pub fn bound(&self, bindings: &[Value]) -> Result<Subscription, Diagnostic> {
        let Some(Ending::Trigger(trigger)) = self.0.checked.ending.as_deref() else {
            return Ok(self.clone());
        };
        let Topic { owner, name } = self.topic().clone();
        let bound: Vec<_> = trigger
            .open
            .iter()
            .cloned()
            .zip(bindings.to_vec())
            .collect();
        let script = Script::new(name.as_str(), trigger.text.as_bytes())
            .owner(owner)
            .named(name);
        let script = script
            .library(self.uses().clone())
            .bind_all(self.parameters());
        script.bind_all(&bound).next().expect("its text is a query")
    }

    /// Where its name stands, or else its first word.
    pub fn name_place(&self) -> Place {
        let start = self.0.query_span.start as usize;
        Place(
            self.0
                .name_span
                .unwrap_or(Span::new(start, start + "from".len())),
        )
    }

    /// Whether it has a duration, and so needs events that have a time.
    pub fn needs_time(&self) -> bool {
        self.0.findings.has_duration
    }

    /// Whether it calls `provenance()`. If none does, events need not carry one.
    pub fn reads_provenance(&self) -> bool {
        self.0.findings.reads_provenance
    }

    /// Whether it has state, so that its results depend on the order of events.
    pub fn needs_order(&self) -> bool {
        self.tier() > Tier::Boolean || self.0.plan.query.throttle.is_some()
    }

    /// An error that only a catalog can find, such as a topic that does not exist.
    pub fn refusal(&self, code: Code, place: Place, message: String, help: String) -> Diagnostic {
        Problem::new(code, place.0, message)
            .help(help)
            .within(&self.0.source)
    }

    #[doc(hidden)]
    pub fn plan(&self) -> &Plan {
        &self.0.plan
    }

    #[doc(hidden)]
    pub fn checked(&self) -> &Query {
        &self.0.checked
    }

    pub(crate) fn has_own_name(&self) -> bool {
        self.0.name_span.is_some()
    }
}
