//! Checks calls of functions.

use std::ops::RangeInclusive;

use super::aggregate::AGGREGATES;
use super::expr::{Sort, described};
use super::test::bad_pattern;
use super::{Checked, Checker};
use crate::diagnostic::{Code, Problem, Span, nearest};
use crate::eval::constant;
use crate::ir::{Expr, Function, Meta, SIGNATURES, WindowKind, Zone, name_in};
use crate::syntax::tree::{Call, Kind, Node, Word};
use crate::text::{Regex, TextOp};
use crate::{DeclarationKind, Library, Segment, Value};

/// The functions that read more than data.
static SPECIAL: [(&str, RangeInclusive<usize>); 11] = [
    ("subject(n)", 0..=1),
    ("header(name)", 1..=1),
    ("provenance()", 0..=0),
    ("lookup(table, key)", 2..=2),
    ("time(event)", 0..=1),
    ("seconds(duration)", 1..=1),
    ("hour(time, zone)", 1..=2),
    ("weekday(time, zone)", 1..=2),
    ("window_start()", 0..=0),
    ("window_end()", 0..=0),
    ("ended()", 0..=0),
];

fn usages() -> impl Iterator<Item = (&'static str, &'static RangeInclusive<usize>)> {
    let plain = SIGNATURES.iter().map(|(usage, count, _)| (*usage, count));
    plain.chain(
        SPECIAL
            .iter()
            .chain(&AGGREGATES)
            .map(|(usage, count)| (*usage, count)),
    )
}

pub(super) fn is_built_in(name: &str) -> bool {
    matches!(name, "cidr" | "exists" | "forall") || usages().any(|it| name_in(it.0) == name)
}

impl Checker<'_> {
    pub(super) fn call(&mut self, call: &Call, span: Span) -> Checked<(Expr, Sort)> {
        let name = call.name.text.to_ascii_lowercase();
        let Some((usage, count)) = usages().find(|(usage, _)| name_in(usage) == name) else {
            return match self.context.library.get(&name) {
                Some(declaration) if declaration.kind() == DeclarationKind::Aggregate => Ok((
                    self.declared_aggregate(declaration, call, span)?,
                    Sort::Data,
                )),
                _ => Err(unknown(&name, call.name.span, &self.context.library)),
            };
        };
        if SPECIAL.iter().chain(&AGGREGATES).any(|it| it.0 == usage) && name != "seconds" {
            if self.script.is_some() && call.arguments.len() > 1 && (name == "min" || name == "max")
            {
                let function = if name == "min" {
                    Function::Least
                } else {
                    Function::Greatest
                };
                return Ok((
                    Expr::Call(function, self.each(&call.arguments, Self::data)?),
                    Sort::Data,
                ));
            }
            self.outside_scripts(&format!("`{usage}`"), call.name.span)?;
        }
        if !count.contains(&call.arguments.len()) {
            return Err(miscounted(usage, count, call.arguments.len(), span));
        }
        if AGGREGATES.iter().any(|(other, _)| *other == usage) {
            return Ok((self.aggregate(&name, call, span)?, Sort::Data));
        }
        if call.distinct || call.filter.is_some() {
            let problem = Problem::new(
                Code::Arguments,
                span,
                format!("`{name}` is not an aggregate"),
            );
            return Err(problem.help("only an aggregate takes `distinct` or `filter`"));
        }
        let this = self.place.this;
        let expr = match (name.as_str(), call.arguments.as_slice()) {
            ("time", []) => return Ok((Expr::Meta(this, Meta::Time), Sort::Time)),
            ("time", [event]) => {
                let name = bare_name(
                    event,
                    "`time` takes the name of an event",
                    "for a time in a field, write `epoch(field)`",
                )?;
                return Ok((
                    Expr::Meta(self.event(&name.text, name.span)?, Meta::Time),
                    Sort::Time,
                ));
            }
            ("window_start" | "window_end" | "ended", _) => return self.of_window(&name, span),
            ("subject", []) => Expr::Meta(this, Meta::Subject),
            ("subject", [n]) => Expr::Call(
                Function::Token,
                vec![Expr::Meta(this, Meta::Subject), self.data(n)?],
            ),
            ("length", [table]) if self.table_in(table).is_some() => Expr::Call(
                Function::Entries(self.table_in(table).unwrap_or(0)),
                Vec::new(),
            ),
            ("provenance", _) => {
                self.findings.reads_provenance = true;
                Expr::Meta(this, Meta::Provenance)
            }
            ("header", [name]) => Expr::Call(
                Function::Header,
                vec![Expr::Meta(this, Meta::Headers), self.data(name)?],
            ),
            ("lookup", [table, key]) => {
                let table = match &table.kind {
                    Kind::Table(word) => word.clone(),
                    Kind::Literal(Value::Text(text)) => Word {
                        text: text.clone(),
                        span: table.span,
                    },
                    _ => bare_name(
                        table,
                        "`lookup` takes the name of a table first",
                        "write `lookup(planes, tailnum).year`",
                    )?,
                };
                Expr::Call(Function::Lookup(self.table(&table)?), vec![self.data(key)?])
            }
            ("seconds", [duration]) => Expr::Call(
                Function::Seconds,
                vec![self.of_sort(duration, Sort::Duration)?],
            ),
            ("epoch", [argument]) => match self.expr(argument)? {
                (text, Sort::Data) => Expr::Call(Function::Epoch, vec![text]),
                (time, Sort::Time) => Expr::Call(Function::Seconds, vec![time]),
                (expr, sort) => return Err(wrong_sort(argument.span, &expr, sort, Sort::Time)),
            },
            ("hour" | "weekday", [time, zone @ ..]) => {
                let mut arguments = vec![self.of_sort(time, Sort::Time)?];
                for node in zone {
                    arguments.push(self.data(node)?);
                    constant(&arguments[1])
                        .filter(|_| !self.is_open(node))
                        .map(|name| self::zone(&name, node.span))
                        .transpose()?;
                }
                Expr::Call(
                    if name == "hour" {
                        Function::Hour
                    } else {
                        Function::Weekday
                    },
                    arguments,
                )
            }
            ("if", [condition, a, b]) => Expr::Call(
                Function::If,
                vec![self.condition(condition)?, self.data(a)?, self.data(b)?],
            ),
            ("extract", [_, regex]) => {
                let arguments = self.each(&call.arguments, Self::data)?;
                let compiled = constant(&arguments[1]).and_then(|it| it.as_str().map(Regex::new));
                let compiled = compiled
                    .transpose()
                    .map_err(|it| bad_pattern(it, TextOp::Matches, regex.span))?;
                Expr::Call(Function::Extract(compiled), arguments)
            }
            (_, arguments) => {
                let (.., function) = SIGNATURES
                    .iter()
                    .find(|it| it.0 == usage)
                    .expect("the rest are plain");
                Expr::Call(function.clone(), self.each(arguments, Self::data)?)
            }
        };
        Ok((expr, Sort::Data))
    }

    pub(super) fn of_sort(&mut self, node: &Node, wanted: Sort) -> Checked<Expr> {
        match self.expr(node)? {
            (expr, sort) if sort == wanted => Ok(expr),
            (expr, sort) => Err(wrong_sort(node.span, &expr, sort, wanted)),
        }
    }

    fn of_window(&self, name: &str, span: Span) -> Checked<(Expr, Sort)> {
        let needs = match (&self.window, name) {
            (Some(window), "window_start") => return Ok((Expr::whole(window.start), Sort::Time)),
            (Some(window), "window_end") => return Ok((Expr::whole(window.end), Sort::Time)),
            (Some(window), _) if matches!(window.kind, WindowKind::While(..)) => {
                return Ok((Expr::whole(window.ended), Sort::Data));
            }
            (_, "ended") => "a `while` window",
            _ => "a window",
        };
        Err(Problem::new(
            Code::Misplaced,
            span,
            format!("`{name}()` means nothing here"),
        )
        .help(format!(
            "it belongs in the `select` or `having` of {needs}, outside aggregates"
        )))
    }
}

