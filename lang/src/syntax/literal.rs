//! Single tokens: names, strings, numbers and durations.

use pest::iterators::Pair;

use super::tree::{Kind, Node, Word};
use super::{Parsed, Rule, span};
use crate::diagnostic::{Code, Problem};
use crate::{Number, Text, Value};

pub(super) fn word(pair: &Pair<'_, Rule>) -> Word {
    let text = match pair.as_str() {
        quoted if quoted.starts_with('`') => unquote(quoted, "``", "`"),
        plain => plain.into(),
    };
    let span = span(pair);
    Word { text, span }
}

pub(super) fn literal(pair: Pair<'_, Rule>) -> Parsed<Node> {
    let kind = match pair.as_rule() {
        Rule::string | Rule::raw_string => Kind::Literal(string(&pair)?.into()),
        Rule::parameter => Kind::Parameter(pair.as_str()[1..].into()),
        Rule::TRUE => Kind::Literal(true.into()),
        Rule::FALSE => Kind::Literal(false.into()),
        Rule::NULL => Kind::Literal(Value::Null),
        _ => numeric(&pair)?,
    };
    let span = span(&pair);
    Ok(Node { span, kind })
}

pub(super) fn string(pair: &Pair<'_, Rule>) -> Parsed<Text> {
    let quoted = pair.as_str();
    if pair.as_rule() == Rule::raw_string {
        return Ok(unquote(quoted, "''", "'"));
    }
    if !quoted.contains('\\') {
        return Ok(quoted[1..quoted.len() - 1].into());
    }
    let unescaped = serde_json::from_str::<String>(&quoted.replace('\t', "\\t"));
    unescaped.map(Text::from).map_err(|_| {
        Problem::new(
            Code::BadLiteral,
            span(pair),
            "this string has an escape that JSON does not know",
        )
        .help(r"in single quotes a backslash is ordinary: '\d+', 'C:\Temp'")
    })
}

fn unquote(quoted: &str, doubled: &str, single: &str) -> Text {
    quoted[1..quoted.len() - 1].replace(doubled, single).into()
}

fn numeric(pair: &Pair<'_, Rule>) -> Parsed<Kind> {
    let text = pair.as_str();
    let number = Number::parse(text).or_else(|| Number::parse(&text.replace('_', "")));
    if let Some(number) = number {
        return Ok(Kind::Literal(number.into()));
    }
    let problem = |message| Problem::new(Code::BadLiteral, span(pair), message);
    if text.contains(|c: char| c.is_alphabetic() && !matches!(c, 'e' | 'E')) {
        return text.parse().map(Kind::Duration).map_err(|invalid| {
            problem(invalid.to_string()).help(match pair.as_rule() {
                Rule::number => "the units are ms, s, m, h, d and w; a field whose name begins with a digit needs backticks",
                _ => "the units are ms, s, m, h, d and w, in lower case",
            })
        });
    }
    Err(
        problem(format!("`{text}` is not a number that JSON can hold"))
            .help(format!("if it is text, quote it: \"{text}\"")),
    )
}
