//! An organisation's key pair, and sealed messages between two organisations.
//!
//! Sealing is HPKE (RFC 9180) in its authenticated mode, with X25519, HKDF-SHA256 and
//! ChaCha20-Poly1305. It hides no length and stops no replay. Whoever steals an organisation's
//! secret key can open what was ever sent to it, and can forge messages to it.
//!
//! ```
//! use harken_privacy::channel::Identity;
//!
//! let (bank, shop) = (Identity::generate(), Identity::generate());
//! let sealed = bank.seal(&shop.public(), b"greeting", b"hello")?;
//! assert_eq!(shop.open(&bank.public(), b"greeting", &sealed)?, b"hello");
//! # Ok::<(), harken_privacy::Error>(())
//! ```

use std::fmt;
use std::str::FromStr;

use data_encoding::HEXLOWER_PERMISSIVE as HEX;
use hpke::aead::ChaCha20Poly1305 as Aead;
use hpke::kdf::HkdfSha256 as Kdf;
use hpke::kem::X25519HkdfSha256 as Kem;
use hpke::{Deserializable, Kem as KemTrait, OpModeR, OpModeS, Serializable};
use rand::rngs::OsRng;
use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::format::SEALED;
use crate::{Error, Result};

// The prefixes differ so that a secret pasted in place of a public key is refused.
const PUBLIC_PREFIX: &str = "hkpub1-";
const SECRET_PREFIX: &str = "hksecret1-";
const PURPOSE: &[u8] = b"harken channel 1";

/// What other organisations know an organisation by. As text, `hkpub1-` and 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    fn for_hpke(&self) -> <Kem as KemTrait>::PublicKey {
        Deserializable::from_bytes(&self.0).expect("any 32 bytes are an X25519 key")
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PUBLIC_PREFIX}{}", HEX.encode(&self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(
            !text.contains(SECRET_PREFIX),
            "this is a secret key; a public key starts with `{PUBLIC_PREFIX}`"
        );
        parse_key("a public key", PUBLIC_PREFIX, text).map(Self)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

/// An organisation's key pair.
#[derive(Clone)]
pub struct Identity {
    secret: <Kem as KemTrait>::PrivateKey,
    public: PublicKey,
}

impl Identity {
    /// Makes a new key pair.
    pub fn generate() -> Self {
        Self::with_secret(Kem::gen_keypair(&mut OsRng).0)
    }

    /// Reads what [`Self::to_secret_text`] wrote. A byte-order mark and white space are ignored.
    pub fn from_secret_text(text: &str) -> Result<Self> {
        let bytes = parse_key("a secret key", SECRET_PREFIX, text)?;
        let secret = Deserializable::from_bytes(&bytes).expect("any 32 bytes are an X25519 key");
        Ok(Self::with_secret(secret))
    }

    fn with_secret(secret: <Kem as KemTrait>::PrivateKey) -> Self {
        let public = PublicKey(Kem::sk_to_pk(&secret).to_bytes().into());
        Self { secret, public }
    }

    /// The secret key as one line, to be kept where only the gateway can read it.
    pub fn to_secret_text(&self) -> String {
        format!("{SECRET_PREFIX}{}", HEX.encode(&self.secret.to_bytes()))
    }

    /// The key to give to other organisations.
    pub fn public(&self) -> PublicKey {
        self.public
    }

    /// Seals `plain` so that only `to` can open it, and only as ours and with the same `context`.
    /// The context is not sent.
    pub fn seal(&self, to: &PublicKey, context: &[u8], plain: &[u8]) -> Result<Vec<u8>> {
        let mode = OpModeS::Auth((self.secret.clone(), self.public.for_hpke()));
        let (key, cipher) = hpke::single_shot_seal::<Aead, Kdf, Kem, _>(
            &mode,
            &to.for_hpke(),
            PURPOSE,
            plain,
            context,
            &mut OsRng,
        )
        .map_err(|_| Error::Invalid(format!("nothing can be sealed to {to}: it is a weak key")))?;
        Ok(SEALED.encode(&(<[u8; 32]>::from(key.to_bytes()), cipher)))
    }

    /// Opens what `from` sealed for us with this `context`.
    pub fn open(&self, from: &PublicKey, context: &[u8], sealed: &[u8]) -> Result<Vec<u8>> {
        let (key, cipher): ([u8; 32], &[u8]) = SEALED.decode(sealed)?;
        let mode = OpModeR::Auth(from.for_hpke());
        Deserializable::from_bytes(&key)
            .and_then(|key| {
                hpke::single_shot_open::<Aead, Kdf, Kem>(
                    &mode,
                    &self.secret,
                    &key,
                    PURPOSE,
                    cipher,
                    context,
                )
            })
            .map_err(|_| {
                SEALED.error("it was changed, or sealed with other keys or for another purpose")
            })
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity")
            .field("public", &self.public)
            .finish_non_exhaustive()
    }
}

fn parse_key(what: &str, prefix: &str, text: &str) -> Result<[u8; 32]> {
    let digits = text
        .trim_start_matches('\u{feff}')
        .trim()
        .strip_prefix(prefix);
    digits
        .and_then(|digits| HEX.decode(digits.as_bytes()).ok()?.try_into().ok())
        .ok_or_else(|| Error::Invalid(format!("{what} is `{prefix}` and 64 hexadecimal digits")))
}
