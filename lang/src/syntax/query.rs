//! Builds the tree of a statement's clauses.

use pest::iterators::Pair;

use super::declaration::{declaration, settings, task};
use super::expr::{expr, operand, path};
use super::literal::{literal, string, word};
use super::tree::*;
use super::{Cursor, Parsed, Rule, span, tight_span};
use crate::ir::Mode;

pub(super) fn statement(mut parts: Cursor<'_>) -> Parsed<Statement> {
    let mut name = parts.after(Rule::SUBSCRIPTION, |name| Ok(word(&name)))?;
    parts.eat(Rule::equals);
    let pair = parts.take();
    if pair.as_rule() == Rule::query {
        let query = query(pair)?;
        let (span, body) = (query.span, Body::Query(query));
        return Ok(Statement { name, span, body });
    }
    let span = tight_span(&pair);
    let mut named = |pair| {
        let mut parts = clause(pair);
        name = Some(word(&parts.take()));
        parts.eat(Rule::equals);
        parts
    };
    let body = match pair.as_rule() {
        Rule::view => view(named(pair))?,
        Rule::trigger => trigger(named(pair))?,
        _ => {
            let (its_name, declared) = declaration(pair)?;
            name = Some(its_name);
            Body::Declaration(declared)
        }
    };
    Ok(Statement { name, span, body })
}

fn view(mut parts: Cursor<'_>) -> Parsed<Body> {
    let query = query(parts.take())?;
    parts.eat(Rule::BY);
    let first = word(&parts.take());
    Ok(Body::View(query, path(&mut parts, Some(first))?))
}

fn trigger(mut parts: Cursor<'_>) -> Parsed<Body> {
    parts.eat(Rule::ON);
    let cue = match parts.after(Rule::EVERY, literal)? {
        Some(period) => Cue::Every(period),
        None => Cue::Each(step(parts.take(), Mode::Plain)?.into()),
    };
    let subscribes = parts.take().as_rule() == Rule::SUBSCRIBE;
    parts.take();
    let length = literal(parts.take())?;
    parts.eat(Rule::open);
    Ok(Body::Trigger(Box::new(Trigger {
        cue,
        subscribes,
        length,
        query: query(parts.take())?,
    })))
}

fn run(pair: Pair<'_, Rule>) -> Parsed<Box<Run>> {
    let span = tight_span(&pair);
    let mut parts = clause(pair);
    Ok(Box::new(Run {
        span,
        model: word(&parts.take()),
        task: task(&mut parts),
        keys: keys(&mut parts)?,
        using: settings(&mut parts)?,
    }))
}

fn query(pair: Pair<'_, Rule>) -> Parsed<Query> {
    let span = tight_span(&pair);
    let mut parts = clause(pair);
    let first = step(parts.take(), Mode::Plain)?;
    let shape = match parts.peek() {
        Some(Rule::window) => Shape::Window(Box::new(window(parts.take())?)),
        Some(Rule::sequence) => Shape::Sequence(Box::new(pattern(parts.take())?)),
        Some(Rule::join) => Shape::Join(Box::new(pattern(parts.take())?)),
        _ => Shape::Single,
    };
    let select = parts.take_if(Rule::select);
    let select = select.map(|it| clause(it).all(Rule::column, column));
    let having = parts
        .take_if(Rule::having)
        .map(|it| expr(clause(it).take()));
    Ok(Query {
        span,
        first,
        shape,
        select: select.transpose()?,
        having: having.transpose()?,
        top: parts.take_if(Rule::top).map(top).transpose()?,
        throttle: parts.take_if(Rule::throttle).map(throttle).transpose()?,
        run: parts.take_if(Rule::run).map(run).transpose()?,
    })
}

