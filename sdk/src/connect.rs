//! Connecting: the server, credentials, TLS and the owner.
//!
//! Invariant: connecting ends within seconds, and no error shows a password.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_nats::{ConnectErrorKind, ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

use crate::denial::{Denials, SUBSCRIBE};
use crate::error::WRONG_LOGIN;
use crate::wire::subject;
use crate::{Client, Error, Result};

/// Where `harken serve` listens unless told otherwise.
pub const DEFAULT_URL: &str = "nats://127.0.0.1:4222";

const SHARED_INBOX: &str = "_INBOX";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const PING_EVERY: Duration = Duration::from_secs(5);
const LONGEST_RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// The settings of a connection, made by [`Client::builder`].
#[derive(Clone, Default)]
#[must_use]
pub struct Connector {
    url: String,
    owner: Option<String>,
    user: Option<String>,
    password: Option<String>,
    credentials: Option<PathBuf>,
    nkey: Option<PathBuf>,
    certificate: Option<(PathBuf, PathBuf)>,
    authority: Option<PathBuf>,
    broker_optional: bool,
    ping_every: Option<Duration>,
}

impl Connector {
    pub(crate) fn new(url: String) -> Self {
        Self {
            url,
            ..Self::default()
        }
    }

    /// Whose subscriptions and tables the client works with. The default is the NATS user, else
    /// `default`.
    pub fn owner(mut self, owner: impl Into<String>) -> Self {
        self.owner = Some(owner.into());
        self
    }

