//! What was settled for a turn at its first step, and holds for the rest.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Conversation, Intent};
use crate::{
    config::Slot,
    domain::{DecisionRecord, Depth, Effort, Id, Price, Route, StepKind, Tier, Timestamp, Usage},
    orchestrate::Task,
    router::effort::EffortPlan,
};

/// After this much silence, the same words again are a new turn rather than a retry.
const RETRY_WINDOW: Duration = Duration::from_secs(600);

/// What a turn wants of a model's effort. Each route turns that into a level of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wish {
    AsSent,
    Pinned(Effort),
    Judged(Depth),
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
    pub audited: bool,
    /// It was decided fast, and runs smart only because leaving is gated.
    pub(super) overpays: bool,
    /// Its verdict is still on the way, and cannot change where it runs.
    pub awaiting_verdict: bool,
    /// A step that finished before the verdict said whether it overpaid.
    pub(super) unweighed_step: Option<(Usage, Price, Price)>,
    /// Its first step has been answered, or has failed.
    pub dispatched: bool,
    pub announced: bool,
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
        fingerprint: Option<u64>,
        intent: &Intent,
        now: Timestamp,
    ) -> Option<&Turn> {
        let mut alike = self.turns.iter().rev().filter(|turn| turn.intent == *intent);
        let own = alike.clone().find(|turn| turn.fingerprint == fingerprint);
        match kind {
            StepKind::Turn => own.filter(|turn| now.since(turn.last_step) <= RETRY_WINDOW),
            _ => own.or_else(|| alike.next()),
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
