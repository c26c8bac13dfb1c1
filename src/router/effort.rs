//! How hard a model thinks on a turn, and how to change that without losing its prompt cache.

use serde::{Deserialize, Serialize};

use crate::{
    domain::{Depth, Effort},
    wire::adapt::ModelFamily,
};

/// The effort for a turn, at most one supported step from its start. `None` leaves it as sent.
pub fn choose(
    family: &ModelFamily,
    sent: Option<Effort>,
    depth: Option<Depth>,
    cap: Effort,
) -> Option<Effort> {
    let depth = depth?;
    let ladder = || family.efforts.iter().copied().filter(|it| ModelFamily::LADDER.contains(it));
    let start = match sent {
        Some(Effort::None | Effort::Max) => return None,
        Some(sent) => family.nearest(sent)?,
        None => family.start?,
    };
    let step = match depth {
        Depth::Lower => ladder().rfind(|it| *it < start),
        Depth::Baseline => None,
        Depth::Higher => ladder().find(|it| *it > start).filter(|it| *it <= cap),
    };
    let chosen = step.unwrap_or(start);
    if sent.is_some() {
        return step;
    }
    // The client asked for nothing, so even the family's start is the router's own raise.
    ladder().rfind(|it| *it <= chosen.min(cap))
}

/// What a turn wants, and what the route allows.
#[derive(Debug, Clone, Copy, Default)]
pub struct TurnEffort {
    /// `None` wants it as sent.
    pub wanted: Option<Effort>,
    /// The user left the router no say, so `wanted` holds whatever it costs.
    pub pinned: bool,
    pub sent: Option<Effort>,
    /// What the model is taken to do when no effort is sent: its family's start.
    pub start: Option<Effort>,
    /// The route takes effort markers in the history.
    pub markers: bool,
    pub warm: bool,
}

/// How to send every step of a turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EffortPlan {
    /// `None` leaves it as sent.
    pub top_level: Option<Effort>,
    /// To insert before this turn's human message, and to replay there ever after.
    pub marker: Option<Effort>,
    /// What the router's edits put in force; `None` if they leave it as sent.
    pub in_force: Option<Effort>,
}

/// What a conversation last sent to its route. Effort is part of a cache's identity, so start
/// from the default whenever the route changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EffortMemory {
    last: Option<EffortPlan>,
    sent: Option<Effort>,
    /// The history holds a marker of the router's, which overrides the top level.
    marked: bool,
    /// The last effort was the user's own choice, which ends when they stop making it.
    pinned: bool,
}

impl EffortMemory {
    /// Settles a turn's effort. Call it once a turn.
    pub fn settle(&mut self, turn: TurnEffort) -> EffortPlan {
        let fresh = EffortPlan { top_level: turn.wanted, marker: None, in_force: turn.wanted };
        let client_moved = turn.sent != self.sent;
        let users_say =
            turn.pinned || self.pinned && self.last.is_some_and(|it| it.in_force.is_some());
        let lost_markers = self.marked && !turn.markers;
        let level = |effort: Option<Effort>| effort.or(turn.sent).or(turn.start);
        let plan = match self.last {
            _ if turn.sent == Some(Effort::None) => EffortPlan::default(),
            None => fresh,
            Some(last) if turn.markers && (turn.warm || self.marked) => {
                // A client's own change overrides the router's last choice only if it is a marker.
                let unsure = client_moved && last.in_force.is_some();
                let moves = unsure || level(turn.wanted) != level(last.in_force);
                let marker = level(turn.wanted).filter(|_| moves);
                EffortPlan { marker, in_force: marker.or(last.in_force), ..last }
            }
            Some(_) if users_say || !turn.warm || client_moved || lost_markers => fresh,
            Some(last) if level(turn.wanted) > level(last.in_force) => fresh,
            Some(last) => last,
        };
        self.marked = turn.markers && (self.marked || plan.marker.is_some());
        (self.sent, self.pinned) = (turn.sent, turn.pinned);
        self.last = Some(EffortPlan { marker: None, ..plan });
        plan
    }
}

#[cfg(test)]
mod tests {
    use Depth::{Baseline, Higher, Lower};
    use Effort::{High, Low, Max, Medium, Minimal, Xhigh};

    use super::*;
    use crate::wire::adapt::Profiles;

    fn family(model: &str) -> ModelFamily {
        Profiles::default().resolve(None, model, &[], None).family.unwrap()
    }

