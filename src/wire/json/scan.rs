//! One pass that checks the structure of a JSON text and records where each value lies.
//!
//! The inside of strings is skipped rather than checked: it is nearly all of an agent's request,
//! and the provider is the one to say whether it accepts it.

pub const MAX_DEPTH: usize = 256;
/// Bounds the index at 48 MiB. A 20 MB agent request has under a million values.
pub const MAX_VALUES: usize = 4_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("invalid JSON at byte {0}")]
    Syntax(usize),
    #[error("the JSON ends before it is complete")]
    Truncated,
    #[error("the JSON nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the JSON holds more than {MAX_VALUES} values or 4 GiB")]
    TooLarge,
}

/// A value or an object's key. Children follow their parent.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub start: u32,
    pub end: u32,
    /// The index of the first node that is not inside this one.
    pub next: u32,
}

pub(super) fn scan(bytes: &[u8], nodes: &mut Vec<Node>) -> Result<(), JsonError> {
    if bytes.len() >= u32::MAX as usize {
        return Err(JsonError::TooLarge);
    }
    let mut scanner = Scanner { bytes, at: 0, nodes };
    scanner.value(0)?;
    match scanner.peek() {
        None => Ok(()),
        Some(_) => Err(scanner.unexpected()),
    }
}

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    nodes: &'a mut Vec<Node>,
}

impl Scanner<'_> {
    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[cold]
    fn unexpected(&self) -> JsonError {
        if self.at < self.bytes.len() { JsonError::Syntax(self.at) } else { JsonError::Truncated }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn leaf(&mut self, end: usize) {
        let next = self.nodes.len() as u32 + 1;
        self.nodes.push(Node { start: self.at as u32, end: end as u32, next });
        self.at = end;
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<(), JsonError> {
        match self.peek() {
            Some(b'"') => self.string(),
            Some(b'{') => self.container(b'}', depth),
            Some(b'[') => self.container(b']', depth),
            _ => self.scalar(),
        }
    }

    fn container(&mut self, close: u8, depth: usize) -> Result<(), JsonError> {
        if depth == MAX_DEPTH {
            return Err(JsonError::TooDeep);
        }
        let index = self.nodes.len();
        self.leaf(self.at + 1);
        let mut more = !self.eat(close);
        while more {
            if self.nodes.len() >= MAX_VALUES {
                return Err(JsonError::TooLarge);
            }
            if close == b'}' {
                self.key()?;
            }
            self.value(depth + 1)?;
            more = self.eat(b',');
            if !more && !self.eat(close) {
                return Err(self.unexpected());
            }
        }
        self.nodes[index].end = self.at as u32;
        self.nodes[index].next = self.nodes.len() as u32;
        Ok(())
    }

    #[inline(always)]
    fn key(&mut self) -> Result<(), JsonError> {
        if self.peek() != Some(b'"') {
            return Err(self.unexpected());
        }
        self.string()?;
        if self.eat(b':') { Ok(()) } else { Err(self.unexpected()) }
    }

    #[inline(always)]
    fn string(&mut self) -> Result<(), JsonError> {
        let mut from = self.at + 1;
        loop {
            let quote = from + find_quote(&self.bytes[from..]).ok_or(JsonError::Truncated)?;
            let backslashes = self.bytes[..quote].iter().rev().take_while(|b| **b == b'\\');
            if backslashes.count() % 2 == 0 {
                self.leaf(quote + 1);
                return Ok(());
            }
            from = skip_escaped_quotes(self.bytes, quote + 1);
        }
    }

    fn scalar(&mut self) -> Result<(), JsonError> {
        let rest = &self.bytes[self.at..];
        let words: [&[u8]; 3] = [b"null", b"true", b"false"];
        let word = words.iter().find(|word| rest.starts_with(word)).map(|word| word.len());
        let len = word.or_else(|| number_len(rest)).ok_or_else(|| self.unexpected())?;
        self.leaf(self.at + len);
        Ok(())
    }
}

/// Most strings are keys of a few bytes, for which one word of arithmetic beats a call to memchr.
#[inline(always)]
fn find_quote(bytes: &[u8]) -> Option<usize> {
    const ONES: u128 = u128::MAX / 255;
    if let Some(head) = bytes.first_chunk() {
        let zero_at_quote = u128::from_le_bytes(*head) ^ (ONES * u128::from(b'"'));
        let hits = zero_at_quote.wrapping_sub(ONES) & !zero_at_quote & (ONES << 7);
        if hits != 0 {
            return Some(hits.trailing_zeros() as usize / 8);
        }
    }
    memchr::memchr(b'"', bytes)
}

/// Skips whole blocks in which every quote follows exactly one backslash. Source code has such a
/// quote every few dozen bytes, and stopping at each would be most of the cost of a request.
fn skip_escaped_quotes(bytes: &[u8], mut from: usize) -> usize {
    const BLOCK: usize = 64;
    while let Some(window) = bytes[from - 2..].first_chunk::<{ BLOCK + 2 }>() {
        // Free of branches, so that the compiler compares many bytes at once.
        let may_close = |at: usize| {
            (window[at + 2] == b'"') & ((window[at + 1] != b'\\') | (window[at] == b'\\'))
        };
        if (0..BLOCK).fold(false, |found, at| found | may_close(at)) {
            break;
        }
        from += BLOCK;
    }
    from
}

fn number_len(bytes: &[u8]) -> Option<usize> {
    let digits = |from: usize| {
        let count = bytes.get(from..)?.iter().take_while(|b| b.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let mut end = usize::from(bytes.first() == Some(&b'-'));
    end = if bytes.get(end) == Some(&b'0') { end + 1 } else { digits(end)? };
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1)?;
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        end = digits(end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))))?;
    }
    Some(end)
}
