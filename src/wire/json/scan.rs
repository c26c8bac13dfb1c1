//! One pass that checks the structure of a JSON text and records where each value lies.
//!
//! The inside of strings is skipped rather than checked: it is nearly all of an agent's request,
//! and the provider is the one to say whether it accepts it.

use wide::u8x16;

pub const MAX_DEPTH: usize = 256;
/// Bounds the index at 64 MB. A 20 MB agent request has under a million values.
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
    /// For an object, the [`key_bit`] of each of its keys. Most lookups are for a key that is not
    /// there, and this answers them without a search.
    pub keys: u32,
}

/// Stands in [`Node::keys`] for a key with an escape in it, which could be any key.
pub(super) const ANY_KEY: u32 = u32::MAX;

/// Never the top bit, so that plain keys cannot add up to [`ANY_KEY`].
#[inline(always)]
pub(super) fn key_bit(key: &[u8]) -> u32 {
    let first = key.first().map_or(0, |byte| usize::from(*byte));
    1 << ((key.len() + first) % 32).min(30)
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
        self.nodes.push(Node { start: self.at as u32, end: end as u32, next, keys: 0 });
        self.at = end;
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<(), JsonError> {
        match self.peek() {
            Some(b'"') => self.string().map(drop),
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
        let (mut more, mut keys) = (!self.eat(close), 0);
        while more {
            if self.nodes.len() >= MAX_VALUES {
                return Err(JsonError::TooLarge);
            }
            if close == b'}' {
                keys |= self.key()?;
            }
            self.value(depth + 1)?;
            more = self.eat(b',');
            if !more && !self.eat(close) {
                return Err(self.unexpected());
            }
        }
        let (end, next) = (self.at as u32, self.nodes.len() as u32);
        self.nodes[index] = Node { end, next, keys, ..self.nodes[index] };
        Ok(())
    }

    #[inline(always)]
    fn key(&mut self) -> Result<u32, JsonError> {
        if self.peek() != Some(b'"') {
            return Err(self.unexpected());
        }
        let start = self.at + 1;
        let is_plain = self.string()?;
        let key = &self.bytes[start..self.at - 1];
        let bits = if is_plain || !key.contains(&b'\\') { key_bit(key) } else { ANY_KEY };
        if self.eat(b':') { Ok(bits) } else { Err(self.unexpected()) }
    }

    /// True if it is certain that the string has no escapes.
    #[inline(always)]
    fn string(&mut self) -> Result<bool, JsonError> {
        let from = self.at + 1;
        let short = short_and_plain(&self.bytes[from..]).map(|len| from + len);
        let quote = short.or_else(|| closing_quote(self.bytes, from));
        self.leaf(quote.ok_or(JsonError::Truncated)? + 1);
        Ok(short.is_some())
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

/// Each of 16 bytes compared with `byte`.
#[inline(always)]
fn are(bytes: &[u8; 16], byte: u8) -> u8x16 {
    u8x16::from_array(*bytes).simd_eq(u8x16::splat(byte))
}

/// The length of a string that ends within 16 bytes and has no escapes, as nearly every key does.
#[inline(always)]
fn short_and_plain(bytes: &[u8]) -> Option<usize> {
    let head = bytes.first_chunk()?;
    let len = (are(head, b'"') | are(head, b'\\')).to_bitmask().trailing_zeros() as usize;
    (*head.get(len)? == b'"').then_some(len)
}

fn closing_quote(bytes: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let quote = from + memchr::memchr(b'"', &bytes[from..])?;
        if bytes[..quote].iter().rev().take_while(|b| **b == b'\\').count() % 2 == 0 {
            return Some(quote);
        }
        from = skip_escaped_quotes(bytes, quote + 1);
    }
}

/// Skips whole blocks in which every quote follows exactly one backslash. Source code has such a
/// quote every few dozen bytes, and stopping at each would be most of the cost of a request.
fn skip_escaped_quotes(bytes: &[u8], mut from: usize) -> usize {
    const BLOCK: usize = 64;
    #[inline(always)]
    fn may_close<const AT: usize>(window: &[u8; BLOCK + 2]) -> u8x16 {
        let back = |by: usize| window[AT + 2 - by..].first_chunk().unwrap_or(&[0; 16]);
        are(back(0), b'"') & (!are(back(1), b'\\') | are(back(2), b'\\'))
    }
    while let Some(it) = bytes[from - 2..].first_chunk() {
        if (may_close::<0>(it) | may_close::<16>(it) | may_close::<32>(it) | may_close::<48>(it))
            .any()
        {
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
