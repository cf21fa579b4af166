//! One statement, compiled.

use std::sync::Arc;

use crate::check::{self, Context, Findings};
use crate::diagnostic::{Code, Problem, Source, Span};
use crate::ir::Query;
use crate::plan::Plan;
use crate::{Diagnostic, Name, Pattern, TableName, Text, Tier, Topic, Value, syntax};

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
    plan: Plan,
    findings: Findings,
    warnings: Vec<Diagnostic>,
}

/// A place in a subscription's text.
#[derive(Clone, Copy, Debug)]
pub struct Place(Span);

impl Subscription {
    pub(crate) fn compile(
        source: Source,
        context: &Context,
        unnamed: &Name,
    ) -> Result<Subscription, Diagnostic> {
        let source = Arc::new(source);
        let locate = |problem: Problem| problem.within(&source);
        let statement = syntax::parse(&source.text).map_err(locate)?;
        let name = statement
            .name
            .as_ref()
            .map(check::name)
            .transpose()
            .map_err(locate)?;
        let (checked, mut findings) = check::check(&statement.query, context).map_err(locate)?;
        Ok(Subscription(Box::new(Compiled {
            topic: Topic::new(
                context.owner.clone(),
                name.unwrap_or_else(|| unnamed.clone()),
            ),
            name_span: statement.name.map(|name| name.span),
            query_span: statement.query.span,
            plan: Plan::new(&checked),
            checked,
            warnings: findings.warnings.drain(..).map(locate).collect(),
            findings,
            source,
        })))
    }

    /// Where its results appear.
    pub fn topic(&self) -> &Topic {
        &self.0.topic
    }

    /// The query as written, from `from` on.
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

    pub(crate) fn checked(&self) -> &Query {
        &self.0.checked
    }

    pub(crate) fn has_own_name(&self) -> bool {
        self.0.name_span.is_some()
    }
}
