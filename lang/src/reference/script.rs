//! Declared aggregates, read statement by statement off the checked tree.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::ControlFlow;

use crate::eval::{Scope, World};
use crate::ir::{Action, Aggregate, Binder, Declared, Function, Over, Routine};
use crate::{Event, Table, TableName, Value, limits};

/// It would not end, or would not fit into memory.
pub(super) struct Runaway;

/// One aggregate over one window. Each member is known by a number, and has a list of arguments.
pub(super) struct Folding<'r> {
    routine: &'r Routine,
    members: Vec<([usize; 2], Value)>,
    first: Vec<Value>,
    state: Vec<Value>,
    tables: Entries,
}

/// By table.
struct Entries(RefCell<Vec<HashMap<Value, Value>>>);

impl World<Event> for Entries {
    fn table(&self, _: &TableName) -> Option<&Table> {
        None
    }

    fn entry(&self, function: &Function, key: &[Value]) -> Value {
        let tables = self.0.borrow();
        match function {
            Function::Entry(table) => {
                let found = tables[*table as usize].get(&key_of(key.to_vec()));
                found.cloned().unwrap_or(0_i64.into())
            }
            Function::Entries(table) => tables[*table as usize].len().into(),
            _ => Value::Null,
        }
    }
}

fn key_of(mut parts: Vec<Value>) -> Value {
    match parts.len() {
        1 => parts.remove(0),
        _ => parts.into_iter().collect(),
    }
}

impl<'r> Folding<'r> {
    pub(super) fn new(aggregate: &'r Aggregate) -> Option<Folding<'r>> {
        let Declared::Aggregate(routine) = aggregate.declared.as_ref()?.declared() else {
            return None;
        };
        Some(Folding::of(routine))
    }

    fn of(routine: &'r Routine) -> Folding<'r> {
        let tables = Entries(RefCell::new(vec![
            HashMap::new();
            routine.memory.tables.len()
        ]));
        let mut scope = Scope::new(&tables);
        let first = routine.memory.state.iter().map(|(_, var, first)| {
            let value = scope.get(first);
            scope.set(*var, value.clone());
            value
        });
        let first: Vec<_> = first.collect();
        drop(scope);
        Folding {
            routine,
            members: Vec::new(),
            state: first.clone(),
            first,
            tables,
        }
    }

    /// The value over `members`, which lack only the oldest of those that it was last given.
    pub(super) fn value(
        &mut self,
        mut members: Vec<([usize; 2], Value)>,
    ) -> Result<Value, Runaway> {
        members.retain(|(_, it)| !it.is_null() && !it.elements().contains(&Value::Null));
        let routine = self.routine;
        let stays = |it: &([usize; 2], Value)| members.first().is_some_and(|new| it.0 >= new.0);
        let gone = self.members.iter().take_while(|it| !stays(it)).count();
        if gone > 0 {
            let expire = routine
                .expire
                .as_ref()
                .filter(|_| gone < self.members.len());
            for (_, arguments) in self.members.drain(..gone).collect::<Vec<_>>() {
                expire.map(|it| self.call(it, &arguments)).transpose()?;
            }
            let mut pairs = self.first.iter().zip(&self.state);
            if expire.is_none() || pairs.any(|(first, now)| now.is_null() && !first.is_null()) {
                *self = Folding::of(routine);
            }
        }
        for (at, (_, arguments)) in members.iter().enumerate().skip(self.members.len()) {
            let initialize = routine.initialize.as_ref().filter(|_| at == 0);
            self.call(initialize.unwrap_or(&routine.iterate), arguments)?;
        }
        self.members = members;
        self.call(
            routine.terminate.as_deref().unwrap_or_default(),
            &Value::Null,
        )
    }

    fn call(&mut self, block: &[Action], arguments: &Value) -> Result<Value, Runaway> {
        let mut call = Call {
            scope: Scope::new(&self.tables),
            tables: &self.tables,
            steps: 0,
        };
        let state = self.routine.memory.state.iter().map(|(_, var, _)| var);
        let given = self.routine.inputs.iter().zip(arguments.elements());
        for (var, value) in state.clone().zip(&self.state).chain(given) {
            call.scope.set(*var, value.clone());
        }
        let outcome = call.block(block).break_value();
        self.state = state
            .map(|var| call.scope.read(*var, &Default::default()))
            .collect();
        outcome.unwrap_or(Ok(Value::Null))
    }
}

struct Call<'a> {
    scope: Scope<'a, Event>,
    tables: &'a Entries,
    steps: usize,
}

/// Breaks with what is returned.
type Flow<T = ()> = ControlFlow<Result<Value, Runaway>, T>;

impl Call<'_> {
    fn spend(&mut self, steps: Option<usize>) -> Flow {
        self.steps = self.steps.saturating_add(steps.unwrap_or(usize::MAX));
        match self.steps > limits::STEPS {
            true => ControlFlow::Break(Err(Runaway)),
            false => ControlFlow::Continue(()),
        }
    }

