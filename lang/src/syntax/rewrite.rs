//! Writes a statement again with some of its names and values replaced, and without its comments.
//!
//! Invariant: the grammar finds each part, so nothing inside a string or a name is taken for one.

use std::collections::BTreeSet;

use pest::Parser;
use pest::iterators::Pair;

use super::{Grammar, Rule, literal};
use crate::{Name, Path, Text, Topic};

/// A part of a statement that [`rewrite`] offers to replace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Part {
    /// What the statement calls itself.
    OwnName,
    /// A topic that it reads, however that is spelt, with its owner if one is written.
    Topic(Option<Text>, Text),
    /// A table or a view.
    Table(Text),
    /// A model or a model type.
    Model(Text),
    /// A function or an aggregate that it calls.
    Call(Text),
    /// The text of a setting, which may name a model type.
    Setting(Text),
    /// Any other text.
    Text(Text),
    /// A number or a duration.
    Number,
    /// A parameter with the path after it.
    Parameter {
        /// Without its `$`.
        name: Text,
        /// Empty if the whole value is meant.
        path: Path,
        /// Where it stands.
        slot: Slot,
    },
}

/// What may be written in place of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// Only a length, a count or a zone.
    Token,
    /// An expression, or after this `in` a list in round brackets.
    Members,
    /// An expression, or a list or an object as JSON has them.
    Setting,
    /// An expression.
    Operand,
}

/// One statement without its `;`, or nothing if it does not parse. `replace` is given each part
/// and how it is written.
pub fn rewrite(text: &str, replace: impl FnMut(Part, &str) -> Option<String>) -> Option<String> {
    let pairs = Grammar::parse(Rule::statement, text).ok()?;
    let mut writer = Writer {
        text,
        replace,
        written: 0,
        replaced: BTreeSet::new(),
        out: String::new(),
    };
    writer.children(Rule::statement, &Vec::from_iter(pairs))?;
    Some(writer.out.trim_end().trim_end_matches(';').trim().into())
}

/// A name as it must be written where a subscription, a table or a model is named.
pub fn spelt(name: &Name) -> String {
    match super::is_plain_name(name.as_str()) {
        true => name.to_string(),
        false => format!("`{}`", name.as_str().replace('`', "``")),
    }
}

struct Writer<'a, F> {
    text: &'a str,
    replace: F,
    /// How much of the text has been dealt with.
    written: usize,
    /// Where the parts begin that have been replaced.
    replaced: BTreeSet<usize>,
    out: String,
}

impl<F: FnMut(Part, &str) -> Option<String>> Writer<'_, F> {
    fn children(&mut self, parent: Rule, pairs: &[Pair<'_, Rule>]) -> Option<()> {
        for (at, pair) in pairs.iter().enumerate() {
            let (start, mut end) = (pair.as_span().start(), pair.as_span().end());
            if start < self.written {
                continue;
            }
            let (before, after) = (&pairs[..at], &pairs[at + 1..]);
            let part = match pair.as_rule() {
                Rule::parameter => {
                    let is_step =
                        |it: &&Pair<'_, Rule>| matches!(it.as_rule(), Rule::field | Rule::index);
                    let steps = Vec::from_iter(after.iter().take_while(is_step));
                    end = steps.last().map_or(end, |it| it.as_span().end());
                    Some(Part::Parameter {
                        name: pair.as_str()[1..].into(),
                        path: steps.into_iter().map(segment).collect::<Option<_>>()?,
                        slot: slot(parent, before),
                    })
                }
                Rule::topic => {
                    end = start.max(super::tight_span(pair).range().end);
                    let mut words = pair
                        .clone()
                        .into_inner()
                        .skip(1)
                        .map(|it| literal::word(&it).text);
                    let first = words.next()?;
                    Some(match words.next() {
                        Some(name) => Part::Topic(Some(first), name),
                        None => Part::Topic(None, first),
                    })
                }
                Rule::expr if parent == Rule::arguments && at == 0 && self.is_lookup() => {
                    end = start.max(super::tight_span(pair).range().end);
                    table_of_lookup(pair)
                }
                _ => leaf(parent, before, pair, after),
            };
            let inner = Vec::from_iter(pair.clone().into_inner());
            match part.is_some() || inner.is_empty() {
                true => self.put(start, end, part),
                false => self.children(pair.as_rule(), &inner)?,
            }
            if let (Rule::column | Rule::key, [value]) = (pair.as_rule(), &inner[..]) {
                self.keep_name(value);
            }
        }
        Some(())
    }

    /// A column that is only a call takes the name of what it calls, and others read it by that.
    fn keep_name(&mut self, value: &Pair<'_, Rule>) {
        if let [called, arguments] = &Vec::from_iter(value.clone().into_inner())[..]
            && arguments.as_rule() == Rule::arguments
            && self.replaced.contains(&called.as_span().start())
        {
            self.out.push_str(" as ");
            self.out.push_str(&called.as_str().to_ascii_lowercase());
        }
    }

    fn is_lookup(&self) -> bool {
        let mut words = self.out.rsplit(|c: char| !c.is_alphanumeric() && c != '_');
        words
            .next()
            .is_some_and(|it| it.eq_ignore_ascii_case("lookup"))
    }

    fn put(&mut self, start: usize, end: usize, part: Option<Part>) {
        self.gap(start);
        let old = &self.text[start..end];
        let new = part.and_then(|it| (self.replace)(it, old));
        if new.is_some() {
            self.replaced.insert(start);
            // It must not run into a word, nor make a comment of two minuses.
            if self
                .out
                .ends_with(|c: char| c.is_alphanumeric() || c == '-')
            {
                self.out.push(' ');
            }
        }
        self.out.push_str(new.as_deref().unwrap_or(old));
        self.written = end;
    }

    /// Between two tokens lie only punctuation, blanks and comments.
    fn gap(&mut self, until: usize) {
        for (at, line) in self.text[self.written..until].split('\n').enumerate() {
            if at > 0 {
                self.out.truncate(self.out.trim_end().len());
                self.out.push('\n');
            }
            let kept = line.split(['#', '-']).next().unwrap_or_default();
            self.out.push_str(&kept.replace(['\t', '\r'], " "));
        }
    }
}

