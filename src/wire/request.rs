//! A generation request in any of the three APIs, read in place and in the same terms.

mod message;

use std::borrow::Cow;

use bytes::Bytes;
pub use message::{Message, Part, Role};

use super::json::{Document, Json, JsonError, Kind, Position};
use crate::domain::Api;

/// The router acts on these, so it must read the same one that the provider will.
const DECISIVE_KEYS: [&str; 9] = [
    "model",
    "models",
    "stream",
    "stream_options",
    "messages",
    "input",
    "tools",
    "conversation",
    "previous_response_id",
];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    #[error("the request body is not usable: {0}")]
    Json(#[from] JsonError),
    #[error("the request body must be a JSON object")]
    NotAnObject,
    #[error("`{0}` must appear once, in lower case")]
    AmbiguousKey(&'static str),
    #[error("`{0}` must be {1}")]
    WrongType(&'static str, &'static str),
}

/// Parses a body that names a model, refusing one that two parsers could read differently.
pub fn parse_object(mut body: Bytes) -> Result<Document, RequestError> {
    if body.starts_with("\u{feff}".as_bytes()) {
        body = body.slice(3..);
    }
    let document = Document::parse(body)?;
    let root = document.root();
    if root.kind() != Kind::Object {
        return Err(RequestError::NotAnObject);
    }
    let mut seen = [false; DECISIVE_KEYS.len()];
    for key in root.members().filter_map(|(key, _)| key.as_str()) {
        // Go's JSON decoder, which several servers use, matches keys in any case.
        if let Some(at) = DECISIVE_KEYS.iter().position(|it| it.eq_ignore_ascii_case(&key))
            && (std::mem::replace(&mut seen[at], true) || key != DECISIVE_KEYS[at])
        {
            return Err(RequestError::AmbiguousKey(DECISIVE_KEYS[at]));
        }
    }
    match root.get("model").kind() {
        Kind::String | Kind::Absent | Kind::Null => Ok(document),
        _ => Err(RequestError::WrongType("model", "a string")),
    }
}

pub struct Request {
    api: Api,
    document: Document,
    stream: bool,
    history: Position,
    messages: Vec<message::Entry>,
}

/// A tool that a request offers.
#[derive(Clone, Copy)]
pub struct Tool<'a> {
    /// A string; absent for a provider's built-in tool that has only a type.
    pub name: Json<'a>,
    /// The name of the Responses `namespace` tool around it, or absent.
    pub namespace: Json<'a>,
    pub json: Json<'a>,
    /// The array that holds `json`.
    pub list: Json<'a>,
}

impl Tool<'_> {
    /// Whether the provider runs it, such as a web search, rather than the client.
    pub fn is_built_in(&self) -> bool {
        let kind = self.json.get("type");
        kind.is_set() && !kind.is("function") && !kind.is("custom")
    }
}

impl Request {
    pub fn parse(api: Api, body: Bytes) -> Result<Self, RequestError> {
        let document = parse_object(body)?;
        let root = document.root();
        let stream = root.get("stream");
        if stream.is_set() && stream.kind() != Kind::Bool {
            return Err(RequestError::WrongType("stream", "true or false"));
        }
        let history = root.get(if api == Api::Responses { "input" } else { "messages" });
        let messages = match (api, history.kind()) {
            (_, Kind::Array) => history.items().map(message::Entry::new).collect(),
            (Api::Responses, Kind::String) => vec![message::Entry::bare_text(history)],
            (Api::Responses, Kind::Absent | Kind::Null) => Vec::new(),
            (Api::Responses, _) => {
                return Err(RequestError::WrongType("input", "a string or an array"));
            }
            _ => return Err(RequestError::WrongType("messages", "an array")),
        };
        let (stream, history) = (stream.as_bool() == Some(true), history.position());
        Ok(Self { api, document, stream, history, messages })
    }

    pub fn api(&self) -> Api {
        self.api
    }

    pub fn document(&self) -> &Document {
        &self.document
    }

