//! A decision tree that grows as soon as enough examples show which split is best.
//!
//! Papers: Domingos and Hulten, "Mining High-Speed Data Streams" (2000). Numbers are summarized by
//! a normal distribution for each class (Pfahringer, Holmes and Kirkby, 2008). A leaf predicts by
//! majority or by naive Bayes, whichever has been right more often (Holmes, Kirkby and Pfahringer,
//! 2005).
//!
//! Departures: words inform a leaf's naive Bayes, but no split tests one. A field of many
//! categories is split one value against the rest. A missing number takes the branch that was
//! heavier at the split. A full tree stops growing, where the paper would retire its worst leaves.
//!
//! Cost: the depth, plus one step for each feature and class; now and then, ten trial thresholds
//! for each number. State is one entry for each leaf, feature and class.

mod leaf;
mod split;

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use self::leaf::Leaf;
use self::split::{Growth, Test};
use super::{Classes, Learner};
use crate::Random;
use crate::library::features::{Example, Schema};
use crate::library::object;

/// A tree with this many entries splits no more, so that ten fit under the usual cap.
const FULL: usize = 80_000;
/// How many levels a description shows.
const SHOWN: usize = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Node {
    Leaf(Box<Leaf>),
    /// The children lie side by side.
    Branch {
        test: Test,
        first: usize,
    },
}

/// Where the last example went, and what naive Bayes made of it there.
#[derive(Clone, Copy, Debug, Default)]
struct Tested {
    leaf: usize,
    guess: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    growth: Growth,
    entries: usize,
    #[serde(skip)]
    tested: Tested,
}

impl Tree {
    /// The paper's cautious tree.
    pub(super) fn alone() -> Tree {
        Tree::new(Growth {
            grace: 200.0,
            doubt: 1e-7,
            sampler: None,
        })
    }

    /// A hasty tree that tries a random few of the fields at each leaf. An ensemble averages its
    /// mistakes away.
    pub(super) fn among_others(seed: u64) -> Tree {
        Tree::new(Growth {
            grace: 100.0,
            doubt: 0.05,
            sampler: Some(Random::new(seed)),
        })
    }

    fn new(growth: Growth) -> Tree {
        Tree {
            nodes: vec![Node::Leaf(Box::default())],
            growth,
            entries: 0,
            tested: Tested::default(),
        }
    }

    #[inline]
    fn find(&self, example: &Example) -> (usize, &Leaf) {
        let mut at = 0;
        loop {
            match &self.nodes[at] {
                Node::Leaf(leaf) => return (at, leaf),
                Node::Branch { test, first } => at = first + test.branch(example),
            }
        }
    }

    fn describe_node(&self, at: usize, depth: usize, schema: &Schema, classes: &Classes) -> Value {
        match &self.nodes[at] {
            Node::Leaf(leaf) => {
                let majority = leaf.majority().map(|class| classes.label(class));
                object([("majority", majority.into())])
            }
            Node::Branch { .. } if depth == SHOWN => "…".into(),
            Node::Branch { test, first } => {
                let child = |nth| self.describe_node(first + nth, depth + 1, schema, classes);
                let (field, question) = test.describe();
                let branches = (0..test.branches()).map(child).collect();
                object([
                    ("field", schema.name(field).into()),
                    question,
                    ("branches", branches),
                ])
            }
        }
    }
}

impl Learner for Tree {
    const TESTS_FIRST: bool = true;

    fn learn(&mut self, example: &Example, class: usize, weight: u32) {
        let (at, first) = (self.tested.leaf, self.nodes.len());
        let Node::Leaf(leaf) = &mut self.nodes[at] else {
            unreachable!("a search ends at a leaf");
        };
        let others = self.entries - leaf.entries();
        leaf.learn(example, class, weight, self.tested.guess);
        self.entries = others + leaf.entries();
        if self.entries < FULL
            && let Some((test, children)) = self.growth.split(leaf)
        {
            self.nodes[at] = Node::Branch { test, first };
            self.entries = others + children.len();
            let leaf = |classes| Node::Leaf(Box::new(Leaf::new(classes)));
            self.nodes.extend(children.into_iter().map(leaf));
        }
    }

    fn score(&mut self, example: &Example, scores: &mut [f64]) {
        let (at, leaf) = self.find(example);
        self.tested = Tested {
            leaf: at,
            guess: leaf.score(example, scores),
        };
    }

    fn entries(&self) -> usize {
        self.entries
    }

    fn describe(&self, schema: &Schema, classes: &Classes) -> Value {
        let leaves = self.nodes.iter().filter(|it| matches!(it, Node::Leaf(_)));
        object([
            (
                "classes",
                (0..classes.len()).map(|it| classes.label(it)).collect(),
            ),
            ("leaves", leaves.count().into()),
            ("root", self.describe_node(0, 0, schema, classes)),
        ])
    }
}
