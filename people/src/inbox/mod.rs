//! Orders results for one owner, and says why.
//!
//! Invariant: a reason names only what stands in its own item, so nothing that was learnt from one
//! result can be read off another.
//!
//! Cost: linear in the terms of the items and the lessons. The function is trained anew each time,
//! since how much a term tells depends on the items at hand.

mod interests;
mod item;
mod lesson;
mod space;
mod svm;

pub use self::interests::{Because, Interests};
pub use self::item::{Item, Reader};
pub use self::lesson::Lesson;
use self::space::{Space, Vector};
use self::svm::Preference;

const MOST_REASONS: usize = 5;
const BY_SCORE_ALONE: usize = 10;
/// What it costs to go against a preference that she has shown.
const SHOWN_COST: f32 = 0.5;
/// Likewise for the guess that what she opens is better than the usual item.
const GUESSED_COST: f32 = 1.0;

/// Items in the order of one owner's liking.
pub struct Ranking<'a> {
    items: Vec<&'a Item>,
    interests: &'a Interests,
    space: Space<'a>,
    vectors: Vec<Vector>,
    weights: Vec<f32>,
}

/// One thing that lifts an item.
#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    /// A word, a field with its value, or the topic.
    pub term: String,
    /// Where most of its weight comes from.
    pub because: Because,
    /// What it adds to the score.
    pub weight: f32,
}

/// Trains a ranking SVM on the lessons, starting from the interests, and scores the items.
pub fn rank<'a>(
    interests: &'a Interests,
    lessons: &'a [Lesson],
    items: impl IntoIterator<Item = &'a Item>,
) -> Ranking<'a> {
    let items = Vec::from_iter(items);
    let taught = lessons.iter().flat_map(Lesson::terms);
    let (space, mut vectors) = Space::of(items.iter().map(|it| &it.terms).chain(taught));
    let mut taught = vectors.split_off(items.len()).into_iter();
    // Every "opened over passed above" goes against the order that was shown, so alone they would
    // teach its reverse. Joachims adds that what is opened beats a random item; this is their mean.
    let usual = space.mean(&vectors);
    let mut preferences = Vec::new();
    for lesson in lessons {
        let opened = lesson.opened.as_ref().and_then(|_| taught.next());
        let better = opened.as_ref().unwrap_or(&usual);
        let passed = taught.by_ref().take(lesson.passed.len());
        preferences.extend(passed.map(|it| Preference::new(better, &it, SHOWN_COST)));
        preferences.extend(opened.map(|it| Preference::new(&it, &usual, GUESSED_COST)));
    }
    let start = space
        .terms()
        .iter()
        .map(|it| interests.weight(it))
        .collect();
    Ranking {
        weights: svm::train(start, &preferences),
        items,
        interests,
        space,
        vectors,
    }
}

impl Ranking<'_> {
    /// The items' places, the best first. Of equals, the one that was given first leads.
    pub fn order(&self) -> Vec<usize> {
        let mut scored = Vec::from_iter((0..self.items.len()).map(|at| (at, self.score(at))));
        scored.sort_by(|a, b| b.1.total_cmp(&a.1));
        scored.into_iter().map(|it| it.0).collect()
    }

    /// The first `most` to show of items that were given newest first. Below the best ten, every
    /// other is the newest that is left: she can only teach what she is shown, so a few stray clicks
    /// would otherwise shut out all else for good.
    pub fn page(&self, most: usize) -> Vec<usize> {
        let (mut best, mut newest) = (self.order().into_iter(), 0..self.items.len());
        let mut page = Vec::new();
        while page.len() < most.min(self.items.len()) {
            let is_left = |at: &usize| !page.contains(at);
            let next = match page.len().checked_sub(BY_SCORE_ALONE) {
                Some(below) if below % 2 == 0 => newest.find(is_left),
                _ => best.find(is_left),
            };
            page.extend(next);
        }
        page
    }

    /// That of the item at this place. It is 0 with no interest and no lesson.
    pub fn score(&self, at: usize) -> f32 {
        self.vectors[at].dot(&self.weights)
    }

    /// What adds most to that score.
    pub fn reasons(&self, at: usize) -> Vec<Reason> {
        let parts = self.vectors[at].0.iter();
        let parts = parts.map(|&(axis, value)| (axis, value * self.weights[axis]));
        let mut lifting = Vec::from_iter(parts.filter(|it| it.1 > 0.0));
        lifting.sort_by(|a, b| b.1.total_cmp(&a.1));
        let reason = |(axis, weight): (usize, f32)| {
            let term = self.space.terms()[axis];
            let stated = self.interests.get(term);
            let stated = stated.filter(|it| it.weight() >= self.weights[axis] / 2.0);
            Reason {
                term: self.items[at].spelling(term).to_owned(),
                because: stated.cloned().unwrap_or(Because::Opened),
                weight,
            }
        };
        lifting.into_iter().take(MOST_REASONS).map(reason).collect()
    }
}
