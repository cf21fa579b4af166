//! The sources: which subjects are read, and how their events are timed.
//!
//! Invariant: no two overlap, and none can match a subject of the broker's or of NATS's own.
//! A source declared at first use gives way: a wider one replaces it.
//!
//! Cost: a message takes one lookup, then one test for each source with a wildcard.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use harken_annotate::Options;
use harken_lang::{Pattern, Time};
use harken_sdk::wire::request::AddSource;
use harken_sdk::wire::subject::covers;
use harken_sdk::{Refusal, SourceInfo};
use serde::{Deserialize, Serialize};

use super::annotation::Annotation;
use super::catalog::{bad_request, conflict, not_found, parse};
use super::timing::EventTime;
use crate::serve::archive::{Origin, Timeline};
use crate::serve::stored;

/// Each is a subject in the log's settings, which must fit one message.
const MOST_SOURCES: usize = 2048;

#[derive(Default, Serialize, Deserialize)]
pub(in crate::serve) struct Sources {
    by_subject: BTreeMap<String, Source>,
    with_wildcard: Vec<String>,
    /// Counts changes. A source's id is the revision that made it.
    revision: u64,
    timeline: Timeline,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Source {
    pub(super) id: u64,
    #[serde(with = "stored::text")]
    pub(super) subject: Pattern,
    /// Absent if events take their arrival time.
    pub(super) time: Option<EventTime>,
    #[serde(default)]
    pub(super) annotation: Annotation,
    /// Made from the two above, when first needed.
    #[serde(skip)]
    options: OnceLock<Options>,
    /// The last guess made in reading it.
    #[serde(default)]
    pub(super) guess: Option<String>,
    automatic: bool,
    pub(super) following: Option<Following>,
    events: u64,
    rejected: u64,
}

/// How far a source has been read in the stream that owns its subject.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::serve) struct Following {
    pub(in crate::serve) stream: String,
    pub(in crate::serve) through: u64,
    /// When `through` reached the log.
    #[serde(with = "stored::nanos")]
    pub(in crate::serve) noted: Time,
    /// The wall time up to which the log is known to have all its messages.
    #[serde(with = "stored::nanos")]
    pub(super) known: Time,
    /// Whether the last tick found messages waiting, and none have been copied since.
    pub(super) is_stalled: bool,
}

/// What the intake needs to know of a source.
pub(in crate::serve) struct Wanted {
    pub(in crate::serve) id: u64,
    pub(in crate::serve) subject: Pattern,
    pub(in crate::serve) following: Option<Following>,
}

impl Source {
    pub(super) fn options(&self) -> &Options {
        let field = self.time.as_ref().map(|time| &time.field);
        self.options.get_or_init(|| self.annotation.options(field))
    }

    /// If it is followed, the wall time up to which the log has all its messages.
    pub(super) fn known(&self) -> Option<Time> {
        self.following.as_ref().map(|following| following.known)
    }

    /// Whether it has brought no event.
    pub(super) fn is_unused(&self) -> bool {
        self.events == 0
    }

    /// Notes a message.
    pub(super) fn count(&mut self, events: u64, rejected: u64) {
        self.events += events;
        self.rejected += rejected;
    }

    fn info(&self) -> SourceInfo {
        let mut info = SourceInfo::default();
        info.subject = self.subject.to_string();
        if let Some(time) = &self.time {
            time.describe(&mut info);
        }
        info.stream = self
            .following
            .as_ref()
            .map(|following| following.stream.clone());
        self.annotation.describe(&mut info);
        info.warning = self.guess.clone();
        info.automatic = self.automatic;
        info.events = self.events;
        info.rejected = self.rejected;
        info
    }
}

impl Sources {
    pub(in crate::serve) fn revision(&self) -> u64 {
        self.revision
    }

    pub(in crate::serve) fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// Adds to the timeline what the record at `position` has changed.
    pub(super) fn note(&mut self, position: u64) {
        let origins = self.by_subject.values().map(|source| Origin {
            id: source.id,
            subject: source.subject.to_string(),
            time: source.time.as_ref().map(EventTime::field),
            annotation: source.annotation.clone(),
        });
        self.timeline.note(position, self.revision, origins);
    }

    pub(super) fn get(&self, subject: &str) -> Option<&Source> {
        self.by_subject.get(subject)
    }

