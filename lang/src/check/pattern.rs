//! Checks sequences and joins.

use super::{Checked, Checker, Role};
use crate::diagnostic::{Code, Problem, Span};
use crate::ir::{Expr, Mode, Reach, Sequence, Shape, Step, Var};
use crate::plan::{Split, simplified};
use crate::syntax::tree::{self, Node};
use crate::{Duration, Text};

const PREVIOUS: Text = Text::new_inline("previous");

impl Checker<'_> {
    pub(super) fn sequence(
        &mut self,
        first: &tree::Step,
        written: &tree::Pattern,
    ) -> Checked<(Step, Shape)> {
        let mut sequence = self.frame(first, written)?;
        let taken = taken_within(sequence.within);
        self.reach.insert(sequence.previous, taken);
        let all: Vec<_> = std::iter::once(first).chain(&written.steps).collect();
        for (at, written) in all.iter().enumerate() {
            let var = if at == 0 {
                Var::FIRST
            } else {
                self.further(written)?
            };
            // A step that is named `previous` keeps its name.
            let offers_previous =
                (at > 0 || written.times.is_some()) && self.find(&PREVIOUS).is_none();
            if offers_previous {
                self.show(&PREVIOUS, sequence.previous, Role::Event);
            }
            let mut step = self.step(written, var)?;
            if offers_previous {
                self.hide(&PREVIOUS);
            }
            if let Some(times) = &written.times {
                check_repetition(times, step.mode, all.get(at + 1).map(|next| next.mode))?;
                (step.times, step.or_more) = (Some(self.count(&times.count, 1)?), times.or_more);
            }
            match (&written.name, step.mode) {
                (Some(name), Mode::No) => self.show(&name.text, var, Role::Absent(written.span)),
                _ => self.steps.push((var, step.times.is_some())),
            }
            self.reach.insert(var, taken);
            self.warn_if_untied(&step, &sequence, written.span);
            sequence.steps.push(step);
        }
        Ok((
            sequence.steps.remove(0),
            Shape::Sequence(Box::new(sequence)),
        ))
    }

    pub(super) fn join(
        &mut self,
        first: &tree::Step,
        written: &tree::Pattern,
    ) -> Checked<(Step, Shape)> {
        let mut join = self.frame(first, written)?;
        let second = &written.steps[0];
        refuse_repetition(first)?;
        refuse_repetition(second)?;
        let first = self.step(first, Var::FIRST)?;
        // Either may come first, so the second condition is tested when both are there.
        let var = self.further(second)?;
        self.reach
            .extend([Var::FIRST, var].map(|var| (var, taken_within(join.within))));
        let step = self.step(second, var)?;
        self.warn_if_untied(&step, &join, second.span);
        join.steps.push(step);
        Ok((first, Shape::Join(Box::new(join))))
    }

    /// All but the steps.
    fn frame(&mut self, first: &tree::Step, written: &tree::Pattern) -> Checked<Sequence> {
        let with_each = std::iter::once(first)
            .chain(&written.steps)
            .find_map(|step| step.each.as_ref());
        if let Some((list, _)) = with_each {
            return Err(Problem::new(
                Code::BadSequence,
                list.span,
                "`each` cannot stand in a sequence or a join",
            )
            .help("make the rows in a subscription of their own, and read its topic"));
        }
        let names: Vec<_> = std::iter::once(first)
            .chain(&written.steps)
            .filter_map(|it| it.name.as_ref())
            .collect();
        self.later_steps = names.iter().map(|name| name.text.clone()).collect();
        let keys = written
            .keys
            .iter()
            .map(|key| self.shared_key(key, &names))
            .collect::<Checked<_>>()?;
        Ok(Sequence {
            steps: Vec::new(),
            within: self.duration(&written.within)?,
            keys,
            once: written.once,
            previous: self.fresh(PREVIOUS),
        })
    }

    fn shared_key(&mut self, node: &Node, names: &[&tree::Word]) -> Checked<Expr> {
        let hidden = (
            std::mem::take(&mut self.visible),
            std::mem::take(&mut self.later_steps),
        );
        let key = self.settled(node);
        (self.visible, self.later_steps) = hidden;
        let key = key?;
        let names_a_step = |expr: &Expr| match expr {
            Expr::Var(_, path) => {
                path.segments().len() > 1
                    && names
                        .iter()
                        .any(|it| path.first_keys().next().as_deref() == Some(&it.text))
            }
            _ => false,
        };
        if key.has_subquery() || key.contains(names_a_step) {
            return Err(Problem::new(Code::BadSequence, node.span, "a key is read from every step's event, by bare paths")
                .help("write `by user`; where the fields differ, tie them in a step: `where b.owner = a.user`"));
        }
        Ok(key)
    }

    fn further(&mut self, step: &tree::Step) -> Checked<Var> {
        if let Some(name) = step
            .name
            .as_ref()
            .filter(|name| self.find(&name.text).is_some())
        {
            return Err(Problem::new(
                Code::BadSequence,
                name.span,
                format!("two steps are named `{}`", name.text),
            )
            .help("give this one another name"));
        }
        Ok(self.declare(step.name.as_ref(), Role::Event))
    }

    fn warn_if_untied(&mut self, step: &Step, pattern: &Sequence, span: Span) {
        if step.var != Var::FIRST
            && pattern.keys.is_empty()
            && Split::of(&simplified(step.condition.clone()), step.var)
                .ties
                .is_empty()
        {
            let problem =
                Problem::new(Code::Untied, span, "no equality ties this step to the rest");
            self.warn(problem.help(
                "any event that fits it will do; to keep keys apart, add `by key` after `within`",
            ));
        }
    }
}

fn taken_within(back: Duration) -> Reach {
    Reach {
        back,
        ..Reach::default()
    }
}

fn check_repetition(times: &tree::Times, mode: Mode, following: Option<Mode>) -> Checked<()> {
    let (message, help) = match (mode, following) {
        (Mode::No, _) => (
            "a `no` step cannot repeat",
            "one such event is enough to end the attempt",
        ),
        (_, None | Some(Mode::No | Mode::Next)) if times.or_more => (
            "`or more` needs a plain `then` step to end it",
            "add that step, or leave out `or more`",
        ),
        _ => return Ok(()),
    };
    Err(Problem::new(Code::BadSequence, times.span, message).help(help))
}

pub(super) fn refuse_repetition(step: &tree::Step) -> Checked<()> {
    step.times.as_ref().map_or(Ok(()), |times| {
        Err(Problem::new(
            Code::BadSequence,
            times.span,
            "only a step of a sequence repeats",
        )
        .help("make it one: `times 3 within 5m`"))
    })
}

pub(super) fn absent(name: &str, span: Span, step: Span) -> Problem {
    Problem::new(
        Code::BadSequence,
        span,
        format!("`{name}` cannot be read after its step"),
    )
    .related(step, "this step says that there is no such event")
    .help("read one of the other steps")
}
