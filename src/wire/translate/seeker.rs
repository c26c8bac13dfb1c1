//! Finding strings in text that arrives in pieces.

use super::emit::{Text, escaped};
use crate::wire::json::unescape;

pub const MAX_NEEDLES: usize = 64;
pub const MAX_NEEDLE_LEN: usize = 1024;

#[derive(Default)]
pub struct Seeker {
    /// The end of the text so far, which may be the start of a needle.
    held: String,
}

/// Texts are escaped.
pub struct Sought {
    /// Text that is sure to come before any needle.
    pub before: Vec<u8>,
    /// The needle that was found, and the text after it.
    pub found: Option<(Vec<u8>, Vec<u8>)>,
}

impl Seeker {
    pub fn push(&mut self, piece: Text<'_>, needles: &[impl AsRef<str>]) -> Sought {
        self.held.push_str(&unescape(piece));
        let text = std::mem::take(&mut self.held);
        let needles = || needles.iter().map(AsRef::as_ref);
        let escape = |part: &str| escaped(part.as_bytes());
        // The needle that ends first wins, so that the split into pieces makes no difference.
        let hits = needles().filter_map(|needle| Some((text.find(needle)?, needle)));
        if let Some((at, needle)) = hits.min_by_key(|(at, needle)| (at + needle.len(), *at)) {
            let found = Some((escape(needle), escape(&text[at + needle.len()..])));
            return Sought { before: escape(&text[..at]), found };
        }
        let may_start = |at: &usize| {
            text.get(*at..).is_some_and(|tail| needles().any(|needle| needle.starts_with(tail)))
        };
        let mut starts = text.len().saturating_sub(MAX_NEEDLE_LEN)..text.len();
        let (clear, held) = text.split_at(starts.find(may_start).unwrap_or(text.len()));
        self.held.push_str(held);
        Sought { before: escape(clear), found: None }
    }

    /// What was held back, now that the text has ended.
    pub fn flush(&mut self) -> Vec<u8> {
        if self.held.is_empty() {
            Vec::new()
        } else {
            escaped(std::mem::take(&mut self.held).as_bytes())
        }
    }
}
