//! The value of an expression, given its variables.
//!
//! The reference evaluator, the engine and constant folding share this, and differ in their
//! [`World`]: where tables are, and how a subquery is answered.

mod effort;
mod function;
mod output;
mod test;

use std::sync::Arc;

pub use function::call;
pub use output::rank;
use smallvec::SmallVec;
pub use test::compare;

use crate::ir::{Arithmetic, Expr, Function, Meta, Subquery, Var};
use crate::text::Words;
use crate::{Event, Number, Object, Path, Table, TableName, Tables, Text, Time, Value};

/// An event, however it is held.
pub trait Document {
    /// What `path` reaches; null if nothing. The empty path is the whole event.
    fn field(&self, path: &Path) -> Value;
    /// Where it was published.
    fn subject(&self) -> &Text;
    /// When it happened.
    fn time(&self) -> Option<Time>;
    /// Names and values.
    fn headers(&self) -> &[(Text, Text)];
    /// Where it came from and what made it; null if that is not known.
    fn provenance(&self) -> Value {
        Value::Null
    }
}

/// The answer hangs on a range that is still open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending;

/// A value, unless it is not decided yet.
pub type Outcome<T = Value> = Result<T, Pending>;

/// All that an expression can ask about besides its variables.
pub trait World<D> {
    /// The table of this name.
    fn table(&self, name: &TableName) -> Option<&Table>;

    /// The view of this name, for a world that makes it when asked and so cannot lend it.
    fn made_view(&self, _name: &TableName) -> Option<Arc<Table>> {
        None
    }

    /// What a call of [`Function::Entry`] or [`Function::Entries`] gives, inside a declaration.
    fn entry(&self, _function: &Function, _key: &[Value]) -> Value {
        Value::Null
    }

    /// The words of `text`, which a world may remember.
    fn words(&self, text: &Text) -> Arc<Words> {
        Arc::new(Words::of(text))
    }

    /// Told of each test, sum and call: its work, in units of about 25 ns of one core.
    fn note_work(&self, _units: u64) {}

    /// Answers a subquery whose outer variables are bound in `scope`.
    fn subquery<'a>(&'a self, _subquery: &Subquery, _scope: &mut Scope<'a, D>) -> Outcome {
        Err(Pending)
    }
}

/// Tables alone make a world with no past and no future.
impl<D> World<D> for Tables {
    fn table(&self, name: &TableName) -> Option<&Table> {
        self.find(name)
    }
}

/// What the variables stand for. One that is not bound reads as null.
pub struct Scope<'a, D> {
    world: &'a dyn World<D>,
    /// Both by variable. No variable is ever both.
    events: SmallVec<[Option<&'a D>; 4]>,
    values: Vec<Value>,
}

impl<'a, D: Document> Scope<'a, D> {
    /// A scope with nothing bound.
    #[inline]
    pub fn new(world: &'a dyn World<D>) -> Scope<'a, D> {
        Scope {
            world,
            events: SmallVec::from_buf([None; 4]),
            values: Vec::new(),
        }
    }

    /// A scope in which `event` is the first step's.
    #[inline]
    pub fn of(world: &'a dyn World<D>, event: &'a D) -> Scope<'a, D> {
        Scope {
            world,
            events: SmallVec::from_buf([Some(event), None, None, None]),
            values: Vec::new(),
        }
    }

    /// Lets `var` stand for an event.
    #[inline]
    pub fn bind(&mut self, Var(var): Var, event: &'a D) {
        if self.events.len() <= var as usize {
            self.events.resize(var as usize + 1, None);
        }
        self.events[var as usize] = Some(event);
    }

    /// Lets `var` stand for a value.
    pub fn set(&mut self, Var(var): Var, value: Value) {
        if self.values.len() <= var as usize {
            self.values.resize_with(var as usize + 1, Value::default);
        }
        self.values[var as usize] = value;
    }

