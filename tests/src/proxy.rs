//! A network that can fail, between two of a test's own processes.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// Forwards loopback connections to a port, until they are cut.
pub struct Proxy {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    open: Vec<TcpStream>,
    fatal: Option<String>,
    down: bool,
    dropped: bool,
}

impl Proxy {
    /// Starts forwarding to `target`.
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            state: Arc::default(),
        };
        let state = Arc::clone(&proxy.state);
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut state = state.lock().unwrap();
                if state.dropped {
                    return;
                }
                if !state.down
                    && let Ok(far) = TcpStream::connect(("127.0.0.1", target))
                {
                    forward(&near, &far, state.fatal.clone());
                    forward(&far, &near, None);
                    state.open.extend([near, far]);
                }
            }
        });
        proxy
    }

    /// Where NATS clients connect.
    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    /// Breaks all connections, losing what is in flight, and takes no new ones.
    pub fn cut(&self) {
        let mut state = self.state.lock().unwrap();
        state.down = true;
        for stream in state.open.drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    /// Each connection made from now on loses `text`, and all that its client sends after it.
    pub fn lose_from(&self, text: &str) {
        self.state.lock().unwrap().fatal = Some(text.to_owned());
    }

    /// Takes connections again, and the new ones lose nothing.
    pub fn mend(&self) {
        let mut state = self.state.lock().unwrap();
        state.down = false;
        state.fatal = None;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
        self.state.lock().unwrap().dropped = true;
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn forward(from: &TcpStream, to: &TcpStream, fatal: Option<String>) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let _ = to.set_nodelay(true);
    thread::spawn(move || {
        let _ = match fatal {
            Some(text) => copy_until(&mut from, &mut to, text.as_bytes()),
            None => io::copy(&mut from, &mut to).map(drop),
        };
        let _ = to.shutdown(Shutdown::Both);
    });
}

/// Copies until `text` is complete, without its last byte, and then reads on to the end.
fn copy_until(from: &mut impl Read, to: &mut impl Write, text: &[u8]) -> io::Result<()> {
    let (mut buffer, mut recent) = (vec![0; 64 << 10], Vec::new());
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok(());
        }
        let sent = recent.len();
        recent.extend(&buffer[..count]);
        if let Some(at) = recent.windows(text.len()).position(|it| it == text) {
            to.write_all(&recent[sent..at + text.len() - 1])?;
            return io::copy(from, &mut io::sink()).map(drop);
        }
        to.write_all(&recent[sent..])?;
        recent.drain(..recent.len().saturating_sub(text.len() - 1));
    }
}
