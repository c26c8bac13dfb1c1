//! What the router changes in a step's history on its way to one route.

use super::{Audit, Conversation, Wish};
use crate::{
    config::{Settings, Slot, Target},
    domain::{Effort, Id, Route, StepKind, Timestamp},
    failover::RouteKey,
    orchestrate::{self, Cap, Lead, Stance},
    router::{
        effort::{self, EffortMemory, EffortPlan, TurnEffort},
        model_field::Suffix,
    },
    wire::{
        adapt, notice,
        request::Request,
        splice::{Splice, Spliced},
    },
};

const MAX_ROUTES_WITH_EFFORT: usize = 8;

/// A step on its way to one route.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub settings: &'a Settings,
    pub request: &'a Request,
    /// The index of the turn's human message, if the history still has it.
    pub turn_start: Option<usize>,
    pub target: &'a Target,
    pub reader: &'a RouteKey,
    /// Whether effort can change there by a marker in the history.
    pub takes_markers: bool,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Edits {
    /// None if the history goes as the client sent it.
    pub body: Option<Spliced>,
    /// The top-level effort to write.
    pub effort: Option<Effort>,
    /// The effort that the router's markers put in force, if the history has any.
    pub marked_effort: Option<Effort>,
    pub has_markers: bool,
    /// The step belongs to an orchestrated turn, or may bring the reports that one waits for.
    pub leads: bool,
    /// The cap that forbids this step to delegate.
    pub cap: Option<Cap>,
    pub tools_removed: bool,
    /// The cache read that a switch of ours is about to lose.
    pub forfeited_tokens: u64,
}

impl Wish {
    /// The level for one model; None leaves it as sent.
    pub fn level(self, target: &Target, request: &Request, settings: &Settings) -> Option<Effort> {
        match self {
            Self::AsSent => None,
            Self::Pinned(effort) => Some(effort),
            Self::Judged(depth) => {
                let (family, cap) = (target.profile.family.as_ref()?, settings.config.effort.cap);
                effort::choose(family, adapt::sent_effort(request), Some(depth), cap)
            }
        }
    }
}

impl Conversation {
    /// Edits a step of `turn`, first adding whatever inserts are due. `chains` gives the healthy
    /// routes of the fast and the smart tier, for the orchestrator section.
    pub fn edit_step(
        &mut self,
        turn: Id,
        dispatch: Dispatch<'_>,
        chains: impl FnOnce() -> [Vec<Route>; 2],
    ) -> Edits {
        let Dispatch { settings, request, target, .. } = dispatch;
        let Some(at) = self.turns.iter().rposition(|it| it.record.id == turn) else {
            return self.edit_side_call(Wish::AsSent, dispatch);
        };
        self.authors.follow(request);
        let plan = self.settle_effort(at, dispatch);

        let turn = &mut self.turns[at];
        turn.last_step = dispatch.now;
        let cap = turn.task.as_mut().and_then(|task| {
            task.observe(request, dispatch.turn_start, &settings.delegation);
            task.cap(&settings.config.orchestration)
        });
        let tools_removed =
            cap.is_some() && turn.task.as_ref().is_some_and(|it| it.tools_removed());
        if turn.intent.routing && (turn.task.is_some() || !self.inserts.is_empty()) {
            let tool = turn
                .task
                .as_ref()
                .and_then(|_| orchestrate::offered(request, &settings.delegation));
            let [fast, smart] = if tool.is_some() { chains() } else { Default::default() };
            let stance = match tool {
                _ if turn.record.step == StepKind::Worker => Stance::Worker,
                None => Stance::Plain,
                Some(tool) => Stance::Lead(Lead {
                    config: &settings.config.orchestration,
                    template: settings.orchestrator_template.as_deref(),
                    tool,
                    fast: &fast,
                    smart: &smart,
                    cap,
                }),
            };
            let (route, turn_start) = (&target.route, dispatch.turn_start);
            let cold = self.last_reply.as_ref().is_none_or(|last| last.author.route != *route);
            let step = orchestrate::Step { request, route, turn_start, cold };
            orchestrate::add_inserts(&mut self.inserts, step, stance);
        }

        let leads = self.turns[at].task.is_some()
            || self.turns.iter().any(|turn| turn.audit == Audit::Deferred);
        let edits = Edits { leads, cap, ..self.replay(plan, tools_removed, dispatch) };
        let turn = &mut self.turns[at];
        if !turn.dispatched {
            let wanted = turn.wish.level(target, request, settings);
            let sent = adapt::sent_effort(request);
            let in_lane = match &turn.lane {
                Slot::Tier(tier) => settings.config.tiers.routes(*tier).contains(&target.route),
                Slot::Route(route) => *route == target.route,
            };
            turn.record.route = Some(target.route.clone());
            turn.record.effort = plan.in_force;
            turn.record.family = target.profile.family.as_ref().map(|family| family.id.clone());
            // Sending no effort and sending the family's start come to the same.
            let start = target.profile.family.as_ref().and_then(|family| family.start);
            let level = |effort: Option<Effort>| effort.or(sent).or(start);
            turn.record.applied = in_lane && level(plan.in_force) == level(wanted);
        }
        edits
    }

