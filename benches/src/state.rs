//! How long checkpoints and bulk changes keep the engine from matching, and how long it takes to
//! restore one.

use std::time::Instant;

use harken_lang::{Name, Object, Script, Table, Time};
use harken_matcher::{Engine, Input, Mode, Past, Staged};

use crate::Outcome;
use crate::table::{self, figure};
use crate::workload::{Family, Workload};

const SLICE: usize = 200;

/// Each event is an entry of state. `#` stands for a subscription's number.
const STATES: [(&str, &str, u32); 5] = [
    (
        "keys of a window",
        "from a window tumbling 1d by k select k, count(), avg(v)",
        1,
    ),
    (
        "instants of one sliding window",
        "from a window sliding 1d select avg(v) as m having m < 0",
        1,
    ),
    (
        "attempts of one sequence",
        "from a then no b within 1d by k select k",
        1,
    ),
    (
        "attempts, ten to a subscription",
        "from a where v = # then no b within 1d by k select k",
        0,
    ),
    ("events of a join", "from a join b within 1d by k", 1),
];

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    /// How many subscriptions, entries of state, or rows; a bulk change is a tenth of it
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(100..))]
    size: u32,
}

pub(crate) fn run(&Options { size }: &Options) -> Outcome {
    table::begin(
        "Checkpoints",
        &format!(
            "With {} of each. Only the cut stops matching. The slowest of the next thousand events \
             copies what it changes, while the checkpoint is still held.",
            figure(size.into())
        ),
        &[
            "state",
            "cut, ms",
            "slowest event, ms",
            "encode, s",
            "MB",
            "restore, s",
        ],
    );
    let workload = Workload::new(Family::Alerts);
    let alerts: String = (0..size).map(|id| workload.statement(id)).collect();
    checkpoint("`alerts` subscriptions", engine_of(&alerts)?, 0)?;
    drop(alerts);
    for (name, query, copies) in STATES {
        let copies = if copies == 0 { size / 10 } else { copies };
        let statement = |id: u32| {
            format!(
                "subscription s{id} = {};",
                query.replace('#', &id.to_string())
            )
        };
        let mut engine = engine_of(&(0..copies).map(statement).collect::<String>())?;
        (0..size).try_for_each(|at| push(&mut engine, at, at, copies))?;
        checkpoint(name, engine, size)?;
    }
    let mut engine = Engine::new();
    engine.put_table(&Name::default(), &Name::default(), table_of(size)?);
    checkpoint("rows of a table", engine, 0)?;

    table::begin(
        "Bulk changes",
        "Milliseconds for which the engine does not match. Compiling and building are done ahead.",
        &["change", "at once", "slowest slice", "commit"],
    );
    let size = size / 10;
    let absence =
        |id| format!("subscription s{id} = from a where v = {id} then no b within 1h by k;");
    bulk(
        "`alerts`",
        &(0..size)
            .map(|id| workload.statement(id))
            .collect::<String>(),
    )?;
    bulk("sequences", &(0..size).map(absence).collect::<String>())?;
    tables(size * 10)
}

fn seconds<T>(call: impl FnOnce() -> T) -> (T, f64) {
    let began = Instant::now();
    (call(), began.elapsed().as_secs_f64())
}

fn engine_of(text: &str) -> Outcome<Engine> {
    let mut engine = Engine::new().state_cap(usize::MAX);
    let applied = engine.apply(Script::new("state.hk", text.as_bytes()), Mode::Add, 0);
    applied
        .map(|_| engine)
        .map_err(|errors| errors[0].to_string())
}

fn push(engine: &mut Engine, at: u32, key: u32, values: u32) -> Outcome {
    let json = format!(r#"{{"k":{key},"v":{}}}"#, key % values);
    let input = Input::new("a", json.as_bytes()).at(Time::from_nanos(at.into()));
    engine
        .push(input, &mut |_| {})
        .map_err(|bad| bad.to_string())
}

fn row(key: u32) -> Object {
    Object::from_iter([
        ("k".into(), i64::from(key).into()),
        ("name".into(), "someone".into()),
    ])
}

fn table_of(size: u32) -> Outcome<Table> {
    let mut table = Table::new("k");
    let filled = (0..size).try_for_each(|key| table.insert(row(key)));
    filled.map(|()| table).map_err(|error| error.to_string())
}

fn checkpoint(name: &str, mut engine: Engine, pushed: u32) -> Outcome {
    let (checkpoint, cut) = seconds(|| engine.checkpoint());
    let mut slowest = 0.0_f64;
    for at in 0..1000 {
        let (outcome, took) =
            seconds(|| push(&mut engine, pushed + at, at * (pushed / 1000), 1000));
        slowest = outcome.map(|()| slowest.max(took))?;
    }
    let (parts, encode) = seconds(|| checkpoint.into_parts());
    drop(engine);
    let (restored, restore) = seconds(|| Engine::restore(&parts));
    restored.map_err(|error| error.to_string())?;
    let megabytes = parts.iter().map(Vec::len).sum::<usize>() as f64 / 1e6;
    let figures = [cut * 1e3, slowest * 1e3, encode, megabytes, restore].map(figure);
    table::row(&[&[name.to_owned()], &figures[..]].concat());
    Ok(())
}

fn bulk(name: &str, text: &str) -> Outcome {
    let compiled = Script::new("bulk.hk", text.as_bytes()).collect::<Result<Vec<_>, _>>();
    let compiled = compiled.map_err(|error| error.to_string())?;
    let name = format!("{} {name}", figure(compiled.len() as f64));
    let (mut engine, mut staged) = (Engine::live(), Staged::new(compiled.clone()));
    let (applied, at_once) = seconds(|| engine.apply(compiled.into_iter().map(Ok), Mode::Add, 0));

    let (mut engine, mut slowest, mut has_more) = (Engine::live(), 0.0_f64, true);
    while has_more {
        let took;
        (has_more, took) = seconds(|| engine.stage(&mut staged, SLICE));
        slowest = slowest.max(took);
    }
    let (committed, commit) = seconds(|| engine.commit(&mut staged, Mode::Add, 0, Past::Unseen));
    applied
        .and(committed)
        .map_err(|errors| errors[0].to_string())?;
    let [at_once, slowest, commit] = [at_once, slowest, commit].map(|it| figure(it * 1e3));
    table::row(&[name, at_once, slowest, commit]);
    Ok(())
}

fn tables(size: u32) -> Outcome {
    let (mut engine, name) = (Engine::new(), Name::default());
    engine.put_table(&name, &name, table_of(size)?);
    let (table, checkpoint) = (table_of(size)?, engine.checkpoint());
    let (outcome, set) = seconds(|| engine.set_row(&name, &name, row(0)));
    outcome.map_err(|refusal| refusal.to_string())?;
    drop(checkpoint);
    let ((), put) = seconds(|| engine.put_table(&name, &name, table));
    for (change, took) in [
        ("one row of a table that a checkpoint holds", set),
        ("all its rows", put),
    ] {
        table::row(&[change, &figure(took * 1e3), "–", "–"]);
    }
    Ok(())
}
