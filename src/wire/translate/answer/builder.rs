//! What the readers of all three APIs report to.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Answer, Block, Call, Kind, Stop};
use crate::{
    domain::{Api, Id, Timestamp, Usage},
    wire::{
        json::Json,
        sse::MAX_EVENT_BYTES,
        translate::{
            Context, ReplyError, arguments,
            emit::{GAP, Text, escaped, fields, is_blank, text},
            names, seal,
            seeker::Seeker,
        },
        usage,
    },
};

/// The last event of a Responses stream repeats everything, and has to fit in one event.
const MAX_BYTES: usize = MAX_EVENT_BYTES / 2;
const MAX_BLOCKS: usize = 4096;

pub struct Builder {
    from: Api,
    context: Context,
    answer: Answer,
    stop: Option<Stop>,
    stop_seeker: Seeker,
    /// A stop string that the provider was not given has been met; the rest is not for the client.
    cut: bool,
    bytes: usize,
}

impl Builder {
    pub fn new(from: Api, context: Context, now: Timestamp) -> Self {
        let answer = Answer {
            client: context.client,
            include_usage: context.include_usage,
            id: Id(now.0),
            model: escaped(context.model.as_bytes()),
            created: now.0 / 1000,
            blocks: Vec::new(),
            stop: Stop::End,
            usage: None,
            begun: false,
            finished: false,
        };
        Self {
            from,
            context,
            answer,
            stop: None,
            stop_seeker: Seeker::default(),
            cut: false,
            bytes: 0,
        }
    }

    pub fn answer(&self) -> Result<&Answer, ReplyError> {
        if self.bytes > MAX_BYTES { Err(ReplyError::TooLarge) } else { Ok(&self.answer) }
    }

    /// Takes the reply's id and model from the first object that holds them.
    pub fn begin(&mut self, reply: Json<'_>) {
        if std::mem::replace(&mut self.answer.begun, true) {
            return;
        }
        let [id, model] = fields(reply, ["id", "model"]).map(text);
        self.answer.id = Id(xxh3_64_with_seed(id, self.answer.id.0));
        if !model.is_empty() {
            self.answer.model = model.to_vec();
        }
    }

    pub fn begin_own(&mut self, id: Id, usage: Usage) {
        (self.answer.id, self.answer.usage, self.answer.begun) = (id, Some(usage), true);
    }

    pub fn usage(&mut self, body_or_event: Json<'_>) {
        if let Some(reported) = usage::update(self.from, self.answer.usage, body_or_event) {
            self.answer.usage = Some(reported.usage);
        }
    }

    /// Counts memory held for this reply, here or in a reader. False once nothing more may be added.
    pub fn admit(&mut self, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_add(bytes);
        self.bytes <= MAX_BYTES && !self.cut
    }

    pub fn text(&mut self, piece: Text<'_>) {
        if piece.is_empty() || !self.admit(piece.len()) {
            return;
        }
        self.open_text(false);
        if self.context.stop.is_empty() {
            return self.append(piece);
        }
        let sought = self.stop_seeker.push(piece, &self.context.stop);
        self.append(&sought.before);
        if let Some((stop, _)) = sought.found {
            (self.stop, self.cut) = (Some(Stop::Sequence(stop)), true);
        }
    }

    pub fn refusal(&mut self, piece: Text<'_>) {
        if !piece.is_empty() && self.admit(piece.len()) {
            self.open_text(true);
            self.append(piece);
            self.stop(Stop::Refusal);
        }
    }

    /// Chat has one text for a whole reply, in which a second message needs setting apart.
    pub fn next_message(&mut self) {
        let is_text = |block: &Block| matches!(block.kind, Kind::Text);
        if self.answer.client == Api::Chat && self.answer.shown().any(is_text) {
            self.text(GAP.as_bytes());
        }
    }

    /// What the model remarks on its way to the answer. It would spoil one that must be JSON.
    pub fn commentary(&mut self, piece: Text<'_>) {
        if self.context.wants_json { self.thought(piece) } else { self.text(piece) }
    }

    pub fn thought(&mut self, piece: Text<'_>) {
        if !piece.is_empty() && self.admit(piece.len()) {
            self.open_thought();
            self.append(piece);
        }
    }

