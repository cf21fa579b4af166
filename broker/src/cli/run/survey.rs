//! What `run` and `why` must know of a script, gathered as it streams past, in constant memory.

use harken_lang::{Name, Pattern, Subscription, Topic};

use crate::cli::exit::bad_call;
use crate::cli::io::feed::{Feed, Timing};
use crate::cli::io::file::Input;
use crate::cli::io::report::Report;

pub(in crate::cli) struct Survey {
    /// The first subscription with a duration.
    needs_time: Option<Name>,
    pub(in crate::cli) needs_order: bool,
    /// The first two subjects read from outside: enough to tell one from several.
    sources: Vec<Pattern>,
    declared: Vec<Topic>,
    /// The subjects of inputs that no subscription so far reads.
    unread: Vec<String>,
}

impl Survey {
    pub(in crate::cli) fn new<'a>(
        subjects: impl Iterator<Item = &'a str>,
        declared: Vec<Topic>,
    ) -> Self {
        let unread = subjects.map(str::to_owned).collect();
        Self {
            needs_time: None,
            needs_order: false,
            sources: Vec::new(),
            declared,
            unread,
        }
    }

    pub(in crate::cli) fn add(&mut self, subscription: &Subscription) {
        if subscription.needs_time() {
            self.needs_time
                .get_or_insert_with(|| subscription.topic().name.clone());
        }
        self.needs_order |= subscription.needs_order();
        for source in subscription.sources() {
            self.note_source(source);
        }
        for topic in subscription.topics() {
            let pattern = topic.pattern();
            if self.declared.contains(topic)
                || self.unread.iter().any(|subject| pattern.matches(subject))
            {
                self.note_source(&pattern);
            }
        }
    }

    fn note_source(&mut self, source: &Pattern) {
        self.unread.retain(|subject| !source.matches(subject));
        if self.sources.len() < 2 && !self.sources.contains(source) {
            self.sources.push(source.clone());
        }
    }

    /// Tells each feed where its times are, as `chosen` or else by a guess, and says whether events have any.
    pub(in crate::cli) fn choose_timing(
        &self,
        chosen: Option<Timing>,
        feeds: &mut [Feed],
    ) -> anyhow::Result<bool> {
        let (mut timed, mut untimed) = (None, None);
        for feed in feeds {
            let timing = chosen.clone().or_else(|| feed.guess_timing());
            // An input with no usable event agrees with any other.
            let Some(timing) = timing else { continue };
            let kind = if matches!(timing, Timing::None) {
                &mut untimed
            } else {
                &mut timed
            };
            kind.get_or_insert(feed.name());
            feed.set_timing(timing);
        }
        match (&timed, &untimed, &self.needs_time) {
            (Some(timed), Some(untimed), _) => Err(bad_call(format!(
                "the events of {timed} have a time and those of {untimed} have none; \
             name the field with --time, or keep the files' order with --no-time"
            ))),
            (_, Some(untimed), Some(name)) => Err(bad_call(format!(
                "`{name}` has a duration, but the events of {untimed} have no time; \
             name the field that holds it with --time"
            ))),
            _ => Ok(timed.is_some()),
        }
    }

    /// The subject of an input's events. `None` leaves it to each envelope.
    pub(in crate::cli) fn subject_of(
        &self,
        input: &Input,
        envelopes: bool,
        report: &Report,
    ) -> anyhow::Result<Option<String>> {
        let file = input.path.display();
        let reads = match (&input.subject, &self.sources[..]) {
            (Some(subject), _) => {
                if self.unread.contains(subject) {
                    report.say(format_args!(
                        "warning: no subscription reads `{subject}`, the subject of {file}"
                    ));
                }
                return Ok(Some(subject.clone()));
            }
            (None, _) if envelopes => return Ok(None),
            (None, [only]) if !only.has_wildcard() => return Ok(Some(only.to_string())),
            (None, []) => "no subject".to_owned(),
            (None, [only]) => format!("`{only}`"),
            (None, [first, second, ..]) => format!("both `{first}` and `{second}`"),
        };
        Err(bad_call(format!(
            "the query reads {reads}, so say which subject the events are on: SUBJECT={file}"
        )))
    }
}
