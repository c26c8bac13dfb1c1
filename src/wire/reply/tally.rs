//! What is known of a reply so far, in terms that all three APIs share.

use std::ops::Range;

use super::{Options, Progress, Reply, calls::Drafts};
use crate::{
    domain::Api,
    wire::{
        error::Failure,
        json::{Json, unescape},
        usage,
    },
};

/// Long text keeps at least this much of each end.
pub(super) const TEXT_END_BYTES: usize = 32 << 10;
const GAP: &str = "\n[...]\n";

/// Where a fragment of output belongs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sink {
    Text,
    /// The arguments of the call in this slot.
    Arguments(u64),
    /// Counted and not kept: reasoning, refusals, other choices.
    Other,
}

/// What the current event has turned out to hold.
#[derive(Default)]
pub(super) enum Held {
    #[default]
    Nothing,
    /// One fragment, at this place in the event's JSON.
    Fragment(Sink, Range<usize>),
    More,
}

/// How the provider said that generation ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ending {
    Ordinary,
    /// A reason that accounts for an empty answer, such as a length limit or a filter.
    Explained,
}

pub(super) struct Tally {
    pub api: Api,
    pub options: Options,
    pub reply: Reply,
    pub progress: Progress,
    pub held: Held,
    pub drafts: Drafts,
    /// The stream's last event has arrived.
    pub terminated: bool,
    /// One bit for each Chat choice that has begun, and each that has ended.
    pub begun_choices: u128,
    pub ended_choices: u128,
    /// Whether any text has come as deltas, which Responses then repeats.
    pub streamed_text: bool,
    ending: Option<Ending>,
}

impl Tally {
    pub fn new(api: Api, options: Options) -> Self {
        Self {
            api,
            options,
            reply: Reply::default(),
            progress: Progress::Waiting,
            held: Held::Nothing,
            drafts: Drafts::default(),
            terminated: false,
            begun_choices: 0,
            ended_choices: 0,
            streamed_text: false,
            ending: None,
        }
    }

    pub fn reach(&mut self, progress: Progress) {
        self.progress = self.progress.max(progress);
    }

    /// Output that is not a run of text, such as an image or a provider-run tool.
    pub fn opaque_output(&mut self) {
        self.held = Held::More;
        self.reach(Progress::Output);
    }

    /// A string of output; anything else is ignored.
    pub fn fragment(&mut self, sink: Sink, text: Json<'_>) {
        if let Some(escaped) = text.escaped().filter(|it| !it.is_empty()) {
            self.held = match self.held {
                Held::Nothing => Held::Fragment(sink, text.span()),
                _ => Held::More,
            };
            self.reach(Progress::Output);
            self.append(sink, escaped);
        }
    }

    #[inline]
    pub fn append(&mut self, sink: Sink, escaped: &[u8]) {
        self.reply.output_bytes += escaped.len() as u64;
        match sink {
            Sink::Text if self.options.capture_text => self.keep_text(&unescape(escaped)),
            Sink::Arguments(slot) if self.options.capture_calls => {
                self.reply.calls.extend(self.drafts.append(slot, &unescape(escaped)));
            }
            _ => {}
        }
    }

    fn keep_text(&mut self, more: &str) {
        let text = &mut self.reply.text;
        text.push_str(more);
        // Letting the tail double before it is cut keeps the cost linear.
        if text.len() > 3 * TEXT_END_BYTES {
            let head = text.floor_char_boundary(TEXT_END_BYTES);
            let tail = text.floor_char_boundary(text.len() - TEXT_END_BYTES);
            text.replace_range(head..tail, GAP);
            text.shrink_to(4 * TEXT_END_BYTES);
        }
    }

    pub fn open_call(&mut self, slot: u64, id: Json<'_>, name: Json<'_>, takes_json: bool) {
        self.opaque_output();
        self.reply.called_tools = true;
        if self.options.capture_calls {
            self.reply.calls.extend(self.drafts.open(slot, id, name, takes_json));
        }
    }

    /// Arguments that came whole: an object, or a string. They count unless some came in pieces.
    pub fn whole_arguments(&mut self, slot: u64, arguments: Json<'_>) {
        if self.options.capture_calls && arguments.is_set() && self.drafts.is_blank(slot) {
            let text =
                arguments.as_str().unwrap_or_else(|| String::from_utf8_lossy(arguments.raw()));
            self.reply.calls.extend(self.drafts.append(slot, &text));
        }
    }

    pub fn close_call(&mut self, slot: u64) {
        self.reply.calls.extend(self.drafts.close(slot));
    }

    /// Whether `json` held usage.
    pub fn read_usage(&mut self, json: Json<'_>) -> bool {
        let Some(reported) = usage::update(self.api, self.reply.usage, json) else { return false };
        self.held = Held::More;
        self.reply.usage = Some(reported.usage);
        self.reply.reported_cost = reported.cost.or(self.reply.reported_cost);
        true
    }

    pub fn note_ending(&mut self, ending: Ending) {
        self.held = Held::More;
        self.ending = self.ending.max(Some(ending));
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_some() && self.begun_choices == self.ended_choices
    }

    /// An answer with nothing in it is the model's own when the provider gave a reason for it, or
    /// ended it and billed it, as Claude does after some tool results.
    fn is_answer(&self) -> bool {
        self.progress >= Progress::Output
            || self.ending == Some(Ending::Explained)
            || (self.ending.is_some() && self.reply.usage.is_some())
    }

    /// Draws the conclusions from an event.
    pub fn settle(&mut self, had_usage: bool) {
        if self.has_ended() {
            self.reply.usage_is_final |= had_usage;
            self.reply.calls.extend(self.drafts.close_all());
            if self.is_answer() {
                self.reach(Progress::Finished);
            }
        }
    }

    /// The provider has said all that it means to.
    pub fn end(&mut self) -> Result<(), Failure> {
        self.terminated = true;
        // A Messages stream opens with counts that only its closing delta makes final.
        let is_opening_count = self.api == Api::Messages && self.ending.is_none();
        self.reply.usage_is_final = self.reply.usage.is_some() && !is_opening_count;
        self.reply.calls.extend(self.drafts.close_all());
        if !self.is_answer() {
            return Err(super::empty());
        }
        self.reach(Progress::Finished);
        Ok(())
    }
}
