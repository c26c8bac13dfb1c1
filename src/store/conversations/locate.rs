//! Finds the conversation that a step belongs to, or starts one.
//!
//! With a client's ids, one record has one name for life. Without, a record is named after the
//! point that its history has reached. When the history grows the record moves on and leaves a
//! snapshot under its old names, so a second history that passes that point starts a conversation
//! of its own from the state as it was there.

use std::sync::{Arc, Weak};

use super::{
    Handle,
    naming::Naming,
    needles::{Needle, Purpose},
    record::{Identity, Kind, Latest, Name, Record, Worker},
    table::Table,
};
use crate::{
    conversation::RETRY_WINDOW,
    domain::{Id, StepKind, Timestamp},
    router::step::{Shape, Step},
    wire::request::Request,
};

#[derive(Debug, Clone)]
pub struct Located {
    pub handle: Handle,
    /// Never `Command`. It may differ from the step's shape, and it is the one to act on.
    pub kind: StepKind,
    pub parent: Option<Handle>,
    /// A worker that carries its parent's history. Its own state starts empty all the same.
    pub fork: bool,
    /// The id of the tool call that started this worker.
    pub delegation_call: Option<String>,
}

pub(super) struct Search<'a> {
    pub key: &'a Arc<str>,
    pub step: &'a Step,
    pub request: &'a Request,
    pub naming: Naming<'a>,
    pub now: Timestamp,
}

/// What a search did to the table, for other replicas to learn.
#[derive(Default)]
pub(super) struct Changes {
    pub records: Vec<Handle>,
    pub spent: Vec<(Purpose, Needle)>,
    pub quote: Option<Needle>,
}

