//! Mutations that keep JSON valid, since most changes to bytes get no further than the scanner.

use std::{ops::Range, sync::LazyLock};

use fastrand::Rng;
use shift_router::wire::json::{Json, Kind, Parser};

use crate::KNOBS;

const ODD_VALUES: &[&str] = &[
    "null",
    "true",
    "false",
    "0",
    "1",
    "-1",
    "0.5",
    "1e400",
    "18446744073709551615",
    "[]",
    "{}",
    "[null]",
    "[{}]",
    r#""""#,
    r#"" ""#,
    r#""\ud83d""#,
    r#""\ud83d\ude00\\\"界\u0000""#,
    r#""[shift-router] fast\n\n""#,
    r#""[shift-router] fast\n\nHello""#,
    r#""[shift-router]\nPinned""#,
];

/// The dictionary's plain words, as JSON strings.
static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    include_str!("../dictionary").lines().filter(|it| crate::is_json(it.as_bytes())).collect()
});

/// For `fuzz_mutator!`.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    if size > KNOBS && rng.u8(..4) > 0 {
        rng.fill(&mut data[1..KNOBS]);
        let mut body = data[KNOBS..size].to_vec();
        if let Some((span, bytes)) = edit(&body, &mut rng) {
            body.splice(span, bytes);
            if KNOBS + body.len() <= max_size {
                data[KNOBS..][..body.len()].copy_from_slice(&body);
                return KNOBS + body.len();
            }
        }
    }
    libfuzzer_sys::fuzzer_mutate(data, size, max_size)
}

type Edit = (Range<usize>, Vec<u8>);

/// Edits JSON, or in a stream edits, drops or repeats an event.
fn edit(body: &[u8], rng: &mut Rng) -> Option<Edit> {
    if let Some(edit) = edit_json(body, rng) {
        return Some(edit);
    }
    let events: Vec<_> = shift_router::wire::sse::events(body).map(|it| it.raw).collect();
    let event = *rng.choice(&events)?;
    let start = event.as_ptr().addr() - body.as_ptr().addr();
    match rng.u8(..5) {
        0 => Some((start..start + event.len(), Vec::new())),
        1 => Some((start..start, rng.choice(&events)?.to_vec())),
        _ => {
            let at = event.iter().position(|byte| *byte == b'{')?;
            let (span, bytes) = edit_json(&event[at..], rng)?;
            Some((start + at + span.start..start + at + span.end, bytes))
        }
    }
}

fn edit_json(text: &[u8], rng: &mut Rng) -> Option<Edit> {
    let mut parser = Parser::default();
    let mut values = vec![parser.parse(text).ok()?];
    let mut next = 0;
    while let Some(&json) = values.get(next) {
        values.extend(json.items().chain(json.members().map(|(_, value)| value)));
        next += 1;
    }
    let target: Json<'_> = *rng.choice(&values)?;
    let value = match rng.u8(..3) {
        0 => rng.choice(ODD_VALUES)?.as_bytes(),
        1 => rng.choice(&*WORDS)?.as_bytes(),
        _ => rng.choice(&values)?.raw(),
    };
    let mut children: Vec<_> = target.items().map(|item| item.raw().to_vec()).collect();
    children.extend(target.members().map(|(key, value)| [key.raw(), b":", value.raw()].concat()));
    let (open, close, child) = match target.kind() {
        Kind::Array if rng.u8(..4) > 0 => (b"[", b"]", value.to_vec()),
        Kind::Object if rng.u8(..4) > 0 => {
            (b"{", b"}", [rng.choice(&*WORDS)?.as_bytes(), b":", value].concat())
        }
        _ => return Some((target.span(), value.to_vec())),
    };
    let at = rng.usize(..=children.len());
    match rng.u8(..4) {
        0 if at < children.len() => drop(children.remove(at)),
        1 => children.insert(at, rng.choice(&children)?.clone()),
        _ => children.insert(at, child),
    }
    Some((target.span(), [&open[..], &children.join(&b','), close].concat()))
}
