//! What two subscriptions share and how they differ, in words.

use foldhash::HashSet;
use harken_lang::ir::{Ending, Expr, Mode, Query, Shape, WindowKind, shown_sources};
use harken_lang::{Subscription, Topic};

use crate::digest::Digest;
use crate::index::{Link, Relation};
use crate::lower::Lowering;
use crate::outline::{Model, Outline};
use crate::solve::Solver;
use crate::terms::{Term, terms};

/// Of each list.
const MOST_SENTENCES: usize = 12;
const QUOTED_BYTES: usize = 160;

/// Sentences about two subscriptions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// Such as "both read `flights`".
    pub shares: Vec<String>,
    /// Such as "only bob.storms reads `weather`".
    pub differs: Vec<String>,
}

/// One thing that a subscription does.
struct Facet {
    key: Digest,
    verb: &'static str,
    object: String,
}

const TEST: &str = "test";

/// Gives accounts of one subscription beside many others.
pub(crate) struct Teller {
    topic: Topic,
    facets: Vec<Facet>,
    keys: HashSet<Digest>,
    terms: Vec<Term>,
    outline: Option<Outline>,
    solver: Solver,
}

impl Teller {
    pub(crate) fn new(own: &Subscription) -> Teller {
        let facets = facets(own);
        Teller {
            topic: own.topic().clone(),
            keys: facets.iter().map(|it| it.key).collect(),
            facets,
            terms: terms(own),
            // A flow's relation also rests on its model, of which an outline knows nothing.
            outline: Outline::of(own, &[]).filter(|_| own.plan().query.ending.is_none()),
            solver: Solver::without_lists(),
        }
    }

    pub(crate) fn account(
        &mut self,
        other: &Subscription,
        outline: Option<&Outline>,
        link: &Link,
    ) -> Account {
        let mut differs = Vec::from_iter(outline.and_then(|it| self.unless_lists(it, link)));
        let theirs = facets(other);
        let their_keys = HashSet::from_iter(theirs.iter().map(|it| it.key));
        let mut is_respelled = false;
        for (topic, facets, others) in [
            (&self.topic, &self.facets, &their_keys),
            (&link.topic, &theirs, &self.keys),
        ] {
            let (respelled, apart): (Vec<_>, Vec<_>) = (facets.iter())
                .filter(|it| !others.contains(&it.key))
                .partition(|it| link.relation == Relation::Same && it.verb == TEST);
            is_respelled |= !respelled.is_empty();
            let (name, some) = (self.name_of(topic), apart.iter().take(MOST_SENTENCES / 2));
            differs.extend(some.map(|it| format!("only {name} {}s {}", it.verb, it.object)));
        }
        let rare = self.terms.iter().filter(|it| link.terms.contains(&it.key));
        let rare = rare
            .filter_map(|it| it.words.as_ref())
            .take(MOST_SENTENCES / 2);
        let mut shares = Vec::from_iter(rare.map(|it| format!("both {it}, which few others do")));
        for (is_so, sentence) in [
            (
                link.shares_results,
                "they have lately given many of the same results",
            ),
            (
                link.is_through_twins,
                "the topics that they read are made by the same query",
            ),
            (is_respelled, "their conditions say the same in other words"),
        ] {
            shares.extend(is_so.then(|| sentence.to_owned()));
        }
        let common = self.facets.iter().filter(|it| their_keys.contains(&it.key));
        let common = common.take(MOST_SENTENCES - shares.len());
        shares.extend(common.map(|it| format!("both {} {}", it.verb, it.object)));
        Account { shares, differs }
    }

    /// As the asker would write it.
    fn name_of(&self, topic: &Topic) -> String {
        match topic.owner == self.topic.owner {
            true => topic.name.to_string(),
            false => format!("{}.{}", topic.owner, topic.name),
        }
    }

    /// Says so if only lists stand in the way of a closer relation, which few people expect.
    fn unless_lists(&mut self, other: &Outline, link: &Link) -> Option<String> {
        let own = (self.outline.as_ref()).filter(|it| it.frame == other.frame)?;
        let hopes = (link.relation != Relation::Same).then_some((true, true))?;
        let closer = match Relation::of(other.prove(own, hopes, &mut self.solver))? {
            closer if closer == link.relation => return None,
            Relation::Same => "the same".to_owned(),
            closer => closer.to_string(),
        };
        let name = self.name_of(&link.topic);
        Some(format!(
            "{name} would be {closer} if no field were ever a list"
        ))
    }
}

fn facets(subscription: &Subscription) -> Vec<Facet> {
    let query = &subscription.plan().query;
    let mut facets = Facets {
        lowering: Lowering::new(subscription, &[]),
        query,
        all: Vec::new(),
    };
    let template = subscription.template().map(|it| it.0.sources());
    for source in query.sources().iter().chain(template.iter().flatten()) {
        facets.add("read", quoted(source));
    }
    for (table, _) in subscription.tables_at() {
        let object = format!("{}'s table {}", table.owner, quoted(&table.name));
        facets.add("read", object);
    }
    facets.add_ending(subscription);
    facets.add_shape();
    for condition in query.steps().map(|it| &it.condition).chain([&query.having]) {
        for conjunct in condition.conjuncts() {
            let key = facets.lowering.formula(conjunct).digest;
            facets.add_keyed(key, TEST, conjunct);
        }
    }
    facets.add_output();
    let mut seen = HashSet::default();
    facets.all.retain(|it| seen.insert(it.key));
    facets.all
}

