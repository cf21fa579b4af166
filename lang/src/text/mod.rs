//! Tests on text, compiled once, and what can be told of a text.

mod address;
mod entities;
mod glob;
mod language;
mod words;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub(crate) use address::parse_block;
pub use address::{block_around, parse_address};
pub(crate) use entities::entities;
pub use glob::Glob;
pub use language::telling_stem;
pub(crate) use language::{keywords, language, stems};
pub use words::{Words, fold, fold_char};

use crate::{Invalid, Text, limits};

/// Which test on text a query asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum TextOp {
    StartsWith,
    EndsWith,
    Contains,
    Like,
    Ilike,
    Matches,
    Mentions,
    InBlock,
}

/// A test on text, with its argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum TextTest {
    StartsWith(Text),
    EndsWith(Text),
    Contains(Text),
    Like(Glob),
    Matches(Regex),
    Mentions(Words),
    InBlock(ipnet::IpNet),
}

impl TextTest {
    pub(crate) fn new(op: TextOp, argument: &Text) -> Result<TextTest, Invalid> {
        Ok(match op {
            TextOp::StartsWith => TextTest::StartsWith(argument.clone()),
            TextOp::EndsWith => TextTest::EndsWith(argument.clone()),
            TextOp::Contains => TextTest::Contains(argument.clone()),
            TextOp::Like => TextTest::Like(Glob::new(argument, false)),
            TextOp::Ilike => TextTest::Like(Glob::new(argument, true)),
            TextOp::Matches => TextTest::Matches(Regex::new(argument)?),
            TextOp::Mentions => TextTest::Mentions(Words::of(argument)),
            TextOp::InBlock => TextTest::InBlock(parse_block(argument).ok_or_else(|| {
                Invalid::new(format!(
                    "{argument:?} is not an address block, such as \"10.0.0.0/8\""
                ))
            })?),
        })
    }

    /// Whether `text` passes. `words` splits it, and may remember having done so.
    pub fn holds(&self, text: &str, words: impl FnOnce() -> Arc<Words>) -> bool {
        match self {
            TextTest::StartsWith(prefix) => text.starts_with(prefix.as_str()),
            TextTest::EndsWith(suffix) => text.ends_with(suffix.as_str()),
            TextTest::Contains(part) => text.contains(part.as_str()),
            TextTest::Like(glob) => glob.fits(text),
            TextTest::Matches(regex) => regex.0.is_match(text),
            TextTest::Mentions(phrase) => words().mentions(phrase),
            TextTest::InBlock(block) => parse_address(text).is_some_and(|it| block.contains(&it)),
        }
    }
}

/// A compiled regular expression, equal to another of the same source.
#[derive(Clone, Debug)]
pub struct Regex(Arc<regex::Regex>);

impl Regex {
    pub(crate) fn new(source: &str) -> Result<Regex, Invalid> {
        let mut builder = regex::RegexBuilder::new(source);
        let built = builder.size_limit(limits::REGEX_BYTES).build();
        built.map(|it| Regex(Arc::new(it))).map_err(|error| {
            let cause = match (error, regex_syntax::parse(source)) {
                (_, Err(regex_syntax::Error::Parse(error))) => error.kind().to_string(),
                (_, Err(regex_syntax::Error::Translate(error))) => error.kind().to_string(),
                (regex::Error::CompiledTooBig(_), _) => "it is over 1 MiB once compiled".into(),
                (error, _) => error.to_string(),
            };
            Invalid::new(format!("bad regular expression: {cause}"))
        })
    }

    /// The expression as written.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Group 1 of the first match, or the whole match if the expression has no group.
    pub(crate) fn extract<'a>(&self, text: &'a str) -> Option<&'a str> {
        let groups = self.0.captures(text)?;
        let wanted = groups.get(usize::from(groups.len() > 1));
        wanted.map(|found| found.as_str())
    }
}

impl PartialEq for Regex {
    fn eq(&self, other: &Regex) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Regex {}

impl Hash for Regex {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}
