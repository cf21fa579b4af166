//! Who may call which verb under a policy.
//!
//! Invariant: a verb that is not listed is denied to all. The API asks before it does any work. For
//! a change the catalog asks again, and that verdict counts: it is the same in every shard and replay.

use harken_lang::Name;
use harken_lang::policy::Policy;
use harken_sdk::Refusal;
use harken_sdk::wire::archive::verb as archive;
use harken_sdk::wire::request::verb;
use harken_sdk::wire::{audit, browse, collab, cost, gateway, load, model, policy, user};
use harken_sdk::wire::{inbox, project};

use self::Who::{Admins, Owners};
use super::forbidden;

#[derive(Clone, Copy)]
enum Who {
    /// Any owner, for what is hers or what a rule lets her see.
    Owners,
    /// With what a refusal calls it, since people know commands and pages and not verbs.
    Admins(&'static str),
}

const RIGHTS: &[(&str, Who)] = &[
    // The broker
    (verb::PING, Owners),
    (verb::STANDBY, Owners),
    (verb::STATUS, Owners),
    (verb::UPLOAD, Owners),
    // Subscriptions
    (verb::SUBSCRIBE, Owners),
    (verb::EDIT, Owners),
    (verb::APPLY, Owners),
    (verb::PAUSE, Owners),
    (verb::RESUME, Owners),
    (verb::UNSUBSCRIBE, Owners),
    (verb::SHOW, Owners),
    (verb::LIST, Owners),
    (verb::LIST_ALL, Admins("listing all owners' subscriptions")),
    (verb::READ, Owners),
    (load::PROGRESS, Owners),
    (policy::SHARE, Owners),
    (policy::UNSHARE, Owners),
    // Editors and consoles. Rejected input is whole and unmasked.
    (browse::WHOAMI, Owners),
    (browse::CHECK, Owners),
    (browse::WHY, Owners),
    (browse::SEARCH, Owners),
    (
        browse::SEARCH_ALL,
        Admins("searching all owners' subscriptions"),
    ),
    (browse::GRAPH, Owners),
    (browse::GRAPH_ALL, Admins("the graph of all owners")),
    (browse::LATEST, Owners),
    (browse::REJECTS, Admins("rejected input")),
    // Like subscriptions
    (collab::SIMILAR, Owners),
    (collab::OPT_IN, Owners),
    (collab::OPT_OUT, Owners),
    (collab::COLLABORATION, Owners),
    // Tables and models
    (verb::PUT_TABLE, Owners),
    (verb::SET_ROW, Owners),
    (verb::REMOVE_ROW, Owners),
    (verb::REMOVE_TABLE, Owners),
    (verb::TABLES, Owners),
    (model::MODELS, Owners),
    (model::MODEL, Owners),
    (model::REMOVE_MODEL, Owners),
    // Profiles, inboxes and projects
    (inbox::PROFILE, Owners),
    (inbox::SET_PROFILE, Owners),
    (inbox::INBOX, Owners),
    (inbox::OPEN_ITEM, Owners),
    (inbox::DISMISS_ITEM, Owners),
    (inbox::RESET_INBOX, Owners),
    (project::PROJECTS, Owners),
    (project::PROJECT, Owners),
    (project::ADD_PROJECT, Owners),
    (project::EDIT_PROJECT, Owners),
    (project::CLOSE_PROJECT, Owners),
    (project::REMOVE_PROJECT, Owners),
    (project::RECOMMEND, Owners),
    // Sources. For an owner, `declare` only finds one.
    (verb::SOURCES, Owners),
    (verb::DECLARE, Owners),
    (verb::ADD_SOURCE, Admins("adding a source")),
    (verb::REMOVE_SOURCE, Admins("removing a source")),
    // Costs and quotas
    (cost::TOP, Owners),
    (cost::TOP_ALL, Admins("ranking all owners' subscriptions")),
    (cost::QUOTAS, Admins("listing quotas")),
    (cost::SET_QUOTA, Admins("setting a quota")),
    (cost::REMOVE_QUOTA, Admins("removing a quota")),
    // The archive
    (archive::QUERY, Owners),
    (archive::EXPORT, Owners),
    (archive::TRACE, Owners),
    (archive::FETCH, Owners),
    (archive::KEEP, Owners),
    (archive::CANCEL, Owners),
    (archive::IMPORT, Admins("importing into the archive")),
    (archive::RETAIN, Admins("setting a retention")),
    (archive::FLUSH, Admins("flushing the archive")),
    (archive::ARCHIVE, Admins("listing the archive")),
    // The policy. By asking about made-up events, an owner could read its constants and tables.
    (policy::APPLY_POLICY, Admins("applying a policy")),
    (policy::REMOVE_POLICY, Admins("removing the policy")),
    (policy::POLICY, Admins("reading the policy")),
    (policy::EXPLAIN_POLICY, Admins("explaining the policy")),
    // Logins. An owner resets only her own password.
    (user::USERS, Admins("listing users")),
    (user::ADD_USER, Admins("adding a user")),
    (user::REMOVE_USER, Admins("removing a user")),
    (user::RESET_PASSWORD, Owners),
    // The audit stream and the gateway
    (audit::AUDIT, Owners),
    (audit::AUDIT_LOG, Admins("reading the audit stream")),
    (gateway::ASK_GATEWAY, Owners),
];

/// With no policy, all is open.
pub(in crate::serve) fn check(
    policy: Option<&Policy>,
    owner: &Name,
    verb: &str,
) -> Result<(), Refusal> {
    let Some(policy) = policy else {
        return Ok(());
    };
    match RIGHTS.iter().find(|(listed, _)| *listed == verb) {
        Some((_, Owners)) => Ok(()),
        Some((_, Admins(_))) if policy.is_admin(owner) => Ok(()),
        Some((_, Admins(what))) => Err(forbidden(format!(
            "{what} is for admins, and the policy does not make `{owner}` one"
        ))),
        None => Err(forbidden(format!(
            "there is no verb {verb:?} that the policy allows"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The first column of each table of verbs in the protocol's description.
    fn documented() -> BTreeSet<&'static str> {
        let page = include_str!("../../../../docs/protocol.md");
        let tables = page.split("\n\n").filter(|it| it.starts_with("| verb |"));
        let cells = tables.flat_map(|it| it.lines().filter_map(|row| row.split('|').nth(1)));
        cells
            .flat_map(|cell| cell.split('`').skip(1).step_by(2))
            .collect()
    }

    #[test]
    fn each_verb_of_the_protocol_is_listed_once() {
        let listed = BTreeSet::from_iter(RIGHTS.iter().map(|(verb, _)| *verb));
        assert_eq!(listed.len(), RIGHTS.len());
        assert_eq!(listed, documented());
    }
}
