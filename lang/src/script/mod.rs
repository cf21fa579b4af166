//! A file of subscriptions, compiled as it is read.
//!
//! Cost: memory for a few batches of statements, however long the file. A long one is compiled on
//! all cores, and still comes out in order.

mod split;

use std::collections::VecDeque;
use std::io::BufRead;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

pub(crate) use split::Statements;

use crate::check::Context;
use crate::diagnostic::{Code, Source};
use crate::limits::DECLARATIONS;
use crate::{Diagnostic, Library, Name, Statement, Subscription, Text, Value};

const BATCH_BYTES: usize = 48 << 10;

type Compiled = Result<Statement, Diagnostic>;

enum Piece {
    /// To be compiled on any thread.
    Text(Source),
    /// One that later statements may name, and so has been compiled at once.
    Done(Compiled),
    /// What names mean from here on.
    Context(Arc<Context>),
}

/// The statements of a file, or one bare query. Each is compiled, or refused, on its own, and may
/// name what was declared before it.
///
/// As an iterator it gives the subscriptions, which hold the declarations that they use.
/// [`Script::statements`] gives the declarations too.
pub struct Script<R> {
    statements: Statements<R>,
    context: Arc<Context>,
    unnamed: Name,
    working: VecDeque<JoinHandle<Vec<Compiled>>>,
    ready: std::vec::IntoIter<Compiled>,
    read: usize,
    /// How many of those that were read declare nothing.
    queries: usize,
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
            queries: 0,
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

    /// Gives each of these a value.
    pub fn bind_all(self, parameters: &[(Text, Value)]) -> Script<R> {
        let all = parameters.iter();
        all.fold(self, |it, (name, value)| it.bind(name, value.clone()))
    }

    /// What the owner has declared before.
    pub fn library(mut self, library: Library) -> Script<R> {
        Arc::make_mut(&mut self.context).library = library;
        self
    }

    /// Every statement, in order.
    pub fn statements(mut self) -> impl Iterator<Item = Result<Statement, Diagnostic>> {
        std::iter::from_fn(move || self.statement())
    }

    /// The name of a bare query; `query` unless set.
    pub fn named(mut self, name: Name) -> Script<R> {
        self.unnamed = name;
        self
    }

    fn read_batch(&mut self) -> Vec<Piece> {
        let (mut batch, mut bytes, mut has_declared) = (Vec::new(), 0, false);
        while bytes < BATCH_BYTES && !self.ended {
            match self.statements.next() {
                Some(statement) => {
                    bytes += statement
                        .as_ref()
                        .map_or(BATCH_BYTES / 4, |it| it.text.len().max(64));
                    match statement {
                        Ok(source) if !split::declares(source.text.as_bytes()) => {
                            if std::mem::take(&mut has_declared) {
                                batch.push(Piece::Context(self.context.clone()));
                            }
                            batch.push(Piece::Text(source));
                            self.queries += 1;
                        }
                        other => {
                            has_declared = true;
                            batch.push(Piece::Done(other.and_then(|it| self.declare(it))));
                        }
                    }
                    self.read += 1;
                }
                None => self.ended = true,
            }
        }
        if self.read == 0 {
            let help = "a query looks like `from trades where price > 100`";
            let error = self
                .statements
                .error(Code::Syntax, "there is no query here".into(), help);
            batch.push(Piece::Done(Err(error)));
        }
        batch
    }

    fn declare(&mut self, source: Source) -> Compiled {
        let statement = Statement::compile(source, &self.context, &self.unnamed)?;
        let library = &mut Arc::make_mut(&mut self.context).library;
        let before = (library.len() >= DECLARATIONS).then(|| library.clone());
        match &statement {
            Statement::Declaration(it) => library.declare(it.clone()),
            Statement::Subscription(it) => library.set_view(&it.topic().name, it.is_view()),
        }
        let Some(before) = before.filter(|it| it.len() < library.len()) else {
            return Ok(statement);
        };
        *library = before;
        let message = format!("an owner has {DECLARATIONS} declarations and views at most");
        let help = "one model serves many keys, with `by`".into();
        Err(match statement {
            Statement::Declaration(it) => it.refusal(Code::Limit, it.place_of(&[]), message, help),
            Statement::Subscription(it) => it.refusal(Code::Limit, it.name_place(), message, help),
        })
    }

    fn statement(&mut self) -> Option<Compiled> {
        while self.ready.len() == 0 {
            self.refill()?;
        }
        Some(match self.ready.next()? {
            Ok(Statement::Subscription(it)) if !it.has_own_name() && self.queries > 1 => {
                let (message, help) = (
                    "among several queries, each needs a name",
                    "write `subscription NAME = from …;`",
                );
                Err(it.refusal(Code::Syntax, it.name_place(), message.into(), help.into()))
            }
            other => other,
        })
    }

    fn refill(&mut self) -> Option<()> {
        while !self.ended && (self.working.is_empty() || self.working.len() < cores()) {
            let (mut context, unnamed) = (self.context.clone(), self.unnamed.clone());
            let batch = self.read_batch();
            let compile = move || {
                let compiled = batch.into_iter().filter_map(|piece| match piece {
                    Piece::Text(source) => Some(Statement::compile(source, &context, &unnamed)),
                    Piece::Done(compiled) => Some(compiled),
                    Piece::Context(next) => {
                        context = next;
                        None
                    }
                });
                compiled.collect::<Vec<_>>()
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
    type Item = Result<Subscription, Diagnostic>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.statement()? {
                Ok(Statement::Declaration(_)) => {}
                Ok(Statement::Subscription(it)) => return Some(Ok(it)),
                Err(error) => return Some(Err(error)),
            }
        }
    }
}
