//! Checks what takes a query's results: a task, a view or a trigger.

use super::output::implied_name;
use super::{Checked, Checker, Context, Findings, Role};
use crate::diagnostic::{Code, Problem, Span};
use crate::ir::{
    Ending, Expr, Grid, Key, Mode, Query, Reaction, Run, Select, Shape, Step, Trigger, WindowKind,
};
use crate::syntax::tree::{self, Cue, Source};
use crate::{DeclarationKind, Path, Text};

fn misplaced(span: Span, message: &str, help: &str) -> Problem {
    Problem::new(Code::Misplaced, span, message).help(help)
}

pub(crate) fn view(
    query: &tree::Query,
    key: &Path,
    context: &Context,
) -> Checked<(Query, Findings)> {
    if let Some(run) = &query.run {
        let help = "run it in a subscription, and make the view of that one's topic";
        return Err(misplaced(run.span, "a view cannot run a task", help));
    }
    let (mut checked, findings) = super::check(query, context)?;
    checked.ending = Some(Box::new(Ending::View(key.clone())));
    Ok((checked, findings))
}

/// Gives the trigger's own query, the one in its brackets with nulls for what is open, and the
/// findings of both. `text` is the statement.
pub(crate) fn trigger(
    written: &tree::Trigger,
    text: &str,
    context: &Context,
) -> Checked<(Query, Query, Findings)> {
    let mut checker = Checker::new(context);
    checker.open = matches!(written.cue, Cue::Each(_)).then(Vec::new);
    let inner = checker.query(&written.query)?;
    let mut open = checker.open.take().unwrap_or_default();
    open.sort();
    open.dedup();
    checker.refuse_in_trigger(written)?;

    let mut checker = Checker {
        findings: checker.findings,
        ..Checker::new(context)
    };
    let mut query = match &written.cue {
        Cue::Each(step) => checker.source_alone(step)?,
        Cue::Every(period) => checker.periods(period, &inner)?,
    };
    let length = checker.positive(&written.length)?;
    query.ending = Some(Box::new(Ending::Trigger(Trigger {
        reaction: match written.subscribes {
            true => Reaction::Subscribe(length),
            false => Reaction::Query(length),
        },
        text: text[written.query.span.range()].into(),
        open,
    })));
    Ok((query, inner, checker.finish()))
}

impl Checker<'_> {
    fn refuse_in_trigger(&self, written: &tree::Trigger) -> Checked<()> {
        let span = written.query.span;
        if self.findings.trained_on.is_some() {
            let help = "give that query a subscription of its own";
            return Err(misplaced(
                span,
                "a trigger's query reads events, and not a table",
                help,
            ));
        }
        let uses = &self.findings.uses;
        if !written.subscribes && (uses.views().next().is_some() || uses.models().next().is_some())
        {
            let message = "a query over the archive cannot use a declared model or a view";
            let help = "those know only the present; run a type, which makes a private model";
            return Err(misplaced(span, message, help));
        }
        Ok(())
    }

    fn source_alone(&mut self, written: &tree::Step) -> Checked<Query> {
        if let Some((list, _)) = &written.each {
            let help = "make the rows in a subscription of their own, and read its topic";
            return Err(misplaced(list.span, "`each` cannot stand after `on`", help));
        }
        super::pattern::refuse_repetition(written)?;
        let var = self.declare(written.name.as_ref(), Role::Event);
        let first = self.step(written, var)?;
        Ok(Query::of(
            first,
            Shape::Single,
            std::mem::take(&mut self.names),
        ))
    }

    /// A tumbling window over all that `inner` reads, so that a period with no news costs nothing.
    fn periods(&mut self, period: &tree::Node, inner: &Query) -> Checked<Query> {
        let first = Step {
            var: self.fresh(""),
            name: None,
            sources: inner.sources(),
            condition: Expr::TRUE,
            mode: Mode::Plain,
            times: None,
            or_more: false,
        };
        let length = self.positive(period)?;
        let grid = Grid {
            length,
            step: length,
            zone: None,
        };
        let shape = Shape::Window(Box::new(
            self.window_of(WindowKind::Fixed(grid), Vec::new()),
        ));
        let mut query = Query::of(first, shape, std::mem::take(&mut self.names));
        query.select = Some(Select {
            star: None,
            columns: Vec::new(),
        });
        Ok(query)
    }

    /// The window of a query that ends in `run`, and its keys, read before there are columns.
    pub(super) fn window_of_run(&mut self, written: &tree::Query) -> Checked<Option<Run>> {
        let Some(run) = &written.run else {
            return Ok(None);
        };
        let mut checked = Run {
            model: run.model.text.clone(),
            task: run.task.text.clone(),
            using: self.settings(&run.using)?,
            keys: Vec::new(),
            window: None,
        };
        self.note(&run.model);
        self.note(&run.task);
        super::name(&run.model)?;
        let kinds = [DeclarationKind::Model, DeclarationKind::ModelType];
        self.use_declared(&run.model.text, &kinds);
        if let tree::Shape::Window(window) = &written.shape {
            checked.window = Some(self.kind(&window.kind)?);
            self.model_keys(&window.keys, &mut checked)?;
        }
        Ok(Some(checked))
    }

    pub(super) fn model_keys(&mut self, written: &[tree::Key], run: &mut Run) -> Checked<()> {
        for key in written {
            let (value, span) = (self.settled(&key.value)?, key.value.span);
            let name = key.name.as_ref().map(|it| it.text.clone());
            let problem = |message: String| Problem::new(Code::ColumnName, span, message);
            let name: Text = name.or_else(|| implied_name(&key.value)).ok_or_else(|| {
                problem("this key has no name, and results carry it".into())
                    .help("give it one: `… as group`")
            })?;
            if run.keys.iter().any(|(other, _)| *other == name) {
                let help = "say `by` once, on the window or after the task";
                return Err(problem(format!("two keys are named `{name}`")).help(help));
            }
            let key = Key {
                var: self.fresh(name.clone()),
                value,
                each: key.each,
            };
            run.keys.push((name, key));
        }
        Ok(())
    }

    /// Holds `from table` to a query that can go through the rows once.
    pub(super) fn check_table_source(
        &mut self,
        written: &tree::Query,
        query: &Query,
    ) -> Checked<()> {
        let [Source::Table(name)] = &written.first.sources[..] else {
            return Ok(());
        };
        let is_plain = matches!(written.shape, tree::Shape::Single)
            && query.throttle.is_none()
            && query.subqueries().is_empty();
        let table = self.table(name)?;
        if written.run.is_none() || !is_plain || table.is_view() {
            let message =
                "a table that was loaded is a source only for a task, and its rows have no time";
            let help = "write `from table t [where …] [select …] run model.task`; to look into one, `x in table t`";
            return Err(misplaced(name.span, message, help));
        }
        self.findings.trained_on = Some(table);
        Ok(())
    }
}
