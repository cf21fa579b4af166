//! The NATS permissions that hold users to a policy, in the server's configuration language.
//!
//! Invariant: the broker takes an owner's name from a request's subject, so a user who is no admin
//! may publish under her own name alone. Every name and subject is quoted.

use std::fmt::Write;

use harken_lang::Name;
use harken_lang::policy::Policy;

/// The user that the broker logs in as, unless told otherwise.
pub(crate) const BROKER: &str = "harken";

/// Not even an admin publishes here.
const BROKERS_OWN: [&str; 15] = [
    "$JS.>",
    "$KV.>",
    "$O.>",
    "harken.ask",
    "harken.audit.>",
    "harken.audited.>",
    "harken.checkpoint.>",
    "harken.leader",
    "harken.log",
    "harken.rejected.>",
    "harken.reserve",
    "harken.results.>",
    "harken.shard.>",
    "provisional.>",
    "topics.>",
];
/// Whoever learns these subjects can write to the broker's inboxes, or to the audit stream.
const BROKERS_SECRETS: [&str; 3] = ["$JS.>", "_INBOX.>", "harken.audited.>"];

/// The `authorization` block. A password is a value as the configuration has it. The `broker` has
/// no limits, nor has any user if there is no policy.
pub(crate) fn authorization<'a>(
    policy: Option<&Policy>,
    (broker, password): (&Name, String),
    users: impl IntoIterator<Item = (&'a Name, String)>,
) -> String {
    let mut text = "authorization {\n  users = [\n".to_owned();
    text += &entry(broker, &password, None);
    for (name, password) in users {
        text += &entry(name, &password, policy);
    }
    text + "  ]\n}\n"
}

fn entry(name: &Name, password: &str, policy: Option<&Policy>) -> String {
    let login = format!("user: {}, password: {password}", quoted(name.as_str()));
    let Some(policy) = policy else {
        return format!("    {{ {login} }}\n");
    };
    let (publish, subscribe) = if policy.is_admin(name) {
        let all_but = |denied: &[&str]| format!("allow: [\">\"], deny: {}", list(denied));
        (all_but(&BROKERS_OWN), all_but(&BROKERS_SECRETS))
    } else {
        let mut sent = vec![format!("harken.api.{name}.>")];
        sent.extend(policy.publishes(name).map(ToString::to_string));
        let heard = ["topics.", "provisional.", "_INBOX_"].map(|it| format!("{it}{name}.>"));
        let only = |allowed: &[String]| format!("allow: {}", list(allowed));
        (only(&sent), only(&heard))
    };
    format!(
        "    {{ {login}, permissions: {{\n      publish: {{ {publish} }}\n      \
         subscribe: {{ {subscribe} }}\n    }} }}\n"
    )
}

fn list(subjects: &[impl AsRef<str>]) -> String {
    let subjects = Vec::from_iter(subjects.iter().map(|it| quoted(it.as_ref())));
    format!("[{}]", subjects.join(", "))
}

/// A string that the server reads back as these very bytes.
pub(crate) fn quoted(text: impl AsRef<[u8]>) -> String {
    let mut quoted = "\"".to_owned();
    for &byte in text.as_ref() {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => quoted.push(byte.into()),
            _ => write!(quoted, "\\x{byte:02x}").expect("a string takes any write"),
        }
    }
    quoted + "\""
}

/// The variable that holds a user's password. No two users share one.
pub(crate) fn password_variable(name: &Name) -> String {
    let spell = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'_' => char::from(byte.to_ascii_uppercase()).to_string(),
        _ => format!("x{byte:02X}"),
    };
    let spelt = String::from_iter(name.as_str().bytes().map(spell));
    format!("$HARKEN_PASSWORD_{spelt}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_have_variables_that_differ() {
        let variable = |name: &str| password_variable(&name.parse().unwrap());
        assert_eq!(variable("fraud_desk"), "$HARKEN_PASSWORD_FRAUD_DESK");
        assert_eq!(variable("fraud-desk"), "$HARKEN_PASSWORD_FRAUDx2DDESK");
        assert_eq!(variable("Ann"), "$HARKEN_PASSWORD_x41NN");
        assert_eq!(variable("x41nn"), "$HARKEN_PASSWORD_X41NN");
    }
}
