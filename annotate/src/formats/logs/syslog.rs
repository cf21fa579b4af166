//! A line of syslog: RFC 5424, or RFC 3164 as it is sent and as daemons write it to files.

use indexmap::IndexMap;

use super::{given, quoted, unescaped, word};
use crate::object::Object;
use crate::time::is_time;

/// The most words in a time: `Jan 1 2013 10:15:00`.
const TIME_WORDS: usize = 4;

#[derive(Default)]
pub(super) struct Entry<'a> {
    pub(super) time: Option<&'a str>,
    priority: Option<u8>,
    host: &'a str,
    app: &'a str,
    pid: &'a str,
    msgid: &'a str,
    /// Structured data: by element, then by parameter, which may repeat.
    data: IndexMap<&'a str, IndexMap<&'a str, Vec<String>>>,
    message: &'a str,
}

pub(super) fn parse(line: &str) -> Option<Entry<'_>> {
    // Over TCP, a line may begin with its length.
    let counted = line
        .trim_start_matches(|c: char| c.is_ascii_digit())
        .strip_prefix(" <");
    let Some(rest) = counted.or(line.strip_prefix('<')) else {
        return traditional(line);
    };
    let (priority, rest) = rest.split_once('>')?;
    let priority = priority.parse().ok().filter(|&it| it < 192)?;
    let entry = match rest.strip_prefix("1 ") {
        Some(rest) => modern(rest)?,
        // RFC 3164 has a relay take what has no time as all message.
        None => traditional(rest).unwrap_or_else(|| tagged(rest)),
    };
    Some(Entry {
        priority: Some(priority),
        ..entry
    })
}

fn traditional(line: &str) -> Option<Entry<'_>> {
    let mut rest = line;
    let (time, rest) = (0..TIME_WORDS).find_map(|_| {
        rest = word(rest).1;
        let time = line[..line.len() - rest.len()].trim_end_matches([' ', ':']);
        (time.contains(':') && is_time(time)).then_some((time, rest))
    })?;
    // What is sent to the local daemon has no host.
    let (host, rest) = match word(rest) {
        (first, _) if first.ends_with(':') && !first.ends_with("::") => ("", rest),
        split => split,
    };
    Some(Entry {
        time: Some(time),
        host,
        ..tagged(rest)
    })
}

/// `app[pid]: message`, or only a message.
fn tagged(text: &str) -> Entry<'_> {
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    let tag = first.strip_suffix(':');
    let with_pid = tag
        .unwrap_or(first)
        .strip_suffix(']')
        .and_then(|tag| tag.split_once('['));
    let (app, pid, message) = match (with_pid, tag) {
        (Some((app, pid)), _) if !app.is_empty() => (app, pid, rest),
        (_, Some(app)) => (app, "", rest),
        _ => ("", "", text),
    };
    Entry {
        app,
        pid,
        message,
        ..Entry::default()
    }
}

fn modern(mut rest: &str) -> Option<Entry<'_>> {
    let [time, host, app, pid, msgid] = [(); 5].map(|()| {
        let field;
        (field, rest) = word(rest);
        given(field)
    });
    let mut entry = Entry {
        time: (!time.is_empty()).then_some(time),
        host,
        app,
        pid,
        msgid,
        ..Entry::default()
    };
    if !rest.starts_with('[') {
        rest = rest.strip_prefix('-')?;
    }
    while let Some(element) = rest.strip_prefix('[') {
        let id;
        (id, rest) = element.split_at(element.find([' ', ']'])?);
        let parameters = entry.data.entry(id).or_default();
        while let Some(parameter) = rest.strip_prefix(' ') {
            let (name, value) = parameter.split_once("=\"")?;
            let (value, after) = quoted(value);
            parameters
                .entry(name)
                .or_default()
                .push(unescaped(value, &['"', '\\', ']']));
            rest = after?;
        }
        rest = rest.strip_prefix(']')?;
    }
    let message = if rest.is_empty() {
        rest
    } else {
        rest.strip_prefix(' ')?
    };
    entry.message = message.trim_start_matches('\u{FEFF}');
    Some(entry)
}

impl Entry<'_> {
    /// Whether it is more than any log's time and words.
    pub(super) fn is_evident(&self) -> bool {
        let is_level = self
            .host
            .bytes()
            .all(|it| it.is_ascii_uppercase() || b"[]".contains(&it));
        let has_month_name = self
            .time
            .is_some_and(|time| time.starts_with(char::is_alphabetic));
        let is_one_word = self.time.is_some_and(|time| !time.contains(' '));
        self.priority.is_some()
            || has_month_name && !self.host.contains(',')
            || is_one_word && !self.app.is_empty() && (!is_level || !self.pid.is_empty())
    }

    pub(super) fn write(&self, object: &mut Object) {
        object.text("host", self.host);
        object.text("app", self.app);
        object.typed("pid", self.pid);
        object.value("message", self.message);
        if let Some(priority) = self.priority {
            object.value("facility", priority / 8);
            object.value("severity", priority % 8);
        }
        object.text("msgid", self.msgid);
        if self.data.is_empty() {
            return;
        }
        let mut data = Object::new(object.key("data"));
        for (id, parameters) in &self.data {
            let mut element = Object::new(data.key(id));
            for (name, values) in parameters {
                match &values[..] {
                    [value] => element.value(name, value),
                    _ => element.value(name, values),
                }
            }
        }
    }
}
