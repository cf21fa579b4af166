//! An ensemble of any type that has `learn` and `classify`, which it runs as a subscription would.

use std::borrow::Cow;

use harken_lang::{Object, Time, Value};

use super::committee::{Committee, Members};
use crate::library::classify::{CLASSIFY, Classes, LEARN, grown};
use crate::{
    Argument, Call, Fault, Instance, ModelType, Output, Registry, RestoreError, Run, Settings,
    SetupError, state,
};

#[derive(Clone)]
pub(super) struct Foreign {
    /// A member that has learnt nothing.
    novice: Instance,
    members: Vec<Instance>,
    committee: Committee,
    classes: Classes,
    /// The last `learn` and `classify`.
    runs: [Option<Prepared>; 2],
}

/// A run of the members, with what it was prepared for.
#[derive(Clone)]
struct Prepared {
    run: Run,
    arguments: Vec<Argument>,
    time: Option<String>,
}

/// Those of `label` and `fields` that are set, and that the base takes.
fn passed_on(base: &ModelType, settings: &Settings) -> Vec<Argument> {
    let names = ["label", "fields"]
        .into_iter()
        .filter(|name| takes(base, name));
    let arguments = names.map(|name| (name.into(), settings.value(name).clone()));
    arguments
        .filter(|(_, value): &Argument| !value.is_null())
        .collect()
}

fn takes(base: &ModelType, name: &str) -> bool {
    base.parameters().iter().any(|it| it.name() == name)
}

impl Foreign {
    pub(super) fn new(settings: &Settings, registry: &Registry) -> Result<Foreign, SetupError> {
        let base = registry.find(settings.text("base"))?;
        // A base that is built on an ensemble of itself must not find itself.
        let mut others = registry.clone();
        others.remove(base.name());
        let mut arguments = passed_on(base, settings);
        let novice = others.instance_of(base, &arguments)?;
        if takes(base, "label") && settings.value("label").is_null() {
            // A run will name it.
            arguments.push(("label".into(), "label".into()));
        }
        for task in ["learn", "classify"] {
            novice
                .run(task, &arguments)
                .map_err(|error| error.causing(&format!("`{}` cannot be a base", base.name())))?;
        }
        let mut committee = Committee::new(settings, 1.0);
        let members = committee.convene(|_| novice.clone());
        Ok(Foreign {
            novice,
            members,
            committee,
            classes: Classes::default(),
            runs: [None, None],
        })
    }

    fn prepare(&mut self, task: usize, call: &Call<'_>) -> Result<(), Fault> {
        let arguments = passed_on(self.novice.kind(), call.settings());
        let time = call.settings().time_field();
        if !matches!(&self.runs[task], Some(it) if it.arguments == arguments && it.time.as_deref() == time)
        {
            let run = self.novice.run(["learn", "classify"][task], &arguments);
            let run = run.map_err(|error| Fault::Unfit(error.to_string()))?;
            self.runs[task] = Some(Prepared {
                run: run.within(call),
                arguments,
                time: time.map(String::from),
            });
        }
        Ok(())
    }

    /// What the members see. A base with no `fields` of its own is shown only those.
    fn shown<'a>(&self, event: &'a Value, settings: &Settings) -> Cow<'a, Value> {
        if settings.paths("fields").is_empty() || takes(self.novice.kind(), "fields") {
            return Cow::Borrowed(event);
        }
        let named = ["fields", "label"].into_iter().flat_map(|parameter| {
            let (paths, names) = settings.spelt_paths(parameter);
            names
                .iter()
                .zip(paths)
                .map(|(name, path)| (name.into(), path.read(event)))
        });
        Cow::Owned(
            named
                .filter(|(_, value)| !value.is_null())
                .collect::<Object>()
                .into(),
        )
    }

    pub(super) fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        let label = match call.task() {
            CLASSIFY => None,
            _ => Some(self.classes.read(event, call.settings())?),
        };
        self.prepare(CLASSIFY, call)?;
        if label.is_some() {
            self.prepare(LEARN, call)?;
        }
        let shown = self.shown(event, call.settings());
        let mut sitting = Sitting {
            novice: &self.novice,
            members: &mut self.members,
            runs: self.runs.each_ref().map(|it| it.as_ref().map(|it| &it.run)),
            classes: Cow::Borrowed(&self.classes),
            event: &shown,
            time: call.time(),
        };
        // Each member may predict a class that no label has shown.
        let mut tally = vec![0.0; self.classes.len() + self.committee.len()];
        self.committee.poll(&mut sitting, &mut tally)?;
        let verdict = (call.task() != LEARN).then(|| sitting.classes.verdict(event, &tally));
        if let Some(label) = label {
            let known = sitting.classes.search(&label);
            let class = known.unwrap_or_else(|_| sitting.classes.to_mut().admit(label));
            self.committee.teach(&mut sitting, class)?;
            if let Cow::Owned(classes) = sitting.classes {
                self.classes = classes;
            }
        }
        verdict.into_iter().for_each(|verdict| call.emit(verdict));
        Ok(())
    }

    pub(super) fn entries(&self) -> usize {
        self.classes.len()
            + self
                .members
                .iter()
                .map(|it| 1 + it.entries())
                .sum::<usize>()
    }

    pub(super) fn describe(&self) -> Value {
        self.committee
            .describe(self.members.iter().map(Instance::entries))
    }

    pub(super) fn save(&self) -> Vec<u8> {
        let members: Vec<_> = self.members.iter().map(Instance::save).collect();
        state::encode(&(&self.committee, &self.classes, members))
    }

    pub(super) fn restore(&mut self, _: u32, saved: &[u8]) -> Result<(), RestoreError> {
        let members: Vec<Vec<u8>>;
        (self.committee, self.classes, members) = state::decode(saved)?;
        self.members = vec![self.novice.clone(); self.committee.len()];
        let mut pairs = self.members.iter_mut().zip(&members);
        pairs.try_for_each(|(member, saved)| member.restore(saved))
    }
}

struct Sitting<'a> {
    novice: &'a Instance,
    members: &'a mut Vec<Instance>,
    runs: [Option<&'a Run>; 2],
    /// Changed only on a copy, until the event is sure to be taken.
    classes: Cow<'a, Classes>,
    event: &'a Value,
    time: Time,
}

impl Sitting<'_> {
    /// The last thing that a member emits.
    fn ask(&mut self, seat: usize, task: usize) -> Result<Option<Value>, Fault> {
        let (run, mut out) = (self.runs[task].expect("it was prepared"), Output::default());
        run.enter(&mut self.members[seat], self.event, self.time, &mut out);
        out.faults.pop().map_or(Ok(out.results.pop()), Err)
    }
}

impl Members for Sitting<'_> {
    fn seat(&mut self, seat: usize, _: u64) {
        match self.members.get_mut(seat) {
            Some(member) => *member = self.novice.clone(),
            None => self.members.push(self.novice.clone()),
        }
    }

    fn vote(&mut self, seat: usize, scores: &mut Vec<f64>) -> Result<(), Fault> {
        scores.clear();
        if let Some(Value::Object(answer)) = self.ask(seat, CLASSIFY)?
            && let Some(label) = answer.get("prediction")
            && label.is_scalar()
            && self.classes.has_room_for(label)
        {
            let known = self.classes.search(label);
            let class = known.unwrap_or_else(|_| self.classes.to_mut().admit(label.clone()));
            *grown(scores, class) = 1.0;
        }
        Ok(())
    }

    fn teach(&mut self, seat: usize, times: u32) -> Result<(), Fault> {
        (0..times).try_for_each(|_| self.ask(seat, LEARN).map(drop))
    }
}
