//! One declared aggregate over one window.
//!
//! Where all events leave at once, it holds its state and no event. Where they slide, it keeps
//! their arguments, and catches up when it is asked: `expire` for those that have left, and then
//! `iterate` for the new. So its value does not depend on when memory was freed.
//!
//! Cost: one call for each event that enters or leaves. Without `expire`, one call for each event
//! of the window whenever one has left.

use std::collections::VecDeque;

use harken_lang::ir::Declared;
use harken_lang::{Declaration, Value, limits};
use serde::{Deserialize, Serialize};

use super::compile::{Code, Exec};
use super::frame::{Exit, Frame, Store};
use crate::Fault;
use crate::state::Datum;

/// The running state of a declared aggregate. Every call must name the same declaration.
///
/// Events come in *panes*, which leave whole and oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Folding {
    /// None until an event has been folded in.
    store: Option<Store>,
    members: VecDeque<Member>,
    /// How many of those are in the store, and how many of these have left since.
    folded: usize,
    left: usize,
    /// The pane of events that were not kept.
    pane: Option<i64>,
    runaway: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Member {
    pane: i64,
    number: u64,
    arguments: Datum,
}

fn code(declaration: &Declaration) -> &Code {
    declaration.compiled(|declared| match declared {
        Declared::Aggregate(routine) => Code::plain(routine, Vec::new()),
        _ => unreachable!("only an aggregate is folded"),
    })
}

/// The calls for one event or one report. They share a cap on steps, since a window that is
/// computed afresh makes a call for each of its events.
struct Calls<'a> {
    code: &'a Code,
    steps: usize,
}

const REPORT_STEPS: usize = 10 * limits::STEPS;

impl Calls<'_> {
    fn of(declaration: &Declaration) -> Calls<'_> {
        Calls {
            code: code(declaration),
            steps: 0,
        }
    }

    fn run(
        &mut self,
        block: &Exec,
        store: &mut Store,
        arguments: &[Value],
    ) -> Result<Value, String> {
        if self.steps > REPORT_STEPS {
            return Err(format!(
                "took more than {REPORT_STEPS} steps for one result"
            ));
        }
        let mut shared = Store::default();
        let mut frame = Frame::new(self.code.locals, [&mut shared, store], false);
        frame.locals[..arguments.len()].clone_from_slice(arguments);
        let outcome = frame.run(block);
        self.steps = self.steps.saturating_add(frame.steps());
        match outcome {
            Err(Exit::Runaway) => Err(frame.excess()),
            Err(Exit::Return(value)) => Ok(value),
            Ok(()) | Err(Exit::Skip(_)) => Ok(Value::Null),
        }
    }

    fn fresh(&mut self) -> Result<Store, String> {
        let mut store = self.code.blank.clone();
        self.run(&self.code.start, &mut store, &[]).map(|_| store)
    }

    fn fold_in(&mut self, store: &mut Option<Store>, arguments: &Value) -> Result<(), String> {
        let block = self.code.entering(store.is_none());
        let store = match store {
            Some(store) => store,
            None => store.insert(self.fresh()?),
        };
        self.run(block, store, arguments.elements()).map(drop)
    }
}

fn has_null(arguments: &Value) -> bool {
    arguments.is_null() || arguments.elements().iter().any(Value::is_null)
}

impl Folding {
    /// Folds in the list of an event's arguments at once, for a window of one pane. An event with a
    /// null among them is left out.
    pub fn fold(&mut self, declaration: &Declaration, pane: i64, arguments: &Value) {
        if !has_null(arguments) && self.runaway.is_none() {
            self.pane = Some(pane);
            self.runaway = Calls::of(declaration)
                .fold_in(&mut self.store, arguments)
                .err();
        }
    }

    /// Keeps them instead. No pane may come after a later one; within one, `number` gives the order.
    pub fn keep(&mut self, pane: i64, number: u64, arguments: &Value) {
        if has_null(arguments) {
            return;
        }
        let later = self.members.iter().rev();
        let at = self.members.len()
            - later
                .take_while(|it| it.pane == pane && it.number > number)
                .count();
        let member = Member {
            pane,
            number,
            arguments: Datum(arguments.clone()),
        };
        self.members.insert(at, member);
        if at < self.folded {
            self.restart();
        }
    }

    /// Keeps, in pane 0, all that `other` keeps.
    pub fn merge(&mut self, other: &Folding) {
        self.restart();
        let theirs = other.members.iter().skip(other.left);
        self.members.extend(theirs.map(|it| Member {
            pane: 0,
            ..it.clone()
        }));
        self.members.make_contiguous().sort_by_key(|it| it.number);
    }

    /// Lets the panes before `pane` leave.
    pub fn evict(&mut self, pane: i64) {
        let is_whole = self.pane.take_if(|own| *own < pane).is_some();
        let staying = self.members.range(self.left..);
        let leaving = staying.take_while(|it| it.pane < pane).count();
        self.left += leaving;
        if is_whole || (leaving > 0 && self.left >= self.folded) {
            self.restart();
        }
    }

    fn restart(&mut self) {
        self.members.drain(..self.left);
        (self.store, self.folded, self.left) = (None, 0, 0);
    }

    /// What `terminate` returns for the events that are in the window.
    pub fn value(&mut self, declaration: &Declaration) -> Result<Value, Fault> {
        let outcome = match self.runaway.take() {
            Some(excess) => Err(excess),
            None => self.catch_up(&mut Calls::of(declaration)),
        };
        outcome.map_err(|excess| {
            let fault = Fault::Capped(format!("the aggregate `{}` {excess}", declaration.name()));
            self.runaway = Some(excess);
            fault
        })
    }

    fn catch_up(&mut self, calls: &mut Calls<'_>) -> Result<Value, String> {
        if self.left > 0 {
            self.expire(calls)?;
        }
        for member in self.members.range(self.folded..) {
            calls.fold_in(&mut self.store, &member.arguments.0)?;
        }
        self.folded = self.members.len();
        let terminate = calls.code.terminate.as_ref().expect("an aggregate has one");
        match &mut self.store {
            Some(store) => calls.run(terminate, store, &[]),
            None => {
                let mut blank = calls.fresh()?;
                calls.run(terminate, &mut blank, &[])
            }
        }
    }

    fn expire(&mut self, calls: &mut Calls<'_>) -> Result<(), String> {
        let (Some(expire), Some(store)) = (&calls.code.expire, &mut self.store) else {
            self.restart();
            return Ok(());
        };
        self.folded -= self.left;
        for member in self.members.drain(..std::mem::take(&mut self.left)) {
            calls.run(expire, store, member.arguments.0.elements())?;
        }
        // One text among numbers makes a sum null, and subtracting would never mend that.
        if store.state.iter().any(|it| it.0.is_null()) {
            let first = calls.fresh()?;
            let mut pairs = first.state.iter().zip(&store.state);
            if pairs.any(|(first, now)| now.0.is_null() && !first.0.is_null()) {
                self.restart();
            }
        }
        Ok(())
    }

    /// The events that it keeps, and the entries of its tables.
    pub fn entries(&self) -> usize {
        self.members.len() - self.left + self.store.as_ref().map_or(0, |it| it.entries() - 1)
    }
}
