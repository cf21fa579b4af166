//! A checked query.
#![allow(missing_docs)]

use super::{Aggregate, Ending, Expr, Run, Subquery, Var, Window, WindowKind};
use crate::{Duration, Pattern, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub first: Step,
    /// Makes one row of each element. The first step's condition is tested on each row.
    pub each: Option<Named>,
    pub shape: Shape,
    /// Those of `select`, `having`, `order by` and `throttle`. A subquery keeps its own.
    pub aggregates: Vec<Aggregate>,
    pub select: Option<Select>,
    pub having: Expr,
    pub top: Option<Box<Top>>,
    pub throttle: Option<Throttle>,
    pub ending: Option<Box<Ending>>,
    /// What each variable is called in an explanation.
    pub names: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub var: Var,
    pub name: Option<Text>,
    pub sources: Vec<Pattern>,
    pub condition: Expr,
    pub mode: Mode,
    /// Set for a repeated step, even if it is 1.
    pub times: Option<u32>,
    pub or_more: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Plain,
    No,
    Next,
}

/// An expression, and the variable that holds its value, or each of its elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Named {
    pub var: Var,
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Single,
    Window(Box<Window>),
    Sequence(Box<Sequence>),
    /// Has one further step.
    Join(Box<Sequence>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sequence {
    /// Those after the first.
    pub steps: Vec<Step>,
    pub within: Duration,
    /// They read [`Var::FIRST`], which stands for each event in turn.
    pub keys: Vec<Expr>,
    pub once: bool,
    /// The event that the attempt took last.
    pub previous: Var,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Select {
    /// Where `*` stands among the columns.
    pub star: Option<usize>,
    pub columns: Vec<(Text, Named)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Top {
    pub by: Expr,
    pub descending: bool,
    pub limit: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Throttle {
    pub length: Duration,
    pub keys: Vec<Expr>,
}

/// The shared and the mutable walk differ only in their references.
macro_rules! expressions {
    ($name:ident, $($mutable:tt)?) => {
        /// Visits every outermost expression.
        pub fn $name<'a>(&'a $($mutable)? self, mut visit: impl FnMut(&'a $($mutable)? Expr)) {
            if let Some(each) = &$($mutable)? self.each {
                visit(&$($mutable)? each.value);
            }
            visit(&$($mutable)? self.first.condition);
            match &$($mutable)? self.shape {
                Shape::Single => {}
                Shape::Window(window) => {
                    for key in &$($mutable)? window.keys {
                        visit(&$($mutable)? key.value);
                    }
                    if let WindowKind::While(condition, _) = &$($mutable)? window.kind {
                        visit(condition);
                    }
                }
                Shape::Sequence(pattern) | Shape::Join(pattern) => {
                    for step in &$($mutable)? pattern.steps {
                        visit(&$($mutable)? step.condition);
                    }
                    for key in &$($mutable)? pattern.keys {
                        visit(key);
                    }
                }
            }
            for aggregate in &$($mutable)? self.aggregates {
                visit(&$($mutable)? aggregate.argument);
                visit(&$($mutable)? aggregate.filter);
            }
            if let Some(select) = &$($mutable)? self.select {
                for (_, column) in &$($mutable)? select.columns {
                    visit(&$($mutable)? column.value);
                }
            }
            visit(&$($mutable)? self.having);
            if let Some(top) = &$($mutable)? self.top {
                visit(&$($mutable)? top.by);
            }
            if let Some(throttle) = &$($mutable)? self.throttle {
                for key in &$($mutable)? throttle.keys {
                    visit(key);
                }
            }
            if let Some(ending) = &$($mutable)? self.ending
                && let Ending::Run(run) = &$($mutable)? **ending
            {
                for (_, key) in &$($mutable)? run.keys {
                    visit(&$($mutable)? key.value);
                }
                if let Some(WindowKind::While(condition, _)) = &$($mutable)? run.window {
                    visit(condition);
                }
            }
        }
    };
}

impl Query {
    expressions!(expressions,);
    expressions!(expressions_mut, mut);

    /// A query with no clause after its shape.
    pub(crate) fn of(first: Step, shape: Shape, names: Vec<Text>) -> Query {
        Query {
            first,
            each: None,
            shape,
            aggregates: Vec::new(),
            select: None,
            having: Expr::TRUE,
            top: None,
            throttle: None,
            ending: None,
            names,
        }
    }

    /// The task that it ends in.
    #[inline]
    pub fn run(&self) -> Option<&Run> {
        match self.ending.as_deref()? {
            Ending::Run(run) => Some(run),
            _ => None,
        }
    }

    /// All that its steps and subqueries read, topics included.
    pub fn sources(&self) -> Vec<Pattern> {
        let of_steps = self.steps().flat_map(|it| &it.sources);
        let of_subqueries = self.subqueries().into_iter().flat_map(|it| &it.sources);
        let mut sources: Vec<_> = of_steps.chain(of_subqueries).cloned().collect();
        sources.sort();
        sources.dedup();
        sources
    }

    /// The first step, and those of a sequence or a join.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        let further = match &self.shape {
            Shape::Sequence(pattern) | Shape::Join(pattern) => pattern.steps.as_slice(),
            Shape::Single | Shape::Window(_) => &[],
        };
        std::iter::once(&self.first).chain(further)
    }

    /// All subqueries, each before those inside it.
    pub fn subqueries(&self) -> Vec<&Subquery> {
        let mut found = Vec::new();
        self.expressions(|outer| {
            outer.walk(&mut |expr| {
                if let Expr::Subquery(subquery) = expr {
                    found.push(&**subquery);
                }
            });
        });
        found
    }
}
