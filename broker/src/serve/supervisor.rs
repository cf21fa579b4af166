//! The broker's own `nats-server`: finds it, starts it, restarts it when it dies, and ends it.
//!
//! Invariant: one server at a time uses a folder, and it does not outlive the broker. After a
//! `kill -9` of the broker only Linux sees to the latter.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use harken_lang::limits;
use rustix::process::{Pid, Signal, kill_process};
use tokio::sync::oneshot;

use super::logins::{Logins, PERMISSIONS};
use crate::permissions::quoted;

const POLL: Duration = Duration::from_millis(20);
const RESTART_DELAY: Duration = Duration::from_millis(250);
/// How long a server gets to close its store: ours at a stop, or a killed broker's at a start.
const GRACE: Duration = Duration::from_secs(5);
/// Room for the largest event, and for telling the publisher of a larger one what is wrong.
const MAX_PAYLOAD: usize = 2 * limits::EVENT_BYTES;

const LONGEST_RELOAD: Duration = Duration::from_secs(30);
const LOG: &str = "nats-server.log";

const HOW_TO_INSTALL: &str = "`nats-server` is not installed; get it with \
    `sudo apt install nats-server` or `brew install nats-server`, or from \
    https://nats.io/download, or name a running server with `--nats URL`";

/// A running server, which ends when this is dropped.
pub(super) struct Supervisor {
    pub(super) address: SocketAddr,
    pub(super) logins: Arc<Logins>,
    orders: mpsc::Sender<Order>,
    thread: Option<JoinHandle<()>>,
}

enum Order {
    Reload(oneshot::Sender<Result<()>>),
    Stop,
}

pub(super) struct Reloader(mpsc::Sender<Order>);

impl Reloader {
    /// Returns once the server has read its configuration again.
    pub(super) async fn reload(&self) -> Result<()> {
        let (report, reloaded) = oneshot::channel();
        let _ = self.0.send(Order::Reload(report));
        reloaded.await.context("nats-server is not running")?
    }
}

impl Supervisor {
    /// Returns once the server takes connections.
    pub(super) async fn start(listen: &str, dir: &Path) -> Result<Self> {
        let (listen, dir) = (listen.to_owned(), dir.to_owned());
        let server = tokio::task::spawn_blocking(move || Server::prepare(&listen, &dir)).await??;
        let address = server.address;
        let (orders, ordered) = mpsc::channel();
        let logins = Arc::new(Logins::open(&server.dir, Reloader(orders.clone()))?);
        let (report, started) = oneshot::channel();
        // Linux signals a child when the thread that made it ends, so that must be no pool's.
        let thread = thread::Builder::new()
            .name("supervisor".into())
            .spawn(move || server.supervise(&ordered, report))?;
        let supervisor = Self {
            address,
            logins,
            orders,
            thread: Some(thread),
        };
        started.await??;
        Ok(supervisor)
    }

