//! Calls between gateways, over a NATS server that is trusted with nothing.
//!
//! A caller says hello, gets a ticket, and sends her request with it. A ticket admits one request
//! and lives only in memory, so a replay is refused without clocks that agree or a write to disk.
//!
//! Invariant: a caller repeats her call until it is answered, so a message may be dropped at any
//! point, and whatever serves a request must bear being asked twice.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_nats::connection::State;
use async_nats::{ConnectOptions, Event, Subscriber};
use harken_privacy::channel::{Identity, PublicKey};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout_at};

use super::file::{File, Shared};
use super::store::read_secret;
use super::wire::{self, Message, Reply, Request, Step};
use super::{printable, random};
use crate::sync::lock;

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(3);
const TICKET_LIFE: Duration = Duration::from_secs(60);
const TICKETS_PER_PEER: usize = 256;
const CALLS_PER_PEER: usize = 16;
/// NATS drops what comes while this many messages wait.
const QUEUED_MESSAGES: usize = 256;

pub(super) struct Link {
    pub(super) name: String,
    pub(super) identity: Identity,
    nats: async_nats::Client,
    peers: BTreeMap<String, Peer>,
}

struct Peer {
    key: PublicKey,
    /// Our calls that wait for it.
    waiting: Mutex<HashMap<u64, mpsc::Sender<Step>>>,
    tickets: Mutex<VecDeque<(u64, Instant)>>,
    /// Its calls that we are working on.
    serving: Mutex<BTreeSet<u64>>,
}

/// A peer's request. Until it is dropped, it takes one of that peer's places.
pub(super) struct Call {
    link: Arc<Link>,
    pub(super) peer: String,
    id: u64,
}

/// A message that was not let in. Strangers choose neither field, so their number is bounded.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rejection {
    /// Whose name it bore, if that of a peer.
    pub(super) peer: Option<String>,
    pub(super) reason: String,
}

impl Link {
    /// Does not wait for the shared server, which may come and go.
    pub(super) async fn connect(
        file: &File,
        identity: Identity,
    ) -> Result<(Arc<Self>, Subscriber)> {
        let nats = options(&file.shared)
            .await?
            .connect(&file.shared.servers[..])
            .await;
        let nats = nats.context("cannot connect to the shared server")?;
        let messages = nats.subscribe(wire::subject(&file.name, "*")).await?;
        let peer = |key| Peer {
            key,
            waiting: Mutex::default(),
            tickets: Mutex::default(),
            serving: Mutex::default(),
        };
        let peers = file.peers.iter().filter(|(name, _)| **name != file.name);
        let link = Self {
            name: file.name.clone(),
            identity,
            nats,
            peers: peers
                .map(|(name, key)| (name.clone(), peer(*key)))
                .collect(),
        };
        Ok((Arc::new(link), messages))
    }

    /// The key of a peer, or our own.
    pub(super) fn key_of(&self, name: &str) -> Result<PublicKey> {
        match name == self.name {
            true => Ok(self.identity.public()),
            false => Ok(self.peer(name)?.key),
        }
    }

    /// Waits for as long as the peer is away or in trouble. A refusal is an error.
    pub(super) async fn call(&self, name: &str, request: &Request) -> Result<Reply> {
        let (call, peer) = (random()?, self.peer(name)?);
        let (sender, mut steps) = mpsc::channel(4);
        {
            let mut waiting = lock(&peer.waiting);
            waiting.retain(|_, caller| !caller.is_closed());
            waiting.insert(call, sender);
        }
        let mut pause = FIRST_RETRY;
        loop {
            self.send(name, call, Step::Hello).await?;
            let (mut deadline, mut is_sent) = (Instant::now() + pause, false);
            while let Ok(Some(step)) = timeout_at(deadline, steps.recv()).await {
                match step {
                    Step::Ticket(ticket) if !is_sent => {
                        let request = request.clone();
                        self.send(name, call, Step::Request { ticket, request })
                            .await?;
                        (deadline, is_sent) = (Instant::now() + LONGEST_RETRY, true);
                    }
                    Step::Reply(Reply::Later) => {
                        sleep(pause).await;
                        break;
                    }
                    Step::Reply(Reply::Refused(why)) => {
                        bail!("{name} refused: {}", printable(&why))
                    }
                    Step::Reply(reply) => return Ok(reply),
                    _ => {}
                }
            }
            pause = LONGEST_RETRY.min(pause * 2);
        }
    }

