//! The verbs about logins, which the log does not hold, since the server needs them before it opens.

use bytes::Bytes;
use harken_lang::Name;
use harken_sdk::wire::reply::Done;
use harken_sdk::wire::request::Named;
use harken_sdk::wire::user::{self, Users};
use harken_sdk::{AuditKind, Refusal};
use serde_json::json;

use super::{Api, decode};
use crate::serve::audit;
use crate::serve::driver::{json, parse};
use crate::serve::log::unavailable;
use crate::serve::logins::Logins;
use crate::serve::rights::{forbidden, is_unlimited};

impl Api {
    pub(super) async fn users(&self) -> Result<Bytes, Refusal> {
        let policy = self.driver.policy();
        let users = self.logins()?.list(policy.as_deref()).await;
        Ok(json(&Users { users }))
    }

    pub(super) async fn change_user(
        &self,
        owner: &Name,
        verb: &str,
        body: &[u8],
    ) -> Result<Bytes, Refusal> {
        let (logins, policy) = (self.logins()?, self.driver.policy());
        let name: Name = parse(&decode::<Named>(body)?.name)?;
        if name != *owner && !is_unlimited(policy.as_deref(), owner) {
            return Err(forbidden("only an admin resets another's password"));
        }
        let mut entry = audit::entry(AuditKind::User, owner, verb);
        entry.detail = json!({ "name": name.as_str() });
        let login = match verb {
            user::ADD_USER => Some(logins.add(&name, policy.as_deref()).await?),
            user::RESET_PASSWORD => Some(logins.reset(&name, owner).await?),
            _ => logins.remove(&name, owner).await.map(|()| None)?,
        };
        // The change is made, and to withhold its password would lock someone out.
        self.audit.record_or_warn(entry).await;
        if !login.as_ref().is_some_and(|it| it.disconnects) {
            self.enforce_logins().await?;
        }
        Ok(login.map_or_else(|| json(&Done {}), |login| json(&login)))
    }

    /// For a change that ends its caller's connection, once she has her reply.
    pub(super) async fn enforce_after_reply(&self) {
        // A round trip on the same connection shows that the server has the reply.
        let _ = self.log.head().await;
        if let Err(refusal) = self.enforce_logins().await {
            tracing::warn!("{refusal}");
        }
    }

    pub(super) async fn enforce_logins(&self) -> Result<(), Refusal> {
        let Some(logins) = &self.logins else {
            return Ok(());
        };
        let enforced = logins.enforce(&self.driver).await;
        enforced
            .map_err(|error| unavailable(error.context("the change is made, but NATS lacks it")))
    }

    fn logins(&self) -> Result<&Logins, Refusal> {
        self.logins.as_deref().ok_or_else(|| {
            let message = "this broker does not run its NATS server, so the users are in that \
                           server's configuration; `harken policy nats-config` prints them";
            Refusal::new(Refusal::CONFLICT, message)
        })
    }
}
