//! An aggregate, a model type or a model, compiled.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use crate::check::{self, Context, Findings};
use crate::diagnostic::{Code, Problem, Source, Span};
use crate::ir::Declared;
use crate::syntax::tree::{self, Word};
use crate::{Diagnostic, Library, Name, Place, Script, Statement, Text, Value};

/// Something that queries use by name. It holds the declarations that it is made of, so it keeps
/// its meaning when those change. A clone is cheap.
#[derive(Clone)]
pub struct Declaration(Arc<Compiled>);

struct Compiled {
    owner: Name,
    name: Name,
    source: Arc<Source>,
    name_span: Span,
    text_span: Span,
    declared: Declared,
    findings: Findings,
    warnings: Vec<Diagnostic>,
    weight: usize,
    code: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// What a [`Declaration`] declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DeclarationKind {
    /// `aggregate`
    Aggregate,
    /// `model type`
    ModelType,
    /// `model`: one instance of a type, which subscriptions share.
    Model,
}

impl fmt::Display for DeclarationKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(["aggregate", "model type", "model"][*self as usize])
    }
}

impl Declaration {
    pub(crate) fn check(
        source: Arc<Source>,
        (name, written): (&Word, &tree::Declared),
        text_span: Span,
        context: &Context,
    ) -> Result<Declaration, Diagnostic> {
        let locate = |problem: Problem| problem.within(&source);
        let (checked_name, declared, mut findings) =
            check::declaration(name, written, context).map_err(locate)?;
        Ok(Declaration(Arc::new(Compiled {
            owner: context.owner.clone(),
            name: checked_name,
            name_span: name.span,
            text_span,
            declared,
            warnings: findings.warnings.drain(..).map(locate).collect(),
            weight: 1 + findings.uses.weight(),
            code: OnceLock::new(),
            findings,
            source,
        })))
    }

    /// Who made it.
    pub fn owner(&self) -> &Name {
        &self.0.owner
    }

    /// What she called it; in lower case, for an aggregate.
    pub fn name(&self) -> &Name {
        &self.0.name
    }

    /// What it declares.
    pub fn kind(&self) -> DeclarationKind {
        match self.0.declared {
            Declared::Aggregate(_) => DeclarationKind::Aggregate,
            Declared::ModelType(_) => DeclarationKind::ModelType,
            Declared::Model(..) => DeclarationKind::Model,
        }
    }

    /// The whole statement, as written.
    pub fn text(&self) -> &str {
        &self.0.source.text[self.0.text_span.range()]
    }

    /// The `$` parameters that it uses, by name.
    pub fn parameters(&self) -> &[(Text, Value)] {
        &self.0.findings.parameters
    }

    /// The declarations that it names.
    pub fn uses(&self) -> &Library {
        &self.0.findings.uses
    }

    /// What is legal in it, but probably not meant.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.0.warnings
    }

    /// Where it has the first of these types, tasks or parameters; failing that, where its own name stands.
    pub fn place_of(&self, names: &[&str]) -> Place {
        Place(self.0.findings.place_of(names).unwrap_or(self.0.name_span))
    }

    /// An error that only a catalog can find, such as a type that does not exist.
    pub fn refusal(&self, code: Code, place: Place, message: String, help: String) -> Diagnostic {
        Problem::new(code, place.0, message)
            .help(help)
            .within(&self.0.source)
    }

    /// The same text, with what its names mean in `library`.
    pub fn recompiled(&self, library: &Library) -> Result<Declaration, Diagnostic> {
        let script = Script::new(self.name().as_str(), self.text().as_bytes())
            .owner(self.owner().clone())
            .library(library.clone())
            .bind_all(self.parameters());
        match script.statements().next() {
            Some(Ok(Statement::Declaration(declaration))) => Ok(declaration),
            Some(Err(error)) => Err(error),
            _ => unreachable!("its text is a declaration"),
        }
    }

    #[doc(hidden)]
    pub fn declared(&self) -> &Declared {
        &self.0.declared
    }

    /// What `compile` made of it at the first call. Every call must ask for the same type.
    #[doc(hidden)]
    pub fn compiled<T: Any + Send + Sync>(&self, compile: impl FnOnce(&Declared) -> T) -> &T {
        let code = self
            .0
            .code
            .get_or_init(|| Box::new(compile(self.declared())));
        code.downcast_ref()
            .expect("one crate compiles declarations")
    }

    /// How many declarations it is made of, itself included, and each as often as it is used.
    pub(crate) fn weight(&self) -> usize {
        self.0.weight
    }
}

impl PartialEq for Declaration {
    fn eq(&self, other: &Declaration) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.owner(), self.text(), self.parameters(), self.uses())
                == (
                    other.owner(),
                    other.text(),
                    other.parameters(),
                    other.uses(),
                )
    }
}

impl Eq for Declaration {}

impl Hash for Declaration {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Debug for Declaration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.kind(), self.name())
    }
}
