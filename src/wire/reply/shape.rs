//! Recognises the common event without parsing it.
//!
//! Nearly every event of a stream repeats the one before, except for one string of output and a
//! few fields that mean nothing here. Once such an event has been parsed, its successors are
//! compared with it byte for byte around those holes. Nothing is searched for, so no words in the
//! model's text can mislead, and any other difference sends the event to the parser.

use std::ops::Range;

use super::tally::Sink;
use crate::wire::json::{Json, Kind};

const MAX_EVENT_BYTES: usize = 4096;

#[derive(Clone, Copy)]
enum Hole {
    Output,
    String,
    Digits,
    /// Anthropic pads its JSON to a random length.
    Spaces,
}

#[derive(Default)]
pub(super) struct Shape {
    sink: Option<Sink>,
    event: Vec<u8>,
    holes: Vec<(Range<usize>, Hole)>,
}

/// An event of a known shape.
pub(super) struct Match<'a> {
    pub len: usize,
    pub sink: Sink,
    pub escaped: &'a [u8],
}

impl Shape {
    pub fn forget(&mut self) {
        self.sink = None;
    }

    /// `json` starts at `offset` in `event`, and holds nothing of note but the string at `output`.
    pub fn learn(
        &mut self,
        event: &[u8],
        offset: usize,
        json: Json<'_>,
        sink: Sink,
        output: Range<usize>,
    ) {
        if event.len() > MAX_EVENT_BYTES {
            return;
        }
        let inside_quotes = |span: Range<usize>| offset + span.start + 1..offset + span.end - 1;
        self.holes.clear();
        self.holes.push((inside_quotes(output), Hole::Output));
        for (key, value) in json.members() {
            let span = value.span();
            match (key.escaped().unwrap_or_default(), value.kind()) {
                (b"obfuscation" | b"id" | b"p" | b"nonce", Kind::String) => {
                    self.holes.push((inside_quotes(span), Hole::String));
                }
                (b"sequence_number" | b"created", Kind::Number) => {
                    self.holes.push((offset + span.start..offset + span.end, Hole::Digits));
                }
                _ => {}
            }
        }
        let brace = offset + json.span().end - 1;
        let padding = event[..brace].iter().rev().take_while(|it| **it == b' ').count();
        self.holes.push((brace - padding..brace, Hole::Spaces));
        self.holes.sort_by_key(|(range, _)| range.start);
        self.event.clear();
        self.event.extend_from_slice(event);
        self.sink = Some(sink);
    }

    /// The event that `bytes` start with, if it has this shape.
    #[inline]
    pub fn matches<'a>(&self, bytes: &'a [u8]) -> Option<Match<'a>> {
        let sink = self.sink?;
        let (mut rest, mut at, mut escaped) = (bytes, 0, &[][..]);
        for (range, hole) in &self.holes {
            rest = rest.strip_prefix(&self.event[at..range.start])?;
            let len = match hole {
                Hole::Output | Hole::String => string_len(rest)?,
                Hole::Digits => integer_len(rest)?,
                Hole::Spaces => rest.iter().position(|it| *it != b' ')?,
            };
            if let Hole::Output = hole {
                escaped = &rest[..len];
            }
            (rest, at) = (&rest[len..], range.end);
        }
        rest = rest.strip_prefix(&self.event[at..])?;
        Some(Match { len: bytes.len() - rest.len(), sink, escaped })
    }
}

/// JSON allows no digit after a leading zero.
fn integer_len(bytes: &[u8]) -> Option<usize> {
    match bytes.first()? {
        b'0' => Some(1),
        b'1'..=b'9' => bytes.iter().position(|it| !it.is_ascii_digit()),
        _ => None,
    }
}

/// The distance to the quote that closes a string on this line.
fn string_len(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr3(b'"', b'\\', b'\n', bytes.get(at..)?)?;
        match bytes[at..] {
            [b'"', ..] => return Some(at),
            [b'\\', next, ..] if next != b'\n' => at += 2,
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::json::Parser;

    #[test]
    fn only_the_holes_may_differ() {
        let event = |data: &str| format!("data: {data}\n\n");
        let first = r#"{"created":1,"delta":"a","usage":null,"obfuscation":"x" }"#;
        let (mut shape, mut parser) = (Shape::default(), Parser::default());
        let json = parser.parse(first.as_bytes()).unwrap();
        shape.learn(event(first).as_bytes(), 6, json, Sink::Text, json.get("delta").span());

        let next =
            event(r#"{"created":22,"delta":"\"usage\":{}\\","usage":null,"obfuscation":""}"#);
        let stream = next.repeat(2);
        let found = shape.matches(stream.as_bytes()).unwrap();
        assert_eq!((found.len, found.escaped), (next.len(), &br#"\"usage\":{}\\"#[..]));
        for (old, new) in [
            ("null", "{}"),
            (r#""a""#, r#""a","error":"b""#),
            (r#""a""#, "\"a\n\n\""),
            (":1,", ":01,"),
            (":1,", ":,"),
        ] {
            assert!(shape.matches(event(&first.replace(old, new)).as_bytes()).is_none(), "{new}");
        }
    }
}