/// The children of a clause, after its keyword.
fn clause(pair: Pair<'_, Rule>) -> Cursor<'_> {
    let mut parts = Cursor::inside(pair);
    parts.take();
    parts
}

pub(super) fn alias(parts: &mut Cursor<'_>) -> Option<Word> {
    parts.eat(Rule::AS).then(|| word(&parts.take()))
}

pub(super) fn sources(parts: &mut Cursor<'_>) -> Parsed<Vec<Source>> {
    let mut sources = Vec::new();
    loop {
        sources.push(match parts.peek() {
            Some(Rule::subject) => Source::Subject(word(&parts.take())),
            Some(Rule::string | Rule::raw_string) => Source::Subject(Word {
                text: string(&parts.take())?,
                span: parts.taken,
            }),
            Some(Rule::table_source) => Source::Table(word(&clause(parts.take()).take())),
            Some(Rule::topic) => {
                let mut names = clause(parts.take());
                let first = word(&names.take());
                let (owner, name) = match names.take_if(Rule::token) {
                    Some(second) => (Some(first), word(&second)),
                    None => (None, first),
                };
                Source::Topic { owner, name }
            }
            _ => break,
        });
    }
    parts.eat(Rule::close);
    Ok(sources)
}

fn step(pair: Pair<'_, Rule>, mode: Mode) -> Parsed<Step> {
    let span = span(&pair);
    let mut parts = Cursor::inside(pair);
    Ok(Step {
        span,
        mode,
        sources: sources(&mut parts)?,
        name: alias(&mut parts),
        each: parts.take_if(Rule::each).map(each).transpose()?,
        condition: parts.after(Rule::WHERE, expr)?,
        times: parts.take_if(Rule::times).map(times).transpose()?,
    })
}

fn each(pair: Pair<'_, Rule>) -> Parsed<(Node, Word)> {
    let mut parts = clause(pair);
    let list = operand(&mut parts)?;
    Ok((list, alias(&mut parts).expect("`each` names its element")))
}

fn times(pair: Pair<'_, Rule>) -> Parsed<Times> {
    let span = tight_span(&pair);
    let mut parts = clause(pair);
    let count = literal(parts.take())?;
    let or_more = parts.eat(Rule::OR);
    Ok(Times {
        span,
        count,
        or_more,
    })
}

fn window(pair: Pair<'_, Rule>) -> Parsed<Window> {
    let start = span(&pair);
    let mut parts = clause(pair);
    let (keyword, first) = (parts.take().as_rule(), parts.take());
    let kind = match keyword {
        Rule::TUMBLING => WindowKind::Tumbling(literal(first)?, parts.after(Rule::IN, literal)?),
        Rule::HOPPING => {
            parts.take();
            WindowKind::Hopping(literal(first)?, literal(parts.take())?)
        }
        Rule::SLIDING => WindowKind::Sliding(literal(first)?),
        Rule::SESSION => WindowKind::Session(literal(first)?),
        Rule::ROWS => WindowKind::Rows(literal(first)?, parts.after(Rule::EVERY, literal)?),
        _ => WindowKind::While(expr(first)?, parts.after(Rule::FOR, literal)?),
    };
    let span = start.to(parts.taken);
    let keys = keys(&mut parts)?;
    Ok(Window { span, kind, keys })
}

fn keys(parts: &mut Cursor<'_>) -> Parsed<Vec<Key>> {
    parts.eat(Rule::BY);
    parts.all(Rule::key, |pair| {
        let mut parts = Cursor::inside(pair);
        Ok(Key {
            each: parts.eat(Rule::EACH),
            value: expr(parts.take())?,
            name: alias(&mut parts),
        })
    })
}

fn pattern(pair: Pair<'_, Rule>) -> Parsed<Pattern> {
    let mut parts = Cursor::inside(pair);
    let mut steps = Vec::new();
    while parts.take().as_rule() != Rule::WITHIN {
        let mode = if parts.eat(Rule::NO) {
            Mode::No
        } else if parts.eat(Rule::NEXT) {
            Mode::Next
        } else {
            Mode::Plain
        };
        steps.push(step(parts.take(), mode)?);
    }
    Ok(Pattern {
        steps,
        within: literal(parts.take())?,
        keys: by(&mut parts)?,
        once: parts.eat(Rule::ONCE),
    })
}

fn by(parts: &mut Cursor<'_>) -> Parsed<Vec<Node>> {
    parts.eat(Rule::BY);
    parts.all(Rule::expr, expr)
}

fn column(pair: Pair<'_, Rule>) -> Parsed<Column> {
    let mut parts = Cursor::inside(pair);
    if parts.eat(Rule::star) {
        return Ok(Column::Star(parts.taken));
    }
    Ok(Column::Value(expr(parts.take())?, alias(&mut parts)))
}

fn top(pair: Pair<'_, Rule>) -> Parsed<Top> {
    let span = span(&pair);
    let mut parts = clause(pair);
    parts.eat(Rule::BY);
    let by = expr(parts.take())?;
    let descending = !parts.eat(Rule::ASC) && parts.eat(Rule::DESC);
    parts.eat(Rule::LIMIT);
    let limit = literal(parts.take())?;
    Ok(Top {
        span,
        by,
        descending,
        limit,
    })
}

fn throttle(pair: Pair<'_, Rule>) -> Parsed<(Node, Vec<Node>)> {
    let mut parts = clause(pair);
    Ok((literal(parts.take())?, by(&mut parts)?))
}
