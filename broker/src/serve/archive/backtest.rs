//! Runs subscriptions over the history, in an engine of their own.
//!
//! Invariant: the results are those of `harken run` over all events, less the ones dated before
//! `since`, or at `until` or later. So what keeps state reads as far back before `since` as it
//! can reach, and `until` is no end of input: it closes no window early and invents no absence.
//!
//! Its engine has no policy, and gets only masked rows and the owner's own tables. The scan selects
//! by subject and time alone, so no hidden value decides what is read.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use harken_archive::{Filter, Kind, Row};
use harken_lang::{Diagnostic, Name, Pattern, Subscription, Tables, Time, Topic};
use harken_matcher::{Cohort, Engine, Input, Mode, Output, Past};
use harken_sdk::Refusal;
use harken_sdk::wire::header;

use super::{Archive, Progress, Worker};
use crate::serve::driver::refused;
use crate::serve::rights::{Sight, unseen_source, unseen_topic};

/// Beside the cap on each subscription's state.
const MOST_STATE_BYTES: usize = 1 << 30;
/// Weighing the state takes a pass over the subscriptions.
const WEIGH_EVERY: usize = 64;
/// Of more subjects than this, none is reported as silent.
const MOST_WATCHED: usize = 16;
const MOST_WARNINGS: usize = 20;

pub(in crate::serve) struct Backtest {
    archive: Archive,
    sight: Sight,
    engine: Engine,
    subjects: BTreeSet<Pattern>,
    /// The time of the first event that can bear on a result from `since` on.
    from: Time,
    since: Time,
    /// The script's first.
    pub(in crate::serve) warnings: Vec<Diagnostic>,
    /// The last message of the log that it reads.
    pub(in crate::serve) through: u64,
    pub(in crate::serve) until: Option<Time>,
    pub(in crate::serve) progress: Progress,
}

