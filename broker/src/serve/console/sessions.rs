//! Each visitor's connection to NATS, under two secrets.
//!
//! One is a cookie, which no script can read. The other is a key that the page sends in a header,
//! since a browser shows a cookie to every port of a host.
//!
//! Invariant: a session that began without a sign-in gives nothing out under a policy.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, header};
use harken_sdk::Client;
use sha2::{Digest, Sha256};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::door::Admitted;
use super::failure::{Failure, NO_SESSION, TOO_MANY};
use crate::secret;
use crate::serve::lock;
use crate::serve::log::unavailable;

const KEY_HEADER: &str = "harken-key";
const MOST_SESSIONS: usize = 256;
const MOST_OF_A_USER: usize = 16;
/// Feeds and backtests count for as long as they run.
const MOST_REQUESTS: usize = 32;
const IDLE: Duration = Duration::from_secs(60 * 60);
const LIFE: Duration = Duration::from_secs(12 * 60 * 60);

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) is_signed_in: bool,
    begun: Instant,
    used: Mutex<Instant>,
    is_ended: AtomicBool,
    turns: Arc<Semaphore>,
}

impl Session {
    pub(super) fn end(&self) {
        self.is_ended.store(true, Ordering::Relaxed);
    }

    /// NATS closes the connection of a user who is removed, or whose password is reset.
    fn is_over(&self, now: Instant) -> bool {
        self.is_ended.load(Ordering::Relaxed)
            || has_expired(self.begun, *lock(&self.used), now)
            || !self.client.is_connected()
    }

    /// Must come before each request to the broker, and between its answer and the visitor.
    pub(super) async fn confirm(&self) -> Result<(), Failure> {
        if self.is_over(Instant::now()) || !self.is_signed_in && self.client.whoami().await?.policy
        {
            self.end();
            return Err(no_session());
        }
        *lock(&self.used) = Instant::now();
        Ok(())
    }

    pub(super) fn turn(&self) -> Result<OwnedSemaphorePermit, Failure> {
        let turn = Arc::clone(&self.turns).try_acquire_owned();
        turn.map_err(|_| Failure::new(TOO_MANY, "this session has too many requests under way"))
    }
}

fn has_expired(begun: Instant, used: Instant, now: Instant) -> bool {
    now >= begun + LIFE || now >= used + IDLE
}

fn no_session() -> Failure {
    Failure::new(NO_SESSION, "the session has ended")
}

pub(super) struct Sessions {
    /// By a hash, so that the time of a look-up says nothing of the secrets.
    by_hash: Mutex<HashMap<[u8; 32], Arc<Session>>>,
    /// Differs by port, so that two brokers on one host do not sign each other's visitors out.
    cookie: String,
}

/// What a browser is given.
pub(super) struct Ticket {
    pub(super) set_cookie: String,
    pub(super) key: String,
}

impl Sessions {
    pub(super) fn new(port: u16) -> Self {
        Self {
            by_hash: Mutex::default(),
            cookie: format!("harken-{port}"),
        }
    }

    /// Begins one, in place of any that the request has.
    pub(super) fn begin(&self, admitted: Admitted, request: &HeaderMap) -> Result<Ticket, Failure> {
        let secrets = secret::generate().and_then(|it| Ok((it, secret::generate()?)));
        let (token, key) = secrets.map_err(unavailable)?;
        self.find(request).iter().for_each(|it| it.end());
        let now = Instant::now();
        self.reap(now);
        let session = Session {
            client: admitted.client,
            is_signed_in: admitted.is_signed_in,
            begun: now,
            used: Mutex::new(now),
            is_ended: AtomicBool::new(false),
            turns: Semaphore::new(MOST_REQUESTS).into(),
        };
        let mut all = lock(&self.by_hash);
        let is_hers = |it: &Session| {
            it.is_signed_in && session.is_signed_in && it.client.owner() == session.client.owner()
        };
        let has_many = all.values().filter(|it| is_hers(it)).count() >= MOST_OF_A_USER;
        if has_many || all.len() >= MOST_SESSIONS {
            // Nobody may push another user out.
            let spare = all
                .iter()
                .filter(|(_, it)| is_hers(it) || !has_many && !it.is_signed_in);
            let stalest = spare.min_by_key(|(_, it)| *lock(&it.used)).map(|it| *it.0);
            let full = || Failure::new(TOO_MANY, "the console has too many sessions");
            stalest
                .and_then(|it| all.remove(&it))
                .ok_or_else(full)?
                .end();
        }
        all.insert(hash(&token, &key), session.into());
        let origin = request.get(header::ORIGIN);
        let is_secure = origin.is_some_and(|it| it.as_bytes().starts_with(b"https:"));
        let secure = if is_secure { "; Secure" } else { "" };
        let name = &self.cookie;
        let set_cookie = format!("{name}={token}; Path=/; HttpOnly; SameSite=Strict{secure}");
        Ok(Ticket { set_cookie, key })
    }

    pub(super) fn find(&self, request: &HeaderMap) -> Result<Arc<Session>, Failure> {
        let key = request.get(KEY_HEADER).and_then(|it| it.to_str().ok());
        let lines = request.get_all(header::COOKIE).into_iter();
        let pairs = (lines.filter_map(|it| it.to_str().ok()))
            .flat_map(|line| line.split(';').filter_map(|it| it.trim().split_once('=')));
        let mut tokens = pairs.filter(|(name, _)| *name == self.cookie);
        let all = lock(&self.by_hash);
        let found = tokens.find_map(|(_, token)| all.get(&hash(token, key?)));
        found.cloned().ok_or_else(no_session)
    }

    pub(super) fn reap(&self, now: Instant) {
        let mut all = lock(&self.by_hash);
        let over = all.extract_if(|_, it| it.is_over(now));
        over.for_each(|(_, it)| it.end());
    }
}

fn hash(token: &str, key: &str) -> [u8; 32] {
    Sha256::digest(format!("{token};{key}")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_expires_when_idle_and_at_last_even_if_used() {
        let (begun, second) = (Instant::now(), Duration::from_secs(1));
        assert!(!has_expired(begun, begun, begun + IDLE - second));
        assert!(has_expired(begun, begun, begun + IDLE));
        assert!(!has_expired(begun, begun + IDLE, begun + IDLE));
        assert!(has_expired(begun, begun + LIFE, begun + LIFE));
    }
}
