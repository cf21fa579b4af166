//! Claims are held to the reference evaluator, and planted implications must be found.
//! `HARKEN_SEEDS=50` runs fifty times as many cases.

mod examples;
mod generate;
mod properties;

use harken_kinship::{Definition, Index};
use harken_lang::{Script, Subscription, Topic, Value};

fn compile(owner: &str, text: &str) -> Vec<Subscription> {
    let script = Script::new("test.hk", text.as_bytes()).owner(owner.parse().unwrap());
    let script = script.bind("two", 2_i64.into()).bind("ab", "ab".into());
    let script = script.bind("few", Value::from_iter([2_i64, 1]));
    let statements = script.statements();
    let compiled =
        statements.map(|it| it.unwrap_or_else(|error| panic!("{}", error.render(false))));
    compiled
        .filter_map(|it| it.subscription().cloned())
        .collect()
}

/// They are named `s0`, `s1` and so on.
fn compile_all(queries: &[impl AsRef<str>]) -> Vec<Subscription> {
    let named = queries.iter().enumerate();
    let named = named.map(|(at, it)| format!("subscription s{at} = {};\n", it.as_ref()));
    compile("ann", &String::from_iter(named))
}

fn index_of(all: &[Subscription]) -> Index {
    let mut index = Index::default();
    all.iter().for_each(|it| index.put(Definition::of(it)));
    index
}

fn topic(name: &str) -> Topic {
    Topic::from_subject(&format!("topics.{name}")).unwrap()
}
