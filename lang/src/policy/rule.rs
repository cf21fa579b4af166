//! One `allow … on` statement: a query of one step, the fields that it hides, and how long it lasts.

use std::sync::Arc;

use super::Mask;
use crate::check::Context;
use crate::diagnostic::{Code, Problem, Source, Span};
use crate::eval::{Document, Scope, World};
use crate::ir::{Expr, Meta, Mode, Test, TestKind, Var};
use crate::limits::HIDDEN;
use crate::syntax::policy::Allow;
use crate::syntax::tree::{self, Kind};
use crate::{Diagnostic, Duration, Name, Path, Pattern, Segment, Subscription, TableName};

/// Lets some owners see the events that meet a condition.
#[derive(Debug)]
pub struct Rule {
    owners: Vec<Name>,
    pub(super) query: Subscription,
    mask: Mask,
    lasts: Option<Duration>,
    tables: Vec<TableName>,
    line: usize,
    identity: String,
}

impl Rule {
    /// Its tables are `keeper`'s.
    pub(super) fn check(
        source: Arc<Source>,
        allow: Allow,
        owners: Vec<Name>,
        keeper: &Name,
    ) -> Result<Rule, Diagnostic> {
        let locate = |problem: Problem| problem.within(&source);
        let mask = mask(&allow.hidden).map_err(locate)?;
        let lasts = allow.lasts.as_ref().map(length).transpose();
        let lasts = lasts.map_err(locate)?;
        let named = Vec::from_iter(allow.owners.iter().map(|it| it.text.clone()));
        let place = allow.condition.as_ref().map_or(allow.span, |it| it.span);
        let context = Context {
            owner: keeper.clone(),
            ..Context::default()
        };
        let written = as_query(allow).map_err(locate)?;
        let query = Subscription::check(source.clone(), &written, &context, keeper)?;
        let checked = query.checked();
        refuse_other_input(&checked.first.condition, place).map_err(locate)?;

        let mut tables = Vec::from_iter(query.tables_at().map(|it| it.0.clone()));
        tables.sort();
        tables.dedup();
        let identity = format!(
            "{} on {} where {} hide {mask} for {:?}",
            named.join(","),
            crate::ir::shown_sources(&checked.first.sources),
            checked.first.condition.shown(&checked.names),
            lasts.map(Duration::nanos),
        );
        Ok(Rule {
            owners,
            query,
            mask,
            lasts,
            tables,
            line: source.line,
            identity,
        })
    }

    /// As it was written, without its `;`.
    pub(crate) fn text(&self) -> &str {
        self.query.text()
    }

    /// The line on which it begins, from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// Those whom it names, directly or in a role.
    pub fn owners(&self) -> &[Name] {
        &self.owners
    }

    /// The subjects that it is about, topics included.
    pub fn sources(&self) -> &[Pattern] {
        &self.query.plan().query.first.sources
    }

    /// How long it holds once applied, if it runs out.
    pub fn lasts(&self) -> Option<Duration> {
        self.lasts
    }

    /// The tables or views that it rests on. While one is missing, it allows nothing.
    pub fn tables(&self) -> &[TableName] {
        &self.tables
    }

    pub(super) fn warnings(&self) -> &[Diagnostic] {
        self.query.warnings()
    }

    /// Warns of each table that it rests on and that is missing.
    #[doc(hidden)]
    pub fn missing_tables(&self, exists: impl Fn(&TableName) -> bool) -> Vec<Diagnostic> {
        let missing = self.query.tables_at().filter(|it| !exists(it.0));
        let warnings = missing.map(|(TableName { owner, name, .. }, place)| {
            let message = format!("`{owner}` has no table or view `{name}`");
            let help = "until the first admin makes it, this rule allows nothing".into();
            self.query.refusal(Code::Unseen, place, message, help)
        });
        warnings.collect()
    }

    /// The same for two rules that differ only in layout, comments, or the members of their roles.
    /// It is never stored, so it may change from one version to the next.
    #[doc(hidden)]
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// Simplified.
    #[doc(hidden)]
    pub fn condition(&self) -> &Expr {
        &self.query.plan().query.first.condition
    }

    #[doc(hidden)]
    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    #[doc(hidden)]
    pub fn allows<D: Document>(&self, event: &D, world: &dyn World<D>) -> bool {
        self.reads(event.subject())
            && self.tables.iter().all(|it| world.table(it).is_some())
            && Scope::of(world, event).passes(self.condition())
    }

    pub(super) fn reads(&self, subject: &str) -> bool {
        self.sources().iter().any(|it| it.matches(subject))
    }

    /// Whether it is about some subject that `pattern` matches.
    #[doc(hidden)]
    pub fn touches(&self, pattern: &Pattern) -> bool {
        self.sources().iter().any(|it| it.shares_events(pattern))
    }

    /// Whether it shows every event that `pattern` matches, whole.
    #[doc(hidden)]
    pub fn opens(&self, pattern: &Pattern) -> bool {
        self.mask.is_empty()
            && self.tables.is_empty()
            && *self.condition() == Expr::TRUE
            && self.spans(pattern)
    }