    pub(in crate::serve) fn subjects(&self) -> impl Iterator<Item = &Pattern> {
        self.iter().map(|it| &it.subject)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Source> {
        self.by_subject.values()
    }

    pub(super) fn timings(&self) -> BTreeMap<Pattern, Option<EventTime>> {
        let timing = |it: &Source| (it.subject.clone(), it.time.clone());
        self.iter().map(timing).collect()
    }

    /// The id, subject and place of each followed source.
    pub(super) fn followed(&mut self) -> impl Iterator<Item = (u64, &Pattern, &mut Following)> {
        self.by_subject
            .values_mut()
            .filter_map(|it| Some((it.id, &it.subject, it.following.as_mut()?)))
    }

    pub(super) fn list(&self) -> Vec<SourceInfo> {
        self.by_subject.values().map(Source::info).collect()
    }

    /// The source that holds all of `subject`.
    pub(in crate::serve) fn covering(&self, subject: &str) -> Option<SourceInfo> {
        self.by_subject.get(self.key_of(subject)?).map(Source::info)
    }

    pub(in crate::serve) fn wanted(&self) -> Vec<Wanted> {
        let wanted = |source: &Source| Wanted {
            id: source.id,
            subject: source.subject.clone(),
            following: source.following.clone(),
        };
        self.by_subject.values().map(wanted).collect()
    }

    /// The subjects of the sources made since `revision`.
    pub(super) fn made_since(&self, revision: u64) -> Vec<Pattern> {
        if revision == self.revision {
            return Vec::new();
        }
        self.by_subject
            .values()
            .filter(|source| source.id > revision)
            .map(|source| source.subject.clone())
            .collect()
    }

    pub(super) fn capturing(&mut self, subject: &str) -> Option<&mut Source> {
        let wider = (!self.by_subject.contains_key(subject))
            .then(|| wider(&self.with_wildcard, subject))
            .flatten();
        self.by_subject.get_mut(wider.unwrap_or(subject))
    }

    pub(super) fn add(&mut self, request: &AddSource) -> Result<SourceInfo, Refusal> {
        let subject = source_subject(&request.subject)?;
        let (time, annotation) = (EventTime::of(request)?, Annotation::of(request)?);
        for other in self.overlapping(&subject) {
            if other.automatic && covers(subject.as_str(), other.subject.as_str()) {
                continue;
            }
            let info = other.info();
            return match (
                other.subject == subject,
                other.time == time && other.annotation == annotation,
            ) {
                (true, true) => Ok(info),
                (true, false) => Err(conflict(format!(
                    "the source `{subject}` exists with another timing or format; remove it first"
                ))),
                (false, _) => Err(conflict(format!(
                    "`{subject}` overlaps the source `{}`",
                    other.subject
                ))),
            };
        }
        if self.overlapping(&subject).next().is_none() {
            self.check_room(1)?;
        }
        let source = self.replace(subject);
        source.automatic = false;
        source.time = time;
        (source.annotation, source.options, source.guess) = (annotation, OnceLock::new(), None);
        Ok(source.info())
    }

    pub(super) fn remove(&mut self, subject: &str) -> Result<(), Refusal> {
        let subject: Pattern = parse(subject)?;
        self.by_subject
            .remove(subject.as_str())
            .ok_or_else(|| not_found(format!("source `{subject}`")))?;
        self.with_wildcard.retain(|other| other != subject.as_str());
        self.revision += 1;
        Ok(())
    }

    /// Notes in `missing` a subject that a query reads, if it is to get a source at this first use.
    pub(super) fn require(
        &self,
        subject: &Pattern,
        declare: bool,
        missing: &mut BTreeSet<Pattern>,
    ) -> Result<(), Refusal> {
        if self.key_of(subject.as_str()).is_some() || missing.contains(subject) {
            return Ok(());
        }
        // It reads whichever sources it matches, now or later.
        if matches!(first_token(subject), "*" | ">") {
            return Ok(());
        }
        source_subject(subject.as_str())?;
        if declare {
            self.check_room(missing.len() + 1)?;
            missing.insert(subject.clone());
        } else if self.overlapping(subject).next().is_none() {
            return Err(no_source(subject));
        }
        Ok(())
    }

    /// Declares a source for `subject`, as wide as is needed to take in the automatic ones that it
    /// overlaps. Nothing is declared where that would overlap one that was added by hand.
    pub(super) fn declare(&mut self, mut subject: Pattern) {
        if self.key_of(subject.as_str()).is_some() {
            return;
        }
        loop {
            let sticks_out = |other: &&Source| {
                !other.automatic || !covers(subject.as_str(), other.subject.as_str())
            };
            let obstacle = self.overlapping(&subject).find(sticks_out);
            match obstacle {
                Some(other) if other.automatic => subject = widen(&subject, &other.subject),
                Some(_) => return,
                None => break,
            }
        }
        self.replace(subject);
    }

    /// The source of a subject that is about to be published on.
    pub(super) fn declare_subject(
        &mut self,
        subject: &str,
        declare: bool,
    ) -> Result<SourceInfo, Refusal> {
        let subject = source_subject(subject)?;
        let mut missing = BTreeSet::new();
        self.require(&subject, declare, &mut missing)?;
        missing
            .into_iter()
            .for_each(|subject| self.declare(subject));
        self.covering(subject.as_str())
            .ok_or_else(|| no_source(&subject))
    }

    /// Says where a source is read from. One that is followed for the first time is complete `now`.
    pub(super) fn follow(&mut self, id: u64, stream: String, after: u64, now: Time) {
        if let Some(source) = self.by_subject.values_mut().find(|source| source.id == id) {
            source.following = Some(Following {
                stream,
                through: after,
                noted: now,
                known: source.following.as_ref().map_or(now, |before| before.known),
                is_stalled: false,
            });
        }
    }

    /// When a followed source's place last reached the log.
    pub(in crate::serve) fn noted(&self, id: u64) -> Option<Time> {
        let source = self.iter().find(|source| source.id == id)?;
        Some(source.following.as_ref()?.noted)
    }

    /// The place of a followed source, unless it has been removed.
    pub(super) fn following(&mut self, id: u64) -> Option<&mut Following> {
        self.followed()
            .find(|(other, ..)| *other == id)
            .map(|(.., following)| following)
    }

    fn key_of<'a>(&'a self, subject: &'a str) -> Option<&'a str> {
        if self.by_subject.contains_key(subject) {
            Some(subject)
        } else {
            wider(&self.with_wildcard, subject)
        }
    }

    fn overlapping<'a>(&'a self, subject: &Pattern) -> impl Iterator<Item = &'a Source> + use<'a> {
        let subject = subject.clone();
        self.by_subject
            .values()
            .filter(move |source| source.subject.overlaps(&subject))
    }

