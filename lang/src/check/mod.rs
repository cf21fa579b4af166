//! The checker: resolves names, binds parameters, keeps the two sorts apart, and works out how far
//! each subquery reaches. It stops at a query's first error.

mod aggregate;
mod call;
mod declaration;
mod ending;
mod expr;
mod output;
mod pattern;
mod script;
mod subquery;
mod test;
mod window;

pub(crate) use declaration::declaration;
pub(crate) use ending::{trigger, view};
use foldhash::HashMap;

use crate::diagnostic::{Code, Problem, Span, nearest};
use crate::ir::{Aggregate, Ending, Named, Query, Reach, Shape, Step, Var};
use crate::syntax::tree::{self, Kind, Node, Source, Word};
use crate::{Duration, Library, Name, Pattern, TableName, Text, Topic, Value};

type Checked<T> = Result<T, Problem>;

/// What a query means by a bare name, and by `$name`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Context {
    pub owner: Name,
    pub parameters: HashMap<Text, Value>,
    pub library: Library,
}

/// What the checker learns besides the query.
#[derive(Clone, Debug, Default)]
pub(crate) struct Findings {
    pub sources: Vec<Pattern>,
    pub topics: Vec<(Topic, Span)>,
    pub tables: Vec<(TableName, Span)>,
    pub parameters: Vec<(Text, Value)>,
    pub warnings: Vec<Problem>,
    pub has_duration: bool,
    pub reads_provenance: bool,
    /// The declarations and views that it names.
    pub uses: Library,
    /// Where it names models, types, tasks and their parameters.
    pub places: Vec<(Text, Span)>,
    /// The table after `from`.
    pub trained_on: Option<TableName>,
    /// Whether `using` has a value that a trigger binds.
    pub has_open_setting: bool,
}

impl Findings {
    pub(crate) fn place_of(&self, names: &[&str]) -> Option<Span> {
        let place = |name: &&str| self.places.iter().find(|it| it.0 == *name);
        names.iter().find_map(place).map(|it| it.1)
    }
}

pub(crate) fn check(query: &tree::Query, context: &Context) -> Checked<(Query, Findings)> {
    let mut checker = Checker::new(context);
    let query = checker.query(query)?;
    Ok((query, checker.finish()))
}

struct Checker<'a> {
    context: &'a Context,
    findings: Findings,
    /// By variable.
    names: Vec<Text>,
    /// Of events and of a window's bounds. One that is absent is the present event.
    reach: HashMap<Var, Reach>,
    /// Under each name, what it has meant; the last counts.
    visible: HashMap<Text, Vec<(Var, Role)>>,
    place: Place,
    /// Those met so far in the output clauses, or in the subquery being checked.
    aggregates: Vec<Aggregate>,
    /// Once the output clauses of a window begin.
    window: Option<crate::ir::Window>,
    /// The steps of a sequence that an aggregate may range over, and whether each repeats.
    steps: Vec<(Var, bool)>,
    /// The names of the steps that have not been reached.
    later_steps: foldhash::HashSet<Text>,
    may_look_ahead: bool,
    /// Inside an aggregate or a model type.
    script: Option<Box<script::Inside>>,
    in_setting: bool,
    /// In a trigger's query: the parameters with no value yet, each time that one was read.
    open: Option<Vec<Text>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Event,
    Value,
    Column,
    /// A `no` step, after its own condition.
    Absent(Span),
}

/// Where in the query an expression stands.
#[derive(Clone, Copy)]
struct Place {
    /// The event that a bare path reads.
    this: Var,
    aggregates: bool,
    columns: bool,
    /// Whether all input at the present time has come, as it has at a deadline.
    at_deadline: bool,
}

impl Default for Place {
    fn default() -> Place {
        Place {
            this: Var::FIRST,
            aggregates: false,
            columns: false,
            at_deadline: false,
        }
    }
}