impl Search<'_> {
    /// The common case: a step of a known conversation that changes nothing about its identity.
    pub fn known(&self, table: &mut Table) -> Option<Located> {
        let is_continuation = self.step.shape == Shape::Continuation;
        let handle = match self.naming.given() {
            Some(name) if is_continuation || !self.may_hide_its_role() => {
                self.unmarked_worker(table).or_else(|| table.find(name, self.now))?
            }
            None if is_continuation => table.find(self.naming.head()?, self.now)?,
            _ => return None,
        };
        (handle.is_live() && !self.step.is_side()).then(|| self.enter(table, handle, false))
    }

    pub fn resolve(&self, table: &mut Table, changes: &mut Changes) -> Located {
        if self.step.is_side() {
            return self.side_call(table);
        }
        if let Some(located) = self.known(table) {
            return located;
        }
        let located = match self.naming.given() {
            Some(name) => self.by_ids(table, name, changes),
            None => self.by_history(table, changes),
        };
        if located.kind != StepKind::Side {
            changes.records.push(located.handle.clone());
        }
        located
    }

    /// Whether what looks like a new turn could be an unmarked worker or side call.
    fn may_hide_its_role(&self) -> bool {
        let Step { trail, ids, reads_as_worker, .. } = self.step;
        let could_be_worker = trail.is_opening() || trail.mid_loop || *reads_as_worker;
        trail.stands_alone() || (could_be_worker && !ids.names_workers)
    }

    fn by_ids(&self, table: &mut Table, name: Name, changes: &mut Changes) -> Located {
        let Step { trail, ids, .. } = self.step;
        let own = table.find(name, self.now);
        let latest = own.as_ref().map(|it| it.view(|record| record.latest));
        let is_own_turn = latest.is_some_and(|it| {
            it.fingerprint == self.step.turn.map(|turn| turn.fingerprint)
                || (trail.is_opening() && it.opening == trail.opening)
        });
        if ids.is_worker && own.is_none() {
            let parent = self.naming.parents().into_iter().find_map(|it| table.find(it, self.now));
            let id = parent.as_ref().map(Handle::id);
            let task = self.take_task(table, changes, |needle| Some(needle.owner) == id);
            let worker = self.start_worker(table, parent, task, vec![name]);
            return self.enter(table, worker, false);
        }
        if !is_own_turn && let Some((parent, task)) = self.delegated(table, changes, None) {
            let prompt = trail.marks.front().filter(|_| own.is_some());
            let name = prompt.and_then(|it| self.naming.unmarked_worker(it.asked)).unwrap_or(name);
            let worker = self.start_worker(table, Some(parent), Some(task), vec![name]);
            return self.enter(table, worker, false);
        }
        let handle = match (self.unmarked_worker(table), own) {
            (Some(worker), _) => worker,
            (None, Some(own)) => {
                // An agent that has tools does not put them away to talk to its human.
                let differs = latest.is_some_and(|it| it.had_tools && it.system != trail.system);
                if trail.stands_alone() && (differs || self.quoted(table).is_some()) {
                    return self.scratch(Some(&own));
                }
                own
            }
            (None, None) => self.start(table, vec![name], None),
        };
        self.leave_quote(table, &handle, changes);
        self.enter(table, handle, false)
    }

    fn by_history(&self, table: &mut Table, changes: &mut Changes) -> Located {
        let head = self.naming.head().and_then(|name| table.find(name, self.now));
        let ancestor = self.ancestor(table);
        let is_worker = head.as_ref().is_none_or(Handle::is_worker) || self.step.reads_as_worker;
        if is_worker && let Some((parent, task)) = self.delegated(table, changes, ancestor.as_ref())
        {
            let worker =
                self.start_worker(table, Some(parent), Some(task), self.naming.head_names());
            return self.enter(table, worker, false);
        }
        let is_stale = |it: &Record| it.latest.is_new && self.now.since(it.seen) > RETRY_WINDOW;
        if let Some(retried) = head.filter(|it| it.is_live() && !it.view(is_stale)) {
            return self.enter(table, retried, false);
        }
        let is_followed = ancestor.as_ref().is_some_and(Handle::is_live);
        let compacted = if is_followed { None } else { self.compacted(table, changes) };
        // With nothing but the summary to answer, the model is being asked to carry on.
        let resumes = compacted.is_some() && self.step.trail.is_opening();
        let handle = match compacted.or(ancestor) {
            Some(live) if live.is_live() => self.advance(table, live, changes),
            None if let Some(about) = self.quoted(table) => return self.scratch(Some(&about)),
            snapshot => self.start(table, self.naming.head_names(), snapshot),
        };
        self.leave_quote(table, &handle, changes);
        self.enter(table, handle, resumes)
    }

    fn side_call(&self, table: &mut Table) -> Located {
        let given = self.naming.given().into_iter().chain(self.naming.parents());
        let named = self.unmarked_worker(table);
        let named = named.or_else(|| given.into_iter().find_map(|it| table.find(it, self.now)));
        let subject = match self.naming.given() {
            Some(_) => named,
            None => self.ancestor(table).or_else(|| self.quoted(table)),
        };
        let live = subject.and_then(|it| table.get(self.key, it.subject()?));
        match live {
            Some(handle) if self.step.shape == (Shape::Side { carries_history: true }) => {
                self.located(table, handle, StepKind::Side)
            }
            about => self.scratch(about.as_ref()),
        }
    }

    fn unmarked_worker(&self, table: &Table) -> Option<Handle> {
        self.naming.unmarked_workers().find_map(|name| table.find(name, self.now))
    }

    fn ancestor(&self, table: &Table) -> Option<Handle> {
        let response = self.naming.response().and_then(|name| table.find(name, self.now));
        let answered = response.and_then(|it| table.get(self.key, it.subject()?));
        answered.or_else(|| self.naming.ancestors().find_map(|name| table.find(name, self.now)))
    }

    /// The conversation whose tool call gave this step its prompt.
    fn delegated(
        &self,
        table: &mut Table,
        changes: &mut Changes,
        ancestor: Option<&Handle>,
    ) -> Option<(Handle, Needle)> {
        let Step { trail, ids, prompt, reads_as_worker, .. } = self.step;
        // A human who repeats a tool call's words simply adds to the history. A fork breaks into
        // the tool loop or branches off before it.
        let branches = trail.mid_loop || ancestor.is_some_and(|it| !it.is_live());
        let forked = ancestor.and_then(Handle::subject).filter(|_| branches);
        if ids.names_workers || !(trail.is_opening() || *reads_as_worker || forked.is_some()) {
            return None;
        }
        let task = self.take_task(table, changes, |needle| {
            let is_placed = trail.is_opening() || forked == Some(needle.owner);
            *reads_as_worker
                || (is_placed && (needle.is_distinctive() || needle.is_most_of(prompt)))
        })?;
        Some((table.get(self.key, task.owner)?, task))
    }

    fn take_task(
        &self,
        table: &mut Table,
        changes: &mut Changes,
        accept: impl Fn(&Needle) -> bool,
    ) -> Option<Needle> {
        let tasks = table.needles(self.key, Purpose::Task, self.now);
        let task = tasks.find(&self.step.prompt, |needle, _| accept(needle))?;
        // One call may give the same task to several workers.
        tasks.0.remove(tasks.0.iter().position(|it| *it == task)?);
        changes.spent.push((Purpose::Task, task.clone()));
        Some(task)
    }

    /// The conversation whose summary this history starts with.
    fn compacted(&self, table: &mut Table, changes: &mut Changes) -> Option<Handle> {
        let summaries = table.needles(self.key, Purpose::Summary, self.now);
        if summaries.0.is_empty() {
            return None;
        }
        // A title is a side call's reply too, and a new conversation may well open with its words.
        let accept = |it: &Needle, _| it.is_distinctive() || !self.step.trail.is_opening();
        let owner = summaries.find(&self.step.summary_text(self.request), accept)?.owner;
        let spent = summaries.0.iter().filter(|it| it.owner == owner);
        changes.spent.extend(spent.map(|it| (Purpose::Summary, it.clone())));
        summaries.0.retain(|it| it.owner != owner);
        table.get(self.key, owner)
    }

    /// The running conversation that a lone request quotes under another system prompt, as the
    /// calls for titles, commit messages and summaries do.
    fn quoted(&self, table: &mut Table) -> Option<Handle> {
        let trail = &self.step.trail;
        if !self.step.is_side() && (!trail.stands_alone() || trail.system == 0) {
            return None;
        }
        let quotes = table.needles(self.key, Purpose::Quote, self.now);
        let quote = quotes.find(&self.step.prompt, |_, offset| offset > 0)?;
        table.get(self.key, quote.owner).filter(|owner| {
            owner.view(|it| {
                it.latest.system != trail.system && self.now.since(it.seen) <= RETRY_WINDOW
            })
        })
    }

    fn leave_quote(&self, table: &mut Table, handle: &Handle, changes: &mut Changes) {
        if !self.step.trail.stands_alone() && !self.step.ids.names_workers {
            let line = self.step.prompt.lines().next().unwrap_or_default();
            changes.quote = Needle::new(line, handle.id(), self.now);
            let quotes = table.needles(self.key, Purpose::Quote, self.now);
            changes.quote.iter().for_each(|quote| quotes.add(quote.clone()));
        }
    }

    fn advance(&self, table: &mut Table, handle: Handle, changes: &mut Changes) -> Handle {
        let gists: Vec<_> =
            self.step.trail.marks.iter().flat_map(|it| self.naming.gists(it)).collect();
        let mut names = table.rename(&handle, self.naming.head_names(), self.now);
        names.retain(|name| !gists.contains(name));
        let record = handle.edit(|record| {
            record.latest.is_new = false;
            Record { names, ..record.clone() }
        });
        if !record.names.is_empty() {
            let (id, kind) = (Id::random(), Kind::Snapshot { of: handle.id() });
            changes
                .records
                .push(table.create(Identity { id, kind, ..handle.0.identity.clone() }, record));
        }
        handle
    }

    fn start(&self, table: &mut Table, names: Vec<Name>, snapshot: Option<Handle>) -> Handle {
        let (mut identity, mut record) = (self.identity(Kind::Live), self.record(names));
        if self.step.ids.is_worker {
            let parent = self.naming.parents().into_iter().find_map(|it| table.find(it, self.now));
            return self.start_worker(table, parent, None, record.names);
        }
        if let Some(snapshot) = snapshot {
            table.promote(&snapshot);
            record.conversation = snapshot.read(Clone::clone);
            record.latest.is_new = false;
            if snapshot.is_worker() {
                identity =
                    Identity { id: identity.id, kind: Kind::Live, ..snapshot.0.identity.clone() };
            }
        }
        table.create(identity, record)
    }

    fn start_worker(
        &self,
        table: &mut Table,
        parent: Option<Handle>,
        task: Option<Needle>,
        names: Vec<Name>,
    ) -> Handle {
        let Step { trail, ids, .. } = self.step;
        let mut identity = self.identity(Kind::Live);
        match (&parent, &ids.parent) {
            (Some(parent), _) => identity.session = parent.session().clone(),
            (None, Some(session)) if ids.thread.is_none() => identity.session = (**session).into(),
            _ => {}
        }
        identity.worker = Some(Worker {
            fork: parent.is_some() && !trail.is_opening(),
            parent: parent.map(|it| it.id()),
            call: task.and_then(|it| it.call),
        });
        table.create(identity, self.record(names))
    }

    fn scratch(&self, about: Option<&Handle>) -> Located {
        let mut identity = self.identity(Kind::Scratch { about: about.map(Handle::id) });
        if let Some(about) = about {
            identity.session = about.session().clone();
        }
        let handle = Handle::new(identity, Record::default(), Weak::new());
        Located { handle, kind: StepKind::Side, parent: None, fork: false, delegation_call: None }
    }

    fn identity(&self, kind: Kind) -> Identity {
        let (id, ids) = (Id::random(), &self.step.ids);
        let given = ids.session.as_deref().or(ids.cache_key.as_deref());
        let session = given.map_or_else(|| id.to_string().into(), Arc::from);
        Identity { id, key: self.key.clone(), session, kind, worker: None }
    }

    fn record(&self, names: Vec<Name>) -> Record {
        let latest = Latest { is_new: true, ..Latest::default() };
        Record { names, named: self.now, seen: self.now, latest, ..Record::default() }
    }

    /// Notes the step on its record and says what kind it is.
    fn enter(&self, table: &mut Table, handle: Handle, resumes: bool) -> Located {
        let Step { trail, ids, turn, shape, .. } = self.step;
        let fingerprint = turn.map(|it| it.fingerprint);
        table.promote(&handle);
        let is_turn = handle.edit(|Record { latest, seen, .. }| {
            let steers = trail.mid_loop
                && ids.turn.is_some()
                && ids.turn == latest.turn_id
                && fingerprint != latest.fingerprint;
            let is_turn = *shape == Shape::NewTurn && !steers && !resumes;
            // A retry of the step that resumed is no more a turn than that step was.
            let is_turn = is_turn && (latest.resumed != fingerprint);
            if is_turn {
                (latest.fingerprint, latest.turn_id) = (fingerprint, ids.turn);
            } else if resumes {
                latest.resumed = fingerprint;
            }
            (latest.opening, latest.system) = (trail.opening, trail.system);
            (latest.had_tools, *seen) = (trail.has_tools, self.now.max(*seen));
            is_turn
        });
        let kind = match is_turn {
            _ if handle.is_worker() || ids.is_worker => StepKind::Worker,
            true => StepKind::Turn,
            false => StepKind::Continuation,
        };
        self.located(table, handle, kind)
    }

    fn located(&self, table: &mut Table, handle: Handle, kind: StepKind) -> Located {
        let worker = handle.0.identity.worker.as_ref();
        let parent = worker.and_then(|it| table.get(self.key, it.parent?));
        parent.iter().for_each(|parent| table.promote(parent));
        let (fork, delegation_call) = worker.map_or((false, None), |it| (it.fork, it.call.clone()));
        Located { handle, kind, parent, fork, delegation_call }
    }
}
