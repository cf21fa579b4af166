//! The built-in types on generated streams, beside slow and obvious references.

mod bursts;
mod change;
mod classifiers;
mod communities;
mod flows;
mod itemsets;
mod kmeans;
mod setup;
mod state;

use std::collections::VecDeque;

use harken_lang::{Path, Time, Value};
use harken_mining::{Argument, Fault, Instance, Output, Registry, Run, Taken};

/// Reads `serde_json::json!` syntax as a value.
#[macro_export]
macro_rules! value {
    ($($json:tt)+) => {
        serde_json::from_value::<harken_lang::Value>(serde_json::json!($($json)+)).unwrap()
    };
}

fn arguments(object: Value) -> Vec<Argument> {
    let Value::Object(object) = object else {
        panic!("arguments are an object");
    };
    (*object).clone().into_iter().collect()
}

fn field(event: &Value, name: &str) -> Value {
    name.parse::<Path>().unwrap().read(event)
}

fn number(event: &Value, name: &str) -> f64 {
    field(event, name).as_number().unwrap().to_f64()
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..proptest::test_runner::Config::with_cases(cases)
    }
}

/// A private instance behind a window of rows.
#[derive(Clone)]
struct Driver {
    model: Instance,
    run: Run,
    rows: usize,
    window: VecDeque<(Value, Time, Taken)>,
}

impl Driver {
    /// `name` is `TYPE.TASK`.
    fn new(name: &str, using: Value) -> Driver {
        Driver::among(&Registry::new(), name, using)
    }

    fn among(registry: &Registry, name: &str, using: Value) -> Driver {
        let (kind, task) = name.split_once('.').unwrap();
        let model = registry.instance(kind, &arguments(using)).unwrap();
        let run = model.run(task, &[]).unwrap();
        Driver {
            model,
            run,
            rows: usize::MAX,
            window: VecDeque::new(),
        }
    }

    fn rows(self, rows: usize) -> Driver {
        Driver { rows, ..self }
    }

    /// Shares the instance with another task.
    fn switch(&self, task: &str) -> Driver {
        Driver {
            run: self.model.run(task, &[]).unwrap().id(1),
            rows: usize::MAX,
            ..self.clone()
        }
    }

    fn offer(&mut self, event: &Value) -> Output {
        let mut out = Output::default();
        if self.window.len() == self.rows {
            self.pop(&mut out);
        }
        let time = Time::from_value(&field(event, "time")).unwrap_or_default();
        let taken = self.run.enter(&mut self.model, event, time, &mut out);
        if self.rows < usize::MAX {
            self.window.push_back((event.clone(), time, taken));
        }
        out
    }

    fn pop(&mut self, out: &mut Output) {
        if let Some((event, time, taken)) = self.window.pop_front() {
            self.run.leave(&mut self.model, &event, time, taken, out);
        }
    }

    fn feed<'a>(&mut self, events: impl IntoIterator<Item = &'a Value>) -> Vec<Value> {
        events
            .into_iter()
            .flat_map(|event| faultless(self.offer(event)))
            .collect()
    }

    fn try_report(&mut self) -> Output {
        let mut out = Output::default();
        self.run.report(&mut self.model, Time::default(), &mut out);
        out
    }

    fn report(&mut self) -> Vec<Value> {
        faultless(self.try_report())
    }

    /// Why `event` does not fit. It must have changed nothing.
    fn refusal(&mut self, event: Value) -> String {
        let (before, out) = (self.model.save(), self.offer(&event));
        assert_eq!(
            (out.results, self.model.save()),
            (vec![], before),
            "{event}"
        );
        match &out.faults[..] {
            [Fault::Unfit(reason)] => reason.clone(),
            other => panic!("{event} gave {other:?}"),
        }
    }
}

fn faultless(out: Output) -> Vec<Value> {
    assert_eq!(out.faults, []);
    out.results
}
