//! What was settled for a turn at its first step, and holds for the rest.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Conversation, Intent};
use crate::{
    config::Slot,
    domain::{DecisionRecord, Depth, Effort, Id, Price, Route, StepKind, Tier, Timestamp, Usage},
    orchestrate::Task,
    router::{effort::EffortPlan, step::Step},
};

/// After this much silence, the same words again start a new turn or conversation, and are no retry.
pub const RETRY_WINDOW: Duration = Duration::from_secs(600);

/// What a turn wants of a model's effort. Each route turns that into a level of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wish {
    AsSent,
    Pinned(Effort),
    Judged(Depth),
}

/// How far the audit of a turn's task has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Audit {
    Open,
    /// The lead has answered, and a worker has yet to report.
    Deferred,
    Done,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub fingerprint: Option<u64>,
    pub intent: Intent,
    pub record: DecisionRecord,
    /// A tier, with failover, or one route alone.
    pub lane: Slot,
    /// The route that it keeps until failover moves it.
    pub home: Option<Route>,
    pub wish: Wish,
    pub(super) effort: Option<(Route, EffortPlan)>,
    pub task: Option<Task>,
    pub audit: Audit,
    /// It was decided fast, and runs smart only because leaving is gated.
    pub(super) overpays: bool,
    /// Its verdict is still on the way, and cannot change where it runs.
    pub awaiting_verdict: bool,
    /// A step that finished before the verdict said whether it overpaid.
    pub(super) unweighed_step: Option<(Usage, Price, Price)>,
    /// Its first step has been answered, or has failed.
    pub dispatched: bool,
    pub announced: bool,
    /// Its last reply was whole, and came before another turn began.
    pub(super) answered: bool,
    pub last_step: Timestamp,
}

impl Turn {
    /// The decision, once, as soon as both the verdict and the first step's route are known.
    pub fn announce(&mut self) -> Option<DecisionRecord> {
        let due = self.dispatched && !self.awaiting_verdict && !self.announced;
        self.announced |= due;
        due.then(|| self.record.clone())
    }
}

impl Conversation {
    /// The turn that a step belongs to, unless it has yet to be decided.
    pub fn turn_for(
        &self,
        kind: StepKind,
        step: &Step,
        intent: &Intent,
        now: Timestamp,
    ) -> Option<&Turn> {
        let fingerprint = step.turn.map(|turn| turn.fingerprint);
        let mut alike = self.turns.iter().rev().filter(|turn| turn.intent == *intent);
        let own = alike.clone().find(|turn| turn.fingerprint == fingerprint);
        match kind {
            StepKind::Turn => own.filter(|turn| self.may_be_retried(turn, now)),
            StepKind::Continuation if own.is_none() && self.missed_start_of(step) => None,
            _ => own.or_else(|| alike.next()),
        }
    }

    /// A client that had its answer and went on to another turn is not retrying this one, and
    /// neither is one that has since forced a tier to have the same words answered again.
    fn may_be_retried(&self, turn: &Turn, now: Timestamp) -> bool {
        let is_latest = self.latest_turn().is_some_and(|it| it.record.id == turn.record.id);
        let moved_on = turn.answered && !is_latest;
        let is_redone =
            turn.dispatched && turn.intent.pin.is_none() && self.controls.force.is_some();
        !moved_on && !is_redone && now.since(turn.last_step) <= RETRY_WINDOW
    }

    /// Whether the history goes on from the latest turn to one whose first step left no trace
    /// here, because it went elsewhere or because the state was lost before it was saved.
    fn missed_start_of(&self, step: &Step) -> bool {
        let known = self.latest_turn().and_then(|turn| step.start_of(turn.fingerprint));
        known.zip(step.turn).is_some_and(|(known, turn)| {
            let is_command = self.last_command == Some(turn.fingerprint);
            known < turn.index && !step.trail.mid_loop && !is_command
        })
    }

    /// Notes that a reply to a step of the turn has ended.
    pub fn note_answer(&mut self, turn: Id, is_whole: bool, now: Timestamp) {
        let is_latest = self.latest_turn().is_some_and(|it| it.record.id == turn);
        if let Some(turn) = self.turn_mut(turn) {
            turn.last_step = now;
            turn.answered = is_whole && is_latest;
        }
    }

    /// Notes whether the turn just decided is the one that speculation would have guessed.
    pub fn score_speculation(&mut self) {
        let as_guessed = self.latest_turn().is_some_and(|turn| {
            let usual_effort = !matches!(turn.wish, Wish::Judged(Depth::Lower | Depth::Higher));
            turn.lane == Slot::Tier(Tier::Fast) && usual_effort
        });
        self.speculation_misses =
            if as_guessed { 0 } else { self.speculation_misses.saturating_add(1) };
    }

    /// Counts a finished step towards the point where leaving smart pays for itself.
    pub fn weigh_step(&mut self, turn: Id, usage: Usage, smart: Price, fast: Price) {
        match self.turn_mut(turn) {
            Some(turn) if turn.awaiting_verdict => turn.unweighed_step = Some((usage, smart, fast)),
            Some(turn) if turn.overpays => self.memory.note_overpaid_step(&usage, &smart, &fast),
            _ => {}
        }
    }
}