impl<'a> Checker<'a> {
    fn new(context: &'a Context) -> Checker<'a> {
        Checker {
            context,
            findings: Findings::default(),
            names: Vec::new(),
            reach: HashMap::default(),
            visible: HashMap::default(),
            place: Place::default(),
            aggregates: Vec::new(),
            window: None,
            steps: Vec::new(),
            later_steps: Default::default(),
            may_look_ahead: false,
            script: None,
            in_setting: false,
            open: None,
        }
    }

    fn finish(self) -> Findings {
        let mut findings = self.findings;
        findings.sources.sort();
        findings.sources.dedup();
        findings.parameters.sort_by(|a, b| a.0.cmp(&b.0));
        findings.parameters.dedup_by(|a, b| a.0 == b.0);
        findings
    }

    fn query(&mut self, query: &tree::Query) -> Checked<Query> {
        self.may_look_ahead = matches!(query.shape, tree::Shape::Single);
        let var = self.declare(query.first.name.as_ref(), Role::Event);
        let mut each = None;
        let (first, shape) = match &query.shape {
            tree::Shape::Sequence(sequence) => self.sequence(&query.first, sequence)?,
            tree::Shape::Join(join) => self.join(&query.first, join)?,
            tree::Shape::Single | tree::Shape::Window(_) => {
                pattern::refuse_repetition(&query.first)?;
                if let Some((list, name)) = &query.first.each {
                    let value = self.settled(list)?;
                    each = Some(Named {
                        value,
                        var: self.declare(Some(name), Role::Value),
                    });
                }
                let first = match &query.first.sources[..] {
                    [Source::Table(name)] => {
                        let rows =
                            TableName::new(&self.context.owner, &self::name(name)?).subject();
                        self.step_on(vec![rows], &query.first, var)?
                    }
                    _ => self.step(&query.first, var)?,
                };
                match &query.shape {
                    tree::Shape::Window(window) if query.run.is_none() => {
                        (first, Shape::Window(Box::new(self.window(window)?)))
                    }
                    _ => (first, Shape::Single),
                }
            }
        };
        let run = self.window_of_run(query)?;
        let mut checked = Query::of(first, shape, Vec::new());
        checked.each = each;
        self.output(query, &mut checked)?;
        if let Some((mut run, written)) = run.zip(query.run.as_ref()) {
            self.model_keys(&written.keys, &mut run)?;
            checked.ending = Some(Box::new(Ending::Run(run)));
        }
        self.check_table_source(query, &checked)?;
        self.refuse_views_ahead(&checked)?;
        checked.aggregates = std::mem::take(&mut self.aggregates);
        checked.names = std::mem::take(&mut self.names);
        Ok(checked)
    }

    /// A view goes on changing while an answer waits, so there would be no one time to read it at.
    fn refuse_views_ahead(&self, query: &Query) -> Checked<()> {
        match self.findings.tables.iter().find(|it| it.0.is_view()) {
            Some((_, span)) if query.subqueries().iter().any(|it| it.reach.waits) => {
                let message = "a query that looks ahead cannot read a view";
                Err(Problem::new(Code::LookAhead, *span, message)
                    .help("read the view in a subscription of its own, and read that one's topic"))
            }
            _ => Ok(()),
        }
    }

    fn step(&mut self, step: &tree::Step, var: Var) -> Checked<Step> {
        let sources = self.sources(&step.sources)?;
        self.step_on(sources, step, var)
    }

    fn step_on(&mut self, sources: Vec<Pattern>, step: &tree::Step, var: Var) -> Checked<Step> {
        Ok(Step {
            var,
            name: step.name.as_ref().map(|name| name.text.clone()),
            sources,
            condition: self.at(
                Place {
                    this: var,
                    ..Place::default()
                },
                |it| it.filter(step.condition.as_ref()),
            )?,
            mode: step.mode,
            times: None,
            or_more: false,
        })
    }

    fn sources(&mut self, sources: &[Source]) -> Checked<Vec<Pattern>> {
        let mut patterns = Vec::with_capacity(sources.len());
        for source in sources {
            let (topic, span) = match source {
                Source::Table(name) => {
                    return Err(Problem::new(
                        Code::Misplaced,
                        name.span,
                        "a table's rows are not events",
                    )
                    .help(
                        "write `x in table t` or `lookup(t, x)`; only a task can run on a table",
                    ));
                }
                Source::Topic { owner, name } => {
                    let whose = owner.as_ref().map(self::name).transpose()?;
                    let whose = whose.unwrap_or_else(|| self.context.owner.clone());
                    (
                        Topic::new(whose, self::name(name)?),
                        owner.as_ref().unwrap_or(name).span.to(name.span),
                    )
                }
                Source::Subject(word)
                    if word
                        .text
                        .strip_prefix('$')
                        .is_some_and(|it| self.context.parameters.contains_key(it)) =>
                {
                    let problem =
                        Problem::new(Code::Misplaced, word.span, "a source cannot be a parameter");
                    return Err(problem.help(
                        "read a wildcard and test it: `from orders.* where subject() = $s`",
                    ));
                }
                Source::Subject(word) => match Topic::from_subject(&word.text) {
                    Some(topic) => (topic, word.span),
                    None => {
                        patterns.push(subject(word)?);
                        self.findings.sources.extend(patterns.last().cloned());
                        continue;
                    }
                },
            };
            patterns.push(topic.pattern());
            self.findings.topics.push((topic, span));
        }
        patterns.sort();
        patterns.dedup();
        Ok(patterns)
    }

    fn table(&mut self, word: &Word) -> Checked<TableName> {
        self.outside_scripts("a table of the broker's", word.span)?;
        let (owner, name) = (&self.context.owner, name(word)?);
        let table = if self.context.library.has_view(name.as_str()) {
            self.findings.uses.set_view(&name, true);
            TableName::of_view(owner, &name)
        } else {
            TableName::new(owner, &name)
        };
        self.findings.tables.push((table.clone(), word.span));
        Ok(table)
    }

    fn fresh(&mut self, shown_as: impl Into<Text>) -> Var {
        self.names.push(shown_as.into());
        Var(self.names.len() as u32 - 1)
    }

    fn declare(&mut self, name: Option<&Word>, role: Role) -> Var {
        let var = self.fresh(name.map(|name| name.text.clone()).unwrap_or_default());
        if let Some(name) = name {
            self.show(&name.text, var, role);
        }
        var
    }

    fn show(&mut self, name: &Text, var: Var, role: Role) {
        self.visible
            .entry(name.clone())
            .or_default()
            .push((var, role));
    }

    fn hide(&mut self, name: &str) {
        self.visible.get_mut(name).and_then(Vec::pop);
    }

    fn find(&self, name: &str) -> Option<(Var, Role)> {
        let meanings = self.visible.get(name)?.iter().rev();
        meanings
            .copied()
            .find(|(_, role)| *role != Role::Column || self.place.columns)
    }

    /// The event that `name` stands for.
    fn event(&self, name: &str, span: Span) -> Checked<Var> {
        let meanings = self.visible.get(name).into_iter().flatten().rev();
        match meanings.copied().find(|(_, role)| *role != Role::Column) {
            Some((var, Role::Event)) => Ok(var),
            Some((_, Role::Absent(step))) => Err(pattern::absent(name, span, step)),
            _ => {
                let events = self
                    .visible
                    .iter()
                    .filter(|(_, it)| matches!(it.last(), Some((_, Role::Event))));
                let help = match nearest(name, events.map(|(name, _)| name.as_str())) {
                    Some(other) => format!("did you mean `{other}`?"),
                    None => format!("name the event: `from … as {name}`"),
                };
                Err(Problem::new(
                    Code::UnknownName,
                    span,
                    format!("no event is named `{name}` here"),
                )
                .help(help))
            }
        }
    }

    fn at<T>(&mut self, place: Place, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.place, place);
        let checked = check(self);
        self.place = outer;
        checked
    }

