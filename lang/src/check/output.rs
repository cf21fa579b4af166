//! Checks `select`, `having`, `order by` and `throttle`.

use foldhash::HashMap;

use super::{Checked, Checker, Role};
use crate::Text;
use crate::diagnostic::{Code, Problem, Span};
use crate::ir::{Expr, Key, Named, Query, Select, Shape, Throttle, Top, Var, WindowKind};
use crate::syntax::tree::{self, Column, Kind, Node};

impl Checker<'_> {
    pub(super) fn output(&mut self, written: &tree::Query, query: &mut Query) -> Checked<()> {
        self.place.aggregates = matches!(query.shape, Shape::Window(_) | Shape::Sequence(_));
        let each = query.each.as_ref().map(|each| each.var);
        match (&written.select, &written.shape) {
            (Some(columns), _) => query.select = Some(self.select(columns, each)?),
            (None, tree::Shape::Window(window)) if written.run.is_none() => {
                return Err(
                    Problem::new(Code::BadWindow, window.span, "a window needs `select`")
                        .help("say what it reports, such as `select count() as n`"),
                );
            }
            (None, tree::Shape::Sequence(_) | tree::Shape::Join(_))
                if query.steps().all(|step| step.name.is_none()) =>
            {
                self.suspect(
                    written.first.span,
                    "no step has a name, so every result is empty",
                    "name the steps with `as`, or add `select`",
                );
            }
            (None, _) => {}
        }
        self.place.columns = true;
        if let Some(node) = &written.having {
            let condition = self.filter(Some(node))?;
            query.having = self.reported(condition, each, node.span)?;
        }
        if let Some(top) = &written.top {
            if written.run.is_some() {
                return Err(Problem::new(
                    Code::BadWindow,
                    top.span,
                    "a task takes its events as they come",
                )
                .help("order its results in a subscription that reads this one's topic"));
            }
            if !self
                .window
                .as_ref()
                .is_some_and(|window| matches!(window.kind, WindowKind::Fixed(_)))
            {
                return Err(Problem::new(
                    Code::BadWindow,
                    top.span,
                    "`order by` needs a tumbling or a hopping window",
                )
                .help(
                    "only those report several results at once; add `window tumbling 1m by key`",
                ));
            }
            let (by, _) = self.expr(&top.by)?;
            let by = self.reported(by, each, top.by.span)?;
            query.top = Some(Box::new(Top {
                by,
                descending: top.descending,
                limit: self.count(&top.limit, 1)? as usize,
            }));
        }
        if let Some((length, nodes)) = &written.throttle {
            let keys = nodes.iter().map(|node| {
                self.settled(node)
                    .and_then(|key| self.reported(key, each, node.span))
            });
            query.throttle = Some(Throttle {
                keys: keys.collect::<Checked<_>>()?,
                length: self.duration(length)?,
            });
        }
        Ok(())
    }

    fn select(&mut self, written: &[Column], each: Option<Var>) -> Checked<Select> {
        let mut select = Select {
            star: None,
            columns: Vec::new(),
        };
        let mut taken = HashMap::<Text, Span>::default();
        for column in written {
            let (node, alias) = match column {
                Column::Value(node, alias) => (node, alias),
                Column::Star(span) => {
                    self.reported(Expr::whole(Var::FIRST), each, *span)?;
                    select.star.get_or_insert(select.columns.len());
                    continue;
                }
            };
            let value = self.shown(node)?;
            let value = self.reported(value, each, node.span)?;
            let (name, span) = match (alias, implied_name(node)) {
                (Some(alias), _) => (alias.text.clone(), alias.span),
                (None, Some(name)) => (name, node.span),
                (None, None) => {
                    return Err(Problem::new(
                        Code::ColumnName,
                        node.span,
                        "this column has no name",
                    )
                    .help("give it one: `… as total`"));
                }
            };
            if let Some(first) = taken.insert(name.clone(), span) {
                let problem = Problem::new(
                    Code::ColumnName,
                    span,
                    format!("two columns are named `{name}`"),
                );
                return Err(problem
                    .related(first, "the first is here")
                    .help("rename one with `as`"));
            }
            let var = self.fresh(name.clone());
            select.columns.push((name, Named { var, value }));
        }
        for (name, column) in &select.columns {
            self.show(name, column.var, Role::Column);
        }
        Ok(select)
    }

    /// In a window's report, lets each key stand for its expression, and refuses a plain field
    /// where there is no one event to read it from.
    fn reported(&self, mut expr: Expr, each: Option<Var>, span: Span) -> Checked<Expr> {
        let Some(window) = &self.window else {
            return Ok(expr);
        };
        use_keys(&mut expr, &window.keys);
        let mut plain = None;
        expr.walk(&mut |part| {
            if part
                .var()
                .is_some_and(|var| var == Var::FIRST || Some(var) == each)
            {
                plain.get_or_insert(part);
            }
        });
        let Some(plain) = plain.filter(|_| window.kind.reports_at_deadlines()) else {
            return Ok(expr);
        };
        let shown = Some(plain.shown(&self.names).to_string()).filter(|it| !it.is_empty());
        let (message, help) = match shown {
            Some(it) => (
                format!("`{it}` is neither a key nor inside an aggregate"),
                format!("add it to `by`, or pick one value: `last({it})`"),
            ),
            None => (
                "`*` has no one event to read in this window".into(),
                "select keys and aggregates".into(),
            ),
        };
        Err(Problem::new(Code::BadWindow, span, message)
            .label("the window holds many events")
            .help(help))
    }
}

fn use_keys(expr: &mut Expr, keys: &[Key]) {
    let replacement = keys.iter().find_map(|key| match (&*expr, &key.value) {
        (Expr::Var(var, path), Expr::Var(of, start)) if var == of => {
            let rest = path.segments().strip_prefix(start.segments())?;
            Some(Expr::Var(key.var, rest.iter().cloned().collect()))
        }
        (whole, value) => (whole == value).then(|| Expr::whole(key.var)),
    });
    match replacement {
        Some(key) => *expr = key,
        None => expr.children_mut(|child| use_keys(child, keys)),
    }
}

/// The last path segment, or the function.
pub(super) fn implied_name(node: &Node) -> Option<Text> {
    match &node.kind {
        Kind::Path(path) => path.last_key().cloned(),
        Kind::Access(base, path) => path.last_key().cloned().or_else(|| implied_name(base)),
        Kind::Call(call) => Some(call.name.text.to_ascii_lowercase().into()),
        Kind::Subquery(subquery) => match &subquery.question {
            tree::Question::Select(value) => implied_name(value),
            _ => None,
        },
        _ => None,
    }
}