    pub(super) fn url(&self) -> String {
        format!("nats://{}", from_here(self.address))
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let _ = self.orders.send(Order::Stop);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

struct Server {
    program: PathBuf,
    dir: PathBuf,
    address: SocketAddr,
    /// Tells it from another server that took the port first.
    name: String,
    lock: File,
}

impl Server {
    fn prepare(listen: &str, dir: &Path) -> Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        // Debian installs it in `/usr/sbin`, which only root has on the path.
        let program = find_program(std::env::split_paths(&path).chain(["/usr/sbin".into()]))?;
        fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        let dir = dir.canonicalize()?;
        let lock = lock(&dir)?;
        let probe = TcpListener::bind(listen).and_then(|probe| probe.local_addr());
        let hint = "`--listen` sets another address; `--nats URL` uses a running server";
        let address = probe.with_context(|| format!("cannot listen on {listen} ({hint})"))?;
        let name = format!("harken-{}", nuid::next());
        let (host, port) = (address.ip(), address.port());
        let (room, store) = (room_for_store(&dir)?, quoted(dir.as_os_str().as_bytes()));
        let config = format!(
            "# Written by `harken serve` at each start.\n\
             server_name: \"{name}\"\n\
             host: \"{host}\"\n\
             port: {port}\n\
             max_payload: {MAX_PAYLOAD}\n\
             max_pending: 256MB\n\
             jetstream {{ store_dir: {store}, max_file: {room} }}\n\
             include \"{PERMISSIONS}\"\n"
        );
        fs::write(dir.join("nats-server.conf"), config)
            .with_context(|| format!("cannot write in {}", dir.display()))?;
        Ok(Self {
            program,
            dir,
            address,
            name,
            lock,
        })
    }

    fn supervise(self, orders: &mpsc::Receiver<Order>, report: oneshot::Sender<Result<()>>) {
        let stopped_within = |time, running: Option<&mut Child>| match orders.recv_timeout(time) {
            Ok(Order::Stop) | Err(RecvTimeoutError::Disconnected) => true,
            Ok(Order::Reload(report)) => {
                // The next server reads the files as it starts.
                let _ = report.send(running.map_or(Ok(()), |child| self.reload(child)));
                false
            }
            Err(RecvTimeoutError::Timeout) => false,
        };
        let mut report = Some(report);
        loop {
            let ending = match self.spawn() {
                Ok(mut child) => loop {
                    if stopped_within(POLL, Some(&mut child)) {
                        return end(child);
                    }
                    if let Ok(Some(status)) = child.try_wait() {
                        break anyhow!("nats-server ended ({status}): {}", self.last_words());
                    }
                    if let Some(report) = report.take_if(|_| self.greets()) {
                        let _ = report.send(Ok(()));
                    }
                },
                Err(error) => anyhow!("cannot run {}: {error}", self.program.display()),
            };
            match report.take() {
                Some(report) => return drop(report.send(Err(ending))),
                None => tracing::warn!("{ending}; starting it again"),
            }
            if stopped_within(RESTART_DELAY, None) {
                return;
            }
        }
    }

    fn spawn(&self) -> io::Result<Child> {
        let mut command = Command::new(&self.program);
        command
            .arg("--config")
            .arg(self.dir.join("nats-server.conf"));
        // As its input the server holds the lock too, until it has really gone.
        command.stdin(self.lock.try_clone()?).stdout(Stdio::null());
        command.stderr(File::create(self.dir.join(LOG))?);
        // A terminal's Ctrl-C must not reach it while the broker still stores results.
        command.process_group(0);
        end_with_this_thread(&mut command);
        command.spawn()
    }

    /// Only its log tells how a reload went.
    fn reload(&self, child: &mut Child) -> Result<()> {
        let deadline = Instant::now() + LONGEST_RELOAD;
        let mut wait = || {
            ensure!(child.try_wait()?.is_none(), "nats-server has ended");
            ensure!(Instant::now() < deadline, "nats-server does not reload");
            thread::sleep(POLL / 4);
            Ok(Pid::from_child(child))
        };
        // The signal would end a server that is still starting.
        let mut server = wait()?;
        while !self.greets() {
            server = wait()?;
        }
        let (mut log, mut news) = (File::open(self.dir.join(LOG))?, Vec::new());
        log.seek(SeekFrom::End(0))?;
        kill_process(server, Signal::HUP)?;
        loop {
            wait()?;
            log.read_to_end(&mut news)?;
            for line in String::from_utf8_lossy(&news).lines() {
                ensure!(
                    !line.contains("Failed to reload"),
                    "nats-server says: {line}"
                );
                if line.contains("Reloaded server configuration") {
                    return Ok(());
                }
            }
        }
    }

    fn greets(&self) -> bool {
        let greeting = || -> io::Result<String> {
            let stream = TcpStream::connect_timeout(&from_here(self.address), RESTART_DELAY)?;
            stream.set_read_timeout(Some(RESTART_DELAY))?;
            let mut line = String::new();
            BufReader::new(stream.take(1 << 16)).read_line(&mut line)?;
            Ok(line)
        };
        greeting().is_ok_and(|line| line.contains(&self.name))
    }

    fn last_words(&self) -> String {
        let log = fs::read_to_string(self.dir.join(LOG)).unwrap_or_default();
        log.lines()
            .last()
            .unwrap_or("it left no message")
            .to_owned()
    }
}

/// Where clients on this machine reach a server that listens there.
pub(super) fn from_here(mut address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}

/// What the store holds, and three quarters of the free space. NATS's own default forgets the first.
fn room_for_store(dir: &Path) -> Result<u64> {
    fn size(path: PathBuf) -> u64 {
        match fs::read_dir(&path) {
            Ok(entries) => entries.flatten().map(|entry| size(entry.path())).sum(),
            Err(_) => path.metadata().map_or(0, |file| file.len()),
        }
    }
    let disk = rustix::fs::statvfs(dir)?;
    Ok(size(dir.join("jetstream")) + disk.f_bavail / 4 * 3 * disk.f_frsize)
}

fn find_program(folders: impl IntoIterator<Item = PathBuf>) -> Result<PathBuf> {
    let mut programs = folders.into_iter().map(|folder| folder.join("nats-server"));
    programs
        .find(|program| program.is_file())
        .context(HOW_TO_INSTALL)
}

fn lock(dir: &Path) -> Result<File> {
    let unlockable = || format!("cannot lock {}", dir.display());
    let file = File::create(dir.join("lock")).with_context(unlockable)?;
    let deadline = Instant::now() + GRACE;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => thread::sleep(POLL),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another broker is using {} (`--dir` sets another folder)",
                    dir.display()
                )
            }
            Err(TryLockError::Error(error)) => return Err(error).with_context(unlockable),
        }
    }
}

fn end(mut child: Child) {
    let _ = kill_process(Pid::from_child(&child), Signal::INT);
    let deadline = Instant::now() + GRACE;
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
        thread::sleep(POLL);
    }
    let _ = child.kill();
    let _ = child.wait();
}

#[cfg(target_os = "linux")]
#[expect(
    unsafe_code,
    reason = "only the child can ask to be signalled, between fork and exec"
)]
fn end_with_this_thread(command: &mut Command) {
    let broker = rustix::process::getpid();
    let ask = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::INT))?;
        // The broker may have died before the request was made.
        match rustix::process::getppid() {
            Some(parent) if parent == broker => Ok(()),
            _ => Err(rustix::io::Errno::SRCH.into()),
        }
    };
    // SAFETY: `ask` makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(ask) };
}

#[cfg(not(target_os = "linux"))]
fn end_with_this_thread(_: &mut Command) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_server_comes_with_a_way_to_get_it() {
        let empty = tempfile::tempdir().unwrap();
        let error = find_program([empty.path().to_owned()]).unwrap_err();
        assert!(error.to_string().contains("apt install nats-server"));
    }
}
