//! Builds the tree of an aggregate, a model type or a model.

use pest::iterators::Pair;

use super::expr::{expr, setting_value};
use super::literal::word;
use super::tree::*;
use super::{Cursor, Parsed, Rule, span};
use crate::diagnostic::{Code, Problem};
use crate::ir::Arithmetic;

pub(super) fn declaration(pair: Pair<'_, Rule>) -> Parsed<(Word, Declared)> {
    let (rule, mut parts) = (pair.as_rule(), Cursor::inside(pair));
    parts.take();
    parts.eat(Rule::TYPE);
    let name = word(&parts.take());
    let declared = match rule {
        Rule::aggregate => {
            let arguments = parts.all(Rule::name, |it| Ok(word(&it)))?;
            Declared::Aggregate(arguments, members(&mut parts)?)
        }
        Rule::model_type => {
            let parameters = parts.all(Rule::formal, |it| valued(it, setting_value))?;
            Declared::ModelType(parameters, members(&mut parts)?)
        }
        _ => {
            parts.eat(Rule::equals);
            Declared::Model(word(&parts.take()), settings(&mut parts)?)
        }
    };
    Ok((name, declared))
}

/// The `.task` after a model or a type.
pub(super) fn task(parts: &mut Cursor<'_>) -> Word {
    parts.eat(Rule::dot);
    word(&parts.take())
}

/// A name, and its value if it has one.
fn valued(
    pair: Pair<'_, Rule>,
    value: fn(Pair<'_, Rule>) -> Parsed<Node>,
) -> Parsed<(Word, Option<Node>)> {
    let mut parts = Cursor::inside(pair);
    Ok((word(&parts.take()), parts.after(Rule::equals, value)?))
}

pub(super) fn settings(parts: &mut Cursor<'_>) -> Parsed<Vec<Setting>> {
    parts.eat(Rule::USING);
    parts.all(Rule::setting, |pair| {
        let (name, value) = valued(pair, setting_value)?;
        Ok((name, value.expect("the grammar gives a setting its value")))
    })
}

/// The children of `parts` that are not punctuation.
fn contents<'a, 'b>(parts: &'b mut Cursor<'a>) -> impl Iterator<Item = Pair<'a, Rule>> + 'b {
    let all = std::iter::from_fn(|| parts.peek().map(|_| parts.take()));
    all.filter(|it| {
        !matches!(
            it.as_rule(),
            Rule::close | Rule::open_brace | Rule::close_brace | Rule::semicolon
        )
    })
}

fn members(parts: &mut Cursor<'_>) -> Parsed<Vec<Member>> {
    contents(parts).map(member).collect()
}

fn member(pair: Pair<'_, Rule>) -> Parsed<Member> {
    let mut parts = Cursor::inside(pair);
    let phase = match parts.take().as_rule() {
        Rule::STATE => {
            return Ok(Member::State(
                parts.all(Rule::variable, |it| valued(it, expr))?,
            ));
        }
        Rule::TABLE => return Ok(Member::Tables(parts.all(Rule::name, |it| Ok(word(&it)))?)),
        Rule::TASK => {
            let name = word(&parts.take());
            return Ok(match parts.eat(Rule::equals) {
                true => Member::Borrowed(name, word(&parts.take()), task(&mut parts)),
                false => Member::Task(name, members(&mut parts)?),
            });
        }
        Rule::FLOW => {
            let name = word(&parts.take());
            parts.eat(Rule::equals);
            return Ok(Member::Flow(
                name,
                flow(parts.take())?,
                settings(&mut parts)?,
            ));
        }
        Rule::INITIALIZE => Phase::Initialize,
        Rule::ITERATE => Phase::Iterate,
        Rule::EXPIRE => Phase::Expire,
        _ => Phase::Terminate,
    };
    Ok(Member::Block(phase, parts.taken, block(parts.take())?))
}

fn flow(pair: Pair<'_, Rule>) -> Parsed<Flow> {
    let (mut steps, mut joint) = (Vec::new(), None);
    for part in contents(&mut Cursor::inside(pair)) {
        match part.as_rule() {
            Rule::name => steps.push(Flow::Named(word(&part))),
            Rule::steps => steps.push(flow(part)?),
            rule if *joint.get_or_insert(rule) == rule => {}
            _ => {
                let message = "`and` and `then` stand side by side";
                return Err(Problem::new(Code::Syntax, span(&part), message)
                    .help("say with brackets which comes first: `(a and b) then c`"));
            }
        }
    }
    Ok(match joint {
        Some(Rule::THEN) => Flow::Then(steps),
        _ => Flow::And(steps),
    })
}

fn block(pair: Pair<'_, Rule>) -> Parsed<Vec<Action>> {
    contents(&mut Cursor::inside(pair)).map(action).collect()
}

fn action(pair: Pair<'_, Rule>) -> Parsed<Action> {
    let mut parts = Cursor::inside(pair);
    let first = parts.take();
    let at = parts.taken;
    Ok(match first.as_rule() {
        Rule::LET => {
            let name = word(&parts.take());
            parts.eat(Rule::equals);
            Action::Let(name, expr(parts.take())?)
        }
        Rule::IF => {
            let mut branches = Vec::new();
            while parts.peek().is_some() {
                parts.eat(Rule::ELSE);
                parts.eat(Rule::IF);
                let condition = parts.take_if(Rule::expr).map(expr).transpose()?;
                branches.push((condition, block(parts.take())?));
            }
            Action::If(branches)
        }
        Rule::FOR => {
            let binders = parts.all(Rule::binder, binder)?;
            parts.eat(Rule::IN);
            Action::For(binders, expr(parts.take())?, block(parts.take())?)
        }
        Rule::RETURN => Action::Return(at, parts.take_if(Rule::expr).map(expr).transpose()?),
        Rule::EMIT => Action::Emit(at, expr(parts.take())?),
        Rule::SKIP => Action::Skip(at, expr(parts.take())?),
        _ => {
            let key = match parts.take_if(Rule::entry) {
                Some(entry) => Cursor::inside(entry).all(Rule::expr, expr)?,
                None => Vec::new(),
            };
            let operator = match parts.take().as_str() {
                "+=" => Some(Arithmetic::Add),
                "-=" => Some(Arithmetic::Subtract),
                "*=" => Some(Arithmetic::Multiply),
                "/=" => Some(Arithmetic::Divide),
                _ => None,
            };
            Action::Assign(word(&first), key, operator, expr(parts.take())?)
        }
    })
}

fn binder(pair: Pair<'_, Rule>) -> Parsed<Binder> {
    let (whole, mut parts) = (span(&pair), Cursor::inside(pair));
    let mut names = parts.all(Rule::name, |it| Ok(word(&it)))?;
    Ok(match names.len() {
        1 => Binder::Whole(names.remove(0)),
        _ => Binder::Parts(whole, names),
    })
}
