//! Headless Chromium, driven through WebDriver. It can reach nothing but 127.0.0.1.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{PATIENCE, Process, free_port, is_listening, request};

/// WebDriver's codes for keys. `CONTROL` stays down until the text ends.
pub mod key {
    #![expect(missing_docs, reason = "each is named as on a keyboard")]

    pub const CONTROL: &str = "\u{e009}";
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const TAB: &str = "\u{e004}";
}

const FLAGS: [&str; 9] = [
    "--headless",
    // Tests may run as root, or in a container that allows no sandbox.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
];

/// One window, which is closed on drop.
pub struct Browser {
    port: u16,
    session: String,
    _driver: Process,
    _dir: TempDir,
}

impl Browser {
    /// Starts one, on a page of a loopback port.
    pub fn open(http: u16) -> Self {
        let (port, dir) = (free_port(), TempDir::new().unwrap());
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}"));
        let mut driver = Process::spawn(command.env("TMPDIR", dir.path()));
        driver.until("chromedriver listens", || is_listening(port));
        let wanted = json!({
            "goog:chromeOptions": {"args": FLAGS},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        });
        let wanted = json!({"capabilities": {"alwaysMatch": wanted}});
        let session = send(port, "POST /session", &wanted).unwrap();
        let browser = Self {
            port,
            session: session["sessionId"].as_str().unwrap().to_owned(),
            _driver: driver,
            _dir: dir,
        };
        let url = format!("http://127.0.0.1:{http}/");
        browser.command("url", &json!({ "url": url })).unwrap();
        browser
    }

    fn command(&self, path: &str, body: &Value) -> Result<Value, String> {
        let line = format!("POST /session/{}/{path}", self.session);
        send(self.port, &line, body)
    }

    /// The value of a JavaScript expression in the page.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.command("execute/sync", &script).unwrap()
    }

    /// All that a reader can see.
    pub fn text(&self) -> String {
        let text = self.eval("document.body.innerText");
        text.as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn insist<T>(&self, what: &str, attempt: impl Fn() -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(done) = attempt() {
                return done;
            }
            assert!(
                Instant::now() < deadline,
                "gave up on {what}. The page says:\n{}\n{:#?}",
                self.text(),
                self.errors()
            );
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    /// Waits until a visible element that fits the selector holds `text`, and gives all its text.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) -> String {
        let find = format!(
            "[...document.querySelectorAll({})].filter(it => it.checkVisibility())\
             .map(it => it.matches('input, textarea') ? it.value : it.innerText ?? it.textContent)\
             .find(it => it.includes({}))",
            json!(selector),
            json!(text)
        );
        let found = || self.eval(&find).as_str().map(str::to_owned);
        self.insist(&format!("{text:?} in `{selector}`"), found)
    }

    /// Waits until no element fits the selector.
    #[track_caller]
    pub fn lacks(&self, selector: &str) {
        let is_gone = format!("!document.querySelector({})", json!(selector));
        self.insist(&is_gone, || (self.eval(&is_gone) == true).then_some(()));
    }

    /// Clicks with the mouse, once that is possible.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.insist(&format!("a click on `{selector}`"), || {
            let wanted = json!({"using": "css selector", "value": selector});
            let found = self.command("element", &wanted).ok()?;
            let id = found.as_object()?.values().next()?.as_str()?;
            (self.command(&format!("element/{id}/click"), &json!({}))).ok()
        });
    }

    /// Presses keys, for whatever has the focus.
    #[track_caller]
    pub fn press(&self, keys: &[&str]) {
        let stroke = |kind: &str, key: &str| json!({"type": kind, "value": key});
        let mut actions = Vec::new();
        for key in keys.concat().chars().map(String::from) {
            actions.push(stroke("keyDown", &key));
            actions.extend((key != key::CONTROL).then(|| stroke("keyUp", &key)));
        }
        actions.extend((keys.contains(&key::CONTROL)).then(|| stroke("keyUp", key::CONTROL)));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": actions});
        (self.command("actions", &json!({ "actions": [keyboard] }))).unwrap();
    }

    /// Exceptions and breaches of the content policy since the last call. Refused calls are none.
    pub fn errors(&self) -> Vec<String> {
        let log = self.command("se/log", &json!({"type": "browser"})).unwrap();
        let messages = log.as_array().unwrap().iter();
        let messages = messages.filter_map(|it| it["message"].as_str());
        let is_refusal = |it: &str| it.contains("/api/") && it.contains("Failed to load resource");
        Vec::from_iter(messages.filter(|it| !is_refusal(it)).map(str::to_owned))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if is_listening(self.port) {
            let line = format!("DELETE /session/{}", self.session);
            let _ = send(self.port, &line, &json!({}));
        }
    }
}

fn send(port: u16, line: &str, body: &Value) -> Result<Value, String> {
    let host = format!("127.0.0.1:{port}");
    let mut answer = request(port, line, &[("Host", &host)], &body.to_string());
    match (answer.status, answer.json()["value"].take()) {
        (200, value) => Ok(value),
        (_, error) => Err(error["message"].to_string()),
    }
}
