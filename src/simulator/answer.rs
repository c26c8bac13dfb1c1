//! What a simulated model says, whatever the API.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Piece, Received, Script, render};
use crate::domain::{Tier, Usage};

#[derive(Clone, Default)]
pub struct Answer {
    pub reasoning: Option<String>,
    pub text: String,
    pub calls: Vec<Call>,
    /// Left out, it follows from the request's size and the simulated cache.
    pub usage: Option<Usage>,
    /// Played after a stream's preamble and before any output.
    pub before_output: Vec<Piece>,
    /// Played after a stream's first piece of text.
    pub midway: Vec<Piece>,
    /// The pause between a stream's events.
    pub pace: Option<Duration>,
}

#[derive(Clone)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// A Judge's reply.
    pub fn verdict(tier: Tier, confidence: f64, reason: &str) -> Self {
        Self::text(json!({"tier": tier, "confidence": confidence, "reason": reason}).to_string())
    }

    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        let id = format!("call_{:016x}", fastrand::u64(..));
        self.calls.push(Call { id, name: name.to_owned(), arguments });
        self
    }

    /// Adds reasoning, signed for the model that is asked.
    pub fn thinking(self, reasoning: &str) -> Self {
        Self { reasoning: Some(reasoning.to_owned()), ..self }
    }

    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    pub fn after(mut self, piece: Piece) -> Self {
        self.before_output.push(piece);
        self
    }

    pub fn interrupted_by(mut self, piece: Piece) -> Self {
        self.midway.push(piece);
        self
    }

    /// The reply to `request`, which a benchmark can render once and send many times.
    pub fn script(&self, request: &Received, usage: Usage) -> Script {
        let rendered = render::answer(self, request, usage);
        if !request.is_stream() {
            let before = [self.before_output.clone(), self.midway.clone()].concat();
            return Script { before, ..Script::json(200, &rendered.plain) };
        }
        let mut body = Vec::new();
        for (index, event) in rendered.events.into_iter().enumerate() {
            body.push(Piece::Send(event.into()));
            if index == 0 {
                body.extend(self.before_output.iter().cloned());
            } else {
                body.extend(self.pace.map(Piece::Pause));
            }
            if Some(index) == rendered.first_text {
                body.extend(self.midway.iter().cloned());
            }
        }
        Script::stream(body)
    }
}
