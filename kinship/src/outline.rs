//! A query, cut into what another must have too, and what may be narrower in it.
//!
//! Invariant: of two queries with one frame and equivalent inputs, each result of the one whose
//! gate implies the other's is a result of that other too, columns aside, unless a limit drops it.

use std::collections::BTreeMap;

use harken_lang::ir::{
    Declared, Ending, Expr, Meta, Mode, Query, Run, Sequence, Shape, Var, WindowKind,
};
use harken_lang::{Declaration, Subscription, Text, Value};

use crate::digest::Digest;
use crate::formula::Formula;
use crate::lower::{Lowering, Renames, code_of, lasts_at_most};
use crate::solve::Solver;
use crate::witness::Witness;

#[derive(Debug)]
pub(crate) struct Outline {
    pub(crate) frame: Digest,
    /// Conditions that feed state. With fewer events, a count is not one of the old counts.
    inputs: Box<[Formula]>,
    /// Conditions that only drop results.
    gate: Formula,
    /// `throttle` and `order by`, whose choice depends on all that passes the gate.
    limit: Option<Digest>,
    /// How a result is written.
    pub(crate) output: Digest,
    /// The operand that is the first event's subject.
    pub(crate) subject: Digest,
    pub(crate) witness: Witness,
}

/// A model's type and parameters, wherever they were given.
pub(crate) struct Model<'a> {
    pub(crate) kind: &'a Text,
    pub(crate) settings: BTreeMap<&'a Text, &'a Value>,
    /// Unless it is private.
    pub(crate) declared: Option<&'a Declaration>,
}

impl<'a> Model<'a> {
    pub(crate) fn of(subscription: &'a Subscription, run: &'a Run) -> Model<'a> {
        let named = subscription.uses().get(&run.model);
        let (kind, settings, declared) = match named.map(Declaration::declared) {
            Some(Declared::Model(kind, settings)) => (kind, settings.as_slice(), named),
            _ => (&run.model, &[][..], None),
        };
        let settings = settings.iter().chain(&run.using);
        Model {
            kind,
            settings: settings.map(|(name, value)| (name, value)).collect(),
            declared,
        }
    }

    fn digest(&self, subscription: &Subscription) -> Digest {
        let of_model = self.declared.iter().flat_map(|it| it.uses().declarations());
        let used = subscription.uses().declarations().chain(of_model);
        let code = Digest::of_set(used.filter(|it| Some(*it) != self.declared).map(code_of));
        let settings = self.settings.iter();
        let settings = Vec::from_iter(settings.map(|(name, it)| (name, it.to_string())));
        Digest::of((self.kind, settings, code))
    }
}

struct Parts<'a> {
    lowering: Lowering<'a>,
    frame: Vec<Digest>,
    inputs: Vec<Formula>,
    gate: Vec<Formula>,
}

impl Outline {
    /// `None` if it can have no result.
    pub(crate) fn of(subscription: &Subscription, renames: &Renames) -> Option<Outline> {
        let query = &subscription.plan().query;
        let mut parts = Parts {
            lowering: Lowering::new(subscription, renames),
            frame: Vec::new(),
            inputs: Vec::new(),
            gate: Vec::new(),
        };
        parts.add_shape(query);
        let (limit, output) = (parts.limit(subscription), parts.output(subscription));
        if let Some(ending) = &query.ending {
            parts.add_ending(subscription, ending);
            parts.frame.push(Digest::of((limit, output)));
            let gate = Formula::all(std::mem::take(&mut parts.gate));
            parts.inputs.push(gate);
        }
        let gate = Formula::all(parts.gate);
        // An input that never holds is no obstacle: it may be that of a `no` step.
        let witness = match Solver::default().witness(parts.inputs.iter().chain([&gate])) {
            None if parts.inputs.len() > 1 => Witness::new(None),
            witness => witness?,
        };
        Some(Outline {
            frame: Digest::of(parts.frame),
            inputs: parts.inputs.into(),
            gate,
            limit,
            output,
            subject: (parts.lowering).digest(&Expr::Meta(Var::FIRST, Meta::Subject)),
            witness,
        })
    }

    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Formula> {
        self.inputs.iter().chain([&self.gate])
    }

    /// Whether each of its results is one of `other`'s, and whether each of those is one of its.
    pub(crate) fn compare(&self, other: &Outline, solver: &mut Solver) -> (bool, bool) {
        let may_imply = |a: &Outline, b: &Outline| !b.conditions().any(|it| a.witness.refutes(it));
        match self.frame == other.frame {
            true => self.prove(
                other,
                (may_imply(self, other), may_imply(other, self)),
                solver,
            ),
            false => (false, false),
        }
    }

    /// The same for outlines of one frame, in those directions that there are hopes of.
    pub(crate) fn prove(
        &self,
        other: &Outline,
        hopes: (bool, bool),
        solver: &mut Solver,
    ) -> (bool, bool) {
        let mut inputs = self.inputs.iter().zip(&other.inputs);
        if hopes == (false, false) || !inputs.all(|(a, b)| solver.are_equivalent(a, b)) {
            return (false, false);
        }
        let is_within = hopes.0 && solver.implies(&self.gate, &other.gate);
        let includes = hopes.1 && solver.implies(&other.gate, &self.gate);
        match is_within && includes && self.limit == other.limit {
            true => (true, true),
            false => (
                is_within && other.limit.is_none(),
                includes && self.limit.is_none(),
            ),
        }
    }
}

