//! From a plan's expressions to formulas and operands.
//!
//! Invariant: a variable is known by what it stands for, and never by its name or number. So in
//! two queries of one frame, operands with one digest have one value.

use std::sync::Arc;

use foldhash::HashMap;
use harken_lang::ir::{
    Aggregate, Comparison, Expr, Fold, Function, Key, Meta, Quantified, Question, Range, Shape,
    Step, Subquery, Test, TestKind, Var,
};
use harken_lang::plan::simplified;
use harken_lang::text::{TextOp, TextTest, Words};
use harken_lang::{Declaration, Duration, Path, Pattern, Subscription, Topic, Value};

use crate::digest::Digest;
use crate::feature::Feature;
use crate::formula::{Formula, Operand, Sort};
use crate::glob::Glob;
use crate::values::{Span, Values};

/// Topics, each with another to be read in its place.
pub(crate) type Renames = [(Pattern, Pattern)];

pub(crate) struct Lowering<'a> {
    topic: &'a Topic,
    renames: &'a Renames,
    vars: HashMap<Var, Operand>,
    /// How many quantifiers and subqueries are open.
    depth: usize,
}

impl<'a> Lowering<'a> {
    pub(crate) fn new(subscription: &'a Subscription, renames: &'a Renames) -> Self {
        let query = &subscription.plan().query;
        let mut this = Lowering {
            topic: subscription.topic(),
            renames,
            vars: HashMap::default(),
            depth: 0,
        };
        for (at, step) in query.steps().enumerate() {
            this.bind(step.var, Sort::Any, ("step", at));
        }
        if let Some(each) = &query.each {
            this.bind(each.var, Sort::Any, "each");
        }
        match &query.shape {
            Shape::Single => {}
            Shape::Sequence(it) | Shape::Join(it) => this.bind(it.previous, Sort::Any, "previous"),
            Shape::Window(window) => {
                this.bind(window.start, Sort::Single, "start");
                this.bind(window.end, Sort::Single, "end");
                this.bind(window.ended, Sort::Single, "ended");
                this.bind_keys(&window.keys);
            }
        }
        if let Some(run) = query.run() {
            this.bind_keys(run.keys.iter().map(|it| &it.1));
        }
        this.bind_aggregates(&query.aggregates);
        for (_, column) in query.select.iter().flat_map(|it| &it.columns) {
            let operand = this.operand(&column.value);
            this.vars.insert(column.var, operand);
        }
        this
    }

    fn bind(&mut self, var: Var, sort: Sort, meaning: impl std::hash::Hash) {
        self.vars.insert(var, Operand::new(sort, meaning));
    }

