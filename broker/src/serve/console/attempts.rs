//! Slows down the guessing of passwords.
//!
//! Invariant: an attempt counts before it is tried, so many at once gain nothing.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

const MOST_FAILURES: u32 = 10;
const PERIOD: Duration = Duration::from_secs(60);
const MOST_PEERS: usize = 4096;

/// For each peer: when its period began, and its attempts since then that have not succeeded.
#[derive(Default)]
pub(super) struct Attempts(HashMap<IpAddr, (Instant, u32)>);

impl Attempts {
    /// Counts one, or says how long the peer must wait.
    pub(super) fn begin(&mut self, peer: IpAddr, now: Instant) -> Result<(), Duration> {
        self.0.retain(|_, (since, _)| now < *since + PERIOD);
        let peer = network(peer);
        if self.0.len() >= MOST_PEERS && !self.0.contains_key(&peer) {
            return Err(PERIOD);
        }
        let (since, count) = self.0.entry(peer).or_insert((now, 0));
        if *count >= MOST_FAILURES {
            return Err(*since + PERIOD - now);
        }
        *count += 1;
        Ok(())
    }

    /// Takes back only this one, or a user could guess at others' passwords between her sign-ins.
    pub(super) fn succeeded(&mut self, peer: IpAddr) {
        if let Some((_, count)) = self.0.get_mut(&network(peer)) {
            *count = count.saturating_sub(1);
        }
    }
}

/// One machine may have a whole /64.
fn network(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(it) if !it.is_loopback() => Ipv6Addr::from_bits(it.to_bits() >> 64 << 64).into(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_count_for_a_minute_and_for_their_network_alone() {
        let (mut attempts, now) = (Attempts::default(), Instant::now());
        let peer = |text: &str| text.parse().unwrap();
        for host in 0..MOST_FAILURES {
            let peer = peer(&format!("2001:db8::{host}"));
            attempts.begin(peer, now).unwrap();
            attempts.succeeded(peer);
            attempts.begin(peer, now).unwrap();
        }
        assert_eq!(attempts.begin(peer("2001:db8::ff"), now), Err(PERIOD));
        attempts.begin(peer("192.0.2.1"), now).unwrap();
        attempts.begin(peer("2001:db8::ff"), now + PERIOD).unwrap();
    }
}
