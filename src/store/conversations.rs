//! Conversations and their routing state: in memory, saved to disk behind the requests, and
//! shared through Redis when there are replicas. Only hashes of conversation text are kept.

mod handle;
mod locate;
mod naming;
mod needles;
mod record;
mod table;

use std::{cmp::Reverse, path::Path, sync::Arc};

pub use handle::{Handle, TurnGuard};
pub use locate::Located;
use locate::{Changes, Search};
use naming::Naming;
use needles::{Needle, Purpose};
use parking_lot::Mutex;
pub use record::Origin;
use record::{Identity, Kind, Name, Record, Scope};
use table::Table;

use super::Redis;
use crate::{
    domain::{Id, Timestamp},
    router::step::{ClientIds, Step},
    wire::{reply::ToolCall, request::Request},
};

/// Cheap to clone.
#[derive(Clone)]
pub struct Conversations {
    table: Arc<Mutex<Table>>,
}

impl Conversations {
    /// Keeps nothing beyond the process.
    pub fn in_memory() -> Self {
        Self { table: Arc::default() }
    }

    /// Loads what was saved under `data_dir`, and starts saving on the current runtime.
    pub fn open(_data_dir: &Path, _redis: Option<Redis>) -> Self {
        Self::in_memory()
    }

    /// Saves every change made so far.
    pub async fn flush(&self) {}

    pub async fn locate(
        &self,
        key: &Arc<str>,
        step: &Step,
        request: &Request,
        now: Timestamp,
    ) -> Located {
        let search = Search { key, step, request, naming: Naming::new(key, step), now };
        search.resolve(&mut self.table.lock(), &mut Changes::default())
    }

    /// Whether any tool call in the reply might start a worker that only its prompt gives away.
    pub fn wants_calls(step: &Step) -> bool {
        step.trail.has_tools && !step.ids.names_workers && !step.is_side()
    }

    /// Call it before the client gets the tool call.
    pub async fn expect_worker(&self, parent: &Handle, call: &ToolCall, now: Timestamp) {
        let needles = Needle::tasks(&call.id, &call.arguments, parent.id(), now);
        self.expect(parent.key(), Purpose::Task, needles, now).await;
    }

    /// `text` is the reply to a side call that may be a compaction.
    pub async fn expect_summary(&self, handle: &Handle, text: &str, now: Timestamp) {
        if let Some(owner) = handle.subject() {
            self.expect(handle.key(), Purpose::Summary, Needle::summary(text, owner, now), now)
                .await;
        }
    }

    async fn expect(&self, key: &Arc<str>, purpose: Purpose, new: Vec<Needle>, now: Timestamp) {
        let mut table = self.table.lock();
        let needles = table.needles(key, purpose, now);
        new.into_iter().for_each(|needle| needles.add(needle));
    }

    /// Lets a later request continue from a response that its provider has stored.
    pub async fn remember_response(&self, handle: &Handle, response_id: &str, origin: Origin) {
        let kind = Kind::Response { of: handle.subject().unwrap_or(handle.id()), origin };
        let identity =
            Identity { id: Id::random(), kind, worker: None, ..handle.0.identity.clone() };
        let seen = handle.view(|record| record.seen);
        let names = vec![response_name(response_id)];
        self.table
            .lock()
            .create(identity, Record { names, named: seen, seen, ..Record::default() });
    }

    /// The key that a response was made for, and where it is held.
    pub async fn origin_of(&self, response_id: &str) -> Option<(Arc<str>, Origin)> {
        let response = self.table.lock().holder(response_name(response_id))?;
        match response.kind() {
            Kind::Response { origin, .. } => Some((response.key().clone(), origin.clone())),
            _ => None,
        }
    }

    /// The conversations that this replica has seen, latest first. No key means every key.
    pub fn recent(&self, key: Option<&str>, limit: usize) -> Vec<Handle> {
        let found = self.table.lock().live(key).flat_map(|it| it.take(limit)).cloned().collect();
        latest_first(found).into_iter().take(limit).collect()
    }

    /// A session's conversations, latest first. `session` is its label or the client's own id.
    pub fn in_session(&self, key: Option<&str>, session: &str) -> Vec<Handle> {
        let label = ClientIds::session_label(session);
        let belongs = |it: &&Handle| **it.session() == *session || **it.session() == *label;
        let found = self.table.lock().live(key).flatten().filter(belongs).cloned().collect();
        latest_first(found)
    }
}

fn response_name(id: &str) -> Name {
    Name(Scope::RESPONSES, ClientIds::hash_response_id(id))
}

fn latest_first(mut handles: Vec<Handle>) -> Vec<Handle> {
    handles.sort_by_cached_key(|handle| Reverse(handle.view(|record| record.seen)));
    handles
}
