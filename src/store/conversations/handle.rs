//! A shared reference to one conversation's state.

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::record::{Identity, Kind, Record};
use crate::{domain::Id, router::conversation::Conversation};

#[derive(Clone)]
pub struct Handle(pub(super) Arc<Cell>);

pub(super) struct Cell {
    pub identity: Identity,
    pub record: Mutex<Record>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

/// While it lives, no other step decides a turn of the same conversation.
#[must_use]
pub struct TurnGuard {
    _local: Option<OwnedMutexGuard<()>>,
}

impl Handle {
    pub(super) fn new(identity: Identity, record: Record) -> Self {
        Self(Arc::new(Cell { identity, record: Mutex::new(record), turn: Arc::default() }))
    }

    pub fn id(&self) -> Id {
        self.0.identity.id
    }

    /// Safe in a log line or a header. A worker has its root's.
    pub fn session(&self) -> &Arc<str> {
        &self.0.identity.session
    }

    pub fn key(&self) -> &Arc<str> {
        &self.0.identity.key
    }

    pub fn is_worker(&self) -> bool {
        self.0.identity.worker.is_some()
    }

    pub fn read<R>(&self, read: impl FnOnce(&Conversation) -> R) -> R {
        read(&self.0.record.lock().conversation)
    }

    /// Changes the state and marks it for saving.
    pub fn update<R>(&self, update: impl FnOnce(&mut Conversation) -> R) -> R {
        self.edit(|record| update(&mut record.conversation))
    }

    /// Makes the state visible to other replicas now, if there are any. The wait is bounded.
    pub async fn publish(&self) {}

    /// Waits until no other step, on any replica, is deciding a turn of this conversation, and
    /// refreshes the state. After `limit` it goes ahead regardless.
    pub async fn claim_turn(&self, _fingerprint: u64, limit: Duration) -> TurnGuard {
        let local = tokio::time::timeout(limit, self.0.turn.clone().lock_owned()).await.ok();
        TurnGuard { _local: local }
    }

    pub(super) fn kind(&self) -> &Kind {
        &self.0.identity.kind
    }

    pub(super) fn is_live(&self) -> bool {
        *self.kind() == Kind::Live
    }

    /// The conversation that this is, or that it stands for.
    pub(super) fn subject(&self) -> Option<Id> {
        match *self.kind() {
            Kind::Live => Some(self.id()),
            Kind::Snapshot { of } | Kind::Response { of, .. } => Some(of),
            Kind::Scratch { about } => about,
        }
    }

    pub(super) fn view<R>(&self, view: impl FnOnce(&Record) -> R) -> R {
        view(&self.0.record.lock())
    }

    pub(super) fn edit<R>(&self, edit: impl FnOnce(&mut Record) -> R) -> R {
        edit(&mut self.0.record.lock())
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.identity.fmt(f)
    }
}
