//! Undoes how a file was saved: gzip, byte-order marks, UTF-16, and CRLF or CR line ends.
//!
//! Invariant: what cannot be decoded comes out as a byte that is never UTF-8, so the one document
//! that holds it is refused. Each layer hands on what it has without waiting to fill a buffer.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::read::MultiGzDecoder;

const NOT_UTF8: u8 = 0xFF;

/// The first bytes of formats that would otherwise be reported line by line as broken text.
const NOT_TEXT: [(&[u8], &str); 6] = [
    (
        b"PK\x03\x04",
        "a zip archive or a workbook; unpack it, or save it as CSV",
    ),
    (b"\xD0\xCF\x11\xE0", "an Excel workbook; save it as CSV"),
    (b"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it first"),
    (b"\xFD7zX", "compressed with xz; unpack it first"),
    (b"\xFF\xFE\0\0", "UTF-32; save it as UTF-8"),
    (b"\0\0\xFE\xFF", "UTF-32; save it as UTF-8"),
];

/// The text of a file, as UTF-8 with `\n` line ends.
pub fn text(raw: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
    let (mut head, mut rest) = peek(raw)?;
    if head.starts_with(b"\x1F\x8B") {
        (head, rest) = peek(Box::new(MultiGzDecoder::new(Cursor::new(head).chain(rest))))?;
    }
    if let Some((_, what)) = NOT_TEXT.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(io::Error::other(format!("it is {what}")));
    }
    let (encoding, mark) = Encoding::for_bom(&head).unwrap_or(match head[..] {
        [1..=255, 0, 1..=255, 0] => (UTF_16LE, 0),
        [0, 1..=255, 0, 1..=255] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let mut bytes: Box<dyn Read> = Box::new(Cursor::new(head.split_off(mark)).chain(rest));
    if encoding != UTF_8 {
        bytes = Box::new(Transcoded {
            source: BufReader::new(bytes),
            decoder: Some(encoding.new_decoder_without_bom_handling()),
            ready: Cursor::default(),
        });
    }
    Ok(Box::new(LineFeeds {
        source: bytes,
        after_return: false,
    }))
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
            let mut text = vec![0; 2 * input.len() + 16];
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