struct Facets<'a> {
    lowering: Lowering<'a>,
    query: &'a Query,
    all: Vec<Facet>,
}

impl Facets<'_> {
    fn add(&mut self, verb: &'static str, object: String) {
        let key = Digest::of((verb, &object));
        self.all.push(Facet { key, verb, object });
    }

    fn add_keyed(&mut self, key: Digest, verb: &'static str, expr: &Expr) {
        let (key, object) = (
            Digest::of((verb, key)),
            quoted(expr.shown(&self.query.names)),
        );
        self.all.push(Facet { key, verb, object });
    }

    fn add_expr(&mut self, verb: &'static str, expr: &Expr) {
        let key = self.lowering.digest(expr);
        self.add_keyed(key, verb, expr);
    }

    fn add_key(&mut self, expr: &Expr) {
        self.add_expr("group", expr);
        if let Some(added) = self.all.last_mut() {
            added.object.insert_str(0, "by ");
        }
    }

    fn add_shape(&mut self) {
        let query = self.query;
        if let Some(each) = &query.each {
            self.add_expr("unpack", &each.value);
        }
        if let Some(shape) = shape_of(query) {
            self.add("use", shape);
        }
        match &query.shape {
            Shape::Single => {}
            Shape::Window(it) => it.keys.iter().for_each(|it| self.add_key(&it.value)),
            Shape::Sequence(it) | Shape::Join(it) => {
                self.add("wait", format!("up to {}", it.within));
                it.keys.iter().for_each(|it| self.add_key(it));
            }
        }
    }

    fn add_ending(&mut self, subscription: &Subscription) {
        match self.query.ending.as_deref() {
            None => {}
            Some(Ending::View(key)) => self.add("keep", format!("a view by {}", quoted(key))),
            Some(Ending::Trigger(it)) => self.add("trigger", quoted(&it.text)),
            Some(Ending::Run(run)) => {
                let model = Model::of(subscription, run);
                self.add("use", format!("a model of the type {}", quoted(model.kind)));
                self.add("run", format!("the task {}", quoted(&run.task)));
                for (name, value) in &model.settings {
                    self.add("set", quoted(format_args!("{name} = {value}")));
                }
                if let Some(it) = model.declared {
                    self.add(
                        "use",
                        format!("{}'s model {}", it.owner(), quoted(it.name())),
                    );
                }
                run.keys.iter().for_each(|it| self.add_key(&it.1.value));
            }
        }
    }

    fn add_output(&mut self) {
        let query = self.query;
        if let Some(top) = &query.top {
            let by = quoted(top.by.shown(&query.names));
            self.add("keep", format!("the first {} by {by}", top.limit));
        }
        if let Some(throttle) = &query.throttle {
            self.add("throttle", format!("for {}", throttle.length));
        }
        if query.select.as_ref().is_some_and(|it| it.star.is_some()) {
            self.add("select", quoted("*"));
        }
        for (_, column) in query.select.iter().flat_map(|it| &it.columns) {
            self.add_expr("select", &column.value);
        }
    }
}

/// Its window, sequence or join, without keys.
pub(crate) fn shape_of(query: &Query) -> Option<String> {
    let steps = |word: &str| {
        let steps = query.steps().map(|step| {
            let mode = match step.mode {
                Mode::Plain => "",
                Mode::No => "no ",
                Mode::Next => "next ",
            };
            let times = step.times.map(|it| format!(" times {it}"));
            let more = if step.or_more { " or more" } else { "" };
            let (sources, times) = (shown_sources(&step.sources), times.unwrap_or_default());
            format!("{mode}{sources}{times}{more}")
        });
        Vec::from_iter(steps).join(word)
    };
    let kind = match &query.shape {
        Shape::Single => query.run()?.window.as_ref()?,
        Shape::Window(window) => &window.kind,
        Shape::Join(_) => return Some(format!("the join {}", quoted(steps(" join ")))),
        Shape::Sequence(it) => {
            let written = steps(" then ") + if it.once { " once" } else { "" };
            return Some(format!("the sequence {}", quoted(written)));
        }
    };
    let written = match kind {
        WindowKind::Fixed(grid) => match &grid.zone {
            Some(zone) => format!("tumbling {} in {:?}", grid.length, zone.name),
            None if grid.length == grid.step => format!("tumbling {}", grid.length),
            None => format!("hopping {} every {}", grid.length, grid.step),
        },
        WindowKind::Sliding(length) => format!("sliding {length}"),
        WindowKind::Session(gap) => format!("session {gap}"),
        WindowKind::Rows { size, every: 1 } => format!("rows {size}"),
        WindowKind::Rows { size, every } => format!("rows {size} every {every}"),
        WindowKind::While(condition, length) => {
            let length = length.map(|it| format!(" for {it}")).unwrap_or_default();
            format!("while {}{length}", condition.shown(&query.names))
        }
    };
    Some(format!("the window {}", quoted(written)))
}

fn quoted(text: impl std::fmt::Display) -> String {
    format!("`{}`", clipped(&text.to_string()))
}

pub(crate) fn clipped(text: &str) -> String {
    match text.char_indices().find(|(at, _)| *at >= QUOTED_BYTES) {
        Some((at, _)) => format!("{}…", &text[..at]),
        None => text.to_owned(),
    }
}
