//! How a query will run: its tier, what the index does for it, and what it keeps.

use std::fmt;

use harken_lang::ir::{
    Ending, Expr, Fold, Mode, Query, Reaction, Shape, Subquery, Var, WindowKind, shown_sources,
};
use harken_lang::plan::{Split, is_summary};
use harken_lang::{Duration, Pattern, Subscription, Text, Tier};
use serde::Serialize;

use crate::index::{Atom, Lowered, Term};
use crate::tiers::first_step;

/// The plan of one subscription, in words.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    name: String,
    tier: Tier,
    /// Why no lower tier serves.
    reason: &'static str,
    quantifier_depth: usize,
    /// The outer names that its subqueries read.
    free_variables: Vec<String>,
    look_back: String,
    look_ahead: String,
    index: Vec<Leaf>,
    /// Whether some condition has nothing to index.
    tried_on_every_event: bool,
    /// What its state grows with.
    state: Vec<String>,
}

/// One step's or subquery's share of the index.
#[derive(Clone, Debug, Serialize)]
struct Leaf {
    source: String,
    /// Simplified.
    condition: String,
    terms: Vec<String>,
    /// Evaluated on the events that the terms let through.
    then_tests: Vec<String>,
    /// The equalities under which state is filed.
    keys: Vec<String>,
    tried_on_every_event: bool,
    /// Whether all that is done for every event is to compute a value, which is then looked up.
    #[serde(skip)]
    is_computed: bool,
}

/// Explains how the engine will run `subscription`.
pub fn explain(subscription: &Subscription) -> Explanation {
    let (plan, query) = (subscription.plan(), &subscription.plan().query);
    let subqueries = query.subqueries();
    let steps = query
        .steps()
        .map(|step| (&step.sources, &step.condition, step.var));
    let steps = steps.filter(|_| subscription.trained_on().is_none());
    let all = steps.chain(
        subqueries
            .iter()
            .map(|it| (&it.sources, &it.condition, it.var)),
    );
    let index: Vec<_> = all
        .map(|(sources, condition, var)| Leaf::new(query, sources, condition, var))
        .collect();

    let mut free: Vec<_> = subqueries
        .iter()
        .flat_map(|it| Expr::Subquery(Box::new((*it).clone())).free_vars())
        .collect();
    free.sort();
    free.dedup();
    let mut quantifier_depth = 0;
    query.expressions(|expr| quantifier_depth = quantifier_depth.max(depth(expr)));
    let (back, ahead) = own_reach(query);
    let shown = |reach: Option<Duration>| match reach {
        None => "none".into(),
        Some(Duration::FOREVER) => "unbounded".into(),
        Some(length) => length.to_string(),
    };
    Explanation {
        name: subscription.topic().name.to_string(),
        tier: plan.tier,
        reason: plan.reason,
        quantifier_depth,
        free_variables: free
            .into_iter()
            .map(|var| query.names[var.0 as usize].to_string())
            .filter(|it| !it.is_empty())
            .collect(),
        look_back: shown(plan.look_back().max(back)),
        look_ahead: shown(plan.look_ahead().max(ahead)),
        tried_on_every_event: index.iter().any(|leaf| leaf.tried_on_every_event),
        index,
        state: own_state(query)
            .into_iter()
            .chain(subqueries.iter().map(|it| subquery_state(it)))
            .chain(query.ending.iter().flat_map(|it| ending_state(it)))
            .collect(),
    }
}

fn depth(expr: &Expr) -> usize {
    let mut inside = 0;
    expr.children(|child| inside = inside.max(depth(child)));
    inside + usize::from(matches!(expr, Expr::Subquery(_)))
}

/// How far the query itself looks back and ahead, its subqueries aside.
fn own_reach(query: &Query) -> (Option<Duration>, Option<Duration>) {
    match &query.shape {
        Shape::Single => match query.ending.as_deref() {
            Some(Ending::Run(run)) => {
                (run.window.as_ref()).map_or((Some(Duration::FOREVER), None), window_reach)
            }
            _ => (None, None),
        },
        Shape::Sequence(sequence) => (None, Some(sequence.within)),
        Shape::Join(join) => (Some(join.within), Some(join.within)),
        Shape::Window(window) => window_reach(&window.kind),
    }
}

