//! Finds where each JSON document begins and ends: as lines, pretty-printed, or in an array.
//!
//! Invariant: a valid document is framed whole, and a broken one ends where the next plainly
//! begins. The same bytes give the same frames, however they arrive.
//!
//! Cost: one `memchr` for a document on a line of its own. Other bytes are looked at a small,
//! fixed number of times.

use memchr::memchr_iter;

use crate::Place;
use crate::bytes::Window;

/// A document: the first `len` bytes of the window, until the next one is asked for.
pub(crate) struct Frame {
    pub(crate) place: Place,
    pub(crate) len: usize,
    /// The document outgrew the window, which holds only its end.
    pub(crate) oversize: bool,
}

#[derive(Clone, Copy, Default)]
enum Shape {
    #[default]
    Unknown,
    Lines,
    Array {
        elements: u64,
    },
}

/// Cuts one input into frames.
#[derive(Default)]
pub(crate) struct Framer {
    shape: Shape,
    /// The line breaks and the bytes consumed so far.
    breaks: u64,
    offset: u64,
    /// The last frame, which is still in the window.
    held: Held,
    /// Up to this offset, brackets have already failed to balance. Not trying them again there
    /// keeps framing linear.
    unbalanced_until: u64,
    oversize: bool,
}

#[derive(Default)]
struct Held {
    len: usize,
    one_line: bool,
}

impl Framer {
    /// The line at which the window begins.
    pub(crate) fn line(&self) -> u64 {
        self.breaks + 1
    }

    pub(crate) fn next(&mut self, window: &mut impl Window) -> Option<Frame> {
        match std::mem::take(&mut self.held) {
            Held {
                len,
                one_line: true,
            } => self.advance(window, len, 0),
            Held { len, .. } => self.consume(window, len),
        }
        self.oversize = false;
        loop {
            let (first, indent) = self.skip_blanks(window);
            let mut place = Place::line(self.line());
            let len = match (self.shape, first) {
                (Shape::Array { .. }, Some(byte @ (b',' | b']'))) => {
                    if byte == b']' {
                        self.shape = Shape::Unknown;
                    }
                    self.advance(window, 1, 0);
                    continue;
                }
                (Shape::Array { elements }, _) => {
                    let elements = elements + 1;
                    place.element = Some(elements);
                    let len = self.element(window);
                    // An array that is never closed is one fault, not a second after a cut element.
                    self.shape = match len {
                        Extent::Closed(_) => Shape::Array { elements },
                        Extent::Open(_) => Shape::Lines,
                    };
                    let (Extent::Closed(len) | Extent::Open(len)) = len;
                    len
                }
                (_, None) => return None,
                (shape, Some(b'[')) if opens_array(window, shape) => {
                    self.shape = Shape::Array { elements: 0 };
                    self.advance(window, 1, 0);
                    continue;
                }
                _ => {
                    self.shape = Shape::Lines;
                    self.lines(window, indent)
                }
            };
            self.held.len = len;
            return Some(Frame {
                place,
                len: window.bytes()[..len].trim_ascii_end().len(),
                oversize: self.oversize,
            });
        }
    }

    /// The length of a document that begins a line.
    fn lines(&mut self, window: &mut impl Window, indent: usize) -> usize {
        let is_object = window.bytes()[0] == b'{';
        let end = self.line_end_at_any_cost(window, 0);
        let (line, after) = window.bytes().split_at(end);
        // No JSON value holds `}` and then `{`, so the common case needs no look inside.
        let stands_alone = line.trim_ascii_end().ends_with(b"}") && after.starts_with(b"\n{");
        if self.oversize || !is_object || stands_alone || after.is_empty() || is_balanced(line) {
            self.held.one_line = true;
            return end;
        }
        if self.offset >= self.unbalanced_until {
            match by_brackets(window) {
                Extent::Closed(len) => return len,
                Extent::Open(len) => self.unbalanced_until = self.offset + len as u64,
            }
        }
        self.by_indentation(window, end, indent)
    }

    /// The length of a broken object whose first line ends at `end`. It keeps the lines indented
    /// under it, so that objects nested in it are not mistaken for events.
    fn by_indentation(&mut self, window: &mut impl Window, mut end: usize, indent: usize) -> usize {
        while end < window.bytes().len() {
            let text = match window.find(end + 1, |byte| !matches!(byte, b' ' | b'\t')) {
                Some(text) => text,
                None if window.is_full() && end > 0 => {
                    self.spill(window, std::mem::take(&mut end));
                    continue;
                }
                None => break,
            };
            let is_nested = text - (end + 1) > indent;
            let byte = window.bytes()[text];
            let closes = !is_nested && byte == b'}';
            if !(is_nested || closes || matches!(byte, b'\r' | b'\n')) {
                break;
            }
            end = self.line_end_at_any_cost(window, text);
            if closes {
                break;
            }
        }
        end
    }

