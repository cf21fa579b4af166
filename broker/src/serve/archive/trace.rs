//! Finds the events behind a result, through every topic between.
//!
//! A result names only messages of the log. A message may hold many events, and the results between
//! are not named. So for each result the *candidates* are gathered: the events of those messages
//! that its subscription reads, and the stored results of the topics that it reads which share a
//! message with it. The subscription is then run over them alone, each under a position of its own.
//!
//! Invariant: a node is `exact` only if that run gives the very same result, or if each message has
//! one event and no topic is read. Otherwise it lists the candidates, and says why.
//!
//! Every row is masked as it is read. A limited owner is not taken behind another's result, whose
//! causes would tell of that subscription's query.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use harken_archive::{Filter, Kind, Row};
use harken_lang::{Duration, Subscription, Tables, Time, Topic};
use harken_matcher::{Engine, MOST_CAUSES, Mode, Output};
use harken_sdk::{Refusal, ResultId, Trace};
use serde_json::value::RawValue;

use super::backtest::{input, is_error, scratch_engine};
use super::{Archive, Worker};
use crate::serve::delivery::Settings;
use crate::serve::rights::Sight;

/// The weight of the candidates of one result.
const MOST_WEIGHT: usize = 64 << 20;
/// The candidates that are listed, where the causes cannot be told among them.
const MOST_LISTED: usize = 32;
/// The results of one trace that are followed further.
const MOST_FOLLOWED: usize = 128;
/// Clients parse JSON only so deep.
const DEEPEST: usize = 48;

pub(super) fn trace(
    archive: &Archive,
    sight: &Sight,
    worker: &mut Worker,
    id: ResultId,
) -> Result<Trace> {
    let (driver, through) = (&archive.shared.driver, archive.shared.driver.position());
    let tables = driver.inspect(|catalog| catalog.engine.tables().clone());
    let mut tracer = Tracer {
        archive,
        sight,
        through,
        tables: worker.wait(async { Ok(tables.await?) })?,
        worker,
        followed: 0,
    };
    let (filter, text) = (Filter::all().kinds(&[Kind::Result]), id.to_string());
    let found = tracer.rows(filter.positions([id.sequence]), |row| {
        row.id.as_deref() == Some(&text)
    })?;
    // A broker that has lost all of NATS's store gives old ids again.
    let newest = found.into_iter().max_by_key(|row| row.arrival);
    let result = newest.ok_or_else(|| {
        let whose = match sight.is_unlimited() {
            true => String::new(),
            false => format!(" that `{}` may see", sight.owner),
        };
        let message =
            format!("there is no result {id}{whose}; it may have expired, or been `fast`");
        Refusal::new(Refusal::NOT_FOUND, message)
    })?;
    tracer.follow(&result, 0)
}

struct Tracer<'a> {
    archive: &'a Archive,
    sight: &'a Sight,
    worker: &'a mut Worker,
    through: u64,
    tables: Tables,
    followed: usize,
}

