//! The configuration file, JSON logs, TLS and credentials.

use std::process::Command;

use harken_tests::{Broker, NatsServer, Process, free_port, http_get};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::live::HARKEN;
use crate::shell::Shell;

#[test]
fn a_flag_wins_over_a_variable_and_that_over_the_file() {
    let shell = Shell::new();
    let [in_file, in_variable, in_flag, http] = [(); 4].map(|()| free_port());
    let file = format!(
        "\u{feff}listen = '127.0.0.1:{in_file}'\r\nhttp = '127.0.0.1:{in_file}'\r\n\
         dir = 'data'\r\n[log]\r\nformat = 'json'\r\n"
    );
    shell.write("harken.toml", file);
    let mut broker = Process::spawn(
        Command::new(HARKEN)
            .args(["serve", "--listen", &format!("127.0.0.1:{in_flag}")])
            .env("HARKEN_CONFIG", shell.path("harken.toml"))
            .env("HARKEN_LISTEN", format!("127.0.0.1:{in_variable}"))
            .env("HARKEN_HTTP", format!("127.0.0.1:{http}")),
    );
    broker.until("it is ready", || {
        matches!(http_get(http, "/healthz"), Some((200, _)))
    });
    shell
        .harken(&["status", "--nats", &format!("127.0.0.1:{in_flag}")])
        .ok();
    assert!(shell.path("data/jetstream").is_dir());
    assert!(broker.end(Signal::TERM).success());
    let output = broker.output();
    let lines = output
        .lines()
        .map(|line| serde_json::from_str(line).expect(line));
    let lines: Vec<Value> = lines.collect();
    let leading = lines
        .iter()
        .find(|line| line["message"] == "leading")
        .unwrap();
    assert_eq!(
        (&leading["level"], &leading["epoch"]),
        (&json!("INFO"), &json!(1))
    );
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    let shell = Shell::new();
    shell.write("harken.toml", "# ours\nlisten = '127.0.0.1:0'\nhtp = 'x'\n");
    let serve = |file| shell.harken(&["serve", "--config", file]);
    serve("harken.toml").fails(
        2,
        "harken.toml:3: there is no setting `htp`; did you mean `http`?",
    );
    serve("absent.toml").fails(1, "cannot read absent.toml");
}

/// A broker and a client with these flags pass an event, before and after a restart of NATS.
fn relays(shell: &Shell, nats: &mut NatsServer, url: &str, flags: &str) {
    let mut broker = Broker::start_with(HARKEN, url, &Vec::from_iter(flags.split(' ')));
    let client = |line: &str| shell.bash(&format!("{line} --nats {url} {flags}")).ok();
    client("harken source add e");
    client("harken sub add all 'from e'");
    client("echo '{\"n\":1}' | harken pub e=-");
    nats.restart();
    harken_tests::until("the broker is back", || {
        shell
            .bash(&format!("harken status --nats {url} {flags}"))
            .status
            == Some(0)
    });
    client("echo '{\"n\":2}' | harken pub e=-");
    let results = client("harken tail all --from-start --count 2");
    assert_eq!(results.each("/data/n"), json!([1, 2]));
    shell
        .harken(&["status", "--nats", url])
        .fails(1, "cannot connect");
    broker.end(Signal::TERM);
}

#[test]
fn tls_with_client_certificates() {
    let shell = Shell::new();
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    shell
        .bash(&format!(
            "set -e; openssl req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem
             for name in server client; do
               openssl req -new {key} -subj /CN=$name -keyout $name.key -out $name.csr
               openssl x509 -req -in $name.csr -CA ca.pem -CAkey ca.key -CAcreateserial \
                 -extfile <(echo subjectAltName=IP:127.0.0.1) -out $name.pem
             done"
        ))
        .ok();
    let at = shell.path("").display().to_string();
    let mut nats = NatsServer::with_config(&format!(
        "jetstream {{}}\ntls {{ cert_file: '{at}server.pem', key_file: '{at}server.key', \
         ca_file: '{at}ca.pem', verify: true, timeout: 30 }}"
    ));
    let url = format!("tls://127.0.0.1:{}", nats.port());
    let flags = format!("--tlsca {at}ca.pem --tlscert {at}client.pem --tlskey {at}client.key");
    relays(&shell, &mut nats, &url, &flags);
}

#[test]
fn an_nkey() {
    let (shell, user) = (Shell::new(), nkeys::KeyPair::new_user());
    shell.write("user.nk", user.seed().unwrap());
    let mut nats = NatsServer::with_config(&format!(
        "jetstream {{}}\nauthorization {{ users = [{{ nkey: {} }}] }}",
        user.public_key()
    ));
    let (url, flags) = (
        nats.url(),
        format!("--nkey {}", shell.path("user.nk").display()),
    );
    relays(&shell, &mut nats, &url, &flags);
}

#[test]
fn a_credentials_file_under_an_operator() {
    use base64::Engine;
    use nkeys::KeyPair;

    let encode = |bytes: &[u8]| base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes);
    let jwt = |issuer: &KeyPair, subject: &KeyPair, mut nats: Value| {
        nats["version"] = 2.into();
        let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "nats": nats});
        let header = encode(br#"{"typ":"JWT","alg":"ed25519-nkey"}"#);
        let signed = format!("{header}.{}", encode(claims.to_string().as_bytes()));
        format!(
            "{signed}.{}",
            encode(&issuer.sign(signed.as_bytes()).unwrap())
        )
    };
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let (system, account) = (KeyPair::new_account(), KeyPair::new_account());
    let limits = json!({"subs": -1, "conn": -1, "data": -1, "payload": -1, "disk_storage": -1, "mem_storage": -1, "streams": -1, "consumer": -1});
    let mut nats = NatsServer::with_config(&format!(
        "jetstream {{}}\noperator: {}\nsystem_account: {system_key}\nresolver: MEMORY\n\
         resolver_preload {{\n{system_key}: {}\n{}: {}\n}}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        jwt(&operator, &system, json!({"type": "account"})),
        account.public_key(),
        jwt(
            &operator,
            &account,
            json!({"type": "account", "limits": limits})
        ),
        system_key = system.public_key(),
    ));
    let token = jwt(
        &account,
        &user,
        json!({"type": "user", "subs": -1, "data": -1, "payload": -1}),
    );
    let shell = Shell::new();
    let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    shell.write(
        "user.creds",
        block("NATS USER JWT", token) + &block("USER NKEY SEED", user.seed().unwrap()),
    );
    let (url, flags) = (
        nats.url(),
        format!("--creds {}", shell.path("user.creds").display()),
    );
    relays(&shell, &mut nats, &url, &flags);
}
