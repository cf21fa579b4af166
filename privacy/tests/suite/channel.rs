use harken_privacy::channel::{Identity, PublicKey};

use crate::refusal;

#[test]
fn a_message_opens_only_for_its_recipient_sender_and_context() {
    let [bank, shop, other] = [(); 3].map(|()| Identity::generate());
    let sealed = bank
        .seal(&shop.public(), b"orders", b"forty crates")
        .unwrap();
    assert_eq!(
        shop.open(&bank.public(), b"orders", &sealed).unwrap(),
        b"forty crates"
    );
    assert!(!sealed.windows(5).any(|it| it == b"forty"));
    assert_ne!(
        sealed,
        bank.seal(&shop.public(), b"orders", b"forty crates")
            .unwrap()
    );

    assert!(other.open(&bank.public(), b"orders", &sealed).is_err());
    assert!(shop.open(&other.public(), b"orders", &sealed).is_err());
    assert!(shop.open(&bank.public(), b"refunds", &sealed).is_err());
    assert!(
        bank.open(&shop.public(), b"orders", &sealed).is_err(),
        "it was reflected"
    );
    for at in 0..sealed.len() {
        let mut changed = sealed.clone();
        changed[at] ^= 0x80;
        assert!(shop.open(&bank.public(), b"orders", &changed).is_err());
        assert!(shop.open(&bank.public(), b"orders", &sealed[..at]).is_err());
    }
}

#[test]
fn keys_are_read_as_people_save_them() {
    let identity = Identity::generate();
    let saved = format!("\u{feff}{}\r\n", identity.to_secret_text());
    assert_eq!(
        Identity::from_secret_text(&saved).unwrap().public(),
        identity.public()
    );
    assert_eq!(
        format!(" {}\n", identity.public()).parse(),
        Ok(identity.public())
    );
    assert!(refusal("hkpub1-00".parse::<PublicKey>()).contains("64 hexadecimal digits"));
    assert!(Identity::from_secret_text(&identity.public().to_string()).is_err());
}

#[test]
fn a_secret_key_is_never_echoed() {
    let identity = Identity::generate();
    let secret = identity.to_secret_text();
    let digits = &secret[secret.len() - 64..];
    let mistaken = refusal(secret.parse::<PublicKey>());
    assert!(mistaken.contains("this is a secret key"));
    for shown in [
        mistaken,
        refusal(Identity::from_secret_text(digits)),
        format!("{identity:?}"),
    ] {
        assert!(!shown.contains(digits));
    }
}

#[test]
fn nothing_is_sealed_to_a_key_that_anyone_could_open() {
    let zero = format!("hkpub1-{}", "0".repeat(64)).parse().unwrap();
    assert!(refusal(Identity::generate().seal(&zero, b"", b"")).contains("weak key"));
}
