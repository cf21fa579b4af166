//! Whom the console lets in, and whom it turns away.

use harken_tests::{Answer, Broker, NatsServer, request, until};
use serde_json::{Value, json};

use super::{Office, POLICY, owner, publish};
use crate::live::{HARKEN, broker, connect};

const OWN: [(&str, &str); 2] = [("Host", "localhost:1"), ("Origin", "http://localhost:1")];

fn knock(port: u16, visitor: &Value) -> Answer {
    request(port, "POST /api/enter", &OWN, &visitor.to_string())
}

fn code(mut answer: Answer) -> (u16, String) {
    let code = answer.json()["error"]["code"].take();
    (answer.status, code.as_str().unwrap_or("none").to_owned())
}

#[derive(Clone)]
struct Session {
    port: u16,
    cookie: String,
    key: String,
}

impl Session {
    fn begin(port: u16, visitor: &Value) -> Self {
        let mut answer = knock(port, visitor);
        let identity = answer.json();
        assert_eq!(answer.status, 200, "{identity}");
        let (cookie, rules) = answer.header("set-cookie").split_once(';').unwrap();
        assert_eq!(rules, " Path=/; HttpOnly; SameSite=Strict");
        Self {
            port,
            cookie: cookie.to_owned(),
            key: identity["key"].as_str().unwrap().to_owned(),
        }
    }

    fn call_with(&self, site: &[(&str, &str)], name: &str, body: &Value) -> Answer {
        let secrets = [("Cookie", &*self.cookie), ("Harken-Key", &*self.key)];
        let (line, headers) = (format!("POST /api/{name}"), [site, &secrets].concat());
        request(self.port, &line, &headers, &body.to_string())
    }

    fn call(&self, name: &str, body: &Value) -> Answer {
        self.call_with(&OWN, name, body)
    }

    fn is_over(&self) -> bool {
        code(self.call("status", &json!({}))) == (401, "no_session".into())
    }
}

