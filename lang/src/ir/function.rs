//! The built-in functions and aggregates, by name.
#![allow(missing_docs)]

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Expr, Var};
use crate::text::Regex;
use crate::{Declaration, Number, TableName, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Lower,
    Upper,
    Trim,
    Length,
    Concat,
    Split,
    Words,
    Replace,
    Substring,
    /// With its expression compiled, if that is constant.
    Extract(Option<Regex>),
    Similarity,
    Keywords,
    Language,
    Stems,
    Entities,
    Abs,
    Round,
    Floor,
    Ceil,
    Sqrt,
    Ln,
    Exp,
    Distance,
    Coalesce,
    If,
    Number,
    String,
    Get,
    Fields,
    ParseJson,
    Epoch,
    // The checker makes the rest out of syntax of their own.
    Negate,
    List,
    /// By argument: the field that it fills, or none if its own fields are copied.
    Object(Arc<Vec<Option<Text>>>),
    /// What a table of a declaration holds under the arguments, and how many entries it has.
    Entry(u32),
    Entries(u32),
    /// `min(a, b, …)` and `max(a, b, …)`, which only a declaration has.
    Least,
    Greatest,
    Lookup(TableName),
    Token,
    Header,
    /// Nanoseconds as seconds.
    Seconds,
    /// Nanoseconds as RFC 3339 text.
    Stamp,
    Hour,
    Weekday,
}

/// A function from data to data: how it is written, how many arguments it takes, and which it is.
pub(crate) type Signature = (&'static str, RangeInclusive<usize>, Function);

pub(crate) static SIGNATURES: [Signature; 31] = [
    ("lower(text)", 1..=1, Function::Lower),
    ("upper(text)", 1..=1, Function::Upper),
    ("trim(text)", 1..=1, Function::Trim),
    ("length(text_or_list)", 1..=1, Function::Length),
    ("concat(a, b, …)", 1..=usize::MAX, Function::Concat),
    ("split(text, separator)", 2..=2, Function::Split),
    ("words(text)", 1..=1, Function::Words),
    ("replace(text, old, new)", 3..=3, Function::Replace),
    ("substring(text, from, count)", 2..=3, Function::Substring),
    ("extract(text, regex)", 2..=2, Function::Extract(None)),
    ("similarity(a, b)", 2..=2, Function::Similarity),
    ("keywords(text, count)", 1..=2, Function::Keywords),
    ("language(text)", 1..=1, Function::Language),
    ("stems(text, language)", 1..=2, Function::Stems),
    ("entities(text)", 1..=1, Function::Entities),
    ("abs(x)", 1..=1, Function::Abs),
    ("round(x, digits)", 1..=2, Function::Round),
    ("floor(x)", 1..=1, Function::Floor),
    ("ceil(x)", 1..=1, Function::Ceil),
    ("sqrt(x)", 1..=1, Function::Sqrt),
    ("ln(x)", 1..=1, Function::Ln),
    ("exp(x)", 1..=1, Function::Exp),
    ("distance(lat, lon, lat, lon)", 4..=4, Function::Distance),
    ("coalesce(a, b, …)", 1..=usize::MAX, Function::Coalesce),
    ("if(condition, a, b)", 3..=3, Function::If),
    ("number(x)", 1..=1, Function::Number),
    ("string(x)", 1..=1, Function::String),
    ("get(object, name)", 2..=2, Function::Get),
    ("fields(object)", 1..=1, Function::Fields),
    ("parse_json(text)", 1..=1, Function::ParseJson),
    ("epoch(text_or_time)", 1..=1, Function::Epoch),
];

/// The name in a usage such as `lower(text)`.
pub(crate) fn name_in(usage: &str) -> &str {
    usage.split_once('(').map_or(usage, |(name, _)| name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Count,
    Sum,
    Avg,
    Stddev,
    /// With its share, from 0 to 1.
    Percentile(Number),
    Min,
    Max,
    First,
    Last,
    Collect,
    /// The one in [`Aggregate::declared`]. It slides unless all its events leave at once.
    Declared {
        slides: bool,
    },
}

impl Fold {
    /// Whether it takes the elements of a list, not the list.
    pub fn looks_into_lists(self) -> bool {
        !matches!(
            self,
            Fold::Count | Fold::First | Fold::Last | Fold::Collect | Fold::Declared { .. }
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    /// Holds the outcome.
    pub var: Var,
    /// The event that ranges over the members.
    pub over: Var,
    pub fold: Fold,
    pub distinct: bool,
    pub declared: Option<Declaration>,
    /// True, for `count()`. For one that is declared, the list of its arguments.
    pub argument: Expr,
    pub filter: Expr,
}
