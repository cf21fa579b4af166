//! Turns the parser's failure into a message about what the author probably meant.

use pest::error::{Error, ErrorVariant, InputLocation};

use super::Rule;
use crate::diagnostic::{Code, Problem, Span, nearest};

const CLAUSES: &str = "the clauses come in this order: from, where, window (or then, or join), \
                       select, having, order by, throttle, run";

pub(super) fn explain(text: &str, error: &Error<Rule>) -> Problem {
    explain_with(text, error, |_| None)
}

/// `special` may know better what was expected, and what to advise.
pub(super) fn explain_with(
    text: &str,
    error: &Error<Rule>,
    special: impl Fn(&[Rule]) -> Option<(String, &'static str)>,
) -> Problem {
    let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
    let rules = match &error.variant {
        ErrorVariant::ParsingError { positives, .. } => positives.as_slice(),
        ErrorVariant::CustomError { .. } => &[],
    };
    let (before, rest) = text.split_at(at);
    let found = first_token(rest);
    let span = match found {
        "" => Span::new(before.trim_end().len(), before.trim_end().len()),
        _ => Span::new(at, at + found.len()),
    };
    if let Some(problem) = typeset(at, rest) {
        return problem;
    }
    if let Some(quote) = unclosed_quote(rest) {
        return Problem::new(
            Code::Syntax,
            Span::new(at, at + 1),
            "this quote is never closed",
        )
        .help(format!("end it with {quote}"));
    }
    let shown = match found {
        "" | ";" => "the end of the query".to_owned(),
        _ => format!("`{}`", found.chars().take(40).collect::<String>()),
    };
    let keywords: Vec<String> = rules.iter().filter_map(|&rule| keyword(rule)).collect();
    let (expected, help) = match special(rules) {
        Some((expected, help)) => (expected, help.into()),
        None => (
            describe(rules),
            hint(before.trim_end(), rest, rules, &keywords),
        ),
    };
    Problem::new(
        Code::Syntax,
        span,
        format!("expected {expected}, found {shown}"),
    )
    .label(format!("expected {expected}"))
    .help(help)
}

/// What a word processor or a web page makes of plain characters.
fn typeset(at: usize, rest: &str) -> Option<Problem> {
    const CURLY: [char; 7] = ['“', '”', '„', '‘', '’', '«', '»'];
    let offset = match unclosed_quote(rest) {
        Some(_) => rest.lines().next()?.find(CURLY)?,
        None => 0,
    };
    let found = rest[offset..].chars().next()?;
    let (message, help) = match found {
        _ if CURLY.contains(&found) => (
            format!("`{found}` is a curly quote"),
            "a word processor curled it: type a straight \" or '",
        ),
        '–' | '—' | '−' => (
            format!("`{found}` is a typeset dash"),
            "type `-` for a minus, and `--` for a comment",
        ),
        '\u{a0}' | '\u{2000}'..='\u{200f}' | '\u{202f}' | '\u{3000}' | '\u{feff}' => (
            format!("there is an invisible U+{:04X} here", u32::from(found)),
            "delete it, or type a plain space",
        ),
        _ => return None,
    };
    let span = Span::new(at + offset, at + offset + found.len_utf8());
    Some(Problem::new(Code::Syntax, span, message).help(help))
}

fn first_token(text: &str) -> &str {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let length = match text.chars().next() {
        None => 0,
        Some(c) if is_word(c) => text.find(|c| !is_word(c)).unwrap_or(text.len()),
        Some(c @ ('"' | '\'')) => text[1..].find(c).map_or(1, |end| end + 2),
        Some(c @ ('&' | '|')) if text[1..].starts_with(c) => 2,
        Some(c) => c.len_utf8(),
    };
    &text[..length]
}

fn unclosed_quote(rest: &str) -> Option<char> {
    let quote = rest.chars().next().filter(|c| "\"'`".contains(*c))?;
    let line = rest[1..].lines().next().unwrap_or("");
    let unescaped = line.replace("\\\\", "").replace("\\\"", "");
    (!unescaped.contains(quote)).then_some(quote)
}

/// Keywords are the rules in capitals; a clause is known by the keyword that begins it.
fn keyword(rule: Rule) -> Option<String> {
    let name = format!("{rule:?}");
    match rule {
        Rule::EOI => None,
        Rule::query => Some("from".into()),
        Rule::top => Some("order".into()),
        Rule::sequence => Some("then".into()),
        Rule::window | Rule::join | Rule::select | Rule::having | Rule::throttle => Some(name),
        Rule::each | Rule::times | Rule::run | Rule::task | Rule::flow => Some(name),
        Rule::view | Rule::trigger | Rule::aggregate | Rule::model => Some(name),
        _ if name.starts_with(char::is_uppercase) => Some(name.trim_matches('_').to_lowercase()),
        _ => None,
    }
}

fn describe(rules: &[Rule]) -> String {
    let has = |rule| rules.contains(&rule);
    let wants_value = [
        Rule::number,
        Rule::expr,
        Rule::column,
        Rule::key,
        Rule::filter,
    ];
    let summary = if has(Rule::SUBSCRIPTION) {
        "a query or a declaration"
    } else if has(Rule::action) {
        "a statement or `}`"
    } else if has(Rule::phase) {
        "`state`, `table`, `initialize`, `iterate`, `expire`, `terminate` or `}`"
    } else if has(Rule::task) || has(Rule::flow) {
        "`state`, `table`, `task`, `flow` or `}`"
    } else if has(Rule::semicolon) && !has(Rule::expr) {
        "`;`"
    } else if has(Rule::open_brace) && has(Rule::AND) {
        "an operator or `{`"
    } else if has(Rule::close_brace) && has(Rule::AND) {
        "an operator, `,` or `}`"
    } else if has(Rule::close_list) && has(Rule::AND) {
        "an operator, `,` or `]`"
    } else if has(Rule::SUBSCRIBE) {
        "`subscribe for` or `query over`"
    } else if wants_value.into_iter().any(has) {
        "a field or a value"
    } else if has(Rule::step) || has(Rule::subject) {
        "a subject, or `topic` and a name"
    } else if has(Rule::close) && has(Rule::AND) {
        "an operator or `)`"
    } else if has(Rule::EOI) && has(Rule::AND) {
        "an operator, a clause or the end of the query"
    } else if has(Rule::EOI) {
        "a clause or the end of the query"
    } else if has(Rule::WITHIN) || has(Rule::sequence) {
        "`within` and a duration"
    } else {
        return one_of(rules);
    };
    summary.into()
}

pub(super) fn one_of(rules: &[Rule]) -> String {
    let mut options: Vec<String> = Vec::new();
    for &rule in rules {
        let option = match rule {
            Rule::duration => "a duration".into(),
            Rule::whole => "a whole number".into(),
            Rule::name | Rule::token | Rule::field => "a name".into(),
            Rule::string | Rule::raw_string => "a string".into(),
            Rule::range => "a range, such as `within 5m before x`".into(),
            Rule::equals => "`=`".into(),
            Rule::close => "`)`".into(),
            Rule::dot => "`.` and a task".into(),
            Rule::open => "`(`".into(),
            Rule::assign => "`=`".into(),
            Rule::block | Rule::open_brace => "`{`".into(),
            Rule::close_brace => "`}`".into(),
            Rule::setting => "`name = value`".into(),
            Rule::formal | Rule::variable | Rule::binder | Rule::steps | Rule::pair => {
                "a name".into()
            }
            _ => match keyword(rule) {
                Some(keyword) => format!("`{keyword}`"),
                None => continue,
            },
        };
        if !options.contains(&option) {
            options.push(option);
        }
    }
    match options.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} or {last}", others.join(", ")),
        None => "something else".into(),
    }
}

