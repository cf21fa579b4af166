//! The sources and fields that a definition names, and so gives away.

use harken_lang::ir::{Ending, Expr, Query, Shape};
use harken_lang::policy::Clearance;
use harken_lang::{Path, Pattern, Subscription, Topic};

#[derive(Debug)]
pub(crate) struct Reads {
    sources: Box<[Pattern]>,
    /// Of any source. The empty path is a whole event.
    paths: Box<[Path]>,
}

impl Reads {
    /// As written, since the simplifier may drop a test that the text still shows.
    pub(crate) fn of(subscription: &Subscription) -> Reads {
        let (mut sources, mut paths) = (Vec::new(), foldhash::HashSet::default());
        let template = subscription.template().map(|it| it.0);
        for query in template.into_iter().chain([subscription.checked()]) {
            sources.extend(query.sources());
            paths.extend(paths_of(query));
        }
        Reads {
            sources: sources.into(),
            paths: paths.into_iter().collect(),
        }
    }

    pub(crate) fn has_topic(&self) -> bool {
        (self.sources.iter()).any(|it| Topic::from_subject(it.as_str()).is_some())
    }

    pub(crate) fn are_open_to(&self, clearance: &Clearance) -> bool {
        (self.sources.iter()).all(|it| clearance.may_see_fields(it, &self.paths))
    }
}

fn paths_of(query: &Query) -> Vec<Path> {
    let mut events = Vec::from_iter(query.steps().map(|it| it.var));
    events.extend(query.subqueries().iter().map(|it| it.var));
    if let Shape::Sequence(it) | Shape::Join(it) = &query.shape {
        events.push(it.previous);
    }
    events.sort_unstable();
    let mut paths = Vec::new();
    query.expressions(|outer| {
        outer.walk(&mut |expr| match expr {
            Expr::Var(var, path) if events.binary_search(var).is_ok() => paths.push(path.clone()),
            _ => {}
        });
    });
    match query.ending.as_deref() {
        // Its parameters may name any field.
        Some(Ending::Run(_)) => paths.push(Path::default()),
        Some(Ending::View(key)) => paths.push(key.clone()),
        Some(Ending::Trigger(it)) => paths.extend(it.open.iter().map(|it| Path::key(it))),
        _ => {}
    }
    paths
}
