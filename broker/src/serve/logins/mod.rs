//! The users of the broker's own NATS server, and their permissions under the policy.
//!
//! Invariant: the server never starts with more rights than it last had. Its permissions are kept
//! in a file, which is rewritten only from the policy at the log's end, not from one in a replay.

mod file;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use harken_lang::Name;
use harken_lang::policy::Policy;
use harken_sdk::{Connector, Login, Refusal, UserInfo};
use tokio::sync::Mutex;

use self::file::Hashes;
use super::driver::{self, bad_request};
use super::log::unavailable;
use super::rights::{forbidden, is_unlimited};
use super::supervisor::Reloader;
use crate::permissions::{self, BROKER, quoted};
use crate::secret;

/// The server's configuration includes this file.
pub(super) const PERMISSIONS: &str = "nats-users.conf";
const MOST_USERS: usize = 10_000;
/// The least. The passwords are 130 random bits, and the server hashes one for every connection at
/// each reload.
const HASH_COST: u32 = 4;

pub(super) struct Logins {
    dir: PathBuf,
    broker_password: String,
    server: Reloader,
    state: Mutex<State>,
}

struct State {
    hashes: Hashes,
    /// What the server has loaded, if that is known.
    loaded: Option<String>,
}

impl Logins {
    /// Must come before the server's start, under the folder's lock.
    pub(super) fn open(dir: &Path, server: Reloader) -> Result<Self> {
        let (hashes, broker_password) = (file::load(dir)?, file::broker_password(dir)?);
        let mut loaded = file::read(&dir.join(PERMISSIONS))?;
        if loaded
            .as_ref()
            .is_none_or(|it| (it == OPEN) != hashes.is_empty())
        {
            // The policy is not known yet, so only the broker gets in for now.
            let text = match hashes.is_empty() {
                true => OPEN.to_owned(),
                false => authorization(None, &broker_password, &Hashes::new())?,
            };
            file::replace(dir, PERMISSIONS, &text)?;
            loaded = Some(text);
        }
        Ok(Self {
            dir: dir.to_owned(),
            broker_password,
            server,
            state: Mutex::new(State { hashes, loaded }),
        })
    }

    /// The broker always logs in, so that its connections outlast the first user's coming.
    pub(super) fn log_in(&self, connector: Connector) -> Connector {
        connector.user(BROKER).password(&self.broker_password)
    }

    pub(super) async fn are_required(&self) -> bool {
        !self.state.lock().await.hashes.is_empty()
    }

    /// Refuses a policy that nobody could change again.
    pub(super) async fn check_admins(&self, policy: &Policy) -> Result<(), Refusal> {
        let hashes = &self.state.lock().await.hashes;
        if hashes.is_empty() || policy.admins().iter().any(|it| hashes.contains_key(it)) {
            return Ok(());
        }
        let message = "no admin of this policy has a login; add one first, with `harken user add`";
        Err(Refusal::new(Refusal::CONFLICT, message))
    }

    pub(super) async fn list(&self, policy: Option<&Policy>) -> Vec<UserInfo> {
        let describe = |name: &Name| {
            let mut user = UserInfo::default();
            (user.name, user.admin) = (name.to_string(), is_unlimited(policy, name));
            user
        };
        let state = self.state.lock().await;
        state.hashes.keys().map(describe).collect()
    }

    /// Like the two changes below, it holds from the next [`Self::enforce`].
    pub(super) async fn add(&self, name: &Name, policy: Option<&Policy>) -> Result<Login, Refusal> {
        if name.as_str() == BROKER {
            return Err(bad_request(format!("`{BROKER}` is the broker's own login")));
        }
        self.change(|hashes| {
            if hashes.contains_key(name) {
                let message =
                    format!("`{name}` is a user; `harken user reset` gives a new password");
                return Err(Refusal::new(Refusal::CONFLICT, message));
            }
            if hashes.len() >= MOST_USERS {
                let message = format!("the server takes {MOST_USERS} users at most");
                return Err(Refusal::new(Refusal::TOO_LARGE, message));
            }
            let is_first = hashes.is_empty();
            if is_first && !is_unlimited(policy, name) {
                return Err(forbidden(format!(
                    "the first user must be an admin, or nobody could add another; `{name}` is none"
                )));
            }
            new_password(hashes, name, is_first)
        })
        .await
    }

    pub(super) async fn reset(&self, name: &Name, caller: &Name) -> Result<Login, Refusal> {
        self.change(|hashes| match hashes.contains_key(name) {
            true => new_password(hashes, name, name == caller),
            false => Err(no_user(name)),
        })
        .await
    }

    pub(super) async fn remove(&self, name: &Name, caller: &Name) -> Result<(), Refusal> {
        self.change(|hashes| {
            hashes.remove(name).ok_or_else(|| no_user(name))?;
            let problem = match (hashes.is_empty(), name == caller) {
                (true, _) => "is the last user, and without one the server would be open to all",
                (false, true) => "cannot remove her own login; another admin can",
                (false, false) => return Ok(()),
            };
            Err(Refusal::new(
                Refusal::CONFLICT,
                format!("`{name}` {problem}"),
            ))
        })
        .await
    }

    async fn change<T>(
        &self,
        change: impl FnOnce(&mut Hashes) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut state = self.state.lock().await;
        let mut hashes = state.hashes.clone();
        let outcome = change(&mut hashes)?;
        file::save(&self.dir, &hashes).map_err(unavailable)?;
        state.hashes = hashes;
        Ok(outcome)
    }

    /// Returns once the server holds the present users to the driver's present policy.
    pub(super) async fn enforce(&self, driver: &driver::Handle) -> Result<()> {
        let mut state = self.state.lock().await;
        let text = match state.hashes.is_empty() {
            true => OPEN.to_owned(),
            false => authorization(
                driver.policy().as_deref(),
                &self.broker_password,
                &state.hashes,
            )?,
        };
        if state.loaded.as_ref() != Some(&text) {
            state.loaded = None;
            file::replace(&self.dir, PERMISSIONS, &text)?;
            self.server.reload().await?;
            state.loaded = Some(text);
        }
        Ok(())
    }
}

const OPEN: &str = "# There are no users, so the server asks for no login.\n";

fn authorization(policy: Option<&Policy>, broker_password: &str, users: &Hashes) -> Result<String> {
    let broker = (&BROKER.parse()?, quoted(broker_password));
    let users = users.iter().map(|(name, hash)| (name, quoted(hash)));
    Ok(permissions::authorization(policy, broker, users))
}

fn new_password(hashes: &mut Hashes, name: &Name, disconnects: bool) -> Result<Login, Refusal> {
    let mut make = || {
        let mut login = Login::default();
        (login.name, login.disconnects) = (name.to_string(), disconnects);
        login.password = secret::generate()?;
        let hash = bcrypt::hash_with_salt(&login.password, HASH_COST, secret::bytes()?);
        let hash = hash.map_err(|error| anyhow!("cannot hash a password: {error}"))?;
        hashes.insert(name.clone(), hash.to_string());
        anyhow::Ok(login)
    };
    make().map_err(unavailable)
}

fn no_user(name: &Name) -> Refusal {
    Refusal::new(Refusal::NOT_FOUND, format!("there is no user `{name}`"))
}
