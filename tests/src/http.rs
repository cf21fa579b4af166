//! An HTTP client that sends just the headers that it is given.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::PATIENCE;

/// What a server has answered.
#[derive(Debug)]
pub struct Answer {
    /// Its status.
    pub status: u16,
    head: String,
    body: BufReader<TcpStream>,
}

/// Sends `line`, such as `GET /`, to a loopback port, and waits for the head of the answer.
pub fn request(port: u16, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let headers = String::from_iter(headers.iter().map(|it| format!("{}: {}\r\n", it.0, it.1)));
    let length = body.len();
    let message = format!("{line} HTTP/1.1\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
    stream.write_all(message.as_bytes()).unwrap();
    let (mut body, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(body.read_line(&mut head).unwrap(), 0, "cut short: {head}");
    }
    let status = head.split(' ').nth(1).unwrap().parse().unwrap();
    Answer { status, head, body }
}

/// The status and body of a page on a loopback port, if anything answers there.
pub fn http_get(port: u16, path: &str) -> Option<(u16, String)> {
    http_get_from("127.0.0.1", port, path)
}

pub(crate) fn http_get_from(host: &str, port: u16, path: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect((host, port)).ok()?;
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    stream
        .write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes())
        .ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
}

impl Answer {
    /// A header's value; empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        let mut headers = self.head.lines().filter_map(|it| it.split_once(':'));
        let found = headers.find(|it| it.0.eq_ignore_ascii_case(name));
        found.map_or("", |it| it.1.trim())
    }

    /// The whole body or, of one that is streamed, the next chunk. Null at its end.
    pub fn json(&mut self) -> Value {
        let length = self.header("content-length").parse().unwrap_or_else(|_| {
            let mut line = String::new();
            while line.trim().is_empty() {
                assert_ne!(self.body.read_line(&mut line).unwrap(), 0);
            }
            usize::from_str_radix(line.trim(), 16).unwrap()
        });
        let mut bytes = vec![0; length];
        self.body.read_exact(&mut bytes).unwrap();
        match length {
            0 => Value::Null,
            _ => serde_json::from_slice(&bytes).unwrap(),
        }
    }
}