fn hint(before: &str, rest: &str, rules: &[Rule], keywords: &[String]) -> String {
    let has = |rule| rules.contains(&rule);
    let word = first_token(rest).to_lowercase();
    let last = before
        .rsplit(|c: char| c.is_whitespace() || c == '(')
        .next()
        .unwrap_or("")
        .to_lowercase();
    if let Some(advice) = in_declaration(before, &last, &word, &has) {
        return advice.into();
    }
    if let Some(advice) = habit(&last, &word, rest, &has) {
        return advice.into();
    }
    if let Some(keyword) = nearest(&word, keywords.iter().map(String::as_str)) {
        return format!("did you mean `{keyword}`?");
    }
    let advice = match word.as_str() {
        "where" | "window" | "then" | "join" | "select" | "having" | "order" | "throttle" => {
            CLAUSES
        }
        _ if has(Rule::SUBSCRIPTION) => "a query looks like `from trades where price > 100`",
        _ if has(Rule::duration) => "durations look like 500ms, 30s, 5m, 1h30m, 7d or 1w",
        _ if has(Rule::equals) => "write `subscription NAME = from …;`",
        _ if has(Rule::TUMBLING) => "say which kind of window, as in `window tumbling 1h`",
        _ if has(Rule::whole) => "a whole number belongs here",
        _ if has(Rule::AS) && has(Rule::AND) => {
            "name a column with `as`, and part columns with commas"
        }
        _ if has(Rule::AS) => "name the event with `as`, as in `from flights as f`",
        _ if has(Rule::EOI) && !has(Rule::AND) => CLAUSES,
        _ if has(Rule::AND) => "join conditions with `and` or `or`; text stands in quotes",
        _ => "text stands in quotes, and a field with odd characters in backticks",
    };
    advice.into()
}

