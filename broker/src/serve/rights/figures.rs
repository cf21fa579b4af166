//! What an owner with limited rights is told of the broker and its sources.
//!
//! Invariant: each reply is built from nothing, so a field that is added later stays hidden.

use harken_lang::Pattern;
use harken_lang::policy::Clearance;
use harken_sdk::{ShardStatus, SourceInfo, Status};

/// Enough to tell whether her results are timely. Positions say no more than her results' ids do.
pub(in crate::serve) fn status_for(whole: Status, sources: Vec<SourceInfo>) -> Status {
    let mut told = Status::default();
    told.withheld = true;
    (told.version, told.nats_version) = (whole.version, whole.nats_version);
    (told.epoch, told.position, told.lag) = (whole.epoch, whole.position, whole.lag);
    (told.load.mode, told.load.delay_ms) = (whole.load.mode, whole.load.delay_ms);
    told.load.catch_up_ms = whole.load.catch_up_ms;
    told.checkpoint = whole.checkpoint;
    told.problems = Vec::from_iter(whole.problems.first().map(|_| PROBLEM.to_owned()));
    for shard in whole.shards {
        let mut row = ShardStatus::default();
        (row.shard, row.position, row.lag) = (shard.shard, shard.position, shard.lag);
        told.shards.push(row);
    }
    told.sources = sources;
    told
}

const PROBLEM: &str = "there is a problem, which an admin's `harken status` describes";

/// Its timing, which her queries depend on. Its counts and clock only if she sees all its events.
pub(in crate::serve) fn source_for(clearance: &Clearance, whole: SourceInfo) -> SourceInfo {
    if clearance.is_unlimited() {
        return whole;
    }
    let mut told = SourceInfo::default();
    let subject = whole.subject.parse::<Pattern>();
    if subject.is_ok_and(|it| clearance.sees_all(&it)) {
        (told.events, told.rejected) = (whole.events, whole.rejected);
        told.clock = whole.clock;
    } else {
        told.withheld = true;
    }
    (told.subject, told.automatic) = (whole.subject, whole.automatic);
    (told.time, told.lateness_ms) = (whole.time, whole.lateness_ms);
    (told.idle_ms, told.max_skew_ms) = (whole.idle_ms, whole.max_skew_ms);
    told.problem = whole.problem.map(|_| PROBLEM.to_owned());
    told
}