    pub(super) fn spans(&self, pattern: &Pattern) -> bool {
        let mut sources = self.sources().iter();
        sources.any(|it| it.covers(pattern) && it.shares_events(pattern))
    }

    /// Whether, on `source`, it surely shows all that `other` does. It errs towards no.
    #[doc(hidden)]
    pub fn includes(&self, other: &Rule, source: &Pattern) -> bool {
        let is_wider = match self.tables.is_empty() {
            true => implies(other.condition(), self.condition()),
            false => (&other.tables, other.condition()) == (&self.tables, self.condition()),
        };
        is_wider && self.spans(source) && self.mask.is_within(&other.mask)
    }
}

/// By the form of two simplified conditions alone.
fn implies(given: &Expr, claim: &Expr) -> bool {
    match (given, claim) {
        _ if given == claim || *claim == Expr::TRUE || *given == Expr::FALSE => true,
        (_, Expr::And(all)) => all.iter().all(|one| implies(given, one)),
        (Expr::Or(any), _) => any.iter().all(|one| implies(one, claim)),
        (_, Expr::Or(any)) if any.contains(given) => true,
        (Expr::And(all), _) => all.iter().any(|one| implies(one, claim)),
        (_, Expr::Or(any)) => any.iter().any(|one| implies(given, one)),
        (Expr::Test(given), Expr::Test(claim)) => is_stricter(given, claim),
        _ => false,
    }
}

fn is_stricter(given: &Test, claim: &Test) -> bool {
    use crate::ir::Comparison::{AtLeast, AtMost, Greater, Less};
    if given.operand != claim.operand || given.negated != claim.negated {
        return false;
    }
    match (&given.kind, &claim.kind, given.negated) {
        (TestKind::In(few), TestKind::In(many), false)
        | (TestKind::In(many), TestKind::In(few), true) => {
            few.members().iter().all(|it| many.contains(it))
        }
        (TestKind::Compare(a, Expr::Const(x)), TestKind::Compare(b, Expr::Const(y)), false) => {
            x.compare(y).is_some_and(|order| match (a, b) {
                (Greater, AtLeast) | (Less, AtMost) if order.is_eq() => true,
                (Greater | AtLeast, Greater | AtLeast) => order.is_gt(),
                (Less | AtMost, Less | AtMost) => order.is_lt(),
                _ => false,
            })
        }
        _ => false,
    }
}

fn as_query(allow: Allow) -> Result<tree::Statement, Problem> {
    if let [tree::Source::Table(word)] = &allow.sources[..] {
        let message = "a table is its owner's alone, and no rule can open it";
        let problem = Problem::new(Code::BadPolicy, word.span, message);
        return Err(problem.help("allow a subject, or `topic OWNER.NAME`"));
    }
    let span = allow.span;
    let first = tree::Step {
        span,
        mode: Mode::Plain,
        sources: allow.sources,
        name: None,
        each: None,
        condition: allow.condition,
        times: None,
    };
    let body = tree::Body::Query(tree::Query {
        span,
        first,
        shape: tree::Shape::Single,
        select: None,
        having: None,
        top: None,
        throttle: None,
        run: None,
    });
    let name = None;
    Ok(tree::Statement { name, span, body })
}

fn refuse_other_input(condition: &Expr, place: Span) -> Result<(), Problem> {
    let (message, help) = if condition.has_subquery() {
        (
            "a rule is decided by one event, so it cannot have a subquery",
            "keep the answer in a view, and test `… in table NAME`",
        )
    } else if condition.contains(|it| matches!(it, Expr::Meta(_, Meta::Provenance))) {
        (
            "a rule cannot read provenance, which publishers choose freely",
            "test a field or the subject",
        )
    } else if condition.contains(|it| *it == Expr::Var(Var::FIRST, Path::default())) {
        ("a rule cannot read an event as a whole", "name its fields")
    } else {
        return Ok(());
    };
    Err(Problem::new(Code::BadPolicy, place, message).help(help))
}

fn mask(hidden: &[(Path, Span)]) -> Result<Mask, Problem> {
    if let Some((_, span)) = hidden.get(HIDDEN) {
        let message = format!("a rule hides {HIDDEN} fields at most");
        let help = "select what may be seen in a subscription, and allow its topic";
        return Err(Problem::new(Code::Limit, *span, message).help(help));
    }
    let is_index = |it: &Segment| matches!(it, Segment::Index(_));
    if let Some((_, span)) = hidden
        .iter()
        .find(|it| it.0.segments().iter().any(is_index))
    {
        let problem = Problem::new(Code::BadPolicy, *span, "one element cannot be hidden");
        return Err(problem.help("hide the list, or a field of all its elements: `items.price`"));
    }
    Ok(hidden.iter().map(|it| &it.0).collect())
}

fn length(node: &tree::Node) -> Result<Duration, Problem> {
    match node.kind {
        Kind::Duration(length) if length > Duration::ZERO => Ok(length),
        _ => {
            let problem = Problem::new(Code::BadLiteral, node.span, "expected a duration above 0");
            Err(problem.help("give it a unit: 30s, 5m, 1h30m, 7d or 1w"))
        }
    }
}
