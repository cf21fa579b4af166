//! Checks an aggregate, a model type or a model. What a built-in type makes of its tasks and
//! parameters is not known here, so their places are noted for the one who knows.

use super::call::is_built_in;
use super::script::{Inside, Nature, taken};
use super::{Checked, Checker, Context, Findings};
use crate::diagnostic::{Code, Problem, nearest};
use crate::eval::constant;
use crate::ir::{Declared, Flow, ModelType, Setting, Task};
use crate::syntax::tree::{self, Kind, Member, Node, Word};
use crate::{DeclarationKind, Name, Value, limits};

pub(crate) fn declaration(
    name: &Word,
    written: &tree::Declared,
    context: &Context,
) -> Checked<(Name, Declared, Findings)> {
    let mut checker = Checker::new(context);
    let mut name = name.clone();
    // No variable may be the one that stands for a query's event.
    checker.fresh("");
    let declared = match written {
        tree::Declared::Aggregate(arguments, members) => {
            name.text = name.text.to_ascii_lowercase().into();
            if is_built_in(&name.text) {
                let message = format!("`{}` is a built-in function", name.text);
                return Err(
                    Problem::new(Code::NameTaken, name.span, message).help("choose another name")
                );
            }
            checker.script = Some(Box::default());
            Declared::Aggregate(Box::new(checker.routine(
                &name,
                Some(arguments),
                members,
            )?))
        }
        tree::Declared::ModelType(parameters, members) => {
            Declared::ModelType(checker.model_type(&name, parameters, members)?)
        }
        tree::Declared::Model(kind, settings) => {
            checker.type_named(kind)?;
            Declared::Model(kind.text.clone(), checker.settings(settings)?)
        }
    };
    let (checked, findings) = (super::name(&name)?, checker.finish());
    if findings.uses.reaches(&checked) {
        let message = format!("`{checked}` would be made of itself");
        return Err(
            Problem::new(Code::Cycle, name.span, message).help("give this one another name")
        );
    }
    if findings.uses.weight() >= limits::PARTS {
        let message = format!("a model is made of {} declarations at most", limits::PARTS);
        return Err(Problem::new(Code::Limit, name.span, message).help("nest fewer types"));
    }
    Ok((checked, declared, findings))
}

