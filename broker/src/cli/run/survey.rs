//! What `run` must know of a script, gathered as it streams past, in constant memory.

use harken_lang::{Name, Pattern, Subscription, Topic};

use crate::cli::exit::bad_call;
use crate::cli::io::file::Input;
use crate::cli::io::report::Report;

pub(super) struct Survey {
    /// The first subscription with a duration.
    pub(super) needs_time: Option<Name>,
    pub(super) needs_order: bool,
    /// The first two subjects read from outside: enough to tell one from several.
    sources: Vec<Pattern>,
    declared: Vec<Topic>,
    /// The subjects of inputs that no subscription so far reads.
    unread: Vec<String>,
}

impl Survey {
    pub(super) fn new<'a>(subjects: impl Iterator<Item = &'a str>, declared: Vec<Topic>) -> Self {
        let unread = subjects.map(str::to_owned).collect();
        Self {
            needs_time: None,
            needs_order: false,
            sources: Vec::new(),
            declared,
            unread,
        }
    }

    pub(super) fn add(&mut self, subscription: &Subscription) {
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

    /// The subject of an input's events. `None` leaves it to each envelope.
    pub(super) fn subject_of(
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