    #[test]
    fn depth_moves_one_supported_step_and_the_cap_limits_raises() {
        for (model, sent, depth, cap, expected) in [
            ("claude-opus-5-5", None, Some(Baseline), Xhigh, Some(Medium)),
            ("claude-opus-5-5", None, Some(Lower), Xhigh, Some(Low)),
            ("claude-opus-5-5", Some(High), Some(Higher), Xhigh, Some(Xhigh)),
            ("claude-opus-5-5", Some(High), Some(Higher), High, None),
            ("claude-opus-5-5", Some(Xhigh), Some(Higher), Max, None),
            ("claude-opus-5-5", Some(Xhigh), Some(Baseline), Low, None),
            ("claude-opus-5-5", Some(Xhigh), Some(Lower), Low, Some(High)),
            ("claude-opus-5-5", Some(Max), Some(Lower), Xhigh, None),
            ("claude-opus-5-5", Some(High), None, Xhigh, None),
            ("claude-haiku-5-5", Some(Effort::None), Some(Higher), Xhigh, None),
            ("gpt-6-astra", None, Some(Lower), Xhigh, Some(Low)),
            ("gpt-6-luna", None, Some(Baseline), Medium, Some(Medium)),
            ("gemini-3.5-flash", Some(Minimal), Some(Higher), Xhigh, Some(Low)),
            ("gemini-3.5-flash", Some(Low), Some(Lower), Xhigh, None),
            ("qwen3.8-max", None, Some(Higher), Xhigh, Some(Xhigh)),
            ("qwen3.8-max", None, Some(Higher), High, Some(Medium)),
            ("deepseek-v4-flash", None, Some(Lower), Xhigh, Some(Low)),
            ("deepseek-v4-pro", None, Some(Higher), Max, Some(High)),
            ("gpt-4o", Some(High), Some(Higher), Xhigh, None),
        ] {
            assert_eq!(
                choose(&family(model), sent, depth, cap),
                expected,
                "{model} {sent:?} {depth:?}"
            );
        }
    }

    /// Plays turns of (wanted, warm); gives the top level and the marker of each.
    fn play(
        base: TurnEffort,
        turns: &[(Option<Effort>, bool)],
    ) -> Vec<(Option<Effort>, Option<Effort>)> {
        let mut memory = EffortMemory::default();
        let plans =
            turns.iter().map(|&(wanted, warm)| memory.settle(TurnEffort { wanted, warm, ..base }));
        plans.map(|plan| (plan.top_level, plan.marker)).collect()
    }

    #[test]
    fn without_markers_effort_rises_at_once_and_falls_only_when_cold() {
        let base = TurnEffort { sent: Some(Medium), ..TurnEffort::default() };
        let turns =
            [(None, false), (Some(Low), true), (Some(High), true), (None, true), (None, false)];
        let top_levels: Vec<_> = play(base, &turns).into_iter().map(|it| it.0).collect();
        assert_eq!(top_levels, [None, None, Some(High), Some(High), None]);
    }

    #[test]
    fn a_pin_lowers_effort_on_a_warm_cache() {
        let base = TurnEffort { pinned: true, ..TurnEffort::default() };
        assert_eq!(play(base, &[(Some(High), false), (Some(Low), true)])[1], (Some(Low), None));
    }

    #[test]
    fn with_markers_the_top_level_holds_still() {
        let base = TurnEffort { start: Some(Medium), markers: true, ..TurnEffort::default() };
        let turns = [(Some(High), false), (Some(Low), true), (Some(Low), true), (None, false)];
        let top = Some(High);
        assert_eq!(
            play(base, &turns),
            [(top, None), (top, Some(Low)), (top, None), (top, Some(Medium))]
        );
    }

    #[test]
    fn the_clients_own_change_takes_effect_at_once() {
        for markers in [false, true] {
            let mut memory = EffortMemory::default();
            let turn = TurnEffort { markers, warm: true, ..TurnEffort::default() };
            memory.settle(TurnEffort { sent: Some(High), wanted: Some(Xhigh), ..turn });
            let plan = memory.settle(TurnEffort { sent: Some(Low), ..turn });
            assert_eq!(plan.marker.or(plan.top_level).unwrap_or(Low), Low);
            let off = TurnEffort { sent: Some(Effort::None), wanted: Some(High), ..turn };
            assert_eq!(memory.settle(off), EffortPlan::default());
        }
    }
}
