//! The envelope: an event with its subject, time and headers, as one line of JSON.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use anyhow::{Context, bail, ensure};
use harken_lang::{Object, Text, Time, Value};
use serde::Deserialize;
use serde_json::value::RawValue;

pub(crate) struct Envelope<'a> {
    pub(crate) subject: &'a str,
    pub(crate) time: Option<Time>,
    /// Valid JSON.
    pub(crate) data: &'a [u8],
    pub(crate) headers: &'a [(Text, Text)],
}

impl Envelope<'_> {
    pub(crate) fn write_line(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"{\"subject\":");
        write_text(out, self.subject);
        if let Some(time) = self.time {
            write!(out, ",\"time\":\"{time}\"").expect("a vector takes any write");
        }
        out.extend_from_slice(b",\"data\":");
        write_on_one_line(out, self.data);
        for (index, same) in self.headers.chunk_by(|a, b| a.0 == b.0).enumerate() {
            out.extend_from_slice(if index == 0 { b",\"headers\":{" } else { b"," });
            write_text(out, &same[0].0);
            out.push(b':');
            match same {
                [(_, value)] => write_text(out, value),
                _ => {
                    let values: Vec<_> = same.iter().map(|it| it.1.as_str()).collect();
                    serde_json::to_writer(&mut *out, &values).expect("a vector takes any write");
                }
            }
        }
        out.extend_from_slice(if self.headers.is_empty() {
            b"}\n"
        } else {
            b"}}\n"
        });
    }
}

fn write_text(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("a vector takes any write");
}

/// In valid JSON a line break is never inside a string, so it and the spaces around it can go.
pub(crate) fn write_on_one_line(out: &mut Vec<u8>, json: &[u8]) {
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', json).chain([json.len()]) {
        out.extend_from_slice(json[start..end].trim_ascii());
        start = end;
    }
}

/// An envelope that was read from a file.
pub(crate) struct Opened {
    pub(crate) subject: Option<Text>,
    pub(crate) time: Value,
    /// Where the event lies in the envelope's bytes.
    pub(crate) data: Range<usize>,
    pub(crate) headers: Vec<(Text, Text)>,
}

pub(crate) fn open(json: &[u8]) -> anyhow::Result<Opened> {
    #[derive(Deserialize)]
    struct Fields<'a> {
        #[serde(borrow)]
        subject: Option<Cow<'a, str>>,
        time: Option<Value>,
        #[serde(borrow)]
        data: Option<&'a RawValue>,
        headers: Option<Value>,
    }

    let text = str::from_utf8(json)
        .ok()
        .context("the envelope is not UTF-8")?;
    ensure!(text.starts_with('{'), "the envelope is not a JSON object");
    let fields: Fields = serde_json::from_str(text).context("the envelope cannot be read")?;
    let data = fields.data.context("the envelope has no `data`")?.get();
    let start = data.as_ptr().addr() - text.as_ptr().addr();
    Ok(Opened {
        subject: fields.subject.map(Text::from),
        time: fields.time.unwrap_or(Value::Null),
        data: start..start + data.len(),
        headers: match fields.headers {
            None => Vec::new(),
            Some(Value::Object(headers)) => header_list(&headers)?,
            Some(_) => bail!("the envelope's `headers` is not an object"),
        },
    })
}

/// A header that NATS repeats is a list here.
fn header_list(headers: &Object) -> anyhow::Result<Vec<(Text, Text)>> {
    let mut list = Vec::new();
    for (name, value) in headers {
        let values = match value {
            Value::List(values) => values,
            one => std::slice::from_ref(one),
        };
        for value in values {
            let value = value
                .to_text()
                .with_context(|| format!("the header {name:?} is not text"))?;
            list.push((name.clone(), value));
        }
    }
    Ok(list)
}
