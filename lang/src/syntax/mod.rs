//! From the text of one statement to its syntax tree.

mod declaration;
mod expected;
mod expr;
mod literal;
pub(crate) mod policy;
mod query;
pub(crate) mod rewrite;
pub(crate) mod tree;

use pest::Parser;
use pest::iterators::{Pair, Pairs};

use crate::Path;
use crate::diagnostic::{Problem, Span};

mod generated {
    #![allow(unreachable_pub, missing_docs)]

    #[derive(pest_derive::Parser)]
    #[grammar = "syntax/grammar.pest"]
    pub struct Grammar;
}
use generated::{Grammar, Rule};

type Parsed<T> = Result<T, Problem>;

pub(crate) fn parse(text: &str) -> Parsed<tree::Statement> {
    match Grammar::parse(Rule::statement, text) {
        Ok(pairs) => query::statement(Cursor::over(pairs)),
        Err(error) => Err(expected::explain(text, &error)),
    }
}

pub(crate) fn parse_path(text: &str) -> Option<Path> {
    let mut parts = Cursor::over(Grammar::parse(Rule::lone_path, text).ok()?);
    let first = literal::word(&parts.take());
    expr::path(&mut parts, Some(first)).ok()
}

/// Whether `name` can be written without backticks.
pub(crate) fn is_plain_name(name: &str) -> bool {
    let parsed = Grammar::parse(Rule::name, name);
    !name.starts_with('`') && parsed.is_ok_and(|pairs| pairs.as_str() == name)
}

/// Walks the children of one node. The grammar guarantees what is asked for without a test.
struct Cursor<'a> {
    ahead: Option<(Rule, Pair<'a, Rule>)>,
    rest: Pairs<'a, Rule>,
    /// The last child taken.
    taken: Span,
}

impl<'a> Cursor<'a> {
    fn over(mut rest: Pairs<'a, Rule>) -> Cursor<'a> {
        let ahead = rest.next().map(|pair| (pair.as_rule(), pair));
        let taken = Span::default();
        Cursor { ahead, rest, taken }
    }

    fn inside(pair: Pair<'a, Rule>) -> Cursor<'a> {
        Cursor::over(pair.into_inner())
    }

    fn peek(&self) -> Option<Rule> {
        self.ahead.as_ref().map(|(rule, _)| *rule)
    }

    fn peek_text(&self) -> &'a str {
        self.ahead.as_ref().map_or("", |(_, pair)| pair.as_str())
    }

    fn take(&mut self) -> Pair<'a, Rule> {
        let next = self.rest.next().map(|pair| (pair.as_rule(), pair));
        let (_, pair) =
            std::mem::replace(&mut self.ahead, next).expect("the grammar has more here");
        self.taken = span(&pair);
        pair
    }

    fn take_if(&mut self, rule: Rule) -> Option<Pair<'a, Rule>> {
        (self.peek() == Some(rule)).then(|| self.take())
    }

    fn eat(&mut self, rule: Rule) -> bool {
        self.take_if(rule).is_some()
    }

    /// Reads the child after `keyword`, if that comes next.
    fn after<T>(
        &mut self,
        keyword: Rule,
        read: fn(Pair<'a, Rule>) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.eat(keyword).then(|| read(self.take())).transpose()
    }

    /// Reads all the children of this kind that come next.
    fn all<T>(&mut self, rule: Rule, read: fn(Pair<'a, Rule>) -> Parsed<T>) -> Parsed<Vec<T>> {
        std::iter::from_fn(|| self.take_if(rule))
            .map(read)
            .collect()
    }
}

fn span(pair: &Pair<'_, Rule>) -> Span {
    let span = pair.as_span();
    Span::new(span.start(), span.end())
}

/// A rule that ends in something optional takes in the blanks before that; this leaves them out.
fn tight_span(pair: &Pair<'_, Rule>) -> Span {
    match pair.clone().into_inner().next_back() {
        Some(last) => span(pair).to(tight_span(&last)),
        None => span(pair),
    }
}
