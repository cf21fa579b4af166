//! Follows the policy: keeps the own server's permissions in step, and warns of an open door.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;

use super::driver;
use super::jetstream::RETRY;
use super::logins::Logins;

pub(super) struct Warden {
    pub(super) driver: driver::Handle,
    pub(super) logins: Option<Arc<Logins>>,
    pub(super) doors: Doors,
}

/// Where the broker listens.
#[derive(Clone, Copy)]
pub(super) struct Doors {
    pub(super) nats: Option<SocketAddr>,
    pub(super) http: SocketAddr,
}

impl Warden {
    /// Deals with the present policy, and gives the task that deals with later ones.
    pub(super) async fn start(self) -> Result<impl Future<Output = Result<()>>> {
        let mut policies = self.driver.policies();
        self.enforce().await?;
        self.warn().await;
        Ok(async move {
            loop {
                policies.changed().await?;
                while let Err(error) = self.enforce().await {
                    tracing::warn!("{error:#}; trying on");
                    tokio::time::sleep(RETRY).await;
                }
                self.warn().await;
            }
        })
    }

    async fn enforce(&self) -> Result<()> {
        match &self.logins {
            Some(logins) => logins.enforce(&self.driver).await,
            None => Ok(()),
        }
    }

    async fn warn(&self) {
        let exposed = |door: Option<SocketAddr>| door.filter(|it| !it.ip().is_loopback());
        let (nats, http) = (exposed(self.doors.nats), exposed(Some(self.doors.http)));
        if self.driver.policy().is_none() {
            for address in nats.into_iter().chain(http) {
                tracing::warn!(
                    "listening on {address}, beyond loopback, with no policy: all is open to \
                     whoever gets in; see `harken policy apply`"
                );
            }
        }
        if let (Some(address), Some(logins)) = (nats, &self.logins)
            && !logins.are_required().await
        {
            tracing::warn!(
                "listening on {address}, beyond loopback, with no logins: anyone can act in any \
                 name; see `harken user add`"
            );
        }
    }
}