/// What a backtest gives.
pub(in crate::serve) enum Found<'a> {
    Result(Output<'a>),
    /// Why results may be missing.
    Loss(String),
    /// A subject that has no event.
    Silence(&'a Pattern),
}

impl Backtest {
    /// Takes the owner's present tables. A topic that the script reads and does not make stands
    /// for its stored results. `script` is called up to three times. A bad query is a [`Refusal`].
    pub(in crate::serve) fn new<S>(
        archive: &Archive,
        sight: &Sight,
        worker: &mut Worker,
        since: Time,
        script: impl Fn() -> Result<S, Refusal>,
    ) -> Result<Self>
    where
        S: Iterator<Item = Result<Subscription, Diagnostic>>,
    {
        let (mut subjects, mut keeps_state, mut needs_all) = (BTreeSet::new(), false, false);
        let (mut made, mut read) = (BTreeSet::new(), BTreeSet::new());
        let mut warnings = Vec::new();
        for subscription in script()?.flatten() {
            warnings.extend_from_slice(subscription.warnings());
            let unseen = subscription.sources().iter().find(|it| !sight.may_see(it));
            warnings.extend(unseen.map(|it| unseen_source(&subscription, it)));
            warnings.truncate(MOST_WARNINGS);
            subjects.extend(subscription.sources().iter().cloned());
            read.extend(subscription.topics().cloned());
            made.insert(subscription.topic().clone());
            keeps_state |= subscription.needs_order();
            let query = &subscription.plan().query;
            needs_all |= query.ending.is_some() || query.throttle.is_some();
        }
        let outside: Vec<Topic> = read.difference(&made).cloned().collect();
        if let Some(topic) = outside.iter().find(|it| !sight.may_see(&it.pattern())) {
            return Err(unseen_topic(&sight.owner, topic).into());
        }
        let (driver, through) = (&archive.shared.driver, archive.shared.driver.position());
        let sources = subjects.clone();
        let look = driver.inspect(move |catalog| {
            let is_live = |topic| (catalog.engine.subscription(&topic).is_some(), topic);
            let outside: Vec<_> = outside.into_iter().map(is_live).collect();
            let time_field = catalog.engine.time_field_of(&sources).cloned();
            (catalog.engine.tables().clone(), outside, time_field)
        });
        let (tables, outside, time_field) = worker.wait(async { Ok(look.await?) })?;
        let mut engine = scratch_engine(Engine::new(), &sight.owner, &tables)
            .state_cap(archive.shared.state_cap);
        // A model must not learn from the time.
        time_field
            .into_iter()
            .for_each(|it| drop(engine.time_field(it)));
        let mut probe = scratch_engine(Engine::live(), &sight.owner, &tables);
        for (is_live, topic) in outside {
            let mut stored = archive.scan(Filter::subjects([topic.pattern()]), through);
            // Whether another's topic has had results may be hidden, so it counts as one that has.
            let is_known = is_live || !sight.sees_all(&topic.pattern());
            // The engine refuses the others, with the place that names them.
            if !is_known && worker.wait(stored.next())?.is_empty() {
                break;
            }
            subjects.insert(topic.pattern());
            probe.declare_topic(topic.clone());
            engine.declare_topic(topic);
        }
        let applied = engine.apply(script()?, Mode::Add, 0);
        applied.map_err(|errors| refused(&errors))?;
        let from = if needs_all || since == Time::MIN {
            Time::MIN
        } else if keeps_state {
            // A live engine works out how much of the past its subscriptions need.
            let applied = probe.apply_with(script()?, Mode::Add, 0, Past::Since(since));
            let cohort = applied.ok().and_then(|_| probe.cohorts().next());
            let from = cohort.and_then(Cohort::needs_from);
            from.map_or(Time::MIN, |from| from.min(since))
        } else {
            since
        };
        Ok(Self {
            archive: archive.clone(),
            sight: sight.clone(),
            engine,
            subjects,
            from,
            warnings,
            through,
            since,
            until: None,
            progress: Progress::default(),
        })
    }

    /// `sink` may block. Returns the engine, as the history has left it.
    pub(in crate::serve) fn run(
        mut self,
        worker: &mut Worker,
        sink: &mut impl FnMut(Found<'_>),
    ) -> Result<Engine> {
        self.subjects.retain(|it| self.sight.may_see(it));
        let filter = Filter::subjects(self.subjects.iter().cloned()).since(self.from);
        let filter = self.until.into_iter().fold(filter, Filter::until);
        let scan = self.archive.scan(filter, self.through);
        let mut scan = scan.watched(&self.progress);
        let mut silent = self.subjects;
        if silent.len() > MOST_WATCHED {
            silent.clear();
        }
        let (engine, since) = (&mut self.engine, self.since);
        let mut tell = |found: Found<'_>| match found {
            Found::Result(output) if output.time().is_some_and(|time| time < since) => {}
            found => sink(found),
        };
        for batch in 1.. {
            let rows = worker.wait(scan.next())?;
            if rows.is_empty() {
                break;
            }
            for row in self.sight.mask(rows).iter().filter(|row| !is_error(row)) {
                silent.retain(|subject| !subject.matches(&row.subject));
                let input = input(row).position(row.position);
                if let Err(fault) = engine.push(input, &mut |it| tell(Found::Result(it))) {
                    let (subject, time) = (&row.subject, row.time);
                    tell(Found::Loss(format!("`{subject}` at {time}: {fault}")));
                }
            }
            for notice in engine.take_notices() {
                tell(Found::Loss(notice.to_string()));
            }
            ensure!(
                batch % WEIGH_EVERY != 0 || engine.state_bytes() <= MOST_STATE_BYTES,
                "the query holds more than {} MiB of state",
                MOST_STATE_BYTES >> 20
            );
        }
        match self.until {
            Some(until) => engine.advance(until, &mut |it| tell(Found::Result(it))),
            None => engine.finish(&mut |it| tell(Found::Result(it))),
        }
        for notice in engine.take_notices() {
            tell(Found::Loss(notice.to_string()));
        }
        silent.iter().map(Found::Silence).for_each(tell);
        Ok(self.engine)
    }
}

pub(super) fn scratch_engine(mut engine: Engine, owner: &Name, tables: &Tables) -> Engine {
    for (_, name, table) in tables.iter().filter(|(of, ..)| *of == owner) {
        engine.put_table(owner, name, table.clone());
    }
    engine
}

/// A row as the engine takes it. Those who read a topic see no headers.
pub(in crate::serve) fn input(row: &Row) -> Input<'_> {
    let input = Input::new(&row.subject, &row.data).at(row.time);
    match row.kind {
        Kind::Result => input,
        _ => input
            .headers(&row.headers)
            .provenance(row.provenance.as_deref()),
    }
}

/// Whether it only stands in for a result that was too large.
pub(in crate::serve) fn is_error(row: &Row) -> bool {
    row.kind == Kind::Result && row.headers.iter().any(|(name, _)| name == header::ERROR)
}