/// Advice for the statements that are no subscription, and for `run`.
fn in_declaration(
    before: &str,
    last: &str,
    word: &str,
    has: &dyn Fn(Rule) -> bool,
) -> Option<&'static str> {
    let mut words = before.split_whitespace().map(str::to_lowercase);
    let head = words.next().unwrap_or_default();
    Some(match (head.as_str(), last, word) {
        (_, "while" | "loop", _) if has(Rule::assign) => {
            "every call must end, so the only loop is `for x in list { … }`"
        }
        (_, _, "&&" | "||" | "!" | "/") => return None,
        _ if has(Rule::phase) && nearest(word, ["initialise"]).is_some() => {
            "did you mean `initialize`?"
        }
        _ if has(Rule::phase) => "statements stand in a block, as in `iterate { n = n + 1; }`",
        _ if has(Rule::task) || has(Rule::flow) => {
            "blocks stand in a task, as in `task learn { iterate { … } }`"
        }
        (_, _, "" | ";") if has(Rule::action) || has(Rule::close_brace) => "a brace is still open",
        _ if has(Rule::action) || has(Rule::assign) => {
            "the statements are `let`, `name = value`, `if`, `for`, `return`, `emit` and `skip`"
        }
        _ if has(Rule::semicolon) && !has(Rule::expr) => "end each statement with `;`",
        _ if has(Rule::open_brace) && before.contains('{') => {
            "a block stands in braces: `if n > 0 { … } else { … }`"
        }
        _ if has(Rule::setting) => "parameters are named, as in `label = \"play\"`",
        ("view", ..) if has(Rule::BY) || has(Rule::equals) => {
            "write `view NAME = from topic t by key;`"
        }
        ("trigger", ..) if !before.contains('(') => {
            "write `trigger NAME = on topic t subscribe for 1h (from …);`, or `query over 1d (from …)`"
        }
        ("aggregate", ..) if !before.contains('{') => "write `aggregate NAME(x) { … }`",
        ("model", ..) if !before.contains('{') => {
            "write `model NAME = TYPE(name = value);` or `model type NAME(parameter) { … }`"
        }
        _ if has(Rule::dot) => "a task is named after its model or type, as in `tennis.learn`",
        (_, "run", _) if has(Rule::token) => "write `run MODEL.TASK`",
        (_, _, "select" | "having" | "where" | "throttle" | "window")
            if has(Rule::USING) || (has(Rule::EOI) && words.any(|it| it == "using")) =>
        {
            "`run` ends a query; to go on with its results, read its topic"
        }
        _ => return None,
    })
}