    fn bind_keys<'k>(&mut self, keys: impl IntoIterator<Item = &'k Key>) {
        // `by each x, each x` gives pairs, so the two are not one.
        let mut seen = HashMap::<Digest, usize>::default();
        for key in keys {
            let value = self.operand(&key.value).digest;
            let count = seen.entry(value).or_default();
            *count += 1;
            self.bind(key.var, Sort::Any, ("key", value, key.each, *count));
        }
    }

    fn bind_aggregates(&mut self, aggregates: &[Aggregate]) {
        for it in aggregates {
            let sort = match it.fold {
                Fold::Count => Sort::Count,
                fold if fold.looks_into_lists() => Sort::Single,
                _ => Sort::Any,
            };
            let code = it.declared.as_ref().map(code_of);
            let input = (self.operand(&it.argument), self.formula(&it.filter));
            let input = (self.var(it.over).digest, input.0.digest, input.1.digest);
            self.bind(it.var, sort, ("fold", it.fold, it.distinct, code, input));
        }
    }

    pub(crate) fn var(&self, var: Var) -> Operand {
        let known = self.vars.get(&var).copied();
        known.unwrap_or_else(|| Operand::new(Sort::Any, ("unknown", self.topic, var)))
    }

    pub(crate) fn operand(&mut self, expr: &Expr) -> Operand {
        let read = |inner: Operand, path: &Path| match path.segments() {
            [] => inner,
            _ => Operand::new(Sort::Any, ("read", inner.digest, path)),
        };
        match expr {
            Expr::Const(value) => Operand::new(Sort::Any, ("constant", value.to_string())),
            Expr::Var(var, path) => read(self.var(*var), path),
            Expr::Get(inner, path) => read(self.operand(inner), path),
            Expr::Meta(var, meta) => self.meta(*var, *meta),
            Expr::Chain(first, rest) => {
                let rest = Vec::from_iter(rest.iter().map(|(op, it)| (*op, self.digest(it))));
                Operand::new(Sort::Single, ("chain", self.digest(first), rest))
            }
            Expr::Call(function, arguments) => {
                let arguments = Vec::from_iter(arguments.iter().map(|it| self.digest(it)));
                Operand::new(sort_of(function), ("call", function, arguments))
            }
            Expr::Subquery(it) if matches!(it.question, Question::Select(..)) => self.selected(it),
            _ => Operand::new(Sort::Single, ("truth", self.formula(expr).digest)),
        }
    }

    pub(crate) fn digest(&mut self, expr: &Expr) -> Digest {
        self.operand(expr).digest
    }

    fn meta(&self, var: Var, meta: Meta) -> Operand {
        let sort = match meta {
            Meta::Subject | Meta::Time => Sort::Single,
            Meta::Headers | Meta::Provenance => Sort::Any,
        };
        Operand::new(sort, ("meta", self.var(var).digest, meta))
    }

    pub(crate) fn formula(&mut self, expr: &Expr) -> Formula {
        match expr {
            Expr::Const(value) => Formula::constant(*value == true.into()),
            Expr::Not(inner) => self.formula(inner).negated(),
            Expr::And(all) => Formula::junction(true, all.iter().map(|it| self.formula(it))),
            Expr::Or(any) => Formula::junction(false, any.iter().map(|it| self.formula(it))),
            Expr::Test(test) => self.test(test),
            Expr::Quantified(it) => self.quantified(it),
            Expr::Subquery(it) if !matches!(it.question, Question::Select(..)) => self.exists(it),
            _ => featured(self.operand(expr), Feature::Other(Digest::of("is true"))),
        }
    }

    /// That an event fits the step.
    pub(crate) fn step(&mut self, step: &Step) -> Formula {
        let sources = self.sources(step.var, &step.sources);
        Formula::all([sources, self.formula(&step.condition)])
    }

    pub(crate) fn sources(&self, var: Var, sources: &[Pattern]) -> Formula {
        let (mut spans, mut features) = (Vec::new(), Vec::new());
        for source in sources {
            let renamed = self.renames.iter().find(|it| it.0 == *source);
            match renamed.map_or(source, |it| &it.1) {
                it if it.has_wildcard() => features.push(Feature::Subject(it.clone())),
                it => spans.push(Span::text(it.as_str())),
            }
        }
        match sources {
            // It reads a table.
            [] => Formula::constant(true),
            _ => Formula::among(self.meta(var, Meta::Subject), Values::new(spans, features)),
        }
    }

    fn test(&mut self, test: &Test) -> Formula {
        let operand = self.operand(&test.operand);
        let (positive, others) = match (&test.kind, constant_values(&test.kind)) {
            (TestKind::IsNull, _) => return Formula::is_null(operand),
            (_, Some(values)) => (Formula::among(operand, values), Vec::new()),
            (kind, None) => self.computed(operand, kind),
        };
        let present = others.into_iter().map(|it| match it {
            Some(side) => Formula::is_null(side).negated(),
            None => Formula::constant(false),
        });
        let own = match test.negated {
            true => Formula::all([Formula::is_null(operand).negated(), positive.negated()]),
            false => positive,
        };
        Formula::all(present.chain([own]))
    }

    /// The positive test, and the sides that must not be null; `None` for one that is.
    fn computed(&mut self, operand: Operand, kind: &TestKind) -> (Formula, Vec<Option<Operand>>) {
        let (sides, name) = match kind {
            TestKind::Compare(comparison, right) if !matches!(right, Expr::Const(_)) => {
                return versus(operand, *comparison, self.operand(right));
            }
            TestKind::Compare(comparison, it) => (vec![it], Digest::of(("compare", comparison))),
            TestKind::Between(low, high) => (vec![low, high], Digest::of("between")),
            TestKind::ComputedText(op, it) => (vec![it], Digest::of(("text", op))),
            TestKind::Near(first, gap, second) => (vec![first, second], Digest::of(("near", gap))),
            other => (Vec::new(), Digest::of(other)),
        };
        let operands = Vec::from_iter(sides.iter().map(|it| self.operand(it)));
        let digests = Vec::from_iter(operands.iter().map(|it| it.digest));
        let sides = sides.into_iter().zip(operands).filter_map(|it| match it {
            (Expr::Const(Value::Null), _) => Some(None),
            (Expr::Const(_), _) => None,
            (_, operand) => Some(Some(operand)),
        });
        let feature = Feature::Other(Digest::of((name, digests)));
        (featured(operand, feature), sides.collect())
    }

    fn quantified(&mut self, it: &Quantified) -> Formula {
        let list = self.operand(&it.list);
        let sought = match it.all {
            true => simplified(Expr::Not(Box::new(it.condition.clone()))),
            false => it.condition.clone(),
        };
        let found = if looks_into_lists(&sought, it.var) {
            self.vars.insert(it.var, list);
            self.formula(&sought)
        } else {
            let member = self.within(it.var, |this| this.formula(&sought));
            let is_there = Formula::is_null(list).negated();
            Formula::all([is_there, has_member(("elements", list.digest), member)])
        };
        if it.all { found.negated() } else { found }
    }

    fn exists(&mut self, subquery: &Subquery) -> Formula {
        let range = self.range(subquery);
        self.within(subquery.var, |this| {
            let member = this.member(subquery);
            match &subquery.question {
                Question::Forall(holds) => {
                    let against = Formula::all([member, this.formula(holds).negated()]);
                    has_member(range, against).negated()
                }
                _ => has_member(range, member),
            }
        })
    }

    fn selected(&mut self, subquery: &Subquery) -> Operand {
        let range = self.range(subquery);
        self.within(subquery.var, |this| {
            let member = this.member(subquery).digest;
            let Question::Select(aggregates, value) = &subquery.question else {
                unreachable!("the caller has looked");
            };
            this.bind_aggregates(aggregates);
            let value = this.operand(value);
            Operand::new(value.sort, ("select", range, member, value.digest))
        })
    }

    /// Without its length, which is one more condition on a member.
    fn range(&mut self, subquery: &Subquery) -> Digest {
        match &subquery.range {
            Range::Around { side, anchor, .. } => Digest::of((side, self.var(*anchor).digest)),
            Range::During(from, to) => Digest::of((self.digest(from), self.digest(to))),
        }
    }

    fn member(&mut self, subquery: &Subquery) -> Formula {
        let is_near = match subquery.range {
            Range::Around { length, .. } => lasts_at_most(self.var(subquery.var).digest, length),
            Range::During(..) => Formula::constant(true),
        };
        let sources = self.sources(subquery.var, &subquery.sources);
        Formula::all([is_near, sources, self.formula(&subquery.condition)])
    }

    fn within<T>(&mut self, var: Var, lower: impl FnOnce(&mut Self) -> T) -> T {
        self.bind(var, Sort::Any, ("bound", self.depth));
        self.depth += 1;
        let lowered = lower(self);
        self.depth -= 1;
        lowered
    }
}