    /// The visible reasoning that the next seal will close.
    pub fn open_thought_text(&self) -> Text<'_> {
        match self.answer.blocks.last() {
            Some(Block { kind: Kind::Thought { .. }, ended: false, body, .. }) => body,
            _ => b"",
        }
    }

    /// Ends the open thought, or adds one with no text, with what its maker needs back.
    pub fn seal(&mut self, payload: &[u8]) {
        if !self.admit(payload.len()) {
            return;
        }
        self.open_thought();
        if let Some(Block { kind: Kind::Thought { seal }, .. }) = self.answer.blocks.last_mut() {
            *seal = seal::wrap(self.from, payload);
        }
        self.end_last();
    }

    /// Starts a call and returns its handle. It stays hidden until it has a name.
    pub fn call(&mut self, id: Text<'_>) -> usize {
        if !self.admit(id.len()) {
            return usize::MAX;
        }
        let handle = self.answer.blocks.len();
        let id = self.next_call_id(id);
        self.push(Kind::Call(Call { id, ..Call::default() }));
        handle
    }

    /// The id that the next call will have: the provider's, unless that is missing or in use.
    pub fn next_call_id(&self, given: Text<'_>) -> Vec<u8> {
        let mut calls = self.answer.blocks.iter().filter_map(Block::call);
        let count = calls.clone().count();
        if given.is_empty() || calls.any(|call| call.id == given) {
            return format!("call_{}{count}", self.answer.id).into_bytes();
        }
        given.to_vec()
    }

    pub fn call_id(&self, handle: usize) -> Text<'_> {
        self.answer.blocks.get(handle).and_then(Block::call).map_or(b"", |call| &call.id)
    }

    /// Whether a call so named, with these first arguments, must be another than this one.
    pub fn is_over(&self, handle: usize, name: Text<'_>, arguments: Json<'_>) -> bool {
        self.answer.blocks.get(handle).is_some_and(|block| {
            let says_more = arguments.members().next().is_some() || !is_blank(text(arguments));
            let is_renamed = block.call().is_some_and(|call| call.called_as != name);
            block.shown
                && !name.is_empty()
                && (is_renamed
                    || says_more
                        && block.body.ends_with(b"}")
                        && arguments::is_complete(&block.body))
        })
    }

    /// Names a call, once. `free_text` says that the provider itself treats the tool as custom.
    pub fn name(&mut self, handle: usize, name: Text<'_>, free_text: bool) {
        if !name.is_empty()
            && self.admit(name.len())
            && let Some(Block { kind: Kind::Call(call), shown: shown @ false, .. }) =
                self.answer.blocks.get_mut(handle)
        {
            let alias = names::find(&self.context.aliases, name);
            call.called_as = name.to_vec();
            call.name = alias.map_or(name, |alias| &alias.name).to_vec();
            call.namespace = alias.map(|alias| alias.namespace.clone()).unwrap_or_default();
            call.custom = alias.is_some_and(|alias| alias.custom);
            call.wrapped = call.custom && !free_text;
            *shown = true;
        }
    }

    /// Adds to a call's arguments: a fragment in a string, or the whole of them as an object.
    pub fn arguments(&mut self, handle: usize, piece: Json<'_>) {
        let whole = piece.members().next().map(|_| escaped(piece.raw()));
        let piece = whole.as_deref().unwrap_or(text(piece));
        if self.admit(piece.len())
            && let Some(Block { kind: Kind::Call(call), body, ended: false, .. }) =
                self.answer.blocks.get_mut(handle)
        {
            call.has_arguments |= !is_blank(piece);
            body.extend_from_slice(piece);
        }
    }

    pub fn end(&mut self, handle: usize) {
        if handle.saturating_add(1) == self.answer.blocks.len() {
            let held = self.stop_seeker.flush();
            self.append(&held);
        }
        let Some(block) = self.answer.blocks.get_mut(handle).filter(|it| !it.ended) else { return };
        block.ended = true;
        match &mut block.kind {
            Kind::Call(call) if call.wrapped => block.body = arguments::free_text(&block.body),
            Kind::Call(call) if !call.custom && !call.has_arguments => block.body = b"{}".to_vec(),
            Kind::Thought { seal } if seal.is_empty() => *seal = seal::wrap(self.from, b"{}"),
            _ => {}
        }
    }

    /// Ends the last block, unless it is a call: those end by handle.
    pub fn end_last(&mut self) {
        if matches!(self.open_kind(), Some(Kind::Text | Kind::Thought { .. })) {
            self.end(self.answer.blocks.len() - 1);
        }
    }

    /// The first reason given stands.
    pub fn stop(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
    }

    pub fn has_stopped(&self) -> bool {
        self.stop.is_some()
    }

    pub fn finish(&mut self) {
        (0..self.answer.blocks.len()).for_each(|handle| self.end(handle));
        // Claude Code takes the last block for the result, so a bare seal must not follow the text.
        let last_shown = self.answer.shown().last().map(|block| &block.kind);
        if self.answer.client != Api::Messages || !matches!(last_shown, Some(Kind::Text)) {
            self.show_seal();
        }
        let called = self.answer.shown().any(|block| block.call().is_some());
        self.answer.stop = match self.stop.clone() {
            None | Some(Stop::End | Stop::ToolUse | Stop::Sequence(_)) if called => Stop::ToolUse,
            None | Some(Stop::ToolUse) => Stop::End,
            Some(stop) => stop,
        };
        (self.answer.begun, self.answer.finished) = (true, true);
    }

    fn open_kind(&self) -> Option<&Kind> {
        self.answer.blocks.last().filter(|block| !block.ended).map(|block| &block.kind)
    }

    fn open_text(&mut self, declines: bool) {
        let is_alike = self.answer.blocks.last().is_some_and(|it| it.declines == declines);
        if !is_alike || !matches!(self.open_kind(), Some(Kind::Text)) {
            self.push(Kind::Text).declines = declines;
        }
    }

    fn open_thought(&mut self) {
        if !matches!(self.open_kind(), Some(Kind::Thought { .. })) {
            self.push(Kind::Thought { seal: Vec::new() });
        }
    }

    fn show_seal(&mut self) {
        if let Some(Block { kind: Kind::Thought { .. }, shown, .. }) = self.answer.blocks.last_mut()
        {
            *shown = true;
        }
    }

    /// A call whose arguments are unfinished stays open, since Chat may interleave parallel calls.
    fn push(&mut self, kind: Kind) -> &mut Block {
        self.end_last();
        self.show_seal();
        if let Some(last) = self.answer.blocks.last()
            && !last.ended
            && last.shown
            && arguments::is_complete(&last.body)
        {
            self.end(self.answer.blocks.len() - 1);
        }
        if self.answer.blocks.len() >= MAX_BLOCKS {
            self.bytes = usize::MAX;
        }
        self.answer.begun = true;
        let block = Block { kind, body: Vec::new(), shown: false, ended: false, declines: false };
        self.answer.blocks.push_mut(block)
    }

    fn append(&mut self, piece: Text<'_>) {
        if let Some(block) = self.answer.blocks.last_mut() {
            block.shown = block.shown || !is_blank(piece);
            block.body.extend_from_slice(piece);
        }
    }
}
