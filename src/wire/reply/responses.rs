//! Responses, which says everything up to three times: as deltas, as items and at the end.

use super::{
    Progress,
    tally::{Ending, Sink, Tally},
};
use crate::wire::{error::Failure, json::Json, request::Part};

const MAX_ID_BYTES: usize = 4096;

pub(super) fn read_event(tally: &mut Tally, kind: &[u8], event: Json<'_>) -> Result<(), Failure> {
    let slot = event.get("output_index").as_u64().unwrap_or(0);
    let (item, delta) = (event.get("item"), event.get("delta"));
    match kind.strip_prefix(b"response.").unwrap_or_default() {
        b"queued" => read_id(tally, event.get("response")),
        b"created" | b"in_progress" => {
            tally.reach(Progress::Begun);
            read_id(tally, event.get("response"));
        }
        b"output_item.added" => open_item(tally, slot, item),
        b"output_item.done" => close_item(tally, slot, item),
        b"output_text.delta" => {
            tally.streamed_text = true;
            tally.fragment(Sink::Text, delta);
        }
        b"function_call_arguments.delta" | b"custom_tool_call_input.delta" => {
            tally.fragment(Sink::Arguments(slot), delta);
        }
        b"function_call_arguments.done" | b"custom_tool_call_input.done" => {
            tally.whole_arguments(slot, event.get("arguments").or(event.get("input")));
        }
        b"incomplete" | b"cancelled" | b"completed" | b"done" => {
            if kind == b"response.incomplete" {
                tally.note_ending(Ending::Explained);
            }
            read_response(tally, event.get("response"));
            tally.end()?;
        }
        other if other.ends_with(b".delta") => tally.fragment(Sink::Other, delta),
        _ => {}
    }
    Ok(())
}

pub(super) fn read_response(tally: &mut Tally, response: Json<'_>) {
    read_id(tally, response);
    tally.streamed_text |= !tally.reply.text.is_empty();
    for (slot, item) in (0..).zip(response.get("output").items()) {
        // The final list need not keep the indexes that the stream used.
        if !tally.drafts.knows(item.get("call_id")) {
            close_item(tally, slot, item);
        }
    }
    // A background response is `queued`, with its output still to come.
    let status = response.get("status");
    let is_ordinary = status.is("completed") || !status.is_set();
    tally.note_ending(if is_ordinary { Ending::Ordinary } else { Ending::Explained });
}

fn read_id(tally: &mut Tally, response: Json<'_>) {
    if let Some(id) = response.get("id").as_str().filter(|it| (1..MAX_ID_BYTES).contains(&it.len()))
    {
        tally.reply.response_id = Some(id.into_owned());
    }
}

fn open_item(tally: &mut Tally, slot: u64, item: Json<'_>) {
    tally.reach(Progress::Begun);
    match item.get("type").escaped().unwrap_or_default() {
        b"" | b"message" | b"reasoning" => {}
        kind @ (b"function_call" | b"custom_tool_call") => {
            tally.open_call(slot, item.get("call_id"), item.get("name"), kind == b"function_call");
        }
        _ => {
            // Shell, patch and computer calls are the client's to run, and have an id to answer.
            tally.reply.called_tools |= item.get("call_id").is_set();
            tally.opaque_output();
        }
    }
}

fn close_item(tally: &mut Tally, slot: u64, item: Json<'_>) {
    open_item(tally, slot, item);
    if let Part::ToolCall { arguments, .. } = Part::of_block(item) {
        tally.whole_arguments(slot, arguments);
        tally.close_call(slot);
    } else if item.get("type").is("message") && !tally.streamed_text {
        for part in Part::all_in(item.get("content")) {
            match part.text() {
                Some(text) => tally.fragment(Sink::Text, text),
                None => tally.opaque_output(),
            }
        }
    }
}