    /// Edits a side call like the conversation's own steps, so that it hits the same cache.
    pub fn edit_side_call(&self, wish: Wish, dispatch: Dispatch<'_>) -> Edits {
        let settled = self.latest_turn().and_then(|turn| turn.effort.as_ref());
        let plan = match settled.filter(|(route, _)| *route == dispatch.target.route) {
            Some((_, plan)) => *plan,
            None => {
                let level = wish.level(dispatch.target, dispatch.request, dispatch.settings);
                EffortPlan { top_level: level, marker: None, in_force: level }
            }
        };
        self.replay(plan, false, dispatch)
    }

    /// Effort is fixed for a turn, and worked out again only if failover changes the model.
    fn settle_effort(&mut self, at: usize, dispatch: Dispatch<'_>) -> EffortPlan {
        let Dispatch { settings, request, target, .. } = dispatch;
        let (turn, route) = (&mut self.turns[at], &target.route);
        if let Some((_, plan)) = turn.effort.as_ref().filter(|(settled, _)| settled == route) {
            return *plan;
        }
        let wanted = turn.wish.level(target, request, settings);
        let mut memory = match self.efforts.iter().position(|(known, _)| known == route) {
            Some(known) => self.efforts.remove(known).1,
            None => EffortMemory::default(),
        };
        let lifetime = settings.config.routing.cache.idle_boundary;
        let may_insert = turn.intent.routing || !self.inserts.is_empty();
        let plan = memory.settle(TurnEffort {
            wanted,
            pinned: match turn.intent.suffix {
                Suffix::Effort(_) => true,
                Suffix::Absent => turn.intent.pin.is_some(),
                Suffix::Auto => false,
            },
            sent: adapt::sent_effort(request),
            start: target.profile.family.as_ref().and_then(|family| family.start),
            markers: may_insert && dispatch.turn_start.is_some() && dispatch.takes_markers,
            warm: (self.last_reply.as_ref()).is_some_and(|last| {
                last.author.route == *route && last.is_warm(lifetime, dispatch.now)
            }),
        });
        if let (Some(effort), Some(before)) = (plan.marker, dispatch.turn_start) {
            self.inserts.add_marker(route, request, before, effort);
        }
        self.efforts.insert(0, (route.clone(), memory));
        self.efforts.truncate(MAX_ROUTES_WITH_EFFORT);
        turn.effort = Some((route.clone(), plan));
        plan
    }

    fn replay(&self, plan: EffortPlan, remove_tools: bool, dispatch: Dispatch<'_>) -> Edits {
        let Dispatch { settings, request, reader, .. } = dispatch;
        let mut splice = Splice::new(request.document());
        notice::strip(&mut splice, request);
        if self.authors.any_foreign_to(reader) {
            let is_foreign = |index| self.authors.is_foreign(index, reader);
            adapt::strip_foreign_reasoning(&mut splice, request, is_foreign);
        }
        let replayed = self.inserts.replay(&dispatch.target.route, request, &mut splice);
        if remove_tools {
            orchestrate::remove_tools(&mut splice, request, &settings.delegation);
        }
        // A compaction takes the markers with it, and leaves the top level to say it all.
        let effort = if replayed.has_markers { plan.top_level } else { plan.in_force };
        let (size, lifetime) = (request.size() as u64, settings.config.routing.cache.idle_boundary);
        Edits {
            body: (!splice.is_empty()).then(|| splice.finish()),
            effort,
            marked_effort: replayed.effort,
            has_markers: replayed.has_markers,
            leads: false,
            cap: None,
            tools_removed: remove_tools,
            forfeited_tokens: (self.last_reply.as_ref()).map_or(0, |last| {
                last.forfeited_tokens(reader, effort, size, lifetime, dispatch.now)
            }),
        }
    }
}
