//! The logins of a broker's own NATS server.

use crate::wire::reply::Done;
use crate::wire::request::Named;
use crate::wire::user::{ADD_USER, REMOVE_USER, RESET_PASSWORD, USERS, Users};
use crate::{Client, Login, Result, UserInfo};

impl Client {
    /// Makes a login. From the first one on, the server turns away whoever has none.
    pub async fn add_user(&self, name: impl Into<String>) -> Result<Login> {
        self.call(ADD_USER, &Named { name: name.into() }).await
    }

    /// Gives a user a new password, and ends her connections. Only an admin may name another.
    pub async fn reset_password(&self, name: impl Into<String>) -> Result<Login> {
        self.call(RESET_PASSWORD, &Named { name: name.into() })
            .await
    }

    /// Removes a login, and ends its connections. What the user owns stays.
    pub async fn remove_user(&self, name: impl Into<String>) -> Result<()> {
        let Done {} = self.call(REMOVE_USER, &Named { name: name.into() }).await?;
        Ok(())
    }

    /// Those who can log in.
    pub async fn users(&self) -> Result<Vec<UserInfo>> {
        let Users { users } = self.call(USERS, &Done {}).await?;
        Ok(users)
    }
}