fn window_reach(kind: &WindowKind) -> (Option<Duration>, Option<Duration>) {
    match kind {
        WindowKind::Fixed(grid) => (Some(grid.length), None),
        WindowKind::Sliding(length) => (Some(*length), None),
        WindowKind::Session(gap) => (Some(Duration::FOREVER), Some(*gap)),
        WindowKind::Rows { .. } => (Some(Duration::FOREVER), None),
        WindowKind::While(_, length) => (Some(Duration::FOREVER), *length),
    }
}

fn ending_state(ending: &Ending) -> Vec<String> {
    match ending {
        Ending::Run(run) => {
            let keys: Vec<_> = run.keys.iter().map(|it| it.0.to_string()).collect();
            let model = match keys.is_empty() {
                true => format!("what {} learns", run.model),
                false => format!("what {} learns for each {}", run.model, keys.join(", ")),
            };
            let window =
                (run.window.iter()).map(|_| format!("the events in the window of {}", run.task));
            window.chain([model]).collect()
        }
        Ending::View(key) => vec![format!("all values ever seen of {key}, as one row each")],
        Ending::Trigger(trigger) => vec![match trigger.reaction {
            Reaction::Subscribe(length) => {
                format!("the subscriptions that it has made within {length}")
            }
            Reaction::Query(length) => {
                format!("the queries that wait, or over a file the events within {length}")
            }
        }],
    }
}

fn own_state(query: &Query) -> Vec<String> {
    let mut state = Vec::new();
    match &query.shape {
        Shape::Single if query.subqueries().iter().any(|it| it.reach.waits) => {
            state.push("the events that wait for an answer".into())
        }
        Shape::Single => {}
        Shape::Sequence(sequence) => {
            let repeats = query
                .steps()
                .any(|step| step.or_more && step.mode != Mode::No);
            state.push(format!(
                "the attempts that start within {}{}",
                sequence.within,
                if repeats {
                    ", and the events that each takes"
                } else {
                    ""
                }
            ));
        }
        Shape::Join(join) => state.push(format!("the events of both steps within {}", join.within)),
        Shape::Window(window) => {
            state.push(match &window.kind {
                WindowKind::Fixed(grid) if grid.length > grid.step => {
                    "the keys, times the hops of one window".into()
                }
                WindowKind::Fixed(_) => "the keys of one window".into(),
                WindowKind::Sliding(length) => format!("the events within {length}"),
                WindowKind::Session(_) => "the keys with an open session".into(),
                WindowKind::Rows { size, .. } => format!("all keys ever seen, times {size} rows"),
                WindowKind::While(..) => "the keys with an unbroken run".into(),
            });
            let keeps_values = query.aggregates.iter().filter(|it| {
                it.distinct
                    || it.declared.is_some()
                    || matches!(it.fold, Fold::Percentile(_) | Fold::Collect)
            });
            state.extend(
                keeps_values.map(|it| format!("the values of {}", query.names[it.var.0 as usize])),
            );
        }
    }
    state.extend(
        query
            .throttle
            .iter()
            .map(|it| format!("the keys that gave a result within {}", it.length)),
    );
    state
}

fn subquery_state(subquery: &Subquery) -> String {
    let source = shown_sources(&subquery.sources);
    match (subquery.reach.back, is_summary(subquery)) {
        (Duration::FOREVER, true) => format!("all keys ever seen on {source}, as one summary each"),
        (Duration::FOREVER, false) => {
            format!("every event of {source} that its index terms let through")
        }
        (back, true) => {
            format!("the events of {source} within {back}, as a running summary for each key")
        }
        (back, false) => format!(
            "the events of {source} within {}",
            back.max(Duration::ZERO) + subquery.reach.ahead.max(Duration::ZERO)
        ),
    }
}

