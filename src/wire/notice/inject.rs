//! Opens a reply's text with a notice. Reasoning stays ahead of it, and a reply with neither text
//! nor calls stays as it is.

use bytes::Bytes;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{ITEM_ID_PREFIX, NOTICE_PREFIX};
use crate::{
    domain::Api,
    wire::{
        json::{Document, Json, Kind, quote},
        request::Part,
        splice::Splice,
        sse::{self, Event, write_event},
    },
};

pub(super) const MAX_LINE_BYTES: usize = 600;

/// Adds the notice to an unstreamed reply. `line` is as for [`Injector::new`].
pub fn inject_plain(api: Api, body: Bytes, line: &str) -> Bytes {
    let Ok(document) = Document::parse(body.clone()) else { return body };
    let (root, mut splice, notice) = (document.root(), Splice::new(&document), Notice::new(line));
    match api {
        Api::Chat => _ = notice.open_chat(&mut splice, root.get("choices").first().get("message")),
        Api::Responses => notice.open_response(&mut splice, root, None),
        Api::Messages => {
            let content = root.get("content");
            match content.items().find(|block| !is_reasoning(*block)) {
                Some(block) if block.get("type").is("text") => {
                    notice.prefix(&mut splice, block.get("text"))
                }
                Some(block) => splice.insert_before(content, block, notice.block().to_string()),
                None => {}
            }
        }
    }
    splice.finish().to_bytes()
}

/// Adds the notice to a stream.
pub struct Injector {
    api: Api,
    notice: Notice,
    state: State,
}

enum State {
    Waiting,
    /// Responses: the notice opens this part, whose text later events repeat.
    InPart {
        item: u64,
        part: u64,
    },
    /// The notice took this index, so later ones are one higher.
    Inserted {
        index: u64,
        events: u64,
        item_id: String,
    },
    Done,
}

impl Injector {
    /// `line` is made one short line, and gets [`NOTICE_PREFIX`] if it lacks it.
    pub fn new(api: Api, line: &str) -> Self {
        Self { api, notice: Notice::new(line), state: State::Waiting }
    }

    pub fn push(&mut self, whole_events: Bytes) -> Bytes {
        if matches!(self.state, State::Done) {
            return whole_events;
        }
        let mut out = Vec::with_capacity(whole_events.len());
        for event in sse::events(&whole_events) {
            match event.data().and_then(|data| Document::parse(data.into_owned().into()).ok()) {
                Some(document) => self.edit(event, &document, &mut out),
                None => out.extend_from_slice(event.raw),
            }
        }
        out.into()
    }

    fn edit(&mut self, event: Event<'_>, document: &Document, out: &mut Vec<u8>) {
        let (root, mut splice) = (document.root(), Splice::new(document));
        let mut following = None;
        match (self.api, &self.state) {
            (_, State::Done) => {}
            (Api::Chat, _) => self.edit_chat(&mut splice, root),
            (Api::Messages, _) => following = self.edit_messages(&mut splice, root, out),
            (Api::Responses, _) => self.edit_responses(&mut splice, root, out),
        }
        if splice.is_empty() {
            out.extend_from_slice(event.raw);
        } else {
            let mut data = splice.finish().to_bytes().to_vec();
            data.retain(|byte| *byte != b'\n');
            write_event(out, event.name().and_then(|it| str::from_utf8(it).ok()), &data);
        }
        if let Some(event) = following {
            write(out, &event);
        }
    }

    fn edit_chat(&mut self, splice: &mut Splice<'_>, chunk: Json<'_>) {
        let first = chunk.get("choices").items().find(|it| index(*it, "index") == 0);
        if first.is_some_and(|choice| self.notice.open_chat(splice, choice.get("delta"))) {
            self.state = State::Done;
        }
    }

