//! A line of a web server's log: `ip - user [time] "request" status bytes "referrer" "agent"`.

use super::{given, quoted, unescaped, word};
use crate::object::Object;

pub(super) struct Request<'a> {
    pub(super) time: &'a str,
    /// The virtual host, which some logs put first.
    host: &'a str,
    ip: &'a str,
    user: &'a str,
    request: &'a str,
    status: Option<u16>,
    bytes: Option<u64>,
    referrer: &'a str,
    agent: &'a str,
}

pub(super) fn parse(line: &str) -> Option<Request<'_>> {
    let (before, rest) = line.split_once("] \"")?;
    let (who, time) = before.rsplit_once(" [")?;
    let (first, others) = word(who.trim_start());
    let is_address = |text: &str| text.parse::<std::net::IpAddr>().is_ok();
    let (host, (ip, others)) = match word(others) {
        second if is_address(second.0) && second.1.contains(' ') => (first, second),
        _ => ("", (first, others)),
    };
    let (_identity, user) = word(others);
    if user.is_empty() || !crate::time::is_time(time) {
        return None;
    }
    let (request, rest) = quoted(rest);
    let (status, rest) = word(rest?.strip_prefix(' ')?);
    let (bytes, rest) = word(rest);
    // Servers cut long lines short, so the last quote may be missing.
    let (referrer, rest) = rest.strip_prefix('"').map_or(("", None), quoted);
    let agent = rest.and_then(|rest| rest.strip_prefix(" \""));
    Some(Request {
        time,
        host,
        ip,
        user,
        request,
        status: number(status)?,
        bytes: number(bytes)?,
        referrer,
        agent: agent.map_or("", |agent| quoted(agent).0),
    })
}

fn number<T: std::str::FromStr>(field: &str) -> Option<Option<T>> {
    (field != "-").then(|| field.parse()).transpose().ok()
}

impl Request<'_> {
    pub(super) fn write(&self, object: &mut Object) {
        let plain = |field| unescaped(given(field), &['"', '\\']);
        object.text("host", self.host);
        object.text("ip", given(self.ip));
        object.text("user", given(self.user.trim_matches('"')));
        let request = plain(self.request);
        match request.split_once(' ') {
            Some((method, rest))
                if method
                    .bytes()
                    .all(|it| it.is_ascii_uppercase() || it == b'-') =>
            {
                let versioned = rest
                    .rsplit_once(' ')
                    .filter(|(_, last)| last.starts_with("HTTP/"));
                let (path, protocol) = versioned.unwrap_or((rest, ""));
                object.text("method", method);
                object.text("path", path);
                object.text("protocol", protocol);
            }
            _ => object.text("request", &request),
        }
        for (name, number) in [
            ("status", self.status.map(u64::from)),
            ("bytes", self.bytes),
        ] {
            if let Some(number) = number {
                object.value(name, number);
            }
        }
        object.text("referrer", &plain(self.referrer));
        object.text("agent", &plain(self.agent));
    }
}
