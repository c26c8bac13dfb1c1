//! Finds the answer in text that a model wrote, around its reasoning, fences and remarks.

use serde_json::{Deserializer, Map, Value};

/// Bounds on the search, far above what the output cap lets a model write.
const MAX_REPLY: usize = 64 * 1024;
const MAX_OBJECTS: usize = 64;

/// The answer that follows a model's inline reasoning; nothing if it never stopped reasoning.
pub fn without_thinking(reply: &str) -> &str {
    let mut answer = reply;
    for (open, close) in [
        ("<think>", "</think>"),
        ("<thinking>", "</thinking>"),
        ("<thought>", "</thought>"),
        ("[THINK]", "[/THINK]"),
    ] {
        // Some chat templates write the opening tag themselves, so only the closing one arrives.
        answer = answer.rsplit(close).next().unwrap_or(answer);
        answer = answer.split(open).next().unwrap_or(answer);
    }
    &answer[..answer.floor_char_boundary(MAX_REPLY)]
}

/// Every whole JSON object in `text`, nested ones included, whatever stands around them.
pub fn json_objects(text: &str) -> impl Iterator<Item = Map<String, Value>> {
    text.match_indices('{')
        .take(MAX_OBJECTS)
        .filter_map(|(at, _)| Deserializer::from_str(&text[at..]).into_iter().next()?.ok())
}
