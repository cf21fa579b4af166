//! One organisation's part in a round: it offers keys, then masks its figures.

use std::fmt;

use hkdf::Hkdf;
use rand::rngs::OsRng;
use sha2::Sha256;
use x25519_dalek::{EphemeralSecret, PublicKey as FreshKey};

use super::round::{Share, one_from_each};
use super::{Round, Subtotals};
use crate::Result;
use crate::channel::{Identity, PublicKey};
use crate::entropy::Entropy;
use crate::error::ensure;
use crate::format::{OFFER, SHARE};

/// A sealed offer, with the member that it is for or from.
type Offer = (PublicKey, Vec<u8>);

/// A member between the two steps of a round. It cannot be copied or stored, because two shares
/// under the same masks would reveal their difference.
pub struct Member {
    round: Round,
    me: PublicKey,
    peers: Vec<PublicKey>,
    /// One for each peer.
    secrets: Vec<EphemeralSecret>,
}

impl Member {
    /// Makes an offer for each other member. Offers are sealed, so anyone may relay them.
    pub fn join(identity: &Identity, round: &Round) -> Result<(Self, Vec<Offer>)> {
        let me = identity.public();
        ensure!(
            round.roster.contains(&me),
            "this organisation is not on the round's roster"
        );
        let peers: Vec<_> = round
            .roster
            .iter()
            .copied()
            .filter(|key| *key != me)
            .collect();
        let secrets: Vec<_> = peers
            .iter()
            .map(|_| EphemeralSecret::random_from_rng(OsRng))
            .collect();
        let context = OFFER.encode(&round.digest);
        let offer = |(peer, secret): (&PublicKey, &EphemeralSecret)| {
            Ok((
                *peer,
                identity.seal(peer, &context, FreshKey::from(secret).as_bytes())?,
            ))
        };
        let offers = peers
            .iter()
            .zip(&secrets)
            .map(offer)
            .collect::<Result<_>>()?;
        Ok((
            Self {
                round: round.clone(),
                me,
                peers,
                secrets,
            },
            offers,
        ))
    }

    /// Takes an offer from each other member, and gives the share for [`Round::total`], with
    /// noise if the question asks for it. Seal it to the asker: all shares together are the total.
    pub fn contribute(
        self,
        identity: &Identity,
        offers: &[Offer],
        subtotals: &Subtotals,
    ) -> Result<Vec<u8>> {
        let offers = one_from_each(&self.peers, offers, "offer")?;
        let mut figures = self.with_noise(subtotals)?;
        figures.push(0);
        for ((peer, secret), offer) in self.peers.iter().zip(self.secrets).zip(offers) {
            let masks = Masks::agree(
                secret,
                open_offer(identity, peer, &self.round, offer)?,
                &self.round,
            )?;
            let sign = if self.me < *peer { 1 } else { -1 };
            for (figure, place) in figures.iter_mut().zip(0..) {
                *figure = figure.wrapping_add(masks.at(place).wrapping_mul(sign));
            }
        }
        let share: Share = (
            self.round.digest,
            figures.into_iter().map(i128::to_le_bytes).collect(),
        );
        Ok(SHARE.encode(&share))
    }

    fn with_noise(&self, subtotals: &Subtotals) -> Result<Vec<i128>> {
        let question = &self.round.question;
        let mut entropy = Entropy::new();
        let figures = subtotals
            .figures_for(question)?
            .iter()
            .zip(question.0.measures.iter().cycle());
        let noisy = figures.map(|(figure, measure)| {
            figure
                + question
                    .noise(measure)
                    .map_or(0, |noise| noise.draw(&mut entropy))
        });
        Ok(noisy.collect())
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member")
            .field("round", &self.round)
            .finish_non_exhaustive()
    }
}

fn open_offer(
    identity: &Identity,
    peer: &PublicKey,
    round: &Round,
    offer: &[u8],
) -> Result<FreshKey> {
    let plain = identity
        .open(peer, &OFFER.encode(&round.digest), offer)
        .ok();
    match plain.and_then(|plain| <[u8; 32]>::try_from(plain).ok()) {
        Some(key) => Ok(key.into()),
        None => Err(OFFER.error(format!(
            "{peer} did not make it for this round, roster and question"
        ))),
    }
}

/// The masks that two members share.
struct Masks(Hkdf<Sha256>);

impl Masks {
    fn agree(secret: EphemeralSecret, theirs: FreshKey, round: &Round) -> Result<Self> {
        let mut keys = [FreshKey::from(&secret).to_bytes(), theirs.to_bytes()];
        keys.sort_unstable();
        let shared = secret.diffie_hellman(&theirs);
        if !shared.was_contributory() {
            return Err(OFFER.error("its key is weak"));
        }
        let salt = OFFER.digest(&(round.digest, keys));
        Ok(Self(Hkdf::new(Some(&salt), shared.as_bytes())))
    }

    fn at(&self, place: u32) -> i128 {
        let mut mask = [0; 16];
        self.0
            .expand(&place.to_le_bytes(), &mut mask)
            .expect("HKDF can give 16 bytes");
        i128::from_le_bytes(mask)
    }
}