impl Tracer<'_> {
    fn follow(&mut self, row: &Row, depth: usize) -> Result<Trace> {
        let mut node = leaf(row)?;
        if row.kind != Kind::Result {
            return Ok(node);
        }
        if !Topic::from_subject(&row.subject).is_some_and(|it| self.sight.may_look_behind(&it)) {
            node.exact = false;
            node.note = Some("it is another owner's, and only she or an admin can trace it".into());
            return Ok(node);
        }
        self.followed += 1;
        if self.followed > MOST_FOLLOWED || depth >= DEEPEST {
            node.exact = false;
            node.note = Some("not followed further here; trace its id".into());
            return Ok(node);
        }
        for cause in self.causes(row, &mut node)? {
            node.causes.push(self.follow(&cause, depth + 1)?);
        }
        Ok(node)
    }

    /// What the result came from directly. Notes in `node` how sure that is.
    fn causes(&mut self, result: &Row, node: &mut Trace) -> Result<Vec<Row>> {
        node.cut = result.causes.len() >= MOST_CAUSES;
        let events = self.events(result)?;
        let (subscription, delivery) = self.subscription(result)?.unzip();
        // A batch names the messages of all its results together.
        let mut are_direct = delivery.is_some_and(|it| it.batch_ms == 0);
        let mut candidates = Vec::new();
        if let Some(subscription) = &subscription {
            let reads = |row: &&Row| {
                subscription
                    .sources()
                    .iter()
                    .any(|it| it.matches(&row.subject))
            };
            candidates.extend(events.iter().filter(reads).cloned());
            candidates.extend(self.upstream(result, subscription, &events)?);
            candidates.sort_by_key(Row::key);
            if let Some(causes) = self.replay(result, subscription, &candidates)? {
                node.cut |= causes.len() >= MOST_CAUSES;
                return Ok(causes
                    .into_iter()
                    .map(|at| candidates[at].clone())
                    .collect());
            }
            are_direct &= subscription.topics().next().is_none();
        }
        let has_events = !events.is_empty();
        if candidates.is_empty() {
            candidates = events;
        }
        let positions: BTreeSet<_> = candidates.iter().map(|row| row.position).collect();
        let is_one_each = [candidates.len(), result.causes.len()] == [positions.len(); 2];
        let doubt = match subscription {
            _ if !has_events && !self.sight.is_unlimited() => {
                "its messages hold no event that the policy shows, or they have expired"
            }
            _ if !has_events => "its messages hold no event: it has none, or they have expired",
            None => "its subscription is gone, so these are all events of its messages",
            Some(_) if are_direct && is_one_each => return Ok(candidates),
            Some(_) => {
                "its query does not give it again from its messages alone, so these are \
                        all that it may have come from"
            }
        };
        (node.exact, node.note) = (false, Some(doubt.into()));
        node.omitted = candidates.len().saturating_sub(MOST_LISTED) as u64;
        candidates.truncate(MOST_LISTED);
        Ok(candidates)
    }

    /// The events of the messages that a result names.
    fn events(&mut self, result: &Row) -> Result<Vec<Row>> {
        let filter = Filter::all().kinds(&[Kind::Event]);
        let filter = filter.until(result.time + Duration::NANOSECOND);
        let filter = filter.positions(result.causes.iter().copied());
        let mut events = self.rows(filter, |row| (1..=result.epoch).contains(&row.epoch))?;
        // A log that was rolled back shares its beginning with the epoch before.
        let mut epochs = BTreeMap::new();
        for row in &events {
            let newest = epochs.entry(row.position).or_insert(row.epoch);
            *newest = row.epoch.max(*newest);
        }
        events.retain(|row| epochs[&row.position] == row.epoch);
        Ok(events)
    }

    fn upstream(&mut self, result: &Row, of: &Subscription, events: &[Row]) -> Result<Vec<Row>> {
        // The first of the events may be hidden from a limited owner, and tell her no time.
        let since = match self.sight.is_unlimited() {
            true => events.first().map(|it| it.time),
            false => Some(Time::MIN),
        };
        let Some(since) = since.filter(|_| of.topics().next().is_some()) else {
            return Ok(Vec::new());
        };
        let filter = Filter::subjects(of.topics().map(Topic::pattern)).since(since);
        self.rows(filter.until(result.time + Duration::NANOSECOND), |row| {
            row.causes.iter().any(|it| result.causes.contains(it)) && !is_error(row)
        })
    }

    fn subscription(&mut self, result: &Row) -> Result<Option<(Subscription, Settings)>> {
        let topic = Topic::from_subject(&result.subject).context("a result has no topic")?;
        let driver = &self.archive.shared.driver;
        let look = driver.inspect(move |catalog| {
            let info = catalog.engine.subscription(&topic)?;
            Some((info.compile(), Settings::from_tag(info.tag())))
        });
        self.worker.wait(async { Ok(look.await?) })
    }

    /// Which of the candidates the subscription names, if they make it give the result again.
    fn replay(
        &mut self,
        result: &Row,
        subscription: &Subscription,
        candidates: &[Row],
    ) -> Result<Option<Vec<usize>>> {
        let mut engine = scratch_engine(Engine::new(), &subscription.topic().owner, &self.tables);
        for topic in subscription.topics() {
            engine.declare_topic(topic.clone());
        }
        let script = std::iter::once(Ok(subscription.clone()));
        if engine.apply(script, Mode::Add, 0).is_err() {
            return Ok(None);
        }
        let mut equals: Vec<Vec<usize>> = Vec::new();
        let mut sink = |output: Output<'_>| {
            if output.time() == Some(result.time) && is_same_json(output.data(), &result.data) {
                equals.push(output.causes().iter().map(|&at| at as usize).collect());
            }
        };
        for (at, row) in (0..).zip(candidates) {
            let _ = engine.push(input(row).position(at), &mut sink);
        }
        engine.finish(&mut sink);
        if equals.len() < 2 {
            return Ok(equals.pop());
        }
        // Equal results came in the same order the first time, so this one's rank tells it.
        let messages = |causes: &[usize]| -> BTreeSet<u64> {
            let of = |row: &Row| match row.kind {
                Kind::Result => row.causes.clone(),
                _ => vec![row.position],
            };
            causes.iter().flat_map(|&at| of(&candidates[at])).collect()
        };
        equals.retain(|causes| messages(causes).iter().eq(&result.causes));
        let filter = Filter::subjects([result.subject.parse()?]).since(result.time);
        let twins = self.rows(filter.until(result.time + Duration::NANOSECOND), |row| {
            row.data == result.data && row.causes == result.causes
        })?;
        let rank = twins.iter().position(|twin| twin.key() == result.key());
        let rank = rank.filter(|_| twins.len() == equals.len());
        Ok(rank.map(|rank| equals.swap_remove(rank)))
    }

    fn rows(&mut self, filter: Filter, is_wanted: impl Fn(&Row) -> bool) -> Result<Vec<Row>> {
        let mut scan = self.archive.scan(filter, self.through);
        let (mut wanted, mut weight) = (Vec::new(), 0);
        loop {
            let rows = self.worker.wait(scan.next())?;
            if rows.is_empty() {
                return Ok(wanted);
            }
            for mut row in self.sight.mask(rows).into_iter().filter(&is_wanted) {
                row.detach();
                weight += row.weight();
                wanted.push(row);
            }
            if weight > MOST_WEIGHT {
                let message = "too many events and results share this result's messages";
                return Err(Refusal::new(Refusal::TOO_LARGE, message).into());
            }
        }
    }
}

/// A batch of results has spaces for their line breaks.
fn is_same_json(left: &[u8], right: &[u8]) -> bool {
    let flat = |&byte: &u8| {
        if byte.is_ascii_whitespace() {
            b' '
        } else {
            byte
        }
    };
    let (left, right) = (left.trim_ascii(), right.trim_ascii());
    left.iter().map(flat).eq(right.iter().map(flat))
}

fn leaf(row: &Row) -> Result<Trace> {
    let json = |bytes: &[u8]| serde_json::from_slice::<Box<RawValue>>(bytes);
    let mut node = Trace::default();
    node.subject = row.subject.to_string();
    node.time = row.time.to_string();
    node.arrival = row.arrival.to_string();
    node.id = row.id.as_deref().map(str::parse).transpose()?;
    (node.position, node.index, node.exact) = (row.position, row.index, true);
    node.data = json(&row.data)?;
    node.provenance = row.provenance.as_deref().map(json).transpose()?;
    Ok(node)
}
