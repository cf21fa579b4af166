//! Keeps other sites from driving the console, and its page from loading anything of theirs.
//!
//! Invariant: only files are had with a GET. All else needs an `Origin` that is the console's own.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use harken_sdk::Refusal;

use super::Console;
use super::failure::Failure;

/// With trusted types required and none allowed, the browser refuses to parse any text as markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The names that the console answers to. Any other may be one that a site has pointed at it.
pub(super) struct Hosts(BTreeSet<String>);

impl Hosts {
    pub(super) fn new<'a>(named: impl Iterator<Item = &'a str>) -> Self {
        let named = named.filter_map(|it| name_in(it.trim()));
        Self(named.chain(["localhost".to_owned()]).collect())
    }

    fn allow(&self, host: &str) -> bool {
        name_in(host).is_some_and(|name| {
            self.0.contains(&name) || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        })
    }

    fn check(&self, method: &Method, headers: &HeaderMap) -> Result<(), &'static str> {
        let text = |name| headers.get(name).and_then(|it| it.to_str().ok());
        let host = text(header::HOST).filter(|it| self.allow(it)).ok_or(
            "the console does not answer to this host name; `harken serve --http-hosts` adds names",
        )?;
        let is_own = |origin: &str| {
            let rest = (origin.strip_prefix("http://")).or(origin.strip_prefix("https://"));
            rest.is_some_and(|it| it.eq_ignore_ascii_case(host))
        };
        let only_reads = matches!(*method, Method::GET | Method::HEAD);
        match text(header::ORIGIN).map_or(only_reads, is_own) {
            true => Ok(()),
            false => Err("the request's `Origin` is not the console's own"),
        }
    }
}

fn name_in(host: &str) -> Option<String> {
    let authority: Authority = host.parse().ok().filter(|_| !host.contains('@'))?;
    Some(authority.host().to_ascii_lowercase())
}

pub(super) async fn guard(
    State(console): State<Arc<Console>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match console.hosts.check(request.method(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(reason) => Failure::new(Refusal::FORBIDDEN, reason).into_response(),
    };
    for (name, value) in HEADERS {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_an_address_or_a_whole_name_that_is_listed() {
        let hosts = Hosts::new(["Desk.example:80"].into_iter());
        for host in ["localhost:1", "127.0.0.1", "[::1]:8722", "desk.EXAMPLE:443"] {
            assert!(hosts.allow(host), "{host}");
        }
        let others = "example localhost.example 127.0.0.1.example a.desk.example a@localhost [a]";
        for host in others.split(' ').chain([""]) {
            assert!(!hosts.allow(host), "{host}");
        }
    }
}
