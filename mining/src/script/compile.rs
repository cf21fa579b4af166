//! Compiles checked statements to closures, once for each declaration.
//!
//! Invariant: a call's work is in proportion to the steps that it counts, so the cap on steps
//! bounds its time. A statement is a step, and so is each part of a value that is gone through.

use foldhash::HashMap;
use harken_lang::eval::{Scope, arithmetic, call, compare};
use harken_lang::ir::{Action, Binder, Expr, Function, Memory, Over, Routine, Test, TestKind, Var};
use harken_lang::text::TextOp;
use harken_lang::{Event, Path, Tables, Text, Value};

use super::frame::{Address, Exit, Frame, OWN, SHARED, Store};
use crate::state::Datum;

type Eval = Box<dyn Fn(&mut Frame<'_>) -> Value + Send + Sync>;
pub(super) type Exec = Box<dyn Fn(&mut Frame<'_>) -> Result<(), Exit> + Send + Sync>;

/// What compiling a regular expression or telling a language counts as.
const COSTLY: usize = 2000;

const NOT_A_NUMBER: &str =
    "the task computes with a value that is missing or no number, or divides by 0";

/// A routine, ready to run. Its inputs are the first locals, and its parameters the next.
pub(super) struct Code {
    pub locals: usize,
    pub parameters: Vec<Text>,
    pub can_skip: bool,
    /// Gives the routine's own state its first values.
    pub start: Exec,
    pub blank: Store,
    pub initialize: Option<Exec>,
    pub iterate: Exec,
    pub expire: Option<Exec>,
    pub terminate: Option<Exec>,
}

impl Code {
    /// `shared` is the memory of its model type, and `parameters` are those that it reads.
    pub(super) fn of_task(
        routine: &Routine,
        shared: &Memory,
        parameters: Vec<(Text, Var)>,
    ) -> Code {
        Code::new(routine, shared, parameters, true)
    }

    /// For what cannot skip an event: an aggregate, or the setting up of a model.
    pub(super) fn plain(routine: &Routine, parameters: Vec<(Text, Var)>) -> Code {
        Code::new(routine, &Memory::default(), parameters, false)
    }

    fn new(
        routine: &Routine,
        shared: &Memory,
        parameters: Vec<(Text, Var)>,
        is_task: bool,
    ) -> Code {
        let mut compiler = Compiler {
            shared_tables: shared.tables.len(),
            ..Compiler::default()
        };
        for (store, memory) in [(SHARED, shared), (OWN, &routine.memory)] {
            let state = memory.state.iter().enumerate();
            compiler
                .state
                .extend(state.map(|(at, it)| (it.1, Address { store, at })));
        }
        for var in routine
            .inputs
            .iter()
            .chain(parameters.iter().map(|it| &it.1))
        {
            compiler.local(*var);
        }
        let first = routine.memory.state.iter();
        let first: Vec<_> = first
            .map(|(_, var, it)| Action::Set(*var, it.clone()))
            .collect();
        compiler.guards_state = is_task;
        let initialize = routine.initialize.as_ref().map(|it| compiler.block(it));
        let iterate = compiler.block(&routine.iterate);
        compiler.guards_state = false;
        let mut block = |block: &Option<Vec<Action>>| block.as_ref().map(|it| compiler.block(it));
        Code {
            initialize,
            expire: block(&routine.expire),
            terminate: block(&routine.terminate),
            iterate,
            start: compiler.block(&first),
            blank: Store {
                state: vec![Datum::default(); first.len()],
                tables: vec![Default::default(); routine.memory.tables.len()],
            },
            locals: compiler.locals.len(),
            parameters: parameters.into_iter().map(|it| it.0).collect(),
            can_skip: compiler.can_skip,
        }
    }

    /// The block for an event, which may be its window's first.
    pub(super) fn entering(&self, is_first: bool) -> &Exec {
        self.initialize
            .as_ref()
            .filter(|_| is_first)
            .unwrap_or(&self.iterate)
    }
}

#[derive(Default)]
struct Compiler {
    state: HashMap<Var, Address>,
    locals: HashMap<Var, usize>,
    shared_tables: usize,
    can_skip: bool,
    /// Whether arithmetic that fails on its way into state skips the event.
    guards_state: bool,
}

/// A [`Binder`] over locals.
enum Pattern {
    Whole(usize),
    Parts(Vec<Pattern>),
}

impl Pattern {
    fn bind(&self, value: &Value, frame: &mut Frame<'_>) {
        match self {
            Pattern::Whole(local) => frame.locals[*local].clone_from(value),
            Pattern::Parts(_) => self.bind_parts(value.elements(), frame),
        }
    }

    fn bind_parts(&self, values: &[Value], frame: &mut Frame<'_>) {
        if let Pattern::Parts(parts) = self {
            frame.spend(parts.len());
            for (at, part) in parts.iter().enumerate() {
                part.bind(values.get(at).unwrap_or(&Value::Null), frame);
            }
        }
    }
}

fn is_true(value: Value) -> bool {
    matches!(value, Value::Bool(true))
}

impl Compiler {
    fn local(&mut self, var: Var) -> usize {
        let next = self.locals.len();
        *self.locals.entry(var).or_insert(next)
    }

    fn table(&self, table: u32) -> Address {
        match (table as usize).checked_sub(self.shared_tables) {
            Some(at) => Address { store: OWN, at },
            None => Address {
                store: SHARED,
                at: table as usize,
            },
        }
    }

    fn block(&mut self, block: &[Action]) -> Exec {
        let mut size = 1;
        block
            .iter()
            .for_each(|it| it.expressions(|expr| expr.walk(&mut |_| size += 1)));
        // Four nodes of an expression take about as long as a statement.
        let steps = block.len() + 1 + size / 4;
        let actions: Vec<_> = block.iter().map(|it| self.action(it)).collect();
        Box::new(move |frame| {
            frame.spend(steps).then_some(()).ok_or(Exit::Runaway)?;
            let outcome = actions.iter().try_for_each(|action| action(frame));
            match frame.spend(0) {
                true => outcome,
                false => Err(Exit::Runaway),
            }
        })
    }

    fn action(&mut self, action: &Action) -> Exec {
        match action {
            Action::Set(var, value) => match self.state.get(var).copied() {
                Some(address) => self.store(value, move |frame, it| frame.set_state(address, it)),
                None => {
                    let (value, local) = (self.expr(value), self.local(*var));
                    effect(value, move |frame, it| frame.locals[local] = it)
                }
            },
            Action::Put(table, key, value) => {
                let (table, key) = (self.table(*table), self.key(key));
                self.store(value, move |frame, value| {
                    let key = Datum(key(frame));
                    frame.put(table, key, value);
                })
            }
            Action::If(branches) => {
                let compiled = |(condition, block): &(Expr, Vec<Action>)| {
                    (self.expr(condition), self.block(block))
                };
                let branches: Vec<_> = branches.iter().map(compiled).collect();
                Box::new(move |frame| {
                    let taken = branches
                        .iter()
                        .find(|(condition, _)| is_true(condition(frame)));
                    taken.map_or(Ok(()), |(_, block)| block(frame))
                })
            }
            Action::For(binder, over, block) => self.repetition(binder, over, block),
            Action::Return(None) => Box::new(|_| Err(Exit::Return(Value::Null))),
            Action::Return(Some(value)) => {
                let value = self.expr(value);
                Box::new(move |frame| Err(Exit::Return(value(frame))))
            }
            Action::Emit(result) => effect(self.expr(result), |frame, result| {
                // It is written out, and may be read again, which takes far longer than a statement.
                frame.spend(10);
                frame.spend_on(&result);
                frame.emitted.push(result);
            }),
            Action::Skip(reason) => {
                self.can_skip = true;
                let reason = self.expr(reason);
                Box::new(move |frame| Err(Exit::Skip(reason(frame))))
            }
        }
    }

    /// A sum that one bad event had made null would stay wrong after that event has left.
    fn store(
        &mut self,
        value: &Expr,
        apply: impl Fn(&mut Frame<'_>, Value) + Send + Sync + 'static,
    ) -> Exec {
        let (is_guarded, value) = (
            self.guards_state && matches!(value, Expr::Chain(..)),
            self.expr(value),
        );
        if !is_guarded {
            return effect(value, apply);
        }
        self.can_skip = true;
        Box::new(move |frame| match value(frame) {
            Value::Null => Err(Exit::Skip(NOT_A_NUMBER.into())),
            value => {
                apply(frame, value);
                Ok(())
            }
        })
    }

    fn repetition(&mut self, binder: &Binder, over: &Over, block: &[Action]) -> Exec {
        let (pattern, block) = (self.pattern(binder), self.block(block));
        let takes_apart = matches!(pattern, Pattern::Parts(_));
        let pairs = move |pairs: Vec<[Value; 2]>,
                          pattern: &Pattern,
                          block: &Exec,
                          frame: &mut Frame<'_>| {
            frame.spend(pairs.len());
            pairs.iter().try_for_each(|pair| {
                pattern.bind_parts(pair, frame);
                block(frame)
            })
        };
        let list = match over {
            Over::Elements(list) => self.expr(list),
            Over::Entries(table) => {
                let table = self.table(*table);
                return Box::new(move |frame| {
                    frame.spend(0).then_some(()).ok_or(Exit::Runaway)?;
                    let entries = frame
                        .table(table)
                        .iter()
                        .map(|(k, v)| [k.0.clone(), v.0.clone()]);
                    pairs(entries.collect(), &pattern, &block, frame)
                });
            }
        };
        Box::new(move |frame| match list(frame) {
            Value::Object(object) if takes_apart => {
                let fields = object.iter().map(|(k, v)| [k.clone().into(), v.clone()]);
                pairs(fields.collect(), &pattern, &block, frame)
            }
            list => list.elements().iter().try_for_each(|element| {
                pattern.bind(element, frame);
                block(frame)
            }),
        })
    }

    fn pattern(&mut self, binder: &Binder) -> Pattern {
        match binder {
            Binder::Whole(var) => Pattern::Whole(self.local(*var)),
            Binder::Parts(parts) => {
                Pattern::Parts(parts.iter().map(|it| self.pattern(it)).collect())
            }
        }
    }

    /// One part is itself, and several are a list.
    fn key(&mut self, parts: &[Expr]) -> Eval {
        match parts {
            [only] => self.weighed(only),
            _ => self.call(&Function::List, parts),
        }
    }

    /// For a value that will be gone through. Once the steps are used up it is null, which is quick.
    fn weighed(&mut self, expr: &Expr) -> Eval {
        let value = self.expr(expr);
        Box::new(move |frame| Some(value(frame)).filter(|it| frame.spend_on(it)).into())
    }

    fn all(&mut self, all: &[Expr]) -> Vec<Eval> {
        all.iter().map(|it| self.expr(it)).collect()
    }

    fn expr(&mut self, expr: &Expr) -> Eval {
        match expr {
            Expr::Const(value) => {
                let value = value.clone();
                Box::new(move |_| value.clone())
            }
            Expr::Var(var, path) => {
                let whole: Eval = match self.state.get(var).copied() {
                    Some(address) => Box::new(move |frame| frame.state(address).clone()),
                    None => {
                        let local = self.local(*var);
                        Box::new(move |frame| frame.locals[local].clone())
                    }
                };
                along(whole, path)
            }
            Expr::Get(inner, path) => along(self.expr(inner), path),
            Expr::Not(inner) => {
                let inner = self.expr(inner);
                Box::new(move |frame| (!is_true(inner(frame))).into())
            }
            Expr::And(all) => {
                let all = self.all(all);
                Box::new(move |frame| all.iter().all(|it| is_true(it(frame))).into())
            }
            Expr::Or(all) => {
                let all = self.all(all);
                Box::new(move |frame| all.iter().any(|it| is_true(it(frame))).into())
            }
            Expr::Quantified(it) => {
                let (all, local) = (it.all, self.local(it.var));
                let (list, condition) = (self.expr(&it.list), self.expr(&it.condition));
                let mut steps = 0;
                it.condition.walk(&mut |_| steps += 1);
                Box::new(move |frame| {
                    let is_settled = list(frame).elements().iter().any(|element| {
                        frame.locals[local].clone_from(element);
                        !frame.spend(steps) || is_true(condition(frame)) != all
                    });
                    (is_settled != all).into()
                })
            }
            Expr::Chain(first, rest) => {
                let first = self.expr(first);
                let rest: Vec<_> = rest.iter().map(|(op, it)| (*op, self.expr(it))).collect();
                Box::new(move |frame| {
                    let start = first(frame).as_number();
                    let apply = |total: Option<_>, (op, next): &(_, Eval)| {
                        arithmetic(*op, total?, next(frame).as_number()?)
                    };
                    rest.iter().fold(start, apply).into()
                })
            }
            Expr::Test(test) => self.test(test),
            Expr::Call(function, arguments) => self.call(function, arguments),
            Expr::Meta(..) | Expr::Subquery(_) => unreachable!("the checker refuses these here"),
        }
    }

    fn test(&mut self, test: &Test) -> Eval {
        let negated = test.negated;
        match &test.kind {
            TestKind::IsNull => {
                let operand = self.expr(&test.operand);
                Box::new(move |frame| operand(frame).is_null().into())
            }
            TestKind::Compare(comparison, right) => {
                let (comparison, sides) = (
                    *comparison,
                    [self.weighed(&test.operand), self.weighed(right)],
                );
                Box::new(move |frame| {
                    let (left, right) = (sides[0](frame), sides[1](frame));
                    let holds = compare(&left, comparison, &right);
                    (holds != negated && !(negated && (left.is_null() || right.is_null()))).into()
                })
            }
            // The rarer tests keep their one definition, with their sides as its variables.
            kind => {
                let is_costly = matches!(kind, TestKind::ComputedText(TextOp::Matches, _));
                let (mut outline, mut sides) = (Expr::Test(Box::new(test.clone())), Vec::new());
                outline.children_mut(|side| {
                    let var = Var(sides.len() as u32);
                    sides.push(self.weighed(side));
                    *side = Expr::Var(var, Path::default());
                });
                Box::new(move |frame| {
                    let world = Tables::new();
                    let mut scope = Scope::<Event>::new(&world);
                    (0..)
                        .zip(&sides)
                        .for_each(|(var, side)| scope.set(Var(var), side(frame)));
                    frame
                        .spend(usize::from(is_costly) * COSTLY)
                        .then(|| scope.get(&outline))
                        .into()
                })
            }
        }
    }

    fn call(&mut self, function: &Function, arguments: &[Expr]) -> Eval {
        let (arguments, steps) = match function {
            Function::Entry(table) => {
                let (table, key) = (self.table(*table), self.key(arguments));
                return Box::new(move |frame| {
                    let key = Datum(key(frame));
                    frame
                        .table(table)
                        .get(&key)
                        .map_or(0_i64.into(), |it| it.0.clone())
                });
            }
            Function::Entries(table) => {
                let table = self.table(*table);
                return Box::new(move |frame| frame.table(table).len().into());
            }
            // These only pick a value, or are paid for by the weight of what they build.
            Function::Get
            | Function::If
            | Function::Coalesce
            | Function::List
            | Function::Object(_) => (self.all(arguments), 0),
            Function::Extract(None)
            | Function::Language
            | Function::Stems
            | Function::Keywords
            | Function::Entities => (
                arguments.iter().map(|it| self.weighed(it)).collect(),
                COSTLY,
            ),
            _ => (arguments.iter().map(|it| self.weighed(it)).collect(), 0),
        };
        let only_picks = matches!(function, Function::Get | Function::If | Function::Coalesce);
        let function = function.clone();
        Box::new(move |frame| {
            let values: Vec<_> = arguments.iter().map(|it| it(frame)).collect();
            let outcome = frame
                .spend(steps)
                .then(|| call(&function, &values))
                .flatten();
            outcome.filter(|it| only_picks || frame.spend_on(it)).into()
        })
    }
}

fn effect(value: Eval, apply: impl Fn(&mut Frame<'_>, Value) + Send + Sync + 'static) -> Exec {
    Box::new(move |frame| {
        let value = value(frame);
        apply(frame, value);
        Ok(())
    })
}

fn along(whole: Eval, path: &Path) -> Eval {
    if path.segments().is_empty() {
        return whole;
    }
    let path = path.clone();
    Box::new(move |frame| {
        let whole = whole(frame);
        // A key is looked for in every element of a list.
        let is_key = matches!(path.segments()[0], harken_lang::Segment::Key(_));
        let steps = if is_key { whole.elements().len() } else { 0 };
        frame.spend(steps).then(|| path.read(&whole)).into()
    })
}
