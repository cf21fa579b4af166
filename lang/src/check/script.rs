//! Checks the statements of aggregates and tasks.
//!
//! Every name is a variable or a table, so a misspelling is an error and not a missing field.

use super::{Checked, Checker, Role};
use crate::diagnostic::{Code, Problem, Span, nearest};
use crate::ir::{Action, Binder, Block, Expr, Function, Memory, Over, Routine, Var};
use crate::syntax::tree::{self, Kind, Member, Node, Phase, Word};
use crate::{Path, Segment, Text};

/// What the checker knows inside an aggregate or a model type.
#[derive(Default)]
pub(super) struct Inside {
    pub is_model: bool,
    phase: Option<Phase>,
    /// Those in sight, each with the number of parts that its keys have had.
    tables: Vec<(Text, Option<(usize, Span)>)>,
    /// The names in sight, innermost last.
    names: Vec<(Text, Var, Nature)>,
    /// How many of the tables are the model type's.
    pub shared_tables: usize,
    changes_model: bool,
    pub parameters: Vec<Text>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nature {
    Parameter,
    Input,
    Shared,
    Own,
    Local,
}

const EVENT: Text = Text::new_inline("event");

pub(super) fn refuse(span: Span, message: impl ToString, help: impl Into<String>) -> Problem {
    Problem::new(Code::BadScript, span, message).help(help)
}

impl Checker<'_> {
    pub(super) fn inside(&mut self) -> &mut Inside {
        self.script
            .as_mut()
            .expect("a declaration is being checked")
    }

    /// Refuses what only a query has: other events, the catalog's tables, and the like.
    pub(super) fn outside_scripts(&self, what: &str, span: Span) -> Checked<()> {
        if self.script.is_none() {
            return Ok(());
        }
        let message = format!("{what} cannot stand in a declaration");
        Err(Problem::new(Code::Misplaced, span, message)
            .help("compute it in the query, and hand it over as an argument or a column"))
    }

    pub(super) fn introduce(&mut self, name: &Word, nature: Nature) -> Checked<Var> {
        let hides_local = |(known, _, was): &(Text, Var, Nature)| {
            *known == name.text && (*was, nature) != (Nature::Local, Nature::Local)
        };
        if self.inside().names.iter().any(hides_local) || self.own_table(&name.text).is_some() {
            return Err(taken(name));
        }
        if self.names.len() >= crate::limits::VARIABLES {
            return Err(too_many(name.span));
        }
        let var = self.declare(Some(name), Role::Value);
        self.inside().names.push((name.text.clone(), var, nature));
        Ok(var)
    }

