//! Builds the tree of an expression from the grammar's flat run of operands and operators.

use pest::iterators::Pair;

use super::literal::{literal, string, word};
use super::query::{alias, sources};
use super::tree::*;
use super::{Cursor, Parsed, Rule, span, tight_span};
use crate::diagnostic::{Code, Problem, Span};
use crate::ir::{Arithmetic, Comparison, Side};
use crate::limits::QUERY_DEPTH;
use crate::text::TextOp;
use crate::{Path, Segment, Text};

type Reader = fn(&mut Cursor<'_>) -> Parsed<Node>;

pub(super) fn expr(pair: Pair<'_, Rule>) -> Parsed<Node> {
    let conjunction: Reader = |parts| joined(parts, Rule::AND, Kind::And, negation);
    joined(&mut Cursor::inside(pair), Rule::OR, Kind::Or, conjunction)
}

fn joined(
    parts: &mut Cursor<'_>,
    keyword: Rule,
    join: fn(Vec<Node>) -> Kind,
    read: Reader,
) -> Parsed<Node> {
    let first = read(parts)?;
    if parts.peek() != Some(keyword) {
        return Ok(first);
    }
    let (start, mut nodes) = (first.span, vec![first]);
    while parts.eat(keyword) {
        nodes.push(read(parts)?);
    }
    Ok(node(start.to(parts.taken), join(nodes)))
}

fn node(span: Span, kind: Kind) -> Node {
    Node { span, kind }
}

fn too_deep(span: Span, what: &str) -> Problem {
    Problem::new(
        Code::Limit,
        span,
        format!("{what} is nested over {QUERY_DEPTH} deep"),
    )
    .help("write it more simply")
}

fn prefixed(
    parts: &mut Cursor<'_>,
    prefix: Rule,
    wrap: fn(Box<Node>) -> Kind,
    read: Reader,
) -> Parsed<Node> {
    let Some(first) = parts.take_if(prefix) else {
        return read(parts);
    };
    let count = 1 + std::iter::from_fn(|| parts.take_if(prefix)).count();
    if count > QUERY_DEPTH {
        return Err(too_deep(parts.taken, &format!("`{}`", first.as_str())));
    }
    let inner = read(parts)?;
    let span = span(&first).to(parts.taken);
    // Two cancel out, but still make a condition or a number of their operand.
    let once = node(span, wrap(Box::new(inner)));
    Ok(if count % 2 == 1 {
        once
    } else {
        node(span, wrap(Box::new(once)))
    })
}

fn negation(parts: &mut Cursor<'_>) -> Parsed<Node> {
    match parts.take_if(Rule::plain_test) {
        Some(plain) => test(&mut Cursor::inside(plain)),
        None => prefixed(parts, Rule::NOT, Kind::Not, test),
    }
}

fn test(parts: &mut Cursor<'_>) -> Parsed<Node> {
    let operand = sum(parts)?;
    if matches!(parts.peek(), None | Some(Rule::AND | Rule::OR)) {
        return Ok(operand);
    }
    let mut negated = parts.eat(Rule::NOT);
    let mut complement = false;
    let keyword = parts.take();
    let mut text = |op| {
        parts.eat(Rule::WITH);
        sum(parts).map(|argument| TestKind::Text(op, argument))
    };
    let kind = match keyword.as_rule() {
        Rule::STARTS => text(TextOp::StartsWith)?,
        Rule::ENDS => text(TextOp::EndsWith)?,
        Rule::CONTAINS => text(TextOp::Contains)?,
        Rule::LIKE => text(TextOp::Like)?,
        Rule::ILIKE => text(TextOp::Ilike)?,
        Rule::MATCHES => text(TextOp::Matches)?,
        Rule::MENTIONS => {
            let phrase = sum(parts)?;
            match parts.after(Rule::NEAR, literal)? {
                Some(gap) => TestKind::Near(phrase, gap, sum(parts)?),
                None => TestKind::Text(TextOp::Mentions, phrase),
            }
        }
        Rule::BETWEEN => {
            let low = sum(parts)?;
            parts.eat(Rule::AND);
            TestKind::Between(low, sum(parts)?)
        }
        Rule::IN => match parts.peek() {
            Some(Rule::list) => {
                TestKind::InList(Cursor::inside(parts.take()).all(Rule::expr, expr)?)
            }
            Some(Rule::constants) => TestKind::InList(
                parts
                    .take()
                    .into_inner()
                    .filter(|it| it.as_rule() != Rule::close)
                    .map(literal)
                    .collect::<Parsed<_>>()?,
            ),
            _ => TestKind::In(sum(parts)?),
        },
        Rule::IS => {
            complement = parts.eat(Rule::NOT);
            match parts.eat(Rule::NULL) {
                true => TestKind::IsNull,
                false => TestKind::Compare(Comparison::Equal, literal(parts.take())?),
            }
        }
        _ => {
            negated = matches!(keyword.as_str(), "!=" | "<>");
            TestKind::Compare(comparison(keyword.as_str()), sum(parts)?)
        }
    };
    let span = operand.span.to(parts.taken);
    let test = node(
        span,
        Kind::Test(Box::new(Test {
            operand,
            negated,
            kind,
        })),
    );
    Ok(if complement {
        node(span, Kind::Not(Box::new(test)))
    } else {
        test
    })
}

fn comparison(symbol: &str) -> Comparison {
    match symbol {
        "<" => Comparison::Less,
        "<=" => Comparison::AtMost,
        ">" => Comparison::Greater,
        ">=" => Comparison::AtLeast,
        _ => Comparison::Equal,
    }
}

fn sum(parts: &mut Cursor<'_>) -> Parsed<Node> {
    use Arithmetic::*;
    let signed: Reader = |parts| prefixed(parts, Rule::minus, Kind::Negate, operand);
    let product = |parts: &mut Cursor<'_>| chain(parts, &[Multiply, Divide, Remainder], signed);
    chain(parts, &[Add, Subtract], product)
}

fn chain(
    parts: &mut Cursor<'_>,
    operators: &[Arithmetic],
    read: impl Fn(&mut Cursor<'_>) -> Parsed<Node>,
) -> Parsed<Node> {
    let first = read(parts)?;
    let mut rest = Vec::new();
    while parts.peek() == Some(Rule::arithmetic)
        && let Some(&operator) = operators.iter().find(|it| it.symbol() == parts.peek_text())
    {
        parts.take();
        rest.push((operator, read(parts)?));
    }
    if rest.is_empty() {
        return Ok(first);
    }
    Ok(node(
        first.span.to(parts.taken),
        Kind::Chain(Box::new(first), rest),
    ))
}

pub(super) fn operand(parts: &mut Cursor<'_>) -> Parsed<Node> {
    let pair = parts.take();
    let start = parts.taken;
    let kind = match pair.as_rule() {
        Rule::expr => {
            let inner = expr(pair)?;
            parts.eat(Rule::close);
            return Ok(inner);
        }
        Rule::name => match parts.take_if(Rule::arguments) {
            Some(arguments) => call(word(&pair), arguments)?,
            None => Kind::Path(path(parts, Some(word(&pair)))?),
        },
        Rule::table => {
            let mut parts = Cursor::inside(pair);
            parts.eat(Rule::TABLE);
            Kind::Table(word(&parts.take()))
        }
        Rule::elements => Kind::List(Cursor::inside(pair).all(Rule::expr, expr)?),
        Rule::object => Kind::Object(Cursor::inside(pair).all(Rule::pair, field)?),
        Rule::quantified => quantified(pair)?,
        Rule::quantifier => {
            let mut parts = Cursor::inside(pair);
            let keyword = parts.take().as_rule();
            subquery(parts.take(), keyword)?
        }
        Rule::subquery => subquery(pair, Rule::SELECT)?,
        _ => literal(pair)?.kind,
    };
    let mut base = node(start.to(parts.taken), kind);
    for _ in 0..QUERY_DEPTH {
        let kind = match parts.peek() {
            Some(Rule::field | Rule::index) => Kind::Access(Box::new(base), path(parts, None)?),
            Some(Rule::entry) => {
                let key = Cursor::inside(parts.take()).all(Rule::expr, expr)?;
                Kind::Entry(Box::new(base), key)
            }
            _ => return Ok(base),
        };
        base = node(start.to(parts.taken), kind);
    }
    Err(too_deep(parts.taken, "this path"))
}

/// `name: value`, a name that stands for both, or `*`.
fn field(pair: Pair<'_, Rule>) -> Parsed<(Option<Text>, Node)> {
    let mut parts = Cursor::inside(pair);
    let first = parts.take();
    let name = match first.as_rule() {
        Rule::star => None,
        Rule::field => Some(word(&first).text),
        _ => Some(string(&first)?),
    };
    let value = match parts.take_if(Rule::expr) {
        Some(value) => expr(value)?,
        None => {
            let path = Path::key(name.as_deref().unwrap_or("event"));
            node(parts.taken, Kind::Path(path))
        }
    };
    Ok((name, value))
}

/// A parameter's value. Several values in round brackets are a list.
pub(super) fn setting_value(pair: Pair<'_, Rule>) -> Parsed<Node> {
    let mut parts = Cursor::inside(pair);
    let Some(list) = parts.take_if(Rule::list) else {
        return sum(&mut parts);
    };
    let elements = Cursor::inside(list).all(Rule::expr, expr)?;
    Ok(node(parts.taken, Kind::List(elements)))
}

pub(super) fn path(parts: &mut Cursor<'_>, first: Option<Word>) -> Parsed<Path> {
    let further = std::iter::from_fn(|| match parts.peek()? {
        Rule::field => Some(Segment::Key(word(&parts.take()).text)),
        Rule::index => {
            let at = parts.take().as_str().trim_matches(['[', ']']).parse();
            Some(Segment::Index(at.unwrap_or(u32::MAX)))
        }
        _ => None,
    });
    let first = first.map(|name| Segment::Key(name.text));
    let path: Path = first.into_iter().chain(further).collect();
    if path.segments().len() > QUERY_DEPTH {
        return Err(too_deep(parts.taken, "this path"));
    }
    Ok(path)
}

fn filter(pair: Pair<'_, Rule>) -> Parsed<Node> {
    expr(Cursor::inside(pair).take())
}

fn call(name: Word, pair: Pair<'_, Rule>) -> Parsed<Kind> {
    let mut parts = Cursor::inside(pair);
    // `count(*)` is `count()`.
    parts.eat(Rule::star);
    let distinct = parts.eat(Rule::DISTINCT);
    let mut arguments = Vec::new();
    while !parts.eat(Rule::close) {
        arguments.push(match parts.take_if(Rule::expr) {
            Some(argument) => expr(argument)?,
            None => operand(&mut parts)?,
        });
    }
    parts.eat(Rule::FILTER);
    let filter = parts.after(Rule::WHERE, filter)?;
    Ok(Kind::Call(Box::new(Call {
        name,
        distinct,
        arguments,
        filter,
    })))
}

fn quantified(pair: Pair<'_, Rule>) -> Parsed<Kind> {
    let whole = tight_span(&pair);
    let mut parts = Cursor::inside(pair);
    let all = parts.take().as_rule() == Rule::ALL;
    let name = word(&parts.take());
    parts.eat(Rule::IN);
    let list = operand(&mut parts)?;
    let (list, condition) = match (parts.take_if(Rule::filter), list.kind) {
        (Some(condition), kind) => (node(list.span, kind), filter(condition)?),
        (None, Kind::Call(mut call)) if call.arguments.len() == 1 && call.filter.is_none() => {
            let list = node(call.name.span, Kind::Path(Path::key(&call.name.text)));
            (list, call.arguments.remove(0))
        }
        _ => {
            return Err(
                Problem::new(Code::Syntax, whole, "a condition in brackets must follow")
                    .help("write it as `any i in items (i.qty > 5)`"),
            );
        }
    };
    Ok(Kind::Quantified(Box::new(Quantified {
        all,
        name,
        list,
        condition,
    })))
}

/// `asked` is the keyword before the bracket, or `SELECT` where there is none.
fn subquery(pair: Pair<'_, Rule>, asked: Rule) -> Parsed<Kind> {
    let whole = span(&pair);
    let mut parts = Cursor::inside(pair);
    parts.eat(Rule::FROM);
    let (sources, name) = (sources(&mut parts)?, alias(&mut parts));
    let (range, range_span) = range(parts.take())?;
    let condition = parts.after(Rule::WHERE, filter)?;
    let misfit = |message, help| Err(Problem::new(Code::Syntax, whole, message).help(help));
    let question = match (asked, parts.take().as_rule()) {
        (Rule::EXISTS, Rule::close) => Question::Exists,
        (Rule::FORALL, Rule::HOLDS) => Question::Forall(expr(parts.take())?),
        (Rule::SELECT, Rule::SELECT) => Question::Select(expr(parts.take())?),
        (Rule::EXISTS, _) => {
            return misfit(
                "`exists` takes no `select` or `holds`",
                "put its condition after `where`",
            );
        }
        (Rule::FORALL, _) => {
            return misfit(
                "`forall` needs `holds`",
                "end it with `holds` and what must be true of every event",
            );
        }
        _ => {
            return misfit(
                "this subquery needs `select` and an aggregate",
                "end it with `select count()`, or put `exists` before it",
            );
        }
    };
    let subquery = Subquery {
        sources,
        name,
        range,
        range_span,
        condition,
        question,
    };
    Ok(Kind::Subquery(Box::new(subquery)))
}

fn range(pair: Pair<'_, Rule>) -> Parsed<(Range, Span)> {
    let span = tight_span(&pair);
    let mut parts = Cursor::inside(pair);
    if let Some(from) = parts.after(Rule::DURING, expr)? {
        parts.eat(Rule::TO);
        return Ok((Range::During(from, expr(parts.take())?), span));
    }
    let length = parts.after(Rule::WITHIN, literal)?;
    let side = match parts.take().as_rule() {
        Rule::BEFORE => Side::Before,
        Rule::AFTER => Side::After,
        _ => Side::Both,
    };
    Ok((Range::Around(side, length, word(&parts.take())), span))
}
