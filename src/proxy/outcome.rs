//! What an answer changes in its conversation. Each change is made before the client sees the
//! bytes that could prompt its next request.

use std::sync::Arc;

use super::{
    audit,
    exchange::{Exchange, Input},
    meter::Meter,
    prepare::Prepared,
    relay::in_clients_terms,
};
use crate::{
    domain::{Api, Effort, Tier, Timestamp},
    router::warmth::LastReply,
    store::conversations::{Conversations, Handle},
    wire::{reply::Progress, translate::Context},
};

pub(super) struct Witness {
    handle: Handle,
    translation: Option<Arc<Context>>,
    top_level_effort: Option<Effort>,
    /// Kept for an orchestrated turn, whose audit reads the history.
    lead: Option<Arc<Input>>,
    /// Whether a call to any tool may start a worker, since the client names none.
    links_any_call: bool,
    linked_calls: usize,
    /// The provider stores the response, and a later request may name it.
    owes_origin: bool,
    /// The text may come back as the summary of a compacted history.
    owes_summary: bool,
}

impl Witness {
    /// The route has begun to answer: the turn keeps it, and the new messages are its own.
    pub(super) fn begin(exchange: &Exchange, prepared: &Prepared, meter: &Meter) -> Self {
        let Input { request, step, .. } = &*exchange.input;
        let (proxy, candidate) = (&exchange.scope.proxy, &prepared.candidate);
        proxy.upstream.praise(candidate, meter.began);
        if let Some(id) = exchange.mandate.decision {
            exchange.handle().update(|conversation| {
                conversation.authors.note_reply(request.messages().len(), &candidate.author());
                if let Some(turn) = conversation.turn_mut(id) {
                    turn.home = Some(candidate.target.route.clone());
                }
            });
        }
        let native_responses = request.api() == Api::Responses && prepared.api == Api::Responses;
        Self {
            handle: exchange.handle().clone(),
            translation: prepared.translation.clone(),
            top_level_effort: prepared.edits.effort,
            lead: prepared.edits.leads.then(|| exchange.input.clone()),
            links_any_call: Conversations::wants_calls(step),
            linked_calls: 0,
            owes_origin: native_responses && request.root().get("store").as_bool() != Some(false),
            owes_summary: step.may_be_compaction(),
        }
    }

    pub(super) fn has_news(&self, meter: &Meter) -> bool {
        meter.reply().is_some_and(|reply| {
            reply.calls.len() > self.linked_calls
                || self.owes_origin && reply.response_id.is_some()
                || self.owes_summary && meter.progress() == Progress::Finished
        })
    }

    /// Tells the store what later requests will be recognised by.
    pub(super) async fn catch_up(&mut self, meter: &Meter) {
        let Some(reply) = meter.reply() else { return };
        let (conversations, now) = (&meter.scope.proxy.conversations, Timestamp::now());
        let delegation = &meter.scope.settings.delegation;
        let calls = reply.calls.get(self.linked_calls..).unwrap_or_default();
        self.linked_calls = reply.calls.len();
        for call in in_clients_terms(calls, self.translation.as_deref()).iter() {
            if self.links_any_call || delegation.tool(|name| name == call.name).is_some() {
                conversations.expect_worker(&self.handle, call, now).await;
            }
        }
        if let Some(id) = reply.response_id.as_ref().filter(|_| self.owes_origin) {
            self.owes_origin = false;
            conversations.remember_response(&self.handle, id, meter.candidate.author()).await;
        }
        if self.owes_summary && meter.progress() == Progress::Finished {
            self.owes_summary = false;
            conversations.expect_summary(&self.handle, &reply.text, now).await;
        }
    }

    /// The answer is whole: accounts for it and shares the state with other replicas.
    pub(super) async fn end(mut self, meter: Meter) {
        if self.has_news(&meter) {
            Box::pin(self.catch_up(&meter)).await;
        }
        self.conclude(&meter);
        let (scope, is_side_call) = (meter.scope.clone(), meter.mandate.decision.is_none());
        drop(meter);
        if !is_side_call {
            self.handle.publish().await;
        }
        if let Some(parent) = scope.located.as_ref().and_then(|located| located.parent.as_ref()) {
            parent.publish().await;
        }
    }

    /// Notes how far the answer got, also if the client left.
    pub(super) fn conclude(&mut self, meter: &Meter) {
        let (Some(id), Some(reply)) = (meter.mandate.decision, meter.reply()) else { return };
        let (settings, now) = (&meter.scope.settings, Timestamp::now());
        self.handle.update(|conversation| {
            conversation.last_reply = Some(LastReply {
                author: meter.candidate.author(),
                effort: self.top_level_effort,
                at: now,
                prompt_tokens: reply.usage.map(|usage| usage.prompt()),
                request_bytes: meter.request_bytes,
            });
            conversation.note_answer(id, meter.is_complete(), now);
            let Some(turn) = conversation.turn_mut(id) else { return };
            if let Some(task) = &mut turn.task {
                let calls = in_clients_terms(&reply.calls, self.translation.as_deref());
                task.relayed(&calls, &reply.text, &settings.delegation);
            }
            if turn.intent.pin.is_none() {
                conversation.memory.note_reply(now);
            }
            if let Some(usage) = reply.usage.filter(|_| meter.tier == Some(Tier::Smart))
                && let Some(smart) = meter.candidate.target.price(usage.prompt(), now)
                && let Some(fast) =
                    settings.tier(Tier::Fast).first().and_then(|it| it.price(usage.prompt(), now))
            {
                conversation.weigh_step(id, usage, smart, fast);
            }
        });
        if let Some(input) = self.lead.take().filter(|_| meter.is_complete() && !reply.called_tools)
        {
            audit::after_answer(&meter.scope, &self.handle, id, &input, &reply.text);
        }
    }
}