/// The same for two owners' declarations, if they are written alike.
pub(crate) fn code_of(declaration: &Declaration) -> Digest {
    let uses = Digest::of_set(declaration.uses().declarations().map(code_of));
    let parameters = declaration.parameters().iter();
    let parameters = Vec::from_iter(parameters.map(|(name, it)| (name, it.to_string())));
    Digest::of((declaration.text(), parameters, uses))
}

/// That the stretch of time which `what` names is no longer than this.
pub(crate) fn lasts_at_most(what: Digest, length: Duration) -> Formula {
    let span = Span::compared(Comparison::AtMost, &length.nanos().into());
    let values = Values::new(Vec::from_iter(span), Vec::new());
    Formula::among(Operand::new(Sort::Single, ("length", what)), values)
}

fn featured(operand: Operand, feature: Feature) -> Formula {
    Formula::among(operand, Values::new(Vec::new(), vec![feature]))
}

fn has_member(of: impl std::hash::Hash, member: Formula) -> Formula {
    let members = Operand::new(Sort::Any, ("members", of));
    featured(members, Feature::Member(Arc::new(member)))
}

fn versus(
    left: Operand,
    comparison: Comparison,
    right: Operand,
) -> (Formula, Vec<Option<Operand>>) {
    let (first, comparison, second) = match left.digest <= right.digest {
        true => (left, comparison, right),
        false => (right, comparison.flipped(), left),
    };
    let feature = Feature::Versus(comparison, second.digest);
    (featured(first, feature), vec![Some(left), Some(right)])
}