impl Checker<'_> {
    fn model_type(
        &mut self,
        name: &Word,
        parameters: &[(Word, Option<Node>)],
        members: &[Member],
    ) -> Checked<ModelType> {
        let mut kind = ModelType::default();
        let defaults = parameters
            .iter()
            .map(|(_, default)| default.as_ref().map(|it| self.setting(it)).transpose());
        let defaults: Vec<_> = defaults.collect::<Checked<_>>()?;
        let mut inside = Inside::default();
        inside.is_model = true;
        self.script = Some(Box::new(inside));
        for ((name, _), default) in parameters.iter().zip(defaults) {
            self.note(name);
            let var = self.introduce(name, Nature::Parameter)?;
            kind.parameters.push((name.text.clone(), var, default));
        }
        kind.memory = self.memory(members, Nature::Shared)?;
        self.inside().shared_tables = kind.memory.tables.len();
        self.inside().parameters.clear();
        let runnable: Vec<_> = members.iter().filter_map(runnable_name).collect();
        if runnable.is_empty() || runnable.len() > limits::PARTS {
            let message = format!("a model type has 1 to {} tasks and flows", limits::PARTS);
            return Err(Problem::new(Code::BadScript, name.span, message)
                .help("a task looks like `task learn { iterate { … } }`"));
        }
        for (at, name) in runnable.iter().enumerate() {
            if runnable[..at]
                .iter()
                .any(|earlier| earlier.text == name.text)
            {
                return Err(taken(name));
            }
        }
        for member in members {
            match member {
                Member::Task(name, members) => {
                    let routine = Box::new(self.routine(name, None, members)?);
                    kind.tasks.push((name.text.clone(), Task::Written(routine)));
                }
                Member::Borrowed(name, lender, task) => {
                    self.type_named(lender)?;
                    self.note(task);
                    let task = Task::Borrowed(lender.text.clone(), task.text.clone());
                    kind.tasks.push((name.text.clone(), task));
                }
                Member::Flow(name, written, using) => {
                    let script = self.script.take();
                    let using = self.settings(using)?;
                    self.script = script;
                    kind.flows
                        .push((name.text.clone(), flow(written, &runnable, &mut 0)?, using));
                }
                Member::State(_) | Member::Tables(_) | Member::Block(..) => {}
            }
        }
        Ok(kind)
    }

    /// Remembers where a name stands, for an error that is found later.
    pub(super) fn note(&mut self, word: &Word) {
        self.findings.places.push((word.text.clone(), word.span));
    }

    /// Takes a declaration of this name into use, if it is of one of these kinds.
    pub(super) fn use_declared(&mut self, name: &str, kinds: &[DeclarationKind]) -> bool {
        let found = self
            .context
            .library
            .get(name)
            .filter(|it| kinds.contains(&it.kind()));
        found
            .inspect(|it| self.findings.uses.declare((*it).clone()))
            .is_some()
    }

    fn type_named(&mut self, name: &Word) -> Checked<()> {
        self.note(name);
        self.use_declared(&name.text, &[DeclarationKind::ModelType]);
        super::name(name).map(drop)
    }

    /// One whose value a trigger binds later is left out.
    pub(super) fn settings(&mut self, written: &[tree::Setting]) -> Checked<Vec<Setting>> {
        let mut settings = Vec::new();
        for (name, node) in written {
            self.note(name);
            let open = self.open.as_ref().map(Vec::len);
            let value = self.setting(node)?;
            match self.open.as_ref().map(Vec::len) == open {
                true => settings.push((name.text.clone(), value)),
                false => self.findings.has_open_setting = true,
            }
        }
        Ok(settings)
    }

    fn setting(&mut self, node: &Node) -> Checked<Value> {
        self.in_setting = true;
        let checked = self.shown(node);
        self.in_setting = false;
        let Some(value) = constant(&checked?) else {
            let help = match &node.kind {
                Kind::Path(path) => format!("a name is passed as a text: \"{path}\""),
                _ => "it is read once, when there is no event yet".into(),
            };
            let message = "a parameter's value is a constant";
            return Err(Problem::new(Code::BadParameter, node.span, message).help(help));
        };
        // As in an ensemble's `base = "my_bayes"`.
        if let Some(name) = value.as_str() {
            self.use_declared(name, &[DeclarationKind::ModelType]);
        }
        Ok(value)
    }
}

fn runnable_name(member: &Member) -> Option<&Word> {
    match member {
        Member::Task(name, _) | Member::Borrowed(name, ..) | Member::Flow(name, ..) => Some(name),
        _ => None,
    }
}

fn flow(written: &tree::Flow, runnable: &[&Word], steps: &mut usize) -> Checked<Flow> {
    let mut all = |parts: &[tree::Flow]| {
        let checked = parts.iter().map(|it| flow(it, runnable, steps));
        checked.collect::<Checked<_>>()
    };
    let name = match written {
        tree::Flow::And(parts) => return Ok(Flow::And(all(parts)?)),
        tree::Flow::Then(parts) => return Ok(Flow::Then(all(parts)?)),
        tree::Flow::Named(name) => name,
    };
    *steps += 1;
    if *steps > limits::PARTS {
        return Err(
            Problem::new(Code::Limit, name.span, "this flow has too many steps").help("split it"),
        );
    }
    if runnable.iter().any(|it| it.text == name.text) {
        return Ok(Flow::Named(name.text.clone()));
    }
    let help = match nearest(&name.text, runnable.iter().map(|it| it.text.as_str())) {
        Some(other) => format!("did you mean `{other}`?"),
        None => {
            "a flow names tasks of its own type; borrow another's with `task a = other.a;`".into()
        }
    };
    let message = format!("there is no task `{}`", name.text);
    Err(Problem::new(Code::UnknownModel, name.span, message).help(help))
}
