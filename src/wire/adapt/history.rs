//! Makes each message of a history acceptable, in one pass.

use super::{
    Quirks, ToolIds,
    reasoning::{self, is_unusable, remove_blocks},
    sent::marker,
    tool_ids,
};
use crate::{
    domain::{Api, Effort},
    wire::{
        json::{Json, Kind},
        request::{Message, Part, Request, Role},
        splice::Splice,
    },
};

/// Stands between a tool result and a user message. It cannot be empty: that is refused too.
const BRIDGE: &str = r#"{"role":"assistant","content":"Done."}"#;

/// Returns the effort of the history's last marker.
pub(super) fn edit(
    splice: &mut Splice<'_>,
    request: &Request,
    quirks: &Quirks,
    keeps_markers: bool,
    fills_thinking: bool,
) -> Option<Effort> {
    let api = request.api();
    let mut editor = Editor { splice, request, quirks, previous: Role::Other, orphaned: false };
    let mut last_marker = None;
    for message in request.messages() {
        let marker = marker(api, message);
        last_marker = marker.or(last_marker);
        let gone = match api {
            _ if message.role == Role::System => editor.system(message, keeps_markers),
            _ if marker.is_some() => !keeps_markers && editor.remove(message),
            Api::Chat => editor.chat(message),
            Api::Responses => editor.responses(message),
            Api::Messages => editor.messages(message),
        };
        if gone {
            continue;
        }
        editor.previous = message.role;
        if fills_thinking && api == Api::Messages {
            reasoning::fill_thinking(editor.splice, message, quirks);
        }
        if let Some(form) = quirks.tool_ids.filter(|form| *form != ToolIds::Any) {
            tool_ids::conform(editor.splice, api, message, form);
        }
        for field in quirks.refused_message_fields.iter().flatten().filter(|_| api == Api::Chat) {
            let inner = message.tool_calls.items().chain(message.content.items());
            inner.chain([message.json]).for_each(|holder| editor.splice.remove(holder, field));
        }
    }
    last_marker
}

/// Each method that takes a message returns whether it removed it.
struct Editor<'a, 's> {
    splice: &'a mut Splice<'s>,
    request: &'a Request,
    quirks: &'a Quirks,
    /// The role of the last message kept.
    previous: Role,
    /// The reasoning that this run of Responses items began with was removed.
    orphaned: bool,
}

fn is_blank(text: Json<'_>) -> bool {
    let mut rest = text.escaped().unwrap_or(b"?");
    while let [b' ', after @ ..] | [b'\\', b'n' | b'r' | b't', after @ ..] = rest {
        rest = after;
    }
    rest.is_empty()
}

fn is_blank_block(block: Json<'_>) -> bool {
    Part::of_block(block).text().is_some_and(is_blank)
}

fn says_nothing(message: Message<'_>) -> bool {
    message.parts().all(|part| part.text().is_some_and(is_blank))
}

impl Editor<'_, '_> {
    fn remove(&mut self, message: Message<'_>) -> bool {
        self.splice.remove_item(self.request.history(), message.json);
        true
    }

    fn system(&mut self, message: Message<'_>, keeps_markers: bool) -> bool {
        let role = message.json.get("role");
        if self.quirks.developer_role == Some(false) && role.is("developer") {
            self.splice.replace(role, r#""system""#);
        }
        let as_user =
            self.request.api() == Api::Messages && self.quirks.system_in_history == Some(false);
        let is_marker = message.json.get("output_config").exists();
        if is_marker && keeps_markers && !as_user {
            return false;
        }
        if (is_marker || as_user) && says_nothing(message) {
            return self.remove(message);
        }
        self.splice.remove(message.json, "output_config");
        // It stays where it is: moved to the front, it would lose the cache.
        if as_user {
            self.splice.replace(role, r#""user""#);
        }
        false
    }

    fn chat(&mut self, message: Message<'_>) -> bool {
        let (json, quirks) = (message.json, self.quirks);
        if message.role == Role::User
            && self.previous == Role::Tool
            && quirks.user_after_tool == Some(false)
        {
            self.splice.insert_before(self.request.history(), json, BRIDGE);
        }
        if message.role != Role::Assistant {
            return false;
        }
        if quirks.empty_content == Some(false)
            && says_nothing(message)
            && !["function_call", "audio", "refusal"].iter().any(|key| json.get(key).is_set())
        {
            return self.remove(message);
        }
        let mut parts = Part::all_in(message.content);
        if quirks.string_content == Some(true)
            && message.content.kind() != Kind::String
            && parts.all(|part| part.text().is_some())
        {
            let texts: Vec<&[u8]> = message.texts().filter_map(Json::escaped).collect();
            self.splice.set(json, "content", [b"\"", &texts.concat()[..], b"\""].concat());
        } else if quirks.empty_content == Some(false) {
            remove_blocks(self.splice, self.request, message, is_blank_block);
        }
        reasoning::conform_chat(self.splice, message, quirks);
        false
    }

    fn responses(&mut self, message: Message<'_>) -> bool {
        if message.role != Role::Assistant {
            self.orphaned = false;
        } else if message.json.get("type").is("reasoning") {
            // Without its encrypted part, an item is only a reference to one that was stored.
            let needs_signature = self.quirks.unsigned_thinking == Some(false)
                && self.request.root().get("store").as_bool() == Some(false);
            self.orphaned = is_unusable(message.json, needs_signature);
            return self.orphaned && self.remove(message);
        } else if self.orphaned {
            reasoning::remove_item_id(self.splice, message);
        }
        false
    }

    fn messages(&mut self, message: Message<'_>) -> bool {
        let needs_signature = self.quirks.unsigned_thinking == Some(false);
        let refuses_empty = self.quirks.empty_content == Some(false);
        if message.role != Role::Assistant {
            // A user message that is all blank is the client's own mistake, and stays to be refused.
            let tidy = refuses_empty && !says_nothing(message);
            return tidy && remove_blocks(self.splice, self.request, message, is_blank_block);
        }
        if refuses_empty && says_nothing(message) {
            return self.remove(message);
        }

        remove_blocks(self.splice, self.request, message, |block| match Part::of_block(block) {
            Part::Text(text) => refuses_empty && is_blank(text),
            Part::Reasoning(_) => is_unusable(block, needs_signature),
            _ => false,
        })
    }
}