/// Whether `any var in list (condition)` says no more than the condition says of the list itself.
fn looks_into_lists(condition: &Expr, var: Var) -> bool {
    match condition {
        Expr::Or(any) => any.iter().all(|it| looks_into_lists(it, var)),
        Expr::Test(test) => {
            !test.negated
                && test.operand == Expr::Var(var, Path::default())
                && constant_values(&test.kind).is_some()
        }
        _ => false,
    }
}

/// The values that pass, if the test's other sides are constants and not null.
fn constant_values(kind: &TestKind) -> Option<Values> {
    let (mut spans, mut features) = (Vec::new(), Vec::new());
    match kind {
        TestKind::In(set) => {
            let members = set.members().iter();
            spans.extend(members.filter_map(|it| Span::compared(Comparison::Equal, it)));
        }
        TestKind::Compare(comparison, Expr::Const(constant)) if !constant.is_null() => {
            constant.for_each(|it| spans.extend(Span::compared(*comparison, it)));
        }
        TestKind::Between(Expr::Const(low), Expr::Const(high))
            if low.is_scalar() && high.is_scalar() =>
        {
            spans.extend(Span::between(low, high));
        }
        TestKind::Near(Expr::Const(Value::Text(a)), gap, Expr::Const(Value::Text(b))) => {
            let mut pair = [Words::of(a), Words::of(b)];
            pair.sort_by_key(Words::to_text);
            let [a, b] = pair;
            features.extend((!a.is_empty()).then(|| Feature::Near(Box::new((a, *gap, b)))));
        }
        TestKind::Text(op, written, tests) => {
            let mut arguments = Vec::new();
            written.for_each(|it| arguments.extend(it.as_str()));
            for (argument, test) in arguments.into_iter().zip(tests.iter()) {
                add_text(*op, argument, test, (&mut spans, &mut features));
            }
        }
        _ => return None,
    }
    Some(Values::new(spans, features))
}

fn add_text(
    op: TextOp,
    argument: &str,
    test: &TextTest,
    (spans, features): (&mut Vec<Span>, &mut Vec<Feature>),
) {
    match (Glob::of_test(op, argument), test) {
        (Some(globs), _) => globs.into_iter().for_each(|glob| match glob.hull() {
            (span, true) => spans.push(span),
            (_, false) => features.push(Feature::Glob(glob)),
        }),
        (None, TextTest::Mentions(phrase)) if phrase.is_empty() => {}
        (None, TextTest::Mentions(phrase)) => features.push(Feature::Phrase(phrase.clone())),
        (None, TextTest::InBlock(block)) => features.push(Feature::Block(*block)),
        (None, _) => features.push(Feature::Regex(test.clone())),
    }
}

fn sort_of(function: &Function) -> Sort {
    use Function::*;
    match function {
        Length | Hour | Weekday => Sort::Count,
        Lower | Upper | Trim | Replace | Substring | Extract(_) | Similarity | Language | Abs
        | Negate | Round | Floor | Ceil | Sqrt | Ln | Exp | Distance | Number | String | Token
        | Seconds | Epoch => Sort::Single,
        _ => Sort::Any,
    }
}
