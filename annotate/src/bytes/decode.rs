//! Undoes how a file was saved: gzip, zstd, its encoding, and CRLF or CR line ends.
//!
//! Invariant: what cannot be decoded comes out as a byte that is never UTF-8, so the one document
//! that holds it is refused. Each layer hands on what it has without waiting to fill a buffer.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::read::MultiGzDecoder;

use super::{Charset, declared};

const NOT_UTF8: u8 = 0xFF;

/// The most memory that a zstd frame may ask for, as a power of two. `zstd --long` asks for this.
const ZSTD_WINDOW_LOG: u32 = 27;
const NEEDS_ANNOTATOR: &str =
    "a PDF, a picture or a sound; turn it into text first, or have an annotator do that";

/// The first bytes of formats that would otherwise be reported line by line as broken text.
const NOT_TEXT: [(&[u8], &str); 11] = [
    (
        b"PK\x03\x04",
        "a zip archive or a workbook; unpack it, or save it as CSV",
    ),
    (b"\xD0\xCF\x11\xE0", "an Excel workbook; save it as CSV"),
    (b"\xFD7zX", "compressed with xz; unpack it first"),
    (b"BZh9", "compressed with bzip2; unpack it first"),
    (b"\x1F\x8B", "compressed twice; unpack it first"),
    (b"\xFF\xFE\0\0", "UTF-32; save it as UTF-8"),
    (b"\0\0\xFE\xFF", "UTF-32; save it as UTF-8"),
    (b"%PDF", NEEDS_ANNOTATOR),
    (b"\x89PNG", NEEDS_ANNOTATOR),
    (b"\xFF\xD8\xFF", NEEDS_ANNOTATOR),
    (b"OggS", NEEDS_ANNOTATOR),
];

/// The text of a file, as UTF-8 with `\n` line ends.
pub fn text(raw: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
    Ok(decode(raw, None, u64::MAX)?.0)
}

/// Like [`text`], and says whether the encoding was known. A byte-order mark overrules `named`,
/// and that an XML declaration. Unpacking fails past `most_unpacked` bytes.
pub(crate) fn decode(
    raw: Box<dyn Read>,
    named: Option<&'static Encoding>,
    most_unpacked: u64,
) -> io::Result<(Box<dyn Read>, Charset)> {
    let (mut head, mut rest) = unpack(raw, most_unpacked)?;
    if let Some((_, what)) = NOT_TEXT.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(io::Error::other(format!("it is {what}")));
    }
    let marked = Encoding::for_bom(&head);
    let evident = match head[..] {
        [1..=255, 0, 1..=255, 0] => Some(UTF_16LE),
        [0, 1..=255, 0, 1..=255] => Some(UTF_16BE),
        [b'<', b'?', b'x', b'm'] => xml_encoding(&mut head, &mut rest)?,
        _ => None,
    };
    let known = marked.map(|(encoding, _)| encoding).or(named).or(evident);
    let head = head.split_off(marked.map_or(0, |(_, len)| len));
    let mut bytes: Box<dyn Read> = Box::new(Cursor::new(head).chain(rest));
    if let Some(encoding) = known.filter(|&encoding| encoding != UTF_8) {
        bytes = Box::new(Transcoded {
            source: BufReader::new(bytes),
            decoder: Some(encoding.new_decoder_without_bom_handling()),
            ready: Cursor::default(),
        });
    }
    let text = Box::new(LineFeeds {
        source: bytes,
        after_return: false,
    });
    Ok((text, known.map_or(Charset::Undecided, |_| Charset::Utf8)))
}

/// Whether bytes begin as packed data or UTF-16 does.
pub(crate) fn needs_decoding(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0x1F, 0x8B, ..]
            | [0x28, 0xB5, 0x2F, 0xFD, ..]
            | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..]
            | [0xFF, 0xFE, ..]
            | [0xFE, 0xFF, ..]
            | [1..=255, 0, 1..=255, 0, ..]
            | [0, 1..=255, 0, 1..=255, ..]
    )
}

/// The first bytes of what `raw` unpacks to, and the rest.
pub(crate) fn unpack(raw: Box<dyn Read>, most: u64) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let (head, rest) = peek(raw)?;
    let source: Box<dyn Read> = match head[..] {
        [0x1F, 0x8B, ..] => Box::new(MultiGzDecoder::new(Cursor::new(head).chain(rest))),
        // A frame, or the skippable one that parallel compressors begin with.
        [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => {
            let mut decoder = zstd::Decoder::new(Cursor::new(head).chain(rest))?;
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
        _ => return Ok((head, rest)),
    };
    peek(Box::new(Capped {
        source,
        most,
        read: 0,
    }))
}

/// Reads an XML declaration into `head`. Editors that save a file anew leave the declaration as it
/// was, so one of UTF-8 proves nothing, and one of UTF-16 that can be read as ASCII is wrong.
fn xml_encoding(head: &mut Vec<u8>, rest: &mut impl Read) -> io::Result<Option<&'static Encoding>> {
    while head.len() < 256 && !head.ends_with(b">") && rest.take(1).read_to_end(head)? > 0 {}
    Ok(declared(head, "encoding").filter(|encoding| encoding.output_encoding() != UTF_8))
}

struct Capped {
    source: Box<dyn Read>,
    most: u64,
    read: u64,
}

impl Read for Capped {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(out)?;
        self.read += read as u64;
        if self.read > self.most {
            let most = self.most >> 20;
            return Err(io::Error::other(format!("it unpacks to over {most} MiB")));
        }
        Ok(read)
    }
}

/// Reads the four bytes that tell formats apart, or a first line that is shorter still.
fn peek(mut source: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut head = Vec::new();
    source.by_ref().take(3).read_to_end(&mut head)?;
    if head != b"{}\n" {
        source.by_ref().take(1).read_to_end(&mut head)?;
    }
    Ok((head, source))
}

struct Transcoded {
    source: BufReader<Box<dyn Read>>,
    /// `None` once the source has ended.
    decoder: Option<Decoder>,
    ready: Cursor<Vec<u8>>,
}

impl Read for Transcoded {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            let Some(decoder) = &mut self.decoder else {
                break;
            };
            let input = self.source.fill_buf()?;
            let last = input.is_empty();
            let mut text = vec![0; 3 * input.len() + 16];
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(input, &mut text, last);
            self.source.consume(read);
            text.truncate(written);
            match result {
                DecoderResult::Malformed(..) => text.push(NOT_UTF8),
                DecoderResult::InputEmpty if last => self.decoder = None,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => {}
            }
            self.ready = Cursor::new(text);
        }
        self.ready.read(out)
    }
}

/// Rewrites CRLF and CR as LF.
struct LineFeeds {
    source: Box<dyn Read>,
    after_return: bool,
}

impl Read for LineFeeds {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.source.read(out)?;
            if read == 0 || !self.after_return && memchr::memchr(b'\r', &out[..read]).is_none() {
                return Ok(read);
            }
            let mut kept = 0;
            for at in 0..read {
                let byte = out[at];
                if !(self.after_return && byte == b'\n') {
                    out[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}