impl Leaf {
    fn new(query: &Query, sources: &[Pattern], condition: &Expr, var: Var) -> Leaf {
        let split = Split::of(condition, var);
        let lowered = Lowered::new(&if var == Var::FIRST {
            first_step(query)
        } else {
            split.local
        });
        // What the index holds is renumbered, and reads its event by bare paths.
        let bare = [Text::default()];
        let (mut terms, mut then_tests) = (Vec::new(), Vec::new());
        let mut used: Vec<_> = lowered
            .rows
            .iter()
            .flatten()
            .map(|(atom, _)| *atom)
            .collect();
        used.sort_unstable();
        used.dedup();
        let mut is_computed = false;
        for atom in used.into_iter().map(|at| &lowered.atoms[at as usize]) {
            let (operand, how) = match atom {
                Atom::Residual(test) => {
                    then_tests.push(test.shown(&bare).to_string());
                    continue;
                }
                Atom::Range(operand, ..) => (operand, "range".into()),
                Atom::Terms(operand, all) => (
                    operand,
                    all.iter()
                        .take(5)
                        .map(describe)
                        .chain((all.len() > 5).then(|| "…".into()))
                        .collect::<Vec<_>>()
                        .join(" or "),
                ),
            };
            is_computed |= !matches!(operand, Expr::Var(..) | Expr::Meta(..));
            terms.push(format!("{}: {how}", operand.shown(&bare)));
        }
        terms.dedup();
        let is_blind = lowered.is_blind();
        then_tests.extend(
            split
                .rest
                .iter()
                .map(|it| it.shown(&query.names).to_string()),
        );
        let by = match &query.shape {
            Shape::Sequence(pattern) | Shape::Join(pattern)
                if query.steps().any(|step| step.var == var) =>
            {
                pattern.keys.as_slice()
            }
            _ => &[],
        };
        let ties = split.ties.iter().map(|tie| {
            format!(
                "{} = {}",
                tie.own.shown(&bare),
                tie.other.shown(&query.names)
            )
        });
        Leaf {
            source: shown_sources(sources),
            condition: condition.shown(&query.names).to_string(),
            tried_on_every_event: is_computed || is_blind,
            is_computed: !is_blind,
            terms,
            then_tests,
            keys: by
                .iter()
                .map(|key| key.shown(&bare).to_string())
                .chain(ties)
                .collect(),
        }
    }
}

fn describe(term: &Term) -> String {
    match term {
        Term::Present => "presence".into(),
        Term::Range(_) => "range".into(),
        Term::Equal(value) => format!("value {value}"),
        Term::Prefix(text) => format!("prefix {text:?}"),
        Term::Suffix(text) => format!("suffix {text:?}"),
        Term::Part(text) => format!("substring {text:?}"),
        Term::FoldedPart(text) => format!("substring {text:?} in any case"),
        Term::Words(text) => format!("words {text:?}"),
        Term::Block(block) => format!("block {block}"),
        Term::Wildcard(pattern) => format!("subject {pattern}"),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {} tier", self.name, self.tier)?;
        let mut line = |label: &str, text: &str| write!(out, "\n  {label:<12}{text}");
        line("because", self.reason)?;
        for leaf in &self.index {
            line(
                "reads",
                &if leaf.condition == "true" {
                    leaf.source.clone()
                } else {
                    format!("{} where {}", leaf.source, leaf.condition)
                },
            )?;
            leaf.terms
                .iter()
                .try_for_each(|term| line("  index", term))?;
            leaf.keys.iter().try_for_each(|key| line("  key", key))?;
            leaf.then_tests
                .iter()
                .try_for_each(|test| line("  then", test))?;
            if leaf.tried_on_every_event {
                line(
                    "  cost",
                    match leaf.is_computed {
                        true => "the value is computed for every event, once for all who test it",
                        false => {
                            "nothing to index: tried on every event, once for all who ask the same"
                        }
                    },
                )?;
            }
        }
        if self.quantifier_depth > 0 {
            line(
                "quantifiers",
                &format!(
                    "depth {}, free variables: {}",
                    self.quantifier_depth,
                    self.free_variables.join(", ")
                ),
            )?;
        }
        if self.tier > Tier::Boolean {
            line("look-back", &self.look_back)?;
            line("look-ahead", &self.look_ahead)?;
        }
        line(
            "state",
            &if self.state.is_empty() {
                "none".into()
            } else {
                format!("grows with {}", self.state.join("; "))
            },
        )
    }
}
