//! The logins of the broker's own server.

use std::os::unix::fs::PermissionsExt;

use harken_sdk::{AuditKind, Client, Error, Refusal};
use harken_tests::{Broker, free_port};
use serde_json::json;

use super::{POLICY, User, log_in};
use crate::live::broker;
use crate::shell::Shell;

/// A broker under `POLICY`, and the password of its one user, `root`.
fn guarded() -> (Broker, String) {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    let setup = "harken source add staff && harken policy apply p";
    shell.write("p", POLICY).bash(setup).ok();
    (shell.bash("harken user add ann --owner root")).fails(1, "the first user must be an admin");
    let password = shell.bash("harken user add root --owner root").ok().stdout;
    (shell.bash("harken status")).fails(1, "the login is missing or wrong");
    (broker, password.trim().to_owned())
}

#[tokio::test]
async fn users_are_confined_from_their_coming_and_after_a_kill() {
    let (mut broker, password) = guarded();
    let root = log_in(broker.url(), "root", &password).await.unwrap();
    let ann = root.add_user("ann").await.unwrap().password;
    for _ in ["live", "restarted"] {
        let mut user = User::log_in(broker.url(), "ann", &ann).await;
        user.is_confined_as_ann().await;
        let client = log_in(broker.url(), "ann", &ann).await.unwrap();
        client.subscribe("pay", "from staff").send().await.unwrap();
        let refused = client.add_user("eve").await.unwrap_err();
        assert_eq!(refused.code(), Some(Refusal::FORBIDDEN));
        assert!(Client::connect(broker.url()).await.is_err());
        broker.restart();
    }
    for name in ["users.json", "nats-users.conf", "broker.password"] {
        let path = broker.dir().join(name);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
        assert!(!std::fs::read_to_string(path).unwrap().contains(&ann));
    }
}

#[tokio::test]
async fn permissions_follow_the_policy_before_its_change_is_answered() {
    let (broker, password) = guarded();
    let root = log_in(broker.url(), "root", &password).await.unwrap();
    let door = root.add_user("door").await.unwrap().password;
    let mut publisher = log_in(broker.url(), "door", &door)
        .await
        .unwrap()
        .publisher();
    publisher.publish("staff", &json!({})).await.unwrap();
    publisher.flush().await.unwrap();

    root.apply_policy("p", "admin root;").await.unwrap();
    publisher.publish("staff", &json!({})).await.unwrap();
    let denied = publisher.flush().await.unwrap_err().to_string();
    assert!(
        denied.contains("does not let this user publish on `staff`"),
        "{denied}"
    );

    root.remove_policy().await.unwrap();
    let door = User::log_in(broker.url(), "door", &door).await.nats;
    door.request("staff", "{}".into()).await.unwrap();
}

#[tokio::test]
async fn a_password_is_reset_and_a_user_removed_but_nobody_is_locked_out() {
    let (broker, password) = guarded();
    let (url, shell) = (broker.url(), Shell::connected(broker.url()));
    let root = log_in(url, "root", &password).await.unwrap();
    let code = |error: Error| error.code().unwrap().to_owned();
    assert_eq!(
        code(root.remove_user("root").await.unwrap_err()),
        Refusal::CONFLICT
    );
    assert_eq!(
        code(root.add_user("root").await.unwrap_err()),
        Refusal::CONFLICT
    );
    assert_eq!(
        code(root.add_user("harken").await.unwrap_err()),
        Refusal::BAD_REQUEST
    );
    assert_eq!(
        code(root.remove_user("ann").await.unwrap_err()),
        Refusal::NOT_FOUND
    );

    let typo = root.apply_policy("p", "admin rooot;").await;
    assert_eq!(code(typo.unwrap_err()), Refusal::CONFLICT);

    let old = root.add_user("ann").await.unwrap().password;
    let reset = |name| shell.harken(&["user", "reset", name, "--user", "ann", "--password", &old]);
    reset("root").fails(1, "only an admin");
    let new = reset("ann").ok().stdout;
    assert!(log_in(url, "ann", &old).await.is_err());
    log_in(url, "ann", new.trim()).await.unwrap();
    root.remove_user("ann").await.unwrap();
    assert!(log_in(url, "ann", new.trim()).await.is_err());

    let entries = root
        .audit_entries()
        .kind(AuditKind::User)
        .read()
        .await
        .unwrap();
    let verbs = Vec::from_iter(entries.iter().map(|it| &it.verb));
    assert_eq!(
        verbs,
        ["add_user", "add_user", "reset_password", "remove_user"]
    );
    assert!(!format!("{entries:?}").contains(&old));

    let own = std::fs::read_to_string(broker.dir().join("broker.password")).unwrap();
    let rescue = Client::builder(url)
        .user("harken")
        .password(own.trim())
        .owner("root");
    let login = rescue
        .connect()
        .await
        .unwrap()
        .reset_password("root")
        .await
        .unwrap();
    assert_ne!(login.password, password);
}

#[test]
fn a_broker_that_listens_beyond_loopback_warns_until_it_is_guarded() {
    let port = free_port();
    let shell = Shell::connected(format!("nats://127.0.0.1:{port}"));
    let warnings_and_then = |host: &str, line: &str| {
        let listen = format!("{host}:{port}");
        let broker = shell.spawn(&["serve", "--listen", &listen, "--http", "127.0.0.1:0"]);
        let notes = std::iter::repeat_with(|| broker.next_note());
        let notes = String::from_iter(notes.take_while(|it| !it.contains("ready on")));
        shell.bash(line).ok();
        ["with no policy", "with no logins"].map(|it| notes.contains(it))
    };
    assert_eq!(warnings_and_then("127.0.0.1", ""), [false, false]);
    let govern = "echo 'admin default;' | harken policy apply -";
    assert_eq!(warnings_and_then("0.0.0.0", govern), [true, true]);
    assert_eq!(
        warnings_and_then("0.0.0.0", "harken user add default"),
        [false, true]
    );
    assert_eq!(warnings_and_then("0.0.0.0", ""), [false, false]);
}

#[test]
fn a_policy_that_names_an_unknown_source_or_user_is_applied_with_a_warning() {
    let (broker, password) = guarded();
    let shell = Shell::connected(broker.url());
    let policy = "admin root; allow root on staff; allow anne on staf; allow anne on topic root.a;";
    let apply = format!("NATS_USER=root NATS_PASSWORD={password} harken policy apply p");
    let notes = shell.write("p", policy).bash(&apply).ok().stderr;
    let unknown = notes
        .lines()
        .filter_map(|it| it.strip_prefix("warning: the policy names "));
    assert_eq!(
        Vec::from_iter(unknown),
        [
            "`staf`, which no source captures",
            "`anne`, who has no login"
        ]
    );
}