impl Parts<'_> {
    fn add_shape(&mut self, query: &Query) {
        let each = query
            .each
            .as_ref()
            .map(|it| self.lowering.digest(&it.value));
        self.frame.push(Digest::of(each));
        let first = self.lowering.step(&query.first);
        let having = self.lowering.formula(&query.having);
        match &query.shape {
            Shape::Single => self.gate.extend([first, having]),
            Shape::Window(window) => {
                self.inputs.push(first);
                self.gate.push(having);
                self.add_window(&window.kind);
                let keys = window
                    .keys
                    .iter()
                    .map(|it| self.lowering.var(it.var).digest);
                // A window's columns are what it finds.
                let columns = query.select.iter().flat_map(|it| &it.columns);
                let columns = columns.map(|it| self.lowering.var(it.1.var).digest);
                let has_star = query.select.as_ref().is_some_and(|it| it.star.is_some());
                let sets = (Digest::of_set(keys), Digest::of_set(columns));
                self.frame.push(Digest::of((sets, has_star)));
            }
            Shape::Join(join) => {
                self.add_keys("join", join);
                let others = join.steps.iter().map(|it| self.lowering.step(it));
                self.gate.extend(others);
                self.gate.extend([first, having, within(join)]);
            }
            Shape::Sequence(sequence) => self.add_sequence(query, sequence, first, having),
        }
    }

    fn add_window(&mut self, kind: &WindowKind) {
        let digest = match kind {
            WindowKind::While(condition, length) => {
                self.inputs.push(self.lowering.formula(condition));
                Digest::of(("while", length))
            }
            _ => Digest::of(kind),
        };
        self.frame.push(digest);
    }

    fn add_keys(&mut self, shape: &str, it: &Sequence) {
        let keys = Digest::of_set(it.keys.iter().map(|it| self.lowering.digest(it)));
        self.frame.push(Digest::of((shape, keys, it.once)));
    }

    fn add_sequence(&mut self, query: &Query, it: &Sequence, first: Formula, having: Formula) {
        self.add_keys("sequence", it);
        let steps = query.steps().map(|it| (it.mode, it.times, it.or_more));
        self.frame.push(Digest::of(Vec::from_iter(steps)));
        for step in &it.steps {
            self.inputs.push(self.lowering.step(step));
            if step.mode == Mode::Next {
                (self.inputs).push(self.lowering.sources(step.var, &step.sources));
            }
        }
        // Without `once`, an attempt does not depend on which others there are.
        let ends_in_absence = it.steps.last().is_some_and(|it| it.mode == Mode::No);
        for (condition, only_drops) in [
            (first, query.first.times.is_none()),
            (within(it), !ends_in_absence),
            (having, true),
        ] {
            match only_drops && !it.once {
                true => self.gate.push(condition),
                false => self.inputs.push(condition),
            }
        }
    }

    fn add_ending(&mut self, subscription: &Subscription, ending: &Ending) {
        let digest = match ending {
            Ending::View(key) => Digest::of(("view", key)),
            Ending::Run(run) => {
                run.window.iter().for_each(|it| self.add_window(it));
                let keys = run.keys.iter();
                let keys = keys.map(|(name, it)| (name, self.lowering.var(it.var).digest));
                let model = Model::of(subscription, run).digest(subscription);
                let table = subscription.trained_on();
                Digest::of(("run", model, &run.task, Vec::from_iter(keys), table))
            }
            Ending::Trigger(trigger) => {
                let parameters = subscription.parameters().iter();
                let parameters = parameters.map(|(name, it)| (name, it.to_string()));
                // Its text may name what is its owner's.
                let names = subscription.topics().count() + subscription.tables_at().count();
                let is_personal = names + subscription.uses().len() > 0;
                let owner = is_personal.then_some(&subscription.topic().owner);
                Digest::of(("trigger", trigger, Vec::from_iter(parameters), owner))
            }
        };
        self.frame.push(digest);
    }

    fn limit(&mut self, subscription: &Subscription) -> Option<Digest> {
        let (query, lowering) = (&subscription.plan().query, &mut self.lowering);
        let top = query.top.as_ref();
        let top = top.map(|it| (lowering.digest(&it.by), it.descending, it.limit));
        let throttle = query.throttle.as_ref().map(|it| {
            let keys = it.keys.iter().map(|it| lowering.digest(it));
            (it.length, Digest::of_set(keys))
        });
        // Ties go by the order of the keys.
        let keys = match &query.shape {
            Shape::Window(window) => window.keys.as_slice(),
            _ => &[],
        };
        let keys = keys.iter().filter(|it| it.each);
        let keys = Vec::from_iter(keys.map(|it| lowering.var(it.var).digest));
        (top.is_some() || throttle.is_some())
            .then(|| Digest::of((top, throttle, keys, timing(subscription))))
    }

    fn output(&self, subscription: &Subscription) -> Digest {
        let (plan, query) = (subscription.plan(), &subscription.plan().query);
        let columns = query.select.as_ref().map(|select| {
            let columns = select.columns.iter();
            let columns = columns.map(|(name, it)| (name, self.lowering.var(it.var).digest));
            (select.star, Vec::from_iter(columns))
        });
        let is_of_steps = columns.is_none() && !plan.gives_event;
        let steps = is_of_steps.then(|| Vec::from_iter(query.steps().map(|it| &it.name)));
        Digest::of((columns, steps, timing(subscription)))
    }
}

fn within(sequence: &Sequence) -> Formula {
    lasts_at_most(Digest::of("within"), sequence.within)
}

/// When a query that looks ahead is decided depends on how it is spelled.
fn timing(subscription: &Subscription) -> Option<Digest> {
    let plan = subscription.plan();
    plan.look_ahead().map(|_| Digest::of(&plan.query))
}
