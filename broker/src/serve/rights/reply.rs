//! Where a reply may go. NATS lets a caller name any subject, and the broker would publish there
//! with its own rights.
//!
//! Invariant: a request without a reply subject that passes is not carried out. So nobody can make
//! one by having NATS send an acknowledgement to the API.

use harken_lang::policy::Policy;

/// Whether it is an inbox of some client's, in this account or behind a service import.
pub(in crate::serve) fn is_inbox(subject: &str) -> bool {
    subject.starts_with("_INBOX") || subject.starts_with("_R_.")
}

/// Whether the answer to a request in `owner`'s name may go to `subject`.
pub(in crate::serve) fn may_reply(policy: Option<&Policy>, owner: &str, subject: &str) -> bool {
    let Some(policy) = policy else {
        let ours = ["harken.", "topics.", "provisional.", "$"];
        return !ours.iter().any(|prefix| subject.starts_with(prefix));
    };
    let first = subject.split('.').next().unwrap_or_default();
    match first.strip_prefix("_INBOX_") {
        // Admins act for others, and so may a login that the policy does not know.
        Some(user) if user != owner => {
            !(policy.owners()).any(|it| it.as_str() == user && !policy.is_admin(it))
        }
        _ => is_inbox(subject),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_a_policy_a_reply_goes_only_to_an_inbox_that_is_no_other_owner_s() {
        let policy = Policy::parse("test", "admin root; allow ann on e; allow bob on e;").unwrap();
        let passes = |subject| may_reply(Some(&policy), "ann", subject);
        for subject in [
            "_INBOX.a",
            "_INBOX_ann.a",
            "_INBOX_root.a",
            "_INBOX_app.a",
            "_R_.a.b",
        ] {
            assert!(passes(subject), "{subject}");
        }
        for subject in [
            "_INBOX_bob.a",
            "e",
            "topics.ann.a",
            "harken.log",
            "$JS.API.INFO",
        ] {
            assert!(!passes(subject), "{subject}");
        }
    }
}
