//! How a run drives tasks: flows, jobs and the cap.

use harken_lang::{Time, Value};
use harken_mining::{
    Call, Fault, Flow, Model, ModelType, Output, Parameter, Random, Registry, RestoreError, Task,
};

use crate::communities::planted;
use crate::{Driver, arguments, faultless, field, value};

/// Writes down its calls. Task `a` reports through a job, and `b` refuses the event 0.
#[derive(Clone, Default)]
struct Diary(Vec<String>);

impl Diary {
    fn note(&mut self, call: &Call<'_>, what: &str, event: &Value) {
        let (task, tag) = (["a", "b"][call.task()], call.settings().text("tag"));
        self.0
            .push(format!("{task}{tag} {what} {}", field(event, "n")));
    }
}

impl Model for Diary {
    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        if call.task() == 1 && field(event, "n") == value!(0) {
            return Err(Fault::Unfit("zero".into()));
        }
        self.note(call, "enter", event);
        Ok(())
    }

    fn leave(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        self.note(call, "leave", event);
        Ok(())
    }

    fn report(&mut self, call: &mut Call<'_>) -> Result<(), Fault> {
        match call.task() {
            0 => call.defer(vec![7]),
            _ => self.note(call, "report", &Value::Null),
        }
        Ok(())
    }

    fn resume(&mut self, call: &mut Call<'_>, outcome: &[u8]) -> Result<(), Fault> {
        call.emit(value!({"n": outcome[0]}));
        Ok(())
    }

    fn entries(&self) -> usize {
        self.0.len()
    }

    fn describe(&self) -> Value {
        self.0.join(", ").into()
    }

    fn save(&self) -> Vec<u8> {
        Vec::new()
    }

    fn restore(&mut self, _: u32, _: &[u8]) -> Result<(), RestoreError> {
        Ok(())
    }
}

fn diary(flow: Flow) -> ModelType {
    let task = |name| Task::new(name).forgetting().reporting();
    ModelType::new("diary", |_, _| Ok(Diary::default()))
        .parameter(Parameter::any("tag").or(""))
        .task(task("a").working(|input| vec![input[0] + 1]))
        .task(task("b"))
        .flow("flow", flow)
}

fn driver(flow: Flow) -> Driver {
    let mut registry = Registry::new();
    registry.add(diary(flow)).unwrap();
    Driver::among(&registry, "diary.flow", value!({}))
}

#[test]
fn an_event_leaves_only_the_tasks_that_took_it() {
    let mut both = driver(Flow::task("a").and(Flow::task("b"))).rows(1);
    assert_eq!(both.offer(&value!({"n": 0})).faults.len(), 1);
    both.feed(&[value!({"n": 1})]);
    assert_eq!(
        both.model.describe(),
        "a enter 0, a leave 0, a enter 1, b enter 1".into()
    );
}

#[test]
fn a_report_is_a_window_for_the_next_task_even_through_a_job() {
    let mut inline = driver(Flow::task("a").then(Flow::task("b")));
    let mut deferring = Driver {
        run: inline.run.clone().deferring(true),
        ..inline.clone()
    };
    assert_eq!(inline.report(), []);
    assert_eq!(
        inline.model.describe(),
        "b enter 8, b report null, b leave 8".into()
    );
    let mut out = deferring.try_report();
    assert_eq!(deferring.model.describe(), "".into());
    deferring.run.resume(
        &mut deferring.model,
        &out.jobs[0].work(),
        Time::default(),
        &mut out,
    );
    assert_eq!(deferring.model.describe(), inline.model.describe());
}

#[test]
fn a_runs_using_beats_a_flows() {
    let mut tagged =
        driver(Flow::task("a").and(Flow::task("b").using(arguments(value!({"tag": "!"})))));
    tagged.feed(&[value!({"n": 1})]);
    tagged.run = tagged
        .model
        .run("flow", &arguments(value!({"tag": "?"})))
        .unwrap();
    tagged.feed(&[value!({"n": 2})]);
    assert_eq!(
        tagged.model.describe(),
        "a enter 1, b! enter 1, a? enter 2, b? enter 2".into()
    );
}

#[test]
fn a_flow_must_be_finite_and_name_tasks() {
    for (name, expected) in [("flow", "names itself"), ("c", "has no task `c`")] {
        let error = Registry::new().add(diary(Flow::task("a").and(Flow::task(name))));
        assert!(error.unwrap_err().to_string().contains(expected));
    }
}

#[test]
fn the_cap_is_hit_by_the_entry_that_passes_it() {
    let mut capped = driver(Flow::task("a"));
    capped.run = capped.run.cap(2);
    capped.feed(&[value!({}), value!({})]);
    assert!(matches!(
        capped.offer(&value!({})).faults[..],
        [Fault::Capped(_)]
    ));
}

#[test]
fn jobs_that_are_saved_and_done_later_on_another_thread_give_the_same() {
    let edges = planted(&mut Random::new(1), &[0..20, 20..40, 40..60]);
    let times =
        Vec::from_iter((0..12_000).map(|nth| value!({"time": nth - (nth - 3000).clamp(0, 90)})));
    for (name, events) in [("communities.track", edges), ("bursts.detect", times)] {
        let mut inline = Driver::new(name, value!({}));
        let mut live = Driver {
            run: inline.run.clone().deferring(true),
            ..inline.clone()
        };
        let (mut expected, mut jobs, mut out) = (Vec::new(), Vec::new(), Output::default());
        for half in events.chunks(events.len().div_ceil(2)) {
            inline.feed(half);
            expected.extend(inline.report());
            live.feed(half);
            jobs.extend(live.try_report().jobs.iter().map(|job| job.save()));
        }
        for saved in jobs {
            let job = live.run.restore_job(&saved).unwrap();
            let outcome = std::thread::spawn(move || job.work()).join().unwrap();
            live.run
                .resume(&mut live.model, &outcome, Time::default(), &mut out);
        }
        assert!(!expected.is_empty() && faultless(out) == expected, "{name}");
    }
}

#[test]
fn two_windows_on_one_instance_keep_apart() {
    let mut first = Driver::new("association_rules.itemsets", value!({}));
    first.feed(&[value!({"items": "a"})]);
    let mut second = first.switch("itemsets");
    second.feed(&[value!({"items": "b"})]);
    assert_eq!(
        second.report(),
        [value!({"items": ["b"], "count": 1, "support": 1})]
    );
    second.run.close(&mut second.model);
    assert_eq!(second.model.save(), first.model.save());
}
