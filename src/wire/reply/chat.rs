//! Chat Completions: a chunk and a whole completion differ only in `delta` and `message`.

use super::{
    Progress,
    tally::{Ending, Held, Sink, Tally},
};
use crate::{
    domain::ErrorClass,
    wire::{
        error::Failure,
        json::{Json, Kind},
        request::Part,
    },
};

pub(super) fn read_choices(tally: &mut Tally, json: Json<'_>) -> Result<(), Failure> {
    for (place, choice) in (0..).zip(json.get("choices").items()) {
        let index = choice.get("index").as_u64().unwrap_or(place).min(u128::BITS as u64 - 1);
        tally.reach(Progress::Begun);
        tally.begun_choices |= 1 << index;
        read_message(tally, index, choice.get("delta").or(choice.get("message")));
        if let Some(reason) = choice.get("finish_reason").escaped().filter(|it| !it.is_empty()) {
            tally.note_ending(ending(reason)?);
            tally.ended_choices |= 1 << index;
        }
    }
    Ok(())
}

/// Some providers report a failure by the finish reason alone.
fn ending(reason: &[u8]) -> Result<Ending, Failure> {
    let class = match reason {
        b"stop" | b"tool_calls" | b"function_call" => return Ok(Ending::Ordinary),
        b"error" | b"network_error" => ErrorClass::Server, // Mistral, Z.ai
        b"insufficient_system_resource" => ErrorClass::Overloaded, // DeepSeek
        b"model_context_window_exceeded" => ErrorClass::ContextOverflow, // Z.ai
        _ => return Ok(Ending::Explained),
    };
    let reason = String::from_utf8_lossy(reason);
    Err(Failure::new(class, format!("the provider stopped with finish reason {reason}")))
}

fn read_message(tally: &mut Tally, choice: u64, message: Json<'_>) {
    for (key, value) in message.members() {
        match key.escaped().unwrap_or_default() {
            b"content" => {
                for part in Part::all_in(value) {
                    match part.text() {
                        Some(text) if choice == 0 => tally.fragment(Sink::Text, text),
                        Some(text) => tally.fragment(Sink::Other, text),
                        None => tally.opaque_output(),
                    }
                }
            }
            b"reasoning_content" | b"reasoning" | b"reasoning_text" | b"refusal" => {
                tally.fragment(Sink::Other, value);
            }
            b"tool_calls" => {
                for (place, call) in (0..).zip(value.items()) {
                    let index = call.get("index").as_u64().unwrap_or(place);
                    let function = call.get("function").or(call.get("custom"));
                    read_call(tally, choice << 32 | index & 0xffff_ffff, call.get("id"), function);
                }
            }
            b"function_call" => read_call(tally, choice << 32, Json::ABSENT, value),
            b"reasoning_details" | b"thinking_blocks" | b"audio" | b"images"
                if value.first().is_set() || value.members().next().is_some() =>
            {
                tally.opaque_output();
            }
            _ => {}
        }
    }
}

fn read_call(tally: &mut Tally, slot: u64, id: Json<'_>, function: Json<'_>) {
    let (name, input) = (function.get("name"), function.get("input"));
    if [id, name].iter().any(|it| it.escaped().is_some_and(|text| !text.is_empty())) {
        tally.open_call(slot, id, name, !input.exists());
    }
    let arguments = function.get("arguments").or(input);
    if arguments.kind() == Kind::Object {
        tally.held = Held::More;
        tally.whole_arguments(slot, arguments);
    }
    tally.fragment(Sink::Arguments(slot), arguments);
}