    /// Gives an event to send after this one.
    fn edit_messages(
        &mut self,
        splice: &mut Splice<'_>,
        event: Json<'_>,
        out: &mut Vec<u8>,
    ) -> Option<Value> {
        let block = event.get("content_block");
        if matches!(self.state, State::Waiting) && block.is_set() && !is_reasoning(block) {
            let index = index(event, "index");
            let delta = json!({"type": "text_delta", "text": self.notice.text});
            let delta = json!({"type": "content_block_delta", "index": index, "delta": delta});
            if block.get("type").is("text") {
                self.state = State::Done;
                if !is_filled(block.get("text")) {
                    return Some(delta);
                }
                self.notice.prefix(splice, block.get("text"));
            } else {
                let empty = json!({"type": "text", "text": ""});
                write(
                    out,
                    &json!({"type": "content_block_start", "index": index, "content_block": empty}),
                );
                write(out, &delta);
                write(out, &json!({"type": "content_block_stop", "index": index}));
                self.state = State::Inserted { index, events: 3, item_id: String::new() };
            }
        }
        if let State::Inserted { index, .. } = self.state {
            raise(splice, event.get("index"), index, 1);
        }
        None
    }

    fn edit_responses(&mut self, splice: &mut Splice<'_>, event: Json<'_>, out: &mut Vec<u8>) {
        let kind = event.get("type").escaped().unwrap_or_default();
        let (item, here) = (event.get("item"), index(event, "output_index"));
        let (part, text) = match kind {
            b"response.output_text.delta" => (index(event, "content_index"), event.get("delta")),
            b"response.output_text.done" => (index(event, "content_index"), event.get("text")),
            b"response.content_part.done" => {
                (index(event, "content_index"), event.get("part").get("text"))
            }
            b"response.output_item.done" => first_text(item).unwrap_or((0, Json::ABSENT)),
            _ => (0, Json::ABSENT),
        };
        match self.state {
            State::Waiting
                if is_filled(text) && !is_reasoning(item) && !is_reasoning(event.get("part")) =>
            {
                self.notice.prefix(splice, text);
                self.state = State::InPart { item: here, part };
            }
            State::Waiting if is_call(item) => {
                let item_id = item_id(item);
                let events =
                    self.notice.write_item(out, &item_id, here, index(event, "sequence_number"));
                self.state = State::Inserted { index: here, events, item_id };
            }
            State::InPart { item, part: ours }
                if (item, ours) == (here, part) && kind.ends_with(b".done") =>
            {
                self.notice.prefix(splice, text);
            }
            _ => {}
        }
        let mut known_id = None;
        if let State::Inserted { index, events, item_id } = &self.state {
            raise(splice, event.get("output_index"), *index, 1);
            raise(splice, event.get("sequence_number"), 0, *events);
            known_id = Some(item_id.as_str());
        }
        self.notice.open_response(splice, event.get("response"), known_id);
    }
}

struct Notice {
    /// The line and the blank one after it.
    text: String,
}

impl Notice {
    fn new(line: &str) -> Self {
        let line = line.strip_prefix(NOTICE_PREFIX).unwrap_or(line).replace(char::is_control, " ");
        let line = line[..line.floor_char_boundary(MAX_LINE_BYTES)].trim();
        Self { text: format!("{NOTICE_PREFIX}{line}\n\n") }
    }

    fn prefix(&self, splice: &mut Splice<'_>, text: Json<'_>) {
        if text.kind() == Kind::String {
            let (quoted, at) = (quote(&self.text), text.span().start + 1);
            splice.replace_range(at..at, &quoted[1..quoted.len() - 1]);
        }
    }

    fn block(&self) -> Value {
        json!({"type": "text", "text": self.text})
    }

    /// Whether this Chat message or delta had anything for the notice to go before.
    fn open_chat(&self, splice: &mut Splice<'_>, message: Json<'_>) -> bool {
        let content = message.get("content");
        let calls = message.get("tool_calls").first().or(message.get("function_call"));
        match Part::all_in(content).filter_map(Part::text).find(|it| is_filled(*it)) {
            Some(text) => self.prefix(splice, text),
            None if !calls.is_set() => return false,
            None if content.kind() == Kind::Array => splice.push(content, self.block().to_string()),
            None => splice.set(message, "content", quote(&self.text)),
        }
        true
    }

