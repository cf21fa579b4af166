//! Which subscriptions have lately given the results that one has.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use harken_lang::{Object, Topic, Value};
use harken_sdk::wire::reply::Stored;

/// Of the subscription's own results, the newest.
const COMPARED: usize = 256;
/// They overlap if one in this many results is shared, of the one that has fewer.
const SHARE: usize = 4;
/// One shared result is no sign: an event may have hundreds.
const FEWEST: usize = 2;

/// `recent` has the results of all topics, in the order of their ids.
pub(super) fn sharing_results(
    topic: &Topic,
    recent: &[(Topic, Stored)],
    is_readable: impl Fn(&Topic) -> bool,
) -> BTreeSet<Topic> {
    let own = recent.iter().rev().filter(|it| it.0 == *topic);
    let own = Vec::from_iter(own.take(COMPARED).map(|it| &it.1));
    let mut by_time = HashMap::<&str, Vec<_>>::new();
    for result in &own {
        by_time
            .entry(&result.time)
            .or_default()
            .extend(fields(result));
    }
    let entry_of = |it: &Stored| (it.id.epoch, it.id.sequence);
    let since = own.last().map(|it| entry_of(it));
    // By topic: its results, and how many of them are shared.
    let mut counts = BTreeMap::<&Topic, (usize, usize)>::new();
    for (other, result) in recent
        .iter()
        .filter(|it| it.0 != *topic && is_readable(&it.0))
    {
        let is_shared = (by_time.get(result.time.as_str())).is_some_and(|all| {
            fields(result).is_some_and(|it| all.iter().any(|own| agree(own, &it)))
        });
        if is_shared || Some(entry_of(result)) >= since {
            let (all, shared) = counts.entry(other).or_default();
            (*all, *shared) = (*all + 1, *shared + usize::from(is_shared));
        }
    }
    counts.retain(|_, (all, shared)| *shared >= FEWEST && *shared * SHARE >= own.len().min(*all));
    counts.into_keys().cloned().collect()
}

fn fields(result: &Stored) -> Option<Arc<Object>> {
    match Value::from_json(result.data.get().as_bytes()) {
        Ok(Value::Object(fields)) if !result.failed => Some(fields),
        _ => None,
    }
}

/// They may have different columns, but have one in common, and differ in none.
fn agree(a: &Object, b: &Object) -> bool {
    let common = a.iter().filter_map(|(name, it)| Some(b.get(name)? == it));
    let mut common = common.peekable();
    common.peek().is_some() && common.all(|is_equal| is_equal)
}
