//! NATS subjects, as text.

/// The most bytes in a source or published subject. NATS closes a connection that sends a protocol
/// line of over 4,096 bytes, and a reject adds a prefix and a reply subject.
pub const MAX_BYTES: usize = 2048;

/// Whether `wide` matches every subject that `narrow` matches. Either may hold wildcards.
pub fn covers(wide: &str, narrow: &str) -> bool {
    let mut narrow = narrow.split('.');
    for token in wide.split('.') {
        match (token, narrow.next()) {
            (_, None) => return false,
            (">", _) => return true,
            (_, Some(">")) => return false,
            (token, Some(other)) if token != "*" && token != other => return false,
            _ => {}
        }
    }
    narrow.next().is_none()
}

/// Whether `text` can stand between two dots of a published subject.
pub(crate) fn is_token(text: &str) -> bool {
    let breaks = |c: char| c == '.' || c.is_whitespace() || c.is_control();
    !matches!(text, "" | "*" | ">") && text.len() <= MAX_BYTES && !text.contains(breaks)
}

/// Whether a message can be published on `subject`.
pub(crate) fn is_literal(subject: &str) -> bool {
    subject.len() <= MAX_BYTES && subject.split('.').all(is_token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_what_is_no_wider() {
        for (wide, narrow) in [
            ("a", "a"),
            ("a.*", "a.b"),
            ("a.*", "a.*"),
            ("a.>", "a.*.c"),
            ("a.>", "a.>"),
        ] {
            assert!(covers(wide, narrow), "{wide} {narrow}");
        }
        for (wide, narrow) in [
            ("a", "a.b"),
            ("a.>", "a"),
            ("a.b", "a.*"),
            ("a.*", "a.>"),
            ("a.*", "a.b.c"),
        ] {
            assert!(!covers(wide, narrow), "{wide} {narrow}");
        }
    }

    #[test]
    fn only_plain_subjects_can_be_published_on() {
        assert!(is_literal("sensors.ü-1"));
        for subject in ["", "a.", "a..b", "a.*", "a.>", "a b", "a\r\nb", "a\u{a0}b"] {
            assert!(!is_literal(subject), "{subject:?}");
        }
    }
}