    fn parameter(&mut self, name: &Text, span: Span) -> Checked<Value> {
        let Some(value) = self.context.parameters.get(name) else {
            if let Some(open) = &mut self.open {
                open.push(name.clone());
                return Ok(Value::Null);
            }
            let help = match nearest(name, self.context.parameters.keys().map(Text::as_str)) {
                Some(other) => format!("did you mean `${other}`?"),
                None => format!("give it a value, with `--set {name}=VALUE` or the SDK's `bind`"),
            };
            return Err(Problem::new(
                Code::UnboundParameter,
                span,
                format!("`${name}` has no value"),
            )
            .help(help));
        };
        self.findings.parameters.push((name.clone(), value.clone()));
        Ok(value.clone())
    }

    /// Whether `node` is a parameter that a trigger will bind, so that any value may stand in.
    fn is_open(&self, node: &Node) -> bool {
        self.open.is_some()
            && matches!(&node.kind, Kind::Parameter(name) if !self.context.parameters.contains_key(name))
    }

    /// A literal, or a parameter's value.
    fn literal(&mut self, node: &Node) -> Checked<Value> {
        match &node.kind {
            Kind::Literal(value) => Ok(value.clone()),
            Kind::Parameter(name) => self.parameter(name, node.span),
            _ => Ok(Value::Null),
        }
    }

