//! Checked aggregates and model types: statements over numbered variables.
#![allow(missing_docs)]

use super::{Expr, Var};
use crate::{Text, Value};

/// What lasts from one call to the next. [`Function::Entry`](super::Function::Entry) numbers the
/// tables of a model type first, and then those of the task.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// With their first values, which may read parameters and earlier state.
    pub state: Vec<(Text, Var, Expr)>,
    pub tables: Vec<Text>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Set(Var, Expr),
    /// A table, the parts of a key, and the value.
    Put(u32, Vec<Expr>, Expr),
    /// Runs the first branch whose condition holds. That of `else` is true.
    If(Vec<(Expr, Block)>),
    For(Binder, Over, Block),
    Return(Option<Expr>),
    Emit(Expr),
    /// Says why the event does not fit.
    Skip(Expr),
}

impl Action {
    /// Visits its own expressions, and not those of the blocks inside it.
    pub fn expressions<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        match self {
            Action::Put(_, key, value) => key.iter().chain([value]).for_each(visit),
            Action::If(branches) => branches.iter().for_each(|it| visit(&it.0)),
            Action::Set(_, one)
            | Action::For(_, Over::Elements(one), _)
            | Action::Return(Some(one))
            | Action::Emit(one)
            | Action::Skip(one) => visit(one),
            Action::For(_, Over::Entries(_), _) | Action::Return(None) => {}
        }
    }

    /// The blocks directly inside it.
    pub fn blocks(&self) -> Vec<&Block> {
        match self {
            Action::If(branches) => branches.iter().map(|it| &it.1).collect(),
            Action::For(.., block) => vec![block],
            _ => Vec::new(),
        }
    }
}

pub type Block = Vec<Action>;

/// What a loop calls an element, or the parts of one.
#[derive(Clone, Debug)]
pub enum Binder {
    Whole(Var),
    Parts(Vec<Binder>),
}

#[derive(Clone, Debug)]
pub enum Over {
    /// A list's elements. Taken apart, an object gives its keys with their values.
    Elements(Expr),
    /// Pairs of a key and its value, as they were when the loop began. A key of several parts is a
    /// list.
    Entries(u32),
}

/// An aggregate, or a task that is written out.
#[derive(Clone, Debug, Default)]
pub struct Routine {
    /// An aggregate's arguments, or a task's `event`.
    pub inputs: Vec<Var>,
    pub memory: Memory,
    pub initialize: Option<Block>,
    pub iterate: Block,
    pub expire: Option<Block>,
    pub terminate: Option<Block>,
    /// Whether it changes the state or the tables of its model type.
    pub changes_model: bool,
    /// The parameters of its model type that it reads.
    pub parameters: Vec<Text>,
}

#[derive(Clone, Debug, Default)]
pub struct ModelType {
    /// With their defaults.
    pub parameters: Vec<(Text, Var, Option<Value>)>,
    pub memory: Memory,
    pub tasks: Vec<(Text, Task)>,
    pub flows: Vec<(Text, Flow, Vec<Setting>)>,
}

#[derive(Clone, Debug)]
pub enum Task {
    Written(Box<Routine>),
    /// Another type, and its task.
    Borrowed(Text, Text),
}

#[derive(Clone, Debug)]
pub enum Flow {
    /// A task or a flow of the same type.
    Named(Text),
    And(Vec<Flow>),
    Then(Vec<Flow>),
}

/// `name = value`.
pub type Setting = (Text, Value);

/// What a declaration declares.
#[derive(Clone, Debug)]
pub enum Declared {
    Aggregate(Box<Routine>),
    ModelType(ModelType),
    /// Its type, and the parameters.
    Model(Text, Vec<Setting>),
}