    /// Forgets the names that `check` introduces.
    fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let outer = self.inside().names.len();
        let checked = check(self)?;
        for (name, ..) in self.inside().names.split_off(outer) {
            self.hide(&name);
        }
        Ok(checked)
    }

    pub(super) fn memory(&mut self, members: &[Member], nature: Nature) -> Checked<Memory> {
        let mut memory = Memory::default();
        for member in members {
            match member {
                Member::State(variables) => {
                    for (name, first) in variables {
                        let first = first.as_ref().map(|it| self.data(it)).transpose()?;
                        let var = self.introduce(name, nature)?;
                        let first = first.unwrap_or(Expr::Const(crate::Value::Null));
                        memory.state.push((name.text.clone(), var, first));
                    }
                }
                Member::Tables(names) => {
                    for name in names {
                        if self.find(&name.text).is_some() || self.own_table(&name.text).is_some() {
                            return Err(taken(name));
                        }
                        if self.inside().tables.len() >= crate::limits::VARIABLES {
                            return Err(too_many(name.span));
                        }
                        self.inside().tables.push((name.text.clone(), None));
                        memory.tables.push(name.text.clone());
                    }
                }
                _ => {}
            }
        }
        Ok(memory)
    }

    /// An aggregate with these arguments, or with none given, a task.
    pub(super) fn routine(
        &mut self,
        name: &Word,
        arguments: Option<&[Word]>,
        members: &[Member],
    ) -> Checked<Routine> {
        let event = [Word {
            text: EVENT,
            span: name.span,
        }];
        let mut routine = Routine::default();
        let mut blocks: [Option<Block>; 4] = Default::default();
        let written = |wanted: bool| {
            members.iter().filter_map(move |member| match member {
                Member::Block(phase, span, actions) if (*phase == Phase::Terminate) == wanted => {
                    Some((*phase, *span, actions))
                }
                _ => None,
            })
        };
        let mut check_blocks = |it: &mut Self, terminates| {
            for (phase, span, actions) in written(terminates) {
                it.inside().phase = Some(phase);
                if blocks[phase as usize].replace(it.block(actions)?).is_some() {
                    return Err(refuse(span, "this block comes twice", "merge the two"));
                }
            }
            it.inside().phase = None;
            Ok(())
        };
        self.scoped(|it| {
            routine.memory = it.memory(members, Nature::Own)?;
            it.scoped(|it| {
                for input in arguments.unwrap_or(&event) {
                    routine.inputs.push(it.introduce(input, Nature::Input)?);
                }
                check_blocks(it, false)
            })?;
            check_blocks(it, true)
        })?;
        let [initialize, iterate, expire, terminate] = blocks;
        let lacks =
            |block, help| refuse(name.span, format!("`{}` has no {block}", name.text), help);
        if arguments.is_some() && !terminate.as_deref().is_some_and(returns) {
            let help = "say what it gives: `terminate { return total; }`";
            return Err(lacks("`terminate` that returns a value", help));
        }
        if iterate.is_none() && initialize.is_none() && (arguments.is_some() || terminate.is_none())
        {
            return Err(lacks(
                "`iterate`",
                "say what an event does: `iterate { … }`",
            ));
        }
        let inside = self.inside();
        inside.tables.truncate(inside.shared_tables);
        Ok(Routine {
            initialize,
            iterate: iterate.unwrap_or_default(),
            expire,
            terminate,
            changes_model: std::mem::take(&mut inside.changes_model),
            parameters: std::mem::take(&mut inside.parameters),
            ..routine
        })
    }

    fn block(&mut self, actions: &[tree::Action]) -> Checked<Block> {
        self.scoped(|it| actions.iter().map(|action| it.action(action)).collect())
    }

    fn action(&mut self, action: &tree::Action) -> Checked<Action> {
        use tree::Action as Written;
        let (is_model, phase) = (self.inside().is_model, self.inside().phase);
        Ok(match action {
            Written::Let(name, value) => {
                let value = self.shown(value)?;
                Action::Set(self.introduce(name, Nature::Local)?, value)
            }
            Written::Assign(name, key, operator, value) => {
                let value = self.shown(value)?;
                let updated = |old| match operator {
                    Some(operator) => Expr::Chain(Box::new(old), vec![(*operator, value)]),
                    None => value,
                };
                if key.is_empty() {
                    let var = self.assigned(name)?;
                    return Ok(Action::Set(var, updated(Expr::whole(var))));
                }
                let Some(table) = self.own_table(&name.text) else {
                    let help = format!("only a table has entries to set: `table {};`", name.text);
                    return Err(refuse(
                        name.span,
                        format!("`{}` is no table", name.text),
                        help,
                    ));
                };
                let is_shared = (table as usize) < self.inside().shared_tables;
                self.change(name, is_shared)?;
                self.parts(table, key.len(), name.span)?;
                let key = self.each(key, Self::data)?;
                let old = Expr::Call(Function::Entry(table), key.clone());
                Action::Put(table, key, updated(old))
            }
            Written::If(branches) => {
                let branches = branches.iter().map(|(condition, actions)| {
                    Ok((self.filter(condition.as_ref())?, self.block(actions)?))
                });
                Action::If(branches.collect::<Checked<_>>()?)
            }
            Written::For(binders, over, actions) => self.scoped(|it| {
                let (binder, over) = it.loop_head(binders, over)?;
                Ok(Action::For(binder, over, it.block(actions)?))
            })?,
            Written::Return(span, Some(_)) if phase != Some(Phase::Terminate) => {
                let help = "`return;` leaves any block; a task gives results with `emit { … };`";
                return Err(refuse(*span, "only `terminate` returns a value", help));
            }
            Written::Return(_, value) => {
                Action::Return(value.as_ref().map(|it| self.shown(it)).transpose()?)
            }
            Written::Emit(span, _) if !is_model => {
                let help = "an aggregate has one value, which `terminate` returns";
                return Err(refuse(*span, "only a task emits", help));
            }
            Written::Emit(_, result) => Action::Emit(self.data(result)?),
            Written::Skip(span, _)
                if !is_model || !matches!(phase, Some(Phase::Initialize | Phase::Iterate)) =>
            {
                let message = "only a task's `initialize` or `iterate` skips an event";
                return Err(refuse(*span, message, "`return;` leaves any block"));
            }
            Written::Skip(_, reason) => Action::Skip(self.data(reason)?),
        })
    }

    fn loop_head(&mut self, binders: &[tree::Binder], over: &Node) -> Checked<(Binder, Over)> {
        let table = self.table_in(over);
        let over = match table {
            Some(table) => Over::Entries(table),
            None => Over::Elements(self.data(over)?),
        };
        if let (Some(table), tree::Binder::Parts(span, parts)) = (table, &binders[0]) {
            self.parts(table, parts.len(), *span)?;
        }
        let mut checked = Vec::new();
        for binder in binders {
            let mut local = |name| self.introduce(name, Nature::Local).map(Binder::Whole);
            checked.push(match binder {
                tree::Binder::Whole(name) => local(name)?,
                tree::Binder::Parts(_, names) => {
                    Binder::Parts(names.iter().map(local).collect::<Checked<_>>()?)
                }
            });
        }
        Ok(match (table, checked.len()) {
            (None, 1) => (checked.remove(0), over),
            _ => (Binder::Parts(checked), over),
        })
    }

    fn assigned(&mut self, name: &Word) -> Checked<Var> {
        let mut names = self.inside().names.iter();
        let Some(&(_, var, nature)) = names.rfind(|(known, ..)| *known == name.text) else {
            let help = format!(
                "declare it first: `let {0} = …;` or `state {0} = …;`",
                name.text
            );
            return Err(self.unknown_variable(&name.text, name.span, help));
        };
        match nature {
            Nature::Parameter | Nature::Input => {
                let message = format!("`{}` is given, and cannot change", name.text);
                return Err(refuse(name.span, message, "copy it first, with `let`"));
            }
            Nature::Shared | Nature::Own => self.change(name, nature == Nature::Shared)?,
            Nature::Local => {}
        }
        Ok(var)
    }

    fn change(&mut self, name: &Word, is_shared: bool) -> Checked<()> {
        if self.inside().phase == Some(Phase::Terminate) {
            let message = format!("`terminate` cannot change `{}`", name.text);
            let help =
                "it runs at every report, so it only reads; keep what it computes with `let`";
            return Err(refuse(name.span, message, help));
        }
        self.inside().changes_model |= is_shared;
        Ok(())
    }

    fn own_table(&self, name: &str) -> Option<u32> {
        let mut tables = self.script.as_ref()?.tables.iter();
        tables.position(|it| it.0 == name).map(|at| at as u32)
    }

    /// The table that `node` is the bare name of.
    pub(super) fn table_in(&self, node: &Node) -> Option<u32> {
        match &node.kind {
            Kind::Path(path) => match path.segments() {
                [Segment::Key(name)] => self.own_table(name),
                _ => None,
            },
            _ => None,
        }
    }

    /// Holds all the keys of a table to one number of parts.
    fn parts(&mut self, table: u32, count: usize, span: Span) -> Checked<()> {
        let (name, known) = &mut self.inside().tables[table as usize];
        match *known.get_or_insert((count, span)) {
            (first, at) if first != count => {
                let message = format!("the keys of `{name}` differ in their number of parts");
                Err(refuse(span, message, "give every key the same parts")
                    .label(format!("{count} here"))
                    .related(at, format!("{first} here")))
            }
            _ => Ok(()),
        }
    }

    /// A path that begins with a variable, or with a table and a number.
    pub(super) fn variable(&mut self, path: &Path, span: Span) -> Checked<Expr> {
        let [Segment::Key(name), rest @ ..] = path.segments() else {
            unreachable!("a path begins with a name");
        };
        if let Some((var, _)) = self.find(name) {
            let inside = self.inside();
            if inside
                .names
                .contains(&(name.clone(), var, Nature::Parameter))
                && !inside.parameters.contains(name)
            {
                inside.parameters.push(name.clone());
            }
            return Ok(Expr::Var(var, rest.iter().cloned().collect()));
        }
        if let (Some(table), [Segment::Index(at), rest @ ..]) = (self.own_table(name), rest) {
            self.parts(table, 1, span)?;
            let key = vec![Expr::Const(i64::from(*at).into())];
            let entry = Box::new(Expr::Call(Function::Entry(table), key));
            return Ok(Expr::Get(entry, rest.iter().cloned().collect()));
        }
        let inside = self.inside();
        let help = match (inside.phase, inside.is_model) {
            (None, _) => "a first value reads only parameters and earlier state".into(),
            (Some(Phase::Terminate), _) => {
                "`terminate` has no event: keep what it needs in `state`".into()
            }
            (_, true) => format!("a field of the task's input is `event.{name}`"),
            (_, false) => {
                "an aggregate sees its arguments and its state, and no other field".into()
            }
        };
        Err(self.unknown_variable(name, span, help))
    }

    fn unknown_variable(&mut self, name: &str, span: Span, otherwise: String) -> Problem {
        if self.own_table(name).is_some() {
            let help =
                format!("write `{name}[key]`, `length({name})` or `for key, value in {name}`");
            return refuse(span, format!("the table `{name}` is not a value"), help);
        }
        let inside = self.inside();
        let known = inside.names.iter().map(|it| it.0.as_str());
        let help = match nearest(
            name,
            known.chain(inside.tables.iter().map(|it| it.0.as_str())),
        ) {
            Some(other) => format!("did you mean `{other}`?"),
            None => otherwise,
        };
        Problem::new(
            Code::UnknownName,
            span,
            format!("there is no `{name}` here"),
        )
        .help(help)
    }

    /// `table[key, …]`, or an element or a field that is chosen at run time.
    pub(super) fn entry(&mut self, base: &Node, key: &[Node], span: Span) -> Checked<Expr> {
        if self.script.is_none() {
            return Err(
                Problem::new(Code::Syntax, span, "an index is a whole number")
                    .help("write `x[0]`, or choose at run time with `get(x, n)`"),
            );
        }
        if let Some(table) = self.table_in(base) {
            self.parts(table, key.len(), span)?;
            return Ok(Expr::Call(
                Function::Entry(table),
                self.each(key, Self::data)?,
            ));
        }
        match (self.data(base)?, key) {
            (base, [key]) => Ok(Expr::Call(Function::Get, vec![base, self.data(key)?])),
            _ => Err(refuse(
                span,
                "only a table has keys of several parts",
                "declare one with `table`",
            )),
        }
    }

    /// `[a, b]`, or `{ *, name: value }`.
    pub(super) fn collection(&mut self, node: &Node) -> Checked<Expr> {
        if self.script.is_none() && !self.in_setting {
            let (message, help) = match node.kind {
                Kind::List(_) => ("a list stands in round brackets", "write `x in (1, 2)`"),
                _ => (
                    "a query builds no object",
                    "name columns: `select a as x, b as y`",
                ),
            };
            return Err(Problem::new(Code::Syntax, node.span, message).help(help));
        }
        let fields = match &node.kind {
            Kind::List(elements) => {
                return Ok(Expr::Call(
                    Function::List,
                    self.each(elements, Self::shown)?,
                ));
            }
            Kind::Object(fields) => fields,
            _ => unreachable!("it is a collection"),
        };
        let (mut names, mut values) = (Vec::new(), Vec::new());
        for (name, value) in fields {
            names.push(name.clone());
            values.push(match name {
                None if self.find(&EVENT).is_none() => {
                    let help = "it stands for the fields of a task's `event`, which `terminate` does not have";
                    return Err(refuse(value.span, "`*` has nothing to copy here", help));
                }
                _ => self.shown(value)?,
            });
        }
        Ok(Expr::Call(
            Function::Object(std::sync::Arc::new(names)),
            values,
        ))
    }
}

fn returns(block: &[Action]) -> bool {
    block.iter().any(|action| {
        matches!(action, Action::Return(Some(_)))
            || action.blocks().into_iter().any(|it| returns(it))
    })
}

pub(super) fn taken(name: &Word) -> Problem {
    let message = format!("`{}` already means something here", name.text);
    Problem::new(Code::NameTaken, name.span, message).help("choose another name")
}

fn too_many(span: Span) -> Problem {
    let message = format!(
        "a declaration has {} names at most",
        crate::limits::VARIABLES
    );
    Problem::new(Code::Limit, span, message).help("keep many values in a table")
}