/// Advice for what other languages allow, and for common slips. `last` stands before `word`.
fn habit(last: &str, word: &str, rest: &str, has: &dyn Fn(Rule) -> bool) -> Option<&'static str> {
    Some(match (last, word) {
        (_, "&&" | "&") => "write `and`",
        (_, "||" | "|") => "write `or`, or `concat(a, b)` to join texts",
        (_, "!") => "write `not`, or `!=`",
        (_, "[") => {
            "a list stands in round brackets, `x in (1, 2)`; an index is a whole number, `x[0]`"
        }
        (_, "/" | "*") if rest.starts_with("//") || rest.starts_with("/*") || last == "/" => {
            "a comment begins with `--` or `#`"
        }
        (_, "~" | "regexp" | "rlike") | ("matches", "/") => {
            "a regular expression stands in quotes: `x matches '^a+'`"
        }
        (_, "startswith" | "endswith") => "write `starts with` and `ends with` as two words",
        (_, "subscription") if !last.is_empty() => "end the subscription before it with `;`",
        (_, "select") if has(Rule::SUBSCRIPTION) => {
            "a query begins with its source: `from trades where price > 100 select symbol`"
        }
        (_, "group") => "group within a window: `window tumbling 1m by key`",
        (_, "on" | "using") => "tie a join's steps with `where`, or with `by key` after `within`",
        (_, "left" | "right" | "outer" | "full" | "inner") => {
            "there is one kind of `join`; for what has no partner, use `not exists (…)`"
        }
        (_, "union") => "list several sources in brackets: `from (a, b)`",
        (_, "limit") => "`limit` follows `order by`, in a tumbling or a hopping window",
        (_, "by") if has(Rule::WITHIN) || has(Rule::sequence) => {
            "`by` follows a window, a throttle, or `within` and its duration"
        }
        (_, "where" | "select" | ")") if has(Rule::range) => {
            "a subquery's range follows its source: `(from b as y within 5m before x where …)`"
        }
        (_, "seconds" | "minutes" | "hours" | "days" | "second" | "minute" | "hour" | "day") => {
            "write a duration as one word: 30s, 5m, 2h, 7d"
        }
        ("exists" | "forall", "from") => "a subquery stands in brackets: `exists (from …)`",
        ("case", _) => "write `if(condition, a, b)`",
        ("distinct", _) => "to drop repeats, use `throttle 1h by key`, or a window with `by`",
        ("not", _) if has(Rule::AS) => "an absence is written `then no`",
        ("not", "=") => "write `!=`",
        (_, "as") if has(Rule::close) => "convert with `number(x)` or `string(x)`",
        (_, ",") if has(Rule::LIMIT) => "`order by` takes one key",
        (_, ",") if has(Rule::AND) => "join conditions with `and`",
        (_, ",") if has(Rule::AS) => {
            "list several sources in brackets, `from (a, b)`, or pair them with `join`"
        }
        (_, ".") if has(Rule::equals) => {
            "a subscription's name is one token of a subject, so it holds no dot"
        }
        (_, "=" | "<" | ">") if last.ends_with(['=', '<', '>']) => {
            "the comparisons are = != < <= > >="
        }
        (_, "=" | "<" | ">") if has(Rule::AND) => {
            "comparisons do not chain: join two with `and`, or use `between`"
        }
        (_, "and" | "or" | "not") if !has(Rule::AND) => {
            "something is missing before this word; a field of this name needs backticks"
        }
        (_, ")") if has(Rule::EOI) => "this bracket closes nothing",
        (_, "" | ";") if has(Rule::close) => "a bracket is still open",
        (_, "" | ";") if has(Rule::WITHIN) => {
            "a sequence or a join needs a bound, such as `within 5m`"
        }
        (_, "" | ";") => "the query stops short here",
        _ => return None,
    })
}
