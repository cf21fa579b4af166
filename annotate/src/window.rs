//! The part of an input that is in memory: all of a message, or a stretch of a stream.
//!
//! Invariant: a stream's window never holds much more than its limit, however long a line is.

use std::io::{self, Read};

const CHUNK: usize = 64 << 10;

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
    /// Why the input ended early, if it did.
    pub(crate) failure: Option<io::Error>,
}

impl Stream {
    pub(crate) fn new(source: Box<dyn Read>, limit: usize) -> Self {
        Self {
            source: Some(source),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            limit,
            failure: None,
        }
    }

    fn make_room(&mut self) {
        if self.buffer.len() - self.end >= CHUNK / 2 {
            return;
        }
        // Moving only when that frees as much as it copies keeps the total cost linear.
        if self.start >= self.end - self.start {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.buffer
            .resize(self.buffer.len().max(self.end + CHUNK), 0);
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