    /// The length of an array's element.
    fn element(&mut self, window: &mut impl Window) -> Extent {
        let mut nesting = Nesting::default();
        let mut at = 0;
        loop {
            for &byte in &window.bytes()[at..] {
                let next_begins = match byte {
                    _ if nesting.in_string => false,
                    b',' | b']' => nesting.depth == 0,
                    b'{' => nesting.forbids_object(),
                    _ => false,
                };
                if next_begins {
                    return Extent::Closed(at);
                }
                at += 1;
                if nesting.feed(byte) {
                    return Extent::Closed(at);
                }
            }
            if window.is_full() {
                self.spill(window, std::mem::take(&mut at));
            }
            if !window.grow() {
                return Extent::Open(at);
            }
        }
    }

    /// Consumes white space, and gives the byte after it and how far that is indented.
    fn skip_blanks(&mut self, window: &mut impl Window) -> (Option<u8>, usize) {
        let mut indent = 0;
        loop {
            match window.bytes().first().copied() {
                Some(b'\n') => {
                    indent = 0;
                    self.advance(window, 1, 1);
                }
                Some(b' ' | b'\t' | b'\r') => {
                    indent += 1;
                    self.advance(window, 1, 0);
                }
                Some(byte) => return (Some(byte), indent),
                None if window.grow() => {}
                None => return (None, indent),
            }
        }
    }

    /// Like [`Window::line_end`], but gives up the start of the document if the window cannot hold it.
    fn line_end_at_any_cost(&mut self, window: &mut impl Window, mut from: usize) -> usize {
        loop {
            match window.line_end(std::mem::take(&mut from)) {
                Some(end) => return end,
                None => self.spill(window, window.bytes().len()),
            }
        }
    }

    fn spill(&mut self, window: &mut impl Window, len: usize) {
        self.oversize = true;
        self.consume(window, len);
    }

    fn consume(&mut self, window: &mut impl Window, len: usize) {
        let breaks = memchr_iter(b'\n', &window.bytes()[..len]).count();
        self.advance(window, len, breaks);
    }

    fn advance(&mut self, window: &mut impl Window, len: usize, breaks: usize) {
        self.breaks += breaks as u64;
        self.offset += len as u64;
        window.consume(len);
    }
}

/// How far a value reaches, and whether it ended there or was given up.
#[derive(Clone, Copy)]
enum Extent {
    Closed(usize),
    Open(usize),
}

/// Follows an object over lines until its brackets balance, or the lines cannot be one value.
fn by_brackets(window: &mut impl Window) -> Extent {
    let mut nesting = Nesting::default();
    let mut start = 0;
    loop {
        let Some(end) = window.line_end(start) else {
            return Extent::Open(start);
        };
        let line = window.bytes()[start..end].trim_ascii();
        let continues = start == 0
            || matches!(nesting.last, Some(b'{' | b'[' | b',' | b':'))
            || matches!(line.first(), None | Some(b'}' | b']' | b',' | b':'));
        if !continues {
            return Extent::Open(start);
        }
        if line.iter().any(|&byte| nesting.feed(byte)) {
            return Extent::Closed(end);
        }
        if nesting.in_string || end == window.bytes().len() {
            return Extent::Open(end);
        }
        start = end + 1;
    }
}

/// Whether a `[` begins an array of documents, and not one bad line among others such as `[1, 2]`.
fn opens_array(window: &mut impl Window, shape: Shape) -> bool {
    let is_text = |byte: u8| !byte.is_ascii_whitespace();
    if let Shape::Lines = shape {
        return window
            .line_end(0)
            .is_some_and(|end| window.bytes()[..end].trim_ascii() == b"[");
    }
    let is_bad_line = window
        .find(1, is_text)
        .is_some_and(|first| window.bytes()[first] != b'{')
        && window.line_end(0).is_some_and(|end| {
            is_balanced(&window.bytes()[..end]) && window.find(end, is_text).is_some()
        });
    !is_bad_line
}

fn is_balanced(line: &[u8]) -> bool {
    let mut nesting = Nesting::default();
    line.iter().any(|&byte| nesting.feed(byte))
}

/// Follows brackets and strings, a byte at a time.
#[derive(Default)]
struct Nesting {
    depth: u64,
    /// The depth at which the outermost open array began.
    array_at: Option<u64>,
    in_string: bool,
    escaped: bool,
    /// The last byte outside strings that was not white space.
    last: Option<u8>,
}

impl Nesting {
    /// True if this byte closes the outermost bracket.
    fn feed(&mut self, byte: u8) -> bool {
        if self.in_string {
            // A string never spans lines, so one that is left open ends with its line.
            self.in_string = byte != b'\n' && (self.escaped || byte != b'"');
            self.escaped = self.in_string && !self.escaped && byte == b'\\';
            return false;
        }
        if byte.is_ascii_whitespace() {
            return false;
        }
        self.last = Some(byte);
        match byte {
            b'"' => self.in_string = true,
            b'{' => self.depth += 1,
            b'[' => {
                self.array_at.get_or_insert(self.depth);
                self.depth += 1;
            }
            b'}' | b']' if self.depth > 0 => {
                self.depth -= 1;
                self.array_at.take_if(|depth| *depth == self.depth);
                return self.depth == 0;
            }
            _ => {}
        }
        false
    }

    /// Whether an object that began here could not be part of the value so far.
    fn forbids_object(&self) -> bool {
        self.array_at.is_none() && self.last.is_some_and(|last| last != b':')
    }
}