pub(super) fn zone(name: &Value, span: Span) -> Checked<Zone> {
    name.as_str().and_then(Zone::find).ok_or_else(|| {
        let known: Vec<_> = Zone::database()
            .available()
            .map(|it| it.to_string())
            .collect();
        let help = match nearest(
            name.as_str().unwrap_or(""),
            known.iter().map(String::as_str),
        ) {
            Some(other) => format!("did you mean \"{other}\"?"),
            None => "zones look like \"Europe/Paris\", \"UTC\" or \"+05:30\"".into(),
        };
        Problem::new(Code::BadLiteral, span, format!("{name} is not a time zone")).help(help)
    })
}

fn bare_name(node: &Node, message: &str, help: &str) -> Checked<Word> {
    if let Kind::Path(path) = &node.kind
        && let [Segment::Key(text)] = path.segments()
    {
        return Ok(Word {
            text: text.clone(),
            span: node.span,
        });
    }
    Err(Problem::new(Code::Arguments, node.span, message).help(help))
}

fn wrong_sort(span: Span, expr: &Expr, found: Sort, wanted: Sort) -> Problem {
    Problem::new(Code::SortMismatch, span, format!("expected {}, found {}", wanted.noun(), found.noun()))
        .label(format!("this is {}", described(expr, found)))
        .help(match wanted {
            Sort::Time => "a time is `time(x)`, `window_start()` or `window_end()`, plus or minus durations; nothing turns data into one",
            _ => "a duration is a literal such as `5m`, or the difference of two times",
        })
}

fn unknown(name: &str, span: Span, library: &Library) -> Problem {
    let declared = library
        .declarations()
        .filter(|it| it.kind() == DeclarationKind::Aggregate);
    let known = usages().map(|(usage, _)| name_in(usage));
    let known: Vec<&str> = known.collect();
    let known = known
        .into_iter()
        .chain(declared.map(|it| it.name().as_str()));
    let help = match name {
        "cidr" => "`cidr` stands after `in`: `ip in cidr(\"10.0.0.0/8\")`".into(),
        "any" | "all" => format!(
            "write `{name} t in tags (t = \"x\")`; a plain test already holds for any element"
        ),
        "now" => "a query has no wall clock; `time()` is the event's time".into(),
        "len" | "size" => "did you mean `length`?".into(),
        "contains" | "matches" | "like" | "mentions" => {
            format!("`{name}` stands between its operands: `x {name} \"…\"`")
        }
        _ => match nearest(name, known) {
            Some(other) => format!("did you mean `{other}`?"),
            None => format!(
                "declare an aggregate before it is used; the built-in functions are {}",
                usages()
                    .map(|it| name_in(it.0))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
        },
    };
    Problem::new(
        Code::UnknownFunction,
        span,
        format!("there is no function `{name}`"),
    )
    .help(help)
}

pub(super) fn miscounted(
    usage: &str,
    wanted: &RangeInclusive<usize>,
    found: usize,
    span: Span,
) -> Problem {
    let wanted = match (*wanted.start(), *wanted.end()) {
        (0, 0) => "no argument".into(),
        (1, 1) => "1 argument".into(),
        (_, usize::MAX) => "at least 1 argument".into(),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} or {most} arguments"),
    };
    Problem::new(
        Code::Arguments,
        span,
        format!("`{}` takes {wanted}, not {found}", name_in(usage)),
    )
    .help(format!("write `{usage}`"))
}
