//! Finds the element that makes a document's events: the outermost that repeats and has parts.

use std::collections::VecDeque;

use indexmap::IndexMap;

use super::token::{self, Token, local};
use crate::bytes::{Stream, Window};

/// How far to look for rivals once an element has repeated right under the root.
const AMPLE_BYTES: usize = 64 << 10;
const MOST_KINDS: usize = 10_000;
const MOST_DEPTH: usize = 64;

/// All elements that are reached by the same names.
#[derive(Default)]
struct Kind {
    children: IndexMap<Vec<u8>, usize>,
    has_parts: bool,
    has_text: bool,
    has_attributes: bool,
    count: usize,
    /// The parent that it was last seen in, by that parent's count.
    last_parent: usize,
    repeats: bool,
}

/// The local name of the element. `None` if the root is empty, or missing.
pub(super) fn record(stream: &mut Stream) -> Option<Vec<u8>> {
    let kinds = survey(stream);
    let children = |of: usize| {
        kinds[of]
            .children
            .iter()
            .map(|(name, &at)| (name, at, &kinds[at]))
    };
    let (root_name, root, _) = children(0).next()?;
    if !kinds[root].has_parts && !kinds[root].has_text {
        return None;
    }
    if kinds[root].repeats {
        return Some(root_name.clone());
    }
    let mut waiting = VecDeque::from([(root_name, root)]);
    while let Some((parent_name, parent)) = waiting.pop_front() {
        let is_alone = kinds[parent].children.len() == 1;
        let is_record = |(name, _, kind): &(&Vec<u8>, usize, &Kind)| match kind.has_parts {
            // A collection may hold just one: `<orders><order>`.
            true => kind.repeats || is_plural(parent_name, name) && parent == root,
            false => kind.repeats && is_alone && parent == root,
        };
        let likeliest = children(parent)
            .rev()
            .filter(is_record)
            .max_by_key(|(.., kind)| kind.count);
        if let Some((name, ..)) = likeliest {
            return Some(name.clone());
        }
        let wrappers = children(parent).filter(|(.., kind)| kind.has_parts);
        waiting.extend(wrappers.map(|(name, at, _)| (name, at)));
    }
    let mut only = children(root).filter(|(.., kind)| {
        kind.has_parts && kinds[root].children.len() == 1 && !kinds[root].has_attributes
    });
    Some(only.next().map_or(root_name, |(name, ..)| name).clone())
}

fn is_plural(parent: &[u8], child: &[u8]) -> bool {
    let stem = child
        .strip_suffix(b"y")
        .unwrap_or(child)
        .to_ascii_lowercase();
    parent.len() > child.len() && parent.to_ascii_lowercase().starts_with(&stem)
}

/// The first is the document itself.
fn survey(stream: &mut Stream) -> Vec<Kind> {
    let mut kinds = vec![Kind::default()];
    let mut open: Vec<(usize, std::ops::Range<usize>)> = Vec::new();
    let (mut at, mut has_records) = (0, false);
    while !(has_records && (at > AMPLE_BYTES || stream.would_wait(at)))
        && kinds.len() < MOST_KINDS
        && open.len() < MOST_DEPTH
        && let Some((token, end)) = token::read(stream, at)
    {
        at = end;
        let bytes = stream.bytes();
        match token {
            Token::Start {
                name,
                attributes,
                is_empty,
            } => {
                let (parent, next) = (open.last().map_or(0, |(kind, _)| *kind), kinds.len());
                let (key, visit) = (local(&bytes[name.clone()]), kinds[parent].count + 1);
                kinds[parent].has_parts = true;
                let known = kinds[parent].children.get(key).copied();
                let index = known.unwrap_or_else(|| {
                    kinds[parent].children.insert(key.to_vec(), next);
                    kinds.push(Kind::default());
                    next
                });
                let kind = &mut kinds[index];
                kind.has_attributes |= token::has_data(&bytes[attributes]);
                kind.has_parts |= kind.has_attributes;
                kind.repeats |= std::mem::replace(&mut kind.last_parent, visit) == visit;
                kind.count += 1;
                has_records |= kind.repeats && kind.has_parts && open.len() <= 1;
                open.extend((!is_empty).then_some((index, name)));
            }
            Token::End(name) => {
                let closed = open
                    .iter()
                    .rposition(|(_, it)| bytes[it.clone()] == bytes[name.clone()]);
                open.truncate(closed.unwrap_or(open.len()));
            }
            Token::Text(text) | Token::Cdata(text) => {
                let parent = open.last().map_or(0, |(kind, _)| *kind);
                kinds[parent].has_text |= !bytes[text].trim_ascii().is_empty();
            }
            _ => {}
        }
    }
    kinds
}
