//! Text, images and files. The three APIs give their parts distinct types, so one reader serves all.

use super::{Item, Outcome, Prompt, ToolResult, refuse};
use crate::wire::{
    json::{Json, Kind},
    request::Role,
    translate::emit::{Text, fields, is_blank, put, text},
};

/// Claude Code's first system block. It is meant for Anthropic's billing and varies between
/// requests, which would defeat any other provider's cache.
const BILLING_LINE: &[u8] = b"x-anthropic-billing-header:";

#[derive(Clone, Copy)]
pub enum Content<'a> {
    Text(Text<'a>),
    Image(Media<'a>),
    File(Media<'a>),
}

#[derive(Clone, Copy)]
pub struct Media<'a> {
    pub source: Source<'a>,
    /// An image's `detail`, or a file's name. May be empty.
    pub note: Text<'a>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Url(Text<'a>),
    Base64 { media_type: Text<'a>, data: Text<'a> },
}

impl<'a> Content<'a> {
    pub fn text(&self) -> Option<Text<'a>> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl<'a> Media<'a> {
    pub fn note_or(&self, default: &'static str) -> Text<'a> {
        if self.note.is_empty() { default.as_bytes() } else { self.note }
    }
}

impl<'a> Source<'a> {
    fn of_url(url: Text<'a>) -> Self {
        let split = || {
            let rest = url.strip_prefix(b"data:")?;
            let comma = memchr::memchr(b',', rest)?;
            let media_type =
                rest[..comma].strip_suffix(b";base64")?.split(|it| *it == b';').next()?;
            Some(Self::Base64 { media_type, data: &rest[comma + 1..] })
        };
        split().unwrap_or(Self::Url(url))
    }

    fn of_messages(source: Json<'a>) -> Outcome<Self> {
        let [kind, url, media_type, data] = fields(source, ["type", "url", "media_type", "data"]);
        match text(kind) {
            b"base64" => Ok(Self::Base64 { media_type: text(media_type), data: text(data) }),
            b"url" => Ok(Self::Url(text(url))),
            _ => stored_file(),
        }
    }

    pub fn write_url(&self, out: &mut Vec<u8>) {
        match self {
            Self::Url(url) => put!(out, url),
            Self::Base64 { media_type, data } => put!(out, "data:", media_type, ";base64,", data),
        }
    }
}

fn stored_file<T>() -> Outcome<T> {
    refuse("a file stored at the provider, named by", b"file_id")
}

/// Reads a string or an array of parts.
fn read_all<'a>(content: Json<'a>, add: &mut dyn FnMut(Content<'a>)) -> Outcome {
    match content.kind() {
        Kind::String => add(Content::Text(text(content))),
        Kind::Object => read_part(content, add)?,
        _ => content.items().try_for_each(|part| read_part(part, add))?,
    }
    Ok(())
}

fn read_part<'a>(part: Json<'a>, add: &mut dyn FnMut(Content<'a>)) -> Outcome {
    let [kind, words, source] = fields(part, ["type", "text", "source"]);
    let mut add_text = |json| add(Content::Text(text(json)));
    match text(kind) {
        b"text" | b"input_text" | b"output_text" => add_text(words),
        b"" if part.kind() == Kind::String => add_text(part),
        b"refusal" => add_text(part.get("refusal")),
        b"image" => add(Content::Image(Media { source: Source::of_messages(source)?, note: b"" })),
        b"image_url" | b"input_image" => {
            let image = part.get("image_url");
            let Some(url) = image.get("url").or(image).escaped() else { return stored_file() };
            let note = text(image.get("detail").or(part.get("detail")));
            add(Content::Image(Media { source: Source::of_url(url), note }));
        }
        b"file" | b"input_file" => {
            let file = part.get("file").or(part);
            let [data, url, name] = fields(file, ["file_data", "file_url", "filename"]);
            let source = match (data.escaped().map(Source::of_url), url.escaped()) {
                // With no media type. `JVBER` is how `%PDF` begins in base64.
                (Some(Source::Url(data)), _) if data.starts_with(b"JVBER") => {
                    Source::Base64 { media_type: b"application/pdf", data }
                }
                (Some(Source::Url(data)), _) => Source::Base64 { media_type: b"text/plain", data },
                (Some(source), _) => source,
                (None, Some(url)) => Source::Url(url),
                (None, None) => return stored_file(),
            };
            add(Content::File(Media { source, note: text(name) }));
        }
        b"document" => {
            let [title, context] = fields(part, ["title", "context"]);
            add_text(context);
            if source.get("type").is("text") || source.get("type").is("content") {
                add_text(title);
                return read_all(source.get("data").or(source.get("content")), add);
            }
            add(Content::File(Media { source: Source::of_messages(source)?, note: text(title) }));
        }
        b"search_result" => {
            add_text(part.get("title"));
            add_text(source);
            read_all(part.get("content"), add)?;
        }
        // Deferred tools are all offered from the start, so naming one is all there is to do.
        b"tool_reference" => {
            add(Content::Text(b"This tool is now available:"));
            add(Content::Text(text(part.get("tool_name").or(part.get("name")))));
        }
        b"tool_addition" => read_part(part.get("tool"), add)?,
        other => return refuse("content of type", other),
    }
    Ok(())
}

impl<'a> Prompt<'a> {
    /// Adds a message's content, a string or parts.
    pub fn message(&mut self, role: Role, content: Json<'a>) -> Outcome {
        let before = self.items.len();
        self.content(role, content)?;
        self.keep_turn(role, before);
        Ok(())
    }

    /// Marks a user message that added nothing: without it the model would go on with its last reply.
    pub fn keep_turn(&mut self, role: Role, items_before: usize) {
        if role == Role::User && self.items.len() == items_before {
            self.items.push(Item::User(Content::Text(b"(empty)")));
        }
    }

    /// Adds a string, a part or several.
    pub fn content(&mut self, role: Role, content: Json<'a>) -> Outcome {
        let mut assistant_media = false;
        read_all(content, &mut |part| match (role, part) {
            (_, Content::Text(text)) if is_blank(text) => {}
            (Role::System, Content::Text(text)) if self.is_opening() => {
                let is_billing = text.starts_with(BILLING_LINE) && !text.contains(&b'\\');
                self.system.extend((!is_billing).then_some(text));
            }
            (Role::System, Content::Text(text)) => self.items.push(Item::System(text)),
            (Role::Assistant, Content::Text(text)) => self.items.push(Item::Assistant(text)),
            (Role::Assistant, _) => assistant_media = true,
            _ => self.items.push(Item::User(part)),
        })?;
        if assistant_media {
            refuse("an image or file from the role", b"assistant")
        } else {
            Ok(())
        }
    }

    fn is_opening(&self) -> bool {
        matches!(self.items[..], [] | [Item::Effort(_)])
    }

    pub fn result(&mut self, id: Json<'a>, output: Json<'a>, is_error: bool) -> Outcome {
        let mut content = Vec::with_capacity(1);
        read_all(output, &mut |part| {
            content.extend((!part.text().is_some_and(is_blank)).then_some(part));
        })?;
        self.items.push(Item::Result(ToolResult {
            id: id.into(),
            content,
            is_error,
            custom: false,
        }));
        Ok(())
    }
}