    /// Makes `subject` a source, in place of all that it overlaps. One of that very subject stays.
    fn replace(&mut self, subject: Pattern) -> &mut Source {
        self.by_subject
            .retain(|_, other| other.subject == subject || !other.subject.overlaps(&subject));
        self.with_wildcard
            .retain(|other| other != subject.as_str() && self.by_subject.contains_key(other));
        self.with_wildcard
            .extend(subject.has_wildcard().then(|| subject.to_string()));
        self.revision += 1;
        self.by_subject
            .entry(subject.to_string())
            .or_insert(Source {
                id: self.revision,
                subject,
                time: None,
                annotation: Annotation::default(),
                options: OnceLock::new(),
                guess: None,
                automatic: true,
                following: None,
                events: 0,
                rejected: 0,
            })
    }

    fn check_room(&self, more: usize) -> Result<(), Refusal> {
        if self.by_subject.len() + more > MOST_SOURCES {
            let message = format!(
                "a broker takes {MOST_SOURCES} sources; add one with a wildcard, \
                 as in `harken source add 'sensors.>'`"
            );
            return Err(Refusal::new(Refusal::TOO_LARGE, message));
        }
        Ok(())
    }
}

/// Reads a subject, and refuses it if it cannot be a source's.
pub(in crate::serve) fn source_subject(text: &str) -> Result<Pattern, Refusal> {
    let subject = parse(text)?;
    let fault = match first_token(&subject) {
        "*" | ">" => "it begins with a wildcard",
        "harken" | "topics" | "provisional" => "it is the broker's own",
        first if first.starts_with('$') || first.starts_with("_INBOX") => "it is NATS's own",
        _ => return Ok(subject),
    };
    Err(bad_request(format!(
        "`{subject}` cannot be a source: {fault}"
    )))
}

fn no_source(subject: &Pattern) -> Refusal {
    let message = format!(
        "no source captures `{subject}`; add one with `harken source add '{subject}'`, \
         unless the subject carries requests, which capturing would answer"
    );
    Refusal::new(Refusal::NO_SOURCE, message)
}

fn first_token(subject: &Pattern) -> &str {
    subject.as_str().split('.').next().unwrap_or_default()
}

fn wider<'a>(patterns: &'a [String], subject: &str) -> Option<&'a str> {
    patterns
        .iter()
        .map(String::as_str)
        .find(|pattern| covers(pattern, subject))
}

/// The narrowest pattern that covers two that overlap.
fn widen(left: &Pattern, right: &Pattern) -> Pattern {
    let pairs = left.as_str().split('.').zip(right.as_str().split('.'));
    let tokens = pairs.map(|pair| match pair {
        (">", _) | (_, ">") => ">",
        (left, right) if left == right => left,
        _ => "*",
    });
    tokens
        .collect::<Vec<_>>()
        .join(".")
        .parse()
        .expect("it is no longer than either, and `>` ends the shorter")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(added: &[&str], used: &[&str]) -> Vec<String> {
        let mut sources = Sources::default();
        for subject in added {
            sources
                .add(&AddSource {
                    subject: subject.to_string(),
                    ..Default::default()
                })
                .unwrap();
        }
        used.iter()
            .for_each(|subject| sources.declare(subject.parse().unwrap()));
        sources.by_subject.into_keys().collect()
    }

    #[test]
    fn first_use_widens_automatic_sources() {
        assert_eq!(after(&[], &["a.b", "a.c", "b", "a.>", "a.d"]), ["a.>", "b"]);
        assert_eq!(after(&[], &["a.*.c", "a.x.y", "a.b.*"]), ["a.*.*"]);
        assert_eq!(after(&[], &["a.b.>", "a.*.c"]), ["a.*.>"]);
    }

    #[test]
    fn first_use_leaves_added_sources_alone() {
        assert_eq!(after(&["a.b"], &["a.c", "a.*"]), ["a.b", "a.c"]);
        assert_eq!(after(&["a.x.y"], &["a.*.c", "a.b.*"]), ["a.*.c", "a.x.y"]);
    }
}