    /// The event that `var` stands for.
    #[inline]
    pub fn event(&self, var: Var) -> Option<&'a D> {
        *self.events.get(var.0 as usize)?
    }

    /// What `path` reaches in `var`.
    #[inline]
    pub fn read(&self, var: Var, path: &Path) -> Value {
        match self.event(var) {
            Some(event) => event.field(path),
            None => self
                .values
                .get(var.0 as usize)
                .map(|value| path.read(value))
                .into(),
        }
    }

    /// Whether a condition that does not look ahead holds.
    #[inline]
    pub fn passes(&mut self, condition: &Expr) -> bool {
        matches!(condition, Expr::Const(Value::Bool(true))) || self.holds(condition) == Ok(true)
    }

    /// The value of an expression that does not look ahead.
    pub fn get(&mut self, expr: &Expr) -> Value {
        self.value(expr).unwrap_or_default()
    }

    /// Whether a condition holds. `and` and `or` are decided as soon as one side settles them.
    pub fn holds(&mut self, condition: &Expr) -> Outcome<bool> {
        match condition {
            Expr::Test(test) => self.test(test),
            Expr::Not(inner) => Ok(!self.holds(inner)?),
            Expr::And(all) => settle(false, all.iter().map(|one| self.holds(one))),
            Expr::Or(all) => settle(true, all.iter().map(|one| self.holds(one))),
            Expr::Quantified(it) => {
                let list = self.value(&it.list)?;
                let outcomes = list.elements().iter().map(|element| {
                    self.set(it.var, element.clone());
                    self.holds(&it.condition)
                });
                settle(!it.all, outcomes)
            }
            _ => Ok(matches!(self.value(condition)?, Value::Bool(true))),
        }
    }

    /// The value of an expression.
    #[inline]
    pub fn value(&mut self, expr: &Expr) -> Outcome {
        match expr {
            Expr::Var(var, path) => Ok(self.read(*var, path)),
            _ => self.compute(expr),
        }
    }

    fn compute(&mut self, expr: &Expr) -> Outcome {
        Ok(match expr {
            Expr::Const(value) => value.clone(),
            Expr::Var(var, path) => self.read(*var, path),
            Expr::Meta(var, meta) => self.event(*var).map(|event| describe(event, *meta)).into(),
            Expr::Get(inner, path) => path.read(&self.value(inner)?),
            Expr::Chain(first, rest) => {
                self.world.note_work(effort::OPERATION * rest.len() as u64);
                let mut total = self.value(first)?.as_number();
                for (op, next) in rest {
                    let operands = total.zip(self.value(next)?.as_number());
                    total = operands.and_then(|(a, b)| arithmetic(*op, a, b));
                }
                total.into()
            }
            Expr::Call(function, arguments) => {
                let arguments = arguments.iter().map(|argument| self.value(argument));
                let arguments: SmallVec<[Value; 4]> = arguments.collect::<Outcome<_>>()?;
                self.world.note_work(effort::of_call(&arguments));
                match function {
                    Function::Lookup(name) => {
                        let row = |table: &Table| match name.is_view() {
                            true => table.get(&view_key(&arguments[0])?.into()),
                            false => table.get(&arguments[0]),
                        };
                        with_table(self.world, name, row).flatten().into()
                    }
                    Function::Entry(_) | Function::Entries(_) => {
                        self.world.entry(function, &arguments)
                    }
                    _ => function::call(function, &arguments).into(),
                }
            }
            Expr::Subquery(subquery) => self.world.subquery(subquery, self)?,
            Expr::Not(_) | Expr::And(_) | Expr::Or(_) | Expr::Test(_) | Expr::Quantified(_) => {
                self.holds(expr)?.into()
            }
        })
    }
}

fn with_table<D, T>(
    world: &dyn World<D>,
    name: &TableName,
    read: impl FnOnce(&Table) -> T,
) -> Option<T> {
    match world.table(name) {
        Some(table) => Some(read(table)),
        None => world.made_view(name).map(|view| read(&view)),
    }
}

/// A view's key as text. A list of one value is that value, and a longer one is its JSON.
pub fn view_key(key: &Value) -> Option<Text> {
    match key.elements() {
        [] => None,
        [only] => only.to_text(),
        _ => Some(key.to_string().into()),
    }
}

/// `decisive` if some outcome is; else pending if some is; else the opposite.
pub(crate) fn settle(
    decisive: bool,
    outcomes: impl Iterator<Item = Outcome<bool>>,
) -> Outcome<bool> {
    let mut otherwise = Ok(!decisive);
    for outcome in outcomes {
        match outcome {
            Ok(truth) if truth == decisive => return outcome,
            Ok(_) => {}
            Err(Pending) => otherwise = outcome,
        }
    }
    otherwise
}

fn describe(event: &impl Document, meta: Meta) -> Value {
    match meta {
        Meta::Time => event.time().map(Time::nanos).into(),
        Meta::Subject => event.subject().clone().into(),
        Meta::Provenance => event.provenance(),
        Meta::Headers => {
            // Reversed, so that the first of several values stands.
            let headers = event.headers().iter().rev().cloned();
            Object::from_iter(headers.map(|(name, value)| (name, value.into()))).into()
        }
    }
}

/// Nothing for a division by zero, or an outcome that is not finite.
#[inline]
pub fn arithmetic(op: Arithmetic, a: Number, b: Number) -> Option<Number> {
    match op {
        Arithmetic::Add => a.combine(b, i128::checked_add, |a, b| a + b),
        Arithmetic::Subtract => a.combine(b, i128::checked_sub, |a, b| a - b),
        Arithmetic::Multiply => a.combine(b, i128::checked_mul, |a, b| a * b),
        Arithmetic::Divide => a.combine(
            b,
            |a, b| (a.checked_rem(b)? == 0).then(|| a / b),
            |a, b| a / b,
        ),
        Arithmetic::Remainder => a.combine(b, i128::checked_rem, |a, b| a % b),
    }
}

/// The value of an expression that reads no event and no table.
pub(crate) fn constant(expr: &Expr) -> Option<Value> {
    if let Expr::Const(value) = expr {
        return Some(value.clone());
    }
    let closed = !expr.reads_world() && expr.free_vars().is_empty();
    closed.then(|| Scope::<Event>::new(&Tables::new()).get(expr))
}
