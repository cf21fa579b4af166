//! A file of subscriptions, compiled as it is read.
//!
//! Cost: memory for a few batches of statements, however long the file. A long one is compiled on
//! all cores, and still comes out in order.

mod split;

use std::collections::VecDeque;
use std::io::BufRead;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use split::Statements;

use crate::check::Context;
use crate::diagnostic::{Code, Source};
use crate::{Diagnostic, Name, Subscription, Value};

const BATCH_BYTES: usize = 48 << 10;

type Compiled = Result<Subscription, Diagnostic>;

/// The subscriptions of a file, or one bare query. Each is compiled, or refused, on its own.
pub struct Script<R> {
    statements: Statements<R>,
    context: Arc<Context>,
    unnamed: Name,
    working: VecDeque<JoinHandle<Vec<Compiled>>>,
    ready: std::vec::IntoIter<Compiled>,
    read: usize,
    ended: bool,
}

impl<R: BufRead> Script<R> {
    /// Reads from `reader`. Diagnostics call it `origin`.
    pub fn new(origin: &str, reader: R) -> Script<R> {
        Script {
            statements: Statements::new(origin, reader),
            context: Arc::default(),
            unnamed: "query".parse().expect("it is one token"),
            working: VecDeque::new(),
            ready: Vec::new().into_iter(),
            read: 0,
            ended: false,
        }
    }

    /// Whose subscriptions these are; `default` unless set.
    pub fn owner(mut self, owner: Name) -> Script<R> {
        Arc::make_mut(&mut self.context).owner = owner;
        self
    }

    /// Gives `$name` a value.
    pub fn bind(mut self, name: &str, value: Value) -> Script<R> {
        Arc::make_mut(&mut self.context)
            .parameters
            .insert(name.into(), value);
        self
    }

    /// The name of a bare query; `query` unless set.
    pub fn named(mut self, name: Name) -> Script<R> {
        self.unnamed = name;
        self
    }

    fn read_batch(&mut self) -> Vec<Result<Source, Diagnostic>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES && !self.ended {
            match self.statements.next() {
                Some(statement) => {
                    bytes += statement
                        .as_ref()
                        .map_or(BATCH_BYTES / 4, |it| it.text.len().max(64));
                    batch.push(statement);
                    self.read += 1;
                }
                None => self.ended = true,
            }
        }
        if self.read == 0 {
            let help = "a query looks like `from trades where price > 100`";
            batch.push(Err(self.statements.error(
                Code::Syntax,
                "there is no query here".into(),
                help,
            )));
        }
        batch
    }

    fn refill(&mut self) -> Option<()> {
        while !self.ended && (self.working.is_empty() || self.working.len() < cores()) {
            let batch = self.read_batch();
            let (context, unnamed) = (self.context.clone(), self.unnamed.clone());
            let compile = move || {
                batch
                    .into_iter()
                    .map(|source| Subscription::compile(source?, &context, &unnamed))
                    .collect::<Vec<_>>()
            };
            if self.ended && self.working.is_empty() {
                self.ready = compile().into_iter();
                return Some(());
            }
            self.working.push_back(thread::spawn(compile));
        }
        let batch = self.working.pop_front()?.join();
        self.ready = batch
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            .into_iter();
        Some(())
    }
}

fn cores() -> usize {
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CORES.get_or_init(|| {
        thread::available_parallelism()
            .map_or(1, usize::from)
            .min(16)
    })
}

impl<R: BufRead> Iterator for Script<R> {
    type Item = Compiled;

    fn next(&mut self) -> Option<Compiled> {
        while self.ready.len() == 0 {
            self.refill()?;
        }
        Some(
            self.ready
                .next()?
                .and_then(|it| match it.has_own_name() || self.read == 1 {
                    true => Ok(it),
                    false => {
                        let (message, help) = (
                            "among several queries, each needs a name",
                            "write `subscription NAME = from …;`",
                        );
                        Err(it.refusal(Code::Syntax, it.name_place(), message.into(), help.into()))
                    }
                }),
        )
    }
}