#[tokio::test]
async fn another_site_cannot_drive_it() {
    let mut broker = broker();
    broker.add_args(&["--http-hosts", "desk.example,other.example"]);
    broker.restart();
    let port = broker.http_port();
    let address = format!("console at http://127.0.0.1:{port}/");
    until("it prints the console's address", || {
        broker.process().output().contains(&address)
    });

    let get = |path: &str, host| request(port, &format!("GET {path}"), &[("Host", host)], "");
    let page = get("/", "desk.example:8722");
    assert_eq!(page.status, 200);
    let policy = page.header("content-security-policy");
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
    for path in ["/", "/main.js", "/api/enter"] {
        assert_eq!(get(path, "rebound.example").status, 403);
    }
    for path in ["/metrics", "/healthz"] {
        assert_eq!(get(path, "rebound.example").status, 200);
    }
    assert_eq!(get("/api/status", "localhost").status, 405);
    assert_eq!(get("/../mod.rs", "localhost").status, 404);

    let session = Session::begin(port, &json!({"name": "default"}));
    let change = json!({"name": "planted", "query": "from a"});
    let from = |origin| [OWN[0], ("Origin", origin)];
    let rebound = [
        ("Host", "rebound.example"),
        ("Origin", "http://rebound.example"),
    ];
    for site in [
        &OWN[..1],
        &from("null"),
        &from("http://localhost:2"),
        &from("http://desk.example"),
        &from("http://localhost:1.example"),
        &rebound,
    ] {
        assert_eq!(session.call_with(site, "subscribe", &change).status, 403);
        let entered = request(port, "POST /api/enter", site, r#"{"name":"default"}"#);
        assert_eq!((entered.status, entered.header("set-cookie")), (403, ""));
    }
    let (mut without_key, mut without_cookie) = (session.clone(), session.clone());
    (without_key.key, without_cookie.cookie) = ("x".into(), "x=x".into());
    assert!(without_key.is_over() && without_cookie.is_over());
    let client = connect(&broker).await;
    assert_eq!(client.search("").send().await.unwrap().total, 0);

    assert_eq!(session.call("subscribe", &change).status, 200);
    assert_eq!(session.call("remove_policy", &json!({})).status, 404);
    assert_eq!(session.call("feed", &json!({"name": 1})).status, 400);
    assert_eq!(knock(port, &json!({"name": "a.>"})).status, 400);
    assert_eq!(session.call("leave", &json!({})).status, 200);
    assert!(session.is_over());
}

#[tokio::test]
async fn a_policy_ends_open_sessions_and_without_logins_locks_the_console() {
    let broker = broker();
    let (port, root) = (broker.http_port(), owner(&broker, "root").await);
    root.subscribe("all", "from staff").send().await.unwrap();
    let open = Session::begin(port, &json!({"name": "root"}));
    let pretending = Session::begin(port, &json!({"name": "root", "password": "any"}));
    assert_eq!(
        pretending.call("whoami", &json!({})).json()["signed_in"],
        false
    );
    let mut feed = open.call("feed", &json!({"name": "all"}));
    assert_eq!(feed.json()["results"], json!([]));

    root.apply_policy("policy", POLICY).await.unwrap();
    publish(&root, "staff", [json!({"salary": 1})]).await;
    let mut line = feed.json();
    while line["results"] == json!([]) {
        line = feed.json();
    }
    assert_eq!(line["error"]["code"], "no_session", "{line}");
    assert!(feed.json().is_null());
    assert!(open.is_over() && pretending.is_over());
    for visitor in [
        json!({"name": "root"}),
        json!({"name": "root", "password": "any"}),
    ] {
        assert_eq!(code(knock(port, &visitor)), (403, "locked".into()));
    }
}

#[tokio::test]
async fn a_user_has_her_own_rights_and_guessing_is_slowed() {
    let office = Office::open().await;
    let port = office.broker.http_port();
    let sign_in = (401, "sign_in".to_owned());
    assert_eq!(code(knock(port, &json!({"name": "root"}))), sign_in);
    let login = json!({"name": "ann", "password": office.anns_password});
    let first = Session::begin(port, &login);
    for (name, body) in [
        ("rejects", json!({})),
        ("search_all", json!({})),
        ("graph_all", json!({})),
        ("show", json!({"name": "root.SECRET"})),
        ("feed", json!({"name": "root.SECRET"})),
        ("publish", json!({"subject": "staff", "events": ["{}"]})),
    ] {
        assert_eq!(first.call(name, &body).status, 403, "{name}");
    }
    let sample = |subject| first.call("sample", &json!({ "subject": subject })).json();
    assert_eq!(sample("vault"), json!([]));
    let seen = sample("staff");
    assert_eq!(seen.as_array().unwrap().len(), 1);
    assert_eq!(seen[0]["data"], json!({"name": "Ada", "region": "EU"}));

    let more = Vec::from_iter((0..16).map(|_| Session::begin(port, &login)));
    assert!(first.is_over() && !more[0].is_over());

    let guess = json!({"name": "root", "password": office.anns_password});
    for _ in 0..10 {
        assert_eq!(code(knock(port, &guess)), sign_in);
    }
    assert_eq!(code(knock(port, &login)), (429, "too_many".into()));

    office.root.remove_user("ann").await.unwrap();
    until("her session ends", || more[0].is_over());
}

#[tokio::test]
async fn a_standby_serves_it_and_lends_nobody_its_own_login() {
    let nats = NatsServer::with_config(
        "jetstream {}
        authorization { users = [{user: harken, password: own}, {user: ann, password: hers}] }",
    );
    let url = format!("nats://harken:own@127.0.0.1:{}", nats.port());
    let leader = Broker::start_on(HARKEN, &url);
    let standby = Broker::start_on(HARKEN, &url);
    assert!(leader.leads() && !standby.leads());
    let port = standby.http_port();
    for visitor in [
        json!({"name": "harken"}),
        json!({"name": "ann", "password": "own"}),
    ] {
        assert_eq!(code(knock(port, &visitor)), (401, "sign_in".into()));
    }
    let ann = Session::begin(port, &json!({"name": "ann", "password": "hers"}));
    assert_eq!(
        ann.call("whoami", &json!({})).json(),
        json!({"owner": "ann", "policy": false, "admin": true, "signed_in": true})
    );
}

#[tokio::test]
async fn a_backtest_plots_all_results_and_a_feed_counts_what_it_leaves_out() {
    let broker = broker();
    let client = connect(&broker).await;
    client.add_source("ticks").time("t").send().await.unwrap();
    client.subscribe("all", "from ticks").send().await.unwrap();
    let session = Session::begin(broker.http_port(), &json!({"name": "default"}));
    let mut feed = session.call("feed", &json!({"name": "all"}));
    publish(&client, "ticks", (0..3000).map(|t| json!({ "t": t }))).await;

    let (mut told, mut last) = (0, Value::Null);
    while last["data"]["t"] != 2999 {
        let line = feed.json();
        let results = line["results"].as_array().unwrap();
        assert!(results.len() <= 50);
        told += results.len() as u64 + line["skipped"].as_u64().unwrap();
        last = results.last().cloned().unwrap_or(last);
    }
    assert_eq!(told, 3000);

    let query = json!({"query": "from ticks where t >= $t", "parameters": {"t": 600}});
    let mut backtest = session.call("backtest", &query);
    let (mut shown, mut line) = (0, Value::Null);
    while line["finished"] != true {
        line = backtest.json();
        shown += line["results"].as_array().unwrap().len();
    }
    assert_eq!((shown, &line["count"]), (200, &json!(2400)));
    let spans = line["plot"]["spans"].as_object().unwrap();
    assert!(spans.len() == 40 && spans.values().all(|it| it["count"] == 60));
}
