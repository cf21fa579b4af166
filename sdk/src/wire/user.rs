//! The verbs about the logins of a broker's own NATS server. A request is a
//! [`Named`](super::request::Named) user.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Makes a [login](Login).
pub const ADD_USER: &str = "add_user";
/// Replaces a user's password with a [new one](Login).
pub const RESET_PASSWORD: &str = "reset_password";
/// Removes a login, and ends its connections.
pub const REMOVE_USER: &str = "remove_user";
/// [Lists](Users) the logins.
pub const USERS: &str = "users";

/// A user and her password, which the broker does not keep.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Login {
    /// The user, who is also an owner.
    pub name: String,
    /// Made by the broker.
    pub password: String,
    /// Whether the change ends the caller's own connection, and so holds only just after this reply.
    pub disconnects: bool,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Login");
        fields.field("name", &self.name).finish_non_exhaustive()
    }
}

/// The reply to `users`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Users {
    /// By name.
    pub users: Vec<UserInfo>,
}

/// Someone who can log in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UserInfo {
    /// The user.
    pub name: String,
    /// Whether she may do everything: she is an admin, or there is no policy.
    pub admin: bool,
}
