//! One statement of a file.

use std::sync::Arc;

use crate::check::Context;
use crate::diagnostic::Source;
use crate::syntax::{self, tree};
use crate::{Declaration, Diagnostic, Name, Subscription};

/// What a file is made of.
#[derive(Clone, Debug)]
pub enum Statement {
    /// A subscription, a view or a trigger.
    Subscription(Subscription),
    /// An aggregate, a model type or a model.
    Declaration(Declaration),
}

impl Statement {
    pub(crate) fn compile(
        source: Source,
        context: &Context,
        unnamed: &Name,
    ) -> Result<Statement, Diagnostic> {
        let source = Arc::new(source);
        let written = syntax::parse(&source.text).map_err(|it| it.within(&source))?;
        match (&written.name, &written.body) {
            (Some(name), tree::Body::Declaration(declared)) => {
                Declaration::check(source, (name, declared), written.span, context).map(Into::into)
            }
            _ => Subscription::check(source, &written, context, unnamed).map(Into::into),
        }
    }

    /// The subscription, if it is one.
    pub fn subscription(&self) -> Option<&Subscription> {
        match self {
            Statement::Subscription(subscription) => Some(subscription),
            Statement::Declaration(_) => None,
        }
    }

    /// What is legal in it, but probably not meant.
    pub fn warnings(&self) -> &[Diagnostic] {
        match self {
            Statement::Subscription(it) => it.warnings(),
            Statement::Declaration(it) => it.warnings(),
        }
    }
}

impl From<Subscription> for Statement {
    fn from(subscription: Subscription) -> Statement {
        Statement::Subscription(subscription)
    }
}

impl From<Declaration> for Statement {
    fn from(declaration: Declaration) -> Statement {
        Statement::Declaration(declaration)
    }
}