    pub fn root(&self) -> Json<'_> {
        self.document.root()
    }

    /// The body's size in bytes.
    pub fn size(&self) -> usize {
        self.document.bytes().len()
    }

    /// Empty if the request names none.
    pub fn model(&self) -> Cow<'_, str> {
        self.root().get("model").as_str().unwrap_or_default()
    }

    pub fn is_stream(&self) -> bool {
        self.stream
    }

    /// The `messages` or `input` value.
    pub fn history(&self) -> Json<'_> {
        self.document.at(self.history)
    }

    /// The history, one message or Responses item each. A string `input` is one user message.
    pub fn messages(
        &self,
    ) -> impl DoubleEndedIterator<Item = Message<'_>> + ExactSizeIterator + Clone {
        self.messages.iter().enumerate().map(|(index, entry)| entry.view(&self.document, index))
    }

    pub fn message(&self, index: usize) -> Option<Message<'_>> {
        Some(self.messages.get(index)?.view(&self.document, index))
    }

    /// System text outside the history: `instructions` or `system`. A string, blocks, or absent.
    pub fn instructions(&self) -> Json<'_> {
        match self.api {
            Api::Chat => Json::ABSENT,
            Api::Responses => self.root().get("instructions"),
            Api::Messages => self.root().get("system"),
        }
    }

    /// Every tool on offer, those inside a namespace included.
    pub fn tools(&self) -> impl Iterator<Item = Tool<'_>> {
        let top = self.root().get("tools");
        top.items().flat_map(move |outer| {
            let nested = if self.api == Api::Responses { outer.get("tools") } else { Json::ABSENT };
            let alone = (!nested.exists()).then_some((outer, top, Json::ABSENT));
            let inner = nested.items().map(move |json| (json, nested, outer.get("name")));
            alone.into_iter().chain(inner).map(|(json, list, namespace)| {
                let name = match self.api {
                    Api::Chat => json.get("function").or(json.get("custom")).get("name"),
                    Api::Responses | Api::Messages => json.get("name"),
                };
                Tool { name, namespace, json, list }
            })
        })
    }

    pub fn has_tools(&self) -> bool {
        self.root().get("tools").first().exists()
    }

    /// Whether the reply must be JSON.
    pub fn wants_structured_output(&self) -> bool {
        let root = self.root();
        let format = match self.api {
            Api::Chat => root.get("response_format"),
            Api::Responses => root.get("text").get("format"),
            Api::Messages => root.get("output_config").get("format").or(root.get("output_format")),
        };
        format.is_set() && !format.get("type").is("text")
    }

    /// The id of history that a provider holds and the request does not: a previous response, a
    /// stored conversation or a referenced item.
    pub fn server_state(&self) -> Option<Cow<'_, str>> {
        if self.api != Api::Responses {
            return None;
        }
        let conversation = self.root().get("conversation");
        let named = self.root().get("previous_response_id").or(conversation.get("id"));
        named.or(conversation).as_str().or_else(|| {
            let mut items = self.messages().filter(|it| it.role == Role::Other).map(|it| it.json);
            let is_reference = |kind: Json<'_>| kind.is("item_reference") || !kind.is_set();
            items.find(|item| is_reference(item.get("type")))?.get("id").as_str()
        })
    }

    /// Whether the provider may do more than answer: run a tool of its own, or work on unwatched.
    pub fn lets_provider_act(&self) -> bool {
        let fields =
            ["mcp_servers", "container", "web_search_options", "plugins", "background", "prompt"];
        let is_on = |value: Json<'_>| value.is_set() && value.as_bool() != Some(false);
        self.tools().any(|tool| tool.is_built_in())
            || fields.iter().any(|name| is_on(self.root().get(name)))
    }

    /// The models that OpenRouter is told to try after `model`.
    pub fn fallback_models(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.root().get("models").items().filter_map(Json::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(api: Api, body: &'static str) -> Vec<String> {
        let request = Request::parse(api, body.into()).unwrap();
        let describe = |part| match part {
            Part::Text(text) => format!("{text:?}"),
            Part::ToolCall { id, name, .. } => format!("call {id:?} {name:?}"),
            Part::ToolResult { id, content, .. } => format!("result {id:?} {content:?}"),
            Part::Image(_) => "image".to_owned(),
            Part::Reasoning(_) | Part::Other(_) => "other".to_owned(),
        };
        request.messages().flat_map(|message| message.parts()).map(describe).collect()
    }

    #[test]
    fn the_three_apis_read_alike() {
        let chat = r#"{"messages":[
            {"role":"user","content":[{"type":"text","text":"hi"},{"type":"image_url"}]},
            {"role":"assistant","content":null,"tool_calls":[{"id":"c","function":{"name":"ls"}}]},
            {"role":"tool","tool_call_id":"c","content":"ok"}]}"#;
        let responses = r#"{"input":[
            {"role":"user","content":[{"type":"input_text","text":"hi"},{"type":"input_image"}]},
            {"type":"function_call","id":"fc","call_id":"c","name":"ls"},
            {"type":"function_call_output","call_id":"c","output":"ok"}]}"#;
        let messages = r#"{"messages":[
            {"role":"user","content":[{"type":"text","text":"hi"},{"type":"image"}]},
            {"role":"assistant","content":[{"type":"tool_use","id":"c","name":"ls"}]},
            {"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"ok"}]}]}"#;
        let expected = [r#""hi""#, "image", r#"call "c" "ls""#, r#"result "c" "ok""#];
        assert_eq!(outline(Api::Chat, chat), expected);
        assert_eq!(outline(Api::Responses, responses), expected);
        assert_eq!(outline(Api::Messages, messages), expected);
        assert_eq!(outline(Api::Responses, r#"{"input":"hi"}"#), expected[..1]);
    }

    #[test]
    fn a_model_key_that_parsers_could_disagree_on_is_refused() {
        for body in [
            r#"{"model":"fast","messages":[],"mod\u0065l":"other"}"#,
            r#"{"Model":"other","messages":[]}"#,
        ] {
            let error = Request::parse(Api::Chat, body.into()).err();
            assert_eq!(error, Some(RequestError::AmbiguousKey("model")));
        }
    }
}
