//! The tree of one statement of a policy.

use pest::Parser;

use super::expr::{expr, path};
use super::literal::{literal, word};
use super::query::sources;
use super::tree::{Node, Source, Word};
use super::{Cursor, Grammar, Parsed, Rule, expected, tight_span};
use crate::Path;
use crate::diagnostic::Span;

pub(crate) enum Statement {
    Admins(Vec<Word>),
    Role(Word, Vec<Word>),
    Publish(Vec<Word>, Vec<Source>),
    Allow(Box<Allow>),
}

pub(crate) struct Allow {
    pub span: Span,
    pub owners: Vec<Word>,
    pub sources: Vec<Source>,
    pub condition: Option<Node>,
    pub hidden: Vec<(Path, Span)>,
    pub lasts: Option<Node>,
}

pub(crate) fn parse(text: &str) -> Parsed<Statement> {
    let pairs = Grammar::parse(Rule::policy, text)
        .map_err(|error| expected::explain_with(text, &error, advice))?;
    let pair = Cursor::over(pairs).take();
    let span = tight_span(&pair);
    let mut parts = Cursor::inside(pair);
    let keyword = parts.take().as_rule();
    let names = |parts: &mut Cursor<'_>| parts.all(Rule::token, |it| Ok(word(&it)));
    let mut owners = names(&mut parts)?;
    if keyword == Rule::ADMIN {
        return Ok(Statement::Admins(owners));
    }
    if parts.eat(Rule::equals) {
        return Ok(Statement::Role(owners.remove(0), names(&mut parts)?));
    }
    let publishes = parts.eat(Rule::TO) && parts.eat(Rule::PUBLISH);
    parts.eat(Rule::ON);
    let sources = sources(&mut parts)?;
    if publishes {
        return Ok(Statement::Publish(owners, sources));
    }
    let condition = parts.after(Rule::WHERE, expr)?;
    parts.eat(Rule::HIDE);
    let hidden = parts.all(Rule::hidden, |pair| {
        let span = tight_span(&pair);
        let mut parts = Cursor::inside(pair);
        let first = word(&parts.take());
        Ok((path(&mut parts, Some(first))?, span))
    })?;
    Ok(Statement::Allow(Box::new(Allow {
        span,
        owners,
        sources,
        condition,
        hidden,
        lasts: parts.after(Rule::FOR, literal)?,
    })))
}

/// For a failure outside a condition.
fn advice(rules: &[Rule]) -> Option<(String, &'static str)> {
    const RULE: &str = "a rule reads `allow NAME on SUBJECT where … hide FIELD, … for 2d;`, \
                        with its clauses in this order";
    let has = |rule| rules.contains(&rule);
    Some(
        if has(Rule::policy) || has(Rule::ADMIN) || has(Rule::admins) {
            let help = "a policy looks like `admin root; allow ann on orders hide card;`";
            ("`admin`, `role` or `allow`".into(), help)
        } else if has(Rule::EOI) && has(Rule::AND) {
            ("an operator, `hide`, `for` or `;`".into(), RULE)
        } else if has(Rule::EOI) && has(Rule::FOR) {
            ("a clause or `;`".into(), RULE)
        } else if has(Rule::EOI) {
            let help = "put `,` between names, and `;` after each statement";
            ("`;`".into(), help)
        } else if has(Rule::hidden) {
            ("a field".into(), RULE)
        } else if has(Rule::ON) || has(Rule::PUBLISH) {
            (expected::one_of(rules), RULE)
        } else {
            return None;
        },
    )
}
