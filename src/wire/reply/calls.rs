//! Puts tool calls together from their fragments.

use super::ToolCall;
use crate::wire::json::Json;

pub(super) const MAX_CALLS: usize = 256;
/// For all of a reply's calls together.
pub(super) const MAX_ARGUMENT_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 1024;

/// A slot is the index by which a stream refers to a call. Some servers use one for every call.
#[derive(Default)]
pub(super) struct Drafts {
    drafts: Vec<Draft>,
    argument_bytes: usize,
}

struct Draft {
    slot: u64,
    call: ToolCall,
    /// None for a custom tool, whose input is free text.
    nesting: Option<Nesting>,
    is_done: bool,
}

impl Drafts {
    /// Starts a call, unless this repeats the slot's own. Gives the one that it displaces.
    pub fn open(
        &mut self,
        slot: u64,
        id: Json<'_>,
        name: Json<'_>,
        takes_json: bool,
    ) -> Option<ToolCall> {
        let [id, name] = [id, name].map(|json| {
            let text = json.as_str().unwrap_or_default();
            text[..text.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
        });
        if let Some(draft) = self.in_slot(slot) {
            let is_same = match (id.is_empty(), draft.is_done) {
                (true, is_done) => !is_done,
                (false, true) => draft.call.id == id,
                (false, false) => {
                    draft.call.id == id || draft.call.id.is_empty() || name.is_empty()
                }
            };
            if is_same {
                for (known, given) in [(&mut draft.call.id, id), (&mut draft.call.name, name)] {
                    if known.is_empty() {
                        *known = given;
                    }
                }
                return None;
            }
        }
        let displaced = self.close(slot);
        if self.drafts.len() < MAX_CALLS {
            let call = ToolCall { id, name, arguments: String::new() };
            let nesting = takes_json.then(Nesting::default);
            self.drafts.push(Draft { slot, call, nesting, is_done: false });
        }
        displaced
    }

    /// Gives the call if this closes its arguments: a client may start the tool at that moment.
    pub fn append(&mut self, slot: u64, text: &str) -> Option<ToolCall> {
        let kept = &text[..text.floor_char_boundary(MAX_ARGUMENT_BYTES - self.argument_bytes)];
        let draft = self.in_slot(slot).filter(|it| !it.is_done)?;
        draft.call.arguments.push_str(kept);
        let is_closed = draft.nesting.as_mut().is_some_and(|it| it.closes_in(text));
        let call = if is_closed && !draft.call.name.is_empty() { draft.finish() } else { None };
        self.argument_bytes += kept.len();
        call
    }

    pub fn is_blank(&mut self, slot: u64) -> bool {
        self.in_slot(slot).is_some_and(|it| it.call.arguments.is_empty())
    }

    pub fn knows(&self, id: Json<'_>) -> bool {
        self.drafts.iter().any(|it| id.is(&it.call.id))
    }

    pub fn close(&mut self, slot: u64) -> Option<ToolCall> {
        self.in_slot(slot)?.finish()
    }

    pub fn close_all(&mut self) -> impl Iterator<Item = ToolCall> {
        self.drafts.iter_mut().filter_map(Draft::finish)
    }

    fn in_slot(&mut self, slot: u64) -> Option<&mut Draft> {
        self.drafts.iter_mut().rfind(|it| it.slot == slot)
    }
}

impl Draft {
    fn finish(&mut self) -> Option<ToolCall> {
        if std::mem::replace(&mut self.is_done, true) {
            return None;
        }
        let mut arguments = std::mem::take(&mut self.call.arguments);
        if arguments.is_empty() && self.nesting.is_some() {
            arguments.push_str("{}");
        }
        Some(ToolCall { arguments, ..self.call.clone() })
    }
}

/// Follows JSON across fragments just far enough to see its outer bracket close.
#[derive(Default)]
struct Nesting {
    depth: u64,
    in_string: bool,
    after_backslash: bool,
}

impl Nesting {
    fn closes_in(&mut self, text: &str) -> bool {
        text.bytes().any(|byte| {
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'\\' => self.after_backslash = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => {
                    self.depth = self.depth.saturating_sub(1);
                    return self.depth == 0;
                }
                _ => {}
            }
            false
        })
    }
}
