//! Errors and warnings about a query: data first, rendered as rustc would on request.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// What kind of mistake a diagnostic reports. A code keeps its meaning for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Code {
    Syntax,
    BadLiteral,
    BadName,
    Unreadable,
    Limit,
    UnknownFunction,
    Arguments,
    UnknownName,
    UnboundParameter,
    BadPattern,
    ColumnName,
    Misplaced,
    BadParameter,
    SortMismatch,
    LookAhead,
    BadWindow,
    BadSequence,
    BadScript,
    UnknownTopic,
    UnknownTable,
    Cycle,
    NameTaken,
    NotFound,
    InUse,
    UnknownModel,
    Quota,
    PercentInLike,
    EqualsNull,
    NeverHolds,
    Untied,
    KeepsEverything,
    Suspect,
    NotFresh,
    Forbidden,
    BadPolicy,
    Unseen,
}

impl Code {
    /// The stable code: `H…` for an error, `W…` for a warning.
    pub fn as_str(self) -> &'static str {
        match self {
            Code::Syntax => "H0001",
            Code::BadLiteral => "H0002",
            Code::BadName => "H0003",
            Code::Unreadable => "H0004",
            Code::Limit => "H0005",
            Code::UnknownFunction => "H0101",
            Code::Arguments => "H0102",
            Code::UnknownName => "H0103",
            Code::UnboundParameter => "H0104",
            Code::BadPattern => "H0105",
            Code::ColumnName => "H0106",
            Code::Misplaced => "H0107",
            Code::BadParameter => "H0108",
            Code::SortMismatch => "H0201",
            Code::LookAhead => "H0202",
            Code::BadWindow => "H0203",
            Code::BadSequence => "H0204",
            Code::BadScript => "H0205",
            Code::UnknownTopic => "H0301",
            Code::UnknownTable => "H0302",
            Code::Cycle => "H0303",
            Code::NameTaken => "H0304",
            Code::NotFound => "H0305",
            Code::InUse => "H0306",
            Code::UnknownModel => "H0307",
            Code::Quota => "H0308",
            Code::Forbidden => "H0309",
            Code::BadPolicy => "H0401",
            Code::PercentInLike => "W0001",
            Code::EqualsNull => "W0002",
            Code::NeverHolds => "W0003",
            Code::Untied => "W0004",
            Code::KeepsEverything => "W0005",
            Code::Suspect => "W0006",
            Code::NotFresh => "W0007",
            Code::Unseen => "W0008",
        }
    }
}

/// A stretch of one statement, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub(crate) fn new(start: usize, end: usize) -> Span {
        let (start, end) = (start as u32, end as u32);
        Span { start, end }
    }

    pub(crate) fn to(self, last: Span) -> Span {
        Span {
            end: last.end,
            ..self
        }
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The text of one statement, and where in its file that begins.
#[derive(Debug)]
pub(crate) struct Source {
    pub origin: Arc<str>,
    pub text: String,
    pub line: usize,
    pub column: usize,
}

/// A diagnostic that does not know its file yet. Boxed, to keep results small.
#[derive(Clone, Debug)]
pub(crate) struct Problem(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    code: Code,
    span: Span,
    message: String,
    label: Option<String>,
    related: Option<(Span, String)>,
    help: Option<String>,
}

impl Problem {
    pub(crate) fn new(code: Code, span: Span, message: impl ToString) -> Problem {
        Problem(Box::new(Details {
            code,
            span,
            message: message.to_string(),
            label: None,
            related: None,
            help: None,
        }))
    }

    pub(crate) fn label(mut self, label: impl Into<String>) -> Problem {
        self.0.label = Some(label.into());
        self
    }

    pub(crate) fn related(mut self, span: Span, label: impl Into<String>) -> Problem {
        self.0.related = Some((span, label.into()));
        self
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Problem {
        self.0.help = Some(help.into());
        self
    }

    pub(crate) fn within(self, source: &Arc<Source>) -> Diagnostic {
        let (details, source) = (self.0, source.clone());
        Diagnostic { details, source }
    }
}

/// An error or a warning, with its place.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    details: Box<Details>,
    source: Arc<Source>,
}

impl Diagnostic {
    /// The stable code, such as `H0101`.
    pub fn code(&self) -> &'static str {
        self.details.code.as_str()
    }

    /// Whether the query is refused, and not merely suspect.
    pub fn is_error(&self) -> bool {
        self.code().starts_with('H')
    }

    /// What is wrong, in one line.
    pub fn message(&self) -> &str {
        &self.details.message
    }

    /// What to do about it.
    pub fn help(&self) -> Option<&str> {
        self.details.help.as_deref()
    }

    /// The name of the file.
    pub fn origin(&self) -> &str {
        &self.source.origin
    }

    /// The line, from 1.
    pub fn line(&self) -> usize {
        self.source.line + self.before().matches('\n').count()
    }

    /// The column in characters, from 1.
    pub fn column(&self) -> usize {
        match self.before().rsplit_once('\n') {
            Some((_, line)) => line.chars().count() + 1,
            None => self.before().chars().count() + self.source.column,
        }
    }

    /// How many characters it points at.
    pub fn length(&self) -> usize {
        let marked = self.source.text.get(self.details.span.range());
        marked.map_or(0, |it| it.chars().count())
    }

    fn before(&self) -> &str {
        &self.source.text[..self.details.span.start as usize]
    }

    /// The message, the source line with a caret, and the hint.
    pub fn render(&self, colour: bool) -> String {
        let details = &self.details;
        let primary = AnnotationKind::Primary.span(details.span.range());
        let related = details.related.iter();
        let snippet = Snippet::source(&self.source.text)
            .path(self.origin())
            .line_start(self.source.line)
            .annotation(primary.label(details.label.as_deref()))
            .annotations(
                related.map(|(at, why)| AnnotationKind::Context.span(at.range()).label(why)),
            );
        let level = if self.is_error() {
            Level::ERROR
        } else {
            Level::WARNING
        };
        let title = level.primary_title(&details.message).id(self.code());
        let report = title
            .element(snippet)
            .elements(self.help().map(|help| Level::HELP.message(help)));
        let renderer = if colour {
            Renderer::styled()
        } else {
            Renderer::plain()
        };
        // Its header counts columns from the statement, which may begin in mid-line.
        let place = |column| format!("{}:{}:{column}", self.origin(), self.line());
        let in_statement = self
            .before()
            .rsplit('\n')
            .next()
            .unwrap_or("")
            .chars()
            .count()
            + 1;
        renderer
            .render(&[report])
            .replacen(&place(in_statement), &place(self.column()), 1)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (origin, line, column) = (self.origin(), self.line(), self.column());
        write!(out, "{origin}:{line}:{column}: {}", self.message())
    }
}

impl std::error::Error for Diagnostic {}

/// A text that is not the name, subject, time or duration that it should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Invalid {
    pub(crate) fn new(message: impl Into<String>) -> Invalid {
        Invalid(message.into())
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let tolerance = (word.chars().count() / 3).min(3);
    let plausible = |candidate: &&str| candidate.len().abs_diff(word.len()) <= tolerance;
    let distance = |candidate: &str| strsim::osa_distance(&word, &candidate.to_lowercase());
    let scored = candidates
        .into_iter()
        .filter(plausible)
        .map(|it| (distance(it), it));
    scored
        .min()
        .filter(|(edits, _)| *edits <= tolerance)
        .map(|(_, it)| it)
}
