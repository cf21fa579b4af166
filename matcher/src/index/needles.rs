//! Finds which of many substrings a text holds, while they come and go.
//!
//! An Aho-Corasick automaton cannot be changed, so there are several, of falling sizes. New
//! needles get a small one at the next search, and two of like size merge. A removed needle stays
//! in its automaton until the removed outnumber the rest.
//!
//! Cost: a pass over the text for each automaton, of which there are about log n.

use aho_corasick::AhoCorasick;
use foldhash::HashSet;
use harken_lang::Text;

/// Bounds the pause that one merge causes.
const LARGEST: usize = 1 << 15;

#[derive(Default)]
pub(super) struct Needles {
    live: HashSet<Text>,
    removed: HashSet<Text>,
    fresh: Vec<Text>,
    automata: Vec<(Vec<Text>, AhoCorasick)>,
}

impl Needles {
    pub(super) fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    pub(super) fn add(&mut self, needle: &Text) {
        self.live.insert(needle.clone());
        if !self.removed.remove(needle) {
            self.fresh.push(needle.clone());
        }
    }

    pub(super) fn remove(&mut self, needle: &Text) {
        self.live.remove(needle);
        self.removed.insert(needle.clone());
        if self.removed.len() > self.live.len() {
            self.removed.clear();
            self.automata.clear();
            self.fresh = self.live.iter().cloned().collect();
        }
    }

    /// Visits each occurrence, of removed needles too.
    pub(super) fn search(&mut self, text: &str, mut visit: impl FnMut(&Text)) {
        while !self.fresh.is_empty() {
            let mut needles = self
                .fresh
                .split_off(self.fresh.len().saturating_sub(LARGEST));
            while let Some((older, _)) = self.automata.pop_if(|(older, _)| {
                older.len() <= 4 * needles.len() && older.len() + needles.len() <= LARGEST
            }) {
                needles.extend(older);
            }
            let automaton = AhoCorasick::new(needles.iter().map(|it| it.as_bytes()))
                .expect("needles are few and short");
            self.automata.push((needles, automaton));
        }
        for (needles, automaton) in &self.automata {
            automaton
                .find_overlapping_iter(text)
                .for_each(|found| visit(&needles[found.pattern().as_usize()]));
        }
    }
}