    fn open_response(&self, splice: &mut Splice<'_>, response: Json<'_>, known_id: Option<&str>) {
        let output = response.get("output");
        let text_of = |item: Json<'_>| !is_reasoning(item) && first_text(item).is_some();
        let Some(item) = output.items().find(|it| is_call(*it) || text_of(*it)) else { return };
        match first_text(item) {
            Some((_, text)) if !is_call(item) => self.prefix(splice, text),
            _ => {
                let id = known_id.map_or_else(|| item_id(item), str::to_owned);
                splice.insert_before(output, item, self.item(&id).to_string());
            }
        }
        self.prefix(splice, response.get("output_text"));
    }

    fn item(&self, id: &str) -> Value {
        let part =
            json!({"type": "output_text", "text": self.text, "annotations": [], "logprobs": []});
        json!({"id": id, "type": "message", "role": "assistant", "status": "completed", "content": [part]})
    }

    /// The events of a whole message item, and how many they are.
    fn write_item(&self, out: &mut Vec<u8>, id: &str, index: u64, first_number: u64) -> u64 {
        let item = self.item(id);
        let part = &item["content"][0];
        let (mut empty_item, mut empty_part) = (item.clone(), part.clone());
        empty_item["status"] = json!("in_progress");
        empty_item["content"] = json!([]);
        empty_part["text"] = json!("");
        let events = [
            json!({"type": "response.output_item.added", "item": empty_item}),
            json!({"type": "response.content_part.added", "part": empty_part}),
            json!({"type": "response.output_text.delta", "delta": self.text, "logprobs": []}),
            json!({"type": "response.output_text.done", "text": self.text, "logprobs": []}),
            json!({"type": "response.content_part.done", "part": part}),
            json!({"type": "response.output_item.done", "item": item}),
        ];
        let count = events.len() as u64;
        for (offset, mut event) in (0..).zip(events) {
            if event.get("item").is_none() {
                event["item_id"] = json!(id);
                event["content_index"] = json!(0);
            }
            event["output_index"] = json!(index);
            event["sequence_number"] = json!(first_number.saturating_add(offset));
            write(out, &event);
        }
        count
    }
}

fn write(out: &mut Vec<u8>, event: &Value) {
    write_event(out, event["type"].as_str(), event.to_string().as_bytes());
}

fn index(json: Json<'_>, key: &str) -> u64 {
    json.get(key).as_u64().unwrap_or(0)
}

/// Adds `by` to a number that is at least `from`.
fn raise(splice: &mut Splice<'_>, number: Json<'_>, from: u64, by: u64) {
    if let Some(value) = number.as_u64().filter(|it| *it >= from) {
        splice.replace(number, value.saturating_add(by).to_string());
    }
}

fn is_filled(text: Json<'_>) -> bool {
    text.escaped().is_some_and(|it| !it.is_empty())
}

fn is_reasoning(block: Json<'_>) -> bool {
    // A compaction block stands for the history, and whatever comes before it is dropped.
    matches!(Part::of_block(block), Part::Reasoning(_))
        || ["reasoning_text", "compaction"].iter().any(|kind| block.get("type").is(kind))
}

/// A Responses item that calls a tool, whoever runs it.
fn is_call(item: Json<'_>) -> bool {
    item.get("type").escaped().is_some_and(|it| it.ends_with(b"_call") || it.ends_with(b"_request"))
}

/// A Responses message's first text, and the index of its part.
fn first_text(item: Json<'_>) -> Option<(u64, Json<'_>)> {
    let texts = item.get("content").items().map(|part| part.get("text"));
    (0..).zip(texts).find(|(_, text)| is_filled(*text))
}

/// As unique as the call that follows the notice.
fn item_id(call: Json<'_>) -> String {
    format!("{ITEM_ID_PREFIX}{:016x}", xxh3_64(call.get("id").or(call.get("call_id")).raw()))
}