fn slot(parent: Rule, before: &[Pair<'_, Rule>]) -> Slot {
    match (parent, before.last().map(Pair::as_rule)) {
        (Rule::expr, Some(Rule::NEAR)) => Slot::Token,
        (Rule::expr, Some(Rule::IN)) => Slot::Members,
        (Rule::given, _) => Slot::Setting,
        (Rule::expr | Rule::each | Rule::quantified, _) => Slot::Operand,
        _ => Slot::Token,
    }
}

fn segment(pair: &Pair<'_, Rule>) -> Option<crate::Segment> {
    Some(match pair.as_rule() {
        Rule::index => crate::Segment::Index(pair.as_str().trim_matches(['[', ']']).parse().ok()?),
        _ => crate::Segment::Key(literal::word(pair).text),
    })
}

fn table_of_lookup(argument: &Pair<'_, Rule>) -> Option<Part> {
    let first = argument.clone().into_inner().next()?;
    Some(Part::Table(match first.as_rule() {
        Rule::string | Rule::raw_string => literal::string(&first).ok()?,
        Rule::table => literal::word(&first.into_inner().nth(1)?).text,
        _ => literal::word(&first).text,
    }))
}

fn leaf(
    parent: Rule,
    before: &[Pair<'_, Rule>],
    pair: &Pair<'_, Rule>,
    after: &[Pair<'_, Rule>],
) -> Option<Part> {
    let word = || literal::word(pair).text;
    let previous = before.last().map(Pair::as_rule);
    Some(match (pair.as_rule(), parent, previous) {
        (
            Rule::token,
            _,
            Some(Rule::SUBSCRIPTION | Rule::VIEW | Rule::TRIGGER | Rule::MODEL | Rule::TYPE),
        )
        | (Rule::name, _, Some(Rule::AGGREGATE)) => Part::OwnName,
        (Rule::token, Rule::table | Rule::table_source, _) => Part::Table(word()),
        (Rule::token, Rule::run | Rule::model | Rule::task, _) => Part::Model(word()),
        (Rule::name, ..)
            if after
                .first()
                .is_some_and(|it| it.as_rule() == Rule::arguments) =>
        {
            Part::Call(word())
        }
        (Rule::number | Rule::duration | Rule::whole, ..) => Part::Number,
        (Rule::subject, ..) => topic_of(pair.as_str())?,
        (Rule::string | Rule::raw_string, ..) => {
            let text = literal::string(pair).ok()?;
            match parent {
                Rule::step | Rule::subquery => topic_of(&text).unwrap_or(Part::Text(text)),
                Rule::given => Part::Setting(text),
                _ => Part::Text(text),
            }
        }
        _ => return None,
    })
}

fn topic_of(subject: &str) -> Option<Part> {
    let Topic { owner, name } = Topic::from_subject(subject)?;
    Some(Part::Topic(
        Some(owner.as_str().into()),
        name.as_str().into(),
    ))
}
