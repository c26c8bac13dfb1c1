use std::collections::BTreeMap;

use crate::wire::{
    json::Json,
    translate::{
        answer::{Builder, Stop},
        emit::{GAP, fields, member, put, text},
    },
};

/// Hosts differ in which events they send, so whatever an item's deltas did not bring is taken from
/// its `done` event, or failing that from the final response.
#[derive(Default)]
pub struct Reader {
    items: BTreeMap<u64, Item>,
}

#[derive(Default)]
struct Item {
    call: Option<usize>,
    streamed: bool,
    /// Which part of a reasoning summary the last delta belonged to.
    summary_part: u64,
    done: bool,
}

impl Reader {
    pub fn whole(&mut self, response: Json<'_>, builder: &mut Builder) {
        builder.begin(response);
        for (json, index) in response.get("output").items().zip(0..) {
            self.item(index, builder).complete(json, true, builder);
        }
        builder.usage(response);
        builder.stop(match text(response.get("incomplete_details").get("reason")) {
            b"content_filter" => Stop::Refusal,
            b"" if !response.get("status").is("incomplete") => Stop::End,
            _ => Stop::Length,
        });
    }

    pub fn event(&mut self, event: Json<'_>, builder: &mut Builder) {
        let [kind, index, delta, json, part] =
            fields(event, ["type", "output_index", "delta", "item", "summary_index"]);
        let kind = text(kind).strip_prefix(b"response.").unwrap_or_default();
        match kind {
            b"created" | b"in_progress" => return builder.begin(event.get("response")),
            b"completed" | b"incomplete" => {
                self.whole(event.get("response"), builder);
                return builder.finish();
            }
            _ if !delta.or(json).is_set() => return,
            _ => {}
        }
        let latest = self.items.last_key_value().map(|(index, _)| *index);
        let unnumbered = match latest {
            Some(latest) if kind == b"output_item.added" => latest.saturating_add(1),
            _ => latest.unwrap_or(0),
        };
        let item = self.item(index.as_u64().unwrap_or(unnumbered), builder);
        match kind {
            b"output_item.added" => {
                item.start_call(json, builder);
                return;
            }
            b"output_item.done" => return item.complete(json, false, builder),
            b"output_text.delta" | b"refusal.delta" => builder.text(text(delta)),
            b"reasoning_summary_text.delta" | b"reasoning_text.delta" => {
                let part = part.as_u64().unwrap_or(0);
                if std::mem::replace(&mut item.summary_part, part) != part {
                    builder.thought(GAP.as_bytes());
                }
                builder.thought(text(delta));
            }
            b"function_call_arguments.delta" | b"custom_tool_call_input.delta" => match item.call {
                Some(handle) => builder.arguments(handle, delta),
                None => return,
            },
            _ => return,
        }
        item.streamed |= !text(delta).is_empty();
    }

    fn item(&mut self, index: u64, builder: &mut Builder) -> &mut Item {
        self.items.entry(index).or_insert_with(|| {
            builder.admit(size_of::<Item>());
            Item::default()
        })
    }
}

impl Item {
    fn start_call(&mut self, json: Json<'_>, builder: &mut Builder) -> Option<usize> {
        let [kind, call_id, id, name] = fields(json, ["type", "call_id", "id", "name"]);
        let custom = kind.is("custom_tool_call");
        if !custom && !kind.is("function_call") {
            return None;
        }
        let handle = *self.call.get_or_insert_with(|| builder.call(text(call_id.or(id))));
        builder.name(handle, text(name), custom);
        Some(handle)
    }

    fn complete(&mut self, json: Json<'_>, is_last_chance: bool, builder: &mut Builder) {
        if std::mem::replace(&mut self.done, true) {
            return;
        }
        let missed = !std::mem::replace(&mut self.streamed, true);
        let [kind, content] = fields(json, ["type", "content"]);
        if let Some(handle) = self.start_call(json, builder) {
            if missed {
                builder.arguments(handle, json.get("arguments").or(json.get("input")));
            }
            builder.end(handle);
        } else if kind.is("message") {
            for part in content.items() {
                let [words, refusal] = fields(part, ["text", "refusal"]);
                builder.text(if missed { text(words.or(refusal)) } else { b"" });
                if refusal.is_set() {
                    builder.stop(Stop::Refusal);
                }
            }
            builder.end_last();
        } else if kind.is("reasoning") {
            let [id, summary, encrypted] = fields(json, ["id", "summary", "encrypted_content"]);
            for (at, part) in summary.items().chain(content.items()).enumerate().filter(|_| missed)
            {
                builder.thought(if at == 0 { b"" } else { GAP.as_bytes() });
                builder.thought(text(part.get("text")));
            }
            // Sent back with neither, an item names stored state that is not there.
            if text(encrypted).is_empty() && !content.first().exists() {
                // Azure may give the encrypted part only in the final response.
                self.done = is_last_chance;
                return;
            }
            let out = &mut Vec::new();
            put!(out, r#"{"type":"reasoning","summary":"#);
            put!(out, if summary.is_set() { summary.raw() } else { b"[]" });
            member(out, "id", id);
            member(out, "encrypted_content", encrypted);
            member(out, "content", if content.first().exists() { content } else { Json::ABSENT });
            put!(out, "}");
            builder.seal(out);
        }
    }
}
