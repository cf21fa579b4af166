//! Decides who gets in, by connecting to NATS as the visitor.
//!
//! Invariant: under a policy, nobody gets in unless NATS has checked her password.

use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Instant;

use harken_lang::Name;
use harken_sdk::{Client, Connector, Error, Standing};
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::attempts::Attempts;
use super::failure::{Failure, LOCKED, SIGN_IN, TOO_MANY};
use crate::serve::driver::{bad_request, parse};
use crate::serve::lock;
use crate::serve::rights::forbidden;

const MOST_AT_ONCE: usize = 16;
const PASSWORD_BYTES: usize = 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Visitor {
    /// The owner, and with a password the NATS user.
    name: String,
    password: Option<String>,
}

pub(super) struct Admitted {
    pub(super) client: Client,
    pub(super) standing: Standing,
    pub(super) is_signed_in: bool,
}

pub(super) struct Door {
    /// Has no login.
    connector: Connector,
    /// Whether `--http-hosts` says so. A port may have been opened for Prometheus alone.
    expects_other_machines: bool,
    attempts: Mutex<Attempts>,
    turns: Semaphore,
}

impl Door {
    pub(super) fn new(connector: Connector, expects_other_machines: bool) -> Self {
        Self {
            connector,
            expects_other_machines,
            attempts: Mutex::default(),
            turns: Semaphore::new(MOST_AT_ONCE),
        }
    }

    /// Whether a visitor from there may come in without a sign-in.
    fn trusts(&self, peer: IpAddr) -> bool {
        self.expects_other_machines || peer.to_canonical().is_loopback()
    }

    pub(super) async fn admit(&self, visitor: Visitor, peer: IpAddr) -> Result<Admitted, Failure> {
        let name = parse::<Name>(&visitor.name)?.to_string();
        let busy = |_| Failure::new(TOO_MANY, "too many are signing in at once; try again");
        let _turn = self.turns.try_acquire().map_err(busy)?;
        let mut connector = self.connector.clone().owner(&name);
        let has_password = visitor.password.is_some();
        if let Some(password) = visitor.password {
            if password.len() > PASSWORD_BYTES {
                return Err(bad_request("the password is too long").into());
            }
            let begun = lock(&self.attempts).begin(peer, Instant::now());
            begun.map_err(|wait| {
                let seconds = wait.as_secs() + 1;
                let message = format!("too many sign-ins have failed; try again in {seconds} s");
                Failure::new(TOO_MANY, message)
            })?;
            connector = connector.user(&name).password(password);
        }
        let sign_in = || Failure::new(SIGN_IN, "sign in with your NATS name and password");
        let client = connector.connect().await.map_err(|error| match error {
            Error::Denied { .. } if !has_password => sign_in(),
            _ if !error.is_wrong_login() => error.into(),
            _ if has_password => Failure::new(SIGN_IN, "the name or the password is wrong"),
            _ => sign_in(),
        })?;
        if has_password {
            lock(&self.attempts).succeeded(peer);
        }
        let (standing, are_checked) = (client.whoami().await?, client.server_checks_logins());
        match (standing.policy, are_checked, has_password) {
            (true, false, _) => Err(Failure::new(
                LOCKED,
                "a policy is in force and NATS asks for no login, so nobody can prove her name",
            )),
            (true, true, false) => Err(sign_in()),
            _ if !(are_checked && has_password || self.trusts(peer)) => Err(forbidden(
                "with no logins, the console serves other machines only if `--http-hosts` is set",
            )
            .into()),
            _ => Ok(Admitted {
                client,
                standing,
                is_signed_in: are_checked && has_password,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_machine_needs_a_sign_in_unless_hosts_are_named() {
        let trusts = |has_hosts, peer: &str| {
            Door::new(Connector::default(), has_hosts).trusts(peer.parse().unwrap())
        };
        assert!(
            ["127.0.0.1", "::1", "::ffff:127.0.0.1"]
                .iter()
                .all(|it| trusts(false, it))
        );
        assert!(!trusts(false, "192.0.2.1") && trusts(true, "192.0.2.1"));
    }
}
