//! The part of an input that is in memory: all of a message, or a stretch of a stream.
//!
//! Invariant: a stream's window never holds much more than its limit, however long a line is.

use std::io::{self, Read};

use crate::{Fault, Place};

/// Reads begin small, as most messages are, and double up to the larger size.
const CHUNKS: (usize, usize) = (2 << 10, 64 << 10);

pub(crate) trait Window {
    /// What has been read and not yet consumed.
    fn bytes(&self) -> &[u8];
    /// Waits for more bytes. False at the end of the input, and while the window is full.
    fn grow(&mut self) -> bool;
    /// Whether the window holds more than any one document may.
    fn is_full(&self) -> bool;
    /// Forgets the first `len` bytes.
    fn consume(&mut self, len: usize);

    /// Where the line at `from` ends, or the input does. `None` if the window fills up first.
    fn line_end(&mut self, mut from: usize) -> Option<usize> {
        loop {
            if let Some(found) = memchr::memchr(b'\n', &self.bytes()[from..]) {
                return Some(from + found);
            }
            from = self.bytes().len();
            if !self.grow() {
                return (!self.is_full()).then_some(from);
            }
        }
    }

    /// The place of the first wanted byte at or after `from`.
    fn find(&mut self, mut from: usize, wanted: impl Fn(u8) -> bool) -> Option<usize> {
        loop {
            match self.bytes().get(from).copied() {
                Some(byte) if wanted(byte) => return Some(from),
                Some(_) => from += 1,
                None if self.grow() => {}
                None => return None,
            }
        }
    }
}

impl Window for &[u8] {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn grow(&mut self) -> bool {
        false
    }

    fn is_full(&self) -> bool {
        false
    }

    fn consume(&mut self, len: usize) {
        *self = &self[len..];
    }
}

/// A window that slides over a stream.
pub(crate) struct Stream {
    /// `None` once the source has ended or failed.
    source: Option<Box<dyn Read>>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    limit: usize,
    chunk: usize,
    is_pipe: bool,
    /// The line breaks that [`Stream::pass`] has gone over.
    breaks: u64,
    /// Why the input ended early, if it did.
    pub(crate) failure: Option<io::Error>,
}

impl Stream {
    pub(crate) fn new(source: Box<dyn Read>, limit: usize, is_pipe: bool) -> Self {
        Self {
            source: Some(source),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            limit,
            chunk: if is_pipe { CHUNKS.1 } else { CHUNKS.0 },
            is_pipe,
            breaks: 0,
            failure: None,
        }
    }

    /// Where the window begins, if it has been moved by [`Stream::pass`] alone.
    pub(crate) fn place(&self) -> Place {
        Place::line(self.breaks + 1)
    }

    /// Consumes up to `len` bytes, and counts their lines.
    pub(crate) fn pass(&mut self, len: usize) {
        let passed = &self.bytes()[..len.min(self.end - self.start)];
        let (len, breaks) = (passed.len(), memchr::memchr_iter(b'\n', passed).count());
        self.breaks += breaks as u64;
        self.consume(len);
    }

    /// The length of the line that the window begins with. One that is too long is passed.
    pub(crate) fn first_line(&mut self) -> Option<Result<usize, Fault>> {
        let Some(end) = self.line_end(0) else {
            let place = self.place();
            self.pass_line();
            return Some(Err(Fault::too_large(place)));
        };
        // What a failed read leaves of a line may still look like a whole one.
        let is_remnant = self.failure.is_some() && end == self.bytes().len();
        (!self.bytes().is_empty() && !is_remnant).then_some(Ok(end))
    }

    /// Passes one line, however long.
    pub(crate) fn pass_line(&mut self) {
        loop {
            match self.line_end(0) {
                Some(end) => return self.pass(end + 1),
                None => self.pass(usize::MAX),
            }
        }
    }

    /// The whole lines within the next `len` bytes, and at least `lines` that are not blank. A pipe
    /// is waited for only to get those.
    pub(crate) fn sample(&mut self, lines: usize, len: usize) -> &[u8] {
        let mut end = 0;
        for _ in 0..lines {
            let text = self.find(end, |byte| !byte.is_ascii_whitespace());
            end = text.and_then(|text| self.line_end(text)).unwrap_or(end);
        }
        while !self.is_pipe && self.bytes().len() <= len && self.grow() {}
        let bytes = self.bytes();
        if self.source.is_none() && bytes.len() <= len {
            return bytes;
        }
        let last = memchr::memrchr(b'\n', &bytes[..len.min(bytes.len())]);
        &bytes[..last.unwrap_or(0).max(end)]
    }

    /// Whether to read past `at` might be to wait.
    pub(crate) fn would_wait(&self, at: usize) -> bool {
        self.is_pipe && self.bytes()[at..].trim_ascii_start().is_empty()
    }

    fn make_room(&mut self) {
        if self.buffer.len() - self.end >= self.chunk / 2 {
            return;
        }
        // Moving only when that frees as much as it copies keeps the total cost linear.
        if self.start >= self.end - self.start {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.buffer
            .resize(self.buffer.len().max(self.end + self.chunk), 0);
        self.chunk = CHUNKS.1.min(2 * self.chunk);
    }
}

impl Window for Stream {
    fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    fn grow(&mut self) -> bool {
        self.make_room();
        let stop = self.buffer.len().min(self.start + self.limit + 1);
        while let Some(source) = self.source.as_mut().filter(|_| self.end < stop) {
            match source.read(&mut self.buffer[self.end..stop]) {
                Ok(0) => self.source = None,
                Ok(read) => {
                    self.end += read;
                    return true;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => (self.source, self.failure) = (None, Some(error)),
            }
        }
        false
    }

    fn is_full(&self) -> bool {
        self.end - self.start > self.limit
    }

    fn consume(&mut self, len: usize) {
        self.start += len;
    }
}