    /// The NATS user or, without a password, a token.
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
        self
    }

    /// The NATS user's password.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.password = Some(password.into());
        self
    }

    /// A `.creds` file, which holds a user's JWT and seed.
    pub fn credentials_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.credentials = Some(path.into());
        self
    }

    /// A file that holds an NKey seed.
    pub fn nkey_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.nkey = Some(path.into());
        self
    }

    /// The client's TLS certificate and private key, as PEM files.
    pub fn tls_certificate(
        mut self,
        certificate: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        self.certificate = Some((certificate.into(), key.into()));
        self
    }

    /// The authority that signed the server's certificate, as a PEM file.
    pub fn tls_authority(mut self, path: impl Into<PathBuf>) -> Self {
        self.authority = Some(path.into());
        self
    }

    /// Takes what is not set yet from the `nats` tool's variables: `NATS_USER`, `NATS_PASSWORD`,
    /// `NATS_CREDS`, `NATS_NKEY`, `NATS_CERT`, `NATS_KEY` and `NATS_CA`.
    pub fn with_env(self) -> Self {
        let text = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let path = |name| text(name).map(PathBuf::from);
        Self {
            user: self.user.or(text("NATS_USER")),
            password: self.password.or(text("NATS_PASSWORD")),
            credentials: self.credentials.or(path("NATS_CREDS")),
            nkey: self.nkey.or(path("NATS_NKEY")),
            certificate: self.certificate.or(path("NATS_CERT").zip(path("NATS_KEY"))),
            authority: self.authority.or(path("NATS_CA")),
            ..self
        }
    }

    /// The same servers and TLS authority, and nothing that says who connects: no owner, user,
    /// password, token, key or certificate, in the URL either.
    #[doc(hidden)]
    pub fn without_login(&self) -> Result<Self> {
        Ok(Self {
            url: without_secrets(&self.servers()?),
            authority: self.authority.clone(),
            ..Self::default()
        })
    }

    /// Connects even if no broker answers. For publishers: NATS stores the events of a declared
    /// source while the broker is down.
    pub fn broker_optional(mut self) -> Self {
        self.broker_optional = true;
        self
    }

    /// How long a connection may be silent before its server is pinged; 5 s by default. After three
    /// times that, the server is given up for another.
    pub fn ping_every(mut self, period: Duration) -> Self {
        self.ping_every = Some(period).filter(|period| !period.is_zero());
        self
    }

    /// Connects to NATS and checks that a broker answers. With a login, replies go to
    /// `_INBOX_<user>`, which permissions can keep private, or to `_INBOX` if that is forbidden.
    pub async fn connect(self) -> Result<Client> {
        let servers = self.servers()?;
        let owner = match (&self.owner, self.login(&servers)) {
            (Some(owner), _) => owner.clone(),
            (None, Some((user, Some(_)))) => user,
            (None, _) => "default".to_owned(),
        };
        if !subject::is_token(&owner) {
            return Err(Error::Invalid(format!(
                "{owner:?} cannot be an owner, which is one token of a subject; name another"
            )));
        }
        let Some(user) = self.inbox_user(&servers, &owner) else {
            return self.connect_as(&owner, SHARED_INBOX).await;
        };
        let own = format!("{SHARED_INBOX}_{user}");
        match self.connect_as(&owner, &own).await {
            // Permissions that harken did not print may allow only the usual inbox.
            Err(Error::Denied { action, .. }) if action == SUBSCRIBE => {
                self.connect_as(&owner, SHARED_INBOX).await
            }
            outcome => outcome,
        }
    }

    /// Whose inbox the replies go to. Without a login there is nobody to keep them from.
    fn inbox_user(&self, servers: &[ServerAddr], owner: &str) -> Option<String> {
        if let Some((user, Some(_))) = self.login(servers) {
            return Some(user).filter(|user| subject::is_token(user));
        }
        let has_key = self.credentials.is_some() || self.nkey.is_some();
        (has_key || self.certificate.is_some()).then(|| owner.to_owned())
    }

    async fn connect_as(&self, owner: &str, inbox: &str) -> Result<Client> {
        let (servers, denials) = (self.servers()?, Denials::new());
        let told = denials.clone();
        let options = self.options(&servers).await?.custom_inbox_prefix(inbox);
        let options = options.event_callback(move |event| {
            told.note(event);
            async {}
        });
        let nats = open(options, &servers).await?;
        let client = Client::new(nats, denials, owner.to_owned(), without_secrets(&servers));
        if !self.broker_optional {
            client.find_broker().await?;
        } else if inbox != SHARED_INBOX
            && let Err(
                denied @ Error::Denied {
                    action: SUBSCRIBE, ..
                },
            ) = client.ping().await
        {
            return Err(denied);
        }
        Ok(client)
    }

    /// Makes a plain NATS connection with these settings. It reconnects for as long as it lives.
    #[doc(hidden)]
    pub async fn connect_nats(&self) -> Result<async_nats::Client> {
        let servers = self.servers()?;
        open(self.options(&servers).await?, &servers).await
    }

    fn servers(&self) -> Result<Vec<ServerAddr>> {
        let invalid = |reason| {
            Error::Invalid(format!(
                "the NATS URL is not like `{DEFAULT_URL}`: {reason}"
            ))
        };
        self.url
            .split(',')
            .map(|url| url.trim().parse().map_err(invalid))
            .collect()
    }

    /// The user and password. Those in the URL win, as in the `nats` tool.
    fn login(&self, servers: &[ServerAddr]) -> Option<(String, Option<String>)> {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        servers
            .iter()
            .find_map(|server| Some((decode(server.username()?), server.password().map(decode))))
            .or_else(|| Some((self.user.clone()?, self.password.clone())))
    }

    async fn options(&self, servers: &[ServerAddr]) -> Result<ConnectOptions> {
        let ping_every = self.ping_every.unwrap_or(PING_EVERY);
        let mut options = ConnectOptions::new()
            .name("harken")
            .connection_timeout(CONNECT_TIMEOUT.min(ping_every.saturating_mul(3) / 2))
            .ping_interval(ping_every)
            .reconnect_delay_callback(|attempt| {
                let failures = attempt.saturating_sub(1) as u64;
                Duration::from_millis(failures.saturating_mul(50)).min(LONGEST_RECONNECT_DELAY)
            });
        match self.login(servers) {
            Some((user, Some(password))) => options = options.user_and_password(user, password),
            Some((token, None)) => options = options.token(token),
            None => {}
        }
        if let Some(path) = &self.credentials {
            options = options
                .credentials_file(path)
                .await
                .map_err(unreadable(path))?;
        }
        if let Some(path) = &self.nkey {
            let text = tokio::fs::read_to_string(path)
                .await
                .map_err(unreadable(path))?;
            let seed = text
                .lines()
                .map(str::trim)
                .find(|line| line.starts_with("SU"));
            let missing = || Error::Invalid(format!("{} holds no NKey user seed", path.display()));
            options = options.nkey(seed.ok_or_else(missing)?.to_owned());
        }
        // The NATS client would report a missing one without its name.
        let pair = self
            .certificate
            .iter()
            .flat_map(|(certificate, key)| [certificate, key]);
        for path in Vec::from_iter(pair.chain(&self.authority)) {
            tokio::fs::File::open(path)
                .await
                .map_err(unreadable(path))?;
        }
        if let Some((certificate, key)) = self.certificate.clone() {
            options = options.add_client_certificate(certificate, key);
        }
        if let Some(path) = self.authority.clone() {
            options = options.add_root_certificates(path);
        }
        Ok(options)
    }
}

async fn open(options: ConnectOptions, servers: &[ServerAddr]) -> Result<async_nats::Client> {
    let limit = CONNECT_TIMEOUT * (1 + u32::try_from(servers.len()).unwrap_or(0));
    let reason = match tokio::time::timeout(limit, options.connect(servers)).await {
        Ok(Ok(nats)) => return Ok(nats),
        Ok(Err(error)) if error.kind() == ConnectErrorKind::AuthorizationViolation => {
            WRONG_LOGIN.to_owned()
        }
        Ok(Err(error)) => std::error::Error::source(&error)
            .unwrap_or(&error)
            .to_string(),
        Err(_) => "timed out".to_owned(),
    };
    Err(Error::Connect {
        url: without_secrets(servers),
        reason,
    })
}

fn unreadable(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    let name = path.display().to_string();
    |reason| Error::Read { name, reason }
}

fn without_secrets(servers: &[ServerAddr]) -> String {
    let urls = servers.iter().map(|server| {
        let mut url = server.clone().into_inner();
        // These fail only for a URL that has no host, and so no secrets.
        let _ = url.set_username("");
        let _ = url.set_password(None);
        url.to_string()
    });
    urls.collect::<Vec<_>>().join(",")
}
