//! Keeps others' text to a bounded length.

/// No more than `bytes` of the text, and a mark if there was more.
pub(crate) fn clipped(text: &str, bytes: usize) -> String {
    match text
        .char_indices()
        .find(|(at, it)| at + it.len_utf8() > bytes)
    {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
