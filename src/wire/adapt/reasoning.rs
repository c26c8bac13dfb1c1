//! Reasoning in a history. Its opaque part suits only the model that made it, so it is removed
//! whole: never edited, and never turned into text that the next model would take for a reply.

use super::{Quirks, ReasoningContent, effort::Written};
use crate::{
    domain::Api,
    wire::{
        json::{Json, Kind, quote},
        request::{Message, Part, Request, Role},
        splice::Splice,
        translate::SEAL_PREFIX,
    },
};

/// Where vendors keep signed reasoning on a chat message.
const SIGNED_CHAT_FIELDS: [&str; 3] = ["reasoning_details", "thinking_blocks", "extra_content"];

fn opaque_part(block: Json<'_>) -> Json<'_> {
    block.get("signature").or(block.get("encrypted_content")).or(block.get("data"))
}

/// Whether translation put another API's reasoning here.
fn is_wrapped(opaque: Json<'_>) -> bool {
    opaque.escaped().is_some_and(|text| text.starts_with(SEAL_PREFIX.as_bytes()))
}

pub(super) fn is_reasoning(block: Json<'_>) -> bool {
    matches!(Part::of_block(block), Part::Reasoning(_))
}

/// Whether a thinking block or reasoning item can mean nothing to the provider.
pub(super) fn is_unusable(block: Json<'_>, needs_signature: bool) -> bool {
    let opaque = opaque_part(block);
    is_wrapped(opaque) || (needs_signature && opaque.escaped().is_none_or(<[u8]>::is_empty))
}

/// Removes the blocks that `unwanted` picks, or the message if that would leave it empty.
/// Returns whether the message is gone.
pub(super) fn remove_blocks(
    splice: &mut Splice<'_>,
    request: &Request,
    message: Message<'_>,
    unwanted: impl Fn(Json<'_>) -> bool,
) -> bool {
    let (mut removed, mut kept) = (false, false);
    for block in message.content.items() {
        if unwanted(block) {
            splice.remove_item(message.content, block);
            removed = true;
        } else {
            kept = true;
        }
    }
    let emptied = removed && !kept;
    let gone = emptied && !message.tool_calls.first().exists();
    if gone {
        splice.remove_item(request.history(), message.json);
    } else if emptied {
        splice.replace(message.content, r#""""#);
    }
    gone
}

/// Responses ties an item's `id` to the reasoning before it, and refuses one without the other.
/// Items of built-in tools cannot do without theirs.
pub(super) fn remove_item_id(splice: &mut Splice<'_>, message: Message<'_>) {
    let kind = message.json.get("type");
    if message.content.exists() || kind.is("function_call") || kind.is("custom_tool_call") {
        splice.remove(message.json, "id");
    }
}

/// Removes signed and encrypted reasoning from the messages that another model or account wrote.
/// Chat's plain `reasoning_content` stays: any model can read it, and some require it.
pub fn strip_foreign_reasoning(
    splice: &mut Splice<'_>,
    request: &Request,
    is_foreign: impl Fn(usize) -> bool,
) {
    for message in
        request.messages().filter(|it| it.role == Role::Assistant && is_foreign(it.index))
    {
        match request.api() {
            Api::Responses if is_reasoning(message.json) => {
                splice.remove_item(request.history(), message.json);
            }
            Api::Responses => remove_item_id(splice, message),
            Api::Messages => _ = remove_blocks(splice, request, message, is_reasoning),
            Api::Chat => {
                remove_blocks(splice, request, message, is_reasoning);
                for holder in message.tool_calls.items().chain([message.json]) {
                    SIGNED_CHAT_FIELDS.iter().for_each(|field| splice.remove(holder, field));
                }
            }
        }
    }
}

/// Whether [`strip_foreign_reasoning`] could change the request.
pub(super) fn has_signed_reasoning(request: &Request) -> bool {
    let mut splice = Splice::new(request.document());
    strip_foreign_reasoning(&mut splice, request, |_| true);
    !splice.is_empty()
}

/// Supplies or removes the vendor fields of an assistant message in chat.
pub(super) fn conform_chat(splice: &mut Splice<'_>, message: Message<'_>, quirks: &Quirks) {
    let json = message.json;
    let details = json.get("reasoning_details");
    let wrapped = details.items().filter(|detail| is_wrapped(opaque_part(*detail)));
    match wrapped.clone().count() {
        0 => {}
        count if count == details.items().count() => splice.remove(json, "reasoning_details"),
        _ => wrapped.for_each(|detail| splice.remove_item(details, detail)),
    }

    let mut fill = |filler: &str| {
        let has_text =
            |value: &Json<'_>| value.escaped().is_some_and(|it| it.len() >= filler.len());
        if !has_text(&json.get("reasoning_content")) {
            let elsewhere = Some(json.get("reasoning")).filter(has_text);
            splice.set(
                json,
                "reasoning_content",
                elsewhere.map_or_else(|| quote(filler), |it| it.raw().to_vec()),
            );
        }
    };
    match quirks.reasoning_content {
        None | Some(ReasoningContent::Keep) => {}
        Some(ReasoningContent::FillEmpty) => fill(""),
        Some(ReasoningContent::FillSpace) => fill(" "),
        Some(ReasoningContent::Remove) => splice.remove(json, "reasoning_content"),
    }

    // Of parallel calls the model signs only the first, so one real signature covers them all.
    let placeholder = quirks.thought_signature.as_deref().filter(|text| !text.is_empty());
    let mut signed = false;
    for call in message.tool_calls.items() {
        let extra = call.get("extra_content");
        let signature = extra.get("google").get("thought_signature");
        let wrapped = is_wrapped(signature);
        signed |= !wrapped && signature.escaped().is_some_and(|text| !text.is_empty());
        match placeholder.filter(|_| !signed) {
            Some(text) => {
                let value =
                    [br#"{"google":{"thought_signature":"#, &quote(text)[..], b"}}"].concat();
                splice.set(call, "extra_content", value);
            }
            None if wrapped => splice.remove(call, "extra_content"),
            None => {}
        }
    }
}

/// Opens a reply that calls a tool with an empty thinking block, unless it keeps one of its own.
pub(super) fn fill_thinking(splice: &mut Splice<'_>, message: Message<'_>, quirks: &Quirks) {
    let blocks = || message.content.items();
    let needs_signature = quirks.unsigned_thinking == Some(false);
    let calls = blocks().any(|it| it.get("type").is("tool_use"));
    if calls && !blocks().any(|it| is_reasoning(it) && !is_unusable(it, needs_signature)) {
        let empty = r#"{"type":"thinking","thinking":"","signature":""}"#;
        splice.insert_before(message.content, message.content.first(), empty);
    }
}

/// Whether the history ends in a tool loop that began without thinking, where a thinking budget
/// is refused.
pub(super) fn loop_lacks_thinking(request: &Request, quirks: &Quirks) -> bool {
    let is_result = |part| matches!(part, Part::ToolResult { .. });
    let this_turn = request
        .messages()
        .rev()
        .take_while(|it| it.role != Role::User || it.parts().any(is_result));
    this_turn.filter(|message| message.role == Role::Assistant).last().is_some_and(|first| {
        let block = first.content.first();
        !is_reasoning(block) || is_unusable(block, quirks.unsigned_thinking == Some(false))
    })
}

/// Asks the provider to drop thinking whose prefix has changed, rather than refuse the request.
/// Returns whether it did.
pub(super) fn drop_unbound(splice: &mut Splice<'_>, request: &Request, written: &Written) -> bool {
    const BINDING: &str = r#"{"prefix_mismatch_behavior":"drop_block"}"#;
    let (root, thinking) = (request.root(), request.root().get("thinking"));
    if written.reasons == Some(false) || thinking.get("block_binding").is_set() {
        return false;
    }
    let has_thinking = || request.messages().any(|it| it.content.items().any(is_reasoning));
    if thinking.kind() == Kind::Object {
        splice.set(thinking, "block_binding", BINDING);
    } else if written.added_thinking == Some("adaptive") || has_thinking() {
        splice.set(root, "thinking", format!(r#"{{"type":"adaptive","block_binding":{BINDING}}}"#));
    } else {
        return false;
    }
    true
}