    /// Takes a message from the shared server, and gives the request in it, if it is a new one.
    pub(super) async fn receive(
        self: &Arc<Self>,
        message: &async_nats::Message,
    ) -> Result<Option<(Call, Request)>, Rejection> {
        let claimed = message.subject.rsplit('.').next().unwrap_or_default();
        let (name, peer) = self.peers.get_key_value(claimed).ok_or(Rejection {
            peer: None,
            reason: "it is not from a peer".into(),
        })?;
        let rejected = |reason: String| Rejection {
            peer: Some(name.clone()),
            reason,
        };
        let subject = wire::subject(&self.name, name);
        let Message { call, step } =
            Message::open(&message.payload, &self.identity, &peer.key, &subject)
                .map_err(|error| rejected(error.to_string()))?;
        match step {
            Step::Hello if peer.has_room_for(call) => {
                if let Ok(ticket) = peer.issue_ticket() {
                    let _ = self.send(name, call, Step::Ticket(ticket)).await;
                }
            }
            Step::Hello => {}
            Step::Request { ticket, request } => {
                if !peer.redeem(ticket) {
                    return Err(rejected("it is a replay, or came too late".into()));
                }
                if peer.has_room_for(call) {
                    lock(&peer.serving).insert(call);
                    let call = Call {
                        link: self.clone(),
                        peer: name.clone(),
                        id: call,
                    };
                    return Ok(Some((call, request)));
                }
            }
            Step::Ticket(_) | Step::Reply(_) => {
                if let Some(caller) = lock(&peer.waiting).get(&call) {
                    let _ = caller.try_send(step);
                }
            }
        }
        Ok(None)
    }

    async fn send(&self, name: &str, call: u64, step: Step) -> Result<()> {
        // Hellos would pile up, and the caller says hello again anyway.
        if self.nats.connection_state() != State::Connected {
            return Ok(());
        }
        let subject = wire::subject(name, &self.name);
        let sealed =
            Message { call, step }.seal(&self.identity, &self.peer(name)?.key, &subject)?;
        let sent = self.nats.publish(subject, sealed.into()).await;
        sent.context("the shared server does not take the message")
    }

    fn peer(&self, name: &str) -> Result<&Peer> {
        let peer = self.peers.get(name);
        peer.ok_or_else(|| anyhow!("{name} is not a peer"))
    }
}

impl Peer {
    fn has_room_for(&self, call: u64) -> bool {
        let serving = lock(&self.serving);
        serving.len() < CALLS_PER_PEER && !serving.contains(&call)
    }

    fn issue_ticket(&self) -> Result<u64> {
        let (ticket, mut tickets) = (random()?, lock(&self.tickets));
        if tickets.len() == TICKETS_PER_PEER {
            tickets.pop_front();
        }
        tickets.push_back((ticket, Instant::now()));
        Ok(ticket)
    }

    fn redeem(&self, ticket: u64) -> bool {
        let mut tickets = lock(&self.tickets);
        let place = tickets.iter().position(|(issued, _)| *issued == ticket);
        let issued = place.and_then(|place| tickets.remove(place));
        issued.is_some_and(|(_, at)| at.elapsed() < TICKET_LIFE)
    }
}

impl Call {
    pub(super) async fn reply(&self, reply: Reply) -> Result<()> {
        self.link
            .send(&self.peer, self.id, Step::Reply(reply))
            .await
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if let Ok(peer) = self.link.peer(&self.peer) {
            lock(&peer.serving).remove(&self.id);
        }
    }
}

async fn options(shared: &Shared) -> Result<ConnectOptions> {
    let last_event = Arc::new(Mutex::new(String::new()));
    let mut options = ConnectOptions::new()
        .name("harken gateway")
        .retry_on_initial_connect()
        // The shared server must not send us to other addresses.
        .ignore_discovered_servers()
        .subscription_capacity(QUEUED_MESSAGES)
        .client_capacity(QUEUED_MESSAGES)
        .ping_interval(Duration::from_secs(10))
        .reconnect_delay_callback(|attempts| {
            FIRST_RETRY * attempts.saturating_sub(1).min(10) as u32
        })
        .event_callback(move |event| {
            let text = printable(&event.to_string());
            let is_news = std::mem::replace(&mut *lock(&last_event), text.clone()) != text;
            match event {
                Event::Connected => tracing::info!("connected to the shared server"),
                _ if is_news => tracing::warn!("the shared server: {text}"),
                _ => {}
            }
            async {}
        });
    if let Some((user, password_file)) = &shared.login {
        options = options.user_and_password(user.clone(), read_secret(password_file)?);
    }
    if let Some(path) = &shared.credentials {
        let read = options.credentials(&read_secret(path)?);
        options = read.with_context(|| format!("{} is no credentials file", path.display()))?;
    }
    if let Some(path) = &shared.authority {
        std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        options = options
            .add_root_certificates(path.clone())
            .require_tls(true);
    }
    Ok(options)
}