    fn get(&mut self, expr: &crate::ir::Expr) -> Flow<Value> {
        let value = self.scope.get(expr);
        self.spend(value.weight())?;
        ControlFlow::Continue(value)
    }

    fn block(&mut self, block: &[Action]) -> Flow {
        self.spend(Some(1))?;
        block.iter().try_for_each(|action| self.action(action))
    }

    fn action(&mut self, action: &Action) -> Flow {
        match action {
            Action::Set(var, value) => {
                let value = self.get(value)?;
                self.scope.set(*var, value);
            }
            Action::Put(table, key, value) => {
                let mut parts = Vec::new();
                for part in key {
                    parts.push(self.get(part)?);
                }
                let (key, value) = (key_of(parts), self.get(value)?);
                let entries = &mut self.tables.0.borrow_mut()[*table as usize];
                match value.is_null() || value == 0_i64.into() {
                    true => entries.remove(&key),
                    false => entries.insert(key, value),
                };
            }
            Action::If(branches) => {
                if let Some((_, block)) = branches.iter().find(|it| self.scope.passes(&it.0)) {
                    self.block(block)?;
                }
            }
            Action::For(binder, over, block) => {
                for element in self.elements(binder, over)? {
                    self.bind(binder, &element);
                    self.block(block)?;
                }
            }
            Action::Return(None) => return ControlFlow::Break(Ok(Value::Null)),
            Action::Return(Some(value)) => return ControlFlow::Break(Ok(self.get(value)?)),
            Action::Emit(_) | Action::Skip(_) => unreachable!("only a task has these"),
        }
        ControlFlow::Continue(())
    }

    fn elements(&mut self, binder: &Binder, over: &Over) -> Flow<Vec<Value>> {
        let pair = |(key, value)| Value::from_iter::<[Value; 2]>([key, value]);
        ControlFlow::Continue(match over {
            Over::Entries(table) => {
                let mut entries = Vec::from_iter(self.tables.0.borrow()[*table as usize].clone());
                self.spend(Some(entries.len()))?;
                entries.sort_by(|a, b| a.0.order(&b.0));
                entries.into_iter().map(pair).collect()
            }
            Over::Elements(list) => match (binder, self.get(list)?) {
                (Binder::Parts(_), Value::Object(object)) => {
                    let fields = object
                        .iter()
                        .map(|(key, it)| (key.clone().into(), it.clone()));
                    fields.map(pair).collect()
                }
                (_, list) => list.elements().to_vec(),
            },
        })
    }

    fn bind(&mut self, binder: &Binder, value: &Value) {
        match binder {
            Binder::Whole(var) => self.scope.set(*var, value.clone()),
            Binder::Parts(parts) => {
                for (at, part) in parts.iter().enumerate() {
                    self.bind(part, value.elements().get(at).unwrap_or(&Value::Null));
                }
            }
        }
    }
}