    fn duration(&mut self, node: &Node) -> Checked<Duration> {
        self.findings.has_duration = true;
        if let Kind::Duration(duration) = node.kind {
            return Ok(duration);
        }
        let value = self.literal(node)?;
        if self.is_open(node) {
            return Ok(Duration::WEEK);
        }
        value
            .as_str()
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| {
                Problem::new(
                    Code::BadLiteral,
                    node.span,
                    format!("expected a duration, found {}", value.kind()),
                )
                .help("give it a unit: 500ms, 30s, 5m, 1h30m, 7d or 1w")
            })
    }

    fn count(&mut self, node: &Node, least: u32) -> Checked<u32> {
        let count = self
            .literal(node)?
            .as_i64()
            .and_then(|it| u32::try_from(it).ok());
        let count = count.or(self.is_open(node).then_some(least));
        count.filter(|count| *count >= least).ok_or_else(|| {
            Problem::new(Code::BadLiteral, node.span, "expected a count")
                .help(format!("write a whole number from {least} to {}", u32::MAX))
        })
    }

    fn suspect(&mut self, span: Span, message: &str, help: &str) {
        self.warn(Problem::new(Code::Suspect, span, message).help(help));
    }

    fn warn(&mut self, problem: Problem) {
        const MOST: usize = 10;
        // Nothing can be said of a condition whose constants are not known yet.
        let has_open = self.open.as_ref().is_some_and(|it| !it.is_empty());
        if self.findings.warnings.len() < MOST && !has_open {
            self.findings.warnings.push(problem);
        }
    }
}

pub(crate) fn name(word: &Word) -> Checked<Name> {
    word.text.parse().map_err(|invalid| {
        Problem::new(Code::BadName, word.span, invalid).help("use letters, digits, `_` and `-`")
    })
}

pub(crate) fn subject(word: &Word) -> Checked<Pattern> {
    let problem = |message: String| Problem::new(Code::BadName, word.span, message);
    let pattern: Pattern = word.text.parse().map_err(|invalid: crate::Invalid| {
        problem(invalid.to_string())
            .help("subjects look like `orders`, `sensors.*.temp` or `logs.>`")
    })?;
    if word.text.starts_with("topics.")
        || (pattern.has_wildcard() && !Pattern::wildcards_reach(&word.text))
    {
        let help = "name each topic, as in `from (topic a, topic ann.b)`";
        return Err(problem(format!(
            "`{pattern}` is not one topic, and no wildcard reaches `topics.` or `harken.`"
        ))
        .help(help));
    }
    Ok(pattern)
}
