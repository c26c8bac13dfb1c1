//! Messages.

use super::{
    Progress,
    tally::{Ending, Sink, Tally},
};
use crate::{
    domain::ErrorClass,
    wire::{error::Failure, json::Json},
};

pub(super) fn read_event(tally: &mut Tally, kind: &[u8], event: Json<'_>) -> Result<(), Failure> {
    let slot = event.get("index").as_u64().unwrap_or(0);
    let delta = event.get("delta");
    match kind {
        b"message_start" => {
            tally.reach(Progress::Begun);
            read_message(tally, event.get("message"))?;
        }
        b"content_block_start" => read_block(tally, slot, event.get("content_block")),
        b"content_block_delta" => {
            tally.fragment(Sink::Text, delta.get("text"));
            tally.fragment(Sink::Other, delta.get("thinking"));
            tally.fragment(Sink::Arguments(slot), delta.get("partial_json"));
        }
        b"content_block_stop" => tally.close_call(slot),
        b"message_delta" => read_stop_reason(tally, delta)?,
        b"message_stop" => tally.end()?,
        _ => {}
    }
    Ok(())
}

pub(super) fn read_message(tally: &mut Tally, message: Json<'_>) -> Result<(), Failure> {
    for (slot, block) in (0..).zip(message.get("content").items()) {
        read_block(tally, slot, block);
    }
    read_stop_reason(tally, message)
}

fn read_block(tally: &mut Tally, slot: u64, block: Json<'_>) {
    match block.get("type").escaped().unwrap_or_default() {
        b"text" => tally.fragment(Sink::Text, block.get("text")),
        b"thinking" => tally.fragment(Sink::Other, block.get("thinking")),
        b"tool_use" => {
            tally.open_call(slot, block.get("id"), block.get("name"), true);
            // A stream opens with `{}` and sends the real input after it.
            let input = block.get("input");
            if input.members().next().is_some() {
                tally.reply.output_bytes += input.raw().len() as u64;
                tally.whole_arguments(slot, input);
            }
        }
        _ => tally.opaque_output(),
    }
}

fn read_stop_reason(tally: &mut Tally, json: Json<'_>) -> Result<(), Failure> {
    match json.get("stop_reason").escaped() {
        None | Some(b"") => {}
        Some(b"end_turn" | b"tool_use") => tally.note_ending(Ending::Ordinary),
        // After output it is a length limit like any other.
        Some(b"model_context_window_exceeded") if tally.progress < Progress::Output => {
            let message = "the prompt leaves no room for an answer";
            return Err(Failure::new(ErrorClass::ContextOverflow, message));
        }
        Some(_) => tally.note_ending(Ending::Explained),
    }
    Ok(())
}
