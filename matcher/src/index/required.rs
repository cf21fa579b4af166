//! The terms that a text must show to pass a test.

use harken_lang::Value;
use harken_lang::text::{Glob, TextTest, Words, fold, fold_char};
use regex_syntax::hir::{Class, Hir, HirKind};
use smallvec::smallvec;

use super::atom::{Term, Terms};

/// Longer ones are cut, which bounds the work at each place in a text.
const LONGEST_PART: usize = 48;
const LONGEST_END: usize = 256;
const MOST_SETS: usize = 4;

#[derive(Default)]
pub(super) struct Required {
    /// The text shows a term of each set. The first set is the best.
    pub sets: Vec<Terms>,
    /// Whether that is enough to pass.
    pub exact: bool,
}

impl Required {
    fn one(term: Term, exact: bool) -> Required {
        Required {
            sets: vec![smallvec![term]],
            exact,
        }
    }
}

/// What passing any one of `tests` requires.
pub(super) fn required_by_tests(tests: &[TextTest]) -> Required {
    let mut each: Vec<Required> = tests.iter().map(required_by).collect();
    if each.len() == 1 {
        return each.remove(0);
    }
    let exact = each.iter().all(|it| it.exact && it.sets.len() == 1);
    let best: Option<Vec<Terms>> = each
        .into_iter()
        .map(|it| it.sets.into_iter().next())
        .collect();
    Required {
        sets: best
            .map(|sets| sets.into_iter().flatten().collect())
            .into_iter()
            .collect(),
        exact,
    }
}

fn required_by(test: &TextTest) -> Required {
    match test {
        TextTest::StartsWith(start) => prefix(start),
        TextTest::EndsWith(end) => suffix(end),
        TextTest::Contains(inside) => part(inside, false),
        TextTest::Like(glob) => required_by_glob(glob),
        TextTest::Mentions(phrase) => required_by_phrase(phrase),
        TextTest::InBlock(block) => Required::one(Term::Block(*block), true),
        TextTest::Matches(regex) => {
            let found = regex_syntax::parse(regex.as_str())
                .ok()
                .and_then(|hir| literals(&hir));
            let terms = found.map(|all| {
                all.iter()
                    .flat_map(|it| part(it, true).sets)
                    .flatten()
                    .collect()
            });
            Required {
                sets: terms.into_iter().collect(),
                exact: false,
            }
        }
    }
}

fn head(text: &str, most: usize) -> &str {
    (0..=most.min(text.len()))
        .rev()
        .find_map(|end| text.get(..end))
        .unwrap_or("")
}

fn prefix(start: &str) -> Required {
    Required::one(
        Term::Prefix(head(start, LONGEST_END).into()),
        start.len() <= LONGEST_END,
    )
}

fn suffix(end: &str) -> Required {
    let tail = (end.len().saturating_sub(LONGEST_END)..).find_map(|start| end.get(start..));
    Required::one(
        Term::Suffix(tail.unwrap_or("").into()),
        end.len() <= LONGEST_END,
    )
}

fn part(inside: &str, folded: bool) -> Required {
    let kept = head(inside, LONGEST_PART).into();
    match folded {
        _ if inside.is_empty() => prefix(""),
        true => Required::one(Term::FoldedPart(kept), inside.len() <= LONGEST_PART),
        false => Required::one(Term::Part(kept), inside.len() <= LONGEST_PART),
    }
}

pub(super) fn required_by_phrase(phrase: &Words) -> Required {
    let runs = phrase.runs(phrase.len().clamp(1, 2)).take(MOST_SETS);
    Required {
        sets: runs.map(|run| smallvec![Term::Words(run.into())]).collect(),
        exact: phrase.len() <= 2,
    }
}

fn required_by_glob(glob: &Glob) -> Required {
    let mut literals: Vec<_> = glob.literals().enumerate().collect();
    let last = literals.len() - 1;
    if last == 0 && !glob.is_folded() {
        return Required::one(Term::Equal(Value::from(literals[0].1)), true);
    }
    literals.retain(|(_, literal)| !literal.is_empty());
    literals.sort_by_key(|(_, literal)| std::cmp::Reverse(literal.len()));
    let sets = literals
        .into_iter()
        .take(MOST_SETS)
        .flat_map(|(at, literal)| match at {
            _ if glob.is_folded() => part(literal, true).sets,
            0 => prefix(literal).sets,
            _ if at == last => suffix(literal).sets,
            _ => part(literal, false).sets,
        });
    Required {
        sets: sets.collect(),
        exact: false,
    }
}

/// Folded texts, one of which is part of every match.
fn literals(hir: &Hir) -> Option<Vec<String>> {
    let shortest = |all: &Vec<String>| all.iter().map(String::len).min();
    let found = match hir.kind() {
        HirKind::Capture(group) => literals(&group.sub)?,
        HirKind::Repetition(repeated) if repeated.min > 0 => literals(&repeated.sub)?,
        HirKind::Alternation(branches) => branches
            .iter()
            .map(literals)
            .collect::<Option<Vec<_>>>()?
            .concat(),
        HirKind::Concat(parts) => {
            let (mut candidates, mut run) = (Vec::new(), String::new());
            for part in parts {
                match fixed(part) {
                    Some(text) => run += &text,
                    None => candidates.extend(
                        literals(part)
                            .into_iter()
                            .chain([vec![std::mem::take(&mut run)]]),
                    ),
                }
            }
            candidates
                .into_iter()
                .chain([vec![run]])
                .max_by_key(shortest)?
        }
        _ => vec![fixed(hir)?],
    };
    (shortest(&found) > Some(0)).then_some(found)
}

/// The one text that every match folds to, if there is one.
fn fixed(hir: &Hir) -> Option<String> {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => Some(String::new()),
        HirKind::Literal(literal) => Some(fold(std::str::from_utf8(&literal.0).ok()?).into()),
        HirKind::Class(Class::Unicode(class)) => {
            let mut folded = class
                .iter()
                .flat_map(|range| range.start()..=range.end())
                .map(fold_char);
            let first = folded.next()?;
            folded.all(|it| it == first).then(|| first.into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_regular_expression_needs_its_longest_literal() {
        let needs = |regex| literals(&regex_syntax::parse(regex).unwrap()).map(|all| all.join("|"));
        assert_eq!(needs(r"port \d{4,}").as_deref(), Some("port "));
        assert_eq!(needs(r"(?i)^\w+ Kernel\b").as_deref(), Some(" kernel"));
        assert_eq!(
            needs(r"a.(error|warning)+x?").as_deref(),
            Some("error|warning")
        );
        assert_eq!(needs(r"(error)?\d"), None);
        assert_eq!(needs(r"error|\d"), None);
    }
}
